"""The same rows, changed a little: with a column of ones, or with a number taken off b."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from ..data.design import Data
from ..data.streamed import transformed
from ..linalg.matrices import Matrix, is_dense
from ..spec.columns import Columns
from ..spec.names import categories_of, regrouped


def with_ones(data: Data) -> Data:
    """The data with a last column of ones, whose coefficient is an intercept that a penalty can reach."""
    names = data.columns.given
    columns = Columns(data.columns.count + 1, names and regrouped((*names, "(ones)"), categories_of(names)))
    return Data(transformed(data.design, _append_ones, columns), data.b, classes=data.classes)


def shifted(data: Data, intercept: float) -> Data:
    """The data with a fixed intercept taken off b."""
    return Data(data.design, data.b.astype(float) - intercept)


def _append_ones(A: Matrix) -> Matrix:
    ones = np.ones((A.shape[0], 1))
    return np.hstack([A, ones]) if is_dense(A) else sp.hstack([A, sp.csr_array(ones)], format="csr")
