"""Take large offsets off A and b. An intercept absorbs them, but every sum that holds them loses digits.

The subtraction is exact for each entry within a factor of 2 of its offset (Sterbenz), and any other entry is rounded
by half a unit in the last place of the difference.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import EPS, Array, Matrix, dense, is_dense, median, squares
from .design import Data, Design
from .factor import factor
from .offsets import Offsets
from .streamed import transformed

# An offset this many times the spread of its column would blur the certificate's backward error to 1e-10. A smaller
# one stays, so that columns which differ only by their own rounding still count as dependent.
LARGE_OFFSET = 1e4
# An offset of this many times its spread costs a Gram matrix three digits, which shared work cannot regain.
COSTLY_OFFSET = 30
# A column that varies by less than this share of its offset is a constant with rounding errors.
CONSTANT = 8 * EPS
# The rounding errors of a computed column, as a share of its offset: their root mean square stays below this.
ENTRY_ROUNDING = 2 * EPS
# Finding shifted copies takes a triangular factor, which is cheap up to this many columns.
MOST_COMPARED_COLUMNS = 1000
# Columns are first screened on this many rows, of which one may be an outlier.
SCREENED_ROWS = 3


def centred(data: Data, ratio: float = LARGE_OFFSET, keeps_target: bool = False) -> tuple[Offsets | None, Data]:
    """The offsets of over `ratio` times their spread, and the data without them. None and the data if it has none.

    An intercept absorbs b's offset only under a loss of the residuals. Any other `keeps_target`.
    """
    design, key = data.design, (ratio, keeps_target)
    if key not in data.centred:
        if ratio not in design.centred:
            design.centred[ratio] = _centred_design(data, ratio)
        columns, shifted = design.centred[ratio]
        target = 0.0 if keeps_target else float(large_offsets(data.sample.b[:, None], ratio)[0])
        b = data.b.astype(float) - target if target else data.b
        data.centred[key] = (Offsets(columns, target), Data(shifted or design, b)) if shifted or target else None
    return data.centred[key] or (None, data)


def _centred_design(data: Data, ratio: float) -> tuple[Array, Design | None]:
    """A shifted copy of other columns keeps its offset. Without that, its rounding errors would look like signal."""
    design, offsets = data.design, large_offsets(data.sample.A, ratio)
    rows, n = data.A.shape
    while offsets.any():
        shifted = transformed(design, partial(_less, offsets), design.columns)
        if not 1 < n < min(rows, MOST_COMPARED_COLUMNS):
            return offsets, shifted
        found = factor(Data(shifted, data.b), intercept=True)
        # A row of the inverse is as long as 1 / the column's distance from the span of the others.
        noise_shares = ENTRY_ROUNDING * abs(offsets) * found.lengths[n] * np.sqrt(squares(found.inverse[:n].T))
        if noise_shares.max() < 1:
            return offsets, shifted
        offsets = np.where(np.arange(n) == noise_shares.argmax(), 0, offsets)
    return offsets, None


def large_offsets(sample: Matrix, ratio: float) -> Array:
    """Each column's median if most of the sample lies close to it, and else 0."""
    offsets, first = np.zeros(sample.shape[1]), dense(sample[:SCREENED_ROWS])
    with np.errstate(all="ignore"):
        is_close = abs(first - first[np.arange(len(first)) - 1]) * (ratio / 2) < abs(first)
    if np.count_nonzero(is_close):
        suspects = np.flatnonzero(is_close.any(axis=0))
        values = dense(sample[:, suspects]).T
        centres = median(values)[:, None]
        with np.errstate(all="ignore"):
            distances = abs(values / centres - 1)
        is_near = distances * ratio < 1
        varies = (is_near & (distances > CONSTANT)).any(axis=1)
        offsets[suspects] = np.where(varies & (2 * is_near.sum(axis=1) > len(values.T)), centres[:, 0], 0)
    return offsets


def _less(offsets: Array, A: Matrix) -> Matrix:
    if is_dense(A):
        return A - offsets
    return A - sp.csr_array(np.ones((A.shape[0], 1))) @ sp.csr_array(offsets[None])
