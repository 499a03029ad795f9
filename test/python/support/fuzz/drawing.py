"""A straight-line program that is drawn line by line, with NumPy running each as it is added.

Its source defines `program(xp, new, sizes)`. `xp` is linfuse or the oracle, and `new` gives the
next input. A step that the oracle refuses is left out, and so is one that no result needs.
"""

import re
import warnings
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from .inputs import Inputs, constant
from .oracle import Unsuitable, require

FREE_SIZES = 4
"""`n0` to `n3` change from trial to trial, without a new compilation."""

FIRST_SIZES = [3, 2, 5, 4, 7, 8, 9, 16, 17, 33, 3, 2, 5, 1, 1, 0]
FIXED_SIZES = [2, 3, 4, 5, 6, 7, 8, 13, 15, 16, 17, 31, 32, 33, 64, 65, 70, 1]

REFUSALS = Unsuitable, TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError
_NAME = re.compile(r"\b[vx]\d+\b")


@dataclass(frozen=True)
class Case:
    source: str
    sizes: tuple[int, ...]
    """Of the first trial, which is known to suit the oracle."""


class Draft:
    """A subclass has `start`, which adds the first value, and `STEPS`, which add further ones."""

    def __init__(self, draw, oracle):
        self.draw = draw
        self.sizes = tuple(self.pick(FIRST_SIZES) for _ in range(FREE_SIZES))
        self.lines = {}
        self.values = {f"n{k}": size for k, size in enumerate(self.sizes)}
        self.values |= {"xp": oracle, "new": Inputs(oracle, 0), "constant": constant, "np": np}
        self.steps = []
        """The values that steps may work on."""

    # Hypothesis shrinks towards the first of the options, and towards False.

    def pick(self, options):
        options = list(options)
        require(options)
        return options[self.draw(st.integers(0, len(options) - 1))]

    def chance(self, percent):
        return self.draw(st.integers(0, 19)) >= 20 - percent // 5

    def shuffled(self, items):
        items = list(items)
        return [items.pop(self.pick(range(len(items)))) for _ in range(len(items))]

    def define(self, letter, expression):
        name = f"{letter}{len(self.lines)}"
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            self.values[name] = eval(expression, self.values)
        self.lines[name] = expression
        return name

    def new(self, shape, dtype, fill, **options):
        return self.define("x", call_of_new(len(self.lines), shape, dtype, fill, **options))

    def earlier(self):
        return self.pick(reversed(self.steps))

    def try_step(self):
        count = len(self.lines)
        try:
            step = self.pick(self.STEPS)
            source = self.earlier() if self.chance(20) else self.steps[-1]
            self.steps.append(step(self, source))
        except REFUSALS:
            self.lines = dict(list(self.lines.items())[:count])

    def needed_by(self, results):
        needed = set(results)
        for name in reversed(self.lines):
            if name in needed:
                needed.update(_NAME.findall(self.lines[name]))
        return [name for name in self.lines if name in needed]

    def source(self, results):
        body = [f"{name} = {self.lines[name]}" for name in self.needed_by(results)]
        head = f"def program(xp, new, {', '.join(f'n{k}' for k in range(FREE_SIZES))}):"
        return "\n    ".join([head, *body, f"return {as_tuple(results)}"]) + "\n"


def as_tuple(items):
    items = list(map(str, items))
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def call_of_new(label, shape, dtype, fill, **options):
    """`shape` is a list of expressions, or one for a tuple."""
    shape = shape if isinstance(shape, str) else as_tuple(shape)
    more = "".join(f", {key}={value}" for key, value in options.items())
    return f"new({label}, {shape}, '{dtype}', '{fill}'{more})"


@st.composite
def cases(draw, kind):
    """Of the subclass `kind`."""
    draft = kind(draw)
    draft.steps.append(draft.start())

    @st.composite
    def step(draw_within):  # As an item of a list, a whole step can be shrunk away.
        draft.draw = draw_within
        draft.try_step()

    draw(st.lists(step(), min_size=2, max_size=14))
    draft.draw = draw
    extra = [name for name in draft.steps[1:-1] if draft.chance(20)]
    return Case(draft.source(list(dict.fromkeys([*extra, draft.steps[-1]]))), draft.sizes)
