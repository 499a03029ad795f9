"""Prints what FileCheck checks: an operator's IR, or the exception that a call raises."""

from mlir import ir
from mlir.dialects import func


def show(*types):
    """Builds the decorated function with MLIR's bindings, from values of `types`, and prints it."""

    def build(function):
        with ir.Context(), ir.Location.unknown():
            module = ir.Module.create()
            with ir.InsertionPoint(module.body):
                func.func(*map(ir.Type.parse, types))(function)
            module.operation.verify()
            print(module.body.operations[0].get_asm(use_local_scope=True))

    return build


def refused(call, *args, **kwargs):
    try:
        call(*args, **kwargs)
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
    else:
        print("accepted")
