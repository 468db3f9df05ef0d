"""Designs that are only ever read a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from ..errors import DataError, SpecError
from ..linalg.matrices import Array, Matrix, chunks
from ..spec.columns import Columns
from .arrays import check_finite, floats
from .block import SAMPLED_ROWS, Block, is_counted
from .design import NO_ROWS, Data, Design, T

MAPPED_BLOCK = 1 << 19  # entries


def checked_weights(w: Any, first: int = 0, part: str = "") -> Array:
    """The weights as floats. Messages count rows from `first`, within `part`."""
    w = floats(w, "weights")
    check_finite(w, "weights", None, first, part)
    if (w < 0).any():
        raise DataError(f"weights must be at least 0; got {w.min():g} at row {w.argmin() + first}{part}. Correct it.")
    return w


def load(A: Any, b: Any, w: Any, names: Sequence[str] | None, first: int = 0, part: str = "") -> Block:
    """Raw rows as a block, without those of weight 0. Messages count rows from `first`, within `part`."""
    A, b = floats(A, "A", names), floats(b, "b")
    check_finite(A, "A", names, first, part)
    check_finite(b, "b", None, first, part)
    if w is None:
        return Block(A, b, None, first)
    w = checked_weights(w, first, part)
    counted = is_counted(w)
    return Block(A, b, w, first) if counted.all() else Block(A[counted], b[counted], w[counted], first)


def first_rows(samples: Iterable[Block]) -> Block:
    """The sample of the first block, or of as many as it takes if they are tiny."""
    taken = []
    for sample in samples:
        taken.append(sample)
        if 2 * sum(len(each.b) for each in taken) >= SAMPLED_ROWS:
            break
    return Block.join(taken)


def refuse_to_collect() -> NoReturn:
    raise SpecError(
        "This needs all rows in memory at once, but A is a Dask array or a memory map. Those take a built-in "
        "loss and more rows than columns. If A fits in memory, pass numpy.array(A)."
    )


class Streamed(Design):
    streamed = True

    def block(self, b: Array) -> Block:
        refuse_to_collect()

    def residuals(self, data: Data, point: Array, exact: bool) -> Any:
        return self.by_row(data, partial(Block.residual, point=point, exact=exact))

    def by_row(self, data: Data, function: Callable[[Block], Array]) -> Any:
        """A number for every row, also those of weight 0: as a lazy array, or a function that computes them."""
        raise NotImplementedError


class Mapped(Streamed):
    """A NumPy memory map."""

    def _blocks(self, b: Any, w: Any) -> Iterator[Block]:
        is_empty = True
        for rows in chunks(self.A, MAPPED_BLOCK):
            block = load(self.A[rows], b[rows], None if w is None else w[rows], self.columns.given, rows.start)
            if len(block.b):
                is_empty = False
                yield block
        if is_empty:
            raise DataError(NO_ROWS)

    def fold(self, data: Data, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return reduce(merge, map(function, self._blocks(data.b, self.w)))

    def sample(self, data: Data) -> Block:
        return first_rows(block.sample() for block in self._blocks(data.b, self.w))

    def by_row(self, data: Data, function: Callable[[Block], Array]) -> Any:
        return partial(self._by_row, data.b, function)

    def _by_row(self, b: Any, function: Callable[[Block], Array]) -> Array:
        return np.concatenate([function(block) for block in self._blocks(b, None)])


def transformed(design: Design, change: Callable[[Matrix], Matrix], columns: Columns) -> Design:
    """The design with `change` applied to its rows: at once if they are in memory, and else as they are read."""
    return (
        _Transformed(design, partial(_changed, change), columns)
        if design.streamed
        else Design(change(design.A), design.w, columns)
    )


def reweighted(data: Data, change: Callable[[Block], Block]) -> Data:
    """Likewise for a change of each block's targets and weights."""
    if data.streamed:
        return Data(_Transformed(data.design, change, data.columns), data.b)
    block = change(data.block)
    return Data(Design(block.A, block.w, data.columns), block.b)


class _Transformed(Streamed):
    def __init__(self, source: Any, change: Callable[[Block], Block], columns: Columns) -> None:
        super().__init__(SimpleNamespace(shape=(source.A.shape[0], columns.count)), source.w, columns)
        self._source, self._change = source, change

    def fold(self, data: Data, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return self._source.fold(data, partial(_after, self._change, function), merge)

    def sample(self, data: Data) -> Block:
        return self._change(self._source.sample(data))

    def by_row(self, data: Data, function: Callable[[Block], Array]) -> Any:
        return self._source.by_row(data, partial(_after, self._change, function))


def _changed(change: Callable[[Matrix], Matrix], block: Block) -> Block:
    return Block(change(block.A), block.b, block.w, block.first)


def _after(change: Callable[[Block], Block], function: Callable[[Block], T], block: Block) -> T:
    return function(change(block))
