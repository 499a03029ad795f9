"""The arguments of the call that `export` is given, matched with the function's parameters."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

NO_VALUE: Any = inspect.Parameter.empty


@dataclass
class Argument:
    name: str
    value: Any = NO_VALUE
    place: int | str | None = None
    """Its position or keyword in the example. None if that leaves it out."""
    default: Any = NO_VALUE
    is_positional: bool = True
    is_extra_keyword: bool = False
    is_static: bool = False

    @property
    def is_traced(self) -> bool:
        return self.place is not None and not self.is_static


def arguments_of(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    static: Collection[int | str],
) -> list[Argument]:
    """One for each parameter, and for each item of `*args` and `**kwargs`."""
    try:
        signature = inspect.signature(function)
        signature.bind(*args, **kwargs)
    except (TypeError, ValueError):  # If the call is wrong, tracing will say so.
        signature = inspect.signature(lambda *args, **kwargs: None)
    positions, keywords, found = dict(enumerate(args)), dict(kwargs), list[Argument]()
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            rest = enumerate(positions.items())
            found += [Argument(f"{name}[{k}]", value, place) for k, (place, value) in rest]
        elif parameter.kind is parameter.VAR_KEYWORD:
            found += [Argument(key, x, key, NO_VALUE, False, True) for key, x in keywords.items()]
        else:
            is_positional = parameter.kind is not parameter.KEYWORD_ONLY
            new = Argument(name, parameter.default, None, parameter.default, is_positional)
            if is_positional and len(found) in positions:
                new.value, new.place = positions.pop(len(found)), len(found)
            elif name in keywords and parameter.kind is not parameter.POSITIONAL_ONLY:
                new.value, new.place = keywords.pop(name), name
            found.append(new)
    for argument in found:
        argument.is_static = argument.place in static
    return found
