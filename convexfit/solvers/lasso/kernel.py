"""The matrix K = I + B diag(variances) Bᵀ of some columns B, factorised on its smaller side."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...linalg.matrices import Array
from ...linalg.roots import cholesky, root


class RowKernel:
    """Through the m × m matrix itself. `support` lists the columns whose variance counts."""

    def __init__(self, columns: Any, support: Array, variances: Array) -> None:
        self.columns, self.support, self.variances = columns, support, variances
        part = columns.dense(support)
        part *= np.sqrt(variances)[:, None]
        self.root = root(part, 1.0, "cholesky")

    def solve(self, vector: Array) -> tuple[Array, Array, Array]:
        """u = K⁻¹ vector, its correlations with all the columns, and the variances times those of the support."""
        u = self.root.solve(vector)
        correlations = self.columns.correlations(u)
        return u, correlations, self.variances * correlations[self.support]

    def inverse_form(self, mixtures: Any) -> Array:
        """VᵀK⁻¹V, where each column of V mixes the columns by a row of the sparse `mixtures`."""
        whitened = self.root.whiten(self.columns.mixed(mixtures).T)
        return whitened.T @ whitened


class ColumnKernel:
    """The same by Woodbury's identity: K⁻¹ = I − C (I + CᵀC)⁻¹ Cᵀ, for C = B diag(√variances)."""

    def __init__(self, columns: Any, support: Array, variances: Array) -> None:
        self.columns, self.support, self.deviations = columns, support, np.sqrt(variances)
        inner = columns.whole_gram.take(support, axis=0).take(support, axis=1)
        inner *= self.deviations
        inner *= self.deviations[:, None]
        inner.flat[:: len(inner) + 1] += 1
        self.root = cholesky(inner)

    def solve(self, vector: Array) -> tuple[Array, Array, Array]:
        correlations = self.columns.correlations(vector)
        x = np.zeros(len(correlations))
        x[self.support] = self.deviations * self.root.solve(self.deviations * correlations[self.support])
        u = vector - self.columns.times(x)
        return u, self.columns.correlations(u), x[self.support]

    def inverse_form(self, mixtures: Any) -> Array:
        products = mixtures @ self.columns.whole_gram
        whitened = self.root.whiten((products[:, self.support] * self.deviations).T)
        return mixtures @ products.T - whitened.T @ whitened


class Identity:
    """The same with no columns."""

    def __init__(self, columns: Any) -> None:
        self.columns, self.support = columns, np.zeros(0, dtype=np.intp)

    def solve(self, vector: Array) -> tuple[Array, Array, Array]:
        return vector, self.columns.correlations(vector), np.zeros(0)

    def inverse_form(self, mixtures: Any) -> Array:
        mixed = self.columns.mixed(mixtures)
        return mixed @ mixed.T


Kernel = RowKernel | ColumnKernel | Identity

# The columns' Gram matrix is kept while it has at most so many times the entries of the rows' (empirical).
LARGEST_GRAM_RATIO = 16


def kernel(columns: Any, support: Array, variances: Array) -> Kernel:
    """Raises LinAlgError if rounding has swamped the identity."""
    count, m = columns.rows.shape
    if not len(support):
        return Identity(columns)
    is_wide = len(support) >= m or count**2 > LARGEST_GRAM_RATIO * m**2
    return (RowKernel if is_wide else ColumnKernel)(columns, support, variances)
