"""Constraint generation for L∞: solve on a few rows, add those that the answer fits worst, and repeat.

The loss is the least level t with w|r| ≤ t on every row, and few of these constraints are active at the optimum.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ..conic.program import Point
from ..conic.reduced_loss import Kept, ReducedLoss
from ..convex.conjugates import Diamond
from ..data.block import Block
from ..linalg.matrices import Array
from ..regression import Regression
from .base import Failure
from .conic_solver import Result, RowReduction, Run
from .picking import Picked, check_affordable, lowest

# These are empirical. A larger batch makes each solve slower, and saves passes over the data.
SMALLEST_BATCH = 100
ROWS_PER_COLUMN = 8
ROOT_DIVISOR = 8  # of √(rows · columns), which lets the batch grow with the cost of a pass
STREAMED_ROOT_DIVISOR = 2  # a pass over data that is not in memory costs far more
FEWEST_BATCHES = 6  # with fewer rows than so many batches, solving on all is as quick
ROUGH_SHARE = 0.25  # while more than this share of a batch is violated, the round is not the last and a few digits do
MOST_ROUNDS = 100

ALREADY_KEPT = 1  # a score above all real ones, which are −w|r|


def batch_size(problem: Regression) -> int:
    """How many rows a round adds."""
    divisor = STREAMED_ROOT_DIVISOR if problem.data.streamed else ROOT_DIVISOR
    return max(ROWS_PER_COLUMN * problem.p, SMALLEST_BATCH, int(np.sqrt(problem.survey.rows * problem.p) / divisor))


class ConstraintGeneration(RowReduction):
    def supports(self, problem: Regression) -> bool:
        if not isinstance(problem.loss_shape, Diamond):
            return False
        if problem.data.streamed:
            return True
        return problem.is_tall and problem.survey.rows > FEWEST_BATCHES * batch_size(problem)

    def optimum(self, run: Run, start: Array | None) -> Result:
        problem, count = run.problem, batch_size(run.problem)
        z = run.least_squares() if start is None else start
        kept, violated = _worst_rows(run, z, 0.0, count, np.zeros(0, int))
        for rounds in range(1, MOST_ROUNDS):
            rough = violated > ROUGH_SHARE * count
            check_affordable(problem, len(kept.ids))
            point = _solve_on(run, kept.block, z, rough)
            z = point.z
            level = float((kept.block.weights * abs(kept.block.residual(z[: problem.p], exact=True))).max())
            worst, violated = _worst_rows(run, z, level, count, kept.ids)
            if not violated and not rough:
                run.log.steps.append(
                    f"solved on the {len(kept.ids):,} worst of {problem.survey.rows:,} rows, found in {rounds} rounds"
                )
                return Result(run.formulation.around(z, Kept(kept.block, kept.ids)), point)
            kept = kept.joined(worst)
        raise Failure("adding the worst rows did not end")


def _solve_on(run: Run, block: Block, z: Array, rough: bool) -> Point:
    """The optimum for these rows alone, found as a step from z."""
    x = z[: run.problem.p]
    loss = ReducedLoss(block.A, np.ones(len(block.b)), block.residual(x, exact=True), block.weights, 0.0)
    return run.solve(run.formulation.program(x, loss)[0], rough)


def _worst_rows(run: Run, z: Array, level: float, count: int, kept_ids: Array) -> tuple[Picked, int]:
    """Up to `count` new rows that z fits worst, and how many of them exceed `level` by more than rounding explains."""
    problem, formulation = run.problem, run.formulation
    x = z[: problem.p]
    exact = level != 0 and formulation.needs_precision(x, level * np.sqrt(problem.survey.total_weight))
    worst = problem.data.fold(partial(_worst_in_block, x, exact, count, kept_ids), partial(Picked.joined, count=count))
    limit = level if exact else level + formulation.rounding_error(x)
    violated = int(np.count_nonzero(-worst.scores > limit))
    return worst.take(np.flatnonzero(worst.scores <= 0)), violated


def _worst_in_block(x: Array, exact: bool, count: int, kept_ids: Array, block: Block) -> Picked:
    scores = -abs(block.residual(x, exact))
    if block.w is not None:
        scores *= block.w
    scores[block.local(kept_ids)] = ALREADY_KEPT
    return Picked.of(block, lowest(scores, count), scores)
