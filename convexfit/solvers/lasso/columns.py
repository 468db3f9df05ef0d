"""A few columns of A, projected off the free column and scaled to unit length."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from ...linalg.matrices import squares as column_squares

# What the projection leaves of a multiple of the free column, over its length. A factor's columns carry this much.
LEFTOVER = 2e-14
# A difference of two squared lengths under this share of them, a few hundred ε, is rounding error.
CANCELLATION = 1e-13
COPY_COST = 4  # picking a column out and multiplying by it, over multiplying by it in place (empirical)


def _reciprocal_lengths(squares: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """1 / length, or 0 for a column of which the projection left only rounding error."""
    return 1 / np.sqrt(np.where(squares > noise, squares, np.inf))


class DenseColumns:
    """The columns `index` of A. `free` has length 1 or is None; `scale` is what each column was multiplied by."""

    def __init__(self, A: np.ndarray, index: np.ndarray, free: np.ndarray | None) -> None:
        rows = A.T[index] if A.flags.f_contiguous else np.ascontiguousarray(A.take(index, axis=1).T)
        self.shift = np.zeros(len(index))
        if free is not None:
            for _ in range(2):  # the second pass removes the first one's rounding, which a large mean makes large
                along = rows @ free
                rows -= along[:, None] * free
                self.shift += along
        self.scale = _reciprocal_lengths(np.einsum("ij,ij->i", rows, rows), (LEFTOVER * self.shift) ** 2)
        rows *= self.scale[:, None]
        self.rows = rows

    def times(self, x: np.ndarray) -> np.ndarray:
        return x.dot(self.rows)

    def correlations(self, residual: np.ndarray) -> np.ndarray:
        return self.rows.dot(residual)

    def gram(self, index: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The inner products of the columns `index`, one row each, with the columns `others`."""
        part = self.dense(index)
        if others is index:
            return part.dot(part.T)
        if COPY_COST * len(others) < len(self.rows):
            return part.dot(self.dense(others).T)
        return part.dot(self.rows.T).take(others, axis=1)

    @cached_property
    def whole_gram(self) -> np.ndarray:
        return self.rows @ self.rows.T

    def dense(self, index: np.ndarray) -> np.ndarray:
        """A copy of the columns `index`, one row each."""
        return self.rows.take(index, axis=0)

    def mixed(self, mixtures: Any) -> np.ndarray:
        """A combination of the columns for each row of the sparse `mixtures`."""
        return mixtures @ self.rows


class SparseColumns:
    """The same for a CSC matrix. The projection is applied on the fly, so nothing fills in."""

    def __init__(self, A: Any, index: np.ndarray, free: np.ndarray | None) -> None:
        rows = scipy.sparse.csr_array(A[:, index].T)
        self.free = free
        self.shift, along = np.zeros(len(index)), np.zeros(len(index))
        if free is not None:
            # A column that is mostly filled may be mostly its mean, which cancels badly. Filling it costs little.
            self.shift = np.where(2 * np.diff(rows.indptr) > len(free), rows @ free, 0.0)
            rows = rows - scipy.sparse.csr_array(self.shift[:, None]) @ scipy.sparse.csr_array(free[None])
            along = rows @ free
            self.shift += along
        squares = column_squares(rows.T)
        self.scale = _reciprocal_lengths(squares - along**2, CANCELLATION * squares + (LEFTOVER * self.shift) ** 2)
        self.counts = np.diff(rows.indptr)
        rows.data *= np.repeat(self.scale, self.counts)
        self.rows, self.columns = rows, rows.T
        self.along = along * self.scale

    def times(self, x: np.ndarray) -> np.ndarray:
        product = self.columns @ x
        return product if self.free is None else product - self.along.dot(x) * self.free

    def correlations(self, residual: np.ndarray) -> np.ndarray:
        product = self.rows @ residual
        return product if self.free is None else product - self.free.dot(residual) * self.along

    def gram(self, index: np.ndarray, others: np.ndarray) -> np.ndarray:
        product = (self.rows @ self.rows[index].T).toarray()[others].T
        return product if self.free is None else product - self.along[index, None] * self.along[others]

    @cached_property
    def whole_gram(self) -> np.ndarray:
        every = np.arange(len(self.scale))
        return self.gram(every, every)

    def dense(self, index: np.ndarray) -> np.ndarray:
        part = self.rows[index].toarray()
        return part if self.free is None else part - self.along[index, None] * self.free

    def mixed(self, mixtures: Any) -> np.ndarray:
        part = (mixtures @ self.rows).toarray()
        return part if self.free is None else part - (mixtures @ self.along)[:, None] * self.free
