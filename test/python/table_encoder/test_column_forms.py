"""One column, fitted in one form and served in another, against the plain reference."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import table_reference as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from table_forms import EDGES, FORMS, rows_of
from time_samples import instants

from linfuse.sklearn import Bins, Categories, Hashed, TableEncoder

OTHERS = {
    "number": st.integers(-300, 300) | st.floats(allow_nan=False),
    "text": st.text(max_size=40),
}
LIMITS = st.builds(Categories, min_count=st.integers(1, 2), max_size=st.none() | st.integers(1, 7))

each_form = pytest.mark.parametrize("name", FORMS)
pytestmark = pytest.mark.sampled(one_in=13)


def draw_values(data, form, favourites=(), allowed=lambda _: True):
    """Few enough distinct ones that search trees have one size, which is compiled once."""
    others = data.draw(st.lists(OTHERS.get(form.kind, st.integers(-(2**62), 2**62)), max_size=3))
    pool = [x for x in [*EDGES[form.kind], *others, None] if form.holds(x) and allowed(x)]
    random = data.draw(st.randoms(use_true_random=True))
    pool = random.sample(pool, min(len(pool), 7)) if not favourites else pool
    pool += [x for x in favourites if form.holds(x) and allowed(x)]
    return pool if favourites else random.choices(pool, k=random.randint(1, 40))


def draw_pair(data, name):
    """Two forms, each with its values. The served ones are all that are at an edge."""
    served = FORMS[name]
    fitted = FORMS[
        data.draw(st.sampled_from([k for k, x in FORMS.items() if x.kind == served.kind]))
    ]
    known = draw_values(data, fitted)
    return fitted, known, served, draw_values(data, served, known)


def comparable(values, form, other):
    """Beside a decimal, a float stands for what it prints as."""
    if other.type != "decimal" or not form.type.startswith("float"):
        return values
    kind = np.float64 if form.type == "float64" else np.float32
    return [None if x is None else Decimal(str(kind(x))) for x in values]


def check(encoder, form, values, wanted):
    assert encoder.transform(table := form.of(values))[:, 0].tolist() == wanted
    if form.table is rows_of:
        assert [encoder.transform_row(row)[0] for row in table] == wanted


@each_form
@settings(max_examples=4)
@given(data=st.data(), entry=LIMITS)
def test_categories(name, data, entry):
    fitted, known, served, values = draw_pair(data, name)
    encoder = TableEncoder({"x": entry}).fit(fitted.of(known))
    kept = comparable(reference.vocabulary(known, entry), fitted, served)
    check(
        encoder, served, values, reference.category_codes(comparable(values, served, fitted), kept)
    )


@pytest.mark.parametrize("name", [name for name, form in FORMS.items() if form.kind != "text"])
@settings(max_examples=4)
@given(data=st.data(), n_bins=st.integers(1, 8))
def test_quantile_bins(name, data, n_bins):
    fitted, known, served, values = draw_pair(data, name)
    encoder = TableEncoder({"x": Bins(n_bins)}).fit(fitted.of(known))
    boundaries = comparable(reference.quantiles(known, n_bins), fitted, served)
    wanted = reference.bin_codes(comparable(values, served, fitted), boundaries, n_bins)
    check(encoder, served, values, wanted)


@pytest.mark.parametrize("name", [k for k, x in FORMS.items() if x.kind in ("number", "text")])
@settings(max_examples=3)
@given(data=st.data(), size=st.sampled_from([1, 7, 2**18, 2**31 - 2]))
def test_hashes(name, data, size):
    form = FORMS[name]
    values = draw_values(data, form, [None], reference.can_be_hashed)
    encoder = TableEncoder({"x": Hashed(size)}).fit(form.of(values))
    check(encoder, form, values, reference.hash_codes(values, size))


@pytest.mark.parametrize("name", [name for name, form in FORMS.items() if form.kind == "number"])
def test_passthrough(name):
    form = FORMS[name]
    values = [x for x in [*EDGES["number"], None] if form.holds(x)]
    values = [x for x in values if not isinstance(x, int) or float(x) == x]
    got = TableEncoder({"x": "passthrough"}).fit_transform(form.of(values))
    reference.assert_encoded(got, np.c_[[np.nan if x is None else float(x) for x in values]])


@pytest.mark.parametrize("name", [name for name, form in FORMS.items() if form.kind == "number"])
def test_given_edges(name):
    form, edges = FORMS[name], [-math.inf, -(2.0**63), 0, 0.5, 2**53, 2.0**63, 1e300]
    values = [x for x in [*EDGES["number"], None] if form.holds(x)]
    encoder = TableEncoder({"x": Bins(edges=edges)}).fit({"x": [None]})
    check(encoder, form, values, reference.bin_codes(values, edges, len(edges) + 1))


@pytest.mark.parametrize(
    "name",
    [
        *("arrow int64 chunked", "numpy uint64", "numpy float32", "polars float64"),
        *("arrow decimal", "pandas zoned M8[us]", "polars M8[D]", "numpy m8[s]"),
    ],
)
@settings(max_examples=8)
@given(data=st.data(), n_bins=st.integers(1, 8))
def test_uniform_bins(name, data, n_bins):
    form = FORMS[name]
    values = draw_values(data, form)
    encoder = TableEncoder({"x": Bins(n_bins, strategy="uniform")}).fit(form.of(values))
    finite = [Fraction(x) for x in reference.present(values) if abs(x) != math.inf]
    found = encoder.boundaries_["x"]
    if not finite:
        assert (found != found).all()
        return
    is_time = form.kind != "number"
    boundaries = [x // 10**9 for x in instants(found)] if is_time else found.tolist()
    tick = instants(np.ones(1, found.dtype))[0] // 10**9 if is_time else found.dtype.kind in "iu"
    for k, boundary in enumerate(boundaries, 1):
        exact = min(finite) + (max(finite) - min(finite)) * k / n_bins
        assert abs(Fraction(boundary) - exact) <= (tick or abs(exact) / 2**23 + 1e-44)
    check(encoder, form, values, reference.bin_codes(values, boundaries, n_bins))


@pytest.mark.parametrize("name", [name for name, form in FORMS.items() if form.holds(None)])
def test_a_column_of_only_nulls_is_missing_in_every_kind(name):
    known = {"text": ["a"], "number": [1], "time": np.ones(1, "M8[s]"), "passed": [1.0]}
    entries = {"text": Categories(), "number": Hashed(5), "time": Bins(2), "passed": "passthrough"}
    form = FORMS[name]
    nulls = form.table(dict.fromkeys(known, form.column([None] * 5)))
    got = TableEncoder(entries).fit(known).transform(nulls)
    reference.assert_encoded(got, np.array([[2, 5, 2, np.nan]] * 5))


@each_form
def test_a_fit_on_only_nulls_serves_any_kind(name):
    form = FORMS[name]
    values = [x for x in EDGES[form.kind] if form.holds(x)]
    encoder = TableEncoder({"x": Categories()}).fit({"x": [None]})
    check(encoder, form, values, [0] * len(values))
