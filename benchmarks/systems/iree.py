"""IREE, compiling JAX's StableHLO for this CPU and running it on its thread pool."""

from functools import partial
from typing import Any

from iree import compiler, runtime

from . import Case, Ways
from .jax import jitted

FLAGS = ["--iree-opt-level=O3", "--iree-llvmcpu-target-cpu=host"]


def _on_host(entry: Any, case: Case) -> Any:
    return entry(*case.inputs).to_host()


def ways(case: Case) -> Ways:
    for function in jitted(case):
        source = function.lower(*case.inputs).as_text()
        binary = compiler.compile_str(
            source, input_type="stablehlo", target_backends=["llvm-cpu"], extra_args=FLAGS
        )
        module = runtime.load_vm_flatbuffer(binary, driver="local-task")
        yield partial(_on_host, module["main"], case)
