"""Boundaries that are learned from data. docs/quantiles.md describes the method.

`api` takes the data as a `table`, a `stream` or a sparse matrix. A `selection` finds exact
boundaries in a few passes, each of which runs the `tally` kernel over a `grid` of cells. A
`summary` keeps enough of those cells for approximate ones.
"""

from .api import quantile_bucketize, quantiles
from .summary import QuantileSummary

__all__ = ["QuantileSummary", "quantile_bucketize", "quantiles"]
