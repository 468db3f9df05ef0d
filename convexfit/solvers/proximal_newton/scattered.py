"""On scattered sparse data, Newton's steps are solved only roughly, by conjugate gradients on the loss itself."""

from __future__ import annotations

from collections.abc import Iterator

from ...linalg.fill import is_scattered
from ...regression import Regression
from ..base import Log, Proposal
from ..newton_cg import NewtonCG
from ..penalised import coordinatewise
from .steps import null_point


class ScatteredNewton(NewtonCG):
    """It does not look for separation, so it leaves fits without a penalty to the next method, which does."""

    def supports(self, problem: Regression) -> bool:
        terms = coordinatewise(problem) if problem.data.sparse else None
        return terms is not None and not terms.is_unpenalised.all() and is_scattered(problem.data.A)

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        return self._proposals(problem, null_point(problem), log)
