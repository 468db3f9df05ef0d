"""A conic program as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...conic.cones import Cones
from ...spec.arguments import Array


@dataclass(frozen=True)
class Power(Cones):
    """Π vᵢ^αᵢ ≥ |last entry|. `alphas` has an entry for each row, which is 0 for a cone's last."""

    alphas: Array

    def distance(self, v: Array) -> Array:
        """For each cone, a bound on how far the other entries must rise to put v inside, good to a factor of 2."""
        length, last = self.lengths(v), self.starts + self.sizes - 1
        found = 2 * length
        for share in [*0.5 ** np.arange(54), 0]:
            raised = np.where(self.alphas > 0, v + self.repeat(share * length), 1)
            inside = np.multiply.reduceat(abs(raised) ** self.alphas, self.starts) >= abs(v[last])
            found = np.where(inside & (np.minimum.reduceat(raised, self.starts) >= 0), share * length, found)
        return found


@dataclass(frozen=True)
class Program:
    """minimise ½ xᵀPx + cᵀx + d subject to s = Ax + b in a cone K, with x whole at `integers`.

    K is 0 on the first `equalities` rows, `cones` on their rows, and s ≥ 0 on the rest. A dual z lies in K's dual
    cone and meets Px + c = Aᵀz.
    """

    P: sp.csc_array
    c: Array
    d: float
    A: sp.csc_array
    b: Array
    equalities: int
    cones: tuple[Cones, ...]
    integers: Array

    def objective(self, x: Array) -> float:
        return float(x @ (self.P @ x / 2 + self.c) + self.d)

    def outside(self, v: Array, *, dual: bool = False) -> Array:
        """How far each entry of v is from the nearest point in K, or in its dual cone."""
        far = np.maximum(-v, 0)
        far[: self.equalities] = 0 if dual else abs(v[: self.equalities])
        for cones in self.cones:
            own = v[cones.rows]
            if isinstance(cones, Power):
                stretch = np.where(cones.alphas > 0, cones.alphas, 1) if dual else 1
                far[cones.rows] = cones.repeat(cones.distance(own / stretch))
            else:
                far[cones.rows] = abs(cones.project(-own) if dual else own - cones.project(own))
        return far

    def by_cone(self, sizes: Array) -> Array:
        """The sizes, with each cone's rows all given their largest."""
        sizes = sizes.copy()
        for cones in self.cones:
            sizes[cones.rows] = cones.repeat(np.maximum.reduceat(sizes[cones.rows], cones.starts))
        return sizes

    @cached_property
    def magnitudes(self) -> sp.csc_array:
        return abs(self.A)
