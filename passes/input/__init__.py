"""Parses IR that comes from outside, and refuses what linfuse cannot compile.

MLIR is built with assertions, and its bindings verify whatever they parse, so some bad text would
end the process before anything could look at the module. `parsing.py` therefore screens the text
(`text_limits.py`, `known_aborts.py`), which takes under a millisecond for a small program. Only
text with operations that the screen does not know goes to a child process first (`trial.py`),
which takes 0.13 s, and so does all bytecode. The screen and the child see text without the elements
of its large constants (`payloads.py`).

What has been parsed is checked by `unknown_dialects.py`, `module_limits.py` and `check_input.py`.
"""
