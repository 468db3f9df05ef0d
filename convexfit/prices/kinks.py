"""The kinks that a point sits on. There a term's subgradient can move, and so stand in for a multiplier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..convex.conjugates import Balls, Box, Diamond
from ..convex.likelihoods import Likelihood
from ..data.block import is_counted
from ..linalg.matrices import EPS, Array, peak
from ..problem import Operator, Penalty

ROUNDING = 8 * EPS  # an entry of Lx within this share of its terms is 0
TIED = 1e-9  # a residual within this share of b's size is 0, and an entry this close to the largest is a maximum


class Rows(NamedTuple):
    """Gradients, with the room below ≤ 0 ≤ above in which the multiplier of each can move."""

    K: sp.csr_array
    below: Array
    above: Array

    @staticmethod
    def free(K: sp.csr_array) -> Rows:
        return Rows(K, np.full(K.shape[0], -np.inf), np.full(K.shape[0], np.inf))

    @staticmethod
    def stacked(parts: Sequence[Rows], n: int) -> Rows:
        K, below, above = zip(Rows.free(sp.csr_array((0, n))), *parts, strict=True)
        return Rows(sp.vstack(K, "csr"), np.concatenate(below), np.concatenate(above))

    def take(self, chosen: Array) -> Rows:
        return Rows(*(each[chosen] for each in self))

    def fixed(self) -> Rows:
        return Rows(sp.csr_array(self.K.shape), *np.zeros((2, len(self.below))))


def gradients(operator: Operator, n: int) -> sp.csr_array:
    """The operator's rows, on all n coefficients."""
    own = sp.coo_array(sp.diags_array(operator.matrix) if operator.is_diagonal else operator.matrix)
    return sp.csr_array((own.data, (own.row, operator.columns[own.col])), (own.shape[0], n))


def is_zero(operator: Operator, x: Array) -> Array:
    return abs(operator.at(x)) <= ROUNDING * operator.absolute.at(abs(x))


def box_kinks(penalty: Penalty, x: Array, slope: Array, factor: float) -> Rows:
    """Of factor · penalty, if its conjugate is a box. `slope` is its present subgradient."""
    box: Any = penalty.function
    on = is_zero(penalty.operator, x) & (box.curvature == 0)
    below, above = np.minimum(factor * box.lower - slope, 0), np.maximum(factor * box.upper - slope, 0)
    return Rows(gradients(penalty.operator, len(x)), below, above).take(on)


def kink_directions(penalty: Penalty, x: Array) -> Rows:
    """Those in which any penalty's subgradient may move. For one that only cvxpy can read, that is all."""
    function, K, zeros = penalty.function, gradients(penalty.operator, len(x)), is_zero(penalty.operator, x)
    if isinstance(function, Box):
        return Rows.free(K[zeros & (function.curvature == 0)])
    if isinstance(function, Balls):
        return Rows.free(K[np.repeat(function.norms(1.0 * ~zeros) == 0, function.sizes)])
    if isinstance(function, Diamond) and not zeros.all():  # weight can pass from one largest entry to another
        v = penalty.operator.at(x)
        tied = sp.csr_array(sp.diags_array(np.sign(v) * function.weights) @ K)[_is_largest(function.weights * v)]
        return Rows.free(tied[1:] - tied[:-1])
    return Rows.free(K)


def _is_largest(v: Array) -> Array:
    return abs(v) >= (1 - TIED) * peak(v)


def loss_kinks(shape: Any, residuals: Any, w: Array | None, size: float) -> float:
    """In how many directions the loss's subgradient may move; infinite if that is not known. `size` is that of b."""
    if isinstance(shape, Likelihood) or (isinstance(shape, Box) and not shape.is_linear):
        return 0
    if shape is None:
        return np.inf
    if not isinstance(residuals, np.ndarray):  # streamed rows would take another pass
        return 0 if isinstance(shape, Balls) else np.inf
    w = np.ones(len(residuals)) if w is None else w
    residuals, w = residuals[is_counted(w)], w[is_counted(w)]
    zeros = abs(residuals) <= TIED * size
    if isinstance(shape, Box) or zeros.all():
        return int(zeros.sum())
    return int(_is_largest(w * residuals).sum()) - 1 if isinstance(shape, Diamond) else 0
