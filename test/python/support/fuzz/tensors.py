"""Draws MLIR's operations on whole tensors, and beside each line its meaning in NumPy.

A size is an int if it is static, and else a Python expression in `n0` to `n3`, which the IR takes
as its first arguments.
"""

import ast

from .drawing import FIXED_SIZES, FREE_SIZES, Draft, as_tuple
from .interpreter import Interpreter
from .oracle import require

DTYPES = {"i32": "int32", "f32": "float32", "i64": "int64", "f64": "float64", "i8": "int8"}
DTYPES |= {"i16": "int16", "f16": "float16"}

_SIZE_OPERATIONS = {ast.Add: "addi", ast.Sub: "subi", ast.Mult: "muli", ast.FloorDiv: "divsi"}

# Each operation of `arith`, with NumPy's function.
ON_INTEGERS = {"addi": "add", "muli": "multiply", "subi": "subtract", "maxsi": "maximum"}
ON_INTEGERS |= {
    "minsi": "minimum",
    "xori": "bitwise_xor",
    "andi": "bitwise_and",
    "ori": "bitwise_or",
}
ON_FLOATS = {"addf": "add", "mulf": "multiply", "subf": "subtract", "maximumf": "maximum"}
ON_FLOATS |= {"minimumf": "minimum", "divf": "divide"}


def operations_on(element):
    return ON_FLOATS if element[0] == "f" else ON_INTEGERS


def size_of(text):
    return text if "n" in text else eval(text)


def type_of(shape, element):
    return f"tensor<{''.join(f'{n}x' if isinstance(n, int) else '?x' for n in shape)}{element}>"


class Tensors(Draft):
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

    def values_of(self, meanings, operation, shape, element):
        """For an operation with one result or two. Steps may use both, and this gives the last."""
        if len(meanings) == 1:
            return self.value(meanings[0], operation, shape, element)
        first = self.value(f"({', '.join(meanings)})[0]", operation, shape, element)
        self.code[first][-1] = self.code[first][-1].replace(" =", f", %{first}_ =", 1)
        cast = f"tensor.cast %{first}_ : @ to @"
        second = self.value(f"({first}, {meanings[1]})[1]", cast, shape, element)
        self.steps.append(first)
        return second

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
        if self.chance(25):  # It is dynamic until it is folded.
            return f"(n0 * 0 + {self.pick([3, 1, 1, 0, 1, 16])})"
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

    # Steps.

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

    def convert(self, v):
        old, new = self.elements[v], self.pick(DTYPES)
        require(old != new and (old[0], new[0]) != ("f", "i"))  # That is undefined for NaN.
        name = (
            "sitofp" if old[0] != new[0] else ("ext", "trunc")[int(old[1:]) > int(new[1:])] + new[0]
        )
        operation = f"arith.{name.replace('exti', 'extsi')} %{v} : {self.type(v)} to @"
        return self.value(f"{v}.astype('{DTYPES[new]}')", operation, self.shapes[v], new)

    def loop(self, v):
        """Two tensors that change places in each step."""
        shape, element = self.shapes[v], self.elements[v]
        other = self.pick([self.input, self.filled])(shape, element) if self.chance(80) else v
        name, function = self.pick(operations_on(element).items())
        count = self.pick([2, 1, 0, 3, "n3 - n3 // 4 * 4"])
        bounds = f"{self.index(0)} to {self.index(count)} step {self.index(1)}"
        operation = f"scf.for %i = {bounds} iter_args(%p = %{v}, %q = %{other}) -> (@, @) {{"
        operation += f" %r = arith.{name} %p, %q : @ scf.yield %q, %r : @, @ }}"
        meanings = [f"xp.looped(xp.{function}, {v}, {other}, {count})[{k}]" for k in (0, 1)]
        return self.values_of(meanings, operation, shape, element)

    def matmul(self, v):
        shape, element, columns = self.shapes[v], self.elements[v], self.size()
        require(len(shape) == 2)
        right = self.input([shape[1], columns], element, "small")
        start = self.pick([self.filled, self.input])([shape[0], columns], element)
        operation = f"linalg.matmul ins(%{v}, %{right} : {self.type(v)}, {self.type(right)})"
        operation += f" outs(%{start} : @) -> @"
        return self.value(
            f"xp.product({v}, {right}, {start})", operation, self.shapes[start], element
        )

    STEPS = (extract_slice, insert_slice, collapse, expand, pad, concat, convert, loop, matmul)
