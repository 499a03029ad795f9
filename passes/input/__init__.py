"""Parses IR that comes from outside, and refuses what linfuse cannot compile."""
