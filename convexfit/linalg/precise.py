"""Matrix-vector products to about twice float64's precision, from float64 operations alone.

A result is a pair (high, low) whose exact sum is the value. Each product is split into its rounded value and its
error (Dekker). The rounded values are then cut at one binary place, so that their upper parts add up with no error
in any order (Rump, Ogita and Oishi).
"""

from __future__ import annotations

from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from .matrices import Array, Matrix, chunks, is_dense

Pair: TypeAlias = tuple[Any, Any]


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
    if A.shape[0] < A.shape[1]:
        return reduce(add, (dots(A[:, part], x[part]) for part in chunks(A.T, 1 << 14)))
    highs, lows = zip(*(dots(A[part], x) for part in chunks(A, 1 << 14)), strict=True)
    return np.concatenate(highs), np.concatenate(lows)
