"""The kinks that a point sits on. There a term's subgradient can move, and so stand in for a multiplier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..convex.conjugates import Balls, Box, Diamond
from ..convex.likelihoods import Likelihood
from ..data.block import Block
from ..linalg.matrices import EPS, Array, Matrix, is_dense, peak
from ..problem import Operator, Penalty
from .ranges import MOST_DENSE_ENTRIES

ROUNDING = 8 * EPS  # an entry of Lx within this share of its terms is 0
TIED = 1e-9  # a residual within this share of its terms may be 0, and an entry this close to the largest is a maximum
SURELY_TIED = 1e-13  # a residual within this share of its own and the usual terms is 0 but for the rounding of polish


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


class LossKinks(NamedTuple):
    """A copy of the rows of A that may be on the loss's kink, with their part of its conjugate if that is a `box`.

    With `signs`, they are the rows that tie for the largest residual. No row's terms count as less than `floor`.
    """

    A: Matrix
    b: Array
    slopes: Array
    box: Box | None = None
    signs: Array | None = None
    floor: float = 0.0

    def rows(self, z: Array) -> tuple[Rows, Rows]:
        """Those whose room is known, and the directions in which the other slopes may move."""
        ones = np.ones((len(self.b), len(z) - self.A.shape[1]))  # for the intercept
        K = -sp.hstack([sp.csr_array(self.A), sp.csr_array(ones)], "csr")
        if self.signs is not None:
            tied = sp.csr_array(sp.diags_array(self.signs) @ K)
            return Rows.free(K[:0]), Rows.free(tied[1:] - tied[:-1])
        if self.box is None or not len(self.b):
            return Rows.free(K[:0]), Rows.free(K)
        terms = np.maximum(abs(self.b) + abs(K) @ abs(z), self.floor)
        is_sure = abs(self.b + K @ z) <= SURELY_TIED * (terms + np.median(terms))
        below, above = np.minimum(self.box.lower - self.slopes, 0), np.maximum(self.box.upper - self.slopes, 0)
        return Rows(K, below, above).take(is_sure), Rows.free(K[~is_sure])


def has_kinks(shape: Any) -> bool:
    """Of a loss. One that only cvxpy can read may have."""
    return not (isinstance(shape, Likelihood) or (isinstance(shape, Box) and not shape.is_linear))


def loss_kinks(
    function: Any, block: Block, residuals: Array, slopes: Array, size: float, shift: float
) -> LossKinks | None:
    """None if they are too many to keep. `size` is that of a residual's terms, and `shift` what centres add to them.

    A solver's errors do not vanish with a row's terms, so a target of 0 counts as the least other one.
    """
    on = abs(residuals) <= TIED * (size + shift)
    is_maximum = isinstance(function, Diamond) and not on.all()
    if is_maximum:
        on = _is_largest(block.weights * residuals)
    elif isinstance(function, Balls):
        on &= on.all()
    if is_dense(block.A) and np.count_nonzero(on) * block.A.shape[1] > MOST_DENSE_ENTRIES:
        return None
    box = function.take(on) if isinstance(function, Box) else None
    signs = np.sign(residuals[on]) * block.weights[on] if is_maximum else None
    least_target = float(abs(block.b).min(where=block.b != 0, initial=np.inf)) if block.b.any() else 0.0
    return LossKinks(block.A[on], block.b[on], slopes[on], box, signs, least_target + shift)
