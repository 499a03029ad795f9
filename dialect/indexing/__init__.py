"""NumPy's subscripts on traced arrays, to read and to update."""
