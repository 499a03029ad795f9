"""A pytest plugin that runs a sample of the cases, which a seed decides, and reports the rest.

The cases of a test stand in a ring, and a run takes every n-th one, from a place that moves by one
with the seed. So n seeds in a row run every case, and each run takes about as long as any other.
"""

import collections
import subprocess
import zlib
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from paths import ROOT

ONE_IN = {"sampled": 5, "costly": 5, "slow": 20}
"""How many of a test's cases there are for each that runs, by the test's mark."""

OTHER_MACHINE_ONE_IN = 5
"""A further factor for the cases on the simulator and on older CPUs, which `target` and `cpu` add.
All these numbers are chosen so that a sample has a little over three cases in ten."""


def seed_of_commit(folder):
    """The first digits of the hash of git's HEAD, or 0 without git or outside a repository."""
    command = ["git", "-C", folder, "rev-parse", "HEAD"]
    try:
        return int(subprocess.run(command, capture_output=True, check=True).stdout[:7], 16)
    except (OSError, subprocess.CalledProcessError):
        return 0


def draw(names, one_in, seed, ring):
    """The positions of one in `one_in` of the names. `ring` names them all, and shifts the start.

    The order is that of the names' hashes. The given order would tie a dtype to a layout, say,
    wherever `one_in` divides the number of dtypes.
    """
    order = sorted(range(len(names)), key=lambda k: zlib.crc32(names[k].encode()))
    return sorted(order[(seed + zlib.crc32(ring.encode())) % one_in :: one_in])


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _is_on_older_cpu(item):
    return _parameters(item).get("cpu", "host") != "host"


def _is_on_second_target(item):
    return _parameters(item).get("target") == "cuda-sim"


def _is_simulated(item):
    is_named = any(isinstance(x, str) and x == "cuda-sim" for x in _parameters(item).values())
    return is_named or "simulator" in getattr(item, "fixturenames", ())


def _is_a_case(item):
    """The fixtures also make combinations that mean nothing, such as the simulator on AVX2."""
    is_for_cpu = _is_on_older_cpu(item) or item.get_closest_marker("cpu_only")
    return not (_is_on_second_target(item) and is_for_cpu)


@dataclass(frozen=True)
class _Ring:
    name: str
    one_in: int
    at_least_one: bool = False


def _ring_of(item):
    marks = [mark for mark in item.iter_markers() if mark.name in ONE_IN]
    test, one_in = item.nodeid.partition("[")[0], max([1, *(ONE_IN[x.name] for x in marks)])
    if item.get_closest_marker("cheap"):
        return _Ring(test, 1)
    if _is_on_second_target(item):
        return _Ring(f"{test} simulated", one_in * OTHER_MACHINE_ONE_IN)
    if _is_on_older_cpu(item):
        return _Ring(f"{test} older", one_in * OTHER_MACHINE_ONE_IN)
    if {mark.name for mark in marks} == {"sampled"}:
        options = marks[0].kwargs
        name = f"{test} {options.get('group', '')}"
        return _Ring(name, options.get("one_in", one_in), at_least_one=True)
    return _Ring(test, one_in)


def _drawn(items, seed):
    rings = collections.defaultdict(list)
    for item in items:
        rings[_ring_of(item)].append(item)
    for ring, cases in rings.items():
        one_in = min(ring.one_in, len(cases)) if ring.at_least_one else ring.one_in
        yield from (cases[k] for k in draw([x.name for x in cases], one_in, seed, ring.name))


_COUNTS = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every case, not a sample")
    parser.addoption("--large", action="store_true", help="run the tests marked `large` too")
    parser.addoption("--gpu", action="store_true", help="run the simulator's cases on a real GPU")
    parser.addoption("--seed", type=int, help="decides the sample; the default is from the commit")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        config.option.seed = config.workerinput["seed"]
    elif config.option.seed is None:
        config.option.seed = seed_of_commit(ROOT)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["seed"] = node.config.option.seed


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session):
    """A run that hangs or crashes prints no summary, and `--quiet` hides pytest's own header."""
    config = session.config
    if not config.option.full and (reporter := config.pluginmanager.get_plugin("terminalreporter")):
        reporter.write_line(f"The sample's seed is {config.option.seed}.")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    # Drawn before -k and -m choose, so that those do not change what a seed means.
    items[:] = filter(_is_a_case, items)
    if config.option.gpu:
        items[:] = [x for x in items if _is_simulated(x) or x.get_closest_marker("gpu")]
    drawn = set(items if config.option.full else _drawn(items, config.option.seed))
    result = yield

    named = {argument.partition("::")[2] for argument in config.args}
    kept, left_out = [], []
    for item in items:
        if item.get_closest_marker("large"):
            runs = config.option.large
        elif item.get_closest_marker("gpu"):
            runs = config.option.gpu
        else:
            runs = item in drawn or item.nodeid.partition("::")[2] in named
        (kept if runs else left_out).append(item)
    config.stash[_COUNTS] = counts = {
        "all": (len(kept), len(items)),
        "simulated": (sum(map(_is_simulated, kept)), sum(map(_is_simulated, items))),
    }
    if hasattr(config, "workeroutput"):
        config.workeroutput["sample"] = counts
    items[:] = kept
    config.hook.pytest_deselected(items=left_out)
    return result


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    """xdist does not pass on what its workers deselect. Each of them has drawn the same."""
    counts = getattr(node, "workeroutput", {}).get("sample")
    if counts and _COUNTS not in node.config.stash:
        node.config.stash[_COUNTS] = counts
        size, total = counts["all"]
        if total > size:  # Plugins look into each item's attributes.
            node.config.hook.pytest_deselected(items=[SimpleNamespace()] * (total - size))


def pytest_terminal_summary(terminalreporter, config):
    if config.option.full or not (counts := config.stash.get(_COUNTS, None)):
        return
    (size, total), (simulated, all_simulated) = counts["all"], counts["simulated"]
    terminalreporter.write_line(
        f"Seed {config.option.seed} drew {size} of {total} cases, with {simulated} of the "
        f"simulator's {all_simulated}, and left out {total - size}."
    )


@pytest.fixture
def some_of(request):
    """For a test that loops over its cases: `some_of(cases, one_in=10)` gives at least one."""

    def choose(cases, one_in):
        cases, option = list(cases), request.config.option
        if option.full:
            return cases
        names = list(map(str, range(len(cases))))
        one_in = min(one_in, len(cases)) or 1
        return [cases[k] for k in draw(names, one_in, option.seed, request.node.nodeid)]

    return choose
