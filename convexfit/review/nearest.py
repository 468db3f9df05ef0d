"""Which of several optima is nearest to an answer: the proximal point, for a weight that is slight."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..linalg.matrices import Array, norm

# The proximal term moves even a unique optimum a little. So another counts only within this share of our distance.
NEARER_OPTIMUM = 0.99


class ProximalStep(NamedTuple):
    """`solve(z, weight)` minimises the objective plus weight · ‖x[entries] − z‖², or gives None.

    The weight is such that the term is `worth` so much at a distance of `length`, or of ‖z‖ if that is more. That must
    be far above the solver's error, and yet slight.
    """

    solve: Callable[[Array, float], Array | None]
    entries: Array | slice
    worth: float
    length: float

    def towards(self, z: Array) -> Array | None:
        weight = self.worth / np.square(max(self.length, norm(z)))
        return self.solve(z, float(weight)) if 0 < weight < np.inf else None

    def nearest(self, optimum: Array, z: Array) -> Array:
        other = self.towards(z)
        if other is not None and norm(other[self.entries] - z) < NEARER_OPTIMUM * norm(optimum[self.entries] - z):
            return other
        return optimum
