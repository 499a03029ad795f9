"""The report of `linfuse-opt --mlir-timing`, laid out as `mlir-opt`'s."""

import time

_RULE = f"==={'-' * 73}==="


class Timer:
    """Adds up the seconds of what has one name, over the parts of a split file."""

    def __init__(self) -> None:
        self._first = self._last = time.perf_counter()
        self._seconds: dict[str, float] = {}

    def start(self) -> None:
        self._last = time.perf_counter()

    def stop(self, name: str) -> None:
        self._seconds[name] = self._seconds.get(name, 0) + time.perf_counter() - self._last

    def report(self) -> str:
        total = time.perf_counter() - self._first
        rest = total - sum(self._seconds.values())
        rows = [*self._seconds.items(), ("Rest", rest), ("Total", total)]
        return "\n".join(
            [
                *(_RULE, f"{'':25}... Execution time report ...", _RULE),
                f"  Total Execution Time: {total:.4f} seconds\n",
                "  ----Wall Time----  ----Name----",
                *(f"  {part:8.4f} ({100 * part / total:5.1f}%)  {name}" for name, part in rows),
            ]
        )
