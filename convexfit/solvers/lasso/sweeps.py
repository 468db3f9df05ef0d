"""The compiled inner loop of coordinate descent. Importing this module imports numba."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numba
import numpy as np

# With a signature numba compiles at once, so any trouble with its cache comes here and not in the middle of a fit.
_SIGNATURE = "void(uint64[::1], uint32[::1]" + ", float64[::1]" * 8 + ")"
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def _sweep(
    starts: np.ndarray,
    rows: np.ndarray,
    entries: np.ndarray,
    along: np.ndarray,
    thresholds: np.ndarray,
    damping: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    values: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Minimise over each unit column in turn, changing `values` and `residual` in place.

    Column j is a sparse one less along[j] times the free column. The free column would fill every row, so its
    multiple is kept apart, in residual[-1].
    """
    multiple = residual[-1]
    for j in range(len(values)):
        target = values[j] + multiple * along[j]
        for i in range(starts[j], starts[j + 1]):
            target += entries[i] * residual[rows[i]]
        new = (target - min(max(target, -thresholds[j]), thresholds[j])) * damping[j]
        new = min(max(new, lower[j]), upper[j])
        step = new - values[j]
        if step != 0:
            values[j] = new
            multiple += step * along[j]
            for i in range(starts[j], starts[j + 1]):
                residual[rows[i]] -= step * entries[i]
    residual[-1] = multiple


def _compiled(function: Callable[..., None]) -> Callable[..., None]:
    """From numba's cache if that works. Under NUMBA_DISABLE_JIT, numba gives back the plain function."""
    try:
        return numba.njit(_SIGNATURE, cache=True, **_OPTIONS)(function)
    except Exception:  # a damaged or unwritable cache raises all kinds
        with suppress(Exception):
            # This empties the cache, so that the next process can fill it again.
            numba.njit(cache=True)(function).recompile()
        return numba.njit(_SIGNATURE, **_OPTIONS)(function)


sweep = _compiled(_sweep)
