"""What the tests of exported files share. Run it to write a sample of a new version's format."""

import collections
import io
import sys

import numpy as np
from paths import DATA

import linfuse as lf
from linfuse._exporting import container

SAMPLE = DATA / "exported_v1.lf"
"""Written once, on Linux on x86-64. It must never be written again."""

EDGES = np.array([1, 2, 4], "float32")
TABLE = (np.arange(8200) * 3 % 251).astype("float64")  # Too large to be a constant in the IR.
Encoded = collections.namedtuple("Encoded", "hot row")


def encode(batch, scale=0.5, *, depth):
    hot = lf.one_hot(lf.bucketize(batch["x"] * scale, EDGES), depth)
    return Encoded(hot, {"looked_up": lf.take(TABLE, batch["ids"]) + batch["x"], 0: None})


def batch_of(size):
    return {"x": np.linspace(0, 10, size, dtype="float32"), "ids": np.arange(size) * 7}


def assert_encodes(function, size, *scale):
    batch = batch_of(size)
    got = function(batch, *scale, depth=4)
    buckets = np.searchsorted(EDGES, batch["x"] * (scale or [0.5])[0])
    assert (type(got).__name__, got._fields) == ("Encoded", Encoded._fields)
    assert list(got.row) == ["looked_up", 0] and got.row[0] is None
    np.testing.assert_array_equal(got.hot, np.eye(4, dtype="float32")[buckets], strict=True)
    wanted = TABLE[batch["ids"]] + batch["x"]
    np.testing.assert_array_equal(got.row["looked_up"], wanted, strict=True)


def export_encoder(path):
    lf.jit(encode, static_argnames="depth").export(path, batch_of(5), 2.0, depth=4)


def packed(description, blocks):
    stream = io.BytesIO()
    container.write(stream, description, blocks)
    return stream.getvalue()


def rewritten(source, target, change):
    """A copy with a right checksum, whose description and blocks `change` has edited."""
    description, blocks = container.unpack(source.read_bytes())
    change(description, blocks := list(map(bytes, blocks)))
    target.write_bytes(packed(description, blocks))
    return target


if __name__ == "__main__":
    export_encoder(sys.argv[1])
