"""The design matrix, and the design joined with a target.

Every algorithm for tall data is a `fold`: it runs a function on each block of rows and merges the results. So arrays
in memory, memory maps and Dask arrays share them all.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..errors import DataError
from ..linalg.matrices import Array, is_dense
from .block import Block, is_counted

if TYPE_CHECKING:
    from ..spec.columns import Columns
    from .factor import Factor, Projection
    from .offsets import Offsets
    from .survey import ColumnSums, Survey

T = TypeVar("T")

NO_ROWS = "There is nothing to fit: A has no row with a weight above 0. Give at least one."


def add(first: Any, second: Any) -> Any:
    """Merge two tuples of sums."""
    return tuple(map(operator.add, first, second))


class Design:
    """A and the row weights, dense or sparse in memory, with what has been learnt about them.

    It holds no target, so fits to many targets can share it.
    `sums` and `factors` are keyed by whether there is an intercept, and `centred` by what counts as a large offset.
    """

    streamed = False

    def __init__(self, A: Any, w: Any, columns: Columns) -> None:
        self.A, self.w, self.columns = A, w, columns
        self.sums: dict[bool, ColumnSums] = {}
        self.factors: dict[bool, Factor] = {}
        self.moments: tuple[Array, Array] | None = None
        self.centred: dict[float, tuple[Array, Design | None]] = {}

    @cached_property
    def _counted(self) -> tuple[Any, Any, Any]:
        """The rows whose weight counts, with their part of A and their weights."""
        if self.w is None or (rows := is_counted(self.w)).all():
            return slice(None), self.A, self.w
        if not rows.any():
            raise DataError(NO_ROWS)
        return rows, self.A[rows], self.w[rows]

    def take(self, columns: Array) -> Design:
        return Design(self.A[:, columns], self.w, replace(self.columns, count=len(columns), given=None, index=None))

    def block(self, b: Array) -> Block:
        """All the rows that count."""
        rows, A, w = self._counted
        return Block(A, b[rows], w)

    def fold(self, data: Data, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return function(data.block)

    def sample(self, data: Data) -> Block:
        return data.block.sample()

    def residuals(self, data: Data, point: Array, exact: bool) -> Any:
        """b − Ax − c for every row, also those of weight 0. A function that computes them, if they take a pass."""
        return (data.block if len(data.block.b) == len(data.b) else Block(self.A, data.b)).residual(point, exact)


class Data:
    """A design and a target b, with what has been learnt about the two together."""

    def __init__(self, design: Design, b: Any, index: Any = None, classes: tuple[Any, Any] | None = None) -> None:
        self.design, self.b = design, b
        self.index = index  # the labels of the rows, if the user's data has any
        self.classes = classes  # what −1 and +1 stand for, if b holds labels
        self.A, self.w, self.columns, self.streamed = design.A, design.w, design.columns, design.streamed
        self.sparse = not self.streamed and not is_dense(self.A)
        self.surveys: dict[bool, Survey] = {}
        self.projections: dict[bool, Projection] = {}
        self.centred: dict[tuple[float, bool], tuple[Offsets, Data] | None] = {}

    @cached_property
    def block(self) -> Block:
        """All the rows that count. Streamed data refuses."""
        return self.design.block(self.b)

    @cached_property
    def sample(self) -> Block:
        """A few rows that show the usual size of the numbers."""
        return self.design.sample(self)

    @cached_property
    def sampled_targets(self) -> Block:
        """The sample, but without the columns of a sparse A, from which rows may be slow to pick."""
        if not self.sparse:
            return self.sample
        return Block(np.empty((len(self.block.b), 0)), self.block.b, self.block.w).sample()

    def fold(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        """One pass over the rows. The function never sees an empty block."""
        return self.design.fold(self, function, merge)
