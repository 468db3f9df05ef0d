"""Penalised least squares on plain arrays: the form that the lasso solver and the paths take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..certify.screening import as_penalty
from ..conic.rows import Expression
from ..convex.conjugates import Balls, Box
from ..data.design import Data
from ..data.factor import factor, projection
from ..linalg.matrices import Array, Matrix, scaled
from ..regression import Regression, is_parabola
from ..spec.terms import SumSquares
from .lasso.separable import NO_GROUP, Separable


def separable_penalty(problem: Regression, weight: float) -> Separable | None:
    """`weight` times the penalty, with the bounds. None if anything ties coefficients, or a term is off 0."""
    n = problem.n
    l1, l2, stretch = np.zeros((3, n))
    groups = np.full(n, NO_GROUP)
    for penalty in problem.penalties:
        shape, operator = penalty.function, penalty.operator
        if not operator.is_diagonal or (operator.has_offset and weight):
            return None
        if isinstance(shape, Balls) and not stretch[operator.index].any():
            groups[operator.index] = groups.max() + 1 + np.repeat(np.arange(len(shape.sizes)), shape.sizes)
            stretch[operator.index] = weight * abs(shape.stretch * operator.matrix)
        elif isinstance(shape, Box) and shape.is_parabola:
            l2[operator.index] += weight * operator.matrix**2 / (2 * shape.curvature)
        elif isinstance(shape, Box) and shape.is_symmetric:
            l1[operator.index] += weight * shape.upper * abs(operator.matrix)
        else:
            return None
    if (bounds := _bounds(problem)) is None:
        return None
    found = Separable(l1, l2, *bounds, groups, stretch)
    return None if found.is_grouped and not found.is_optional[stretch > 0].all() else found


def coordinatewise(problem: Regression) -> Separable | None:
    """λ times the penalty, with the bounds, if they act on each variable alone. It has an entry for any intercept."""
    found = separable_penalty(problem, problem.spec.lam)
    return None if found is None or found.is_grouped else found.with_free(problem.p - problem.n)


def _bounds(problem: Regression) -> tuple[Array, Array] | None:
    """Each coefficient's least and greatest value. None if there are other constraints, or if bounds cross."""
    lower, upper = np.full(problem.n, -np.inf), np.full(problem.n, np.inf)
    for constraint in problem.constraints:
        bound: Any = as_penalty(constraint)
        if bound is None or (abs(bound.operator.matrix) != 1).any():
            return None
        columns, signs = bound.operator.columns, bound.operator.matrix
        limits, is_equality = bound.operator.zeros, bound.function.upper > 0
        lower[columns] = np.maximum(lower[columns], np.where((signs > 0) | is_equality, limits, -np.inf))
        upper[columns] = np.minimum(upper[columns], np.where((signs < 0) | is_equality, limits, np.inf))
    return None if (lower > upper).any() else (lower, upper)


@dataclass(frozen=True)
class Penalised:
    """A spec's objective over its loss's factor: ‖r‖² + λ (penalty(x) + ‖operator x‖²), within the penalty's bounds.

    If there is an operator, it holds the whole penalty, and there are no bounds.
    """

    intercept: bool
    penalty: Separable
    operator: sp.csr_array | None = None

    @staticmethod
    def of(problem: Regression) -> Penalised | None:
        """None if the spec has another form."""
        spec, n = problem.spec, problem.n
        if type(spec.loss) is not SumSquares or spec.penalty is None:
            return None
        if penalty := separable_penalty(problem, 1 / spec.loss.scale):
            return Penalised(spec.intercept, penalty)
        counted: list[Any] = [each for each in problem.penalties if len(each.entries)]
        if problem.constraints or not all(
            is_parabola(each.function) and not each.operator.has_offset for each in counted
        ):
            return None
        rows = [
            Expression.of(each.operator).times((2 * spec.loss.scale * each.function.curvature) ** -0.5)
            for each in counted
        ]
        operator = sp.vstack([each.matrix(n) for each in rows], format="csr")
        return Penalised(spec.intercept, Separable.net(np.zeros(n), np.zeros(n)), operator)

    @property
    def is_quadratic(self) -> bool:
        return self.penalty.is_smooth

    @property
    def unpenalised(self) -> Array:
        """The columns that the penalty leaves out, if there is no operator."""
        return np.flatnonzero(self.penalty.is_unpenalised & (self.operator is None))


def unweighted(data: Data, intercept: bool, factored: bool) -> tuple[Matrix, Array, Array]:
    """A, ones and b for which ‖b − Ax − ones·c‖² is the weighted squared loss, up to a constant.

    `ones` has one column, or none without an intercept. If `factored`, the rows are the triangular factor's.
    """
    if factored:
        found, n = factor(data, intercept), data.columns.count
        return np.ascontiguousarray(found.R[:, :n]), found.R[:, n:], projection(data, intercept).target
    block = data.block
    root = np.sqrt(block.weights)
    return scaled(block.A, None if block.w is None else root), root[:, None][:, : int(intercept)], root * block.b
