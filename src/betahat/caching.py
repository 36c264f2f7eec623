"""Results that are kept on the object that they are of. Every layer may import this module.

In Python 3.11 the standard cached property holds a single lock for all instances, which would let only one
thread at a time prepare a block, and which a fork can inherit while it is held.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

__all__ = ["altered", "cached_property", "once", "once_each"]

Owner = TypeVar("Owner")
Result = TypeVar("Result")


def once(work: Callable[[], Result]) -> Callable[[], Result]:
    """The work, done at the first call. It is then let go, with all that it holds."""

    def kept() -> Result:
        nonlocal work
        found = work()
        work = lambda: found  # noqa: E731
        return found

    return kept


def altered(owner: Owner, **changes: object) -> Owner:
    """As `dataclasses.replace` in a fifth of the time, for a class that checks and caches nothing."""
    other = object.__new__(type(owner))
    vars(other).update(vars(owner), **changes)
    return other


def once_each(compute: Callable[[Owner], Result]) -> Callable[[Owner], Result]:
    """As a cached property, for a function of an object whose class belongs to a lower layer."""
    name = f"{compute.__module__}.{compute.__name__}"

    def kept(owner: Owner) -> Result:
        known: dict[str, Result] = owner.__dict__
        return known[name] if name in known else known.setdefault(name, compute(owner))

    return kept


if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        def __init__(self, compute):
            self.compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.compute.__name__] = self.compute(instance)
            return value
