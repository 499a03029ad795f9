"""`Profile`, which says where the time of one call went, and prints as a table."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

_HEADINGS = "kernel", "calls", "time", "share", "read", "written", "GB/s", "lines"


@dataclass(frozen=True)
class KernelProfile:
    """One row of a profile. Its numbers are sums over all the kernel's `calls`."""

    name: str
    calls: int
    seconds: float
    share: float
    """Of the profile's `seconds`, from 0 to 1."""
    bytes_read: int
    bytes_written: int
    lines: tuple[str, ...]
    """All that went into it, such as "model.py:12"."""

    @property
    def gigabytes_per_second(self) -> float:
        return (self.bytes_read + self.bytes_written) / self.seconds / 1e9 if self.seconds else 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """What `profile` gives, of a jitted function or of the result of `compile`."""

    result: Any
    """What the call has returned."""
    seconds: float
    """All the time in compiled code, with that for allocations and checks."""
    kernels: tuple[KernelProfile, ...]
    """One for each of `.kernels`, in that order."""
    others: tuple[KernelProfile, ...]
    """The loops that `.kernels` leaves out, such as copies and checks."""

    def __repr__(self) -> str:
        total = "total", "", _time(self.seconds), *[""] * 5
        rows = [_HEADINGS, *map(_cells, self.kernels + self.others), total]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), lines]).rstrip()
            for name, *numbers, lines in rows
        )


def _cells(row: KernelProfile) -> tuple[str, ...]:
    return (
        row.name,
        str(row.calls),
        _time(row.seconds),
        f"{row.share:.0%}",
        _size(row.bytes_read),
        _size(row.bytes_written),
        f"{row.gigabytes_per_second:.1f}",
        _joined(row.lines),
    )


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:.3f} ms"


def _size(count: int) -> str:
    units = ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"))
    return next((f"{count / n:.1f} {unit}" for n, unit in units if count >= n), f"{count} B")


def _joined(lines: tuple[str, ...]) -> str:
    """Names each file once, as in "one:12,14 another:3"."""
    split = [(file := line.rstrip("0123456789"), line.removeprefix(file)) for line in lines]
    files = groupby(split, key=lambda each: each[0])
    return " ".join(file + ",".join(number for _, number in same) for file, same in files)
