"""A loaded function: picks the variant for each call, and links or compiles it on first use."""

import functools
import os
from collections.abc import Sequence
from typing import Any

from linfuse._compiling.building import build, explain
from linfuse._compiling.cache import CacheInfo
from linfuse._support.files import blaming
from linfuse._support.settings import target_named
from linfuse.dialect.ir.interrupts import recovering
from linfuse.dialect.support import guards, scope
from linfuse.runtime.cpu.machine_code import MachineCode
from linfuse.runtime.cpu.native import native
from linfuse.runtime.cpu.program import HostProgram
from linfuse.runtime.dispatch.dispatcher import Callee, Dispatcher
from linfuse.runtime.dispatch.patterns import Pattern, UnmatchableError
from linfuse.runtime.gpu.importing import as_any_array
from linfuse.runtime.inputs.arrays import Array, as_array
from linfuse.runtime.inputs.tensors import refuse_gradients
from linfuse.runtime.llvm import perf_map
from linfuse.runtime.llvm.compiling import use_precompiled
from linfuse.runtime.llvm.loading import LinkError
from linfuse.runtime.signature import Signature
from linfuse.runtime.updates import updating

from . import binding, machines
from .description import Fixed, Variant, describe
from .ir_text import module_of
from .stored_guards import is_on_one, on_one


class Loaded:
    """What `load` returns. Call it like the function, with `out=` to write into given arrays."""

    def __init__(self, content: bytes, path: str, target: str | None) -> None:
        self._content, self._path, self._given_target = content, path, target
        self._target = target_named(target)
        with blaming(path):
            self._function = function = describe(content)
        self.__name__ = function.name
        self._out_key = None if "out" in function.parameters else "out"
        is_native = function.platform == machines.PLATFORM
        self._cpus = machines.usable(function.cpus) if is_native and self._target == "cpu" else []
        if is_native and function.runtime:
            use_precompiled(function.runtime[0], bytes(function.runtime[1]))
        self._callees: dict[int, Callee] = {}
        self._programs: dict[tuple[int, ...], Any] = {}
        """By the identities of IR and constants, which variants with other guards may share."""
        self._evaluator = functools.cache(guards.evaluator)
        self._calls = self._compiles = 0
        self._dispatcher = Dispatcher(scope._state, "scope")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._dispatcher.call(args, kwargs)
        return self._serve(args, kwargs) if result is NotImplemented else result

    def _serve(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = self._function
        if scope.current() is not None:
            raise TypeError(
                f"the loaded function {function.name} cannot be called inside jit; "
                "call it outside, and pass its result as an argument"
            )
        own = {key: value for key, value in kwargs.items() if key != self._out_key}
        given = binding.by_name(function, args, own)
        defaults, leaves = binding.defaults_of(function, given), binding.leaves_of(function, given)
        leaves = [(k, binding.in_order(function.inputs[k], leaf)) for k, leaf in leaves]
        convert = as_array if self._target == "cpu" else as_any_array
        found = {k: binding.accepted(function.inputs[k], leaf, convert) for k, leaf in leaves}
        for number, leaf in leaves:
            binding.check_demands(function, number, leaf)
        binding.check_names(function, dict(leaves))
        arrays = [array for _, array in sorted([*found.items(), *defaults])]
        number = self._variant_for(arrays)
        variant = function.variants[number]
        if (callee := self._callees.get(number)) is None:
            with perf_map.titled(function.name):
                callee = self._callees.setdefault(number, self._callee(variant, arrays))
        out = kwargs.get("out") if self._out_key else None
        outputs = variant.returns.outputs_in(out, arrays)
        self._calls += 1
        call = args, kwargs, leaves, defaults, arrays, outputs
        describe = functools.partial(self._pattern, variant, *call)
        values = [value for _, value in sorted([*leaves, *defaults], key=lambda each: each[0])]
        dtypes = callee.program._signature.given_dtypes()
        refuse_gradients(values, dtypes, lambda number: function.inputs[number].name)
        written = dict.fromkeys(variant.updates, "")
        with updating(written, values, arrays, lambda number: function.inputs[number].name):
            results = self._dispatcher.launch(callee, describe, arrays, outputs)
        return variant.returns.result(results, values, out)

    def _variant_for(self, arrays: Sequence[Array]) -> int:
        """The number of the first variant that serves these inputs."""
        inputs = self._function.inputs
        variants = {
            number: variant
            for number, variant in enumerate(self._function.variants)
            if all(arrays[k].item() == flag for k, flag in variant.flags.items())
        }
        if not variants:
            flags = [
                f"{inputs[k].name}={arrays[k].item()}" for k in self._function.variants[0].flags
            ]
            raise ValueError(f"{self.__name__} raised an error for {', '.join(flags)} in export")

        @functools.cache
        def holds(guard: guards.Guard) -> bool:
            return not guards.first_broken([self._evaluator(guard)], arrays)

        for number, variant in variants.items():
            if all(map(holds, variant.guards)):
                return number
        broken = min(([g for g in x.guards if not holds(g)] for x in variants.values()), key=len)
        names = [each.name for each in inputs]
        involved = dict.fromkeys(k for guard in broken for k, _ in guards.axes_in(guard))
        raise ValueError(
            f"{self.__name__} was not exported for these sizes: its nearest variant needs "
            f"{' and '.join(guards.text(guard, names) for guard in broken)}, but "
            f"{' and '.join(f'{names[k]} has the shape {arrays[k].shape}' for k in involved)}"
        )

    def _callee(self, variant: Variant, arrays: list[Array]) -> Callee:
        key = tuple(map(id, [variant.ir, *variant.captured]))
        program = self._programs.get(key) or self._linked(variant)
        with blaming(self._path):
            if program is None:
                with recovering(), scope.new_context():
                    module = module_of(bytes(variant.ir))
                    program = build(module, self._target, variant.captured)._program
                self._compiles += 1
            _check(program._signature, variant, arrays)
        self._programs[key] = program
        return Callee(
            program.launch, variant.returns.packer(), [*variant.returns.arguments.values()]
        )

    def _linked(self, variant: Variant) -> Any:
        """The program of the best code that links, if any does."""
        # A rare variant has one level. An older one than jit's would sum in another order.
        levels = self._cpus if self._cpus and self._cpus[0] in variant.code else []
        for cpu in (cpu for cpu in levels if cpu in variant.code):
            native()  # A fault in its settings is none of the file's.
            try:
                code = MachineCode.decode(bytes(variant.code[cpu]))
                program = HostProgram(code, code.signature, variant.captured)
            except (ValueError, LinkError) as error:
                explain(f"refused the code for {cpu} in {self._path}: {error}")
            else:
                explain(f"linked the code for {cpu} in {self._path}")
                return program
        explain(f"compiling the IR in {self._path}, as it has no code for this call here")
        return None

    def _pattern(
        self,
        variant: Variant,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        leaves: list[tuple[int, Any]],
        defaults: list[tuple[int, Array]],
        arrays: list[Array],
        outputs: list[Any] | None,
    ) -> Pattern:
        """The code takes its inputs in their exported order, whatever the order of the call."""
        values, parameters = [leaf for _, leaf in leaves], self._function.parameters
        if any(isinstance(value, tuple | list | dict | None) for value in values):
            raise UnmatchableError  # It stands for an array.
        pattern = Pattern(values, [arrays[k] for k, _ in leaves], outputs)
        numbers = (k for k, _ in leaves)

        def leaf(value: Any) -> None:
            if (number := next(numbers, None)) is None:
                raise UnmatchableError
            pattern.slots = pattern.outputs + number
            if arrays[number].ndim:
                pattern.argument(value)
            else:
                pattern.declared(value, (), None)  # This refuses a number that was converted.

        def argument(name: str, value: Any) -> None:
            if name == self._out_key:
                pattern.tree(value, pattern.output)
            elif isinstance(parameters[name], Fixed):
                pattern.static(value)
            else:
                pattern.tree(value, leaf)

        for name, value in zip(parameters, pattern.sequence(args), strict=False):
            argument(name, value)
        pattern.mapping(kwargs, argument)
        for number, array in defaults:
            pattern.slots = pattern.outputs + number
            pattern.captured(array)
        pattern.slots = pattern.outputs + len(arrays)
        for guard in variant.guards:
            if not is_on_one(guard):  # `argument` has said that.
                pattern.guard(guard)
        for number, flag in variant.flags.items():
            pattern.guard(("==", ("number", number), int(flag)))
        return pattern

    def cache_info(self) -> CacheInfo:
        """How often the file's IR was compiled, and how many calls found code."""
        return CacheInfo(self._compiles, self._calls - self._compiles + self._dispatcher.hits)

    def __reduce__(self) -> tuple[Any, ...]:
        """With the file's content, so that the file is not needed."""
        return Loaded, (self._content, os.path.basename(self._path), self._given_target)

    def __repr__(self) -> str:
        code = f"code for {self._cpus[0]}" if self._cpus else f"IR for {self._target}"
        return f"<loaded {binding.signature(self._function)}, {code}>"


def _check(signature: Signature, variant: Variant, arrays: Sequence[Array]) -> None:
    """The code trusts its arguments, so the description must not contradict it."""
    specs, given = signature.arguments, [*arrays, *variant.captured]
    fits = len(specs) == len(given) and len(signature.results) == variant.returns.count
    fits &= signature.written == variant.updates
    for number, (spec, array) in enumerate(zip(specs, given, strict=False)):
        fits &= (spec.dtype, len(spec.shape), spec.strides) == (array.dtype, array.ndim, None)
        for axis, (wanted, size) in enumerate(zip(spec.shape, array.shape, strict=False)):
            if number >= len(arrays):
                fits &= wanted == size
            else:
                is_guarded = on_one((number, axis), True) in variant.guards
                fits &= wanted == -1 or (wanted == 1 and is_guarded)
    if not fits:
        raise ValueError("its description does not match its code")
