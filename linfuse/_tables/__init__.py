"""Encodes whole tables. docs/compiler/tables.md describes how."""
