"""One table of calls, each of which must do with linfuse what it does with NumPy.

A call takes the library and its arrays. `ranks` are those of its first array. `operands` has a
letter for each array:

    x  the dtype and shape under test, with special values     y  another dtype that broadcasts
    s  as x, but small whole numbers, a few NaN and infinities  t  as s, another array
    m  a mask of the same shape                                 r  a mask for the first axis
    i  indices into the first axis, as a vector                 j  indices into the last, like x
    c  small counts, one for each row                           e  sorted edges
"""

import importlib
import pkgutil

from .entries import NUMPY_ONLY, TABLE
from .operands import operand

__all__ = ["NUMPY_ONLY", "TABLE", "operand"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
