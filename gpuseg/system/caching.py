"""A cached property that takes no lock."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # mypy knows this one's type without inferring it, so the order in which it reads files is no matter
    from functools import cached_property as cached
else:

    class cached:
        """As `functools.cached_property`, which before Python 3.12 holds one lock for all the objects of a class.

        That would make batches on different threads wait for each other, and could hang a forked child.
        """

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            value = instance.__dict__[self._compute.__name__] = self._compute(instance)
            return value


__all__ = ["cached"]
