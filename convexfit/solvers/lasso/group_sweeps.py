"""The compiled inner loops of block coordinate descent. Importing this module imports numba.

The columns of group g are those from ends[g] to ends[g + 1]. The other arguments are as in `sweeps.py`.
"""

from __future__ import annotations

import numpy as np

from ..compiling import SPARSE_COLUMNS, VECTOR, compiled

MOST_ROOT_STEPS = 60  # for a group's scale: enough for bisection alone, while Newton's method needs two or three
ROOT_ACCURACY = 1e-14  # of ‖w‖ = 1; some 50 ε, the rounding error of a long sum


@compiled(f"void({SPARSE_COLUMNS}, int64[::1]{VECTOR * 2})")
def bound_curvatures(
    starts: np.ndarray,
    rows: np.ndarray,
    entries: np.ndarray,
    ends: np.ndarray,
    sums: np.ndarray,
    curvatures: np.ndarray,
) -> None:
    """Raise `curvatures` to Gershgorin's bound on each group's Gram matrix. `sums` is a zero for each row."""
    for g in range(len(curvatures)):
        for i in range(starts[ends[g]], starts[ends[g + 1]]):
            sums[rows[i]] += abs(entries[i])
        for j in range(ends[g], ends[g + 1]):
            total = 0.0
            for i in range(starts[j], starts[j + 1]):
                total += abs(entries[i]) * sums[rows[i]]
            curvatures[g] = max(curvatures[g], total)
        for i in range(starts[ends[g]], starts[ends[g + 1]]):
            sums[rows[i]] = 0


@compiled(f"void({SPARSE_COLUMNS}, int64[::1]{VECTOR * 10})")
def sweep(
    starts: np.ndarray,
    rows: np.ndarray,
    entries: np.ndarray,
    ends: np.ndarray,
    curvatures: np.ndarray,
    along: np.ndarray,
    thresholds: np.ndarray,
    ridge: np.ndarray,
    stretch: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    pulls: np.ndarray,
    values: np.ndarray,
    residual: np.ndarray,
) -> None:
    """A proximal gradient step on each group in turn. `stretch` includes λ, and `pulls` is room to work in.

    The step is x = clip(pull / (curvature + ridge + stretch² / s)), for the scale s at which w = stretch·x / s has
    length 1; or 0 if w is shorter even as s falls to 0.
    """
    multiple = residual[-1]
    for g in range(len(curvatures)):
        first, last, curvature = ends[g], ends[g + 1], curvatures[g]
        squared_dual, squared_scale, squared_limit = 0.0, 0.0, 0.0
        for j in range(first, last):
            pull = curvature * values[j] + multiple * along[j]
            for i in range(starts[j], starts[j + 1]):
                pull += entries[i] * residual[rows[i]]
            pulls[j] = pull = pull - min(max(pull, -thresholds[j]), thresholds[j])
            if stretch[j] > 0 and (upper[j] if pull > 0 else lower[j]) != 0:
                squared_dual += (pull / stretch[j]) ** 2
                squared_scale += (stretch[j] * values[j]) ** 2
                squared_limit += (stretch[j] * pull / curvature) ** 2

        # Newton's method on 1 / ‖w‖ = 1, kept within a bracket.
        scale, low, high = 0.0, 0.0, np.sqrt(squared_limit)
        if squared_dual > 1:
            scale = np.sqrt(squared_scale)
            for _ in range(MOST_ROOT_STEPS):
                scale = scale if low < scale < high else (low + high) / 2
                square, fall = 0.0, 0.0  # ‖w‖², and minus half its derivative
                for j in range(first, last):
                    divisor = (curvature + ridge[j]) * scale + stretch[j] ** 2
                    unbounded = pulls[j] * scale / divisor
                    x = min(max(unbounded, lower[j]), upper[j])
                    term = (stretch[j] * x / scale) ** 2
                    square += term
                    fall += term * ((curvature + ridge[j]) / divisor if x == unbounded else 1 / scale)
                excess = np.sqrt(square) - 1
                if abs(excess) <= ROOT_ACCURACY:
                    break
                low, high = (scale, high) if excess > 0 else (low, scale)
                scale += excess * square / fall

        for j in range(first, last):
            shrinkage = stretch[j] ** 2 / scale if stretch[j] > 0 and scale > 0 else 0.0
            new = 0.0 if stretch[j] > 0 and scale <= 0 else pulls[j] / (curvature + ridge[j] + shrinkage)
            new = min(max(new, lower[j]), upper[j])
            step = new - values[j]
            if step != 0:
                values[j] = new
                multiple += step * along[j]
                for i in range(starts[j], starts[j + 1]):
                    residual[rows[i]] -= step * entries[i]
    residual[-1] = multiple
