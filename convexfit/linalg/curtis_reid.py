"""Curtis and Reid's scaling: factors on the rows and columns that bring the logarithms of the entries nearest to 0.

Unlike a scaling by norms, its result does not depend on the units that the matrix came in.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from .matrices import Array, or_one

# Conjugate gradients stop at this residual, in bits, or after so many steps. A chain needs one for each link,
SETTLED = 0.1
MOST_STEPS = 1000
# but a large matrix gets only as many as visit so many entries, down to the least number.
MOST_WORK, LEAST_STEPS = 2_000_000, 100
LARGEST_EXPONENT = 400  # so that products of two factors do not overflow


def exponents(matrix: sp.csr_array, is_fixed: Array, ties: sp.csr_array) -> tuple[Array, Array]:
    """The base-2 logarithms of the factors on the rows and on the columns. The matrix stores no zeros.

    Columns that are fixed keep the factor 1. The rows' logarithms are `ties` times a free vector.
    """
    pattern = sp.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    logs = sp.csr_array((np.log2(abs(matrix.data)), matrix.indices, matrix.indptr), matrix.shape)
    (m, n), transposed, gather = matrix.shape, pattern.T, ties.T
    row_counts, row_sums = np.diff(matrix.indptr), logs @ np.ones(n)
    column_sums = np.bincount(matrix.indices, logs.data, n)
    column_weights = ~is_fixed / or_one(np.bincount(matrix.indices, minlength=n))

    def best_columns(rows: Array, sums: Array | float = 0.0) -> Array:
        return -(sums + transposed @ rows) * column_weights

    def normal(free: Array) -> Array:
        rows = ties @ free
        return gather @ (row_counts * rows + pattern @ best_columns(rows))

    # The normal equations, with the columns eliminated.
    target = gather @ -(row_sums + pattern @ best_columns(np.zeros(m), column_sums))
    diagonal = or_one(gather @ row_counts)
    system = LinearOperator((m, m), normal, dtype=float)
    jacobi = LinearOperator((m, m), lambda residual: residual / diagonal, dtype=float)
    steps = min(max(MOST_WORK // (matrix.nnz + 1), LEAST_STEPS), MOST_STEPS)
    rows = ties @ cg(system, target, rtol=0, atol=SETTLED, maxiter=steps, M=jacobi)[0]
    limits = -LARGEST_EXPONENT, LARGEST_EXPONENT
    return np.clip(rows, *limits), np.clip(best_columns(rows, column_sums), *limits)
