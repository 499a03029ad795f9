"""linfuse: a tensor compiler on MLIR's linalg, for exact and fast feature encoding.

The operators (`one_hot`, `repeat`, `bucketize`, and the Array API's) compile and run on NumPy
arrays. `jit` fuses several into one function, `compute` defines new ones, and `compile` takes
hand-written IR.
"""

import importlib as _importlib
import typing as _typing

from . import _array_api, _host
from . import dialect as dialect
from . import passes as passes
from . import runtime as runtime
from ._array_api import can_cast as can_cast
from ._array_api import finfo as finfo
from ._array_api import iinfo as iinfo
from ._array_api import isdtype as isdtype
from ._array_api import result_type as result_type
from ._compile import compile as compile
from ._eager.defining import compute as compute
from ._eager.defining import generic as generic
from ._eager.defining import operator as operator
from ._eager.defining import reduce_axis as reduce_axis
from ._eager.functions import eager as _operator_function
from ._exporting import load as load
from ._jit import jit as jit
from ._paddle import load_paddle as load_paddle
from ._quantiles import Boundaries as Boundaries
from ._quantiles import QuantileSummary as QuantileSummary
from ._quantiles import apply_buckets as apply_buckets
from ._quantiles import quantile_bucketize as quantile_bucketize
from ._quantiles import quantiles as quantiles
from ._support import pickling as _pickling
from ._types import Tensor as Tensor
from .dialect.core.tensor import API_VERSIONS as _API_VERSIONS
from .dialect.core.tensor import OPERATORS as _OPERATORS
from .passes.errors import CompilerError as CompilerError
from .runtime.cpu.threads import get_num_threads as get_num_threads
from .runtime.cpu.threads import set_num_threads as set_num_threads
from .runtime.gpu.driver import DeviceError as DeviceError
from .runtime.pool import empty_pool as empty_pool

__version__ = "0.1.0"
__array_api_version__ = _API_VERSIONS[-1]
__array_namespace_info__ = _array_api.Info

_host.connect(__version__)

_PUBLIC = [name for name in globals() if not name.startswith("_")]

# A pickle names a function or a class by its module, and only this one is sure to stay.
for _name in _PUBLIC:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__
_pickling.redirect_version_1()

_PUBLIC += sorted([*_OPERATORS, *_array_api.CONSTANTS])


def _made_on_first_use(name: str) -> _typing.Any:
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
    return sorted({*_PUBLIC, *_OPERATORS, "__version__", "bfloat16"})


if _typing.TYPE_CHECKING:
    from . import sklearn as sklearn
    from ._operators import *  # noqa: F403
else:  # A type checker that saw `__getattr__` would accept every misspelt name.
    __getattr__, __all__ = _made_on_first_use, _PUBLIC
