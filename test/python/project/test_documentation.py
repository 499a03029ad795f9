"""Runs the examples in docstrings, in the manual and in examples/, and the benchmarks' programs."""

import ast
import doctest
import re
import runpy
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from manual import EXAMPLES, PAGES, PROGRAMS
from paths import ROOT

import linfuse as lf
from linfuse.passes.registry import PASSES

README = ROOT / "README.md"
BENCHMARKS = runpy.run_path(str(ROOT / "benchmarks/workloads.py"))

MADE_ELSEWHERE = {"check.py", "test/passes/fusion/double_by_adding.mlir"}
"""Files that `make gpu-kit` writes, or that the manual asks its reader to write."""


def docstrings_with_examples():
    """doctest's own finder would skip a public name, whose `__module__` is not its file's."""
    folders = ("dialect", "passes", "runtime", "linfuse")
    for path in sorted({x.resolve() for top in folders for x in (ROOT / top).rglob("*.py")}):
        source = path.read_text("utf-8")
        for node in ast.walk(ast.parse(source)) if ">>> " in source else ():
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                name = f"{path.relative_to(ROOT)}:{getattr(node, 'name', '')}"
                text, names = ast.get_docstring(node) or "", {"lf": lf, "np": np}
                test = doctest.DocTestParser().get_doctest(text, names, name, None, None)
                if test.examples:
                    yield pytest.param(test, id=name)


@pytest.fixture
def output_of(tmp_path, monkeypatch, capsys):
    """Runs a script in an empty folder, but in this process, which has compiled the runtime."""

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [str(script), *arguments])
        runpy.run_path(str(script), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    known = set(PASSES)
    yield run
    for name in set(PASSES) - known:
        del PASSES[name]


@pytest.mark.parametrize("test", list(docstrings_with_examples()))
def test_docstring(test):
    assert doctest.DocTestRunner().run(test) == (0, len(test.examples))


def shown_by(code):
    """A line that starts with `# >` shows output."""
    return re.findall(r"^# > (.*)$", code, re.M)


@pytest.mark.parametrize("page", [x for x in PROGRAMS if x != README], ids=lambda page: page.name)
def test_a_pages_code_runs_and_prints_what_it_says(page, tmp_path, output_of):
    (tmp_path / "page.py").write_text(PROGRAMS[page], "utf-8")
    assert output_of("page.py").splitlines() == shown_by(PROGRAMS[page])


def test_the_readmes_code_runs_in_a_new_process(tmp_path):
    (tmp_path / "page.py").write_text(PROGRAMS[README], "utf-8")
    printed = subprocess.check_output([sys.executable, "page.py"], cwd=tmp_path, text=True)
    assert printed.splitlines() == shown_by(PROGRAMS[README])


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.S | re.M)


def anchors_in(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors_in(target))

    assert list(filter(is_broken, re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)))) == []


def test_the_files_that_the_manual_and_the_source_name_exist():
    """A name may leave out folders in front, as `core/tensor.py` does."""
    folders = "benchmarks dialect docs examples linfuse passes runtime test tools".split()
    files = [path for top in folders for path in (ROOT / top).rglob("*.*")] + [*ROOT.glob("*.*")]
    known = {"/".join(x.parts[k:]) for x in files for k in range(len(ROOT.parts), len(x.parts))}
    # Python's tests make up names of files, and the changelog tells of earlier ones.
    sources = [
        x
        for x in files
        if x.suffix in (".py", ".mlir", ".toml") and not x.is_relative_to(ROOT / "test/python")
    ]
    in_a_folder = r"(?<![\w/.%<>{}*$-])(?:[\w-]+/)+[\w-]+\.(?:md|mlir|pyi?)\b"
    alone = r"(?<![\w/.%<>{}*$-])[\w-]+\.(?:md|py)\b"
    missing = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in [*PAGES, ROOT / "Makefile", *sources]
        for name in re.findall(f"{in_a_folder}|{alone}", prose_of(path))
        if name not in known | MADE_ELSEWHERE
    ]
    assert not missing, "\n".join(missing)


def test_every_pass_is_in_the_manual():
    text = (ROOT / "docs/compiler/architecture.md").read_text("utf-8")
    assert [name for name in PASSES if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", ["api", "operators"])
def test_a_page_of_reference_is_current(page, output_of):
    generated = output_of(ROOT / "tools/reference_pages.py", page)
    assert (ROOT / f"docs/reference/{page}.md").read_text("utf-8") == generated, "run make docs"


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.name)
@pytest.mark.costly
def test_example(script, output_of):
    assert output_of(script)


def test_the_benchmarks_check_refuses_a_wrong_result():
    workload = BENCHMARKS["workloads"](0)["call-64"]
    inputs = workload.inputs()
    wanted = workload.program(BENCHMARKS["NUMPY"], *inputs)
    got = lf.jit(partial(workload.program, lf))(*inputs)
    assert workload.agrees(got, wanted)
    for wrong in (got[::-1], got.astype("float64"), got[:1], got * np.nan):
        assert not workload.agrees(wrong, wanted)
