"""The target `cuda`, against a stand-in for NVIDIA's driver, and arrays that stay on the device."""

import gc
import os
import pickle
import runpy
import subprocess
import sys
import threading

import numpy as np
import pytest
import reference
from gpu_support import OnDevice
from paths import ROOT
from reference import assert_same

import linfuse as lf
from linfuse.runtime.gpu import cuda
from linfuse.runtime.inputs import dlpack

X = np.arange(12, dtype="float32").reshape(3, 4)


@pytest.fixture
def double(fake_cuda):
    return lf.jit(lambda x: x + x, target="cuda")


def on_gpu(array, ordinal=0):
    """A copy in the stand-in's device memory, which the host happens to be able to read."""
    driver = cuda.cuda(ordinal)
    with driver.in_use():
        buffer = driver.allocate(max(array.nbytes, 1))
    owner = OnDevice(array, data=(int(buffer), False), strides=None)
    owner.buffer, owner.__array_interface__ = buffer, owner.__cuda_array_interface__
    view = np.asarray(owner)
    view[...] = array
    return view


class Producer:
    """Another library's tensor, which speaks DLPack."""

    def __init__(self, array, ordinal=0, is_old=False):
        self.array, self.ordinal, self.is_old, self.streams = array, ordinal, is_old, []

    def __dlpack_device__(self):
        return dlpack.CUDA, self.ordinal

    def __dlpack__(self, stream, **options):
        if self.is_old and options:
            raise TypeError("unexpected keyword")
        if int(cuda.call("cuCtxGetDevice")) != self.ordinal:  # As PyTorch does.
            raise BufferError("another device is current")
        self.streams.append(stream)
        return self.array.__dlpack__(**options)


def in_new_process(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("prelude", "missing"),
    [("", "needs an NVIDIA driver and a GPU"), ("sys.modules['cuda'] = None", "cuda-bindings>=")],
)
@pytest.mark.sampled
def test_without_a_gpu_lowering_works_and_a_call_says_what_is_missing(prelude, missing):
    pytest.importorskip("cuda.bindings")
    code = f"""import sys, numpy as np, linfuse as lf
{prelude}
print('.entry' in lf.jit(lf.exp).lower(np.ones(2)).ir('ptx'))
lf.exp(np.ones(2))"""
    done = in_new_process(code, LINFUSE_TARGET="cuda", CUDA_VISIBLE_DEVICES="")
    assert done.stdout == "True\n"
    assert "DeviceError" in (last := done.stderr.splitlines()[-1]) and missing in last


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("devices", 0, "no GPU number 0"),
        ("capability", 7, "capability 8.0"),
        ("version", 11080, "supports 11.8"),
    ],
)
def test_a_gpu_that_will_not_do(double, fake_cuda, setting, value, message):
    setattr(fake_cuda, setting, value)
    with pytest.raises(lf.DeviceError, match=message):
        double(X)


@pytest.mark.parametrize(
    "name",
    "cuInit cuDevicePrimaryCtxRetain cuCtxPushCurrent cuModuleLoadDataEx cuModuleGetFunction "
    "cuMemAlloc cuMemcpyHtoD cuMemsetD8Async cuLaunchKernel cuMemcpyDtoH "
    "cuStreamSynchronize".split(),
)
def test_every_status_is_checked(fake_cuda, name):
    power = lf.jit(lf.pow, target="cuda")
    fake_cuda.failing[name] = fake_cuda.CUresult.CUDA_ERROR_UNKNOWN
    with pytest.raises(lf.DeviceError, match=f"{name} gave CUDA_ERROR_UNKNOWN"):
        power(np.arange(3), np.arange(3))
    fake_cuda.failing.clear()
    assert_same(power(np.arange(3), np.arange(3)), np.int64([1, 1, 4]))


def test_numpy_arrays_are_copied_in_and_out_through_memory_that_is_reused(double, fake_cuda):
    for rows in (1000, 1001, 999):
        assert_same(double(np.ones((rows, 2))), np.full((rows, 2), 2.0))
    counts = [fake_cuda.count(name) for name in ("cuMemAlloc", "cuMemFree", "cuModuleLoadDataEx")]
    assert counts == [2, 0, 1]
    assert fake_cuda.count("cuDevicePrimaryCtxRetain") == 1


def test_a_call_with_known_sizes_repeats_the_steps_on_its_own_arrays(fake_cuda):
    search, edges = lf.jit(lf.bucketize, target="cuda"), np.float32([2, 5, 9])
    kept = [(x, search(OnDevice(on_gpu(x)), edges)) for x in (X, X + 1, X[:2], X - 3, X[:0], X)]
    for x, result in kept:
        assert_same(np.asarray(result), np.searchsorted(edges, x))
    assert fake_cuda.count("cuMemsetD8Async") == 1
    with pytest.raises(ValueError, match="ascending"):
        search(X, edges[::-1].copy())
    assert_same(search(X, edges), np.searchsorted(edges, X))


def test_sizes_that_depend_on_values_are_not_remembered(fake_cuda):
    positive = lf.jit(lambda x: x[x > 0], target="cuda")
    for x in (X, X - 5, X + 1):
        assert_same(positive(x), x[x > 0])


def test_a_negative_stride_that_was_divided_as_unsigned(double):
    class Wrapping(Producer):
        def __dlpack__(self, stream, **options):
            capsule = super().__dlpack__(stream, **options)
            dlpack._opened(capsule)[0].strides[1] = (1 << 62) - 1
            return capsule

    assert_same(np.asarray(double(Wrapping(on_gpu(X)[:, ::-1]))), 2 * X[:, ::-1])


def test_spare_memory_can_be_given_back(double, fake_cuda):
    double(np.ones(1024, "float32"))
    assert lf.empty_pool() >= 2 * 4096
    assert fake_cuda.count("cuMemFree") == 2
    assert lf.empty_pool() == 0


def test_spare_memory_is_bounded_and_gives_way_to_a_large_array(double, fake_cuda):
    fake_cuda.memory = 1 << 20
    for length in range(1000, 12_000, 1000):
        double(np.ones(length, "float32"))
    assert sum(held[1] for held in fake_cuda.buffers.values()) < (1 << 17) + 100_000
    assert double(np.ones(1 << 17, "float32")).sum() == 1 << 18
    with pytest.raises(MemoryError, match="cannot fit in the GPU"):
        double(np.ones(1 << 18, "float32"))


def test_dropped_results_are_released_without_another_call(double, fake_cuda):
    fake_cuda.memory = 1 << 20
    x = OnDevice(on_gpu(np.ones(10_000)))
    results = [double(x) for _ in range(9)]
    del results
    assert sum(held[1] for held in fake_cuda.buffers.values()) <= (1 << 17) + 81_920


def test_ptx_that_the_driver_refuses_comes_with_its_log(double, fake_cuda):
    fake_cuda.log = b"line 7; fatal"
    with pytest.raises(lf.DeviceError, match=r"INVALID_PTX\nline 7; fatal$"):
        double(X)


def test_the_child_of_a_fork_is_told_to_spawn(double, monkeypatch):
    double(X)
    monkeypatch.setattr(cuda, "_is_inherited", False)
    cuda._after_fork()
    with pytest.raises(lf.DeviceError, match="spawn"):
        double(X)


@pytest.mark.parametrize(
    ("is_writable", "copies"), [(False, [160_000, 8, 8]), (True, [8, 160_000, 8, 160_000])]
)
def test_only_a_constant_from_outside_is_copied_once(fake_cuda, is_writable, copies):
    table = np.arange(20_000.0)
    table.flags.writeable = is_writable
    scale = lf.jit(lambda x: x * table, target="cuda")
    for factor in (2.0, 3.0):
        assert_same(scale(factor), table * factor)
    assert [call[3] for call in fake_cuda.calls if call[0] == "cuMemcpyHtoD"] == copies


def test_a_column_is_copied_without_its_table(double, fake_cuda):
    table = np.arange(10_000.0).reshape(100, 100)
    assert_same(double(table[:, 7]), 2 * table[:, 7])
    assert [call[3] for call in fake_cuda.calls if call[0] == "cuMemcpyHtoD"] == [800]


def test_a_function_that_is_gone_is_unloaded(double, fake_cuda):
    lf.jit(lf.negative, target="cuda")(X)
    gc.collect()
    double(X)
    assert len(fake_cuda.modules) == 1


@pytest.mark.parametrize("wrap", [OnDevice, Producer, lambda x: Producer(x, is_old=True)])
def test_device_arrays_are_used_in_place_and_the_result_stays(double, fake_cuda, wrap):
    x = on_gpu(X)
    for view in (x, x.T, x[::-1, 1::2], x[:0], x[1, 1, ...]):
        result = double(wrap(view))
        assert isinstance(result, lf.runtime.DeviceArray)
        assert fake_cuda.count("cuMemcpyHtoD") == 0
        assert (result.shape, result.dtype, result.ndim) == (view.shape, view.dtype, view.ndim)
        assert_same(np.asarray(double(result)), view * 4)


def test_a_dlpack_producer_is_given_our_stream(double):
    producer = Producer(on_gpu(X))
    double(producer)
    assert producer.streams == [1]


@pytest.mark.parametrize(("stream", "waits"), [(None, False), (2, True), (0xABC0, True)])
def test_the_interfaces_stream_is_waited_for(double, fake_cuda, stream, waits):
    double(OnDevice(on_gpu(X), stream=stream))
    launch = [call[0] for call in fake_cuda.calls].index("cuLaunchKernel")
    assert (("cuStreamSynchronize", stream) in fake_cuda.calls[:launch]) == waits
    assert ("cuStreamSynchronize", 1) in fake_cuda.calls[launch:]


def test_the_arrays_choose_the_gpu(double, fake_cuda):
    for x in (OnDevice(on_gpu(X, 1)), Producer(on_gpu(X, 1), 1), Producer(on_gpu(X[:0], 1), 1)):
        assert double(x).__dlpack_device__() == (dlpack.CUDA, 1)
    with pytest.raises(ValueError, match=r"one GPU, got those numbered \[0, 1\]"):
        lf.jit(lf.add, target="cuda")(OnDevice(on_gpu(X, 0)), OnDevice(on_gpu(X, 1)))


def test_host_arrays_go_to_the_current_gpu(double, fake_cuda):
    with cuda.cuda(1).in_use():
        double(X)
    assert {context for *_, context in fake_cuda.buffers.values()} == {2}


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_result_exports_dlpack(fake_cuda, dtype, version):
    flag = OnDevice(on_gpu(np.ones((2, 3), bool)))
    result = lf.jit(lambda x: x.astype(dtype), target="cuda")(flag)
    capsule = result.__dlpack__(stream=7, max_version=version)
    address = result.__cuda_array_interface__["data"][0]
    assert dlpack.describe(capsule)[:3] == (address, (2, 3), dtype)
    tensor, _ = dlpack._opened(capsule)
    assert (tensor.device_type, tensor.device_id) == result.__dlpack_device__() == (2, 0)


def test_exported_memory_lives_with_its_consumer_and_is_waited_for_before_reuse(double, fake_cuda):
    x = OnDevice(on_gpu(X))
    capsule = double(x).__dlpack__()
    address = dlpack.describe(capsule).address
    other = double(x)
    assert other._address != address and not fake_cuda.count("cuCtxSynchronize")
    del capsule
    assert double(x)._address == address and fake_cuda.count("cuCtxSynchronize") == 1


def test_a_result_exports_the_array_interface(double):
    result = double(OnDevice(on_gpu(X)))
    interface = result.__cuda_array_interface__
    assert interface | {"data": None} == {
        "version": 3,
        "shape": (3, 4),
        "typestr": "<f4",
        "data": None,
        "strides": None,
        "stream": None,
    }
    assert_same(np.asarray(double(OnDevice(X, **interface))), 4 * X)
    assert_same(np.from_dlpack(result, device="cpu"), 2 * X)
    assert dlpack.describe(result.__dlpack__(copy=True)).address != interface["data"][0]
    with pytest.raises(BufferError):
        result.__dlpack__(dl_device=(dlpack.CUDA_MANAGED, 0))
    for refused in (pickle.dumps, lambda x: x == 0, lambda x: x != 0):
        with pytest.raises(TypeError, match=r"numpy\.asarray"):
            refused(result)
    assert float(lf.jit(lf.sum, target="cuda")(result)) == 2 * X.sum()


def test_numpy_reads_a_simulated_result_in_place():
    for x in (X, X[:0], X[0, 0, ...]):
        assert_same(np.from_dlpack(lf.jit(lf.negative, target="cuda-sim")(OnDevice(x))), -x)


def test_out_on_the_device(fake_cuda):
    flip, square = lf.jit(lambda x: x.T, target="cuda"), np.arange(2500.0).reshape(50, 50)
    x, y = on_gpu(square), on_gpu(0 * square)
    out = Producer(y)
    assert flip(OnDevice(x), out=out) is out
    assert_same(y, square.T)
    assert fake_cuda.count("cuMemcpyDtoDAsync") == 0
    flip(OnDevice(x), out=OnDevice(x))
    assert_same(x, square.T)
    for wrong, message in [
        (OnDevice(y[:, ::2]), "C-contiguous"),
        (OnDevice(y[1:]), "the result's shape"),
        (OnDevice(y, data=(y.ctypes.data, True)), "writable"),
    ]:
        with pytest.raises(ValueError, match=message):
            flip(square, out=wrong)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"typestr": "<c8"}, TypeError, "dtype must be one of"),
        ({"typestr": ">f4"}, TypeError, "dtype must be one of"),
        ({"mask": X}, TypeError, "mask"),
        ({"stream": 0}, ValueError, "stream must be"),
        ({"shape": (-1, 4)}, ValueError, "not an array's"),
        ({"shape": (1 << 70, 0)}, ValueError, "not an array's"),
        ({"strides": (4,)}, ValueError, "not an array's"),
        ({"strides": (16, 2)}, ValueError, "multiples of 4"),
        ({"data": (0, False)}, ValueError, "cannot hold"),
        ({"data": None}, TypeError, "device array"),
        ({"data": (X.ctypes.data, False)}, ValueError, "not device memory"),
    ],
)
def test_an_interface_that_cannot_be_used(double, changes, error, message):
    with pytest.raises(error, match=message):
        double(OnDevice(on_gpu(X), **changes))


def test_a_device_array_is_not_for_another_target(double):
    result = double(OnDevice(on_gpu(X)))
    for x in (result, OnDevice(X)):
        with pytest.raises(TypeError, match="target='cuda'"):
            lf.jit(lf.negative, target="cpu")(x)
    with pytest.raises(ValueError, match="each other's arrays"):
        lf.jit(lf.negative, target="cuda-sim")(result)


def test_threads(double):
    results = {}
    work = [
        threading.Thread(target=lambda k=k: results.update({k: double(X + k)})) for k in range(4)
    ]
    for thread in work:
        thread.start()
    for thread in work:
        thread.join()
    for k in range(4):
        assert_same(results[k], 2 * (X + k))


@pytest.mark.slow
def test_the_hardware_check(fake_cuda, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    runpy.run_path(str(ROOT / "benchmarks/gpu_kit.py"))["main"]([str(tmp_path)])
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 5 << 20

    hidden = "sys.modules.update(dict.fromkeys(['linfuse', 'mlir', 'ml_dtypes']))"
    start = f"sys.path[0] = {str(tmp_path)!r}; runpy.run_module('check', run_name='__main__')"
    done = in_new_process(f"import runpy, sys; {hidden}; {start}", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 2 and "needs an NVIDIA driver" in done.stderr

    monkeypatch.syspath_prepend(tmp_path)
    check = runpy.run_path(str(tmp_path / "check.py"))["main"]
    assert check(["--rounds=1", "--shrink=200"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("| right |") == 14

    for path in (tmp_path / "programs").glob("*.json"):
        if path.stem != "sum-all":
            path.unlink()
    launch = type(fake_cuda)._cuLaunchKernel
    with monkeypatch.context() as patch:  # The second run, on misaligned arrays, writes nothing.
        turns = iter([launch, launch])
        patch.setattr(
            type(fake_cuda), "_cuLaunchKernel", lambda *a: next(turns, lambda *_: None)(*a)
        )
        assert check(["--rounds=0"]) == 1
    stored = dict(np.load(tmp_path / "programs/sum-all.npz"))
    np.savez(tmp_path / "programs/sum-all.npz", **stored | {"wanted": stored["wanted"] + 1e-9})
    assert check(["--rounds=0"]) == 1
    assert "Wrong: sum-all" in capsys.readouterr().out
