"""How much memory a fit and a transform take, each measured in a process of its own."""

import subprocess
import sys
import textwrap

import pytest
from processes import linux_only

pytestmark = [pytest.mark.large, linux_only]

PARQUET_ROWS, TABLE_ROWS = 100_000_000, 10_000_000

PRELUDE = """
import numpy as np, pyarrow as pa
from linfuse.sklearn import Bins, Categories, Cross, Hashed, TableEncoder

ENTRIES = {
    "price": Bins(8),
    "floor": Categories(),
    "city": Categories(max_size=5),
    "user": Hashed(4),
    "both": Cross(["city", "price"], 4),
    "score": "passthrough",
}

def table_of(rows, seed=0):
    rng, words = np.random.default_rng(seed), pa.array([f"the word {k}" for k in range(50_000)])
    def numbers(limit):
        return pa.array(rng.integers(0, limit, rows), mask=rng.random(rows) < 0.1)
    return pa.table({
        "price": rng.random(rows),
        "floor": numbers(5),
        "city": words.take(numbers(1000)),
        "user": words.take(numbers(len(words))),
        "score": numbers(100),
    })

def status(field):
    with open("/proc/self/status") as file:
        return next(int(line.split()[1]) * 1024 for line in file if line.startswith(field))
"""


def numbers_from(script):
    """What it prints. `run_python` would not wait long enough."""
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stderr
    return list(map(int, done.stdout.split()))


def test_parquet_is_fitted_and_encoded_in_under_a_gigabyte(tmp_path):
    numbers_from(f"""
        import pyarrow.parquet
        for k in range(10):
            part, path = table_of(1_000_000, k), f"{tmp_path}/{{k}}.parquet"
            with pa.parquet.ParquetWriter(path, part.schema) as writer:
                for _ in range({PARQUET_ROWS} // 10_000_000):
                    writer.write_table(part)
    """)
    rows, peak = numbers_from(f"""
        import pyarrow.dataset
        batches = TableEncoder(ENTRIES).fit_transform(pa.dataset.dataset("{tmp_path}"))
        print(sum(map(len, batches)), status("VmHWM"))
    """)
    assert rows == PARQUET_ROWS
    assert peak < 10**9


FORMS = {
    "chunks": "whole",
    "polars": "polars.from_arrow(whole, rechunk=False)",
    "objects": "whole.to_pandas().astype({'city': object, 'user': object})",
}


@pytest.mark.parametrize(
    ("form", "encode", "output"),
    [
        *(("chunks", encode, "default") for encode in ("ordinal", "onehot", "onehot-dense")),
        ("chunks", "ordinal", "pandas"),
        ("polars", "ordinal", "polars"),
        ("objects", "ordinal", "default"),
    ],
)
def test_a_transform_takes_little_more_than_its_result(form, encode, output):
    rise, size = numbers_from(f"""
        import ctypes, gc, polars
        whole = pa.Table.from_batches(table_of({TABLE_ROWS}).to_batches(99_999))
        table = {FORMS[form]}
        encoder = TableEncoder(ENTRIES, "{encode}").set_output(transform="{output}")
        encoder.fit_transform(table[:1000])

        # Memory that an allocator has kept would hide a temporary.
        gc.collect()
        pa.default_memory_pool().release_unused()
        ctypes.CDLL(None).malloc_trim(0)
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")  # Resets this process's peak.
        before = status("VmRSS")
        result = encoder.transform(table)
        print(status("VmHWM") - before)
        parts = (result.data, result.indices, result.indptr) if {encode == "onehot"} else [result]
        print(sum(np.asarray(part).nbytes for part in parts))
    """)
    assert 0.8 * size < rise <= 1.2 * size
