"""Hashes of integers, whose top bits choose a slot."""

from linfuse.dialect.builder import Expr

GOLDEN = 0x9E3779B97F4A7C15
"""2⁶⁴ over the golden ratio. The top bits of a product with it depend on all of the key."""


def mixed(key: Expr, seed: Expr) -> Expr:
    """An unsigned hash of 32 or 64 bits, for scalars or vectors.

    One product leaves keys at some strides in clusters, which a second one breaks up.
    """
    factor = GOLDEN >> 64 - key.bits
    once = ((key ^ seed) * factor).as_unsigned()
    return (once ^ once >> key.bits // 2) * factor
