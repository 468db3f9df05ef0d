"""What acts on each variable alone: the penalty Σ l1·|z| + l2·z², and bounds. The intercept has neither."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..linalg.matrices import Array
from ..regression import Regression
from .penalised import separable_penalty


class Face(NamedTuple):
    """A box around the point on which the penalty is smooth, and the objective's least subgradient."""

    lower: Array
    upper: Array
    is_free: Array
    gradient: Array


@dataclass(frozen=True)
class Coordinatewise:
    l1: Array
    l2: Array
    lower: Array
    upper: Array

    @staticmethod
    def of(problem: Regression) -> Coordinatewise | None:
        """None if a penalty or constraint has another form, or if bounds cross."""
        found = separable_penalty(problem, problem.spec.lam)
        if found is None or found.is_grouped:
            return None
        parts = (found.l1, 0), (found.l2, 0), (found.lower, -np.inf), (found.upper, np.inf)
        return Coordinatewise(*(np.append(own, [intercept] * (problem.p - problem.n)) for own, intercept in parts))

    @cached_property
    def is_smooth(self) -> bool:
        return not (self.l1.any() or np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def value(self, z: Array) -> float:
        return float(self.l1 @ abs(z) + (self.l2 * z) @ z)

    def face(self, z: Array, correlations: Array) -> Face:
        """`correlations` is [A 1]ᵀy, which is minus the loss's gradient."""
        gradient = 2 * self.l2 * z - correlations
        if self.is_smooth:
            return Face(self.lower, self.upper, np.ones(len(z), bool), gradient)
        signs = np.where(z != 0, np.sign(z), -np.sign(gradient) * (abs(gradient) > self.l1))
        gradient += self.l1 * signs
        has_kink = self.l1 > 0
        lower = np.where(has_kink & (signs >= 0), np.maximum(self.lower, 0), self.lower)
        upper = np.where(has_kink & (signs <= 0), np.minimum(self.upper, 0), self.upper)
        is_free = ~(((z <= lower) & (gradient >= 0)) | ((z >= upper) & (gradient <= 0)))
        return Face(lower, upper, is_free, gradient * is_free)
