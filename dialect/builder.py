"""A small typed layer over MLIR's builders, in which arithmetic and loops read as Python.

    with for_range(0, n) as i, when(i % 2 == 0):
        y = select(x < 0, -x, x * 2)

computes nothing. It writes `scf.for`, `scf.if` and `arith` operations at MLIR's insertion point.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from mlir import ir

from .support import scope
from .support.op_classes import without_op_classes
from .support.with_blocks import contextmanager

DYNAMIC: int = ir.ShapedType.get_dynamic_size()

# The predicate numbers of arith.cmpi and arith.cmpf.
CMPI = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
CMPF = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split()


def index_type() -> ir.Type:
    return ir.IndexType.get()


def int_type(bits: int) -> ir.Type:
    return ir.IntegerType.get_signless(bits)


def element_of(type: ir.Type) -> ir.Type:
    return type.element_type if isinstance(type, ir.ShapedType) else type


def bits_of(type: ir.Type) -> int:
    element = element_of(type)
    return 64 if isinstance(element, ir.IndexType) else int(element.width)


def attribute(value: Any) -> ir.Attribute:
    """The attribute for a Python value. True is the unit attribute, and an int is an i64."""
    if value is True:
        return ir.UnitAttr.get()
    if isinstance(value, int):
        return ir.IntegerAttr.get(int_type(64), value)
    if isinstance(value, str):
        return ir.StringAttr.get(value.encode(errors="backslashreplace").decode())
    if isinstance(value, ir.Type):
        return ir.TypeAttr.get(value)
    if isinstance(value, list | tuple):
        return ir.ArrayAttr.get([attribute(item) for item in value])
    if isinstance(value, dict):
        return ir.DictAttr.get({key: attribute(item) for key, item in value.items()})
    return value


def create(
    name: str,
    operands: Sequence[Expr | ir.Value] = (),
    results: Sequence[ir.Type] = (),
    regions: int = 0,
    segments: Sequence[int] | None = None,
    **attributes: Any,
) -> ir.Operation:
    """Creates an operation at the insertion point. `segments` sizes its groups of operands."""
    location = None
    if (tracing := scope.current()) is not None:
        tracing.count_operation()
        location = tracing.location()
    named = {key: attribute(value) for key, value in attributes.items()}
    if segments is not None:
        named["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get(list(segments))
    values = [operand.value if isinstance(operand, Expr) else operand for operand in operands]
    op = ir.Operation.create(name, list(results), values, named, regions=regions, loc=location)
    return op.operation


def emit(name: str, type: ir.Type, *operands: Expr | ir.Value, **attributes: Any) -> Expr:
    """Creates an operation that has one result."""
    return Expr(create(name, operands, [type], **attributes).result)


def constant(value: float, type: ir.Type) -> Expr:
    """A scalar or a splat vector. An integer wraps to the type's width."""
    element = element_of(type)
    if isinstance(element, ir.FloatType):
        number = ir.FloatAttr.get(element, float(value))
    elif bits_of(element) == 1:
        number = ir.BoolAttr.get(bool(value))
    else:
        half = 1 << (bits_of(element) - 1)
        number = ir.IntegerAttr.get(element, (int(value) + half) % (2 * half) - half)
    if isinstance(type, ir.ShapedType):
        number = ir.DenseElementsAttr.get_splat(type, number)
    return emit("arith.constant", type, value=number)


def index(value: Extent) -> Expr:
    return value if isinstance(value, Expr) else constant(value, index_type())


@without_op_classes
def defining_op(value: ir.Value, *names: str) -> ir.Operation | None:
    """The operation that gives `value`, if it has one of `names` (any, if none is given)."""
    owner = value.owner
    if isinstance(owner, ir.Block) or (names and owner.operation.name not in names):
        return None
    return owner.operation


def static_value(value: ir.Value) -> int | None:
    """The integer that `value` is known to be."""
    op = defining_op(value, "arith.constant")
    number = op and op.attributes["value"]
    return int(number.value) if isinstance(number, ir.IntegerAttr | ir.BoolAttr) else None


class Expr:
    """A scalar or vector SSA value with Python's operators.

    MLIR's integers carry no sign, so `unsigned` chooses between the two forms of an operation.
    `//` and `%` truncate, as the machine does. Both operands have one element type, and a
    Python number takes that of the other operand.
    """

    __slots__ = ("unsigned", "value")

    def __init__(self, value: ir.Value, unsigned: bool = False) -> None:
        self.value = value
        self.unsigned = unsigned

    @property
    def type(self) -> ir.Type:
        return self.value.type

    @property
    def is_float(self) -> bool:
        return isinstance(element_of(self.type), ir.FloatType)

    @property
    def is_bool(self) -> bool:
        return self.bits == 1

    @property
    def bits(self) -> int:
        return bits_of(self.type)

    @property
    def lanes(self) -> int | None:
        """The length of a vector; None for a scalar."""
        type = self.type
        return int(type.shape[0]) if isinstance(type, ir.VectorType) else None

    def shaped(self, element: ir.Type) -> ir.Type:
        """This value's type with another element type."""
        return ir.VectorType.get([self.lanes], element) if self.lanes else element

    def with_value(self, value: ir.Value) -> Expr:
        """Another value that means what this one does, such as an unsigned integer."""
        return Expr(value, self.unsigned)

    def as_unsigned(self) -> Expr:
        return Expr(self.value, unsigned=True)

    def splat(self, lanes: int | None) -> Expr:
        if not lanes or self.lanes:
            return self
        vector = emit("vector.broadcast", ir.VectorType.get([lanes], self.type), self)
        return Expr(vector.value, self.unsigned)

    def convert(self, name: str, element: ir.Type) -> Expr:
        """Applies a conversion such as `arith.extf`, unless the element type is right already."""
        return self if element == element_of(self.type) else emit(name, self.shaped(element), self)

    def resize(self, element: ir.Type) -> Expr:
        """Extends or truncates an integer to another integer type, `index` included."""
        source, wide = element_of(self.type), int_type(64)
        if source == element:
            return self
        # Upstream folds two index casts to none, even where the one between them truncates.
        if isinstance(source, ir.IndexType):
            return self.convert("arith.index_cast", wide).resize(element)
        if isinstance(element, ir.IndexType):
            return self.resize(wide).convert("arith.index_cast", element)
        if bits_of(element) < self.bits:
            return self.convert("arith.trunci", element)
        zeros = self.unsigned or self.is_bool
        return self.convert("arith.extui" if zeros else "arith.extsi", element)

    def apply(self, name: str, *others: Number, **attributes: Any) -> Expr:
        """Applies an operation whose operands and result all have one type."""
        operands = _matched(self, *others)
        result = emit(name, operands[0].type, *operands, **attributes)
        return Expr(result.value, self.unsigned)

    def _arith(self, other: Number, on_float: str, signed: str, unsigned: str = "") -> Expr:
        if self.is_float:
            return self.apply(f"arith.{on_float}", other)
        zeros = unsigned and (self.unsigned or self.is_bool)
        return self.apply(f"arith.{unsigned if zeros else signed}", other)

    def compare(self, predicate: str, other: Number) -> Expr:
        """Compares by one of MLIR's predicates, such as `ult`."""
        name, table = ("arith.cmpf", CMPF) if self.is_float else ("arith.cmpi", CMPI)
        left, right = _matched(self, other)
        return emit(name, left.shaped(int_type(1)), left, right, predicate=table.index(predicate))

    def _order(self, relation: str, other: Number) -> Expr:
        kind = "o" if self.is_float else "u" if self.unsigned or self.is_bool else "s"
        return self.compare(kind + relation, other)

    def _is(self, other: Number, identity: int) -> bool:
        return isinstance(other, int) and other == identity and not self.is_float

    def __add__(self, other: Number) -> Expr:
        return self if self._is(other, 0) else self._arith(other, "addf", "addi")

    def __sub__(self, other: Number) -> Expr:
        return self if self._is(other, 0) else self._arith(other, "subf", "subi")

    def __mul__(self, other: Number) -> Expr:
        return self if self._is(other, 1) else self._arith(other, "mulf", "muli")

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Expr:
        return self.like(other) - self

    def __truediv__(self, other: Number) -> Expr:
        return self.apply("arith.divf", other)

    def __floordiv__(self, other: Number) -> Expr:
        return self if self._is(other, 1) else self._arith(other, "", "divsi", "divui")

    def __rfloordiv__(self, other: int) -> Expr:
        return self.like(other) // self

    def __mod__(self, other: Number) -> Expr:
        return self._arith(other, "remf", "remsi", "remui")

    def __and__(self, other: Number) -> Expr:
        return self.apply("arith.andi", other)

    def __or__(self, other: Number) -> Expr:
        return self.apply("arith.ori", other)

    def __xor__(self, other: Number) -> Expr:
        return self.apply("arith.xori", other)

    def __lshift__(self, other: Number) -> Expr:
        return self.apply("arith.shli", other)

    def __rshift__(self, other: Number) -> Expr:
        return self._arith(other, "", "shrsi", "shrui")

    def __neg__(self) -> Expr:
        return self.apply("arith.negf") if self.is_float else 0 - self

    def __invert__(self) -> Expr:
        return self ^ -1

    def __lt__(self, other: Number) -> Expr:
        return self._order("lt", other)

    def __le__(self, other: Number) -> Expr:
        return self._order("le", other)

    def __gt__(self, other: Number) -> Expr:
        return self._order("gt", other)

    def __ge__(self, other: Number) -> Expr:
        return self._order("ge", other)

    def __eq__(self, other: Number) -> Expr:  # type: ignore[override]
        return self.compare("oeq" if self.is_float else "eq", other)

    def __ne__(self, other: Number) -> Expr:  # type: ignore[override]
        return self.compare("une" if self.is_float else "ne", other)

    def __bool__(self) -> bool:
        raise TypeError("an element has no truth value while IR is built: use select()")

    def minimum(self, other: Number) -> Expr:
        return self._arith(other, "minimumf", "minsi", "minui")

    def maximum(self, other: Number) -> Expr:
        return self._arith(other, "maximumf", "maxsi", "maxui")

    def is_nan(self) -> Expr:
        return self.compare("uno", self)

    def like(self, number: Number) -> Expr:
        """`number` in this value's type."""
        if isinstance(number, Expr):
            return number
        return Expr(constant(number, self.type).value, self.unsigned)


Number: TypeAlias = Expr | int | float
Extent: TypeAlias = Expr | int
"""A size or position: a Python int if it is static, else a value of type `index`."""


def _matched(first: Expr, *others: Number) -> list[Expr]:
    operands = [first, *map(first.like, others)]
    lanes = max(operand.lanes or 0 for operand in operands)
    return [operand.splat(lanes) for operand in operands]


def select(condition: Expr, on_true: Number, on_false: Number) -> Expr:
    """`on_true if condition else on_false`. At least one of the two is an Expr."""
    model = on_true if isinstance(on_true, Expr) else on_false
    assert isinstance(model, Expr)
    yes, no = _matched(model.like(on_true).splat(condition.lanes), on_false)
    return model.with_value(emit("arith.select", yes.type, condition, yes, no).value)


def packed(values: Sequence[Expr]) -> Expr:
    """A vector of these scalars."""
    return emit("vector.from_elements", ir.VectorType.get([len(values)], values[0].type), *values)


def unpacked(vector: Expr) -> list[Expr]:
    """The scalars in a vector."""
    element, places = element_of(vector.type), range(vector.lanes or 1)
    return [
        emit("vector.extract", element, vector, static_position=ir.DenseI64ArrayAttr.get([k]))
        for k in places
    ]


def division_traps(dividend: Expr, divisor: Expr, is_signed: bool) -> Expr:
    """Whether an integer division is undefined, and on a CPU ends the process."""
    traps = divisor == 0
    return traps | (divisor == -1) & (dividend == 1 << (dividend.bits - 1)) if is_signed else traps


def smaller(a: Extent, b: Extent) -> Extent:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else index(a).minimum(b)


def larger(a: Extent, b: Extent) -> Extent:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else index(a).maximum(b)


def product(extents: Sequence[Extent]) -> Extent:
    result: Extent = 1
    for extent in extents:
        result = result * extent
    return result


def ceil_divide(count: Extent, part: Extent) -> Extent:
    """`count / part`, rounded up, where `count` is at least 0 and `part` at least 1."""
    return (count + (part - 1)) // part


def bit_length(number: Expr) -> Expr:
    """As Python's `int.bit_length`, for an index that is not negative."""
    return (64 - number.resize(int_type(64)).apply("math.ctlz")).resize(index_type())


def in_float_order(bits: Expr) -> Expr:
    """A float's bits as a signed integer that compares as the float does. Its own inverse."""
    return bits ^ (bits >> bits.bits - 1) & (1 << bits.bits - 1) - 1


def bits_for(count: Extent) -> Expr:
    """The exponent of the least power of two that is at least `count`."""
    return bit_length(index(count).maximum(1) - 1)


def ravel(position: Sequence[Extent], sizes: Sequence[Extent]) -> Expr:
    """The number of a position, in C order."""
    flat: Extent = position[0] if position else 0
    for at, size in zip(position[1:], sizes[1:], strict=True):
        flat = flat * size + at
    return index(flat)


def unravel(flat: Expr, sizes: Sequence[Extent]) -> list[Expr]:
    """The position that has the number `flat`, in C order."""
    position, flat = [], Expr(flat.value, unsigned=True)
    for size in reversed(sizes[1:]):
        quotient = flat // (max(size, 1) if isinstance(size, int) else size)
        position.append(Expr((flat - quotient * size).value))
        flat = quotient
    return [Expr(flat.value), *reversed(position)][: len(sizes)]


def fold(
    start: Extent,
    stop: Extent,
    step: Extent,
    initial: Sequence[Expr],
    body: Callable[[Expr, list[Expr]], Sequence[Expr]],
    **attributes: Any,
) -> list[Expr]:
    """An `scf.for` that carries values: `body(i, carried)` gives the next ones."""
    bounds = [index(start), index(stop), index(step)]
    types = [value.type for value in initial]
    op = create("scf.for", [*bounds, *initial], types, regions=1, **attributes)
    block = op.regions[0].blocks.append(bounds[0].type, *types)
    counter, *carried = block.arguments

    def signed_as_initial(values: Sequence[ir.Value]) -> list[Expr]:
        return [Expr(value, first.unsigned) for value, first in zip(values, initial, strict=True)]

    with ir.InsertionPoint(block):
        create("scf.yield", body(Expr(counter), signed_as_initial(carried)))
    return signed_as_initial(list(op.results))


def loop_while(
    initial: Sequence[Expr],
    goes_on: Callable[..., Expr],
    body: Callable[..., Sequence[Expr]],
) -> list[Expr]:
    """`while goes_on(*state): state = body(*state)`. Gives the last state."""
    types = [value.type for value in initial]
    op = create("scf.while", initial, types, regions=2)
    test, step = (region.blocks.append(*types) for region in op.regions)

    def state(values: Sequence[ir.Value]) -> list[Expr]:
        return [first.with_value(value) for value, first in zip(values, initial, strict=True)]

    with ir.InsertionPoint(test):
        create("scf.condition", [goes_on(*state(test.arguments)), *test.arguments])
    with ir.InsertionPoint(step):
        create("scf.yield", body(*state(step.arguments)))
    return state(op.results)


def advance(start: Extent, step: Extent, goes_on: Callable[[Expr], Expr]) -> Expr:
    """The first of `start`, `start + step` and so on for which `goes_on` is false."""
    return loop_while([index(start)], goes_on, lambda at: [at + step])[0]


@contextmanager
def _inside(op: ir.Operation, *arguments: ir.Type) -> Iterator[ir.Block]:
    block = op.regions[0].blocks.append(*arguments)
    with ir.InsertionPoint(block):
        yield block
        create("scf.yield")


@contextmanager
def for_range(start: Extent, stop: Extent, step: Extent = 1, **attributes: Any) -> Iterator[Expr]:
    op = create("scf.for", [index(start), index(stop), index(step)], regions=1, **attributes)
    with _inside(op, index_type()) as block:
        yield Expr(block.arguments[0])


@contextmanager
def when(condition: Expr) -> Iterator[None]:
    with _inside(create("scf.if", [condition], regions=2)):
        yield


def if_else(
    condition: Expr,
    types: Sequence[ir.Type],
    then: Callable[[], Sequence[Expr]],
    otherwise: Callable[[], Sequence[Expr]],
) -> list[Expr]:
    op = create("scf.if", [condition], types, regions=2)
    for region, branch in zip(op.regions, (then, otherwise), strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            create("scf.yield", branch())
    return [Expr(result) for result in op.results]


def either(condition: Expr, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
    """An `if` and its `else`, which give nothing."""
    op = create("scf.if", [condition], regions=2)
    for region, branch in zip(op.regions, (then, otherwise), strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            branch()
            create("scf.yield")


def enclosing_module() -> ir.Operation:
    """That of the insertion point."""
    op = ir.InsertionPoint.current.block.owner.operation
    while op.name != "builtin.module":
        op = op.parent
    return op


def private_function(
    name: str, arguments: Sequence[ir.Type], results: Sequence[ir.Type] = (), **attributes: Any
) -> ir.Operation:
    """A `func.func` at the insertion point. It is a declaration until its region gets a block."""
    return create(
        "func.func",
        regions=1,
        sym_name=name,
        function_type=ir.FunctionType.get(list(arguments), list(results)),
        sym_visibility="private",
        **attributes,
    )


@without_op_classes
def call(
    name: str, arguments: Sequence[Expr], results: Sequence[ir.Type] = (), **attributes: Any
) -> ir.Operation:
    """Calls an external function, and declares it in the enclosing module on first use."""
    body, symbol = enclosing_module().regions[0].blocks[0], attribute(name)
    # Declarations stand last, after what may be thousands of tasks.
    ops = (body.operations[k] for k in reversed(range(len(body.operations))))
    if not any("sym_name" in op.attributes and op.attributes["sym_name"] == symbol for op in ops):
        with ir.InsertionPoint(body):
            private_function(name, [argument.type for argument in arguments], results)
    return create(
        "func.call", arguments, results, callee=ir.FlatSymbolRefAttr.get(name), **attributes
    )
