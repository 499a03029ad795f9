# REQUIRES: x86
# RUN: env LINFUSE_CPU=x86-64-v4 %python %s | FileCheck %s --check-prefixes=CHECK,AVX512
# RUN: env LINFUSE_CPU=x86-64-v3 %python %s | FileCheck %s --check-prefixes=CHECK,AVX2
# RUN: env LINFUSE_CPU=x86-64-v2 %python %s | FileCheck %s --check-prefixes=CHECK,SSE
# The whole pipeline, from Python to vector instructions, for three instruction sets.
import numpy as np

import linfuse as lf

encode = lf.jit(lambda x, edges: lf.one_hot(lf.bucketize(x * 0.3 + 0.1, edges), 32))
lowered = encode.lower(np.ones(100, "f4"), np.arange(31, dtype="f4"))

# CHECK:      kernels: 1
# CHECK:      arith.mulf
# CHECK:      arith.addf
# CHECK:      linfuse.sorted
# CHECK:      arith.select
print("kernels:", len(lowered.kernels), *lowered.kernels)

# The result is the only allocation.
# CHECK:      allocations: 1
print("allocations:", lowered.ir("vector").count("memref.alloc("))

# CHECK-NOT:  vfmadd
# AVX512:     vmulps {{.*}}%zmm
# AVX512:     vperm{{ps|d}} {{.*}}%zmm
# AVX2:       vmulps {{.*}}%ymm
# AVX2:       vperm{{ps|d}} {{.*}}%ymm
# SSE:        {{[[:space:]]}}mulps {{.*}}%xmm
# CHECK-NOT:  {{vfmadd|gather}}
# CHECK:      linfuse_main:
print(lowered.ir("asm"))
