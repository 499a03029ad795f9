"""The sample of cases that a run draws, on a small suite of its own."""

import collections
import importlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import sampling
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import SUPPORT

SUITE = """
import pytest

@pytest.fixture(params=["host", "older"])
def cpu(request): ...

@pytest.fixture(params=["cpu", "cuda-sim"])
def target(request): ...

def test_always(): ...

@pytest.mark.parametrize("n", range(20))
def test_levels(cpu, target, n): ...

@pytest.mark.parametrize("n", range(20))
@pytest.mark.sampled
def test_sampled(n): ...

@pytest.mark.parametrize("n", range(3))
@pytest.mark.sampled
def test_few(n): ...

@pytest.mark.parametrize("n", range(20))
@pytest.mark.slow
def test_slow(n): ...

@pytest.mark.parametrize("n", range(5))
@pytest.mark.costly
def test_costly(n): ...

@pytest.mark.large
def test_large(): ...

def test_loop(some_of):
    print("loop over", some_of(range(30), one_in=10))
"""
SIZE = 1 + (20 + 4 + 4) + 4 + 1 + 1 + 1 + 1
TOTAL = 1 + 60 + 20 + 3 + 20 + 5 + 1 + 1

SETTINGS = f"""
[pytest]
pythonpath = {shlex.quote(str(SUPPORT))}
addopts = -p sampling
filterwarnings = ignore::pytest.PytestUnknownMarkWarning
"""

# Each process runs pytest for several lists of arguments, since starting one takes the most time.
RUNS = """
import sys, pytest
for arguments in sys.argv[1:]:
    pytest.main(["-q", "-rA", "--assert=plain", *arguments.split()])
    print("\\f")
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_suite.py").write_text(SUITE)
    (folder / "pytest.ini").write_text(SETTINGS)
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def run(*argument_lists):
        command = [sys.executable, "-c", RUNS, *argument_lists]
        printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
        return [
            SimpleNamespace(text=text, cases=set(re.findall(r"^PASSED \S+::(\S+)", text, re.M)))
            for text in printed.split("\f")[:-1]
        ]

    return run


@pytest.mark.costly
def test_seeds_in_a_row_run_every_case_and_equally_many(run):
    seeds = range(77, 77 + sampling.ONE_IN["slow"])
    full, *samples = run("--full", *(f"--seed={seed}" for seed in seeds))
    assert len(full.cases) == TOTAL - 1
    assert set().union(*(each.cases for each in samples)) == full.cases
    assert {len(each.cases) for each in samples} == {SIZE}
    assert all(any("test_few" in case for case in each.cases) for each in samples)
    looped = collections.Counter(
        number
        for each in samples[:10]
        for number in re.search(r"loop over \[(.*)\]", each.text)[1].split(", ")
    )
    assert looped == dict.fromkeys(map(str, range(30)), 1)
    assert f"loop over {list(range(30))}" in full.text


@pytest.mark.costly
def test_a_seed_gives_one_sample_and_the_rest_is_reported(run):
    [serial], [with_workers] = (
        run("--seed=5"),
        run("--seed=5 -p xdist.plugin -n 2 --dist=worksteal"),
    )
    assert serial.cases == with_workers.cases
    for each in (serial, with_workers):
        assert each.text.lstrip().startswith("The sample's seed is 5.")
        assert f"Seed 5 drew {SIZE} of {TOTAL} cases, with 4 of the simulator's 20" in each.text
        assert f"{SIZE} passed, {TOTAL - SIZE} deselected" in each.text


def test_choosing_tests_keeps_the_sample_and_a_named_case_runs(run):
    names = [f"test_sampled[{n}]" for n in range(20)]
    whole, chosen, named, large = run(
        "--seed=5",
        "--seed=5 -k 1]",
        " ".join(f"test_suite.py::{name}" for name in names),
        "--large -m large",
    )
    assert chosen.cases == {case for case in whole.cases if case.endswith("1]")} != set()
    assert named.cases == set(names)
    assert large.cases == {"test_large"}


def test_the_default_seed_is_the_commits(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)  # A hook of git's sets them, to the project's own repository.
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert sampling.seed_of_commit(tmp_path) == 0
    git = ["git", "-C", tmp_path]
    try:
        subprocess.run([*git, "init", "--quiet"], check=True)
    except FileNotFoundError:
        pytest.skip("git is not installed")
    assert sampling.seed_of_commit(tmp_path) == 0
    (tmp_path / ".git/HEAD").write_text("00abcde" + "f" * 33)
    assert sampling.seed_of_commit(tmp_path) == 0xABCDE
    monkeypatch.setenv("PATH", str(tmp_path))
    assert sampling.seed_of_commit(tmp_path) == 0


def test_hypothesis_examples_do_not_depend_on_what_is_imported(monkeypatch):
    def examples():
        found = []

        @settings(max_examples=200)
        @given(st.integers())
        def note(number):
            found.append(number)

        note()
        return found

    before = examples()
    # Not in tmp_path: Hypothesis passes over a file whose path looks like a test's.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "many_numbers.py").write_text(f"NUMBERS = {list(range(10**6, 10**6 + 500))}")
        monkeypatch.syspath_prepend(folder)
        importlib.import_module("many_numbers")
        assert examples() == before
