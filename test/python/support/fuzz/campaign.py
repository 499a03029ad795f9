"""Has Hypothesis draw programs and shrink a failure. Each runs in a child, which may crash."""

import collections
import contextlib
import ctypes
import faulthandler
import gc
import json
import os
import signal
import tempfile
import time
import traceback
from dataclasses import dataclass

import numpy as np
from fixed_examples import ignore_constants_in_source
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings

import linfuse as lf

from . import watchdog
from .drawing import cases
from .effects import Effects
from .everyday import Everyday
from .handwritten import Handwritten
from .inputs import constant
from .lockstep import Lockstep
from .traced import Traced
from .trials import Subject, other_sizes

GENERATORS = {
    "traced": (Traced, Subject),
    "everyday": (Everyday, Subject),
    "handwritten": (Handwritten, Subject),
    "effects": (Effects, Lockstep),
}
"""What draws a program, and what checks it."""

_SETTINGS = settings(
    max_examples=200,  # The first few are the smallest, so more is more varied.
    deadline=None,
    database=None,
    derandomize=False,
    phases=[Phase.generate, Phase.shrink],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
    verbosity=Verbosity.quiet,
)

_M_PERTURB = -6


@dataclass(eq=False)
class Failure(Exception):
    source: str
    checker: type
    backend: str
    trials: list[tuple]
    """The sizes of each, up to the one that has failed."""
    message: str

    def script(self):
        ir = ", IR" if self.source.startswith("IR") else ""
        comment = "".join(f"# {line}\n" for line in self.message.strip().splitlines()[-12:])
        checks = [f"subject.check({sizes}, seed={k})\n" for k, sizes in enumerate(self.trials)]
        module, name = self.checker.__module__, self.checker.__name__
        return (
            f"{comment}#\n# Run this with the project's test/python/support on PYTHONPATH.\n"
            "import numpy as np\n"
            "from fuzz.inputs import constant\n"
            f"from {module} import {name}\n"
            f"\n{self.source}\n\n"
            f"subject = {name}(program, {self.backend!r}{ir})\n"
            f"{''.join(checks if self.checker.remembers_trials else checks[-1:])}"
        )


def _run_trials(case, checker, backend, trials, log):
    """Writes "." before each trial, "+" after one that was compared, and last a line of counts."""
    if hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_PERTURB, 0x5A)  # Memory that was never written then holds no zeros.
    defined = {"np": np, "constant": constant}
    exec(case.source, defined)
    subject = checker(defined["program"], backend, *([defined["IR"]] if "IR" in defined else []))
    for number, sizes in enumerate(trials):
        if subject.is_spent:
            break
        os.write(log, b".")
        if subject.check(sizes, number):
            os.write(log, b"+")
    os.write(log, f"\n{json.dumps(subject.calls)}".encode())


def run(case, checker, backend, shapes, prepare):
    """Gives the number of trials that were compared and the `calls`, or raises a Failure."""
    trials = checker.arranged([case.sizes, *other_sizes(case, shapes - 1, backend)])
    with tempfile.TemporaryFile() as log, tempfile.TemporaryFile() as errors:
        if not (child := os.fork()):
            try:
                os.dup2(errors.fileno(), 2)
                faulthandler.disable()
                watchdog.start()
                prepare()
                _run_trials(case, checker, backend, trials, log.fileno())
                os._exit(0)
            except BaseException as error:
                os.write(2, "".join(traceback.format_exception_only(error)).encode())
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        progress, said = (os.pread(file.fileno(), 1 << 16, 0) for file in (log, errors))
    if not status:
        return progress.count(b"+"), json.loads(progress.partition(b"\n")[2])
    message = said.decode(errors="replace")
    if status < 0:
        message += f"\nThe process ended with {signal.Signals(-status).name}."
    raise Failure(case.source, checker, backend, trials[: max(progress.count(b"."), 1)], message)


class Campaign:
    """`prepare` is called in each child first."""

    def __init__(self, backends, shapes=30, per_program=2, prepare=lambda: None):
        self._backends, self._shapes, self._prepare = backends, shapes, prepare
        self._per_program = min(per_program, len(backends))
        self._sources = set()
        self.programs, self.trials = collections.Counter(), collections.Counter()
        """By generator. A trial is one program at one shape, on however many backends."""
        self.runs = collections.Counter()
        """Trials by backend."""
        self.calls = collections.Counter()
        """Of programs with effects: how many were compared, and how many rightly refused."""
        for target in ("cpu", "cuda-sim"):  # What is loaded now, no child need load.
            lf.jit(lambda x: lf.sum(lf.exp(x)), target=target)(np.ones(2))
        ignore_constants_in_source()
        # A child's garbage collector would visit each object, and so copy the page that holds it.
        gc.freeze()

    def _run(self, generator, case, backend):
        return run(case, GENERATORS[generator][1], backend, self._shapes, self._prepare)

    def _try(self, generator, case):
        self._sources.add(case.source)
        turn = self.programs.total() * self._per_program
        chosen = [
            self._backends[(turn + k) % len(self._backends)] for k in range(self._per_program)
        ]
        counts = {}
        for backend in chosen:
            counts[backend], calls = self._run(generator, case, backend)
            self.calls.update(calls)
        self.programs[generator] += 1
        self.trials[generator] += max(counts.values())
        self.runs.update(counts)

    def batch(self, generator, number, has_ended, shrink_seconds):
        """Tries programs until `has_ended()`. Gives the smallest failure that is found, or None."""
        outcomes, failures, deadline = {}, [], None

        def is_new(case):
            """Most examples are variations of the one before, and not worth a compilation."""
            return case.source not in self._sources and all(case.sizes != x.sizes for x in outcomes)

        def outcome_of(case):
            try:
                if failures:
                    self._run(generator, case, failures[0].backend)
                elif is_new(case):
                    self._try(generator, case)
            except Failure as failure:
                failures.append(failure)
                return failure

        @seed(number)
        @_SETTINGS
        @given(cases(GENERATORS[generator][0]))
        def holds(case):
            nonlocal deadline
            if has_ended() if deadline is None else time.monotonic() > deadline:
                raise _Ended
            if case not in outcomes:
                outcomes[case] = outcome_of(case)
            if outcomes[case]:
                deadline = deadline or time.monotonic() + shrink_seconds
                raise outcomes[case]

        with contextlib.suppress(_Ended, Failure):
            holds()
        return min(reversed(failures), key=lambda failure: len(failure.source), default=None)


class _Ended(BaseException):
    """Hypothesis takes it for no failure, and lets it through."""
