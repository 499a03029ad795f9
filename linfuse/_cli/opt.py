"""`linfuse-opt`: runs passes on MLIR, in the manner of `mlir-opt`."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from mlir import ir

from linfuse._support.files import as_text, blaming, wrong_kind
from linfuse._support.settings import debug_level
from linfuse.dialect.support.scope import new_context
from linfuse.passes import driver
from linfuse.passes.errors import CompilerError, Diagnostic, InvalidIR
from linfuse.passes.input.parsing import parse
from linfuse.passes.registry import RESERVED
from linfuse.passes.steps import step_named
from linfuse.passes.support.bytecode import is_bytecode, written
from linfuse.passes.support.diagnostics import listener

from .expectations import mismatches
from .messages import BROKEN_PIPE, INTERRUPTED, complain
from .opt_flags import SEPARATOR, help_text, read_flags
from .plugins import load_plugin
from .timing import Timer


def _printed(module: ir.Module, options: argparse.Namespace) -> str:
    text = module.operation.get_asm(
        binary=True,
        large_elements_limit=options.mlir_elide_elementsattrs_if_larger,
        large_resource_limit=options.mlir_elide_resource_strings_if_larger,
        enable_debug_info=options.mlir_print_debuginfo,
        print_generic_op_form=options.mlir_print_op_generic,
        use_local_scope=options.mlir_print_local_scope,
    )
    return str(text.decode(errors="replace")).removesuffix("\n") + "\n"


def _transform(
    source: str | bytes, name: str, options: argparse.Namespace, timer: Timer
) -> str | bytes:
    timer.start()
    with new_context() as context:
        context.allow_unregistered_dialects = options.allow_unregistered_dialect
        module = parse(source, name=name)
    timer.stop("Parser")

    def dump(when: str, step: str, is_wanted: bool, wanted: list[str]) -> None:
        """A step such as `func.func(cse)` holds the names of others."""
        if is_wanted or set(wanted) & set(re.findall(r"[\w-]+", re.sub(r"\{.*?\}", "", step))):
            heading = f"// -----// IR Dump {when} {step} //----- //"
            print(heading, _printed(module, options), sep="\n", file=sys.stderr)

    def before(step: str) -> None:
        dump("Before", step, options.mlir_print_ir_before_all, options.mlir_print_ir_before)
        timer.start()

    def after(step: str) -> None:
        timer.stop(step)
        dump("After", step, options.mlir_print_ir_after_all, options.mlir_print_ir_after)

    def after_stage(stage: str) -> None:
        dump("After", stage, False, options.mlir_print_ir_after)

    driver.run_passes(
        module.operation, options.pass_pipeline, before=before, after=after, after_stage=after_stage
    )
    timer.start()
    result = written(module.operation) if options.emit_bytecode else _printed(module, options)
    timer.stop("Output")
    return result


def _problems(
    part: str | bytes, name: str, diagnostics: list[Diagnostic], mode: str | None
) -> list[Diagnostic]:
    if not mode:
        return [each._replace(file=each.file or name) for each in diagnostics]
    found = mismatches(part if isinstance(part, str) else "", diagnostics, mode == "all")
    return [Diagnostic("error", complaint, name, line) for line, complaint in found]


def _parts(content: bytes, is_split: bool) -> list[str | bytes]:
    if is_bytecode(content):
        return [content]
    if "\0" in (text := as_text(content)):
        raise wrong_kind("MLIR text", content)
    parts: list[str | bytes] = []
    lines_before = 0
    for part in text.split(SEPARATOR) if is_split else [text]:
        parts.append("\n" * lines_before + part)  # Keeps the lines' numbers.
        lines_before += part.count("\n")
    return parts


def _write(outputs: list[str | bytes], path: str) -> None:
    [first, *_] = outputs
    result = first if isinstance(first, bytes) else f"\n{SEPARATOR}\n".join(map(str, outputs))
    if path != "-":
        Path(path).write_bytes(result if isinstance(result, bytes) else result.encode())
    elif isinstance(result, bytes):
        sys.stdout.buffer.write(result)
    else:
        sys.stdout.write(result)


def _run(options: argparse.Namespace) -> int:
    if stages := sorted(RESERVED.intersection(options.mlir_print_ir_before)):
        raise ValueError(f"--mlir-print-ir-before takes only passes, got {stages[0]!r}")
    for step in sorted({*options.mlir_print_ir_before, *options.mlir_print_ir_after} - RESERVED):
        step_named(step)  # It refuses a misspelt name.
    timer, from_stdin = Timer(), options.input == "-"
    name = "<stdin>" if from_stdin else options.input
    content = sys.stdin.buffer.read() if from_stdin else Path(name).read_bytes()
    with blaming(name):
        parts = _parts(content, options.split_input_file)
    if options.emit_bytecode and len(parts) > 1:
        raise ValueError(f"--emit-bytecode writes one module, but {name} has {len(parts)} parts")
    outputs, problems = [], []
    for part in parts:
        diagnostics: list[Diagnostic] = []
        token = listener.set(diagnostics.append if options.verify_diagnostics else None)
        try:
            outputs.append(_transform(part, name, options, timer))
        except InvalidIR as error:
            outputs.append("")
            diagnostics += error.diagnostics()
        finally:
            listener.reset(token)
        problems += _problems(part, name, diagnostics, options.verify_diagnostics)
    for problem in problems:
        print(problem, file=sys.stderr)
    if options.output == "-" or not problems:
        _write(outputs, options.output)
    if options.mlir_timing:
        print(timer.report(), file=sys.stderr)
    return int(bool(problems))


def main(argv: Sequence[str] | None = None) -> int:
    options = read_flags(sys.argv[1:] if argv is None else argv)
    try:
        for plugin in options.load_pass_plugin:
            load_plugin(plugin)
        if options.help:
            print(help_text())
            return 0
        return _run(options)
    except BrokenPipeError:
        return BROKEN_PIPE
    except (OSError, ValueError, MemoryError, CompilerError, driver.PassError) as error:
        if debug_level() > 1:
            raise
        print(f"linfuse-opt: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        complain("linfuse-opt: error: interrupted")
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
