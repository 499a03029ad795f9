"""Runs the examples in docstrings, in the manual and in examples/, and the benchmarks' programs."""

import doctest
import importlib
import pkgutil
import re
import runpy
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from paths import ROOT

import linfuse as lf
from linfuse.passes.registry import PASSES

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BENCHMARKS = runpy.run_path(str(ROOT / "benchmarks/workloads.py"))


def docstrings_with_examples():
    for found in pkgutil.walk_packages(lf.__path__, "linfuse."):
        module = importlib.import_module(found.name)
        for test in doctest.DocTestFinder().find(module, globs={"lf": lf, "np": np}):
            if test.examples:
                yield pytest.param(test, id=test.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.S | re.M)


def run_python(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("test", list(docstrings_with_examples()))
def test_docstring(test):
    assert doctest.DocTestRunner().run(test) == (0, len(test.examples))


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_code_runs_and_prints_what_it_says(page, tmp_path):
    """Its Python blocks are one program. A line that starts with `# >` shows output."""
    code = "\n".join(blocks(page, "python"))
    (tmp_path / "page.py").write_text(code, "utf-8")
    shown = re.findall(r"^# > (.*)$", code, re.M)
    assert run_python("page.py", cwd=tmp_path).splitlines() == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_pass_is_in_the_manual():
    text = (ROOT / "docs/compiler/architecture.md").read_text("utf-8")
    assert [name for name in PASSES if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", ["api", "operators"])
def test_a_page_of_reference_is_current(page, tmp_path):
    generated = run_python(ROOT / "tools/reference_pages.py", page, cwd=tmp_path)
    assert (ROOT / f"docs/reference/{page}.md").read_text("utf-8") == generated, "run make docs"


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, tmp_path):
    assert run_python(script, cwd=tmp_path)


def test_the_benchmarks_check_refuses_a_wrong_result():
    workload = BENCHMARKS["workloads"](0)["call-64"]
    inputs = workload.inputs()
    wanted = workload.program(BENCHMARKS["NUMPY"], *inputs)
    got = lf.jit(partial(workload.program, lf))(*inputs)
    assert workload.agrees(got, wanted)
    for wrong in (got[::-1], got.astype("float64"), got[:1], got * np.nan):
        assert not workload.agrees(wrong, wanted)
