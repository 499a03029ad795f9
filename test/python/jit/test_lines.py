"""The Python line of each traced operation: in the IR, in errors, and when a function moves."""

import re

import numpy as np
import pytest

import linfuse as lf
from linfuse.passes import driver

X, IDS = np.arange(12.0).reshape(3, 4), np.array([2, 0])

HELPER = """
def look_up(table, ids):
    return table[ids]
"""
MODEL = """
def model(x, ids, counts):
    scaled = np.sqrt(x) * 2
    turned = scaled.T
    rows = look_up(turned + 1, ids)
    repeated = lf.repeat(ids, counts)
    return rows * 2, repeated
"""


def defined(folder="/project", blank_lines=0):
    """The function `model` of model.py, which calls one of helper.py."""
    helper = {"__name__": "helper"}
    exec(compile(HELPER, f"{folder}/helper.py", "exec"), helper)
    model = {"__name__": "model", "np": np, "lf": lf, "look_up": helper["look_up"]}
    exec(compile("\n" * blank_lines + MODEL, f"{folder}/model.py", "exec"), model)
    return model["model"]


def lines_in(text):
    return set(re.findall(r'"/project/(\w+\.py)":(\d+)', text))


def notes_of(error, function, *arguments):
    with pytest.raises(error) as raised:
        function(*arguments)
    return getattr(raised.value, "__notes__", [])


@pytest.mark.parametrize("stage", ["linalg", "fused", "llvm"])
def test_a_stage_shows_the_users_lines_and_no_others(stage):
    lowered = lf.jit(defined(), target="cpu").lower(X, IDS, IDS)
    text = lowered.ir(stage, debug_info=True)
    assert lines_in(text) == {("helper.py", "3"), *(("model.py", str(n)) for n in range(3, 8))}
    assert not re.search(r'"(?!/project/)[^"]*":\d+:\d+', text)


def test_a_fused_kernel_has_all_its_lines_in_a_users_pass():
    seen = []

    def look(module):
        ops = module.regions[0].blocks[0].operations[0].regions[0].blocks[0]
        seen.extend(str(op.location) for op in ops if op.operation.name == "linalg.generic")

    pipeline = lf.passes.pipeline("cpu").insert_after("fuse", look)
    jitted = lf.jit(defined(), pipeline=pipeline)
    assert notes_of(IndexError, jitted, X, IDS + 9, IDS) == ["(at helper.py:3)"]
    assert {("model.py", str(n)) for n in (3, 4, 5)} in map(lines_in, seen)


def test_failures_name_their_lines(target):
    jitted = lf.jit(defined())
    for _ in range(3):  # The dispatcher serves the last.
        jitted(X, IDS, IDS)
        assert notes_of(IndexError, jitted, X, IDS + 9, IDS) == ["(at helper.py:3)"]
        assert notes_of(ValueError, jitted, X, IDS, -IDS) == ["(at model.py:6)"]
        assert notes_of(MemoryError, jitted, X, IDS, IDS << 50) == ["(at model.py:6)"]


def test_a_moved_function_is_not_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("LINFUSE_CACHE_DIR", str(tmp_path / "cache"))
    lf.jit(defined(), target="cpu")(X, IDS, IDS)
    moved = lf.jit(defined("/elsewhere", blank_lines=10), target="cpu")
    with monkeypatch.context() as patched:
        patched.setattr(driver, "run_passes", None)
        assert notes_of(ValueError, moved, X, IDS, -IDS) == ["(at model.py:16)"]
    lines = moved.profile(X, IDS, IDS).kernels[0].lines
    assert lines == ("model.py:13", "model.py:14", "model.py:15")


def test_ir_with_locations_keeps_its_lines_through_compile():
    text = lf.jit(defined()).lower(X, IDS, IDS).ir(debug_info=True)
    for line in (3, 7):
        compiled = lf.compile(text.replace('helper.py":3', f'helper.py":{line}'), "cpu")
        assert notes_of(IndexError, compiled, X, IDS + 9, IDS) == [f"(at helper.py:{line})"]


def test_an_eager_call_keeps_no_line_of_its_first_caller():
    def outer(x):
        return x + len(lf.repeat(np.arange(2, dtype="int16"), np.array([1, 2], "int16")))

    lf.jit(outer)(X)
    counts = np.array([1, -2], "int16")
    assert notes_of(ValueError, lf.repeat, np.arange(2, dtype="int16"), counts) == []


def test_an_exported_file_has_no_paths(tmp_path):
    helper = {}
    exec(compile(HELPER, "/secret/place.py", "exec"), helper)
    lf.jit(helper["look_up"]).export(tmp_path / "f.lf", IDS, IDS)
    content = (tmp_path / "f.lf").read_bytes()
    assert b"secret" not in content and b"place.py" not in content
