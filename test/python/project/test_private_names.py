"""Other packages' private names stand in runtime/private_apis.py, and nowhere else."""

import ast
import re

import pytest
from paths import ROOT

HOME = ROOT / "runtime/private_apis.py"
TREES = {
    path: ast.parse(path.read_text())
    for folder in ("benchmarks", "dialect", "linfuse", "passes", "runtime")
    for path in (ROOT / folder).rglob("*.py")
    if path.resolve() == path
}

DOCUMENTED = {"_CAPIPtr", "_getframe", "_asdict", "_field_defaults", "_fields", "_make", "_replace"}
"""MLIR's way into its C API, and what Python documents of `sys` and of named tuples."""


def is_private(name):
    return bool(re.fullmatch(r"_[A-Za-z]\w*", name)) and name not in DOCUMENTED


def defined_names(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                yield name
            case ast.Attribute(_, name, ast.Store()) | ast.keyword(name):
                yield name
            case ast.Call(ast.Name("setattr") | ast.Attribute(_, "__setattr__"), arguments):
                yield from (each.value for each in arguments if isinstance(each, ast.Constant))


OURS = {name for tree in TREES.values() for name in defined_names(tree)}


def foreign_names(tree):
    """Private imports, private names of imported modules, and those that no file here defines."""
    modules = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            for alias in node.names:
                parts = [*filter(None, [getattr(node, "module", "")]), alias.name]
                if (parts := ".".join(parts).split("."))[0] != "linfuse":
                    modules.add(alias.asname or alias.name.partition(".")[0])
                    yield from filter(is_private, parts)
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(owner, name) | ast.Call(
                ast.Name("getattr" | "hasattr"), [owner, ast.Constant(str(name)), *_]
            ):
                is_of_module = ast.unparse(owner).partition(".")[0] in modules
                if is_private(name) and (is_of_module or name not in OURS):
                    yield name


def test_they_stand_in_one_module():
    found = {path: {*foreign_names(tree)} for path, tree in TREES.items()}
    assert found.pop(HOME)
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from mlir._mlir_libs import get_lib_dirs",
        "from mlir.ir import _globals",
        "import numpy._core.multiarray",
        "import numpy as np; np._core",
        "import os; getattr(os.environ, '_data', None)",
        "libc._pthread_cleanup_push()",
    ],
)
def test_each_way_to_use_one_is_found(source):
    assert list(foreign_names(ast.parse(source)))
