"""Spells a guard in the words that patterns.mlir evaluates."""

import ast
from collections.abc import Container

from linfuse.runtime.layouts import Order, Term


class UnmatchableError(Exception):
    """Only Python can tell what this call means."""


_OPERATORS = {ast.Add: Term.ADD, ast.Mult: Term.MULTIPLY, ast.FloorDiv: Term.DIVIDE}
_ORDERS = {
    ast.Lt: Order.LESS,
    ast.Eq: Order.EQUAL,
    ast.LtE: Order.LESS | Order.EQUAL,
    ast.Gt: Order.GREATER,
    ast.NotEq: Order.LESS | Order.GREATER,
    ast.GtE: Order.GREATER | Order.EQUAL,
}


def guard_words(condition: str, first_slot: int, ints: Container[int]) -> tuple[int, list[int]]:
    """The orders that a guard allows, and its two sides. `ints` are the slots of Python ints."""

    def terms(expression: ast.expr) -> list[int]:
        match expression:
            case ast.Constant(int(value)) if value < 1 << 63:
                return [Term.CONSTANT, value]
            case ast.UnaryOp(ast.USub(), operand):
                return [Term.MULTIPLY, Term.CONSTANT, -1, *terms(operand)]
            case ast.Subscript(
                ast.Attribute(ast.Subscript(_, ast.Constant(int(number))), "shape"),
                ast.Constant(int(axis)),
            ):
                return [Term.SIZE, first_slot + number, axis]
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return [_OPERATORS[type(operator)], *terms(left), *terms(right)]
            case ast.BinOp(left, ast.Sub(), right):
                return terms(ast.BinOp(left, ast.Add(), ast.UnaryOp(ast.USub(), right)))
            case ast.Call(ast.Attribute(ast.Subscript(_, ast.Constant(int(number))), "item")):
                if first_slot + number in ints:
                    return [Term.INT, first_slot + number]
            case ast.Call(ast.Name("max"), [left, right]):
                return [Term.MAX, *terms(left), *terms(right)]
        raise UnmatchableError

    match ast.parse(condition, mode="eval").body:
        case ast.Compare(left, [relation], [right]) if type(relation) in _ORDERS:
            return _ORDERS[type(relation)], [*terms(left), *terms(right)]
    raise UnmatchableError
