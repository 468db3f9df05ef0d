"""Say a matrix in a spec's words: as a choice of columns, as a Difference, or as itself."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from ...linalg.matrices import Array
from ...spec.operators import Difference
from ..affine import Unreadable
from ..trees import equal, without_zeros

_HIGHEST_ORDER = 4


def tidy(matrix: Any) -> sp.csr_array:
    """A sparse copy that stores just the non-zero entries, which must be finite."""
    matrix = without_zeros(matrix)
    if not np.isfinite(matrix.data).all():
        raise Unreadable
    return matrix


def on(columns: Array, count: int) -> list[int] | None:
    """These columns as a spec's `on`, which is None for all of them."""
    return None if np.array_equal(columns, np.arange(count)) else columns.tolist()


def operator(matrix: sp.csr_array) -> tuple[Any, float]:
    """An operator L and a factor k with matrix = k · L."""
    rows, columns = matrix.shape
    if 0 < (order := columns - rows) <= _HIGHEST_ORDER and matrix.nnz == rows * (order + 1):
        k = float(matrix.data[-1])
        if equal(matrix, Difference(order).matrix(columns) * k):
            return Difference(order), k
    return matrix, 1.0


def compact(values: Array) -> Any:
    """One number if they are all the same."""
    return float(values[0]) if (values == values[0]).all() else values
