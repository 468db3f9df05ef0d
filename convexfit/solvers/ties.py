"""Choose among the optima of a loss with flat parts, by charging each coefficient what rounding it can cost.

If columns nearly depend on each other, the optima can reach out to huge coefficients that cancel. A solver may land
there, and storing such a point in float64 costs more than `tol`.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from ..certify.certificate import Candidate
from ..linalg.matrices import EPS
from ..regression import Regression
from ..spec.terms import Norm1
from .base import Solver, WarmStart, bare_proposal, zero_dual
from .candidates import gradient_and_sizes
from .conic_solver import RowReduction
from .strategies import strategies

# Predictions whose terms are this many times the target cancel. Below it, a smaller point would gain little.
CANCELLATION = 1e4
# The charge per unit of a coefficient, over the terms of its gradient. It is well within the checker's backward error,
# so the charged problem's dual serves the user's own.
CHARGE = 16 * EPS


def charged_for_size(problem: Regression, optimum: Candidate) -> Regression | None:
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


def from_origin(charged: Regression, solver: Any) -> Iterator[Solver]:
    """The usual strategies. A row reduction would start at least squares, which is just as far out, and stay there."""
    for each in strategies(charged, solver):
        yield WarmStart(each, bare_proposal(charged)) if isinstance(each, RowReduction) else each


def without_charge(problem: Regression, smaller: Candidate, first: Candidate) -> list[Candidate]:
    """The charged problem's optimum as a claim about the user's own, with the dual of each of the two solves."""
    own = smaller.dual._replace(penalties=zero_dual(problem).penalties)
    return [smaller._replace(dual=dual) for dual in (own, first.dual)]
