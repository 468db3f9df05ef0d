"""What can happen within ±step of a point, where the answer lay before it was rounded."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...certify.exact_fits import prediction_terms
from ...convex.conic_forms import ConicFunction
from ...data.block import Block
from ...data.design import Data
from ...data.streamed import transformed
from ...linalg.matrices import Array, with_ones
from ...placing import PlacedTerm
from ...regression import Regression
from ...solving import solve_problem
from ...spec.columns import Columns
from ...spec.constraints import AtMost, Bounds
from ...spec.model import Spec
from ...spec.names import categories_of, regrouped
from ..coefficients import point_of

# A residual's rounding error is well below this share of its terms.
RESIDUAL_ERROR = 1e-12
# A quick test may turn a point away only by this relative margin, which is far above its own rounding errors.
SAFE_MARGIN = 1e-9


def least_objective(problem: Regression, z: Array, step: Array) -> float:
    """A lower bound over all points within ±step of z. It is −∞ for a loss that only cvxpy can read."""
    if problem.loss_shape is None:
        return -np.inf
    if problem.is_likelihood:
        loss = problem.total_loss(partial(_likeliest, problem.spec.loss.takes_labels, z, step))
    else:
        loss = problem.total_loss(partial(_least_residuals, z, step))
    return loss + least_penalty(problem, z, step)


def least_penalty(problem: Regression, z: Array, step: Array) -> float:
    """Likewise for λ times the penalty."""
    return problem.spec.lam * sum(least_value(each, z, step) for each in problem.counted_penalties)


def best_within(problem: Regression, lower: Array, upper: Array) -> tuple[Array, float]:
    """The best point in a box, which bounds the intercept too; and its relative gap."""
    n, data = problem.n, problem.data
    spec = replace(problem.spec, constraints=(*problem.spec.constraints, Bounds(lower[:n], upper[:n])))
    fit = solve_problem(Regression(spec, data))
    if not spec.intercept or lower[n] <= fit.intercept <= upper[n]:
        return point_of(fit), fit.certificate.gap
    # The least objective is convex in the intercept, so the best allowed one is the nearer end of its interval.
    intercept = float(np.clip(fit.intercept, lower[n], upper[n]))
    if spec.loss.is_loss_only:
        held = _with_held_intercept(spec, data, intercept)
    else:
        held = Regression(replace(spec, intercept=False), Data(data.design, data.b.astype(float) - intercept))
    fit = solve_problem(held)
    return np.append(fit.coef[:n], intercept), fit.certificate.gap


def with_column_of_ones(data: Data) -> Data:
    """Its coefficient is an intercept that a penalty or a constraint can reach."""
    names = data.columns.given
    columns = Columns(data.columns.count + 1, names and regrouped((*names, "(ones)"), categories_of(names)))
    design = transformed(data.design, partial(with_ones, intercept=True), columns)
    return Data(design, data.b, classes=data.classes)


def _with_held_intercept(spec: Spec, data: Data, intercept: float) -> Regression:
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
    return Regression(held, with_column_of_ones(data))


def _towards_zero(v: Array, step: Array) -> Array:
    return v - np.clip(v, -step, step)


def least_value(penalty: PlacedTerm, x: Array, step: Array) -> float:
    """A lower bound on a term over all points within ±step of x."""
    function, operator = penalty.function, penalty.operator
    if isinstance(function, ConicFunction):  # it need not grow away from 0
        return function.least
    return float(function.value(_towards_zero(operator.at(x), operator.absolute.matvec(step))))


def _least_residuals(z: Array, step: Array, block: Block) -> Array:
    return _towards_zero(block.residual(z), prediction_terms(block, step + RESIDUAL_ERROR * abs(z)))


def _likeliest(has_labels: bool, z: Array, step: Array, block: Block) -> Array:
    """Minus the predictions, each moved as far as it can towards the one at which its row's loss is least."""
    predicted, change = block.predict(z), prediction_terms(block, step)
    with np.errstate(divide="ignore"):
        ideal = block.b * np.inf if has_labels else np.log(block.b)
    return -np.clip(ideal, predicted - change, predicted + change)


def predict_alike(z: Array, optimum: Array, step: Array, block: Block) -> bool:
    apart = abs(block.residual(z) - block.residual(optimum))
    terms = prediction_terms(block, optimum) + abs(block.b)
    return bool((apart <= prediction_terms(block, step) + SAFE_MARGIN * terms).all())
