"""The command line of `linfuse-opt`, which reads flags as LLVM's tools do."""

import argparse
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from linfuse import __version__
from linfuse.passes.pipelines import PIPELINES
from linfuse.passes.registry import PASSES, REGISTERED

SEPARATOR = "// -----"

_SWITCHES = {
    "help": "list the flags and the passes, with those of the plugins",
    "split-input-file": f"treat the parts between `{SEPARATOR}` apart",
    "allow-unregistered-dialect": "read operations of dialects that MLIR does not know",
    "emit-bytecode": "write bytecode instead of text",
    "mlir-timing": "report the time of each pass",
    "mlir-print-debuginfo": "print the location of each operation",
    "mlir-print-op-generic": "print operations in their generic form",
    "mlir-print-local-scope": "print maps and locations in place, without aliases",
    "mlir-print-ir-before-all": "print the IR before each pass",
    "mlir-print-ir-after-all": "print the IR after each pass",
    "mlir-disable-threading": "do nothing, as passes always run on one thread",
    "verify-each": "do nothing, as the IR is always verified after each pass",
}
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"must be a whole number from 0, got {text!r:.60}")
    return int(text)


_NAMES: dict[str, Any] = {
    "metavar": "PASSES",
    "action": "extend",
    "default": [],
    "type": lambda text: text.split(","),
}
_LIMIT: dict[str, Any] = {"metavar": "N", "type": _count}
_WITH_VALUES: dict[str, dict[str, Any]] = {
    "pass-pipeline": {"metavar": "TEXT", "help": "pipelines and passes, with commas between"},
    "load-pass-plugin": {
        "metavar": "PLUGIN",
        "action": "append",
        "default": [],
        "help": "import a Python file or module that registers passes",
    },
    "verify-diagnostics": {
        "nargs": "?",
        "choices": ["all", "only-expected"],
        "help": "match diagnostics to comments such as `expected-error`; the value follows a =",
    },
    "mlir-print-ir-before": _NAMES | {"help": "print the IR before these passes"},
    "mlir-print-ir-after": _NAMES | {"help": "print the IR after these passes or stages"},
    "mlir-elide-elementsattrs-if-larger": _LIMIT | {"help": "leave out longer constants"},
    "mlir-elide-resource-strings-if-larger": _LIMIT | {"help": "leave out longer resources"},
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="linfuse-opt",
        usage="%(prog)s [input] [-o FILE] [flags and passes]",
        description="Runs passes on MLIR, in the order of their flags, and prints the result.",
        allow_abbrev=False,
        add_help=False,
    )
    parser.add_argument(
        "input", nargs="?", default="-", help="text or bytecode; - is standard input (the default)"
    )
    parser.add_argument(
        "-o", dest="output", default="-", metavar="FILE", help="where to write the result"
    )
    for name, settings in _WITH_VALUES.items():
        parser.add_argument(f"--{name}", **settings)
    for name, text in _SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=text)
    parser.add_argument("--version", action="version", version=f"linfuse-opt {__version__}")
    return parser


def read_flags(words: Sequence[str]) -> argparse.Namespace:
    """A flag has one dash or two. Those that are not the command's own make up `pass_pipeline`."""
    parser, passes = _parser(), []
    own: list[str] = []
    for number, word in enumerate(words):
        if word == "--":
            own += words[number:]
            break
        name, equals, value = word.lstrip("-").partition("=")
        name = "help" if name == "h" else name
        if not word.startswith("-") or not name:
            own.append(word)
        elif name == "verify-diagnostics" and (not value or value.lower() in _TRUTH):
            own += [f"--{name}=all"] * _TRUTH.get(value.lower(), True)
        elif name in _SWITCHES:
            if equals and value.lower() not in _TRUTH:
                parser.error(f"--{name} can be true or false, got {value!r:.60}")
            own += [f"--{name}"] * _TRUTH.get(value.lower(), True)
        elif name in ("o", "version", *_WITH_VALUES):
            own.append(f"{'-' if name == 'o' else '--'}{name}{equals}{value}")
        elif name.startswith("mlir-"):
            parser.error(f"--{name} is not among this command's flags, which --help lists")
        else:
            passes.append(f"{name}{{{value}}}" if value else name)
    options, extra = parser.parse_known_args(own)
    if extra:
        parser.error(f"there can be one input file, got also {extra[0]}")
    if passes and options.pass_pipeline is not None:
        parser.error(f"--pass-pipeline cannot be combined with --{passes[0]}")
    options.pass_pipeline = options.pass_pipeline or ",".join(passes)
    return options


def help_text() -> str:
    """The lists do not go through argparse, which would take a docstring's `%` for a format."""
    sections = [
        _parser().format_help().rstrip(),
        f"pipelines:\n  --{', --'.join(PIPELINES)}",
        _listing("passes", {name: _own_summary(each) for name, each in PASSES.items()}),
        _listing("passes of plugins", {name: _summary(each) for name, each in REGISTERED.items()}),
        "A stage's name, such as --fused, runs a pipeline up to there.\n"
        "MLIR's own passes are flags too, such as --cse. A flag may have one dash.\n"
        "A pass's options follow it, as in --select-schedule='kind=contraction rows=4'.",
    ]
    return "\n\n".join(filter(None, sections))


def _listing(title: str, summaries: dict[str, str]) -> str:
    lines = [f"  --{name:19} {summary}".rstrip() for name, summary in summaries.items()]
    return "\n".join([f"{title}:", *lines]) if lines else ""


def _own_summary(function: Callable[..., object]) -> str:
    """A pass's module has a docstring that starts with "`its-name`: what it does"."""
    return (sys.modules[function.__module__].__doc__ or "").partition("\n")[0].partition(": ")[2]


def _summary(function: Callable[..., object]) -> str:
    while hasattr(function, "func"):  # A partial's own docstring is about partials.
        function = function.func
    return (inspect.getdoc(function) or "").partition("\n")[0]
