"""The structs and numbered kinds that the runtime's `.mlir` files share with its Python.

Those files take `!call` for the type of the struct `call`, `$call.results` for the position of a
field, `$sizeof.call` for its bytes, and `$Node.ARRAY` for the number of a kind. `expand` puts
them in. Compiled functions see only `array` and the simulator's kinds, so the rest may change.
"""

import enum
import re

POINTER, WORD = "ptr", "i64"


class Struct:
    """Its fields in order, each with its type in the LLVM dialect."""

    def __init__(self, **fields: str) -> None:
        self.fields = fields
        self.position = {name: k for k, name in enumerate(fields)}

    def __len__(self) -> int:
        return len(self.fields)

    def words(self, **values: int) -> list[int]:
        """The values in the order of the fields, which must all be pointers or words."""
        if values.keys() != self.fields.keys():
            raise TypeError(f"the fields are {', '.join(self.fields)}; got {', '.join(values)}")
        return [values[name] for name in self.fields]


# NumPy's structs, after their PyObject header. They are part of its stable ABI.

_ARRAY_HEAD = {"data": POINTER, "rank": "i32", "sizes": POINTER, "strides": POINTER}
ARRAY = Struct(**_ARRAY_HEAD, base=POINTER, dtype=POINTER, flags="i32")
DTYPE = Struct(
    scalar_type=POINTER,
    kind="i8",
    character="i8",
    byte_order="i8",
    number="i32",
    flags=WORD,
    itemsize=WORD,
    alignment=WORD,
    metadata=POINTER,
    hash=WORD,
    reserved="array<2 x ptr>",
    subarray=POINTER,
    fields=POINTER,
    names=POINTER,
    c_metadata=POINTER,  # For times, to a `time_metadata`.
)
TIME_METADATA = Struct(functions="array<4 x ptr>", unit=WORD)  # Two ints: the unit, its multiple.

# A call: call.mlir, temporaries.mlir and threads.mlir.

PYTHON = Struct(  # What the runtime needs of Python and NumPy. native.py fills it in.
    header_bytes=WORD,  # Of a PyObject.
    none=POINTER,
    not_implemented=POINTER,
    array_type=POINTER,
    new_from_descr=POINTER,
    set_handler=POINTER,
    pool_handler=POINTER,
    pooled_bytes=WORD,
    memory_error=POINTER,
    long_elements=WORD,
)
SLOT = Struct(  # An argument, or an array in `out=`.
    fields=POINTER,  # To an `array`.
    object=POINTER,
    itemsize=WORD,
    is_copied=WORD,  # The result is computed elsewhere, and then copied into this array.
    **_ARRAY_HEAD,  # An `array` of the slot's own: for a number, or as a copy of the argument's.
    value=WORD,  # A number, or the first of two sizes, which the second follows.
    second_size=WORD,
)
CALL = Struct(
    arguments=POINTER,  # To slots.
    dtypes=POINTER,  # The tuple of the results' dtypes.
    provide=POINTER,  # A function that gives the array for a result, or null.
    results=POINTER,  # To their arrays, each null until it is made.
    newest_temporary=POINTER,
    thread_state=POINTER,  # Null while the call has the GIL.
    failure=WORD,  # The number of the first check that has failed.
    first_detail=WORD,
    second_detail=WORD,
    outs=POINTER,  # To the slots of `out=`, or null.
    is_long="i1",
    kernels_begun=WORD,
    signals_due=WORD,  # When to look for signals next, in nanoseconds.
)
TEMPORARY = Struct(  # It ends where the data begins.
    older=POINTER,  # The next in the call's list.
    link=POINTER,  # To the pointer that points to this one.
    origin=POINTER,  # What malloc gave, or null for a block of the pool.
)
JOB = Struct(
    task=POINTER,
    call=POINTER,
    data=POINTER,
    tasks=WORD,
    parts=WORD,
    claims=POINTER,  # For each part, how many of its tasks threads have taken.
    has_failed=WORD,
)

# The dispatcher: dispatch.mlir and patterns.mlir.

TABLE = Struct(
    records=POINTER,  # A list.
    watched=POINTER,  # An object whose attribute `name` must be None, or itself None.
    name=POINTER,
    hits=WORD,
    last_hit=WORD,  # The position of the record that served the last call.
)
RECORD = Struct(
    entry=POINTER,
    dtypes=POINTER,
    results=WORD,
    slots=WORD,
    outs=WORD,  # How many of the slots are for `out=`. They come first.
    pack=POINTER,  # A `Pack`, or a function that takes the results.
    is_long=WORD,
    explain=POINTER,  # A function that gives the exception for a failure.
    returned=WORD,  # How many arguments are returned after the results.
)
"""The numbers of the returned arguments follow it, and then three patterns: of the arguments, of
the keyword arguments, and of all else."""

NODE = Struct(kind=WORD, type=POINTER, a=WORD, b=WORD)
"""Part of a pattern. `type` is the object's exact type, or null for any. Its children follow it."""

WANTED = Struct(
    dtype_class=POINTER, byte_order=WORD, time=POINTER, mask=WORD, flags=WORD, rank=WORD
)
"""Follows the node of an array, whose flags under `mask` must be `flags`. Its axes follow it.
`time` is null, or a dtype of times whose unit the array must have, without a zone."""

AXIS = Struct(size=WORD, has_size=WORD, stride=WORD, has_stride=WORD)
"""The array must have that size, or must not. So with the stride. Each flag follows its number."""


class Pack(enum.IntEnum):
    """What a call returns of its results."""

    ONLY = 0
    TUPLE = 1


class Node(enum.IntEnum):
    """The kinds of nodes. A comment has the operands `a` and `b`, and then what follows."""

    SAME = 0  # an object
    EQUAL = 1  # an object
    BITS = 2  # those of a float
    TUPLE = 3  # the length; the items
    LIST = 4  # the length; the items
    DICT = 5  # the length; each key and its value
    ALL = 6  # a count; that many nodes
    ENTRY = 7  # a dict and a key; the node for its value, or for NotImplemented if there is none
    GUARD = 8  # the `Order`s that are allowed; two expressions of `Term`s
    # These six fill a slot. Their operands are its number, and the bytes of an element.
    ARRAY = 9  # a `wanted`
    CAPTURED = 10  # the array
    FLOAT = 11
    INT = 12
    SCALAR = 13
    SIZE = 14  # the start and stop of its range
    OBJECT = 15  # an object; the node for it
    ITEM = 16  # a list and a position; the node for the item
    FIELD = 17  # an object and the name of a field that it holds in C; the node for the value
    LENGTH = 18  # a list or a dict, and its length
    APART = 19  # a slot, and the number of slots, of which it must overlap no other
    READ_ONLY = 20  # an array
    CONTENTS = 21  # the slot of a C-contiguous array, and bytes that it must hold
    IDENTITY = 22  # an object, and whether this must be it or must not; another node for this
    ONE_OWNER = 23  # a slot, and the number of slots, whose memory must be its owner's or NumPy's
    VARIABLE = 24  # as bytes, the name of an environment variable, and its value unless it has none


class Term(enum.IntEnum):
    """The parts of a guard's expression. Each operator is followed by two others."""

    CONSTANT = 0  # its value
    SIZE = 1  # a slot and an axis
    ADD = 2
    MULTIPLY = 3
    DIVIDE = 4
    MAX = 5
    INT = 6  # the slot of a Python int
    STRIDE = 7  # a slot and an axis


class Order(enum.IntFlag):
    """How the two sides of a guard may compare."""

    LESS = 1
    EQUAL = 2
    GREATER = 4


# The simulator: simulator.mlir. passes/gpu/simulate_kernels.py passes it a `State` or an `Access`.


class State(enum.IntEnum):
    """Of a simulated thread. Those before RETURNED can run."""

    NEW = 0
    READY = 1
    RETURNED = 2
    EXITED = 3  # After a failed check.
    AT_BARRIER = 4
    AT_SHUFFLE = 5


class Access(enum.IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2


class Fault(enum.IntEnum):
    """What ends a launch, with its three details."""

    OUT_OF_BOUNDS = 1  # the address, the length and the `Access`
    MISALIGNED = 2  # the address, the alignment and the `Access`
    RACE = 3  # the offset in shared memory, the other thread and the `Access`
    DIVERGENT_BARRIER = State.AT_BARRIER  # the other thread, its `State` and the site
    DIVERGENT_SHUFFLE = State.AT_SHUFFLE  # likewise


REPORT = Struct(
    fault=WORD, block=WORD, thread=WORD, first_detail=WORD, second_detail=WORD, third_detail=WORD
)

STRUCTS = {name.lower(): value for name, value in globals().items() if isinstance(value, Struct)}


def _number(owner: str, name: str) -> int:
    if owner == "sizeof":
        if not {*STRUCTS[name].fields.values()} <= {POINTER, WORD}:
            raise KeyError(name)  # Its size depends on padding.
        return 8 * len(STRUCTS[name])
    return STRUCTS[owner].position[name] if owner in STRUCTS else int(globals()[owner][name])


def expand(text: str) -> str:
    """MLIR that parses: the structs' types, and then `text` with a number for each `$name`."""

    def number(match: re.Match[str]) -> str:
        owner, _, name = match[1].partition(".")
        try:
            return str(_number(owner, name))
        except (KeyError, TypeError):
            raise NameError(f"runtime/layouts.py does not define {match[0]}") from None

    types = (
        f"!{name} = !llvm.struct<({', '.join(struct.fields.values())})>\n"
        for name, struct in STRUCTS.items()
    )
    return "".join(types) + re.sub(r"\$([\w.]*)", number, text)
