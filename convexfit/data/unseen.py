"""Labels that A's coding knows, but that no row of a fit has: their rows have weight 0, or were not picked.

Nothing in the fit says what such a label does, so predicting it is an error, as for a label that is wholly new.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..errors import DataError
from ..linalg.matrices import Array, dense
from ..spec.labels import is_dask
from ..spec.names import Names, categories_of
from .block import Block
from .design import Data


def unseen_labels(data: Data) -> dict[str, tuple[str, ...]]:
    """By categorical column, for those that have any. Indicators that the user has rescaled show no labels."""
    names: Any = data.columns.given
    if not categories_of(names) or (data.streamed and names.is_raw and data.w is None):
        return {}
    unseen = {}
    for (name, own), counts in zip(names.categories.items(), data.fold(partial(_counts_in, names)), strict=True):
        *rows, rescaled = counts
        if not rescaled and not all(rows):
            unseen[name] = tuple(level for level, count in zip(own.levels, rows, strict=True) if not count)
    return unseen


def refuse_unseen(A: Any, names: Any) -> Any:
    """A, checked to hold no label that the fit with these names has not seen. A Dask array is checked lazily."""
    if not any(own.unseen for own in categories_of(names).values()):
        return A
    if is_dask(A):
        return A.rechunk({1: -1}).map_blocks(partial(refuse_unseen, names=names), dtype=A.dtype)
    for (name, own), counts in zip(names.categories.items(), _counts(names, A), strict=True):
        if held := [label for label in own.unseen if counts[own.levels.index(label)]]:
            raise DataError(
                f"Column {name!r} holds {held[0]!r}, a category that the fit has not seen in any row with a weight "
                "above 0. Leave out the rows that hold it, or fit on some of them too."
            )
    return A


def _counts_in(names: Names, block: Block) -> tuple[Array, ...]:
    return tuple(_counts(names, block.A))


def _counts(names: Names, A: Any) -> Iterator[Array]:
    """For each categorical column: how many rows have each of its levels, and last how many entries are not 0 or 1."""
    places = {name: j for j, name in enumerate(names)}
    for name, own in names.categories.items():
        indicators = A[:, [places[each] for each in own.indicators(name)]]
        is_set = indicators != 0
        counts = dense(is_set.sum(axis=0))
        rescaled = counts.sum() - (indicators == 1).sum()
        if own.baseline is not None:
            counts = np.insert(counts, own.levels.index(own.baseline), np.count_nonzero(is_set.sum(axis=1) == 0))
        yield np.append(counts, rescaled)
