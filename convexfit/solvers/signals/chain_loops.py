"""The compiled loops for a chain. Importing this module imports numba."""

from __future__ import annotations

import numpy as np

from ...linalg.matrices import Array
from ..compiling import VALUES, compiled


@compiled(f"void({f'{VALUES}, ' * 7}float64, float64, float64, float64[::1])")
def minimiser(
    weights: Array,
    target: Array,
    slopes: Array,
    floor: Array,
    ceiling: Array,
    lower: Array,
    upper: Array,
    start: float,
    stop: float,
    reach: float,
    x: Array,
) -> None:
    """Johnson's dynamic programme, for x between `start` and `stop`. No flow can exceed `reach`.

    The least cost of the first j coefficients, as a function of the last, lives on [left, right] and has a piecewise
    linear derivative. Its two outer pieces are held as a·x + b, and its knots in a deque, with the change in a and b.
    Crossing an edge clips the derivative to the edge's slopes. Between the two points where it meets them, the optimum
    has no jump there.
    """
    n = len(x)
    knots, highest = np.empty((2 * n + 2, 3)), np.empty(n)
    first, last = n + 1, n
    left, right = start, stop
    left_a = left_b = right_a = right_b = 0.0
    for j in range(n):
        a, b = weights[j], slopes[j] - weights[j] * target[j]
        left_a, left_b, right_a, right_b = left_a + a, left_b + b, right_a + a, right_b + b
        left = min(max(left, floor[j]), right)
        right = max(min(right, ceiling[j]), left)
        low, high = (lower[j], upper[j]) if j < n - 1 else (0.0, 0.0)

        # Where the derivative rises to `low`.
        point = left
        while first <= last and (knots[first, 0] <= left or left_a * knots[first, 0] + left_b < low):
            if knots[first, 0] >= right:
                break
            point = max(point, knots[first, 0])
            left_a, left_b = left_a + knots[first, 1], left_b + knots[first, 2]
            first += 1
        while first <= last and knots[last, 0] >= right:
            right_a, right_b = right_a - knots[last, 1], right_b - knots[last, 2]
            last -= 1
        if first > last:
            right_a, right_b = left_a, left_b
        if low >= -reach:
            end = knots[first, 0] if first <= last else right
            if left_a * point + left_b < low:
                point = min(max((low - left_b) / left_a, point), end) if left_a > 0 else end
            if point < right:
                first -= 1
                knots[first, 0], knots[first, 1], knots[first, 2] = point, left_a, left_b - low
            else:
                right_a, right_b, last = 0.0, low, first - 1
            left, left_a, left_b = start, 0.0, low
        x[j] = point

        # Where it falls to `high`, coming from the right.
        point = right
        if high <= reach:
            while first <= last and right_a * knots[last, 0] + right_b > high:
                point = knots[last, 0]
                right_a, right_b = right_a - knots[last, 1], right_b - knots[last, 2]
                last -= 1
            if first > last:
                right_a, right_b = left_a, left_b
            end = knots[last, 0] if first <= last else x[j]
            if right_a * point + right_b > high:
                point = max(min((high - right_b) / right_a, point), end) if right_a > 0 else end
            if point > left:
                last += 1
                knots[last, 0], knots[last, 1], knots[last, 2] = point, -right_a, high - right_b
            else:
                left_a, left_b, first = 0.0, high, last + 1
            right, right_a, right_b = stop, 0.0, high
        highest[j] = point

    for j in range(n - 2, -1, -1):
        x[j] = min(max(x[j + 1], x[j]), highest[j])


@compiled(f"void({f'{VALUES}, ' * 6}float64[::1])")
def flows(weights: Array, least: Array, most: Array, lower: Array, upper: Array, x: Array, flow: Array) -> None:
    """Flows that prove x optimal. At node j the flow grows by a subgradient, between least[j] and most[j].

    Going forward finds the range of flows that each edge can be given, and going back picks one.
    """
    highest = np.empty(len(flow))
    low = high = 0.0
    for j in range(len(flow)):
        smallest = upper[j] if x[j + 1] > x[j] and upper[j] < np.inf else lower[j]
        largest = lower[j] if x[j + 1] < x[j] and lower[j] > -np.inf else upper[j]
        low = min(max(low + least[j], smallest), largest)
        high = min(max(high + most[j], smallest), largest)
        flow[j], highest[j] = low, high
    after = 0.0
    for j in range(len(flow), 0, -1):
        low, high = after - most[j], after - least[j]
        after = min(max(min(max(after, low), high), flow[j - 1]), highest[j - 1])
        if weights[j] == 0:  # which leaves nothing to take up a rounding error
            after = min(max(after, low), high)
        flow[j - 1] = after
