"""What the operations of hand-written IR mean, in NumPy."""

import math

import numpy as np
from reference import is_float

from .oracle import WIDE, Oracle, require


def _inside(array, position):
    for size, at in zip(array.shape, position, strict=True):
        if np.any((at < 0) | (at >= size)):
            raise IndexError
    return tuple(position)


class Interpreter(Oracle):
    def generic(self, extents, inputs, output, body, combiner=None):
        """`inputs` and `output` pair an array with its map. `body` takes the inputs' elements, the
        output's, and the counters. With a `combiner` it gives a term that joins the output."""
        self.fits(*extents)
        counters = list(np.indices(extents).reshape(len(extents), math.prod(extents)))
        steps = np.zeros(math.prod(extents), int)

        def position(array, map):
            return _inside(array, [at + steps for at in map(*counters)])

        result = np.array(output[0])
        where = position(*output)
        elements = [
            np.broadcast_to(x[position(x, map)], steps.shape) for x, map in [*inputs, output]
        ]
        terms = np.broadcast_to(body(*elements, *counters), steps.shape).astype(result.dtype)
        flat = np.ravel_multi_index(where, result.shape) + steps if steps.size else steps
        cells = result.ravel(order="C").copy()
        if combiner is None:
            require(len(np.unique(flat)) == len(flat))  # Parallel steps must write apart.
            cells[flat] = terms
        elif combiner is np.add and is_float(result.dtype):  # It must not depend on the order.
            both = np.concatenate([cells, terms]).astype("float64")
            magnitudes = np.nan_to_num(abs(both), nan=0, posinf=0)
            bound = np.bincount(np.concatenate([np.arange(cells.size), flat]), magnitudes)
            require(np.all(magnitudes % 1 == 0) and np.all(bound < 2**22))
            require(not np.signbit(cells[cells == 0]).any())
            totals = cells.astype("float64")
            np.add.at(totals, flat, terms)
            cells = totals.astype(result.dtype)
        else:
            if is_float(result.dtype):
                self.maximum(np.concatenate([cells, terms]), np.inf)  # For its check of zeros.
            combiner.at(cells, flat, terms)
        return cells.reshape(result.shape)

    def exact(self, a, b):
        """A product under a sum, which may be added before it is rounded."""
        wide = np.asarray(a).astype(WIDE) * np.asarray(b).astype(WIDE)
        require(not is_float(a.dtype) or np.array_equal(wide, a * b, equal_nan=True))
        return a * b

    def product(self, a, b, start):
        inputs = [(a, lambda i, j, k: (i, k)), (b, lambda i, j, k: (k, j))]
        output, extents = (start, lambda i, j, k: (i, j)), (*start.shape, a.shape[1])
        return self.generic(extents, inputs, output, lambda x, y, *_: self.exact(x, y), np.add)

    def looped(self, function, a, b, count):
        for _ in range(count):
            a, b = b, function(a, b)
        return a, b

    def filled(self, shape, value, dtype):
        self.fits(*shape)
        return np.full(shape, value, dtype)

    def extract(self, table, at):
        return table[_inside(table, [at])]

    def expanded(self, x, at, sizes):
        require(math.prod(sizes) == x.shape[at])  # Even if another axis is empty.
        return x.reshape((*x.shape[:at], *sizes, *x.shape[at + 1 :]))

    def inserted(self, part, whole, key):
        whole = np.array(whole)
        whole[key] = part
        return whole
