"""Results and their memory, the thread pool, and the environment."""

import ctypes
import gc
import os
import pickle
import re
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from processes import linux_only, releases_the_gil, run_python

import linfuse as lf
from linfuse.runtime.cpu import threads
from linfuse.runtime.cpu.native import native

SMALL, LARGE = 100, 1_000_000


def filled(size, value):
    return lf.add(np.zeros(size, np.int32), value)


class TestResults:
    @pytest.mark.parametrize("size", [0, SMALL, LARGE])
    def test_they_are_ordinary_arrays(self, size):
        result = filled(size, 7)
        assert type(result) is np.ndarray
        assert result.base is None
        assert all(result.flags[flag] for flag in ("C", "OWNDATA", "WRITEABLE", "ALIGNED"))
        assert_array_equal(pickle.loads(pickle.dumps(result)), np.full(size, 7))

    @pytest.mark.parametrize("size", [SMALL, LARGE])
    def test_they_outlive_the_function_and_its_input(self, size):
        result = lf.jit(lambda x: x.reshape(2, -1))(np.arange(size))
        gc.collect()
        for value in range(3):
            filled(2 * size, value)
        assert_array_equal(result.ravel(), np.arange(size))

    def test_they_can_be_used_and_freed_while_the_interpreter_exits(self, run_sharing):
        source = """
            class Late:
                def __del__(self, write=os.write):
                    write(1, b"%d" % self.result[-1])

            late = Late()
            late.result, late.cycle = lf.negative(np.arange(1_000_000)), late
        """
        assert run_sharing(source, LINFUSE_NUM_THREADS="3") == "-999999"

    @pytest.mark.parametrize("size", [0, 10, LARGE + 1, 3 * LARGE])
    def test_resize(self, size):
        result = filled(LARGE, 7)
        result.resize(size, refcheck=False)
        filled(LARGE, 8)
        assert_array_equal(result, np.where(np.arange(size) < LARGE, 7, 0))

    def test_numpy_keeps_its_own_allocator(self):
        name_of = np._core.multiarray.get_handler_name
        before = name_of()
        assert name_of(filled(LARGE, 1)) != before
        with pytest.raises(MemoryError):
            lf.tile(np.arange(4), 2**45)
        assert name_of(np.empty(LARGE)) == before


class TestPool:
    def test_a_freed_block_is_reused(self):
        address = filled(LARGE, 1).ctypes.data
        assert filled(LARGE, 2).ctypes.data == address

    @pytest.mark.parametrize("view", [lambda a: a[5::7], memoryview, np.from_dlpack])
    def test_a_live_view_keeps_its_block(self, view):
        kept = view(filled(LARGE, -1))
        others = [filled(LARGE, value) for value in range(4)]
        assert not any(np.may_share_memory(kept, other) for other in others)
        assert (np.asarray(kept) == -1).all()

    def test_many_blocks_freed_in_any_order(self, rng):
        live = {}
        for value in range(600):
            live[value] = filled(int(rng.integers(30_000, 90_000)), value)[1:]
            if value % 150 == 149:  # More at once than the pool keeps.
                for key in rng.permutation(list(live))[:100]:
                    assert (live.pop(key) == key).all()
        assert all((array == key).all() for key, array in live.items())

    @linux_only
    @pytest.mark.costly
    def test_it_is_bounded(self):
        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        x = np.zeros(1 << 20, np.uint8)
        results = [lf.tile(x, 40) for _ in range(12)]
        held = resident()
        del results
        assert held - resident() > 150 << 20

    @linux_only
    @pytest.mark.costly
    def test_one_very_large_block_is_kept_until_another_size_is_needed(self):
        x = np.arange(1 << 20).astype(np.uint8)
        lf.empty_pool()
        first = lf.tile(x, 300)
        address = first.ctypes.data
        del first
        again, other = lf.tile(x[::-1], 290), lf.tile(x, 290)
        assert again.ctypes.data == address != other.ctypes.data
        assert (again.reshape(290, -1) == x[::-1]).all()
        del again, other
        assert 290 << 20 < lf.empty_pool() < 301 << 20
        lf.tile(x, 300)
        filled(LARGE, 1)
        assert lf.empty_pool() < 100 << 20

    def test_its_arrays_are_aligned(self):
        assert {filled(LARGE + k, 1).ctypes.data % 64 for k in range(3)} == {0}

    def test_emptying_spares_live_arrays(self):
        kept = filled(LARGE, 1)[5:]
        lf.empty_pool()
        filled(LARGE, 2)
        assert 4 * LARGE <= lf.empty_pool() < 5 * LARGE
        assert lf.empty_pool() == 0
        assert (filled(LARGE, 3) == 3).all()
        assert (kept == 1).all()

    @linux_only
    @pytest.mark.costly
    def test_emptying_returns_the_pages_and_starts_nothing(self, run_sharing):
        source = """
            from linfuse.runtime.cpu import native
            print(lf.empty_pool(), native.started())
            x = np.zeros(1 << 20, np.uint8)
            np.ones(30 << 20, np.uint8)  # From now on glibc serves smaller blocks from its heap.
            results = [lf.tile(x, 4) for _ in range(24)]
            del results[::2]
            before = memory("resident")
            print(lf.empty_pool() >> 20, before - memory("resident") > 40 << 20)
        """
        assert run_sharing(source).split() == ["0", "None", "48", "True"]

    @linux_only
    @pytest.mark.costly
    def test_it_gives_way_when_memory_runs_out(self, run_sharing):
        source = """
            import resource
            x = np.zeros(1 << 20, np.uint8)
            lf.tile(x, 200)
            resource.setrlimit(resource.RLIMIT_AS, (memory("mapped") + (50 << 20), -1))
            print(lf.tile(x, 100).size >> 20)
        """
        assert run_sharing(source, LINFUSE_NUM_THREADS="1") == "100\n"


class TestTemporaries:
    """Drives the services as compiled code does, from an entry that is written in Python."""

    @staticmethod
    def run(body):
        services, word = native().services, ctypes.c_void_p
        allocate = ctypes.CFUNCTYPE(word, word, ctypes.c_int64)(services["linfuse_allocate"])
        free = ctypes.CFUNCTYPE(None, word, word)(services["linfuse_free"])
        entry = ctypes.CFUNCTYPE(ctypes.c_int32, word)(
            lambda call: body(partial(allocate, call), partial(free, call)) or 0
        )
        return native().run(ctypes.cast(entry, word).value, (), (), None)

    def test_they_are_aligned_and_apart_and_freed_in_any_order(self, rng):
        sizes, blocks, intact = [0, 1, 8, 63, 64, 1000, 100_000, 200_000, 300_000] * 3, [], []

        def body(allocate, free):
            blocks.extend(map(allocate, sizes))
            for k, (block, size) in enumerate(zip(blocks, sizes, strict=True)):
                ctypes.memset(block, k, size)
            for k in rng.permutation(len(sizes))[:18].tolist():
                intact.append(ctypes.string_at(blocks[k], sizes[k]) == bytes([k]) * sizes[k])
                free(blocks[k])

        lf.empty_pool()
        assert self.run(body) == []
        assert intact == [True] * 18
        assert {block % 64 for block in blocks} == {0}
        assert lf.empty_pool() // 100_000 == 15

    @pytest.mark.costly
    def test_one_that_cannot_fit(self):
        f = lf.jit(lambda x: lf.sort(lf.broadcast_to(x[:1], (x.shape[0] * 2**45,)))[:2])
        with pytest.raises(MemoryError, match="cannot fit"):
            f(np.ones(4))


class TestFailures:
    @pytest.mark.parametrize("mistake", ["boundaries", "counts", "memory", "out"])
    @pytest.mark.sampled
    def test_nothing_leaks(self, mistake):
        x, counts, edges = np.ones(100_000), np.ones(100_000, int), np.arange(3.0)
        arguments = {
            "boundaries": (x, counts, edges[::-1].copy()),
            "counts": (x, -counts, edges),
            "memory": (x, counts << 30, edges),
            "out": (x, counts, edges),
        }[mistake]
        out = (np.empty_like(x), np.empty(2, int)) if mistake == "out" else None

        def fail():
            with pytest.raises(MemoryError if mistake == "memory" else ValueError):
                self.two_results(*arguments, out=out)
            gc.collect(1)

        fail()
        gc.collect()
        references = sys.getrefcount(x)
        tracemalloc.start()
        try:
            for _ in range(10):
                fail()
            gc.collect()
            # NumPy reports even an allocation that failed, at the address 0, and never frees it.
            sizes = [trace.size for trace in tracemalloc.take_snapshot().traces]
        finally:
            tracemalloc.stop()
        assert sum(size for size in sizes if size < 2**45) < x.nbytes
        assert sys.getrefcount(x) == references
        assert (self.two_results(x, counts, edges)[1] == 1).all()

    @staticmethod
    @lf.jit
    def two_results(x, counts, edges):
        return x + 1, lf.bucketize(lf.repeat(x, counts), edges)

    def test_a_call_keeps_no_reference(self):
        x, out = np.ones(SMALL), np.ones(SMALL)
        result = lf.exp(x)
        lf.exp(x, out=out)
        fresh = np.ones(1)
        assert {sys.getrefcount(x), sys.getrefcount(out), sys.getrefcount(result)} == {
            sys.getrefcount(fresh)
        }


class TestThreads:
    @pytest.mark.costly
    def test_any_number_gives_the_same_bits(self, run_sharing):
        source = """
            import hashlib

            @lf.jit
            def f(x, w):
                return lf.sum(x), lf.sum(x, axis=0), lf.sum(x, axis=1), x @ w, lf.exp(x)

            rng = np.random.default_rng(0)
            x, w = (rng.standard_normal(shape, np.float32) for shape in [(9001, 301), (301, 19)])
            runs = (b"".join(map(np.ndarray.tobytes, f(x, w))) for _ in range(5))
            print({hashlib.sha256(run).hexdigest() for run in runs})
        """
        one, *others = (run_sharing(source, LINFUSE_NUM_THREADS=n) for n in ("1", "2", "7"))
        assert "," not in one
        assert others == [one, one]

    @linux_only
    @pytest.mark.parametrize("count", [1, 3])
    def test_only_a_large_call_starts_threads(self, count, run_sharing):
        source = """
            before = thread_count()
            for size in (1000, 8_000_000, 8_000_000):
                lf.exp(np.zeros(size, np.float32))
                print(thread_count() - before)
        """
        started = run_sharing(source, LINFUSE_NUM_THREADS=str(count)).split()
        assert list(map(int, started)) == [0, count - 1, count - 1]

    @linux_only
    def test_the_affinity_limits_the_pool(self, run_sharing):
        source = """
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            before = thread_count()
            lf.exp(np.zeros(8_000_000, np.float32))
            print(thread_count() - before)
        """
        assert run_sharing(source, LINFUSE_NUM_THREADS="") == "0\n"

    def test_the_gil_is_released(self):
        x = np.zeros(4 * LARGE, np.float32)
        lf.exp(x)
        assert releases_the_gil(lambda: lf.exp(x))

    def test_threads_that_race_to_the_first_call_compile_once(self):
        f, barrier = lf.jit(lambda x: x * 3), threading.Barrier(6)

        def call(k):
            barrier.wait()
            return f(np.full(9, k))[0]

        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(call, range(6))) == [0, 3, 6, 9, 12, 15]
        assert f.cache_info().compiles == 1

    def test_threads_trace_side_by_side(self):
        barrier = threading.Barrier(3, timeout=60)

        def call(k):
            def f(x):
                y = x + k
                barrier.wait()
                return y * 2

            return lf.jit(f)(np.zeros(2))[0]

        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(call, range(3))) == [0, 2, 4]

    @pytest.mark.costly
    def test_many_callers_share_the_pool_and_keep_their_own_failures(self, run_sharing):
        source = """
            from concurrent.futures import ThreadPoolExecutor

            def call(k):
                exponents = np.ones(400_000, int)
                exponents[-k] = -k if k % 3 == 1 else 1
                try:
                    return bool((lf.pow(np.full(400_000, k), exponents) == k).all()) and k % 3 != 1
                except ValueError as error:
                    return str(error).endswith(f"got {-k}")

            with ThreadPoolExecutor(8) as pool:
                print(set(pool.map(call, range(100))))
        """
        assert run_sharing(source, LINFUSE_NUM_THREADS="4") == "{True}\n"

    @linux_only
    def test_many_short_jobs_and_then_the_workers_sleep(self, run_sharing):
        source = """
            import threading, time

            def running():
                tasks = set(os.listdir("/proc/self/task")) - {str(threading.get_native_id())}
                states = [open(f"/proc/self/task/{task}/stat").read() for task in tasks]
                return sum(state.rpartition(") ")[2][0] == "R" for state in states)

            x, right = np.arange(300_000), True
            for k in range(1000):
                right &= (lf.add(x, k)[::997] == x[::997] + k).all()
                if k % 100 == 0:
                    time.sleep(0.002)
            while running():
                time.sleep(0.01)
            print(right)
        """
        assert run_sharing(source, LINFUSE_NUM_THREADS="4") == "True\n"

    @linux_only
    @pytest.mark.costly
    def test_a_job_of_two_long_tasks_wakes_a_worker(self, run_sharing):
        source = """
            import time

            def sleeps():
                time.sleep(0.1)
                tasks = set(os.listdir("/proc/self/task")) - others
                texts = [open(f"/proc/self/task/{task}/status").read().split() for task in tasks]
                return [words[words.index("voluntary_ctxt_switches:") + 1] for words in texts]

            x = np.random.default_rng(0).random((2, 60_000))
            others = set(os.listdir("/proc/self/task"))
            for _ in range(2):
                lf.sort(x)
                before = sleeps()
            lf.sort(x)
            print(sleeps() != before)
        """
        assert run_sharing(source, LINFUSE_NUM_THREADS="2") == "True\n"

    @linux_only
    @pytest.mark.costly
    def test_a_forked_child_gets_its_own_pool(self, run_sharing):
        source = """
            import signal, threading

            x, done = np.arange(4_000_000), False
            inherited = lf.negative(x)

            def keep_busy():
                while not done:
                    lf.negative(x)

            threading.Thread(target=keep_busy).start()
            for _ in range(3):
                if not os.fork():
                    signal.alarm(60)
                    right = (lf.negative(x) == inherited).all() and lf.max(x) == x[-1]
                    os._exit(0 if right and thread_count() == 3 else 1)
                print(os.wait()[1], flush=True)
            done = True
        """
        assert run_sharing(source, LINFUSE_NUM_THREADS="3").split() == ["0"] * 3


class TestQuotas:
    @pytest.mark.parametrize(
        ("groups", "files", "expected"),
        [
            ("0::/", {"cpu.max": "150000 100000"}, [1.5]),
            ("0::/", {"cpu.max": "max 100000"}, []),
            ("0::/a/b", {"a/b/cpu.max": "400 100", "a/cpu.max": "200 100"}, [2, 4]),
            ("0::/a", {"other/cpu.max": "100 100"}, []),
            ("0::/seen/from/the/host", {"cpu.max": "50 100"}, [0.5]),
            (
                "5:memory:/m\n4:cpu,cpuacct:/a",
                {"cpu,cpuacct/a/cpu.cfs_quota_us": "300", "cpu,cpuacct/a/cpu.cfs_period_us": "100"},
                [3],
            ),
            *(
                (
                    "4:cpuacct,cpu:/",
                    {f"{top}/cpu.cfs_quota_us": "200", f"{top}/cpu.cfs_period_us": "100"},
                    [2],
                )
                for top in ("cpu,cpuacct", "cpuacct,cpu", "cpu")
            ),
            ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
            ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "100"}, []),
            ("4:cpuset:/", {"cpuset/cpu.max": "100 100"}, []),
            ("0::/", {"cpu.max": "100 0"}, []),
            ("nonsense", {"cpu.max": "a b c"}, []),
        ],
    )
    def test_control_groups(self, tmp_path, groups, files, expected):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (files | {"proc/self/cgroup": groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        assert sorted(threads.cpu_quotas(tmp_path)) == expected

    def test_a_system_without_control_groups(self, tmp_path):
        assert list(threads.cpu_quotas(tmp_path)) == []

    @pytest.mark.parametrize(
        ("quotas", "setting", "expected"),
        [([], "", 8), ([16, 2.5], "", 3), ([0.1], "", 1), ([64], "", 8), ([2], "12", 12)],
    )
    def test_the_number_of_threads(self, monkeypatch, quotas, setting, expected):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
        monkeypatch.setattr(threads, "cpu_quotas", lambda _: quotas)
        monkeypatch.setenv("LINFUSE_NUM_THREADS", setting)
        monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
        assert threads.thread_count() == expected

    @pytest.mark.parametrize(
        ("shared", "own", "expected"),
        [("1", "", 1), ("4,2", "", 4), ("64", "", 8), ("0", "", 8), ("x", "", 8), ("1", "3", 3)],
    )
    def test_openmps_setting_bounds_the_default(self, monkeypatch, shared, own, expected):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
        monkeypatch.setattr(threads, "cpu_quotas", lambda _: [])
        monkeypatch.setenv("OMP_NUM_THREADS", shared)
        monkeypatch.setenv("LINFUSE_NUM_THREADS", own)
        assert threads.thread_count() == expected


@pytest.mark.costly
def test_lowered_code_holds_no_address_and_no_thread_count(run_sharing):
    """Both differ between the two processes, so the same text shows that it has neither."""
    source = """
        table = np.arange(100_000.0)
        f = lf.jit(lambda x, counts: lf.one_hot(lf.bucketize(lf.repeat(x, counts), table), 4))
        f(np.ones(9), np.ones(9, int))
        print(f.lower(np.ones(9), np.ones(9, int)).ir("llvm"))
        sums = lf.jit(lambda x: (lf.sum(x), lf.sum(x, axis=0), x @ x))
        print(sums.lower(np.ones((2, 2))).ir("vector"))
    """
    first, second = (run_sharing(source, PYTHONHASHSEED=n, LINFUSE_NUM_THREADS=n) for n in "17")
    assert "llvm.func @linfuse_main" in first
    assert first == second


class TestEnvironment:
    @pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "²", "99999999999999999999"])
    def test_a_bad_number_of_threads(self, monkeypatch, text):
        monkeypatch.setenv("LINFUSE_NUM_THREADS", text)
        with pytest.raises(ValueError, match=f"LINFUSE_NUM_THREADS.*{re.escape(text)}"):
            threads.thread_count()

    def test_a_finalizer_may_call_while_the_runtime_starts(self):
        source = """
            import faulthandler
            from linfuse.runtime.cpu import native

            def interrupted(count=native.thread_count):
                native.thread_count = count
                print(lf.abs(-2))
                return count()

            faulthandler.dump_traceback_later(30, exit=True)
            native.thread_count = interrupted
            print(lf.negative(1))
        """
        assert run_python(source).split() == ["2", "-1"]

    def test_a_call_reports_a_bad_number_of_threads_and_recovers(self, run_sharing):
        source = """
            try:
                lf.negative(1)
            except ValueError as error:
                print(error)
            del os.environ["LINFUSE_NUM_THREADS"]
            print(lf.negative(1))
        """
        assert re.fullmatch(
            r"LINFUSE_NUM_THREADS .*\n-1\n", run_sharing(source, LINFUSE_NUM_THREADS="many")
        )

    @pytest.mark.parametrize(
        ("name", "text"),
        [
            ("LINFUSE_TARGET", "tpu"),
            ("LINFUSE_CPU", "abacus"),
            ("LINFUSE_CPU", "i386"),
            ("LINFUSE_CPU", 'a" b}'),
        ],
    )
    def test_a_bad_target_or_cpu(self, monkeypatch, name, text):
        f = lf.jit(lambda x: -x)
        with monkeypatch.context() as patch:
            patch.setenv(name, text)
            with pytest.raises(ValueError, match=name):
                f(1)
        assert f(1) == -1

    def test_a_given_target_wins(self, monkeypatch):
        monkeypatch.setenv("LINFUSE_TARGET", "tpu")
        assert lf.jit(lambda x: -x, target="cpu")(1) == -1

    @pytest.mark.parametrize(
        ("level", "expected"),
        [("", r"\A\Z"), ("1", r"\Alinfuse: compiled .*float64\[3\].*\n\Z"), ("2", "llvm.func")],
    )
    def test_debug_output(self, monkeypatch, capfd, level, expected):
        monkeypatch.setenv("LINFUSE_DEBUG", level)
        assert_array_equal(lf.jit(lambda x: -x)(np.ones(3)), -1)
        printed = capfd.readouterr()
        assert not printed.out
        assert re.search(expected, printed.err)
