"""An attribute that is computed on first use."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class Lazy(Generic[_Value]):
    """`functools.cached_property` without its lock, which a forked child may inherit held."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]  # for help() and inspect
        value: _Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
