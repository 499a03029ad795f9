"""What the locations of operations say: lines of source, and which kernel they belong to.

    loc("model.py":12:0)                              a line
    loc("linfuse.site3")                              the line that a trace has numbered 3
    loc("kernel0_sum"(fused["model.py":12:0, ...]))   a part of a kernel, which has these lines
    loc("linfuse.any"(fused[...]))                    code that runs for any of these lines

A trace is compiled with numbers in place of its lines, so its code stays valid when they move.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeAlias

from mlir import ir

from linfuse.dialect.support.callers import Line

Site: TypeAlias = Line | int
"""A line, or its number in a trace."""

_ANY = "linfuse.any"
_NUMBERED = re.compile(r"linfuse\.site([0-9]{1,9})")
_KERNEL = re.compile(r"kernel[0-9]{1,9}_[a-z0-9_]{1,40}")


def location_of(site: Site) -> ir.Location:
    if isinstance(site, int):
        return ir.Location.name(f"linfuse.site{site}")
    return ir.Location.file(site.path.encode(errors="backslashreplace").decode(), site.number, 0)


def fused(locations: Iterable[ir.Location]) -> ir.Location:
    """One location for several. An error names the first."""
    return ir.Location.fused(list(locations))


def any_of(locations: Iterable[ir.Location]) -> ir.Location:
    """For code that operations at these locations share. An error names a line for each."""
    firsts = dict.fromkeys(site for each in locations for site in sites_to_name(each))
    return ir.Location.name(_ANY, fused(map(location_of, firsts)) if firsts else None)


def sites_to_name(location: ir.Location) -> list[Site]:
    is_shared = location.is_a_name() and _text(location, "name_str") == _ANY
    return list(islice(sites_in(location), None if is_shared else 1))


def sites_in(location: ir.Location) -> Iterator[Site]:
    """In order, and each once. Of a call that was inlined, the callee's."""
    waiting, seen = [location], set()
    while waiting:
        if (location := waiting.pop()).attr in seen:
            continue
        seen.add(location.attr)
        if location.is_a_file():
            if path := _text(location, "filename"):
                yield Line(path, location.start_line)
        elif location.is_a_fused():
            waiting += reversed(location.locations)
        elif location.is_a_callsite():
            waiting.append(location.callee)
        elif location.is_a_name():
            if numbered := _NUMBERED.fullmatch(_text(location, "name_str")):
                yield int(numbered[1])
            else:
                waiting.append(location.child_loc)


def in_kernel(number: int, operation: str, location: ir.Location) -> ir.Location:
    """The location for all parts of a kernel. `operation` says in a word what that does."""
    return ir.Location.name(f"kernel{number}_{operation}", location)


def kernel_at(location: ir.Location) -> str | None:
    """The name of the kernel that an operation with this location is a part of."""
    parts = location.locations if location.is_a_fused() else [location]
    names = (_text(part, "name_str") for part in parts if part.is_a_name())
    return next(filter(_KERNEL.fullmatch, names), None)


def kernel_number(name: str) -> int:
    return int(name.removeprefix("kernel").partition("_")[0])


def _text(location: ir.Location, field: str) -> str:
    try:
        return str(getattr(location, field))
    except (UnicodeDecodeError, RuntimeError, TypeError):  # MLIR's strings may hold any bytes.
        return ""
