"""A symmetric matrix Σ weight · e eᵀ, where each vector e has few entries and weights may be negative.

It is the off-diagonal part of the weights in `newton.py`, by which the rows of one cone are coupled.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .matrices import Array


@dataclass(frozen=True)
class Coupling:
    """The vectors lie end to end in `values`, at the positions `indices`; `sizes` says how long each is."""

    values: Array
    indices: Array
    sizes: Array
    weights: Array

    @staticmethod
    def join(parts: list[Coupling]) -> Coupling | None:
        """Their sum, without the vectors of weight 0. None if none is left."""
        values = np.concatenate([part.values for part in parts])
        indices = np.concatenate([part.indices for part in parts])
        sizes = np.concatenate([part.sizes for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        kept_vectors = weights != 0
        kept_entries = np.repeat(kept_vectors, sizes)
        if not kept_entries.any():
            return None
        return Coupling(values[kept_entries], indices[kept_entries], sizes[kept_vectors], weights[kept_vectors])

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def times(self, v: Array) -> Array:
        """The matrix times v."""
        multiples = self.weights * np.add.reduceat(self.values * v[self.indices], self.starts)
        return np.bincount(self.indices, self.values * np.repeat(multiples, self.sizes), len(v))

    def vectors(self, length: int) -> sp.csr_array:
        """One row for each vector."""
        boundaries = np.append(self.starts, len(self.values))
        return sp.csr_array((self.values, self.indices, boundaries), (len(self.sizes), length))

    def dense_vectors(self, length: int) -> Array:
        rows = np.zeros((len(self.sizes), length))
        rows[np.repeat(np.arange(len(rows)), self.sizes), self.indices] = self.values
        return rows
