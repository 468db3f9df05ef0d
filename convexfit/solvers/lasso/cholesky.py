"""A Cholesky factor that follows a changing set of columns."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dpotrf, dpstrf, dtpqrt, dtrtrs

# Both are squared distances of a unit column from the span of the others.
DEPENDENT = 1e-9  # a smaller pivot would leave the Newton step under seven digits
SMALLEST_PIVOT = 1e-14  # some 50 ε, the rounding error of a pivot
SHIFT_GROWTH = 100  # between attempts to make a matrix definite, which allows seven
# These affect only speed.
FIRST_CAPACITY = 32
UPDATE_BLOCK = 4  # LAPACK's block size for removing a column


class Cholesky:
    """The upper triangular R with RᵀR = G, in the corner of a buffer that has room to grow. Below it lies junk."""

    def __init__(self) -> None:
        self.size = 0
        self._buffer = np.zeros((FIRST_CAPACITY, FIRST_CAPACITY), order="F")

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """G⁻¹ vector."""
        factor = self._buffer[:, : self.size]
        return dtrtrs(factor, dtrtrs(factor, vector, 0, 1)[0])[0]

    def replace(self, gram: np.ndarray) -> None:
        """Factor another matrix of the same size, with just enough added to its diagonal."""
        k = self.size
        factor, failed = dpotrf(gram.T)
        shift = SMALLEST_PIVOT
        while failed and shift < 1:
            factor, failed = dpotrf(gram + np.diag(shift * gram.diagonal()))
            shift *= SHIFT_GROWTH
        self._buffer[:k, :k] = factor

    def append(self, cross: np.ndarray, corner: np.ndarray, insist: bool = True) -> np.ndarray:
        """Border G with those of the columns [cross; corner] that are independent, and return which they are.

        To `insist` takes at least one. If it depends on the old ones it gets a tiny pivot, so that the next Newton step
        is a long one along the null direction, and ends when it has pushed an old column out.
        """
        k = self.size
        if k:
            cross = dtrtrs(self._buffer[:, :k], cross, 0, 1)[0]
            corner = corner - cross.T.dot(cross)
        factor, order, rank, _ = dpstrf(corner, DEPENDENT)
        if rank == 0 or factor[0, 0] ** 2 < DEPENDENT:
            factor[0, 0] = max(corner[0, 0], SMALLEST_PIVOT) ** 0.5
            order[0] = 1  # LAPACK counts from 1
            rank = 1 if insist else 0
        taken = order[:rank] - 1
        self.size = end = k + rank
        if end > len(self._buffer):
            capacity = end * 3 // 2 | 1  # half as much again; odd, so that columns do not collide in the cache
            old, self._buffer = self._buffer, np.zeros((capacity, capacity), order="F")
            self._buffer[:k, :k] = old[:k, :k]
        self._buffer[:k, k:end] = cross.take(taken, axis=1)
        self._buffer[k:end, k:end] = factor[:rank, :rank]
        return taken

    def remove(self, j: int) -> None:
        """Take out column j. Reflections fold its row into the rows below."""
        buffer, k = self._buffer, self.size
        self.size = k - 1
        if j < k - 1:
            buffer[:j, j : k - 1] = buffer[:j, j + 1 : k]
            below, row = buffer[j + 1 : k, j + 1 : k], buffer[j : j + 1, j + 1 : k]
            buffer[j : k - 1, j : k - 1] = dtpqrt(0, min(k - 1 - j, UPDATE_BLOCK), below, row)[0]
