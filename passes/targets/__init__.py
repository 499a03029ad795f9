"""The machine that a module is compiled for, and the passes that record it."""
