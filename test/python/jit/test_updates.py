"""Updates inside `jit` reach the caller's arrays, and views see them."""

import collections
import copy
import operator
import pickle
import tracemalloc

import numpy as np
import pytest
from gpu_support import OnDevice
from numpy.testing import assert_array_equal
from paths import DATA
from twice import agrees, assert_alike, twice

import linfuse as lf

GRID = np.arange(24.0).reshape(4, 6)
IDS = np.array([3, 0, 3, -1])


def unaligned(x):
    copy = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


LAYOUTS = {
    "C": GRID.copy,
    "Fortran": lambda: np.asfortranarray(GRID),
    "strided": lambda: np.repeat(GRID, 2, axis=1)[::-1, ::2],
    "unaligned": lambda: unaligned(GRID),
}


def statement(text):
    """A function of `x` that returns the variables which `text` has made."""
    known = {"np": np, "lf": lf, "IDS": IDS, "copy": copy}
    names = sorted({name for name in "abc" if f"{name} = " in text})
    exec(f"def f(x):\n {text}\n return [{', '.join(names)}]", known)
    return known["f"]


UPDATES = [
    "x += 1",
    "x[x > 9] = 0",
    "x[1:, ::-2] *= x[:-1, ::2]",
    "x[1:] += x[:-1]",
    "x[:] = x[::-1]",
    "x[IDS] = -1",
    "x[IDS, 1] += 2",
    "x[x[:, 0].argmin(), 2:] = 7",
    "x[0][1] = 9; x[1].fill(3)",
    "x[[0, 1]] = x[[1, 0]]",
    "x[0], x[1] = x[1], x[0]",
    "np.add.at(x, IDS, 1); np.subtract.at(x[:, 0], IDS, 2)",
    "np.multiply(x, 2, out=x); np.sqrt(x, x, where=x > 9)",
    "np.cumsum(x[0], out=x[1]); np.clip(x, 3, 20, out=x)",
    "np.negative(x, x); x.sort(axis=0)",
    "x[:, :4] = x @ x.T",
    "a = x * 2; a[::-1, ::-1] = np.flip(a[::-1, ::-1]); x[1:] = x[1:][::-1]",
    "a = x * 2; b = a[::-1][::-1].copy(); b[0, 0] = 7; a[::-1] = b; b = b + 1",
    "a = x[::-1]; a[:, ::-1] = a[:, ::-1][::-1, ::-1]; x.flat[1:] = x[0, 6:]",
    "x -= x.mean(axis=0); x /= x.max()",
    "x.flat = [1, 2, 3, 4, 5]; x.flat[::7] = 0",
    "x[0, 0] = np.nan; np.nan_to_num(x, copy=False, nan=5)",
    "a = x * 2; x += 1; b = a + x",
    "a = x.sum(); b = x[0, 0]; x[...] = 0; a += 1; b += 1",
    "a = x.T; b = x[1:, None]; x += 1; a[0] = 5; c = b + 0",
    "a = x[1, 2, ...]; a += 1; b = x.copy(); b += 1",
    "a = np.flip(x); a[0] = 1; b = np.swapaxes(a, 0, 1)[2]; b *= 2",
    "a = np.einsum('ii->i', x[:, :4]); a[:] = 0",
    "a = np.broadcast_to(x[0], (2, 6)); b = x.diagonal(); x += 1",
    "a = np.split(x, 2)[1]; a -= 1; b = np.asarray(x); b[0] = 0; c = np.array(x); c += 1",
    "b = x[:, :2].reshape(2, 2, 2); b[0] = 0",
    "a = copy.copy(x); b = copy.deepcopy([x])[0]; a += 1; b += 2",
    "lf.add(x, 1, out=x)",
    "for row in x: row += row[0]",
    "for k in range(20): x[k % 4, k % 6] += x[0, 1]",
]


@pytest.mark.parametrize("text", UPDATES)
@pytest.mark.sampled
def test_an_update(text, target):
    agrees(statement(text), GRID)


@pytest.mark.sampled
@pytest.mark.parametrize("layout", list(LAYOUTS)[1:])
@pytest.mark.parametrize("text", UPDATES)
def test_an_update_in_another_layout(text, layout, target):
    agrees(statement(text), LAYOUTS[layout], calls=1)


@pytest.mark.parametrize(
    "text",
    [
        "a = x.reshape(-1); a[3] = 0; x[1] = 1",
        "a = x.T.reshape(-1); a += 1; x *= 2",
        "a = x[:, :3].reshape(-1); a += 1",
        "a = x[:, ::2].reshape(-1); a += 1",
        "a = x[1:].ravel(); a += 1; b = x[::2].ravel(); b += 1",
        "a = x.T.reshape(2, 3, 4); a[1] = 0",
        "a = x.reshape(2, 2, 6)[:, ::-1].reshape(2, 12); a += 1",
        "a = x * 2; b = a.ravel(); b[0] = 5; c = np.ascontiguousarray(a.T); c += 1",
        "a = (x.T * 2).reshape(-1); a += 1",
        "a = x.view('i8'); a += 1",
        "a = x[:, 0].ravel(); a += 1",
        "a = lf.reshape(x, (6, 4)); a += 1; b = lf.asarray(x); b += 2",
    ],
)
def test_a_reshape_is_a_view_where_numpys_is(text):
    agrees(statement(text), GRID, calls=1)


def test_whether_it_is_a_view_may_depend_on_sizes():
    def scenario(jit):
        f, arrays = jit(statement("a = x[:, :3].reshape(-1); a += 1")), []
        for columns in (3, 5, 3):
            f(x := np.zeros((2, columns)))
            arrays.append(x)
        return arrays

    twice(scenario, compiles=2)


def test_a_reshape_that_may_or_may_not_be_a_view_is_refused():
    x = np.repeat(GRID, 2, axis=1)[:, ::2]
    with pytest.raises(TypeError, match=r"may share memory.*<string>:2.*copy\(\)"):
        lf.jit(statement("a = x.reshape(-1); a += 1"))(x)
    assert_array_equal(x, GRID)


def test_code_for_the_array_api_gets_views():
    def f(x):
        x.__array_namespace__().reshape(x, (-1,))[0] = 5

    agrees(f, GRID)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint8", "uint64", "bool"])
@pytest.mark.parametrize("ufunc", [np.maximum, np.minimum, np.multiply])
def test_other_ufuncs_at(ufunc, dtype, target, rng):
    def f(x, i, values):
        ufunc.at(x, i, values)
        ufunc.at(x[0], slice(1, None), values[0, 1:])

    values = rng.choice([-1, 1] * 9 + [np.nan if dtype == "float32" else 0], (9000, 6))
    agrees(f, GRID.astype(dtype), rng.integers(0, 3, 9000), values.astype(dtype), calls=1)


def test_the_gaps_of_a_strided_argument_stay(target):
    def scenario(jit):
        table = GRID.copy()
        jit(operator.iadd)(table[:, 0], table[:, 1])
        jit(operator.imul)(table[::2, 1::2], 2)
        return table

    twice(scenario)


def test_a_byte_swapped_argument_and_a_memory_map(tmp_path):
    swapped, mapped = GRID.astype(">f8"), np.memmap(tmp_path / "m", float, "w+", shape=(4, 6))
    bump = lf.jit(operator.iadd)
    for _ in range(3):
        assert bump(swapped, 1) is swapped and bump(mapped, GRID) is mapped
    assert_array_equal(swapped, GRID + 3)
    assert_array_equal(mapped, GRID * 3)


def test_a_0d_array_changes_and_a_scalar_does_not(target):
    agrees(statement("x += 1; a = x * 2"), np.array(2.0))
    agrees(statement("x += 1; a = x * 2"), np.float64(2))
    bump, x = lf.jit(operator.iadd), np.array(1)
    assert (bump(np.int64(1), 1), bump(x, 1), x) == (2, 2, 2)


def test_an_updated_argument_is_returned_itself():
    def f(x, y):
        x += 1
        return {"x": x, "both": (x + y, y, x)}

    jitted, x = lf.jit(f), GRID.copy()
    for calls in range(1, 5):
        got = jitted(x, GRID)
        assert got["x"] is x is got["both"][2] and got["both"][1] is not GRID
        assert_array_equal(got["both"][0], 2 * GRID + calls)
    out = np.zeros((4, 6))
    assert lf.jit(operator.iadd)(x, 1, out=out) is out
    assert_array_equal(out, GRID + 5)


def test_two_arguments_are_swapped(target):
    def swap(x, y):
        x[...], y[...] = y.copy(), x.copy()
        return x + 0, y[::-1]

    agrees(swap, GRID, -GRID)


def test_a_function_inside_another(target):
    inner = lf.jit(operator.iadd)

    def outer(x):
        inner(x[1:], 2)
        return inner(np.zeros(6), x[1]), lf.jit(lambda y: y * 2)(x[0], out=x[2])

    def plain(x):
        x[1:] += 2
        first = x[1] + 0
        x[2] = x[0] * 2
        return first, x[2]

    ours, theirs = GRID.copy(), GRID.copy()
    assert_alike((lf.jit(outer)(ours), ours), (plain(theirs), theirs))


class TestContainers:
    def test_arrays_in_them(self, target):
        def step(params, grads):
            for name in params:
                params[name] -= 0.5 * grads[name]
            grads["w"][0] = 0

        agrees(step, {"w": GRID, "b": GRID[0]}, {"w": -GRID, "b": GRID[1]})

    def test_items_that_are_added_replaced_and_removed(self):
        def f(row, log):
            row["z"] = row["x"] * 2
            row["x"] = row["x"] + row.pop("once", 1)
            row["count"] += 1
            log.append((row["z"].sum(), "a text"))
            del log[:-1]
            log[0] = log[0][0]
            return row["z"]

        agrees(f, {"x": GRID, "once": 5.0, "count": 0, "kept": GRID}, [])

    def test_what_is_not_touched_stays_the_same_object(self):
        row = collections.OrderedDict(x=GRID, inner=[GRID], n=1)
        inner = row["inner"]
        lf.jit(lambda row: row.update(y=row["x"], z=-row["x"], n=row["n"] + 1))(row)
        assert row["x"] is GRID is row["y"] and row["inner"] is inner and type(row["n"]) is int

    def test_what_is_edited_and_returned_is_the_callers_own(self):
        @lf.jit
        def f(row):
            row["z"] = z = row["x"] * 2
            return row, z, row.pop("x")

        for _ in range(3):
            whole, z, x = f(row := {"x": GRID})
            assert whole is row and z is row["z"] and x is GRID and list(row) == ["z"]
            assert_array_equal(z, GRID * 2)

    def test_what_is_stored_twice_or_comes_from_outside_is_one_object(self):
        table, settings = GRID.copy(), {"k": [1]}

        @lf.jit
        def f(row):
            row["settings"] = settings
            row["a"] = row["b"] = collections.defaultdict(list, x=[-row["x"]])
            table[0] += 1
            return row["a"]["x"], table

        items, same = f(row := {"x": GRID})
        assert row["a"] is row["b"] and items is row["a"]["x"] and row["a"]["absent"] == []
        assert same is table and table[0, 0] == 1 and row["settings"] is settings


class TestAliases:
    @staticmethod
    def shift(a, b):
        a += 1
        return a + b

    def test_one_array_twice(self, target):
        def scenario(jit):
            f, x, y = jit(self.shift), GRID.copy(), GRID.copy()
            return [f(*pair) for pair in [(x, y)] * 3 + [(x, x)] * 3 + [(x, x[:]), (x, y)]], x, y

        twice(scenario, compiles=2)

    def test_an_argument_that_is_outside_too(self):
        def scenario(jit):
            table = GRID.copy()
            f = jit(lambda x: self.shift(x, table))
            return [f(x) for x in [GRID.copy()] * 3 + [table] * 3]

        twice(scenario)

    def test_an_overlap_is_refused_and_changes_nothing(self, target):
        f, x = lf.jit(self.shift), np.arange(9.0)
        for _ in range(3):
            f(np.ones(8), np.ones(8))
        with pytest.raises(ValueError, match=r"updates a at test_updates.py:\d+.*not overlap b"):
            f(x[1:], x[:-1])
        assert_array_equal(x, np.arange(9.0))


class TestRefusals:
    def test_a_read_only_argument(self, target):
        f, x = lf.jit(statement("x += 1")), GRID.copy()
        for _ in range(3):
            f(x)
        x.flags.writeable = False
        with pytest.raises(ValueError, match=r"updates x at <string>:2.*read-only"):
            f(x)
        assert_array_equal(x, GRID + 3)

    def test_one_that_overlaps_itself(self):
        x = np.lib.stride_tricks.as_strided(np.zeros(9), (4, 6), (8, 8))
        with pytest.raises(ValueError, match="own memory for each element"):
            lf.jit(statement("x += 1"))(x)

    @pytest.mark.parametrize("view", ["np.broadcast_to(x, (2, 4, 6))", "x.diagonal()"])
    def test_a_read_only_view(self, view):
        with pytest.raises(ValueError, match="read-only view"):
            lf.jit(statement(f"a = {view}; a += 1"))(GRID.copy())

    def test_an_object_that_only_gives_copies(self):
        class Copying:
            def __array__(self, dtype=None, copy=None):
                return GRID.copy()

        with pytest.raises(TypeError, match="must be an array, got Copying"):
            lf.jit(statement("x += 1"))(Copying())

    @pytest.mark.parametrize(
        "update",
        [
            lambda x, i: np.add.at(x, i, 1),
            lambda x, i: operator.setitem(x, slice(4), x[i]),
            lambda x, i: [operator.iadd(x, 1), np.arange(9.0)[i]][1],
            lambda x, i: [operator.iadd(x, 1), lf.bucketize(i, i)][1],
        ],
    )
    def test_a_check_that_fails_leaves_the_argument_alone(self, update, target):
        x = np.arange(5.0)
        with pytest.raises((IndexError, ValueError), match=r"\(at test_updates.py:\d+\)"):
            lf.jit(update)(x, np.array([0, 1, 99, 2]))
        assert_array_equal(x, np.arange(5.0))

    def test_a_wrong_out_leaves_it_alone(self):
        f, x = lf.jit(lambda x: operator.iadd(x, 1) * 2), np.zeros(3)
        for _ in range(3):
            f(x, out=np.zeros(3))
        with pytest.raises(ValueError, match="shape"):
            f(x, out=np.zeros(4))
        assert x.tolist() == [3] * 3

    @pytest.mark.parametrize("name", ["shape", "dtype", "strides", "real", "label"])
    def test_setting_an_attribute(self, name):
        with pytest.raises(AttributeError, match=f"{name}' of a traced array cannot be set"):
            lf.jit(lambda x: setattr(x, name, 3))(GRID)


@pytest.mark.parametrize(
    "text",
    [
        "x += 1",
        "x[x > 9] = 0",
        "x[1:, ::2] *= 2",
        "x[0, 0] = 1; x[2] += 1",
        "np.multiply(x, x, out=x)",
        "x.reshape(-1)[::2] = 0",
        "np.add.at(x, np.array([0, 0]), 1)",
    ],
)
def test_no_temporary_is_as_large_as_the_argument(text):
    code = lf.jit(statement(text)).lower(GRID).ir("vector")
    assert [line for line in code.splitlines() if "memref.alloc(" in line and "?x?" in line] == []


def test_arrays_on_a_device_are_updated_where_they_are(simulator):
    table, add = GRID.copy(), lf.jit(operator.iadd)
    first = OnDevice(table[::-1, 0])
    assert add(first, OnDevice(table[:, 1])) is first
    assert_array_equal(table, np.c_[GRID[:, 0] + GRID[::-1, 1], GRID[:, 1:]])
    with pytest.raises(ValueError, match="must not overlap"):
        add(OnDevice(table[1:]), OnDevice(table[:-1]))
    with pytest.raises(IndexError):
        lf.jit(lambda x, i: np.add.at(x, i, 1))(OnDevice(table[1:, 1]), np.array([0, 9]))
    assert_array_equal(table[:, 1:], GRID[:, 1:])


def test_two_arguments_have_one_id():
    f, x = lambda a, b: a * (id(a) == id(b)), GRID.copy()
    twice(lambda jit: [g(x, y) for g in [jit(f)] for y in [GRID] * 3 + [x, GRID]])


def test_whether_two_arguments_are_one():
    def scenario(jit):
        f = jit(lambda x, y: x * 2 if x is y else x)
        return [f(GRID, y) for y in [-GRID] * 3 + [GRID] * 3 + [GRID[:], -GRID]]

    twice(scenario)


def program(x, counts, doubles):
    x[x > 9] = 0
    np.add.at(counts, x[0].astype(int), 1)
    return x, counts.sum() * (2 if doubles is True else 1)


class TestExport:
    SAMPLE = DATA / "exported_v2.lf"

    def check(self, loaded):
        for layout in ("C", "C", "C", "Fortran", "unaligned"):
            for doubles in (True, False):
                ours, theirs = ([LAYOUTS[layout](), np.zeros(10, int), doubles] for _ in range(2))
                got = loaded(*ours)
                assert got[0] is ours[0]
                assert_alike((got, ours), (program(*theirs), theirs))
        with pytest.raises(ValueError, match=r"updates counts, so .*read-only"):
            loaded(GRID.copy(), np.broadcast_to(0, 10), True)

    @pytest.mark.costly
    def test_updates_reach_the_caller(self, tmp_path):
        lf.jit(program).export(tmp_path / "f", GRID.copy(), np.zeros(10, int), True)
        self.check(pickle.loads(pickle.dumps(lf.load(tmp_path / "f"))))

    def test_a_reshape_that_is_updated_needs_c_order(self, tmp_path):
        lf.jit(statement("x.reshape(-1)[0] = 9")).export(tmp_path / "f", GRID.copy())
        loaded, x = lf.load(tmp_path / "f"), GRID.copy()
        loaded(x)
        assert x[0, 0] == 9
        with pytest.raises(ValueError, match="x must be in C order"):
            loaded(np.asfortranarray(GRID))

    def test_each_value_of_a_flag_has_its_demands(self, tmp_path):
        def f(x, clears):
            if clears:
                x.reshape(-1)[0] = 9

        lf.jit(f).export(tmp_path / "f", GRID.copy(), False)
        with pytest.raises(ValueError, match="x must be in C order"):
            lf.load(tmp_path / "f")(np.asfortranarray(GRID), True)

    def test_a_scalar_stands_for_a_0_d_array_only_if_that_changes_nothing(self, tmp_path):
        lf.jit(statement("a = x + 1")).export(tmp_path / "f", np.float32(1))
        assert lf.load(tmp_path / "f")(np.array(2, "f4")) == [3]
        lf.jit(statement("x += 1; a = x")).export(tmp_path / "g", np.float32(1))
        assert lf.load(tmp_path / "g")(np.float32(2)) == [3]
        with pytest.raises(TypeError, match=r"x must be a scalar, .* got ndarray"):
            lf.load(tmp_path / "g")(np.array(2, "f4"))

    def test_the_sample_of_version_2(self, target):
        self.check(lf.load(self.SAMPLE))

    def test_what_a_file_could_not_do_is_refused(self, tmp_path):
        total = np.zeros(6)
        for function, example, message in [
            (lambda x: operator.iadd(total, x), GRID[0], "into total, of which"),
            (lambda x: total.fill(1), GRID[0], "cannot update total, of which"),
            (lambda row: row.update(y=row["x"]), {"x": GRID}, r"row = row\.copy\(\)"),
            (lambda flags: 1, [True] * 5, "4 bools"),
        ]:
            with pytest.raises((TypeError, ValueError), match=message):
                lf.jit(function).export(tmp_path / "f", example)
        assert not total.any()


def test_an_update_in_ir(target):
    text = """func.func @main(%x: tensor<?xf64>, %y: tensor<?xf64>)
        -> (tensor<?xf64> {linfuse.updates = 0}) { return %y : tensor<?xf64> }"""
    compiled, x = lf.compile(text), np.zeros(8)
    for _ in range(3):
        assert compiled(x[::2], np.arange(4.0)) == ()
    assert x.tolist() == [0, 0, 1, 0, 2, 0, 3, 0]
    with pytest.raises(ValueError, match="must keep the size 8 of axis 0, got 9"):
        compiled(x, np.ones(9))
    with pytest.raises(ValueError, match=r"linfuse\.updates must be the number"):
        lf.compile(text.replace("= 0", "= 2"))


@pytest.mark.parametrize(
    "step",
    [
        lambda total, u, i: total + np.cumsum(u * i),
        lambda total, u, i: np.maximum(total, np.roll(u, i + 1)),
        lambda total, u, i: total + np.exp(u * i) / np.exp(u * i).sum(),
        lambda total, u, i: np.append(total[:50], np.cumsum(u * i)[::9000] * 2),
    ],
)
@pytest.mark.costly
def test_fusion_does_not_multiply_memory(step):
    def f(u):
        total = u
        for i in range(10):
            total = step(total, u, i)
        return total

    u, jitted = np.linspace(0, 1, 500_000), lf.jit(f)
    np.testing.assert_allclose(jitted(u), f(u))
    tracemalloc.start()
    try:
        jitted(u)
        assert tracemalloc.get_traced_memory()[1] < 5.5 * u.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", ["Fortran", "strided"])
def test_the_dispatcher_updates_any_layout_whose_elements_lie_apart(layout):
    f, x = lf.jit(statement("x += 1")), LAYOUTS[layout]()
    for _ in range(3):
        f(x)
    hits = f._cache.dispatcher.hits
    f(x)
    assert f._cache.dispatcher.hits == hits + 1
    assert_array_equal(x, LAYOUTS[layout]() + 4)
    middle = np.zeros(1000)[500:]
    for shape, strides in [((7, 7), x.strides), (x.shape, (x.strides[0], 0))]:
        with pytest.raises(ValueError, match="its own memory for each element"):
            f(np.lib.stride_tricks.as_strided(middle, shape, strides))


@pytest.mark.parametrize(
    "made", ["np.where(s, s, 0)", "np.roll(s, 1)", "np.tile(s, ())", "s.T", "s.reshape(())", "+s"]
)
def test_a_0d_array_is_updated_in_place_and_a_scalar_is_not(made):
    agrees(statement(f"s = x[1, 1]; a = b = {made}; a += 1"), GRID, calls=1)


@pytest.mark.parametrize(
    "update",
    ["np.maximum(x, e, out=x)", "x += e", "x[:] = e", "x[1:] += e", "np.add.at(x, [0], e)"],
)
@pytest.mark.sampled
def test_a_slice_of_an_array_that_an_update_shows_to_be_empty(update, target):
    text = f"e = np.zeros((1, 0)); {update}; a = x.T[..., 0]; b = x[1]; x[1:] += x[:-1]"
    agrees(statement(text), np.ones((3, 0)))


@pytest.mark.parametrize("update", ["x += e", "x[:] = e + x", "x = x.copy(); x -= e"])
@pytest.mark.parametrize("end", ["x[:, 4:5] = 7", "a = x[:, 4:] * 2", "x[1:, 2:][:, 2:] += 1"])
@pytest.mark.sampled
def test_a_slice_at_the_end_of_an_axis_whose_size_an_update_shows(update, end, target):
    text = f"e = np.arange(4.0); {update}; {end}; x[:, 1:] = x[:, :-1]"
    agrees(statement(text), np.ones((3, 4)))


def test_a_position_past_a_size_that_the_data_decide_and_an_update_shows():
    with pytest.raises(IndexError, match="out of range"):
        lf.jit(statement("a = x[x > 0]; a += np.arange(2.0); a[3] = 1"))(np.ones(2))


def test_an_empty_update_still_checks_its_subscripts():
    with pytest.raises(IndexError, match="out of range"):
        lf.jit(statement("x[IDS] = np.zeros((1, 0))"))(np.ones((3, 0)))


def test_a_static_argument_would_miss_an_update():
    @lf.jit(static_argnames="limits")
    def f(x, limits):
        x += 1
        return x * limits[0][0]

    x = np.ones(3)
    for _ in range(3):
        assert f(x.copy(), [x.copy()]).tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="updates x, which shares memory with the static argument"):
        f(x, [x])
    assert x.tolist() == [1, 1, 1]
