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
# A cut-off from every 7th score spares partitioning them all. It is set at the rank count / 5 + 8 among those, so about
# 1.4 times too many pass, and too few seldom do. This pays if that rank is under a fifth of the sample (empirical).
SAMPLE_STRIDE = 7
RANK_DIVISOR = 5
RANK_MARGIN = 8
SAMPLE_PER_RANK = 5


class Picked(NamedTuple):
    """Rows, their ids and scores, and other numbers that travel with them (one row of `extras` for each kind)."""

    block: Block
    ids: Array
    scores: Array
    extras: Array

    @staticmethod
    def of(block: Block, rows: Array, scores: Array, *extras: Array) -> Picked:
        return Picked(block.take(rows), block.first + rows, scores[rows], np.reshape(extras, (len(extras), len(rows))))

    def take(self, rows: Array) -> Picked:
        return Picked(self.block.take(rows), self.ids[rows], self.scores[rows], self.extras[:, rows])

    def joined(self, other: Picked, count: int | None = None) -> Picked:
        """The rows of both, or the `count` of them with the lowest scores."""
        both = Picked(
            Block.join([self.block, other.block]),
            np.concatenate([self.ids, other.ids]),
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.extras, other.extras], axis=1),
        )
        return both.take(lowest(both.scores, count or len(both.ids)))


def lowest(scores: Array, count: int) -> Array:
    """The positions of the `count` lowest scores, in their order of position."""
    if count >= len(scores):
        return np.arange(len(scores))
    sample = scores[::SAMPLE_STRIDE]
    rank = count // RANK_DIVISOR + RANK_MARGIN
    if len(sample) > SAMPLE_PER_RANK * rank:
        candidates = np.flatnonzero(scores <= np.partition(sample, rank)[rank])
        if len(candidates) >= count:
            return candidates[np.sort(np.argpartition(scores[candidates], count - 1)[:count])]
    return np.sort(np.argpartition(scores, count - 1)[:count])


def check_affordable(problem: Regression, rows: int) -> None:
    if problem.data.streamed and rows * problem.p > MOST_COLLECTED:
        raise Failure(f"it would have to collect {rows:,} rows, past the limit of {MOST_COLLECTED:,} entries")
