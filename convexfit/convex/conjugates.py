"""The three shapes that a built-in term's convex conjugate takes.

A convex f is the largest of its tangents: f(v) = max over y of yᵀv − f*(y). So for every y in the domain of f*, the
Fenchel–Young gap f(v) + f*(y) − yᵀv is at least 0, and it is 0 exactly where y is a subgradient at v.

A vector runs along the last axis. Any axis before it counts the fits of a batch.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from ..linalg.matrices import Array, dot, is_all
from ..linalg.runs import is_long, runs


class Tangent(NamedTuple):
    """An affine function with this `slope` that lies nowhere above f, and lies Σ `gaps` below f at v.

    `magnitude` is the sum of the absolute values of what was added up to give the slope. `error` bounds the rounding
    error of the gaps, where they are a difference of large numbers.
    """

    slope: Array
    gaps: Array
    magnitude: Array
    error: Array | float = 0.0


@dataclass(frozen=True)
class Box:
    """f*(y) = ½ Σ curvatureᵢ yᵢ² on lower ≤ y ≤ upper: each entry of f is a parabola, two lines, or both.

    The box must hold 0. Each field is one number for all entries or an array with a number for each.
    """

    lower: Array | float
    upper: Array | float
    curvature: Array | float = 0.0

    def times(self, factor: Array | float) -> Box:
        """The conjugate of factor · f."""
        return Box(self.lower * factor, self.upper * factor, self.curvature / factor)

    def mirrored(self) -> Box:
        """The conjugate of v ↦ f(−v)."""
        return Box(-self.upper, -self.lower, self.curvature)

    def take(self, entries: Array | slice) -> Box:
        if all(each.size == 1 for each in self.arrays):
            return self
        return Box(*(each[entries] if each.size > 1 else each for each in self.arrays))

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return np.asarray(self.lower), np.asarray(self.upper), np.asarray(self.curvature)

    @cached_property
    def is_parabola(self) -> bool:
        return is_all(self.lower == -np.inf) and is_all(self.upper == np.inf) and is_all(self.curvature != 0)

    @cached_property
    def is_linear(self) -> bool:
        """Whether each entry is two lines that meet at 0."""
        return not np.count_nonzero(self.curvature)

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether each entry is a multiple of |v|."""
        return self.is_linear and is_all(self.lower == -self.upper) and is_all(self.upper < np.inf)

    def project(self, y: Array) -> Array:
        """The nearest point in the domain of f*."""
        return y if self.is_parabola else np.minimum(np.maximum(y, self.lower), self.upper)

    def slope(self, v: Array) -> Array:
        """A subgradient of f at v. It is 0 at a kink."""
        if self.is_parabola:
            return v / self.curvature
        if self.is_symmetric:
            return np.sign(v) * self.upper
        with np.errstate(divide="ignore", over="ignore"):
            # Without curvature, the quotient is infinite and the projection picks an end of the box.
            return self.project(v / (self.curvature + (v == 0)))

    def value(self, v: Array) -> Array:
        if is_long(v):
            return np.sum([self.take(run).value(v[run]) for run in runs(v)])
        slope = self.slope(v)
        if self.is_parabola:
            return dot(slope, v) / 2
        return dot(slope, v if self.is_linear else v - slope * (self.curvature / 2))

    def tangent(self, v: Array, dual: Array) -> Tangent:
        y = self.project(dual)
        return Tangent(y, self._gap(v, y)[..., None], abs(y))

    def _gap(self, v: Array, y: Array) -> Array:
        """With s = slope(v), f(v) = sv − f*(s). The gap then factors, so that nothing large cancels."""
        if is_long(v) and y.shape == v.shape:
            return np.sum([self.take(run)._gap(v[run], y[run]) for run in runs(v)])
        slope = self.slope(v)
        miss = slope - y
        if self.is_parabola:
            distance = miss * (self.curvature / 2)
        else:
            distance = v if self.is_linear else v - (slope + y) * (self.curvature / 2)
        return dot(miss, distance)


@dataclass(frozen=True)
class Balls:
    """f* is 0 where ‖y / stretch‖₂ ≤ 1 on each run of entries, so f(v) = Σ over runs of ‖stretch · v‖₂."""

    sizes: Array
    stretch: Array

    # How a norm, and its dual norm, on a whole vector follow from those on two pieces.
    join = join_duals = np.hypot

    def times(self, factor: float) -> Balls:
        return Balls(self.sizes, self.stretch * factor)

    def take(self, entries: Array) -> Balls:
        counts = np.diff(np.searchsorted(entries, np.cumsum(self.sizes)), prepend=0)
        return Balls(counts[counts > 0], self.stretch[entries])

    def _sums(self, v: Array) -> Array:
        return np.add.reduceat(v, np.cumsum(self.sizes) - self.sizes, axis=-1)

    def norms(self, v: Array) -> Array:
        return np.sqrt(self._sums((self.stretch * v) ** 2))

    def dual_norms(self, y: Array) -> Array:
        return np.sqrt(self._sums((y / self.stretch) ** 2))

    def value(self, v: Array) -> Array:
        return self.norms(v).sum(axis=-1)

    def tangent(self, v: Array, dual: Array) -> Tangent:
        y = dual / np.repeat(np.maximum(self.dual_norms(dual), 1), self.sizes, axis=-1)
        return Tangent(y, self.norms(v) - self._sums(y * v), abs(y))


@dataclass(frozen=True)
class Diamond:
    """f* is 0 on Σ |yᵢ| / weightsᵢ ≤ 1, so f(v) = max weightsᵢ |vᵢ|."""

    weights: Array | float

    join, join_duals = np.maximum, np.add

    def times(self, factor: float) -> Diamond:
        return Diamond(self.weights * factor)

    def take(self, entries: Array) -> Diamond:
        return Diamond(np.asarray(self.weights)[entries])

    def dual_norms(self, y: Array) -> Array:
        return (abs(y) / self.weights).sum(axis=-1, keepdims=True)

    def value(self, v: Array) -> Array:
        return (self.weights * abs(v)).max(axis=-1)

    def tangent(self, v: Array, dual: Array) -> Tangent:
        y = dual / np.maximum(self.dual_norms(dual), 1)
        return Tangent(y, (self.value(v) - dot(y, v))[..., None], abs(y))


Conjugate: TypeAlias = Box | Diamond | Balls
