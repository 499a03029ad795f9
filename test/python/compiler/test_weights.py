"""Constants that are data: `dense_resource`, and large `dense<...>`."""

import gc

import numpy as np
import pytest
from mlir import ir

import linfuse as lf
from linfuse._compiling.reading import read
from linfuse.dialect.ir.dtypes import named
from linfuse.dialect.support.scope import new_context
from linfuse.passes.errors import InvalidIR
from linfuse.passes.input import text_limits
from linfuse.passes.support.bytecode import written
from linfuse.passes.support.elements import array_of
from linfuse.runtime import Executable

ELEMENTS = {
    "i1": "bool",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "index": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}


def numbers(shape, dtype="float32", seed=0):
    values = np.random.default_rng(seed).integers(0, 2 if dtype == "bool" else 9, shape)
    return np.asarray(values).astype(named(dtype))


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def resources(alignment=64, **arrays):
    head = alignment.to_bytes(4, "little").hex()
    lines = (f'{name}: "0x{head}{array.tobytes().hex()}"' for name, array in arrays.items())
    return f"\n{{-# dialect_resources: {{ builtin: {{ {', '.join(lines)} }} }} #-}}"


def dense(array):
    return f'dense<"0x{array.tobytes().hex()}">'


def returning(*constants):
    """Each is a value and its type. The first is on line 2."""
    lines = [
        f"%c{k} = arith.constant {value} : {type}" for k, (value, type) in enumerate(constants)
    ]
    types = ", ".join(type for _, type in constants)
    names = ", ".join(f"%c{k}" for k in range(len(constants)))
    return "\n".join([f"func.func @main() -> ({types}) {{", *lines, f"return {names} : {types} }}"])


def built(text):
    with new_context():
        return ir.Module.parse(text)


def by_passes(text, target=None):
    lf.passes.run(module := built(text), target or "cpu")
    return Executable(module)


DOORS = {
    "text": lf.compile,
    "module": lambda text, target=None: lf.compile(built(text), target),
    "bytecode": lambda text, target=None: lf.compile(written(built(text).operation), target),
    "passes": by_passes,
}


def assert_same(got, wanted):
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in wanted]
    assert [x.tobytes() for x in got] == [x.tobytes() for x in wanted]


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5), (300, 257)], ids=str)
@pytest.mark.parametrize("door", ["text", "passes"])
@pytest.mark.sampled
def test_resources_of_every_type(target, door, shape):
    arrays = {element: numbers(shape, dtype) for element, dtype in ELEMENTS.items()}
    text = returning(*((f"dense_resource<{name}_>", tensor(shape, name)) for name in arrays))
    text += resources(**{f"{name}_": array for name, array in arrays.items()})
    assert_same(DOORS[door](text, target)(), list(arrays.values()))


@pytest.mark.parametrize("door", ["text", "passes"])
@pytest.mark.sampled
def test_large_dense_constants_of_every_type(target, door):
    shape = (300, 257)
    arrays = {element: numbers(shape, dtype) for element, dtype in ELEMENTS.items()}
    stored = arrays | {"i1": np.packbits(arrays["i1"], bitorder="little")}
    text = returning(*((dense(array), tensor(shape, name)) for name, array in stored.items()))
    assert_same(DOORS[door](text, target)(), list(arrays.values()))


def test_bools_as_later_versions_print_them_and_numbers_in_lists():
    mask, table = numbers((11, 10), "bool"), numbers((40, 30))
    text = returning(
        (dense(mask), tensor(mask.shape, "i1")), (f"dense<{table.tolist()}>", tensor(table.shape))
    )
    assert_same(lf.compile(text)(), [mask, table])


@pytest.mark.parametrize("door", DOORS)
def test_one_resource_under_several_types(door):
    w = numbers((2, 10_000))
    types = [tensor(w.shape), tensor(w.shape), tensor([w.size]), tensor(w.shape, "i32")]
    text = returning(*(("dense_resource<w>", type) for type in types)) + resources(w=w)
    assert_same(DOORS[door](text)(), [w, w, w.ravel(), w.view("int32")])


LAYERS = """
func.func private @layer(%x: tensor<2x40xf32>) -> tensor<2x40xf32> {
  %w = arith.constant WEIGHT : tensor<40x40xf32>
  %e = tensor.empty() : tensor<40x40xf32>
  %t = linalg.transpose ins(%w : tensor<40x40xf32>) outs(%e : tensor<40x40xf32>)
    permutation = [1, 0]
  %y = linalg.matmul ins(%x, %t : tensor<2x40xf32>, tensor<40x40xf32>)
    outs(%x : tensor<2x40xf32>) -> tensor<2x40xf32>
  return %y : tensor<2x40xf32>
}
func.func @main(%x: tensor<2x40xf32> {a.b}, %n: index) -> tensor<2x40xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %first = func.call @layer(%x) : (tensor<2x40xf32>) -> tensor<2x40xf32>
  %last = scf.for %i = %zero to %n step %one iter_args(%y = %first) -> tensor<2x40xf32> {
    %next = func.call @layer(%y) : (tensor<2x40xf32>) -> tensor<2x40xf32>
    scf.yield %next : tensor<2x40xf32>
  }
  return %last : tensor<2x40xf32>
}
"""


def test_weights_in_calls_and_loops(target):
    x, w = numbers((2, 40)), numbers((40, 40), seed=1)
    compiled = lf.compile(LAYERS.replace("WEIGHT", dense(w)), target)
    step = np.eye(40, dtype="float32") + w.T
    for _ in range(2):  # The second call is the dispatcher's.
        np.testing.assert_array_equal(compiled(x, 1), x @ step @ step)
    assert "(float32[2, 40], int64[]) ->" in repr(compiled)
    with pytest.raises(TypeError, match="takes 2 arguments"):
        compiled(x, 1, w)


@pytest.mark.parametrize("is_resource", [False, True])
def test_the_code_is_the_same_for_other_weights(is_resource):
    codes = set()
    for w in (numbers((40, 40), seed=seed) for seed in (1, 2)):
        text = LAYERS.replace("WEIGHT", "dense_resource<w>" if is_resource else dense(w))
        with new_context():
            module, [passed] = read(text + resources(w=w) * is_resource)
        np.testing.assert_array_equal(passed, w.T)
        assert "transpose" not in str(module)
        codes.add(written(module.operation))
    assert len(codes) == 1


def test_the_users_module_and_buffer_may_change_and_go():
    w = numbers([2000])
    wanted, module = w.copy(), built(returning(("dense<0.0>", tensor(w.shape))))
    constant = module.body.operations[0].regions[0].blocks[0].operations[0]
    with module.context:
        value = ir.DenseResourceElementsAttr.get_from_buffer(w, "w", constant.result.type, 64)
    constant.attributes["value"] = value
    before, compiled = str(module), lf.compile(module)
    assert str(module) == before
    w[:] = -1
    del module, constant, value, w
    gc.collect()
    compiled()[:] = -1
    np.testing.assert_array_equal(compiled(), wanted)


@pytest.mark.parametrize(
    ("name", "count", "message"),
    [
        ("__elided__", 4, "dense_resource<__elided__> has no data; print the module again"),
        ("absent", 4, "dense_resource<absent> has no data"),
        ("w", 3, "dense_resource<w> has 16 bytes, but tensor<3xf32> takes 12"),
        ("w", 10**9, "has 16 bytes, but .* takes 4,000,000,000"),
    ],
)
@pytest.mark.parametrize("door", ["text", "module", "passes"])
def test_a_resource_without_its_data(door, name, count, message):
    text = returning((f"dense_resource<{name}>", tensor([count]))) + resources(w=numbers([4]))
    with pytest.raises(InvalidIR, match=f"^line 2: .*{message}"):
        DOORS[door](text)


@pytest.mark.parametrize("alignment", [0, 3, 2**31])
def test_a_resource_with_a_wrong_alignment(alignment):
    text = returning(("dense_resource<w>", tensor([4]))) + resources(alignment, w=numbers([4]))
    with pytest.raises(InvalidIR, match=r"^line 4: a resource must start with its alignment"):
        lf.compile(text)


def test_elements_do_not_count_as_characters_and_keep_the_lines(monkeypatch):
    monkeypatch.setattr(text_limits, "MAX_CHARACTERS", 1000)
    w = numbers([2, 600])
    rows = f"dense<{w.tolist()}>".replace("], ", "],\n")
    values = [(value, tensor(w.shape)) for value in (dense(w), "dense_resource<w>", rows)]
    with new_context():
        assert len(read(returning(*values) + resources(w=w))[1]) == 2
    with pytest.raises(InvalidIR, match=r"^line 6: dim must"):
        lf.compile(returning(*values, ("dense<1> dim = -1", "tensor<1xi8>")))


@pytest.mark.parametrize(
    ("elements", "message"),
    [("[" * 5000 + "]" * 5000, "nested 256"), (f"[{'9' * 5000}]", "2000 digits")],
)
def test_the_limits_hold_inside_a_long_constant(elements, message):
    with pytest.raises(InvalidIR, match=message):
        lf.compile(returning((f"dense<{elements}>", "tensor<1xi8>")))


def test_no_pass_folds_a_weight_that_stays_in_the_module():
    w, type = numbers((200, 100)), tensor((200, 100))
    text = f"""func.func @main() -> (tensor<20000xf64>, tensor<2x2xf32>, f32) {{
      %w = arith.constant {dense(w)} : {type}
      %one = arith.constant 1 : index
      %sum = arith.addf %w, %w : {type}
      %less = arith.cmpf olt, %w, %sum : {type}
      %chosen = arith.select %less, %w, %sum : {tensor(w.shape, "i1")}, {type}
      %wide = arith.extf %chosen : {type} to tensor<200x100xf64>
      %flat = tensor.collapse_shape %wide [[0, 1]] : tensor<200x100xf64> into tensor<20000xf64>
      %part = tensor.extract_slice %w[0, 0] [2, 2] [1, 1] : {type} to tensor<2x2xf32>
      %item = tensor.extract %w[%one, %one] : {type}
      return %flat, %part, %item : tensor<20000xf64>, tensor<2x2xf32>, f32 }}"""
    lf.passes.run(module := built(text), "cpu")
    assert str(module).count('dense<"0x') == str(module).count("array<80000 x i8>") == 1
    assert_same(Executable(module)(), [w.ravel().astype("float64"), w[:2, :2], w[1, 1]])


@pytest.mark.parametrize("door", ["text", "passes"])
def test_weights_in_globals_and_in_tosa(door):
    w, type = numbers([70_000], "uint8"), "tensor<70000xui8>"
    v, floats = numbers([20_000]), tensor([20_000])
    text = f"""ml_program.global private @w(dense_resource<w> : {type}) : {type}
      func.func @main() -> ({type}, {floats}) {{
        %w = ml_program.global_load_const @w : {type}
        %v = "tosa.const"() <{{values = dense_resource<v> : {floats}}}> : () -> {floats}
        %twice = tosa.add %v, %v : ({floats}, {floats}) -> {floats}
        return %w, %twice : {type}, {floats} }}"""
    compiled = DOORS[door](text + resources(w=w, v=v))
    assert_same(compiled(), [w, 2 * v])
    assert door == "passes" or "dense" not in compiled.ir()


def test_a_splat_of_bools_has_all_its_elements():
    with new_context():
        assert array_of(ir.Attribute.parse("dense<true> : tensor<20xi1>")).tolist() == [True] * 20
