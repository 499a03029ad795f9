"""Tries bytecode and unusual text in a process of its own, in case MLIR aborts on it.

Hundreds of operations each have their own parser and verifier. Those that are usual here have been
fuzzed, and `known_aborts.py` knows where they abort, so they are spared the cost of a process.
"""

import bisect
import re

from linfuse.passes.errors import InvalidIR

from .child import run_child
from .text_limits import line_at

_USUAL = (
    r"(?:arith|math|func|scf)\.\w+|cf\.assert|affine\.(?:apply|max|min)|builtin\.module"
    r"|tensor\.(?:cast|co\w+|dim|empty|ex\w+|from_elements|generate|insert\w*|pad|splat|yield)"
    r"|linalg\.(?:broadcast|fill|generic|index|map|matmul|reduce|transpose|yield)"
    r"|(?:linfuse|bufferization\.buffer_layout)[\w.]*"
)
_UNUSUAL = re.compile(
    rf"(?<![\w$.%@^-])(?!(?:{_USUAL})\b)[a-z_]\w*+\."  # Any other name with a dialect.
    r'|""\s*+\(|\barray\s*+<'  # The generic form.
    r"|!\w++\s*+<"  # A dialect's type that has no name of its own.
    # An alias can hide a mistake from `known_aborts.py`.
    r"|\bfrom_elements\b[^:]*+:\s*+!|\biterator_types\s*+=[^]#]*+#"
)
# A resource's name, such as `torch_tensor_4_torch.float32`, where it is used and where defined.
_RESOURCE = re.compile(r'\bdense_resource<[\w$.]++>|(?<![\w$.])[\w$.]++:\s*+""')

_PARSE_TEXT = """
context.allow_unregistered_dialects = True
with contextlib.suppress(Exception):
    ir.Module.parse(given)
"""

_PARSE_BYTECODE = """
context.allow_unregistered_dialects = True
for kind, limit in (resource.RLIMIT_DATA, 2**30 + 8 * len(given)), (resource.RLIMIT_CPU, 60):
    with contextlib.suppress(ValueError):
        resource.setrlimit(kind, (limit, limit))
try:
    module = ir.Module.parse(given).operation
    short = {"large_elements_limit": 16, "large_resource_limit": 0}
    ir.Module.parse(module.get_asm(enable_debug_info=True, **short))
except ir.MLIRError as error:
    [x.location.filename for x in error.error_diagnostics if x.location.is_a_file()]
"""
"""A damaged count or offset can make the reader take all memory, or never end. Bytecode can also
hold what no text could, at which MLIR aborts only once it prints that or names its place."""


def try_bytecode(bytecode: bytes) -> None:
    """Raises InvalidIR if it crashes MLIR."""
    if crash := run_child(_PARSE_BYTECODE, bytecode):
        raise InvalidIR(f"MLIR fails on it: {crash.complaint}")


def try_in_child_process(text: str, code: str) -> None:
    """Raises InvalidIR if `text` is unusual and crashes MLIR. `code` is it without its strings."""
    code = _RESOURCE.sub(lambda found: "\n" * found[0].count("\n"), code)
    if not (unusual := _UNUSUAL.search(code)) or (complaint := _crash_on(text)) is None:
        return
    lines = text.rstrip().split("\n")
    count = bisect.bisect(
        range(len(lines)), False, key=lambda n: _crash_on("\n".join(lines[:n])) is not None
    )
    # If the first lines alone crash, the parser fails on the last of them. Otherwise it is the
    # verifier, which runs only on the whole text, and the first unusual line is the best guess.
    line = count if count < len(lines) else line_at(code, unusual.start())
    raise InvalidIR(f"MLIR fails on an operation here or below: {complaint}", line)


def _crash_on(text: str) -> str | None:
    """What MLIR says as it crashes. Where no Python can be started, nothing is tried."""
    crash = run_child(_PARSE_TEXT, text.encode())
    return crash.complaint if crash else None
