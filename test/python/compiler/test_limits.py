"""The limits that the manual states: past each comes a clear refusal, and up to it all works."""

import shutil
import signal
import sys
import threading

import numpy as np
import pytest
from mlir import ir
from paths import DATA

import linfuse as lf
from linfuse import common, frontend, passes
from linfuse._cinn import builder
from linfuse._tracing import tracer
from linfuse.dialect.builder import create
from linfuse.dialect.core import items
from linfuse.dialect.ir import checks
from linfuse.dialect.support.scope import new_context
from linfuse.passes.input import module_limits, text_limits, trial

X = np.ones(4, np.float32)
V = "tensor<4xf32>"


def function(body, before="", type="f32"):
    """The body starts on the line after `before`."""
    return f"{before}func.func @main(%x: {type}) -> {type} {{\n{body}\nreturn %x : {type} }}"


def mapped(subscript):
    return function(
        f"%y = linalg.generic {{indexing_maps = [affine_map<(i) -> ({subscript})>, "
        f'affine_map<(i) -> (i)>], iterator_types = ["parallel"]}} ins(%x : {V}) outs(%x : {V}) '
        f"{{ ^bb0(%a: f32, %b: f32): linalg.yield %a : f32 }} -> {V}",
        type=V,
    )


def aliases(count, value):
    lines = (f"#a{k + 1} = {value.replace('@', f'#a{k}')}\n" for k in range(count))
    return function("", "#a0 = 1\n" + "".join(lines))


def calls(depth, times):
    def one(k):
        steps = (f"%x{n + 1} = call @f{k + 1}(%x{n}) : (f32) -> f32\n" for n in range(times))
        body = "".join(steps) if k < depth else f"%x{times} = arith.negf %x0 : f32\n"
        head = f"func.func {'private' * bool(k)} @f{k}(%x0: f32) -> f32"
        return f"{head} {{\n{body}return %x{times} : f32 }}\n"

    return "".join(map(one, range(depth + 1)))


def branches(depth):
    opening = "".join(f"%r{k} = scf.if %c -> f32 {{\n" for k in range(depth))
    closing = "".join(
        f"scf.yield %r{k + 1} : f32 }} else {{ %e = math.absf %x : f32 scf.yield %e : f32 }}\n"
        for k in reversed(range(depth))
    )
    body = f"%c = arith.cmpf oeq, %x, %x : f32\n{opening}%r{depth} = arith.negf %x : f32\n{closing}"
    return function(body).replace("return %x", "return %r0")


DEEP = "[" * 50_000 + "]" * 50_000
COMPARISONS = "#s = affine_set<(d) : (" + ", ".join(["d > = 0"] * 50_000) + ")>\n"
REDUCE = f"%y = linalg.reduce {{ arith.addf }} ins(%x : {V}) outs(%x : {V}) dimensions = "
PAD = "%y = tensor.pad %x {} {{ ^bb0(%i: index): tensor.yield %z : f32 }} : " + f"{V} to {V}"
PADDED = "%z = arith.constant 0.0 : f32 %n = arith.constant 0 : index " + PAD
EXPAND = f"%y = tensor.expand_shape %x [[{{}}]] output_shape [{{}}] : {V} into tensor<2x2xf32>"

REFUSED = {
    "brackets after a return": (function("", f"// \r#a = {DEEP}\n"), 1, "nested 256"),
    "brackets after comparisons": (function("", f"{COMPARISONS}#a = {DEEP}\n"), 2, "nested 256"),
    "aliases in aliases": (aliases(300, "[@]"), 258, "nested 256"),
    "aliases that double": (aliases(60, "[@, @]"), 23, "aliases written out"),
    "minus signs": (mapped("-" * 100_000 + "i"), 2, "200 operators"),
    "minus signs before a letter": (mapped("-" * 100_000 + "é"), 2, "200 operators"),
    "divisions": (mapped("i" + " floordiv 2" * 10_000), 2, "200 operators"),
    "rank": (function(f"%y = tensor.empty() : tensor<{'1x' * 100_000}i8>"), 2, "64 dimensions"),
    "digits": (function(f"%y = arith.constant {'9' * 10_000} : i8"), 2, "2000 digits"),
    "width": (function("%y = arith.constant dense<1> : tensor<2xi16777215>"), 2, "64 bits"),
    "result": (function("%y = arith.negf %z#4000000000 : f32"), 2, "no result of this number"),
    "calls that double": (calls(40, 2), None, "200,000 operations"),
    "calls in calls": (calls(70, 1), None, "nested 64 deep"),
    "regions": (branches(70), None, "nested 64 deep"),
    "bytes for a name": (function("").replace("@main", r'@"\FF"'), 1, "UTF-8"),
    "bytes for a stage": (r'module attributes {linfuse.stage = "\FF"} {}', 1, "UTF-8"),
    "bytes in an assertion": (function(r'cf.assert %x, "\FF"', type="i1"), 2, "UTF-8"),
    "bytes for a file": (function(r'%y = arith.negf %x : f32 loc("\FF":1:1)'), 2, "UTF-8"),
    "bytes for an attribute": (function(r'%y = arith.negf %x {"\FF"} : f32'), 2, "UTF-8"),
    "resource of no size": (
        function(
            "%y = arith.constant dense_resource<w> : tensor<?xf32>", type="tensor<?xf32>"
        ).replace("return %x", "return %y"),
        2,
        "static shape",
    ),
    # At each of these MLIR would abort, or a pass would fail.
    "axis without brackets": (function(REDUCE + "0", type=V), 2, "square brackets"),
    "huge axis": (function(REDUCE + f"[{2**63}]", type=V), 2, "square brackets"),
    "negative dim": (function(f"%y = tensor.concat dim(-1) %x : ({V}) -> {V}", type=V), 2, "dim"),
    "groups": (function(EXPAND.format("-1, 1", "2, 2"), type=V), 2, "axes in order"),
    "overflowing map": (mapped(f"i + {2**63 - 1}"), 2, "overflow"),
    "map that divides by 0": (mapped("i mod 0"), 2, "divisor"),
    "elements": (function(f"%y = tensor.from_elements %x : tensor<{2**32}xf32>"), 2, "each"),
    "text in dense": (
        function('%y = arith.constant dense<["1"]> : tensor<1xi8>'),
        2,
        "numbers",
    ),
    "number as an iterator": (mapped("i").replace('"parallel"', "0"), 2, "must be strings"),
    "bytes in a message": (function(r'%y = arith.cmpf "\FF", %x, %x : f32'), 2, "UTF-8"),
    "negative padding": (function(PADDED.format("low[-9] high[0]"), type=V), 2, "negative"),
    "huge padding": (function(PADDED.format(f"low[1] high[{2**63 - 1}]"), type=V), 2, "padding"),
    "padding to less": (function(PADDED.format("low[1] high[%n]"), type=V), 2, "at least 5"),
    "size given twice": (
        function("%n = arith.constant 2 : index " + EXPAND.format("0, 1", "%n, 2"), type=V),
        2,
        "output_shape",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_text_is_refused_with_its_line(name):
    text, line, message = REFUSED[name]
    with pytest.raises(ValueError, match=rf"^line {line or '[0-9]+'}: .*{message}"):
        lf.compile(text)


def test_unusual_text_cannot_abort_the_process():
    type = "tensor<4xi8>"
    body = (
        "%y = linalg.elementwise kind=#linalg.elementwise_kind<exp> "
        f"ins(%x : {type}) outs(%x : {type}) -> {type}"
    )
    with pytest.raises(ValueError, match=r"^line 2: MLIR fails"):
        lf.compile(function(body, type=type))


def test_usual_text_starts_no_process(monkeypatch):
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("a process was started"))
    assert lf.compile(mapped("i"))(X).tolist() == X.tolist()


def test_the_trial_needs_no_status_and_imports_nothing_of_the_users(tmp_path, monkeypatch):
    (tmp_path / "typing.py").write_text("raise SystemExit")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    text = function(f"%y = tensor.concat dim(-1) %x : ({V}) -> {V}", type=V)
    usual = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert trial._crash_on(text) is not None
    finally:
        signal.signal(signal.SIGCHLD, usual)


def test_text_that_only_looks_like_a_mistake():
    text = '#p = "parallel"\n' + mapped("i").replace('"parallel"', "#p").replace("%x", "%maxi1024")
    np.testing.assert_array_equal(lf.compile(text)(X), lf.compile(mapped("i"))(X))


def test_long_text(monkeypatch):
    monkeypatch.setattr(text_limits, "MAX_CHARACTERS", 1000)
    with pytest.raises(ValueError, match="1,000 characters"):
        lf.compile(function(" " * 1000))


def test_ir_at_the_limits_compiles_on_a_thread_with_a_small_stack():
    texts = [branches(module_limits.MAX_DEPTH - 1), calls(module_limits.MAX_DEPTH - 2, 1)]
    found = []

    def work():
        found.extend(lf.compile(text)(2.0) for text in texts)
        lf.compile(mapped("-" * 198 + "i"))
        with pytest.raises(ValueError, match="nested 64"):
            lf.compile(branches(text_limits.MAX_NESTING - 2))
        found.append("done")

    thread, usual = threading.Thread(target=work), threading.stack_size(1 << 20)
    try:
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert found == [-2, -2, "done"]


def _in_regions(main):
    for _ in range(300):
        with ir.InsertionPoint.at_block_begin(main.regions[0].blocks[0]):
            main = create("scf.execute_region", regions=1)
        main.regions[0].blocks.append()


def _with_attribute(start, wrap, count):
    def attach(main):
        value = start()
        for _ in range(count):
            value = wrap(value)
        main.attributes["a.b"] = value

    return attach


def _at_a_deep_location(main):
    location = ir.Location.unknown()
    for _ in range(300):
        location = ir.Location.name("a", location)
    with ir.InsertionPoint.at_block_begin(main.regions[0].blocks[0]), location:
        create("tensor.empty", [], [ir.Type.parse(V)])


def _joined_along_no_axis(main):
    block = main.regions[0].blocks[0]
    with ir.InsertionPoint.at_block_begin(block):
        create("tensor.concat", list(block.arguments), [ir.Type.parse(V)], dim=-1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_in_regions, "nested 256"),
        (_with_attribute(ir.UnitAttr.get, lambda a: ir.ArrayAttr.get([a]), 100_000), "nested 256"),
        (_with_attribute(ir.UnitAttr.get, lambda a: ir.ArrayAttr.get([a, a]), 60), "characters"),
        (_at_a_deep_location, "nested 256"),
        (_joined_along_no_axis, "dim"),
    ],
)
def test_a_module_that_was_built(change, message):
    with new_context(), ir.Location.unknown():
        module = ir.Module.parse(function("", type=V))
        change(module.body.operations[0].operation)
    for door in (lf.compile, lambda module: passes.run(module, "cse")):
        with pytest.raises(ValueError, match=message):
            door(module)


@pytest.fixture
def few_operations(monkeypatch):
    monkeypatch.setattr(checks, "MAX_OPERATIONS", 300)


@pytest.mark.parametrize(
    "step",
    [
        lambda x, k: x + 1,
        lambda x, k: x if x.shape[0] > -k else None,
        lambda x, k: (x, x.shape[0] // (k + 2))[0],
    ],
    ids=["arrays", "guards", "sizes"],
)
def test_an_endless_loop_stops(few_operations, step):
    def endless(x):
        for k in range(10_000):
            x = step(x, k)
        return x

    with pytest.raises(ValueError, match="at most 300 operations"):
        lf.jit(endless).lower(X)


def test_many_arguments(few_operations):
    with pytest.raises(ValueError, match="at most 300 operations"):
        lf.jit(lambda arrays: arrays[0])([X] * 1000)


def test_many_numbers_one_by_one(monkeypatch):
    with pytest.raises(ValueError, match=r"1,000 separate numbers.*such as d\[1000\].*np.asarray"):
        lf.jit(lambda d: d[0])(dict.fromkeys(range(1001), 1.0))
    monkeypatch.setattr(items, "MAX_NUMBERS", 10)
    with pytest.raises(ValueError, match=r"at most 10 numbers of a list one by one.*np.asarray"):
        lf.jit(lambda numbers: sum(numbers))([1.0] * 10_000)


def test_what_is_compiled_during_a_trace_does_not_count(few_operations):
    inner = lf.jit(lambda x: lf.tanh(x))
    assert lf.jit(lambda x: x + inner(np.zeros(4)))(X).tolist() == [1] * 4


def test_an_array_is_copied_once_unless_it_changes(monkeypatch):
    monkeypatch.setattr(tracer, "_memory", lambda: 2 * 2 * 80_000)

    def add(x, changes):
        table = np.linspace(1, 2, 10_000)
        for k in range(5):
            table[0] = min(k, changes)
            x = x + table
        return x

    assert lf.jit(lambda x: add(x, 1))(0.0)[[0, -1]].tolist() == [4, 10]
    with pytest.raises(MemoryError, match="half of the machine's memory"):
        lf.jit(lambda x: add(x, 2))(0.0)


def test_an_endless_builder(monkeypatch):
    monkeypatch.setattr(builder, "MAX_INSTRUCTIONS", 5)
    b = frontend.NetBuilder()
    x = b.create_input("float32", [4])
    with pytest.raises(ValueError, match="at most 5 instructions"):
        for _ in range(6):
            x = b.relu(x)


def test_a_long_paddle_program(monkeypatch):
    monkeypatch.setattr(checks, "MAX_OPERATIONS", 5)
    with pytest.raises(ValueError, match=r"encoder\.json: .* at most 5$"):
        lf.load_paddle(DATA / "paddle_models" / "encoder")


@pytest.mark.costly
def test_a_long_file_of_a_bucketizer(monkeypatch, tmp_path):
    pytest.importorskip("sklearn")
    from linfuse.sklearn import Bucketizer, _files

    loaded = Bucketizer.load(DATA / "bucketizer_v1.json")
    monkeypatch.setattr(_files, "MAX_BYTES", 100)
    for door in (Bucketizer.load, loaded.save):
        with pytest.raises(ValueError, match="at most 100 bytes"):
            door(shutil.copy(DATA / "bucketizer_v1.json", tmp_path))


# A result that cannot fit. test_bad_arguments.py has the eager calls on the CPU.


def _text(size, operands=""):
    type = f"tensor<{size}xf32>"
    return (
        f"func.func @main(%x: f32, %n: index) -> {type} {{\n"
        f"%y = tensor.splat %x{operands} : {type}\nreturn %y : {type} }}"
    )


def _built(side):
    b = frontend.NetBuilder()
    x = b.create_input("float32", [1, 1])
    y = b.broadcast_to(x, [side, side], [0, 1])
    return b.build().build_and_get_output(common.DefaultTarget(), [x], [X[:1]], [y])


DOORS = {
    "eager": lambda side: lf.full((side, side), 1.0),
    "jit, static": lambda side: lf.jit(lambda x: lf.full((side, side), x))(1.0),
    "jit, from data": lambda side: lf.jit(lambda n: lf.full((n, n), 1.0))(side),
    "text, static": lambda side: lf.compile(_text(f"{side}x{side}"))(1.0, 0),
    "text, dynamic": lambda side: lf.compile(_text("?x?", "[%n, %n]"))(1.0, side),
    "builder": _built,
}


@pytest.mark.parametrize("side", [2**25, 2**32], ids=["large", "overflowing"])
@pytest.mark.parametrize("door", DOORS)
@pytest.mark.sampled
def test_a_result_that_cannot_fit(target, door, side):
    with pytest.raises(MemoryError):
        DOORS[door](side)


def test_a_sum_of_sizes_that_wraps_around():
    huge, join = np.broadcast_to(True, 2**62), lf.jit(lambda parts: lf.concat(parts))
    with pytest.raises(MemoryError):
        join([huge] * 4 + [X > 0])


def test_a_paddle_result_that_cannot_fit():
    model = lf.load_paddle(DATA / "paddle_models" / "encoder", target="cpu")
    [declared] = model._program.inputs
    row = np.zeros(declared.type.shape[1:], declared.type.dtype)
    with pytest.raises(MemoryError):
        model(np.broadcast_to(row, (2**45, *row.shape)))
