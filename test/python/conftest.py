"""The fixtures that tests in all folders share, and the settings of a test process."""

import contextlib
import functools
import gc
import importlib
import os
import platform
import sys
from pathlib import Path

# Both are read on import, and child processes inherit them.
os.environ.update(
    LINFUSE_CACHE_DIR=os.devnull,  # Nothing goes to the home directory. See shared_code.py.
    OPENBLAS_NUM_THREADS="1",  # Its idle threads spin, on the cores that the other workers need.
)

import numpy as np
import pytest
from fixed_examples import ignore_constants_in_source
from hypothesis import HealthCheck, settings
from processes import run_python
from shared_code import SharedCode

import linfuse as lf
from linfuse.dialect.core.tensor import OPERATORS
from linfuse.passes.pipelines import PIPELINES
from linfuse.passes.registry import REGISTERED
from linfuse.runtime.gpu import cuda
from linfuse.runtime.llvm.api import missing_host_features

pytest.register_assert_rewrite(
    "gpu_support", "moments", "ranking", "reference", "table_reference", "twice"
)

# An example may compile, which is slow, and every run must try the same ones.
settings.register_profile(
    "linfuse",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("linfuse")
ignore_constants_in_source()

SHARING_FOLDERS = {"adapters", "jit", "operators", "project", "table_encoder", "tables"}
"""Their tests ask what a program computes. The others ask how it is compiled, loaded or freed."""

COLLECTOR_THRESHOLD = 20_000
"""New objects between two garbage collections. Python's 700 cost a twentieth of a run."""

_LEVELS = {"x86-64-v3": {"avx2", "fma", "f16c"}, "x86-64-v2": {"sse4.2", "popcnt"}}
CPUS = ["host"] + [
    level
    for level, features in _LEVELS.items()
    if platform.machine() in ("x86_64", "AMD64") and not features & missing_host_features()
]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries and the cases live to the end, so the garbage collector need not visit them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(COLLECTOR_THRESHOLD)
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def shared_code(tmp_path_factory, pytestconfig):
    own = tmp_path_factory.getbasetemp()
    return SharedCode((own.parent if hasattr(pytestconfig, "workerinput") else own) / "shared-code")


@pytest.fixture(autouse=True)
def share_code_if_it_may(shared_code, request):
    folder = request.path.relative_to(Path(__file__).parent).parts[0]
    is_marked = request.node.get_closest_marker("shares_code") is not None
    shared_code.is_wanted = folder in SHARING_FOLDERS or is_marked
    yield
    shared_code.is_wanted = False


@pytest.fixture
def run_sharing(shared_code):
    """`run_python` with the run's shared code, for a script that leaves the compiler as it is."""
    return functools.partial(run_python, LINFUSE_CACHE_DIR=shared_code.folder)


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
def simulator(monkeypatch, pytestconfig):
    """Runs a test on `cuda-sim` in both thread orders, and assembles the PTX of its programs.

    With `--gpu`, a real GPU takes the simulator's place.
    """
    if pytestconfig.option.gpu:
        monkeypatch.setenv("LINFUSE_TARGET", "cuda")
    else:
        importlib.import_module("gpu_support").simulate(monkeypatch)


@pytest.fixture(params=["cpu", "cuda-sim"])
def target(request, monkeypatch):
    """Runs a test on the CPU and, unless it is marked `cpu_only`, on the simulator."""
    monkeypatch.setenv("LINFUSE_TARGET", request.param)
    if request.param == "cuda-sim":
        request.getfixturevalue("simulator")
    return request.param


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
def forget_new_operators_and_passes():
    known = set(OPERATORS)
    yield
    for name in set(OPERATORS) - known:
        del OPERATORS[name]
        vars(lf).pop(name, None)
    REGISTERED.clear()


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
    monkeypatch.setattr("linfuse._quantiles.methods.plain.MAX_ROWS", 0)


@pytest.fixture
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield
