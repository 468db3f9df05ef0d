"""The compiled inner loop of coordinate descent. Importing this module imports numba."""

from __future__ import annotations

import numpy as np

from ..compiling import SPARSE_COLUMNS, VECTOR, compiled


@compiled(f"void({SPARSE_COLUMNS}{VECTOR * 7})")
def sweep(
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
