"""How svmopt compiles the inner loops that BLAS cannot express."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numba

from svmopt.interrupts import interrupt_deferred

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compiler(*liberties: str) -> Callable[[_Function], _Function]:
    options = {"nogil": True, "error_model": "numpy", "fastmath": set(liberties)}

    def compile_lazily(function: _Function) -> _Function:
        try:
            loop = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no folder to cache in, as on a read-only system
            loop = numba.njit(**options)(function)
        if hasattr(loop, "compile"):  # NUMBA_DISABLE_JIT leaves a plain function
            loop.compile = interrupt_deferred()(loop.compile)  # LLVM's callbacks swallow Ctrl-C
        return loop

    return compile_lazily


#: IEEE arithmetic, operation by operation, as written.
strict = _compiler()
#: May fuse a product and a sum into one rounding.
fused = _compiler("contract")
#: May also reorder sums, which lets them use vector instructions.
reordered = _compiler("contract", "reassoc", "nsz")
