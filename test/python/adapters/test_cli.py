"""The command `linfuse`."""

import codecs
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from exporting import SAMPLE, TABLE, batch_of
from paddle_samples import MODELS, assert_like_paddle, sample
from paths import ROOT

import linfuse as lf
from linfuse._cli import arrays, main, opt
from linfuse.passes.pipelines import PIPELINES
from linfuse.runtime.store import Store, digest

SQUARE = """// Squares, é.
func.func @main(%x: tensor<?xi64>) -> tensor<?xi64> {
  %y = arith.muli %x, %x : tensor<?xi64>
  return %y : tensor<?xi64>
}
"""
X = np.arange(4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("square").write_text(SQUARE, "utf-8")
    np.save("x.npy", X)


@pytest.fixture
def linfuse(capfd):
    """Runs a command that must succeed, and gives what it prints."""

    def run(words):
        status, (out, err) = main(words.split(" ")), capfd.readouterr()
        assert (status, err) == (0, "")
        return out

    return run


@pytest.fixture
def fails(capfd):
    """Runs one that must fail in one line and change no file, and gives the message."""

    def run(words, status=1):
        before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
        got, (out, err) = main(words.split(" ") if words else []), capfd.readouterr()
        assert (got, out, err.count("\n")) == (status, "", 1) and err.startswith("linfuse: error: ")
        assert before == {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
        return err.removeprefix("linfuse: error: ")

    return run


@pytest.fixture
def compiled_once(monkeypatch, known={}):  # noqa: B006
    def compile(text, target):
        if (text, target) not in known:
            known[text, target] = lf.compile(text, target)
        return known[text, target]

    monkeypatch.setattr("linfuse._cli.running.compile", compile)


pytestmark = pytest.mark.usefixtures("compiled_once")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_mlir_text_runs_and_its_result_has_exactly_the_given_name(linfuse, encoding):
    Path("p.json").write_text(SQUARE, encoding, newline="\r\n")
    assert linfuse("run p.json x.npy -o result") == ""
    assert np.load("result").tolist() == [0, 1, 4, 9]


def test_an_input_may_be_the_output_and_follow_the_flags(linfuse):
    np.save("x.npy", X.astype(">i8")[::-1])
    os.chmod("x.npy", 0o640)
    os.symlink("x.npy", "link")
    linfuse("run square -o link --target cuda-sim x.npy")
    assert np.load("x.npy").tolist() == [9, 4, 1, 0] and os.stat("x.npy").st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["link", "square", "x.npy"]


def test_an_exported_function_takes_its_leaves_in_order(linfuse, fails):
    shutil.copy(SAMPLE, "f.mlir")
    for name, value in (batch_of(3) | {"scale": 0.1}).items():
        np.save(name, value)
    linfuse("run f.mlir x.npy ids.npy -o hot -o row")
    assert np.load("hot").argmax(1).tolist() == [0, 2, 3]
    assert np.array_equal(np.load("row"), TABLE[[0, 7, 14]] + [0, 5, 10])
    linfuse("run f.mlir x.npy ids.npy scale.npy -o all.npz")
    with np.load("all.npz") as archive:
        assert list(archive) == ["arr_0", "arr_1"] and archive["arr_0"][:, 0].all()
    for inputs in ("x.npy", "x.npy ids.npy scale.npy x.npy"):
        assert "takes 3 inputs (batch['x'], batch['ids'], scale)" in fails(
            f"run f.mlir {inputs} -o a.npz"
        )
    assert "has 2 results" in fails("run f.mlir x.npy ids.npy -o a.npy")
    assert "different files" in fails("run f.mlir x.npy ids.npy -o a -o ./a")
    assert fails("run f.mlir x.npy ids.npy -o hot -o no/row").startswith("no/row: No such file")


def test_bfloat16_is_as_numpy_saves_it_and_results_keep_their_names(linfuse, monkeypatch):
    monkeypatch.setattr("linfuse._exporting.machines.LEVELS", ())
    np.save("x.npy", x := X.astype(ml_dtypes.bfloat16))
    function = lf.jit(lambda x, k=1: {"file": x * k, "allow_pickle": x > 1}, static_argnames="k")
    function.export("f", x, 3)
    linfuse("run f x.npy -o y.npz")
    with np.load("y.npz") as archive:
        assert archive["file"].view(ml_dtypes.bfloat16).tolist() == [0, 3, 6, 9]
        assert archive["allow_pickle"].tolist() == [False, False, True, True]


@pytest.mark.parametrize("suffix", ["", ".json", ".pdiparams"])
@pytest.mark.sampled
def test_a_paddle_model_runs(linfuse, suffix):
    for path in MODELS.glob("encoder.*"):
        shutil.copy(path, ".")
    with np.load("encoder.npz") as records:
        inputs, outputs = sample("encoder", next(iter(records)))
    for name, array in inputs.items():
        np.save(name, array)
    linfuse(f"run encoder{suffix} {' '.join(f'{name}.npy' for name in inputs)} -o y.npz")
    with np.load("y.npz") as archive:
        results = list(archive.values())
    assert_like_paddle(results if len(results) > 1 else results[0], outputs)


@pytest.mark.parametrize(
    "words",
    ["", "frob", "cache", "cache drop", "info x", "run", "run square x.npy", "run square -o y -z"],
)
def test_a_usage_error_is_one_line(fails, words):
    assert "--help" in fails(words, status=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"\n\nfunc.func @main(", "line 3: "),
        (
            b"ML\xefR\0",
            r"the bytecode is damaged",
        ),
        (b"binary\0\xff", "it is not MLIR text"),
        (pickle.dumps(print), "it is not MLIR text"),
        (SAMPLE.read_bytes()[:500], "it is truncated"),
        (codecs.BOM_UTF8 + b'{"a": 1}', "it is JSON, but not a program of Paddle"),
    ],
    ids=range(7),
)
def test_a_bad_program_is_named(fails, content, message):
    Path("bad").write_bytes(content)
    assert fails("run bad x.npy -o x.npy").startswith(f"bad: {message}")


def test_a_bad_input_is_named(fails):
    whole = Path("x.npy").read_bytes()
    np.save("objects.npy", np.array([print], object))
    np.save("complex.npy", X * 1j)
    np.savez("archive.npz", X)
    Path("cut.npy").write_bytes(whole[:-1])
    Path("head.npy").write_bytes(whole.replace(b"(4,)", b"(4,("))
    Path("huge.npy").write_bytes(whole.replace(b"(4,), }" + b" " * 17, b"(%d,), }" % 10**17))
    os.mkfifo("pipe")
    for name in [*os.listdir(), "absent", "."]:
        if name != "x.npy":
            assert fails(f"run square {name} -o x.npy").startswith(name)
    assert fails("run square a\nb\x1b -o y").startswith("a b\\x1b: No such file")
    np.save("floats.npy", X * 1.0)
    assert "must be int64[?], got dtype float64" in fails("run square floats.npy -o y")
    assert "takes 1 arguments" in fails("run square -o y")
    assert "regular file" in fails("run square x.npy -o pipe")
    assert "Is a directory" in fails("run square x.npy -o new/")


def test_bad_settings_are_one_line(fails, monkeypatch):
    monkeypatch.setenv("LINFUSE_CPU", "abacus")
    assert "LINFUSE_CPU must be" in fails("run square x.npy -o y")


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(KeyboardInterrupt, 130, "interrupted"), (KeyError("a"), 1, "KeyError: 'a'")],
)
def test_an_interrupted_write_leaves_the_old_file(fails, monkeypatch, error, status, message):
    def interrupted(file, array):
        file.write(b"half")
        raise error

    monkeypatch.setattr(arrays, "_write", interrupted)
    for name in ("x.npy", "y.npz"):
        assert fails(f"run square x.npy -o {name}", status) == f"{message}\n"


def facts(text):
    return dict(line.split(maxsplit=1) for line in text.splitlines())


def test_info_needs_no_gpu(linfuse, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    lf.runtime.gpu.cuda._api.cache_clear()
    shown = facts(linfuse("info"))
    assert shown["GPU"].startswith("none: ") and shown["cache"] == "off"
    assert (shown["linfuse"], shown["threads"]) == (lf.__version__, str(lf.get_num_threads()))
    assert shown["CPU"] and shown["LLVM"].startswith("22.")


def test_info_names_a_gpu(linfuse, fake_cuda):
    assert facts(linfuse("info"))["GPU"].startswith(lf.runtime.gpu.cuda.cuda().name)


def test_clearing_the_cache_deletes_only_its_own(linfuse, fails, monkeypatch, tmp_path):
    monkeypatch.setenv("LINFUSE_CACHE_DIR", str(cache := tmp_path / "cache"))
    assert linfuse("cache clear").startswith("deleted 0 entries") and not cache.exists()
    for key in (b"a", b"b"):
        Store(str(cache)).write(digest(key), b"code")
    (cache / f"{'0' * 64}.linfuse.{'0' * 16}").touch()
    others = ["notes.txt", "model.linfuse", f"{'1' * 64}.linfuse", f"{'2' * 64}.linfuse"]
    for name in others[:2]:
        (cache / name).touch()
    (cache / others[2]).mkdir()
    (cache / others[3]).symlink_to(tmp_path / "x.npy")
    assert facts(linfuse("info"))["cache"].startswith(f"{cache}: 2 entries")
    assert linfuse("cache clear").startswith("deleted 2 entries")
    assert sorted(os.listdir(cache)) == sorted(others)
    cache.chmod(0o777)
    assert fails("cache clear") == f"{cache}: other users may write the directory\n"


def test_a_path_that_is_not_text_is_printed_with_escapes(linfuse, monkeypatch, tmp_path):
    monkeypatch.setenv("LINFUSE_CACHE_DIR", str(tmp_path / os.fsdecode(b"caf\xe9")))
    assert "caf\\udce9" in linfuse("cache clear")


def test_the_version_and_the_script(capfd):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capfd.readouterr().out == f"linfuse {lf.__version__}\n"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    assert project["project"]["scripts"]["linfuse"] == f"{main.__module__}:main"


def test_a_closed_pipe_is_quiet(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "linfuse", "cache", "clear"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("name", "command", "words"),
    [("linfuse", main, "run square x.npy -o y"), ("linfuse-opt", opt.main, "square --cpu -o y")],
)
def test_ctrl_c_during_a_pass_is_one_line(name, command, words, monkeypatch, capfd):
    def interrupted(module):
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setitem(PIPELINES["cpu"], "fused", [interrupted])
    monkeypatch.setattr("linfuse._cli.running.compile", lf.compile)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        assert command(words.split()) == 130
    finally:
        signal.signal(signal.SIGINT, usual)
    assert capfd.readouterr() == ("", f"{name}: error: interrupted\n")
    assert not os.path.exists("y")


def test_linfuse_opt_says_that_a_binary_file_is_not_text(capfd):
    assert opt.main(["x.npy"]) == 1
    assert 'x.npy: it is not MLIR text; it starts with b"\\x93NUMPY' in capfd.readouterr().err


def test_linfuse_opt_needs_no_docstrings(monkeypatch):
    """`python -OO` drops them, and the module of a user's pass may have none."""
    monkeypatch.setattr("linfuse.passes.fusion.fuse.__doc__", None)
    assert opt.main(["square", "--fuse"]) == 0


def test_compile_takes_the_text_of_a_file_with_a_byte_order_mark():
    Path("square").write_text(SQUARE, "utf-8-sig")
    assert lf.compile(Path("square").read_text("utf-8"))(X).tolist() == [0, 1, 4, 9]


def test_ctrl_c_during_the_import_ends_the_command_by_that_signal():
    """A shell reports that as 130 too."""
    Path("numpy.py").write_text("raise KeyboardInterrupt")
    done = subprocess.run([sys.executable, "-m", "linfuse", "info"], capture_output=True)
    assert done.returncode == -signal.SIGINT
