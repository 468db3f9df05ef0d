"""Splitting the rows, and working on the splits in parallel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from ..data.alignment import in_row_order
from ..data.arrays import Named, floats
from ..data.block import is_counted
from ..data.design import Data, Design
from ..data.inputs import prepare
from ..errors import DataError, SpecError, suggestion
from ..linalg.matrices import Array
from ..linalg.threads import one_pool
from ..spec.arguments import brief, whole
from ..spec.labels import ABSENT, in_memory, places
from .progress import Progress

T = TypeVar("T")
# (train, test) rows. None stands for all the other rows, which saves m² of memory in leave-one-out.
Split = tuple[Array | None, Array]


class Rows:
    """The user's data, ready to be split. Rows of weight 0 are in no split."""

    def __init__(self, data: Data) -> None:
        self.count = data.A.shape[0]
        if np.isnan(self.count):
            raise DataError("Splitting needs the number of rows, but A's is unknown. Call A.compute_chunk_sizes().")
        self.A, self.b = data.A.tocsr() if data.sparse else data.A, data.b
        self.w = None if data.w is None else floats(data.w, "weights")
        if self.w is not None:  # judged among all rows, so that a row counts in every split or in none
            self.w = self.w * is_counted(self.w)
        self.columns, self.streamed, self.index = data.columns, data.streamed, data.index
        self.counted = np.arange(self.count) if self.w is None else np.flatnonzero(self.w)

    def take(self, rows: Array) -> Data:
        """These rows as data of their own, so that nothing learnt from the others reaches them."""
        if self.streamed:  # picked by weight, which reads nothing yet
            w = np.bincount(rows, minlength=self.count) * (1.0 if self.w is None else self.w)
            return prepare(Named(self.A, self.columns.given), self.b, w)
        A = self.A[rows]  # in a worker process, a memory map
        A = np.asarray(A) if isinstance(A, np.ndarray) else A
        weights = None if self.w is None else np.asarray(self.w[rows])
        return Data(Design(A, weights, self.columns), np.asarray(self.b[rows]))

    def without(self, rows: Array) -> Array:
        return np.setdiff1d(self.counted, rows, assume_unique=True)

    def shuffled(self, parts: int, seed: Any, what: str) -> list[Array]:
        """The rows dealt at random into parts of nearly equal size."""
        if parts > len(self.counted):
            raise DataError(f"{what} is {parts}, but there are only {len(self.counted)} rows. Ask for fewer.")
        order = np.random.default_rng(whole(seed, "seed", 0)).permutation(self.counted)
        return [np.sort(part) for part in np.array_split(order, parts)]

    def splits(self, folds: Any, seed: Any) -> list[Split]:
        """From a number of folds, a splitter or pairs."""
        if isinstance(folds, str):
            raise SpecError(f"folds has no kind {folds!r}. {suggestion(folds, ['loo', 'gcv'])}")
        if not isinstance(folds, Iterable) and not hasattr(folds, "split"):
            return [(None, test) for test in self.shuffled(whole(folds, "folds", 2), seed, "folds")]
        if hasattr(folds, "split"):
            try:
                folds = list(folds.split(self.A, np.asarray(self.b)))
            except (TypeError, ValueError) as error:
                raise SpecError(
                    f"The splitter could not split the rows: {error} "
                    "If it needs groups, pass folds=splitter.split(A, b, groups)."
                ) from error
        pairs = [self._pair(pair, number) for number, pair in enumerate(folds)]
        if not any(len(test) for _, test in pairs):
            raise SpecError("folds holds no split with a test row. If it is a generator, it may have been used up.")
        return [(train, test) for train, test in pairs if len(test)]

    def _pair(self, pair: Any, number: int) -> tuple[Array, Array]:
        try:
            train, test = (np.arange(self.count)[self._positions(part, f"Split {number}")] for part in pair)
        except DataError:
            raise
        except (TypeError, ValueError, IndexError):
            raise SpecError(
                f"Each split must be a (train, test) pair of row positions below {self.count}; "
                f"split {number} is {brief(pair)}."
            ) from None
        if len(shared := np.intersect1d(train, test)):
            raise SpecError(f"Split {number} has row {shared[0]} in both train and test. Keep each row on one side.")
        if self.w is not None:
            train, test = train[self.w[train] > 0], test[self.w[test] > 0]
        if not len(train):
            raise DataError(f"Split {number} has no training row with a weight above 0. Give it at least one.")
        return train, test

    def _positions(self, part: Any, what: str) -> Array:
        """One side of a split as positions or as a mask in the rows' order."""
        part = in_memory(part)
        positions = np.asarray(part)
        if positions.ndim != 1 or np.ma.is_masked(part):
            raise ValueError
        if positions.dtype == bool:
            return np.asarray(in_row_order(part, self.index, what))
        if not positions.size:
            return positions.astype(int)
        is_index = hasattr(part, "get_indexer")
        if not is_index or self.index is None or not part.isin(self.index).all():
            return positions
        by_label = np.array(places(tuple(map(str, self.index)), tuple(map(str, part)), "The data's index", DataError))
        if ABSENT in by_label:
            return positions
        could_be_positions = positions.dtype.kind in "iu" and positions.max() < self.count
        if could_be_positions and set(by_label) != set(positions):
            raise DataError(
                f"{what} holds the index {brief(part.tolist())}, which may be positions or row labels. "
                "Pass A.index.get_indexer(index) if they are labels, or index.to_numpy() if they are positions."
            )
        return by_label


def checked_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or not n_jobs):
        raise SpecError(f"n_jobs must be a number of processes, or −1 for one per core; got {brief(n_jobs)}.")
    return None if n_jobs is None else int(n_jobs)


def each(task: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None, progress: Progress) -> list[T]:
    """The task's result for each item, in order. joblib gives each worker its share of the BLAS threads."""
    from joblib import Parallel, delayed

    progress.expect(len(items))
    results = []
    for result in Parallel(n_jobs, return_as="generator")(delayed(_run)(task, item) for item in items):
        results.append(result)
        progress.advance()
    return results


@one_pool
def _run(task: Callable[[Any], T], item: Any) -> T:
    return task(item)
