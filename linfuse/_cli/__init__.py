"""The command `linfuse`. Whatever goes wrong is one line on standard error."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from linfuse import __version__
from linfuse._exporting.machines import LEVELS, features_of
from linfuse._support.settings import debug_level
from linfuse.passes.errors import CompilerError
from linfuse.passes.pipelines import TARGETS
from linfuse.runtime.gpu.driver import DeviceError

from .building import build
from .info import clear_cache, show_info
from .messages import BROKEN_PIPE, INTERRUPTED, complain
from .running import run

_FAILED, _MISUSED = 1, 2
_STDERR = 2
_EXPECTED = (OSError, ValueError, TypeError, IndexError, MemoryError, CompilerError, DeviceError)


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{message}; see {self.prog} --help")


def _parsers() -> tuple[_Parser, _Parser]:
    parser = _Parser(prog="linfuse", description="A tensor compiler on MLIR's linalg.")
    parser.add_argument("--version", action="version", version=f"linfuse {__version__}")
    commands = parser.add_subparsers(required=True)

    def command(among: Any, name: str, text: str, **defaults: Any) -> Any:
        new = among.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        new.set_defaults(**defaults)
        return new

    running = command(commands, "run", "run a program on arrays in .npy files", action=run)
    running.add_argument(
        "program", metavar="PROGRAM", help="MLIR text, an exported function or a Paddle model"
    )
    running.add_argument(
        "inputs", nargs="*", default=[], metavar="INPUT", help="a .npy file for each argument"
    )
    running.add_argument(
        "-o",
        "--output",
        dest="outputs",
        action="append",
        required=True,
        metavar="FILE",
        help="a .npy file, once for each result; or one .npz for all",
    )
    running.add_argument("--target", choices=TARGETS, help="by default LINFUSE_TARGET, or cpu")
    building = command(commands, "build", "write an object file and a C header", action=build)
    building.add_argument(
        "program", metavar="PROGRAM", help="MLIR text or bytecode, or an exported function"
    )
    building.add_argument(
        "-o", "--output", required=True, metavar="FILE.o", help="the header goes beside it"
    )
    building.add_argument("--name", help="what the C names start with; by default the file's name")
    building.add_argument(
        "--cpu", choices=LEVELS, help="the one level to have code for; by default each of them"
    )
    command(commands, "info", "show the versions, CPU, threads, GPU and cache", action=show_info)
    cache = command(commands, "cache", "manage the disk cache").add_subparsers(required=True)
    command(cache, "clear", "delete the disk cache's entries", action=clear_cache)
    return parser, running


def _options(words: Sequence[str]) -> dict[str, Any]:
    parser, running = _parsers()
    # Inputs may follow a flag, which only a parser without subcommands allows.
    if words and words[0] == "run" and "--" not in words:
        return vars(running.parse_intermixed_args(words[1:]))
    return vars(parser.parse_args(words))


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, _EXPECTED) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _check_cpu() -> None:
    """Checks LINFUSE_CPU with standard error shut off, as LLVM prints lines for an unknown name."""
    if (named := os.environ.get("LINFUSE_CPU")) and sys.__stderr__:
        with open(os.devnull, "wb") as nowhere, open(os.dup(_STDERR), "wb") as kept:
            try:
                os.dup2(nowhere.fileno(), _STDERR)
                features_of(named)
            finally:
                os.dup2(kept.fileno(), _STDERR)


def _flush() -> None:
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        # Python would try again at exit, and print that it failed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def main(argv: Sequence[str] | None = None) -> int:
    try:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: complain(f"linfuse: warning: {message}")
                options = _options(sys.argv[1:] if argv is None else argv)
                _check_cpu()
                options.pop("action")(**options)
        finally:
            _flush()
    except _UsageError as error:
        complain(f"linfuse: error: {error}")
        return _MISUSED
    except BrokenPipeError:
        return BROKEN_PIPE
    except KeyboardInterrupt:
        complain("linfuse: error: interrupted")
        return INTERRUPTED
    except Exception as error:
        if debug_level() > 1:
            raise
        complain(f"linfuse: error: {_message(error)}")
        return _FAILED
    return 0
