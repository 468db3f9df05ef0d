"""The compiled inner loop of dual coordinate ascent. Importing this module imports numba."""

from __future__ import annotations

import numpy as np

from ..compiling import VECTOR, compiled, inlined

# Where each row starts, and its columns and entries. Those may be the user's own, which need not be writable.
ROWS = "uint64[::1], uint32[::1], Array(float64, 1, 'C', readonly=True)"


@inlined
def _dot(entries: np.ndarray, columns: np.ndarray, x: np.ndarray) -> float:
    total = 0.0
    if len(columns):
        for k in range(len(entries)):
            total += entries[k] * x[columns[k]]
    else:
        for k in range(len(entries)):
            total += entries[k] * x[k]
    return total


@inlined
def _add(factor: float, entries: np.ndarray, columns: np.ndarray, x: np.ndarray) -> None:
    if len(columns):
        for k in range(len(entries)):
            x[columns[k]] += factor * entries[k]
    else:
        for k in range(len(entries)):
            x[k] += factor * entries[k]


@compiled(f"float64(int64[::1], {ROWS}, float64, float64{VECTOR * 7})")
def sweep(
    order: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    entries: np.ndarray,
    variance: float,
    intercept_variance: float,
    b: np.ndarray,
    curvatures: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    residuals: np.ndarray,
) -> float:
    """Maximise over each row's dual in turn, changing y and z in place. Dense rows come with no `columns`.

    It notes each row's residual as it finds it, and returns the sum of their Fenchel–Young gaps.
    """
    gap = 0.0
    for i in order:
        row = entries[starts[i] : starts[i + 1]], columns[starts[i] : starts[i + 1]]
        r = residuals[i] = b[i] - z[-1] - _dot(*row, z)
        gap += r * ((upper[i] if r > 0 else lower[i]) - y[i])
        new = min(max(y[i] + r / curvatures[i], lower[i]), upper[i])
        if new != y[i]:
            _add(variance * (new - y[i]), *row, z)
            z[-1] += intercept_variance * (new - y[i])
            y[i] = new
    return gap
