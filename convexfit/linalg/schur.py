"""The system of `newton.py` through a Schur complement with a row for each dense row: the dual formula for wide data.

Split M into sparse rows S and dense rows. Let B = SᵀDS + ρ, and F be the dense rows times √D. Add SᵀDe to g, and
let f be the dense rows' √D e. Then, with u their dy / √D,

    B dz + Fᵀu = −g   and   u = f + F dz,      so      (I + F B⁻¹Fᵀ) u = f − F B⁻¹g.

The matrix on the left is the kernel K. A column that B barely penalises, such as an intercept, would swamp it. So such
*free* columns are left out of K, and are solved for through a second Schur complement, B_free + F_freeᵀ K⁻¹ F_free.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .matrices import Array, dense, scaled, squares
from .roots import TINY, Decomposition, Root, cholesky, root
from .sparse import Inverse, LastFactorisation, Solve, SparseRows
from .stack import Stack

# Empirical, for speed. A sparse row with more than n / 20 + 24 entries counts as dense, since it would fill in the
# sparse factors; unless there are so many such rows that the kernel would cost more.
LONG_ROW_DIVISOR = 20
LONG_ROW_OFFSET = 24
MOST_LONG_ROWS = 200
# A column is free if B's diagonal is at most this share of FᵀF's. In the kernel it would cost half of the digits.
FREE_SHARE = 1e-7
# The second Schur complement has a row for each free column, so allow only so many for each dense row.
MOST_FREE_PER_ROW = 2
# Subtracting the free columns' product from FFᵀ cancels no digits if the others outweigh them this many times.
SAFE_TO_SUBTRACT = 100
# The least relative damping. B alone is often singular (differences are), and its inverse enters the kernel, so this
# trades the kernel's conditioning against the number of the caller's iterations.
SPARSE_DAMPING = 1e-11
FREE_DAMPING = 1e-15  # a few ε, which keeps the second Schur complement definite if free columns are dependent


class RowSplit:
    """M's rows in two sets: those that are treated as dense, and the sparse rest."""

    def __init__(self, M: Stack, last: LastFactorisation | None = None) -> None:
        self.M = M
        self._last = last or LastFactorisation()

    @property
    def _stored_sparse(self) -> sp.csr_array:
        return sp.csr_array((0, self.M.shape[1])) if self.M.sparse is None else self.M.sparse

    @cached_property
    def _long_rows(self) -> Array:
        """The rows that are stored as sparse but treated as dense."""
        counts = np.diff(self._stored_sparse.indptr)
        long = np.flatnonzero(counts > self.M.shape[1] // LONG_ROW_DIVISOR + LONG_ROW_OFFSET)
        return long if len(long) <= MOST_LONG_ROWS else long[:0]

    @cached_property
    def dense_rows(self) -> Array:
        return np.concatenate([self._long_rows, np.arange(self.M.split, self.M.shape[0])])

    @cached_property
    def sparse_rows(self) -> Array:
        return np.setdiff1d(np.arange(self.M.split), self._long_rows, assume_unique=True)

    @cached_property
    def sparse(self) -> SparseRows:
        S = self._stored_sparse
        return SparseRows(S[self.sparse_rows] if len(self._long_rows) else S, self._last)

    def _dense_matrix(self) -> Array:
        if not len(self._long_rows):
            return self.M.dense
        return np.vstack([dense(self._stored_sparse[self._long_rows]), self.M.dense])

    def factor(self, D: Array, damping: float, floor: Array | float, how: Decomposition = "cholesky") -> Solve:
        """The solver for the weights D. ρ is `floor` plus `damping` times the diagonal."""
        S, rows = self.sparse.S, self._dense_matrix()
        sparse_rows, dense_rows = self.sparse_rows, self.dense_rows
        sparse_weights, root_weights = D[sparse_rows], np.sqrt(D[dense_rows])
        sparse_diagonal = squares(S, sparse_weights)
        needs_dense_diagonal = damping or not sparse_diagonal.all()
        dense_diagonal = squares(rows, D[dense_rows]) if needs_dense_diagonal else np.zeros(S.shape[1])
        free = self._free_columns(sparse_diagonal, dense_diagonal)
        keep = np.ones(S.shape[1])  # a projection that zeroes the free columns
        keep[free] = 0
        # Where B has nothing on its diagonal, the damping is relative to the dense rows.
        fallback_diagonal = np.where(sparse_diagonal == 0, dense_diagonal, 0.0)

        # `inverse` applies B⁻¹, with zeros for the free columns.
        if self.sparse.is_uncoupled.all():
            reciprocals = keep / np.maximum(sparse_diagonal + floor + damping * fallback_diagonal, TINY)
            inverse: Inverse = reciprocals.__mul__
            if how == "cholesky" and _is_plain_ridge(reciprocals, keep, dense_diagonal):
                kernel = _ridge_kernel(rows, root_weights, reciprocals.max(), free)
            else:
                kernel = root(scaled(rows, root_weights, np.sqrt(reciprocals)).T, 1.0, how)
        else:
            # The free columns get a 1 on the diagonal, which keeps B definite.
            shift = floor + (1 - keep) + SPARSE_DAMPING * fallback_diagonal
            inverse = _projected(self.sparse.inverse(sparse_weights, max(damping, SPARSE_DAMPING), shift), keep)
            F = scaled(rows, root_weights)
            kernel = cholesky(F @ inverse(F.T) + np.eye(len(F)))
        if len(free):
            F_free = scaled(rows[:, free], root_weights)
            complement = _free_complement(kernel, F_free, (sparse_diagonal + floor)[free], damping, how)

        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            g = g + (sparse_weights * e[sparse_rows]) @ S
            u = kernel.solve(root_weights * (e[dense_rows] - rows @ inverse(g)))
            dz, dy = np.zeros(len(g)), np.empty(len(e))
            if len(free):
                dz[free] = -complement.solve(g[free] + u @ F_free)
                u += kernel.solve(F_free @ dz[free])
            dy[dense_rows] = root_weights * u
            dz -= inverse(g + dy[dense_rows] @ rows)
            dy[sparse_rows] = sparse_weights * (e[sparse_rows] + S @ dz)
            return dz, dy

        return solve

    def _free_columns(self, sparse_diagonal: Array, dense_diagonal: Array) -> Array:
        """The barely penalised columns; if they are too many, the unpenalised ones; if those are too many, none."""
        free = np.flatnonzero(self.sparse.is_uncoupled & (sparse_diagonal <= FREE_SHARE * dense_diagonal))
        if len(free) <= MOST_FREE_PER_ROW * len(self.dense_rows):
            return free
        unpenalised = free[sparse_diagonal[free] == 0]
        return unpenalised if len(unpenalised) <= len(self.dense_rows) else free[:0]


def _is_plain_ridge(reciprocals: Array, keep: Array, dense_diagonal: Array) -> bool:
    """Whether B is a multiple of the identity, apart from free columns that are short enough to subtract."""
    is_uniform = not keep.any() or np.ptp(reciprocals[keep > 0]) == 0
    return bool(is_uniform and dense_diagonal @ (1 - keep) <= dense_diagonal @ keep / SAFE_TO_SUBTRACT)


def _ridge_kernel(rows: Array, root_weights: Array, reciprocal: float, free: Array) -> Root:
    """The kernel for B⁻¹ = reciprocal · I, which needs no scaled copy of the data."""
    product = reciprocal * (rows @ rows.T - rows[:, free] @ rows[:, free].T)
    return cholesky(scaled(product, root_weights, root_weights) + np.eye(len(rows)))


def _projected(inverse: Inverse, keep: Array) -> Inverse:
    return lambda g: (keep * inverse(g).T).T


def _free_complement(kernel: Root, F_free: Array, B_free: Array, damping: float, how: Decomposition) -> Root:
    """The root of diag(B_free) + F_freeᵀ K⁻¹ F_free."""
    whitened = kernel.whiten(F_free)
    return root(whitened, B_free + max(damping, FREE_DAMPING) * squares(whitened) + TINY, how)
