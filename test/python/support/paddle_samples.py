"""The models in paddle_models/, and what Paddle made of their sample inputs."""

import numpy as np
from paths import DATA

MODELS = DATA / "paddle_models"
NAMES = sorted(path.relative_to(MODELS).as_posix()[:-4] for path in MODELS.rglob("*.npz"))


def sample(name, rows):
    """Paddle's inputs by name, and its outputs."""
    with np.load(MODELS / f"{name}.npz") as records:
        record = records[str(rows)]
    inputs = {key: record[key].copy() for key in record.dtype.names if not key.isdigit()}
    return inputs, [record[key] for key in record.dtype.names if key.isdigit()]


def assert_like_paddle(got, wanted):
    got = got if len(wanted) > 1 else [got]
    for number, (x, y) in enumerate(zip(got, wanted, strict=True)):
        # A few roundings of terms near 1, which may cancel. Integers come out exact.
        bound = 16 * np.finfo(y.dtype).eps if y.dtype in ("float32", "float64") else 0
        np.testing.assert_allclose(x, y, bound, bound, err_msg=f"output {number}", strict=True)
