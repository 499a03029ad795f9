"""The shape of the tree. import-linter checks which folder may import which, in `make lint`."""

import ast
import re
import subprocess
import sys
from collections import Counter

import pytest
from paths import ROOT

LAYERS = ["dialect", "passes", "runtime", "linfuse"]
DEPENDENCIES = {"ml_dtypes", "mlir", "narwhals", "numpy", "threadpoolctl"}
EXTRAS = {"linfuse/_dask": {"dask"}, "linfuse/_quantiles/on_dask.py": {"dask"}}
EXTRAS |= dict.fromkeys(["linfuse/sklearn", "linfuse/_tables"], frozenset({"scipy", "sklearn"}))
EXTRAS["linfuse/_tables/on_dask.py"] = {"dask"}
"""What a folder or a file may import besides."""

MAX_FILES = 25


def files_in(folder, suffixes=(".py",)):
    """Without those that are reached through a symbolic link."""
    paths = (path for path in (ROOT / folder).rglob("*") if path.suffix in suffixes)
    return [path for path in paths if path.resolve() == path]


def packages_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_declared_dependencies(layer):
    found = set()
    for path in files_in(layer):
        extras = (names for place, names in EXTRAS.items() if path.is_relative_to(ROOT / place))
        found |= set(packages_imported_by(path)).difference(*extras)
    assert {"numpy"} <= found - {"linfuse", *sys.stdlib_module_names} <= DEPENDENCIES


def test_no_folder_is_crowded():
    tops = [*LAYERS, "benchmarks", "examples", "test", "tools"]
    counts = Counter(path.parent for top in tops for path in files_in(top))
    assert {folder: count for folder, count in counts.items() if count > MAX_FILES} == {}


def test_the_manual_has_the_size_of_each_folder():
    """Within a fifth, so that the page needs no change for each commit."""
    page = (ROOT / "docs/compiler/architecture.md").read_text("utf-8")
    stated = dict(re.findall(r"^\| `([\w/.]+?)/?` \| ([\d,]+) \|", page, re.M))
    folders = {path.parent.relative_to(ROOT) for top in LAYERS for path in files_in(top)}
    assert {str(folder) for folder in folders if len(folder.parts) <= 2} <= set(stated)
    for folder, size in stated.items():
        paths = files_in(folder, (".py", ".mlir")) or [ROOT / folder]
        lines = sum(len(path.read_text("utf-8").splitlines()) for path in paths)
        assert int(size.replace(",", "")) == pytest.approx(lines, rel=0.2, abs=50), folder


@pytest.mark.costly
def test_what_is_slow_to_load_or_optional_waits_for_its_first_use():
    late = {"cuda", "dask", "ml_dtypes", "narwhals", "scipy", "sklearn", "tqdm"}
    late |= {"linfuse.passes.cpu.standalone", "linfuse.passes.memrefs.lifting"}
    code = f"import linfuse, sys; print({late} & set(sys.modules))"
    code += "; print(linfuse.one_hot([0], 1, dtype='bfloat16').dtype)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\nbfloat16\n"


@pytest.mark.parametrize("layer", ["dialect", "passes", "runtime"])
def test_a_layer_is_a_real_folder_that_the_package_links_to(layer):
    assert not (ROOT / layer).is_symlink()
    assert (ROOT / "linfuse" / layer).resolve() == ROOT / layer
