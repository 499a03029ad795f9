"""Writes a PyTorch module as linalg: `python from_torch.py model.mlir`.

It needs `torch`, `iree-base-compiler` and `iree-turbine`, and must not import linfuse.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from iree.compiler.extras.fx_importer import FxImporter
from iree.turbine.aot import current_aot_decompositions
from iree_tools import lower

PASSES = (
    "torchdynamo-export-to-torch-backend-pipeline",
    "torch-backend-to-linalg-on-tensors-backend-pipeline",
)


def to_linalg(module: torch.nn.Module, *examples: torch.Tensor, dynamic_shapes: Any = None) -> str:
    """The module, with its weights, for arguments like `examples`.

    `dynamic_shapes` names the sizes that may vary, as for `torch.export.export`.
    """
    program = torch.export.export(module, examples, dynamic_shapes=dynamic_shapes)
    rules = torch.export.default_decompositions()
    rules.update(current_aot_decompositions())  # For operators that PyTorch keeps and IREE lacks.
    importer = FxImporter()
    importer.import_frozen_program(program.run_decompositions(rules))
    return lower(str(importer.module), *PASSES)


if __name__ == "__main__":
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Softmax(1)).eval()
    x, path = torch.randn(4, 8), Path(sys.argv[1])
    path.write_text(to_linalg(model, x, dynamic_shapes=[{0: torch.export.Dim("batch")}]))
    np.savez(path.with_suffix(".npz"), x=x.numpy(), y=model(x).detach().numpy())
