"""`profile`, and the names that `perf` gets."""

import os
import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import linfuse as lf
from linfuse._compiling import profiling
from linfuse.runtime.llvm import perf_map

X = np.linspace(0, 1, 600, dtype="float32").reshape(20, 30)


def softmax(x):
    most = x.max(1)
    powers = np.exp(x - most[:, None])
    totals = powers.sum(1)
    return powers / totals[:, None]


def line(offset):
    return f"test_profile.py:{softmax.__code__.co_firstlineno + offset}"


LOOP = """
func.func @main(%x: tensor<?xf32>, %steps: index, %halves: i1) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %k = %c0 to %steps step %c1 iter_args(%so_far = %x) -> tensor<?xf32> {
    %next = math.sqrt %so_far : tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  %z = scf.if %halves -> tensor<?xf32> {
    %product = arith.mulf %y, %x : tensor<?xf32>
    scf.yield %product : tensor<?xf32>
  } else {
    scf.yield %y : tensor<?xf32>
  }
  return %z : tensor<?xf32>
}
"""


def test_kernels_that_share_their_tasks_are_told_apart(monkeypatch):
    jitted, modules = lf.jit(softmax, target="cpu"), []

    def noting(module, **options):
        modules.append(str(module))
        return lf.runtime.Executable(module, **options)

    monkeypatch.setattr(profiling, "Executable", noting)
    jitted.profile(X)
    profile = jitted.profile(X)
    assert_array_equal(profile.result, jitted(X))
    whole, column = X.nbytes, 4 * len(X)
    assert [(k.name, k.calls, k.bytes_read, k.bytes_written, k.lines) for k in profile.kernels] == [
        ("kernel0_max", 1, whole, column, (line(1),)),
        ("kernel1_exp", 1, whole + column, whole, (line(2),)),
        ("kernel2_sum", 1, whole, column, (line(3),)),
        ("kernel3_div", 1, whole + column, whole, (line(4),)),
    ]
    assert all(k.seconds > 0 and k.gigabytes_per_second > 0 for k in profile.kernels)
    assert sum(k.share for k in profile.kernels) <= 1
    assert re.search(rf"kernel2_sum +1 +[\d.]+ ms +\d+% +2.4 kB +80 B .* {line(3)}\n", str(profile))
    [timed], ordinary = modules, jitted.lower(X).ir("llvm")
    for pattern in (r"llvm.func internal @main\.\S+\(", r"llvm.f(?:add|mul|div) .* : vector<\w+>"):
        assert len(re.findall(pattern, timed)) == len(re.findall(pattern, ordinary)) > 0


def test_loops_are_summed_and_a_branch_may_not_run(target):
    compiled, x = lf.compile(LOOP), X.ravel()
    for halves in (False, True):
        profile = compiled.profile(x, 5, halves)
        assert_array_equal(profile.result, compiled(x, 5, halves))
        assert len(profile.kernels) == len(compiled.kernels)
        rows = {k.lines: (k.calls, k.bytes_read, k.bytes_written) for k in profile.kernels[::-1]}
        assert rows["line 6",] == (5, 5 * x.nbytes, 5 * x.nbytes)
        assert rows["line 10",] == (halves, halves * 2 * x.nbytes, halves * x.nbytes)


def test_effects_happen_once_and_errors_are_those_of_a_call(target):
    @lf.jit
    def add(total, table, ids):
        total += table[ids]
        return total * 2

    total, table, out = np.zeros(2), np.arange(1000.0), np.empty(2)
    profile = add.profile(total, table, ids=np.array([3, 4]), out=out)
    assert profile.result is out and out.tolist() == [6, 8] and total.tolist() == [3, 4]
    assert add.cache_info().compiles == 1
    if target == "cpu":  # A gather does not read all of its table.
        assert sum(k.bytes_read for k in profile.kernels) < 100
    with pytest.raises(IndexError, match=r"\(at test_profile.py:\d+\)"):
        add.profile(total, table, ids=np.array([3, 1000]))
    with pytest.raises(TypeError, match="inside jit"):
        lf.jit(lambda x: add.profile(x, x, x))(total)


def test_a_copy_is_no_kernel_but_has_a_row():
    joined = lf.jit(lambda x: np.concatenate([x, x]), target="cpu")
    profile = joined.profile(X)
    assert len(profile.kernels) == len(joined.lower(X).kernels)
    assert sum(k.bytes_written for k in profile.kernels + profile.others) == 2 * X.nbytes


def test_a_module_from_a_later_stage():
    lowered = lf.jit(lambda x: x + 1, target="cpu").lower(X)
    [kernel] = lf.compile(lowered.ir("scheduled"), "cpu").profile(X).kernels
    assert (kernel.name, kernel.calls, kernel.bytes_written) == ("kernel0_add", 1, X.nbytes)
    with pytest.raises(ValueError, match="'scheduled' or before"):
        lf.compile(lowered.ir("vector"), "cpu").profile(X)


@pytest.mark.skipif(sys.platform != "linux", reason="perf is Linux's")
class TestPerfMap:
    @pytest.fixture
    def path(self, tmp_path, monkeypatch):
        """Where the map goes, in place of /tmp."""
        monkeypatch.setenv("LINFUSE_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setattr(perf_map, "FOLDER", str(tmp_path))
        monkeypatch.setattr(perf_map, "_listed", [])
        return tmp_path / f"perf-{os.getpid()}.map"

    @staticmethod
    def run(name="double"):
        function = types.FunctionType((lambda x: x * 2).__code__, {}, name)
        jitted = lf.jit(function, target="cpu")
        jitted(X)
        return jitted

    def test_fresh_and_stored_code_is_listed_only_when_asked(self, path, monkeypatch):
        self.run().export(path.with_name("f.lf"), X)
        assert not path.exists()
        path.write_text("1 1 another writer's\n")
        monkeypatch.setenv("LINFUSE_PERF_MAP", "1")
        lf.load(path.with_name("f.lf"), target="cpu")(X)
        self.run("stored")
        monkeypatch.setenv("LINFUSE_CACHE_DIR", "")
        fresh = self.run("two\nlines")
        first, *rows = (row.split(" ", 2) for row in path.read_text().splitlines())
        assert first == ["1", "1", "another writer's"]
        assert [name for _, _, name in rows] == [
            f"linfuse:{title}:{function}"
            for title in ("double", "stored", r"two\nlines")
            for function in ("task0.kernel0_mul", "main")
        ]
        [[found]] = fresh._cache._by_key.values()
        (task, task_size), (main, size) = ([int(x, 16) for x in row[:2]] for row in rows[-2:])
        assert main == found.callee.program.address_of("linfuse_main") and size > 0
        assert task < task + task_size <= main < task + task_size + 64

    @pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
    def test_a_child_has_a_map_of_its_own(self, path, monkeypatch):
        monkeypatch.setenv("LINFUSE_PERF_MAP", "1")
        self.run()
        before = path.read_text()
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)
        assert path.with_name(f"perf-{child}.map").read_text() == path.read_text() == before

    def test_a_link_is_not_followed(self, path, monkeypatch):
        monkeypatch.setenv("LINFUSE_PERF_MAP", "1")
        path.symlink_to(other := Path(f"{path}.other"))
        with pytest.warns(RuntimeWarning, match="cannot be written"):
            self.run()
        assert not other.exists()
