"""The arithmetic on sizes that a plan may do. A register holds a value's bits, from 0."""

import operator
import struct
from collections.abc import Callable
from typing import Any

Function = Callable[..., int]


def _truncated(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _shifted_left(a: int, b: int) -> int:
    return a << min(b, 64)


_RELATIONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}

_UNSIGNED: dict[str, Function] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": lambda a, b: -(-a // b),
    "minui": min,
    "maxui": max,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": _shifted_left,
    "shrui": operator.rshift,
    "cmpi_eq": operator.eq,
    "cmpi_ne": operator.ne,
    **{f"cmpi_u{name}": relation for name, relation in _RELATIONS.items()},
    **dict.fromkeys(("extui", "trunci", "index_castui"), int),
}

_SIGNED: dict[str, Function] = {
    "divsi": _truncated,
    "remsi": lambda a, b: a - b * _truncated(a, b),
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "minsi": min,
    "maxsi": max,
    "shrsi": lambda a, b: a >> (b & 0xFF),
    "sitofp": lambda a: _bits(float(a)),
    **{f"cmpi_s{name}": relation for name, relation in _RELATIONS.items()},
    **dict.fromkeys(("extsi", "index_cast"), int),
}


def _bits(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little")


def _float(bits: int) -> float:
    return float(struct.unpack("<d", bits.to_bytes(8, "little"))[0])


def _float_comparison(predicate: str) -> Function:
    """MLIR's: one that starts with `u` holds if a number is NaN, and one with `o` does not."""
    relations = _RELATIONS | {"eq": operator.eq, "ne": operator.ne}
    if_nan = predicate[0] == "u" or predicate == "true"
    relation: Any = relations.get(predicate[1:], lambda a, b: predicate in ("ord", "true"))

    def compare(first: int, second: int) -> int:
        a, b = _float(first), _float(second)
        return int(if_nan if a != a or b != b else relation(a, b))

    return compare


def signed(value: int, bits: int = 64) -> int:
    sign = 1 << (bits - 1)
    return (value ^ sign) - sign


def function_for(name: str, bits: int) -> Function:
    """The operation of MLIR's `arith` on operands of `bits`. The caller wraps its result."""
    if name in _SIGNED:
        function = _SIGNED[name]
        return lambda *operands: function(*[signed(value, bits) for value in operands])
    if name == "ctlz":
        return lambda value: bits - value.bit_length()
    if name == "mulf":
        return lambda a, b: _bits(_float(a) * _float(b))
    return _float_comparison(name[5:]) if name.startswith("cmpf_") else _UNSIGNED[name]
