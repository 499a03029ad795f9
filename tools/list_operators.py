"""Prints docs/operators.md, from the operators' signatures and docstrings."""

import inspect
import sys
import textwrap
from typing import Any

import numpy as np

from linfuse.dialect import numpy_calls, numpy_ufuncs, ops
from linfuse.dialect.tensor import OPERATORS

HEAD = """\
# Operators

`make docs` writes this page from the code. Each operator is `lf.<name>`, and on arrays also takes
`out=`. `help(lf.<name>)` has more, and [the guide](guide.md) says what holds for all.
"""


def row(operator: Any) -> str:
    given = inspect.signature(operator).parameters.values()
    signature = inspect.Signature([p.replace(annotation=p.empty) for p in given])
    summary = " ".join((inspect.getdoc(operator) or "").split("\n\n")[0].split())
    return f"| `{operator.__name__}{signature}` | {summary.replace('|', '&#124;')} |"


def listed(names: list[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in names) + ".", 100)


def page() -> str:
    parts = [HEAD]
    for group in ops.GROUPS:
        module = sys.modules[f"{ops.__name__}.{group}"]
        title = (module.__doc__ or "").splitlines()[0].removesuffix(".")
        rows = [row(x) for x in OPERATORS.values() if x.__module__ == module.__name__]
        parts.append(
            "\n".join([f"## {title}", "", "| Operator | Meaning |", "|---|---|", *rows, ""])
        )
    ufuncs = {x.__name__ for x in vars(np).values() if isinstance(x, np.ufunc)}
    traced = sorted(filter(numpy_ufuncs.function_for, ufuncs))
    parts.append(f"## NumPy's functions that trace\n\n{listed(numpy_calls.NAMES)}\n")
    parts.append(f"The ufuncs are:\n\n{listed(traced)}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
