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
        """Their sum. None if every weight is 0."""
        if not any(part.weights.any() for part in parts):
            return None
        fields = ((part.values, part.indices, part.sizes, part.weights) for part in parts)
        return Coupling(*map(np.concatenate, zip(*fields, strict=True)))

    def take(self, kept: Array) -> Coupling | None:
        """Only the vectors in this mask. None if there are none."""
        count = np.count_nonzero(kept)
        if count in (0, len(kept)):
            return self if count else None
        entries = kept.repeat(self.sizes)
        return Coupling(self.values[entries], self.indices[entries], self.sizes[kept], self.weights[kept])

    def diagonal(self, length: int) -> Array:
        return np.bincount(self.indices, self.values**2 * self.weights.repeat(self.sizes), length)

    @cached_property
    def starts(self) -> Array:
        return self.sizes.cumsum() - self.sizes

    def times(self, v: Array) -> Array:
        """The matrix times v."""
        multiples = self.weights * np.add.reduceat(self.values * v[self.indices], self.starts)
        return np.bincount(self.indices, self.values * multiples.repeat(self.sizes), len(v))

    def vectors(self, length: int) -> sp.csr_array:
        """One row for each vector."""
        boundaries = np.append(self.starts, len(self.values))
        return sp.csr_array((self.values, self.indices, boundaries), (len(self.sizes), length))

    def dense_vectors(self, length: int) -> Array:
        rows = np.zeros((len(self.sizes), length))
        rows[np.repeat(np.arange(len(rows)), self.sizes), self.indices] = self.values
        return rows
