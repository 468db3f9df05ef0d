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

from .coupling import Coupling
from .matrices import Array, dense, gram, scaled, squares
from .products import term_counts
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
# The least relative damping. B alone is often singular (differences are), and its inverse enters the kernel, so this
# trades the kernel's conditioning against the number of the caller's iterations.
SPARSE_DAMPING = 1e-11
FREE_DAMPING = 1e-15  # a few ε, which keeps the second Schur complement definite if free columns are dependent


class RowSplit:
    """M's rows in two sets: those that are treated as dense, and the sparse rest.

    The vectors of a coupling with this `pattern` are split likewise. The short ones count among the sparse rows.
    """

    def __init__(self, M: Stack, last: LastFactorisation | None = None, pattern: Coupling | None = None) -> None:
        self.M = M
        self._last = last
        self._pattern = pattern
        self._longest = M.shape[1] // LONG_ROW_DIVISOR + LONG_ROW_OFFSET

    @cached_property
    def _stored_sparse(self) -> sp.csr_array:
        return sp.csr_array((0, self.M.shape[1])) if self.M.sparse is None else self.M.sparse

    @cached_property
    def long_rows(self) -> Array:
        """The rows that are stored as sparse but treated as dense."""
        long = np.flatnonzero(np.diff(self._stored_sparse.indptr) > self._longest)
        return long if len(long) <= MOST_LONG_ROWS else long[:0]

    @cached_property
    def dense_rows(self) -> Array:
        return np.concatenate([self.long_rows, np.arange(self.M.split, self.M.shape[0])])

    @cached_property
    def is_short(self) -> Array:
        """Which of the coupling's vectors gather few entries."""
        if (pattern := self._pattern) is None:
            return np.zeros(0, bool)
        counts = np.append(term_counts(self._stored_sparse, None), np.full(len(self.M.dense), np.inf))
        return np.add.reduceat(counts[pattern.indices], pattern.starts) <= self._longest

    @cached_property
    def sparse(self) -> SparseRows:
        """The stored sparse rows, with the long ones left empty."""
        S = self._stored_sparse
        if len(self.long_rows):
            counts = np.diff(S.indptr)
            is_kept = (counts <= self._longest).repeat(counts)
            counts[self.long_rows] = 0
            S = sp.csr_array((S.data[is_kept], S.indices[is_kept], np.append(0, counts.cumsum())), S.shape)
        return SparseRows(S, self._last, self._pattern and self._pattern.take(self.is_short))

    @cached_property
    def dense_matrix(self) -> Array:
        if not len(self.long_rows):
            return self.M.dense
        return np.vstack([dense(self._stored_sparse[self.long_rows]), self.M.dense])

    def factor(
        self,
        D: Array,
        damping: float,
        floor: Array | float,
        how: Decomposition = "cholesky",
        short: Coupling | None = None,
    ) -> Solve:
        """The solver for D and the `short` vectors, which need a band. ρ is `floor` + `damping` times the diagonal."""
        sparse, S, rows = self.sparse, self.sparse.S, self.dense_matrix
        split, dense_rows = self.M.split, self.dense_rows
        sparse_weights, root_weights = D[:split], np.sqrt(D[dense_rows])
        own_weights = sparse_weights if short is None else abs(sparse_weights + short.diagonal(split))
        sparse_diagonal = sparse.diagonal(own_weights)
        is_unlinked = sparse.diagonal(own_weights * sparse.is_linking) == 0
        needs_dense_diagonal = damping or not sparse_diagonal.all()
        dense_diagonal = squares(rows, D[dense_rows]) if needs_dense_diagonal else np.zeros(S.shape[1])
        free = self._free_columns(is_unlinked, sparse_diagonal, dense_diagonal)
        keep = np.ones(S.shape[1])  # a projection that zeroes the free columns
        keep[free] = 0
        # Where B has nothing on its diagonal, the damping is relative to the dense rows.
        fallback_diagonal = np.where(sparse_diagonal == 0, dense_diagonal, 0.0)

        # `inverse` applies B⁻¹, with zeros for the free columns.
        if is_unlinked.all():
            shift = floor + (damping and max(damping, SPARSE_DAMPING)) * fallback_diagonal
            reciprocals = keep / np.maximum(sparse_diagonal + shift, TINY)
            inverse: Inverse = reciprocals.__mul__
            if how == "cholesky":  # which needs no scaled copy of the data
                product = scaled(gram(rows.T, reciprocals), root_weights, root_weights)
                kernel = cholesky(product + np.eye(len(rows)))
            else:
                kernel = root(scaled(rows, root_weights, np.sqrt(reciprocals)).T, 1.0, how)
        else:
            # The free columns get a 1 on the diagonal, which keeps B definite.
            shift = floor + (1 - keep) + SPARSE_DAMPING * fallback_diagonal
            F, least = scaled(rows, root_weights, keep), max(damping, SPARSE_DAMPING)
            if sparse.band is None:
                inverse = _projected(sparse.augmented(sparse_weights, least, shift), keep)
                kernel = cholesky(F @ inverse(F.T) + np.eye(len(F)))
            else:
                band = sparse.band.factor(sparse_weights, least, shift, short)
                inverse, kernel = _projected(band.solve, keep), root(band.whiten(F.T), 1.0, "cholesky")
        if len(free):
            F_free = scaled(rows[:, free], root_weights)
            complement = _free_complement(kernel, F_free, (sparse_diagonal + floor)[free], damping, how)

        def weigh(v: Array) -> Array:
            return sparse_weights * v if short is None else sparse_weights * v + short.times(v)

        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            g = g + sparse.transposed @ weigh(e[:split])
            u = kernel.solve(root_weights * (e[dense_rows] - rows @ inverse(g)))
            dz, dy = np.zeros(len(g)), np.empty(len(e))
            if len(free):
                dz[free] = -complement.solve(g[free] + u @ F_free)
                u += kernel.solve(F_free @ dz[free])
            u *= root_weights
            dz -= inverse(g + u @ rows)
            dy[:split] = weigh(e[:split] + S @ dz)
            dy[dense_rows] = u
            return dz, dy

        return solve

    def _free_columns(self, is_unlinked: Array, sparse_diagonal: Array, dense_diagonal: Array) -> Array:
        """The barely penalised columns; if they are too many, the unpenalised ones; if those are too many, none."""
        free = np.flatnonzero(is_unlinked & (sparse_diagonal <= FREE_SHARE * dense_diagonal))
        if len(free) <= MOST_FREE_PER_ROW * len(self.dense_rows):
            return free
        unpenalised = free[sparse_diagonal[free] == 0]
        return unpenalised if len(unpenalised) <= len(self.dense_rows) else free[:0]


def _projected(inverse: Inverse, keep: Array) -> Inverse:
    return lambda g: (keep * inverse(g).T).T


def _free_complement(kernel: Root, F_free: Array, B_free: Array, damping: float, how: Decomposition) -> Root:
    """The root of diag(B_free) + F_freeᵀ K⁻¹ F_free."""
    whitened = kernel.whiten(F_free)
    return root(whitened, B_free + max(damping, FREE_DAMPING) * squares(whitened) + TINY, how)
