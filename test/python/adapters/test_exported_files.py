"""Exported files: the sample of each version, the choice of machine code, and bad files."""

import contextlib
import copy
import gzip
import hashlib
import json
import os
import pickle
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from exporting import SAMPLE, assert_encodes, batch_of, export_encoder, packed, rewritten
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import SUPPORT

import linfuse as lf
from linfuse._exporting import container, machines
from linfuse._exporting.loaded import Loaded
from linfuse.runtime import signature
from linfuse.runtime.llvm import compiling
from linfuse.runtime.llvm.api import missing_host_features

CONTENT = SAMPLE.read_bytes()
DESCRIPTION, BLOCKS = container.unpack(CONTENT)

has_code = pytest.mark.skipif(
    machines.PLATFORM != "linux-x86_64" or "avx2" in missing_host_features(),
    reason="needs Linux on x86-64 with AVX2",
)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    path = tmp_path_factory.mktemp("private") / "encode.lf"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LINFUSE_CPU", machines.LEVELS[0])
        export_encoder(path)
    return path


def linked(loaded):
    return {callee.program._cpu for callee in loaded._callees.values()}


@has_code
@pytest.mark.parametrize("level", ["", "x86-64-v2", "x86-64-v3"])
def test_the_sample_runs_from_its_machine_code(monkeypatch, level):
    monkeypatch.setenv("LINFUSE_CPU", level)
    loaded = lf.load(SAMPLE)
    for size in (0, 1, 5, 1000):
        assert_encodes(loaded, size)
        assert_encodes(loaded, size, 3.0)
    with pytest.raises(IndexError, match="8200"):
        loaded(batch_of(2000), depth=4)
    best = "x86-64-v3" if "avx512f" in missing_host_features() else "x86-64-v4"
    assert linked(loaded) == {level or best} and (level or best) in repr(loaded)
    assert loaded.cache_info() == (0, 9)


def test_the_sample_runs_from_its_ir_on_another_platform(monkeypatch):
    monkeypatch.setattr(machines, "PLATFORM", "darwin-riscv64")
    monkeypatch.setattr(compiling, "_precompiled", {})
    loaded = lf.load(SAMPLE)
    for size in (0, 1, 1000):
        assert_encodes(loaded, size)
    assert loaded.cache_info().compiles == 2 and not compiling._precompiled


def test_the_sample_runs_on_a_gpu():
    loaded = pickle.loads(pickle.dumps(lf.load(SAMPLE, target="cuda-sim")))
    assert_encodes(loaded, 40)
    assert repr(loaded).endswith("IR for cuda-sim>") and loaded.cache_info().compiles == 1
    with pytest.raises(ValueError, match=r"^target must be one of"):
        lf.load(SAMPLE, target="tpu")


@has_code
@pytest.mark.parametrize(
    ("named", "lacking", "wanted"),
    [
        ("native", set(), ["v4", "v3", "v2"]),
        ("", {"avx512vl"}, ["v3", "v2"]),
        ("", {"movbe"}, ["v2"]),
        ("", {"sse4.2"}, []),
        ("x86-64-v4", {"avx512f"}, ["v3", "v2"]),
        ("haswell", set(), ["v3", "v2"]),
        ("sandybridge", set(), ["v2"]),
        ("x86-64", set(), []),
    ],
)
def test_the_best_level_that_is_allowed_and_can_run(monkeypatch, named, lacking, wanted):
    monkeypatch.setenv("LINFUSE_CPU", named)
    monkeypatch.setattr(machines, "missing_host_features", lambda: lacking)
    assert lf.load(SAMPLE)._cpus == [f"x86-64-{level}" for level in wanted]


@has_code
def test_code_that_does_not_link_gives_way_to_older_code_and_then_to_the_ir(tmp_path, monkeypatch):
    def spoil(description, blocks):
        for cpu, number in description["variants"][0]["code"].items():
            if cpu != "x86-64-v2":
                blocks[number] = blocks[number].replace(b"linfuse_result", b"linfuse_absent")

    loaded = lf.load(rewritten(SAMPLE, tmp_path / "f", spoil))
    assert_encodes(loaded, 9)
    assert linked(loaded) == {"x86-64-v2"} and loaded.cache_info().compiles == 0

    def newer(description, blocks):
        blocks[:] = [block.replace(b'"version": 1', b'"version": 0') for block in blocks]

    assert signature.ABI_VERSION != 0
    loaded = lf.load(rewritten(SAMPLE, tmp_path / "f", newer))
    assert_encodes(loaded, 9)
    assert loaded.cache_info().compiles == 1


@has_code
def test_a_variant_without_this_machines_level_is_compiled(tmp_path, monkeypatch):
    """The code of an older level sums in another order than `jit`'s does."""

    def keep_the_oldest(description, _):
        code = description["variants"][0]["code"]
        description["variants"][0]["code"] = {"x86-64-v2": code["x86-64-v2"]}

    path = rewritten(SAMPLE, tmp_path / "f", keep_the_oldest)
    for level, compiles in [("x86-64-v2", 0), ("x86-64-v3", 1)]:
        monkeypatch.setenv("LINFUSE_CPU", level)
        assert_encodes(loaded := lf.load(path), 9)
        assert loaded.cache_info().compiles == compiles


@pytest.mark.costly
def test_a_new_file_has_every_level_and_no_path(fresh):
    content = fresh.read_bytes()
    description, blocks = container.unpack(content)
    code = description["variants"][0]["code"]
    assert tuple(code) == machines.LEVELS
    assert len({bytes(blocks[k]).partition(b"\n")[2] for k in code.values()}) == len(code)
    assert len(description["arrays"]) == 2  # The table, for all variants, and the default.
    for path in (fresh.parent, Path(lf.__file__).parent, SUPPORT, sys.prefix):
        assert os.fsencode(path) not in content
    assert b".py" not in content and b"loc(" not in content


def test_a_fresh_process_compiles_nothing_not_even_the_runtime(fresh):
    code = """if True:
        import sys, linfuse as lf, exporting
        lf.passes.driver.run_passes = lf.runtime.llvm.compiling._compile_text = None
        imported = set(sys.modules)
        loaded = lf.load(sys.argv[1])
        for size in (0, 1, 2, 1000):
            exporting.assert_encodes(loaded, size)
        assert loaded._dispatcher.hits and "linfuse._exporting.writing" not in sys.modules
        assert not [name for name in set(sys.modules) - imported if name.startswith("linfuse")]
    """
    subprocess.run([sys.executable, "-c", code, fresh], cwd=SUPPORT, check=True)


def test_only_code_of_the_same_sources_stands_in_for_the_runtime(monkeypatch):
    text = "llvm.func @linfuse_linked() { llvm.return } llvm.mlir.global @which(%d : i8) : i8"

    def which(number):
        monkeypatch.setattr(compiling, "_text_of", lambda *_: text % number)
        code = compiling.compile_files("", (), 0)
        return np.ctypeslib.ctypes.string_at(code.address_of("which"), 1)[0]

    monkeypatch.setattr(compiling, "_precompiled", {})
    compiling.use_precompiled(
        compiling._content_key(text % 1, 0), compiling._compile_text(text % 7, 0, is_portable=True)
    )
    compiling.use_precompiled(compiling._content_key(text % 2, 0), b"not an object file")
    assert list(map(which, (1, 2, 3))) == [7, 2, 3]


def assert_refused(content, message=""):
    with pytest.raises(ValueError, match=f"^bad.lf: .*{message}"):
        Loaded(content, "bad.lf", None)


def test_every_truncation_and_flipped_byte_is_refused():
    for place in {*range(100), *range(0, len(CONTENT), 997), *range(len(CONTENT))[-40:]}:
        assert_refused(CONTENT[:place], "truncated")
        flipped = CONTENT[:place] + bytes([CONTENT[place] ^ 1]) + CONTENT[place + 1 :]
        assert_refused(flipped, "not an exported function" if place < 8 else "damaged")


def resealed(body):
    body = body[:16] + struct.pack("<Q", len(body) + 32) + body[24:]
    return body + hashlib.sha256(body).digest()


def with_text(text):
    return resealed(CONTENT[:12] + struct.pack("<IQ", len(text), 0) + text)


BAD = {
    "is empty": b"",
    "is truncated": CONTENT[:-1],
    "is damaged: it has": CONTENT + b"\n",
    "checksum is wrong": CONTENT[:-1] + b"?",
    "version 3, which is newer": resealed(CONTENT[:8] + b"\3" + CONTENT[9:-32]),
    "while decoding a JSON array": with_text(b"[" * 100_000),
    "not JSON: Exceeds": with_text(b"1" * 100_000),
    "head is not valid": resealed(CONTENT[:12] + b"\xff" * 4 + CONTENT[16:-32]),
    "do not add up": with_text(b'{"blocks": [100000000000000]}'),
    r"starts with b'\\x80": pickle.dumps(print),
    r"starts with b'\\x1f\\x8b": gzip.compress(CONTENT[:99]),
    "starts with .*NUMPY": b"\x93NUMPY\1\0",
    "starts with b'version https://git-lfs": b"version https://git-lfs.github.com/spec/v1\n",
    "starts with b'linfuse": b"linfuse\0\1",
    "starts with .*base_code": b'{"base_code": {}}',
    "starts with b'func.func": b"func.func @main() {}",
    "is not an exported function": bytes(100),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_file_is_refused_by_name(tmp_path, message):
    (path := tmp_path / "bad.lf").write_bytes(BAD[message])
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))}: it.*{message}"):
        lf.load(path)


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, error in [
        (tmp_path / "pipe", ValueError),
        (tmp_path, IsADirectoryError),
        (tmp_path / "absent", FileNotFoundError),
        (0, TypeError),
    ]:
        with pytest.raises(error, match=re.escape(str(path))):
            lf.load(path)
    with pytest.raises(ValueError, match=r"not a program in JSON.*starts with b'\\x89linfuse"):
        lf.load_paddle(SAMPLE)


def test_guards_and_names_are_data_and_nesting_is_bounded():
    deep, tree = 1, "leaf"
    for _ in range(150):
        deep, tree = ["+", deep, 1], {"kind": "list", "items": [tree]}
    for guard in ("a[0].shape[0] == 1", ["==", "print(1)", 1], ["==", deep, 1]):
        assert_refused(packed(DESCRIPTION | {"guards": [guard]}, BLOCKS), "malformed")
    assert_refused(packed(DESCRIPTION | {"results": [tree]}, BLOCKS), "nested at most 100")
    results = [DESCRIPTION["results"][0] | {"name": "a(): 1/0", "fields": ["x=1/0", "def"]}]
    loaded = Loaded(packed(DESCRIPTION | {"results": results}, BLOCKS), "", None)
    assert loaded._function.variants[0].returns.structure[0]._fields == ("_0", "_1")


@has_code
@pytest.mark.parametrize(
    "change",
    [
        lambda description: description["variants"][0].update(captured=[]),
        lambda description: description["arrays"][0].update(shape=[4100, 2]),
        lambda description: description.update(results=["leaf"]),
        lambda description: description["variants"][0].update(
            code=description["variants"][1]["code"]
        ),
    ],
)
def test_code_is_not_run_on_what_it_was_not_made_for(tmp_path, change):
    loaded = lf.load(rewritten(SAMPLE, tmp_path / "f", lambda described, _: change(described)))
    with pytest.raises(ValueError, match="f: its description does not match its code"):
        assert_encodes(loaded, 9)


def places(value, route=()):
    yield route
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*route, key))


WORDS = sorted(set(re.findall(r"\w+|[=!<>]=", json.dumps(DESCRIPTION))) - {"bfloat16"})
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 12)
    | st.integers()
    | st.floats()
    | st.sampled_from([*WORDS, "//", "max", "+", "\0", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4)
    ),
    max_leaves=4,
)
PLACES = st.sampled_from(list(places(DESCRIPTION))[1:])


def at(value, route):
    return at(value[route[0]], route[1:]) if route else value


@has_code
def test_a_malformed_description_is_an_exception(request, monkeypatch):
    def refuse(*_):
        raise ValueError("compiling would take most of the time")

    monkeypatch.setattr("linfuse._exporting.loaded.build", refuse)
    grafts = PLACES.map(lambda route: at(DESCRIPTION, route))

    @settings(max_examples=10_000 if request.config.getoption("full") else 120)
    @given(st.lists(st.tuples(PLACES, JSON | grafts | st.just(...)), min_size=1, max_size=2))
    def check(edits):
        description = copy.deepcopy(DESCRIPTION)
        for (*route, key), value in edits:
            with contextlib.suppress(LookupError, TypeError):
                if value is ...:
                    del at(description, route)[key]
                else:
                    at(description, route)[key] = copy.deepcopy(value)
        try:
            loaded = Loaded(packed(description, BLOCKS), "bad.lf", None)
        except ValueError as error:
            assert str(error).startswith("bad.lf: its description")
            return
        repr(loaded)
        for size in (1, 3, 3):
            with contextlib.suppress(TypeError, ValueError):
                loaded(batch_of(size), depth=4)

    check()


@settings(max_examples=50)
@given(st.binary(max_size=60) | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_description_with_a_right_checksum_is_refused(text):
    assert_refused(with_text(text))
