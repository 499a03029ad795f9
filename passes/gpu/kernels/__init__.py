"""The kinds of kernel that `map-to-threads` writes, and their builders."""
