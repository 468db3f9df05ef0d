"""Scores on rows that a fit has not seen: by a fit to each training set, or by formula where there is one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..data.design import Data
from ..errors import NoOptimumError, SpecError, listing, naming
from ..linalg.matrices import Array
from ..regression import Regression
from ..related.jobs import Settings, each
from ..related.points import Points
from ..related.progress import Progress
from ..related.spectrum import LARGEST_DECOMPOSITION
from ..related.sweeper import Sweeper
from ..spec.model import Spec
from ..spec.term import Term
from ..spec.terms import SumSquares
from .folds import NEEDS_BOTH_CLASSES, Rows, Split
from .leverage import by_formula, generalised
from .own_score import OwnScore
from .paths import without_lam
from .scores import Score, measure, with_standard_error
from .unseen import Unseen


def evaluator(
    sweeper: Sweeper, folds: Any, score: Score, seed: int, progress: Progress
) -> tuple[Callable[[Array], Array], str]:
    """A function from λ to the scores and their standard errors, and the method's name."""
    spec = sweeper.problem.spec
    if not isinstance(folds, str) or folds not in ("loo", "gcv"):
        splits = Rows(sweeper.problem.data, score).splits(folds, seed)
        method = f"{len(splits)}-fold cross-validation" if len(splits) > 1 else "One hold-out set"
        return partial(_Refits(sweeper, score, progress).over_splits, splits), method

    if score == "auc":
        raise SpecError(f"An AUC ranks the rows of a fold, and folds={folds!r} holds out one. Give a number of folds.")
    if spec.penalty is None:  # at λ = 0 it is a ridge, which has formulas
        as_ridge = Sweeper(Regression(replace(spec, penalty=SumSquares()), sweeper.problem.data), sweeper.settings)
        sweeper = as_ridge if as_ridge.spectrum else sweeper
    if folds == "loo":
        return _Refits(sweeper, score, progress).leave_one_out, "Leave-one-out cross-validation"

    if isinstance(score, OwnScore):
        raise SpecError('folds="gcv" holds out no rows for a function to score. Use "loo" or a number of folds.')
    if not sweeper.spectrum:
        raise SpecError(
            f'folds="gcv" is for ridge and Tikhonov fits with no constraints and up to {LARGEST_DECOMPOSITION:,} '
            f"columns; got {without_lam(spec)}, on {sweeper.problem.n:,} columns. Give a number of folds."
        )
    return partial(generalised, sweeper, score), "Generalised cross-validation"


def existing_points(sweeper: Sweeper, lams: Array) -> Points:
    """The fits at `lams`, with λ = 0 left unsolved if it alone has no optimum. All λ > 0 have one, or none has."""
    try:
        return sweeper.points(lams)
    except NoOptimumError:
        if lams.all() or not lams.any():
            raise
    points = Points.unsolved(len(lams), sweeper.problem.n)
    points.put(lams > 0, sweeper.points(lams[lams > 0]))
    return points


def measured(scores: Sequence[Score], loss: Term, test: Data, points: Points) -> Array:
    """`measure`'s table, with a first score of NaN for a point that has no optimum."""
    table = measure(scores, loss, test, points.coefs, points.intercepts)
    table[0, points.left] = np.nan
    return table


@dataclass(frozen=True)
class _Refits:
    """Each method gives the scores at `lams` and their standard errors, from a fit to each training set."""

    sweeper: Sweeper
    score: Score
    progress: Progress

    def over_splits(self, splits: list[Split], lams: Array) -> Array:
        means, sizes = self._by_split(splits, lams)
        weights = None if self.score == "auc" else sizes
        with np.errstate(invalid="ignore", over="ignore"):  # a held-out rate may overflow
            mean = np.average(means, axis=0, weights=weights)
            variance = np.average((means - mean) ** 2, axis=0, weights=weights)
            return with_standard_error(mean, variance, len(means))

    def leave_one_out(self, lams: Array) -> Array:
        """By formula where there is one, but for the rows on which that is unreliable."""
        sweeper = self.sweeper
        # Standardising anew without each row changes the penalty, which the formula does not allow for.
        needs_refits = sweeper.settings.solver != "auto" or sweeper.problem.spec.standardize
        if needs_refits or isinstance(self.score, OwnScore) or not sweeper.spectrum:
            return self.over_splits(self._single_rows(slice(None)), lams)
        sums = by_formula(sweeper, self.score, True, lams)
        if sums.skipped.any():
            values, weights = self._by_split(self._single_rows(sums.skipped), lams)
            first, second = (weights * values).sum(axis=0), (weights * values**2).sum(axis=0)
            sums = sums._replace(first=sums.first + first, second=sums.second + second)
        return sums.summary(sweeper.spectrum.rows)

    def _single_rows(self, chosen: Array | slice) -> list[Split]:
        """A split for each of those chosen among the rows that count."""
        rows = Rows(self.sweeper.problem.data)
        rows.check_classes(rows.counted, 2, "b", NEEDS_BOTH_CLASSES)
        return [(None, row) for row in rows.counted[chosen, None]]

    def _by_split(self, splits: list[Split], lams: Array) -> Array:
        """The test rows' mean scores and their total weights, each with a row per split and a column per λ."""
        problem, settings = self.sweeper.problem, replace(self.sweeper.settings, fits=len(splits) * len(lams))
        task = partial(_on_split, problem.spec, settings, Rows(problem.data), Unseen.of(problem), self.score, lams)
        return np.stack(each(task, splits, settings, self.progress), 1)


def _on_split(
    spec: Spec, settings: Settings, rows: Rows, unseen: Unseen, score: Score, lams: Array, split: Split
) -> Array:
    train, test = split
    problem = Regression(spec, rows.take(rows.without(test) if train is None else train))
    try:
        points = existing_points(Sweeper(problem, settings), lams)
    except NoOptimumError:
        with naming(f"With the rows {listing(test, 3)} held out"):
            raise
    unseen.fill(points, lams, problem.data)
    return measured([score], spec.loss, rows.take(test), points)
