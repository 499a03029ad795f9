"""How `vectorize` writes vector code: lanes, loads and stores, and each kind of reduction."""
