"""Prints the page of the manual that is named, `api` or `operators`, from the docstrings."""

import functools
import importlib
import inspect
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from linfuse.dialect import ops
from linfuse.dialect.core.tensor import OPERATORS
from linfuse.dialect.numpy_api import calls, creators, ufuncs

OPERATORS_HEAD = """\
# Operators

`make docs` writes this page from the code. Each operator is `lf.<name>`, and on arrays also takes
`out=`. `help(lf.<name>)` has more, and [the guide](../using/guide.md) says what holds for all.
"""

API_HEAD = """\
# API reference

`make docs` writes this page from the code, and `help` has more on each name. With the
[operators](operators.md), [NetBuilder's methods](../using/netbuilder.md), the
[commands](../using/cli.md), the [attributes of IR](../compiler/ir.md#attributes) and the
[environment variables](../using/guide.md#environment), it is all that is public: a program that
keeps to it works in later releases. Every other module and name may change.

## Types

Type checkers and editors see the signature and the docstring of each public name. mypy and pyright
report a misspelt operator, a wrong keyword or a missing argument, also for a jitted function.

A checker cannot know whether code runs under `jit`, so it takes an operator's result for both a
NumPy array and an `lf.Tensor`. Annotate a jitted function with either. A parameter that is an
`lf.Tensor` accepts any argument, and has the methods that trace, such as `x.at[key].set(v)`.

An operator of your own keeps its signature under the name that you define. A checker does not know
it as `lf.<name>`, `dialect.<name>` or a method of NetBuilder, which exist only at run time. Editors
that use Jedi show its docstring, but not its parameters.

These are checked only when the program runs:

- Shapes, dtypes, the text of options such as `side="left"`, and whether a NumPy method traces.
- The other arguments, where a jitted function or your own operator is called with `out=`. Python's
  typing cannot add a keyword to a signature.
- For mypy, the names of an estimator's attributes, as scikit-learn's base classes have no types.
- The arguments of the functions that `load`, `load_paddle` and `compile` return.
- Attributes of a result that may be a Dask array, a sparse matrix or `Boundaries`: that of
  `bucketize`, `one_hot`, `repeat`, `searchsorted` and the quantile functions.
"""

MODULES = {
    "linfuse": "Imported as `lf`. [The guide](../using/guide.md) introduces it.",
    "linfuse.sklearn": (
        "See [Encoding a table](../using/tables.md) and [Bucketizer](../using/sklearn.md)."
    ),
    "linfuse.frontend": "See [NetBuilder](../using/netbuilder.md).",
    "linfuse.common": "CINN's types and targets, for [NetBuilder](../using/netbuilder.md).",
    "linfuse.passes": (
        "See [Pipelines and passes](../compiler/pipelines.md). `linfuse.dialect` has each "
        "operator, on IR values."
    ),
    "linfuse.runtime": "See [Writing IR](../compiler/ir.md) and [The GPU](../using/gpu.md#arrays).",
}

RETURNED = {
    "jit(fn)": "linfuse._jit.Jitted",
    "jit(fn).lower(...)": "linfuse._compiling.lowering.Lowered",
    "compile(module)": "linfuse._compile.Compiled",
    "load(path)": "linfuse._exporting.loaded.Loaded",
    "load_paddle(path)": "linfuse._paddle.model.Model",
}
"""Objects whose methods are public, though their classes have no public name."""

NOT_CONSTRUCTED = (
    "Boundaries DeviceArray Instruction Pipeline Program Target Tensor Type Variable".split()
)
"""Only linfuse makes these, so their constructors may change."""

ONLY = {
    "linfuse.Tensor": {"at"},
    "linfuse.frontend.NetBuilder": {"create_input", "build"},
    "linfuse.passes.Expr": set(),
    "linfuse.passes.InvalidIR": set(),
}
"""Other pages have the rest of their methods, as far as they are public."""


def row(name: str, value: Any) -> str:
    is_call = callable(value) and not (inspect.isclass(value) and issubclass(value, Exception))
    if is_call and name not in NOT_CONSTRUCTED:
        given = [p for p in inspect.signature(value).parameters.values() if p.name[0] != "_"]
        plain = [p.replace(annotation=p.empty) for p in given if p.name != "self"]
        name += str(inspect.Signature(plain))
    summary = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
    assert summary, f"{name} needs a docstring"
    return f"| `{name}` | {summary.replace('|', '&#124;')} |"


def section(title: str, column: str, rows: list[str], *text: str) -> str:
    table = "\n".join([f"| {column} | Meaning |", "|---|---|", *rows])
    return "\n\n".join([f"## {title}", *text, table]) + "\n"


def listed(names: list[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in names) + ".", 100)


def members(kind: type, prefix: str, only: set[str] | None = None) -> Iterator[str]:
    for name in vars(kind):
        member = getattr(kind, name)
        is_own = isinstance(member, property | functools.cached_property) or (
            getattr(member, "__module__", "").startswith("linfuse") and callable(member)
        )
        if is_own and name[0] != "_" and (only is None or name in only):
            yield row(f"{prefix}.{name}", member)


def api() -> str:
    parts = [API_HEAD]
    for title, text in MODULES.items():
        module, rows, constants = importlib.import_module(title), [], []
        for name in sorted({*module.__all__} - {*OPERATORS}, key=lambda name: (name.lower(), name)):
            value = getattr(module, name)
            if getattr(value, "__module__", "").startswith("linfuse"):
                rows.append(row(name, value))
                if inspect.isclass(value):
                    rows += members(value, name, ONLY.get(f"{title}.{name}"))
            elif not inspect.ismodule(value):
                constants.append(name)
        if constants:
            text += (
                f" It has NumPy's dtypes and constants too:\n\n{listed(['bfloat16', *constants])}"
            )
        parts.append(section(title, "Name", rows, text))
    rows = []
    for call, path in RETURNED.items():
        home, _, name = path.rpartition(".")
        kind = getattr(importlib.import_module(home), name)
        rows += members(kind, call)
    text = "All but the result of `lower` are called on arrays, and take `out=`."
    return "\n".join([*parts, section("What functions return", "Method", rows, text)])


def operators() -> str:
    parts = [OPERATORS_HEAD]
    for group in ops.GROUPS:
        module = sys.modules[f"{ops.__name__}.{group}"]
        title = (module.__doc__ or "").splitlines()[0].removesuffix(".")
        rows = [row(name, x) for name, x in OPERATORS.items() if x.__module__ == module.__name__]
        parts.append(section(title, "Operator", rows))
    names = {x.__name__ for x in vars(np).values() if isinstance(x, np.ufunc)}
    traced = sorted(filter(ufuncs.function_for, names))
    parts.append(f"## NumPy's functions that trace\n\n{listed(calls.NAMES)}\n")
    parts.append(
        f"These trace in your own code:\n\n{listed(sorted([*creators.CREATORS, 'c_', 'r_']))}\n"
    )
    parts.append(f"The ufuncs are:\n\n{listed(traced)}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print({"api": api, "operators": operators}[sys.argv[1]](), end="")
