"""The notes of one trace, and what its proxies, stand-ins and twins may ask of their watcher."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Protocol

from linfuse.dialect.core.tensor import Tensor
from linfuse.dialect.support import scope
from linfuse.runtime.inputs.arrays import Array

from .identities import Identities
from .kinds import Authors
from .loans import Loans
from .state import Place, Read, State


class Trace(scope.Scope, Protocol):
    """What a watcher needs of the tracer, to make an array from outside a hidden argument."""

    convert: Callable[[Any, str], Array] | None

    def is_argument(self, value: Any, /) -> bool: ...

    def argument(self, array: Array, value: Any, /, *, is_outside: bool) -> Tensor: ...


class BaseWatcher(ABC):
    """watcher.py has the abstract methods, which make proxies, stand-ins and twins in turn."""

    def __init__(self, tracer: Trace) -> None:
        self.tracer, self.state, self.is_open = tracer, State(), True
        self.is_users = Authors()
        self.identities = Identities(self.state)
        self.loans = Loans()
        self.deferred = 0
        self.uses_array_api = False
        """Then linfuse's operators stand for NumPy's, which give views."""
        self.has_foreign_operators = False
        """Whether the function may hold an object that would not take a size for an int."""
        self.has_times = False
        """Whether an argument holds them."""
        self.reads: dict[Hashable, Read] = {}
        self._stored: dict[Hashable, Read] = {}
        """What the function has left in each place. A call needs no trace if that is there."""
        self._changed: dict[int, str] = {}

    @property
    def is_tracing(self) -> bool:
        return self.is_open and scope.current() is self.tracer

    def note(self, place: Place) -> Any:
        """What a place holds. The trace is valid while it does."""
        value, key = place.get(), place.identity
        if id(place.holder) in self._changed:
            self.trace_each_call(
                f"the function changes and reads {self._changed[id(place.holder)]}"
            )
        if self.is_open and key not in self.reads and key not in self._stored:
            self.reads[key] = Read(place, value)
        return value

    def trace_each_call(self, reason: str) -> None:
        self.state.volatile = self.state.volatile or reason

    def changed(self, container: Any, name: str) -> None:
        self._changed[id(container)] = name

    @abstractmethod
    def run(self, function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls a function that the user's code has reached."""

    @abstractmethod
    def operate(
        self,
        host: Callable[..., Any],
        traced: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """Has NumPy or the trace do a piece of work on stand-ins: see deferring.py."""

    @abstractmethod
    def read(self, place: Place) -> Any:
        """Notes what a place holds, and gives that as the function is to see it."""

    @abstractmethod
    def wrap(self, value: Any, name: str, is_local: bool = False) -> Any:
        """What the function gets for an object that is outside."""

    @abstractmethod
    def items_of(self, items: tuple[Any, ...], name: str) -> Iterator[Any]:
        """The items of a tuple that is outside, as the function is to see them."""

    @abstractmethod
    def adopt(self, value: Any, is_borrowed: bool = False) -> Any:
        """What the function gets for an object that a library or a class has just made."""

    @abstractmethod
    def opened(self, value: Any, depth: int = 0, is_result: bool = False) -> Any:
        """With plain containers in place of proxies of them, for code that only reads those.
        In a result, a subclass of dict stays one."""

    @abstractmethod
    def real(self, value: Any) -> Any:
        """The real objects, on which the trace then depends as a whole."""

    @abstractmethod
    def as_key(self, value: Any) -> Any:
        """The real objects, for a use that does not look into them."""

    @abstractmethod
    def watch_methods(self, kind: Any) -> None:
        """For a class whose objects reach the function as they are, such as an Enum's members."""

    @abstractmethod
    def stored(self, place: Place, *value: Any) -> tuple[Any, ...]:
        """What is to be put in a place outside. Without a value, the place is emptied."""

    @abstractmethod
    def published(self, value: Any, name: str, may_be_traced: bool = False) -> Any:
        """The real objects for values that outlive the trace."""
