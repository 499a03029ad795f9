"""Writes the stubs that show the operators to type checkers and editors.

An operator is defined once, on Tensors, and its three public forms are made at run time: `lf.name`,
`dialect.name` and a method of NetBuilder. A type checker runs nothing, so each form has a stub.
"""

import inspect
import textwrap
import typing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NoReturn

from linfuse._array_api import CONSTANTS
from linfuse._cinn.methods import METHODS
from linfuse._eager.large import TAKE_DASK
from linfuse.common import Type
from linfuse.dialect.core.registry import Array, Device, Scalar, Searched, Sizes
from linfuse.dialect.core.sizes import Shape, Size
from linfuse.dialect.core.tensor import OPERATORS, Tensor

ROOT = Path(__file__).parents[1]

HEAD = """\
# `make docs` writes this file with tools/type_stubs.py. Change the operators, not this.
# ruff: noqa
# fmt: off
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn, SupportsFloat, TypeAlias
from linfuse.dialect.core.hints import ArrayLike, DTypeLike, Flag, Integer, Integers
"""

ARGUMENTS: dict[Any, str] = {
    **dict.fromkeys((Tensor, Array, Scalar, Searched), "{operand}"),
    **dict.fromkeys((Shape, Sequence[int]), "Integers"),
    **dict.fromkeys((int, Size), "Integer"),
    **dict.fromkeys((Any, Device, Sizes), "Any"),
    Sequence[Tensor]: "Sequence[{operand}]",
    bool: "Flag",
    float: "SupportsFloat",
    str: "str",
    NoneType: "None",
    Type: "{dtype}",
}
"""For each annotation of a definition, what its callers may pass."""

BY_NAME = {"dtype": "{dtype}"} | dict.fromkeys(("axis", "source", "destination"), "Integers")
"""The same for parameters that are annotated `Any`, as their definitions check them."""


class Form(typing.NamedTuple):
    """How one public form of the operators names its types, and where its stub is."""

    path: str
    imports: str
    operand: str
    result: str
    dtype: str = "DTypeLike"


FUNCTIONS = Form(
    "linfuse/_operators.pyi",
    f"from numpy import {', '.join(f'{name} as {name}' for name in CONSTANTS)}\n"
    "from ._types import AnyArray, Array\n"
    "bfloat16: type[Any]",
    operand="ArrayLike",
    result="Array",
)
BUILDERS = Form(
    "dialect/_operators.pyi",
    "from mlir import ir\n"
    "_Operand: TypeAlias = ir.Value | ir.OpView | ir.Operation | ArrayLike\n"
    "_Value: TypeAlias = ir.Value | Any  # Inside `jit` it is a Tensor.",
    operand="_Operand",
    result="_Value",
)
NET_BUILDER = Form(
    "linfuse/_cinn/declared.pyi",
    "from linfuse.common import Type\nfrom .graph import Variable",
    operand="Variable | ArrayLike",
    result="Variable",
    dtype="Type | DTypeLike",
)


def argument_type(annotation: Any) -> str:
    if annotation in ARGUMENTS:
        return ARGUMENTS[annotation]
    if typing.get_origin(annotation) not in (UnionType, typing.Union):
        raise TypeError(f"ARGUMENTS in tools/type_stubs.py needs an entry for {annotation}")
    return " | ".join(dict.fromkeys(map(argument_type, typing.get_args(annotation))))


def result_type(annotation: Any, array: str) -> str:
    if container := typing.get_origin(annotation):
        parts = [result_type(part, array) for part in typing.get_args(annotation)]
        return f"{container.__name__}[{', '.join(parts)}]"
    plain: dict[Any, str] = {Tensor: array, ...: "...", NoReturn: "NoReturn"}
    return plain.get(annotation) or f"_{annotation.__name__}"


def parameters(signature: inspect.Signature, form: Form, *, takes_out: bool) -> Iterator[str]:
    has_star = False
    for given in signature.parameters.values():
        if given.kind is given.KEYWORD_ONLY and not has_star:
            yield "*"
        has_star = has_star or given.kind >= given.VAR_POSITIONAL
        hint = argument_type(given.annotation)
        if given.annotation is Any and given.name in BY_NAME:
            hint = BY_NAME[given.name] + " | None" * (given.name == "axis" or given.default is None)
        stars = "*" * (given.kind is given.VAR_POSITIONAL) + "**" * (
            given.kind is given.VAR_KEYWORD
        )
        default = "" if given.default is given.empty else f" = {given.default!r}"
        yield f"{stars}{given.name}: {hint.format(**form._asdict())}{default}"
    if takes_out:
        yield "*, " * (not has_star) + "out: Any = None"


def declaration(name: str, define: Callable[..., Any], form: Form) -> str:
    """Only `lf.name` keeps the examples of the docstring, as they call that."""
    signature, is_eager = inspect.signature(define, eval_str=True), form is FUNCTIONS
    given = ["self"] * (form is NET_BUILDER) + [*parameters(signature, form, takes_out=is_eager)]
    array = "AnyArray" if is_eager and name in TAKE_DASK else form.result
    doc = inspect.getdoc(define) or ""
    first, newline, rest = (doc if is_eager else doc.partition(">>>")[0].rstrip()).partition("\n")
    doc = first + newline + textwrap.indent(rest, "    ")
    result = result_type(signature.return_annotation, array)
    return f'def {name}({", ".join(given)}) -> {result}: """{doc}"""'


def stub(form: Form) -> str:
    defined = OPERATORS | METHODS if form is NET_BUILDER else OPERATORS
    results = (inspect.signature(x, eval_str=True).return_annotation for x in defined.values())
    named_tuples = [
        f"class _{x.__name__}(NamedTuple): " + "; ".join(f"{f}: {form.result}" for f in x._fields)
        for x in dict.fromkeys(results)
        if hasattr(x, "_fields")
    ]
    body = "\n".join(declaration(name, defined[name], form) for name in sorted(defined))
    if form is NET_BUILDER:
        body = f"class Operators:\n{textwrap.indent(body, '    ')}"
    return "\n".join([HEAD + form.imports, *named_tuples, "", body, ""])


def stubs() -> dict[Path, str]:
    return {ROOT / form.path: stub(form) for form in (FUNCTIONS, BUILDERS, NET_BUILDER)}


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, "utf-8")
