"""Turns a Python function into IR, and notes the conditions under which that IR stays right."""
