"""Shows what a step of a schedule works on, each time that it runs.

A step in a loop, or in a sequence that is included twice, runs several times. So on a copy a remark
is put beside the step, and the handler of that remark looks at the program while the schedule
waits. The bindings' own interpreter swallows remarks, so this uses upstream's pass.
"""

from collections.abc import Callable
from typing import NamedTuple

from mlir import ir
from mlir.passmanager import PassManager

from linfuse.dialect.builder import attribute, create, emit
from linfuse.passes.errors import InvalidIR, diagnosed
from linfuse.passes.rewriting import ancestors, attributes_of, before, body_of, following, walk

from .parsing import snapshot

_MARK = "linfuse.probe"
_DONE = -1
_REMARK = "transform.debug.emit_param_as_remark"
_INTERPRETER = f"transform-interpreter{{entry-point={_MARK} debug-payload-root-tag={_MARK}}}"


class Probe(NamedTuple):
    step: ir.Operation
    look: Callable[[ir.Operation, ir.Operation], None]
    """Gets the step and each of its targets, which it must not keep. It raises to refuse."""
    is_after: bool = False
    """Then it gets the parents of the targets instead, once the step has run."""


def run_probes(
    probes: list[Probe], entry: ir.Operation, library: ir.Operation, payload: ir.Operation
) -> None:
    if not probes:
        return
    both = ir.Module.create()
    copies = [ir.Module.parse(snapshot(op)) for op in (library, payload)]
    schedule, program = (copy.operation.clone(ir.InsertionPoint(both.body)) for copy in copies)
    program.attributes["transform.target_tag"] = attribute(_MARK)
    originals, ops = walk(library), walk(schedule)
    for number, probe in enumerate(probes):
        _insert(probe, ops[originals.index(probe.step)], number)
    _start_at(ops[originals.index(entry)])
    for op in walk(schedule, "transform.print"):
        op.erase()

    raised: list[BaseException] = []
    parents: list[ir.Operation] = []

    def handle(remark: ir.Diagnostic) -> bool:
        place = remark.location
        try:
            if not raised and place.is_a_file() and place.filename == _MARK:
                _look(probes[place.start_line], int(remark.message.split()[0]), program, parents)
        except BaseException as error:  # The bindings would print it, and go on.
            raised.append(error)
        return bool(remark.severity != ir.DiagnosticSeverity.ERROR)

    manager = PassManager.parse(f"builtin.module({_INTERPRETER})")
    manager.enable_verifier(False)
    with diagnosed(both.context), both.context.attach_diagnostic_handler(handle):
        manager.run(both.operation)
    if raised:
        raise raised.pop()


def _insert(probe: Probe, step: ir.Operation, number: int) -> None:
    """A remark has the probe's `number` as its line. It counts the targets, or says `_DONE`."""
    type, place = ir.Type.parse("!transform.param<i64>"), ir.Location.file(_MARK, number, 0)
    with before(step), place:
        create("transform.annotate", [step.operands[0]]).attributes["name"] = attribute(_MARK)
        create(_REMARK, [emit("transform.num_associations", type, step.operands[0])])
    if probe.is_after:
        with before(next(following(step))), place:
            create(_REMARK, [emit("transform.param.constant", type, value=_DONE)])


def _start_at(entry: ir.Operation) -> None:
    """The pass starts only at a named sequence, so another kind is put into one."""
    if entry.name == "transform.named_sequence":
        entry.attributes["sym_name"] = attribute(_MARK)
        return
    root = body_of(entry).arguments[0].type
    with before(entry):
        type = ir.FunctionType.get([root], [])
        start = create("transform.named_sequence", regions=1, sym_name=_MARK, function_type=type)
    block = start.regions[0].blocks.append(root)
    kept = attributes_of(entry)
    segments = (1, 0) if entry.name == "transform.sequence" else None
    with ir.InsertionPoint(block):
        inner = create(entry.name, block.arguments, entry.results.types, 1, segments, **kept)
        create("transform.yield")
    body_of(entry).append_to(inner.regions[0])
    entry.erase()


def _look(probe: Probe, count: int, program: ir.Operation, parents: list[ir.Operation]) -> None:
    """`parents` carries over from the remark before the step to the one after it."""
    if count == _DONE:
        while parents:
            probe.look(probe.step, parents.pop())
        return
    targets = [op for op in walk(program) if _MARK in op.attributes]
    if count and not targets:
        raise InvalidIR(
            f"{probe.step.name} cannot be checked inside a transform.alternatives, which hides "
            "what it works on; use a transform.sequence with failures(suppress)",
            probe.step.location,
        )
    if probe.is_after:  # The step may erase a target, and all that is in it.
        for parent in dict.fromkeys(op.parent for op in targets):
            if all(_MARK not in op.attributes for op in ancestors(parent)):
                parents.append(parent)
    for target in targets:
        del target.attributes[_MARK]
        if not probe.is_after:
            probe.look(probe.step, target)
