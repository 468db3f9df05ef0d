"""Ridge regression for many targets on one wide design, through one factor of a matrix with A's rows."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack

from ...certify.certificate import Candidate, Dual
from ...linalg.matrices import Array, Matrix, dense, scaled
from ...regression import Regression
from ...regressions import Regressions
from ..loss_duals import Explicit
from ..penalised import coordinatewise

# The answer is not refined, so the factor must keep ten digits: its relative pivots are at least this.
LEAST_PIVOT = 1e-5


@dataclass(frozen=True)
class BatchKernel:
    """With the penalty xᵀV⁻¹x, the weighted residuals α solve (AVAᵀ + W⁻¹)α = b − c, and x = VAᵀα."""

    variances: Array  # V at λ = 1
    factors: dict[float, Array | None] = field(default_factory=dict)  # the latest, by λ, for the next batch

    name = "batched closed form"

    @staticmethod
    def of(model: Regression) -> BatchKernel | None:
        terms = coordinatewise(model.with_lam(1.0)) if model.has_formula and len(model.penalties) == 1 else None
        if terms is None or not terms.l2[: model.n].all():
            return None
        return BatchKernel(model.spec.loss.scale / terms.l2[: model.n])

    def solve(self, fits: Regressions, start: Array | None, is_retry: bool) -> tuple[Candidate, Array] | None:
        rows, spec = fits.rows, fits.model.spec
        if is_retry or np.ptp(fits.lams):
            return None
        variances, weights = self.variances / fits.lams[0], rows.weights
        if (lam := fits.lams[0]) not in self.factors:
            self.factors.clear()
            self.factors[lam] = _factor(rows.A, variances, weights)
        if (factor := self.factors[lam]) is None:
            return None
        alphas, for_ones = (lapack.dpotrs(factor, each.T)[0].T for each in (rows.b, np.ones(len(weights))))
        intercepts = alphas.sum(axis=1, keepdims=True)[:, : int(spec.intercept)] / for_ones.sum()
        if spec.intercept:  # which makes α sum to 0; the second line removes the rounding errors of the first
            alphas = alphas - intercepts * for_ones
            alphas -= np.outer(alphas.sum(axis=1), weights / weights.sum())
        points = np.hstack([variances * rows.rmatvec(alphas, intercept=False), intercepts])
        dual = Dual(Explicit(2 * spec.loss.scale * alphas), [None])
        return Candidate(points, dual), np.ones(len(fits), bool)


def _factor(A: Matrix, variances: Array, weights: Array) -> Array | None:
    root = scaled(A, None, np.sqrt(variances))
    kernel = dense(root @ root.T) + np.diag(1 / weights)
    factor, failed = lapack.dpotrf(kernel)
    return None if failed or (factor.diagonal() ** 2 < LEAST_PIVOT * kernel.diagonal()).any() else factor
