"""How `expand-vectors` rewrites each kind of operation."""
