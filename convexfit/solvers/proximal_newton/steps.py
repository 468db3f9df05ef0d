"""What the Newton methods share: where to start, how to solve a quadratic model, and how far to go."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...data.block import Block
from ...errors import DataError
from ...linalg.matrices import Array
from ...regression import Regression
from ..base import Failure, Log

MODEL_TOL = 1e-9  # a tenth of the default `tol`; most methods go on to the last digit whatever it is
OBJECTIVE_ROUNDING = 1e-13  # a step that raises the objective by less than this share is no worse
MOST_HALVINGS = 60


def predictions(block: Block, z: Array) -> Array:
    """The block remembers the last two."""
    return -block.untargeted.residual(z)


def slopes_at(loss: Any, z: Array, block: Block) -> Array:
    return loss(block.b, block.w).derivatives(predictions(block, z))[0]


def null_point(problem: Regression) -> Array:
    """Coefficients of 0, and any intercept that is best for them: the log of the odds, or of the mean count."""
    z = np.zeros(problem.p)
    if problem.spec.intercept:
        above, below = problem.data.fold(_totals)
        base = below if problem.spec.loss.takes_labels else problem.survey.total_weight
        z[-1] = np.log(above / base) if above and base else 0.0
    return z


def _totals(block: Block) -> tuple[Any, Any]:
    return block.weights @ np.maximum(block.b, 0), block.weights @ np.maximum(-block.b, 0)


def with_best_intercept(problem: Regression, z: Array) -> Array:
    """For counts, that makes the rates add up to them. Far above it, each Newton step would lower it by only 1."""
    if not problem.spec.intercept or problem.spec.loss.takes_labels or not (total := problem.data.fold(_totals)[0]):
        return z
    return np.append(z[:-1], z[-1] + np.log(total) - problem.data.fold(partial(_log_total_rate, z), np.logaddexp))


def _log_total_rate(z: Array, block: Block) -> Any:
    return np.logaddexp.reduce(predictions(block, z) + np.log(block.weights))


def objective(problem: Regression, z: Array) -> float:
    loss = problem.data.fold(partial(_loss, problem.statement.loss, z), np.add)
    return float(loss + problem.spec.lam * problem.penalty(z) if problem.spec.lam else loss)


def _loss(loss: Any, z: Array, block: Block) -> Any:
    return loss(block.b, block.w).losses(predictions(block, z)).sum()


def step_size(value_at: Callable[[float], float], longest: float = 1.0) -> float:
    """A power of 2 near the minimum of a convex function of the step's size. Raises Failure if it only rises."""
    at_zero, size, best = value_at(0.0), 1.0, value_at(1.0)
    rounding = OBJECTIVE_ROUNDING * abs(at_zero) if np.isfinite(at_zero) else 0.0
    while size < longest and (further := value_at(2 * size)) < best - rounding:
        size, best = 2 * size, further
    if size > 1:
        return size
    for _ in range(MOST_HALVINGS):
        nearer = value_at(size / 2)
        if best <= min(at_zero, nearer) + rounding and np.isfinite(best):
            return size
        size, best = size / 2, nearer
    raise Failure("no step lowered the objective")


def solved(solution: Any, model: Regression, log: Log, tol: float = MODEL_TOL, near: Any = None) -> Any:
    """The solution of a least-squares model. Its best attempt will do, certified or not, if that is feasible."""
    try:
        found = solution(model, tol=tol, clock=log.clock, near=near)
    except DataError as error:  # the user's own data has been checked
        raise Failure("the curvature of the loss left the range of float64") from error
    log.clock.check()
    if found.best is None:
        raise Failure(found.log.steps[-1])
    if not (found.best.evidence.is_feasible and np.isfinite(found.best.evidence.objective)):
        raise Failure(f"on a Newton step, {found.best.shortfall}")
    return found
