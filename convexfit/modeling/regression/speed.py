"""Tell from a regression's shape whether `solve` is faster than cvxpy with a sparse QP solver.

`solve` gains where it can compress many rows into a few, use dense linear algebra, or touch only a few columns. Where
it can do none of these it runs the sparse solver's method, with Python's overhead. The limits are empirical.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ...spec.terms import Norm1, Norm2, SumSquares
from ..affine import Affine
from .pieces import Piece

# Up to these sizes either route takes a few milliseconds, and a regression has the stronger certificate.
FEW_COEFFICIENTS = 64
_FEW_CONSTRAINT_ENTRIES = 10_000
# From this length on, banded factorisations make up for the overhead.
LONG_SIGNAL = 5000
_NARROW_BAND = 16
_DENSE_FILL = 1 / 4  # of a matrix that dense linear algebra suits
_SCATTERED_SPAN = 1 / 4  # rows that reach across this share of the columns fill in a sparse factorisation
# Rows per coefficient from which sparse data is worth compressing: by its Gram matrix, or by sampling its rows.
_TALL_FOR_SQUARES = 20
_TALL = 40
_OVERDETERMINED = 2  # rows per coefficient, from which plain least squares is far from singular
# Wide data repays an interior-point method on its columns from so many entries on.
_LARGE_WIDE = 50_000
# With no penalty, wide data may be fitted exactly, which takes many more steps. From so many rows on that is repaid.
_ROWS_FOR_EXACT_FIT = 100
_FEW_SUMS = 3  # constraints on many coefficients that a wide solver can treat apart
# Constraints are held as sparse rows. A product of two of their entries costs as much as so many in the data.
_SPARSE_PRODUCT_COST = 3
_FEW_PRODUCTS = 3e6
_MANY_FACES = 20  # dense constraints, from which a projection has its data in those
_SAMPLED_ROWS = 128  # enough to tell dense from sparse, and banded from scattered


class _Pattern(NamedTuple):
    """Where a matrix has its non-zeros, estimated from some of its rows."""

    rows: int
    row_length: float  # non-zeros in a row, on average
    span: float  # from a row's first non-zero column to its last, on average

    @property
    def entries(self) -> float:
        return self.rows * self.row_length

    @property
    def products(self) -> float:
        """The multiplications in its Gram matrix."""
        return self.rows * self.row_length**2


def _pattern(matrix: Any, rows: int) -> _Pattern:
    if matrix is None:
        return _Pattern(rows, 1, 1)
    stride = max(rows // _SAMPLED_ROWS, 1)
    if not sp.issparse(matrix):
        sample = matrix[::stride] != 0
        spans = sample.shape[1] - sample[:, ::-1].argmax(axis=1) - sample.argmax(axis=1)
        return _Pattern(rows, np.count_nonzero(sample) / len(sample), float(spans.mean()))
    matrix = matrix.tocsr()
    starts, ends = matrix.indptr[:-1:stride], matrix.indptr[1::stride]
    firsts, lasts = matrix.indices[starts[ends > starts]], matrix.indices[ends[ends > starts] - 1]
    return _Pattern(rows, matrix.nnz / rows, 1 + abs(lasts - firsts).sum() / max(len(firsts), 1))


def _whole(affine: Affine) -> _Pattern:
    """The pattern of all its blocks side by side."""
    parts = [_pattern(block.matrix, affine.size) for block in affine.blocks.values()]
    return _Pattern(affine.size, sum(each.row_length for each in parts), sum(each.span for each in parts))


def is_projection(loss: Piece, sides: Sequence[Affine]) -> bool:
    """The nearest point in a dense polyhedron has its data in the constraints, and is a job for a QP solver."""
    matrices = [block.matrix for side in sides for block in side.blocks.values()]
    faces = sum(len(matrix) for matrix in matrices if isinstance(matrix, np.ndarray))
    return faces >= _MANY_FACES and all(block.matrix is None for block in loss.argument.blocks.values())


def is_faster(
    loss: Piece, penalties: Sequence[Piece], sides: Sequence[Affine], has_budget: bool, widths: Mapping[int, int]
) -> bool:
    """`sides` are the linear constraints, and `widths` the variables' sizes."""
    m, n = loss.argument.size, sum(widths.values())
    coupling = [each for each in map(_whole, sides) if each.row_length > 1]  # bounds cost nothing
    coupled_entries = sum(each.entries for each in coupling)
    if n <= FEW_COEFFICIENTS and coupled_entries <= _FEW_CONSTRAINT_ENTRIES:
        return True
    data = _whole(loss.argument)
    if coupled_entries > max(data.entries, _FEW_CONSTRAINT_ENTRIES):
        return False
    data_products = data.entries * min(data.row_length, m)
    if sum(each.products for each in coupling) > max(data_products / _SPARSE_PRODUCT_COST, _FEW_PRODUCTS):
        return False

    is_squared, is_constrained = isinstance(loss.term, SumSquares | Norm2), bool(sides) or has_budget
    is_direct = isinstance(loss.term, SumSquares) and not is_constrained and _has_direct_method(penalties)
    # A variable with an entry for each row, such as the slack of a Huber loss, is the widest and is sparse.
    widest = max(widths, key=widths.__getitem__)
    main = data if len(widths) == 1 else _pattern(loss.argument.blocks[widest].matrix, m)
    if main.row_length >= _DENSE_FILL * widths[widest] and data.row_length >= _DENSE_FILL * n:
        if m > n or is_direct or (m == n and (penalties or is_constrained)):
            return True
        if penalties:
            return m * n >= _LARGE_WIDE
        if not is_constrained:
            return _OVERDETERMINED * m <= n  # a nearly square system is fitted exactly, and has no columns to spare
        is_simple = not has_budget and sum(each.rows for each in coupling) <= _FEW_SUMS
        return is_simple and m >= _ROWS_FOR_EXACT_FIT and m * n >= _LARGE_WIDE

    if m >= n * (_TALL_FOR_SQUARES if is_squared else _TALL):
        return True
    if main.span >= _SCATTERED_SPAN * n:
        if m < n and not is_constrained and _is_lasso(penalties):  # a working set spares most of the columns
            return True
        return is_direct and (bool(penalties) or m >= _OVERDETERMINED * n)
    is_banded = len(widths) == 1 and data.span <= _NARROW_BAND and all(map(_is_banded, penalties))
    return is_banded and n >= LONG_SIGNAL and bool(penalties) and not is_constrained


def _has_direct_method(penalties: Sequence[Piece]) -> bool:
    """Whether a squared loss with these has a closed form, or is a lasso or an elastic net."""
    return all(isinstance(each.term, SumSquares) for each in penalties) or _is_lasso(penalties)


def _is_lasso(penalties: Sequence[Piece]) -> bool:
    """Whether they are an L1 norm of the coefficients themselves, perhaps with a ridge."""
    kinds = {type(each.term) for each in penalties}
    return kinds - {SumSquares} == {Norm1} and all(_whole(each.argument).row_length <= 1 for each in penalties)


def _is_banded(penalty: Piece) -> bool:
    return penalty.runs is None and _whole(penalty.argument).span <= _NARROW_BAND
