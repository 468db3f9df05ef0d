"""Which small fits have a method of their own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...certify.certificate import Candidate
from ...convex.conjugates import Box, Diamond
from ...linalg.matrices import Array
from ...regression import Regression
from ..base import Failure, Log, Proposal, Solver
from .newton import newton
from .rows import Rows
from .vertices import minimax, simplex

# Beyond these sizes the general solvers are about as quick (empirical).
MOST_ROWS, MOST_VARIABLES, MOST_ENTRIES = 4000, 64, 16_000
# A Gram matrix then keeps ten digits, and one step of refinement regains the rest.
LARGEST_CONDITION = 1e3


@dataclass(frozen=True)
class SmallSolver(Solver):
    """Holds its candidate for the one problem that it has been prepared for."""

    candidate: Candidate

    name = "small dense"

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        yield Proposal(self.candidate)

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        if candidate := _candidate(problem, answer.candidate.point):
            yield Proposal(candidate)


def small_first(problem: Regression) -> Iterator[Solver]:
    """Nothing if the methods give up. That is routine, and no sign that constraints conflict."""
    if candidate := _candidate(problem, None):
        yield SmallSolver(candidate)


def _candidate(problem: Regression, start: Array | None) -> Candidate | None:
    data, shape, p = problem.data, problem.loss_shape, problem.p
    if data.streamed or data.sparse or p > MOST_VARIABLES:
        return None
    if not p < problem.survey.rows <= min(MOST_ROWS, MOST_ENTRIES / p):
        return None
    if isinstance(shape, Box) and not shape.is_linear:
        method = newton
    elif isinstance(shape, Box | Diamond) and problem.is_plain:
        method = simplex if isinstance(shape, Box) else minimax
    else:
        return None
    if problem.factor.rank < p or problem.factor.condition > LARGEST_CONDITION:
        return None
    try:
        return method(Rows(problem), start)
    except Failure:
        return None
