"""Solve (MᵀHM + diag(shift)) d = g by preconditioned conjugate gradients, where M is some columns of [A 1]."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...linalg.matrices import Array, Matrix, is_dense, magnitude, or_one, squares, with_values
from .envelopes import Hessian

# Taking the mean off a column's sum of squares cancels, so no less than this share of the sum is believed.
LEAST_VARIANCE = 1e-8
# Picking columns costs about as much as a few products, so it pays only if it leaves at most this share of them.
WORTH_PICKING = 0.8

Stop = Callable[[Array, float], bool]  # takes the residual, and how far the quadratic has fallen


@dataclass(frozen=True)
class Columns:
    """The columns `index` of [A 1], in ascending order. `A` holds all of them but the ones."""

    A: Matrix
    index: Array

    @property
    def has_ones(self) -> bool:
        return len(self.index) > self.A.shape[1]

    @cached_property
    def _transposed(self) -> Matrix:
        return self.A.T

    @cached_property
    def _squared(self) -> Matrix:
        return with_values(self._transposed, self.A.data**2)

    def share(self, is_wanted: Array) -> float:
        """The share of A's entries that must be read to pick these columns out."""
        if is_dense(self.A) or self.A.format != "csc":
            return 1.0
        return float(np.diff(self.A.indptr) @ is_wanted[: self.A.shape[1]]) / max(self.A.nnz, 1)

    def take(self, is_wanted: Array) -> Columns:
        return Columns(self.A[:, np.flatnonzero(is_wanted[: self.A.shape[1]])], self.index[is_wanted])

    def covering(self, is_wanted: Array, last: Columns) -> Columns:
        """Columns that hold the wanted ones and few others: if possible the `last` such, or a part of those."""
        source = last if is_wanted[last.index].sum() == is_wanted.sum() else self
        is_kept = is_wanted[source.index]
        return source if is_kept.mean() > WORTH_PICKING else source.take(is_kept)

    def matvec(self, d: Array) -> Array:
        return self.A @ d[:-1] + d[-1] if self.has_ones else self.A @ d

    def rmatvec(self, y: Array) -> Array:
        return self._with_ones(self._transposed @ y, y)

    def squares(self, weights: Array) -> Array:
        return self._with_ones(squares(self.A, weights) if is_dense(self.A) else self._squared @ weights, weights)

    def magnitudes(self, y: Array) -> Array:
        return self._with_ones(magnitude(self._transposed, y), abs(y))

    def _with_ones(self, sums: Array, terms: Array) -> Array:
        return np.append(sums, terms.sum()) if self.has_ones else sums


class System:
    """Only the variables that are `is_free` move. `squares` is the diagonal of MᵀHM, or close to it.

    The preconditioner is the diagonal, once the intercept has been eliminated by centring the other columns. With
    `is_least_norm` it is the same for each coefficient, so that the step is the shortest of all that solve the system.
    """

    def __init__(
        self, M: Columns, H: Hessian, shift: Array, squares: Array, is_free: Array, is_least_norm: bool = False
    ) -> None:
        self.M, self.H, self.shift = M, H, shift
        diagonal = squares + shift
        if M.has_ones:
            self._means = M.rmatvec(np.ascontiguousarray(H.diagonal))[:-1] / or_one(diagonal[-1])
            diagonal[:-1] = np.maximum(diagonal[:-1] - diagonal[-1] * self._means**2, LEAST_VARIANCE * diagonal[:-1])
        if is_least_norm and M.A.shape[1]:
            diagonal[: M.A.shape[1]] = diagonal[: M.A.shape[1]].mean()
        self._reciprocals = (is_free & (diagonal > 0)) / or_one(diagonal)

    def _preconditioned(self, g: Array) -> Array:
        if not self.M.has_ones:
            return self._reciprocals * g
        d = self._reciprocals * np.append(g[:-1] - g[-1] * self._means, g[-1])
        d[-1] -= self._means @ d[:-1]
        return d

    def _times(self, d: Array) -> tuple[Array, Array]:
        image = self.M.matvec(d)
        return self.M.rmatvec(self.H.times(image)) + self.shift * d, image

    def solve(self, g: Array, is_done: Stop) -> tuple[Array, Array]:
        """d and Md."""
        d, image = conjugate_gradients(self._times, self._preconditioned, g, is_done)
        return d, np.broadcast_to(image, self.M.A.shape[0])


def conjugate_gradients(
    times: Callable[[Array], tuple[Array, Any]], precondition: Callable[[Array], Array], g: Array, is_done: Stop
) -> tuple[Array, Any]:
    """The solution d, once `is_done` says so. It is asked after each product.

    `times` gives a product with the system's matrix, and any other linear image of the vector. d's is returned too.
    """
    residual, d, image, decrease = g.copy(), np.zeros(len(g)), 0.0, 0.0
    direction = precondition(residual)
    size = residual @ direction
    while size > 0:
        product, u = times(direction)
        curvature = direction @ product
        if not curvature > 0:
            break
        length = size / curvature
        d += length * direction
        image += length * u
        residual -= length * product
        decrease += length * size / 2
        if is_done(residual, decrease):
            break
        preconditioned = precondition(residual)
        last_size, size = size, residual @ preconditioned
        direction *= size / last_size
        direction += preconditioned
    return d, image
