"""Splitting the rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..data.arrays import floats
from ..data.block import is_counted
from ..data.design import Data
from ..data.inputs import with_known_rows
from ..errors import DataError, SpecError, suggestion
from ..linalg.matrices import Array
from ..related.picks import picked, positions
from ..spec.arguments import brief, whole
from .scores import Score, check_targets

# (train, test) rows. None stands for all the other rows, which saves m² of memory in leave-one-out.
Split = tuple[Array | None, Array]
NEEDS_BOTH_CLASSES = "Each training set needs both classes, so give more rows"


class Rows:
    """The user's data, ready to be split. Rows of weight 0 are in no split.

    The splits are stratified if b holds labels, or if they are for the `score` "auc".
    """

    def __init__(self, data: Data, score: Score | None = None) -> None:
        data = with_known_rows(data)
        self.count = data.A.shape[0]
        self.A, self.b = data.A.tocsr() if data.sparse else data.A, data.b
        self.w = None if data.w is None else floats(data.w, "weights")
        if self.w is not None:  # judged among all rows, so that a row counts in every split or in none
            self.w = self.w * is_counted(self.w)
        self.columns, self.streamed, self.index = data.columns, data.streamed, data.index
        self.counted = np.arange(self.count) if self.w is None else np.flatnonzero(self.w)
        self.is_for_auc, self.classes = score == "auc", data.classes
        self.strata: Array | None = None  # for each row, whether it is of the second class
        if self.classes or self.is_for_auc:
            targets = np.asarray(self.b)
            check_targets(score, targets[self.counted])
            self.classes = self.classes or tuple(np.unique(targets[self.counted]).tolist())
            self.strata = targets > (0 if data.classes else self.classes[0])

    def take(self, rows: Array) -> Data:
        return picked(self.A, self.b, self.w, self.columns, rows, self.streamed)

    def without(self, rows: Array) -> Array:
        return np.setdiff1d(self.counted, rows, assume_unique=True)

    def shuffled(self, parts: int, seed: Any, what: str, held_out: int = 1) -> list[Array]:
        """The rows dealt at random into parts of nearly equal size, of which so many are `held_out` at once."""
        if parts > len(self.counted):
            raise DataError(f"{what} is {parts}, but there are only {len(self.counted)} rows. Ask for fewer.")
        order = np.random.default_rng(whole(seed, "seed", 0)).permutation(self.counted)
        if self.strata is None:
            return [np.sort(part) for part in np.array_split(order, parts)]
        self.check_classes(order, held_out + 1, "b", NEEDS_BOTH_CLASSES)
        if self.is_for_auc:
            self.check_classes(order, parts, "b", f"An AUC needs both in each part: lower {what}, or use another score")
        order = order[np.argsort(self.strata[order], kind="stable")]
        return [np.sort(order[start::parts]) for start in range(parts)]

    def check_classes(self, rows: Array, least: int, place: str, advice: str) -> None:
        """Raise unless these rows hold at least so many of each class."""
        if self.strata is None or self.classes is None:
            return
        counts = np.bincount(self.strata[rows], minlength=2)
        if (fewest := int(counts.min())) < least:
            noun = "row" if fewest == 1 else "rows"
            raise DataError(
                f"{place} has {fewest} {noun} of the class {self.classes[counts.argmin()]!r}, "
                f"and needs at least {least}. {advice}."
            )

    def splits(self, folds: Any, seed: Any, what: str = "folds") -> list[Split]:
        """From a number of folds, a splitter or pairs."""
        if isinstance(folds, str):
            raise SpecError(f"folds has no kind {folds!r}. {suggestion(folds, ['loo', 'gcv'])}")
        if not is_splitter(folds):
            return [(None, test) for test in self.shuffled(whole(folds, "folds", 2), seed, "folds")]
        if hasattr(folds, "split"):
            try:
                folds = list(folds.split(self.A, np.asarray(self.b)))
            except (TypeError, ValueError) as error:
                raise SpecError(
                    f"The splitter could not split the rows: {error} "
                    f"If it needs groups, pass {what}=splitter.split(A, b, groups)."
                ) from error
        pairs = [self._pair(pair, number) for number, pair in enumerate(folds)]
        if not any(len(test) for _, test in pairs):
            raise SpecError(f"{what} holds no split with a test row. If it is a generator, it may have been used up.")
        return [(train, test) for train, test in pairs if len(test)]

    def _pair(self, pair: Any, number: int) -> tuple[Array, Array]:
        try:
            train, test = (np.arange(self.count)[positions(part, self.index, f"Split {number}")] for part in pair)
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
        advice = "Use stratified splits, as a number of folds gives"
        self.check_classes(train, 1, f"The training set of split {number}", advice)
        if self.is_for_auc and len(test):
            self.check_classes(test, 1, f"For an AUC, the test set of split {number}", advice)
        return train, test


def is_splitter(folds: Any) -> bool:
    """Or the pairs that one gives."""
    return not isinstance(folds, str) and (isinstance(folds, Iterable) or hasattr(folds, "split"))


def in_time_order(times: Array, folds: int) -> list[Split]:
    """Equal runs of the distinct times, each tested on all before it, as in scikit-learn's TimeSeriesSplit."""
    distinct, ranks = np.unique(times, return_inverse=True)
    if not (size := len(distinct) // (whole(folds, "folds", 2) + 1)):
        raise DataError(f"{folds} folds in time order need {folds + 1} times; got {len(distinct)}. Ask for fewer.")
    starts = range(len(distinct) - folds * size, len(distinct), size)
    return [(np.flatnonzero(ranks < at), np.flatnonzero((at <= ranks) & (ranks < at + size))) for at in starts]


def by_group(groups: Array, folds: int, seed: int) -> list[Split]:
    """Whole groups, the largest first, each to the fold that has fewest rows. `seed` orders those of one size."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < whole(folds, "folds", 2):
        raise DataError(f"{folds} folds need as many groups; got {len(sizes)}. Ask for fewer.")
    order = np.random.default_rng(whole(seed, "seed", 0)).permutation(len(sizes))
    fold_of, filled = np.empty(len(sizes), int), np.zeros(folds, int)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return [(np.flatnonzero(fold_of[codes] != k), np.flatnonzero(fold_of[codes] == k)) for k in range(folds)]
