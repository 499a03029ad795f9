"""The C header of an object file. It declares what passes/cpu/standalone/entries.py defines."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from linfuse.dialect.ir.dtypes import DType, is_half, is_time
from linfuse.passes.cpu.standalone.interface import ANY, Interface, Spec, Status
from linfuse.passes.cpu.standalone.linking import TUNING

_TYPES = {"bool": "bool", "float32": "float", "float64": "double"}

_STATUSES = {
    Status.VALUE: "An argument's sizes or values are not allowed.",
    Status.INDEX: "An index is out of bounds.",
    Status.MEMORY: "An array does not fit in memory.",
    Status.CPU: "This CPU lacks instructions that the code needs.",
}

FIRST_WORDS = "/* Written by linfuse."

_HEADER = """\
{first_words} Link with its object file, -lm and -pthread. */

#ifndef LINFUSE_{name}_H
#define LINFUSE_{name}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef LINFUSE_STATUSES
#define LINFUSE_STATUSES
enum {{
{statuses}
}};
#endif
{structs}
{documentation}
int {name}_run({parameters});

/* Why this thread's last {name}_run failed, or NULL if it did not. The text is in UTF-8, and
 * lasts until the thread's next run. */
const char *{name}_error(void);

/* Takes back the data of a result, and may keep it for a later one. NULL is allowed. */
void {name}_free(void *data);

/* The most threads that work on one call, from 1 to {most}. By default it is LINFUSE_NUM_THREADS,
 * or else the number of CPUs that the process may use. Setting it returns a status. */
int {name}_set_num_threads(int count);
int {name}_get_num_threads(void);

/* Ends the threads, and frees the memory that is kept for later calls. Calls may follow. */
void {name}_trim(void);

#ifdef __cplusplus
}}
#endif

#endif
"""


def identifier(text: str, fallback: str) -> str:
    """The ASCII letters and digits of a user's name. With a suffix, it is no keyword or macro."""
    words = re.findall(r"[A-Za-z0-9]+", text)
    return "_".join(words if words and words[0][0].isalpha() else [fallback, *words])


def header(interface: Interface, notes: Sequence[str]) -> str:
    """`notes` are further sentences about the function."""
    name, names = interface.name, _distinct(interface)
    described = [
        *(row for spec in interface.arguments for row in _argument(spec, next(names))),
        *(_result(spec, next(names), name) for spec in interface.results),
    ]
    arrays = {_struct_name(name, x): x for x in interface.results if not x.is_scalar}
    statuses = [f"  LINFUSE_{x.name}_ERROR = {x.value}, /* {_STATUSES[x]} */" for x in Status]
    return _HEADER.format(
        first_words=FIRST_WORDS,
        name=name,
        most=TUNING["MAX_THREADS"],
        statuses="\n".join(["  LINFUSE_OK = 0,", *statuses]),
        structs="".join(_struct(struct, spec) for struct, spec in arrays.items()),
        documentation=_documentation(interface, described, notes),
        parameters=",".join(f"\n    {type}{each}" for type, each, _ in described) or "void",
    )


def _distinct(interface: Interface) -> Iterator[str]:
    """What the names of each argument's and result's parameters start with."""
    for specs, fallback in ((interface.arguments, "argument"), (interface.results, "result")):
        taken = set[str]()
        for spec in specs:
            name = identifier(spec.name, fallback)
            while name in taken:
                name += f"_{len(taken)}"
            taken.add(name)
            yield name


def _type(dtype: DType) -> str:
    if is_half(dtype) or is_time(dtype):
        return "uint16_t" if is_half(dtype) else "int64_t"
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


def _elements(dtype: DType) -> str:
    return dtype.name + ", as bits" * is_half(dtype) + ", as counts" * is_time(dtype)


def _argument(spec: Spec, name: str) -> Iterator[tuple[str, str, str]]:
    """The type, the name and the description of each of its parameters."""
    type, about = _type(spec.dtype), f"{spec.name}: {_elements(spec.dtype)}"
    if spec.is_scalar:
        yield f"{type} ", f"{name}_in", f"{about}."
        return
    sizes = [f"{name}_size{axis}" if n == ANY else str(n) for axis, n in enumerate(spec.shape)]
    about += f", of the shape [{', '.join(sizes)}]."
    if spec.is_written:
        yield f"{type} *", f"{name}_inout", f"{about} It is updated, and may overlap no other."
    else:
        yield f"const {type} *", f"{name}_in", about
    yield from (("int64_t ", size, "") for size in sizes if not size.isdigit())


def _result(spec: Spec, name: str, prefix: str) -> tuple[str, str, str]:
    about = f"Gets {spec.name}: {_elements(spec.dtype)}"
    if spec.is_scalar:
        return f"{_type(spec.dtype)} *", f"{name}_out", f"{about}."
    sizes = ", ".join("?" if n == ANY else str(n) for n in spec.shape)
    return f"{_struct_name(prefix, spec)} *", f"{name}_out", f"{about}, of the shape [{sizes}]."


def _struct_name(prefix: str, spec: Spec) -> str:
    return f"{prefix}_{identifier(spec.dtype.name, '')}_{len(spec.shape)}d"


def _struct(name: str, spec: Spec) -> str:
    fields = f"  {_type(spec.dtype)} *data;\n  int64_t shape[{len(spec.shape)}];\n"
    return f"\ntypedef struct {name} {{\n{fields}}} {name};\n"


def _documentation(
    interface: Interface, described: Sequence[tuple[str, str, str]], notes: Sequence[str]
) -> str:
    lines = [
        "Runs the program, and returns LINFUSE_OK or an error. Threads may call it at once.",
        "",
    ]
    width = max((len(name) for _, name, about in described if about), default=0)
    for _, name, about in described:
        lines += _wrapped(about, f"  {name:{width}}  ")
    rules = "Arrays are dense and in C order."
    if interface.results:
        rules += (
            f" Give the data of each array that you get to {interface.name}_free. After an error, "
            "each result is all zeros. Pass NULL for one that you do not need."
        )
    for paragraph in (rules, *notes):
        lines += ["", *_wrapped(paragraph, "")]
    return "/*" + "\n *".join(f" {line}".rstrip() for line in lines) + "\n */"


def _wrapped(text: str, head: str) -> Iterable[str]:
    """As lines of a comment, which a user's text can neither end nor put a trigraph in."""
    plain = "".join(c if c.isascii() and c.isprintable() else ascii(c)[1:-1] for c in text)
    plain = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)
    return textwrap.wrap(
        plain, len(head) + 72, initial_indent=head, subsequent_indent=" " * len(head)
    )
