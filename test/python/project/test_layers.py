"""Which of the four top-level folders may import which, and what they need from outside."""

import ast
import subprocess
import sys
from importlib.util import resolve_name

import pytest
from paths import ROOT

MAY_IMPORT = {
    "dialect": set(),
    "passes": {"dialect"},
    "runtime": set(),
    "linfuse": {"dialect", "passes", "runtime"},
}
DEPENDENCIES = {"ml_dtypes", "mlir", "narwhals", "numpy", "threadpoolctl"}
EXTRAS = {"_dask": {"dask"}, "sklearn": {"scipy", "sklearn"}}
"""What one folder may import besides."""


def imports_in(source, package):
    """The absolute name of everything that is imported, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_of(layer):
    found = []
    for path in (ROOT / layer).rglob("*.py"):
        folders = path.resolve().relative_to(ROOT).parent.parts
        if folders[0] == layer:  # Otherwise it was reached through a symbolic link.
            package = ".".join(folders if layer == "linfuse" else ("linfuse", *folders))
            found += [(path, name) for name in imports_in(path.read_text("utf-8"), package)]
    assert found
    return found


def layer_of(name):
    top, second, *_ = [*name.split("."), ""]
    if top != "linfuse":
        return None
    return second if second in MAY_IMPORT else "linfuse"


def test_relative_imports_are_resolved():
    source = "from ... import runtime\ndef f():\n from ..._jit import jit\n from . import tile"
    names = imports_in(source, "linfuse.passes.cpu")
    assert list(map(layer_of, names)) == ["runtime", "linfuse", "passes"]


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    allowed = {None, layer, *MAY_IMPORT[layer]}
    assert [entry for entry in imports_of(layer) if layer_of(entry[1]) not in allowed] == []


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_declared_dependencies(layer):
    allowed = {"linfuse", *DEPENDENCIES, *sys.stdlib_module_names}
    assert [
        (path, name)
        for path, name in imports_of(layer)
        if name.split(".")[0] not in allowed | EXTRAS.get(path.parent.name, set())
    ] == []


def test_passes_know_no_operator():
    operators = tuple(f"linfuse.dialect.{name}" for name in ("ops", "core"))
    assert [entry for entry in imports_of("passes") if entry[1].startswith(operators)] == []


def test_what_is_slow_to_load_or_optional_waits_for_its_first_use():
    late = {"cuda", "dask", "ml_dtypes", "narwhals", "scipy", "sklearn", "tqdm"}
    code = f"import linfuse, sys; print({late} & set(sys.modules))"
    code += "; print(linfuse.one_hot([0], 1, dtype='bfloat16').dtype)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\nbfloat16\n"


@pytest.mark.parametrize("layer", ["dialect", "passes", "runtime"])
def test_a_layer_is_a_real_folder_that_the_package_links_to(layer):
    assert not (ROOT / layer).is_symlink()
    assert (ROOT / "linfuse" / layer).resolve() == ROOT / layer
