"""Transformers for scikit-learn, which the extra `sklearn` installs."""

from linfuse._tables.entries import Bins, Categories, Cross, Hashed

from ._bucketizer import Bucketizer
from ._table_encoder import TableEncoder

__all__ = ["Bins", "Bucketizer", "Categories", "Cross", "Hashed", "TableEncoder"]
