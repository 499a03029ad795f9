"""Runs IREE's commands, which have the lowerings from PyTorch, StableHLO and ONNX to linalg."""

import subprocess
import sys
from pathlib import Path

# Sorts, scans and scatters have no form in linalg. IREE can write them as loops, on memrefs only.
TO_LOOPS = (
    "func.func(torch-iree-tm-tensor-to-linalg-ext, iree-linalg-ext-decompose-attention)",
    "one-shot-bufferize{dialect-filter=iree_linalg_ext allow-unknown-ops}",
    "func.func(iree-linalg-ext-to-loops, canonicalize)",
)


def run(tool: str, *arguments: str, text: str = "") -> str:
    """What a command of this Python's `iree-base-compiler` prints, given `text` as its input."""
    command = [str(Path(sys.executable).with_name(tool)), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{tool} failed:\n{done.stderr[:2000]}")
    return done.stdout


def run_passes(text: str, *passes: str) -> str:
    return run("iree-opt", f"--pass-pipeline=builtin.module({','.join(passes)})", text=text)


def lower(text: str, *passes: str) -> str:
    """Runs `passes`, and then writes as loops what they have left in IREE's own dialects."""
    text = run_passes(text, *passes)
    is_left = "tm_tensor." in text or "iree_linalg_ext." in text
    return run_passes(text, *TO_LOOPS) if is_left else text
