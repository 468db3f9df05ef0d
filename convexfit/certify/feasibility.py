"""Whether a point meets the constraints, and whether no point can."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..convex.cones import Nonnegative
from ..linalg.matrices import Array, or_one, peak, reciprocals
from ..problem import Budget, Constraint, Operator
from .constants import BACKWARD_ERROR, CONFLICT_MARGIN, LEADING_TERM, LEAST_SPREAD
from .multipliers import largest_ratio
from .tangents import Tangents, penalty_rounding


def violation(at: Tangents, constraint: Constraint, helpers: Array | None) -> Any:
    """How far the constraint is from holding, relative to the terms that make it up. NaN counts as infinitely far."""
    if isinstance(constraint, Budget):
        values = [at.value(each) for each in constraint.penalties]
        error = sum(penalty_rounding(each, at.rounding_errors()) for each in constraint.penalties)
        found = (sum(values) - constraint.limit - error) / (np.abs([constraint.limit, *values]).max() or 1.0)
    else:
        operator, v = constraint.operator, at.argument(constraint.operator)
        is_signs = constraint.set.H is None and all(isinstance(cone, Nonnegative) for cone in constraint.set.cones)
        if is_signs and 0 <= v.min() <= v.max() < np.inf:  # whatever the sizes are
            return 0.0
        found = constraint.set.violation(v, _sizes(operator, at.x), helpers)
    return np.fmin(np.maximum(found, 0.0), np.inf)


def _sizes(operator: Operator, x: Array) -> Array:
    """The sum of the absolute values of each row's terms. A row of differences sees no offset, so it gets none."""
    sizes = operator.absolute.at(abs(x))
    if operator.is_diagonal:
        return sizes
    ones = np.ones(x.shape[-1])
    is_difference = abs(operator.matvec(ones)) <= BACKWARD_ERROR * operator.absolute.matvec(ones)
    if not is_difference.any():
        return sizes
    spread = np.maximum(np.ptp(x[..., operator.columns], axis=-1, keepdims=True), LEAST_SPREAD * abs(x))
    return np.where(is_difference, operator.absolute.at(np.minimum(abs(x), spread)), sizes)


def at_zero(n: int) -> Tangents:
    return Tangents(np.zeros(n), None, False, np.zeros(n), np.zeros(n))


def forced_length(constraints: Sequence[Constraint], helpers: Sequence[Array | None], lengths: Array) -> Any:
    """How long |A||x| is if each coefficient alone reaches the limits that x = 0 breaks. Infinite if unknown."""
    total: Any = 0.0
    for each, own in zip(constraints, helpers, strict=True):
        if violation(at_zero(lengths.shape[-1]), each, own):
            if isinstance(each, Budget):
                return np.inf
            rows = each.operator.absolute
            length = (rows.offset * Operator(rows.columns, reciprocals(rows.matrix)).matvec(lengths)).sum(axis=-1)
            total = total + np.where(length, length, np.inf)
    return total


def is_conflict(constraints: Sequence[Constraint], ray: Sequence[Any], n: int) -> bool:
    """Whether these multipliers prove that no n coefficients meet the constraints (Farkas).

    At a feasible point every gap is at least 0. If the slopes cancel, the gaps have the same sum at every point, so a
    sum below 0 at x = 0 rules them all out. It must beat its own rounding, and what the slopes fail to cancel.
    """
    tangents = at_zero(n)
    with np.errstate(all="ignore"):
        multipliers = [pair for each in zip(constraints, ray, strict=True) for pair in tangents.add_constraint(*each)]
        terms = [abs(slope * operator.offset) for operator, slope in multipliers]  # which may cancel within a cone
        size = max(tangents.gap + tangents.error / tangents.unit_roundoff, sum(map(np.sum, terms)))
        size *= max(_excess_multiplier(multipliers, terms, n), 1)
        unbalanced = np.max(abs(tangents.residual) / or_one(tangents.magnitude))
        margin = max(BACKWARD_ERROR, CONFLICT_MARGIN * unbalanced) * size + np.finfo(float).smallest_normal
        return bool(tangents.is_balanced and tangents.signed_gap < -margin)


def _excess_multiplier(multipliers: list[tuple[Operator, Array]], terms: list[Array], n: int) -> float:
    """How far the multipliers exceed what it takes to balance the rows that lead the sum.

    A row with a limit of about 0 adds nothing to the sum, however large its multiplier and so its rounding errors.
    """
    leading, largest = np.zeros(n), max(map(peak, terms), default=0.0)
    for (operator, slope), own in zip(multipliers, terms, strict=True):
        operator.absolute.add_rmatvec(abs(slope) * (own > LEADING_TERM * largest), leading)
    return largest_ratio(multipliers, leading)
