"""The forms in which `lf.compile` takes a module, and what it says of one that it refuses."""

import pickle
from contextlib import suppress

import numpy as np
import pytest
from mlir import ir

import linfuse as lf
from linfuse._cli import main
from linfuse.dialect.support.scope import new_context
from linfuse.passes.errors import InvalidIR
from linfuse.passes.support.bytecode import written
from linfuse.runtime.gpu.arrays import DeviceArray
from linfuse.runtime.gpu.simulator import simulator

X = np.float32([1, 2])
V = "tensor<2xf32>"
SCALE = f"""func.func @main(%x: {V}) -> {V} {{
  %w = arith.constant dense_resource<w> : {V}
  %y = arith.mulf %x, %w : {V}
  return %y : {V}
}}
{{-# dialect_resources: {{ builtin: {{ w: "0x000100000000404000008040" }} }} #-}}
"""


def built(text):
    with new_context() as context:
        context.allow_unregistered_dialects = True
        return ir.Module.parse(text)


def bytecode(text):
    return written(built(text).operation)


def with_line(line):
    return f"func.func @main(%x: {V}) -> {V} {{\n{line}\nreturn %x : {V} }}"


@pytest.mark.parametrize(
    "source",
    [
        lambda: bytearray(bytecode(SCALE)),
        lambda: memoryview(bytecode(SCALE)),
        lambda: SCALE.encode(),
        lambda: SCALE.replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_bytes(source):
    assert lf.compile(source())(X).tolist() == [3, 8]


def test_files(tmp_path):
    (path := tmp_path / "model.mlirbc").write_bytes(bytecode(SCALE))
    assert lf.compile(path)(X).tolist() == [3, 8]
    np.save(given := tmp_path / "x.npy", X)
    assert not main(["run", str(path), str(given), "-o", str(tmp_path / "y.npy")])
    assert np.load(tmp_path / "y.npy").tolist() == [3, 8]
    for name in (str(path), "absent.mlir"):
        with pytest.raises(ValueError, match=r"looks like a file's name; pass pathlib\.Path"):
            lf.compile(name)
    with pytest.raises(FileNotFoundError):
        lf.compile(tmp_path / "absent.mlir")


def test_bytecode_that_is_cut_short():
    whole = bytecode(SCALE)
    for length in (4, 5, 20, len(whole) // 2, len(whole) - 1):
        with pytest.raises(InvalidIR, match="the bytecode is"):
            lf.compile(whole[:length])


def test_bytecode_of_a_later_version():
    later = b"ML\xefR\x63MLIR99\0" + bytecode(SCALE).partition(b"\0")[2]
    with pytest.raises(InvalidIR, match=r"from 'MLIR99', and linfuse's MLIR22.*write text"):
        lf.compile(later)


@pytest.mark.parametrize("position", range(20, 180, 8))
@pytest.mark.sampled
def test_damaged_bytecode_cannot_end_the_process(position):
    damaged = bytearray(bytecode(SCALE))
    damaged[position] ^= 0x16
    with suppress(InvalidIR):
        lf.compile(damaged)


@pytest.mark.parametrize("line", ["%y = arith.addf %x, %z : f32", "%y = ub.poison : !llvm.ptr"])
def test_an_error_names_the_file(tmp_path, line):
    (path := tmp_path / "model.mlir").write_text(with_line(line))
    with pytest.raises(InvalidIR) as caught:
        lf.compile(path)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.file, error.line) == (str(path), 2)
        assert str(error) == f"{path}:2: {error.message}"


@pytest.mark.parametrize(
    "location",
    ["@", '"relu"(@)', 'callsite("relu"(@) at "train.py":3:1)', 'fused["relu", @, "b.py":1:1]'],
)
def test_an_error_names_the_producers_line(location):
    location = location.replace("@", '"model.py":12:4')
    with pytest.raises(InvalidIR, match=r"^model\.py:12: "):
        lf.compile(built(with_line(f"%y = ub.poison : !llvm.ptr loc({location})")))


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("tm_tensor.sort", "outside the program"),
        ("stablehlo.add", "from StableHLO"),
        ("torch.aten.mm", "linalg on tensors"),
        ("flow.tensor.clone", "IREE's own"),
        ("mine.twice", "does not know the dialect mine"),
    ],
)
@pytest.mark.parametrize("door", ["custom", "generic", "module", "bytecode"])
@pytest.mark.sampled
def test_an_operation_of_an_unknown_dialect(name, advice, door):
    generic = with_line(f'%y = "{name}"(%x) {{dimensions = 0}} : ({V}) -> !torch.vtensor<[2],f32>')
    source = {
        "custom": with_line(f"%y = {name} %x, dim = -1 : {V}"),
        "generic": generic,
        "module": built(generic),
        "bytecode": bytecode(generic),
    }
    with pytest.raises(InvalidIR, match=f"^line 2: {name} is not supported; .*{advice}"):
        lf.compile(source[door])


def test_a_type_or_a_constant_of_an_unknown_dialect():
    with pytest.raises(InvalidIR, match=r"^line 1: .*!hal\.buffer"):
        lf.compile(built("func.func @main(%x: !hal.buffer) { return }"))
    with pytest.raises(InvalidIR, match=r"^line 2: .*value must be"):
        lf.compile(with_line(f'%w = arith.constant #flow.parameter.named<"w"> : {V}'))


@pytest.mark.parametrize("door", [str, built, bytecode])
def test_attributes_of_unknown_dialects_are_ignored(door):
    text = f"""module attributes {{mhlo.num_partitions = 1 : i32, a.b = [#hal.device<"cpu">]}} {{
      func.func @main(%x: {V} {{stream.affinity = #stream.affinity<@a>, a.b}})
          -> ({V} {{jax.result_info = "r"}}) attributes {{torch.assume_strict_symbolic_shapes}} {{
        %y = arith.negf %x {{config = {{tiles = #iree_cpu.tiles<[4]>}}}} : {V}
        return %y : {V} }} }}"""
    assert lf.compile(door(text))(X).tolist() == [-1, -2]


# Integers in IR have no sign.

DOUBLE = """func.func @main(%x: tensor<?xi8>) -> (tensor<?xi8> RESULT) {
  %w = arith.addi %x, %x : tensor<?xi8>
  return %w : tensor<?xi8> }"""


def test_unsigned_arrays_for_signless_integers(target):
    double, x = lf.compile(DOUBLE.replace("RESULT", ""), target), np.uint8([1, 200])
    for _ in range(2):
        assert double(x).tolist() == double(x.view("int8")).tolist() == [2, -112]
        assert double(x, out=(out := np.zeros(2, "uint8"))) is out
        assert out.tolist() == [2, 144]
    assert double._dispatcher.hits == (3 if target == "cpu" else 0)
    with pytest.raises(TypeError, match=r"must be int8\[\?\], got dtype uint16"):
        double(x.astype("uint16"))
    with pytest.raises(TypeError, match="dtype int8, got uint16"):
        double(x, out=np.zeros(2, "uint16"))
    with pytest.raises(OverflowError):
        double([1, 200])


def test_an_unsigned_array_that_is_updated(target):
    double = lf.compile(DOUBLE.replace("RESULT", "{linfuse.updates = 0}"), target)
    x = np.uint8([1, 7, 200])
    for wanted in ([2, 7, 144], [4, 7, 32]):
        double(x[::2])
        assert x.tolist() == wanted


def test_unsigned_arrays_on_a_device():
    double = lf.compile(DOUBLE.replace("RESULT", ""), "cuda-sim")
    driver, host = simulator(), np.uint8([1, 200])
    x, out = (DeviceArray(driver.allocate(2), [2], host.dtype, driver=driver) for _ in range(2))
    driver.upload(x._address, host.ctypes.data, 2)
    assert double(x, out=out) is out
    assert np.asarray(out).tolist() == [2, 144]


def test_integers_with_a_sign_take_no_unsigned_array():
    type = "tensor<?xsi8>"
    f = lf.compile(f"func.func @main(%x: {type}) -> {type} {{ return %x : {type} }}")
    x = np.int8([1, -2])
    assert f(x).tolist() == [1, -2]
    with pytest.raises(TypeError, match="got dtype uint8"):
        f(x.view("uint8"))
    with pytest.raises(TypeError, match="dtype int8, got uint8"):
        f(x, out=np.zeros(2, "uint8"))


# Operations that have locations of their own.


@pytest.mark.parametrize(
    ("location", "source"),
    [("unknown", ""), ('"f(x)/loc("', ""), ("#alias", " (from model.py:12)")],
)
@pytest.mark.parametrize(
    "line",
    [
        f'"tm_tensor.sort"(%x) : ({V}) -> ()',
        f"%y = arith.extf %x : {V} to {V}",
        f"%y = arith.truncf %x : {V} to tensor<2xf8E5M2>",
    ],
)
def test_an_error_names_the_line_of_the_text(tmp_path, line, location, source):
    alias = '\n#alias = loc(callsite("model.py":12:4 at "main.py":3:1))'
    (path := tmp_path / "a.mlir").write_text(with_line(f"{line} loc({location})") + alias)
    with pytest.raises(InvalidIR) as raised:
        lf.compile(path)
    assert (raised.value.file, raised.value.line) == (str(path), 2)
    assert raised.value.message.endswith(source)
    assert ("(from" in raised.value.message) == bool(source)


def test_a_failed_check_names_both_lines():
    f = lf.compile("""func.func @main(%x: tensor<?xf32>, %i: index) -> f32 {
      %y = tensor.extract %x[%i] : tensor<?xf32> loc("model.py":12:4)
      return %y : f32 }""")
    with pytest.raises(IndexError, match=r"tensor\.extract on line 2:") as raised:
        f(X, 2)
    assert raised.value.__notes__ == ["(at model.py:12)"]


def test_a_result_cannot_update_a_weight():
    with pytest.raises(InvalidIR, match=r"linfuse\.updates must be the number of a tensor"):
        lf.compile(SCALE.replace(f"-> {V}", f"-> ({V} {{linfuse.updates = 1}})"))


def test_a_named_operation_on_unsigned_integers():
    copy = f"%y = linalg.copy ins(%u : tensor<2xui8>) outs(%x : {V}) -> {V}"
    with pytest.raises(InvalidIR, match="named linalg operation computes on signless integers"):
        lf.compile(with_line(f"%u = arith.constant dense<1> : tensor<2xui8>\n{copy}"))
