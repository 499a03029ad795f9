"""Draws NumPy functions that update arrays and read outside state, for `lf.jit`."""

import re

import numpy as np
from reference import BFLOAT16, INTEGERS, is_float

from .drawing import FIXED_SIZES, FREE_SIZES, as_tuple
from .oracle import require
from .outside import Outside
from .traced import COMMON_DTYPES

SLICES = ["1:", ":-1", "::-1", "::2", "1::2", "1::3", "-2::-2", ":5", "2:19", "-3:", "7:1:-2"]
VIEWS = [
    *["{}.T"] * 3,
    *"np.flip({}) np.flip({},0) np.swapaxes({},0,-1) np.moveaxis({},0,-1) {}.view()".split(),
    *"np.expand_dims({},0) np.expand_dims({},-1) np.squeeze({}[None],0) np.asarray({})".split(),
    *"{}[0] {}[-1] {}[1] {}[...,0] np.atleast_2d({})".split(),
]
RESHAPES = ["{}.reshape(-1)", "{}.ravel()", "np.ravel({})", "{}.reshape(2, -1)"]
RESHAPES += ["np.reshape({}, (-1, 2))", "{0}.reshape({0}.shape[::-1])"]
RESHAPES += ["{0}.reshape(*{0}.shape, 1)", "{0}.reshape(-1, {0}.shape[-1])"]
COPIES = ["{}.copy()", "np.array({})", "np.copy({})", "{}.copy('F')", "{0}.astype({0}.dtype)"]
COPIES += ["np.zeros_like({})", "np.ones_like({})", "np.full_like({}, 3)"]
OVERLAPS = [("1:", ":-1"), (":-1", "1:"), ("2:", ":-2"), (":", "::-1"), (":-1:2", "1::2")]
OVERLAPS += [("1:", ":1"), ("0, ...", "-1, ..."), ("1:", "-2::-1")]
OPERATORS = {"b": "|^&", "i": "+++--*^|&", "u": "+++--*^|&", "f": "++++---*"}
UFUNCS = {"+": "add", "-": "subtract", "*": "multiply"}
UFUNCS |= {"|": "bitwise_or", "^": "bitwise_xor", "&": "bitwise_and"}
BY_CONSTANT = {"b": ["^= True"], "f": ["*= 2", "%= 5", "//= 2", "/= 2"]}
BY_CONSTANT |= dict.fromkeys("iu", ("*= 3", "%= 5", "//= 2", "<<= 1", ">>= 1", "**= 2"))

_OWN_NAME = re.compile(r"\b[av]\d+\b")


class Effects(Outside):
    def dtype(self, v):
        return self.value(v).dtype

    def kind(self, v):
        return "f" if is_float(self.dtype(v)) else self.dtype(v).kind

    def ndim(self, v):
        return self.value(v).ndim

    def axis(self, v):
        return self.pick([*range(self.ndim(v)), *[-1] * bool(self.ndim(v))])

    def size(self):
        return self.pick(FIXED_SIZES) if self.chance(20) else f"n{self.pick(range(FREE_SIZES))}"

    def exact(self, v, use):
        return f"exact({v}, '{use}')" if self.kind(v) == "f" else v

    def shape(self, v):
        require(self.likes[v])
        return self.like(v, "{}.shape")

    def start(self):
        rank = self.pick([1, 2, 2, 1, 2, 3, 1, 2, 0])
        shape = [f"n{k}" for k in self.shuffled(range(FREE_SIZES))[:rank]]
        return self.given(shape, self.pick(COMMON_DTYPES))

    # Arrays to update. Each of these steps gives a new one.

    def input(self, v):
        return self.start() if self.chance(30) else self.given(self.shape(v), self.dtype(v))

    def pair(self, v):
        first, second = self.siblings(self.shape(v), self.dtype(v))
        self.do(f"{first} {self.operator(first)}= {second}")
        self.steps.append(first)
        return second

    def view(self, v):
        form = self.pick(VIEWS).replace(",", ", ")
        require(self.ndim(form.format(v)) <= 4)
        return self.local(form.format(v), self.like(v, form))

    def subscript(self, v):
        part = self.positioned(v) if self.chance(20) else self.sliced(v)
        return self.local(part, self.likes[part])

    def reshape(self, v):
        if self.chance(10):
            require(self.ndim(v))
            return self.local(f"np.ascontiguousarray({v})", self.likes[v])
        form = self.pick(RESHAPES)
        require(self.ndim(form.format(v)) <= 4)
        return self.local(form.format(v), self.like(v, form))

    def bitcast(self, v):
        """Not to a float: the bits of a NaN have several right answers after arithmetic."""
        dtype = self.dtype(v)
        require(dtype.kind != "b" and isinstance(self.value(v), np.ndarray))
        other = self.pick(x for x in INTEGERS if x.itemsize == dtype.itemsize and x != dtype)
        return self.local(f"{v}.view('{other}')", self.likes[v])

    def copy(self, v):
        if self.chance(30):
            return self.local(self.computed(v), self.likes[v])
        return self.local(self.pick(COPIES).format(v), self.likes[v])

    def create(self, v):
        dtype = f"'{self.pick(COMMON_DTYPES) if self.chance(30) else self.dtype(v)}'"
        shape, like = f"{v}.shape", self.likes[v]
        if self.chance(40):
            shape = as_tuple(self.pick(FIXED_SIZES[:9]) for _ in range(self.pick([1, 2, 0])))
            like = f"np.empty({shape})"
        match self.pick(["zeros", "zeros", "ones", "full", "empty", "array", "arange"]):
            case "full":
                return self.local(f"np.full({shape}, 2, {dtype})", like)
            case "empty":
                self.do(f"{(w := self.local(f'np.empty({shape}, {dtype})', like))}[...] = 1")
                return w
            case "array":
                return self.local(f"np.array([[1, 0, 3], [4, 2, 1]], {dtype})", "np.empty((2, 3))")
            case "arange":
                return self.local(f"np.arange(9).astype({dtype})", "np.empty(9)")
            case name:
                order = ", order='F'" * self.chance(20)
                return self.local(f"np.{name}({shape}, {dtype}{order})", like)

    # Parts of an array. Each gives a reference.

    def sliced(self, v):
        options = [*SLICES, "0", "-1", "1", "None"]
        parts = [self.pick(options) if self.chance(60) else ":" for _ in range(self.ndim(v))]
        form = f"{{}}[{', '.join(parts + ['...'] * (not parts or self.chance(30)))}]"
        return self.shaped(form.format(v), self.like(v, form))

    def indices(self, v, axis, shape, **options):
        dtype = self.pick(["int64", "int32", "int64", "int8", "uint16"])
        return self.given(shape, dtype, "within", bound=f"{self.shape(v)}[{axis}]", **options)

    def positioned(self, v):
        """By one integer that is not in the source."""
        axis = self.pick(range(self.ndim(v)))
        bound, before = f"{self.shape(v)}[{axis}]", ":, " * axis
        match self.pick(["python", "array", "scalar", "argmax", "setting"]):
            case "python":
                i = self.argument(self.new([], "int64", "within", bound=bound, layout="'python'"))
            case "array":
                i = self.indices(v, axis, [])
            case "scalar":
                i = f"{self.indices(v, axis, [2])}[1]"
            case "argmax":
                i = self.local(f"np.argmax({self.given([bound], 'int32')})", None)
            case _:
                i = self.setting([0, 1, -1])
        if self.chance(15):
            return self.shaped(f"{v}[{before}{self.pick([f'{i}:', f':{i}'])}]", None)
        return self.shaped(f"{v}[{before}{i}]", self.like(v, f"{{}}[{before}0]"))

    def index_key(self, v):
        """Index arrays, and the shape that they select."""
        axis, count = self.pick(range(self.ndim(v))), self.size()
        if self.chance(15):
            keys, count = [self.pick(["[0, -1, 0]", "np.array([-1, 0, 0])"])], 3
        else:
            axes = range(axis, min(axis + self.pick([1, 1, 2]), self.ndim(v)))
            rest = f"{self.shape(v)}[:{axis}] + {self.shape(v)}[{axes.stop}:]"
            keys = [self.indices(v, k, [count], selects=rest) for k in axes]
        shape = self.shape(v)
        like = f"np.empty((*{shape}[:{axis}], {count}, *{shape}[{axis + len(keys)}:]), bool)"
        return [":"] * axis + keys, like

    def mask(self, v):
        if self.likes[v] and self.chance(40):
            return self.given(self.shape(v), "bool")
        return f"{v} {self.pick(['>', '<', '!='])} {self.pick([0, 2, 1])}"

    def part(self, v):
        match self.pick(["slice"] * 4 + ["position", "position", "mask", "indices", "indices"]):
            case "slice":
                return self.sliced(v)
            case "position":
                return self.positioned(v)
            case "mask" if self.ndim(v) > 1 and self.chance(30):
                return self.shaped(f"{v}[{self.given([f'{self.shape(v)}[0]'], 'bool')}]", None)
            case "mask":
                return self.shaped(f"{v}[{self.mask(v)}]", None)
            case _:
                keys, like = self.index_key(v)
                return self.shaped(f"{v}[{', '.join(keys)}]", like)

    # What is written into `v`. Each gives an expression that broadcasts to it.

    def operator(self, v):
        return self.pick(OPERATORS[self.kind(v)])

    def number(self, v):
        kind = self.kind(v)
        options = [True, False] if kind == "b" else [1, 2, 3, 0, 7]
        if self.dtype(v) == BFLOAT16:  # With a float, ml_dtypes gives float32.
            return self.setting(options) if self.chance(40) else str(self.pick(options))
        options += [-1] * (kind in "if") + [2.0, -3.0] * (kind == "f")
        match self.pick(["literal", "literal", "setting", "setting", "argument", "many", "table"]):
            case "setting":
                return self.setting([*options, f"np.{self.dtype(v)}(1)"])
            case "argument" if kind != "b":
                return self.argument(self.new([], "uint8", "small", layout="'python'"))
            case "many" if kind != "b":
                return f"{self.pick(['sum', 'len'])}({self.numbers()})"
            case "table":
                table = self.table(self.dtype(v))
                forms = [f"{table}[0]", f"{table}[-1]", f"{self.exact(table, 'order')}.max()"]
                return self.pick(forms + [f"len({table})"] * (kind != "b"))
        return str(self.pick(options))

    def converted(self, w, v):
        """C leaves a float outside an integer's range open, and ml_dtypes has its own promotion."""
        source, target = self.dtype(w), self.dtype(v)
        if is_float(source) and not is_float(target):
            return f"np.clip({w}, 0, 100).astype('{target}')"
        is_plain = BFLOAT16 not in (source, target)
        is_plain = is_plain and np.can_cast(np.result_type(source, target), target, "same_kind")
        return w if is_plain or source == target else f"{w}.astype('{target}')"

    def broadcasts(self, w, v):
        own, other = self.value(v).shape, self.value(w).shape
        pairs = zip(own[::-1], other[::-1], strict=False)
        is_known = self.likes[w] and len(other) <= len(own)
        return is_known and all(size in (1, wanted) for wanted, size in pairs)

    def array(self, v):
        shape = self.shape(v)
        if self.chance(25):
            shape = self.pick([f"{shape}[1:]", "()", *[f"(*{shape}[:-1], 1)"] * bool(self.ndim(v))])
        elif self.aliases(v) and self.chance(15):
            return self.alias(v)
        elif self.chance(80):
            return self.given(shape, self.dtype(v), aliases=self.aliases(v))
        return self.converted(self.given(shape, self.pick(COMMON_DTYPES)), v)

    def reduced(self, v):
        """Of `v` or of an earlier value."""
        w = self.earlier() if self.chance(50) else v
        name = self.pick(["sum", "sum", "max", "min"])
        operand = self.exact(w, "sum" if name == "sum" else "order")
        is_whole = w != v or not self.likes[v] or self.chance(30)
        options = "" if is_whole else f"axis={self.axis(v)}, keepdims=True"
        return self.converted(f"{operand}.{name}({options})", v)

    def product(self, v):
        require(self.ndim(v) and self.dtype(v) != BFLOAT16)
        matrix = self.given([f"{self.shape(v)}[-1]"] * 2, self.dtype(v))
        return self.exact(v, "product"), self.exact(matrix, "product")

    def computed(self, v):
        """With the shape of `v`."""
        match self.pick(["binary", "binary", "where", "roll", "scan", "product"]):
            case "binary":
                return f"({v} {self.operator(v)} {self.operand(v)})"
            case "where":
                return f"np.where({self.mask(v)}, {v}, {self.converted(f'np.flip({v})', v)})"
            case "roll":
                return f"np.roll({v}, {self.pick([1, -2])}, {self.axis(v)})"
            case "scan":
                return self.converted(f"np.cumsum({self.exact(v, 'sum')}, {self.axis(v)})", v)
        return "({} @ {})".format(*self.product(v))

    def operand(self, v):
        kinds = ["number", "number", "reduced"]
        kinds += ["array", "array", "earlier", "earlier", "flip", "computed"] * bool(self.likes[v])
        match self.pick(kinds):
            case "earlier" if fitting := [w for w in self.steps if self.broadcasts(w, v)]:
                w = self.pick(reversed(fitting))
                return self.converted(f"{w}.copy()" if self.misleads(v, w) else w, v)
            case "earlier" | "array":
                return self.array(v)
            case "flip":
                return f"np.flip({v})"
            case name:
                return getattr(self, name)(v)

    def misleads(self, v, w):
        """NumPy assigns between vectors that overlap without a copy, even if their steps differ."""
        a, b = self.value(v), self.value(w)
        return a.ndim == b.ndim == 1 and a.strides != b.strides and np.may_share_memory(a, b)

    # Updates. Each gives a statement.

    def assign(self, v):
        part = self.part(v)
        return f"{part} = {self.operand(part)}"

    def assign_masked(self, v):
        mask = self.local(self.mask(v), self.likes[v])
        return f"{v}[{mask}] = {self.computed(v)}[{mask}]"

    def augment(self, v):
        part = self.part(v) if self.chance(50) else v
        if self.chance(15):
            return f"{part} {self.pick(BY_CONSTANT[self.kind(v)])}"
        return f"{part} {self.operator(v)}= {self.operand(part)}"

    def overlap(self, v):
        before = ":, " * self.pick(range(self.ndim(v)))
        target, source = (f"{v}[{before}{key}]" for key in self.pick(OVERLAPS))
        return f"{target} {self.operator(v) * self.chance(60)}= {source}"

    def into(self, v):
        """With `out=`."""
        v = self.sliced(v) if self.chance(40) else v
        name = self.pick(["ufunc"] * 4 + ["maximum", "clip", "negative", "scan", "sum", "product"])
        require(name == "ufunc" or self.kind(v) != "b")
        match name:
            case "ufunc":
                operands = ", ".join(self.shuffled([v, self.operand(v)]))
                where = f", where={self.mask(v)}" if self.chance(25) else ""
                return f"np.{UFUNCS[self.operator(v)]}({operands}, out={v}{where})"
            case "maximum":
                operands = ", ".join(self.exact(w, "order") for w in (v, self.array(v)))
                return f"np.maximum({operands}, out={v})"
            case "clip":
                return f"np.clip({v}, 1, 5, out={v})"
            case "negative":
                return f"np.negative(np.flip({v}), {v})"
            case "scan":
                return f"np.cumsum({self.exact(v, 'sum')}, {self.axis(v)}, out={v})"
            case "sum":
                rows = self.given(f"({self.size()}, *{self.shape(v)})", self.dtype(v))
                return f"np.sum({self.exact(rows, 'sum')}, 0, out={v})"
        return "np.matmul({}, {}, out={})".format(*self.product(v), v)

    def scatter(self, v):
        keys, like = self.index_key(v)
        values = self.operand(self.shaped(f"{v}[{', '.join(keys)}]", like))
        if (
            self.kind(v) == "f"
        ):  # NumPy rounds after each value, so they must have the dtype of `v`.
            values = f"exact(np.asarray({values}, '{self.dtype(v)}'), 'sum', {keys[-1]})"
        name = "subtract" if self.kind(v) != "b" and self.chance(35) else "add"
        key = as_tuple("slice(None)" if k == ":" else k for k in keys) if keys[1:] else keys[0]
        return f"np.{name}.at({self.exact(v, 'sum')}, {key}, {values})"

    def fill(self, v):
        v = self.sliced(v) if self.chance(40) else v
        require(isinstance(self.value(v), np.ndarray))
        return f"{v}.fill({self.number(v)})"

    def sort(self, v):
        v = self.sliced(v) if self.chance(40) else v
        return f"{self.exact(v, 'order')}.sort({self.axis(v)})"

    def copy_to(self, v):
        v = self.sliced(v) if self.chance(40) else v
        where = f", where={self.mask(v)}" if self.chance(40) else ""
        return f"np.copyto({v}, {self.operand(v)}{where})"

    def flat(self, v):
        require(isinstance(self.value(v), np.ndarray))
        key = self.pick([*SLICES, "0", "-1", "[0, -1]", ":"])
        if key in ("0", "-1") or self.chance(50):
            return f"{v}.flat[{key}] = {self.number(v)}"
        # `flat` repeats its values, and does not see that they overlap it.
        values = f"{v}.copy()" if self.chance(30) else self.given([self.size()], self.dtype(v))
        return f"{v}.flat{f'[{key}]' * (key != ':')} = {values}"

    def swap(self, v):
        if self.chance(50):
            a, b = self.pick([("[0]", "[-1]"), ("[:-1:2]", "[1::2]"), ("[..., 0]", "[..., 1]")])
            a, b = v + a, v + b
        else:
            other = self.given(self.shape(v), self.dtype(v), aliases=self.aliases(v))
            a, b = f"{v}[...]", f"{other}[...]"
        return f"{a}, {b} = {b}.copy(), {a}{'.copy()' * (not self.chance(15))}"

    def loop(self, v):
        match self.pick(["rows", "numbers", "ufunc"]):
            case "rows":
                return f"for row in {v}[:3]: row {self.operator(v)}= {self.number(v)}"
            case "numbers":
                return f"for k in {self.numbers()}: {v}[k % 2 :: 2] += k"
        ufunc = self.setting(["np.add", "np.subtract", "np.multiply"])
        return f"{ufunc}({v}, {self.operand(v)}, out={v})"

    UPDATES = (
        *[assign, augment] * 5,
        *[overlap, into] * 3,
        *[scatter, swap] * 2,
        *[assign_masked, fill, sort, copy_to, flat, loop],
    )

    def do(self, statement):
        self.run(statement)
        self.add("u", statement)

    def update(self, v):
        """Gives what to go on with, which is often an older view of the same memory."""
        self.run(statement := self.pick(self.UPDATES)(self, v))
        if self.chance(15):
            names = list(dict.fromkeys(_OWN_NAME.findall(statement)))
            inner = self.function(names, [statement], "@jit\n" * (not self.chance(25)))
            statement = f"{inner}({', '.join(names)})"
        if self.chance(15):
            statement = f"if {self.condition()}:\n    {statement}"
        self.add("u", statement)
        return self.earlier() if self.chance(35) else v

    def chain(self, v):
        """More updates of one array than the 16 that are analysed at a time."""
        count, operator = (
            self.pick([17, 18, 20, 33]),
            self.pick("|^" if self.kind(v) == "b" else "+-"),
        )
        if self.chance(30):
            for _ in range(self.pick([17, 19])):
                value = self.pick(["True", f"{v}.flat[-1]"])
                self.do(f"{self.sliced(v)} {operator * self.chance(70)}= {value}")
            return v
        before, other = ":, " * self.pick(range(self.ndim(v))), self.number(v)
        forms = [
            f"{v}[{before}k % 2] {operator}= {v}[{before}-1]",
            f"{v}[{before}k % 3 :: 3] {operator}= {other}",
            f"{v}[{before}k : k + 1] = k % 5",
            f"{v} {operator}= {other}",
            f"{v}[{before}1:] = {v}[{before}:-1]",
            f"{v}[{v} == k % 7] = {other}",
        ]
        self.do(
            f"for k in range({count}): {'; '.join(self.shuffled(forms)[: self.pick([1, 1, 2])])}"
        )
        return v

    def read_back(self, _):
        """A value that an earlier array has now, and will not have after a further update."""
        v = self.earlier()
        return self.local(self.computed(v), self.likes[v])

    STEPS = (
        *[update] * 22,
        *[subscript, view] * 4,
        *[reshape, copy, create, input, read_back] * 2,
        *[pair, bitcast, chain],
    )

    def source(self, results):
        """An update of a local array shows only in a result, so most of those are returned."""
        own = [v for v in self.steps if v in self.lines and v[0] == "v" and not self.chance(35)]
        results = [] if not own and self.chance(25) else [*own, *results]
        return super().source(list(dict.fromkeys(results)))
