"""Matrix-vector products to about twice float64's precision, from float64 operations alone.

A result is a pair (high, low) whose exact sum is the value. Each product is split into its rounded value and its
error (Dekker). The rounded values are then cut at one binary place, so that their upper parts add up with no error
in any order (Rump, Ogita and Oishi).
"""

from __future__ import annotations

import math
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from .matrices import Array, Matrix, chunks, is_dense, peak

Pair: TypeAlias = tuple[Any, Any]

PART_ENTRIES = 1 << 14  # so many at a time keep a product's temporaries in the cache


def add(first: Pair, second: Pair) -> Pair:
    high = first[0] + second[0]
    back = high - first[0]
    low = (first[0] - (high - back)) + (second[0] - back) + (first[1] + second[1])
    total = high + low
    return total, low - (total - high)


def _halves(a: Array) -> Pair:
    spread = 134217729.0 * a  # 2²⁷ + 1
    upper = spread - (spread - a)
    return upper, a - upper


def _times(a: Array, b: Array) -> Pair:
    (a1, a2), (b1, b2), rounded = _halves(a), _halves(b), a * b
    return rounded, (((a1 * b1 - rounded) + a1 * b2) + a2 * b1) + a2 * b2


def times(a: Array, b: Pair) -> Pair:
    """The elementwise product."""
    high, low = _times(a, b[0])
    return high, low + a * b[1]


def _cut(sizes: Array) -> Array:
    return np.ldexp(2.0, np.frexp(sizes)[1])


def dots(A: Array, x: Array) -> Pair:
    """The product of each row of a dense A with x, or with its own row of x."""
    (rounded, error), ones = _times(A, x), np.ones(x.shape[-1])
    cut = _cut(abs(rounded) @ ones)[:, None]
    upper = (rounded + cut) - cut
    return upper @ ones, ((rounded - upper) + error) @ ones


def product(A: Matrix, x: Array) -> Pair:
    """A @ x."""
    if not is_dense(A):
        entries = A.tocoo()
        rows, m = entries.row, A.shape[0]
        rounded, error = _times(entries.data, x[entries.col])
        cut = _cut(np.bincount(rows, abs(rounded), m))[rows]
        upper = (rounded + cut) - cut
        return np.bincount(rows, upper, m).astype(float), np.bincount(rows, (rounded - upper) + error, m)
    if A.size <= PART_ENTRIES:
        return dots(A, x)
    if A.shape[0] < A.shape[1]:
        return reduce(add, (dots(A[:, part], x[part]) for part in chunks(A.T, PART_ENTRIES)))
    highs, lows = zip(*(dots(A[part], x) for part in chunks(A, PART_ENTRIES)), strict=True)
    return np.concatenate(highs), np.concatenate(lows)


class Split:
    """A small dense matrix, for products with six digits more than float64 has, at the price of three plain ones.

    The leading bits of the matrix and the vector lie on grids on which BLAS multiplies them with no error (Ozaki,
    Ogita, Oishi and Rump). That holds for sums of up to 2¹³ terms.
    """

    def __init__(self, A: Array) -> None:
        self.units = _cut(abs(A).max(axis=0))
        self.scaled = A / self.units
        self.upper = _leading(self.scaled, 1.0)
        self.lower = self.scaled - self.upper

    def matvec(self, x: Array) -> Pair:
        x = x * self.units
        upper = _leading(x, peak(x))
        return self.upper @ upper, self.scaled @ (x - upper) + self.lower @ upper

    def rmatvec(self, y: Array) -> Pair:
        upper = _leading(y, peak(y))
        return upper @ self.upper * self.units, ((y - upper) @ self.scaled + upper @ self.lower) * self.units


def _leading(a: Array, largest: float) -> Array:
    """Rounded to 20 bits of the largest entry."""
    cut = math.ldexp(1.5, min(math.frexp(largest)[1] + 32, 1023))
    return (a + cut) - cut
