"""`linfuse-opt`: its plugins, and the flags that it shares with `mlir-opt`."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from paths import ROOT

import linfuse as lf
from linfuse._cli.opt import main

PROGRAM = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %c = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %y = arith.mulf %x, %c : tensor<3xf32>
  return %y : tensor<3xf32>
}"""

PLUGIN = '''
from mlir import ir
from linfuse.passes import InvalidIR, register, walk

@register
def mark(module, text="marked"):
    module.attributes["my.mark"] = ir.StringAttr.get(text)

@register
def refuse(module):
    """Refuses 100% of %(prog)s."""
    raise InvalidIR("no products", walk(module, "arith.mulf")[0].location)

register(lambda module: 1 / 0, name="divide")
'''


@pytest.fixture
def opt(tmp_path, monkeypatch, capfd):
    """Gives standard output and standard error as one text, if the status is as expected."""

    def run(*words, status=0):
        assert main(words) == status
        return "".join(capfd.readouterr())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("in.mlir").write_text(PROGRAM)
    Path("my_plugin.py").write_text(PLUGIN)
    yield run
    sys.modules.pop("my_plugin", None)


def test_the_example_plugins_lit_test_passes_outside_the_repository(tmp_path):
    folder = shutil.copytree(ROOT / "examples/plugin", tmp_path / "plugin")
    lit = os.path.join(sysconfig.get_path("scripts"), "lit")
    ended = subprocess.run([lit, "-v", "."], cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 0 and "Passed: 1" in ended.stdout, ended.stdout + ended.stderr


@pytest.mark.parametrize("plugin", ["my_plugin.py", "my_plugin"])
def test_a_plugins_passes_are_flags(opt, plugin):
    sys.path.append(os.getcwd())
    load = f"--load-pass-plugin={plugin}"
    assert 'my.mark = "a b"' in opt("--mark=text='a b'", "in.mlir", load, load)
    assert {"--mark", "--refuse", "%(prog)s."} <= set(opt("--help", load).split())
    assert "in.mlir:3: error: no products" in opt("in.mlir", load, "-refuse", status=1)
    assert "the pass divide" in opt("in.mlir", load, "--divide", status=1)
    printed = lf.passes.pipeline("cpu").insert_after("fuse", "mark").remove("llvm")
    assert "my.mark" in opt("in.mlir", load, f"--pass-pipeline={printed}")


@pytest.mark.parametrize(
    ("plugin", "source", "reason"),
    [
        ("absent.py", None, "no such file"),
        ("absent", None, "No module named 'absent'"),
        ("native.so", "", "no .py file"),
        ("bad.py", "\nraise KeyError(1)", "bad.py:2: 1"),
        ("bad.py", "def", "SyntaxError"),
        ("bad.py", "raise SystemExit", "SystemExit"),
    ],
)
def test_a_plugin_that_fails(opt, plugin, source, reason):
    if source is not None:
        Path(plugin).write_text(source)
    said = opt("in.mlir", "--load-pass-plugin", plugin, status=1)
    assert said.startswith(f"linfuse-opt: error: the plugin {plugin} ") and reason in said


@pytest.mark.parametrize(
    ("flags", "wanted", "unwanted"),
    [
        ("-mlir-print-debuginfo", "loc(", "Dump"),
        ("-mlir-print-debuginfo=false", "arith.mulf", "loc("),
        ("--mlir-print-op-generic", '"func.return"', "loc("),
        ("--check-input --mlir-print-local-scope", "[affine_map<", "#map"),
        ("--mlir-elide-elementsattrs-if-larger=2", "__elided__", "2.0"),
        ("--fused -mlir-timing", "%)  check-input", "Dump"),
        ("-cse -verify-each --mlir-print-ir-before-all", "Dump Before cse", "Dump After"),
        ("--cse --fused --mlir-print-ir-before=cse", "Dump Before cse", "Before fuse"),
        ("--fused --mlir-print-ir-after=cse,fused", "Dump After fused ", "After fuse "),
        ("--pass-pipeline=func.func(cse) -mlir-print-ir-after cse", "After func.func", "Before"),
        ("-hoist-checks -outline-kernels", "func.func", "usage"),
    ],
)
def test_flags(opt, flags, wanted, unwanted):
    said = opt("in.mlir", *flags.split())
    assert wanted in said and unwanted not in said


def test_a_misspelt_pass_to_print_after(opt):
    assert "'fuze' is not a pass" in opt(
        "in.mlir", "--fuse", "--mlir-print-ir-after=fuze", status=1
    )
    assert "only passes" in opt("in.mlir", "--cpu", "--mlir-print-ir-before=vector", status=1)


def test_a_flag_that_only_mlir_opt_has(opt, capfd):
    with pytest.raises(SystemExit):
        opt("in.mlir", "--mlir-print-ir-after-change")
    assert "is not among this command's flags" in capfd.readouterr().err


def test_bytecode_out_and_in(opt):
    opt("in.mlir", "--emit-bytecode", "-o", "out.mlirbc")
    assert Path("out.mlirbc").read_bytes().startswith(b"ML\xefR")
    assert opt("out.mlirbc") == opt("in.mlir")


def test_an_unregistered_dialect(opt):
    Path("in.mlir").write_text('"my.op"() : () -> ()')
    assert "my.op" in opt("in.mlir", "--cse", "-allow-unregistered-dialect")
    assert "error" in opt("in.mlir", "--cse", status=1)
