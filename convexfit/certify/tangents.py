"""Weak duality, term by term.

Take a tangent to each term at the point z. If their slopes cancel, their sum is a constant below the objective
everywhere, and it lies below the objective at z by the sum of their Fenchel–Young gaps.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..convex.conic_forms import ConicFunction, helper_residual
from ..linalg.matrices import EPS, Array
from ..linalg.runs import absolute_dot, is_long, runs
from ..problem import Budget, Constraint, Operator, Penalty
from .constants import BACKWARD_ERROR


def is_balanced(residual: Array, magnitude: Array) -> Any:
    """Whether a dual residual vanishes when each of its terms moves by the backward error (Oettli and Prager)."""
    if is_long(residual):
        return np.all([is_balanced(residual[run], magnitude[run]) for run in runs(residual)])
    return ((abs(residual) <= BACKWARD_ERROR * magnitude) & np.isfinite(magnitude)).all(axis=-1)


@dataclass
class Tangents:
    """A running sum of tangents at the coefficients x + `correction`. Each field has an entry for each point."""

    x: Array
    correction: Array | None
    is_precise: bool
    residual: Array  # the sum of the slopes: the dual residual
    magnitude: Array  # the sum of the absolute values of their terms
    gap: Any = 0.0  # the sum of the gaps' absolute values, so that none cancels another
    signed_gap: Any = 0.0
    error: Any = 0.0  # what rounding may have done to the gaps
    kink_error: Any = 0.0  # the part of that which comes from the penalties' operators
    are_helpers_balanced: bool = True

    @property
    def is_balanced(self) -> Any:
        return is_balanced(self.residual, self.magnitude) & self.are_helpers_balanced

    @property
    def unit_roundoff(self) -> float:
        return EPS**2 if self.is_precise else EPS

    def argument(self, operator: Operator) -> Array:
        rounded = operator.at(self.x, self.is_precise)
        return rounded if self.correction is None else rounded + operator.matvec(self.correction)

    def add(self, function: Any, operator: Operator, dual: Array, weight: Any = 1.0) -> Array:
        """Add a tangent to weight · function(operator(x)), for a weight above 0. Returns its slope."""
        each = None if isinstance(weight, float) and weight == 1 else np.asarray(weight)[..., None]
        dual = np.asarray(dual, float) if each is None else dual / each
        slope, gaps, magnitude, error = function.tangent(self.argument(operator), dual)
        if each is not None:
            slope, magnitude = each * slope, each * magnitude
        operator.add_rmatvec(slope, self.residual)
        operator.absolute.add_rmatvec(magnitude, self.magnitude)
        self.gap += weight * abs(gaps).sum(axis=-1)
        self.signed_gap += weight * gaps.sum(axis=-1)
        self.error += weight * error
        if helpers := helper_residual(function, dual):
            self.are_helpers_balanced &= bool(is_balanced(*helpers))
        return slope

    def add_penalty(self, penalty: Penalty, dual: Array | None, weight: Any) -> Array:
        operator = penalty.operator
        if dual is None:
            dual = -self.residual[..., operator.index] / operator.matrix
        error = weight * penalty_rounding(penalty, self.rounding_errors())
        self.error += error
        self.kink_error += error
        return self.add(penalty.function, operator, dual, weight)

    def add_constraint(self, constraint: Constraint, dual: Any) -> list[tuple[Operator, Array]]:
        """Add the constraint's part of the Lagrangian. Returns the multipliers on each of its operators."""
        if not isinstance(constraint, Budget):
            slope = self.add(constraint.set, constraint.operator, dual)
            self.error += constraint_rounding(constraint.operator, slope, self.rounding_errors())
            return [(constraint.operator, slope)]
        if not dual.multiplier > 0:
            return []
        pairs = list(zip(constraint.penalties, dual.penalties, strict=True))
        slack = constraint.limit - sum(map(self.value, constraint.penalties))
        self.gap += dual.multiplier * abs(slack)
        self.signed_gap += dual.multiplier * slack
        return [(penalty.operator, self.add_penalty(penalty, own, dual.multiplier)) for penalty, own in pairs]

    def value(self, penalty: Penalty) -> Any:
        return penalty.function.value(self.argument(penalty.operator))

    def stored_value(self, penalty: Penalty) -> Any:
        """The value without the correction."""
        return penalty.function.value(penalty.operator.at(self.x, self.is_precise))

    def rounding_errors(self) -> Array:
        """A bound for each coefficient."""
        return abs(self.x) * self.unit_roundoff


def penalty_rounding(penalty: Penalty, step: Array) -> Any:
    """What an error of `step` in each coefficient costs a penalty at its kink, if its operator's terms can cancel."""
    return 0.0 if penalty.operator.is_diagonal else cost_at_kink(penalty, step)


def cost_at_kink(penalty: Penalty, step: Array) -> Any:
    """What it costs a penalty if each coefficient moves by its `step` from where the operator gives 0."""
    function, error = penalty.function, penalty.operator.absolute.matvec(step)
    return abs(function.value(error) - (function.value(0 * error) if isinstance(function, ConicFunction) else 0))


def constraint_rounding(operator: Operator, multiplier: Array, step: Array) -> Any:
    """The same for a constraint, priced at its multiplier."""
    return 0.0 if operator.is_diagonal else absolute_dot(multiplier, operator.absolute.matvec(step))
