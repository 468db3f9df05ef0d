"""The user's data, behind one small interface: `fold` runs a function on each block of rows and merges the results.

Every algorithm for tall data is written as folds, so arrays in memory, memory maps and Dask arrays share it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from typing import Any, NoReturn, TypeVar

import numpy as np

from ..errors import DataError, SpecError
from ..linalg.matrices import Array, chunks, dense, is_dense
from ..spec.columns import Columns
from ..spec.labels import is_dask
from .alignment import aligned, row_index
from .arrays import check_finite, floats, labelled
from .block import Block

T = TypeVar("T")

MAPPED_BLOCK = 1 << 19  # entries


def add(first: Any, second: Any) -> Any:
    """Merge two tuples of sums."""
    return tuple(map(operator.add, first, second))


def is_counted(w: Array) -> Array:
    """Which rows count. A weight under 1e-100 of the largest is taken for 0, since its square would underflow."""
    return w > 1e-100 * w.max(initial=0)


def load(
    A: Any, b: Any, w: Any, names: Sequence[str] | None, first: int = 0, part: str = "", check: bool = True
) -> Block:
    """Raw rows as a block, without those of weight 0. Messages count rows from `first`, within `part`."""
    A, b = floats(A, "A", names), floats(b, "b")
    if check or w is not None:
        check_finite(A, "A", names, first, part)
    check_finite(b, "b", None, first, part)
    if w is None:
        return Block(A, b, None, first)
    w = floats(w, "weights")
    check_finite(w, "weights", None, first, part)
    if (w < 0).any():
        raise DataError(f"weights must be at least 0; got {w.min():g} at row {w.argmin() + first}{part}. Correct it.")
    counted = is_counted(w)
    return Block(A, b, w, first) if counted.all() else Block(A[counted], b[counted], w[counted], first)


class Data:
    """A, b and the row weights, with their shapes checked. This base class holds them in memory, as one block."""

    streamed = False
    index: Any = None  # the labels of the rows, if the user's data has any

    def __init__(self, A: Any, b: Any, w: Any, columns: Columns) -> None:
        self.A, self.b, self.w, self.columns = A, b, w, columns
        # Whatever has been learnt from the data, for all the problems that share it.
        self.learnt: dict[Any, Any] = {}

    @property
    def sparse(self) -> bool:
        return not self.streamed and not is_dense(self.A)

    @cached_property
    def block(self) -> Block:
        """All rows. A is not checked for NaN here: the survey's sums find one for free."""
        return load(self.A, self.b, self.w, self.columns.given, check=False)

    def fold(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        """One pass over the rows. The function never sees an empty block."""
        return function(self.block) if len(self.block.b) else self._no_rows()

    def residuals(self, z: Array, exact: bool) -> Any:
        """b − Ax − c for every row, also those of weight 0. A function that computes them, if they take a pass."""
        return (self.block if len(self.block.b) == len(self.b) else Block(self.A, self.b)).residual(z, exact)

    def _no_rows(self) -> NoReturn:
        raise DataError("There is nothing to fit: A has no row with a weight above 0. Give at least one.")


class Streamed(Data):
    """Data that is only ever read a block at a time."""

    streamed = True

    @property
    def block(self) -> Block:
        refuse_to_collect()


def refuse_to_collect() -> NoReturn:
    raise SpecError(
        "This needs all rows in memory at once, but A is a Dask array or a memory map. Those take a built-in "
        "loss and more rows than columns. If A fits in memory, pass numpy.array(A)."
    )


class Mapped(Streamed):
    """A NumPy memory map."""

    def _blocks(self, w: Any) -> Any:
        for rows in chunks(self.A, MAPPED_BLOCK):
            yield load(self.A[rows], self.b[rows], None if w is None else w[rows], self.columns.given, rows.start)

    def fold(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        results = (function(block) for block in self._blocks(self.w) if len(block.b))
        first = next(results, None)
        return self._no_rows() if first is None else reduce(merge, results, first)

    def residuals(self, z: Array, exact: bool) -> Any:
        return partial(self._residuals, z, exact)

    def _residuals(self, z: Array, exact: bool) -> Array:
        return np.concatenate([block.residual(z, exact) for block in self._blocks(None)])


def design(
    A: Any, wanted: Sequence[str] | None = None, flat_is_row: bool = False
) -> tuple[Any, tuple[str, ...] | None]:
    """A as a matrix, with its column names. A Dask array or a large, tall memory map is not read."""
    values, names = labelled(A, "A", wanted)
    mapped = isinstance(values, np.memmap) and values.size > MAPPED_BLOCK and len(values) ** 2 >= 4 * values.size
    values = values if mapped or is_dask(values) else floats(values, "A", names)
    if values.ndim not in (1, 2) or 0 in values.shape:
        raise DataError(f"A must be a matrix with at least one row and one column; got shape {values.shape}.")
    if values.ndim == 1:
        values, names = (values[None, :], None) if flat_is_row else (values[:, None], names)
    return values, None if names is None else tuple(names)


def _vector(value: Any, what: str, rows: float) -> Any:
    values = labelled(value, what).values
    values = values if is_dask(values) or isinstance(values, np.memmap) else dense(floats(values, what))
    if not values.ndim or values.shape[1:] not in ((), (1,)):
        raise DataError(f"{what} must be a vector or one column; got shape {values.shape}. Fit one column at a time.")
    if abs(values.shape[0] - rows) > 0:  # false for a Dask array of unknown length
        raise DataError(f"{what} has {values.shape[0]} rows, but A has {rows}. Give one number for each row of A.")
    return values[:, 0] if values.ndim == 2 else values


def prepare(A: Any, b: Any, weights: Any = None) -> Data:
    """Check the shapes of the user's data and wrap it. Nothing is copied that need not be, and nothing is changed."""
    index = row_index(A, b, weights)
    b, weights = aligned(A, b, weights)
    matrix, names = design(A)
    target = _vector(b, "b", matrix.shape[0])
    w = None if weights is None else _vector(weights, "weights", matrix.shape[0])
    data: Data
    if is_dask(matrix):
        from .chunked import Chunked

        data = Chunked(matrix, target, w, names)
    elif isinstance(matrix, np.memmap):
        data = Mapped(matrix, target, w, Columns(matrix.shape[1], names))
    else:
        w = None if w is None else floats(w, "weights")
        data = Data(matrix, floats(target, "b"), w, Columns(matrix.shape[1], names))
    data.index = index
    return data
