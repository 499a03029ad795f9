"""What a long-running service needs: threads, processes, a clean exit, and a thread count."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from processes import PRELUDE, STEPS, linux_only, run_python

import linfuse as lf
from linfuse.runtime.cpu.native import native
from linfuse.runtime.cpu.threads import single_threaded

X = np.arange(5.0)
NEGATE = """
func.func @main(%x: tensor<?xf64>) -> tensor<?xf64> {
  %y = arith.negf %x : tensor<?xf64>
  return %y : tensor<?xf64>
}"""


@pytest.fixture(autouse=True)
def keep_the_count():
    before = lf.get_num_threads()
    yield
    lf.set_num_threads(before)


def in_daemons(*functions):
    """A deadlock then fails the test, and does not hang it."""
    results = {}
    threads = [
        threading.Thread(target=lambda f=f: results.update({f: f()}), daemon=True)
        for f in functions
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(120)
    return [results[f] for f in functions]


class TestThreads:
    def test_all_kinds_of_work_at_once(self, request):
        inner, large = lf.jit(lambda x: x * 2), np.ones(300_000)
        shared = lf.jit(lambda x, k: inner(x) + k, static_argnames="k")
        kinds = [
            lambda k: shared(X, k) - k == 2 * X,
            lambda k: shared(X, k) - k == 2 * X,
            lambda k: lf.jit(lambda x: inner(x) + lf.add(X, k))(X) == 3 * X + k,
            lambda k: lf.compile(NEGATE)(X) == -X,
            lambda k: lf.jit(lambda x: x - k, target="cuda-sim")(X) == X - k,
            lambda k: "llvm.func" in inner.lower(X).ir("llvm"),
            lambda k: [inner(large)[-1] == 2 and lf.add(large, k)[0] == k + 1 for _ in range(50)],
        ]
        rounds = range(15 if request.config.getoption("full") else 1)
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-4)
        try:
            work = (lambda kind=kind: np.all([kind(k) for k in rounds]) for kind in kinds)
            assert all(in_daemons(*work))
        finally:
            sys.setswitchinterval(interval)
        assert shared.cache_info().compiles == len(rounds)

    def test_a_traced_function_may_wait_for_a_thread_that_calls_it(self):
        """As it does when it imports a module that another thread is importing."""

        @lf.jit
        def f(x):
            return x + (in_daemons(lambda: f(1))[0] if x.ndim else 1)

        assert_array_equal(f(X), X + 2)


@linux_only
class TestProcesses:
    @pytest.mark.costly
    def test_forks_while_threads_start_compile_and_run(self, request, tmp_path):
        source = f"""
            import faulthandler, signal, sys, threading, time
            faulthandler.dump_traceback_later(100, exit=True)
            x, done, importing = np.ones(1_000_000), False, threading.Event()

            class Slow:
                def find_spec(self, name, *rest):
                    if name == "mlir.dialects._arith_ops_gen" and not importing.is_set():
                        importing.set()
                        time.sleep(0.1)

            def compile():
                for k in range(10**6):
                    if done:
                        return
                    lf.jit(lambda x: x + k, target="cuda-sim" if k % 2 else "cpu")(1)

            def run():
                importing.wait()
                while not done:
                    lf.cumulative_sum(x)

            sys.meta_path.insert(0, Slow())
            for work in (compile, run):
                threading.Thread(target=work).start()
            importing.wait()
            for k in range({20 if request.config.getoption("full") else 2}):
                if not os.fork():
                    signal.alarm(60)
                    os._exit(int(lf.jit(lambda x: x - k)(x)[-1] != 1 - k))
                time.sleep(0.03)
            done = True
            print({{os.wait()[1] for _ in range(k + 1)}})
        """
        assert run_python(source, LINFUSE_CACHE_DIR=str(tmp_path)) == "{0}\n"

    @pytest.mark.costly
    def test_a_child_of_another_thread_answers_signals(self, run_sharing):
        source = """
            import signal, threading

            def fork():
                if not os.fork():
                    signal.signal(signal.SIGALRM, lambda *_: os._exit(7))
                    signal.setitimer(signal.ITIMER_REAL, 0.1)
                    signal.setitimer(signal.ITIMER_PROF, 20)
                    steps(np.int64(10**10), np.ones(2))

            steps = lf.compile(os.environ["STEPS"])
            thread = threading.Thread(target=fork)
            thread.start()
            thread.join()
            print(os.waitstatus_to_exitcode(os.wait()[1]))
        """
        assert run_sharing(source, STEPS=STEPS) == "7\n"

    @pytest.mark.parametrize("method", ["spawn", "forkserver"])
    @pytest.mark.sampled
    def test_fresh_workers(self, method):
        x = np.arange(1_000_000)
        lf.negative(x)
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            assert_array_equal(pool.submit(lf.negative, x).result(120), -x)


class TestExit:
    @staticmethod
    def run(source):
        """Nothing may be printed as an error either."""
        process = subprocess.run(
            [sys.executable, "-c", PRELUDE + source], capture_output=True, text=True, timeout=120
        )
        assert (process.returncode, process.stderr) == (0, "")
        return process.stdout.split()

    @pytest.mark.costly
    def test_with_daemons_in_kernels_a_trace_and_a_compilation(self):
        source = """if True:
            import atexit, gc, threading, time
            from mlir import ir
            from linfuse.passes import driver

            x, arrived, go = np.ones(1_000_000), threading.Semaphore(0), threading.Event()
            lf.set_num_threads(3)
            negate = lf.jit(lambda x: -x)
            negate(x)

            def spin(*_):
                arrived.release()
                while True:
                    time.sleep(0.001)

            def run():
                arrived.release()
                while True:
                    negate(x)

            def in_a_pass():
                arrived.release()
                go.wait()
                module = ir.Module.parse("", ir.Context())
                driver.run_passes(module.operation, "cse", after=spin)

            def start(*works):
                for work in works:
                    threading.Thread(target=work, daemon=True).start()
                    arrived.acquire()

            class Late:
                def __del__(self):
                    time.sleep(0.05)  # Python ends the daemons now.
                    os.write(1, b"%d %d " % (negate(x)[0], lf.jit(lambda x: x * 7)(x)[0]))

            def leave_garbage():
                gc.set_threshold(10**9)
                late = Late()
                late.cycle = late

            start(run, run, lambda: lf.jit(spin)(x), in_a_pass)
            atexit.register(leave_garbage)
            atexit.register(lambda: go.set() or arrived.acquire())
            atexit.register(lambda: os.write(1, b"%d " % lf.jit(lambda x: x * 5)(x)[0]))
        """
        assert self.run(source) == ["5", "-1", "7"]


class TestCount:
    @linux_only
    @pytest.mark.costly
    def test_it_grows_shrinks_survives_a_fork_and_idles(self, run_sharing):
        source = """
            import time

            def times():
                "How long each worker has run, in nanoseconds."
                tasks = set(os.listdir("/proc/self/task")) - others
                while any(") R" in open(f"/proc/self/task/{task}/stat").read() for task in tasks):
                    time.sleep(0.01)
                return {task: open(f"/proc/self/task/{task}/schedstat").read() for task in tasks}

            x, others = np.zeros(2_000_000, np.float32), set(os.listdir("/proc/self/task"))
            print(lf.get_num_threads())
            for count in (2, 4):
                lf.set_num_threads(count)
                lf.exp(x)
                print(len(times()))
            lf.set_num_threads(1)
            time.sleep(0.1)
            before = times()
            lf.exp(x)
            time.sleep(0.1)
            print(times() == before)
            lf.set_num_threads(3)
            print(lf.exp(x).min(), flush=True)
            if not os.fork():
                print(lf.get_num_threads(), lf.exp(x).min(), thread_count(), flush=True)
                os._exit(0)
            os.wait()
        """
        printed = run_sharing(source, LINFUSE_NUM_THREADS="7")
        assert printed.split() == ["7", "1", "3", "True", "1.0", "3", "1.0", "3"]

    def test_it_may_change_during_calls(self):
        x = np.arange(400_000)

        def call(k):
            lf.set_num_threads(k % 5 + 1)
            return (lf.add(x, k)[::997] == x[::997] + k).all()

        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(call, range(300)))

    def test_the_fit_follows_it_and_a_dask_task_does_not_change_it(self):
        lf.set_num_threads(np.int8(5))
        assert native().threads == 5
        with single_threaded():
            assert (native().threads, lf.get_num_threads()) == (1, 5)

    @pytest.mark.parametrize("n", [0, -1, 1025, 2**70, 2.0, "2", None, True])
    def test_a_bad_one(self, n):
        before = lf.get_num_threads()
        with pytest.raises(ValueError if type(n) is int else TypeError, match=r"n must .* 1024"):
            lf.set_num_threads(n)
        assert lf.get_num_threads() == before

    @pytest.mark.parametrize("api", [None, "linfuse"])
    def test_threadpoolctl(self, api):
        lf.set_num_threads(3)
        [info] = [x for x in threadpoolctl.threadpool_info() if x["user_api"] == "linfuse"]
        assert (info["num_threads"], info["version"]) == (3, lf.__version__)
        with threadpoolctl.threadpool_limits(1, api):
            assert native().threads == 1
        with threadpoolctl.threadpool_limits(1, "blas"):
            assert native().threads == 3
        with threadpoolctl.threadpool_limits(10**6, "linfuse"):
            assert lf.get_num_threads() == 1024
