"""Writes encoder.o and encoder.h, for main.c to use. README.md has the commands."""

from typing import Any

import numpy as np

import linfuse as lf

EDGES = np.array([18, 35, 65], np.float32)


@lf.jit
def encode(ages: Any) -> dict[str, Any]:
    buckets = lf.bucketize(ages, EDGES, right=True)
    return {"buckets": buckets, "hot": lf.one_hot(buckets, len(EDGES) + 1)}


if __name__ == "__main__":
    encode.build("encoder.o", np.zeros(100, np.float32))
