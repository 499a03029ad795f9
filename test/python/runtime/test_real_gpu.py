"""What only a real GPU can show: other libraries' arrays and streams, and large launches."""

import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from reference import assert_same

import linfuse as lf

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("simulator", "quiet_numpy")]

X = np.arange(-30, 30, dtype="float32").reshape(6, 10)
LONG = 1 << 24


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setitem(os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


@pytest.fixture(params=["torch", "cupy", "jax"])
def library(request):
    module = request.getfixturevalue(request.param)
    if request.param == "torch":
        put, get = lambda x: module.from_numpy(x).cuda(), lambda x: x.cpu().numpy()
    elif request.param == "cupy":
        put, get = module.asarray, module.asnumpy
    else:
        put, get, module = module.numpy.asarray, np.asarray, module.numpy
    return SimpleNamespace(put=put, get=get, take=module.from_dlpack)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "float16", "float32"])
@pytest.mark.parametrize("key", [..., np.s_[1:, ::3], np.s_[:0], np.s_[2, 3]], ids=str)
def test_arrays_come_and_go_without_the_host(library, dtype, key):
    x = X.astype(dtype)
    result = lf.jit(lambda x: x + x)(library.put(x)[key])
    assert isinstance(result, lf.runtime.DeviceArray)
    assert_same(library.get(library.take(result)), np.asarray(x[key] + x[key]))


def test_a_transposed_array(library):
    assert_same(np.asarray(lf.cumulative_sum(library.put(X).T, 1)), X.T.cumsum(1))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_negative_strides(cupy, dtype):
    x = X.astype(dtype)
    assert_same(np.asarray(lf.negative(cupy.asarray(x)[::-1, ::-2])), -x[::-1, ::-2])


def test_bfloat16(torch):
    x = torch.from_numpy(X).cuda().bfloat16()
    assert torch.equal(torch.from_dlpack(lf.multiply(x, x)), x * x)


def test_updates_and_out(torch, cupy):
    @lf.jit
    def double(x):
        x *= 2
        return x + 1

    x, out = torch.from_numpy(X).cuda(), cupy.zeros((10, 6), "float32")
    assert double(x.T, out=out) is out
    assert_same(x.cpu().numpy(), 2 * X)
    assert_same(out.get(), 2 * X.T + 1)


def test_an_array_of_jax_is_never_written(jax):
    x = jax.numpy.asarray(X)
    with pytest.raises(ValueError, match="writable"):
        lf.negative(X, out=x)
    assert_same(np.asarray(x), X)


def test_a_call_waits_for_a_side_stream_of_pytorch(torch):
    total = lf.jit(lambda x: x.sum())
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(LONG, dtype=torch.int32, device="cuda")
        for number in range(1, 4):
            for _ in range(200):
                x += 1
            assert int(total(x)) == 200 * number * LONG


def test_a_call_waits_for_a_side_stream_of_cupy(cupy):
    total = lf.jit(lambda x: x.sum())
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(LONG, "int32")
        for number in range(1, 4):
            for _ in range(200):
                x += 1
            assert int(total(x)) == 200 * number * LONG


def test_a_result_is_not_reused_while_a_side_stream_reads_it(torch):
    shifted, x = lf.jit(lambda x, k: x + k), torch.zeros(LONG, dtype=torch.int32, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        ones, total = torch.from_dlpack(shifted(x, 1)), torch.zeros_like(x)
        for _ in range(200):
            total += ones
        del ones
    shifted(x, 7)
    torch.cuda.synchronize()
    assert bool((total == 200).all())


def test_calls_from_many_threads(torch):
    search, edges = lf.jit(lf.bucketize), torch.arange(100.0, device="cuda")

    def is_right(k):
        x = torch.full((1000 + k,), k + 0.5, device="cuda")
        return (np.asarray(search(x, edges)) == k + 1).all()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(100)))


def test_a_failed_check_leaves_the_device_usable(torch):
    take, x = lf.jit(lambda x, i: x[i]), torch.arange(5, device="cuda")
    with pytest.raises(IndexError):
        take(x, torch.full((LONG,), 9, device="cuda"))
    assert_same(np.asarray(take(x, x)), np.arange(5))


def test_more_elements_than_32_bits_can_count(torch):
    rows = (1 << 32) // 1000 + 9
    ids = torch.arange(rows, device="cuda") % 1000
    hot = lf.one_hot(ids, 1000, dtype="int8")
    assert_same(np.asarray(lf.argmax(hot, 1)), ids.cpu().numpy())
    assert int(lf.sum(hot)) == rows


@pytest.mark.parametrize(
    "program",
    [
        lambda x, n: np.sort(x),
        lambda x, n: np.argsort(n, stable=True),
        lambda x, n: np.cumsum(n),
        lambda x, n: x[x > 0],
        lambda x, n: np.unique(n),
        lambda x, n: np.bincount(n),
        lambda x, n: np.repeat(x, n % 4),
        lambda x, n: np.searchsorted(np.sort(x[:70_000]), x),
        lambda x, n: n.reshape(3, -1).sum(1),
        lambda x, n: x.reshape(-1, 3).max(0),
        lambda x, n: x.reshape(1001, -1).T.copy(),
    ],
)
def test_kernels_with_more_blocks_than_run_at_once(program, rng):
    size = 3003 * 1777
    x, n = rng.standard_normal(size, "float32"), rng.integers(0, 5000, size)
    assert_same(lf.jit(program)(x, n), program(x, n))
