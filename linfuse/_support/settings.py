"""The environment variables that the front doors read."""

import os
import re
import sys

from linfuse.passes.pipelines import TARGETS
from linfuse.runtime.dispatch.patterns import Pattern


def target_named(target: object) -> str:
    """`target`, or for None the one in LINFUSE_TARGET."""
    source = "target"
    if target is None:
        source, target = "LINFUSE_TARGET", os.environ.get("LINFUSE_TARGET") or "cpu"
    if not isinstance(target, str) or target not in TARGETS:
        raise ValueError(
            f"{source} must be one of {', '.join(map(repr, TARGETS))}, got {target!r:.60}"
        )
    return target


def require_cpu_target(pattern: Pattern) -> None:
    """Makes `pattern` match only while LINFUSE_TARGET means the CPU."""
    pattern.variable(b"LINFUSE_TARGET", b"cpu")


def debug_level() -> int:
    """LINFUSE_DEBUG: 1 reports each compilation, 2 adds the IR of each stage, 3 of each pass."""
    text = os.environ.get("LINFUSE_DEBUG", "").strip() or "0"
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else 1


def report(text: str) -> None:
    print(f"linfuse: {text}", file=sys.stderr)
