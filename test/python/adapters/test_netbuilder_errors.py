"""What NetBuilder's methods refuse, and how they say so."""

import inspect

import numpy as np
import pytest

from linfuse import common, frontend
from linfuse._cinn.methods import METHODS
from linfuse._cinn.unsupported import NAMES as UNSUPPORTED

B = frontend.NetBuilder()
X = B.create_input("float32", [2, 3])
ROW = B.create_input("float32", [3])
INTS = B.create_input("int32", [2, 3])
INDEX = B.create_input("int32", [2])
IDS = B.create_input("int64", [2, 1])
TRUTHS = B.create_input("bool", [2, 3])

MISTAKES = [
    ("sqrt", [INTS], TypeError, "x must hold floats, got int32"),
    ("clz", [X], TypeError, "x must hold integers, got float32"),
    ("bitwise_not", [X], TypeError, "x must hold integers or bools, got float32"),
    ("subtract", [TRUTHS, TRUTHS], TypeError, "x must hold integers or floats, got bool"),
    ("exp", [], TypeError, r"exp\(\): missing a required argument: 'x'"),
    ("add", [X, INTS], TypeError, "y must have the type of x, float32, got int32"),
    ("add", [INTS, 0.5], TypeError, "y must have the type of x, int32, got float64"),
    ("add", [INTS, 2**31], ValueError, "y must fit in int32"),
    ("add", [X, ROW, 2], ValueError, r"axis must lie in \[-1, 1\].*got 2"),
    ("add", [X, ROW, -2], ValueError, r"axis must lie in \[-1, 1\].*got -2"),
    ("add", [X, ROW, 0], ValueError, "cannot be broadcast.*2 and 3"),
    ("elementwise_add_grad", [ROW, X, X], ValueError, r"dout must have the shape.*\[2, 3\]"),
    ("select", [X, X, X], TypeError, "condition must hold bools, got float32"),
    ("select", [TRUTHS, X, INTS], TypeError, "false_value must have the type of true_value"),
    ("scale", [X, "2"], TypeError, "scale must be a number, got '2'"),
    ("scale", [INTS, 1, np.nan], ValueError, "bias must fit in 64 bits.*got nan"),
    ("sum", [X], TypeError, "inputs must be a list of Variables"),
    ("sum", [[]], ValueError, "inputs must hold at least one"),
    ("sum", [[X, ROW]], ValueError, r"one shape, got \[2, 3\] and \[3\]"),
    ("isclose", [INTS, INTS], TypeError, "x must hold floats"),
    ("constant", [[[1], [1, 2]]], ValueError, "value cannot be read as an array"),
    ("fill_constant", [[-1], 0], ValueError, r"shape must hold sizes from 0, got \[-1\]"),
    ("fill_constant", [[2**40, 2**40], 0], MemoryError, "cannot fit"),
    ("fill_constant", [[1], "one", "", "int32"], ValueError, "value must spell a number"),
    ("fill_constant", [[1], "1"], TypeError, "dtype must be one of"),
    ("arange", [0, 1, 0, "int32"], ValueError, "step must not be 0"),
    ("arange", [0, np.inf, 1, "int32"], ValueError, "stop must lie between.*got inf"),
    ("cast", [X, "complex64"], TypeError, "dtype must be one of.*got 'complex64'"),
    ("bitcast_convert", [X, "float64"], ValueError, r"must have size 2.*\[2, 3\]"),
    ("bitcast_convert", [X, "bool"], TypeError, "dtype must be.*got bool"),
    ("reduce_sum", [X, [2]], ValueError, r"axis must lie in \[-2, 1\].*got 2"),
    ("transpose", [X, [1, -1]], ValueError, "axis must not name an axis twice"),
    ("reduce_all", [X], TypeError, "x must hold bools"),
    ("argmax", [X, None], TypeError, "axis must be an integer, got None"),
    ("sort", [X, 0, "no"], TypeError, "is_ascend must be True or False"),
    ("top_k", [X, 0, 0, True], ValueError, "k must be at least 1, got 0"),
    ("broadcast_to", [X, [6]], ValueError, "out_shape must have at least the 2 axes"),
    ("broadcast_to", [ROW, [2, 4]], ValueError, r"out_shape must have the sizes.*got \[2, 4\]"),
    ("broadcast_to", [X, [2, 3], [0]], ValueError, "broadcast_axes must place the 2 axes"),
    ("concat", [[X, INTS]], TypeError, r"xs\[1\] must have the type of xs\[0\]"),
    ("concat", [[X, ROW]], ValueError, "dimensions"),
    *(
        ("split", [X, given, 1], ValueError, "num_or_sections must be one count that divides 3")
        for given in ([], [0], [2], [2**62], [1, 1], [3, 0], [3, -1], [-1, -1, 3], [4, -1])
    ),
    ("reshape", [X, [3, 2, 0]], ValueError, "shape can hold a 0 only for the 2 axes"),
    ("reshape", [X, [0, 2]], ValueError, "6 elements, but holds 4"),
    ("squeeze", [X, [1]], ValueError, r"axes must name axes of size 1.*got \[1\]"),
    ("expand_dims", [X, [3]], ValueError, r"axes must lie in \[-3, 2\]"),
    ("transpose", [X, [0]], ValueError, "axis must name each of the 2 axes"),
    ("slice", [X, [0, 1], [0], [1, 1]], ValueError, "starts must hold one for each"),
    ("slice", [X, [0], [0], [1], [], [0]], ValueError, "strides must not hold 0"),
    (
        "slice",
        [X, [0], [0], [1], [], [], [1]],
        ValueError,
        "decrease_axis must name axes of size 1",
    ),
    ("slice_assign", [X, ROW, [0], [0], [1]], ValueError, r"assign must have.*\[1, 3\], got \[3\]"),
    ("gather", [X, ROW], TypeError, "index must hold integers"),
    ("gather", [ROW, INTS], ValueError, "index must have 1 dimension"),
    ("gather", [IDS, INTS], ValueError, r"index must broadcast to \[2, 1\]"),
    ("gather_nd", [X, INTS], ValueError, "the last axis of index must have a size from 1 to 2"),
    ("scatter_add", [X, X, IDS], ValueError, "index must have 1 dimension"),
    ("scatter_assign", [X, X, INDEX, 1], ValueError, r"updates must have shape \[2, 2\]"),
    ("lookup_table", [ROW, IDS, -1], ValueError, "table must have 2 dimensions"),
    ("lookup_table", [X, INTS, -1], ValueError, r"ids must have a shape.*got \[2, 3\]"),
    ("matmul", [X, X], ValueError, "x has 3 columns, so y must have as many rows, but has 2"),
    ("matmul", [X, 2], ValueError, "at least 1 dimension"),
    ("mul", [X, ROW], ValueError, "y must have at least 2 dimensions"),
    ("mul", [X, X, 2], ValueError, r"x_num_col_dims must lie in \[1, 1\], got 2"),
    ("softmax", [X, []], ValueError, "axes must name at least one axis"),
    ("dropout_infer", [X, 1.5], ValueError, r"dropout_prob must lie in \[0, 1\], got 1.5"),
    ("dropout_infer", [X, 0.5, "up"], ValueError, "dropout_implementation must be one of.*'up'"),
]


@pytest.mark.parametrize(
    ("name", "args", "error", "message"), MISTAKES, ids=[mistake[0] for mistake in MISTAKES]
)
def test_a_mistake_is_named_and_records_nothing(name, args, error, message):
    before = B.build().size()
    with pytest.raises(error, match=message):
        getattr(B, name)(*args)
    assert B.build().size() == before


def test_the_two_names_for_the_axes_of_a_reduction_exclude_each_other():
    with pytest.raises(TypeError, match="axis and dim"):
        B.reduce_sum(X, [0], dim=[1])


def test_a_variable_of_another_builder_in_a_list():
    with pytest.raises(ValueError, match="comes from another"):
        B.concat([X, frontend.NetBuilder().create_input("float32", [2, 3])])


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_what_is_not_implemented(name):
    with pytest.raises(NotImplementedError, match=f"NetBuilder.{name} is not"):
        getattr(B, name)(X, anything=1)


def test_an_index_out_of_range_is_found_when_the_program_runs():
    outputs = [B.gather(X, INDEX), B.lookup_table(X, IDS, 0)]
    program, target = B.build(), common.DefaultHostTarget()
    for index, ids in [([0, 2], [[0], [1]]), ([0, 1], [[2**32], [1]])]:
        data = [np.zeros((2, 3), "f4"), index, ids]
        with pytest.raises(IndexError):
            program.build_and_get_output(target, [X, INDEX, IDS], data, outputs)


RIGHT = {
    **dict.fromkeys("x y a operand table dout updates assign true_value false_value".split(), X),
    **dict.fromkeys("value on_value off_value start stop step k depth repeats".split(), 1),
    **dict.fromkeys(["inputs", "xs"], (X, X)),
    **dict.fromkeys(["shape", "out_shape"], (2, 3)),
    **dict.fromkeys(["axes", "starts"], (0,)),
    **dict.fromkeys(["ends", "num_or_sections"], (2,)),
    **dict.fromkeys(["index", "indices"], INDEX),
    **dict.fromkeys(["axis", "padding_idx"], 0),
    **{"condition": TRUTHS, "ids": IDS, "dtype": "int32"},
}
OTHERWISE = {
    "transpose": {"axis": [1, 0]},
    "matmul": {"transpose_y": True},
    "mul": {"is_infer": True},
}
CYCLE = []
CYCLE.append(CYCLE)
NEVER_RIGHT = [object(), 1j, {"a": "b"}, [[[1], [1, 2]]], CYCLE, np.array([None])]


def one_of_each_signature():
    """The unary operators share their code, as do the binary ones and the reductions."""
    names = sorted(set(METHODS) - set(UNSUPPORTED))
    return {METHODS[name].__wrapped__.__code__: name for name in reversed(names)}.values()


@pytest.mark.parametrize("name", one_of_each_signature())
def test_every_parameter_is_checked(name):
    name = {"reduce_all": "reduce_sum"}.get(name, name)
    method = getattr(B, name)
    parameters = inspect.signature(method).parameters
    right = {key: RIGHT[key] for key, p in parameters.items() if p.default is p.empty}
    right |= OTHERWISE.get(name, {})
    method(**right)
    for key in parameters:
        for value in NEVER_RIGHT:
            with pytest.raises((TypeError, ValueError), match=f"{key}|holds itself"):
                method(**right | {key: value})
