"""Two maps of one file have different addresses, and may still share memory."""

import mmap
import os

import numpy as np
import pytest
from reference import assert_same

import linfuse as lf
from linfuse._support import chunks
from linfuse.runtime.inputs import sharing

pytestmark = pytest.mark.shares_code

N = 3000
X = np.arange(2 * N) % 7
EDGES = np.array([0, 2, 4])


@pytest.fixture(params=["by the kernel", "by name"])
def path(request, tmp_path, monkeypatch):
    if request.param == "by name":
        monkeypatch.setattr(sharing, "MAPS", tmp_path / "missing")
    X.tofile(tmp_path / "x")
    return tmp_path / "x"


def part(path, start, mode="r+"):
    return np.memmap(path, X.dtype, mode, offset=start * X.itemsize, shape=N)


def test_what_shares_memory(path):
    os.link(path, link := path.with_name("link"))
    X.tofile(other := path.with_name("other"))
    first, late = part(path, 0), part(path, N - 1)
    assert sharing.may_share_memory(first, late)
    assert sharing.may_share_memory(np.asarray(first)[::-1], part(link, 700, "r")[5:].view("u1"))
    assert sharing.may_share_memory(np.lib.stride_tricks.sliding_window_view(first, 2), late)
    assert not sharing.may_share_memory(first, late[1:])
    assert not sharing.may_share_memory(first[::2], part(path, 1)[::2])
    assert not sharing.may_share_memory(first, part(other, 0))
    assert not sharing.may_share_memory(first, X)


def test_copy_on_write_sees_changes_but_makes_none(path):
    private, shared = part(path, 0, "c"), part(path, 0)
    assert sharing.may_change(shared, private)
    assert not sharing.may_change(private, shared)
    assert not sharing.may_share_memory(private, part(path, 0, "c"))


@pytest.mark.skipif(not os.path.exists(sharing.MAPS), reason="only a name tells the file")
def test_maps_without_a_name(tmp_path):
    X.tofile(tmp_path / "x")
    named = part(tmp_path / "x", 9)
    with open(tmp_path / "x", "rb") as file:
        raw = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), X.dtype)
    os.remove(tmp_path / "x")
    assert sharing.may_share_memory(named, raw)
    assert sharing.may_share_memory(np.from_dlpack(named), raw)
    lent = np.from_dlpack(named), np.from_dlpack(raw)
    assert sharing.may_share_memory(*lent)
    assert lent[0].sum() + lent[1].sum() and sharing.may_share_memory(*lent)  # Now in memory.
    assert not sharing.may_share_memory(*(np.from_dlpack(X.copy()) for _ in "ab"))
    assert not sharing.may_share_memory(named, raw[:9])
    assert not sharing.may_share_memory(*(np.frombuffer(mmap.mmap(-1, 64)) for _ in "ab"))


@pytest.mark.parametrize("view", [np.asanyarray, np.asarray])
@pytest.mark.parametrize("mode", ["r", "c"])
def test_out_is_as_if_it_did_not_overlap(path, view, mode):
    reverse = lf.jit(lambda x: x[::-1] + 1)
    for _ in range(3):  # Now the dispatcher has a record.
        reverse(X[:N], out=X[:N].copy())
    x, out = view(part(path, 0, mode)), view(part(path, 600))
    for _ in range(2):
        expected = np.array(x)[::-1] + 1
        assert reverse(x, out=out) is out
        assert_same(np.array(out), expected)


def test_two_outs_and_updates_are_refused(path):
    both = lf.jit(lambda x: (x + 1, x + 2))
    add = lf.jit(lambda x, y: x.__iadd__(y[::-1]))
    for _ in range(3):
        both(X[:N], out=(X[:N].copy(), X[:N].copy()))
        add(X[:N].copy(), X[:N])
    first, second = np.asarray(part(path, 0)), np.asarray(part(path, 5))
    with pytest.raises(ValueError, match=r"out\[1\] must not overlap"):
        both(X[:N], out=(first, second))
    with pytest.raises(ValueError, match="must not overlap y"):
        add(first, second)
    assert_same(np.fromfile(path, X.dtype), X)
    add(first, np.asarray(part(path, N)))
    assert_same(first, X[:N] + X[: N - 1 : -1])


def test_the_dispatcher_still_serves_parts_of_one_map(path):
    whole, add = np.asarray(part(path, 0)), lf.jit(lambda x, k: x + k)
    for _ in range(4):
        add(whole[:9], 1, out=whole[9:18])
    assert add._dispatcher.hits == 2


@pytest.mark.parametrize(("start", "is_cut"), [(0, True), (1, False), (N - 1, False), (N, True)])
def test_chunks_never_overwrite_what_is_still_to_be_read(path, start, is_cut, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK", 500)
    sizes, out = [], part(path, start)

    def encode(x, out=None):
        sizes.append(x.size)
        return lf.bucketize(x, EDGES, out=out)

    chunks.apply_in_chunks(encode, part(path, 0, "r"), out, 1)
    assert_same(np.array(out), EDGES.searchsorted(X[:N]))
    assert max(sizes) == (500 if is_cut else N)
