"""The inner loops, each written twice: in NumPy as a definition, and in Cython for speed.

``rows.py`` defines what ``rows.pxi`` computes, and so on. The names below are the compiled loops if
``compiled.pyx`` was built from the current sources, and otherwise the definitions. Setting the
environment variable SVMOPT_CORE to "numpy" selects the definitions on purpose.

Arrays are C-contiguous, of float64 or intp unless stated. A compiled loop refuses any other.
"""

from __future__ import annotations

import os
import sys
import warnings
import zlib
from importlib import import_module
from pathlib import Path

from svmopt._core.ascent import ascent_pass
from svmopt._core.blocks import add_rows, block_times, cached_block, store_rows, upper_block
from svmopt._core.decomposition import Decomposition
from svmopt._core.factors import (
    NormalEquations,
    cholesky,
    cholesky_append,
    cholesky_isolate,
    cholesky_solve,
)
from svmopt._core.newton import Subproblem, shrink
from svmopt._core.rows import RowProducts, first_duplicates
from svmopt._core.strips import fill_strips, kernel_rows, kernel_times, nonzero_entries
from svmopt._core.tiles import gaussian, polynomial, sparse_by_sparse

__all__ = [
    "Decomposition",
    "NormalEquations",
    "RowProducts",
    "Subproblem",
    "add_rows",
    "ascent_pass",
    "block_times",
    "cached_block",
    "cholesky",
    "cholesky_append",
    "cholesky_isolate",
    "cholesky_solve",
    "fill_strips",
    "first_duplicates",
    "gaussian",
    "kernel_rows",
    "kernel_times",
    "nonzero_entries",
    "polynomial",
    "shrink",
    "sparse_by_sparse",
    "store_rows",
    "upper_block",
]

# Python started in a clone imports the clone, while `pip install .` built the core elsewhere.
__path__ += [os.path.join(folder, "svmopt", "_core") for folder in sys.path]

_load_errors: list[str] = []  # why the compiled core is missing; emptied by the warning


def _load() -> bool:
    """Replace the NumPy loops with the compiled ones, and return whether that succeeded."""
    if os.environ.get("SVMOPT_CORE") == "numpy":
        return False
    try:
        compiled = import_module("svmopt._core.compiled")
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError)
        _load_errors.append("was not built" if is_absent else f"does not load ({error})")
        return False
    sources = sorted(Path(__file__).parent.glob("*.p[xy][ix]"))  # as in setup.py
    if sources and zlib.crc32(b"".join(map(Path.read_bytes, sources))) != compiled.CHECKSUM:
        _load_errors.append("was built from other sources")
        return False
    globals().update({name: getattr(compiled, name) for name in __all__})
    return True


IS_COMPILED = _load()


def warn_if_missing() -> None:
    """Warn, once in a process, if the compiled core did not load."""
    if _load_errors:
        warnings.warn(
            f"svmopt's compiled core {_load_errors.pop()}, so the native solver and the kernels "
            "run on NumPy: the answers are as good, but take several times as long. Install a C "
            "compiler, then svmopt again with pip's --force-reinstall --no-cache-dir. To go on "
            "without the core and this warning, set SVMOPT_CORE=numpy.",
            RuntimeWarning,
            stacklevel=2,
        )
