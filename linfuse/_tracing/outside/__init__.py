"""What a traced function reads from outside itself: globals, closures, attributes and items.

The function runs as a twin: the same code, with globals and cells that note each read. Numbers and
strings reach it as they are, arrays as stand-ins (`arrays.py`), and other objects as proxies that
note further reads (`objects.py`, `containers.py`). The notes become a `State`, which each call
checks, and from which it takes the arrays as hidden arguments. Code that is not followed, such as
SciPy's, gets the real objects, and those are then checked whole (`fingerprints.py`).

Nothing of the user's, of NumPy's or of Python's is changed for this.
"""
