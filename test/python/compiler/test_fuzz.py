"""Runs the fuzzer with fixed seeds, and shows that it finds faults. `make fuzz` runs it longer."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from fuzz.faults import FAULTS
from fuzz.guards import guarded
from fuzz.oracle import Oracle, assert_matches
from paths import SUPPORT


def python(*arguments):
    environment = dict(os.environ)
    paths = [str(SUPPORT), *filter(None, [environment.get("PYTHONPATH")])]
    environment["PYTHONPATH"] = os.pathsep.join(paths)
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def fuzz(folder, *options):
    return python("-m", "fuzz", "--seed=0", f"--output={folder}", *options)


PROGRAMS = {"traced": 17, "everyday": 7, "handwritten": 13, "effects": 5}
"""What each generator tries in about 15 seconds. A count is the same on every machine."""


@pytest.mark.parametrize("generator", PROGRAMS)
@pytest.mark.sampled
def test_random_programs_agree_with_numpy(generator, tmp_path):
    options = f"--generators={generator}", f"--programs={PROGRAMS[generator]}", "--shrink-minutes=1"
    done = fuzz(tmp_path, *options)
    assert done.returncode == 0, done.stdout + done.stderr
    programs, trials = map(int, re.findall(rf"^\w+: (\d+) {generator}$", done.stdout, re.M))
    assert programs == PROGRAMS[generator]
    assert trials > 10 * programs, "the oracle refuses nearly everything"
    if generator == "effects":
        [compared] = map(int, re.findall(r"(\d+) compared", done.stdout))
        refused = sum(map(int, re.findall(r"(\d+) refused", done.stdout)))
        assert compared > 3 * refused, "jit refuses too many calls"


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_can_still_be_planted(name):
    assert FAULTS[name].mutated() != FAULTS[name].function.__code__


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.large] * (name != "vectorize")) for name in FAULTS],
)
@pytest.mark.costly
def test_a_planted_fault_is_found_and_its_script_shows_it(name, tmp_path):
    options = "--backends=host", "--minutes=30", "--shrink-minutes=0.03"
    done = fuzz(tmp_path, f"--plant={name}", *options)
    assert done.returncode == 1, done.stdout + done.stderr
    [script] = tmp_path.iterdir()
    planted = f"from fuzz.faults import FAULTS; FAULTS[{name!r}]()\n{script.read_text()}"
    assert python("-c", planted).returncode != 0
    mended = python(script)
    assert mended.returncode == 0, mended.stderr


@pytest.mark.parametrize(("at_end", "offset"), [(True, 12), (False, -1)])
def test_the_byte_beside_a_guarded_array_cannot_be_read(at_end, offset):
    array = guarded(np.arange(3, dtype="int32"), at_end)
    assert array.tolist() == [0, 1, 2]
    with open("/proc/self/maps") as maps:
        ranges = [
            (*(int(n, 16) for n in line.split()[0].split("-")), line.split()[1]) for line in maps
        ]
    [rights] = [rights for low, high, rights in ranges if low <= array.ctypes.data + offset < high]
    assert rights.startswith("---")


def test_the_oracle_allows_rounding_and_no_more(rng):
    oracle, x = Oracle(1 << 20), rng.normal(size=(4, 100)).astype("float32")
    wanted = oracle.sum(oracle.exp(x), axis=1)
    got = np.exp(x).sum(axis=1)
    assert_matches(got, wanted, "")
    with pytest.raises(AssertionError):
        assert_matches(got * np.float32(1.0001), wanted, "")


@pytest.mark.parametrize(
    ("rule", "name"),
    [("summed", "nancumsum"), ("averaged", "nanstd"), ("squared", "nanvar"), ("totalled", "sum")],
)
def test_the_rules_for_numpys_functions_allow_rounding_and_no_more(rule, name, rng):
    x = rng.uniform(0, 4, (4, 100)).astype("float32")
    wanted, got = getattr(Oracle(1 << 20), rule)(name, x, 1), getattr(np, name)(x, 1)
    assert_matches(got, wanted, "")
    with pytest.raises(AssertionError):
        assert_matches(got * np.float32(1.001), wanted, "")
