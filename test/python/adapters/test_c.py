"""`build`: object files and C headers. Without a compiler, linfuse's own linker loads them."""

import ctypes
import itertools
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
import reference
from engines import assert_arrays
from linalg_text import whole
from paddle_samples import sample
from paths import DATA, ROOT

import linfuse as lf
from linfuse._cli import main
from linfuse._exporting.c_header import FIRST_WORDS
from linfuse._exporting.machines import LEVELS, features_of, usable
from linfuse.passes.cpu.standalone.library import X86_LEVELS
from linfuse.runtime.llvm.loading import LoadedObject

EXAMPLE = ROOT / "examples" / "c"
STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic")

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

SCALE = """
func.func @main(%x: tensor<?x2xf32>, %by: f32) -> (tensor<?x2xf32> {linfuse.updates = 0}, index) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x2xf32>
  %all = tensor.splat %by[%n] : tensor<?x2xf32>
  %y = arith.mulf %x, %all : tensor<?x2xf32>
  return %y, %n : tensor<?x2xf32>, index
}"""


@pytest.fixture(autouse=True)
def in_a_folder_for_one_cpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LINFUSE_CPU", LEVELS[0])


def output_of(*command):
    return subprocess.check_output(list(map(str, command)), text=True)


class Built:
    """An object file in this process."""

    def __init__(self, name):
        with open(f"{name}.o", "rb") as file:
            self._name, self._code = name, LoadedObject(file.read(), {})

    def function(self, suffix, result):
        return ctypes.CFUNCTYPE(result)(self._code.address_of(f"{self._name}_{suffix}"))

    def __call__(self, results, *arguments):
        """`results` has the rank and dtype of each array. A failure gives its status and text."""
        words = []
        for x in arguments:
            is_array = isinstance(x, np.ndarray)
            words += map(ctypes.c_int64, (x.ctypes.data, *x.shape)) if is_array else [x]
        records = [(ctypes.c_int64 * (1 + rank))(*[-1] * (1 + rank)) for rank, _ in results]
        status = self.function("run", ctypes.c_int)(*words, *records)
        arrays = []
        for (data, *shape), (_, dtype) in zip(records, results, strict=True):
            content = ctypes.string_at(data, int(np.prod(shape)) * np.dtype(dtype).itemsize)
            arrays.append(np.frombuffer(content, dtype).reshape(shape))
            self.function("free", None)(ctypes.c_void_p(data))
        self.function("trim", None)()  # This linker runs no destructor.
        if status:
            assert not any(map(any, records))
            return status, self.function("error", ctypes.c_char_p)().decode()
        return arrays


@needs_compiler
def test_the_example(monkeypatch):
    monkeypatch.delenv("LINFUSE_CPU")
    runpy.run_path(str(EXAMPLE / "build_encoder.py"), run_name="__main__")
    # Without the default libraries, any helper of the compiler's own would be missing.
    libraries = ["-nodefaultlibs", "-lm", "-lpthread", "-lc"] * (sys.platform == "linux")
    source = EXAMPLE / "main.c"
    output_of("cc", "-std=c99", *STRICT, "-I.", source, "encoder.o", *libraries, "-o", "encode")
    shown = (EXAMPLE / "README.md").read_text().split("```text\n")[1].split("```")[0]
    assert output_of("./encode", 7, 35, 80) == shown
    assert output_of("./encode") == ""


def test_guards_bools_and_constants():
    table = whole(5000)

    def pick(ids, negate, scale):
        picked = table[ids] * scale if ids.shape[0] // 2 > 2 else table[ids[::-1]]
        return -picked if negate else picked

    lf.jit(pick).build("pick.o", np.arange(9), False, np.float32(1))
    built = Built("pick")
    for size, negate in [(0, True), (1, False), (5, True), (6, False), (200_000, True)]:
        ids = np.arange(size) % 5000
        got = built([(1, "f4")], ids, ctypes.c_bool(negate), ctypes.c_float(3))
        assert_arrays(got, [pick(ids, negate, np.float32(3))])
    status, error = built([(1, "f4")], np.array([7777]), ctypes.c_bool(0), ctypes.c_float(3))
    assert status == 2 and "7777" in error


@pytest.mark.costly
def test_few_mixes_of_broadcasts_are_compiled_and_all_are_served():
    compilations = []
    counting = lf.passes.pipeline("cpu").insert_after("llvm", compilations.append)
    inner = lf.jit(lambda xs: sum(xs), pipeline=counting)
    lf.jit(lambda xs: inner(xs), pipeline=counting).build("mixes.o", [np.ones(5)] * 4)
    assert len(compilations) == 5
    built = Built("mixes")
    for sizes in itertools.product((1, 3), repeat=4):
        xs = [np.arange(1.0, size + 1) * 10**k for k, size in enumerate(sizes)]
        assert_arrays(built([(1, "f8")], *xs), [sum(xs)])


def test_sizes_that_have_no_code():
    with pytest.warns(UserWarning, match="uses a size as a Python number") as caught:
        lf.jit(lambda x: x + int(x.shape[0])).build("pinned.o", np.ones(3))
    assert caught[0].filename == __file__
    assert_arrays(Built("pinned")([(1, "f8")], np.ones(3)), [np.full(3, 4.0)])
    status, error = Built("pinned")([(1, "f8")], np.ones(8))
    assert status == 1 and "needs x.shape[0] == 3, but the sides are 8 and 3" in error


@pytest.mark.costly
def test_results_of_another_type_for_some_sizes():
    with pytest.warns(UserWarning, match="results of other types or ranks"):
        lf.jit(lambda x: x if x.shape[0] > 2 else x > 0).build("mixed.o", np.ones(3))
    assert "x.shape[0] > 2" in Built("mixed")([(1, "f8")], np.ones(2))[1]


@pytest.mark.costly
@pytest.mark.skipif(LEVELS[0] not in X86_LEVELS, reason="only x86-64 has levels")
def test_a_cpu_that_is_too_old(monkeypatch):
    monkeypatch.setitem(X86_LEVELS, LEVELS[0], 5)
    lf.jit(lambda: 7).build("future.o")
    monkeypatch.delenv("LINFUSE_CPU")
    own = usable({cpu: features_of(cpu) for cpu in LEVELS})[0]
    message = f"the code needs a CPU with x86-64-v5, but this one has {own}"
    assert Built("future")([], None) == (4, message)


def test_the_command_on_mlir(tmp_path):
    (tmp_path / "in.mlir").write_text(SCALE)
    assert main(["build", "in.mlir", "-o", "scale.o"]) == 0
    assert "float *argument_0_inout,\n    int64_t argument_0_size0,\n    float argument_1_in," in (
        (tmp_path / "scale.h").read_text()
    )
    x, rows, built = whole(3, 2), ctypes.c_int64(), Built("scale")
    arguments = ctypes.c_void_p(x.ctypes.data), ctypes.c_int64(3), ctypes.c_float(2)
    assert built.function("run", ctypes.c_int)(*arguments, ctypes.byref(rows)) == 0
    assert built.function("run", ctypes.c_int)(*arguments, None) == 0
    assert rows.value == 3
    reference.assert_same(x, whole(3, 2) * 4)


@pytest.mark.costly
def test_the_command_on_an_exported_file(tmp_path):
    lf.jit(lambda x: lf.repeat(x, 2)).export("twice.lf", np.arange(5))
    assert main(["build", "twice.lf", "-o", "out.o", "--name", "out", "--cpu", LEVELS[0]]) == 0
    assert_arrays(Built("out")([(1, "i8")], np.arange(2)), [np.array([0, 0, 1, 1])])


@pytest.mark.slow
def test_a_file_of_the_first_version_and_a_paddle_model(tmp_path):
    assert main(["build", str(DATA / "exported_v1.lf"), "-o", "old.o"]) == 0
    model = lf.load_paddle(DATA / "paddle_models" / "encoder")
    inputs = list(map(sample("encoder", 5)[0].get, model.input_names))
    model.build("model.o", *inputs)
    wanted = model(*inputs)
    wanted = wanted if isinstance(wanted, tuple | list) else [wanted]
    got = Built("model")([(x.ndim, x.dtype) for x in wanted], *inputs)
    assert_arrays(got, wanted)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (SCALE, ["-o", "old.h"], "path must end with .o, got 'old.h'"),
        (SCALE, ["-o", "old.o", "--name", "a-b"], "name must be ASCII letters"),
        (SCALE, ["-o", "mine.o"], "mine.h would be replaced, but linfuse did not write it"),
        (SCALE, ["-o", "absent/old.o"], "absent/old.o: No such file"),
        ("func.func", ["-o", "old.o"], "in.mlir: line 1"),
        ("\0\0\0\0\0", ["-o", "old.o"], "in.mlir: it is not MLIR"),
        *[(SCALE, ["-o", "gai.o"], "has a symbol gai_error")] * (sys.platform == "linux"),
    ],
)
def test_a_refusal_leaves_the_files(tmp_path, capsys, content, flags, message):
    files = {"in.mlir": content, "old.o": "code", "old.h": FIRST_WORDS, "mine.h": "int x;"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert main(["build", "in.mlir", *flags]) == 1
    assert message in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir() if path.is_file()} == files


@needs_compiler
@pytest.mark.costly
def test_names_stay_text_and_two_objects_share_a_program(tmp_path):
    def odd(int, errno, é, tree):
        return {"*/ ??/": int + errno, "error": é.astype("bfloat16"), "Error\n": tree["/* a"] > 0}

    x = np.ones((), "f2")
    lf.jit(odd).build("3 möbius*.o", x, x, np.ones(3), {"/* a": x, "a": x})
    lf.jit(lambda: 7).build("main.o")
    (tmp_path / "both.c").write_text("""
        #include <errno.h>
        #include "3 möbius*.h"
        #include "main.h"
        #include "main.h"
        int main(void) {
          int64_t seven;
          uint16_t sum;
          double x[] = {1, 2, 3};
          if (main_run(&seven) || program_3_m_bius_run(0x3C00, 0x3C00, x, 3, 0, 0, &sum, 0, 0))
            return 1;
          return seven != 7 || sum != 0x4000 || main_set_num_threads(0) != LINFUSE_VALUE_ERROR;
        }""")
    for compiler in filter(shutil.which, ("cc", "c++")):
        language = ["-std=c99"] if compiler == "cc" else ["-std=c++11", "-x", "c++"]
        objects = "-x", "none", "3 möbius*.o", "main.o", "-lm", "-pthread"
        output_of(compiler, *language, *STRICT, "both.c", *objects, "-o", "both")
        output_of("./both")


@needs_compiler
@pytest.mark.costly
def test_a_library_can_be_unloaded_while_it_has_workers(tmp_path):
    lf.jit(lambda x: x + 1).build("add.o", np.ones(9))
    (tmp_path / "host.c").write_text("""
        #include <dlfcn.h>
        #include <stdint.h>
        static double x[1 << 20];
        int main(void) {
          for (int k = 0; k < 50; k++) {
            void *library = dlopen("./libadd.so", RTLD_NOW);
            int (*run)(double *, int64_t, void *) = dlsym(library, "add_run");
            int (*set_num_threads)(int) = dlsym(library, "add_set_num_threads");
            if (set_num_threads(3) || run(x, 1 << 20, 0) || !run(x, -1, 0)) return 1;
            if (run(x, 1 << 20, 0) || dlclose(library)) return 1;
          }
          return 0;
        }""")
    output_of("cc", "-shared", "add.o", "-lm", "-pthread", "-o", "libadd.so")
    output_of("cc", "host.c", "-ldl", "-o", "host")
    output_of("./host")
