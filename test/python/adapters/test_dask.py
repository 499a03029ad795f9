"""Dask arrays, in this process and on a cluster of two."""

import os
import pickle
import subprocess
import sys
import textwrap
import weakref

import dask
import dask.array as da
import numpy as np
import pytest
import tblib.pickling_support
from ranking import KINDS, assert_same, exact, exact_columns, rank_error

import linfuse as lf
from linfuse.sklearn import Bucketizer

X = np.random.default_rng(0).standard_normal((600, 4))
IDS = np.arange(24).reshape(6, 4) % 5
EDGES = np.array([-1.0, 0.0, 1.0])


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def never(block):
    raise AssertionError("a block was computed")


def computed(lazy):
    """Also checks what the array declares."""
    assert isinstance(lazy, da.Array)
    result = lazy.compute()
    assert result.dtype == lazy.dtype
    if not np.isnan(lazy.size):
        assert lazy.chunks == lazy.copy().compute_chunk_sizes().chunks
    return result


@pytest.mark.parametrize(
    "call",
    [
        lambda x: lf.bucketize(x, EDGES),
        lambda x: lf.searchsorted(EDGES, x),
        lambda x: lf.one_hot(x, 3),
        lambda x: lf.repeat(x, 2),
        lambda x: lf.apply_buckets(x, EDGES),
        lambda x: lf.quantiles(x, 4),
        lambda x: lf.quantiles(x, 4, 0, x),
        lambda x: lf.quantile_bucketize(x, 4, elementwise=True),
    ],
)
def test_nothing_is_computed_at_once(call):
    assert isinstance(call(da.ones((8, 2), chunks=4).map_blocks(never, meta=X[:0, :0])), da.Array)


@pytest.mark.costly
def test_bucketize():
    x = da.from_array(X, (250, 2))
    wanted = np.searchsorted(EDGES, X, "right")
    assert_same(computed(lf.bucketize(x, EDGES.tolist(), right=True)), wanted)
    assert_same(computed(lf.bucketize(X, da.from_array(EDGES, 2), right=True)), wanted)
    assert_same(computed(lf.bucketize(x[x > 0], EDGES, right=True)), wanted[X > 0])


@pytest.mark.costly
def test_apply_buckets():
    x, wanted = da.from_array(X, (250, 3)), lf.quantile_bucketize(X, 5, elementwise=True)
    lazy = lf.quantiles(x, 5, 0, elementwise=True)
    for given, boundaries in ((x, lazy), (X, lazy), (x, lazy.compute())):
        assert_same(computed(lf.apply_buckets(given, boundaries)), wanted)
    gaps = lf.apply_buckets(da.where(x > 2, np.nan, x), EDGES, nan="own")
    assert_same(computed(gaps), np.where(X > 2, 4, np.searchsorted(EDGES, X, "right")))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: lf.bucketize(x, EDGES),
        lambda x: lf.one_hot(x, 3),
        lambda x: lf.repeat(x, 2),
        lambda x: lf.apply_buckets(x, np.tile(EDGES, (4, 1))),
        lambda x: lf.quantiles(x, 3),
        lambda x: lf.quantiles(x, 3, 0, elementwise=True),
        lambda x: lf.quantiles(da.from_array(X), 3, 0, weights=x),
        lambda x: lf.quantiles(X, 3, weights=x),
        lambda x: lf.quantile_bucketize(x, 3),
        lambda x: lf.QuantileSummary().add(x),
        lambda x: Bucketizer().fit(x),
    ],
)
def test_a_mask_is_not_dropped(call):
    with pytest.raises(TypeError, match="masked array"):
        dask.compute(call(da.ma.masked_greater(da.from_array(X, (250, 3)), 2)))


def test_searchsorted_by_rows():
    edges, x = np.sort(X[:5].T), da.from_array(X.T.copy(), (2, 250))
    assert_same(computed(lf.searchsorted(edges, x)), (edges[:, None] < X.T[..., None]).sum(-1))


@pytest.mark.parametrize("axis", [-1, 0, 1])
@pytest.mark.sampled
def test_one_hot(axis):
    lazy = lf.one_hot(da.from_array(IDS, (4, 2)), 5, da.from_array(np.array(7.0)), -1, axis)
    assert_same(computed(lazy), np.moveaxis(np.eye(5, dtype="float32")[IDS] * 8 - 1, -1, axis))


def test_a_result_that_is_much_larger_gets_more_blocks():
    with dask.config.set({"array.chunk-size": "10kB"}):
        lazy = lf.one_hot(da.arange(1000, chunks=1000), 100)
    assert np.prod(lazy.chunksize) * 4 <= 10_000
    assert_same(computed(lazy), np.eye(1000, 100, dtype="float32"))


@pytest.mark.parametrize(
    ("repeats", "axis"),
    [(3, None), (0, 1), ([2], -1), ([1, 0, 2, 0, 0, 3], 0), (np.arange(24), None)],
)
@pytest.mark.parametrize("wrap", [lambda counts: counts, da.asarray])
def test_repeat(repeats, axis, wrap):
    lazy = lf.repeat(da.from_array(IDS, (4, 2)), wrap(repeats), axis)
    assert_same(computed(lazy), np.repeat(IDS, repeats, axis))


def test_repeat_with_empty_blocks_and_beside_an_unknown_size():
    x = da.from_array(IDS, 2)
    assert_same(computed(lf.repeat(x.rechunk(((0, 6), (1, 0, 3))), 2)), np.repeat(IDS, 2))
    assert_same(computed(lf.repeat(x[:0], 2)), np.repeat(IDS[:0], 2))
    wanted = np.repeat(IDS[IDS[:, 0] > 1], [1, 0, 2, 1], 1)
    assert_same(computed(lf.repeat(x[x[:, 0] > 1], [1, 0, 2, 1], 1)), wanted)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: lf.bucketize(x, EDGES),
        lambda x: lf.bucketize(X, x[:, 0]),
        lambda x: lf.one_hot(x, 3),
        lambda x: lf.repeat(x, 2, 1),
        lambda x: lf.quantiles(x, 3, 0, x),
        lambda x: lf.quantile_bucketize(x, 3, elementwise=True),
    ],
)
@pytest.mark.sampled
def test_one_row_among_empty_blocks(call):
    assert_same(computed(call(da.from_array(IDS[:1], ((0, 1, 0), 2)))), call(IDS[:1]))


@pytest.mark.costly
def test_arguments_count_as_they_were_at_the_call():
    edges, count, x = EDGES.copy(), np.array(2), da.from_array(IDS, 3)
    lazy = lf.repeat(lf.one_hot(lf.bucketize(x, edges), 4, count), count, 0)
    edges += 9
    count += 1
    assert_same(computed(lazy), lf.repeat(lf.one_hot(lf.bucketize(IDS, EDGES), 4, 2), 2, 0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lf.bucketize(x, [2.0, 1.0]), ValueError, "ascending"),
        (lambda x: lf.bucketize(x, EDGES, out=IDS), TypeError, "out must be None"),
        (lambda x: lf.searchsorted(np.ones((5, 2)), x), ValueError, "values must match"),
        (lambda x: lf.one_hot(x, 0), ValueError, "depth"),
        (lambda x: lf.one_hot(x), TypeError, "depth"),
        (lambda x: lf.repeat(x, -1), ValueError, "must not be negative"),
        (lambda x: lf.repeat(x, [1, 2], 0), ValueError, "one count for each of the 6"),
        (lambda x: lf.repeat(x, 2, 2), ValueError, "axis"),
        (lambda x: lf.repeat(x[x[:, 0] > 0], 2), ValueError, "x must have a known size"),
        (lambda x: lf.one_hot(x, x.max()), TypeError, "depth must be known at once"),
        (lambda x: lf.quantiles(x * 1j, 2), TypeError, "the dtype of x"),
        (lambda x: lf.quantiles(x[:0], 2), ValueError, "x must have a value"),
        (lambda x: lf.quantiles(x, 2, weights=[1, 2]), ValueError, "weights must have"),
        (lambda x: lf.quantile_bucketize(x, 2, out=IDS), TypeError, "out must be None"),
    ],
)
def test_bad_arguments_are_refused_at_once(call, error, message):
    with pytest.raises(error, match=message):
        call(da.from_array(IDS, 3))


@pytest.mark.parametrize("kind", ["heavy-tailed", "mostly equal", "neighbours", "any bits"])
def test_epsilon_0_is_exact_and_the_default_is_near(kind, rng):
    x = KINDS[kind](rng, 5000)
    lazy = da.from_array(x, ((2000, 0, *[300] * 10),))
    assert_same(lf.quantiles(lazy, 40, 0).compute(), exact(x, 40))
    assert rank_error(lf.quantiles(lazy, 40, ties="keep").compute(), x) <= 0.01


@pytest.mark.parametrize("shape", [(600,), (600, 4)])
def test_columns_and_weights_in_other_blocks(shape, rng):
    x, weights = da.from_array(X, (250, 3)), rng.random(shape) ** 30
    lazy = da.from_array(weights, 111)
    assert_same(lf.quantiles(x, 9, 0, lazy, True).compute(), exact_columns(X, 9, weights))
    spread = np.broadcast_to(weights.reshape(600, -1), X.shape)
    assert rank_error(lf.quantiles(x, 9, weights=weights).compute(), X, spread) <= 0.01


@pytest.mark.parametrize("elementwise", [False, True])
def test_fit_and_apply_to_rows_that_a_mask_chose(elementwise):
    x = da.from_array(X, (250, 4))
    lazy = lf.quantile_bucketize(x[x[:, 0] > 0], 6, 0, elementwise=elementwise)
    assert_same(computed(lazy), lf.quantile_bucketize(X[X[:, 0] > 0], 6, elementwise=elementwise))


@pytest.mark.parametrize("epsilon", [None, 0])
def test_nothing_to_fit_shows_when_it_is_computed(epsilon):
    with pytest.raises(ValueError, match="x must have a value"):
        lf.quantiles(da.full(9, np.nan, chunks=3), 2, epsilon).compute()


def test_a_block_that_its_declared_dtype_cannot_hold_is_refused():
    with pytest.raises(TypeError, match="Cannot cast"):
        lf.quantiles(da.arange(9).map_blocks(np.sqrt, dtype=int), 2).compute()


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x.rechunk((77, 3))[5::2],
        lambda x: x - x.mean(0),
        lambda x: (x + 1).persist(),
        lambda x: da.concatenate([x, x.persist() * 2]).reshape(-1),
        lambda x: da.from_delayed(dask.delayed(np.add)(X, 1), X.shape, float),
        lambda x: da.random.default_rng(0).random(500, chunks=200),
    ],
)
def test_any_graph_can_be_read_several_times(make):
    x = make(da.from_array(X, (250, 2)))
    assert_same(lf.quantile_bucketize(x, 5, 0).compute(), lf.quantile_bucketize(x.compute(), 5))


@pytest.mark.parametrize("epsilon", [None, 0])
def test_buckets_line_up_with_an_array_that_dask_draws_anew_each_time(epsilon):
    x = da.random.default_rng(0).choice(1000, 600, chunks=100)
    x, buckets = dask.compute(x, lf.quantile_bucketize(x, 5, epsilon), scheduler="threads")
    assert np.all(np.diff(buckets[np.argsort(x)]) >= 0) and set(buckets) == set(range(5))


@pytest.mark.parametrize("name", ["x", "weights"])
@pytest.mark.sampled
def test_other_values_on_a_second_reading_are_refused(name, rng):
    given = dict.fromkeys(["x", "weights"], da.ones(8, chunks=4))
    given[name] = given[name].map_blocks(lambda block: rng.random(4), meta=np.zeros(0))
    with pytest.raises(ValueError, match=f"{name} must give the same values"):
        lf.quantile_bucketize(num_buckets=2, epsilon=0, **given).compute()
    given[name] = given[name].persist()
    lazy = lf.quantile_bucketize(num_buckets=2, epsilon=0, **given)
    assert_same(lazy.compute(), lf.quantile_bucketize(num_buckets=2, **dask.compute(given)[0]))


@pytest.mark.parametrize(("epsilon", "is_weighted"), [(None, False), (0, False), (0, True)])
@pytest.mark.sampled
def test_blocks_are_not_held_from_one_pass_to_the_next(epsilon, is_weighted):
    made, most = [], 0

    def block(block_id):
        nonlocal most
        values = np.random.default_rng(block_id[0]).standard_normal(500)
        made.append(weakref.ref(values))
        most = max(most, sum(ref() is not None for ref in made))
        return values

    x = da.map_blocks(block, chunks=((500,) * 24,), meta=np.zeros(0))[::-1]
    others = [da.from_delayed(dask.delayed(block)([k]), (500,), float) for k in range(24)]
    weights = da.concatenate(others) * 0 + 0.5 if is_weighted else None
    lazy = lf.quantile_bucketize(x, 4, epsilon, weights)
    assert lazy.sum().compute() == pytest.approx(3000 * (1 + 2 + 3), abs=360 * (epsilon is None))
    assert most <= 4


def test_a_diagnostic_can_travel_from_a_worker():
    tblib.pickling_support.install()  # As Dask does.
    with pytest.raises(ValueError, match="line 1") as caught:
        lf.compile("nonsense")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def run_script(text, folder, **environment):
    (folder / "script.py").write_text(textwrap.dedent(text))
    environment = os.environ | {"LINFUSE_CACHE_DIR": str(folder / "cache")} | environment
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.costly
def test_a_task_leaves_the_pool_alone(tmp_path):
    script = """
        import os, dask.array as da, numpy as np, linfuse as lf
        x, count = np.arange(1e6), lambda: len(os.listdir("/proc/self/task"))
        before = count()
        lf.quantile_bucketize(da.from_array(x, 500_000), 4).compute(scheduler="sync")
        print(count() - before)
        lf.quantiles(x, 4)
        print(count() - before)
    """
    assert run_script(script, tmp_path, LINFUSE_NUM_THREADS="3") == ["0", "2"]


@pytest.mark.costly
def test_two_worker_processes_give_the_single_process_result(tmp_path):
    script = """
        import os, dask, dask.array as da, numpy as np, linfuse as lf
        from distributed import Client, LocalCluster

        def look(block):
            from linfuse.runtime.cpu.native import native
            encode(block)
            return np.array([[os.getpid(), native().threads]])

        if __name__ == "__main__":
            # As in a notebook: the workers cannot import this one.
            @lf.jit
            def encode(x):
                return lf.one_hot(lf.bucketize(x * 0.5, [-0.5, 0.5]), 3, dtype="int8")

            table = np.random.default_rng(0).standard_normal((4000, 3))
            options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
            with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
                x = da.from_array(table, (500, 3)).persist()
                buckets = lf.quantile_bucketize(x, 8, epsilon=0, elementwise=True)
                got = dask.compute(
                    lf.repeat(lf.one_hot(buckets, 8), 2, axis=0),
                    lf.quantiles(x, 8, elementwise=True),
                    x.map_blocks(encode, new_axis=2, meta=np.zeros((0, 0, 0), "int8")),
                )
                each = [
                    client.submit(look, table[:9], workers=[worker], pure=False).result()[0]
                    for worker in client.nthreads()
                ]
            hot = lf.one_hot(lf.quantile_bucketize(table, 8, elementwise=True), 8)
            near = lf.quantiles(da.from_array(table, (500, 3)), 8, elementwise=True)
            wanted = np.repeat(hot, 2, axis=0), near.compute(scheduler="sync"), encode(table)
            for pair in zip(got, wanted, strict=True):
                np.testing.assert_array_equal(*pair, strict=True)
            processes, threads = map(set, np.array(each).T.tolist())
            print(len(processes - {os.getpid()}), *threads)
    """
    assert run_script(script, tmp_path, LINFUSE_NUM_THREADS="") == ["2", "1"]
