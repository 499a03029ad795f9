"""Runs the catalogue against NumPy, over dtypes, ranks, empty arrays and special values.

With --full, each entry runs for every dtype and every rank, on the CPU and the simulator. A sample
has one case of each entry on the CPU, and a few on the simulator.
"""

import functools
import random
import warnings

import ml_dtypes
import numpy as np
import pytest
import reference
from catalogue import NUMPY_ONLY, TABLE, operand

import linfuse as lf
from linfuse import dialect
from linfuse.dialect.numpy_api import calls

SIMULATED_ONE_IN = 100
"""An entry has about 15 cases, so a sample runs one entry in seven on the simulator."""

SHAPES = {
    0: [()] * 12,
    1: [(37,), (0,), (150,), (5,)],
    2: [(5, 19), (0, 6), (18, 4), (6, 0)],
    3: [(4, 5, 17), (4, 0, 5)],
}
PARTNERS = ["float32", "int8", "uint8", "int64"]
ERRORS = (TypeError, IndexError, ValueError, ZeroDivisionError)


def kind_of(dtype):
    return "f" if reference.is_float(dtype) else dtype.kind


def cases_of(entry):
    """Each dtype at one rank, and each rank at one dtype or more."""
    dtypes = [dtype for dtype in reference.DTYPES if kind_of(dtype) in entry.kinds]
    ranks = random.Random(entry.name).sample(entry.ranks, len(entry.ranks))
    count = max(len(dtypes), len(ranks))
    cases = [(dtypes[k % len(dtypes)], ranks[k % len(ranks)]) for k in range(count)]
    # A single element is too few for the special values.
    return list(
        dict.fromkeys(cases + [(dtype, 1) for dtype, rank in cases if rank == 0 and 1 in ranks])
    )


def all_cases():
    simulated = pytest.mark.sampled(one_in=SIMULATED_ONE_IN)
    for library, table in ((lf, TABLE), (np, NUMPY_ONLY)):
        for entry in table:
            name, cases = f"{library.__name__}.{entry.name}", cases_of(entry)
            one_of_the_entry = pytest.mark.sampled(one_in=len(cases), group=name)
            for target, mark in (("cpu", one_of_the_entry), ("cuda-sim", simulated)):
                for dtype, rank in cases:
                    label = f"{name}-{dtype}-rank{rank}-{target}"
                    yield pytest.param(target, (library, entry, dtype, rank), id=label, marks=mark)


def flat(result):
    return (
        [x for part in result for x in flat(part)] if isinstance(result, list | tuple) else [result]
    )


def wanted_of(entry, arrays, dtype):
    """NumPy's functions beyond the ufuncs know little of bfloat16, so they get float32."""
    function = entry.wanted or functools.partial(entry.call, np)
    is_ufunc = isinstance(getattr(np, entry.operator, None), np.ufunc) and not entry.is_sum
    is_widened = dtype == reference.BFLOAT16 and not is_ufunc and entry.operator not in AS_THEY_ARE
    if not (is_widened or (entry.is_sum and dtype == "float16")):
        return list(map(np.asarray, flat(function(*arrays))))
    results = flat(function(*(x.astype("float32") if x.dtype == dtype else x for x in arrays)))
    return [x.astype(dtype) if x.dtype == "float32" else x for x in map(np.asarray, results)]


AS_THEY_ARE = {
    "astype",
    "bitcast",
    "diff",
    "matmul",
    "linalg.matmul",
    "erf",
    "erfc",
    "one_hot",
    "operators",
    "can_cast",
}
"""NumPy gives these for bfloat16 what linfuse should."""


def assert_matches(entry, got, want, note):
    if not reference.is_float(want.dtype) or (entry.zeros_differ and not entry.ulps):
        reference.assert_same(got, want, note)
        return
    assert (got.dtype, got.shape) == (want.dtype, want.shape), note
    a, b, limits = got.astype("float64"), want.astype("float64"), ml_dtypes.finfo(want.dtype)
    scale = np.maximum(abs(b), 1 if entry.is_sum else float(limits.smallest_normal))
    is_close = np.isfinite(b) & (abs(a - b) <= entry.ulps * float(limits.eps) * scale)
    is_close &= (b != 0) | (a != 0) | entry.is_sum | (not entry.zeros_differ)
    reference.assert_same(np.where(is_close, want, got), want, note)


@pytest.mark.parametrize(("on", "case"), list(all_cases()))
@pytest.mark.usefixtures("quiet_numpy")
def test_entry(on, case, rng, request):
    if on == "cuda-sim":
        request.getfixturevalue("simulator")
    library, entry, dtype, rank = case
    function = lf.jit(functools.partial(entry.call, library))
    partner = (
        dtype if rank < 2 or dtype == reference.BFLOAT16 else np.dtype(PARTNERS[dtype.num % 4])
    )
    for shape in SHAPES[rank]:
        arrays = [operand(letter, rng, shape, dtype, partner) for letter in entry.operands]
        try:
            with warnings.catch_warnings(action="ignore"):
                wanted = wanted_of(entry, arrays, dtype)
        except (*ERRORS, OverflowError) as error:
            kinds = tuple(kind for kind in (*ERRORS, OverflowError) if isinstance(error, kind))
            with pytest.raises(kinds):
                function(*arrays)
            continue
        results = flat(function(*arrays))
        assert len(results) == len(wanted)
        for number, (got, want) in enumerate(zip(results, wanted, strict=True)):
            assert_matches(entry, np.asarray(got), want, f"result {number} for shape {shape}")


def test_every_operator_and_numpy_function_has_an_entry():
    assert set(dialect.__all__) - {entry.operator for entry in TABLE} == {
        "isnat"
    }  # See test_times.py.
    named = {entry.operator for entry in TABLE + NUMPY_ONLY}
    assert set(calls.NAMES) - named == set()


CREATORS = "arange asarray empty eye from_dlpack full linspace ones zeros".split()
"""NumPy does not ask their arguments' types."""


@pytest.mark.parametrize(
    "entry",
    [
        e
        for e in TABLE
        if hasattr(np, e.operator) and e.operator not in CREATORS and "falling" not in e.name
    ],
    ids=lambda entry: entry.name,
)
def test_numpys_function_traces_to_the_same_ir(entry, rng):
    def stage(library, dtype):
        arrays = [
            operand(x, rng, SHAPES[max(entry.ranks)][0], dtype, dtype) for x in entry.operands
        ]
        return lf.jit(functools.partial(entry.call, library)).lower(*arrays).ir()

    dtype = np.dtype("int32" if "i" in entry.kinds else "float32")
    assert stage(np, dtype) == stage(lf, dtype)
