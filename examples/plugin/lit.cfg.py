"""lit's configuration: each .mlir file here is a test, with linfuse-opt and FileCheck at hand."""

import importlib.resources
import os
import sysconfig
from pathlib import Path

from lit import formats  # type: ignore[import-untyped]

config = globals()["config"]  # lit provides it.
here = Path(__file__).parent

config.name = "double-by-adding"
config.test_format = formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["build"]
config.test_source_root = str(here)
config.test_exec_root = str(here / "build")

# FileCheck comes with the LLVM package that linfuse depends on.
tools = [sysconfig.get_path("scripts"), str(importlib.resources.files("llvm") / "bin")]
config.environment["PATH"] = os.pathsep.join([*tools, os.environ["PATH"]])
if "PYTHONPATH" in os.environ:
    config.environment["PYTHONPATH"] = os.environ["PYTHONPATH"]
