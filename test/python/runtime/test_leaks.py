"""Calls and compilations leave nothing behind. The full counts run with --large."""

import ctypes
import gc
import os
import sys
import weakref

import numpy as np
import pytest
from mlir import ir

import linfuse as lf
from linfuse.dialect.support import scope
from linfuse.runtime.dispatch import dispatcher

_libc = ctypes.CDLL(None)
pytestmark = pytest.mark.skipif(not hasattr(_libc, "mallinfo2"), reason="asks glibc and /proc")

X, EDGES, LONG = np.linspace(0, 3, 20), np.array([0.5, 1, 2]), np.zeros(100_000)
NEGATE = """
func.func @main(%x: tensor<f64>) -> tensor<f64> {
  %y = arith.negf %x : tensor<f64>
  return %y : tensor<f64>
}"""


class Heap(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


def usage():
    gc.collect()
    # It keeps the names of attributes that were looked up, to a bound.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    lf.empty_pool()
    _libc.mallinfo2.restype = Heap
    *_, mapped, _, _, in_heap, _, _ = _libc.mallinfo2().fields
    with open("/proc/self/maps") as maps, open("/proc/self/statm") as memory:
        return {
            "bytes": mapped + in_heap,
            "blocks": sys.getallocatedblocks(),
            "resident": int(memory.read().split()[1]) * os.sysconf("SC_PAGE_SIZE"),
            "code": sum(line.split()[1][2] == "x" for line in maps),
            "contexts": ir.Context._get_live_count(),
            "files": len(os.listdir("/proc/self/fd")),
            "threads": len(os.listdir("/proc/self/task")),
            "references": sum(map(sys.getrefcount, [X, EDGES, LONG])),
            "shared references": sum(map(sys.getrefcount, [X.dtype, None, NotImplemented])),
        }


def assert_no_growth(step, count, warm_up, **allowed):
    """A cache fills once, but a leak grows in both halves."""
    for k in range(warm_up):
        step(k)
    marks = [usage()]
    for half in range(2):
        for k in range(count // 2):
            step(warm_up + half * count + k)
        marks.append(usage())
    first, middle, last = marks
    growth = {key: min(middle[key] - first[key], last[key] - middle[key]) for key in first}
    print(growth)
    allowed |= {"resident": 16 << 20, "shared references": allowed["blocks"]}
    assert {key: n for key, n in growth.items() if n > allowed.get(key, 0)} == {}


def refused(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except (TypeError, ValueError):
        return
    raise AssertionError("the call was not refused")


@pytest.mark.parametrize("count", [10_000, pytest.param(1_000_000, marks=pytest.mark.large)])
@pytest.mark.costly
def test_calls(count, monkeypatch):
    monkeypatch.setattr(dispatcher, "DESCRIBE_EVERY", 8)
    f = lf.jit(lambda x, edges: (lf.bucketize(x, edges), x * 2))
    compiled, out, unsorted = lf.compile(NEGATE), (np.empty(20, int), X.copy()), -EDGES
    calls = [
        lambda: f(X, EDGES),
        lambda: f(LONG, EDGES),
        lambda: f(X, EDGES, out=out),
        lambda: f(out[1], EDGES, out=out),
        lambda: f(X.view(np.recarray), EDGES),  # Python serves it.
        lambda: compiled(np.float64(2)),
        lambda: lf.negative(X),
        lambda: refused(f, X, unsorted),
        lambda: refused(f, X, EDGES, out=(out[0], X[1:])),
        lambda: refused(f, X, "text"),
    ]
    assert_no_growth(lambda k: calls[k % len(calls)](), count, 200, bytes=20_000, blocks=200)


def compiles(k):
    f = lf.jit(lambda x: x + k)
    assert [f(1), f(2), f(3)] == [k + 1, k + 2, k + 3]


def fails(k):
    refused(lf.compile, NEGATE.replace("negf", f"unknown{k}"))
    refused(lf.compile, NEGATE.replace("tensor", "memref"))
    refused(lf.jit(lambda x: lf.one_hot(x, -k)), X)


@pytest.mark.parametrize("count", [8, pytest.param(10_000, marks=pytest.mark.large)])
def test_compilations(count):
    assert_no_growth(compiles, count, 2, bytes=20_000, blocks=30)


@pytest.mark.parametrize("count", [40, pytest.param(10_000, marks=pytest.mark.large)])
@pytest.mark.costly
def test_code_from_the_disk_cache_and_failed_compilations(count, monkeypatch, tmp_path):
    monkeypatch.setenv("LINFUSE_CACHE_DIR", str(tmp_path))
    assert_no_growth(lambda k: compiles(1) or fails(k), count, 3, bytes=20_000, blocks=15)


def test_a_compilation_frees_its_context_without_a_garbage_collection(monkeypatch):
    contexts, new_context = [], scope.new_context

    def noted():
        contexts.append(weakref.ref(context := new_context()))
        return context

    monkeypatch.setattr(scope, "new_context", noted)
    gc.disable()
    try:
        lf.jit(lambda x: lf.one_hot(lf.bucketize(x * 2, EDGES), 4))(X)
        assert [each() for each in contexts] == [None]
    finally:
        gc.enable()
