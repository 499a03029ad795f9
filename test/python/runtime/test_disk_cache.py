"""The disk cache: what it serves, what it refuses, and how large it gets."""

import dataclasses
import errno
import gc
import os
import shutil
import stat
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
from mlir import ir
from mlir.execution_engine import ExecutionEngine
from numpy.testing import assert_array_equal
from paths import DATA

import linfuse as lf
from linfuse._compiling import disk_cache
from linfuse.passes import driver
from linfuse.passes.pipelines import PIPELINES
from linfuse.passes.registry import PASSES
from linfuse.runtime import store
from linfuse.runtime.cpu import program
from linfuse.runtime.cpu.machine_code import MachineCode
from linfuse.runtime.cpu.native import native
from linfuse.runtime.llvm import loading
from linfuse.runtime.llvm.compiling import _compile_text, address_of

SAMPLE = DATA / "cache_entry_v1.linfuse"
SAMPLE_KEY = bytes(range(32))

PICK = """func.func @main(%x: tensor<?xi64>, %k: i64) -> i64 {
  %i = arith.index_cast %k : i64 to index
  %y = tensor.extract %x[%i] : tensor<?xi64>
  return %y : i64
}"""

PRELUDE = """
import os, signal, sys
import numpy as np
import linfuse as lf

def forbid_compiling():
    lf.passes.driver.run_passes = lf.runtime.llvm.compiling._compile_text = None
"""


def start_python(source, **options):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(source)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **options)


def output_of(process):
    out, err = process.communicate(timeout=300)
    assert (process.returncode, err) == (0, "")
    return out


def run_python(source, **options):
    return output_of(start_python(source, **options))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    native()  # Before the cache is on, so that the only entries are the test's.
    monkeypatch.setenv("LINFUSE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LINFUSE_TARGET", "cpu")
    return tmp_path / "cache"


@pytest.fixture
def compiles(folder, monkeypatch):
    """Calls a new function, checks its result, and says whether the passes ran."""
    runs, run_passes = [], driver.run_passes
    monkeypatch.setattr(driver, "run_passes", lambda *a, **k: runs.append(run_passes(*a, **k)))

    def call(addend=1):
        runs.clear()
        assert_array_equal(lf.jit(lambda x: x + addend)(np.arange(5)), np.arange(5) + addend)
        return bool(runs)

    return call


@pytest.fixture
def entry(compiles, folder):
    assert compiles()
    [path] = entries(folder)
    return path


@pytest.fixture
def said(monkeypatch, capfd):
    """What LINFUSE_DEBUG=1 has printed since the last call."""
    monkeypatch.setenv("LINFUSE_DEBUG", "1")
    return lambda: capfd.readouterr().err


def entries(folder):
    return sorted(folder.glob("*.linfuse"))


def rewrite(entry, **changes):
    """Changes an entry's code, and gives it the right checksum."""
    key = bytes.fromhex(entry.stem)
    code = MachineCode.decode(store.unpack(key, entry.read_bytes()))
    entry.write_bytes(store.pack(key, dataclasses.replace(code, **changes).encode()))


def key_of(number):
    return store.digest(str(number).encode())


class TestOtherProcesses:
    @pytest.mark.costly
    def test_the_second_compiles_nothing_and_gives_the_same(self, folder):
        source = f"""
            from linfuse import common, frontend
            x, table = np.linspace(-1, 9, 300_000), np.arange(100_000.0)
            f = lf.jit(lambda x: (lf.sum(lf.one_hot(lf.bucketize(x, table), 4), axis=0), x % 3))
            print(*f(x), f(x[::2])[0], lf.exp(np.float16([1, 2])))
            print(lf.negative(np.ones(2, lf.bfloat16)))
            print(lf.bucketize(x[:2], [0, 1], out=np.ones(2, int)))
            pick = lf.compile({PICK!r})
            print(pick, pick([4, 5], 1))
            for fail in (lambda: lf.bucketize(x, [0, 2, 1]), lambda: pick([4], 7), pick):
                try:
                    fail()
                except Exception as error:
                    print(repr(error))
            b = frontend.NetBuilder(name="net")
            i = b.create_input(type=common.Float(32), shape=(2,), id_hint="A")
            y, target = b.repeat(i, 2, 0), common.DefaultHostTarget()
            [r] = b.build().build_and_get_output(target, [i], [np.float32([1, 2])], [y])
            print(r.numpy(target))
        """
        first = run_python(source, env=os.environ | {"PYTHONHASHSEED": "1"})
        assert all(part in first for part in ("ValueError", "line 3", "[1. 1. 2. 2.]"))
        source = "forbid_compiling()" + textwrap.dedent(source)
        assert run_python(source, env=os.environ | {"PYTHONHASHSEED": "2"}) == first

    @pytest.mark.costly
    def test_concurrent_writers(self, folder):
        source = "print([int(lf.jit(lambda x: x * k)(np.int64(2))) for k in (3, 4, 5)])"
        writers = [start_python(source) for _ in range(3)]
        assert {output_of(writer) for writer in writers} == {"[6, 8, 10]\n"}
        assert len(entries(folder)) == 4 and len(list(folder.iterdir())) == 5
        assert run_python("forbid_compiling()\n" + source) == "[6, 8, 10]\n"

    @pytest.mark.costly
    def test_readers_see_only_whole_entries_while_others_write_and_evict(self, folder):
        source = """
            from linfuse.runtime import store
            store.MAX_BYTES, shared = 256 << 10, store.Store(store.directory())
            for k in range(1000):
                shared.write(store.digest(b"%d" % (k % 40)), bytes([k % 40]) * 9000)
                found = shared.read(store.digest(b"%d" % (k % 7)))
                assert found in (None, bytes([k % 7]) * 9000)
        """
        for process in [start_python(source) for _ in range(3)]:
            output_of(process)
        assert sum(path.stat().st_size for path in entries(folder)) <= 256 << 10

    @pytest.mark.costly
    def test_the_runtime_s_own_entry_may_be_damaged(self, folder):
        run_python("lf.runtime.cpu.native.native()")
        [path] = entries(folder)
        path.write_bytes(store.pack(bytes.fromhex(path.stem), b"no object file"))
        assert run_python("print(lf.negative(1))") == "-1\n"

    @pytest.mark.costly
    def test_writing_leaves_signals_alone_and_a_fork_can_use_the_cache(self, folder):
        run_python("""
            caught = []
            signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))
            x = np.ones(1 << 20)
            lf.jit(lambda x: -x)(x)
            signal.raise_signal(signal.SIGUSR1)
            assert caught
            loaded = lf.jit(lambda x: -x)
            loaded(x)
            import warnings; warnings.simplefilter("ignore")
            if not (child := os.fork()):
                results = [loaded(x), lf.jit(lambda x: -x)(x), lf.jit(lambda x: x - 2)(x)]
                del loaded
                os._exit(int(np.any(np.array(results) != -1)))
            assert os.waitpid(child, 0)[1] == 0
        """)

    def test_a_relative_directory_does_not_follow_chdir(self, tmp_path, monkeypatch):
        monkeypatch.setenv("LINFUSE_CACHE_DIR", "relative")
        (tmp_path / "elsewhere").mkdir()
        run_python("import os; os.chdir('elsewhere'); lf.negative(1)", cwd=tmp_path)
        assert entries(tmp_path / "relative")
        assert not any((tmp_path / "elsewhere").iterdir())

    def test_a_limit_on_the_size_of_files(self, folder):
        source = """
            import resource
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
            print(lf.negative(1))
        """
        assert run_python(source) == "-1\n"
        assert [path.name for path in folder.iterdir()] == ["linfuse-usage"]

    @pytest.mark.costly
    def test_an_edited_pass(self, folder, tmp_path):
        copy = tmp_path / "linfuse"
        shutil.copytree(Path(lf.__file__).parent, copy)
        edit = f"open({str(copy / 'passes/cpu/tile.py')!r}, 'a').write('#')\n"
        run_python(f"lf.negative(1)\n{edit}lf.negative(1.0)", cwd=tmp_path)
        assert len(entries(folder)) == 2, "the runtime, and the function before the edit"
        run_python("lf.negative(1)", cwd=tmp_path)
        assert len(entries(folder)) == 3


class TestKey:
    def test_the_ir(self, compiles):
        assert [compiles(k) for k in (1, 2, 1, 2)] == [True, True, False, False]

    def test_line_numbers(self, folder):
        for blank in (0, 2, 0, 2):
            with pytest.raises(IndexError, match=f"line {3 + blank}"):
                lf.compile("\n" * blank + PICK)([1], 5)
        assert len(entries(folder)) == 2

    def test_captured_arrays_are_not_kept(self, folder):
        for table in (2 * np.arange(100_000), -np.arange(100_000)):
            assert_array_equal(lf.jit(lambda x, t=table: x + t)(np.int64(1)), table + 1)
        assert len(entries(folder)) == 1

    def test_the_cpu(self, entry, compiles, monkeypatch):
        if os.uname().machine != "x86_64":
            pytest.skip("names an x86 CPU")
        monkeypatch.setenv("LINFUSE_CPU", "x86-64-v2")
        assert [compiles(), compiles()] == [True, False]
        monkeypatch.setenv("LINFUSE_CPU", "abacus")
        with pytest.raises(ValueError, match="LINFUSE_CPU"):
            compiles()

    def test_versions(self, entry, compiles, monkeypatch):
        monkeypatch.setattr(lf, "__version__", "99")
        assert compiles()
        monkeypatch.setattr(disk_cache.fingerprints, "toolchain", lambda: b"another")
        assert compiles()

    def test_a_changed_pipeline(self, entry, compiles, folder, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setitem(PIPELINES["cpu"], "fused", [*PIPELINES["cpu"]["fused"], lambda _: None])
            assert compiles() and compiles(2)
        with monkeypatch.context() as patch:
            patch.setitem(PASSES, "tile", lambda _: None)
            assert compiles()
        assert not compiles() and entries(folder) == [entry]

    def test_a_gpu_s_code_is_not_kept(self, folder, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setenv("LINFUSE_CACHE_DIR", os.devnull)
            lf.runtime.gpu.simulator.simulator()
        assert lf.jit(lambda x: -x, target="cuda-sim")(1) == -1
        assert not entries(folder)


class TestDamage:
    def test_any_truncation_or_flipped_bit_is_refused(self):
        whole = store.pack(SAMPLE_KEY, b"some content")
        damaged = [whole[:length] for length in range(len(whole))] + [whole + b"\0"]
        for bit in range(8 * len(whole)):
            damaged.append((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
        for content in damaged:
            with pytest.raises(store.Refused):
                store.unpack(SAMPLE_KEY, content)

    @pytest.mark.parametrize(
        ("damage", "reason"),
        [
            (lambda whole: b"", "not an entry"),
            (lambda whole: whole[:-100], "checksum"),
            (lambda whole: whole[:-900] + bytes([whole[-900] ^ 4]) + whole[-899:], "checksum"),
            (lambda whole: whole[:8] + b"\2" + whole[9:], "version 2"),
            (lambda whole: SAMPLE.read_bytes(), "checksum"),
        ],
    )
    def test_a_damaged_entry_is_replaced(self, entry, compiles, said, damage, reason):
        entry.write_bytes(damage(entry.read_bytes()))
        assert compiles() and reason in said()
        assert not compiles()

    def test_a_malformed_description(self, entry, compiles, said):
        entry.write_bytes(store.pack(bytes.fromhex(entry.stem), b"{}\n"))
        assert compiles() and "malformed" in said()

    def test_an_unresolved_symbol(self, entry, compiles, said):
        text = """llvm.func @nowhere()
            llvm.func @linfuse_main() { llvm.call @nowhere() : () -> () llvm.return }"""
        rewrite(entry, object_file=_compile_text(text, 0))
        assert compiles()
        refusal, _compiled = said().splitlines()
        assert "refused" in refusal and "nowhere" in refusal

    def test_an_instruction_set_that_the_host_lacks(self, entry, compiles, monkeypatch):
        if os.uname().machine != "x86_64":
            pytest.skip("names an x86 feature")
        monkeypatch.setattr(program, "missing_host_features", lambda: {"sse2"})
        with pytest.raises(ValueError, match="lacks sse2"):
            compiles()

    def test_version_1_decodes(self):
        code = MachineCode.decode(store.unpack(SAMPLE_KEY, SAMPLE.read_bytes()))
        assert list(map(str, code.signature.arguments)) == ["int64[?]", "int64[]"]
        assert list(map(str, code.signature.results)) == ["int64[]"]
        assert any("line 3" in message for _, message, _ in code.signature.failures)
        assert code.cpu == "x86-64-v2" and "+sse4.2" in code.features
        assert code.object_file.startswith(b"\x7fELF")


class TestDirectory:
    def test_where_it_is(self, monkeypatch, tmp_path):
        monkeypatch.setenv("LINFUSE_CACHE_DIR", os.devnull)
        assert store.directory() is None
        monkeypatch.delenv("LINFUSE_CACHE_DIR")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        assert store.directory() == str(tmp_path / "linfuse")
        monkeypatch.setenv("XDG_CACHE_HOME", "relative")
        monkeypatch.setenv("HOME", str(tmp_path))
        assert store.directory() == str(tmp_path / ".cache/linfuse")
        monkeypatch.setenv("HOME", str(tmp_path / "missing"))
        assert store.directory() is None

    def test_modes(self, compiles, folder):
        mask = os.umask(0)
        try:
            compiles()
        finally:
            os.umask(mask)
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}

    @pytest.mark.parametrize("mode", [0o720, 0o702])
    def test_what_others_may_write(self, entry, compiles, folder, said, mode):
        entry.chmod(mode)
        assert compiles() and "other users may write the file" in said()
        folder.chmod(mode)
        assert compiles() and compiles(2) and "other users may write the directory" in said()
        assert entries(folder) == [entry]

    def test_another_user_s_directory(self, entry, compiles, said, monkeypatch):
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert compiles() and "another user owns the directory" in said()

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
    def test_another_user_s_file(self, entry, compiles, said):
        os.chown(entry, 12345, -1)
        assert compiles() and "another user owns the file" in said()

    @pytest.mark.parametrize("kind", ["link", "fifo", "directory"])
    def test_what_is_not_a_regular_file(self, entry, compiles, tmp_path, said, kind):
        moved = entry.rename(tmp_path / "moved")
        make = {"link": lambda at: at.symlink_to(moved), "fifo": os.mkfifo, "directory": os.mkdir}
        make[kind](entry)
        assert compiles() and "refused" in said()

    def test_a_file_in_its_place(self, compiles, folder, said):
        folder.write_text("mine")
        assert compiles() and compiles() and "could not write" in said()
        assert folder.read_text() == "mine"

    def test_read_only(self, entry, compiles, folder, said, monkeypatch):
        def open_to_read(path, flags, *rest, real=os.open, **options):
            if flags & os.O_CREAT:
                raise OSError(errno.EROFS, os.strerror(errno.EROFS))
            return real(path, flags, *rest, **options)

        folder.chmod(0o500)
        if os.geteuid() == 0:  # Whom modes do not stop.
            monkeypatch.setattr(os, "open", open_to_read)
        assert compiles(2) and compiles(2) and "could not write" in said()
        assert not compiles() and entries(folder) == [entry]
        folder.chmod(0o700)

    def test_a_full_disk(self, compiles, folder, said, monkeypatch):
        def write_little(file, content):
            if os.write(file, content[:100]) < len(content):
                raise OSError(errno.ENOSPC, "No space left")

        monkeypatch.setattr(store, "_write_all", write_little)
        assert compiles() and "No space left" in said()
        assert [path.name for path in folder.iterdir()] == ["linfuse-usage"]


class TestBound:
    @pytest.fixture
    def small(self, folder, monkeypatch):
        monkeypatch.setattr(store, "MAX_BYTES", 40 * 4096)
        return store.Store(str(folder))

    def test_the_least_recently_used_go_and_scans_are_rare(self, small, folder, monkeypatch):
        scans, evict = [], store._evict
        monkeypatch.setattr(store, "_evict", lambda *given: scans.append(1) or evict(*given))
        for k in range(100):
            small.write(key_of(k), bytes(4000))
            os.utime(small.path_of(key_of(k)), (k, k))
            assert small.read(key_of(0)) and len(entries(folder)) <= 40
        kept = [k for k in range(1, 100) if small.read(key_of(k))]
        assert len(kept) >= 29 and kept == list(range(kept[0], 100))
        assert len(scans) <= 8

    def test_only_its_own_files_go(self, small, folder):
        small.write(key_of(-1), b"")
        stale, fresh = (Path(f"{small.path_of(key_of(-1))}.{digit * 16}") for digit in "01")
        others = [folder / name for name in ("notes.txt", "model.linfuse", "0" * 64)]
        for path in (stale, *others):
            path.write_text("old")
            os.utime(path, (0, time.time() - 2 * store.ABANDONED_SECONDS))
        fresh.write_text("being written")
        for k in range(50):
            small.write(key_of(k), b"")
        assert not stale.exists() and all(path.exists() for path in (fresh, *others))

    def test_a_lost_count_is_made_again(self, small, folder):
        for k in range(100):
            small.write(key_of(k), b"")
            (folder / "linfuse-usage").unlink()
        assert len(entries(folder)) <= 40

    def test_an_entry_may_not_displace_all_others(self, small):
        with pytest.raises(store.Refused, match="too large"):
            small.write(key_of(0), bytes(store.MAX_BYTES // 2))


class TestExecutionEngine:
    """Fresh code runs in MLIR's ExecutionEngine, and only stored code bypasses it."""

    @pytest.fixture
    def place_of(self, folder, monkeypatch):
        """Makes a call, and says who holds the code that has run."""
        runtime, engines, loaded, entered = native(), [], [], []

        def record(owner, name, found):
            real = getattr(owner, name)

            def method(self, *args, **kwargs):
                real(self, *args, **kwargs)
                found.append(self)

            monkeypatch.setattr(owner, name, method)

        record(ExecutionEngine, "__init__", engines)
        record(loading.LoadedObject, "__init__", loaded)
        run = runtime.run
        monkeypatch.setattr(runtime, "run", lambda at, *rest: entered.append(at) or run(at, *rest))

        def place_of(call):
            del engines[:], loaded[:], entered[:]
            assert_array_equal(call(), [4])
            [entry], [code] = entered, engines + loaded
            assert address_of(code, "linfuse_main") == entry
            return "engine" if engines else "stored"

        return place_of

    @pytest.mark.parametrize(
        "call",
        [
            lambda: lf.jit(lambda x: x * 2)(np.array([2])),
            lambda: lf.compile(PICK)([3, 4], 1).reshape(1),
        ],
        ids=["jit", "compile"],
    )
    def test_the_disk_cache(self, place_of, monkeypatch, call):
        assert [place_of(call), place_of(call)] == ["engine", "stored"]
        monkeypatch.setenv("LINFUSE_CACHE_DIR", os.devnull)
        assert [place_of(call), place_of(call)] == ["engine", "engine"]

    def test_a_module_that_a_user_has_lowered(self, place_of):
        module = ir.Module.parse(PICK, ir.Context())
        lf.passes.run(module, "cpu")
        assert place_of(lambda: lf.runtime.Executable(module)([3, 4], 1).reshape(1)) == "engine"

    def test_an_exported_file(self, place_of, tmp_path):
        lf.jit(lambda x: x * 2).export(tmp_path / "f", np.array([2]))
        assert place_of(lambda: lf.load(tmp_path / "f")(np.array([2]))) == "stored"


def test_debug_output(compiles, said, monkeypatch):
    assert compiles() and len(said().splitlines()) == 1
    assert not compiles() and "from the disk cache" in said()
    monkeypatch.setenv("LINFUSE_DEBUG", "2")
    assert compiles() and "llvm.func" in said()


def test_loaded_code_goes_with_its_function(entry, compiles, monkeypatch):
    disposed, dispose = [], loading._dispose
    monkeypatch.setattr(loading, "_dispose", lambda *given: disposed.append(dispose(*given)))
    assert not any(compiles() for _ in range(5))
    gc.collect()
    assert len(disposed) == 5
