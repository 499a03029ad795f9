"""Transformers for scikit-learn, which the extra `sklearn` installs."""

from ._bucketizer import Bucketizer

__all__ = ["Bucketizer"]
