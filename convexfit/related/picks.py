"""Which rows each fit takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..data.alignment import in_row_order
from ..data.arrays import Named
from ..data.design import Data, Design
from ..data.inputs import prepare
from ..errors import DataError, naming
from ..linalg.matrices import Array
from ..spec.arguments import brief
from ..spec.columns import Columns
from ..spec.labels import ABSENT, in_memory, is_dask, places

FEWEST_AMBIGUOUS = 4  # rows; of so few, a resample may well hold only the first two
SKIPPED_DRAWS = 500  # skipping ahead in the random stream costs as much as so many draws


@dataclass(frozen=True)
class Picks:
    """Fit i takes `sizes[i]` of the `rows`, from `starts[i]` on."""

    rows: Array
    starts: Array
    sizes: Array

    def __getitem__(self, fits: Any) -> Picks:
        return replace(self, starts=self.starts[fits], sizes=self.sizes[fits])

    def drawn(self) -> Picks:
        return self

    def is_own(self) -> Array:
        """Which entries of the table are no repeats."""
        return np.arange(self.sizes.max()) < self.sizes[:, None]

    def of_rows(self, values: Array) -> Array:
        """`values[self.table()]`, with no copy for evenly spaced windows."""
        is_in_order = np.array_equal(self.rows, np.arange(len(values)))
        windows = self._windows(values) if is_in_order else None
        return np.take(values, self.table(), axis=0) if windows is None else windows

    def _windows(self, values: Array) -> Array | None:
        """A view, if all fits have the same size and their starts rise evenly or not at all."""
        first, size, count = self.starts[0], self.sizes[0], len(self.sizes)
        step = self.starts[1] - first if count > 1 else 0
        if step < 0 or (self.sizes != size).any() or (self.starts != first + step * np.arange(count)).any():
            return None
        shape, strides = (count, size, *values.shape[1:]), (step * values.strides[0], *values.strides)
        return as_strided(values[first:], shape, strides, writeable=False)

    def table(self) -> Array:
        """A row for each fit. Short ones repeat their last."""
        if (windows := self._windows(self.rows)) is not None:
            return windows
        steps = np.arange(self.sizes.max())
        return self.rows[self.starts[:, None] + np.minimum(steps, self.sizes[:, None] - 1)]


@dataclass(frozen=True)
class Listed:
    """For each fit a slice, a mask or positions among `count` rows. They are written out only a few at a time."""

    parts: Array
    sizes: Array
    count: int

    def __getitem__(self, fits: Any) -> Listed:
        return Listed(self.parts[fits], self.sizes[fits], self.count)

    def drawn(self) -> Picks:
        every = np.arange(self.count)
        return Picks(
            np.concatenate([every[each] for each in self.parts]), np.cumsum(self.sizes) - self.sizes, self.sizes
        )


def picks_of(given: Sequence[Any], count: int, index: Any, name_of: Callable[[int], str]) -> Picks | Listed:
    """From the user's `rows`."""
    with suppress(AttributeError, TypeError, ValueError):  # unless all are windows
        starts, stops, steps = (
            np.fromiter(chain.from_iterable(each.indices(count) for each in given), int).reshape(-1, 3).T
        )
        if (steps == 1).all() and (starts < stops).all():
            return Picks(np.arange(count), starts, stops - starts)
    every, parts, sizes = np.arange(count), np.empty(len(given), object), np.empty(len(given), int)
    for i, part in enumerate(given):
        with naming(name_of(i)):
            parts[i], sizes[i] = _checked(part, every, index)
    return Listed(parts, sizes, count)


def _checked(part: Any, every: Array, index: Any) -> tuple[Any, int]:
    """One fit's rows as an index into `every` row, and their number."""
    count = len(every)
    try:
        if isinstance(part, range) and 0 <= part.start <= part.stop <= count:
            part = slice(part.start, part.stop, part.step)
        own = part if isinstance(part, slice) else positions(part, index, "`rows`")
        rows = every[own]
    except DataError:
        raise
    except (TypeError, ValueError, IndexError):
        raise DataError(
            f"its rows must be a slice, a mask of length {count} or positions below {count}; got {brief(part)}. "
            "`rows` needs one of those for each fit."
        ) from None
    if not len(rows):
        raise DataError(f"its rows, {brief(part)}, are none of the {count}. Give it at least one.")
    if len(rows) == count > FEWEST_AMBIGUOUS and rows.max() <= 1:
        raise DataError(f"its rows, {brief(part)}, are all 0 or 1, which are positions. For a mask, use .astype(bool).")
    return own, len(rows)


@dataclass(frozen=True)
class Resamples:
    """Each of the resamples with these `numbers` draws as many of the `groups` as there are, with replacement.

    It is drawn when it is needed, from its own stretch of the seed's stream, so it is the same in any process.
    """

    groups: Picks
    seed: int
    numbers: Array

    @property
    def sizes(self) -> Array:
        """On average."""
        return np.full(len(self.numbers), self.groups.sizes.sum())

    def __getitem__(self, fits: Any) -> Resamples:
        return replace(self, numbers=self.numbers[fits])

    def drawn(self, first_few: int | None = None) -> Picks:
        """With `first_few`, each may stop after so many draws, for a test that those usually settle."""
        groups, chosen = self.groups, self._draws(first_few)
        if len(groups.sizes) == len(groups.rows):
            sizes = np.full(*chosen.shape)
            return Picks(groups.rows.take(chosen.ravel()), np.cumsum(sizes) - sizes, sizes)
        sizes = groups.sizes[chosen]
        totals, before = sizes.sum(axis=1), np.cumsum(sizes) - sizes.ravel()
        rows = np.repeat(groups.starts[chosen.ravel()] - before, sizes.ravel()) + np.arange(totals.sum())
        return Picks(groups.rows[rows], np.cumsum(totals) - totals, totals)

    def _draws(self, first_few: int | None) -> Array:
        """A row of groups for each resample."""
        count, first = len(self.groups.sizes), int(self.numbers.min())
        bits = np.random.PCG64(self.seed).advance(first * count)
        stream, rows = np.random.Generator(bits), self.numbers.max() + 1 - first
        if first_few is None or count < first_few + SKIPPED_DRAWS:
            draws = stream.random((rows, count))
        else:
            draws = np.empty((rows, first_few))
            for row in draws:
                stream.random(out=row)
                bits.advance(count - first_few)
        return np.multiply(draws, count, out=draws).astype(np.intp)[self.numbers - first]


def positions(part: Any, index: Any, what: str) -> Array:
    """Some rows as positions, or as a mask in the order of the data's `index`. Raises ValueError for another shape."""
    part = in_memory(part)
    given = np.asarray(part)
    if given.ndim != 1 or np.ma.is_masked(part):
        raise ValueError
    if given.dtype == bool:
        return np.asarray(in_row_order(part, index, what))
    if not given.size:
        return given.astype(int)
    is_index = hasattr(part, "get_indexer")
    if not is_index or index is None or not part.isin(index).all():
        return given
    by_label = np.array(places(tuple(map(str, index)), tuple(map(str, part)), "The data's index", DataError))
    if ABSENT in by_label:
        return given
    could_be_positions = given.dtype.kind in "iu" and given.max() < len(index)
    if could_be_positions and set(by_label) != set(given):
        raise DataError(
            f"{what} holds the index {brief(part.tolist())}, which may be positions or row labels. "
            "Pass A.index.get_indexer(index) if they are labels, or index.to_numpy() if they are positions."
        )
    return by_label


def picked(A: Any, b: Any, w: Any, columns: Columns, rows: Array, is_streamed: bool) -> Data:
    """These rows as data of their own, so that nothing learnt from the others reaches them."""
    if is_streamed:  # picked by weight, which reads nothing yet
        return prepare(Named(A, columns.given), b, np.bincount(rows, minlength=A.shape[0]) * (1.0 if w is None else w))
    part = A.take(rows, axis=0) if isinstance(A, np.ndarray) else A[rows]  # in a worker process, a memory map
    part = np.asarray(part, float) if isinstance(part, np.ndarray) or is_dask(part) else part
    return Data(Design(part, None if w is None else np.asarray(w[rows], float), columns), np.asarray(b[rows], float))
