"""The least ridge within a limit on ‖r‖, from one eigendecomposition of the smaller Gram matrix.

With B = A / √ridge = U diag(s) Vᵀ, the ridge fit at λ leaves λ / (s² + λ) of each entry of Uᵀb, so that finding λ is
a search on a formula. A limit of 0 is λ = 0: the pseudoinverse.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...certify.certificate import Candidate, Dual
from ...linalg.matrices import EPS, Array, dense, norm, scaled
from ...regression import MOST_FACTORED_COLUMNS, Regression
from ..base import Log, Proposal, Solver
from ..loss_duals import Explicit
from ..penalised import separable_penalty, unweighted
from ..row_space import NULL_EIGENVALUE

# Sparse data with a longer side than this is left to the iterative ridge solvers, if the limit is above 0.
LONGEST_SPARSE_SIDE = 1000
REFINEMENTS = 3  # each gains at least the three digits that NULL_EIGENVALUE leaves


class LeastNorm(Solver):
    name = "least norm"

    def supports(self, problem: Regression) -> bool:
        """One ridge on every coefficient, and no constraints."""
        if problem.radius is None or problem.constraints or len(problem.penalties) > 1:
            return False
        penalty = separable_penalty(problem, 1.0)
        longest = LONGEST_SPARSE_SIDE if problem.data.sparse and problem.radius else MOST_FACTORED_COLUMNS
        is_affordable = min(problem.survey.rows, problem.n) <= longest or not problem.data.sparse
        return penalty is not None and bool(penalty.l2.all()) and is_affordable

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        penalty: Any = separable_penalty(problem, 1.0)
        A, ones, b = unweighted(problem.data, problem.spec.intercept, False)
        stretch, radius = penalty.l2**-0.5, problem.radius or 0.0
        ridge = _Ridge(A if (stretch == 1).all() else scaled(A, None, stretch), ones / (norm(ones.ravel()) or 1.0))
        target = ridge.centred(b)
        if not len(ridge.values) or norm(target) <= radius:
            return
        lam = ridge.lam_for(target, radius) if radius else 0.0
        if lam is None:
            return
        alpha, v = ridge.fit(target, lam)
        x = stretch * v
        z = np.append(x, (b - A @ x) @ ones / problem.survey.total_weight)
        y = 2 * problem.spec.lam * np.sqrt(problem.data.block.weights) * ridge.centred(alpha)
        yield Proposal(Candidate(z, Dual(Explicit(y), [None])))


class _Ridge:
    """For B with the intercept's `unit` column projected out, which is never formed, so that a sparse B stays so."""

    def __init__(self, B: Any, unit: Array) -> None:
        self.B, self.unit, self.is_wide = B, unit, B.shape[0] <= B.shape[1]
        if self.is_wide:
            gram = self.centred(self.centred(dense(B @ B.T)).T)
        else:
            means = B.T @ unit
            gram = dense(B.T @ B) - means @ means.T
        values, vectors = np.linalg.eigh(gram)
        kept = values > NULL_EIGENVALUE * abs(values).max()
        self.values, self.vectors = values[kept], vectors[:, kept]

    def centred(self, r: Array) -> Array:
        return r - self.unit @ (self.unit.T @ r)

    def _coordinates(self, r: Array) -> Array:
        """Uᵀr."""
        return r @ self.vectors if self.is_wide else (r @ self.B) @ self.vectors / np.sqrt(self.values)

    def _combined(self, c: Array) -> Array:
        """Uc."""
        return self.centred(self.vectors @ c if self.is_wide else self.B @ (self.vectors @ (c / np.sqrt(self.values))))

    def _outside(self, b: Array) -> Array:
        """The part of b that no fit explains."""
        if len(self.values) + self.unit.shape[1] >= len(b):
            return 0 * b
        for _ in range(REFINEMENTS):
            b = b - self._combined(self._coordinates(b))
        return b

    def lam_for(self, b: Array, radius: float) -> float | None:
        """The λ whose residuals have this length. None if even λ = 0 leaves longer ones."""
        from scipy.optimize import brentq

        parts, room = self._coordinates(b), np.square(radius) - np.square(norm(self._outside(b)))

        def excess(log_lam: float) -> float:
            return float(norm(parts / (1 + self.values * np.exp(-log_lam))) ** 2 - room)

        low, high = np.log([EPS * self.values[0], self.values[-1] / EPS])
        return (
            float(np.exp(brentq(excess, low, high, xtol=EPS, disp=False))) if excess(low) < 0 < excess(high) else None
        )

    def fit(self, b: Array, lam: float) -> tuple[Array, Array]:
        """α and v = Bᵀα, for which λα is the residual b − Bv."""
        outside = self._outside(b) if lam else 0 * b
        alpha, v = np.zeros(len(b)), np.zeros(self.B.shape[1])
        for _ in range(1 + REFINEMENTS):
            miss = self.centred(b - outside - self.B @ v) - lam * alpha
            step = self._combined(self._coordinates(miss) / (self.values + lam))
            alpha, v = alpha + step, v + step @ self.B
        return alpha + outside / (lam or 1.0), v
