"""Draws linalg with unusual maps, for `lf.compile`.

A position is a Python expression in the loops' counters `d0`, `d1` and so on.
"""

import re
from dataclasses import dataclass, field

from .drawing import as_tuple
from .oracle import require
from .tensors import DTYPES, Tensors, operations_on, size_of

COMBINERS = "addi addi addi maxsi minsi xori muli addf addf addf maximumf minimumf".split()


@dataclass
class Nest:
    """A generic as it is drawn: its loops' extents, and each input with its positions."""

    extents: list = field(default_factory=list)
    inputs: list = field(default_factory=list)

    def loop(self, extent):
        self.extents.append(size_of(str(extent)))
        return f"d{len(self.extents) - 1}"

    @property
    def counters(self):
        return [f"d{k}" for k in range(len(self.extents))]

    def extent(self, counter):
        return self.extents[int(counter[1:])]


class Handwritten(Tensors):
    # Maps.

    def position_in(self, nest, size):
        """New loops that walk along an axis of this size, and where they are in it."""
        k, n, is_static = self.pick([2, 3, 4, 5, 8, 17]), f"({size})", isinstance(size, int)
        match self.pick("plain plain plain floordiv offset stride split window mod last".split()):
            case "floordiv" if self.chance(80):
                return f"{nest.loop(f'{n} * {k}')} // {k}"
            case "floordiv":
                return f"({nest.loop(f'max({n} * {k} - 1, 0)')} + 1) // {k}"
            case "offset":  # Now and then it runs over the end.
                return f"{nest.loop(f'max({n} - {k - self.chance(10)}, 0)')} + {k}"
            case "stride":
                return f"{nest.loop(f'({n} + {k - 1}) // {k}')} * {k}"
            case "split":
                return f"{nest.loop(f'{n} // {k}')} * {k} + {nest.loop(k)}"
            case "window":
                return f"{nest.loop(f'max({n} - {k - 1}, 0)')} + {nest.loop(k)}"
            case "mod" if is_static and size:
                return f"({nest.loop(self.size())} * {self.pick([1, 1, 3, -1])} + {k}) % {size}"
            case "mod":
                counter = nest.loop(f"{n} // {k} * {k}")
                return f"{counter} // {k} * {k} + ({counter} + 1) % {k}"
            case "last" if is_static:
                return f"{size - 1} - {nest.loop(size)}" if self.chance(80) else str(size - 1)
        return nest.loop(size)

    def axis_for(self, nest):
        """A position in terms of the loops, and the size of an axis that just holds it."""
        d, e, k = self.pick(nest.counters), self.pick(nest.counters), self.pick([2, 3, 4, 7, 16])
        m, n = f"({nest.extent(d)})", f"({nest.extent(e)})"
        options = [(d, m)] * 6 + [
            (f"{d} // {k}", f"({m} + {k - 1}) // {k}"),
            (f"{d} % {k}", k),
            (f"{d} + {k}", f"{m} + {k}"),
            (f"{d} * {k}", f"max({m} * {k} - {k - 1}, 0)"),
            (f"{d} + {e}", f"max({m} + {n} - 1, 0)"),
            (f"({d} + {e} * 2) // 3 % {k}", k),
            (f"({d} - {e}) % {k}", k),
            ("0", 1),
        ]
        return self.pick(options)

    def add_input(self, nest, element):
        """An earlier value whose sizes are those of some loops, or else a new input."""
        other = self.earlier()
        if self.elements[other] == element and set(self.shapes[other]) <= set(nest.extents):
            if self.chance(50):
                matching = [
                    [d for d in nest.counters if nest.extent(d) == n] for n in self.shapes[other]
                ]
                return nest.inputs.append((other, list(map(self.pick, matching))))
        axes = [
            self.axis_for(nest) for _ in range(self.pick([1, 2, 1, 0, 3]) if nest.extents else 0)
        ]
        nest.inputs.append((self.input([n for _, n in axes], element), [at for at, _ in axes]))

    def output_for(self, nest, parallel, element, reduces):
        axes = [(d, nest.extent(d)) for d in self.shuffled(parallel)]
        if axes and self.chance(20):  # It skips elements, which must keep their values.
            d, n = axes.pop()
            axes.append(self.pick([(f"{d} * 2 + 1", f"({n}) * 2"), (f"{d} + 3", f"({n}) + 4")]))
        if reduces and self.chance(15):
            axes.append((f"{reduces[0]} % 3", 3))
        if self.chance(10):
            axes.insert(0, ("0", 1))
        shape = [size_of(str(n)) for _, n in axes]
        same = [x for x in self.steps if (self.shapes[x], self.elements[x]) == (shape, element)]
        if same and self.chance(40):
            start = self.pick(same)
        else:
            start = (
                self.input(shape, element, "small")
                if self.chance(25)
                else self.filled(shape, element)
            )
        return start, [at for at, _ in axes]

    # Bodies. A term is a value of the IR and its meaning.

    def counter(self, nest, element):
        loop = self.pick(range(len(nest.extents)))
        value = self.emit(f"linalg.index {loop} : index")
        whole = element if element[0] == "i" else "i32"
        value = self.emit(f"arith.index_cast {value} : index to {whole}")
        if whole != element:
            value = self.emit(f"arith.sitofp {value} : i32 to {element}")
        return value, f"d{loop}.astype('{DTYPES[element]}')"

    def combined(self, a, b, element):
        table = operations_on(element)
        name = self.pick([*list(table)[:2], *table])
        return self.emit(
            f"arith.{name} {a[0]}, {b[0]} : {element}"
        ), f"xp.{table[name]}({a[1]}, {b[1]})"

    def term(self, nest, element, terms):
        """One that depends on all `terms`."""
        result, is_float = terms[0], element[0] == "f"
        for term in terms[1:]:
            result = self.combined(*self.shuffled([result, term]), element)
        if nest.extents and self.chance(20):
            result = self.combined(result, self.counter(nest, element), element)
        if nest.extents and self.chance(30):  # With `eq`, it is a one-hot.
            a, b = self.pick(terms), self.counter(nest, element)
            relation, symbol = self.pick([("eq", "=="), ("eq", "=="), ("lt", "<"), ("ge", ">=")])
            name = f"cmpf o{relation}" if is_float else f"cmpi {'s' * (relation != 'eq')}{relation}"
            holds = self.emit(f"arith.{name}, {a[0]}, {b[0]} : {element}")
            zero = self.emit(f"arith.constant {0.0 if is_float else 0} : {element}")
            chosen = self.emit(f"arith.select {holds}, {result[0]}, {zero} : {element}")
            result = chosen, f"np.where({a[1]} {symbol} {b[1]}, {result[1]}, 0)"
        if not is_float and self.chance(10):
            table = self.input([8], element)
            mask = self.emit(f"arith.constant 7 : {element}")
            at = self.emit(f"arith.andi {result[0]}, {mask} : {element}")
            at = self.emit(f"arith.index_cast {at} : {element} to index")
            found = self.emit(f"tensor.extract %{table}[{at}] : {self.type(table)}")
            result = found, f"xp.extract({table}, {result[1]} & 7)"
        return result

    # Steps.

    def generic(self, v):
        nest, element = Nest(), self.elements[v]
        axes = {
            k: self.position_in(nest, self.shapes[v][k])
            for k in self.shuffled(range(len(self.shapes[v])))
        }
        nest.inputs.append((v, [axes[k] for k in sorted(axes)]))
        if self.chance(25):
            nest.loop(self.size())
        require(len(nest.extents) <= 5)
        for _ in range(self.pick([0, 1, 1, 2])):
            self.add_input(nest, element)
        reduces = [d for d in nest.counters if self.chance(50)] if self.chance(50) else []
        parallel = [d for d in nest.counters if d not in reduces]
        output = self.output_for(nest, parallel, element, reduces)
        # MLIR takes each loop's extent from an axis that it indexes plainly.
        positions = {at for _, axes in [*nest.inputs, output] for at in axes}
        if lacking := [d for d in nest.counters if d not in positions]:
            nest.inputs.append((self.input(list(map(nest.extent, lacking)), element), lacking))
        # Its verifier takes the step -1 for the last one of an empty loop.
        require(0 not in nest.extents or positions <= set(nest.counters))

        outputs = [output]
        if self.chance(20):
            outputs.append((self.filled(self.shapes[output[0]], element), output[1]))
        return self.write(nest, outputs, reduces, element)

    def yielded(self, nest, element, so_far, reduces):
        """An output's new element, the meaning of its term, and NumPy's function that adds it."""
        terms = [(f"%a{k}", f"a{k}") for k in range(len(nest.inputs))]
        if not reduces:
            return *self.term(nest, element, terms + [(so_far, "old")] * self.chance(20)), None
        value, meaning = self.term(nest, element, terms)
        table = operations_on(element)
        name = self.pick(name for name in COMBINERS if name in table)
        if name == "addf":
            meaning = re.sub(r"^xp.multiply", "xp.exact", meaning)
        operands = ", ".join(self.shuffled([so_far, value]))
        return self.emit(f"arith.{name} {operands} : {element}"), meaning, f"np.{table[name]}"

    def write(self, nest, outputs, reduces, element):
        olds = [f"%old{k}" for k in range(len(outputs))]
        values, *meanings = zip(
            *(self.yielded(nest, element, x, reduces) for x in olds), strict=True
        )
        body, self._pending = self._pending, []

        def listed(operands):
            names = [name for name, _ in operands]
            return f"{', '.join(f'%{x}' for x in names)} : {', '.join(map(self.type, names))}"

        counters, elements = ", ".join(nest.counters), [f"a{k}" for k in range(len(nest.inputs))]
        maps = (f"affine_map<({counters}) -> ({', '.join(at)})>" for _, at in nest.inputs + outputs)
        maps = ", ".join(maps).replace("//", "floordiv").replace("%", "mod")
        kinds = ", ".join('"reduction"' if d in reduces else '"parallel"' for d in nest.counters)
        arguments = [*(f"%{name}" for name in elements), *olds]
        lines = [
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"ins({listed(nest.inputs)}) outs({listed(outputs)}) {{",
            f"^bb0({', '.join(f'{value}: {element}' for value in arguments)}):",
            *body,
            f"linalg.yield {', '.join(values)} : {', '.join([element] * len(outputs))}",
            f"}} -> ({', '.join('@' * len(outputs))})",
        ]

        def pair(name, at):
            return f"({name}, lambda {counters}: {as_tuple(at)})"

        inputs = ", ".join(pair(*operand) for operand in nest.inputs)
        parameters = ", ".join([*elements, "old", *nest.counters])
        calls = [
            f"xp.generic({as_tuple(nest.extents)}, [{inputs}], {pair(*output)}, "
            f"lambda {parameters}: {term}, {combiner})"
            for output, term, combiner in zip(outputs, *meanings, strict=True)
        ]
        return self.values_of(calls, "\n    ".join(lines), self.shapes[outputs[0][0]], element)

    STEPS = (*[generic] * 14, *Tensors.STEPS)
