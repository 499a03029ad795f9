"""CINN's NetBuilder: a program put together one operator at a time, with static shapes.

>>> from linfuse import common, frontend
>>> builder = frontend.NetBuilder(name="example")
>>> x = builder.create_input(type=common.Int(32), shape=(2,), id_hint="x")
>>> y = builder.repeat(x, 2, 0)
>>> target = common.DefaultHostTarget()
>>> data = np.array([4, 5], "int32")
>>> [result] = builder.build().build_and_get_output(target, [x], [data], [y])
>>> result.numpy(target)
array([4, 4, 5, 5], dtype=int32)
"""

from ._cinn.builder import NetBuilder
from ._cinn.graph import Instruction, Variable
from ._cinn.program import Program, Tensor

__all__ = ["Instruction", "NetBuilder", "Program", "Tensor", "Variable"]
