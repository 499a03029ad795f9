"""What can go wrong in a pass: the input's fault, or the compiler's."""

from mlir import ir

# It is the cause of some of ours, which Dask pickles along with them, and its class is a local one.
ir.MLIRError.__reduce__ = lambda error: (RuntimeError, (str(error),))


class InvalidIR(ValueError):
    """The module is not valid, or uses something that linfuse does not compile."""

    def __init__(self, message: str, location: ir.Location | int | None = None) -> None:
        if isinstance(location, ir.Location):
            location = location.start_line if location.is_a_file() else None
        self.message, self.line = message, location or 0
        super().__init__(f"line {self.line}: {message}" if self.line else message)


class TooLarge(InvalidIR, MemoryError):
    """The module names a tensor that no machine could hold."""


class CompilerError(RuntimeError):
    """A fault in linfuse. `reproducer` is IR that shows it, under a comment with the command."""

    def __init__(self, message: str, reproducer: str = "") -> None:
        super().__init__(message)
        self.reproducer = reproducer


class UnknownCpu(ValueError):
    """LINFUSE_CPU names no CPU that code can be generated for."""
