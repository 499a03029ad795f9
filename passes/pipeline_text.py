"""Reads the text of a pipeline, which has MLIR's syntax: `fuse, func.func(cse), mine{factor=2}`."""

import re
from itertools import accumulate
from typing import Any

from .input.module_limits import MAX_DEPTH

_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_OPTION = re.compile(rf"([^\s=]*)=(?:({_QUOTED}|\{{[^{{}}]*\}})(?!\S)|(\S*))|(\S+)")
"""A name with a value that is enclosed, or with a bare one, or a name alone."""

_WANTED = {"int": "a whole number", "float": "a number", "bool": "true or false"}


def split(text: str) -> list[str]:
    """Splits at the commas outside brackets and quotes, and opens `builtin.module(...)`."""
    # MLIR's parser of pipelines recurses at each bracket, and could overflow the stack.
    steps = ((character in "({[") - (character in ")}]") for character in text)
    if (depth := max(accumulate(steps, lambda a, b: max(a + b, 0)), default=0)) > MAX_DEPTH:
        raise ValueError(f"pipeline can have brackets nested {MAX_DEPTH} deep, got {depth}")
    parts, depth = [""], 0
    for token in re.findall(f"={_QUOTED}|.", text, re.DOTALL):
        depth += (token in "({") - (token in ")}")
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    found = []
    for part in filter(None, map(str.strip, parts)):
        name, inside = nesting_of(part)
        found += split(inside) if name == "builtin.module" and inside is not None else [part]
    return found


def nesting_of(part: str) -> tuple[str, str | None]:
    """Takes `name(inside)` apart. Any other text is all name."""
    nested = re.fullmatch(r"([\w.-]+)\s*\((.*)\)", part, re.DOTALL)
    return (nested[1], nested[2]) if nested else (part, None)


def name_in(part: str) -> str:
    """`part` without its options."""
    found = re.fullmatch(r"([\w-]+)\s*\{.*\}", part, re.DOTALL)
    return found[1] if found else part


def options_in(part: str) -> dict[str, str]:
    """Those of `name{a=1 b-c='x y' d}`, by their names in Python. One with no value is "true"."""
    options = {}
    for key, enclosed, bare, flag in _OPTION.findall(part[part.index("{") + 1 : -1]):
        if (key := (key or flag).replace("-", "_")) in options:
            raise ValueError(f"an option can be given once, got {key!r:.60} twice")
        if re.search(r",[\w-]+=", bare):
            raise ValueError(f"options are separated by spaces, not commas; got {part!r:.200}")
        options[key] = "true" if flag else bare or enclosed[1:-1]
    return options


def value_for(name: str, option: str, kind: str) -> Any:
    """For a parameter whose annotation reads `kind`. One such as `tuple[int, ...]` counts too."""
    if kind == "str":
        return option
    if re.fullmatch(r"[tT]uple(\[.*\])?", kind):
        items = list(filter(None, map(str.strip, option.split(","))))
        if not (fixed := re.fullmatch(r"\w+\[(\w+(?:, \w+)*)\]", kind)):
            same = re.fullmatch(r"\w+\[(\w+), \.\.\.\]", kind)
            return tuple(value_for(name, item, same[1] if same else "") for item in items)
        if len(kinds := fixed[1].split(", ")) != len(items):
            raise ValueError(f"{name} must have {len(kinds)} items, got {option!r:.60}")
        return tuple(value_for(name, *pair) for pair in zip(items, kinds, strict=True))
    value = value_of(option)
    if kind == "float" and (type(value) is int or option in ("inf", "-inf", "nan")):
        return float(option)
    if kind == "bool" and option.lower() in ("0", "1", "false", "true"):
        return option.lower() in ("1", "true")
    if kind in _WANTED and type(value).__name__ != kind:
        hint = "; options are separated by spaces" * ("," in option)
        raise ValueError(f"{name} must be {_WANTED[kind]}, got {option!r:.60}{hint}")
    return value


def value_of(option: str) -> Any:
    """A bool, a number, a tuple if it has commas, or else the text itself."""
    if "," in option:
        return tuple(map(value_of, filter(None, option.split(","))))
    if option in ("true", "false"):
        return option == "true"
    if re.fullmatch(r"[+-]?[0-9]+", option):
        return int(option)
    is_float = re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", option)
    return float(option) if is_float else option
