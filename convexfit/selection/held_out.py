"""Scores on rows that a fit has not seen: by a fit to each training set, or by formula where there is one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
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
from .folds import Rows, Split
from .leverage import by_formula, generalised
from .paths import without_lam
from .scores import OwnScore, Score, measure, with_standard_error
from .unseen import Unseen


def evaluator(
    sweeper: Sweeper, folds: Any, score: Score, seed: int, progress: Progress
) -> tuple[Callable[[Array], Array], str]:
    """A function from λ to the scores and their standard errors, and the method's name."""
    spec = sweeper.problem.spec
    if not isinstance(folds, str) or folds not in ("loo", "gcv"):
        splits = Rows(sweeper.problem.data, score).splits(folds, seed)
        method = f"{len(splits)}-fold cross-validation" if len(splits) > 1 else "One hold-out set"
        return partial(_over_splits, sweeper, splits, score, progress), method

    if score == "auc":
        raise SpecError(f"An AUC ranks the rows of a fold, and folds={folds!r} holds out one. Give a number of folds.")
    if spec.penalty is None:  # at λ = 0 it is a ridge, which has formulas
        as_ridge = Sweeper(Regression(replace(spec, penalty=SumSquares()), sweeper.problem.data), sweeper.settings)
        sweeper = as_ridge if as_ridge.spectrum else sweeper
    if folds == "loo":
        return partial(_leave_one_out, sweeper, score, progress), "Leave-one-out cross-validation"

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


def _over_splits(sweeper: Sweeper, splits: list[Split], score: Score, progress: Progress, lams: Array) -> Array:
    means, sizes = _refitted(sweeper, splits, score, progress, lams)
    weights = None if score == "auc" else sizes
    with np.errstate(invalid="ignore", over="ignore"):  # a held-out rate may overflow
        mean = np.average(means, axis=0, weights=weights)
        variance = np.average((means - mean) ** 2, axis=0, weights=weights)
        return with_standard_error(mean, variance, len(means))


def _refitted(sweeper: Sweeper, splits: list[Split], score: Score, progress: Progress, lams: Array) -> Array:
    """The test rows' mean scores and their total weights, each with a row per split and a column per λ."""
    problem, settings = sweeper.problem, replace(sweeper.settings, fits=len(splits) * len(lams))
    task = partial(_on_split, problem.spec, settings, Rows(problem.data), Unseen.of(problem), score, lams)
    return np.stack(each(task, splits, settings, progress), 1)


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


def _leave_one_out(sweeper: Sweeper, score: Score, progress: Progress, lams: Array) -> Array:
    """By formula, but for the rows on which that is unreliable."""
    # Standardising anew without each row changes the penalty, which the formula does not allow for.
    needs_refits = sweeper.settings.solver != "auto" or sweeper.problem.spec.standardize
    if needs_refits or isinstance(score, OwnScore) or not sweeper.spectrum:
        return _over_splits(sweeper, _single_rows(sweeper), score, progress, lams)
    sums = by_formula(sweeper, score, True, lams)
    if sums.skipped.any():
        values, weights = _refitted(sweeper, _single_rows(sweeper, sums.skipped), score, progress, lams)
        first, second = ((weights * values**power).sum(axis=0) for power in (1, 2))
        sums = sums._replace(first=sums.first + first, second=sums.second + second)
    return sums.summary(sweeper.spectrum.rows)


def _single_rows(sweeper: Sweeper, chosen: Array | slice = slice(None)) -> list[Split]:
    """A split for each of the rows that count, or for those chosen among them."""
    rows = Rows(sweeper.problem.data)
    rows.check_classes(rows.counted, 2, "b", "Each training set needs both classes, so give more rows")
    return [(None, row) for row in rows.counted[chosen, None]]
