"""The compiled loop of block principal pivoting (Júdice and Pires). Importing this module imports numba.

Each variable is confined to a *piece*, an interval on which its penalty is linear. It is held if that is one point.
Solve for the others, then exchange every variable that has left its piece or is pulled off its point.
"""

from __future__ import annotations

import numpy as np

from ...linalg.matrices import EPS, Array
from ..compiling import ROWS, VALUES, compiled, inlined
from .quadratic import LEAST_PIVOT

# Equalities that the free variables cannot meet get this share of a pivot. Their huge multipliers then free others.
LEAST_EQUALITY_PIVOT = 1e-12
NOISE = 8 * EPS  # a pull of under this share of its terms frees nothing
PATIENCE = 3  # rounds without fewer exchanges; after that one variable is exchanged at a time, which cannot cycle
ROUNDS_PER_VARIABLE = 20  # a handful of rounds is usual, so this many is taken for a cycle in rounding errors


@inlined
def _cholesky_row(L: Array, i: int) -> float:
    """Turn row i of the matrix in L into that of its factor, but for the diagonal. Returns the pivot.

    The diagonal holds reciprocals.
    """
    pivot = L[i, i]
    for j in range(i):
        total = L[i, j]
        for k in range(j):
            total -= L[i, k] * L[j, k]
        L[i, j] = total * L[j, j]
        pivot -= L[i, j] ** 2
    return pivot


@inlined
def _forward(L: Array, v: Array, size: int) -> None:
    for i in range(size):
        total = v[i]
        for k in range(i):
            total -= L[i, k] * v[k]
        v[i] = total * L[i, i]


@inlined
def _backward(L: Array, v: Array, size: int) -> None:
    for i in range(size - 1, -1, -1):
        v[i] *= L[i, i]
        for k in range(i):
            v[k] -= L[i, k] * v[i]


@inlined
def _piece(lower: float, upper: float, kink: float, is_positive: bool) -> tuple[float, float, float]:
    """The ends of the piece on one side of 0, and the penalty's slope there."""
    if not kink:
        return lower, upper, 0.0
    return (max(lower, 0.0), upper, kink) if is_positive else (lower, min(upper, 0.0), -kink)


@compiled(
    f"void(Array(float64, 3, 'C', readonly=True), {ROWS}, {VALUES}, {VALUES}, {ROWS}, {ROWS}, boolean, "
    "float64[:, ::1], float64[:, ::1], float64[:, ::1], float64[:, ::1], float64[::1])"
)
def pivot(
    hessians: Array,
    kinks: Array,
    lower: Array,
    upper: Array,
    E: Array,
    shortfalls: Array,
    follows_neighbour: bool,
    points: Array,
    pulls: Array,
    steps: Array,
    prices: Array,
    pivots: Array,
) -> None:
    """For each fit, minimise ½ sᵀHs − pullᵀs + Σ kink·|z + s| with z + s within the bounds and Es = shortfall.

    There is one Hessian for all fits, or one for each. `points` holds z and gets z + s, and `pulls` gets what the
    kinks and bounds must balance. `prices` are the equalities' multipliers. `pivots` gets the least relative pivot,
    which is 0 after a failure. The first guess of the pieces comes from z, or from the fit before.
    """
    p, q = len(lower), len(E)
    L, S, W = np.empty((p, p)), np.empty((q, q)), np.empty((q, p))
    low, high, slope, v, pull = np.empty(p), np.empty(p), np.empty(p), np.empty(p), np.empty(p)
    free, price = np.empty(p, np.intp), np.empty(q)
    for fit in range(len(points)):
        own = min(fit, len(hessians) - 1)
        guide = fit - 1 if follows_neighbour and fit and pivots[fit - 1] else fit
        for j in range(p):
            x = min(max(points[guide, j], lower[j]), upper[j])
            if x == lower[j] or x == upper[j] or (x == 0 and kinks[fit, j]):
                low[j], high[j] = x, x
            else:
                low[j], high[j], slope[j] = _piece(lower[j], upper[j], kinks[fit, j], x > 0)

        fewest, patience, pivots[fit] = p + 1, PATIENCE, 0.0
        for _ in range(ROUNDS_PER_VARIABLE * p):
            # The held variables go to their points.
            size = 0
            for j in range(p):
                steps[fit, j] = low[j] - points[fit, j] if low[j] == high[j] else 0.0
                free[size] = j
                size += low[j] != high[j]
            least = 1.0
            for i in range(size):
                j = free[i]
                for k in range(i + 1):
                    L[i, k] = hessians[own, j, free[k]]
                square = _cholesky_row(L, i)
                if not square > LEAST_PIVOT * L[i, i]:
                    least = 0.0
                    break
                least = min(least, square / L[i, i])
                L[i, i] = 1 / np.sqrt(square)
                v[i] = pulls[fit, j] - slope[j]
                for k in range(p):
                    v[i] -= hessians[own, j, k] * steps[fit, k]
            if not least:
                break
            _forward(L, v, size)

            # The equalities' multipliers, through the Schur complement WWᵀ.
            for e in range(q):
                price[e], whole = -shortfalls[fit, e], 0.0
                for j in range(p):
                    price[e] += E[e, j] * steps[fit, j]
                    whole += E[e, j] ** 2 / hessians[own, j, j]
                for i in range(size):
                    W[e, i] = E[e, free[i]]
                _forward(L, W[e], size)
                S[e, : e + 1] = 0
                for i in range(size):
                    price[e] += W[e, i] * v[i]
                    for k in range(e + 1):
                        S[e, k] += W[e, i] * W[k, i]
                S[e, e] = 1 / np.sqrt(max(_cholesky_row(S, e), LEAST_EQUALITY_PIVOT * whole))
            _forward(S, price, q)
            _backward(S, price, q)
            for e in range(q):
                for i in range(size):
                    v[i] -= W[e, i] * price[e]
            _backward(L, v, size)
            for i in range(size):
                steps[fit, free[i]] = v[i]

            exchanges = 0
            for j in range(p - 1, -1, -1):
                if low[j] != high[j]:
                    x, pull[j] = points[fit, j] + steps[fit, j], slope[j]
                    is_out = x < low[j] or x > high[j]
                    if is_out and (patience or not exchanges):
                        low[j] = high[j] = low[j] if x < low[j] else high[j]
                    exchanges += is_out
                    continue
                x, kink, total, terms = low[j], kinks[fit, j], pulls[fit, j], abs(pulls[fit, j])
                for k in range(p):
                    total -= hessians[own, j, k] * steps[fit, k]
                for e in range(q):
                    total -= E[e, j] * price[e]
                pull[j] = total
                rises = x < upper[j] and total > (kink if x >= 0 else -kink) + NOISE * terms
                falls = x > lower[j] and total < (kink if x > 0 else -kink) - NOISE * terms
                if (rises or falls) and (patience or not exchanges):
                    low[j], high[j], slope[j] = _piece(lower[j], upper[j], kink, x >= 0 if rises else x > 0)
                exchanges += rises or falls
            if not exchanges:
                pivots[fit] = least
                break
            patience = PATIENCE if exchanges < fewest else max(patience - 1, 0)
            fewest = min(fewest, exchanges)

        for j in range(p):
            points[fit, j] = low[j] if low[j] == high[j] else points[fit, j] + steps[fit, j]
            pulls[fit, j] = pull[j]
        for e in range(q):
            prices[fit, e] = price[e]
