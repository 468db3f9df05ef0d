"""The one linear system behind the closed forms, the interior-point method and the polish.

Given weights D ≥ 0, a gradient g and residuals e, find the steps with

    dy = D (e + M dz)      and      Mᵀ dy = −g − ρ dz,

that is (MᵀDM + ρ) dz = −g − MᵀDe. The small damping ρ only keeps the matrix definite: callers iterate, which
removes its effect. M's shape and sparsity decide how it is factorised.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError, blas

from .coupling import Coupling
from .fill import SMALL_CORE, core_size
from .matrices import Array, gram, stacked
from .memory import check_memory
from .roots import cholesky
from .schur import RowSplit
from .sparse import Inverse, LastFactorisation, Solve, SparseRows
from .stack import Stack

# These are empirical. They choose among factorisations of the same system, mostly for speed.
ALWAYS_DENSE_COLUMNS = 150  # up to here, the overhead of sparse matrices outweighs what they save
SMALL_COUPLED_COLUMNS = 500  # likewise with a coupling, whose sparse matrix is built anew each time
MOST_DENSE_COLUMNS = 8000  # beyond this, an n × n matrix that sparse rows could avoid takes over 500 MB
DENSE_FILL = 1 / 8  # a matrix that is this full has factors that are about dense
DENSE_CORE = 1 / 3  # the dense factorisation does 30 times the work in a second, so it beats a core of this share
SURELY_FULL = 8  # with so many products for each entry of the matrix, its pattern is not worth computing
MOST_PIVOTED_DENSE_ROWS = 10  # more would fill in the sparse LU factors
MOST_WOODBURY_VECTORS = 8  # each costs one more solve
MOST_COUPLED_DENSE_COLUMNS = 1500  # up to here, the n × n matrix beats putting dense rows in a sparse factorisation
DENSE_COPIES = 2  # of the n × n matrix, that are held at once


class Newton:
    """Factorises the system for one matrix and many weights.

    With `careful`, banded rows are factorised with pivoting, which bears weights of very different sizes. Dense rows
    can get an orthogonal basis instead, and other patterns would fill in. With a coupling they get the n × n matrix,
    which needs less damping than a Schur complement.
    """

    def __init__(self, M: Stack, careful: bool = False) -> None:
        rows, n = M.shape
        if M.sparse is None and rows <= MOST_PIVOTED_DENSE_ROWS and n > MOST_COUPLED_DENSE_COLUMNS:
            M = Stack.apart(M.dense[:0], M.dense)  # so that a matrix with a row for each of these few is factorised
        self.M = M
        self._is_careful = careful
        self._affords_dense = len(M.dense) > 0 and M.shape[1] <= MOST_COUPLED_DENSE_COLUMNS
        self._last_gram: tuple[Array, Array] | None = None
        self._last_factorisation = LastFactorisation()
        self._split = RowSplit(M, self._last_factorisation)
        self._coupled_splits: dict[tuple[bytes, bytes], RowSplit] = {}
        is_sparse = M.sparse is not None and len(M.dense) <= MOST_PIVOTED_DENSE_ROWS
        self.is_pivoted = careful and is_sparse and self._split.sparse.is_banded

    def factor(self, D: Array, damping: float, floor: Array | float = 0.0, coupling: Coupling | None = None) -> Solve:
        """The solver for D = diag(D) + coupling. ρ is `floor` plus `damping` times the matrix's diagonal."""
        if coupling is not None:
            return self._factor_coupled(D, damping, floor, coupling)
        if self.is_pivoted:
            return self._all_rows().pivoted(D, floor)
        if self.suits_dense:
            return self.factor_dense(D, damping, floor)
        split = self._split
        has_dense_rows = len(split.dense_rows) > 0
        if len(self.M.dense) or (has_dense_rows and split.sparse.is_banded):
            return split.factor(D, damping, floor)
        if has_dense_rows:
            return self.from_inverse(self._all_rows().augmented(D, damping, floor), D)
        return self.from_inverse(split.sparse.inverse(D, damping, floor), D)

    def factor_dense(self, D: Array, damping: float, floor: Array | float, coupling: Coupling | None = None) -> Solve:
        """By a Cholesky factorisation of the n × n matrix: the primal formula."""
        H = self.matrix(D, coupling)
        diagonal = H.reshape(-1)[:: len(H) + 1]  # a view
        diagonal += damping * abs(diagonal) + floor
        return self.from_inverse(cholesky(H).solve, D, coupling)

    def _factor_coupled(self, D: Array, damping: float, floor: Array | float, coupling: Coupling) -> Solve:
        is_small_and_sparse = not len(self.M.dense) and self.M.shape[1] <= SMALL_COUPLED_COLUMNS
        if is_small_and_sparse or self.suits_dense or (self._is_careful and self._affords_dense):
            return self.factor_dense(D, damping, floor, coupling)
        split = self._split_for(coupling)
        short, long = coupling.take(split.is_short), coupling.take(~split.is_short & (coupling.weights != 0))
        if len(self.M.dense):
            has_few_long = long is None or len(long.weights) <= MOST_WOODBURY_VECTORS
            if has_few_long and (short is None or split.sparse.band is not None):
                with suppress(LinAlgError):  # the kernel can be singular in float64 where the whole matrix is not
                    solve = split.factor(D, damping, floor, short=short)
                    return solve if long is None else self._woodbury(solve, long)
            if self._affords_dense:
                return self.factor_dense(D, damping, floor, coupling)
        # Each coupling vector v is one more row, vᵀM, with its own weight.
        rows = stacked([self._joined, coupling.vectors(len(D)) @ self._joined])
        weights = np.concatenate([D, coupling.weights])
        inverse = SparseRows(rows, self._last_factorisation).augmented(weights, damping, floor)
        return self.from_inverse(inverse, D, coupling)

    def _split_for(self, coupling: Coupling | None) -> RowSplit:
        """Couplings with one pattern share what has been worked out for it."""
        if coupling is None:
            return self._split
        key = coupling.indices.tobytes(), coupling.sizes.tobytes()
        if key not in self._coupled_splits:
            self._coupled_splits[key] = RowSplit(self.M, self._last_factorisation, coupling)
        return self._coupled_splits[key]

    def _woodbury(self, uncoupled: Solve, coupling: Coupling) -> Solve:
        """Add the coupling Eᵀ diag(w) E to a solver that lacks it.

        The multipliers t = w E (e + M dz) add MᵀEᵀt to the gradient, which adds Zᵀt to dz, where row i of Z is the
        step for the gradient MᵀEᵢ. So (diag(1/w) − E M Zᵀ) t = E (e + M dz), with the uncoupled dz.
        """
        E = coupling.dense_vectors(self.M.shape[0])
        EM = self._gathered(coupling)
        steps = [uncoupled(row, np.zeros(self.M.shape[0])) for row in EM]
        Z = np.array([dz for dz, _ in steps])
        Y = np.array([dy for _, dy in steps])
        capacitance = np.diag(1 / coupling.weights) - EM @ Z.T

        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            dz, dy = uncoupled(g, e)
            t = np.linalg.solve(capacitance, E @ e + EM @ dz)
            return dz + t @ Z, dy + t @ (Y + E)

        return solve

    @cached_property
    def _joined(self) -> sp.csr_array:
        return sp.csr_array(self.M.joined())

    def _all_rows(self) -> SparseRows:
        return SparseRows(self._joined, self._last_factorisation)

    def from_inverse(self, inverse: Inverse, D: Array, coupling: Coupling | None = None) -> Solve:
        """The solver, given a way to apply (MᵀDM + ρ)⁻¹."""

        def weigh(v: Array) -> Array:
            return D * v if coupling is None else D * v + coupling.times(v)

        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            dz = -inverse(g + self.M.rmatvec(weigh(e)))
            return dz, weigh(e + self.M.matvec(dz))

        return solve

    @cached_property
    def suits_dense(self) -> bool:
        """Whether the n × n matrix is worth forming."""
        S = self.M.sparse
        dense_rows, n = self.M.dense.shape
        # Only with fewer than n / 2 rows is a matrix with a row for each of them much the smaller one.
        if S is None or n <= ALWAYS_DENSE_COLUMNS or dense_rows >= n / 2:
            return True
        counts = np.diff(S.indptr)
        is_off_diagonal = counts > 1
        if n > MOST_DENSE_COLUMNS or dense_rows + np.count_nonzero(is_off_diagonal) < n / 2:
            return False
        long_rows = self._split.long_rows  # a few can be dealt with apart, like the dense rows
        is_off_diagonal[long_rows if 0 < len(long_rows) <= MOST_PIVOTED_DENSE_ROWS else counts.argmax()] = False
        rows = S[is_off_diagonal]
        return _has_dense_gram(rows) or core_size(rows) > max(SMALL_CORE, DENSE_CORE * n)

    def matrix(self, D: Array, coupling: Coupling | None = None) -> Array:
        """MᵀDM, dense."""
        M, n = self.M, self.M.shape[1]
        check_memory(DENSE_COPIES * D.itemsize * n**2, f"A dense matrix for these {n:,} variables", "Use fewer columns")
        dense_weights = D[M.split :]
        if M.sparse is None:
            H = np.ascontiguousarray(gram(M.dense, dense_weights))
            if coupling is not None:
                rows = coupling.dense_vectors(len(D)) @ M.dense
                H += (rows.T * coupling.weights) @ rows
            return H
        # Under a squared loss, only the weights of the sparse rows change between calls.
        if self._last_gram is None or not np.array_equal(self._last_gram[0], dense_weights):
            self._last_gram = dense_weights, gram(M.dense, dense_weights)
        H = self._last_gram[1].copy()
        split = self._split_for(coupling)
        split.sparse.add_to(H, D[: M.split], coupling and coupling.take(split.is_short))
        rows, weights = split.dense_matrix[: len(split.long_rows)], D[split.long_rows]
        if long := coupling and coupling.take(~split.is_short & (coupling.weights != 0)):
            rows, weights = np.vstack([rows, self._gathered(long)]), np.append(weights, long.weights)
        if len(rows):  # H is symmetric, so BLAS can add to its transpose in place
            blas.dgemm(1.0, rows.T * weights, rows, 1.0, H.T, overwrite_c=True)
        return H

    def _gathered(self, coupling: Coupling) -> Array:
        """EM, dense, where E has a row for each vector."""
        M = self.M
        if len(coupling.weights) <= MOST_WOODBURY_VECTORS:
            return np.array([M.rmatvec(vector) for vector in coupling.dense_vectors(M.shape[0])])
        E = coupling.vectors(M.shape[0])
        return (E[:, : M.split] @ M.sparse).toarray() + E[:, M.split :] @ M.dense


def _has_dense_gram(S: sp.csr_array) -> bool:
    """Whether SᵀS is too full for a sparse factorisation."""
    entries = S.shape[1] ** 2
    counts = np.diff(S.indptr).astype(float)
    products = counts @ counts  # at least the number of non-zeros
    if products <= DENSE_FILL * entries:
        return False
    if products > SURELY_FULL * entries:
        return True
    return bool((abs(S).T @ abs(S)).nnz > DENSE_FILL * entries)
