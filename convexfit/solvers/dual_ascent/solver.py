"""Which fits suit dual coordinate ascent, and what it proposes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...convex.conjugates import Box
from ...linalg.fill import is_scattered
from ...linalg.matrices import Array
from ...regression import Regression
from ..base import Failure, Log, Proposal, Solver
from ..penalised import coordinatewise
from ..separable_duals import candidate_at
from .ascent import Ascent

# The relative gaps at which a point is proposed. The first is just under the default `tol`. Dense data is owed accurate
# coefficients, so it goes straight to the second.
ROUGH_GOAL, FINE_GOAL = 5e-9, 1e-12
SHORTEST_SIDE, FEWEST_ENTRIES = 250, 200_000  # other methods end a smaller fit before numba has loaded (empirical)


class DualAscent(Solver):
    name = "dual coordinate ascent"

    def supports(self, problem: Regression) -> bool:
        data, shape = problem.data, problem.loss_shape
        if not (isinstance(shape, Box) and shape.is_linear and np.isfinite(shape.upper - shape.lower).all()):
            return False
        if data.streamed or data.A.size < FEWEST_ENTRIES:
            return False
        if not (is_scattered(data.A) if data.sparse else min(data.A.shape) >= SHORTEST_SIDE):
            return False
        terms = coordinatewise(problem)
        return terms is not None and terms.is_smooth and bool(terms.l2[: problem.n].all())

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        return _proposals(problem, None, log)

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        if self.supports(problem):
            yield from _proposals(problem, answer.state, log)


def _proposals(problem: Regression, start: tuple[Array, float] | None, log: Log) -> Iterator[Proposal]:
    ascent = Ascent(problem, start, log.clock)
    for goal in (ROUGH_GOAL, FINE_GOAL) if problem.data.sparse else (FINE_GOAL,):
        has_converged = ascent.run(goal)
        log.latest, y = ascent.point(), ascent.balanced_dual()
        gradient = problem.data.block.rmatvec(y, problem.spec.intercept)
        yield Proposal(candidate_at(problem, log.latest, y, gradient), state=(y, ascent.z[-1]))
        if not has_converged:
            raise Failure(f"it stalled after {ascent.sweeps:,.0f} sweeps")
