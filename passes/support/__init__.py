"""Helpers that passes of several stages share. None of them is a pass."""
