"""From the LLVM dialect to machine code that is linked into this process."""
