"""The rows of many fits at once. The first axis counts the fits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..linalg.matrices import CACHED_ENTRIES, Array
from .block import SAMPLED_ROWS, Block

# A fit with fewer rows than the others repeats one of them, with this share of its weight. That weight is lost in
# rounding beside the row's own, so the problem stays the same, and yet every weight is above 0.
PADDING_WEIGHT = 2.0**-100
SHORTEST_PIECE = 256  # rows; fewer leave the matrix products slow
LONGEST_SUM = 8192  # rows; in longer sums of the same few numbers, rounding errors pile up


@dataclass(frozen=True, eq=False)
class Batch(Block):
    """b has a row for each fit. A and the weights are shared, or have one more axis for the fits.

    `sizes` says how many of each fit's rows come before its padding. It is None if there is none.
    """

    sizes: Array | None = None

    diagonal = None

    @property
    def is_stacked(self) -> bool:
        return self.A.ndim == 3

    @property
    def weights(self) -> Array:
        return np.ones(self.b.shape[-1]) if self.w is None else self.w

    def predict(self, point: Array) -> Array:
        n = self.A.shape[-1]
        product = (self.A @ point[:, :n, None])[..., 0] if self.is_stacked else point[:, :n] @ self.A.T
        return np.add(product, point[:, n:], out=product) if point.shape[-1] > n else product

    def rmatvec(self, u: Array, intercept: bool) -> Array:
        product = (u[:, None] @ self.A)[:, 0] if self.is_stacked else u @ self.A
        return np.column_stack([product, u.sum(axis=-1)]) if intercept else product

    def magnitude(self, sizes: Array) -> Array:
        """|A|ᵀ sizes, for stacked rows."""
        step = CACHED_ENTRIES // self.A[0].size + 1
        fits = (slice(start, start + step) for start in range(0, len(sizes), step))
        return np.concatenate([(sizes[each, None] @ abs(self.A[each]))[:, 0] for each in fits])

    def gram(self, weights: Array | None, intercept: bool) -> Array:
        """[A 1]ᵀ diag(weights) [A 1] for each fit."""
        A, n = self.A, self.A.shape[-1]
        weighted = A if weights is None else A * weights[..., None]
        G = np.swapaxes(weighted, -1, -2) @ A
        if not intercept:
            return G
        whole = np.empty((len(G), n + 1, n + 1))
        whole[:, :n, :n] = G
        whole[:, n] = whole[:, :, n] = self.rmatvec(np.ones(self.b.shape) if weights is None else weights, True)
        return whole

    def take(self, rows: Any) -> Batch:
        """A slice of the rows."""
        w = None if self.w is None else self.w[..., rows]
        return Batch(self.A[:, rows] if self.is_stacked else self.A[rows], self.b[:, rows], w, rows.start or 0)

    def of_fits(self, chosen: Array | slice) -> Batch:
        if not self.is_stacked:
            return Batch(self.A, self.b[chosen], self.w)
        w, sizes = (None if each is None else each[chosen] for each in (self.w, self.sizes))
        return Batch(self.A[chosen], self.b[chosen], w, sizes=sizes)

    def sample(self) -> Batch:
        """A few of each fit's own rows."""
        rows = self.b.shape[-1]
        if self.sizes is None:
            return self if rows <= SAMPLED_ROWS else self.take(slice(None, None, rows // SAMPLED_ROWS | 1))
        count = min(rows, SAMPLED_ROWS - 1)  # odd, so that alternating rows do not hide each other
        own = np.arange(len(self.b))[:, None], np.outer(self.sizes, 2 * np.arange(count) + 1) // (2 * count)
        return Batch(self.A[own], self.b[own])

    def pieces(self) -> Iterator[Batch]:
        count, rows = self.b.shape
        step = LONGEST_SUM if self.is_stacked else min(max(SHORTEST_PIECE, CACHED_ENTRIES // count), LONGEST_SUM)
        return (self.take(slice(start, start + step)) for start in range(0, rows, step))
