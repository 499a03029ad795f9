"""Helpers that several front doors share."""
