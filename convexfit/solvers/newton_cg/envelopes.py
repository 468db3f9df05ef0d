"""A smooth stand-in for each built-in loss f: the augmented Lagrangian, a Moreau envelope.

Its slope at the residual r is the y that maximises yᵀr − f*(y) − ‖y − centre‖² / 2σ, which is a projection on the
domain of f*. Moving the centre to that y is the method of multipliers, and at its fixed point y is a slope of f itself.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from ...convex.conjugates import Balls, Box, Conjugate, Diamond
from ...convex.likelihoods import Likelihood
from ...linalg.matrices import Array, norm


class Hessian(NamedTuple):
    """diag(diagonal) − vector vectorᵀ."""

    diagonal: Array
    vector: Array | None = None

    def times(self, u: Array) -> Array:
        product = self.diagonal * u
        return product if self.vector is None else product - (self.vector @ u) * self.vector


@dataclass(frozen=True)
class Smooth:
    """A loss that needs no smoothing, as squares and Huber's do not."""

    box: Box

    def slope(self, r: Array) -> Array:
        return self.box.slope(r)

    def hessian(self, r: Array) -> Hessian:
        y = self.slope(r)
        return Hessian(((self.box.lower < y) & (y < self.box.upper)) / self.box.curvature)

    @property
    def greatest_curvature(self) -> Array | float:
        return 1 / self.box.curvature


@dataclass(frozen=True)
class SmoothLikelihood:
    """A likelihood needs none either. Its residual is minus the prediction, and `start` is the first."""

    function: Likelihood
    start: Array

    def slope(self, r: Array) -> Array:
        return self.function.derivatives(-r)[0]

    def hessian(self, r: Array) -> Hessian:
        return Hessian(self.function.derivatives(-r)[1])

    @property
    def greatest_curvature(self) -> Array:
        """That of counts has no limit, so this is only a typical one."""
        return self.hessian(self.start).diagonal


@dataclass(frozen=True)
class Smoothed:
    """σ is `stiffness` · units², in which `units` make the domain of f* a cube, a ball or a cross-polytope."""

    function: Conjugate
    units: Array | float
    stiffness: float
    centre: Array

    @property
    def greatest_curvature(self) -> Array | float:
        return self.stiffness * self.units**2

    def _unprojected(self, r: Array) -> Array:
        return self.centre / self.units + (self.stiffness * self.units) * r

    def slope(self, r: Array) -> Array:
        if isinstance(self.function, Box):
            return self.function.project(self.centre + self.greatest_curvature * r)
        v = self._unprojected(r)
        if isinstance(self.function, Balls):
            return self.units * v / max(norm(v), 1)
        return self.units * np.sign(v) * np.maximum(abs(v) - _threshold(abs(v)), 0)

    def hessian(self, r: Array) -> Hessian:
        """σ times the Jacobian of the projection."""
        sigma = self.greatest_curvature
        if isinstance(self.function, Box):
            y = self.slope(r)
            return Hessian(sigma * ((self.function.lower < y) & (y < self.function.upper)))
        v = self._unprojected(r)
        if isinstance(self.function, Balls) and (length := norm(v)) > 1:
            return Hessian(np.broadcast_to(sigma / length, r.shape), np.sqrt(sigma / length) * v / length)
        if isinstance(self.function, Diamond) and (threshold := _threshold(abs(v))):
            is_kept = abs(v) > threshold
            return Hessian(sigma * is_kept, np.sqrt(sigma / is_kept.sum()) * np.sign(v) * is_kept)
        return Hessian(np.broadcast_to(sigma, r.shape))

    def move(self, y: Array) -> float:
        """‖y − centre‖² / 2σ."""
        return norm((y - self.centre) / self.units) ** 2 / (2 * self.stiffness)

    def recentred(self, y: Array, growth: float) -> Smoothed:
        return replace(self, centre=y, stiffness=growth * self.stiffness)


Envelope: TypeAlias = Smooth | SmoothLikelihood | Smoothed


def envelope(function: Conjugate | Likelihood, r: Array) -> Envelope:
    """The first σ takes residuals like `r` to the edge of the domain of f*."""
    if isinstance(function, Likelihood):
        return SmoothLikelihood(function, r)
    if isinstance(function, Box):
        if np.all(function.curvature):
            return Smooth(function)
        units = np.sqrt(function.upper - function.lower)
        size = float(abs(r).mean())
    elif isinstance(function, Balls):
        units = function.stretch
        size = norm(units * r)
    else:
        units = np.asarray(function.weights)
        size = float(abs(units * r).sum())
    return Smoothed(function, units, 1 / (size or 1.0), np.zeros(len(r)))


def _threshold(sizes: Array) -> float:
    """The least t ≥ 0 with Σ max(sizes − t, 0) ≤ 1, by Michelot's method."""
    while (threshold := (sizes.sum() - 1) / len(sizes)) > 0:
        larger = sizes[sizes > threshold]
        if len(larger) in (0, len(sizes)):
            return float(threshold)
        sizes = larger
    return 0.0
