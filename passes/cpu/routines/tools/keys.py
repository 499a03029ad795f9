"""Signed integers that compare as the elements of any dtype do."""

from dataclasses import dataclass

from mlir import ir

from linfuse.dialect.builder import Expr, bits_of, in_float_order, int_type, select

_INFINITIES = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0xFF << 23, "f64": 0x7FF << 52}


@dataclass(frozen=True)
class Keys:
    """Keys are as wide as the elements. The methods work on integers, or vectors of them."""

    bits: int
    infinity: int
    """Its bits, or 0 for integers."""
    unsigned: bool
    descending: bool = False
    of_times: bool = False
    """The least count is NaT, whose key wraps around to the greatest."""

    @staticmethod
    def of(
        element: ir.Type, unsigned: bool, descending: bool = False, of_times: bool = False
    ) -> "Keys":
        bits, infinity = max(bits_of(element), 8), _INFINITIES.get(str(element), 0)
        return Keys(
            bits, infinity, unsigned and not infinity, descending, of_times and not infinity
        )

    @property
    def name(self) -> str:
        """For the functions that depend on it."""
        kind = f"f{self.infinity.bit_count()}e" if self.infinity else "iu"[self.unsigned]
        return f"{kind}{self.bits}{'_times' * self.of_times}{'_descending' * self.descending}"

    @property
    def type(self) -> ir.Type:
        return int_type(self.bits)

    @property
    def greatest(self) -> int:
        return (1 << self.bits - 1) - 1

    def exact(self, bits: Expr) -> Expr:
        """A key of its own for each pattern of bits: -0.0 is below 0.0, and a NaN lies beyond the
        infinity of its sign."""
        key = self._ascending(bits) - int(self.of_times)
        return ~key if self.descending else key

    def restored(self, key: Expr) -> Expr:
        """The bits that have this `exact` key."""
        return self._ascending((~key if self.descending else key) + int(self.of_times))

    def tied(self, bits: Expr) -> Expr:
        """One key for all that are equal: that of 0.0 for -0.0, and the greatest for each NaN."""
        return self.exact(self.canonical(bits, self.greatest))

    def canonical(self, bits: Expr, nan: int) -> Expr:
        """The bits of 0.0 for -0.0, `nan` for each NaN, and else the element's own."""
        if not self.infinity:
            return bits
        size = bits & self.greatest
        return select(size > self.infinity, nan, select(size == 0, size, bits))

    def _ascending(self, bits: Expr) -> Expr:
        bits = Expr(bits.value)
        if self.infinity:
            return in_float_order(bits)
        return bits ^ ~self.greatest if self.unsigned else bits
