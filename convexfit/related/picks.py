"""Which rows each fit takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.alignment import in_row_order
from ..data.arrays import Named
from ..data.design import Data, Design
from ..data.inputs import prepare
from ..errors import DataError
from ..linalg.matrices import Array
from ..spec.arguments import brief
from ..spec.columns import Columns
from ..spec.labels import ABSENT, in_memory, is_dask, places


@dataclass(frozen=True)
class Picks:
    """Fit i takes `sizes[i]` of the `rows`, from `starts[i]` on."""

    rows: Array
    starts: Array
    sizes: Array

    @staticmethod
    def of(given: Sequence[Any], count: int, index: Any, name_of: Any) -> Picks:
        """From slices, masks or positions among `count` rows. A window is not written out."""
        rows, spans, end = [np.arange(count)], [], count
        for i, part in enumerate(given):
            try:
                if isinstance(part, slice) and part.step is None:
                    spans.append(part.indices(count)[:2])
                    continue
                rows.append(rows[0][part if isinstance(part, slice) else positions(part, index, name_of(i))])
            except DataError:
                raise
            except (TypeError, ValueError, IndexError):
                raise DataError(
                    f"{name_of(i)}: its rows must be a slice, a mask of length {count} or positions below {count}; "
                    f"got {brief(part)}. `rows` needs one of those for each fit."
                ) from None
            spans.append((end, end := end + len(rows[-1])))
        starts, stops = np.array(spans).T
        if (stops <= starts).any():
            i = int(np.argmax(stops <= starts))
            raise DataError(
                f"{name_of(i)}: its rows, {brief(given[i])}, are none of the {count}. Give it at least one."
            )
        return Picks(np.concatenate(rows), starts, stops - starts)

    def __getitem__(self, fits: Any) -> Picks:
        return replace(self, starts=self.starts[fits], sizes=self.sizes[fits])

    def drawn(self) -> Picks:
        return self

    def table(self) -> Array:
        """A row for each fit. Short ones repeat their last."""
        steps = np.arange(self.sizes.max())
        return self.rows[self.starts[:, None] + np.minimum(steps, self.sizes[:, None] - 1)]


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

    def drawn(self) -> Picks:
        groups, count, first = self.groups, len(self.groups.sizes), int(self.numbers.min())
        stream = np.random.Generator(np.random.PCG64(self.seed).advance(first * count))
        draws = stream.random((self.numbers.max() + 1 - first, count))[self.numbers - first]
        chosen = (draws * count).astype(np.intp)
        if count == len(groups.rows):
            return Picks(groups.rows[chosen.ravel()], count * np.arange(len(chosen)), self.sizes)
        sizes = groups.sizes[chosen]
        totals, before = sizes.sum(axis=1), np.cumsum(sizes) - sizes.ravel()
        rows = np.repeat(groups.starts[chosen.ravel()] - before, sizes.ravel()) + np.arange(totals.sum())
        return Picks(groups.rows[rows], np.cumsum(totals) - totals, totals)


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
    part = A[rows]  # in a worker process, a memory map
    part = np.asarray(part, float) if isinstance(part, np.ndarray) or is_dask(part) else part
    return Data(Design(part, None if w is None else np.asarray(w[rows], float), columns), np.asarray(b[rows], float))
