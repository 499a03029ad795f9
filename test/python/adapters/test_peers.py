"""linfuse beside the real libraries: their own LLVM, and their tensors. One may be missing."""

import importlib.metadata
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

# Each call of `run_<name>(k)` compiles a new function, and runs it on all threads.
SOURCES = {
    "linfuse": """
import linfuse as lf
def run_linfuse(k):
    f = lf.jit(lambda x: lf.sum(lf.exp(x * 0) + k))
    assert ".entry" in lf.jit(lambda x: x + k, target="cuda").lower(X).ir("ptx")
    return f(X)
""",
    "jax": """
import jax, jax.numpy as jnp
def run_jax(k):
    return jax.jit(lambda x: jnp.sum(jnp.exp(x * 0) + k))(X)
""",
    "numba": """
import numba
def run_numba(k):
    @numba.njit(parallel=True)
    def f(x):
        return np.sum(np.exp(x * 0) + k)
    return f(X)
""",
    "torch": """
import shutil, torch
def run_torch(k):
    x, body = torch.from_numpy(X), lambda x: torch.sum(torch.exp(x * 0) + k)
    # The fuser behind `trace` is the one with LLVM. `compile` runs a C++ compiler, slowly.
    torch._C._jit_set_texpr_fuser_enabled(torch._C._llvm_enabled())
    traced = torch.jit.trace(body, x)
    results = [traced(x) for _ in range(3)]
    if IS_FULL and shutil.which("g++"):
        results.append(torch.compile(body)(x))
    assert len(set(map(float, results))) == 1
    return results[0]
""",
}
PEERS = [name for name in SOURCES if name != "linfuse"]
ORDERS = [*([name, "linfuse"] for name in PEERS), *(["linfuse", name] for name in PEERS)]


@pytest.mark.parametrize("names", [*ORDERS, list(SOURCES), list(SOURCES)[::-1]], ids="-".join)
def test_each_compiles_before_and_after_the_other(names, tmp_path, request):
    if missing := [name for name in names if not importlib.util.find_spec(name)]:
        pytest.skip(f"{missing[0]} is not installed")
    script = "import numpy as np\nX = np.ones(1 << 20, np.float32)\n"
    script += f"IS_FULL = {request.config.getoption('full')}\n"
    for name in names:
        script += f"{SOURCES[name]}print(int(run_{name}(1)) >> 20)\n"
    script += "".join(f"print(int(run_{name}(2)) >> 20)\n" for name in names)
    (tmp_path / "script.py").write_text(script)
    caches = {f"{name}_CACHE_DIR": str(tmp_path / name) for name in ("LINFUSE", "TORCHINDUCTOR")}
    process = subprocess.run(
        [sys.executable, tmp_path / "script.py"],
        env=os.environ | caches,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.split() == ["2"] * len(names) + ["3"] * len(names)


TENSORS = """
import pytest, linfuse as lf
x = make([1, 2.5, -3], "float32")
assert lf.add(make([1, 2.5, -3], "bfloat16"), 1).tolist() == [2, 3.5, -2]
assert lf.asarray([make([1, 2.5], "bfloat16")] * 2, dtype="float32").tolist() == [[1, 2.5]] * 2
for dtype in ("float8_e4m3fn", "complex64"):
    with pytest.raises(TypeError, match=f"got {dtype}"):
        lf.negative(make([1.0], dtype))
if learned is None:
    with pytest.raises(ValueError, match="writable"):
        lf.negative(x, out=x)
else:
    assert lf.negative(x, out=x) is x and x.tolist() == [-1, -2.5, 3]
    assert lf.bucketize(learned, [2]).tolist() == [0, 1]
    with pytest.raises(TypeError, match="detach"):
        lf.negative(learned)
"""
MAKERS = {
    "jax": """
import jax.numpy as jnp
make, learned = lambda values, dtype: jnp.array(values, dtype), None
""",
    "paddle": """
import paddle
make = lambda values, dtype: paddle.to_tensor(values).astype(dtype)
learned = paddle.to_tensor([1.0, 3.0], stop_gradient=False)
""",
    "torch": """
import torch, linfuse as lf
make = lambda values, dtype: torch.tensor(values).to(getattr(torch, dtype))
learned = torch.tensor([1.0, 3.0], requires_grad=True)
assert lf.add(torch.tensor([1 + 2j, 3 + 4j]).conj().imag, 0).tolist() == [-2, -4]
""",
}


@pytest.mark.parametrize("name", MAKERS)
def test_their_tensors(name):
    if not importlib.util.find_spec(name):
        pytest.skip(f"{name} is not installed")
    command = [sys.executable, "-c", MAKERS[name] + TENSORS]
    process = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr


RECIPES = Path(__file__).parents[3] / "examples" / "producers"


def run_python(folder, needs, *arguments):
    for name in needs:
        try:
            importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            pytest.skip(f"{name} is not installed")
    process = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=900
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


ONNX_MODEL = """
import numpy as np, onnx
from onnx.reference import ReferenceEvaluator
model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["" : 18]>
  model (float[N, 2] x) => (float[N, 3] y) <float[2, 3] w = {1, 2, 3, -4, 5, 6}> {
    z = MatMul(x, w)
    y = Softmax(z)
  }''')
onnx.save(model, "model.onnx")
x = np.random.default_rng(0).random((5, 2), "float32")
np.savez("model.npz", x=x, y=ReferenceEvaluator(model).run(None, {"x": x})[0])
"""
LOOPS = f"""
import pathlib, sys
sys.path.append({str(RECIPES)!r})
import jax.numpy as jnp, numpy as np, from_jax
x, f = np.float32([3, 1, 2]), lambda x: jnp.sort(x).cumsum().at[x.astype(int) % 2].add(x)
pathlib.Path("model.mlir").write_text(from_jax.to_linalg(f, x))
np.savez("model.npz", x=x, y=f(x))
"""
STEPS = {
    "torch": (["torch", "iree-turbine"], [[RECIPES / "from_torch.py", "model.mlir"]]),
    "jax": (["jax"], [[RECIPES / "from_jax.py", "model.mlir"]]),
    "jax-loops": (["jax"], [["-c", LOOPS]]),
    "onnx": (
        ["onnx"],
        [["-c", ONNX_MODEL], [RECIPES / "from_onnx.py", "model.onnx", "model.mlir"]],
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_the_manuals_recipes(name, tmp_path):
    needs, steps = STEPS[name]
    for arguments in steps:
        run_python(tmp_path, ["iree-base-compiler", *needs], *arguments)
    assert "agrees" in run_python(tmp_path, [], RECIPES / "run_model.py", "model.mlir")
