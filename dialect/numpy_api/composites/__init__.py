"""NumPy's functions that are no operator of their own, written with those that are.

The names of the functions and of their parameters are NumPy's. A parameter annotated `Tensor`
gets one. Importing this package imports each of its modules, which registers their functions.
"""

import importlib
import pkgutil

from .declaring import COMPOSITES, EXTENSIONS

__all__ = ["COMPOSITES", "EXTENSIONS"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
