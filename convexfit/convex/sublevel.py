"""The constraint f(v) ≤ limit, as a function that is 0 where it holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..linalg.matrices import EPS, Array
from .conjugates import Box, Conjugate, Tangent


@dataclass(frozen=True)
class Sublevel:
    """The indicator of a set, whose conjugate is its support function. `function` is 0 only at 0, as a loss is."""

    function: Conjugate
    limit: float

    def value(self, v: Array) -> Array:
        """0, since whether v lies in the set is measured apart."""
        return np.zeros(v.shape[:-1])

    def support(self, y: Array) -> float:
        """The largest yᵀv on the set, which is the least μ · (limit + f*(y / μ)) over μ > 0."""
        if not (self.limit and y.any()):
            return 0.0
        multiplier = np.float64(self.multiplier(y))
        return float(multiplier * self.limit + (squares / multiplier if (squares := self._squares(y)) else 0.0))

    def multiplier(self, y: Array) -> float:
        """That μ, which is how fast the support function grows with the limit."""
        f = self.function
        if not isinstance(f, Box):
            return float(f.dual_norms(y).max())
        least_in_box = (y / np.where(y > 0, f.upper, f.lower)).max() + 0.0
        return float(
            np.maximum(np.sqrt(squares / self.limit), least_in_box) if (squares := self._squares(y)) else least_in_box
        )

    def _squares(self, y: Array) -> Any:
        return (self.function.curvature * y) @ y / 2 if isinstance(self.function, Box) else 0.0

    def tangent(self, v: Array, dual: Array) -> Tangent:
        """Any slope gives one. The gap is negative only where v is outside the set."""
        support, sizes = self.support(dual), abs(dual)
        return Tangent(dual, np.array([support - dual @ v]), sizes, EPS * (support + sizes @ abs(v)))
