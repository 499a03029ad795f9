"""A sparse result, of the class that scikit-learn's configuration asks for."""

from typing import Any

import scipy.sparse
from sklearn import get_config

from linfuse.runtime.inputs.arrays import Array


def csr(parts: tuple[Array, Array, Array], shape: tuple[int, int]) -> Any:
    wants_array = get_config().get("sparse_interface") == "sparray"
    return (scipy.sparse.csr_array if wants_array else scipy.sparse.csr_matrix)(parts, shape=shape)
