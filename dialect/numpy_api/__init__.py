"""NumPy's names for the operators: its functions, its ufuncs and the methods of its arrays."""
