"""The pipeline "cpu-memref", whose modules upstream's ExecutionEngine runs by itself."""

import ctypes
import functools
import itertools
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import reference
from catalogue import TABLE, operand
from engines import (
    assert_arrays,
    descriptor_type,
    engine_for,
    error_of,
    invoke,
    libc,
    passed,
    record_of,
    taken,
)
from linalg_text import parsed, whole
from mlir import runtime
from paths import SUPPORT
from processes import linux_only, run_python

import linfuse as lf
from linfuse.passes.cpu.standalone.linking import TUNING
from linfuse.runtime.cpu import native, threads

GATHER = """
func.func @main(%x: tensor<?x3xf32>, %at: tensor<?xindex>) -> (tensor<?xf32>, tensor<?x3xf32>) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %at, %c0 : tensor<?xindex>
  %picked = tensor.generate %n {
  ^bb0(%i: index):
    %row = tensor.extract %at[%i] : tensor<?xindex>
    %value = tensor.extract %x[%row, %c0] : tensor<?x3xf32>
    tensor.yield %value : f32
  } : tensor<?xf32>
  return %picked, %x : tensor<?xf32>, tensor<?x3xf32>
}"""
GATHERED = [(1, "f4"), (2, "f4")]

ADD = """
func.func @add(%x: tensor<?x?xi32>, %y: tensor<?x?xi32>)
    -> (tensor<?x?xi32> {linfuse.updates = 0}) {
  %sum = arith.addi %x, %y : tensor<?x?xi32>
  return %sum : tensor<?x?xi32>
}"""


@pytest.fixture(scope="module")
def gather():
    return functools.partial(invoke, engine_for(GATHER), GATHERED)


@pytest.fixture(scope="module")
def add():
    engine = engine_for(ADD, opt_level=0)
    return lambda *arrays: invoke(engine, [], *arrays, name="add")[1]


@pytest.mark.parametrize(
    "x",
    [whole(4, 3), whole(3, 4).T, whole(8, 6)[::2, ::2], whole(4, 3)[::-1], whole(4, 3)[:, ::-1]],
)
def test_any_strides(gather, x):
    results, error = gather(x, np.array([3, 9, 0])[::2])
    assert error is None
    assert_arrays(results, [x[[3, 0], 0], x])


def test_an_offset(gather):
    x = whole(5, 3)
    descriptor = runtime.get_ranked_memref_descriptor(x)
    descriptor.offset, descriptor.shape[0] = 6, 3
    assert_arrays(gather(descriptor, np.array([1]))[0], [x[3:4, 0], x[2:]])


@pytest.mark.parametrize(
    ("x", "at", "message"),
    [
        (whole(4, 2), [0], "argument 0 must have the size 3 on axis 1, got 2"),
        (whole(4, 3), [0, -7], "-7"),
        (whole(4, 3), [0] * 300_000 + [12345], "12345"),
    ],
    ids=["size", "index", "in a task"],
)
def test_a_failure_leaves_a_message_and_empty_results(gather, x, at, message):
    results, error = gather(x, np.array(at))
    assert message in error
    assert [result.size for result in results] == [0, 0]
    assert gather(whole(1, 3), np.array([], "i8"))[1] is None


def test_a_descriptor_that_is_no_array(gather):
    x = whole(4, 3)
    descriptor = runtime.get_ranked_memref_descriptor(x)
    for size, message in ((-1, "size from 0 on axis 0, got -1"), (1 << 60, "too many elements")):
        descriptor.shape[0] = size
        assert message in gather(descriptor, np.array([0]))[1]
    descriptor.shape[0], descriptor.strides[0] = 1 << 50, 0
    assert f"of {12 << 50} bytes does not fit" in gather(descriptor, np.array([0]))[1]
    descriptor.shape[0], descriptor.aligned = 4, None
    assert "pointer is null" in gather(descriptor, np.array([0]))[1]


@pytest.mark.skipif(not hasattr(libc, "mallinfo2"), reason="needs glibc's statistics")
def test_a_failure_leaks_nothing(gather):
    """A copy of the argument and a result are allocated before the check fails."""
    info = type("Info", (ctypes.Structure,), {"_fields_": [("words", ctypes.c_size_t * 10)]})
    x, at, in_use = whole(3, 5000).T, np.array([0] * 9000 + [5000]), []
    engine, pointers = gather.args[0], list(map(passed, (record_of(GATHERED), x, at)))
    for _ in range(2):
        for _ in range(100):
            engine.invoke("main", *pointers)
        assert "5000" in error_of(engine)
        in_use.append(ctypes.CFUNCTYPE(info)(("mallinfo2", libc))().words[7])
    assert in_use[1] - in_use[0] < 5 * x.nbytes


def test_each_thread_has_its_own_error(gather):
    def fails_or_not(number):
        at = np.append(np.zeros(200_000, "i8"), number % 2 * (1000 + number))
        (picked, _), error = gather(np.full((1, 3), number, "f4"), at)
        return str(1000 + number) in error if number % 2 else not error and (picked == number).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(fails_or_not, range(24)))


@pytest.mark.parametrize("part", [np.s_[:], np.s_[::2, 1:], np.s_[::-1]])
def test_an_update_is_in_place(add, part):
    x, wanted = whole(6, 5, dtype="i4"), whole(6, 5, dtype="i4")
    wanted[part] += 7
    assert add(x[part], np.full_like(x[part], 7)) is None
    reference.assert_same(x, wanted)


def test_what_is_written_must_not_overlap(add):
    x = whole(6, 5, dtype="i4")
    assert "must not overlap" in add(x[1:], x[:-1])
    assert "must not share memory" in add(np.broadcast_to(x[0], x.shape), x.copy())
    assert add(x[:3], x[3:]) is None


@pytest.mark.parametrize("opt_level", [0, pytest.param(3, marks=pytest.mark.costly)])
def test_scalars_stay_scalars(opt_level):
    """Its name is libm's too, and LLVM may call that."""
    engine = engine_for(
        """
        func.func @floor(%flag: i1, %h: f16, %b: bf16, %n: index, %t: tensor<f64>)
            -> (i1, f16, bf16, index, tensor<f64>, tensor<f64>) {
          %yes = arith.constant true
          %not = arith.xori %flag, %yes : i1
          %hh = arith.addf %h, %h : f16
          %bb = arith.mulf %b, %b : bf16
          %u = math.floor %t : tensor<f64>
          return %not, %hh, %bb, %n, %u, %u : i1, f16, bf16, index, tensor<f64>, tensor<f64>
        }""",
        opt_level,
    )
    bits, box = ctypes.c_uint16, descriptor_type(0, "f8")
    fields = zip("abcdef", [ctypes.c_bool, bits, bits, ctypes.c_int64, box, box], strict=True)
    got = type("Results", (ctypes.Structure,), {"_fields_": list(fields)})()

    def half(value, dtype):
        return np.array(value, dtype).view("u2").item()

    halves = bits(half(1.5, "f2")), bits(half(3, ml_dtypes.bfloat16))
    given = ctypes.c_bool(False), *halves, ctypes.c_int64(-5), (x := np.array(2.5))
    engine.invoke("floor", *map(passed, (got, *given)))
    assert (got.a, got.b, got.c, got.d) == (True, half(3, "f2"), half(9, ml_dtypes.bfloat16), -5)
    assert len({got.e.allocated, got.f.allocated, x.ctypes.data}) == 3
    assert [taken(got.e, "f8"), taken(got.f, "f8"), error_of(engine, "floor")] == [2, 2, None]


def test_a_single_scalar_is_returned_and_a_constant_is_data():
    engine = engine_for("""
        func.func @main(%i: index) -> i32 {
          %table = arith.constant dense<[5, 6, 7]> : tensor<3xi32>
          %value = tensor.extract %table[%i] : tensor<3xi32>
          return %value : i32
        }""")
    result = ctypes.c_int32()
    for position, wanted in ((2, 7), (3, 0)):
        engine.invoke("main", passed(ctypes.c_int64(position)), passed(result))
        assert (result.value, error_of(engine) is None) == (wanted, bool(wanted))


def test_a_result_that_is_given_back_is_used_again(gather):
    engine, x, at = gather.args[0], np.ones((1 << 15, 3), "f4"), np.array([0])
    record, blocks = record_of(GATHERED), set()
    for _ in range(3):
        engine.invoke("main", *map(passed, (record, x, at)))
        blocks.add(record.r1.allocated)
        for result in (record.r0, record.r1):
            engine.invoke("main_free", passed(ctypes.c_void_p(result.allocated)))
    assert len(blocks) == 1
    engine.invoke("main_trim")


@pytest.mark.parametrize(
    "entry",
    [pytest.param(x, id=x.name, marks=pytest.mark.sampled(one_in=100)) for x in TABLE],
)
def test_like_the_pipeline_cpu(entry, rng):
    shape = [(), (37,), (5, 19), (4, 5, 17)][entry.ranks[-1]]
    dtypes = [
        x for x in reference.DTYPES if ("f" if reference.is_float(x) else x.kind) in entry.kinds
    ]
    for dtype in rng.permutation(np.array(dtypes, object)):
        arrays = [operand(letter, rng, shape, dtype, "int8") for letter in entry.operands]
        try:
            text = lf.jit(functools.partial(entry.call, lf)).lower(*arrays).ir()
            wanted = lf.compile(text)(*(copies := [x.copy() for x in arrays]))
        except (TypeError, IndexError, ValueError):  # Not every operator takes every dtype.
            continue
        wanted = wanted if isinstance(wanted, tuple) else [wanted]
        got, error = invoke(engine_for(text), [(x.ndim, x.dtype) for x in wanted], *arrays)
        assert error is None
        assert_arrays([*got, *arrays], [*wanted, *copies])
        return
    pytest.skip("its trace takes further arguments, or no dtype suits it")


@linux_only
@pytest.mark.costly
def test_workers_survive_a_fork_and_end_with_their_engine():
    source = f"""
        import ctypes, gc, sys, time, warnings
        sys.path.insert(0, {str(SUPPORT)!r})
        from engines import engine_for, invoke, passed

        warnings.simplefilter("ignore")
        x = np.ones(1 << 20, "f4")
        text = lf.jit(lambda x: x + 1).lower(x).ir()
        engines, unused = [engine_for(text), engine_for(text, 0)], engine_for(text)

        def call(engine):
            [y], error = invoke(engine, [(1, "f4")], x)
            return error or bool((y == 2).all())

        print(call(engines[0]))
        os.environ["LINFUSE_NUM_THREADS"] = "3"
        status = passed(ctypes.c_int32())
        engines[1].invoke("main_set_num_threads", passed(ctypes.c_int32(2)), status)
        before = thread_count()
        print(*map(call, engines), thread_count() - before, flush=True)
        if not os.fork():
            print(call(engines[0]), thread_count(), flush=True)
            del engines
            gc.collect()
            os._exit(0)
        print(os.wait()[1])
        del engines, unused
        gc.collect()
        deadline = time.monotonic() + 30  # A thread that was joined stays listed for a moment.
        while thread_count() > before and time.monotonic() < deadline:
            time.sleep(0.01)
        print(thread_count() <= before)
    """
    assert run_python(source, LINFUSE_NUM_THREADS="many").splitlines() == [
        "LINFUSE_NUM_THREADS must be a whole number from 1 to 1024",
        *("True True 3", "True 3", "0", "True"),
    ]


def test_it_is_not_for_linfuses_runtime():
    module = parsed(ADD)
    lf.passes.run(module, "cpu-memref")
    with pytest.raises(ValueError, match="lowered with 'cpu-memref'"):
        lf.runtime.Executable(module)
    with pytest.raises(ValueError, match="target must be one of"):
        lf.compile(ADD, target="cpu-memref")


def test_a_module_for_a_gpu_is_refused():
    with pytest.raises(ValueError, match="as the stage llvm of the pipeline cpu leaves it"):
        lf.passes.run(parsed(ADD), "gpu, make-standalone")


def test_it_is_tuned_as_linfuses_runtime():
    assert TUNING == {name: getattr(native, name, threads.MAX_THREADS) for name in TUNING}


def test_columns_overlap_only_if_they_share_an_element(add):
    parts = [np.s_[:, :2], np.s_[:, 1:3], np.s_[:, 2:4], np.s_[::-1, 3:], np.s_[:, 0:3:2]]
    for a, b in itertools.product(parts, parts):
        x, wanted = whole(6, 5, dtype="i4"), whole(6, 5, dtype="i4")
        if (error := add(x[a], x[b])) is None:
            assert not np.shares_memory(x[a], x[b])
            wanted[a] += wanted[b]
        else:
            assert "must not overlap" in error
            assert np.shares_memory(x[a], x[b]) or parts[-1] in (a, b)
        reference.assert_same(x, wanted)


def test_a_failure_is_printed_until_the_caller_asks_and_the_code_can_be_dumped(capfd, tmp_path):
    engine = engine_for('func.func @f(%ok: i1) {\ncf.assert %ok, "100%s"\nreturn }', 0)
    engine.dump_to_object_file(str(tmp_path / "f.o"))
    assert b"_mlir_ciface_f" in (tmp_path / "f.o").read_bytes()
    for printed in ("linfuse: f failed: 100%s (at line 2)\n", ""):
        engine.invoke("f", passed(ctypes.c_bool(False)))
        assert capfd.readouterr().err == printed
        assert error_of(engine, "f") == "100%s (at line 2)"


def test_a_second_c_interface_is_refused():
    other = "func.func @other() attributes {llvm.emit_c_interface} { return }"
    with pytest.raises(ValueError, match="keeps only the entry, main, but 'other'"):
        engine_for("func.func @main() { return }" + other)
    engine_for("func.func @main() { call @other() : () -> ()\nreturn }" + other).invoke("main")
