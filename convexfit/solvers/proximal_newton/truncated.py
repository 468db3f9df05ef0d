"""Where a Hessian costs many products with A, Newton's steps are solved only roughly, by conjugate gradients."""

from __future__ import annotations

from collections.abc import Iterator

from ...linalg.fill import is_scattered
from ...regression import Regression
from ..base import Log, Proposal
from ..newton_cg import NewtonCG
from ..penalised import coordinatewise
from .steps import null_point

SHORTEST_SIDE = 150  # of a dense A whose Hessian is not worth forming (empirical)


class TruncatedNewton(NewtonCG):
    """It does not look for separation, so it leaves fits without a penalty to the next method, which does."""

    def supports(self, problem: Regression) -> bool:
        data = problem.data
        if data.streamed or not (is_scattered(data.A) if data.sparse else min(data.A.shape) >= SHORTEST_SIDE):
            return False
        terms = coordinatewise(problem)
        return terms is not None and not terms.is_unpenalised.all()

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        return self._proposals(problem, null_point(problem), log)
