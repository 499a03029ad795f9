"""`load_paddle`, on models that Paddle saved and ran: see paddle_models/make.py."""

import dataclasses
import functools
import gzip
import itertools
import json
import os
import pickle
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from paddle_samples import MODELS, NAMES, assert_like_paddle, sample
from paths import ROOT

import linfuse as lf
from linfuse._paddle import ops  # noqa: F401 (It fills the table.)
from linfuse._paddle.program import read_program
from linfuse._paddle.rules import RULES

SLOW = {"attention"}  # Other models have each of its operators.
CASES = [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in NAMES]


@functools.cache
def shared(name):
    """Compiled once for all tests."""
    return lf.load_paddle(MODELS / name, target="cpu")


def check(model, name, rows):
    inputs, outputs = sample(name, rows)
    assert_like_paddle(model(*inputs.values()), outputs)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.sampled
def test_three_batch_sizes_give_paddles_outputs_and_compile_once(name, request):
    model = shared(name)
    check(model, name, 2)
    compiles = model.cache_info().compiles
    for rows in (5, 11):
        check(model, name, rows)
    assert model.cache_info().compiles == compiles
    if request.config.getoption("full") or name == "encoder":
        check(model, name, 1)


def test_ranges_agree_to_the_bit():
    inputs, outputs = sample("ranges", 5)
    for got, wanted in zip(shared("ranges")(**inputs), outputs, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.costly
def test_on_the_simulator(simulator, some_of):
    for name in some_of(NAMES, one_in=len(NAMES)):
        model = lf.load_paddle(MODELS / name, target="cuda-sim")
        for rows in (2, 5, 11):
            check(model, name, rows)


def test_the_samples_use_every_supported_operator():
    programs = (read_program(MODELS / f"{name}.json") for name in NAMES if name not in SLOW)
    assert {op.name for program in programs for op in program.operations} == set(RULES)


def test_the_manual_lists_the_supported_operators():
    page = (ROOT / "docs/using/paddle.md").read_text("utf-8")
    table = "".join(re.findall(r"^\|.*", page.split("## Operators")[1].split("##")[0], re.M))
    listed = re.findall(r"`(\w+)`", table)
    assert sorted(listed) == sorted(name for name in RULES if not name.startswith("builtin."))


def test_the_importer_waits_for_its_first_use_and_never_needs_paddle():
    code = f"""if True:
        import sys, linfuse
        print([name for name in sys.modules if "_paddle." in name])
        sys.modules["paddle"] = None
        sys.addaudithook(lambda event, _: event.startswith("pickle") and print(event))
        print(linfuse.load_paddle({str(MODELS / "tabular")!r}))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines() == [
        "[]",
        "<Paddle model tabular(x: float32[?, 4], ids: int64[?, 4])>",
    ]


# Calls


def test_inputs_by_name_and_as_lists():
    model, (inputs, outputs) = shared("tabular"), sample("tabular", 5)
    x, ids = inputs.values()
    assert model.input_names == ("x", "ids")
    assert_like_paddle(model(ids=ids, x=x), outputs)
    assert_like_paddle(model(x.tolist(), ids=ids.tolist()), outputs)


def test_an_empty_batch():
    scores, best = shared("tabular")(np.ones((0, 4), "float32"), np.ones((0, 4), "int64"))
    assert (scores.shape, best.shape) == ((0, 5), (0,))
    assert shared("encoder")(np.ones((0, 4), "float32")).shape == (0, 3)


def test_out():
    inputs, outputs = sample("tabular", 5)
    out = tuple(map(np.zeros_like, outputs))
    assert shared("tabular")(**inputs, out=out)[0] is out[0]
    assert_like_paddle(out, outputs)


def test_inside_jit_and_after_pickling():
    inputs, [output] = sample("encoder", 5)
    model = pickle.loads(pickle.dumps(shared("encoder")))
    assert_like_paddle(lf.jit(lambda x: -model(x / 2))(inputs["x"] * 2), [-output])


def test_lower_compiles_nothing_and_knows_the_fixed_sizes():
    model = lf.load_paddle(MODELS / "encoder")
    assert "-> tensor<?x3xf32>" in model.lower(**sample("encoder", 5)[0]).ir()
    assert model.cache_info() == (0, 0)


X, IDS = np.ones((3, 4), "float32"), np.ones((3, 4), "int64")


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ([X], {}, TypeError, r"takes the inputs \['x', 'ids'\] once each, got 1 by position"),
        ([X, IDS, X], {}, TypeError, "got 3 by position"),
        ([X, IDS], {"x": X}, TypeError, "got 2 by position, 'x'"),
        ([X], {"id": IDS}, TypeError, "got 1 by position, 'id'"),
        ([IDS, IDS], {}, TypeError, r"input 'x' must be float32\[\?, 4\], got dtype int64"),
        ([X, [[0.5] * 4] * 3], {}, TypeError, "input 'ids' must be int64.*got dtype float64"),
        ([X, "ids"], {}, TypeError, "input 'ids' must hold numbers"),
        ([X[0], IDS], {}, ValueError, "input 'x' .* with 2 dimensions, got 1"),
        ([np.ones((3, 5), "float32"), IDS], {}, ValueError, "input 'x' .* axis 1 has size 5"),
        ([X, IDS[:2]], {}, ValueError, "axis 0, but has size 2, not 3"),
        ([X, IDS * 6], {}, ValueError, r"embedding: an index must lie in \[0, 6\), got 6"),
        ([X, -IDS], {}, ValueError, r"embedding: an index must lie in \[0, 6\), got -1"),
    ],
)
def test_bad_inputs(args, kwargs, error, message):
    check(shared("tabular"), "tabular", 2)
    with pytest.raises(error, match=message):
        shared("tabular")(*args, **kwargs)


@functools.cache
def part_of(name, operator):
    """The model with only what `operator` needs, which compiles in a fraction of the time."""
    whole = shared(name)
    program = whole._program
    outputs = [value for op in program.operations if op.name == operator for value in op.results]
    needed, operations = set(outputs), []
    for operation in reversed(program.operations):
        if needed & set(operation.results):
            needed |= set(operation.operands)
            operations.insert(0, operation)
    part = dataclasses.replace(program, operations=operations, outputs=outputs)
    return type(whole)(part, whole._parameters, "cpu")


@pytest.mark.parametrize(
    ("name", "operator", "key", "value", "error", "message"),
    [
        ("encodings", "one_hot", "ids", 6, ValueError, r"one_hot: .* lie in \[0, 6\), got 6"),
        ("encodings", "one_hot", "ids", -1, ValueError, r"one_hot: .* lie in \[0, 6\), got -1"),
        ("arithmetic", "remainder", "ids", -1, ValueError, "divided by zero"),
        ("indexing", "index_select", "signed", 4, IndexError, "4"),
        ("indexing", "take_along_axis", "signed", 4, IndexError, "4"),
    ],
)
def test_values_that_paddle_refuses(name, operator, key, value, error, message):
    inputs, _ = sample(name, 5)
    model = part_of(name, operator)
    model(**inputs)
    inputs[key][3, 0] = value
    with pytest.raises(error, match=message):
        model(**inputs)


# Files


@pytest.fixture
def prefix(tmp_path):
    """A copy of the encoder, under a prefix with a dot in it."""
    for suffix in (".json", ".pdiparams"):
        shutil.copy(MODELS / f"encoder{suffix}", tmp_path / f"model.v1{suffix}")
    return str(tmp_path / "model.v1")


def assert_refused(prefix, suffix, message):
    with pytest.raises(ValueError, match=f"^{re.escape(prefix + suffix)}: .*{message}"):
        lf.load_paddle(prefix)


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize("suffix", ["", ".json", ".pdiparams"])
def test_the_path_is_the_prefix_or_either_file(prefix, suffix, kind):
    assert lf.load_paddle(kind(prefix + suffix)).input_names == ("x",)


def test_paths_that_lead_to_no_model(prefix, tmp_path):
    with pytest.raises(TypeError, match="path must be a str"):
        lf.load_paddle(3)
    with pytest.raises(ValueError, match="target"):
        lf.load_paddle(prefix, target="tpu")
    with pytest.raises(IsADirectoryError, match=f"as in {re.escape(prefix)}$"):
        lf.load_paddle(tmp_path)
    os.remove(prefix + ".pdiparams")
    with pytest.raises(FileNotFoundError, match=r"v1\.pdiparams does not exist.* 5 parameters"):
        lf.load_paddle(prefix)
    os.remove(prefix + ".json")
    with pytest.raises(FileNotFoundError, match=r"v1\.json does not exist"):
        lf.load_paddle(prefix)
    os.mkfifo(prefix + ".json")
    assert_refused(prefix, ".json", "not a regular file")


def test_files_of_paddles_other_formats(tmp_path):
    (tmp_path / "old.pdmodel").write_bytes(b"\n\x90\x01\x08\x00\x10\xff\xff")
    (tmp_path / "state.pdparams").write_bytes(pickle.dumps({}))
    for name, message in [
        ("old", "Paddle 2"),
        ("old.pdmodel", "Paddle 2"),
        ("state.pdparams", "a pickle"),
    ]:
        with pytest.raises(ValueError, match=f"{name}.*{message}"):
            lf.load_paddle(tmp_path / name)


def test_a_model_that_was_saved_with_separate_parameters(prefix, tmp_path):
    os.rename(prefix + ".json", tmp_path / "__model__.json")
    with pytest.raises(ValueError, match="without separate_parameters"):
        lf.load_paddle(prefix)


def test_all_unsupported_operators_are_listed_at_once():
    listed = "conv2d, if, lgamma, pad3d with mode='reflect', pool2d$"
    assert_refused(str(MODELS / "unsupported"), ".json", f"not supported: {listed}")


@pytest.mark.parametrize("suffix", [".json", ".pdiparams"])
def test_a_truncated_file(prefix, suffix):
    whole = Path(prefix + suffix).read_bytes().rstrip()
    for length in [*range(1, 70), *range(70, len(whole), 97), len(whole) - 1]:
        Path(prefix + suffix).write_bytes(whole[:length])
        assert_refused(prefix, suffix, "truncated")


def replacing(old, new):
    return lambda data: data.replace(old, new, 1)


FOREIGN = {
    "pickle": pickle.dumps({"w": 1}),
    "gzip": gzip.compress(b"{}", mtime=0),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "Paddle 2": b"\n\x90\x01\x08\x00\x10\xff\xff",
    "HTML": b"<html>",
}


@pytest.mark.parametrize("kind", FOREIGN)
@pytest.mark.parametrize(
    ("suffix", "wanted"), [(".json", "a program in JSON"), (".pdiparams", "a file of parameters")]
)
def test_a_foreign_file_is_refused_with_its_first_bytes(prefix, suffix, wanted, kind):
    Path(prefix + suffix).write_bytes(FOREIGN[kind])
    start = re.escape(repr(FOREIGN[kind][:24]))
    assert_refused(prefix, suffix, f"it is not {wanted}.*paddle.jit.save.*starts with {start}")


BAD_PROGRAMS = {
    "it is empty": lambda data: b"",
    "not valid JSON.*line 1 column": replacing(b":", b";"),
    "can't decode byte 0xe9": replacing(b'"x"', b'"\xe9"'),
    "not a program in JSON": lambda data: (MODELS / "encoder.pdiparams").read_bytes(),
    "not a program of Paddle": lambda data: b'{"layers": []}',
    "more data after": lambda data: data + b"{}",
    "nested too deeply": lambda data: b"[" * 100_000,
    "version 5 of the format": replacing(b'"version":4', b'"version":5'),
    "no one block": replacing(b'"blocks"', b'"bricks"'),
    'operation 5 is malformed: "I" is missing': replacing(b'"I":[],', b""),
    "value 99, which nothing before it defines": replacing(b'"I":[{"%":1}', b'"I":[{"%":99}'),
    "defines the value 2 again": replacing(b'{"%":1,', b'{"%":2,'),
    r"\(searchsorted\) is malformed: it lacks the attribute right": replacing(b'"right"', b'"r"'),
    "attribute repeats must be an integer": replacing(b'2},"N":"repeats"', b'"2"},"N":"repeats"'),
    "must have 2 operands, got 1": replacing(b'"1.relu"', b'"1.add"'),
    "not supported: the type complex64": replacing(b"t_f32", b"t_c64"),
    r"\(full\) is malformed.*too large": replacing(
        b'[1]},"N":"shape"', b'[99999,99999]},"N":"shape"'
    ),
    r"\(one_hot\) is malformed.*too large": replacing(b"[-1,4,4]", b"[-1,4,4000000000000]"),
}
BAD_PARAMETERS = {
    "3 more bytes after the last parameter": lambda data: data + b"end",
    r"must be float32\[3\], got float32\[4, 4\]: it may belong to another model": lambda data: (
        MODELS / "deep.pdiparams"
    ).read_bytes(),
    "it is empty": lambda data: b"",
    "not a file of parameters": lambda data: (MODELS / "encoder.json").read_bytes(),
    "damaged: there is no tensor at byte 0": lambda data: (
        bytes(16) + struct.pack("<i", 2**31 - 1) + data[20:]
    ),
}


@pytest.mark.parametrize(
    ("suffix", "message"),
    [(".json", message) for message in BAD_PROGRAMS]
    + [(".pdiparams", message) for message in BAD_PARAMETERS],
)
def test_a_damaged_file(prefix, suffix, message):
    path, change = Path(prefix + suffix), (BAD_PROGRAMS | BAD_PARAMETERS)[message]
    path.write_bytes(change(path.read_bytes()))
    assert_refused(prefix, suffix, message)


def test_a_huge_parameter_that_both_files_declare_is_not_allocated(prefix):
    program = Path(prefix + ".json")
    program.write_bytes(program.read_bytes().replace(b"[3]", b"[%d]" % 2**49))
    description = b"\x08\x05\x10" + b"\x80" * 7 + b"\x01"
    Path(prefix + ".pdiparams").write_bytes(bytes(16) + struct.pack("<i", 11) + description)
    assert_refused(prefix, ".pdiparams", f"takes {2**51} bytes, and 0 are left")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'1},"N":"axis"', b'9},"N":"axis"', r"\(repeat_interleave\): axis must lie in"),
        (b'4.0},"N":"value"', b'2e9},"N":"value"', r"\(one_hot\): .* too large"),
    ],
)
def test_a_contradiction_is_found_by_the_first_call(prefix, old, new, message):
    path = Path(prefix + ".json")
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(ValueError, match=rf"v1\.json: operation \d+ {message}"):
        lf.load_paddle(prefix)(X)


def test_a_size_that_is_squared_again_and_again_is_not_folded_for_ever(prefix):
    path = Path(prefix + ".json")
    document = json.loads(path.read_bytes())
    entries = document["program"]["regions"][0]["blocks"][0]["ops"]
    place = next(k for k, entry in enumerate(entries) if entry["#"] == "1.slice")
    [rows] = entries[place]["O"]
    chain = [rows | {"%": 100 + k} for k in range(60)] + [rows]
    entries[place]["O"] = chain[:1]
    entries[place + 1 : place + 1] = [
        {"#": "1.multiply", "A": [], "I": [old, old], "O": [new]}
        for old, new in itertools.pairwise(chain)
    ]
    path.write_text(json.dumps(document))
    assert lf.load_paddle(prefix).lower(X).ir().count("arith.muli") < 1000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_program_that_an_editor_has_saved_again(prefix, encoding):
    path = Path(prefix + ".json")
    before = read_program(path)
    path.write_text(json.dumps(json.loads(path.read_bytes()), indent=2), encoding, newline="\r\n")
    assert read_program(path) == before
