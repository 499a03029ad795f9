"""What the routines are written with."""
