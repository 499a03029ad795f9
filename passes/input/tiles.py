"""What `check-input` accepts of the loops and vectors that a schedule writes."""

import math

from mlir import ir

from linfuse.passes.errors import InvalidIR
from linfuse.passes.rewriting import ancestors
from linfuse.passes.support.origins import written_name

MAX_VECTOR_ELEMENTS = 1 << 21
"""The terms of a product of 128 by 128 by 128. `expand-vectors` also limits the code for them."""

_VECTOR = (
    "bitcast broadcast constant_mask contract create_mask deinterleave extract "
    "extract_strided_slice fma from_elements gather insert insert_strided_slice interleave mask "
    "multi_reduction outerproduct reduction scan scatter shape_cast shuffle step to_elements "
    "transfer_read transfer_write transpose yield"
)
_OPERATIONS = {
    "scf.forall",
    "scf.forall.in_parallel",
    "tensor.parallel_insert_slice",
    *(f"vector.{name}" for name in _VECTOR.split()),
}
_ON_VECTORS = ("arith.", "math.", "vector.", "scf.", "ub.", "cf.", "affine.")
_ELEMENT_REGIONS = ("linalg.", "tensor.generate", "tensor.pad")


def is_tile_operation(op: ir.Operation) -> bool:
    return op.name in _OPERATIONS


def is_tile_type(type: ir.Type) -> bool:
    return isinstance(type, ir.VectorType)


def check_vector(type: ir.VectorType, op: ir.Operation) -> None:
    """Refuses a vector of `op` that `expand-vectors` could not compile."""
    if problem := _problem_with(type, op):
        raise InvalidIR(f"{written_name(op)} on {type} is not supported: {problem}", op.location)


def _problem_with(type: ir.VectorType, op: ir.Operation) -> str | None:
    if type.scalable:
        return "a vector must have a fixed size, not a scalable one"
    if math.prod(type.shape) > MAX_VECTOR_ELEMENTS:
        return f"a vector can have {MAX_VECTOR_ELEMENTS:,} elements; tile before you vectorize"
    if type.rank > 16:
        return "a vector can have 16 dimensions"
    if op.name.startswith("func."):
        return "the entry takes and returns arrays and scalars"
    if not op.name.startswith(_ON_VECTORS):
        return "only arith, math, scf and vector take vectors"
    if any(outer.name.startswith(_ELEMENT_REGIONS) for outer in ancestors(op)):
        return "a body can only compute scalars"
    return None
