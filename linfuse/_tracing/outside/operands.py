"""Reads from a function's bytecode what the operands of its `is` tests are."""

import dis
from collections.abc import Collection, Iterable, Iterator, Sequence

_LOADS = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")

SIZE, OTHER, _NO_NUMBER = "<size>", "<other>", "<no number>"


def is_constant(step: dis.Instruction) -> bool:
    return step.opname in _CONSTANTS


def names_of(step: dis.Instruction) -> tuple[str, ...]:
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def names_loaded(earlier: Iterable[dis.Instruction]) -> list[str]:
    """The dotted names of the two values that the last steps load; "" for a computed one."""
    names, attributes = list[str](), ""
    for step in earlier:
        if step.opname == "LOAD_ATTR":
            attributes = f".{step.argval}{attributes}"
        elif len(names) < 2 and step.opname.startswith(_LOADS):
            *others, last = names_of(step)
            names, attributes = [*names, last + attributes, *others], ""
        else:
            break
    return [*names, "", ""][:2]


def tests_of_sizes(
    steps: Sequence[dis.Instruction], cells: Collection[str]
) -> Iterator[tuple[int, str]]:
    """Each `is` on a shape or size, by position, with its other operand: SIZE, OTHER, or a dotted
    name from outside. Sizes are followed through subscripts, arithmetic and local variables, of
    which `cells` are those that inner functions share."""
    stack, variables = list[str](), dict[str, str]()

    def pop() -> str:
        return stack.pop() if stack else OTHER

    for k, step in enumerate(steps):
        op, depth = step.opname, len(stack) + dis.stack_effect(step.opcode, step.arg, jump=False)
        if op.startswith(("STORE_FAST", "STORE_DEREF", *_LOADS)):
            for name, action in zip(names_of(step), op.split("_")[::2] * 2, strict=False):
                if action == "STORE":
                    variables[name] = pop()
                else:
                    is_local = "FAST" in op or name in cells
                    stack.append(variables.get(name, OTHER) if is_local else name)
        elif is_constant(step):
            stack.append(OTHER if type(step.argval) is int else _NO_NUMBER)
        elif op == "LOAD_ATTR":
            owner = pop()
            outside = OTHER if owner in (SIZE, OTHER) else f"{owner}.{step.argval}"
            stack.append(SIZE if step.argval in ("shape", "size") else outside)
        elif op in ("BINARY_SUBSCR", "BINARY_OP"):
            right, left = pop(), pop()
            is_subscript = op == "BINARY_SUBSCR" or step.argrepr == "[]"
            stack.append(SIZE if left == SIZE or (right == SIZE and not is_subscript) else OTHER)
        elif op == "UNPACK_SEQUENCE":
            stack += [SIZE if pop() == SIZE else OTHER] * step.argval
        elif op == "IS_OP":
            pair = [pop(), pop()]
            if SIZE in pair and _NO_NUMBER not in pair:
                pair.remove(SIZE)
                yield k, pair[0]
        elif op != "EXTENDED_ARG":
            del stack[max(depth - 1, 0) :]
        stack += [OTHER] * (depth - len(stack))
