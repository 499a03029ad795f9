"""Turns a kernel on memrefs into one on tensors, which all later passes take."""
