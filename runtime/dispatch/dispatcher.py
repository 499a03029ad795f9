"""The table of one function's dispatcher, which dispatch.mlir reads.

Python decides what each call means. After serving one it may add a record, "calls that match this
pattern run that code", and such calls then reach the code without it.
"""

import contextlib
import functools
import struct
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from typing import Any

from linfuse.runtime.cpu.native import native
from linfuse.runtime.cpu.program import HostProgram
from linfuse.runtime.inputs.arrays import Array
from linfuse.runtime.layouts import RECORD, TABLE, Pack

from .patterns import Pattern, UnmatchableError

MAX_RECORDS = 32
"""For each function. Trying that many in vain takes less time than the call does in Python."""

MAX_SLOTS = 256
"""For the arrays of one call. They take 80 bytes each on the stack."""

LONG_SECONDS = 500e-6
"""If a call took this long, those like it release the GIL however small their arguments are. It
is a tenth of the interval at which Python switches threads."""

ALWAYS_DESCRIBED, DESCRIBE_EVERY = 8, 64
"""Of the calls that Python serves with one piece of code, the first few are described, and then
one in so many. That costs several calls' time, which is wasted if no record can serve them."""

# The table relies on the GIL, and a bool is read from the first byte of an integer.
_IS_SUPPORTED = not sysconfig.get_config_var("Py_GIL_DISABLED") and sys.byteorder == "little"


def _packed(words: Sequence[int]) -> bytes:
    return struct.pack(f"{len(words)}q", *words)


def _miss(args: tuple[Any, ...], kwargs: Any) -> Any:
    return NotImplemented


class Callee:
    """The code that a record of the table runs. `launch` is that of a program, for the CPU or not.

    `pack` makes what the call returns of its results. It is None for the only result, `tuple` for
    their tuple, or else a function that takes them all as arguments. The arguments whose numbers
    are in `returned` count as further results. `sites` are the lines that a failed check may name.
    """

    def __init__(
        self,
        launch: Any,
        pack: Callable[..., Any] | None,
        returned: Sequence[int] = (),
        sites: Sequence[str] = (),
    ) -> None:
        self.program: HostProgram = getattr(launch, "__self__", launch)
        self.pack, self.returned, self.sites = pack, returned, sites
        self._served = 0

    def is_worth_describing(self) -> bool:
        """Counts a call that Python serves."""
        self._served += 1
        is_due = self._served <= ALWAYS_DESCRIBED or self._served % DESCRIBE_EVERY == 0
        return is_due and _IS_SUPPORTED and isinstance(self.program, HostProgram)


class Dispatcher:
    """`call(args, kwargs)` gives the result, or NotImplemented if Python must serve the call.

    That is always so while the attribute `name` of `watched` is not None. `args` and `kwargs` may
    be any two objects that the patterns describe.
    """

    def __init__(self, watched: Any = None, name: str = "") -> None:
        self.call: Callable[[tuple[Any, ...], Any], Any] = _miss
        self._records: list[tuple[bytes, Callee, list[Any]]] = []
        name = sys.intern(name)
        words = TABLE.words(
            records=id(self._records), watched=id(watched), name=id(name), hits=0, last_hit=0
        )
        self._table = (bytearray(_packed(words)), self._records, watched, name)

    @property
    def hits(self) -> int:
        return memoryview(self._table[0]).cast("q")[TABLE.position["hits"]]

    def launch(
        self,
        callee: Callee,
        describe: Callable[[], Pattern] | None,
        arrays: Sequence[Array],
        outputs: Sequence[Any] | None,
    ) -> list[Array]:
        """Python's launch of a call. If that succeeds, it may add the record for such calls."""
        program, words = callee.program, None
        if outputs is not None and any(spec.order for spec in program._signature.results):
            describe = None  # A pattern's `out=` is in C order.
        if describe is not None and callee.is_worth_describing():
            # `out=` is not checked yet, and may hold itself.
            with contextlib.suppress(UnmatchableError, RecursionError):
                pattern = describe()
                for array in program._captured:
                    pattern.captured(array)
                for number in program._signature.written:
                    pattern.written(number)
                for slot in (*range(pattern.outputs), *program._signature.written):
                    pattern.one_owner(slot)
                words = pattern.words()
        start = time.perf_counter()
        results = program.launch(arrays, outputs, callee.sites)
        if words is not None and pattern.slots <= MAX_SLOTS:
            self._add_record(callee, pattern, words, time.perf_counter() - start > LONG_SECONDS)
        return results

    def _add_record(
        self, callee: Callee, pattern: Pattern, words: list[int], is_long: bool
    ) -> None:
        program, pack = callee.program, callee.pack
        head = RECORD.words(
            entry=program._entry,
            dtypes=pattern.address(program._dtypes),
            results=len(program._dtypes),
            slots=pattern.slots,
            outs=pattern.outputs,
            pack=Pack.ONLY
            if pack is None
            else Pack.TUPLE
            if pack is tuple
            else pattern.address(pack),
            is_long=is_long,
            explain=pattern.address(functools.partial(program._signature.error, callee.sites)),
            returned=len(callee.returned),
        )
        head += callee.returned
        body = _packed(words)
        others = [
            record
            for record in self._records[:]
            if record[1] is not callee or record[0][8 * len(head) :] != body
        ]
        new = (_packed(head) + body, callee, pattern.kept)
        self._records[:] = [new, *others[: MAX_RECORDS - 1]]
        if self.call is _miss:
            self.call = native().dispatcher(self._table)

    def forget(self, callee: Callee) -> None:
        """A call that is under way keeps its record, and so its code."""
        self._records[:] = [record for record in self._records[:] if record[1] is not callee]
