"""Boundaries that are learned from data. docs/compiler/fitting.md describes the method.

`api` takes the data as a `dataset` or a `stream` of those. The `exact` fit cuts each column into
`cells`, by `sorting` or by the passes of a `selection`, each of which runs the `tally` kernel over
a `grid`. Among those it finds the `edges`, with `ties` set apart. A `summary` keeps enough `ranks`
for `estimates`. Either gives `boundaries`, for `applying`.
"""

from .api import apply_buckets, quantile_bucketize, quantiles
from .data.boundaries import Boundaries
from .summary import QuantileSummary

__all__ = ["Boundaries", "QuantileSummary", "apply_buckets", "quantile_bucketize", "quantiles"]
