"""lit's configuration. The folders here mirror the source's; `python/` is pytest's."""

import importlib.util
import os
import shlex
import sys
import sysconfig
from pathlib import Path

import lit.formats

config = globals()["config"]  # lit provides it.
here = Path(__file__).parent
llvm_tools = Path(importlib.util.find_spec("llvm").submodule_search_locations[0]) / "bin"

config.name = "linfuse"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".py"]
config.excludes = ["lit.cfg.py", "python", "support"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parent / "build" / "lit")
config.substitutions.append(("%python", shlex.quote(sys.executable)))
config.environment["PYTHONPATH"] = os.pathsep.join([str(here / "support"), str(here.parent)])
config.environment["LINFUSE_CACHE_DIR"] = os.devnull
config.environment["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin after NumPy's import.
config.environment["PATH"] = os.pathsep.join(
    [sysconfig.get_path("scripts"), str(llvm_tools), os.environ["PATH"]]
)
if os.uname().machine == "x86_64":
    config.available_features.add("x86")
