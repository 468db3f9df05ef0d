"""Coefficients of 0 and the mean as the intercept: the optimum for a constant target, and above a norm's λ_max.

If the target hardly varies, the squares are so small beside λ that a cone program can lose them.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..convex.conjugates import Balls, Diamond
from ..linalg.matrices import Array
from ..placing import PlacedTerm
from ..regression import Regression
from ..spec.terms import Huber, SumSquares
from .base import Log, Proposal, Solver, bare_proposal
from .loss_duals import Explicit


class NullModel(Solver):
    """Huber's loss counts as squares, since so small a residual lies on its parabola."""

    name = "null model"

    def supports(self, problem: Regression) -> bool:
        if type(problem.spec.loss) not in (SumSquares, Huber) or problem.data.streamed:
            return False
        return bool(problem.counted_penalties and any(_proposals(problem)))

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        return _proposals(problem)


def _proposals(problem: Regression) -> Iterator[Proposal]:
    """One for an exact fit, or one for each penalty that alone holds the coefficients at 0."""
    block, intercept, z = problem.data.block, problem.spec.intercept, np.zeros(problem.p)
    residual = block.b
    if intercept:
        residual = block.b - block.b[0]  # so that a constant target leaves exactly 0
        mean = np.average(residual, weights=block.weights)
        z[-1], residual = block.b[0] + mean, residual - mean
    bare = bare_proposal(problem, z).candidate
    if not residual.any():
        yield Proposal(bare)
        return
    y = 2 * problem.spec.loss.scale * block.weights * residual
    gradient = block.rmatvec(y, intercept)
    for i, penalty in enumerate(problem.penalties):
        if _holds_at_zero(penalty, gradient / problem.spec.lam):
            duals = [None if k == i else each for k, each in enumerate(bare.dual.penalties)]
            yield Proposal(bare._replace(dual=bare.dual._replace(loss=Explicit(y), penalties=duals)))


def _holds_at_zero(penalty: PlacedTerm, gradient: Array) -> bool:
    """Whether the penalty is a norm whose dual ball contains the gradient."""
    function, operator = penalty.function, penalty.operator
    if not (isinstance(function, Balls | Diamond) and operator.is_diagonal):
        return False
    return bool((function.dual_norms(gradient[operator.index] / operator.matrix) <= 1).all())
