"""Penalised least squares on plain arrays: the form that the lasso solver and the paths take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..conic.rows import Expression
from ..convex.conjugates import Box
from ..data.design import Data
from ..data.factor import factor, projection
from ..linalg.matrices import Array, Matrix, scaled
from ..regression import Regression, is_parabola
from ..spec.terms import SumSquares


class Weights(NamedTuple):
    """The penalty Σ l1·|x| + l2·x²."""

    l1: Array
    l2: Array


def separable_penalty(problem: Regression, lam: float) -> Weights | None:
    """The weights of lam times the penalty, if it is only absolute values and squares of coefficients."""
    l1, l2 = np.zeros((2, problem.n))
    for penalty in problem.penalties:
        box, operator = penalty.function, penalty.operator
        if not (isinstance(box, Box) and operator.is_diagonal):
            return None
        if box.is_parabola:
            l2[operator.columns] += lam * operator.matrix**2 / (2 * box.curvature)
        elif box.is_symmetric:
            l1[operator.columns] += lam * box.upper * abs(operator.matrix)
        else:
            return None
    return Weights(l1, l2)


@dataclass(frozen=True)
class Penalised:
    """A spec's objective over its loss's factor: ‖r‖² + λ (Σ l1 |x| + Σ l2 x² + ‖operator x‖²).

    If there is an operator, it holds the whole penalty.
    """

    intercept: bool
    l1: Array
    l2: Array
    operator: sp.csr_array | None = None

    @staticmethod
    def of(problem: Regression) -> Penalised | None:
        """None if the spec has another form."""
        spec, n = problem.spec, problem.n
        if type(spec.loss) is not SumSquares or spec.constraints or spec.penalty is None:
            return None
        if weights := separable_penalty(problem, 1 / spec.loss.scale):
            return Penalised(spec.intercept, *weights)
        counted: list[Any] = [each for each in problem.penalties if len(each.entries)]
        if not all(is_parabola(each.function) for each in counted):
            return None
        rows = [
            Expression.of(each.operator).times((2 * spec.loss.scale * each.function.curvature) ** -0.5)
            for each in counted
        ]
        operator = sp.vstack([each.matrix(n) for each in rows], format="csr")
        return Penalised(spec.intercept, np.zeros(n), np.zeros(n), operator)

    @property
    def unpenalised(self) -> Array:
        """The columns that l1 and l2 leave free, if there is no operator."""
        return np.flatnonzero((self.l1 == 0) & (self.l2 == 0) & (self.operator is None))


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
