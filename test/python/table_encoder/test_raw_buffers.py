"""The kernels read Arrow's buffers by address: collisions, damaged arrays and the ends of pages."""

import gc
import itertools
import types

import numpy as np
import pyarrow as pa
import pytest
import table_reference as reference
from fuzz.guards import guarded
from table_forms import EDGES

from linfuse._tables import counting, encoding
from linfuse._tables.data.tables import of_matrix
from linfuse._tables.data.values import read
from linfuse._tables.kernels import hash_tables
from linfuse.sklearn import Bins, Categories, Hashed, TableEncoder

TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view()
LONG = "a string of more than thirty-two bytes"


def encoded(entry, fitted, served):
    encoder = TableEncoder({"x": entry}).fit(pa.table({"x": fitted}))
    return encoder.transform(pa.table({"x": served}))[:, 0].tolist()


@pytest.mark.parametrize("type", TEXT_TYPES, ids=str)
def test_collisions_merge_no_categories(type, monkeypatch):
    """The hashes multiply words, each with a seed. With seeds of 0, a word of NULs gives 0."""
    monkeypatch.setattr(hash_tables, "os", types.SimpleNamespace(urandom=bytes))
    nuls = "\0" * 8
    short = [f"{nuls[:4]}{k:04}{nuls * 2}{'a' * tail}" for k in range(40) for tail in (0, 7)]
    long = [f"{k:032}{nuls}the same" for k in range(40)]
    values = [*short, *long, *EDGES["text"]]
    known = sorted(set(values[::2]))
    wanted = reference.category_codes(values, known)
    fitted = pa.array([*known, *known, *values], type)
    assert encoded(Categories(min_count=3), fitted, pa.array(values, type)) == wanted

    [run] = runs = counting.runs_of(pa.chunked_array([pa.array(long, type)]))
    heads = counting.tallied(runs, 1)._heads.ravel()
    first = -heads.ctypes.data % hash_tables.HEAD + hash_tables.HEAD
    assert (
        len(
            {
                bytes(heads[first + k * hash_tables.HEAD :][: hash_tables.HEAD])
                for k in range(run.rows)
            }
        )
        == 1
    )


def by_offsets(offsets, type):
    """pyarrow checks the first and the last offset, so they change after it has looked."""
    own = np.zeros(len(offsets), "int32" if type == pa.string() else "int64")
    array = pa.Array.from_buffers(type, len(own) - 1, [None, *map(pa.py_buffer, (own, b"abcdef"))])
    own[:] = offsets
    return array


def by_view(length, number, offset, buffers=(LONG.encode(),)):  # noqa: B008
    views = np.array([[1, ord("a"), 0, 0], [length, 0, number, offset]], "int32")
    return pa.Array.from_buffers(pa.string_view(), 2, [None, *map(pa.py_buffer, (views, *buffers))])


def by_indices(indices, entries, type="int32"):
    return pa.DictionaryArray.from_arrays(pa.array(indices, type), entries, safe=False)


def damaged_texts():
    """In each, the second row is the first that is damaged."""
    for type in TEXT_TYPES[:2]:
        for last in (7, 2**31 - 1, 0, -(2**31)):
            yield f"{type} to {last}", lambda t=type, last=last: by_offsets([0, 1, last, 6], t)
    yield "huge offset", lambda: by_offsets([0, 1, 2**62, 6], pa.large_string())
    views = [(39, 0, 0), (13, 0, 26), (13, 1, 0), (13, -1, 0), (13, 0, -9), (13, 0, 2**31 - 1)]
    for view in [*views, (-1, 0, 0), (2**31 - 1, 0, 0), (13, 0, 0, ())]:
        yield f"view {view}", lambda view=view: by_view(*view)


DAMAGED = dict(damaged_texts())
for _name, _make in list(DAMAGED.items()):
    DAMAGED[f"dictionary of {_name}"] = lambda make=_make: by_indices([0, 1, 0, 0], make())
    DAMAGED[f"long dictionary of {_name}"] = lambda make=_make: by_indices([1], make())
for _index in (2, -1, 2**40, -(2**63)):
    for _type in TEXT_TYPES:
        DAMAGED[f"index {_index} in {_type}"] = lambda k=_index, t=_type: by_indices(
            [0, k], pa.array(["a", "b"], t), "int64"
        )
DAMAGED["index in a long dictionary"] = lambda: by_indices([3], pa.array(["a", "b"]))
DAMAGED["index in an empty dictionary"] = lambda: by_indices([0], pa.array([], pa.string()))


@pytest.mark.parametrize("name", DAMAGED)
def test_damaged_text_is_an_error(name):
    table = pa.table({"x": DAMAGED[name]()})
    with pytest.raises(ValueError, match=r"column 'x' .* damaged"):
        TableEncoder({"x": Categories()}).fit(table)
    for entry in (Categories(), Hashed(9)):
        for encode in ("ordinal", "onehot", "onehot-dense"):
            encoder = TableEncoder({"x": entry}, encode).fit({"x": ["a"]})
            with pytest.raises(ValueError, match=r"column 'x' .* damaged"):
                encoder.transform(table)


@pytest.mark.parametrize("entry", [Bins(2), Categories(), Hashed(9), "passthrough"], ids=str)
@pytest.mark.parametrize("indices", [[0, 2], [0, -1], [9]], ids=str)
@pytest.mark.parametrize("entries", [[5, 6], [False, True]], ids=str)
def test_a_damaged_dictionary_of_numbers_is_an_error(entry, indices, entries):
    table, encoder = pa.table({"x": by_indices(indices, entries)}), TableEncoder({"x": entry})
    for call in (encoder.fit({"x": [5]}).transform, encoder.fit):
        with pytest.raises(ValueError, match=r"column 'x' .* damaged"):
            call(table)


def test_an_entry_that_no_row_uses_is_no_error():
    assert encoded(Categories(), *[by_indices([0, 0, 0], by_view(99, 0, 0))] * 2) == [0, 0, 0]
    assert encoded(Hashed(1), [1], by_indices([1, None, 1], [0.5, 2.0])) == [0, 1, 0]


def test_a_vocabulary_must_be_utf8():
    with pytest.raises(ValueError, match="column 'x' has text that is not valid UTF-8"):
        TableEncoder().fit(pa.table({"x": pa.array([b"\xff"]).view(pa.string())}))


def at_a_page(array, at_end):
    def moved(buffer):
        if buffer is None or not buffer.size:
            return buffer
        return pa.py_buffer(guarded(np.frombuffer(buffer, np.uint8), at_end))

    return pa.Array.from_buffers(array.type, len(array), list(map(moved, array.buffers())))


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("type", TEXT_TYPES, ids=str)
def test_text_at_a_guard_page(type, at_end, cpu):
    for length in [*range(36), 47, 48, 49, 64]:
        values = ["b" * length, None, *["c" * 14] * (length % 19), "a" * length]
        array = at_a_page(pa.array(values, type), at_end)
        known = reference.vocabulary(values, Categories())
        assert encoded(Categories(), array, array) == reference.category_codes(values, known)
        assert encoded(Hashed(99), array, array) == reference.hash_codes(values, 99)


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("dtype", ["int8", "float64"])
def test_numbers_at_a_guard_page(dtype, at_end, cpu):
    entries = {"a": Categories(), "b": Bins(edges=[1, 2]), "c": Hashed(5), "d": "passthrough"}
    for rows in [*range(1, 20), 31, 32, 33, 64, 65]:
        values = [None if k % 5 == 4 else k % 3 for k in range(rows)]
        lists, array = dict.fromkeys(entries, values), at_a_page(pa.array(values, dtype), at_end)
        got = TableEncoder(entries).fit_transform(pa.table(dict.fromkeys(entries, array)))
        reference.assert_encoded(got, reference.encoded(entries, lists, lists))


def test_an_encoder_keeps_nothing_of_the_fitted_buffers():
    content = bytearray(f"a{LONG}".encode())
    offsets = np.array([0, 1, len(content)], "int32")
    texts = pa.StringArray.from_buffers(2, pa.py_buffer(offsets), pa.py_buffer(content))
    numbers = np.array([1, 2])
    encoder = TableEncoder({"x": Categories(), "y": Categories(), "z": Bins(2)})
    encoder.fit({"x": texts, "y": numbers, "z": numbers})
    content[:], numbers[:] = b"z" * len(content), 9
    gc.collect()
    encoder.partial_fit(served := {"x": [LONG, "a"], "y": [2, 1], "z": [2, 1]})
    assert encoder.transform(served).tolist() == [[1, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("encode", ["ordinal", "onehot-dense"])
def test_a_result_at_a_guard_page(encode, order, rng, cpu):
    for count, rows, at_end in itertools.product([1, 3, 5, 9], [1, 3, 7, 9, 17], [True, False]):
        x, entries = rng.integers(0, 2, (rows, count)), dict.fromkeys(range(count), Bins(edges=[1]))
        encoder = TableEncoder(entries, encode).fit(x)
        wanted = encoder.transform(x)
        out = guarded(np.full(wanted.shape, 9, wanted.dtype, order), at_end, writable=True)
        encoder._encoders()[0].dense(of_matrix(x), order, out)
        reference.assert_encoded(out, wanted)


@pytest.mark.parametrize("entry", [Categories(), Hashed(99), Bins(edges=[1.5]), "passthrough"])
def test_any_byte_but_zero_is_true(entry):
    odd = np.uint8([0, 1, 2, 255]).view(bool)
    got = TableEncoder({"x": entry}).fit_transform({"x": odd})
    assert got.tolist() == TableEncoder({"x": entry}).fit_transform({"x": odd.tolist()}).tolist()


@pytest.mark.parametrize("entries", [pa.array([], pa.string()), pa.array([1.5])])
def test_chunks_of_nulls_do_not_each_take_a_pass_over_the_column(entries, monkeypatch):
    blank = pa.DictionaryArray.from_arrays(pa.nulls(1, pa.int8()), entries)
    encoder, seen = TableEncoder({"x": Categories()}).fit({"x": ["a"]}), []
    kind_in = encoding.kind_in
    monkeypatch.setattr(encoding, "kind_in", lambda x: seen.append(len(x)) or kind_in(x))
    assert encoder.transform({"x": pa.chunked_array([blank] * 50)}).tolist() == [[2]] * 50
    assert sum(seen) <= 100


def test_a_dictionary_with_a_null_entry_is_not_decoded():
    """Its rows hold 4 GB of text, which is more than one array of strings can."""
    column = pa.DictionaryArray.from_arrays(np.zeros(4096, "i1"), ["x" * 2**20, None])
    assert not TableEncoder({"x": Categories()}).fit_transform({"x": column}).any()


@pytest.mark.parametrize("count", [1, 14, 15, 40])
def test_views_into_any_number_of_buffers(count):
    texts = [f"the text in buffer {k:02}" for k in range(count)]
    views = np.array([[21, 0, k, 0] for k in [*range(count)] * 20], "int32")
    buffers = [None, pa.py_buffer(views), *(pa.py_buffer(x.encode() + bytes(40)) for x in texts)]
    column = pa.Array.from_buffers(pa.string_view(), len(views), buffers)
    assert encoded(Categories(), column, column) == [*range(count)] * 20
    views[-9, 2] = count
    with pytest.raises(ValueError, match="damaged"):
        encoded(Categories(), pa.array(texts), column)


@pytest.mark.parametrize("dtype", ["f4", "u8", "M8[us]", "m8[s]"])
def test_plain_arrays_are_not_taken_for_copies(dtype):
    assert not read(np.zeros(6, dtype)[::2])[1]
    assert read(np.zeros(6, np.dtype(dtype).newbyteorder()))[1]
