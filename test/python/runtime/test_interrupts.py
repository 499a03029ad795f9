"""Ctrl-C and other signals: between the kernels of a call, and while tracing or compiling."""

import contextlib
import gc
import inspect
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mlir import ir
from numpy.testing import assert_array_equal
from paths import ROOT
from processes import STEPS, releases_the_gil

import linfuse as lf
from linfuse.dialect.ir import generic_builder
from linfuse.dialect.support import scope
from linfuse.passes.support.lock import compiling

MINUTES = np.int64(10**10)
"""So many steps end only if they are interrupted, for all that a test can tell."""


@contextlib.contextmanager
def signalled(handler, every=0.0):
    """The timer counts the process's own time, so a busy machine changes nothing."""
    usual = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, every)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)


@pytest.fixture(scope="module")
def steps():
    return lf.compile(STEPS, "cpu")


class TestBetweenKernels:
    @pytest.mark.parametrize("size", [2, 1_000_000], ids=["with the GIL", "in the pool"])
    def test_a_call_is_interrupted_and_can_be_made_again(self, steps, size):
        x = np.ones(size)
        references = sys.getrefcount(x)
        for _ in range(2):  # Python serves the first, and the dispatcher the second.
            with signalled(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
                steps(MINUTES, x)
            for _ in range(3):
                assert_array_equal(steps(np.int64(3), x), -x)
        assert sys.getrefcount(x) == references

    def test_on_the_simulator(self):
        steps, x = lf.compile(STEPS, "cuda-sim"), np.ones(20_000)
        steps(np.int64(1), x)
        # Python drops an exception that is raised in a `__del__`, so it may take another signal.
        with signalled(signal.default_int_handler, 0.1), pytest.raises(KeyboardInterrupt):
            steps(MINUTES, x)
        assert_array_equal(steps(np.int64(3), x), -x)

    def test_serial_kernels(self):
        text = """
        func.func @main(%steps: tensor<index>) -> (tensor<f64>, tensor<f64>) {
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %two = arith.constant 2.0 : f64
          %forever = tensor.extract %steps[] : tensor<index>
          %long = arith.constant 40000000 : index
          %a = scf.for %k = %zero to %long step %one iter_args(%y = %two) -> f64 {
            %next = arith.divf %two, %y : f64
            scf.yield %next : f64
          }
          %b = scf.for %k = %zero to %forever step %one iter_args(%y = %a) -> f64 {
            %next = arith.divf %two, %y : f64
            scf.yield %next : f64
          }
          %first = tensor.from_elements %a : tensor<f64>
          %second = tensor.from_elements %b : tensor<f64>
          return %first, %second : tensor<f64>, tensor<f64>
        }"""
        f, out = lf.compile(text, "cpu"), (np.zeros(()), np.zeros(()))
        with signalled(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
            f(MINUTES, out=out)
        assert out[1] == 0

    @pytest.mark.costly
    def test_a_handler_may_call_linfuse_and_let_the_call_go_on(self, steps):
        x, seen = np.ones(300_000), []

        def handler(number, frame):
            if not seen:
                seen.append(frame.f_code.co_name)
                seen.extend([steps(np.int64(1), x * 5)[-1], lf.jit(lambda x: x + 1)(x)[-1]])
                seen.append(out[0])

        count, out = 1, np.empty_like(x)
        while seen[-1:] in ([], [-1]):  # Until a call is long enough for the handler to run in it.
            seen.clear()
            count, out[:] = 4 * count + 1, 0
            assert count < 10**5
            with signalled(handler):
                steps(np.int64(count), x, out=out)
            assert_array_equal(out, -x)
        assert seen[1:3] == [-5, 2]

    def test_the_gil_is_not_taken_back_after_each_kernel(self, steps):
        """Only the main thread ever takes it back, and it runs the handler each time."""
        runs = []
        with signalled(lambda *_: runs.append(1), 0.001):
            start = os.times().elapsed
            steps(np.int64(2_000_000), np.ones(2))
            looks = (os.times().elapsed - start) / 0.05
        assert len(runs) <= looks + 3

    def test_many_short_kernels_let_other_threads_run(self, steps):
        x = np.ones(2)
        for _ in range(3):
            steps(np.int64(1), x)
        assert releases_the_gil(lambda: steps(np.int64(5_000_000), x))


def interrupted_at(place, action):
    """Raises KeyboardInterrupt at a `place` where a signal's handler can run. Gives all places."""
    places = {}

    def profile(frame, event, called):
        code, caller = frame.f_code, frame.f_back
        if event == "c_return" and called.__name__ == "__enter__":
            return  # Only in Python 3.14, where an interrupt just here leaves any lock held.
        if event == "c_return" or (event == "call" and not code.co_flags & inspect.CO_GENERATOR):
            here = code, frame.f_lasti, event
            if code.co_name in ("__enter__", "__exit__"):
                here += caller.f_code, caller.f_lasti
            places[here] = None
            if here == place:
                raise KeyboardInterrupt

    gc.disable()  # The places of finalizers would not come again.
    sys.setprofile(profile)
    try:
        action()
    finally:
        sys.setprofile(None)
        gc.enable()
    return list(places)


def current_context():
    try:
        return ir.Context.current
    except ValueError:
        return None


def is_free():
    lock = compiling()
    return lock.acquire(blocking=False) and not lock.release()


X = np.arange(5.0)


@pytest.mark.parametrize(
    ("action", "share"),
    [
        pytest.param(lambda: lf.jit(lambda x: lf.sum(x + 1)).lower(X), 2, id="tracing"),
        pytest.param(lambda: lf.jit(lambda x: x + 1)(X), 150, id="jit"),
        pytest.param(lambda: lf.compile(STEPS), 250, id="compile"),
    ],
)
@pytest.mark.sampled
def test_an_interrupt_at_any_place_leaves_no_state(action, share, some_of):
    with ThreadPoolExecutor(1) as other:
        assert other.submit(is_free).result()
        action()
        places = interrupted_at(None, action)
        step = share // 25 + 1
        for place in some_of(places[::step], one_in=share // step):
            # The exception stays alive, as it does at a prompt.
            with pytest.raises(KeyboardInterrupt) as raised:
                interrupted_at(place, action)
            assert (current_context(), scope.current(), generic_builder.innermost()) == (
                None,
            ) * 3, place
            assert other.submit(is_free).result(), raised
    assert_array_equal(lf.jit(lambda x: x + 1)(X), X + 1)


@pytest.mark.parametrize("event", ["__enter__", "__exit__"])
def test_the_traceback_of_an_interrupt_may_go_during_a_later_trace(event):
    """It holds each `with` that was entered and never left, and these must not be left then."""

    def action():
        lf.jit(lambda x: x + 1).lower(X)

    def later(x):
        kept.clear()
        gc.collect(1)
        return x + 1

    action()
    expected = str(lf.jit(lambda x: x + 1).lower(X))
    places = [
        place
        for place in interrupted_at(None, action)
        if place[0].co_name == event and place[0].co_filename == contextlib.__file__
    ]
    assert places
    for place in places:
        try:
            interrupted_at(place, action)
        except KeyboardInterrupt as error:
            kept = [error]
        assert str(lf.jit(later).lower(X)) == expected, place


def test_a_handler_may_compile_in_the_middle_of_a_pass():
    results = []

    def profile(*_):
        if not results and generic_builder.innermost() and not scope.current():
            results.append(lf.jit(lambda x: x[1:])(X))

    sys.setprofile(profile)
    try:
        assert lf.jit(lambda x: lf.sum(x * 2))(X) == 20
    finally:
        sys.setprofile(None)
    assert_array_equal(results, [X[1:]])


def test_an_error_while_an_interrupt_is_handled_stays_that_error():
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with pytest.raises(ValueError, match="depth"):
            lf.one_hot([0], -1)


def test_blocks_that_build_ir_can_be_left_after_an_interrupt():
    """`recovering` knows only those of dialect/support/with_blocks.py."""
    allowed = {"dialect/ir/interrupts.py", "dialect/support/with_blocks.py"}
    for path in (path for name in ("dialect", "passes") for path in (ROOT / name).rglob("*.py")):
        if str(path.relative_to(ROOT)) not in allowed:
            assert not re.search(r"contextlib(\.| import .*)contextmanager", path.read_text()), path
