import platform

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from numpy._core._multiarray_umath import __cpu_features__

pytest.register_assert_rewrite("reference")

# An example may compile, which is slow, and every run must try the same ones.
settings.register_profile(
    "linfuse",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("linfuse")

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
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield
