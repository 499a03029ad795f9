"""linfuse leaves the process that imports it alone, and others' use of MLIR and threadpoolctl."""

import os
import subprocess
import sys
import textwrap

import pytest
from processes import STEPS, run_python

KMP = "KMP_DUPLICATE_LIB_OK"


def run_bare(source, **environment):
    """Without the usual prelude, which imports linfuse. Other tests' imports have set KMP."""
    environment |= {name: value for name, value in os.environ.items() if name != KMP}
    command = [sys.executable, "-c", textwrap.dedent(source)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def test_importing_tracing_and_compiling_leave_no_mark(tmp_path):
    source = f"""
        import os, sys
        import numpy as np

        def state():
            return dict(os.environ), list(sys.meta_path), sys.excepthook

        def look(frame, *_):
            if (sys.meta_path, sys.excepthook) != before[1:]:
                changed.append(frame.f_code)

        def traced(x):
            looks.append(state() == before)
            return x * 2

        os.environ["LINFUSE_CACHE_DIR"] = {str(tmp_path)!r}
        before, looks, changed = state(), [], []
        import linfuse as lf

        looks.append(state() == before)
        sys.setprofile(look)
        for _ in ("compiled", "loaded"):
            lf.jit(traced)(np.ones(2))
            looks.append(state() == before)
        sys.setprofile(None)
        print(*looks, len(changed))
    """
    assert run_bare(source) == ["True"] * 5 + ["0"]


@pytest.mark.parametrize(
    ("first", "given", "expected"),
    [
        ("", {}, "None"),
        ("", {KMP: "FALSE"}, "FALSE"),
        ("import threadpoolctl; threadpoolctl.threadpool_info()", {}, "True"),
    ],
    ids=["linfuse first", "the user's own setting", "threadpoolctl first"],
)
@pytest.mark.sampled
def test_threadpoolctl_in_either_order(first, given, expected):
    source = f"""
        {first}
        import os, linfuse as lf, threadpoolctl

        lf.set_num_threads(3)
        pools = threadpoolctl.threadpool_info()
        print(*(pool["num_threads"] for pool in pools if pool["user_api"] == "linfuse"))
        with threadpoolctl.threadpool_limits(1):
            print(lf.get_num_threads())
        print(lf.get_num_threads(), os.environ.get({KMP!r}))
    """
    assert run_bare(source, **given) == ["3", "1", "3", expected]


class TestClassesOfMlirsDialects:
    @pytest.mark.costly
    def test_linfuse_imports_none_and_they_are_there_afterwards(self, tmp_path):
        """One line that looks at an operation in the open would add their import to first calls."""
        source = f"""
            import sys
            from mlir import ir

            def parsed():
                return ir.Module.parse({STEPS!r}, ir.Context())

            def everything(x):
                x[x > 2] += 1
                codes = lf.one_hot(lf.bucketize(x, np.arange(3.0)), 4)
                return codes, x[1:, ::2], x[[0, 1]], x[x > 0], np.cumsum(x), lf.sort(x), x @ x.T

            x = np.ones((3, 4))
            lf.jit(everything).lower(x)
            for target in ("cpu", "cpu", "cuda-sim"):
                f = lf.jit(lambda x: lf.sum(x + 1), target=target)
                f(x), f.lower(x).kernels
            lf.compile({STEPS!r}), lf.compile(parsed())
            print(*(name for name in sys.modules if name.endswith("_ops_gen")))
            print(type(parsed().body.operations[0]).__name__)
        """
        printed = run_python(source, LINFUSE_CACHE_DIR=str(tmp_path))
        assert printed.split() == ["mlir.dialects._builtin_ops_gen", "FuncOp"]

    PRELUDE = """
        import contextlib, signal, sys
        from concurrent.futures import ThreadPoolExecutor
        from mlir import ir
        from linfuse.passes.registry import register
        from linfuse.runtime.private_apis import MLIR_GLOBALS as search

        def show(*_):
            module = ir.Module.parse("%a = arith.constant 1", ir.Context())
            print(type(module.body.operations[0]).__name__)

        def in_a_trace(action):
            lf.jit(lambda x: (x + 1, action())[0]).lower(1)

        def in_a_pass(action):
            def look(frame, event, _):
                if event == "call" and frame.f_code.co_name == "upstream":
                    sys.setprofile(None)
                    action()

            sys.setprofile(look)
            lf.jit(lambda x: -x).lower(1).ir("fused")

        def signalled(handler):
            signal.signal(signal.SIGUSR1, handler)
            in_a_pass(lambda: signal.raise_signal(signal.SIGUSR1))

        pool = ThreadPoolExecutor(1)
    """

    @pytest.mark.parametrize(
        "source",
        [
            "in_a_trace(show)",
            "in_a_trace(lambda: pool.submit(show).result())",
            "register(show); lf.passes.run(ir.Module.parse('', ir.Context()), 'show')",
            "pool.submit(int); in_a_pass(lambda: pool.submit(show).result())",
            "from mlir.dialects import arith; signalled(show)",
            "with contextlib.suppress(KeyboardInterrupt): signalled(signal.default_int_handler)\n"
            "show()",
        ],
        ids=["trace", "new thread", "user's pass", "other thread", "handler", "after Ctrl-C"],
    )
    @pytest.mark.sampled
    def test_a_user_gets_them(self, source):
        """Each has its own process, as the search stays on once a dialect is imported."""
        assert run_python(textwrap.dedent(self.PRELUDE) + source) == "ConstantOp\n"

    def test_a_package_that_is_added_during_a_pass_stays(self):
        source = """
        signalled(lambda *_: search.append_dialect_search_prefix("mine"))
        print(*search.dialect_search_modules)
        """
        assert run_python(self.PRELUDE + source) == "mlir.dialects mine\n"
