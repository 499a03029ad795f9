"""A function, and the states in which it is called, drawn line by line.

The source defines `program(jit, exact)`, which gives the function and a generator. That sets up
each state, and yields the arguments and the variables outside. A name's letter places its line:

| Letter | Is                                                         |
|--------|------------------------------------------------------------|
| x      | an array that the caller has                               |
| a      | a parameter of the function                                |
| g, c   | a global, a cell                                           |
| d      | a function that it calls                                   |
| v, u   | a value that it computes, a statement                      |
| s      | a statement of the caller's, which leads to the next state |

A step works on a *reference*, an expression such as `v3` or `a1['w'][1:]`.
"""

import re
import textwrap

import numpy as np

from .drawing import FREE_SIZES, Draft, as_tuple
from .memories import Memories, unchecked
from .oracle import Oracle

DRAFT_SIZES = [14, 18, 22, 26]
"""Neither they nor their slices are equal, so shapes that agree here mostly agree at any size."""

MAX_CHANGES = 3
"""Each may cost a compilation."""


class Scene(Draft):
    def __init__(self, draw):
        super().__init__(draw, oracle := Oracle(100_000))
        self.values |= {f"n{k}": DRAFT_SIZES[k] for k, size in enumerate(self.sizes) if size > 1}
        self.values |= {"new": Memories(oracle, 0), "exact": unchecked}
        self.likes = {}
        """For a reference, what the caller can write for an array of its shape. None if only the
        data decide that."""

    def value(self, reference):
        with np.errstate(all="ignore"):
            return eval(reference, self.values)

    def named(self, letters):
        return [name for name in self.lines if name[0] in letters]

    def add(self, letter, text):
        """A line that is not run now."""
        self.lines[name := f"{letter}{len(self.lines)}"] = text
        return name

    def run(self, statement):
        with np.errstate(all="ignore"):
            exec(statement, self.values)

    def like(self, reference, form="{}"):
        return self.likes[reference] and form.format(self.likes[reference])

    def shaped(self, reference, like):
        self.likes[reference] = like
        return reference

    def local(self, expression, like):
        return self.shaped(self.define("v", expression), like)

    def change(self, statement):
        self.add("s", statement)

    def function(self, parameters, body, decorator=""):
        name = f"d{len(self.lines)}"
        return self.add("d", decorator + _function(name, parameters, body))

    def source(self, results):
        def line(name):
            return self.lines[name] if name[0] in "dus" else f"{name} = {self.lines[name]}"

        arguments = as_tuple(self.lines[name] for name in self.named("a"))
        call = f"yield {arguments}, {as_tuple(self.named('gc'))}"
        states = [*map(line, self.named("xgc")), call]
        chosen = self.shuffled(self.named("s"))[:MAX_CHANGES]
        states += [text for name in chosen for text in (line(name), call)]
        body = [*map(line, self.named("vu")), f"return {as_tuple(results)}"]
        program = [
            *(f"{name} = None" for name in self.named("c")),
            *map(line, self.named("d")),
            _function("f", self.named("a"), body),
            _function("states", ["new", *(f"n{k}" for k in range(FREE_SIZES))], states),
            "return jit(f), states",
        ]
        text = _block("def program(jit, exact)", program) + "\n"
        return (
            "from fuzz.memories import Box, Slots\n\n" * bool(re.search("Box|Slots", text)) + text
        )


def _block(head, lines):
    return f"{head}:\n" + textwrap.indent("\n".join(lines), "    ")


def _function(name, parameters, body):
    bound = re.findall(r"(?:^|[:;]) *([gc]\d+) [^\s=]*= ", "\n".join(body), re.M)
    scopes = [f"{'global' if x[0] == 'g' else 'nonlocal'} {x}" for x in dict.fromkeys(bound)]
    return _block(f"def {name}({', '.join(parameters)})", [*scopes, *body])
