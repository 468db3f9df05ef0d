"""The products that add up to SᵀWS, for a sparse S and W = diag(D) + a coupling.

An iterative method forms that matrix many times with one pattern. Listing the products once spares it SciPy's sparse
multiplications, whose fixed cost exceeds that of factorising a small matrix.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from .coupling import Coupling
from .matrices import Array


class Products:
    """Product k adds `factors[k]` times entry `sources[k]` of W to entry (i[k], j[k]). `sources` ascends."""

    def __init__(self, S: sp.csr_array, coupling: Coupling | None) -> None:
        rows = columns = np.arange(S.shape[0], dtype=S.indices.dtype)  # of W's entries
        if coupling is not None:
            starts, sizes = coupling.starts, coupling.sizes
            self._vectors, self._left, self._right = _pairs(starts, sizes, starts, sizes)
            rows, columns = (np.append(rows, coupling.indices[side]) for side in (self._left, self._right))
        counts = np.diff(S.indptr)
        self.sources, left, right = _pairs(S.indptr[rows], counts[rows], S.indptr[columns], counts[columns])
        self.i, self.j, self.factors = S.indices[left], S.indices[right], S.data[left] * S.data[right]
        self.source_count = len(rows)

    def weights(self, D: Array, coupling: Coupling | None) -> Array:
        """The entries of W, for a coupling with the pattern of the first."""
        if coupling is None:
            return D
        values = coupling.values
        return np.concatenate([D, coupling.weights[self._vectors] * values[self._left] * values[self._right]])

    def onto(self, places: Array, size: int, kept: Array | slice = slice(None)) -> sp.csc_array:
        """The matrix that takes `weights` to a vector of this size, with each `kept` product added at its place."""
        starts = np.append(0, np.bincount(self.sources[kept], minlength=self.source_count).cumsum())
        return sp.csc_array((self.factors[kept], places, starts), (size, self.source_count))


def term_counts(S: sp.csr_array, coupling: Coupling | None) -> Array:
    """The entries of each row of S, then those that each coupling vector gathers. Their squares count the products."""
    counts = np.diff(S.indptr).astype(float)
    return counts if coupling is None else np.append(counts, np.add.reduceat(counts[coupling.indices], coupling.starts))


def _pairs(starts: Array, sizes: Array, other_starts: Array, other_sizes: Array) -> tuple[Array, Array, Array]:
    """For each k, every position in run k with every one in the other run k. Returns k and the two positions."""
    counts = sizes * other_sizes
    runs = np.arange(len(counts), dtype=counts.dtype).repeat(counts)
    within = (np.arange(len(runs)) - (counts.cumsum() - counts)[runs]).astype(counts.dtype)
    left, right = np.divmod(within, other_sizes[runs])
    return runs, left + starts[runs], right + other_starts[runs]
