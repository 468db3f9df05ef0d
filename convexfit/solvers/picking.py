"""Pick the rows with the lowest scores, block by block."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..data.block import Block
from ..linalg.matrices import Array
from ..regression import Regression
from .base import Failure

# The most entries of a Dask array or memory map that are ever brought together.
MOST_COLLECTED = 20_000_000


class Picked(NamedTuple):
    """Rows, their ids and scores, and other numbers that travel with them (one row of `extras` for each kind)."""

    block: Block
    ids: Array
    scores: Array
    extras: Array

    @staticmethod
    def of(block: Block, rows: Array, scores: Array, *extras: Array) -> Picked:
        return Picked(block.take(rows), block.first + rows, scores[rows], np.reshape(extras, (len(extras), len(rows))))

    def joined(self, other: Picked, count: int | None = None) -> Picked:
        """The rows of both, or the `count` best of them."""
        block = Block.join([self.block, other.block])
        ids, scores, extras = (np.concatenate(pair, axis=-1) for pair in zip(self[1:], other[1:], strict=True))
        rows = lowest(scores, count or len(ids))
        return Picked(block.take(rows), ids[rows], scores[rows], extras[:, rows])


def lowest(scores: Array, count: int) -> Array:
    """The positions of the `count` lowest scores, in their order of position."""
    if count >= len(scores):
        return np.arange(len(scores))
    among, sample, rank = np.arange(0), scores[::7], count // 5 + 8
    if len(sample) > 5 * rank:  # a cut from the sample spares sorting the rest
        among = np.flatnonzero(scores <= np.partition(sample, rank)[rank])
    if len(among) < count:
        return np.sort(np.argpartition(scores, count - 1)[:count])
    return among[np.sort(np.argpartition(scores[among], count - 1)[:count])]


def check_affordable(problem: Regression, rows: int) -> None:
    if problem.data.streamed and rows * problem.p > MOST_COLLECTED:
        raise Failure(f"it would have to collect {rows:,} rows, past the limit of {MOST_COLLECTED:,} entries")
