"""A squared loss for many points at once, from sums over the user's rows that they all share.

With M = [A 1] and the weights W, the loss at z is k (bᵀWb − 2 cᵀz + zᵀGz), where G = MᵀWM and c = MᵀWb. If G is
definite, the loss lies above its tangent by k σ ‖lengths · d‖² at a distance d. That parabola takes up any dual
residual g for a gap of ‖g / lengths‖² / 4kσ, so nothing needs to balance and the bound holds for the data as it is.

The sums cancel, so their rounding errors are bounded and added to the gap. By Cauchy–Schwarz, the terms of an entry of
G add up to at most the product of two lengths.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..convex.conjugates import Box
from ..linalg.matrices import EPS, Array, dot
from ..problem import Problem
from .certificate import Candidate
from .constants import LEAST_EIGENVALUE, MOST_CANCELLATION, sum_rounding
from .loss import LossTangent
from .tangents import Tangents


class SquaredLoss(NamedTuple):
    factor: float  # k
    gram: Array
    cross: Array
    lengths: Array  # of the columns of M
    target_length: Any
    rounding: float  # of a sum over the rows, as a share of its terms

    @staticmethod
    def of(problem: Problem, candidate: Candidate) -> SquaredLoss | None:
        """None unless this is a batch under a squared loss, on independent columns whose sums are known."""
        if problem.moments is None or candidate.point.ndim == 1 or candidate.correction is not None:
            return None
        one_row, (rows, gram, cross) = problem.loss(np.ones(1), None), problem.moments
        if not (isinstance(one_row, Box) and one_row.is_parabola):
            return None
        lengths, rounding = np.sqrt(gram.diagonal()), sum_rounding(rows)
        if not _is_definite(gram / np.outer(lengths, lengths), rounding):
            return None
        return SquaredLoss(float(one_row.value(np.ones(1))), gram, cross, lengths, problem.lengths[..., -1], rounding)

    def tangent(self, point: Array, stored: Array) -> LossTangent:
        """Its slope is the loss's own gradient, whatever dual was claimed."""
        value, correlations = self._at(point)
        terms = self.target_length + abs(point) @ self.lengths  # at least the length of |b| + |M||z|
        error = self.rounding * self.factor * terms**2
        return LossTangent(
            value=value,
            stored_value=value if stored is point else self._at(stored)[0],
            dual_norm=0.0,
            gap=np.where(error <= MOST_CANCELLATION * value, error, np.inf),
            error=0.0,
            curvature=0.0,
            gradient=2 * self.factor * correlations,
            magnitude=np.outer(2 * self.factor * terms, self.lengths),
            squared_length=4 * self.factor * value,
            slope=0.0,
            is_balanced=True,
        )

    def _at(self, point: Array) -> tuple[Array, Array]:
        """The loss, and MᵀW times the residuals."""
        correlations = self.cross - point @ self.gram
        return self.factor * (self.target_length**2 - dot(point, self.cross + correlations)), correlations

    def take_up(self, tangents: Tangents) -> None:
        """Add the parabola's tangent, whose slope is what the others leave, with all that rounding may have hidden."""
        left = (abs(tangents.residual) + self.rounding * tangents.magnitude) / self.lengths
        tangents.gap = tangents.gap + dot(left, left) / (4 * self.factor * LEAST_EIGENVALUE)
        tangents.residual[:] = 0


def _is_definite(correlations: Array, rounding: float) -> bool:
    """Whether the least eigenvalue is at least σ, though each entry be off by its own rounding and by Cholesky's."""
    size = len(correlations)
    margin = LEAST_EIGENVALUE + size * (rounding + size * EPS)
    return bool(np.isfinite(correlations).all()) and not lapack.dpotrf(correlations - margin * np.eye(size))[1]
