"""Turns traces into machine code, and keeps that code in memory and on disk."""
