"""Serves a call that looks like an earlier one in machine code, without running Python."""
