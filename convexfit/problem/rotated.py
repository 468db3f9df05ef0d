"""Keep cvxpy's rotated cones balanced.

cvxpy writes 4ab ≥ ‖u‖² as ‖(a − b, u)‖ ≤ a + b; a square x² ≤ t has a = 1 and b = t. Where a and b differ much in
size, the smaller is lost in the sum: no solver can then meet the constraint, and no check can see it broken. But
(ka, b/k) describes the same set for any k > 0, so each attempt takes its k from the point before.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import EPS, Array, or_one
from .cones import SecondOrder


@dataclass(frozen=True)
class Rotated(SecondOrder):
    """Second-order cones from cvxpy. `boosts` holds each one's k, or 0 for a cone that is not rotated."""

    boosts: Array

    def _sides(self, d: Array) -> tuple[Array, Array, Array]:
        """For each cone at the program's values d: a + b, a − b and ‖u‖."""
        v = d[self.rows]
        second = np.minimum(self.starts + 1, len(v) - 1)
        total, difference = v[self.starts], v[second]
        v[self.starts] = v[second] = 0
        return total, difference, self.lengths(v)

    def hidden(self, d: Array) -> float:
        """The worst relative violation that the cones' imbalance may hide."""
        total, difference, rest = (each[self.boosts > 0] for each in self._sides(d))
        if not rest.any():
            return 0.0
        larger = abs(total) + abs(difference)
        return float(((np.hypot(difference, rest) - total + 2 * EPS * larger) * larger).max() / rest.max() ** 2)

    def balanced(self, d: Array) -> Array:
        """The boosts that make a and b equal at these values."""
        total, difference, rest = self._sides(d)
        if not rest[self.boosts > 0].any():
            return self.boosts
        larger, smaller = or_one(abs(total) + abs(difference)), total - abs(difference)
        rest = np.maximum(rest, 0.1 * np.median(rest[(self.boosts > 0) & (rest > 0)]))
        smaller = np.maximum(smaller * (smaller > 1e-12 * larger), rest**2 / larger)
        return self.boosts * np.minimum(smaller / larger, 1) ** (np.sign(difference) / 2)


def boosted(M: sp.csr_array, offset: Array, sizes: Array, boosts: Array | None) -> tuple[sp.csr_array, Array, Array]:
    """The rows of second-order cones with these boosts (by default 1) applied, and the boosts."""
    first = (np.cumsum(sizes) - sizes)[sizes > 1]
    if boosts is None:
        boosts = np.zeros(len(sizes))
        boosts[sizes > 1] = M[first].multiply(M[first + 1]).count_nonzero(axis=1) > 0
    k = boosts[sizes > 1]
    first, k = first[k > 0], k[k > 0]
    mix = sp.lil_array(sp.eye_array(len(offset)))
    mix[first, first + 1], mix[first + 1, first], mix[first + 1, first + 1] = 1, 1, -1
    stretch = np.ones(len(offset))
    stretch[first], stretch[first + 1] = k / 2, 1 / (2 * k)
    # In three steps, so that a and b come apart exactly.
    for step in mix.tocsr(), sp.diags_array(stretch), mix.tocsr():
        M, offset = step @ M, step @ offset
    return sp.csr_array(M), offset, boosts
