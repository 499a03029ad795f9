"""Pipelines as values, users' passes in them, and who is blamed when one fails."""

import copy
import dataclasses
import functools
import operator
import pickle
import re

import numpy as np
import pytest
from mlir import ir
from numpy.testing import assert_array_equal
from paths import DATA

import linfuse as lf
from linfuse import passes

CPU, X = passes.pipeline("cpu"), np.arange(40, dtype="f4")

SQUARE = """func.func @main(%x: tensor<40xf32>) -> tensor<40xf32> {
  %y = arith.mulf %x, %x : tensor<40xf32>
  return %y : tensor<40xf32>
}"""

SCHEDULE = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root
      : (!transform.any_op) -> !transform.any_op
    transform.annotate %op "seen" : !transform.any_op
    transform.yield
  }
}"""


def add_instead(module):
    for op in passes.walk(module, "arith.mulf"):
        with passes.before(op):
            passes.replace(op, [passes.Expr(op.operands[0]) + passes.Expr(op.operands[1])])


ADDING = CPU.insert_after("fuse", add_instead)


def square(x):
    return x * x


def parsed(text=SQUARE):
    return ir.Module.parse(text, ir.Context())


class TestTheValue:
    def test_each_edit_gives_a_new_pipeline(self):
        usual = CPU.stages["vector"]
        assert CPU.insert_before("vector", "cse").stages["vector"] == ("cse", *usual)
        assert CPU.insert_after("vector", "cse,fuse").stages["vector"] == (*usual, "cse", "fuse")
        head, tail = usual[: usual.index("tile")], usual[usual.index("tile") + 1 :]
        assert CPU.insert_before("tile", "cse").stages["vector"] == (*head, "cse", "tile", *tail)
        replaced = CPU.replace("tile", add_instead, "cse")
        assert replaced.stages["vector"] == (*head, "add-instead", "cse", *tail)
        assert CPU.remove("tile").stages["vector"] == (*head, *tail)
        assert CPU.remove("vector").stages["vector"] == ()
        assert CPU == passes.pipeline("cpu") and CPU.stages["vector"] == usual
        with pytest.raises(AttributeError):
            CPU.name = "cuda"

    def test_an_anchor_that_stands_twice(self):
        twice = CPU.replace("vector", "cse", "tile", "cse")
        assert twice.insert_before("cse", "pack").stages["vector"] == ("pack", "cse", "tile", "cse")
        assert twice.insert_after("cse", "pack").stages["vector"] == ("cse", "tile", "cse", "pack")
        assert twice.remove("cse").stages["vector"] == ("tile",)

    def test_it_compares_by_its_passes(self):
        @dataclasses.dataclass
        class Unhashable:
            def __call__(self, module):
                pass

        for anchor in (add_instead, "add_instead", "add-instead"):
            assert ADDING.remove(anchor) == CPU
        one, other = (CPU.insert_after("fuse", lambda _: None) for _ in range(2))
        again, own = CPU.insert_after("fuse", add_instead), CPU.insert_after("fuse", Unhashable())
        assert len({CPU, ADDING, again, one, other, own, passes.pipeline("cuda")}) == 6

    def test_what_it_prints_is_read_back(self, tmp_path):
        (path := tmp_path / "mark.mlir").write_text(SCHEDULE)
        passes.register(add_instead)
        edited = (
            CPU.insert_after("fuse", add_instead, "canonicalize{top-down=false}", path)
            .replace("select-schedule", "select-schedule{unroll=2}", "affine-loop-fusion")
            .remove("vector")
        )
        assert "fuse, add-instead, canonicalize{top-down=false}" in str(edited)
        assert passes.pipeline(str(edited)) == edited
        with pytest.raises(ValueError, match=r"<add-instead>.*register"):
            passes.pipeline(str(ADDING))

    @pytest.mark.parametrize(
        ("edit", "kind", "message"),
        [
            (lambda: CPU.remove("fuze"), ValueError, r"fused, scheduled.*fuse.*got 'fuze'"),
            (lambda: CPU.remove("nvvm"), ValueError, "anchor"),
            (lambda: CPU.remove(add_instead), ValueError, "anchor"),
            (lambda: CPU.remove(3), TypeError, "anchor"),
            (lambda: CPU.insert_after("fuse"), TypeError, "passes"),
            (lambda: CPU.insert_after("fuse", None), TypeError, "function of a module"),
            (lambda: CPU.insert_after("fuse", lambda: 0), TypeError, "must take a module"),
            (lambda: CPU.insert_after("fuse", ""), ValueError, "name"),
            (lambda: CPU.insert_after("fuse", "csee"), ValueError, "'csee' is not a pass"),
            (lambda: CPU.insert_after("fuse", "cse{x=1}"), ValueError, "cse refuses its options"),
            (lambda: CPU.insert_after("fuse", "fuse{x=1}"), ValueError, "fuse.*options"),
            (lambda: CPU.insert_after("fuse", parsed()), ValueError, "named_sequence"),
            (lambda: CPU.insert_after("fuse", "absent.mlir"), FileNotFoundError, "absent"),
            (lambda: passes.pipeline("fused"), ValueError, "'cpu', .*got 'fused'"),
            (lambda: passes.pipeline("cpu(fused())"), ValueError, r"scheduled\(\.\.\.\)"),
            (lambda: lf.jit(square, pipeline=[add_instead]), TypeError, "pipeline"),
            (lambda: lf.jit(pipeline=ADDING, target="cuda"), ValueError, "target must be 'cpu'"),
            (lambda: lf.compile(SQUARE, "cpu", pipeline="cuda"), ValueError, "target"),
            (lambda: lf.compile(SQUARE, pipeline="cpu-memref"), ValueError, "cpu-memref"),
        ],
    )
    def test_mistakes(self, edit, kind, message):
        with pytest.raises(kind, match=message):
            edit()

    def test_pickles(self):
        edited = ADDING.insert_before("tile", "cse", SCHEDULE, "simplify").remove("pack")
        assert pickle.loads(pickle.dumps(edited)) == edited == copy.deepcopy(edited)
        f = pickle.loads(pickle.dumps(lf.jit(square, pipeline=ADDING)))
        assert "arith.mulf" not in f.lower(X).ir("fused")
        assert b"fusion" not in pickle.dumps(CPU.remove(passes.fusion.fuse.fuse))
        assert b"pipeline" not in pickle.dumps(lf.jit(operator.neg, pipeline="cpu"))

    def test_a_stored_function_keeps_its_pipeline(self):
        negated = pickle.loads((DATA / "pipeline_v1.pickle").read_bytes())
        assert "unroll = 2" in negated.lower(X).ir("scheduled")
        with pytest.raises(ValueError, match="version 2"):
            copy.copy(CPU).__setstate__({"version": 2})


class TestRunning:
    @pytest.mark.parametrize("name", ["cpu", "cuda-sim"])
    def test_a_pass_runs_once_for_each_compilation(self, name, monkeypatch):
        monkeypatch.setenv("LINFUSE_TARGET", "cuda")
        seen = []
        mine = passes.pipeline(name).insert_after("fuse", add_instead, lambda _: seen.append(1))
        f = lf.jit(pipeline=mine)(square)
        for x in (X, X[:7], X):
            assert_array_equal(f(x), x + x)
        assert seen == [1]
        assert "mul.rn.f32" not in f.lower(X).ir("asm" if name == "cpu" else "ptx")

    def test_compile_shows_the_stages_that_it_went_through(self):
        seen = []
        f = lf.compile(SQUARE, pipeline=ADDING.insert_before("fused", lambda m: seen.append(1)))
        assert_array_equal(f(X), X + X)
        assert "arith.mulf" in f.ir() and "arith.addf" in f.kernels[0] and "llvm." in f.ir("llvm")
        assert "loc(" in f.ir("fused", debug_info=True) and "loc(" not in f.ir("fused")
        assert seen == [1] and isinstance(f, lf.runtime.Executable)

    def test_the_module_that_a_pass_gets(self):
        def look(seen, module):
            passes.run(module, "cse")
            seen += module.body.operations[0].name.value, module.regions[0].blocks[0] == module.body

        seen = []
        passes.run(parsed(), CPU.remove("llvm").replace("vector", functools.partial(look, seen)))
        assert seen == ["main", True]

    def test_upstreams_loops_start_a_sum_from_zero(self):
        f = lf.jit(lambda x: x.sum(0), pipeline=CPU.replace("vectorize", "convert-linalg-to-loops"))
        assert_array_equal(f(X.reshape(5, 8), out=np.ones(8, "f4")), X.reshape(5, 8).sum(0))

    def test_a_schedule_in_each_form(self, tmp_path):
        (path := tmp_path / "mark.mlir").write_text(SCHEDULE)
        *_, mine = (CPU.insert_after("fuse", x) for x in (SCHEDULE, parsed(SCHEDULE), str(path)))
        path.unlink()
        assert "seen" in lf.jit(square, pipeline=mine).lower(X).ir("fused")

    def test_the_disk_cache(self, tmp_path, monkeypatch):
        monkeypatch.setenv("LINFUSE_CACHE_DIR", str(folder := tmp_path / "cache"))
        lf.compile(SQUARE, "cpu")
        usual = len(list(folder.glob("*.linfuse")))
        assert_array_equal(lf.compile(SQUARE, pipeline=ADDING)(X), X + X)
        assert len(list(folder.glob("*.linfuse"))) == usual
        lf.compile(SQUARE, pipeline=CPU.replace("select-schedule", "select-schedule{lanes=2}"))
        assert len(list(folder.glob("*.linfuse"))) == usual + 1

    def test_a_pipeline_is_never_dropped(self, tmp_path):
        inner = lf.jit(square, pipeline=ADDING)
        assert "arith.mulf" not in lf.jit(lambda x: inner(x), pipeline=ADDING).lower(X).ir("fused")
        with pytest.raises(ValueError, match="square has a pipeline of its own"):
            lf.jit(lambda x: inner(x))(X)
        with pytest.raises(ValueError, match=r"export.*with <add-instead>"):
            inner.export(tmp_path / "square.lf", X)


class TestRegister:
    def test_options(self):
        seen = []

        @passes.register(name="note")
        def _(module, count, sizes=(), label="", is_fast=False):
            seen.append((count, sizes, label, is_fast))

        passes.run(parsed(), "note{count=2 sizes=1,2.5 label='1, 2' is-fast}")
        passes.run(parsed(), r"note{count=3 sizes={1,2} label='(\d'}, note{count=4 label=it's}")
        wanted = (2, (1, 2.5), "1, 2", True), (3, (1, 2), r"(\d", False), (4, (), "it's", False)
        assert tuple(seen) == wanted
        with pytest.raises(ValueError, match="count"):
            passes.run(parsed(), "note")

    def test_registering_again_changes_only_later_pipelines(self):
        seen = []
        passes.register(lambda _: seen.append("old"), name="note")
        early = CPU.insert_before("fused", "note")
        passes.register(lambda _: seen.append("new"), name="note")
        lf.jit(square, pipeline=early.insert_after("note", "note")).lower(X).ir("fused")
        assert seen == ["old", "new"]

    @pytest.mark.parametrize("name", ["fuse", "fused", "cpu", "a,b", None])
    def test_a_name_that_is_taken_or_unusable(self, name):
        with pytest.raises(ValueError, match="name must"):
            passes.register(lambda _: None, name=name)


def raises(module):
    raise KeyError("oops")


def breaks_the_ir(module):
    module.body.operations[0].attributes["sym_visibility"] = ir.StringAttr.get("nonsense")


def returns_another(module):
    return ir.Module.parse(str(module))


def drops_the_result(module):
    [function], [end] = passes.walk(module, "func.func"), passes.walk(module, "func.return")
    with passes.before(end):
        ir.Operation.create("func.return")
    end.erase()
    inputs = function.attributes["function_type"].value.inputs
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, []))
    if "res_attrs" in function.attributes:
        del function.attributes["res_attrs"]


class TestBlame:
    @pytest.mark.parametrize(
        ("mine", "message"),
        [
            (raises, "KeyError: 'oops'"),
            (breaks_the_ir, "invalid IR"),
            (returns_another, "in place"),
            (drops_the_result, "changed the types"),
        ],
    )
    def test_a_users_pass(self, mine, message):
        with pytest.raises(passes.PassError, match=f"{mine.__name__}.*{message}") as caught:
            lf.jit(square, pipeline=CPU.insert_after("fuse", mine))(X)
        assert "fault in linfuse" not in str(caught.value)
        pickle.dumps([caught.value, caught.value.__cause__])

    @pytest.mark.parametrize("needed", ["bufferize", "bind-runtime", "llvm"])
    def test_a_needed_pass_is_removed(self, needed):
        with pytest.raises((passes.PassError, ValueError), match=f"without .*{needed}") as caught:
            lf.jit(square, pipeline=CPU.remove(needed))(X)
        assert "fault in linfuse" not in str(caught.value)

    def test_an_assertion_in_mlir_does_not_end_the_process(self):
        with pytest.raises(ValueError, match="MLIR cannot run gpu-module-to-binary"):
            passes.run(parsed(), CPU.insert_before("fused", "gpu-module-to-binary{format=x}"))


class TestSizes:
    def test_options_of_select_schedule(self):
        def with_options(options):
            return CPU.replace("select-schedule", f"select-schedule{{{options}}}")

        a = np.arange(1500, dtype="f4").reshape(30, 50) % 7
        mine = with_options("kind=contraction rows=3 lanes=4 depth=16")
        f = lf.jit(lambda a, b: a @ b, pipeline=mine)
        assert_array_equal(f(a, a.T.copy()), a @ a.T)
        text = f.lower(a, a.T.copy()).ir("scheduled")
        assert all(f"{size} : i64" in text for size in ("rows = 3", "lanes = 4", "depth = 16"))
        with pytest.raises(ValueError, match="at most 16 rows"):
            lf.jit(lambda a, b: a @ b, pipeline=with_options("rows=17"))(a, a.T.copy())
        bad = "lanes=3", "rows=0", "rows=true", "size=2", "kind=x", "kind=elementwise rows=2"
        for options in (*bad, "lanes=256 unroll=2", "rows=1 rows=2"):
            with pytest.raises(ValueError, match="the pass select-schedule"):
                with_options(options)

    def test_the_size_of_tasks(self):
        mine = CPU.replace("select-schedule", "select-schedule{task=4096}")
        double = """func.func @main(%x: tensor<10000xf32>) -> tensor<10000xf32> {
          %y = arith.addf %x, %x : tensor<10000xf32>
          return %y : tensor<10000xf32>
        }"""
        compiled, x = lf.compile(double, pipeline=mine), np.arange(10000, dtype="f4")
        assert re.search(r"scf.parallel .* step \(%c4096\w*\)", compiled.ir("vector"))
        assert_array_equal(compiled(x), x + x)

    def test_from_a_pass(self):
        def lowered(**fields):
            def resize(module):
                for op in passes.walk(module, "linalg.generic"):
                    assert passes.get_schedule(op)["kind"] == "elementwise"
                    passes.set_schedule(op, **fields)

            return lf.jit(square, pipeline=CPU.insert_after("select-schedule", resize)).lower(X)

        assert "vector<2xf32>" in lowered(lanes=np.int64(2)).ir("vector")
        assert '{kind = "scalar"}' in lowered(kind="scalar").ir("scheduled")
        for fields in ({"lanes": 3}, {"rows": 2}, {"loop": 5}, {"kind": "x"}):
            with pytest.raises(ValueError, match="resize"):
                lowered(**fields).ir("vector")
