"""A differential fuzzer: random programs must do on each backend what they do in NumPy."""
