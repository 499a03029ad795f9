# RUN: %python %s | FileCheck %s
# A mistake inside jit says what to do instead.
import numpy as np
from printing import refused

import linfuse as lf

x = np.float32([1, -2, 3])

# CHECK:      TypeError: A condition needs the value of a traced array
# CHECK-SAME: Use lf.where(condition, a, b){{.*}}(at jit_diagnostics.py:[[#@LINE+1]])
refused(lf.jit(lambda x: x if x > 0 else -x), x)
# CHECK-NEXT: TypeError: depth must be known when the function is traced{{.*}}static_argnames
refused(lf.jit(lambda x, depth: lf.one_hot(x, depth)), x, 4)
# CHECK-NEXT: TypeError: float() needs the value of a traced array{{.*}}x.astype('float64')
refused(lf.jit(lambda x: float(lf.sum(x))), x)
# CHECK-NEXT: TypeError: numpy.linalg.eigvals is not supported on a traced array
refused(lf.jit(np.linalg.eigvals), x)
# CHECK-NEXT: TypeError: a traced array can be iterated over if it has at most 256 rows, got 300
refused(lf.jit(lambda x: [2 * value for value in x]), np.tile(x, 100))
# CHECK-NEXT: TypeError: this size depends on the data{{.*}}use it in arithmetic
refused(lf.jit(lambda x, n: range(len(lf.repeat(x, n)))), x, np.arange(3))
# CHECK-NEXT: TypeError: np.random.normal draws random numbers{{.*}}pass them as an argument
refused(lf.jit(lambda y: y + np.random.normal()), x)
# CHECK-NEXT: TypeError: mode must hold numbers{{.*}}'fast'{{.*}}static_argnames
refused(lf.jit(lambda x, mode: x), x, "fast")

kept = []
lf.jit(lambda x: kept.append(x))(x)
# CHECK-NEXT: TypeError: a traced value was used outside the jit call that made it; return it
refused(lf.exp, kept[0])
