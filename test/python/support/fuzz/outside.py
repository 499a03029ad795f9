"""Draws the ways by which a value reaches a function, and how it changes between calls."""

import re
from typing import NamedTuple

import numpy as np
from reference import DTYPES, LAYOUTS

from .drawing import call_of_new
from .memories import Box, Slots
from .scenes import Scene


class Holder(NamedTuple):
    made: str
    read: str
    written: str | None


CONTAINERS = [
    Holder("[{}]", "[0]", "[0]"),
    Holder("{{'w': {}}}", "['w']", "['w']"),
    Holder("[0, {}]", "[-1]", "[-1]"),
    Holder("({},)", "[0]", None),
]
HOLDERS = [
    *CONTAINERS,
    *(Holder("Box({})", read, ".w") for read in (".w", ".w", ".held", ".get()")),
    Holder("Slots({})", ".w", ".w"),
    Holder("{{'w': {}}}", ".get('w')", "['w']"),
]
WRITABLE_LAYOUTS = [name for name in LAYOUTS if name != "broadcast"]

_MAY_COPY = re.compile(r"np\.copy|np\.empty|reshape|ravel")


def _held(holders, expression):
    for holder in reversed(holders):
        expression = holder.made.format(expression)
    return expression


class Place(NamedTuple):
    """A global or a cell, and the objects from there to a value."""

    root: str
    holders: list[Holder]

    def path(self, depth=None):
        return self.root + "".join(holder.read for holder in self.holders[:depth])

    def rebindings(self, expression):
        """Statements that put a new value there. Some replace the objects on the way too."""
        yield f"{self.root} = {_held(self.holders, expression)}"
        for depth, holder in enumerate(self.holders):
            if holder.written:
                rest = _held(self.holders[depth + 1 :], expression)
                yield f"{self.path(depth)}{holder.written} = {rest}"


class Outside(Scene):
    def __init__(self, draw):
        super().__init__(draw)
        self.values |= {"Box": Box, "Slots": Slots}

    # Where a value is.

    def argument(self, x):
        holders = [self.pick(CONTAINERS) for _ in range(self.pick([0, 0, 0, 1, 1, 2]))]
        path = Place(self.define("a", _held(holders, x)), holders).path()
        return self.shaped(path, x) if all(h.written for h in holders) else self.local(path, x)

    def place(self, expression):
        holders = [self.pick(HOLDERS) for _ in range(self.pick([0, 0, 1, 1, 2]))]
        return Place(self.define(self.pick("gc"), _held(holders, expression)), holders)

    def read(self, place, like=None):
        path = place.path()
        if self.chance(25):
            helper = self.function([], [f"return {path}"], "@jit\n" * self.chance(25))
            self.values[helper] = lambda: self.value(path)
            return self.local(f"{helper}()", like)
        is_target = all(holder.read == holder.written for holder in place.holders)
        return self.shaped(path, like) if is_target and self.chance(70) else self.local(path, like)

    def rebind(self, place, expression):
        self.change(self.pick(reversed(list(place.rebindings(expression)))))

    # Arrays.

    def layout(self):
        return {"layout": repr(self.pick(WRITABLE_LAYOUTS))} if self.chance(45) else {}

    def another(self, shape, dtype, fill="small", **options):
        """As `new`, but for a later state."""
        return call_of_new(1000 + len(self.lines), shape, dtype, fill, **options)

    def passed(self, x, others=()):
        """A reference to the caller's `x`. One of the `others` may take its place later."""
        if not self.chance(35):
            if others and self.chance(25):
                self.change(f"{x} = {self.pick(others)}")
            return self.argument(x)
        place = self.place(x)
        if others and self.chance(40):
            self.rebind(place, self.pick(others))
        elif others and self.chance(60):
            self.change(f"{place.path()}[...] = {others[0]}")
        return self.read(place, x)

    def given(self, shape, dtype, fill="small", aliases=(), **options):
        """A new array, as an argument or from outside."""
        layout = self.layout()
        x = self.new(shape, dtype, fill, **options, **layout)
        others = [self.another(shape, dtype, fill, **options, **k) for k in (layout, self.layout())]
        return self.passed(x, [*others, *aliases])

    def aliases(self, v):
        """The caller's views of an input that have the shape and dtype of `v`."""
        like = self.likes[v]
        if not like or _MAY_COPY.search(like):
            return []
        array = self.value(like)
        if not isinstance(array, np.ndarray) or array.dtype != self.value(v).dtype:
            return []
        return [like, like, f"{like}[...]", *[f"{like}[::-1]"] * (array.ndim > 0)]

    def alias(self, v):
        """An input once more, or a view of one."""
        x = self.define("x", self.pick(self.aliases(v)))
        return self.passed(x, [self.another(f"{x}.shape", self.value(x).dtype)])

    def siblings(self, shape, dtype):
        """Two views of one array, which are interleaved, adjacent or, now and then, overlapping."""
        sizes, first, second = self.pick(
            [
                *[("(*{}, 2)", "[..., 0]", "[..., 1]")] * 2,
                ("(*{}, 3)", "[..., 2]", "[::-1, ..., 0]"),
                ("(2, *{})", "[0, ...]", "[1, ...]"),
                ("(2 * {0}[0], *{0}[1:])", "[::2]", "[1::2]"),
                ("(1 + {0}[0], *{0}[1:])", "[1:]", "[:-1]"),
            ]
        )
        base = self.new(sizes.format(shape), dtype, "small", **self.layout())
        return [self.passed(self.define("x", base + key)) for key in (first, second)]

    def table(self, dtype):
        """A vector from outside, whose length, contents and dtype may change."""
        options = {"frozen": True} if self.chance(15) else self.layout()
        place = self.place(x := self.new([self.pick([3, 2, 9])], dtype, "small", **options))
        if "frozen" in options or self.chance(50):
            kin = [other for other in DTYPES if other.kind == np.dtype(dtype).kind]
            other = self.pick(kin) if self.chance(25) else dtype
            self.rebind(place, self.another([self.pick([3, 2, 9, 1, 17])], other, **options))
        else:
            key = self.pick(["0", "-1", "..."])
            self.change(f"{place.path()}[{key}] = {place.path()}[{key}] < 1")
        return self.read(place, None if "frozen" in options else f"np.copy({x})")

    # What Python uses.

    def setting(self, options):
        """A value from outside that becomes another of the `options`."""
        first, second = self.shuffled(options)[:2]
        place = self.place(str(first))
        self.rebind(place, str(second))
        if self.chance(15):
            self.rebind(place, str(first))
        return self.read(place)

    def numbers(self):
        """Several from outside, whose values and count may change."""
        made, items, changes = self.pick(
            [
                ("[1, 2]", "{}", [".append(3)", ".pop()", "[0] = 4", ".reverse()", ".clear()"]),
                ("{'p': 1, 'q': 2}", "{}.values()", ["['r'] = 3", ".pop('p')", "['q'] = 5"]),
            ]
        )
        place = self.place(made)
        self.change(place.path() + self.pick(changes))
        return items.format(self.read(place))

    def condition(self):
        if self.chance(35):
            return self.setting([True, False, 0, 2, None, "'a'"])
        table = self.table(self.pick(["int64", "float32", "int8"]))
        if self.likes[table] and self.chance(25):
            self.add("u", f"{table} -= 1")
        form = ["{}[0] > 0", "{}[-1] > 0", "{}.max() > 1", "len({}) > 2", "int({}[0]) % 2"]
        return self.pick(form).format(table)
