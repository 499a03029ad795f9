"""`linfuse_serve`, which stands between an entry and the code: it checks a call and runs it.

An entry passes it the address of a struct with the data, sizes and strides of each argument.
"""

from collections.abc import Iterator, Sequence

from mlir import ir

from linfuse.dialect.builder import Expr, call, constant, create, index_type, int_type, when
from linfuse.dialect.ir.checks import check
from linfuse.dialect.support.with_blocks import contextmanager
from linfuse.passes.cpu.bind_runtime import bind_checks, return_unless
from linfuse.passes.errors import UnknownCpu
from linfuse.passes.support import llvm
from linfuse.passes.support.signature import Failures

from .cases import chosen_variant
from .interface import Case, Code, Interface, Spec, Variant, messages_of
from .views import View, as_read_by, check_views, words, write_back

_OWN_MESSAGES = "serve.messages"


@contextmanager
def function(
    name: str, inputs: Sequence[ir.Type], outputs: Sequence[ir.Type]
) -> Iterator[ir.Block]:
    """Defines one in the module at the insertion point."""
    type = ir.FunctionType.get(list(inputs), list(outputs))
    op = create("func.func", regions=1, sym_name=name, function_type=type)
    with ir.InsertionPoint(block := op.regions[0].blocks.append(*inputs)):
        yield block


def serve(views: Sequence[View], records: Sequence[Expr], frame: ir.Block) -> Expr:
    """An entry's call of `linfuse_serve`, which gives the status. Each result's data and sizes go
    to the record at an address. The caller frees the data even if the call fails."""
    fields = [x for v in views for x in (v.data, *map(llvm.word, (*v.sizes, *v.strides)))]
    addresses = [llvm.spill(fields, frame), llvm.spill(records, frame)]
    return Expr(call("linfuse_call", addresses, [int_type(32)]).result)


def record_type(result: Spec) -> ir.Type:
    return llvm.struct_type([llvm.pointer_type(), *[int_type(64)] * len(result.shape)])


def define_serve(interface: Interface, variants: Sequence[Variant], cases: Sequence[Case]) -> None:
    pointer = llvm.pointer_type()
    with function("linfuse_serve", [pointer, pointer], [int_type(32)]) as frame:
        handle, given = map(Expr, frame.arguments)
        call("linfuse_prepare", [handle, llvm.null(), llvm.address_of(_OWN_MESSAGES)])
        views = _read_views(interface.arguments, given)
        check_views(views, frame)
        chosen = chosen_variant(cases, views)
        for number, variant in enumerate(variants):
            with when(chosen == number):
                _run(variant, views, handle, frame)
        create("func.return", [constant(0, int_type(32))])
    failures: Failures = []
    bind_checks(frame.owner.operation, handle, failures)
    llvm.define_bytes(_OWN_MESSAGES, messages_of(failures))
    for code in (code for variant in variants for code in variant.codes):
        llvm.define_bytes(f"{code.symbol}.messages", code.messages)


def _read_views(specs: Sequence[Spec], address: Expr) -> list[View]:
    pointer, word = llvm.pointer_type(), int_type(64)
    types = [type for spec in specs for type in (pointer, *[word] * 2 * len(spec.shape))]
    record = llvm.load(llvm.struct_type(types), address)
    fields = (llvm.field(record, type, position) for position, type in enumerate(types))

    def extents(spec: Spec) -> list[Expr]:
        return [next(fields).resize(index_type()) for _ in spec.shape]

    return [View(spec, next(fields), extents(spec), extents(spec)) for spec in specs]


def _run(variant: Variant, given: Sequence[View], handle: Expr, frame: ir.Block) -> None:
    specs = variant.arguments
    views = [
        as_read_by(spec, view, handle, frame) for spec, view in zip(specs, given, strict=False)
    ]
    constants = [
        View.in_c_order(spec, llvm.address_of(symbol), spec.shape)
        for spec, symbol in zip(specs[len(given) :], variant.constants, strict=True)
    ]
    headers = llvm.spill([_header(view, frame) for view in (*views, *constants)], frame)
    if least := variant.codes[0].level:
        level = Expr(call("linfuse_cpu_level", [], [int_type(64)]).result)
        message = "the code needs a CPU with x86-64-v{0}, but this one has x86-64-v{1}"
        check(level >= least, UnknownCpu, message, least, level)
        for code, better in zip(variant.codes, [*variant.codes[1:], None], strict=True):
            fits = level >= code.level
            with when(fits & (level < better.level) if better else fits):
                _start(code, headers, handle)
    else:
        _start(variant.codes[0], headers, handle)
    for spec, used, view in zip(specs, views, given, strict=False):
        if spec.is_written:
            write_back(used, view, frame)


def _header(view: View, frame: ir.Block) -> Expr:
    """What `linfuse_argument` gives."""
    rank = constant(len(view.sizes), int_type(32))
    return llvm.spill(
        [view.data, rank, words(view.sizes, frame), words(view.strides, frame)], frame
    )


def _start(code: Code, headers: Expr, handle: Expr) -> None:
    call("linfuse_prepare", [handle, headers, llvm.address_of(f"{code.symbol}.messages")])
    return_unless(Expr(call(code.symbol, [handle], [int_type(32)]).result) == 0)
