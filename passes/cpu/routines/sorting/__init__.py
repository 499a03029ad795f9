"""The parts of the routine `sort`, which sort signed integers of 32 or 64 bits."""
