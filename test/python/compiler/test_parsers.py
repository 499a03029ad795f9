"""Fuzzes linfuse's own parsers: only the documented exceptions come out, with no abort or hang.

The examples are the same on every run. With --full there are twenty times as many, and
PARSER_EXAMPLES sets any other factor.
"""

import copy
import itertools
import json
import os
import re
import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from mlir import ir
from paths import DATA

import linfuse as lf
from linfuse import common, frontend, passes
from linfuse._cli.expectations import mismatches
from linfuse._support.settings import debug_level, target_named
from linfuse.dialect.ops import einsum_notation
from linfuse.dialect.support.scope import new_context
from linfuse.passes.errors import InvalidIR, UnknownCpu
from linfuse.passes.input import text_limits
from linfuse.passes.input.parsing import parse
from linfuse.passes.targets.select_cpu import cpu_of
from linfuse.runtime import store
from linfuse.runtime.cpu import threads
from linfuse.runtime.cpu.machine_code import MachineCode
from linfuse.runtime.signature import ArraySpec, Signature


@pytest.fixture
def fuzz(request):
    """`@fuzz(count, *strategies)` runs the function that it decorates."""
    factor = int(os.environ.get("PARSER_EXAMPLES", 20 if request.config.getoption("full") else 1))

    def fuzzer(count, *strategies, examples=()):
        def run(check):
            test = settings(max_examples=count * factor)(given(*strategies)(check))
            for case in examples:
                test = example(*case)(test)
            test()

        return run

    return fuzzer


TEXT = st.text(st.characters(exclude_categories=()), max_size=12)  # With lone surrogates.
EDGES = [0, 1, -1, 2, 64, 65, 2**31, 2**63 - 1, 2**63, -(2**63), 10**400, 0.5, 1e308, float("nan")]
JSON = st.recursive(
    st.sampled_from([*EDGES, None, True, "inf", "float16", "bool"]) | st.integers(-3, 30) | TEXT,
    lambda items: st.lists(items, max_size=3) | st.dictionaries(TEXT, items, max_size=2),
    max_leaves=4,
)


def phrases(*words):
    return st.lists(st.sampled_from(words) | TEXT, max_size=8).map("".join) | st.lists(
        st.sampled_from(words), max_size=8
    ).map("".join)


def places_in(tree):
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    return [place for key in keys for place in [(tree, key), *places_in(tree[key])]]


@st.composite
def changed(draw, document, values=JSON):
    """A document with a few parts dropped, or replaced by others of its own or by new ones."""
    document, random = copy.deepcopy(document), draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 2))):
        places = places_in(document)
        parent, key = random.choice(places)
        alike = [p[k] for p, k in places if k == key]
        if (dice := random.random()) < 0.1:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(random.choice(alike)) if dice < 0.5 else draw(values)
    return document


@st.composite
def damaged(draw, content):
    start = draw(st.integers(0, min(len(content), 60)) | st.integers(0, len(content)))
    gap = draw(st.sampled_from([0, 1, 1, 4, len(content)]))
    return content[:start] + draw(st.binary(max_size=4)) + content[start + gap :]


def test_einsum_notation(fuzz):
    @fuzz(40, phrases(*"iijjk,, .->", "...", "->"), st.lists(st.integers(0, 3), max_size=3))
    def check(subscripts, ranks):
        with suppress(ValueError):
            inputs, result = einsum_notation.parse(subscripts, ranks)
            assert list(map(len, inputs)) == ranks
            assert len(set(result)) == len(result)
            assert set(result) <= {label for labels in inputs for label in labels}


@pytest.mark.parametrize("name", ["encoder", "shapes", "indexing", "reductions", "ranges"])
def test_paddle_programs(fuzz, tmp_path, name):
    source, path = DATA / "paddle_models" / name, tmp_path / "model.json"
    with suppress(FileNotFoundError):
        shutil.copy(source.with_suffix(".pdiparams"), path.with_suffix(".pdiparams"))
    with np.load(source.with_suffix(".npz")) as records:
        record = records[records.files[-1]]
    inputs = [record[key].copy() for key in record.dtype.names if not key.isdigit()]

    @fuzz(3, changed(json.loads(source.with_suffix(".json").read_bytes())))
    def check(document):
        path.write_text(json.dumps(document))
        try:
            model = lf.load_paddle(path)
        except (ValueError, FileNotFoundError) as error:
            assert str(tmp_path) in str(error)
            return
        with suppress(TypeError, ValueError, IndexError, MemoryError):
            model.lower(*inputs)


def test_paddle_parameters(fuzz, tmp_path):
    source, path = DATA / "paddle_models" / "encoder", tmp_path / "model.pdiparams"
    shutil.copy(source.with_suffix(".json"), path.with_suffix(".json"))

    @fuzz(40, damaged(source.with_suffix(".pdiparams").read_bytes()))
    def check(content):
        path.write_bytes(content)
        try:
            lf.load_paddle(path)
        except ValueError as error:
            assert str(error).startswith(str(path))


def test_a_bucketizers_file(fuzz, tmp_path):
    pytest.importorskip("sklearn")
    from linfuse.sklearn import Bucketizer

    content, path = (DATA / "bucketizer_v1.json").read_bytes(), tmp_path / "bins.json"
    documents = changed(json.loads(content)).map(lambda document: json.dumps(document).encode())

    @fuzz(30, documents | damaged(content))
    def check(content):
        path.write_bytes(content)
        try:
            loaded = Bucketizer.load(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            assert loaded.bin_edges_.shape == (loaded.n_features_in_, loaded.n_bins + 1)


def test_the_state_of_a_summary(fuzz):
    state = lf.QuantileSummary(0.1, True).add(np.arange(12.0).reshape(6, 2)).__getstate__()
    state["ranks"], state["columns"] = [list(state["ranks"][0])], list(state["columns"])
    shapes = st.sampled_from([(), (0,), (2,), (2, 0), (2, 1), (3, 6), state["ranks"][0][0].shape])
    arrays = st.builds(np.full, shapes, st.sampled_from([0, -1, 1000, 1.0, np.nan, "a"]))

    @fuzz(30, changed(state, JSON | arrays))
    def check(state):
        summary = lf.QuantileSummary.__new__(lf.QuantileSummary)
        try:
            summary.__setstate__(state)
        except ValueError as error:
            assert "summar" in str(error)
            return
        for ranks in summary._seen.groups if summary._seen else ():
            # A kernel reads as many entries as the counts say.
            assert ranks.counts.max(initial=0) <= ranks.keys.shape[1]
        with suppress(ValueError):
            assert summary.quantiles(3).shape[-1] == 2


def test_pipelines(fuzz, capfd):
    words = (
        *",,(){}= '\"",
        "cse",
        "fuse",
        "fused",
        "builtin.module(",
        "func.func(",
        "canonicalize",
    )
    deep = ["builtin.module(" * 5000 + ")" * 5000, "func.func(" * 50_000 + ")" * 50_000]

    @fuzz(60, phrases(*words, "{max-iterations=", "1}"), examples=zip(deep))
    def check(pipeline):
        with new_context():
            module = parse("func.func @main() { return }")
        with suppress(ValueError):
            passes.run(module, pipeline)


def test_any_text_in_expected_errors(fuzz):
    """No comment here can name the error's message, so the error is always reported."""
    words = ("// expected-error ", "@", "+1", "-", "above", "below", "{{", "}}", "{{no}}", "\n")

    @fuzz(
        40, phrases(*words), st.integers(0, 3), examples=[(f"{words[0]}@+{'9' * 5000}{{{{}}}}", 1)]
    )
    def check(text, line):
        text = text.replace("{{", "{{absent")
        *missing, last = mismatches(text, InvalidIR("no", line).diagnostics())
        assert last == (line, "unexpected error: no")
        assert missing == mismatches(text, [])
        for number, message in missing:
            assert "expected-error" in text.split("\n")[number - 1]
            assert re.fullmatch('expected error "absent.*" was not produced', message)


@pytest.mark.parametrize(
    ("where", "target"),
    [("", 3), ("@+2", 5), ("@-1", 2), ("@+0", 3), ("@above", 1), ("@below", 5), ("@+9", 12)],
)
def test_an_expected_error_matches_only_its_line_and_its_words(where, target):
    """`@above` and `@below` pass over other such comments, as those on lines 2 and 4."""
    other = "// expected-error {{other}}"
    text = "\n".join(["code", other, "// expected-error " + where + " {{bad}}", other, "code"])
    others = [(number, 'expected error "other" was not produced') for number in (2, 4)]
    unmet = sorted([*others, (3, 'expected error "bad" was not produced')])
    assert mismatches(text, []) == unmet
    for line, message in itertools.product(range(13), ["a bad type", "a wrong type"]):
        is_match = (line, message) == (target, "a bad type")
        wanted = others if is_match else [*unmet, (line, f"unexpected error: {message}")]
        assert mismatches(text, InvalidIR(message, line).diagnostics()) == wanted


PROGRAM = """
#map = affine_map<(i, j) -> (i floordiv 2, j)>
func.func private @twice(%x: f32) -> f32 {
  %y = arith.addf %x, %x : f32
  return %y : f32
}
func.func @main(%x: tensor<?x4xf32>, %n: index) -> tensor<?xf32> {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1 : index
  %table = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  %k = tensor.extract %table[%one] : tensor<3xi32>
  %ok = arith.cmpi ult, %one, %n : index
  cf.assert %ok, "too short"
  %start = tensor.splat %zero[%n] : tensor<?xf32>
  %sums = linalg.generic {
    indexing_maps = [#map, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]
  } ins(%x : tensor<?x4xf32>) outs(%start : tensor<?xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %b = func.call @twice(%a) : (f32) -> f32
    %c = arith.addf %sum, %b : f32
    linalg.yield %c : f32
  } -> tensor<?xf32>
  %part = tensor.extract_slice %sums[0] [%one] [2] : tensor<?xf32> to tensor<?xf32>
  return %part : tensor<?xf32>
}
"""
TOKENS = re.findall(r'\s+|"[^"]*"|[%#@^]\w+|\d+|x(?=[\dif])|[\w.]+|.', PROGRAM)


def test_mutated_ir(fuzz):
    odd = ["-1", "0", "?", "9223372036854775807", "i1", "i0", "f80", "memref", "//", '"\\FF"', "\0"]
    edits = st.tuples(
        st.sampled_from([k for k, token in enumerate(TOKENS) if token.strip()]),
        st.sampled_from([*sorted(set(TOKENS)), *odd]) | TEXT,
    )

    @fuzz(60, st.lists(edits, min_size=1, max_size=2), examples=[([],)])
    def check(edits):
        tokens = dict(enumerate(TOKENS)) | dict(edits)
        try:
            with new_context():
                module = parse("".join(tokens.values()))
            passes.run(module, "fused")
        except InvalidIR as error:
            assert edits
            assert error.line or "needs a function named main" in error.message


def test_nothing_hides_brackets_from_the_scan(fuzz, monkeypatch):
    monkeypatch.setattr(text_limits, "MAX_NESTING", 4)
    words = ('"', '\\"', "\\", "//", "\r", "\n", "]", ">", "#b = ", "(i32) -> i32", '"]"', " ")
    sets = ("#s = affine_set<(d) : (d > = 0, d < = 0)>", "#t = affine_set<(d) : (d >= 0)>")

    @fuzz(40, phrases(*words, *sets))
    def check(before):
        text = f"{before} #a = [[[[[]]]]] module attributes {{a.b = #a}} {{}}"
        with new_context(), suppress(InvalidIR):
            assert "a.b" not in parse(text).operation.attributes


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # NumPy's, of names such as "a".
def test_names_of_dtypes(fuzz):
    words = ("float", "int", "u", "b", "f", "i", "8", "32", "_t", ",", "(", ")", "<", "a", "9" * 20)

    @fuzz(40, phrases(*words))
    def check(name):
        try:
            variable = frontend.NetBuilder().create_input(name, [1])
        except TypeError as error:
            assert str(error).startswith("type must be one of")
        else:
            assert (
                frontend.NetBuilder().create_input(variable.type(), [1]).type() == variable.type()
            )

    assert frontend.NetBuilder().create_input("int8_t", [1]).type() == str(common.Int(8))


def test_an_entry_of_the_cache(fuzz):
    spec = ArraySpec(np.dtype("int8"), (-1, 2), (2, 1))
    code = MachineCode(
        Signature((spec,), (spec,), (("ValueError", "no", 0),)), "cpu", "+sse2", b"code"
    )
    key, content = store.digest(b"key"), code.encode()
    head = json.loads(content.partition(b"\n")[0])

    @fuzz(40, damaged(store.pack(key, content)))
    def check_frame(entry):
        with suppress(store.Refused):
            assert store.unpack(key, entry) == content

    heads = changed(head).map(lambda head: json.dumps(head).encode())

    @fuzz(60, heads | damaged(content), examples=[(b"[" * 100_000,)])
    def check_content(content):
        with suppress(ValueError):
            MachineCode.decode(content)


NUMBERS = phrases("0", "1", "4", "-", " ", ",", "²", "٣", "9" * 400, "9" * 5000, "max", "native")


def test_environment_variables(fuzz, monkeypatch):
    def select_cpu():
        with new_context(), ir.Location.unknown():
            cpu_of(ir.Module.create().operation)

    readers = {
        "LINFUSE_NUM_THREADS": (threads.thread_count, ValueError),
        "LINFUSE_TARGET": (lambda: target_named(None), ValueError),
        "LINFUSE_CPU": (select_cpu, UnknownCpu),
        "OMP_NUM_THREADS": (threads.thread_count, ()),
        "LINFUSE_DEBUG": (debug_level, ()),
        "LINFUSE_CACHE_DIR": (store.directory, ()),
    }

    @fuzz(40, NUMBERS | phrases("~", "/", "x86-64", '"', "\\"), examples=[("9" * 5000,)])
    def check(text):
        text = (
            text.replace("\0", "").encode(errors="surrogatepass").decode(errors="surrogateescape")
        )
        for name, (read, refusal) in readers.items():
            with monkeypatch.context() as patch:
                patch.setenv(name, text)
                try:
                    read()
                except refusal as error:
                    assert name in str(error)


def test_files_of_control_groups(fuzz, tmp_path):
    for folder in ("proc/self", "sys/fs/cgroup"):
        (tmp_path / folder).mkdir(parents=True)
    groups = phrases("0::/", "1:cpu:", "a", "/", ":", "\n", "a" * 5000)
    odd = [("0::/", "²", "1"), ("0::/", "9" * 400, "1"), ("0::/", "1", "9" * 400)]

    @fuzz(40, groups, NUMBERS, NUMBERS, examples=odd)
    def check(group, quota, period):
        (tmp_path / "proc/self/cgroup").write_text(group, "utf-8", "replace")
        (tmp_path / "sys/fs/cgroup/cpu.max").write_text(f"{quota} {period}", "utf-8", "replace")
        assert all(quota > 0 for quota in threads.cpu_quotas(tmp_path))
