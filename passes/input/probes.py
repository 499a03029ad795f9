"""Shows what a step of a schedule works on, each time that it runs.

A step in a loop, or in a sequence that is included twice, runs several times. So on a copy a remark
is put before the step, and the handler of that remark looks at the program while the schedule
waits. The bindings' own interpreter swallows remarks, so this uses upstream's pass.
"""

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from mlir import ir
from mlir.passmanager import PassManager

from linfuse.dialect.builder import attribute, create, emit
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.errors import InvalidIR, diagnosed
from linfuse.passes.rewriting import attributes_of, before, body_of, walk

from .parsing import snapshot

_MARK = "linfuse.probe"
_INTERPRETER = f"transform-interpreter{{entry-point={_MARK} debug-payload-root-tag={_MARK}}}"


class Probe(NamedTuple):
    step: ir.Operation
    names: list[str]
    """The operations to look for in the step's targets. Without any, the targets themselves."""
    look: Callable[[ir.Operation, list[ir.Operation]], None]
    """Gets the step and what was found, which it must not keep. It raises to refuse."""


@contextmanager
def probed(
    probes: list[Probe], entry: ir.Operation, library: ir.Operation, payload: ir.Operation
) -> Iterator[None]:
    """Around the schedule's real run, which must come first: it loads the dialects that the
    schedule's passes need, and loading one inside another pass aborts the process."""
    if not probes:
        yield
        return
    both = ir.Module.create()
    with ir.InsertionPoint(both.body):
        schedule = library.clone(ir.InsertionPoint.current)
        program = create("builtin.module", regions=1, **attributes_of(payload))
    # A clone would list the users of a value in another order, and so might get other targets.
    ir.Module.parse(snapshot(payload)).body.append_to(program.regions[0])
    program.attributes["transform.target_tag"] = attribute(_MARK)
    twins = dict(zip(walk(library), walk(schedule), strict=True))
    for number, probe in enumerate(probes):
        _insert(probe, twins[probe.step], number)
    _start_at(twins[entry])
    for op in walk(schedule, "transform.print"):
        op.erase()
    yield

    raised: list[BaseException] = []
    next(handler := _handler(probes, program, raised))
    manager = PassManager.parse(f"builtin.module({_INTERPRETER})")
    manager.enable_verifier(False)
    with diagnosed(both.context), both.context.attach_diagnostic_handler(handler.send):
        manager.run(both.operation)
    if raised:
        raise raised.pop()


def _handler(
    probes: list[Probe], program: ir.Operation, raised: list[BaseException]
) -> Generator[bool, ir.Diagnostic, None]:
    """The bindings would print an exception and go on. Ctrl-C strikes as Python resumes, which in
    a function is before its `try`, so this is a generator. The real run has reported all else."""
    while True:
        try:
            while True:
                remark = yield True
                place = remark.location
                if not raised and place.is_a_file() and place.filename == _MARK:
                    _look(probes[place.start_line], int(remark.message.split()[0]), program)
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)


def _insert(probe: Probe, step: ir.Operation, number: int) -> None:
    """Marks what is found. A remark counts it, and has the probe's `number` as its line."""
    handle, integer = map(ir.Type.parse, ("!transform.any_op", "!transform.param<i64>"))
    found = step.operands[0]
    with before(step), ir.Location.file(_MARK, number, 0):
        if probe.names:  # A match takes only one target.
            loop = create("transform.foreach", [found], [handle], regions=1)
            with ir.InsertionPoint(body := loop.regions[0].blocks.append(found.type)):
                match = emit("transform.structured.match", handle, *body.arguments, ops=probe.names)
                create("transform.yield", [match])
            found = loop.result
        create("transform.annotate", [found]).attributes["name"] = attribute(_MARK)
        count = emit("transform.num_associations", integer, found)
        create("transform.debug.emit_param_as_remark", [count])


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


def _look(probe: Probe, count: int, program: ir.Operation) -> None:
    if not count:
        return
    found = [op for op in walk(program, *probe.names) if _MARK in op.attributes]
    if not found:
        raise InvalidIR(
            f"{probe.step.name} cannot be checked inside a transform.alternatives, which hides "
            "what it works on; use a transform.sequence with failures(suppress)",
            probe.step.location,
        )
    for op in found:
        del op.attributes[_MARK]
    probe.look(probe.step, found)
