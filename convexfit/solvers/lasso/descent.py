"""Coordinate descent with Anderson's acceleration, for sparse columns and a large support."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

from ...linalg.matrices import Array, by_length, median
from .columns import SparseColumns
from .method import Method
from .separable import Separable

Sweep = Callable[[Array, Array], None]  # changes the values and the residual in place

MEMORY = 8  # steps that one extrapolation combines
ACCURACY = 1e-10  # of the optimality conditions, over a typical threshold
ROUGH_ACCURACY = 5e-2  # the same on the way to a lower λ (empirical)
FAR = 0.5  # with a violation above this, first converge only roughly (empirical)
ROUNDING = 2e-15  # about 10 ε: a correlation's rounding-error bound, over ‖b‖ + ‖x‖₁
OBJECTIVE_ROUNDING = 1e-14  # an extrapolation that raises the objective by less than this share is no worse
NEARLY_ACTIVE = 0.95  # columns above this share of their threshold are swept too, as they may soon enter (empirical)
# Give up at about the cost of factorising the support a few times over, within these limits (empirical).
FEWEST_SWEEPS = 500
MOST_SWEEPS = 50_000
SWEEP_COST = 200  # for each entry, in the units in which those factorisations cost support³


class Descent(Method):
    """Needs no more memory than the columns do. `stalled` says that it gave up on dependent columns."""

    columns: SparseColumns
    stalled = False

    def solve(self, lam: float) -> None:
        """It aims just below `lam`, so that its errors leave the correlations within their thresholds."""
        self._solve(lam * (1 - ACCURACY), ACCURACY)

    def approach(self, lam: float) -> None:
        self._solve(lam, ROUGH_ACCURACY)

    def _solve(self, lam: float, accuracy: float) -> None:
        guess = self._trend(lam, self.x)
        if guess is not None:
            self._move_to(self.penalty.clip(np.where(guess * self.x > 0, guess, 0.0)))
        typical = lam * median(self.penalty.l1 + self.penalty.stretch)
        goal = accuracy * typical + ROUNDING * (self.length + np.abs(self.values).sum())
        self._sweeps = 0
        while True:
            violations, chosen = self._survey()
            self.stalled = self._sweeps >= self._most_sweeps
            if self.stalled or violations.max() <= goal:
                return
            # From afar, the chosen columns are likely not yet the final ones.
            is_far = violations.max() > FAR * typical
            x = np.zeros(len(self.x))
            x[chosen] = self._converge(chosen, max(goal, is_far * ROUGH_ACCURACY * typical) / 2)
            self._move_to(x)

    @property
    def _most_sweeps(self) -> int:
        entries = int(self.columns.counts[self.support].sum())
        return min(FEWEST_SWEEPS + len(self.support) ** 3 // (SWEEP_COST * entries + 1), MOST_SWEEPS)

    def _survey(self) -> tuple[Array, Array]:
        """How far each coefficient is from optimal, and the columns to sweep, in order."""
        violations, is_near = self._coordinatewise(self.correlations)
        chosen = np.flatnonzero(is_near)
        return violations, chosen[by_length(self.columns.counts[chosen])]

    def _coordinatewise(self, correlations: Array) -> tuple[Array, Array]:
        """The size of each coefficient's proximal gradient step, and whether it is in use or may soon be."""
        thresholds, slopes = self.lam * self.penalty.l1, correlations - self.lam * self.penalty.l2 * self.x
        target = self.x + slopes
        steps = self.penalty.clip(target - np.clip(target, -thresholds, thresholds)) - self.x
        is_near = np.abs(self.penalty.inward(slopes)) > NEARLY_ACTIVE * thresholds
        return np.abs(steps), is_near | (self.x != 0) | (steps != 0)

    def _sweep(self, matrix: Any, along: Array, penalty: Separable) -> tuple[Sweep, Array]:
        """One sweep over these columns, and the curvature that it assumes along each."""
        from .sweeps import sweep

        thresholds, curvatures = self.lam * penalty.l1, 1 + self.lam * penalty.l2
        return partial(sweep, *matrix, along, thresholds, 1 / curvatures, penalty.lower, penalty.upper), curvatures

    def _converge(self, chosen: Array, goal: float) -> Array:
        """The values of the chosen columns, once a sweep moves no gradient by more than `goal`."""

        def objective(value: Array, residual: Array) -> float:
            loss = residual[:-1] @ residual[:-1] - residual[-1] ** 2
            return loss + self.lam * (2 * penalty.norms(value) + penalty.l2 @ value**2)

        part, along, penalty = self.columns.rows[chosen], self.columns.along[chosen], self.penalty.take(chosen)
        matrix = part.indptr.astype(np.uint64), part.indices.astype(np.uint32), part.data
        (sweep, curvatures), value = self._sweep(matrix, along, penalty), self.x[chosen]
        multiple, free = along @ value, self.columns.free
        residual = np.append(self.residual if free is None else self.residual - multiple * free, multiple)
        values, residuals = np.empty((MEMORY + 1, len(value))), np.empty((MEMORY + 1, len(residual)))
        most_sweeps = self._most_sweeps
        while self._sweeps < most_sweeps:
            self.check_time()
            for i in range(MEMORY + 1):
                self._sweeps += 1
                sweep(value, residual)
                values[i], residuals[i] = value, residual
                if i and np.abs((value - values[i - 1]) * curvatures).max() <= goal:
                    return value
            steps = values[1:] - values[:-1]
            # The mixture of the iterates whose steps most nearly cancel.
            _, shares, failed = dposv(steps @ steps.T, np.ones(MEMORY))
            if not failed and 0 < shares.sum() < np.inf:
                shares /= shares.sum()
                mixed = value + shares @ (values[1:] - value), residual + shares @ (residuals[1:] - residual)
                if objective(*mixed) <= objective(value, residual) * (1 + OBJECTIVE_ROUNDING):
                    value, residual = mixed
        return values[-1]
