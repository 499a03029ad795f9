import contextlib
import importlib
import os
import platform
import sys
import zlib

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from numpy._core._multiarray_umath import __cpu_features__

import linfuse as lf
from linfuse.dialect.core.tensor import OPERATORS
from linfuse.passes.pipelines import PIPELINES
from linfuse.runtime.gpu import cuda

# Tests must run the compiler, and write nothing to the home directory. Subprocesses inherit this.
os.environ["LINFUSE_CACHE_DIR"] = os.devnull

pytest.register_assert_rewrite("gpu_support", "ranking", "reference", "twice")

# An example may compile, which is slow, and every run must try the same ones.
settings.register_profile(
    "linfuse",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("linfuse")

SIMULATED_SHARE, OLDER_CPU_SHARE = 10, 8
"""Without --full, one in so many cases of a test runs on the simulator, and on each older CPU."""

SAMPLED_SHARE = 5
"""And one in so many of a test that is marked `sampled`, besides its first."""

_LEVELS = {
    "x86-64-v3": ("AVX2", "FMA3", "F16C"),
    "x86-64-v2": ("SSE42", "POPCNT"),
}
CPUS = ["host"] + [
    level
    for level, features in _LEVELS.items()
    if platform.machine() in ("x86_64", "AMD64") and all(map(__cpu_features__.get, features))
]


@pytest.fixture(params=CPUS)
def cpu(request, monkeypatch):
    """Runs a test for each CPU level that this machine can execute.

    The level is read when code is compiled, and eager operators keep their code for the whole
    process, so such a test must make its own `lf.jit`.
    """
    if request.param != "host":
        monkeypatch.setenv("LINFUSE_CPU", request.param)
    return request.param


@pytest.fixture
def simulator(monkeypatch):
    """Runs a test on `cuda-sim` in both thread orders, and assembles the PTX of its programs."""
    importlib.import_module("gpu_support").simulate(monkeypatch)


@pytest.fixture(params=["cpu", "cuda-sim"])
def target(request, monkeypatch):
    """Runs a test on the CPU and, unless it is marked `cpu_only`, on the simulator."""
    monkeypatch.setenv("LINFUSE_TARGET", request.param)
    if request.param == "cuda-sim":
        request.getfixturevalue("simulator")
    return request.param


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every case, not a sample")
    parser.addoption("--large", action="store_true", help="run the tests marked `large` too")


def pytest_collection_modifyitems(config, items):
    """Without --full, most cases sit out. A case's name decides, so that no dtype always does."""
    seen = set()

    def applies(item):
        if item.get_closest_marker("large"):
            return config.getoption("large")
        given = item.callspec.params if hasattr(item, "callspec") else {}
        is_older, share = given.get("cpu", "host") != "host", 1
        if given.get("target") == "cuda-sim":
            if is_older or item.get_closest_marker("cpu_only"):
                return False
            share = SIMULATED_SHARE
        elif is_older:
            share = OLDER_CPU_SHARE
        elif item.get_closest_marker("sampled"):
            test = item.nodeid.partition("[")[0]
            share = SAMPLED_SHARE if test in seen else 1
            seen.add(test)
        is_drawn = zlib.crc32(item.name.encode()) % share == 0
        return config.getoption("full") or (is_drawn and not item.get_closest_marker("slow"))

    items[:] = filter(applies, items)


@pytest.fixture
def fake_cuda(monkeypatch):
    """Puts a stand-in for NVIDIA's driver behind the target `cuda`."""
    real = pytest.importorskip("cuda.bindings.driver")
    with contextlib.suppress(RuntimeError):
        real.cuInit(0)
        pytest.skip("the stand-in's handles would reach the real driver")
    fake = importlib.import_module("fake_cuda").FakeCuda()
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", fake)
    monkeypatch.setitem(PIPELINES["cuda"], "ptx", [fake.emit_ptx])
    monkeypatch.setattr(cuda, "_devices", {})
    cuda._api.cache_clear()
    yield fake
    cuda._api.cache_clear()
    assert fake.stack == [], "a context was left current"


@pytest.fixture(autouse=True)
def forget_new_operators():
    known = set(OPERATORS)
    yield
    for name in set(OPERATORS) - known:
        del OPERATORS[name]
        vars(lf).pop(name, None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["sorting", "passes"])
def either_method(request, monkeypatch):
    """Fits a small table as it is by default, and also as a long one is."""
    if request.param == "passes":
        request.getfixturevalue("by_passes")


@pytest.fixture
def by_passes(monkeypatch):
    monkeypatch.setattr("linfuse._quantiles.methods.sorting.FEW_ROWS", 0)


@pytest.fixture
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield
