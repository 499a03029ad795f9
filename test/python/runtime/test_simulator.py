"""The simulator catches faults that are planted in real kernels, and keeps to a GPU's limits."""

import functools
import gc
import json
import re

import numpy as np
import pytest
from gpu_support import OnDevice
from reference import assert_same

import linfuse as lf
from linfuse.runtime.gpu import simulator

X = np.arange(3000, dtype="float32")
SQUARE = X[:2500].reshape(50, 50)


@pytest.fixture(params=["forward", "backward"])
def order(request, monkeypatch):
    monkeypatch.setenv("LINFUSE_SIM_ORDER", request.param)
    return request.param


@functools.cache
def compiled(text):
    """The order is read at each launch, so the cases for both orders share a program."""
    return lf.compile(text, "cuda-sim")


@functools.cache
def gpu_ir(function, rank):
    return lf.jit(function, target="cuda-sim").lower([X, SQUARE][rank - 1]).ir("gpu")


def changed(text, pattern, replacement, occurrence=0):
    found = list(re.finditer(pattern, text))[occurrence]
    return compiled(text[: found.start()] + found.expand(replacement) + text[found.end() :])


def transposed(x):
    return x.T + 1


def squared(x):
    return x @ x


def encoded(x):
    return lf.one_hot(lf.searchsorted([5, 50], x), 3)


def kernel(body, grid="%c1, %c1, %c1", block="%c64, %c1, %c1", shared="64"):
    """A module at the stage "gpu" with one kernel, which writes 64 integers to %out."""
    constants = "\n".join(
        f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 8, 32, 64, 65, 65536)
    )
    return compiled(
        f"""
        module attributes {{gpu.container_module, linfuse.chip = "sm_80", linfuse.stage = "gpu",
            linfuse.signature = {{version = 1, arguments = [], failures = [],
                                  results = [{{dtype = "int32", shape = [64]}}]}}}} {{
          func.func @main() -> memref<64xi32> {{
            {constants}
            %result = memref.alloc() : memref<64xi32>
            gpu.launch_func @kernels::@test blocks in ({grid}) threads in ({block})
                args(%result : memref<64xi32>)
            return %result : memref<64xi32>
          }}
          gpu.module @kernels {{
            gpu.func @test(%out: memref<64xi32>)
                workgroup(%shared: memref<{shared}xi32, #gpu.address_space<workgroup>>) kernel {{
              {constants}
              %t = gpu.thread_id x
              %n = arith.index_cast %t : index to i32
              {body.replace("!shared", f"memref<{shared}xi32, #gpu.address_space<workgroup>>")}
              gpu.return
            }}
          }}
        }}"""
    )


def test_unchanged_ir_continues_from_the_gpu_stage(order):
    assert_same(compiled(gpu_ir(lf.sum, 1))(X), X.sum())


@pytest.mark.parametrize(
    ("function", "x", "barrier"),
    [
        (lf.sum, X, 0),
        (transposed, SQUARE, 0),
        (squared, SQUARE, 0),
        (squared, SQUARE, 1),
        (encoded, X, 0),
        (encoded, X, 1),
    ],
)
def test_a_missing_barrier(function, x, barrier, order):
    planted = changed(gpu_ir(function, x.ndim), r"gpu\.barrier", "", barrier)
    with pytest.raises(lf.DeviceError, match=r"a barrier is missing: thread \d+ of block \d+"):
        planted(x)


@pytest.mark.parametrize("threads", [3, 32, 255])
def test_a_divergent_barrier(threads, order):
    only_some = f"""
        %own = gpu.thread_id x
        %limit = arith.constant {threads} : index
        %is_early = arith.cmpi ult, %own, %limit : index
        scf.if %is_early {{ gpu.barrier }}"""
    planted = changed(gpu_ir(transposed, 2), r"gpu\.barrier", only_some, 1)
    with pytest.raises(lf.DeviceError, match=f"divergent barrier.*but thread {threads} "):
        planted(SQUARE)


def test_threads_at_different_barriers(order):
    body = """%low = arith.cmpi ult, %t, %c32 : index
        scf.if %low { gpu.barrier
                      memref.store %n, %out[%t] : memref<64xi32> } else { gpu.barrier }"""
    with pytest.raises(lf.DeviceError, match=r"divergent barrier.*thread 32 waits at another"):
        kernel(body)()


def test_a_divergent_shuffle(order):
    body = """%low = arith.cmpi ult, %t, %c8 : index
        %width = arith.constant 32 : i32
        scf.if %low { %v, %ok = gpu.shuffle idx %n, %n, %width : i32
                      memref.store %v, %out[%t] : memref<64xi32> }"""
    with pytest.raises(lf.DeviceError, match=r"divergent shuffle.*thread 8 has returned"):
        kernel(body)()


def test_a_missing_bounds_check_on_a_write(order):
    """The last strip is stored as a vector, though only three of its four elements exist."""
    x = X[:7]
    planted = changed(
        gpu_ir(lf.negative, 1),
        r"scf\.if %\w+( \{\s+\S+ = vector\.from_e)",
        r"%yes = arith.constant true\nscf.if %yes\1",
    )
    assert_same(planted(X[:8]), -X[:8])
    with pytest.raises(
        lf.DeviceError,
        match=r"thread 1 .* writes out of bounds: 16 bytes at offset 16 of a buffer of 28 bytes",
    ):
        planted(x)


def test_a_missing_bounds_check_on_a_read(order):
    planted = changed(
        gpu_ir(transposed, 2),
        r"scf\.if %\w+( \{\s+\S+ = memref\.load)",
        r"%yes = arith.constant true\nscf.if %yes\1",
    )
    with pytest.raises(lf.DeviceError, match="reads out of bounds"):
        planted(SQUARE)


def test_an_overrun_of_shared_memory():
    with pytest.raises(lf.DeviceError, match=r"thread 63 .* offset 252 of a shared array of 252"):
        kernel("memref.store %n, %shared[%t] : !shared", shared="63")()


def test_a_misaligned_access():
    body = """%v = vector.broadcast %n : i32 to vector<4xi32>
        vector.store %v, %out[%c2] {alignment = 16} : memref<64xi32>, vector<4xi32>"""
    with pytest.raises(lf.DeviceError, match="not aligned to 16 bytes"):
        kernel(body)()


def test_a_division_by_zero_gives_some_value_as_on_a_gpu():
    body = """%many = arith.constant 64 : i32
        %v = arith.divsi %many, %n : i32
        memref.store %v, %out[%t] : memref<64xi32>"""
    assert_same(kernel(body)()[1:], 64 // np.arange(1, 64, dtype="int32"))


def test_a_fault_leaves_the_simulator_working():
    with pytest.raises(lf.DeviceError):
        kernel("memref.store %n, %out[%c64] : memref<64xi32>")()
    assert_same(lf.jit(lf.sum, target="cuda-sim")(X), X.sum())


@pytest.mark.parametrize(
    "body",
    ["", "%v = memref.load %shared[%t] : !shared\nmemref.store %v, %out[%t] : memref<64xi32>"],
)
def test_fresh_memory_holds_garbage(body):
    assert kernel(body)().tobytes() == bytes([simulator.GARBAGE]) * 256


def test_threads_and_blocks_run_in_the_order_asked_for(order):
    body = """%one = arith.constant 1 : i32
        %b = gpu.block_id x
        %first = arith.muli %b, %c32 : index
        %own = arith.addi %first, %t : index
        %ticket = memref.atomic_rmw addi %one, %out[%c0] : (i32, memref<64xi32>) -> i32
        %is_later = arith.cmpi ne, %own, %c0 : index
        scf.if %is_later { memref.store %ticket, %out[%own] : memref<64xi32> }"""
    tickets = kernel(body, grid="%c2, %c1, %c1", block="%c32, %c1, %c1")()
    assert set(np.diff(tickets[1:])) == {1 if order == "forward" else -1}


@pytest.mark.parametrize(
    ("mode", "source"),
    [
        ("xor", lambda lane: lane ^ 5),
        ("up", lambda lane: np.where(lane >= 5, lane - 5, lane)),
        ("down", lambda lane: np.where(lane < 27, lane + 5, lane)),
        ("idx", lambda lane: lane * 0 + 5),
    ],
)
def test_shuffles(mode, source, order):
    body = f"""%five = arith.constant 5 : i32
        %width = arith.constant 32 : i32
        %v, %ok = gpu.shuffle {mode} %n, %five, %width : i32
        memref.store %v, %out[%t] : memref<64xi32>"""
    threads = np.arange(64, dtype="int32")
    assert_same(kernel(body)(), threads // 32 * 32 + source(threads % 32))


def test_three_dimensions():
    body = """%y = gpu.thread_id y
        %z = gpu.block_id z
        %width = gpu.block_dim x
        %row = arith.muli %y, %width : index
        %plane = arith.muli %z, %c32 : index
        %in_plane = arith.addi %row, %t : index
        %at = arith.addi %plane, %in_plane : index
        %v = arith.index_cast %at : index to i32
        memref.store %v, %out[%at] : memref<64xi32>"""
    result = kernel(body, grid="%c1, %c1, %c2", block="%c8, %c4, %c1")()
    assert_same(result, np.arange(64, dtype="int32"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": "%c0, %c1, %c1"}, "grid must be from"),
        ({"grid": "%c1, %c65536, %c1"}, "grid must be from"),
        ({"block": "%c1, %c1, %c65"}, "block must be from"),
        ({"block": "%c64, %c32, %c1"}, "block can have 1024 threads, got 2048"),
        ({"shared": "12289"}, "49152 bytes of shared memory, but test has 49156"),
    ],
)
def test_launch_limits(options, message):
    with pytest.raises(lf.DeviceError, match=message):
        kernel("memref.store %n, %shared[%t] : !shared", **options)()


def test_an_unknown_order(monkeypatch):
    monkeypatch.setenv("LINFUSE_SIM_ORDER", "sideways")
    with pytest.raises(ValueError, match="LINFUSE_SIM_ORDER must be 'forward' or 'backward'"):
        lf.jit(lf.negative, target="cuda-sim")(X)


@pytest.mark.costly
def test_memory_is_given_back_after_a_call_and_after_a_failure():
    search = lf.jit(lf.bucketize, target="cuda-sim")
    search(X, X[:9])
    gc.collect()
    search(X, X[:9])
    used = simulator.simulator()._used
    with pytest.raises(ValueError, match="ascending"):
        search(X, -X[:9])
    gc.collect()
    search(X, X[:9])
    assert simulator.simulator()._used == used


def test_a_temporary_is_dropped_after_its_last_use():
    lowered = lf.jit(lambda x: (x @ x) @ x @ x, target="cuda-sim").lower(SQUARE)
    steps = [step["do"] for step in json.loads(lowered.ir("plan"))["steps"]]
    assert "allocate" in steps[steps.index("drop") :]


def test_the_memory_of_a_real_gpu_is_refused():
    with pytest.raises(ValueError, match="cannot read the memory of a real GPU"):
        lf.jit(lf.negative, target="cuda-sim")(OnDevice(X, data=(4096, False)))
