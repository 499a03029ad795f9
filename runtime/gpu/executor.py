"""Runs a launch plan through a driver. docs/compiler/runtime.md defines the plan."""

import ctypes
import math
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .arithmetic import function_for, signed
from .driver import Buffer, Driver

PLAN_VERSION = 1

_WORD = (1 << 64) - 1
_STATUS_WORDS = 4
"""How many threads have failed a check, and the first one's failure with its two integers."""

MAX_REPLAYS = 64
"""For how many layouts of its arguments a plan remembers its steps. It only bounds the memory."""

Step = dict[str, Any]
Provide = Callable[[int, tuple[int, ...]], int | None]
"""Given a result's number and shape, the address to write it to, or None for a new buffer."""


class View(NamedTuple):
    """An argument on the device. The strides are in elements."""

    address: int
    shape: Sequence[int]
    strides: Sequence[int]


class CheckFailed(Exception):
    """Its arguments are the failure's number, from 1, and the two integers for its message."""


class Launch(NamedTuple):
    kernel: str
    seconds: float
    elements: list[int]
    """For each parameter that is an argument's or an allocation's buffer, its length."""


@dataclass
class Timings:
    """Of the last run. While this is in `TIMINGS`, a run waits for each kernel."""

    seconds: float = 0.0
    launches: list[Launch] = field(default_factory=list)
    elements: dict[int, int] = field(default_factory=dict)
    """The length of the buffer at each address."""


TIMINGS = ContextVar[Timings | None]("timings", default=None)


class _Call:
    """The state of one run."""

    def __init__(self, registers: list[int], provide: Provide | None) -> None:
        self.registers, self.provide = registers, provide
        self.status = 0
        self.may_have_failed = False
        self.timings = TIMINGS.get()
        self.effects: list[Action] | None = []
        """The steps so far that were more than arithmetic on sizes. None once there was a loop,
        or a value from the device."""


Action = Callable[[_Call], None]


class Executor:
    """A plan and its code, loaded on one device. Make and run it within the driver's `in_use`.

    Most steps of a plan are arithmetic on sizes. So a run with the sizes and strides of an earlier
    one starts from that one's registers, and repeats only the other steps.
    """

    def __init__(self, plan: dict[str, Any], code: Any, driver: Driver) -> None:
        if (version := plan.get("version")) != PLAN_VERSION:
            raise ValueError(f"the plan must have version {PLAN_VERSION}, got {version!r}")
        self._plan, self.kernels = plan, dict[str, Any]()
        if plan["kernels"]:
            module, self.kernels = driver.load(code, plan["kernels"])
            weakref.finalize(self, driver.unload, module).atexit = False
        self._registers: list[int] = list(plan["registers"])
        for constant in plan["constants"]:
            if data := bytearray.fromhex(constant["hex"]):
                buffer = self._registers[constant["buffer"]] = driver.allocate(len(data))
                driver.upload(buffer, ctypes.addressof(ctypes.c_char.from_buffer(data)), len(data))
        self._steps = _Steps(driver, self.kernels)
        self._run = self._steps.sequence(plan["steps"])
        self._replays: dict[Hashable, tuple[list[int], Action]] = {}

    def run(
        self, arguments: Sequence[View], provide: Provide | None = None
    ) -> list[tuple[int, tuple[int, ...]]]:
        """The buffer and the shape of each result. An empty one has the address 0."""
        layouts = tuple([(*view.shape, *view.strides) for view in arguments])
        initial, steps = self._replays.get(layouts) or (self._with_sizes(layouts), self._run)
        call = _Call(initial.copy(), provide)
        registers = call.registers
        for places, view in zip(self._plan["arguments"], arguments, strict=True):
            registers[places["buffer"]] = view.address
        try:
            try:
                if call.timings is None:
                    steps(call)
                else:
                    self._time(call, call.timings, arguments, steps)
            finally:  # A kernel's failure came before whatever the host has met since.
                self._steps.settle(call)
            self._steps.spare_status = call.status
            if steps is self._run and call.effects is not None:
                self._remember(layouts, registers, call.effects)
            return [
                (registers[result["buffer"]], _shape(registers, result["sizes"]))
                for result in self._plan["results"]
            ]
        finally:
            registers.clear()  # A traceback must not hold device memory.

    def _with_sizes(self, layouts: Sequence[Sequence[int]]) -> list[int]:
        registers = self._registers.copy()
        for places, numbers in zip(self._plan["arguments"], layouts, strict=True):
            for register, number in zip(places["sizes"] + places["strides"], numbers, strict=True):
                registers[register] = number & _WORD
        return registers

    def _remember(self, layouts: Hashable, registers: list[int], effects: list[Action]) -> None:
        if len(self._replays) == MAX_REPLAYS:
            del self._replays[next(iter(self._replays))]
        pairs = zip(self._registers, registers, strict=True)
        sizes = [first if type(last) is Buffer else last for first, last in pairs]
        self._replays[layouts] = sizes, _in_turn(effects)

    def _time(
        self, call: _Call, timings: Timings, arguments: Sequence[View], steps: Action
    ) -> None:
        timings.launches = []
        timings.elements = {int(view.address): math.prod(view.shape) for view in arguments}
        timings.seconds = self._steps.seconds_of(lambda: steps(call))


def _shape(registers: list[int], sizes: Sequence[int]) -> tuple[int, ...]:
    """A negative size counts as 0."""
    return tuple([0 if registers[size] >> 63 else registers[size] for size in sizes])


def _in_turn(actions: Sequence[Action]) -> Action:
    def run(call: _Call) -> None:
        for action in actions:
            action(call)

    return run


class _Steps:
    """Makes each step a function once, so that a run spends no time on reading the plan."""

    def __init__(self, driver: Driver, kernels: dict[str, Any]) -> None:
        self._driver, self._kernels = driver, kernels
        self.spare_status = 0
        """That of the last run, if it ended well. It still holds zeros."""

    def sequence(self, steps: Sequence[Step]) -> Action:
        return _in_turn(list(map(self._action, steps)))

    def _action(self, step: Step) -> Action:
        action: Action = getattr(self, f"_{step['do']}", self._compute)(step)

        def noted(call: _Call) -> None:
            action(call)
            if call.effects is not None:
                call.effects.append(action)

        def unrepeatable(call: _Call) -> None:
            call.effects = None
            action(call)

        if step["do"] in ("read", "while"):
            return unrepeatable
        return noted if step["do"] in ("allocate", "drop", "launch", "move", "status") else action

    def settle(self, call: _Call) -> None:
        """Raises the failure of a kernel, if any has had one."""
        if call.may_have_failed:
            call.may_have_failed, words = False, (ctypes.c_int64 * _STATUS_WORDS)()
            self._driver.download(ctypes.addressof(words), call.status, ctypes.sizeof(words))
            failed_threads, *failure = words
            if failed_threads:
                raise CheckFailed(*failure) from None

    def seconds_of(self, work: Callable[[], None]) -> float:
        """Leaving `in_use` waits for the device: first for what came before, then for the work."""
        with self._driver.in_use():
            pass
        start = time.perf_counter()
        with self._driver.in_use():
            work()
        return time.perf_counter() - start

    def _compute(self, step: Step) -> Action:
        function, to, operands = function_for(step["do"], step["bits"]), step["to"], step["of"]
        mask = (1 << step["result_bits"]) - 1

        def run(call: _Call) -> None:
            registers = call.registers
            registers[to] = function(*[registers[operand] for operand in operands]) & mask

        return run

    def _move(self, step: Step) -> Action:
        def run(call: _Call) -> None:
            values = [call.registers[source] for source in step["of"]]
            for target, value in zip(step["to"], values, strict=True):
                call.registers[target] = value

        return run

    def _if(self, step: Step) -> Action:
        [condition], then, otherwise = step["of"], *map(self.sequence, (step["then"], step["else"]))
        return lambda call: (then if call.registers[condition] else otherwise)(call)

    def _while(self, step: Step) -> Action:
        [condition], test, body = step["of"], *map(self.sequence, (step["test"], step["body"]))

        def run(call: _Call) -> None:
            test(call)
            while call.registers[condition]:
                body(call)
                test(call)

        return run

    def _check(self, step: Step) -> Action:
        ok, *details = step["of"]

        def run(call: _Call) -> None:
            if not call.registers[ok]:
                raise CheckFailed(step["failure"], *(signed(call.registers[k]) for k in details))

        return run

    def _allocate(self, step: Step) -> Action:
        def run(call: _Call) -> None:
            shape, address = _shape(call.registers, step["of"]), None
            if call.provide and "result" in step:
                address = call.provide(step["result"], shape)
            if address is None:
                length = math.prod(shape) * step["bytes"]
                try:
                    address = self._driver.allocate(length) if length else 0
                except MemoryError:
                    if "failure" not in step:
                        raise
                    raise CheckFailed(step["failure"], length, 0) from None
            call.registers[step["to"]] = address
            if call.timings is not None:
                call.timings.elements[int(address)] = math.prod(shape)

        return run

    def _drop(self, step: Step) -> Action:
        def run(call: _Call) -> None:
            for register in step["of"]:
                call.registers[register] = 0

        return run

    def _status(self, step: Step) -> Action:
        def run(call: _Call) -> None:
            call.status, self.spare_status = self.spare_status, 0
            if not call.status:
                call.status = self._driver.allocate(8 * _STATUS_WORDS)
                self._driver.zero(call.status, 8 * _STATUS_WORDS)
            call.registers[step["to"]] = call.status

        return run

    def _launch(self, step: Step) -> Action:
        kernel, places = self._kernels[step["kernel"]], step["grid"] + step["block"] + step["of"]

        def run(call: _Call) -> None:
            registers = call.registers
            values = [registers[place] for place in places]
            launch = kernel, values[:3], values[3:6], values[6:]
            if (timings := call.timings) is None:
                self._driver.launch(*launch)
            else:
                seconds = self.seconds_of(lambda: self._driver.launch(*launch))
                elements = [timings.elements.get(value, 0) for value in values[6:]]
                timings.launches.append(Launch(step["kernel"], seconds, elements))
            call.may_have_failed |= step["may_fail"]

        return run

    def _read(self, step: Step) -> Action:
        def run(call: _Call) -> None:
            self.settle(call)
            word, [buffer] = ctypes.c_uint64(), step["of"]
            self._driver.download(ctypes.addressof(word), call.registers[buffer], step["bytes"])
            call.registers[step["to"]] = word.value

        return run
