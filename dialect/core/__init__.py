"""The traced array, its symbolic sizes, and `compute`, on which the operators are written."""
