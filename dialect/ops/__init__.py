"""The operators' definitions. The first line of each module is its heading in the manual."""

import importlib

GROUPS = (
    "encoding repeating searching arithmetic elementary comparisons bits converting creation "
    "reshaping joining gathering reductions statistics contractions sorting selecting sets "
    "counting softmax times"
).split()
"""The modules, in the manual's order. Importing one registers its operators."""

for _name in GROUPS:
    importlib.import_module(f"{__name__}.{_name}")
