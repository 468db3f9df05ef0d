"""Losses that make a linear program, with no penalty or constraint: L1, quantiles and L∞."""

from __future__ import annotations

import daqp
import numpy as np
from scipy.linalg import blas, lapack

from ...certify.certificate import Candidate, Dual
from ...linalg.matrices import EPS, Array, norm, squares
from ..base import Failure, zero_dual
from ..loss_duals import Explicit
from .rows import DEGENERATE, LU, Rows

# The start takes so many reweighted steps per root of the number of entries, each stretched by OVERRELAXATION.
# The least residual that the weights heed falls by FLOOR_FACTOR at each. All three are empirical.
REWEIGHTINGS, OVERRELAXATION, FLOOR_FACTOR = 0.12, 1.8, 0.6
PIVOTS_PER_VARIABLE = 20  # two or three are usual, so this many are taken for a cycle
# The residuals are moved by up to this share of their mean size, so that none ties with another.
TIE_BREAK = 1e-11
# A residual within this share of its terms is 0, as that of a copy of a basic row is.
RESIDUAL_ROUNDING = 16 * EPS
# A linear program keeps its optimum under a ridge that is small enough (Mangasarian and Meyer). Else the dual shows it.
VANISHING_RIDGE = 1e-6


def simplex(rows: Rows, start: Array | None) -> Candidate:
    """For L1 and quantiles. The optimum fits as many rows exactly as there are variables: the basis."""
    X, b = rows.X, rows.b
    lower, upper = np.zeros(len(b)) + rows.loss.lower, np.zeros(len(b)) + rows.loss.upper
    residual = b - X @ (rows.least_squares() if start is None else start)
    Q = X @ rows.problem.factor.inverse
    basis, is_above = _pivot(Q, _reweighted(Q, residual, lower, upper), lower, upper)

    system, y = LU(X[basis]), np.where(is_above, upper, lower)
    z = system.solve(b[basis])
    residual = rows.precise_residual(z)
    step = system.solve(residual[basis])
    residual -= X @ step
    if (np.where(is_above, -residual, residual) > RESIDUAL_ROUNDING * (abs(X) @ abs(z))).any():
        raise Failure("breaking ties led to a neighbouring vertex")
    for _ in range(2):  # solve for the basis's duals, then refine them
        y[basis] -= system.solve(y @ X, transposed=True)
    if not (np.minimum(upper - y, y - lower) / (upper - lower))[basis].min() > DEGENERATE:
        raise Failure("the optimum may not be unique")
    return rows.candidate(z + step, step, residual, Dual(Explicit(y), zero_dual(rows.problem).penalties))


def _reweighted(Q: Array, r: Array, lower: Array, upper: Array) -> Array:
    """The residuals after a few steps of iteratively reweighted least squares, each of which saves several pivots."""
    middles, halves, floor = (lower + upper) / 2, (upper - lower) / 2, abs(r).sum() / len(r)
    columns, tilt = np.ascontiguousarray(Q.T), middles @ Q
    for _ in range(round(REWEIGHTINGS * np.sqrt(Q.size))):
        floor *= FLOOR_FACTOR
        weighted = columns * (halves / np.maximum(abs(r), floor))
        r = r - OVERRELAXATION * lapack.dposv(weighted @ Q, weighted @ r + tilt)[1] @ columns
    return r


def _pivot(Q: Array, r: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The simplex method with long steps (Barrodale and Roberts) along the steepest edge, on orthonormal columns.

    Returns the optimal basis, and a mask of the rows that lie above the fit.
    """
    (m, p), widths, size = Q.shape, upper - lower, abs(r).sum() / len(r)
    middles, reaches = (lower + upper) / 2, (0.5 + DEGENERATE) * widths
    # The first basis prefers rows with small residuals, as far as they are independent.
    basis = lapack.dgeqp3(Q.T / (abs(r) + size / m))[1][:p].astype(int) - 1
    tableau = (LU(Q[basis]).solve(np.eye(p), transposed=True) @ Q.T).T  # each row in terms of the basic ones
    r = r + TIE_BREAK * size * np.cos(np.arange(m) ** 2)
    r -= tableau @ r[basis]
    for _ in range(PIVOTS_PER_VARIABLE * p):
        r[basis] = np.inf  # so that no step reaches them
        # With each basic row's dual in the middle of its range, this is how far it must move down to balance.
        y = np.where(r > 0, upper, lower)
        y[basis] = middles[basis]
        moves = y @ tableau
        descents = abs(moves) - reaches[basis]
        leaving = (descents / np.sqrt(squares(tableau))).argmax()
        if not descents[leaving] > 0:
            return basis, r > 0
        # Each residual that changes sign along the edge lessens the descent. The one that ends it enters.
        edge = tableau[:, leaving].copy()
        order = (edge / r * -moves[leaving]).argsort()
        entering = order[(abs(edge) * widths)[order].cumsum()[:-1].searchsorted(descents[leaving])]
        r[basis[leaving]] = 0
        r -= r[entering] / edge[entering] * edge
        row = tableau[entering].copy()
        row[leaving] -= 1
        tableau = blas.dger(-1 / edge[entering], edge, row, a=tableau, overwrite_a=True)
        basis[leaving] = entering
    raise Failure("the pivots cycled")


def minimax(rows: Rows, start: Array | None) -> Candidate:
    """For L∞. At the optimum, one row more than there are variables has the largest weighted residual: the level."""
    X, b, (m, p) = rows.X, rows.b, rows.X.shape
    weights, last = np.zeros(m) + rows.loss.weights, np.eye(1, p + 1, p)[0]
    residual = b - X @ (rows.least_squares() if start is None else start)
    if not norm(residual):
        raise Failure("the fit is exact")
    # Divide by the level: maximise s, subject to |weights · (s · residual + Xv)| ≤ 1. Each column gets unit size.
    columns = np.column_stack([X @ rows.problem.factor.inverse, residual]) * weights[:, None]
    columns /= np.sqrt(squares(columns))
    limits = np.ones(m)
    *_, status, info = daqp.solve(
        np.eye(p + 1), -last / VANISHING_RIDGE, np.ascontiguousarray(columns), limits, -limits, primal_tol=DEGENERATE
    )
    worst = info["lam"].nonzero()[0]
    if status != 1 or len(worst) != p + 1:
        raise Failure("the optimum may not be unique")

    per_level = np.sign(info["lam"][worst]) / weights[worst]
    matrix = np.column_stack([X[worst], per_level])
    system = LU(matrix)
    found = system.solve(b[worst])
    residual = rows.precise_residual(found[:p])
    step = system.solve(residual[worst] - found[p] * per_level)[:p]
    sizes = abs(residual - X @ step) * weights
    y = np.zeros(m)
    for _ in range(2):  # solve for the duals, then refine them
        y[worst] += system.solve(last - y[worst] @ matrix, transposed=True)
    if not (y[worst] * per_level).min() > DEGENERATE or sizes.max() > sizes[worst].max() * (1 + RESIDUAL_ROUNDING):
        raise Failure("the vertex is not the one optimum")
    return rows.candidate(found[:p] + step, step, residual, Dual(Explicit(y), zero_dual(rows.problem).penalties))
