"""`cached_property` as Python 3.12 has it.

That of 3.11 takes one lock for all instances of a class. Threads then wait for each other's disk access, and a process
that is forked while another thread holds the lock waits for ever.
"""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance, owner=None):
            return self if instance is None else instance.__dict__.setdefault(self.attrname, self.func(instance))
