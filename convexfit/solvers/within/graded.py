"""The least ridge with Ax = b, where columns differ so much in size that a Gram matrix loses the small ones.

The rank is read from columns of equal length. Householder QR of Aᵀ, with its rows sorted and its columns pivoted, then
errs in each column of A only by that column's own rounding (Powell and Reid).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import qr, solve_triangular

from ...certify.constants import BACKWARD_ERROR
from ...linalg.matrices import EPS, Array, dense, magnitude, norm, or_one, squares
from ...regression import Regression
from ..base import Log, Proposal, Solver
from ..penalised import separable_penalty, unweighted
from ..picking import MOST_COLLECTED
from ..separable_duals import shrunk_candidate
from .balance import balanced

NULL_SINGULAR_VALUE = 16 * EPS  # times √columns, for columns of length 1: what rounding their entries can make
REFINEMENTS = 4  # on residuals in extra precision; each gains the digits that the condition number leaves
MOST_CLIPS = 5  # bounds that take more rounds to settle are left to the search for λ


class GradedLeastNorm(Solver):
    name, description = "least norm", "least norm, by QR"

    def supports(self, problem: Regression) -> bool:
        """One ridge on every coefficient, a limit of 0, and no constraints but bounds."""
        if problem.radius != 0 or len(problem.penalties) > 1 or problem.survey.rows * problem.n > MOST_COLLECTED:
            return False
        penalty = separable_penalty(problem, 1.0)
        return penalty is not None and bool(penalty.l2.all())

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        """Coefficients past their bounds are held there. If that was only rounding, the first dual still serves."""
        penalty: Any = separable_penalty(problem, 1.0)
        rows, n = balanced(problem, 2), problem.n
        z, is_free, duals = np.zeros(problem.p), np.ones(n, bool), []
        for _ in range(MOST_CLIPS):
            log.clock.check()
            z, y = _least_norm(rows, is_free * penalty.l2**-0.5, np.append(z[:n] * ~is_free, z[n:]))
            duals.append(2 * problem.spec.lam * y)
            clipped = penalty.clip(z[:n])
            is_kept = clipped == z[:n]
            if is_kept.all():
                yield from (_proposal(problem, penalty, z, y) for y in duals[:1] + duals[1:][-1:])
                return
            z[:n], is_free = clipped, is_free & is_kept


def _proposal(problem: Regression, penalty: Any, z: Array, y: Array) -> Proposal:
    """In a huge column Aᵀy is mostly rounding, which would count as a gap. There the ridge's own slope stands in."""
    block, lam = problem.data.block, problem.spec.lam
    gradient, slope = block.rmatvec(y, False), 2 * lam * penalty.l2 * z[: problem.n]
    is_rounding = abs(gradient - slope) <= BACKWARD_ERROR / 2 * magnitude(block.A.T, abs(y))
    return Proposal(shrunk_candidate(problem, penalty, z, y, np.where(is_rounding, slope, gradient)))


def _least_norm(problem: Regression, stretch: Array, z: Array) -> tuple[Array, Array]:
    """The exact fit z + stretch · v with the shortest v, and the y for which v = stretch · Aᵀy."""
    A, ones, _ = unweighted(problem.data, problem.spec.intercept, False)
    block, length = problem.data.block, norm(ones.ravel()) or 1.0
    B, unit, root = dense(A) * stretch, ones / length, np.sqrt(block.weights)
    lengths = np.sqrt(squares(B))
    centred = B - unit @ (unit.T @ B)
    U, values, _ = np.linalg.svd(centred / or_one(lengths), full_matrices=False)
    U = U[:, values > NULL_SINGULAR_VALUE * np.sqrt(problem.n)]
    U -= unit @ (unit.T @ U)
    order = np.argsort(-lengths)
    Q, R, pivots = qr(centred[:, order].T @ U, mode="economic", pivoting=True, check_finite=False)
    Q, U = Q[np.argsort(order)], U[:, pivots]
    v, y = np.zeros(problem.n), np.zeros(len(root))
    for _ in range(1 + REFINEMENTS):
        miss = root * block.residual(z, True)
        step = Q @ solve_triangular(R, miss @ U, trans="T", check_finite=False)
        z, v = z + np.append(stretch * step, (miss - B @ step) @ unit / length), v + step
        y += U @ solve_triangular(R, (v - y @ B) @ Q, check_finite=False)
    return z, root * y
