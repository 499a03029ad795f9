"""Reads what users pass: arrays, lists, tables and other libraries' tensors."""
