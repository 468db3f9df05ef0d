"""Check the shapes of what the user passes as A, b and the weights, and wrap it as `Data`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..errors import DataError
from ..linalg.matrices import dense
from ..spec.columns import Columns
from ..spec.labels import is_dask
from ..spec.model import Spec
from . import streamed
from .alignment import aligned, row_index
from .arrays import check_finite, floats, labelled
from .coding import coded_anew, coded_like
from .design import Data, Design
from .frames import target_name
from .targets import Classes, coded


def design_matrix(
    A: Any, wanted: Sequence[str] | None = None, flat_is_row: bool = False, intercept: bool = True
) -> tuple[Any, Any]:
    """A as a matrix, with its column names. A Dask array or a large, tall memory map is not read.

    Categorical columns are coded as in the `wanted` columns of an earlier fit, or else for a model's `intercept`.
    """
    if type(A) is not np.ndarray:
        A = coded_anew(A, intercept) if wanted is None else coded_like(A, wanted)
    values, names = labelled(A, "A", wanted)
    mapped = (
        isinstance(values, np.memmap) and values.size > streamed.MAPPED_BLOCK and len(values) ** 2 >= 4 * values.size
    )
    values = values if mapped or is_dask(values) else floats(values, "A", names)
    if values.ndim not in (1, 2) or 0 in values.shape:
        raise DataError(f"A must be a matrix with at least one row and one column; got shape {values.shape}.")
    if values.ndim == 1:
        values, names = (values[None, :], None) if flat_is_row else (values[:, None], names)
    return values, names


def with_known_length(value: Any) -> Any:
    """A Dask array whose chunks are of unknown length takes a pass to measure them. The caller's stays as it is."""
    return value.copy().compute_chunk_sizes() if is_dask(value) and np.isnan(value.shape[0]) else value


def with_known_rows(data: Data) -> Data:
    """The same data, such that rows can be picked by their position."""
    if not np.isnan(data.A.shape[0]):
        return data
    from .chunked import chunked

    return Data(*chunked(with_known_length(data.A), data.b, data.w, data.columns), data.index, data.classes)


def identity(n: int) -> sp.csr_array:
    return sp.eye_array(n, format="csr")


def identity_for(b: Any, may_be_many: bool = False) -> sp.csr_array:
    """What A=None stands for."""
    values = labelled(b, "b").values
    shape = (values if hasattr(values, "shape") else np.asarray(values, object)).shape
    if not shape or not shape[0] > 0:
        raise DataError(f"With A=None, b must hold a known number of points, at least one; got shape {shape}.")
    if shape[1:] not in ((), (1,)) and not (may_be_many and len(shape) == 2):
        raise DataError(
            f"With A=None, b must be a vector; got shape {shape}. For an image, pass b.ravel() and use "
            f"Difference(order, shape={shape}). For a signal in each column, call cf.solve_many."
        )
    return identity(shape[0])


def _vector(value: Any, what: str, rows: float) -> Any:
    values = labelled(value, what).values
    values = values if is_dask(values) or isinstance(values, np.memmap) else dense(floats(values, what))
    if not values.ndim or values.shape[1:] not in ((), (1,)):
        advice = " For a fit to each column, call cf.solve_many." * (values.ndim == 2)
        advice += f" For an image, pass {what}.ravel()." * (values.ndim > 1 and values.size == rows)
        raise DataError(f"{what} must be a vector or one column; got shape {values.shape}.{advice}")
    if abs(values.shape[0] - rows) > 0:  # false for a Dask array of unknown length
        raise DataError(f"{what} has {values.shape[0]} rows, but A has {rows}. Give one number for each row of A.")
    return values[:, 0] if values.ndim == 2 else values


def prepare(A: Any, b: Any, weights: Any = None, spec: Spec | None = None, classes: Classes | None = None) -> Data:
    """Check the shapes of the user's data and wrap it. Nothing is copied that need not be, and nothing is changed.

    If the spec's loss takes labels, they become −1 and +1: by the `classes` of an earlier fit, or else by their order.
    Whether it has an intercept decides the indicators of a categorical column.
    """
    index, name = row_index(A, b, weights), None if type(A) is type(b) is np.ndarray else target_name(A, b)
    b, weights = aligned(A, b, weights)
    matrix, names = design_matrix(identity_for(b) if A is None else A, intercept=spec is None or spec.intercept)
    if spec is not None and spec.loss.takes_labels:
        b, classes = coded(b, classes)
    target = _vector(b, "b", matrix.shape[0])
    w = None if weights is None else _vector(weights, "weights", matrix.shape[0])
    columns = Columns(matrix.shape[1], names, index if A is None else None, name)
    if is_dask(matrix):
        from .chunked import chunked

        return Data(*chunked(matrix, target, w, columns), index, classes)
    if isinstance(matrix, np.memmap):
        return Data(streamed.Mapped(matrix, w, columns), target, index, classes)
    if w is not None:  # otherwise the survey's sums find a NaN in A for free
        check_finite(matrix, "A", names)
    target = floats(target, "b")
    check_finite(target, "b")
    design = Design(matrix, None if w is None else streamed.checked_weights(w), columns)
    return Data(design, target, index, classes)
