"""A cached property without a lock. Every layer may import this module.

In Python 3.11 the standard one holds a single lock for all instances, which would let only one
thread at a time prepare a block, and which a fork can inherit while it is held.
"""

from typing import TYPE_CHECKING

__all__ = ["cached_property"]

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
