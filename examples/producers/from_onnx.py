"""Writes an ONNX file as linalg: `python from_onnx.py model.onnx model.mlir`.

It needs `onnx` and `iree-base-compiler`.
"""

import sys
from pathlib import Path

from iree_tools import lower, run

PASSES = (
    "torch-onnx-to-torch-backend-pipeline",
    "torch-backend-to-linalg-on-tensors-backend-pipeline",
)


def to_linalg(file: Path) -> str:
    return lower(run("iree-import-onnx", str(file)), *PASSES)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(to_linalg(Path(sys.argv[1])))
