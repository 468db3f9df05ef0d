"""Compile a loop. Importing this module imports numba."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.extending import register_jitable

# Read-only and of any stride, so that one number can stand for all entries.
VALUES = "Array(float64, 1, 'A', readonly=True)"
ROWS = "Array(float64, 2, 'A', readonly=True)"
SPARSE_COLUMNS = "uint64[::1], uint32[::1], float64[::1]"  # where each starts, and the rows and entries
VECTOR = ", float64[::1]"
_OPTIONS = {"nogil": True, "error_model": "numpy"}
# For a compiled loop's helpers. Their sums may be taken in any order, so that the processor can do several at once.
inlined = register_jitable(fastmath={"reassoc", "contract"}, error_model="numpy", forceinline=True, _nrt=False)


def compiled(signature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """From numba's cache if that works. With a signature numba compiles at once, so any trouble with it comes here."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(signature, cache=True, **_OPTIONS)(function)
        except Exception:  # a damaged or unwritable cache raises all kinds
            with suppress(Exception):
                # This empties the cache, so that the next process can fill it again.
                numba.njit(cache=True)(function).recompile()
            return numba.njit(signature, **_OPTIONS)(function)

    return decorate
