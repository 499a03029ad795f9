"""Reads tables, streams of them, and their columns."""
