"""Any built-in loss with separable penalties and bounds, through products with A alone."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...convex.conjugates import Box
from ...linalg.fill import is_scattered
from ...linalg.matrices import EPS, Array
from ...regression import Regression
from ..base import Failure, Log, Proposal, Solver, bare_proposal
from ..penalised import coordinatewise
from ..separable_duals import candidate_at
from .balancing import balanced
from .descent import Descent
from .row_side import on_row_side, suits_row_side

# The relative gaps at which a point is proposed. The first is just under the default `tol`.
GOALS = (9e-9, 1e-9, 1e-11, 1e-13)
# What rounding leaves, which a coefficient with no ridge needs in any case. It comes twice, for iterative refinement.
LAST_GOALS = (1e-28, 1e-28)
DENSE_GOAL = 1e-16  # dense data is owed accurate coefficients, which this gives to about eight digits
# With up to so many entries in A, the last digits take only hundredths of a second, and are always found.
FEW_ENTRIES = 200_000
# A loss below this share of that at 0 may be an exact fit.
NEARLY_EXACT = EPS**0.5


class NewtonCG(Solver):
    name = "Newton-CG"

    def supports(self, problem: Regression) -> bool:
        if not (problem.data.sparse and is_scattered(problem.data.A)):
            return False
        if problem.is_plain and problem.is_squared and problem.is_factorable:  # the factor also tells the rank
            return False
        shape = problem.loss_shape
        if isinstance(shape, Box) and not np.all(shape.curvature):
            return bool(shape.is_linear and np.isfinite(shape.upper - shape.lower).all() and coordinatewise(problem))
        return shape is not None and coordinatewise(problem) is not None

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        terms, z = coordinatewise(problem), np.zeros(problem.p)
        assert terms is not None
        if problem.data.A.nnz > FEW_ENTRIES and suits_row_side(problem, terms):
            z, y = on_row_side(problem, terms, GOALS[0], log.clock)
            log.latest, correlations = z, problem.data.block.rmatvec(y, problem.spec.intercept)
            yield Proposal(candidate_at(problem, z, y, correlations))
        yield from self._proposals(problem, z, log)

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        if self.supports(problem) and not problem.is_plain:  # only a start at 0 leads to the least norm
            yield from self._proposals(problem, answer.candidate.point, log)

    def _proposals(self, problem: Regression, z: Array, log: Log) -> Iterator[Proposal]:
        terms = coordinatewise(problem)
        assert terms is not None
        descent = Descent(problem, terms, z, log.clock)
        if descent.progress.has_stalled:
            raise Failure("the columns are too close to dependent for conjugate gradients")
        goals: tuple[float, ...] = LAST_GOALS
        first: list[Proposal] = []
        if descent.has_ridge and not problem.data.sparse:
            goals = DENSE_GOAL, *LAST_GOALS
        elif descent.has_ridge and problem.data.A.nnz > FEW_ENTRIES:
            goals = GOALS + LAST_GOALS
        elif descent.has_ridge:  # hold the first point back, in case of a stall
            first = _at_goal(descent, GOALS[0], log)[0]
        for goal in goals:
            proposals, has_converged = _at_goal(descent, goal, log)
            yield from proposals
            if not has_converged:
                yield from first
                raise Failure(f"conjugate gradients stalled after {descent.progress.iterations:,} iterations")
            descent.refresh()


def _at_goal(descent: Descent, goal: float, log: Log) -> tuple[list[Proposal], bool]:
    """Descend to a goal. Returns what to propose there, and whether it was reached."""
    try:
        has_converged = descent.run(goal)
    finally:
        log.latest = descent.z
    problem, z, proposals = descent.problem, descent.z, []
    if descent.objective <= NEARLY_EXACT * descent.loss.value(descent.block.b):
        proposals.append(Proposal(bare_proposal(problem, z).candidate._replace(is_precise=True)))
    return [*proposals, Proposal(candidate_at(problem, z, *balanced(descent)))], has_converged
