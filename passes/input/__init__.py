"""Parses IR that comes from outside, and refuses what linfuse cannot compile.

MLIR is built with assertions, and its bindings verify whatever they parse, so some bad text would
end the process before anything could look at the module. `parsing.py` therefore screens the text
(`text_limits.py`, `known_aborts.py`), which takes under a millisecond for a small program. Only
text with operations that the screen does not know goes to a child process first (`trial.py`),
which takes 0.13 s. What has been parsed is checked by `module_limits.py` and `check_input.py`.
"""
