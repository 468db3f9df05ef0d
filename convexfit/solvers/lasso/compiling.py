"""Compile a loop with numba. Importing this module imports numba."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numba

_OPTIONS = {"nogil": True, "error_model": "numpy"}

SPARSE_COLUMNS = "uint64[::1], uint32[::1], float64[::1]"  # where each starts, and the rows and entries
VECTOR = ", float64[::1]"


def compiled(signature: str, function: Callable[..., None]) -> Callable[..., None]:
    """From numba's cache if that works. Under NUMBA_DISABLE_JIT, numba gives back the plain function.

    With a signature numba compiles at once, so any trouble with its cache comes here and not in the middle of a fit.
    """
    try:
        return numba.njit(signature, cache=True, **_OPTIONS)(function)
    except Exception:  # a damaged or unwritable cache raises all kinds
        with suppress(Exception):
            # This empties the cache, so that the next process can fill it again.
            numba.njit(cache=True)(function).recompile()
        return numba.njit(signature, **_OPTIONS)(function)
