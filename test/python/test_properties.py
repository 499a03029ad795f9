"""Random arguments, and random fused programs, against the references."""

import math
import operator
from dataclasses import dataclass

import numpy as np
import pytest
import reference
from hypothesis import given, note, settings
from hypothesis import strategies as st
from reference import DTYPES, INTEGERS, LAYOUTS, assert_same, is_float

import linfuse as lf

pytestmark = pytest.mark.usefixtures("target")

dtypes = st.sampled_from(DTYPES)
shapes = st.lists(st.sampled_from([2, 3, 17, 1, 5, 0]), max_size=4).map(tuple)


@st.composite
def arrays(draw, shape=shapes, dtype=dtypes):
    rng = np.random.default_rng(draw(st.integers(0, 1 << 32)))
    layout = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))]
    return layout(reference.mixed(rng, draw(shape), draw(dtype)))


@settings(max_examples=15)
@given(st.data(), arrays(), st.integers(1, 70), dtypes)
def test_one_hot(data, indices, depth, dtype):
    on, off = (data.draw(arrays(st.just(()), st.just(dtype))) for _ in range(2))
    arguments = indices, depth, on, off, data.draw(st.integers(-1, indices.ndim)), dtype
    assert_same(lf.one_hot(*arguments), reference.one_hot(*arguments))


@settings(max_examples=15)
@given(st.data(), arrays())
def test_repeat(data, x):
    axis = data.draw(st.sampled_from([*range(-x.ndim, x.ndim), None]))
    length = x.size if axis is None else x.shape[axis]
    counts = np.random.default_rng(length).integers(0, 4, length)
    repeats = data.draw(st.integers(0, 20) | st.sampled_from(INTEGERS).map(counts.astype))
    assert_same(lf.repeat(x, repeats, axis), np.repeat(x, np.asarray(repeats, "int64"), axis))


@settings(max_examples=15)
@given(arrays(), arrays(st.tuples(st.integers(0, 1500))), st.booleans(), st.booleans())
def test_bucketize(x, boundaries, out_int32, right):
    arguments = x, reference.in_order(boundaries), out_int32, right
    assert_same(lf.bucketize(*arguments), reference.bucketize(*arguments))


# Programs. A step is kept only if the reference gives it one right answer, so the comparison
# is exact, and needs no tolerance for errors that grow from step to step.


class Unsuitable(Exception):
    """The step has several right answers, or is too large."""


def require(condition):
    if not condition:
        raise Unsuitable


def require_exact_sum(bound, *terms):
    """Sums of multiples of 1/16 below 2**19 are exact in float32, in any order."""
    require(np.all(bound < 2**19) and all(np.all(finite(x) * 4 % 1 == 0) for x in terms))


def finite(x):
    return np.nan_to_num(x.astype("float64"), nan=0, posinf=0, neginf=0)


def require_one_zero(*operands):
    """NumPy's maximum of -0.0 and 0.0 depends on the CPU."""
    values = np.concatenate([np.ravel(x).astype("float64") for x in operands])
    require(len(set(np.signbit(values[values == 0]))) < 2)


class Reference:
    """NumPy under linfuse's names."""

    one_hot = staticmethod(reference.one_hot)

    def __getattr__(self, name):
        def extremum(*args, **kwargs):
            require_one_zero(*args)
            return getattr(np, name)(*args, **kwargs)

        return extremum if name in ("max", "min", "maximum", "minimum") else getattr(np, name)

    def bucketize(self, x, boundaries, **options):
        require(boundaries.ndim == 1)
        keys = list(map(reference.sort_key, reference.numbers(boundaries)))
        require(keys == sorted(keys))
        return reference.bucketize(x, boundaries, **options)

    def astype(self, x, dtype):
        require(reference.converts(x, dtype).all())
        return x.astype(dtype)

    def repeat(self, x, repeats, axis):
        require(np.ndim(repeats) < 2 and np.all((repeats >= 0) & (repeats < 40)))
        result = np.repeat(x, np.asarray(repeats, "int64"), axis)
        # Broadcasting is settled when tracing, so a 1 that comes from data cannot take part.
        require(isinstance(repeats, int) or result.shape[axis or 0] != 1)
        return result

    def reshape(self, x, shape):
        result = np.reshape(x, shape)
        require(-1 not in shape or result.shape[shape.index(-1)] != 1)  # As in repeat.
        return result

    def sum(self, x, **options):
        if not is_float(x.dtype):
            return np.sum(x, **options)
        require_exact_sum(np.sum(np.abs(finite(x)), **options), x)
        return np.sum(x.astype("float64"), **options).astype(x.dtype)

    def matmul(self, a, b):
        result = np.matmul(a, b)
        if not is_float(result.dtype):
            return result
        require_exact_sum(np.abs(finite(a)) @ np.abs(finite(b)), a, b)
        return (a.astype("float64") @ b.astype("float64") + 0.0).astype(result.dtype)


@dataclass(frozen=True)
class Value:
    number: int

    def __repr__(self):
        return f"v{self.number}"


def apply(library, step, values):
    name, args, options = step
    args = [values[arg.number] if isinstance(arg, Value) else arg for arg in args]
    return (operator.getitem if name == "getitem" else getattr(library, name))(*args, **options)


def expect(step, values):
    with np.errstate(all="ignore"):
        result = np.asarray(apply(Reference(), step, values))
    require(result.size <= 200_000 and result.ndim <= 6)
    return result


REFUSALS = Unsuitable, TypeError, ValueError, OverflowError
SIZES = [2, 2, 3, 3, 4, 5, 6, 8, 13, 16, 17, 33, 70]
BINARY = [
    *["add", "subtract", "multiply"] * 3,
    *["divide", "floor_divide", "remainder", "maximum", "minimum", "bitwise_and", "bitwise_xor"],
    *["less", "greater_equal", "equal", "not_equal"],
]


class Program:
    """A random straight-line program, with the value of each input and step."""

    def __init__(self, random, length):
        self.random, self.rng = random, np.random.default_rng(random.randrange(1 << 32))
        self.values, self.inputs, self.steps, self.latest = [], {}, {}, None
        self.latest = self.input([self.size() for _ in range(random.choice([0, 1, 1, 2, 2, 2, 3]))])
        for _ in range(20 * length):
            if len(self.steps) < length:
                self.try_step()
        steps = list(self.steps)
        self.results = [n for n in steps[:-1] if random.random() < 0.2] + [self.latest.number]

    def size(self):
        return self.random.choice([*SIZES, *SIZES, 1, 1, 1, 0])

    def dtype(self):
        return self.random.choice([*DTYPES, *map(np.dtype, ["float32", "int32", "int64"] * 3)])

    def input(self, shape, dtype=None, make=None):
        random = self.random
        dtype = self.dtype() if dtype is None else dtype
        make = make or random.choice([reference.small, reference.small, reference.mixed])
        layout = random.choice(["contiguous"] * 4 + list(LAYOUTS))
        require(math.prod(shape) <= 400_000)
        self.inputs[len(self.values)] = make, layout
        self.values.append(LAYOUTS[layout](make(self.rng, tuple(shape), dtype)))
        return Value(len(self.values) - 1)

    def any_value(self):
        return Value(self.random.randrange(len(self.values)))

    def operand_for(self, x):
        """A number, an earlier value, or a new input that broadcasts against `x`."""
        random = self.random
        kind = random.choice(["number", "earlier", "earlier", "new", "new"])
        if kind != "new":
            return random.choice([0, 1, 2, 3, -1, 0.5]) if kind == "number" else self.any_value()
        shape = [
            self.size() if size == 1 else random.choice([size, size, 1])
            for size in x.shape[random.choice([0, 0, 1, 2]) :]
        ]
        return self.input(shape, random.choice([x.dtype, None]))

    def try_step(self):
        count = len(self.values)
        source = self.latest if self.random.random() < 0.8 else self.any_value()
        try:
            step = self.choose_step(source, self.values[source.number])
            self.values.append(expect(step, self.values))
        except REFUSALS:
            del self.values[count:]
            self.inputs = {n: how for n, how in self.inputs.items() if n < count}
        else:
            self.latest = Value(len(self.values) - 1)
            self.steps[self.latest.number] = step

    def choose_step(self, v, x):
        random, choice = self.random, self.random.choice
        axis = choice([*range(-x.ndim, x.ndim), None])
        kinds = "binary binary binary unary where astype one_hot one_hot bucketize bucketize repeat"
        kinds += " repeat_each tile reduce reduce matmul permute reshape reshape new_axis"
        match choice(kinds.split()):
            case "binary":
                return choice(BINARY), random.sample([v, self.operand_for(x)], 2), {}
            case "unary":
                return choice(["negative", "abs", "sqrt", "bitwise_invert"]), [v], {}
            case "where":
                others = random.sample([v, self.operand_for(x)], 2)
                require(not any(isinstance(other, int) and other < 0 for other in others))
                return "where", [self.operand_for(x), *others], {}
            case "astype":
                return "astype", [v, self.dtype().name], {}
            case "one_hot":
                on, off = choice([(1, 0), (1, 0), (3, 2)])
                options = {"axis": random.randint(-1, x.ndim), "dtype": self.dtype().name}
                return "one_hot", [v, choice([1, *SIZES]), on, off], options
            case "bucketize":
                length = choice([self.size(), self.size(), 200, 1100])
                boundaries = self.input([length], make=sorted_boundaries)
                options = {"right": random.random() < 0.5, "out_int32": random.random() < 0.5}
                return "bucketize", [v, boundaries], options
            case "repeat":
                count = choice([0, 1, 2, 2, 3, 3, 4, 5, 16, 19, None, None])
                count = self.input([], choice(INTEGERS), counts) if count is None else count
                return "repeat", [v, count, axis], {}
            case "repeat_each":
                length = x.size if axis is None else x.shape[axis]
                return "repeat", [v, self.input([length], choice(INTEGERS), counts), axis], {}
            case "tile":
                return "tile", [v, tuple(random.choices([1, 1, 2, 3], k=random.randint(1, 3)))], {}
            case "reduce":
                several = tuple(a for a in range(x.ndim) if random.random() < 0.5)
                options = {"axis": choice([axis, axis, several]), "keepdims": random.random() < 0.4}
                return choice(["sum", "sum", "max", "min"]), [v], options
            case "matmul":
                require(x.ndim)
                dtype, free = choice([x.dtype, x.dtype, None]), choice([[], *[[self.size()]] * 3])
                if random.random() < 0.6:
                    return "matmul", [v, self.input([x.shape[-1], *free], dtype)], {}
                return "matmul", [self.input([*free, x.shape[-2:][0]], dtype), v], {}
            case "permute":
                require(x.ndim > 1)
                return "permute_dims", [v, tuple(random.sample(range(x.ndim), x.ndim))], {}
            case "reshape":
                shape, left = [], x.size
                for _ in range(random.randint(0, 3)):
                    shape.append(choice([n for n in [1, *SIZES, *x.shape] if n and left % n == 0]))
                    left //= shape[-1]
                shape.insert(random.randint(0, len(shape)), choice([-1, -1, left]))
                return "reshape", [v, tuple(shape)], {}
            case _:
                return "getitem", [v, (*[slice(None)] * random.randint(0, x.ndim), None)], {}

    def function(self, *inputs):
        values = dict(zip(self.inputs, inputs, strict=True))
        for number, step in self.steps.items():
            values[number] = apply(lf, step, values)
        return tuple(values[number] for number in self.results)

    def resized(self):
        """The values for new inputs of other sizes, or None if the program does not allow them."""
        sizes, values = {0: 0, 1: 1}, {}
        try:
            for number, (make, layout) in self.inputs.items():
                old = self.values[number]
                shape = [sizes.setdefault(n, n * self.random.choice([1, 2, 3])) for n in old.shape]
                values[number] = LAYOUTS[layout](make(self.rng, tuple(shape), old.dtype))
            for number, step in self.steps.items():
                values[number] = expect(step, values)
        except REFUSALS:
            return None
        return values

    def check(self):
        function = lf.jit(self.function)
        for values in filter(None, [self.values, self.resized()]):
            inputs = [values[number] for number in self.inputs]
            for number, got in zip(self.results, function(*inputs), strict=True):
                assert_same(got, values[number], f"v{number} for {[x.shape for x in inputs]}")

    def __str__(self):
        lines = []
        for number, x in enumerate(self.values):
            if number in self.inputs:
                text = f"a {self.inputs[number][1]} input"
            else:
                name, args, options = self.steps[number]
                parts = [*map(repr, args), *(f"{key}={value!r}" for key, value in options.items())]
                text = f"{name}({', '.join(parts)})"
            lines.append(f"v{number} = {text}  # {x.dtype}{list(x.shape)}")
        return "\n".join([*lines, f"return {list(map(Value, self.results))}"])


def sorted_boundaries(rng, shape, dtype):
    return reference.in_order(reference.mixed(rng, shape, dtype))


def counts(rng, shape, dtype):
    return rng.integers(0, 4, shape).astype(dtype)


@settings(max_examples=20)
@given(random=st.randoms(use_true_random=True), length=st.integers(2, 7))
def test_fused_programs(cpu, random, length):
    program = Program(random, length)
    note(str(program))
    program.check()
