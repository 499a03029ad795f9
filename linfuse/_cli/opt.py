"""`linfuse-opt`: runs passes on MLIR text, in the manner of `mlir-opt`."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from linfuse import __version__
from linfuse._support.files import as_text, blaming, wrong_kind
from linfuse.dialect.support.scope import new_context
from linfuse.passes import driver
from linfuse.passes.errors import CompilerError, InvalidIR
from linfuse.passes.input.parsing import parse
from linfuse.passes.pipelines import PIPELINES
from linfuse.passes.registry import PASSES

from .messages import INTERRUPTED, complain

_SEPARATOR = "// -----"
_EXPECTED = re.compile(r"expected-error\s*(?:@([+-]\d{1,9}|above|below))?\s*\{\{(.*)\}\}")


def _parser() -> argparse.ArgumentParser:
    listing = "\n".join(
        f"  --{name:16}{_summary(function.__module__)}" for name, function in PASSES.items()
    )
    parser = argparse.ArgumentParser(
        prog="linfuse-opt",
        description="Runs passes on MLIR text, in the order of their flags, and prints the result.",
        epilog=f"pipelines:\n  --{', --'.join(PIPELINES)}\n\npasses:\n{listing}\n\n"
        "A stage's name, such as --fused, runs a pipeline up to there.\n"
        "MLIR's own passes are flags too, such as --cse.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "input", nargs="?", default="-", help="a file, or - for standard input (the default)"
    )
    parser.add_argument(
        "-o", dest="output", default="-", metavar="FILE", help="where to write the result"
    )
    parser.add_argument(
        "--pass-pipeline", metavar="NAMES", help="pipelines and passes, with commas between"
    )
    parser.add_argument(
        "--split-input-file",
        action="store_true",
        help=f"treat the parts between `{_SEPARATOR}` apart",
    )
    parser.add_argument(
        "--verify-diagnostics",
        action="store_true",
        help="match errors to `expected-error` comments",
    )
    parser.add_argument(
        "--mlir-print-ir-after-all", action="store_true", help="print the IR after each pass"
    )
    parser.add_argument("--version", action="version", version=f"linfuse-opt {__version__}")
    return parser


def _summary(module: str) -> str:
    """A pass's module has a docstring that starts with "`its-name`: what it does"."""
    return (sys.modules[module].__doc__ or "").partition("\n")[0].partition(": ")[2]


def _as_pass(flag: str) -> str:
    """`--name=options` becomes `name{options}`, as in a pipeline."""
    name, _, options = flag.lstrip("-").partition("=")
    return f"{name}{{{options}}}" if options else name


def _transform(text: str, pipeline: str, print_after_all: bool) -> str:
    with new_context():
        module = parse(text)

    def show(name: str) -> None:
        print(f"// -----// IR Dump After {name} //----- //\n{module}", file=sys.stderr)

    driver.run_passes(module.operation, pipeline, after=show if print_after_all else None)
    return str(module)


def _mismatches(text: str, error: InvalidIR | None) -> list[tuple[int, str]]:
    """The differences between the `expected-error` comments and the error that came."""
    problems, lines = [], text.split("\n")
    code = [number for number, line in enumerate(lines, 1) if not _EXPECTED.search(line)]
    for number, line in enumerate(lines, 1):
        if found := _EXPECTED.search(line):
            where, wanted = found.groups()
            above, below = [n for n in code if n < number], [n for n in code if n > number]
            nearest = {"above": above[-1:], "below": below[:1]}
            target = nearest[where] if where in nearest else [number + int(where or 0)]
            if error and error.line in target and wanted in error.message:
                error = None
            else:
                problems.append((number, f'expected error "{wanted}" was not produced'))
    return problems + ([(error.line, f"unexpected error: {error.message}")] if error else [])


def _run(options: argparse.Namespace, pipeline: str) -> int:
    from_stdin = options.input == "-"
    name = "<stdin>" if from_stdin else options.input
    content = sys.stdin.buffer.read() if from_stdin else Path(name).read_bytes()
    with blaming(name):
        if "\0" in (text := as_text(content)):
            raise wrong_kind("MLIR text", content)
    outputs, problems, lines_before = [], [], 0
    for part in text.split(_SEPARATOR) if options.split_input_file else [text]:
        padded, error = "\n" * lines_before + part, None  # Keeps the lines' numbers.
        lines_before += part.count("\n")
        try:
            outputs.append(_transform(padded, pipeline, options.mlir_print_ir_after_all))
        except InvalidIR as invalid:
            outputs.append("")
            error = invalid
        if options.verify_diagnostics:
            problems += _mismatches(padded, error)
        elif error:
            problems.append((error.line, error.message))
    for line, message in problems:
        place = f"{name}:{line}" if line else name
        print(f"{place}: error: {message}", file=sys.stderr)
    result = f"\n{_SEPARATOR}\n".join(outputs)
    if options.output == "-":
        sys.stdout.write(result)
    elif not problems:
        Path(options.output).write_text(result, "utf-8")
    return int(bool(problems))


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, flags = parser.parse_known_args(argv)
    if extra := [flag for flag in flags if not flag.startswith("-")]:
        parser.error(f"there can be one input file, got also {extra[0]}")
    if flags and options.pass_pipeline is not None:
        parser.error(f"--pass-pipeline cannot be combined with {flags[0]}")
    try:
        return _run(options, options.pass_pipeline or ",".join(map(_as_pass, flags)))
    except (OSError, ValueError, MemoryError, CompilerError) as error:
        print(f"linfuse-opt: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        complain("linfuse-opt: error: interrupted")
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
