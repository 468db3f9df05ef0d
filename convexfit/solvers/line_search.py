"""An exact line search for a convex function, given its derivative along the line."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

# The values are empirical. They trade evaluations of the derivative against further Newton steps.
FLAT = 1e-4  # a derivative of at most this share of the initial one counts as 0
GROWTH = 8  # of the step length, until the minimum is bracketed
SHRINKAGE = 64  # of the step length while the bracket starts at 0, where it has no geometric mean
LONGEST_STEP = 1e12  # a function that still falls here is taken to be unbounded
NARROW_BRACKET = 1e-9  # a bracket of this relative width rarely holds a kink, so interpolation alone will do
CLOSED_BRACKET = 1e-14  # at this relative width, its ends differ by little more than rounding
MOST_EVALUATIONS = 100  # half of them bisect, which is about enough to close any bracket


def step_length(slope_at: Callable[[float], float], initial_slope: float, tolerance: float, may_extend: bool) -> float:
    """The step length at which the slope is within `tolerance` times the initial one of 0. It is 0 if there is none.

    A full step that does not overshoot is taken, unless `may_extend` and it leaves over half of the slope.
    """
    if not initial_slope < 0:
        return 0.0
    low, low_slope = 0.0, initial_slope
    high, high_slope = 1.0, slope_at(1.0)
    should_extend = may_extend and high_slope < initial_slope / 2
    if high_slope <= -FLAT * initial_slope and not should_extend:
        return 1.0
    while high_slope < 0:
        if high > LONGEST_STEP:
            return 0.0
        low, low_slope = high, high_slope
        high *= GROWTH
        high_slope = slope_at(high)
    return _root(slope_at, low, low_slope, high, high_slope, -tolerance * initial_slope)


def _root(
    slope_at: Callable[[float], float], low: float, low_slope: float, high: float, high_slope: float, tolerance: float
) -> float:
    """Regula falsi, in the Illinois variant: an end that stays put twice running has its slope halved.

    The slope can be close to a staircase, on which interpolation crawls. So every other trial bisects.
    """
    last_moved = None
    for trial in range(MOST_EVALUATIONS):
        if trial % 2 == 1 and high - low > NARROW_BRACKET * high:
            length = np.sqrt(low * high) if low > 0 else high / SHRINKAGE
        else:
            length = (low * high_slope - high * low_slope) / (high_slope - low_slope)
        slope = slope_at(length)
        if abs(slope) <= tolerance or high - low <= CLOSED_BRACKET * high:
            return length
        if slope < 0:
            low, low_slope = length, slope
            if last_moved == "low":
                high_slope /= 2
            last_moved = "low"
        else:
            high, high_slope = length, slope
            if last_moved == "high":
                low_slope /= 2
            last_moved = "high"
    return high
