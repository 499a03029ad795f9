"""What passes, options and failed assertions tell their user."""

import pickle

import numpy as np
import pytest
from mlir import ir

import linfuse as lf
from linfuse._cli.expectations import mismatches
from linfuse._cli.opt import main
from linfuse.passes import InvalidIR, replace, walk
from linfuse.passes.errors import Diagnostic
from linfuse.passes.registry import REGISTERED

PROGRAM = """func.func @main(%x: f32) -> f32 {
  %y = arith.divf %x, %x : f32  // expected-remark-re {{found {{i.}}}}
  %z = arith.divf %y, %x : f32  // expected-remark {{found it}}
  return %z : f32
}"""

SCHEDULE = """module attributes {transform.with_named_sequence} {
transform.named_sequence @__transform_main(%root: !transform.any_op) {
  %m = transform.structured.match ops{["arith.divf"]} in %root
    : (!transform.any_op) -> !transform.any_op
  transform.debug.emit_remark_at %m, "found it" : !transform.any_op
  transform.yield
}}"""


def run(passes):
    module = ir.Module.parse(PROGRAM, ir.Context())
    lf.passes.run(module, passes)
    return module


def test_an_emitted_error_fails_the_pass():
    def forbid(module):
        for op in walk(module, "arith.divf"):
            op.location.emit_error("a division")

    pipeline = lf.passes.pipeline("cpu").insert_before("fused", forbid)
    with pytest.raises(InvalidIR, match=r"^line 2: a division") as caught:
        run(pipeline)
    assert pickle.loads(pickle.dumps(caught.value)).__notes__ == ["line 3: error: a division"]
    with pytest.raises(InvalidIR, match="a division"):
        lf.jit(lambda x: 1 / x, pipeline=pipeline)(np.ones(2))


@pytest.mark.parametrize("flag", ["--transform-interpreter", "--apply-schedule"])
def test_remarks_are_printed_or_verified(flag, tmp_path, capfd):
    (path := tmp_path / "in.mlir").write_text(PROGRAM + SCHEDULE)
    assert main([str(path), flag]) == 0
    assert capfd.readouterr().err == "".join(f"{path}:{n}:8: remark: found it\n" for n in (2, 3))
    assert main([str(path), flag, "--verify-diagnostics"]) == 0
    assert main([str(path), "--verify-diagnostics"]) == 1
    assert 'expected remark "found it" was not produced' in capfd.readouterr().err


def test_a_failed_transform_names_its_target():
    schedule = SCHEDULE.replace(
        'transform.debug.emit_remark_at %m, "found it" : !transform.any_op',
        "transform.structured.generalize %m : (!transform.any_op) -> !transform.any_op",
    )
    with pytest.raises(InvalidIR, match=r"generalize failed: [^;]*\nline 2: note: "):
        run(lf.passes.pipeline("cpu").insert_before("fused", schedule))


@pytest.mark.parametrize("severity", ["error", "warning", "remark", "note"])
def test_a_comment_matches_only_its_severity(severity):
    came = [Diagnostic(severity, "a (1) b", line=1)]
    assert not mismatches(f"// expected-{severity}-re " + "{{a ({{[[:digit:]]}}) b}}", came)
    assert len(mismatches("// expected-note {{a}}", came)) == 2 * (severity != "note")
    assert mismatches("", came)
    assert not mismatches("", came, is_strict=False)


def test_options_follow_their_annotations(monkeypatch):
    def options(module, a: int = 0, b: "float | None" = None, c: bool = False, d: tuple = ()):
        got.append(repr((a, b, c, d)))

    got = []
    monkeypatch.setitem(REGISTERED, "options", options)
    run("options{a=1 b=2 c=1 d=4}")
    assert got == ["(1, 2.0, True, (4,))"]
    for text, words in [("a=1.5", "a must be a whole"), ("c=no", "true or"), ("a=1,b=2", "spaces")]:
        with pytest.raises(ValueError, match=words):
            run(f"options{{{text}}}")


def test_each_item_of_an_option_follows_its_annotation(monkeypatch):
    def options(module, a: tuple[str, float] = (), b: tuple[bool, ...] = ()):
        got.extend([a, b])

    got = []
    monkeypatch.setitem(REGISTERED, "options", options)
    run("options{a=1,inf b='True, 0'}")
    assert got == [("1", np.inf), (True, False)]
    with pytest.raises(ValueError, match="a must have 2 items, got '1'"):
        run("options{a=1}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("func.func(fused)", "fused is a pipeline or a stage"),
        ("func.func(canonicalize{size=1})", "canonicalize refuses its options"),
        ("func.func(cse", "brackets"),
    ],
)
def test_a_nested_pass_is_refused_for_its_own_fault(text, words):
    with pytest.raises(ValueError, match=words):
        run(text)


@pytest.mark.parametrize("text", ["canonicalise", "func.func(cse, canonicalise)"])
def test_a_misspelt_pass_comes_first(text):
    with pytest.raises(ValueError, match=r"^'canonicalise' is not a pass.*mean canonicalize\?$"):
        run(text)


def test_a_pass_with_options_is_not_called_removed():
    pipeline = lf.passes.pipeline("cpu").replace("select-schedule", "select-schedule{unroll=2}")
    assert pipeline._changes() == "cpu with select-schedule{unroll=2}"


def test_replace_takes_one_value():
    module = ir.Module.parse(PROGRAM, ir.Context())
    for op in walk(module.operation, "arith.divf"):
        replace(op, op.operands[0])
    assert "return %arg0" in str(module)


@pytest.mark.parametrize("source", [b"\x08\x09\x12\x07pytorch", "func.func private @f(!torch.int)"])
def test_a_model_that_is_not_lowered_points_to_the_recipes(source):
    with pytest.raises(InvalidIR, match=r"producers\.md"):
        lf.compile(source)


def test_a_failed_assertion_has_its_line_as_a_note():
    text = 'func.func @main(%ok: i1) {\ncf.assert %ok, "no"\nreturn }'
    with pytest.raises(ValueError, match="no") as caught:
        lf.compile(ir.Module.parse(text, ir.Context()).operation)(False)
    assert (str(caught.value), caught.value.__notes__) == ("no", ["(at line 2)"])


def test_weights_go_to_printed_text_and_into_an_object(tmp_path):
    weight = np.random.default_rng(0).random(2000, "f4")
    compiled = lf.compile(f"""func.func @main(%x: tensor<2000xf32>) -> tensor<2000xf32> {{
      %w = arith.constant dense<"0x{weight.tobytes().hex()}"> : tensor<2000xf32>
      %y = arith.addf %x, %w : tensor<2000xf32>
      return %y : tensor<2000xf32>
    }}""")
    again = lf.compile(compiled.ir("fused"))
    np.testing.assert_array_equal(again(weight, *compiled.weights), 2 * weight)
    compiled.build(tmp_path / "model.o")
    assert weight.tobytes() in (tmp_path / "model.o").read_bytes()
