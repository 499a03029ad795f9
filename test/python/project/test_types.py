"""What a user's type checker sees: it agrees with the code, and accepts the manual's programs."""

import ast
import importlib
import inspect
import os
import pickle
import re
import runpy
import subprocess
import sys

import jedi
import numpy as np
import pytest
from manual import EXAMPLES, PROGRAMS
from paths import ROOT

import linfuse as lf
from linfuse.dialect.numpy_api.methods import METHODS
from linfuse.frontend import NetBuilder

USERS_PROGRAM = (ROOT / "test/python/data/typed_program.txt").read_text("utf-8")
MODULES = runpy.run_path(str(ROOT / "tools/reference_pages.py"))["MODULES"]

SETTINGS = """
[mypy]
strict = True
allow_untyped_defs = True
allow_untyped_calls = True
allow_incomplete_defs = True
ignore_missing_imports = True

# Their types take as long to read as all the rest, and say nothing about linfuse.
[mypy-dask.*,matplotlib.*,narwhals.*,polars.*]
follow_imports = skip
"""


def public_names():
    for module in [*MODULES, "linfuse.dialect"]:
        yield from (f"{module}.{name}" for name in importlib.import_module(module).__all__)
    yield "linfuse.bfloat16"
    yield from (f"linfuse.frontend.NetBuilder().{x}" for x in dir(NetBuilder()) if x[0] != "_")


def test_mypy_accepts_right_programs_and_reports_each_mistake(tmp_path):
    """One run checks all, as most of its time goes into reading NumPy and linfuse."""
    names = list(public_names())
    programs = {
        **{f"{page.parent.name}_{page.stem}_md.py": code for page, code in PROGRAMS.items()},
        **{f"example_{path.name}": path.read_text("utf-8") for path in EXAMPLES},
        "user.py": USERS_PROGRAM,
        "star.py": "from linfuse import *\njit(one_hot)([0], 2)",
        "names.py": "\n".join(
            [f"import {', '.join(MODULES)}", *map("reveal_type({})".format, names)]
        ),
    }
    for name, text in (programs | {"mypy.ini": SETTINGS}).items():
        (tmp_path / name).write_text(text, "utf-8")
    # On PYTHONPATH, mypy takes linfuse for an installed package, which needs its py.typed.
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--cache-dir", ROOT / ".mypy_cache/users", *programs],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    reported = set(re.findall(r"^(.*):(\d+): error: .*\[([\w-]+)\]$", done.stdout, re.M))
    wanted = {
        ("user.py", str(number), found[1])
        for number, line in enumerate(USERS_PROGRAM.splitlines(), 1)
        if (found := re.search(r"  # wrong: ([\w-]+)$", line))
    }
    assert reported == wanted, re.sub(r"names.py.*Revealed.*\n", "", done.stdout) + done.stderr
    types = re.findall(r'^names.py:\d+: note: Revealed type is "(.*)"$', done.stdout, re.M)
    assert [name for name, type in zip(names, types, strict=True) if type == "Any"] == []


def test_what_mypy_accepts_in_the_users_program_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "user.py").write_text(re.sub(r".*  # wrong: .*", "", USERS_PROGRAM), "utf-8")
    assert runpy.run_path("user.py")["hot"].tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize("decorator", ["lf.jit", "lf.jit(target='cpu')"])
def test_jedi_sees_the_parameters_and_the_methods_of_a_jitted_function(decorator, tmp_path):
    def typed(text):
        code = f"import linfuse as lf\n@{decorator}\ndef encode(x, depth=2): ...\n{text}"
        project = jedi.Project(tmp_path, added_sys_path=[ROOT])
        return jedi.Script(code, project=project, environment=jedi.InterpreterEnvironment())

    assert "encode(x, depth=2)" in [x.to_string() for x in typed("encode(").get_signatures()]
    assert [x.name for x in typed("encode.low").complete()] == ["lower"]
    [signature] = typed("lf.jit(").get_signatures()
    assert signature.docstring(raw=True) == inspect.getdoc(lf.jit)


def test_a_pickle_of_a_public_name_of_linfuse_names_no_private_module():
    for name in {*lf.__all__} - {"dialect", "passes", "runtime"}:
        assert b"linfuse." not in pickle.dumps(getattr(lf, name)), name


def test_the_stubs_are_current():
    for path, text in runpy.run_path(str(ROOT / "tools/type_stubs.py"))["stubs"]().items():
        assert path.read_text("utf-8") == text, "run make docs"


def declarations(path, class_name=None):
    """The functions that a file declares for type checkers, or one of its classes does."""
    tree = ast.parse((ROOT / path).read_text("utf-8"))
    if class_name:
        [tree] = [x for x in ast.walk(tree) if isinstance(x, ast.ClassDef) and x.name == class_name]
    return {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}


def signature_of(declaration):
    """Without annotations, and without `self`."""
    arguments = ast.parse(ast.unparse(declaration)).body[0].args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    found = inspect.signature(eval(f"lambda {ast.unparse(arguments)}: None")).parameters.values()
    return inspect.Signature([parameter for parameter in found if parameter.name != "self"])


@pytest.mark.parametrize(
    ("path", "owner"),
    [
        ("linfuse/_operators.pyi", lf),
        ("dialect/_operators.pyi", lf.dialect),
        ("linfuse/_cinn/declared.pyi", NetBuilder()),
    ],
    ids=["lf", "dialect", "NetBuilder"],
)
def test_a_stub_has_the_signatures_and_docstrings_of_the_run_time(path, owner):
    declared = declarations(path)
    assert set(lf.dialect.__all__) <= set(declared)
    for name, declaration in declared.items():
        function, doc = getattr(owner, name), ast.get_docstring(declaration)
        real = inspect.signature(function).parameters.values()
        assert signature_of(declaration) == inspect.Signature(
            [x.replace(annotation=x.empty) for x in real]
        ), name
        assert doc and inspect.getdoc(function).startswith(doc), name


ADDED = declarations("dialect/core/declared.py", "Methods")


def test_the_methods_that_tensor_gets_from_above_are_those_declared():
    assert {*ADDED, "flat"} == set(METHODS)


def test_each_of_numpys_names_that_tensor_has_is_declared_with_a_docstring():
    declared = ADDED | declarations("linfuse/_types.py", "TracedArray")
    documented = {name for name, node in declared.items() if ast.get_docstring(node)}
    assert documented | {"flat"} == {
        x for x in dir(lf.Tensor) if x[0] != "_" and (x == "at" or hasattr(np.ndarray, x))
    }


ARGUMENTS = {
    "axis": 1, "axis1": 1, "axis2": 0, "axes": (1, 0), "offset": 1, "shape": (4, 1), "order": None,
    "dtype": "float32", "keepdims": True, "ddof": 1, "decimals": 1, "min": 1, "max": 2,
    "copy": True, "repeats": 2, "indices": [0], "values": 5, "mode": "raise", "kind": "stable",
    "stable": None, "v": 2, "side": "right", "sorter": [1, 0], "b": [1.0, 2.0],
    "kth": 1,
}  # fmt: skip
"""For each parameter of a method a value, where possible one that changes the result's type."""

SHAPES = {"squeeze": (2, 1), "searchsorted": (2,)}


@pytest.mark.parametrize("name", [name for name in ADDED if name[0] != "_" and name != "at"])
@pytest.mark.parametrize("by_name", [False, True], ids=["by position", "by name"])
def test_a_method_of_tensor_takes_its_declared_parameters_as_numpys_does(name, by_name):
    def call(x, out):
        args, kwargs = [], {}
        for key, parameter in signature_of(ADDED[name]).parameters.items():
            value = out if key == "out" else ARGUMENTS[key]
            value = "C" if key == "order" and name in ("ravel", "reshape") else value
            value = "introselect" if key == "kind" and name.endswith("partition") else value
            value = "int64" if key == "dtype" and name == "view" else value
            if parameter.kind is parameter.KEYWORD_ONLY or (
                by_name and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
            ):
                kwargs[key] = value
            else:
                args.append(value)
        return getattr(x, name)(*args, **kwargs)

    def described(result):
        results = result if isinstance(result, tuple) else [result]
        return [x if x is None else (tuple(map(int, x.shape)), x.dtype) for x in results]

    x, seen = np.ones(SHAPES.get(name, (2, 2))), []
    wanted = call(x.copy(), None)

    def traced(x):
        out = lf.zeros(wanted.shape, wanted.dtype) if hasattr(wanted, "shape") else None
        result = call(x, out)
        if "out" in signature_of(ADDED[name]).parameters:
            assert result is out
        seen.append(len(result) if name == "nonzero" else described(call(x, None)))

    lf.jit(traced).lower(x)
    assert seen[0] == (len(wanted) if name == "nonzero" else described(wanted))
