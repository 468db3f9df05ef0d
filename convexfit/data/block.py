"""A run of rows in memory: all that any algorithm sees of the data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..linalg import precise
from ..linalg.matrices import Array, Matrix, is_dense, rmatvec, stacked, used

SAMPLED_ROWS = 64  # enough for a median that is right to a quarter
PIECE_ROWS = 1024  # a batch's residuals on so many rows stay in the processor's cache


def is_counted(w: Array) -> Array:
    """Which rows count. A weight under 1e-100 of the largest is taken for 0, since its square would underflow."""
    return w > 1e-100 * w.max(axis=-1, initial=0, keepdims=True)


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of A, b and the weights, which are all above 0 (None if all are 1).

    A point is the coefficients, followed by the intercept if there is one. Row i has the id `first + i`, which is
    unique in the data. `memo` lets a block that stays in memory keep work between passes.
    """

    A: Matrix
    b: Array
    w: Array | None = None
    first: int = 0
    memo: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def weights(self) -> Array:
        return np.ones(len(self.b)) if self.w is None else self.w

    @cached_property
    def diagonal(self) -> Array | None:
        """The entries of a sparse A that is diagonal, as a signal's is. Products with it are entry by entry."""
        A, n = self.A, len(self.b)
        if is_dense(A) or A.shape != (n, n) or A.nnz != n:
            return None
        # Each row has one entry if the rows' starts rise, and it is on the diagonal if its column is that start.
        return A.data if (A.indptr[1:] > A.indptr[:-1]).all() and np.array_equal(A.indices, A.indptr[:-1]) else None

    @cached_property
    def is_identity(self) -> bool:
        return self.diagonal is not None and bool((self.diagonal == 1).all())

    @cached_property
    def untargeted(self) -> Block:
        """The same rows with a target of 0, whose residuals are minus the predictions."""
        return replace(self, b=np.zeros(self.b.shape), memo={})

    def _used(self, point: Array) -> tuple[Matrix, Array, Any]:
        n = self.A.shape[1]
        return *used(self.A, point[..., :n]), point[..., n:] if point.shape[-1] > n else 0.0

    def predict(self, point: Array) -> Array:
        """Ax + c, with a row for each point of a batch."""
        A, x, c = self._used(point)
        if self.diagonal is not None:
            return x * self.diagonal + c
        product = x @ A.T if is_dense(A) else (A @ x.T).T
        return np.add(product, c, out=product) if np.ndim(c) else product

    def residual(self, point: Array, exact: bool = False) -> Array:
        """b − Ax − c, not to be written to. With `exact`, free of cancellation error."""
        if self.is_identity and point.shape[-1] == len(self.b):  # one subtraction, which is correctly rounded
            return self.b - point
        if point.ndim > 1:
            return self.b - self.predict(point)
        key, recent = (point.tobytes(), exact), self.memo.get("residuals", [])
        for known, residual in recent:
            if known == key:
                return residual
        residual = self.exact_residual(point)[0] if exact else self.b - self.predict(point)
        self.memo["residuals"] = [(key, residual), *recent[:1]]
        return residual

    def exact_residual(self, point: Array) -> precise.Pair:
        A, x, c = self._used(point)
        return precise.add(precise.add((self.b, 0.0), (-c, 0.0)), precise.product(A, -x))

    def corrected_residual(self, point: Array, exact: bool, correction: Array | None) -> Array:
        """The residual at point + correction, a sum that is not rounded."""
        residual = self.residual(point, exact)
        return residual if correction is None else residual - self.predict(correction)

    def rmatvec(self, u: Array, intercept: bool) -> Array:
        """[A 1]ᵀ u, not to be written to. Asking again for the same u costs nothing."""
        if self.diagonal is not None and not intercept:
            return u if self.is_identity else u * self.diagonal
        known, product = self.memo.get(("rmatvec", intercept), (None, None))
        if known is None or not np.array_equal(known, u):
            product = rmatvec(self.A, u)
            product = np.concatenate([product, u.sum(axis=-1, keepdims=True)], axis=-1) if intercept else product
            if u.ndim == 1:
                self.memo["rmatvec", intercept] = u.copy(), product
        return product

    def exact_rmatvec(self, u: precise.Pair, intercept: bool) -> precise.Pair:
        parts = [precise.product(self.A.T, u[0])]
        if intercept:
            parts.append(precise.product(np.ones((1, len(self.b))), u[0]))
        high, low = (np.concatenate(each) for each in zip(*parts, strict=True))
        return high, low + self.rmatvec(u[1], intercept)

    def take(self, rows: Array | slice) -> Block:
        return Block(self.A[rows], self.b[rows], None if self.w is None else self.w[rows])

    def sample(self) -> Block:
        """A few rows from all over the block. The odd step keeps alternating rows from hiding each other."""
        return self if len(self.b) <= SAMPLED_ROWS else self.take(slice(None, None, len(self.b) // SAMPLED_ROWS | 1))

    def pieces(self) -> Iterator[Block]:
        """The block in runs of rows, so that a batch's residuals need little more memory than its coefficients."""
        step = max(PIECE_ROWS, self.A.shape[1] * (1 if is_dense(self.A) else 8))
        if len(self.b) <= step:
            return iter([self])
        by_rows = self if is_dense(self.A) else Block(self.A.tocsr(), self.b, self.w)
        starts = range(0, len(self.b), step)
        return (replace(by_rows.take(slice(start, start + step)), first=self.first + start) for start in starts)

    def local(self, ids: Array) -> Array:
        """The positions in this block of those `ids` that it holds."""
        return ids[(ids >= self.first) & (ids < self.first + len(self.b))] - self.first

    @staticmethod
    def join(blocks: list[Block]) -> Block:
        w = None if all(block.w is None for block in blocks) else np.concatenate([block.weights for block in blocks])
        return Block(stacked([block.A for block in blocks]), np.concatenate([block.b for block in blocks]), w)
