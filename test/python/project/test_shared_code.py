"""Tests share machine code, but never with one that changes or watches the compiler."""

import os
import sys

import numpy as np
import pytest
from processes import run_python

import linfuse as lf
from linfuse.dialect.builder import Expr
from linfuse.passes import driver
from linfuse.passes.fusion import fuse
from linfuse.passes.pipelines import PIPELINES
from linfuse.runtime.llvm.loading import LoadedObject
from linfuse.runtime.store import Store


@pytest.fixture
def store(shared_code, tmp_path, monkeypatch):
    monkeypatch.setattr(shared_code, "folder", str(tmp_path))
    return Store(str(tmp_path))


def is_loaded(number=1):
    """Whether the code for a small program was loaded, and not compiled."""
    function = lf.compile(f"""
        func.func @main() -> tensor<i8> {{
          %number = arith.constant dense<{number}> : tensor<i8>
          return %number : tensor<i8>
        }}""")
    assert function() == np.int8(number)
    return isinstance(function._program._code, LoadedObject)


def test_a_program_is_compiled_once(store):
    assert [is_loaded(), is_loaded(), is_loaded(2)] == [False, True, False]
    assert len(store.sizes()) == 2


def copy_of(function):
    return lambda *arguments, **options: function(*arguments, **options)


CHANGES = {
    "constant": lambda patch: patch.setattr(fuse, "MAX_COST", 8),
    "function": lambda patch: patch.setattr(driver, "run_passes", copy_of(driver.run_passes)),
    "method": lambda patch: patch.setattr(Expr, "__add__", copy_of(Expr.__add__)),
    "code": lambda patch: patch.setattr(fuse.fuse, "__code__", fuse.fuse.__code__.replace()),
    "table": lambda patch: patch.setitem(PIPELINES, "cpu", dict(PIPELINES["cpu"])),
    "variable": lambda patch: patch.setenv("LINFUSE_DEBUG", "1"),
    "profiler": lambda patch: patch.setattr(sys, "getprofile", lambda: print),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_compiler_neither_reads_nor_writes(store, change):
    assert not is_loaded()
    with pytest.MonkeyPatch.context() as patch:
        CHANGES[change](patch)
        assert [is_loaded(), is_loaded(2)] == [False, False]
    assert len(store.sizes()) == 1
    assert is_loaded()


def test_a_child_process_has_no_cache():
    assert run_python("print(os.environ['LINFUSE_CACHE_DIR'])") == f"{os.devnull}\n"
