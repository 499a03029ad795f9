"""`linfuse build`: writes an object file and a C header for the program in a file."""

from pathlib import Path

from linfuse._exporting import container
from linfuse._exporting.description import describe
from linfuse._support.files import as_text, blaming, opened, wrong_kind
from linfuse.passes.errors import InvalidIR
from linfuse.passes.support.bytecode import is_bytecode


def build(program: str, output: str, name: str | None, cpu: str | None) -> None:
    # Other commands need none of this, and it is slow to import.
    from linfuse._exporting.c_object import Options, build_exported, build_module

    options = Options(output, name, cpu)
    with opened(Path(program)) as (file, start):
        content = file.read()
        is_exported = start.startswith(container.MAGIC[:4])
        description = describe(content) if is_exported else None
        source = content if is_exported or is_bytecode(content) else as_text(content)
        if isinstance(source, str) and ("\0" in source or source.lstrip().startswith('{"')):
            raise wrong_kind("MLIR text or bytecode, or an exported function", start)
    if description:
        return build_exported(options, description)
    try:
        build_module(options, source)
    except InvalidIR:  # Any other error is not the file's.
        with blaming(program):
            raise
