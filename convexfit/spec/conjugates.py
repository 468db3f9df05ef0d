"""The three shapes that a built-in term's convex conjugate takes.

A convex f is the largest of its tangents: f(v) = max over y of yᵀv − f*(y). Engines, reductions and the certificate
know terms only through f*, so they have no case for any particular loss or penalty.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .arguments import Array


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

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return np.asarray(self.lower), np.asarray(self.upper), np.asarray(self.curvature)

    @cached_property
    def is_parabola(self) -> bool:
        return bool(np.all(self.curvature) and np.isinf(self.lower).all() and np.isinf(self.upper).all())

    def mirrored(self) -> Box:
        """The conjugate of v ↦ f(−v)."""
        return Box(-self.upper, -self.lower, self.curvature)

    def slope(self, v: Array) -> Array:
        """A subgradient of f at v: the y whose tangent touches there. It is 0 at a kink."""
        if np.all(self.curvature):
            return np.clip(v / self.curvature, self.lower, self.upper)
        signs = np.sign(v)
        if np.array_equal(self.upper, -self.lower):
            return np.multiply(signs, self.upper, out=signs)
        return signs * ((self.upper - self.lower) / 2 + signs * ((self.upper + self.lower) / 2))


@dataclass(frozen=True)
class Diamond:
    """f* is 0 on Σ |yᵢ| / weightsᵢ ≤ 1, so f(v) = max weightsᵢ |vᵢ|."""

    weights: Array | float

    def times(self, factor: float) -> Diamond:
        return Diamond(self.weights * factor)


@dataclass(frozen=True)
class Balls:
    """f* is 0 where ‖y / stretch‖₂ ≤ 1 on each run of entries, so f(v) = Σ over runs of ‖stretch · v‖₂."""

    sizes: Array
    stretch: Array

    def times(self, factor: float) -> Balls:
        return Balls(self.sizes, self.stretch * factor)


Conjugate: TypeAlias = Box | Diamond | Balls
