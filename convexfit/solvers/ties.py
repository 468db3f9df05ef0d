"""Choose among the optima of a loss with flat parts, by charging each coefficient what rounding it can cost.

If columns nearly depend on each other, the optima can reach out to huge coefficients that cancel. A solver may land
there, and storing such a point in float64 costs more than `tol`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..certify.certificate import Candidate, Dual
from ..linalg.matrices import EPS
from ..regression import Regression
from ..spec.terms import Norm1
from .base import Log, Proposal, Solver, WarmStart, Wrapper, bare_proposal, zero_dual
from .candidates import gradient_and_sizes
from .conic_solver import RowReduction
from .strategies import strategies

# Predictions whose terms are this many times the target cancel. Below it, a smaller point would gain little.
CANCELLATION = 1e4
# The charge per unit of a coefficient, over the terms of its gradient. It is well within the checker's backward error,
# so the charged problem's dual serves the user's own.
CHARGE = 16 * EPS


@dataclass(frozen=True)
class Charged(Wrapper):
    """A solver of the `charged` problem, as one of the user's own. `known` is the dual of the large optimum."""

    charged: Regression
    known: Dual
    remark = "with a charge on the coefficients' size"

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        # A row reduction would start at least squares, which is just as far out, and stay there. So it starts at 0.
        inner = WarmStart(self.inner, bare_proposal(problem)) if isinstance(self.inner, RowReduction) else self.inner
        for candidate, is_converged, _ in inner.solve(self.charged, None, log):
            own = candidate.dual._replace(penalties=zero_dual(problem).penalties)
            yield from (Proposal(candidate._replace(dual=dual), is_converged) for dual in (own, self.known))


def tie_breakers(problem: Regression, optimum: Candidate, solver: Any) -> Iterator[Solver]:
    """The usual strategies on the charged problem, if there is one."""
    if charged := _charged_for_size(problem, optimum):
        yield from (Charged(each, charged, optimum.dual) for each in strategies(charged, solver))


def _charged_for_size(problem: Regression, optimum: Candidate) -> Regression | None:
    """The problem with a tiny lasso penalty; None if the optimum is modest, or has no such ties."""
    has_flat_parts = not (problem.is_squared or problem.is_likelihood or problem.is_limited or problem.conic_loss)
    cancels = problem.size(optimum.point) > CANCELLATION * problem.survey.target_length > 0
    if not (has_flat_parts and cancels) or problem.counted_penalties:
        return None
    _, sizes = problem.data.fold(partial(gradient_and_sizes, optimum.dual.loss, False))
    if not sizes.any():  # the rows that decide the objective have no entries
        slope = abs(problem.objective(optimum.point)) / problem.survey.target_length
        sizes = slope * problem.survey.lengths[: problem.n]
    return problem.with_penalty(Norm1(weights=sizes), CHARGE)
