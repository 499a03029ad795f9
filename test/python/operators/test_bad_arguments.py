"""No argument, however wrong, ends the process or gets an exception outside the contract.

Each parameter of each public function is given every value that is wrong for its kind. A crash
would end pytest too, whose fault handler then names the test.
"""

import inspect
from fractions import Fraction

import numpy as np
import pytest
from mlir import ir

import linfuse as lf
from linfuse import common, dialect, frontend, passes, runtime

ALLOWED = (TypeError, ValueError, IndexError, MemoryError)
X, EDGES = np.arange(6).reshape(2, 3), np.arange(3)
IDENTITY = "func.func @main(%x: tensor<?xi64>) -> tensor<?xi64> { return %x : tensor<?xi64> }"

CYCLE = []
CYCLE.append(CYCLE)

NEVER_RIGHT = {
    "object": object(),
    "complex": 1j,
    "ellipsis": ...,
    "fraction": Fraction(1, 2),
    "ragged list": [[1], [1, 2]],
    "list of objects": [object()],
    "list that holds itself": CYCLE,
    "set": {1},
    "dict": {"a": "b"},
    "int of 65 bits": 2**64,
    "negative int of 65 bits": -(2**63) - 1,
    "int too long to print": 10**5000,
    "complex array": np.array([1j]),
    "object array": np.array([None]),
    "text array": np.array(["1"]),
    "records": np.zeros(2, "i4,i4"),
}
TEXT = {"text": "nonsense", "bytes": b"nonsense", "surrogate": "\ud800", "nul": "a\0b"}
NONE = {"None": None}
FLOATS = {"float": 1.5, "nan": np.nan, "inf": np.inf, "float array": np.array([0.5, 1.5])}
MATRIX = {"matrix": np.ones((5, 5), int)}
NEGATIVE = {"negative": -7, "least int64": -(2**63)}
HUGE = {
    "2**45": 2**45,
    "2**62": 2**62,
    "greatest int64": 2**63 - 1,
    "2**63": 2**63,
    "greatest uint64": np.uint64(2**64 - 1),
}
LONG = {"100 axes": (1,) * 100, "product that wraps": (2**32, 2**32), "endless range": range(2**60)}

NOT_ARRAY = NEVER_RIGHT | TEXT | {"list of huge ints": [2**70], "function": len}
TIMES = {"dates": np.array([1], "M8[s]"), "duration": np.timedelta64(1, "ns")}
NOT_COUNT = NEVER_RIGHT | TIMES | TEXT | FLOATS | MATRIX | NEGATIVE | HUGE | LONG
NOT_NAME = NEVER_RIGHT | TIMES | FLOATS | MATRIX | NEGATIVE
NOT_NUMBER = NEVER_RIGHT | TIMES | TEXT | FLOATS | MATRIX
FLAGS = "density descending endpoint equal_nan include_initial stable".split()
WRONG = {
    **dict.fromkeys(["x", "x1", "x2", "indices", "values", "condition"], NOT_ARRAY | NONE),
    **dict.fromkeys(["on_value", "off_value"], NOT_ARRAY | NONE | MATRIX | {"list": [1, 2]}),
    "sorted_sequence": NOT_ARRAY | NONE | MATRIX | {"scalar": 1},
    "sorter": NOT_ARRAY | NOT_COUNT | {"out of range": [0, 1, 3], "below 0": [-1, 0, 1]},
    "depth": NOT_COUNT | NONE | {"zero": 0, "bool": True},
    "repeats": NOT_COUNT | NONE | {"sum that wraps": [2**62] * 6, "one negative": [1] * 5 + [-1]},
    **dict.fromkeys(["reps", "shape", "axes", "bits"], NOT_COUNT | NONE),
    "axis": NOT_COUNT | {"past the end": 3, "twice": (0, 0)},
    **dict.fromkeys(["right", "out_int32", "keepdims"], NOT_COUNT | NONE),
    **dict.fromkeys(["side", "stage", "pipeline"], NOT_NAME | TEXT | NONE),
    **dict.fromkeys(["dtype", "type"], NOT_NAME | TEXT | {"c8": "c8", "str": str, "pair": "2f4"}),
    **dict.fromkeys(["name", "id_hint"], NOT_NAME),
    **dict.fromkeys(["target", "fn", "static_argnames"], NOT_NAME | TEXT),
    **dict.fromkeys(["module", "feed_list", "feed_datas", "fetch_list"], NOT_NAME | TEXT | NONE),
    "out": NOT_NAME | TEXT,
    **dict.fromkeys(["obj", "fill_value", "rtol", "atol", "correction"], NOT_ARRAY | NONE),
    **dict.fromkeys(["min", "max", "prepend", "append", "weights"], NOT_ARRAY | MATRIX),
    "constant_values": NOT_ARRAY | NONE | MATRIX,
    "bins": NOT_ARRAY | NONE | MATRIX | {"zero": 0, "zigzag": [0, 2, 1]},
    "range": NEVER_RIGHT | TEXT | MATRIX | {"scalar": 1, "falling": (1, 0)},
    **dict.fromkeys(["start", "stop", "step"], NOT_ARRAY | MATRIX),
    **dict.fromkeys(["n_cols", "num", "n_rows", "minlength", "n", "pad_width"], NOT_COUNT),
    **dict.fromkeys(["source", "destination", "decimals"], NOT_NUMBER | HUGE | NONE),
    **dict.fromkeys(["k", "shift"], NOT_NUMBER | NONE),
    **dict.fromkeys(FLAGS, NOT_COUNT | NONE),
    "copy": NOT_COUNT,
    **dict.fromkeys(["mode", "indexing", "subscripts"], NOT_NAME | TEXT | NONE),
    "device": NOT_NAME | TEXT,
    **dict.fromkeys(["arrays", "operands"], NOT_ARRAY | NONE),
}
RIGHT = {
    **dict.fromkeys(["x", "x1", "x2", "indices", "values", "condition"], X),
    "sorted_sequence": EDGES,
    "depth": 3,
    "repeats": 2,
    "reps": 2,
    "shape": (3, 2),
    "axes": (1, 0),
    "dtype": "float32",
    **dict.fromkeys(["bins", "obj"], EDGES),
    **dict.fromkeys(["fill_value", "start", "stop", "n_rows", "k", "shift", "pad_width"], 2),
    "source": 0,
    "destination": 1,
    "arrays": [X, X],
    "operands": [X],
    "subscripts": "ij",
}
RIGHT_FOR = {
    "matmul": {"x2": X.T},
    "bitcast": {"dtype": "float64"},
    "broadcast_to": {"shape": (2, 2, 3)},
    "bincount": {"x": EDGES},
    "isnat": {"x": X.astype("M8[s]")},
    **{name: {"axis": 0} for name in ("cumulative_sum", "cumulative_prod")},
}
RIGHT_HERE = {
    ("concat", "arrays"): ["ragged list"],
    ("roll", "axis"): ["100 axes", "twice"],
    **{("divide", x): ["int of 65 bits", "negative int of 65 bits"] for x in ("x1", "x2")},
}
"""The labels of the values in WRONG that one operator's parameter does take."""


def check_refusals(function, right, parameter, wrong=None):
    problems = {}
    for label, value in (wrong or WRONG[parameter]).items():
        try:
            function(**right | {parameter: value})
            problems[label] = "accepted"
        except ALLOWED:
            pass
        except Exception as error:
            problems[label] = type(error).__name__
    assert problems == {}


def parameters_of(function):
    return inspect.signature(function).parameters


def right_arguments(name):
    declared = parameters_of(getattr(lf, name)).values()
    right = {p.name: RIGHT[p.name] for p in declared if p.default is p.empty}
    return right | RIGHT_FOR.get(name, {})


def arrays_among(given):
    known = (X, EDGES, RIGHT_FOR["isnat"]["x"])
    return {key: value for key, value in given.items() if any(value is x for x in known)}


def eager(name):
    function = getattr(lf, name)
    declared = parameters_of(function)
    starred = [key for key, p in declared.items() if p.kind is p.VAR_POSITIONAL]

    def call(**given):
        if not starred:
            return function(**given)
        first = [given.pop(key) for key in list(declared)[: list(declared).index(starred[0])]]
        rest = given.pop(starred[0])
        return function(*first, *(rest if rest is RIGHT[starred[0]] else [rest]), **given)

    return call


def jitted(name):
    """Arrays of the right arguments are traced; everything else is closed over."""

    def call(**given):
        return lf.jit(lambda traced: eager(name)(**given | traced))(arrays_among(given))

    return call


@pytest.mark.parametrize("name", dialect.__all__)
def test_the_right_arguments_are_accepted(name):
    """Otherwise the tests below would pass for the wrong reason."""
    right = right_arguments(name)
    # With a traced array among the arguments, nothing has to be compiled.
    traced = arrays_among(right) | (
        {"arrays": right["arrays"]} if name in ("concat", "stack") else {}
    )
    lf.jit(lambda given: eager(name)(**right | given)).lower(traced)


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        (name, parameter)
        for name in dialect.__all__
        for parameter in parameters_of(getattr(lf, name))
        if parameter != "out"
    ],
)
@pytest.mark.parametrize("door", [eager, pytest.param(jitted, marks=pytest.mark.sampled(one_in=4))])
def test_operators(door, name, parameter):
    wrong = {
        k: v for k, v in WRONG[parameter].items() if k not in RIGHT_HERE.get((name, parameter), ())
    }
    check_refusals(door(name), right_arguments(name), parameter, wrong)


@pytest.mark.parametrize("name", ["one_hot", "repeat", "bucketize"])
def test_out(name):
    check_refusals(eager(name), right_arguments(name), "out")


@pytest.mark.parametrize("name", dialect.__all__)
def test_missing_surplus_and_unknown_arguments(name):
    operator = getattr(lf, name)
    calls = [operator, lambda: operator(*[X] * 9), lambda: operator(X, colour=1)]
    for call in calls[-1:] if name in ("broadcast_arrays", "einsum", "meshgrid") else calls:
        with pytest.raises(TypeError, match=name):
            call()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: lf.negative(x),
        lambda x: lf.one_hot(x, 2**40),
        lambda x: lf.repeat(x, 2**19),
        lambda x: lf.add(x[:, None], x),
        lambda x: lf.matmul(x[:, None], x[None]),
    ],
    ids=["negative", "one_hot", "repeat", "add", "matmul"],
)
def test_a_result_that_cannot_fit(call):
    with pytest.raises(MemoryError):
        call(np.broadcast_to(np.int64(1), 2**45))


def test_a_result_of_too_many_dimensions():
    with pytest.raises(ValueError, match="64"):
        lf.one_hot(np.zeros((1,) * 64), 2)


@pytest.fixture(scope="module")
def doors():
    """Each function that is not an operator, with arguments that it accepts."""
    module = ir.Module.parse(IDENTITY, ir.Context())
    passes.run(module, "cpu")
    builder = frontend.NetBuilder()
    x = builder.create_input(common.Int(64), [3])
    f, executable = lf.jit(lambda x: x), runtime.Executable(module)
    run = {
        "target": common.DefaultHostTarget(),
        "feed_list": [x],
        "feed_datas": [EDGES],
        "fetch_list": [x],
    }
    hot = {"indices": x, "on_value": 1, "off_value": 0, "depth": 3, "axis": 0, "dtype": "int8"}
    return {
        "jit": (lf.jit, {"fn": lambda x: x, "target": "cpu", "static_argnames": "x"}),
        "jitted": (lambda out: f(X, out=out), {"out": None}),
        "Lowered.ir": (f.lower(X).ir, {"stage": "linalg"}),
        "compile": (lf.compile, {"module": IDENTITY, "target": "cpu"}),
        "passes.run": (passes.run, {"module": module, "pipeline": "cpu"}),
        "Executable": (runtime.Executable, {"module": module}),
        "executable": (lambda x, out: executable(x, out=out), {"x": EDGES, "out": None}),
        "NetBuilder": (frontend.NetBuilder, {"name": "n"}),
        "create_input": (builder.create_input, {"type": "int8", "shape": [1], "id_hint": "A"}),
        "NetBuilder.one_hot": (builder.one_hot, hot),
        "NetBuilder.repeat": (builder.repeat, {"x": x, "repeats": 2, "axis": 0}),
        "build_and_get_output": (builder.build().build_and_get_output, run),
        **{name: (getattr(common, name), {"bits": 32}) for name in ("Float", "Int", "UInt")},
    }


# The builder allocates nothing, so a size that is merely too large for the memory is not wrong yet.
ONLY_WHEN_RUN = {"2**45"}


@pytest.mark.parametrize(
    "name",
    [
        *("jit", "jitted", "Lowered.ir", "compile", "passes.run", "Executable", "executable"),
        *("NetBuilder", "create_input", "NetBuilder.one_hot", "NetBuilder.repeat"),
        *("build_and_get_output", "Float", "Int", "UInt"),
    ],
)
def test_other_functions(doors, name):
    function, right = doors[name]
    function(**right)
    for parameter in right:
        wrong = {key: value for key, value in WRONG[parameter].items() if key not in ONLY_WHEN_RUN}
        check_refusals(function, right, parameter, wrong)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: lf.jit(lambda x: x)(x),
        lambda x: lf.jit(lambda x: x).lower(x),
        lambda x: lf.jit(lambda: x)(),
    ],
    ids=["argument", "lower", "result"],
)
def test_what_jit_takes_and_returns(call):
    containers = ("ragged list",)  # Under jit, a list holds arrays, which may differ.
    check_refusals(call, {}, "x", {k: v for k, v in NOT_ARRAY.items() if k not in containers})
