"""The first pass over the data: sizes, the Gram matrix if wanted, and with them the check of every value."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError
from ..linalg.matrices import Array, chunks, gram, is_dense, squares
from .arrays import check_finite
from .block import Block
from .data import Data

# Squares of numbers within 1e±100, and their sums, stay well inside float64's range.
LARGEST = 1e100


class Survey(NamedTuple):
    """Weighted sums over the columns of [A 1 b]; the ones only if there is an intercept."""

    rows: int
    total_weight: float
    squares: Array
    gram: Any  # 0 if not asked for
    logs: Array  # the sum of log |b| over some rows where b is not 0, and their number

    @property
    def typical_target(self) -> float:
        """The size of an entry of b, whatever the size of a few outliers."""
        return float(np.exp(self.logs[0] / self.logs[1])) if self.logs[1] else 0.0

    @property
    def lengths(self) -> Array:
        return np.sqrt(self.squares[:-1])


def _measure(intercept: bool, with_gram: bool, block: Block) -> Survey:
    A, b, w = block.A, block.b, block.weights
    total, wb, n = float(w.sum()), w * b, A.shape[1]
    G: Any = 0
    if with_gram:
        G = np.empty((n + intercept + 1,) * 2)
        G[:n, :n] = gram(A, block.w)
        if intercept:
            G[n, :-1] = G[:-1, n] = block.back(w, True)
        G[-1] = G[:, -1] = np.append(block.back(wb, intercept), wb @ b)
    sums = G.diagonal().copy() if with_gram else np.concatenate([squares(A, block.w), [total] * intercept, [wb @ b]])
    if not sums.all():  # tell a column of zeros from one whose squares underflow
        empty = np.flatnonzero(sums[:n] == 0)
        sums[empty] = 1e-300 * (np.asarray((A[:, empty] != 0).sum(axis=0)) > 0)
        sums[-1] = max(sums[-1], 1e-300 * b.any())
    some = abs(b[:: len(b) // 500 + 1])
    return Survey(len(b), total, sums, G, np.array([np.log(some[some > 0]).sum(), np.count_nonzero(some)]))


def survey(data: Data, intercept: bool, with_gram: bool = False) -> Survey:
    known = data.learnt.get(("survey", intercept))
    if known is not None and not (with_gram and np.ndim(known.gram) == 0):
        return known
    with np.errstate(all="ignore"):
        found = Survey(*data.fold(partial(_measure, intercept, with_gram)))
    usable = (found.squares < LARGEST**2) & ((found.squares > LARGEST**-2) | (found.squares == 0))
    if not usable.all():
        if not data.streamed:
            check_finite(data.A, "A", data.columns.given)
        j = int(usable.argmin())
        what = [*(f"Column {name!r} of A" for name in data.columns.names), *["The weights"] * intercept, "b"][j]
        raise DataError(
            f"{what} is too {'small' if found.squares[j] < 1 else 'large'}: its weighted length must be within "
            f"{1 / LARGEST:g} and {LARGEST:g}, or exactly 0. Express it in other units."
        )
    data.learnt["survey", intercept] = found
    return found


def _sums(block: Block) -> tuple[Array]:
    return (block.back(block.weights, True),)


def _deviations(means: Array, block: Block) -> tuple[Array, Array]:
    """Σ w (a − mean) and Σ w (a − mean)² for each column."""
    A, w = block.A, block.weights
    if is_dense(A):
        parts = ((A[rows] - means, w[rows]) for rows in chunks(A, at_least=16))
        first, second = sum(np.array([each @ part, each @ (part * part)]) for part, each in parts)  # type: ignore[misc]
        return first, second
    entries, n = A.tocoo(), len(means)
    stored, off = w[entries.row], entries.data - means[entries.col]
    zeros = (w.sum() - np.bincount(entries.col, stored, n)) * (np.bincount(entries.col, minlength=n) < len(w))
    first, second = (np.bincount(entries.col, stored * off**k, n) + zeros * (-means) ** k for k in (1, 2))
    return first, second


def moments(data: Data) -> tuple[Array, Array]:
    """Each column's weighted mean and standard deviation, with divisor Σw. A constant column's is exactly 0."""
    if "moments" not in data.learnt:
        (sums,) = data.fold(_sums)
        means = sums[:-1] / sums[-1]
        first, second = (each / sums[-1] for each in data.fold(partial(_deviations, means)))
        deviation = np.sqrt(np.maximum(second - first**2, 0))
        data.learnt["moments"] = means, deviation * (deviation > 1e-15 * abs(means))
    return data.learnt["moments"]


def spreads(data: Data, intercept: bool) -> Array:
    """What `standardize` multiplies each coefficient by: its column's standard deviation.

    A constant column is an unpenalised intercept. If it is not needed as one, it gets 1, so that its coefficient is 0.
    """
    means, deviation = moments(data)
    return np.where((deviation == 0) & (intercept | (means == 0)), 1.0, deviation)
