# RUN: %python %s | FileCheck %s --match-full-lines
# ruff: noqa: E501
import numpy as np
from printing import refused, show

import linfuse as lf

x, ids, edges = np.ones((2, 3), "f4"), np.arange(3), np.float32([1, 2, 3])

# CHECK:      ValueError: depth must be at least 1, got 0
refused(lf.one_hot, ids, 0)
# CHECK-NEXT: TypeError: depth must be an integer, got 2.5
refused(lf.one_hot, ids, 2.5)
# CHECK-NEXT: ValueError: axis must lie in [-2, 1], the result's axes, got -3
refused(lf.one_hot, ids, 3, axis=-3)
# CHECK-NEXT: ValueError: off_value must be a scalar, of shape (), got shape (2,)
refused(lf.one_hot, ids, 3, off_value=[0, 1])
# CHECK-NEXT: TypeError: dtype must be one of bool, int8, {{.*}}, float64; got 'complex64'
refused(lf.one_hot, ids, 3, dtype="complex64")
# CHECK-NEXT: MemoryError: an array of shape (3, 1152921504606846976) cannot fit in memory
refused(lf.one_hot, ids, 1 << 60)

# CHECK-NEXT: AxisError: axis must lie in [-2, 1] for an array of 2 dimensions, got 2
refused(lf.repeat, x, 2, axis=2)
# CHECK-NEXT: ValueError: repeats must not be negative, got -4
refused(lf.repeat, ids, [1, -4, 2])
# CHECK-NEXT: ValueError: repeats must have one count for each of the 3 elements of axis 0, got 2
refused(lf.repeat, ids, [1, 2])
# CHECK-NEXT: TypeError: repeats must hold integers, got float32
refused(lf.repeat, ids, edges)
# CHECK-NEXT: ValueError: repeats must be a count or a vector of counts, got shape (1, 3)
refused(lf.repeat, ids, ids[None])
# CHECK-NEXT: ValueError: reps must not be negative, got -1
refused(lf.tile, ids, (2, -1))

# CHECK-NEXT: TypeError: x must be an array or a number, got a list; convert it with numpy.asarray
refused(lf.bucketize, [1.0], edges)
# CHECK-NEXT: ValueError: sorted_sequence must have 1 dimension, got shape (2, 3)
refused(lf.bucketize, x, x)
# CHECK-NEXT: ValueError: sorted_sequence must be in ascending order, with NaN last, but position 2 is below the one before
refused(lf.bucketize, x, [1, 5, 4, 3])
# CHECK-NEXT: TypeError: right must be True or False, got 'yes'
refused(lf.bucketize, x, edges, right="yes")
# CHECK-NEXT: ValueError: side must be 'left' or 'right', got 'middle'
refused(lf.searchsorted, edges, x, side="middle")
# CHECK-NEXT: ValueError: values must match sorted_sequence on all but the last axis, but axis 0 has size 3, not 2
refused(lf.searchsorted, x, x.T)
# CHECK-NEXT: ValueError: sorter must hold positions in [0, 3), got -1
refused(lf.searchsorted, edges, x, sorter=[0, -1, 2])

# CHECK-NEXT: ValueError: add: the operands cannot be broadcast together: their sizes on axis -2 must be equal or 1, got 2 and 3
refused(lf.add, x, x.T)
# CHECK-NEXT: RangeError: add: a Python int used with int8 must lie in [-128, 127], got 300
refused(lf.add, ids.astype("i1"), 300)
# CHECK-NEXT: TypeError: subtract is not defined for bool and bool; convert with astype first
refused(lf.subtract, x > 0, x > 0)
# CHECK-NEXT: ValueError: pow: an integer's exponent must not be negative, got -2
refused(lf.pow, ids, [1, -2, 1])
# CHECK-NEXT: ValueError: max needs at least one element, but axis 1 of x has size 0
refused(lf.max, x[:, :0], axis=1)
# CHECK-NEXT: ValueError: axis must not name an axis twice, got (1, -1)
refused(lf.sum, x, axis=(1, -1))
# CHECK-NEXT: ValueError: matmul: x1 has 3 columns, so x2 must have as many rows, but has 2
refused(lf.matmul, x, x)
# CHECK-NEXT: ValueError: shape must hold the array's 6 elements, but holds 8
refused(lf.reshape, x, (4, 2))
# CHECK-NEXT: ValueError: axes must name each of the 2 axes once, got (0,)
refused(lf.permute_dims, x, (0,))

# CHECK-NEXT: TypeError: dialect.exp builds IR, so it needs an insertion point {{.*}} call linfuse.exp
refused(lf.dialect.exp, x)
# CHECK-NEXT: TypeError: x must be a scalar or ranked tensor of signless integers or floats, got tensor<*xf32>
refused(show("tensor<*xf32>"), lambda x: lf.dialect.exp(x))
