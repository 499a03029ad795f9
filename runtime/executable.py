"""A lowered module as a function of arrays, whichever its target.

A `HostProgram` or a `DeviceProgram` holds the code. A call goes to the dispatcher first, which runs
it if it is like an earlier one. Otherwise Python converts and checks the arguments, and describes
the call as a pattern for the dispatcher.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mlir import ir

from .cpu.program import HostProgram
from .dispatch.dispatcher import Callee, Dispatcher
from .dispatch.patterns import Pattern
from .gpu.importing import as_any_array
from .gpu.program import DeviceProgram, is_for_gpu
from .inputs.arrays import Array, as_array, pinned
from .inputs.tensors import refuse_gradients
from .signature import read_signature
from .signless import as_results
from .updates import updating


class Executable:
    """The code for a module that `passes.run` has lowered with "cpu", "cuda" or "cuda-sim".

    It is called with one array for each argument of the module's entry, and gives an array, or a
    tuple if the entry has other than one result. `out=` takes arrays to write the results into.
    """

    def __init__(self, module: ir.Module, *, _captured: Sequence[Array] = ()) -> None:
        if not isinstance(module, ir.Module):
            raise TypeError(f"module must be an mlir.ir.Module, got {type(module).__name__}")
        if "linfuse.standalone" in module.operation.attributes:
            raise ValueError(
                "module was lowered with 'cpu-memref', and is for MLIR's ExecutionEngine; "
                "for an Executable, lower it with 'cpu'"
            )
        signature, on_gpu = read_signature(module.operation), is_for_gpu(module.operation)
        self._adopt((DeviceProgram if on_gpu else HostProgram)(module, signature, _captured))

    @classmethod
    def _of(cls, program: HostProgram) -> "Executable":
        executable = cls.__new__(cls)
        executable._adopt(program)
        return executable

    def _adopt(self, program: HostProgram | DeviceProgram) -> None:
        self._program, self._signature = program, program._signature
        count = len(self._signature.arguments) - len(program._captured)
        self._parameters = self._signature.arguments[:count]
        """What the caller passes."""
        self._as_array = as_array if isinstance(program, HostProgram) else as_any_array
        self._launch = program.launch
        """Runs on arrays that are known to match the signature. linfuse's `jit` enters here."""
        self._dispatcher = Dispatcher()
        self._callee = Callee(self._launch, None if len(self._signature.results) == 1 else tuple)

    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        result = self._dispatcher.call(arguments, out)
        if result is not NotImplemented:
            return result
        specs = self._parameters
        if len(arguments) != len(specs):
            raise TypeError(
                f"the function takes {len(specs)} arguments "
                f"({', '.join(map(str, specs))}), got {len(arguments)}"
            )
        names = [f"argument {k}" for k in range(len(specs))]
        arrays = self._accept(arguments, names, any_sign=True)
        outputs = out if out is None or isinstance(out, tuple | list) else [out]
        describe = partial(self._pattern, arguments, arrays, out, outputs)
        written = dict.fromkeys(self._signature.written, "")
        targets = outputs and as_results(outputs, self._signature.results, self._program)
        with updating(written, arguments, arrays, names.__getitem__):
            results = self._dispatcher.launch(self._callee, describe, arrays, targets)
        results = list(outputs or results)
        return results[0] if len(results) == 1 else tuple(results)

    def _pattern(
        self, arguments: tuple[Any, ...], arrays: list[Array], out: Any, outputs: Any
    ) -> Pattern:
        pattern = Pattern(arguments, arrays, outputs)
        pattern.sequence(arguments)
        for spec, value in zip(self._parameters, arguments, strict=True):
            pattern.declared(value, spec.shape, spec.strides)
        pattern.tree(out, pattern.output)
        return pattern

    def _accept(
        self, values: Sequence[Any], names: Sequence[str], any_sign: bool = False
    ) -> list[Any]:
        refuse_gradients(values, self._signature.given_dtypes(), names.__getitem__)
        return [
            spec.accept(self._as_array(pinned(value), name), value, name, any_sign)
            for spec, value, name in zip(self._signature.arguments, values, names, strict=False)
        ]

    def __repr__(self) -> str:
        arguments, results = (
            ", ".join(map(str, specs)) for specs in (self._parameters, self._signature.results)
        )
        return f"<Executable ({arguments}) -> ({results})>"
