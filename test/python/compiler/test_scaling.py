"""What keeps the time to compile linear, without a clock. benchmarks/scaling.py has one."""

import sys

import numpy as np
import pytest
from mlir import ir

import linfuse as lf
from linfuse import passes
from linfuse.dialect.support.scope import new_context
from linfuse.passes import registry
from linfuse.passes.analysis import chains
from linfuse.passes.common import bufferize
from linfuse.passes.fusion import fuse

X = np.arange(40.0)


def repeated(step, count):
    def program(x):
        for k in range(count):
            x = step(x, k)
        return x

    return program


def python_calls(function):
    count = 0

    def profile(frame, event, argument):
        nonlocal count
        count += event == "call"

    sys.setprofile(profile)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


def chain_of_text(count):
    type = "tensor<?xf32>"
    steps = "".join(f"%x{k + 1} = arith.mulf %x{k}, %x{k} : {type}\n" for k in range(count))
    text = f"func.func @main(%x0: {type}) -> {type} {{\n{steps}return %x{count} : {type} }}"
    with new_context():
        module = ir.Module.parse(text)
    return lambda: passes.run(module, "check-input,normalize,insert-checks")


@pytest.mark.parametrize(
    "program",
    [
        chain_of_text,
        lambda count: lambda: lf.jit(lambda parts: lf.concat(parts)).lower([X] * count),
    ],
    ids=["chain of text", "concat of many sizes"],
)
def test_the_work_in_python_is_linear(program):
    small, large = (python_calls(program(count)) for count in (40, 160))
    assert large < 4.5 * small


def test_a_kernel_is_bounded(monkeypatch):
    monkeypatch.setattr(fuse, "MAX_COST", 8)
    program = repeated(lambda x, k: x * x - x, 12)
    x = np.linspace(0, 1, 9)
    assert len(lf.jit(program).lower(x).kernels) == 3
    np.testing.assert_array_equal(lf.jit(program)(x), program(x))


def test_a_kernels_inputs_are_bounded():
    assert len(lf.jit(lambda xs: sum(xs)).lower([X] * (fuse.MAX_INPUTS + 10)).kernels) == 2


@pytest.mark.parametrize("count", range(3, 8))
def test_a_full_kernel_does_not_end_in_a_one_hot(monkeypatch, count):
    monkeypatch.setattr(fuse, "MAX_COST", 8)
    ids = repeated(lambda x, k: x ^ k + 1, count)
    low = lf.jit(lambda x: lf.sum(lf.one_hot(ids(x), 999), axis=0)).lower(np.arange(4))
    assert "-> tensor<?x999x" not in low.ir("fused")


def _assigned(x, k):
    if not isinstance(x, np.ndarray):
        return x.at[k].set(x[k + 1] * 2)
    x = x.copy()
    x[k] = x[k + 1] * 2
    return x


def test_a_long_chain_of_updates_stays_in_one_buffer(target, monkeypatch):
    monkeypatch.setattr(chains, "MAX_LINKS", 2)
    program = repeated(_assigned, 7)
    text = lf.jit(program, target="cpu").lower(X).ir("vector")
    assert text.count("memref.alloc(%") == 1
    np.testing.assert_array_equal(lf.jit(program)(X), program(X))


def test_what_a_loop_carries_is_not_copied_in_each_step(monkeypatch):
    whole = lf.jit(lambda x: x[x > 0], target="cpu").lower(X).ir("vector")
    monkeypatch.setattr(chains, "MAX_LINKS", 1)
    cut = lf.jit(lambda x: x[x > 0], target="cpu").lower(X).ir("vector")
    assert cut.count("memref.alloc(") == whole.count("memref.alloc(")


def test_an_earlier_state_of_a_chain_is_kept(monkeypatch):
    monkeypatch.setattr(chains, "MAX_LINKS", 2)

    def program(x):
        early = repeated(_assigned, 2)(x)
        late = _assigned(_assigned(early, 5), 6)
        return early[1:] + late[:-1], late

    for got, wanted in zip(lf.jit(program)(X), program(X), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_few_tensors_can_share_a_buffer_while_upstream_bufferizes(monkeypatch):
    monkeypatch.setattr(chains, "MAX_LINKS", 4)
    seen = []

    def look(module, *names):
        seen.append(str(module))
        registry.upstream(module, *names)
        raise MemoryError  # The rest takes longer.

    def program(x):
        x = repeated(lambda x, k: x - lf.max(x), 12)(x)
        return lf.stack([x[k:][:2] for k in range(12)])

    monkeypatch.setattr(bufferize, "upstream", look)
    with pytest.raises(MemoryError):
        lf.jit(program).lower(X).ir("vector")
    assert seen[0].count("bufferization.alloc_tensor") == 3
    assert seen[0].count("tensor.empty() : tensor<f64>") >= 3


STEPS = {
    "remainders": lambda size, other, k: (size * 3 + other) % 1009,
    "quotients": lambda size, other, k: (size + other * k) // 2,
    "squares": lambda size, other, k: (size - other - 1) * (size - other - 1) + other + 1,
}


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.sampled
def test_long_arithmetic_on_sizes(name):
    def program(x):
        other, size = x.shape
        for k in range(7 if name == "squares" else 40):
            size = STEPS[name](size, other, k)
        return x[0, 0] + size if size >= 0 else x[0, 0]

    jitted = lf.jit(program)
    for shape in [(3, 5), (3, 5), (3, 5), (3, 4)]:
        assert jitted(np.zeros(shape, int)) == program(np.zeros(shape, int))


@pytest.mark.slow
def test_a_guard_on_the_sum_of_many_sizes():
    choose = lf.jit(lambda xs: xs[0][0] + (sum(x.shape[0] for x in xs) > 2000))
    arrays = [np.zeros(2)] * 1000
    assert [choose(arrays) for _ in range(4)] == [0] * 4
