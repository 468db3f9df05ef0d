"""Coefficients of 0 and the mean as the intercept: the optimum for a constant target, and above a norm's λ_max.

If the target hardly varies, the squares are so small beside λ that a cone program can lose them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..convex.conjugates import Balls, Diamond
from ..data.block import Block
from ..linalg.matrices import Array
from ..placing import PlacedTerm
from ..regression import Regression
from ..spec.terms import Huber, SumSquares
from .base import Log, Proposal, Solver, bare_proposal


@dataclass(frozen=True)
class NullModel(Solver):
    """Holds its proposals for the one problem that it has been prepared for."""

    proposals: list[Proposal]

    name = "null model"

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        return iter(self.proposals)


def null_model_last(problem: Regression) -> Iterator[Solver]:
    """Huber's loss counts as squares, since so small a residual lies on its parabola."""
    has_squares = type(problem.spec.loss) in (SumSquares, Huber)
    if has_squares and problem.counted_penalties and (proposals := list(_proposals(problem))):
        yield NullModel(proposals)


def _proposals(problem: Regression) -> Iterator[Proposal]:
    """One for an exact fit, or one for each penalty that alone holds the coefficients at 0."""
    data, z, level, mean = problem.data, np.zeros(problem.p), 0.0, 0.0
    if problem.spec.intercept:
        level = data.sample.b[0]  # measured from this, a constant target leaves exactly 0
        mean = data.fold(partial(_total_above, level), np.add) / problem.survey.total_weight
        z[-1] = level + mean
    bare, slopes = bare_proposal(problem, z).candidate, partial(_slopes, problem.spec.loss.scale, level, mean)
    gradient, size = data.fold(partial(_gradient, slopes))
    if not size:
        yield Proposal(bare)
        return
    for i, penalty in enumerate(problem.penalties):
        if _holds_at_zero(penalty, gradient / problem.spec.lam):
            duals = [None if k == i else each for k, each in enumerate(bare.dual.penalties)]
            yield Proposal(bare._replace(dual=bare.dual._replace(loss=slopes, penalties=duals)))


def _total_above(level: float, block: Block) -> Any:
    return block.weights @ (block.b - level)


def _slopes(scale: float, level: float, mean: float, block: Block, residual: Array | None = None) -> Array:
    return 2 * scale * block.weights * (block.b - level - mean)


def _gradient(slopes: Callable[[Block], Array], block: Block) -> tuple[Array, Any]:
    """With the size of the slopes."""
    y = slopes(block)
    return block.rmatvec(y, False), abs(y).sum()


def _holds_at_zero(penalty: PlacedTerm, gradient: Array) -> bool:
    """Whether the penalty is a norm whose dual ball contains the gradient."""
    function, operator = penalty.function, penalty.operator
    if not (isinstance(function, Balls | Diamond) and operator.is_diagonal):
        return False
    return bool((function.dual_norms(gradient[operator.index] / operator.matrix) <= 1).all())
