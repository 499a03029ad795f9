"""The benchmark tools run, and their checks can fail. Nothing here depends on a measured time."""

import importlib
import os
import sys
from types import SimpleNamespace
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pytest
from paths import ROOT

import linfuse as lf

FOLDER = ROOT / "benchmarks"
with mock.patch.object(sys, "path", [str(FOLDER), *sys.path]):
    effects, fit, tables = map(importlib.import_module, ["effects", "fit", "tables"])
    everyday, foreign, standalone = map(
        importlib.import_module, ["everyday", "foreign", "standalone"]
    )
    results, run, sweep, sweep_forms, worker, workloads = map(
        importlib.import_module, ["results", "run", "sweep", "sweep_forms", "worker", "workloads"]
    )

SVG = "{http://www.w3.org/2000/svg}"
LINEAR = sweep_forms.Form("add", "", None)
COPIES = {1000: 1e-6, 3000: 3e-6}


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Gives the processes that the tool starts a module with this source."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return lambda name, source: (tmp_path / f"{name}.py").write_text(source)


@pytest.fixture
def saved(tmp_path):
    rows = {
        "softmax": results.Row({"numpy": 0.016, "jax": 0.008, "limit": 0.0005, "linfuse": 0.001}),
        "call-64": results.Row({"numpy": 0.001, "linfuse": 0.002}, {"jax": "no luck"}),
    }
    path = tmp_path / "saved.json"
    results.Results("A <machine>.", ["numpy", "jax", "limit", "linfuse"], ["tvm"], rows).save(path)
    return str(path)


@pytest.mark.costly
def test_a_run_saves_what_it_prints(tmp_path, capsys):
    path = tmp_path / "run.json"
    run.main(["call-64", "--systems", "numpy,linfuse", "--json", str(path)])
    printed = capsys.readouterr().out
    row = results.Results.load(path).rows["call-64"]
    assert row.seconds.keys() == {"numpy", "linfuse"}
    assert None not in (row.first_seconds, row.cached_seconds, row.extra_bytes)
    assert "| call-64 | NumPy |" in printed
    run.main(["--load", str(path)])
    assert capsys.readouterr().out == printed


@pytest.mark.costly
def test_the_stock_engine_is_timed(capsys):
    standalone.main(["one_hot-16", "--shrink", "64", "--rounds", "1"])
    assert "| one_hot-16 |" in capsys.readouterr().out


@pytest.mark.costly
def test_the_fit_is_timed_and_its_check_can_fail(capsys, rng):
    fit.main(["--rows", "600", "--columns", "3", "--rounds", "1"])
    assert "| fit, weighted |" in capsys.readouterr().out
    x = rng.standard_normal((600, 3))
    with pytest.raises(AssertionError):
        fit.check(fit.Bucketizer(32).fit(x[1:]), x, None)


@pytest.mark.costly
def test_tables_are_timed_and_their_check_can_fail(capsys):
    tables.main(["--rows", "2000", "--rounds", "1", "--calls", "1"])
    assert "| sparse one-hot |" in capsys.readouterr().out
    frame = tables.made_up(2000, 0)
    entries = dict.fromkeys(tables.binned(frame), tables.Bins(tables.BINS))
    encoder = tables.TableEncoder(entries | dict.fromkeys(tables.VOCABULARIES, tables.Categories()))
    with pytest.raises(AssertionError):
        tables.check(encoder.fit(frame[10:]), frame, frame)


def test_effects_are_timed_and_a_lost_update_fails(monkeypatch):
    row = next(row for row in effects.rows(0.001) if row[1] is effects.add_one)
    assert effects.measure(row, 1)[0] == row[0]
    monkeypatch.setattr(effects.lf, "jit", lambda function: lambda x: function(x.copy()))
    with pytest.raises(AssertionError):
        effects.measure(row, 1)


@pytest.mark.costly
def test_a_producers_program_is_timed_and_a_wrong_one_fails(tmp_path):
    path, matrix = tmp_path / "repeat-rows; JAX.mlir", np.ones((2, 2), "float32")
    path.write_text(lf.jit(lambda x: lf.repeat(x, 4, 0)).lower(matrix).ir())
    assert foreign.measure(path, 1)[:2] == ["repeat-rows", "JAX"]
    path.write_text(lf.jit(lambda x: lf.tile(x, (4, 1))).lower(matrix).ir())
    with pytest.raises(AssertionError):
        foreign.measure(path, 1)


def test_the_report_compares_with_the_best_peer(saved, capsys):
    run.main(["--load", saved])
    printed = capsys.readouterr().out
    assert "| call-64 | 1 | failed | - | 2 |" in printed
    assert "| softmax | JAX | 8 | 2 |" in printed
    assert "over the best peer: 2." in printed
    assert "- TVM: not available here\n- JAX, call-64: no luck" in printed


def test_the_chart_has_each_program_and_its_best_peer(saved, tmp_path):
    run.main(["--load", saved, "--chart", str(tmp_path / "chart.svg")])
    chart = ElementTree.parse(tmp_path / "chart.svg")
    texts = " ".join(text.text for text in chart.iter(f"{SVG}text"))
    assert texts.replace("\N{MULTIPLICATION SIGN}", "").endswith("softmax JAX 8 call-64 NumPy 0.5")


def test_missing_and_broken_peers_are_skipped(stand_in, monkeypatch):
    stand_in("torch", "raise ImportError('half installed')")
    monkeypatch.setattr(run.machine, "is_installed", lambda module: module == "torch")
    found = run.compare(["torch", "tvm"], ["call-64"], 0, 1)
    assert found.missing == ["tvm"]
    assert not found.rows["call-64"].seconds
    assert "half installed" in found.rows["call-64"].errors["torch"]


def test_a_wrong_result_from_linfuse_ends_the_run(stand_in):
    stand_in("linfuse", "jit = lambda program: lambda x, edges: x")
    with pytest.raises(SystemExit, match=r"linfuse failed on call-64.*differs from NumPy's"):
        run.main(["call-64", "--systems", "linfuse"])


def test_a_peers_best_right_way_counts(monkeypatch):
    def ways(case):
        for got, seconds in [(case.wanted, 3), (1 - case.wanted, 1), (case.wanted, 2)]:
            yield mock.Mock(return_value=got, seconds=seconds)
        raise RuntimeError("no more")

    monkeypatch.setattr(worker, "median_seconds", lambda way: way.seconds)
    found = worker.measure(worker.Job("jax", [], 0, 1), "call-64", ways)
    assert found == {"seconds": 2, "error": "RuntimeError: no more"}


def test_numpys_blas_is_free_to_pick_its_kernel(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    assert "OPENBLAS_CORETYPE" not in run.environment()


def test_a_seed_moves_the_number_of_boundaries():
    counts = [len(workloads.workloads(s, 4096)["bucketize-64k"].inputs()[1]) for s in range(3)]
    assert counts[0] == 65535
    assert len(set(counts)) == 3


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        (run, ["nothing"]),
        (run, ["--systems", "nothing"]),
        (run, ["--shrink", "0"]),
        (run, ["--load", "nothing.json"]),
        (run, ["--json", "nowhere/run.json"]),
        (everyday, ["nothing"]),
        (everyday, ["--size", "5"]),
        (sweep, ["nothing"]),
        (sweep, ["--largest", "5"]),
    ],
)
def test_bad_options_are_refused(tool, arguments):
    with pytest.raises(SystemExit, match="2"):
        tool.main(arguments)


@pytest.mark.sampled(one_in=12)
@pytest.mark.parametrize("name", everyday.PROGRAMS)
def test_an_everyday_function_agrees_with_numpy(name, monkeypatch):
    monkeypatch.setattr(everyday, "median_seconds", lambda call: 1.0)
    assert everyday.measure("linfuse", name, everyday.PROGRAMS[name], 5000)["seconds"] == 1.0


def test_a_wrong_everyday_result_ends_the_run(monkeypatch):
    monkeypatch.setattr(lf, "jit", lambda function: lambda x: function(x)[::-1])
    with pytest.raises(SystemExit, match="'sort' differs"):
        everyday.measure("linfuse", "sort", everyday.PROGRAMS["sort"], 1000)


@pytest.mark.slow
def test_the_everyday_functions_give_a_table(capsys):
    everyday.main(["a mask", "--size", "1000"])
    heads, _, row, *_ = capsys.readouterr().out.splitlines()
    assert heads.startswith("| function, ms | NumPy | Polars |") and row.startswith("| a mask |")


def test_the_sweep_prints_a_table(capsys):
    status = sweep.main(["one_hot", "--dtype", "int32", "--largest", "300", "--each-dtype"])
    printed = capsys.readouterr().out
    assert printed.startswith("| speed-up | 1e2 | 3e2 |")
    assert "| one_hot depth 1000, int32 | - | - |" in printed
    assert "wrong" not in printed
    assert status == ("No misses." not in printed)


def test_the_sweep_fails_on_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr(sweep_forms, "lf", SimpleNamespace(add=np.subtract))
    assert sweep.main(["add", "--dtype", "int64", "--largest", "100"]) == 1
    assert "- add two arrays, int64: wrong at 100" in capsys.readouterr().out


@pytest.mark.parametrize("form", sweep_forms.FORMS, ids=lambda form: form.operator)
def test_a_form_has_the_size_that_it_is_asked_for(form):
    call = form.calls(sweep_forms.Data("float32", 10_000), 3000).numpy
    assert 2800 < max(map(np.size, (call(), *call.args))) <= 3000


def test_the_sweeps_check_sees_every_element():
    wanted = np.ones(sweep.CHUNK + 1, np.float32)
    rounded, spoiled = np.nextafter(wanted, np.float32(2)), wanted.copy()
    spoiled[-1] = np.nan
    assert sweep.agrees(rounded, wanted, 8)
    assert not sweep.agrees(rounded, wanted, 0)
    for wrong in (spoiled, wanted[1:], wanted.astype(np.float64)):
        assert not sweep.agrees(wrong, wanted, 8)


@pytest.mark.parametrize(
    ("form", "numpy", "own", "copy_growth", "kinds"),
    [
        (LINEAR, (10, 30), (12.9, 34.9), 3, []),
        (LINEAR, (10, 30), (13.1, 34.9), 3, ["slow"]),
        (LINEAR, (100, 300), (10, 90), 3, ["growth"]),
        (LINEAR, (100, 600), (10, 90), 3, []),
        (LINEAR, (100, 300), (10, 90), 6, []),
        (LINEAR._replace(is_logarithmic=True), (100, 110), (10, 30), 3, ["growth"]),
    ],
)
def test_what_is_a_miss(form, numpy, own, copy_growth, kinds):
    points = {
        n: sweep.Point(a * 1e-6, b * 1e-6) for n, a, b in zip(COPIES, numpy, own, strict=True)
    }
    found = sweep.misses(form, points, {1000: 1, 3000: copy_growth})
    assert [miss.text.split()[0] for miss in found] == kinds


@pytest.mark.parametrize(("second", "count"), [(1, 0), (3, 1)])
def test_the_second_figure_stands(second, count):
    at = mock.Mock(side_effect=[sweep.Point(1, 2), sweep.Point(3, 3), sweep.Point(1, second)])
    found = sweep.series(LINEAR, at, COPIES)
    assert at.call_args == mock.call(1000, sweep.AGAIN)
    assert (found.points[1000].own, len(found.misses)) == (second, count)
