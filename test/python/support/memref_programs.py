"""Random kernels on views of memrefs, and upstream's own scalar code for a kernel."""

import ctypes
import math
import random
from typing import NamedTuple

from mlir import execution_engine, ir, passmanager, runtime

SHAPES = [(4, 6), (24,), (2, 3, 4)]

_TO_LLVM = (
    "convert-linalg-to-loops,scf-forall-to-for,expand-strided-metadata,lower-affine,"
    "convert-vector-to-scf,lower-affine,convert-scf-to-cf,convert-vector-to-llvm,arith-expand,"
    "finalize-memref-to-llvm,convert-to-llvm,reconcile-unrealized-casts"
)


def run_upstream(text, *arrays):
    """Calls `@main`, which returns nothing, as loops in a stock ExecutionEngine."""
    with ir.Context():
        module = ir.Module.parse(text)
        ir.SymbolTable(module.operation)["main"].attributes["llvm.emit_c_interface"] = (
            ir.UnitAttr.get()
        )
        passmanager.PassManager.parse(f"builtin.module({_TO_LLVM})").run(module.operation)
        engine = execution_engine.ExecutionEngine(module, opt_level=0)
    descriptors = map(runtime.get_ranked_memref_descriptor, arrays)
    engine.invoke("main", *(ctypes.pointer(ctypes.pointer(x)) for x in descriptors))


class View(NamedTuple):
    name: str
    shape: tuple
    type: str
    is_whole: bool = False


def _dense(shape):
    return f"memref<{''.join(f'{n}x' for n in shape)}i32>"


def _loose(rank):
    return f"memref<{'?x' * rank}i32, strided<[{', '.join('?' * rank)}], offset: ?>>"


class Program:
    """`text` takes an i32 array for each of SHAPES, and a vector of i64 that holds 0 to 31.

    Numbers come from that vector or from constants, so some are known only at run time.
    """

    def __init__(self, seed, statements=4):
        self.random, self.lines = random.Random(seed), []
        self.opaque = self.random.choice([0, 0, 0.3, 1])
        self.counters = []
        self.views = [View(f"%a{k}", shape, _dense(shape), True) for k, shape in enumerate(SHAPES)]
        arguments = ", ".join(f"{view.name}: {view.type}" for view in self.views)
        for _ in range(statements):
            self.statement(0)
        self.text = "\n".join(
            [f"func.func @main({arguments}, %n: memref<32xi64>) {{", *self.lines, "return }"]
        )

    def emit(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def number(self, n):
        constant = self.emit(f"arith.constant {n} : index")
        if not 0 <= n < 32 or self.random.random() >= self.opaque:
            return constant
        loaded = self.emit(f"memref.load %n[{constant}] : memref<32xi64>")
        return self.emit(f"arith.index_cast {loaded} : i64 to index")

    def place(self, choices):
        """An index from 0 to `choices - 1`, which may follow a loop."""
        if self.counters and self.random.random() < 0.7:
            counter = self.random.choice(self.counters)
            return self.emit(f"arith.remui {counter}, {self.number(choices)} : index")
        return self.number(self.random.randrange(choices))

    def reshaped(self, view):
        total = math.prod(view.shape)
        flat, groups = _dense([total]), [list(range(len(view.shape)))]
        name = view.name
        if len(view.shape) > 1:
            name = self.emit(f"memref.collapse_shape {name} {groups} : {view.type} into {flat}")
        if self.random.random() < 0.3:
            return View(name, (total,), flat)
        rows = self.random.choice([n for n in range(1, total + 1) if total % n == 0])
        shape = (rows, total // rows)
        into = f"output_shape {list(shape)} : {flat} into {_dense(shape)}"
        return View(self.emit(f"memref.expand_shape {name} [[0, 1]] {into}"), shape, _dense(shape))

    def loosened(self, view):
        if view.type == (type := _loose(len(view.shape))):
            return view
        return View(self.emit(f"memref.cast {view.name} : {view.type} to {type}"), view.shape, type)

    def transposed(self, view):
        view, axes = self.loosened(view), list(range(len(view.shape)))
        order = self.random.sample(axes, len(axes))
        old, new = (", ".join(f"d{k}" for k in ks) for ks in (axes, order))
        name = self.emit(
            f"memref.transpose {view.name} ({old}) -> ({new}) : {view.type} to {view.type}"
        )
        return View(name, tuple(view.shape[k] for k in order), view.type)

    def sliced(self, view, shape, kept):
        view, wanted, parts = self.loosened(view), dict(zip(kept, shape, strict=True)), []
        for axis, length in enumerate(view.shape):
            size = wanted.get(axis, 1)
            step = self.random.choice([k for k in (1, 1, 2, 3) if (size - 1) * k < length])
            start = self.place(length - (size - 1) * step)
            if self.random.random() < 0.15:
                start = self.emit(f"arith.addi {start}, {self.number((size - 1) * step)} : index")
                step = -step
            parts.append((start, self.number(size) if axis in kept else "1", self.number(step)))
        place = " ".join(f"[{', '.join(part)}]" for part in zip(*parts, strict=True))
        type = _loose(len(shape))
        name = self.emit(f"memref.subview {view.name}{place} : {view.type} to {type}")
        return View(name, shape, type)

    def view(self, shape):
        while True:
            view = self.random.choice(self.views)
            if view.is_whole and self.random.random() < 0.3:
                view = self.reshaped(view)
            if len(view.shape) > 1 and self.random.random() < 0.3:
                view = self.transposed(view)
            if view.shape == shape and self.random.random() < 0.7:
                return view
            if len(view.shape) >= len(shape):
                kept = sorted(self.random.sample(range(len(view.shape)), len(shape)))
                if all(view.shape[k] >= n for k, n in zip(kept, shape, strict=True)):
                    view = self.sliced(view, shape, kept)
                    self.views += [view] * bool(shape)
                    return view

    def block(self, head, body, counters=(), end="}"):
        views, outer = list(self.views), list(self.counters)
        self.lines.append(head)
        self.counters += counters
        body()
        self.lines.append(end)
        self.views, self.counters = views, outer

    def statement(self, depth):
        kinds = [self.generic, self.generic, self.element, self.nest, self.temporary]
        self.random.choice(kinds + [self.loop, self.condition] * (depth < 2))(depth)

    def loop(self, depth):
        i = f"%i{len(self.lines)}"
        bounds = [self.number(n) for n in (0, self.random.randrange(4), 1)]
        head = "scf.for {} = {} to {} step {} {{".format(i, *bounds)
        self.block(head, lambda: [self.statement(depth + 1) for _ in range(2)], [i])

    def condition(self, depth):
        holds = self.emit(f"arith.cmpi eq, {self.place(2)}, {self.number(0)} : index")
        self.block(f"scf.if {holds} {{", lambda: self.statement(depth + 1))

    def temporary(self, _):
        shape = self.random.choice([(1,), (2, 3), (4,)])
        source = self.view(shape)
        new = View(self.emit(f"memref.alloc() : {_dense(shape)}"), shape, _dense(shape), True)
        self.lines.append(
            f"linalg.copy ins({source.name} : {source.type}) outs({new.name} : {new.type})"
        )
        self.views += [new, new]

    def mixed(self, x, y):
        tripled = self.emit(f"arith.muli {x}, {self.emit('arith.constant 3 : i32')} : i32")
        return self.emit(f"arith.subi {tripled}, {y} : i32")

    def element(self, _):
        places = [
            f"{view.name}[{', '.join(map(self.place, view.shape))}] : {view.type}"
            for view in self.random.choices(self.views, k=3)
        ]
        x, y = (self.emit(f"memref.load {place}") for place in places[:2])
        self.lines.append(f"memref.store {self.mixed(x, y)}, {places[2]}")

    def operands(self):
        """The sizes of one or two loops, and two inputs and an output with the loops of each."""
        sizes = self.random.choice([(3,), (4,), (1,), (2, 3), (3, 2), (4, 6)])
        loops = list(range(len(sizes)))
        maps = [loops] + [
            self.random.sample(loops, len(loops) - (self.random.random() < 0.25)) for _ in "yz"
        ]
        maps = [loops if len(map) == 2 and sizes == (4, 6) else map for map in maps]
        views = [self.view(tuple(sizes[k] for k in map)) for map in maps]
        if self.random.random() < 0.3:
            maps[1], views[1] = maps[2], views[2]
        return sizes, maps, views

    def generic(self, _):
        sizes, maps, (x, y, z) = self.operands()
        names = [", ".join(f"d{k}" for k in map) for map in maps]
        written = ", ".join(f"affine_map<({names[0]}) -> ({name})>" for name in names)
        kinds = ", ".join('"parallel"' if k in maps[2] else '"reduction"' for k in maps[0])
        self.lines.append(
            f"linalg.generic {{indexing_maps = [{written}], iterator_types = [{kinds}]}} "
            f"ins({x.name}, {y.name} : {x.type}, {y.type}) outs({z.name} : {z.type}) {{\n"
            "^bb0(%x: i32, %y: i32, %z: i32):"
        )
        new = self.mixed("%x", "%y")
        if len(maps[2]) < len(sizes) or self.random.random() < 0.5:
            new = self.emit(f"arith.addi %z, {new} : i32")
        self.lines.append(f"linalg.yield {new} : i32 }}")

    def nest(self, _):
        sizes, maps, views = self.operands()
        counters = [f"%i{len(self.lines)}_{k}" for k in range(len(sizes))]
        zero, one = self.number(0), self.emit("arith.constant 1 : index")
        stops = list(map(self.number, sizes))
        for i, stop in zip(counters, stops, strict=True):
            self.lines.append(f"scf.for {i} = {zero} to {stop} step {one} {{")
        places = [
            f"{view.name}[{', '.join(counters[k] for k in map)}] : {view.type}"
            for view, map in zip(views, maps, strict=True)
        ]
        x, y = (self.emit(f"memref.load {place}") for place in places[:2])
        self.lines += [f"memref.store {self.mixed(x, y)}, {places[2]}", "}" * len(sizes)]
