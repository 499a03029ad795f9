"""Questions that passes ask of a generic or a function. None of these modules is a pass."""
