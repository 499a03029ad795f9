"""Names that users give may hold any characters, and stay text."""

import json
import shutil

import numpy as np
import pytest
from paths import DATA

import linfuse as lf
from linfuse import common, frontend
from linfuse.dialect.support.scope import new_context
from linfuse.passes.input.parsing import parse

ODD = "a\"'\\\n\r\0{0}{1}{{}%s}>// \ud800é😀"
NAME = ODD + "x" * 10_000
X = np.arange(4, dtype=np.float32)


def quoted(text):
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode(errors="replace")) + '"'


@pytest.fixture(autouse=True)
def debug(monkeypatch, capfd):
    monkeypatch.setenv("LINFUSE_DEBUG", "1")


def test_names_in_python(target):
    def program(arrays, **others):
        return {NAME: arrays[NAME] + others[NAME]}

    program.__name__ = program.__qualname__ = NAME.replace("\0", "").replace("\ud800", "")
    program.__code__ = program.__code__.replace(co_filename=NAME, co_name=NAME)
    jitted = lf.jit(program)
    assert jitted({NAME: X}, **{NAME: X})[NAME].tolist() == [0, 2, 4, 6]
    assert jitted({NAME: X}, **{NAME: 1})[NAME].tolist() == [1, 2, 3, 4]  # Explains the miss.
    assert "xxx" not in jitted.lower({NAME: X}, **{NAME: X}).ir()
    with pytest.raises(TypeError, match="must"):
        jitted({NAME: "text"}, **{NAME: X})


def test_names_in_operators_and_formulas():
    assert lf.bucketize(X, X[1:2], name=NAME).tolist() == [0, 0, 1, 1]

    def formula(i):
        return X[i] + 1

    formula.__code__ = formula.__code__.replace(
        co_names=(NAME,), co_varnames=(NAME.upper(),), co_filename=NAME
    )
    named = type(formula)(formula.__code__, {NAME: X})
    assert lf.compute((4,), named).tolist() == [1, 2, 3, 4]


def test_names_in_a_builder(target):
    b = frontend.NetBuilder(NAME)
    x = b.create_input("float32", [4], NAME)
    y = b.bucketize(x, x, name=NAME)
    program, where = b.build(), common.DefaultTarget()
    assert (b.name(), x.name(), y.name()) == (NAME,) * 3
    assert program.build_and_get_output(where, [x], [X], [y])[0].numpy().tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match=r"\{0\}\{1\}"):
        program.build_and_get_output(where, [x], [X[:3]], [y])


def test_names_in_a_paddle_model(tmp_path):
    source = DATA / "paddle_models" / "encoder"
    old = lf.load_paddle(source)
    text = source.with_suffix(".json").read_text()
    (tmp_path / "m.json").write_text(text.replace(json.dumps(old.input_names[0]), json.dumps(NAME)))
    shutil.copy(source.with_suffix(".pdiparams"), tmp_path / "m.pdiparams")
    model, declared = lf.load_paddle(tmp_path / "m"), old._program.inputs[0].type
    x = np.zeros((2, *declared.shape[1:]), declared.dtype)
    low = model.lower(**{NAME: x})
    with new_context():
        parse(low.ir())
    with pytest.raises(ValueError, match=r"\{0\}\{1\}\{\{\}.* has size 77"):
        model(np.zeros((2, 77), declared.dtype))


def checked(name, message):
    return f"""
    func.func private @{quoted(NAME + "!")}(%x: tensor<?xf32>) -> tensor<?xf32> {{
      %y = arith.negf %x : tensor<?xf32> loc({quoted(NAME)}:1:1)
      return %y : tensor<?xf32>
    }}
    func.func @{quoted(name)}(%x: tensor<?xf32>, %ok: i1) -> tensor<?xf32> {{
      cf.assert %ok, {quoted(message)}
      %y = call @{quoted(NAME + "!")}(%x) : (tensor<?xf32>) -> tensor<?xf32>
      return %y : tensor<?xf32>
    }}"""


def test_a_message_and_symbols_in_ir(target):
    compiled = lf.compile(checked(NAME, NAME))
    assert compiled(X, True).tolist() == [0, -1, -2, -3]
    with pytest.raises(ValueError) as raised:
        compiled(X, False)
    assert str(raised.value) == NAME.replace("\ud800", "?")


@pytest.mark.sampled
@pytest.mark.parametrize(("pipeline", "last"), [("cpu", "llvm"), ("cuda", "ptx")])
def test_each_stage_parses_back(pipeline, last):
    text = checked(NAME, ODD)
    for stage in ("fused", "vector" if pipeline == "cpu" else "gpu", last):
        with new_context():
            module = parse(text)
        lf.passes.run(module, stage)
        text = module.operation.get_asm(enable_debug_info=True)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("linfuse.check", "cpu"),
        ("linfuse_argument", "cpu"),
        ("llvm.trap", "cpu"),
        ("kernels", "cuda-sim"),
    ],
)
@pytest.mark.sampled
def test_an_entry_named_like_something_of_the_compiler(name, target):
    assert lf.compile(checked(name, ""), target)(X, True).tolist() == [0, -1, -2, -3]
