"""Orders by several keys."""

from .entries import SOME, in_numpy

in_numpy("lexsort", lambda xp, x: xp.lexsort((x, x > 0)), ranks=SOME)
in_numpy("lexsort-axis", lambda xp, x: xp.lexsort(xp.stack([x, xp.flip(x)]), 0), ranks=SOME)
