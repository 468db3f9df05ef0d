"""A loss of two lines under a ridge, by coordinate ascent on the dual, with shrinking (Hsieh and others, 2008).

For the penalty Σ x² / 2·variances, the dual maximises yᵀb − ½ Σ variances · (Aᵀy)² in a box, and x = variances · Aᵀy.
An intercept adds the constraint Σ y = 0. It is that constraint's multiplier, in the method of multipliers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...linalg.matrices import EPS, Array, Matrix, is_dense, peak, scaled, squares
from ...regression import Regression
from ..base import Clock
from ..penalised import coordinatewise

LEAST_CURVATURE = float(np.finfo(float).tiny)  # so that an empty row's dual goes straight to its limit
RESIDUAL_ROUNDING = 8 * EPS  # as a share of the target. The gap is linear in the residuals of rows on their kinks
# The rest are empirical, and affect only speed.
INNER_SHARE = 0.03  # of the gap: what that of the active rows must fall to before all rows are seen again
INTERCEPT_SHARE = 0.1  # of a mean row's curvature: the weight of the augmented Lagrangian's square
# It gives up if the gap's digits take more than so many sweeps each, since the next method would then be quicker.
# On dense data that is the interior point, whose cost in sweeps grows with A's shorter side.
SPARSE_PATIENCE, DENSE_PATIENCE_SHARE = 120, 1 / 16
CALL_COST = 30_000  # of a sweep's own work in Python, in entries of A


class Ascent:
    """The dual y and the point z, whose last entry is the intercept, on columns that are scaled to one variance."""

    def __init__(self, problem: Regression, start: tuple[Array, float] | None, clock: Clock) -> None:
        """`start` is the dual and the intercept of a neighbouring fit."""
        terms, block = coordinatewise(problem), problem.data.block
        assert terms is not None
        self.problem, self.clock, self.b = problem, clock, np.array(block.b)
        self.loss: Any = problem.loss_on(block)
        self.lower, self.upper = (np.full(len(self.b), each, float) for each in (self.loss.lower, self.loss.upper))

        # Columns far from 0 make all rows nearly parallel, and so the steps short. An intercept lets their means go.
        is_centred = problem.spec.intercept and is_dense(block.A)
        self.means = block.A.mean(axis=0) if is_centred else np.zeros(problem.n)
        variances = 0.5 / terms.l2[: problem.n]
        self.variance, self.scales = variances[0], np.sqrt(variances / variances[0])
        A = scaled(block.A - self.means if is_centred else block.A, columns=self.scales if np.ptp(variances) else None)
        self.A = np.ascontiguousarray(A) if is_dense(A) else A.tocsr()
        self.rows = _by_rows(self.A)

        curvatures = self.variance * squares(self.A.T)
        self.intercept_variance = INTERCEPT_SHARE * curvatures.mean() * problem.spec.intercept
        self.curvatures = np.maximum(curvatures + self.intercept_variance, LEAST_CURVATURE)
        y, intercept = start or (np.zeros(len(self.b)), self._best_constant() if problem.spec.intercept else 0.0)
        self.y = y = self.loss.project(y)
        self.z = np.append(self.variance * (y @ self.A) if y.any() else np.zeros(problem.n), intercept)
        self.residuals, self.rng, self.sweeps = np.empty(len(y)), np.random.default_rng(0), 0.0

    def _best_constant(self) -> float:
        """The weighted quantile of b at which the loss's slopes cancel."""
        order = np.argsort(self.b)
        place = np.searchsorted(np.cumsum((self.upper - self.lower)[order]), self.upper.sum())
        return float(self.b[order].take(place, mode="clip"))

    def point(self) -> Array:
        """On the problem's own columns."""
        x = self.scales * self.z[:-1]
        return np.append(x, self.z[-1] - self.means @ x) if self.problem.spec.intercept else x

    def balanced_dual(self) -> Array:
        """y with a sum of 0 if there is an intercept. Only rows on their kinks move, which costs no gap."""
        room = np.minimum(self.y - self.lower, self.upper - self.y) * self.problem.spec.intercept
        return self.y - self.y.sum() * room / (room.sum() or 1.0)

    def run(self, goal: float) -> bool:
        """Go on until the gap is about `goal` times the objective. False if progress stalls first."""
        patience = DENSE_PATIENCE_SHARE * min(self.A.shape) if is_dense(self.A) else SPARSE_PATIENCE
        while True:
            active, gap = self._sweep(np.arange(len(self.y)))
            x = self.z[:-1]
            objective = self.loss.value(self.residuals) + x @ x / (2 * self.variance)
            rounding = RESIDUAL_ROUNDING * (self.upper - self.lower)[active] @ abs(self.b[active])
            if gap <= goal * objective + rounding:
                return True
            digits = np.log10(objective / gap) if gap < objective else 0
            if self.sweeps >= (most_sweeps := patience * (1 + digits)):
                return False
            target = max(INNER_SHARE * gap, (goal * objective + rounding) / 2)
            while gap > target and self.sweeps < most_sweeps:
                active, gap = self._sweep(active)

    def _sweep(self, rows: Array) -> tuple[Array, float]:
        """One step for each of these rows, in a random order. Returns those that stay active, and the gap of all."""
        from .sweep import sweep

        self.clock.check()
        self.sweeps += len(rows) / len(self.y) + CALL_COST / self.A.size
        order, variances = self.rng.permutation(rows), (self.variance, self.intercept_variance)
        dual_problem = self.b, self.curvatures, self.lower, self.upper
        gap = sweep(order, *self.rows, *variances, *dual_problem, self.y, self.z, self.residuals)
        imbalance = self.y.sum()
        self.z[-1] += self.intercept_variance * imbalance  # the multiplier's step
        gap += self.intercept_variance * imbalance**2

        # A row rests if its residual holds its dual at a limit, by more than any other row's residual is off.
        r = self.residuals[rows]
        is_held = self.y[rows] == np.where(r > 0, self.upper[rows], self.lower[rows])
        return rows[~is_held | (abs(r) <= peak(r[~is_held]))], gap


def _by_rows(A: Matrix) -> tuple[Array, Array, Array]:
    """Where each row starts, and the columns and entries. Dense rows need no columns."""
    if is_dense(A):
        return A.shape[1] * np.arange(len(A) + 1, dtype=np.uint64), np.zeros(0, np.uint32), A.ravel()
    return A.indptr.astype(np.uint64), A.indices.astype(np.uint32), np.ascontiguousarray(A.data)
