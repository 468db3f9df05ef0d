"""Factorisations of SᵀDS + ρ for a sparse S. See `newton.py` for the system that they solve."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError

from .band import Band, band_root
from .coupling import Coupling
from .fill import SMALL_CORE, check_fill, core_size
from .interrupts import interruptibly
from .matrices import CACHED_ENTRIES, Array, gram, or_one, scaled, squares, with_values
from .products import Products, term_counts
from .roots import TINY

Solve: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]  # (g, e) → (dz, dy)
Inverse: TypeAlias = Callable[[Array], Array]

# Empirical, for speed.
WIDEST_BAND = 24  # a band's cost grows with its width squared; a wider one goes to the general sparse factorisation
MOST_LISTED_PRODUCTS = 100_000  # with more, the fixed cost of SciPy's multiplication no longer matters
LONG_ROW_DIVISOR = 4  # a row with more than n / this entries is far quicker to multiply as a dense one
QUICK_ENTRIES = 100_000  # with no more entries and a small core, a factorisation is too short to need interrupting
# LDLᵀ without pivoting needs a definite upper block. This relative damping is some 50 times its rounding error.
LEAST_DAMPING = 1e-14
# Beside rows of unit length, a diagonal this small makes the pivots come from the heavily weighted rows. Pivots from
# the diagonal would form the normal equations, and square the condition number (Björck).
SMALL_DIAGONAL = 1e-11
# This share of that diagonal, about ε², only keeps an empty column from giving a pivot of exactly 0.
NONZERO_PIVOT = 1e-30
STIFFEST = 1e30  # about 1 / ε²: with pivoting, a row that weighs this many times the others is held at 0


def _add_gram(H: Array, S: sp.csr_array, weights: Array) -> None:
    """H += Sᵀ diag(weights) S."""
    counts = np.diff(S.indptr)
    if counts.max(initial=0) <= 1:
        np.einsum("ii->i", H)[:] += squares(S, weights)
        return
    is_long = (counts > len(H) // LONG_ROW_DIVISOR) & (weights > 0)
    if 0 < np.count_nonzero(is_long) <= len(H):  # their dense copy is no larger than H
        H += gram(S[is_long].toarray(), weights[is_long])
        weights = np.where(is_long, 0.0, weights)
    if not weights.all():
        S, weights = S[weights != 0], weights[weights != 0]
    entries = (S.T @ scaled(S, weights)).tocoo()
    H[entries.col, entries.row] += entries.data


class LastFactorisation:
    """The last sparse LDLᵀ factorisation. Its ordering serves again while the pattern stays the same."""

    matrix: Any = None
    factors: Any = None

    def refactor(self, upper: sp.csc_matrix) -> Any:
        """The factors of the quasi-definite matrix with this upper triangle. They may overwrite the last ones."""
        import qdldl

        try:
            if self.has_pattern_of(upper):
                self.factors.update(upper, upper=True)
            else:
                self.factors = qdldl.Solver(upper, upper=True)
                self.matrix = upper
        except (RuntimeError, ValueError) as error:
            raise LinAlgError("the sparse matrix is singular to working precision") from error
        return self.factors

    def has_pattern_of(self, other: sp.csc_matrix) -> bool:
        if self.matrix is None:
            return False
        return np.array_equal(other.indptr, self.matrix.indptr) and np.array_equal(other.indices, self.matrix.indices)


class SparseRows:
    """Inverts SᵀDS + ρ for a sparse S: as a band if it is one, else through the larger, sparser saddle-point matrix.

    If D comes with a coupling, that has the given `pattern`.
    """

    def __init__(self, S: sp.csr_array, last: LastFactorisation | None = None, pattern: Coupling | None = None) -> None:
        self.S = S if S.has_sorted_indices else S.sorted_indices()  # a copy, since others may share S's indices
        self._last = last or LastFactorisation()
        self._pattern = pattern
        self._is_fresh = True

    @cached_property
    def transposed(self) -> sp.csc_array:
        return self.S.T

    @cached_property
    def _squares(self) -> sp.csc_array:
        return with_values(self.transposed, self.S.data**2)

    @cached_property
    def is_linking(self) -> Array:
        """Which rows link one column to another."""
        is_linking = np.diff(self.S.indptr) > 1
        if self._pattern is not None:
            is_linking[self._pattern.indices] = True
        return is_linking

    def diagonal(self, D: Array) -> Array:
        """Of SᵀDS."""
        return self._squares @ D

    @cached_property
    def _width(self) -> int:
        S = self.S
        is_filled = np.diff(S.indptr) > 0
        widths = S.indices[S.indptr[1:][is_filled] - 1] - S.indices[S.indptr[:-1][is_filled]]
        return int(widths.max(initial=0))

    @property
    def is_banded(self) -> bool:
        """With the variables in their own order, and no coupling."""
        return self._pattern is None and self._width <= WIDEST_BAND

    @cached_property
    def band(self) -> Band | None:
        """In any order of the variables."""
        if self.is_banded:
            return Band(Products(self.S, None), self.S.shape[1])
        return Band.reordered(self.S, self._pattern)

    @cached_property
    def _products(self) -> tuple[Products, Array] | None:
        """The products and their places in the dense matrix, if they are few."""
        counts = term_counts(self.S, self._pattern)
        if counts @ counts > MOST_LISTED_PRODUCTS:
            return None
        products = Products(self.S, self._pattern)
        return products, products.i.astype(int) * self.S.shape[1] + products.j

    def add_to(self, H: Array, D: Array, coupling: Coupling | None) -> None:
        """H += Sᵀ (diag(D) + coupling) S, for a dense H in C order."""
        if self._products is not None:
            products, places = self._products
            np.add.at(H.reshape(-1), places, products.factors * products.weights(D, coupling)[products.sources])
            return
        _add_gram(H, self.S, D)
        if coupling is not None:
            _add_gram(H, coupling.vectors(len(D)) @ self.S, coupling.weights)

    @cached_property
    def _has_small_core(self) -> bool:
        """If so, any choice of these rows has one too."""
        return core_size(self.S) <= SMALL_CORE

    def inverse(self, D: Array, damping: float, floor: Array | float) -> Inverse:
        """By a banded Cholesky factorisation where there is a band."""
        is_first, self._is_fresh = self._is_fresh, False
        if self.is_banded and is_first and self.S.nnz > CACHED_ENTRIES:  # a closed form needs no second one
            return band_root(self.transposed @ scaled(self.S, D), self._width, damping, floor).solve
        if self.is_banded and self.band is not None:
            return self.band.factor(D, damping, floor).solve
        return self.augmented(D, damping, floor)

    def augmented(self, D: Array, damping: float, floor: Array | float) -> Inverse:
        """By LDLᵀ of [[diagonal, Sᵀ], [S, −1/D]]. Rows with one entry go straight into the diagonal."""
        n = self.S.shape[1]
        is_kept = (D != 0) & (np.diff(self.S.indptr) > 1)
        diagonal = self.diagonal(np.where(is_kept, 0.0, D))
        diagonal = diagonal + max(damping, LEAST_DAMPING) * self.diagonal(abs(D)) + floor + TINY
        S = self.S[is_kept]
        upper = _saddle_point_triangle(diagonal, S, -1 / D[is_kept])
        if min(S.shape) <= SMALL_CORE and S.nnz <= QUICK_ENTRIES:
            factors = self._last.refactor(upper)
        else:
            if not (self._last.has_pattern_of(upper) or self._has_small_core):
                check_fill(S)
            factors = interruptibly(lambda: self._last.refactor(upper))
        padding = np.zeros(S.shape[0])

        def inverse(g: Array) -> Array:
            if g.ndim > 1:
                return np.array([inverse(column) for column in g.T]).T
            return factors.solve(np.append(g, padding))[:n]

        return inverse

    def pivoted(self, D: Array, floor: Array | float) -> Solve:
        """By LU of the same matrix, with pivoting: slower, but heavily weighted rows do not swamp the others."""
        from scipy.sparse.linalg import splu

        n = self.S.shape[1]
        is_kept = (D > 0) & (np.diff(self.S.indptr) > 1)
        other_weights = np.where(is_kept, 0.0, D)
        diagonal = self.diagonal(other_weights) + floor
        # Scale the diagonal to SMALL_DIAGONAL, then the rows to unit length. An empty column gets a typical scale.
        least = np.where(diagonal <= floor, np.median(or_one(diagonal)), 0.0)
        column_scales = 1 / np.sqrt(np.maximum(diagonal, least)) * np.sqrt(SMALL_DIAGONAL)
        S = scaled(self.S[is_kept], None, column_scales)
        row_scales = 1 / or_one(np.sqrt(squares(S.T)))
        S = scaled(S, row_scales)
        top_left = sp.diags_array(diagonal * column_scales**2 + NONZERO_PIVOT * SMALL_DIAGONAL)
        bottom_right = sp.diags_array(-(row_scales**2) / D[is_kept])
        matrix = sp.block_array([[top_left, S.T], [S, bottom_right]], format="csc")
        try:
            factors = splu(matrix) if S.nnz <= QUICK_ENTRIES else interruptibly(lambda: splu(matrix))
        except RuntimeError as error:
            raise LinAlgError("the sparse matrix is singular to working precision") from error

        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            g = g + (other_weights * e) @ self.S
            solution = -factors.solve(np.append(column_scales * g, row_scales * e[is_kept]))
            dz = column_scales * solution[:n]
            dy = other_weights * (e + self.S @ dz)
            dy[is_kept] = row_scales * solution[n:]
            return dz, dy

        return solve


def _saddle_point_triangle(top_left: Array, S: sp.csr_array, bottom_right: Array) -> sp.csc_matrix:
    """The upper triangle of [[diag(top_left), Sᵀ], [S, diag(bottom_right)]]."""
    k, n = S.shape
    S.sort_indices()
    # Column n + i is row i of S, followed by its diagonal entry.
    row_ends = S.indptr[1:]
    values = np.concatenate([top_left, np.insert(S.data, row_ends, bottom_right)])
    indices = np.concatenate([np.arange(n), np.insert(S.indices, row_ends, n + np.arange(k))])
    starts = np.concatenate([np.arange(n), n + S.indptr + np.arange(k + 1)])
    return sp.csc_matrix((values, indices, starts), (n + k, n + k))
