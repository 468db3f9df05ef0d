"""A symmetric matrix Σ weight · e eᵀ, where each vector e has few entries and weights may be negative."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .matrices import Array


@dataclass(frozen=True)
class Coupling:
    """The vectors lie end to end in `values`, at the positions `places`; `sizes` says how long each is."""

    values: Array
    places: Array
    sizes: Array
    weights: Array

    @staticmethod
    def join(parts: list[Coupling]) -> Coupling | None:
        """Their sum, without the vectors of weight 0. None if none is left."""
        values, places, sizes, weights = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("values", "places", "sizes", "weights")
        )
        kept = np.repeat(weights != 0, sizes)
        return Coupling(values[kept], places[kept], sizes[weights != 0], weights[weights != 0]) if kept.any() else None

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def times(self, v: Array) -> Array:
        amounts = self.weights * np.add.reduceat(self.values * v[self.places], self.starts)
        return np.bincount(self.places, self.values * np.repeat(amounts, self.sizes), len(v))

    def vectors(self, length: int) -> sp.csr_array:
        """One row for each vector."""
        return sp.csr_array(
            (self.values, self.places, np.append(self.starts, len(self.values))), (len(self.sizes), length)
        )

    def dense_vectors(self, length: int) -> Array:
        rows = np.zeros((len(self.sizes), length))
        rows[np.repeat(np.arange(len(rows)), self.sizes), self.places] = self.values
        return rows
