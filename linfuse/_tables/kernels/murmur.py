"""MurmurHash3 (x86, 32 bits, seed 0) in IR, for scalars and in the body of a generic."""

from collections.abc import Sequence

from linfuse.dialect.builder import Expr, constant, int_type

from .memory import unsigned

BLOCK = 4
"""The bytes that are mixed in at once."""


def _rotated(word: Expr, bits: int) -> Expr:
    return word << bits | unsigned(word) >> 32 - bits


def seed() -> Expr:
    return constant(0, int_type(32))


def scrambled(block: Expr) -> Expr:
    return _rotated(block * 0xCC9E2D51, 15) * 0x1B873593


def mixed(state: Expr, block: Expr) -> Expr:
    return _rotated(state ^ scrambled(block), 13) * 5 + 0xE6546B64


def bucket(state: Expr, length: Expr | int, size: Expr) -> Expr:
    """The hash of `length` bytes that led to `state`, modulo `size`."""
    state = unsigned(state) ^ (length if isinstance(length, int) else length.resize(state.type))
    state = (state ^ state >> 16) * 0x85EBCA6B
    state = (state ^ state >> 13) * 0xC2B2AE35
    return (state ^ state >> 16) % size.resize(state.type)


def bucket_of(blocks: Sequence[Expr], size: Expr) -> Expr:
    state = seed()
    for block in blocks:
        state = mixed(state, block)
    return bucket(state, BLOCK * len(blocks), size)
