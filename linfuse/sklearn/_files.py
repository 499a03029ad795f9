"""The envelope of an estimator's JSON file: its format, its version and a limit on its size."""

import json
from collections.abc import Iterable
from typing import Any

from linfuse._support.files import as_path, replacing

MAX_BYTES = 1 << 30
"""Some fifty million edges or categories."""


def _within_limit(content: bytes) -> bytes:
    if len(content) > MAX_BYTES:
        raise ValueError(f"an estimator's file can have at most {MAX_BYTES:,} bytes")
    return content


def write(path: Any, fields: dict[str, Any], key: str, items: Iterable[Any]) -> None:
    """The last key has a list, with a line for each item. An older file is replaced whole, or else
    stays as it was."""
    head = "".join(f'  "{name}": {json.dumps(value)},\n' for name, value in fields.items())
    lines = ",\n    ".join(map(json.dumps, items))
    with replacing(path) as file:
        file.write(_within_limit(f'{{\n{head}  "{key}": [\n    {lines}\n  ]\n}}\n'.encode("ascii")))


def read(path: Any, format: str, newest: int) -> dict[str, Any]:
    """A ValueError says what is wrong with the file, but not its name."""
    with as_path(path).open("rb") as file:
        content = _within_limit(file.read(MAX_BYTES + 1))
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != format:
        raise ValueError(f'it must have "format": "{format}"')
    if type(version := fields.get("version")) is not int or not 1 <= version <= newest:
        raise ValueError(
            f"it has the version {version!r:.60}, and this linfuse reads those up to {newest}"
        )
    return fields
