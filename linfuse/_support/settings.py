"""The environment variables that the front doors read."""

import os
import re
import sys

from linfuse.passes.pipelines import PIPELINES
from linfuse.runtime.dispatch.patterns import Pattern, UnmatchableError


def target_named(target: object) -> str:
    """`target`, or for None the one in LINFUSE_TARGET."""
    source = "target"
    if target is None:
        source, target = "LINFUSE_TARGET", os.environ.get("LINFUSE_TARGET") or "cpu"
    if not isinstance(target, str) or target not in PIPELINES:
        raise ValueError(
            f"{source} must be one of {', '.join(map(repr, PIPELINES))}, got {target!r:.60}"
        )
    return target


def require_cpu_target(pattern: Pattern) -> None:
    """Makes `pattern` match only while LINFUSE_TARGET stays as it is, and means the CPU."""
    # The dict behind os.environ, in which a lookup runs no Python code.
    environ, key = os.environ, b"LINFUSE_TARGET"
    variables = getattr(environ, "_data", None)
    if type(variables) is not dict or (value := variables.get(key)) not in (None, b"", b"cpu"):
        raise UnmatchableError
    pattern.entry(vars(os), "environ")
    pattern.same(environ)
    pattern.entry(variables, key)
    pattern.static(NotImplemented if value is None else value)


def debug_level() -> int:
    """LINFUSE_DEBUG: 1 reports each compilation, 2 adds the IR of each stage, 3 of each pass."""
    text = os.environ.get("LINFUSE_DEBUG", "").strip() or "0"
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else 1


def report(text: str) -> None:
    print(f"linfuse: {text}", file=sys.stderr)
