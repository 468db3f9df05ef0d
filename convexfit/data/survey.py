"""The first pass over the data: sizes, the Gram matrix if wanted, and with them the check of every value."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..errors import DataError
from ..linalg.matrices import Array, chunks, gram, is_dense, squares
from ..linalg.runs import once
from .arrays import check_finite
from .block import Block
from .design import Data

# Squares of numbers within 1e±100, and their sums, stay well inside float64's range.
LARGEST = 1e100
UNDERFLOWED = 1e-300  # stands for a sum of squares that came out as 0 although an entry is not
# A column whose deviation is below this share of its mean differs only in its last bit or two.
CONSTANT = 1e-15


@dataclass(frozen=True)
class ColumnSums:
    """Weighted sums over the columns of [A 1]; the ones only if there is an intercept."""

    rows: int
    total_weight: float
    heaviest: float
    squares: Array
    gram: Any  # None if not asked for

    @property
    def lengths(self) -> Array:
        return np.sqrt(self.squares)

    def __add__(self, other: ColumnSums) -> ColumnSums:
        return ColumnSums(
            self.rows + other.rows,
            self.total_weight + other.total_weight,
            max(self.heaviest, other.heaviest),
            self.squares + other.squares,
            None if self.gram is None else self.gram + other.gram,
        )


@dataclass(frozen=True)
class Survey(ColumnSums):
    """The same with the target: its weighted length and, beside a Gram matrix, `cross` = [A 1]ᵀWb."""

    target_length: float
    cross: Any

    def all_lengths(self) -> Array:
        """Of the columns of [A 1 b]."""
        lengths = np.empty(len(self.squares) + 1)
        lengths[:-1], lengths[-1] = np.sqrt(once(self.squares)), self.target_length
        return lengths


def _column_sums(intercept: bool, with_gram: bool, block: Block) -> ColumnSums:
    A, n, G = block.A, block.A.shape[1], None
    total, heaviest = (float(len(block.b)), 1.0) if block.w is None else (float(block.w.sum()), float(block.w.max()))
    if with_gram:
        G = np.empty((n + intercept,) * 2)
        G[:n, :n] = gram(A, block.w)
        if intercept:
            G[n] = G[:, n] = block.rmatvec(block.weights, True)
    if G is not None:
        sums = G.diagonal().copy()
    elif block.is_identity and not intercept:
        sums = np.broadcast_to(1.0, n) if block.w is None else block.w
    else:
        sums = np.append(squares(A, block.w), [total] * intercept)
    if not block.is_identity and len(empty := np.flatnonzero(sums[:n] == 0)):
        sums[empty] = UNDERFLOWED * (np.asarray((A[:, empty] != 0).sum(axis=0)) > 0)
    return ColumnSums(len(block.b), total, heaviest, sums, G)


def _measure(intercept: bool, with_gram: bool, with_columns: bool, block: Block) -> tuple[Any, ...]:
    weighted = block.b if block.w is None else block.w * block.b
    return (
        _column_sums(intercept, with_gram, block) if with_columns else 0,
        float(weighted @ block.b) or UNDERFLOWED * bool(block.b.any()),
        block.rmatvec(weighted, intercept) if with_gram else 0,
    )


def survey(data: Data, intercept: bool, with_gram: bool = False) -> Survey:
    """In one pass, or none if it is known. Another target on the same design pays only for its own sums."""

    def is_enough(known: ColumnSums | None) -> bool:
        return known is not None and not (with_gram and known.gram is None)

    if is_enough(data.surveys.get(intercept)):
        return data.surveys[intercept]
    known = data.design.sums.get(intercept)
    with_gram = with_gram or (known is not None and known.gram is not None)
    with np.errstate(all="ignore"):
        measured, target_square, cross = data.fold(partial(_measure, intercept, with_gram, not is_enough(known)))
    columns: Any = measured or known
    _check_sizes(data, intercept, columns.squares, target_square)
    data.design.sums[intercept] = columns
    data.surveys[intercept] = Survey(**vars(columns), target_length=float(np.sqrt(target_square)), cross=cross)
    return data.surveys[intercept]


def _check_sizes(data: Data, intercept: bool, squares: Array, target_square: float) -> None:
    if all(LARGEST**-2 < each < LARGEST**2 for each in (once(squares).min(), once(squares).max(), target_square)):
        return
    squares = np.append(squares, target_square)
    usable = (squares < LARGEST**2) & ((squares > LARGEST**-2) | (squares == 0))
    if usable.all():
        return
    if not data.streamed:
        check_finite(data.A, "A", data.columns.given)
    j = int(usable.argmin())
    what = [*(f"Column {name!r} of A" for name in data.columns.names), *["The weights"] * intercept, "b"][j]
    raise DataError(
        f"{what} is too {'small' if squares[j] < 1 else 'large'}: its weighted length must be within "
        f"{1 / LARGEST:g} and {LARGEST:g}, or exactly 0. Express it in other units."
    )


def _sums(block: Block) -> tuple[Array]:
    return (block.rmatvec(block.weights, True),)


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
    if data.design.moments is None:
        (sums,) = data.fold(_sums)
        means = sums[:-1] / sums[-1]
        first, second = (each / sums[-1] for each in data.fold(partial(_deviations, means)))
        deviation = np.sqrt(np.maximum(second - first**2, 0))
        data.design.moments = means, deviation * (deviation > CONSTANT * abs(means))
    return data.design.moments


def column_scales(data: Data, intercept: bool) -> Array:
    """How far a unit of each coefficient moves the predictions, by root mean square, less what an intercept takes up.

    It is quicker than `moments`, and good enough to rank by, on data without large offsets.
    """
    seen, n = survey(data, intercept), data.columns.count
    variances = once(seen.squares[:n]) / seen.total_weight
    if intercept:
        sums = data.fold(_sums)[0] if seen.gram is None else seen.gram[n]
        variances = np.maximum(variances - (sums[:n] / seen.total_weight) ** 2, 0)
    return np.broadcast_to(np.sqrt(variances), n)


def spreads(data: Data, intercept: bool, is_tied: bool = False) -> Array:
    """What `standardize` multiplies each coefficient by: its column's standard deviation.

    A constant column is an unpenalised intercept. If it is not needed as one, it gets 1, so that its coefficient is 0.
    If an operator ties coefficients together, as differences do a signal's, it gets the others' median, in their units.
    """
    means, deviation = moments(data)
    stand_in = np.median(deviation[deviation > 0]) if is_tied and deviation.any() else 1.0
    return np.where((deviation == 0) & (intercept | (means == 0)), stand_in, deviation)
