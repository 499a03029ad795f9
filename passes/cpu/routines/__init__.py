"""What a CPU runs in place of a portable form: one module for each name in `linfuse.routine`.

Such a module has a function `write(call)`, and is imported when a program first needs it.
"""
