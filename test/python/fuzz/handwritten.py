"""Draws linalg with unusual maps, for `lf.compile`, and beside each line its meaning in NumPy.

A size is an int if it is static, and else a Python expression in `n0` to `n3`, which the IR takes
as its first arguments. A position is a Python expression in the loops' counters `d0`, `d1`, …
"""

import ast
from dataclasses import dataclass, field

from .drawing import FIXED_SIZES, FREE_SIZES, Draft, as_tuple
from .interpreter import Interpreter
from .oracle import require

DTYPES = {"i32": "int32", "f32": "float32", "i64": "int64", "f64": "float64", "i8": "int8"}
DTYPES |= {"i16": "int16", "f16": "float16"}

_SIZE_OPERATIONS = {ast.Add: "addi", ast.Sub: "subi", ast.Mult: "muli", ast.FloorDiv: "divsi"}

# Each operation of a body, with NumPy's function.
ON_INTEGERS = {"addi": "add", "muli": "multiply", "subi": "subtract", "maxsi": "maximum"}
ON_INTEGERS |= {
    "minsi": "minimum",
    "xori": "bitwise_xor",
    "andi": "bitwise_and",
    "ori": "bitwise_or",
}
ON_FLOATS = {"addf": "add", "mulf": "multiply", "subf": "subtract", "maximumf": "maximum"}
ON_FLOATS |= {"minimumf": "minimum", "divf": "divide"}
COMBINERS = "addi addi addi maxsi minsi xori muli addf addf addf maximumf minimumf".split()


def size_of(text):
    return text if "n" in text else eval(text)


def type_of(shape, element):
    return f"tensor<{''.join(f'{n}x' if isinstance(n, int) else '?x' for n in shape)}{element}>"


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


class Handwritten(Draft):
    def __init__(self, draw):
        super().__init__(draw, Interpreter(40_000))
        self.shapes, self.elements, self.code = {}, {}, {}
        self._pending, self._count = [], 0

    # Writing IR.

    def emit(self, operation):
        self._count += 1
        self._pending.append(f"%t{self._count} = {operation}")
        return f"%t{self._count}"

    def index(self, size):
        """A size as a value."""
        match (
            node := ast.parse(str(size), mode="eval").body
            if not isinstance(size, ast.AST)
            else size
        ):
            case ast.Name(name):
                return f"%{name}"
            case ast.BinOp(a, operator, b):
                name, operands = _SIZE_OPERATIONS[type(operator)], [a, b]
            case ast.Call(_, operands):
                name = "maxsi"
            case _:
                return self.emit(f"arith.constant {ast.unparse(node)} : index")
        return self.emit(f"arith.{name} {', '.join([self.index(x) for x in operands])} : index")

    def mixed(self, sizes):
        return ", ".join(str(n) if isinstance(n, int) else self.index(n) for n in sizes)

    def type(self, name):
        return type_of(self.shapes[name], self.elements[name])

    def value(self, meaning, operation, shape, element):
        """A line in both languages. `operation` has `@` for its result's type."""
        name = self.define("v", meaning)
        require(len(shape) <= 5)
        self.shapes[name], self.elements[name] = list(shape), element
        self.code[name] = [*self._pending, f"%{name} = {operation.replace('@', self.type(name))}"]
        self._pending = []
        return name

    def try_step(self):
        self._pending = []
        super().try_step()

    def source(self, results):
        needed = self.needed_by(results)
        arguments = [f"%n{k}: index" for k in range(FREE_SIZES)]
        arguments += [f"%{x}: {self.type(x)}{self.code[x]}" for x in needed if x[0] == "x"]
        types = ", ".join(map(self.type, results))
        lines = [f"func.func @main({', '.join(arguments)}) -> ({types}) {{"]
        lines += [line for name in needed if name[0] == "v" for line in self.code[name]]
        lines += [f"return {', '.join(f'%{name}' for name in results)} : {types}"]
        return 'IR = """\n' + "\n  ".join(lines) + '\n}\n"""\n\n\n' + super().source(results)

    # Operands.

    def size(self):
        if self.chance(40):
            return self.pick([*FIXED_SIZES, 0])
        if self.chance(10):  # It is dynamic until it is folded.
            return f"(n0 * 0 + {self.pick([3, 0, 1, 16])})"
        return f"n{self.pick(range(FREE_SIZES))}"

    def input(self, shape, element, fill=None, **options):
        shape, layout = [size_of(str(n)) for n in shape], ""
        if shape and self.chance(20):
            options["layout"] = repr(self.pick(["strided", "reversed", "fortran", "padded"]))
            strides = ", ".join("?" * len(shape))
            layout = f" {{bufferization.buffer_layout = strided<[{strides}]>}}" * self.chance(70)
        name = self.new(
            shape, DTYPES[element], fill or self.pick(["small", "small", "mixed"]), **options
        )
        self.shapes[name], self.elements[name], self.code[name] = shape, element, layout
        return name

    def start(self):
        shape = [self.size() if k else "n0" for k in range(self.pick([1, 2, 2, 3]))]
        shape = [n if isinstance(n, str) else min(n, 17) for n in self.shuffled(shape)]
        return self.input(shape, self.pick(DTYPES))

    def filled(self, shape, element):
        number = self.pick([0, 0, 1, -3])
        value = self.emit(
            f"arith.constant {float(number) if element[0] == 'f' else number} : {element}"
        )
        dynamic, type = self.mixed(n for n in shape if isinstance(n, str)), type_of(shape, element)
        empty = self.emit(f"tensor.empty({dynamic}) : {type}")
        meaning = f"xp.filled({as_tuple(shape)}, {number}, '{DTYPES[element]}')"
        fill = f"linalg.fill ins({value} : {element}) outs({empty} : @) -> @"
        return self.value(meaning, fill, shape, element)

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
        if axes and self.chance(15):  # It skips elements, which must keep their values.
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
        table = ON_FLOATS if element[0] == "f" else ON_INTEGERS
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

        terms = [(f"%a{k}", f"a{k}") for k in range(len(nest.inputs) + 1)]
        result = self.term(nest, element, terms if not reduces and self.chance(20) else terms[:-1])
        yielded, combiner = result[0], None
        if reduces:
            table = ON_FLOATS if element[0] == "f" else ON_INTEGERS
            name = self.pick(name for name in COMBINERS if name in table)
            operands = ", ".join(self.shuffled([terms[-1][0], yielded]))
            yielded, combiner = (
                self.emit(f"arith.{name} {operands} : {element}"),
                f"np.{table[name]}",
            )
        body, self._pending = [*self._pending, f"linalg.yield {yielded} : {element}"], []

        counters, operands = ", ".join(nest.counters), [*nest.inputs, output]
        maps = ", ".join(f"affine_map<({counters}) -> ({', '.join(at)})>" for _, at in operands)
        maps = maps.replace("//", "floordiv").replace("%", "mod")
        kinds = ", ".join('"reduction"' if d in reduces else '"parallel"' for d in nest.counters)
        names = [name for name, _ in nest.inputs]
        lines = [
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"ins({', '.join(f'%{x}' for x in names)} : {', '.join(map(self.type, names))})"
            f" outs(%{output[0]} : @) {{",
            f"^bb0({', '.join(f'{value}: {element}' for value, _ in terms)}):",
            *body,
            "} -> @",
        ]
        pairs = [f"({name}, lambda {counters}: {as_tuple(at)})" for name, at in operands]
        parameters = ", ".join([*(name for _, name in terms), *nest.counters])
        meaning = (
            f"xp.generic({as_tuple(nest.extents)}, [{', '.join(pairs[:-1])}], {pairs[-1]}, "
            f"lambda {parameters}: {result[1]}, {combiner})"
        )
        return self.value(meaning, "\n    ".join(lines), self.shapes[output[0]], element)

    def window(self, v):
        """A slice of `v`: its shape, how the IR writes it, and its subscript."""
        offsets, sizes, strides = [], [], []
        for n in self.shapes[v]:
            offset, stride = self.pick([0, 0, 1, 3]), self.pick([1, 1, 2, 3])
            size = size_of(f"max(({n}) - {offset} + {stride - 1}, 0) // {stride}")
            if (offset, stride) == (0, 1):
                size = n
            require(size != 0)  # MLIR refuses an offset past the end.
            offsets, sizes, strides = [*offsets, offset], [*sizes, size], [*strides, stride]
        key = ", ".join([*(f"{a}::{b}" for a, b in zip(offsets, strides, strict=True)), "..."])
        return sizes, f"{offsets} [{self.mixed(sizes)}] {strides}", key

    def extract_slice(self, v):
        shape, where, key = self.window(v)
        operation = f"tensor.extract_slice %{v}{where} : {self.type(v)} to @"
        return self.value(f"{v}[{key}]", operation, shape, self.elements[v])

    def insert_slice(self, v):
        shape, where, key = self.window(v)
        same = [
            x for x in self.steps if (self.shapes[x], self.elements[x]) == (shape, self.elements[v])
        ]
        part = self.pick(same) if same else self.input(shape, self.elements[v])
        operation = f"tensor.insert_slice %{part} into %{v}{where} : {self.type(part)} into @"
        meaning = f"xp.inserted({part}, {v}, np.s_[{key}])"
        return self.value(meaning, operation, self.shapes[v], self.elements[v])

    def groups(self, rank, at):
        """The reassociation that joins the axes `at` and `at + 1` of `rank`."""
        return [[k, k + 1] if k == at else [k] for k in range(rank) if k != at + 1]

    def collapse(self, v):
        old = self.shapes[v]
        at = self.pick(range(len(old) - 1))
        shape = [*old[:at], size_of(f"({old[at]}) * ({old[at + 1]})"), *old[at + 2 :]]
        require(0 not in old)  # MLIR takes 0 times a dynamic size to be static.
        operation = (
            f"tensor.collapse_shape %{v} {self.groups(len(old), at)} : {self.type(v)} into @"
        )
        return self.value(f"{v}.reshape({as_tuple(shape)})", operation, shape, self.elements[v])

    def expand(self, v):
        old = self.shapes[v]
        at, k = self.pick(range(len(old))), self.pick([2, 3, 1, 4])
        shape = [*old[:at], *self.shuffled([size_of(f"({old[at]}) // {k}"), k]), *old[at + 1 :]]
        operation = f"tensor.expand_shape %{v} {self.groups(len(shape), at)}"
        operation += f" output_shape [{self.mixed(shape)}] : {self.type(v)} into @"
        meaning = f"xp.expanded({v}, {at}, {as_tuple(shape[at : at + 2])})"
        return self.value(meaning, operation, shape, self.elements[v])

    def pad(self, v):
        old, element = self.shapes[v], self.elements[v]
        require(old)
        widths = [(self.pick([1, 0, 5]), self.pick([0, 2, 9])) for _ in old]
        shape = [size_of(f"{n} + {sum(width)}") for n, width in zip(old, widths, strict=True)]
        value = self.emit(f"arith.constant {7.0 if element[0] == 'f' else 7} : {element}")
        low, high = map(list, zip(*widths, strict=True))
        arguments = ", ".join(f"%i{k}: index" for k in range(len(old)))
        operation = f"tensor.pad %{v} low{low} high{high} {{ ^bb0({arguments}):"
        operation += f" tensor.yield {value} : {element} }} : {self.type(v)} to @"
        return self.value(f"xp.pad({v}, {widths}, constant_values=7)", operation, shape, element)

    def concat(self, v):
        old, element = self.shapes[v], self.elements[v]
        at = self.pick(range(len(old)))
        other = (
            v if self.chance(30) else self.input([*old[:at], self.size(), *old[at + 1 :]], element)
        )
        shape = [*old[:at], size_of(f"{old[at]} + {self.shapes[other][at]}"), *old[at + 1 :]]
        a, b = self.shuffled([v, other])
        operation = f"tensor.concat dim({at}) %{a}, %{b} : ({self.type(a)}, {self.type(b)}) -> @"
        return self.value(f"xp.concat([{a}, {b}], {at})", operation, shape, element)

    STEPS = (*[generic] * 9, extract_slice, insert_slice, collapse, expand, pad, concat)
