"""The loss ‖r‖ as the least over σ of ‖r‖² / 2σ + σ / 2, by turns in x and in σ = ‖r‖ (Sun and Zhang's scaled lasso).

Where x hardly moves the residuals, a cone for ‖r‖ has a huge constant that drowns all else. Squares shed that constant,
and σ is then known at once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..regression import Regression
from ..spec.terms import SumSquares
from .base import Log, Proposal, Solver

MOST_TURNS = 5  # a fit that needs more is not of that kind
TOLERANCE = 1e-9  # for the squares


@dataclass(frozen=True)
class ScaledSquares(Solver):
    """`solution` solves a fit, as in `solving.py`."""

    solution: Any
    name = "scaled squares"

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        scale = problem.spec.loss.scale
        sigma = problem.survey.target_length if start is None else _misfit(problem, start)
        for _ in range(MOST_TURNS):
            if not 0 < sigma < float("inf"):
                return
            squared = problem.with_loss(SumSquares(scale=scale / (2 * sigma)))
            best = self.solution(squared, "auto", TOLERANCE, log.clock).best
            if best is None:
                return
            yield best.proposal._replace(state=None)
            if not best.is_certified:
                return
            sigma = _misfit(problem, best.proposal)


def _misfit(problem: Regression, proposal: Proposal) -> float:
    loss = problem.total_loss(lambda block: block.residual(proposal.candidate.point))
    return loss / problem.spec.loss.scale
