"""Quantiles by their definition, in exact arithmetic, and the kinds of data that are hard."""

import bisect
import itertools
from fractions import Fraction

import numpy as np

KINDS = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "sorted": lambda rng, n: np.sort(rng.standard_normal(n)),
    "reversed": lambda rng, n: np.arange(n, 0, -1.0),
    "heavy-tailed": lambda rng, n: rng.standard_cauchy(n) ** 5,
    "mostly equal": lambda rng, n: np.where(rng.random(n) < 0.9, 7.0, rng.normal(7, 1, n)),
    "few values": lambda rng, n: rng.integers(-2, 3, n) / 10,
    "neighbours": lambda rng, n: 1 + rng.integers(0, n, n) * np.finfo(float).eps,
    "any bits": lambda rng, n: np.append(rng.integers(0, 2**64, n - 1, "uint64").view(float), 0),
}


def counted(x, weights):
    x = np.ravel(x)
    weights = np.ones(x.shape, int) if weights is None else np.ravel(weights)
    with np.errstate(invalid="ignore"):
        counts = (x == x) & (weights > 0)
    order = np.argsort(x[counts], kind="stable")
    return x[counts][order], weights[counts][order]


def plain(x, num_buckets, weights=None):
    """With ties="keep"."""
    values, own = counted(x, weights)
    if weights is None:
        return values[np.arange(1, num_buckets) * len(values) // num_buckets]
    through = list(itertools.accumulate(map(Fraction, own.tolist())))
    wanted = (through[-1] * k / num_buckets for k in range(1, num_buckets))
    return values[[bisect.bisect_right(through, rank) for rank in wanted]]


def equal_share(weights, buckets):
    """What each bucket gets once the heavy values have theirs, and those values' places."""
    heavy, rest = [], sum(weights)
    for place in sorted(range(len(weights)), key=lambda place: -weights[place]):
        if weights[place] * (buckets - len(heavy)) <= rest:
            break
        heavy.append(place)
        rest -= weights[place]
    return rest / (buckets - len(heavy)), heavy


def firsts_of_buckets(weights, num_buckets):
    """For more distinct values than buckets, one step at a time."""
    share, heavy = equal_share(weights, num_buckets)
    cuts = {0, len(weights)}
    for place in heavy:
        if len(cuts | {place, place + 1}) - 1 > num_buckets:
            break
        cuts |= {place, place + 1}
    runs = list(itertools.pairwise(sorted(cuts)))
    sizes = [sum(min(weight, share) for weight in weights[a:b]) for a, b in runs]
    buckets = [1] * len(runs)
    for _ in range(num_buckets - len(runs)):
        buckets[max(range(len(runs)), key=lambda run: sizes[run] / buckets[run])] += 1
    for (a, b), count in zip(runs, buckets, strict=True):
        own, _ = equal_share(weights[a:b], count)
        below = [0, *itertools.accumulate(min(weight, own) for weight in weights[a:b])]
        for target in (k * own for k in range(count)):
            at = bisect.bisect_right(below, target)
            yield a + min(at - 1, at, key=lambda place: abs(below[place] - target))


def exact(x, num_buckets, weights=None):
    found, (values, own) = plain(x, num_buckets, weights), counted(x, weights)
    if len(np.unique(np.append(found, values[0]))) == num_buckets:
        return found
    distinct, firsts = np.unique(values, return_index=True)
    if len(distinct) <= num_buckets:
        return distinct[np.minimum(np.arange(1, num_buckets), len(distinct) - 1)]
    if weights is None:
        totals = list(map(Fraction, np.diff(firsts, append=len(values)).tolist()))
    else:
        totals = [sum(map(Fraction, part.tolist())) for part in np.split(own, firsts[1:])]
    return distinct[list(firsts_of_buckets(totals, num_buckets))[1:]]


def exact_columns(x, num_buckets, weights=None):
    if weights is not None:
        weights = np.broadcast_to(np.reshape(weights, (len(x), -1)), x.shape).T
    own = [None] * x.shape[1] if weights is None else weights
    return np.stack([exact(column, num_buckets, w) for column, w in zip(x.T, own, strict=True)])


def rank_error(boundaries, x, weights=None):
    """The largest distance of a boundary's rank from the wanted one, as a share of the weight."""
    values, own = counted(x, weights)
    assert np.isin(boundaries, values).all() and (boundaries[:-1] <= boundaries[1:]).all()
    below = np.concatenate([[0], np.cumsum(own, dtype=float)]) / own.sum(dtype=float)
    least, most = (below[np.searchsorted(values, boundaries, side)] for side in ("left", "right"))
    wanted = np.arange(1, len(boundaries) + 1) / (len(boundaries) + 1)
    return np.max([least - wanted, wanted - most], initial=0)


def assert_same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)
