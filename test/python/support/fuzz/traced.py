"""Draws Python programs of linfuse's operators, for `lf.jit`."""

import numpy as np
from reference import BFLOAT16, DTYPES, INTEGERS, LAYOUTS, is_float

from .drawing import FIXED_SIZES, FREE_SIZES, Draft, as_tuple
from .oracle import ELEMENTARY, Oracle, require

COMMON_DTYPES = [*map(np.dtype, ["float32", "int32", "int64", "float32", "float64"] * 2), *DTYPES]
COMMON_DTYPES += [BFLOAT16, np.dtype("float16")] * 2  # Their rounding is linfuse's own code.
BOUNDARY_COUNTS = [
    3,
    0,
    1,
    2,
    7,
    8,
    15,
    16,
    31,
    32,
    63,
    64,
    127,
    128,
    255,
    256,
    600,
    1023,
    1024,
    5000,
]
NUMBERS = [1, 0, 2, 3, -1, 7, 0.5, -2.5]

BINARY = [
    *["add", "subtract", "multiply"] * 4,
    *"divide floor_divide remainder fmod maximum minimum maximum copysign nextafter".split(),
    *"bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift gcd lcm".split(),
    *"less less_equal greater greater_equal equal not_equal logical_and logical_xor".split(),
]
UNARY = "negative abs square sqrt sign floor ceil trunc round isnan isinf isfinite".split()
UNARY += "logical_not bitwise_invert bitwise_count".split()
REDUCTIONS = "sum sum sum sum max min mean prod any all count_nonzero".split()
SLICES = ["1:", ":-1", "::-1", "::2", "1::3", ":5", "2:19", "-3:", "7:1:-2", "0", "-1", "None"]


class Traced(Draft):
    def __init__(self, draw):
        super().__init__(draw, Oracle(40_000))

    def size(self):
        return self.pick(FIXED_SIZES) if self.chance(20) else f"n{self.pick(range(FREE_SIZES))}"

    def dtype(self, like=None):
        if like is not None and not self.chance(30):
            return self.values[like].dtype
        return self.pick(COMMON_DTYPES)

    def input(self, shape, dtype, fill=None, **options):
        if self.chance(30):
            options["layout"] = repr(self.pick(LAYOUTS))
        return self.new(shape, dtype, fill or self.pick(["small", "mixed", "smooth"]), **options)

    def start(self):
        shape = [f"n{k}" for k in self.shuffled(range(FREE_SIZES))[: self.pick([1, 2, 2, 2, 3, 0])]]
        return self.input(shape, self.dtype())

    def call(self, function, *args, **options):
        parts = [*map(str, args), *(f"{key}={value!r}" for key, value in options.items())]
        name = self.define("v", f"xp.{function}({', '.join(parts)})")
        require(self.values[name].ndim <= 5)
        return name

    def axis(self, v):
        ndim = self.values[v].ndim
        return self.pick([*reversed(range(ndim)), *range(-ndim, 0)])

    def operand_for(self, v):
        """A number, an earlier value, or a new input that broadcasts against `v`."""
        kind = self.pick(["new", "new", "new", "earlier", "earlier", "number", "argument"])
        if kind == "number":
            return self.pick(NUMBERS)
        if kind == "argument":
            return self.new([], self.pick(["uint8", "float32"]), "small", layout="'python'")
        if kind == "earlier":
            return self.earlier()
        sizes = [
            self.size() if size == 1 else 1 if self.chance(25) else f"{v}.shape[{axis}]"
            for axis, size in enumerate(self.values[v].shape)
        ]
        return self.input(sizes[self.pick([0, 0, 0, 1, 2]) :], self.dtype(v))

    def positions(self, shape, bound):
        return self.input(shape, self.pick(INTEGERS[::-1]), "indices", bound=bound)

    # Elementwise.

    def binary(self, v):
        return self.call(self.pick(BINARY), *self.shuffled([v, self.operand_for(v)]))

    def unary(self, v):
        return self.call(self.pick(UNARY), v)

    def floats(self, v):
        if is_float(self.values[v].dtype):
            return v
        return self.call("astype", v, repr(self.pick(["float32", "float64", "float16"])))

    def elementary(self, v):
        return self.call(self.pick(["exp"] * 4 + ELEMENTARY), self.floats(v))

    def where(self, v):
        other = self.operand_for(v)
        require(other != -1)  # NumPy's `where` wraps it, where its ufuncs refuse.
        condition = self.call(self.pick(["greater", "equal"]), self.earlier(), self.operand_for(v))
        return self.call("where", condition, *self.shuffled([v, other]))

    def astype(self, v):
        return self.call("astype", v, repr(self.dtype().name))

    # The encoders.

    def one_hot(self, v):
        on, off = self.pick([(1, 0), (1, 0), (3, 2), (0, 1)])
        axis = self.pick([-1, *range(-self.values[v].ndim - 1, self.values[v].ndim + 1)])
        depth = self.pick([*FIXED_SIZES, 300])
        return self.call("one_hot", v, depth, on, off, axis=axis, dtype=self.dtype().name)

    def bucketize(self, v):
        count, dtype = self.pick(BOUNDARY_COUNTS), self.dtype(v)
        if self.chance(25):
            edges = f"constant({len(self.lines)}, ({count},), '{dtype}', 'sorted')"
        else:
            edges = self.input([count], dtype, "sorted")
        return self.call("bucketize", v, edges, right=self.chance(50), out_int32=self.chance(30))

    def encode(self, v):
        return self.one_hot(self.bucketize(v))

    def search_rows(self, v):
        require(self.values[v].ndim > 1)
        shape = f"(*{v}.shape[:-1], {self.pick(BOUNDARY_COUNTS)})"
        edges = self.input(shape, self.dtype(v), "sorted")
        return self.call("searchsorted", edges, v, side=self.pick(["left", "right"]))

    def repeat(self, v):
        axis = None if self.chance(20) else self.axis(v)
        kind = self.pick(["fixed", "fixed", "one", "each"])
        if kind == "fixed":
            return self.call("repeat", v, self.pick([2, 3, 1, 0, 4, 5, 8, 16, 19]), axis=axis)
        shape = [] if kind == "one" else [f"{v}.size" if axis is None else f"{v}.shape[{axis}]"]
        counts = self.input(shape, self.pick(INTEGERS), "below", bound=self.pick([4, 2, 40]))
        return self.call("repeat", v, counts, axis=axis)

    def tile(self, v):
        return self.call(
            "tile", v, as_tuple(self.pick([2, 1, 3]) for _ in range(self.pick([1, 2])))
        )

    def sparse(self, v):
        """A one-hot that only a reduction reads."""
        require(self.values[v].ndim in (1, 2))
        form, dtype = self.pick(["lookup", "scatter", "pick", "count"]), self.values[v].dtype.name
        rows, last, other = f"{v}.shape[0]", f"{v}.shape[-1]", self.size()
        count, depth = {"lookup": (other, rows), "pick": (rows, last)}.get(form, (rows, other))
        indices = self.input([count], self.pick([*INTEGERS, "float32"]), "around", bound=depth)
        if self.chance(50):
            hot = self.call("one_hot", indices, depth, dtype=dtype)
        else:
            hot = self.call("equal", f"{indices}[:, None]", f"xp.arange({depth})")
        if form == "count":
            return self.call("sum", hot, axis=0)
        if form == "pick":
            masked = ("multiply", hot, v) if self.chance(50) else ("where", hot, v, 0)
            return self.call(self.pick(["sum", "max"]), self.call(*masked), axis=-1)
        return self.call("matmul", hot if form == "lookup" else f"{hot}.T", v)

    # Reductions.

    def reduce(self, v):
        several = tuple(k for k in range(self.values[v].ndim) if self.chance(50))
        axis = self.pick([self.axis(v), self.axis(v), several, None])
        return self.call(self.pick(REDUCTIONS), v, axis=axis, keepdims=self.chance(30))

    def normalize(self, v):
        """Passes over the same rows, which share their tasks."""
        total = self.call(self.pick(["max", "sum", "min"]), v, axis=self.axis(v), keepdims=True)
        return self.call(self.pick(["subtract", "multiply", "divide", "equal"]), v, total)

    def softmax(self, v):
        return self.call("softmax", self.floats(v), axis=self.axis(v))

    def arg_extremum(self, v):
        axis = None if self.chance(20) else self.axis(v)
        return self.call(self.pick(["argmax", "argmin"]), v, axis=axis)

    def scan(self, v):
        return self.call("cumulative_sum", v, axis=self.axis(v), include_initial=self.chance(30))

    def matmul(self, v):
        ndim, free = self.values[v].ndim, [] if self.chance(15) else [self.size()]
        require(ndim)
        if self.chance(40):
            inner = f"{v}.shape[{-min(ndim, 2)}]"
            return self.call("matmul", self.input([*free, inner], self.dtype(v)), v)
        batch = [f"{v}.shape[-3]"] if ndim > 2 and free and self.chance(50) else []
        return self.call("matmul", v, self.input([*batch, f"{v}.shape[-1]", *free], self.dtype(v)))

    def einsum(self, v):
        own = "abcde"[: self.values[v].ndim]
        other = self.shuffled(own + "z")[: self.pick([1, 2, 3])]
        sizes = [self.size() if k == "z" else f"{v}.shape[{own.index(k)}]" for k in other]
        kept = [k for k in self.shuffled(sorted({*own, *other})) if self.chance(60)]
        subscripts = f"'{own},{''.join(other)}->{''.join(kept)}'"
        return self.call("einsum", subscripts, v, self.input(sizes, self.values[v].dtype))

    # Shapes and subscripts.

    def permute(self, v):
        require(self.values[v].ndim > 1)
        axes = self.shuffled(reversed(range(self.values[v].ndim)))
        return self.call("permute_dims", v, as_tuple(axes))

    def reshape(self, v):
        sizes = [f"{v}.shape[{k}]" for k in range(self.values[v].ndim)]
        at, part = self.pick(range(len(sizes))), self.pick([2, 3, 4, 1])
        shapes = [
            [-1],
            [*sizes[:at], " * ".join(sizes[at : at + 2]), *sizes[at + 2 :]],
            [*sizes[:at], f"{sizes[at]} // {part}", part, *sizes[at + 1 :]],
            [part, -1],
            sizes[::-1],
        ]
        return self.call("reshape", v, as_tuple(self.pick(shapes)))

    def key_for(self, v):
        ndim = self.values[v].ndim
        parts = [self.pick(SLICES) if self.chance(60) else ":" for _ in range(ndim)]
        return ", ".join([*parts, "..."])

    def subscript(self, v):
        return self.define("v", f"{v}[{self.key_for(v)}]")

    def rearrange(self, v):
        axis, ndim = self.axis(v), self.values[v].ndim
        match self.pick(["flip", "roll", "pad", "broadcast_to", "expand_dims", "tril"]):
            case "roll":
                return self.call("roll", v, self.pick([1, -2, 17]), axis=axis)
            case "pad":
                widths = tuple((self.pick([0, 1, 5]), self.pick([1, 0, 9])) for _ in range(ndim))
                mode = self.pick(["constant", "edge", "reflect", "symmetric", "wrap"])
                return self.call("pad", v, widths, mode=mode)
            case "broadcast_to":
                return self.call("broadcast_to", v, f"({self.pick(FIXED_SIZES)}, *{v}.shape)")
            case "tril":
                return self.call(self.pick(["tril", "triu"]), v, k=self.pick([0, 1, -2]))
            case name:
                return self.call(name, v, axis=axis)

    def concat(self, v):
        axis, ndim, parts = self.axis(v), self.values[v].ndim, [v]
        for _ in range(self.pick([1, 2, 3])):
            sizes = [self.size() if k == axis % ndim else f"{v}.shape[{k}]" for k in range(ndim)]
            is_new = self.chance(50)
            parts.append(self.input(sizes, self.dtype(v)) if is_new else self.binary(v))
        return self.call("concat", f"[{', '.join(self.shuffled(parts))}]", axis=axis)

    def gather(self, v):
        axis = self.axis(v)
        if self.chance(40):
            along = self.positions(f"{v}.shape", f"{v}.shape[{axis}]")
            return self.call("take_along_axis", v, along, axis=axis)
        shape = [self.size() for _ in range(self.pick([1, 1, 2, 0]))]
        return self.call("take", v, self.positions(shape, f"{v}.shape[{axis}]"), axis=axis)

    def update(self, v):
        if self.chance(40):
            key = f"np.s_[{self.key_for(v)}]"
            shape = f"{v}[{key}].shape"
        else:
            key = self.positions([self.size()], f"{v}.shape[0]")
            shape = f"(*{key}.shape, *{v}.shape[1:])"
        values = self.input(shape, self.values[v].dtype, "small")
        return self.call("updated", v, key, values, adds=self.chance(50))

    def by_data(self, v):
        """What has a size that depends on the data."""
        match self.pick(["masked", "flatnonzero", "unique_values", "bincount"]):
            case "masked":
                shape = f"{v}.shape[:{self.pick([1, 2])}]"
                return self.call("masked", v, self.input(shape, "bool", "small"))
            case "bincount":
                bins = self.input([f"{v}.size"], "int32", "below", bound=self.pick([5, 300]))
                return self.call("bincount", bins, *[f"xp.reshape({v}, (-1,))"] * self.chance(50))
            case name:
                return self.call(name, v)

    def order(self, v):
        return self.call(self.pick(["sort", "argsort"]), v, axis=self.axis(v))

    STEPS = (
        *[binary] * 7,
        *[reduce, sparse] * 4,
        *[unary, where, astype, bucketize, repeat, matmul, subscript] * 2,
        *[permute, reshape, rearrange, normalize, gather] * 2,
        *[elementary, one_hot, encode, search_rows, tile, softmax, arg_extremum, scan, einsum],
        *[concat, update, by_data, order],
    )
