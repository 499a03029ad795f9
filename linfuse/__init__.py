"""linfuse: a tensor compiler on MLIR's linalg, for exact and fast feature encoding.

The operators (`one_hot`, `repeat`, `bucketize`, and the Array API's) compile and run on NumPy
arrays. `jit` fuses several into one function, `compute` defines new ones, and `compile` takes
hand-written IR.
"""

import importlib as _importlib
from typing import Any as _Any

from . import _array_api, _host, dialect, passes, runtime
from ._array_api import can_cast, finfo, iinfo, isdtype, result_type
from ._compiling.lowering import compile
from ._eager.defining import compute, generic, operator, reduce_axis
from ._eager.functions import eager as _operator_function
from ._exporting import load
from ._jit import jit
from ._paddle import load_paddle
from ._quantiles import Boundaries, QuantileSummary, apply_buckets, quantile_bucketize, quantiles
from .dialect.core.tensor import API_VERSIONS as _API_VERSIONS
from .dialect.core.tensor import OPERATORS as _OPERATORS
from .dialect.core.tensor import Tensor
from .passes.errors import CompilerError
from .runtime.cpu.threads import get_num_threads, set_num_threads
from .runtime.gpu.driver import DeviceError
from .runtime.pool import empty_pool

__version__ = "0.1.0"
__array_api_version__ = _API_VERSIONS[-1]
__array_namespace_info__ = _array_api.Info
__all__ = [
    "Boundaries",
    "CompilerError",
    "DeviceError",
    "QuantileSummary",
    "Tensor",
    "apply_buckets",
    "can_cast",
    "compile",
    "compute",
    "dialect",
    "empty_pool",
    "finfo",
    "generic",
    "get_num_threads",
    "iinfo",
    "isdtype",
    "jit",
    "load",
    "load_paddle",
    "operator",
    "passes",
    "quantile_bucketize",
    "quantiles",
    "reduce_axis",
    "result_type",
    "runtime",
    "set_num_threads",
]
__all__ += sorted([*_OPERATORS, *_array_api.CONSTANTS])

_host.connect(__version__)


def __getattr__(name: str) -> _Any:
    if name in _OPERATORS:
        globals()[name] = _operator_function(_OPERATORS[name])
    elif name in _array_api.CONSTANTS:
        globals()[name] = _array_api.CONSTANTS[name]
    elif name == "bfloat16":
        globals()[name] = runtime.inputs.dtypes.dtype_named(name).type
    elif name == "sklearn":
        return _importlib.import_module(".sklearn", __name__)
    else:
        raise AttributeError(f"module 'linfuse' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__all__, *_OPERATORS, "__version__", "bfloat16"})
