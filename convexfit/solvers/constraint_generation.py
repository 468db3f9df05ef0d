"""Constraint generation for L∞: solve on a few rows, add those that the answer fits worst, and repeat."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..conic.reduced_loss import Kept, ReducedLoss
from ..convex.conjugates import Diamond
from ..data.block import Block
from ..linalg.matrices import Array
from ..regression import Regression
from .base import Failure
from .conic_solver import Result, RowReduction, Run
from .picking import Picked, check_affordable, lowest


def batch(problem: Regression) -> int:
    """How many rows a round adds. More, where a pass over the data costs far more than a small solve."""
    return max(8 * problem.p, 100, int(np.sqrt(problem.survey.rows * problem.p) / (2 if problem.data.streamed else 8)))


def _worst(z: Array, exact: bool, count: int, known: Array, block: Block) -> Picked:
    scores = -abs(block.residual(z, exact)) if block.w is None else -block.w * abs(block.residual(z, exact))
    scores[block.local(known)] = 1
    return Picked.of(block, lowest(scores, count), scores)


class ConstraintGeneration(RowReduction):
    def supports(self, problem: Regression) -> bool:
        has_many_rows = problem.data.streamed or (problem.is_tall and problem.survey.rows > 6 * batch(problem))
        return isinstance(problem.loss_shape, Diamond) and has_many_rows

    def reduce(self, run: Run, start: Array | None) -> Result:
        return _solve(run, start)


def _solve(run: Run, start: Array | None) -> Result:
    problem, formulation = run.problem, run.formulation
    z, count = run.least_squares() if start is None else start, batch(problem)
    kept, point, level, rough = None, None, 0.0, True
    for rounds in range(100):
        known, x = np.zeros(0, int) if kept is None else kept.ids, z[: problem.p]
        exact = bool(level) and formulation.needs_precision(x, level * np.sqrt(problem.survey.total_weight))
        worst = problem.data.fold(partial(_worst, x, exact, count, known), partial(Picked.joined, count=count))
        beyond = np.count_nonzero(-worst.scores > level + (0 if exact else formulation.rounding_error(x)))
        if kept is not None and point is not None and not beyond and not rough:
            run.log.steps.append(
                f"solved on the {len(known):,} worst of {problem.survey.rows:,} rows, found in {rounds} rounds"
            )
            return Result(formulation.around(z, Kept(kept.block, kept.ids)), point)
        rough = bool(beyond > count // 4)
        fresh = np.flatnonzero(worst.scores <= 0)
        worst = Picked(worst.block.take(fresh), worst.ids[fresh], worst.scores[fresh], worst.extras[:, fresh])
        kept = worst if kept is None else kept.joined(worst)
        check_affordable(problem, len(kept.ids))
        block = kept.block
        part = ReducedLoss(block.A, np.ones(len(block.b)), block.residual(x, True), block.weights, 0.0)
        point = run.solve(formulation.program(x, part)[0], rough)
        z = point.z
        level = float((block.weights * abs(block.residual(z[: problem.p], True))).max())
    raise Failure("adding the worst rows did not end")
