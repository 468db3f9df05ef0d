"""What can happen within ±step of a point, where the answer lay before it was rounded."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..convex.conic_forms import ConicFunction
from ..data.block import Block
from ..data.design import Data
from ..fit import Fit
from ..linalg.matrices import Array, magnitude
from ..placing import PlacedTerm
from ..regression import Regression
from ..solving import solve_problem
from ..spec.constraints import AtMost, Bounds
from ..spec.model import Spec
from .variants import shifted, with_ones

# A prediction's rounding error is well below this share of its terms.
BLUR = 1e-12


def least_loss(problem: Regression, z: Array, step: Array) -> float:
    """A lower bound on a built-in loss over all points within ±step of z."""
    if problem.is_likelihood:
        return problem.total_loss(partial(_likeliest, problem.spec.loss.takes_labels, z, step))
    return problem.total_loss(partial(_least_residuals, z, step))


def least_penalty(problem: Regression, z: Array, step: Array) -> float:
    """Likewise for λ times the penalty."""
    return problem.spec.lam * sum(least_value(each, z, step) for each in problem.counted_penalties)


def best_within(problem: Regression, lower: Array, upper: Array) -> tuple[Fit, float]:
    """The best fit in a box, which bounds the intercept too; and its intercept."""
    n, spec = problem.n, problem.spec
    spec = replace(spec, constraints=(*spec.constraints, Bounds(lower[:n], upper[:n])))
    fit = solve_problem(Regression(spec, problem.data))
    if not spec.intercept or lower[n] <= fit.intercept <= upper[n]:
        return fit, fit.intercept
    # The least objective is convex in the intercept, so the best allowed one is the nearer end of its interval.
    nearer = float(np.clip(fit.intercept, lower[n], upper[n]))
    if spec.loss.is_loss_only:
        return _with_held_intercept(spec, problem.data, nearer), nearer
    return solve_problem(Regression(replace(spec, intercept=False), shifted(problem.data, nearer))), nearer


def _with_held_intercept(spec: Spec, data: Data, intercept: float) -> Fit:
    """No number can be taken off labels or counts, so the intercept becomes a fixed coefficient of a column of ones."""
    n = data.columns.count

    def confined(part: Any) -> Any:
        if isinstance(part, AtMost):
            return replace(part, term=sum(map(confined, part.term)))
        if not hasattr(part, "on"):
            return lambda x: part(x[:n])
        return part if part.on is not None else replace(part, on=np.arange(n))

    constraints = (*map(confined, spec.constraints), Bounds(intercept, intercept, on=[n]))
    penalty = sum(map(confined, spec.penalty or ())) or None
    held = replace(spec, penalty=penalty, constraints=constraints, intercept=False)
    fit = solve_problem(Regression(held, with_ones(data)))
    return replace(fit, coef=fit.coef[:n])


def _towards_zero(v: Array, step: Array) -> Array:
    return v - np.clip(v, -step, step)


def least_value(penalty: PlacedTerm, x: Array, step: Array) -> float:
    """A lower bound on a term over all points within ±step of x."""
    function, operator = penalty.function, penalty.operator
    if isinstance(function, ConicFunction):  # it need not grow away from 0
        return function.least
    return float(function.value(_towards_zero(operator.at(x), operator.absolute.matvec(step))))


def _swing(step: Array, block: Block) -> Array:
    """How far each residual can move when each entry of the point moves by its step."""
    n = block.A.shape[1]
    return magnitude(block.A, step[:n]) + step[n:].sum()


def _least_residuals(z: Array, step: Array, block: Block) -> Array:
    return _towards_zero(block.residual(z), _swing(step + BLUR * abs(z), block))


def _likeliest(has_labels: bool, z: Array, step: Array, block: Block) -> Array:
    """Minus the predictions, each moved as far as it can towards the one at which its row's loss is least."""
    predicted, swing = block.predict(z), _swing(step, block)
    with np.errstate(divide="ignore"):
        ideal = block.b * np.inf if has_labels else np.log(block.b)
    return -np.clip(ideal, predicted - swing, predicted + swing)


def predict_alike(z: Array, optimum: Array, step: Array, block: Block) -> bool:
    apart = abs(block.residual(z) - block.residual(optimum))
    return bool((apart <= _swing(step, block) + 1e-9 * (_swing(abs(optimum), block) + abs(block.b))).all())
