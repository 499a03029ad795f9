"""Weights as integers of any length, so that their sums are exact and the same in any order.

A weight is a whole number of units, and the unit is the last place of the smallest weight. That
number is kept in limbs of 32 bits, each in an int64, which leaves room for the sums.
"""

import contextlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from linfuse._jit import jit
from linfuse._types import Tensor
from linfuse.dialect.builder import Expr, int_type, select
from linfuse.dialect.ir.dtypes import FLOAT64, INT64, DType, is_float
from linfuse.dialect.ir.scalars import cast
from linfuse.dialect.ops.arithmetic import floor
from linfuse.dialect.ops.comparisons import where
from linfuse.runtime.inputs.arrays import Array

LIMB_BITS, _LIMB_MASK = 32, (1 << 32) - 1

TERMS = 3
"""The limbs that one weight touches: up to 64 bits, at any place within the first."""

_FRACTION_BITS, _UNIT_EXPONENT = 52, -1075


class Scale(NamedTuple):
    """The exponent fields, as float64 has them, between which all positive weights lie."""

    least: int
    most: int
    spare: int = 0
    """Low bits that are 0 in all sums, as the weights are whole. The rest mostly fit in int64."""

    @property
    def limbs(self) -> int:
        return (self.most - self.least) // LIMB_BITS + TERMS

    @property
    def unit(self) -> int:
        """As an exponent of two."""
        return self.least + _UNIT_EXPONENT + self.spare


WHOLE = Scale(-_UNIT_EXPONENT, -_UNIT_EXPONENT)
"""For integers and for counts, whose unit is 1."""


@jit(target="cpu")
def _extremes(weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The least and the greatest positive one, and the greatest fraction of any."""
    wide = weights.astype(FLOAT64)
    positive = where(wide > 0, wide, 0)
    return where(wide > 0, wide, np.inf).min(), positive.max(), (positive - floor(positive)).max()


def scale_of(weights: Array) -> Scale | None:
    """None if no weight counts."""
    extremes = np.array(_extremes(weights) if weights.size else (0.0, 0.0, 0.0))
    _require_finite(extremes[1])
    if not extremes[1]:
        return None
    least, most = np.maximum(extremes[:2].view(INT64) >> _FRACTION_BITS, 1).tolist()
    spare = 0 if extremes[2] else max(WHOLE.least - least, 0)
    return Scale(least, most, spare) if is_float(weights.dtype) else WHOLE


def common_scale(scales: Iterable[Scale | None]) -> Scale:
    found = [scale for scale in scales if scale] or [WHOLE]
    least, most = min(scale.least for scale in found), max(scale.most for scale in found)
    return Scale(least, most, min(scale.least + scale.spare for scale in found) - least)


def bits_of_weight(weight: Expr) -> Expr:
    if weight.is_float:
        return cast(weight, FLOAT64).convert("arith.bitcast", int_type(64))
    return cast(weight, INT64)


def terms_of(bits: Expr, dtype: DType, least: Expr, most: Expr) -> tuple[Expr, list[Expr]]:
    """The first limb that a positive weight touches, and what it adds to each."""
    number, place = Expr(bits.value, unsigned=True), bits.like(0)
    if is_float(dtype):
        field = bits >> _FRACTION_BITS
        number = number & (1 << _FRACTION_BITS) - 1 | select(field > 0, bits.like(1 << 52), 0)
        # Another thread may have changed the weight since the scale was taken.
        place = field.maximum(least).minimum(most) - least
    shift = place & LIMB_BITS - 1
    upper = number >> (LIMB_BITS - shift)
    terms = [(number << shift) & _LIMB_MASK, upper & _LIMB_MASK, upper >> LIMB_BITS]
    return place // LIMB_BITS, terms


def carry(limbs: Array) -> None:
    """Makes room for more sums, in place."""
    for k in range(limbs.shape[1] - 1):
        limbs[:, k + 1] += limbs[:, k] >> LIMB_BITS
        limbs[:, k] &= _LIMB_MASK


def as_integers(limbs: Array, scale: Scale) -> Array:
    """Each row as one number: an int64 where all their sums fit, and else a Python int."""
    places = LIMB_BITS * np.arange(limbs.shape[1]) - scale.spare
    fits = places[-1] < 1000 and np.ldexp(limbs.sum(0, FLOAT64), places).sum() < 2.0**62
    kind: Any = INT64 if fits else object
    total: Array = (limbs[:, 0] >> scale.spare).astype(kind)
    for k in np.flatnonzero(limbs[:, 1:].any(0)) + 1:
        total += (limbs[:, k] >> max(-places[k], 0)).astype(kind) << max(int(places[k]), 0)
    return total


def whole_units(weights: Array, repeats: int) -> tuple[Array, int]:
    """Weights as `as_integers` gives them, 0 where they do not count, and their unit's exponent.
    A sum may have up to `repeats` terms."""
    with np.errstate(invalid="ignore"):
        weights = np.where(weights > 0, weights, np.zeros((), weights.dtype))
    if not is_float(weights.dtype):
        return weights.astype(object if int(weights.max()) * repeats >> 62 else INT64), 0
    weights = weights.astype(FLOAT64)
    _require_finite(largest := weights.max())
    if largest < (1 << 62) / repeats and (weights == np.floor(weights)).all():
        return weights.astype(INT64), 0
    fractions, exponents = np.frexp(weights)
    least = exponents[weights > 0].min()
    digits = np.ldexp(fractions, _FRACTION_BITS + 1).astype(INT64).astype(object)
    return digits << np.maximum(exponents - least, 0), int(least) - _FRACTION_BITS - 1


def as_floats(units: Array, unit: int) -> Array:
    """Weights from their numbers of units, each of which is `2**unit`."""
    try:
        with np.errstate(over="raise", under="ignore"):
            with contextlib.suppress(OverflowError):  # Few numbers of units are beyond float64.
                return np.asarray(np.ldexp(units.astype(FLOAT64), unit))
            return np.asarray((units << max(unit, 0)) / (1 << max(-unit, 0)), FLOAT64)
    except (FloatingPointError, OverflowError):
        raise too_much_weight() from None


def too_much_weight() -> ValueError:
    return ValueError("weights must add up to less than the largest float64, got more")


def _require_finite(largest: float) -> None:
    if largest == np.inf:
        raise ValueError("weights must be finite, or NaN to leave a row out, got inf")
