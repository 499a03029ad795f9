"""The elementary functions as arithmetic on one float32 or float64, for `expand-math`."""
