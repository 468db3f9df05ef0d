"""The null space of a long sparse matrix that leaves few directions open, as differences leave polynomials."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from .matrices import Array, dense, or_one, peak
from .sparse import STIFFEST, SparseRows

LARGEST_CONDITION = 1e11  # of a basis that is found by substitution, which then keeps five digits
SPECK = 1e-9  # an entry of a direction in such a basis below this share of the largest is what rounding left of a 0
REFINEMENTS = 3


def around_null_space(M: sp.csr_array, most_rows: int) -> Array | None:
    """A few orthonormal rows whose span holds M's null space, or None.

    Rows of M that end in different columns form a triangle, which gives those entries from the others.
    """
    from scipy.sparse.linalg import spsolve_triangular

    M = M.sorted_indices()
    M.eliminate_zeros()
    filled = np.flatnonzero(np.diff(M.indptr))
    pivots, rows = np.unique(M.indices[M.indptr[filled + 1] - 1], return_index=True)
    others = np.setdiff1d(np.arange(M.shape[1]), pivots)
    if len(others) > most_rows:
        return None
    M, basis = M[filled[rows]], np.zeros((M.shape[1], len(others)))
    if not len(others):
        return basis.T
    basis[others] = np.eye(len(others))
    triangle = M[:, pivots]
    triangle.indices, triangle.indptr = sp.safely_cast_index_arrays(triangle, np.intc)  # as SciPy 1.15 needs
    basis[pivots] = spsolve_triangular(triangle, -dense(M[:, others]))
    if not np.isfinite(basis).all():
        return None
    vectors, sizes, _ = np.linalg.svd(basis, full_matrices=False)
    return vectors.T if sizes[0] < LARGEST_CONDITION * sizes[-1] else None


def into_null_space(M: sp.csr_array, values: Array) -> Array:
    """The nearest point of M's null space that has 0 where `values` all but has."""
    is_kept = abs(values) > SPECK * peak(values)
    values, part = values * is_kept, M[:, is_kept]
    solve = SparseRows(part).pivoted(STIFFEST / or_one(part.power(2).sum(axis=1)), 1.0)
    for _ in range(REFINEMENTS):
        values[is_kept] += solve(0 * values[is_kept], M @ values)[0]
    return values
