"""`linfuse run`: tells a program's kind by its content, and calls it on arrays from files."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from linfuse._compile import compile
from linfuse._exporting import load
from linfuse._exporting.binding import AS_EXPORTED
from linfuse._exporting.container import MAGIC
from linfuse._exporting.description import Fixed
from linfuse._exporting.loaded import Loaded
from linfuse._paddle import load_paddle
from linfuse._paddle.files import OLD_PROGRAM, PARAMETERS, PROGRAM
from linfuse._support.files import as_text, blaming, opened, wrong_kind
from linfuse._support.settings import target_named
from linfuse._support.trees import flatten, leaf_count, unflatten
from linfuse.passes.support.bytecode import is_bytecode
from linfuse.runtime.cpu.threads import get_num_threads
from linfuse.runtime.inputs.arrays import Array

from . import arrays

_JSON = re.compile(r'\s*\{\s*["}]')
"""MLIR text may start with a brace too, but as `{-#`."""


def run(program: str, inputs: Sequence[str], outputs: Sequence[str], target: str | None) -> None:
    function = _open(program, target_named(target))
    arrays.write(outputs, _named(function(*map(arrays.read, inputs))))


def _open(name: str, target: str) -> Callable[..., Any]:
    is_prefix = not os.path.isfile(name) and any(
        os.path.exists(name + suffix) for suffix in (PROGRAM, PARAMETERS, OLD_PROGRAM)
    )
    if is_prefix:
        return load_paddle(name, target=target)
    with opened(Path(name)) as (file, start):
        is_exported = start.startswith(MAGIC[:4])  # The rest may be damaged, as `load` will say.
        is_paddles = name.endswith((PARAMETERS, OLD_PROGRAM))  # These have no magic bytes.
        content = b"" if is_exported or is_paddles else file.read()
    source = content if is_bytecode(content) else as_text(content)
    del content
    if is_exported:
        function = load(name, target=target)
        return lambda *given: function(**_arguments(function, given))
    if is_paddles or (isinstance(source, str) and _JSON.match(source)):
        return load_paddle(name, target=target)
    get_num_threads()  # A fault in that setting is not the file's.
    with blaming(name):
        if isinstance(source, str) and "\0" in source:
            raise wrong_kind("MLIR text or bytecode, an exported function or a Paddle model", start)
        return compile(source, target)


def _arguments(function: Loaded, given: Sequence[Array]) -> dict[str, Any]:
    """The arrays are the leaves in order. Parameters at the end may keep their defaults."""
    description = function._function
    inputs = description.inputs
    leaves = [
        array.item() if wanted.is_number and not array.ndim else array
        for wanted, array in zip(inputs, given, strict=False)
    ]
    arguments, is_complete = {}, len(given) <= len(inputs)
    for name, parameter in description.parameters.items():
        if isinstance(parameter, Fixed):
            arguments[name] = AS_EXPORTED
            continue
        own = leaves[parameter.first :][: leaf_count(parameter.structure)]
        if len(own) == leaf_count(parameter.structure):
            arguments[name] = unflatten(parameter.structure, iter(own))
        elif own or parameter.default is None:
            is_complete = False
    if not is_complete:
        names = ", ".join(each.name for each in inputs)
        raise TypeError(f"the program takes {len(inputs)} inputs ({names}), got {len(given)}")
    return arguments


def _named(result: Any) -> dict[str, Array]:
    """The keys or fields of a flat result if they are identifiers, and else NumPy's names."""
    leaves: list[Array] = []
    structure = flatten(result, leaves)
    keys = list(result) if isinstance(result, dict) else getattr(result, "_fields", ())
    is_flat = structure is not None and not any(structure[2])
    if not (is_flat and keys and all(isinstance(key, str) and key.isidentifier() for key in keys)):
        keys = [f"arr_{number}" for number in range(len(leaves))]
    return dict(zip(keys, leaves, strict=True))
