"""The one table of structs and kinds, which the runtime's `.mlir` files and its Python share."""

import os
import re

import pytest
from paths import ROOT
from processes import run_python

from linfuse.passes.cpu import bind_runtime
from linfuse.passes.gpu import simulate_kernels
from linfuse.runtime import layouts
from linfuse.runtime.layouts import Access, State


def test_names_become_numbers():
    text = layouts.expand("$array.sizes $sizeof.temporary $Node.EQUAL:")
    assert "!temporary = !llvm.struct<(ptr, ptr, ptr)>\n" in text
    assert text.endswith("\n2 24 1:")


@pytest.mark.parametrize(
    "name", ["$call.result", "$cal.results", "$Node.ARAY", "$call", "$sizeof.array", "$re.sub", "$"]
)
def test_a_misspelt_name_in_mlir(name):
    with pytest.raises(NameError, match=re.escape(name)):
        layouts.expand(f"llvm.getelementptr %call[0, {name}]")


@pytest.mark.parametrize("names", ["kind type a", "kind type a c", "kind type a b c"])
def test_a_misspelt_or_missing_name_in_python(names):
    with pytest.raises(TypeError, match="the fields are kind, type, a, b"):
        layouts.NODE.words(**dict.fromkeys(names.split(), 0))


def test_no_file_numbers_a_field_or_a_case_itself():
    paths = list((ROOT / "runtime").rglob("*.mlir"))
    assert len(paths) >= 10
    for path in paths:
        for line in path.read_text().splitlines():
            assert not re.search(r"getelementptr %\w+\[\S+, \d|\b\d+: \^", line), (path, line)
            if field := re.search(r"(?:\[\S+, |value .*\[)(\S+)\].* !(\w+)$", line):
                assert field[1].startswith(f"${field[2]}."), (path, line)


def test_what_compiled_functions_rely_on():
    """Passes import no runtime, so they have numbers of their own. Stored code has the array's."""
    head = {"data": "ptr", "rank": "i32", "sizes": "ptr", "strides": "ptr"}
    assert list(layouts.ARRAY.fields.items())[:4] == list(head.items())
    assert [getattr(bind_runtime, f"_{name.upper()}") for name in head] == [0, 1, 2, 3]
    own = simulate_kernels
    assert (State.EXITED, State.AT_BARRIER, State.AT_SHUFFLE) == (
        own._EXITED,
        own._BARRIER,
        own._SHUFFLE,
    )
    assert (Access.READ, Access.WRITE, Access.ATOMIC) == (own._READ, own._WRITE, own._ATOMIC)


@pytest.mark.costly
def test_fields_can_be_moved_in_the_table_only():
    source = """
        from linfuse.runtime import layouts

        for name, struct in layouts.STRUCTS.items():
            if name not in ("array", "dtype"):  # NumPy's.
                fields = list(struct.fields.items())
                struct.__init__(**dict(fields[2:] + fields[:2]))

        @lf.jit
        def f(x, y, edges, k):
            y += k
            return lf.bucketize(lf.sort(x), edges) + x.shape[0] // 2

        g = lf.jit(lambda x: -x)
        for n in (4, 6, 8, 10, 400_000):
            x, y = np.arange(n)[::-1].copy(), np.zeros((3, 4))[:, ::2]
            assert (f(x, y, np.arange(2), 1.5)[2:] == 2 + n // 2).all() and (y == 1.5).all()
            assert g(x, out=x) is x and x[0] == 1 - n
        try:
            f(x, y, -np.arange(2), 1.5)
        except ValueError as error:
            print(f._dispatcher.hits, g._dispatcher.hits, "sorted" in str(error))
    """
    hits, out_hits, is_explained = run_python(
        source, LINFUSE_CACHE_DIR=os.devnull, LINFUSE_NUM_THREADS="3"
    ).split()
    assert int(hits) >= 3 and int(out_hits) >= 3 and is_explained == "True"
