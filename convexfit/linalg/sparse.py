"""Factorisations of SᵀDS + ρ for a sparse S."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError, lapack

from .matrices import Array, Matrix, gram, or_one, scaled, squares

Solve: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
Inverse: TypeAlias = Callable[[Array], Array]

WIDEST_BAND = 24
# Beside rows of unit length, a diagonal this small makes the pivots come from the stiff rows. Pivots from the diagonal
# would form the normal equations, and square the condition number (Björck).
SMALL_DIAGONAL = 1e-11


def add_gram(H: Array, S: sp.csr_array, weights: Array) -> None:
    """H += Sᵀ diag(weights) S."""
    counts = np.diff(S.indptr)
    if counts.max(initial=0) <= 1:
        np.einsum("ii->i", H)[:] += squares(S, weights)
        return
    long = (counts > len(H) // 4) & (weights > 0)  # far quicker as dense rows
    if 0 < np.count_nonzero(long) <= len(H):
        H += gram(S[long].toarray(), weights[long])
        weights = weights * ~long
    if not weights.all():
        S, weights = S[weights != 0], weights[weights != 0]
    entries = (S.T @ scaled(S, weights)).tocoo()
    H[entries.col, entries.row] += entries.data


class SparseRows:
    """Inverts SᵀDS + ρ for a sparse S: as a band if it is one, else through the larger, sparser saddle-point matrix."""

    def __init__(self, S: sp.csr_array, last: list[Any]) -> None:
        self.S = S
        self._last = last  # the last saddle-point matrix and its factors, whose ordering may serve again

    @cached_property
    def alone(self) -> Array:
        """The columns that share no row with another."""
        counts = np.diff(self.S.indptr)
        return np.bincount(self.S.indices, np.repeat(counts > 1, counts), self.S.shape[1]) == 0

    @cached_property
    def _bands(self) -> list[Matrix] | None:
        """For each diagonal of SᵀDS, the matrix that gives it from D."""
        S, (m, n) = self.S, self.S.shape
        S.sort_indices()
        rows = np.repeat(np.arange(m), np.diff(S.indptr))
        width = int((S.indices - S.indices[S.indptr[rows]]).max(initial=0))
        if width > WIDEST_BAND:
            return None
        shifted = (sp.csr_array((S.data, S.indices + k, S.indptr), (m, n + width)) for k in range(width + 1))
        base = next(shifted)
        return [base.multiply(other).T for other in (base, *shifted)]

    @property
    def is_banded(self) -> bool:
        return self._bands is not None

    def inverse(self, D: Array, damping: float, floor: Array | float) -> Inverse:
        if self._bands is None:
            return self.augmented(D, damping, floor)
        n = self.S.shape[1]
        band = np.zeros((len(self._bands), n), order="F")
        for k, products in enumerate(self._bands):
            band[k, : n - k] = (products @ D)[k:n]
        band[0] += damping * band[0] + floor
        lower, failed = lapack.dpbtrf(band, lower=1, overwrite_ab=True)
        if failed:
            raise LinAlgError("the banded matrix is singular to working precision")
        return lambda g: lapack.dpbtrs(lower, g, lower=1)[0]

    def augmented(self, D: Array, damping: float, floor: Array | float) -> Inverse:
        import qdldl

        counts, n = np.diff(self.S.indptr), self.S.shape[1]
        used = (D != 0) & (counts > 1)
        diagonal = squares(self.S, D * ~used) + max(damping, 1e-14) * squares(self.S, abs(D)) + floor + 1e-300
        S, k = self.S[used], int(used.sum())
        S.sort_indices()
        # The upper triangle of [[diagonal, Sᵀ], [S, −1/D]], column by column.
        ends = S.indptr[1:]
        values = np.concatenate([diagonal, np.insert(S.data, ends, -1 / D[used])])
        places = np.concatenate([np.arange(n), np.insert(S.indices, ends, n + np.arange(k))])
        starts = np.concatenate([np.arange(n), n + S.indptr + np.arange(k + 1)])
        K = sp.csc_matrix((values, places, starts), (n + k, n + k))
        try:
            if self._last and all(
                np.array_equal(getattr(K, part), getattr(self._last[0], part)) for part in ("indptr", "indices")
            ):
                self._last[1].update(K, upper=True)
            else:
                self._last[:] = K, qdldl.Solver(K, upper=True)
        except (RuntimeError, ValueError) as error:
            raise LinAlgError("the sparse matrix is singular to working precision") from error
        factors, padding = self._last[1], np.zeros(k)

        def inverse(g: Array) -> Array:
            return factors.solve(np.append(g, padding))[:n] if g.ndim == 1 else np.array([*map(inverse, g.T)]).T

        return inverse

    def pivoted(self, D: Array, floor: Array | float) -> Solve:
        """Through the saddle-point matrix with pivoting: slower, but stiff rows do not swamp the others."""
        from scipy.sparse.linalg import splu

        used = (D > 0) & (np.diff(self.S.indptr) > 1)
        rest, n = D * ~used, self.S.shape[1]
        diagonal = squares(self.S, rest) + floor
        columns = 1 / np.sqrt(np.maximum(diagonal, np.median(or_one(diagonal)) * (diagonal <= floor)))
        columns *= np.sqrt(SMALL_DIAGONAL)
        S = scaled(self.S[used], None, columns)
        rows = 1 / or_one(np.sqrt(squares(S.T)))
        S = scaled(S, rows)
        blocks = [
            [sp.diags_array(diagonal * columns**2 + 1e-30 * SMALL_DIAGONAL), S.T],
            [S, sp.diags_array(-(rows**2) / D[used])],
        ]
        try:
            factors = splu(sp.block_array(blocks, format="csc"))
        except RuntimeError as error:
            raise LinAlgError("the sparse matrix is singular to working precision") from error

        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            both = -factors.solve(np.append(columns * (g + (rest * e) @ self.S), rows * e[used]))
            dz = columns * both[:n]
            dy = rest * (e + self.S @ dz)
            dy[used] = rows * both[n:]
            return dz, dy

        return solve
