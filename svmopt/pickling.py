"""How results are pickled: as plain data, under names that do not depend on the file layout.

A pickle names each class that it holds. So a class that users pickle is marked `public`, and its
``__getstate__`` returns only arrays, built-in containers and other public objects. Every other
class can then be renamed or moved without breaking a stored pickle.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from svmopt.released import MIGRATIONS

#: What ``__getstate__`` returns.
State: TypeAlias = dict[str, Any]
_Class = TypeVar("_Class", bound=type)


def public(cls: _Class) -> _Class:
    """Make a class pickle as ``svmopt.Name``, or as ``svmopt.readers.Name`` if it is a reader's.

    That package must export the class. If earlier releases pickled it with another state, the
    class's entry in `released.MIGRATIONS` converts that state before the class receives it.
    """
    # doctest skips a class that names another module, unless its file lists it in __test__.
    vars(sys.modules[cls.__module__]).setdefault("__test__", {})[cls.__name__] = cls
    is_reader = cls.__module__.startswith("svmopt.readers.")
    cls.__module__ = "svmopt.readers" if is_reader else "svmopt"
    if cls.__name__ in MIGRATIONS:
        _migrate_on_load(cls, MIGRATIONS[cls.__name__])
    return cls


def _migrate_on_load(cls: Any, migrate: Callable[[State], State]) -> None:
    """Wrap the ``__setstate__`` of a class, so that it receives ``migrate(state)``."""
    set_state = cls.__setstate__

    def __setstate__(self: object, state: State) -> None:
        set_state(self, migrate(state))

    cls.__setstate__ = __setstate__
