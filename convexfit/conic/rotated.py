"""Keep rotated cones balanced.

Solvers take 4ab ≥ ‖u‖² as ‖(a − b, u)‖ ≤ a + b; a square x² ≤ t has a = 1 and b = t. Where a and b differ much in
size, the smaller is lost in the sum. But (ka, b/k) describes the same set for any boost k > 0, so each attempt takes
its k from the point before. For a loss, the first attempt takes it from the size of the targets.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import Array, or_one
from .cones import SecondOrder

# A side below this share of the other is only the rounding error of their sum.
LOST_SIDE = 1e-12
# A cone near its tip says little about its scale, so ‖u‖ counts as at least this share of the median.
LEAST_LENGTH = 0.1


@dataclass(frozen=True)
class Rotated(SecondOrder):
    """Rotated cones as second-order cones, with each one's boost."""

    boosts: Array

    def balanced(self, d: Array) -> Array:
        """The boosts that make a and b equal at the program's values d."""
        v = d[self.rows]
        total, difference = v[self.starts], v[self.starts + 1]
        v[self.starts] = v[self.starts + 1] = 0
        lengths = self.lengths(v)
        if not lengths.any():
            return self.boosts
        lengths = np.maximum(lengths, LEAST_LENGTH * np.median(lengths[lengths > 0]))
        larger, smaller = or_one(abs(total) + abs(difference)), total - abs(difference)
        smaller = np.maximum(smaller * (smaller > LOST_SIDE * larger), lengths**2 / larger)
        return self.boosts * np.minimum(smaller / larger, 1) ** (np.sign(difference) / 2)


def first_boosts(sizes: Array, matrix: sp.csr_array, offset: Array, unit: float | None) -> Array:
    """Before any point is known: where a or b is a constant, the boost that takes it to the size expected of u."""
    first, boosts = np.cumsum(sizes) - sizes, np.ones(len(sizes))
    for side, power in ((first, 1), (first + 1, -1)) if unit else ():
        is_constant = (np.diff(matrix.indptr)[side] == 0) & (offset[side] > 0)
        boosts[is_constant] = (unit / offset[side][is_constant]) ** power
    return boosts


def boost(sizes: Array, boosts: Array) -> sp.csr_array:
    """The matrix that takes each cone's (a, b, u) to (ka + b/k, ka − b/k, u)."""
    first, mixing = np.cumsum(sizes) - sizes, sp.lil_array(sp.eye_array(sizes.sum()))
    mixing[first, first] = mixing[first + 1, first] = boosts
    mixing[first, first + 1], mixing[first + 1, first + 1] = 1 / boosts, -1 / boosts
    return sp.csr_array(mixing)
