"""Short ways to write a module of linalg, as text or through the bindings."""

import numpy as np
from mlir import ir
from mlir.dialects import func

PRELUDE = """
!v = tensor<?xf32>
!m = tensor<?x?xf32>
!ints = tensor<?xi32>
"""
CONSTANTS = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %f0 = arith.constant 0.0 : f32
  %i0 = arith.constant 0 : i32
"""


def main(parameters, results, body):
    """A module whose entry returns %r, or %r and %s."""
    returned = "%r, %s" if "," in results else "%r"
    head = f"func.func @main({parameters}) -> ({results})"
    return f"{PRELUDE}{head} {{{CONSTANTS}{body}\nreturn {returned} : {results}\n}}"


def generic(loops, maps, ins, outs, body):
    """`loops` has a letter for each of i and j: p if it is parallel, r if it is a reduction."""
    counters = ", ".join("ij"[: len(loops)])
    maps = ", ".join(f"affine_map<({counters}) -> ({positions})>" for positions in maps)
    kinds = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in loops)
    names, types = outs.split(":")
    return f"""
      {"%r, %s" if "," in names else "%r"} = linalg.generic
          {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} ins({ins}) outs({outs}) {{
        {body}
      }} -> ({types})"""


def whole(*shape, dtype="float32"):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng([len(shape), *shape]).integers(-9, 10, shape).astype(dtype)


def parsed(text):
    return ir.Module.parse(text, ir.Context())


def built(body, *types):
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            func.func(*map(ir.Type.parse, types), name="main")(body)
    return module
