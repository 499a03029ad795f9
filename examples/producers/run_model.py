"""Compiles what a recipe wrote and checks its result: `python run_model.py model.mlir`."""

import sys
from pathlib import Path

import numpy as np

import linfuse as lf

if __name__ == "__main__":
    path = Path(sys.argv[1])
    model, example = lf.compile(path), np.load(path.with_suffix(".npz"))
    np.testing.assert_allclose(model(example["x"]), example["y"], rtol=1e-5, atol=1e-6)
    print(f"{path.name} agrees with its producer")
