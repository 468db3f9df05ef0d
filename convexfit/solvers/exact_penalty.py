"""Wide fits that pass through every row, at a λ so small that the duals are lost beside the loss's own slopes.

A loss with a kink at 0 is an exact penalty: once the residuals are 0, a smaller λ keeps the same point and only scales
the dual down. So solve at a larger λ, at which that is still likely to hold, and scale its dual.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..convex.conic_forms import ConicFunction
from ..convex.conjugates import Box
from ..data.block import Block
from ..linalg.matrices import Array
from ..regression import Regression
from .base import Log, Proposal, Wrapper, scaled_dual

PENALTY_SHARE = 0.01  # of the loss at 0, at the larger λ; the loss's dual is then about this share of its range
LEAST_GAIN = 10  # a smaller factor on λ is not worth another solve


class LargerLambda(Wrapper):
    """It follows a failed attempt, whose point shows the size of the penalty."""

    remark = "at a larger λ with the same exact fit"

    def supports(self, problem: Regression) -> bool:
        loss, penalties = problem.loss_shape, problem.counted_penalties
        has_kink = loss is not None and (not isinstance(loss, Box) or loss.is_linear)
        is_scalable = bool(penalties) and not any(isinstance(each.function, ConicFunction) for each in penalties)
        return has_kink and is_scalable and problem.survey.rows < problem.p and self.inner.supports(problem)

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        if start is None:
            return
        at_zero = problem.with_lam(0.0).objective(np.zeros(problem.p))
        factor = PENALTY_SHARE * at_zero / np.float64(problem.objective(start.candidate.point))
        if LEAST_GAIN < factor < np.inf:
            for candidate, is_converged, _ in self.inner.solve(problem.with_lam(factor * problem.spec.lam), None, log):
                dual = scaled_dual(candidate.dual, 1 / factor, partial(_divided_loss, candidate.dual.loss, factor))
                yield Proposal(candidate._replace(dual=dual), is_converged)

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        return self.solve(problem, answer, log)


def _divided_loss(loss: Any, factor: float, block: Block, residual: Array) -> Array:
    return loss(block, residual) / factor
