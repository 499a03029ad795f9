"""What a routine is given: its arrays, its options and the CPU.

A module may have been written by hand, so a routine says what it expects of them.
"""

from collections.abc import Sequence

from mlir import ir

from linfuse.dialect.builder import Expr, Extent, bits_of, index, int_type, product
from linfuse.dialect.ir import shaped
from linfuse.dialect.ir.checks import check
from linfuse.passes.errors import InvalidIR
from linfuse.passes.support.routines import arrays_of, mark_of
from linfuse.passes.targets.select_cpu import cpu_of

from .memory import Pointer


class Array:
    """An operand, in C order. `data` has bools as `i8`, and 16-bit floats as `i16`."""

    def __init__(self, memref: ir.Value) -> None:
        self.element: ir.Type = memref.type.element_type
        self.shape = [index(size) for size in shaped.sizes_of(memref)]
        self.static_shape: list[int] = memref.type.shape
        self.bits = max(bits_of(self.element), 8)
        self.is_float = isinstance(self.element, ir.FloatType)
        stored = self.element if self.is_float and self.bits > 16 else int_type(self.bits)
        self.data = Pointer.to_buffer(memref, stored)

    @property
    def size(self) -> Expr:
        return index(product(self.shape))


class Call:
    def __init__(self, op: ir.Operation, module: ir.Operation) -> None:
        self._mark, self._location, self.cpu = mark_of(op), op.location, cpu_of(module)
        self.inputs, self.outputs = (list(map(Array, arrays)) for arrays in arrays_of(op))

    @property
    def rank(self) -> int:
        """That of the first input, for a routine on rows. They need at least one axis."""
        return max([1, *(len(x.shape) for x in self.inputs[:1])])

    def expect(self, is_so: bool, what: str) -> None:
        """Refuses the module unless the call has `what`, such as "one input"."""
        if not is_so:
            raise InvalidIR(f"the routine {self._mark['name']} takes {what}", self._location)

    def arrays(self, inputs: Sequence[int], outputs: Sequence[int]) -> list[Array]:
        """The inputs and then the outputs, which must have these ranks."""
        found = [[len(x.shape) for x in group] for group in (self.inputs, self.outputs)]
        wanted = [list(inputs), list(outputs)]
        self.expect(found == wanted, "inputs of the ranks {} and outputs of {}".format(*wanted))
        return self.inputs + self.outputs

    def expect_sizes(self, found: Sequence[Extent], wanted: Sequence[Extent]) -> None:
        """Checks, when the code runs, that these sizes are equal."""
        message = f"the routine {self._mark['name']} needs a size of {{1}}, got {{0}}"
        for size, right in zip(found, wanted, strict=True):
            check(index(size) == right, ValueError, message, size, right)

    def expect_elements(self, arrays: Sequence[Array], type: ir.Type) -> None:
        for x in arrays:
            self.expect(x.element == type, f"an array of {type} in place of that of {x.element}")

    def flag(self, name: str) -> bool:
        """An option, which is off if it is left out."""
        value = self._mark.get(name, 0)
        self.expect(value in (0, 1), f"{name} from 0 to 1, got {value!r}")
        return bool(value)
