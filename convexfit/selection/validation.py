"""Cross-validation: score each λ on rows that its fit has not seen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.block import Block, is_counted
from ..data.inputs import prepare
from ..display import Grid, Shown, frame
from ..errors import DataError, NoOptimumError, SpecError, listing, naming
from ..fit import Fit
from ..linalg.matrices import Array
from ..linalg.threads import one_pool
from ..regression import Regression
from ..related.jobs import Settings, each
from ..related.points import Points
from ..related.progress import Progress
from ..related.spectrum import LARGEST_DECOMPOSITION, Spectrum
from ..related.sweeper import Sweeper
from ..spec.model import Spec, checked
from ..spec.sparsity import NONZEROS, Sparsity
from ..spec.term import Term
from ..spec.terms import SumSquares
from .folds import Rows, Split
from .grids import best, checked_lams, default_lams, extended, largest_within
from .interpolation import Interpolation, is_signal
from .paths import NO_EFFECT, check_lam_matters, has_effect, penalised, spaced, without_lam
from .scores import OwnScore, Score, as_reported, check_labels, checked_score, measure, row_scores

LABEL_DECIMALS = 6  # enough to refuse what is no label, and few enough to undo the rounding of a shift


@one_pool
def cross_validate(
    spec: Spec,
    A: Any,
    b: Any,
    *,
    lams: Any = None,
    folds: Any = 10,
    score: Any = None,
    seed: int = 0,
    weights: Any = None,
    n_jobs: int | None = None,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> CrossValidation:
    """Choose the spec's λ by its score on held-out rows, and refit on all rows.

    `folds` is a number of shuffled folds, "loo" (leave one out), "gcv" (generalised cross-validation), a scikit-learn
    splitter, or (train, test) pairs of row positions. `score` is "mse", "mae", "error_rate", "auc", the spec's own
    "loss", or a function (b, predicted) that gives a fold's error. By default it follows the loss: "mse" for squares,
    and else "loss". For labels, folds are stratified. A spec without a penalty is scored once, as a baseline.
    A signal's held-out points are interpolated between their neighbours, unless its penalty is all squares.
    Each fold is centred and scaled on its own training rows, and `n_jobs` of them run at once.
    """
    settings = Settings.checked(solver, tol, time_limit, n_jobs)
    check_lam_matters(checked(spec))
    if spec.penalty is None and lams is None:
        lams = [0.0]
    else:
        penalised(spec)
    problem = Regression(spec, prepare(A, b, weights, spec))
    score = checked_score(score, spec.loss, problem.data.classes)
    if problem.survey.rows < 2:
        raise DataError("Cross-validation needs at least 2 rows; got 1 sample. Give more rows.")
    if score == "error_rate" and not problem.data.streamed:
        check_labels(problem.data.block.b)
    sweeper = Sweeper(problem, settings)
    with Progress("Cross-validation") as progress:
        evaluate, method = _evaluator(sweeper, folds, score, seed, progress)
        if lams is None:
            grid, table = extended(default_lams(sweeper), evaluate, lambda table: table[0])
        else:
            table = evaluate(grid := checked_lams(lams, problem.n))
        scores, errors = table
        if not np.isfinite(scores).any():
            reason = "a held-out rate overflows" if problem.is_likelihood else "the fit passes through every row"
            reason = f"{score} is infinite" if isinstance(score, OwnScore) else reason
            raise DataError(f"{method} has no score at these λ: {reason}. Give larger `lams`.")
        lowest = best(grid, scores)
        lam, lam_1se = grid[lowest], grid[largest_within(grid, scores, scores[lowest] + errors[lowest])]
        fit = sweeper.fit(lam)
        return CrossValidation(
            lams=grid,
            scores=as_reported(score, scores),
            standard_errors=errors,
            score=str(score),
            folds=method,
            lam=float(lam),
            lam_1se=float(lam_1se),
            fit=fit,
            fit_1se=fit if lam_1se == lam else sweeper.fit(lam_1se),
            lam_matters=_lam_matters(sweeper, grid, scores),
            _sparsity=Sparsity.of(spec, problem.data.columns, is_signal(problem.data)),
        )


def _lam_matters(sweeper: Sweeper, lams: Array, scores: Array) -> bool:
    """By the fits at the two ends. Without constraints, scores that differ already show it."""
    if not np.ptp(lams) or (not sweeper.problem.constraints and np.ptp(scores) != 0):
        return True
    ends = existing_points(sweeper, outer := np.array([lams.max(), lams.min()]))
    return has_effect(outer, ends.losses, ends.penalties)


def _evaluator(
    sweeper: Sweeper, folds: Any, score: Score, seed: int, progress: Progress
) -> tuple[Callable[[Array], Array], str]:
    """A function from λ to the scores and their standard errors, and the method's name."""
    spec, kind = sweeper.problem.spec, folds if isinstance(folds, str) else None
    if spec.penalty is None and kind in ("loo", "gcv"):  # at λ = 0 it is a ridge, which has formulas
        as_ridge = Sweeper(Regression(replace(spec, penalty=SumSquares()), sweeper.problem.data), sweeper.settings)
        sweeper = as_ridge if as_ridge.spectrum else sweeper
    if score == "auc" and kind in ("loo", "gcv"):
        raise SpecError(f"An AUC ranks the rows of a fold, and folds={kind!r} holds out one. Give a number of folds.")
    if kind == "gcv":
        if isinstance(score, OwnScore):
            raise SpecError('folds="gcv" holds out no rows for a function to score. Use "loo" or a number of folds.')
        if not sweeper.spectrum:
            raise SpecError(
                f'folds="gcv" is for ridge and Tikhonov fits with no constraints and up to {LARGEST_DECOMPOSITION:,} '
                f"columns; got {without_lam(spec)}, on {sweeper.problem.n:,} columns. Give a number of folds."
            )
        return partial(_generalised, sweeper, score), "Generalised cross-validation"

    if kind == "loo":
        return partial(_leave_one_out, sweeper, score, progress), "Leave-one-out cross-validation"
    splits = Rows(sweeper.problem.data, score).splits(folds, seed)
    method = f"{len(splits)}-fold cross-validation" if len(splits) > 1 else "One hold-out set"
    return partial(_over_splits, sweeper, splits, score, progress), method


def _over_splits(sweeper: Sweeper, splits: list[Split], score: Score, progress: Progress, lams: Array) -> Array:
    means, sizes = _refitted(sweeper, splits, score, progress, lams)
    weights = None if score == "auc" else sizes
    with np.errstate(invalid="ignore", over="ignore"):  # a held-out rate may overflow
        mean = np.average(means, axis=0, weights=weights)
        return _summary(mean, np.average((means - mean) ** 2, axis=0, weights=weights), len(means))


def _refitted(sweeper: Sweeper, splits: list[Split], score: Score, progress: Progress, lams: Array) -> Array:
    """The test rows' mean scores and their total weights, each with a row per split and a column per λ."""
    settings = replace(sweeper.settings, fits=len(splits) * len(lams))
    problem = sweeper.problem
    task = partial(_held_out, problem.spec, settings, Rows(problem.data), Interpolation.of(problem), score, lams)
    return np.stack(each(task, splits, settings, progress), 1)


def _held_out(
    spec: Spec, settings: Settings, rows: Rows, between: Interpolation | None, score: Score, lams: Array, split: Split
) -> Array:
    train, test = split
    problem = Regression(spec, rows.take(rows.without(test) if train is None else train))
    try:
        points = existing_points(Sweeper(problem, settings), lams)
    except NoOptimumError:
        with naming(f"With the rows {listing(test, 3)} held out"):
            raise
    if between:
        between.fill(points.coefs, problem.data)
    table = measure([score], spec.loss, rows.take(test), points.coefs, points.intercepts)
    table[0, points.left] = np.nan
    return table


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


def _summary(mean: Array, variance: Array, count: int) -> Array:
    return np.array([mean, np.sqrt(np.maximum(variance, 0) / max(count - 1, 1))])


def _leave_one_out(sweeper: Sweeper, score: Score, progress: Progress, lams: Array) -> Array:
    """A held-out residual is the fitted one over 1 − the row's leverage. Rows for which that fails are refitted."""
    spec = sweeper.problem.spec
    # Standardising anew without each row changes the penalty, which the formula does not allow for.
    if sweeper.settings.solver != "auto" or spec.standardize or isinstance(score, OwnScore) or not sweeper.spectrum:
        return _over_splits(sweeper, _single_rows(sweeper), score, progress, lams)
    sums = _by_formula(sweeper, score, True, lams)
    first, second = sums.first, sums.second
    if sums.skipped.any():
        values, weights = _refitted(sweeper, _single_rows(sweeper, sums.skipped), score, progress, lams)
        first = first + (weights * values).sum(axis=0)
        second = second + (weights * values**2).sum(axis=0)
    mean = first / sums.weight
    return _summary(mean, second / sums.weight - mean**2, sweeper.spectrum.rows)


def _single_rows(sweeper: Sweeper, chosen: Array | slice = slice(None)) -> list[Split]:
    """A split for each of the rows that count, or for those chosen among them."""
    rows = Rows(sweeper.problem.data)
    rows.check_classes(rows.counted, 2, "b", "Each training set needs both classes, so give more rows")
    counted = rows.counted if rows.w is None else np.flatnonzero(is_counted(rows.w))
    return [(None, row) for row in counted[chosen, None]]


def _generalised(sweeper: Sweeper, score: str, lams: Array) -> Array:
    """Leave-one-out with the mean leverage in place of each row's. The score is infinite where that is 1."""
    spectrum: Any = sweeper.spectrum
    sums = _by_formula(sweeper, score, False, lams)
    mean = sums.first / sums.weight
    with np.errstate(all="ignore"):
        table = _summary(mean, sums.second / sums.weight - mean**2, spectrum.rows)
    table[:, ~np.isfinite(table).all(axis=0) | (lams < spectrum.least_lam)] = np.inf
    return table


class _Sums(NamedTuple):
    """For each λ, the weighted sums of the rows' scores and of their squares, without the rows marked as skipped."""

    first: Array
    second: Array
    weight: float  # of all rows
    skipped: Array

    def merged(self, later: _Sums) -> _Sums:
        skipped = np.concatenate([self.skipped, later.skipped])
        return _Sums(self.first + later.first, self.second + later.second, self.weight + later.weight, skipped)


def _by_formula(sweeper: Sweeper, score: str, leave_out: bool, lams: Array) -> _Sums:
    spectrum: Any = sweeper.spectrum
    origin = sweeper.shift.origin if sweeper.shift and score == "error_rate" else None
    sums = partial(_sums, spectrum, sweeper.problem.spec.loss, score, leave_out, lams, origin)
    with np.errstate(all="ignore"):
        return spectrum.data.fold(sums, _Sums.merged)


def _sums(
    spectrum: Spectrum, loss: Term, score: str, leave_out: bool, lams: Array, origin: Array | None, block: Block
) -> _Sums:
    """With an `origin`, the block's targets are labels less A @ origin."""
    first, second = np.zeros((2, len(lams)))
    skipped = []
    inflation = spectrum.rows / spectrum.freedom_left(lams)
    for part, residuals, unreliable in spectrum.residuals(lams, leave_out, block):
        if not leave_out:
            residuals *= inflation
        b = part.b if origin is None else np.round(part.b + part.A @ origin, LABEL_DECIMALS)
        values = row_scores(score, loss, b, residuals)
        values[unreliable] = 0
        skipped.append(unreliable)
        first += part.weights @ values
        second += part.weights @ (values * values)
    if not leave_out:
        first[np.isinf(inflation)] = np.inf  # an error rate would count a NaN as a vote
    return _Sums(first, second, block.weights.sum(), np.concatenate(skipped))


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Shown):
    """`scores` are means over the held-out rows, one for each of `lams`, with their `standard_errors` across folds.

    `lam` has the best score, which is the lowest but for "auc", and `fit` is its fit on all rows. `lam_1se` is the
    largest λ whose score is within one standard error of the best, with `fit_1se`. Ties go to the larger λ. A score
    is NaN where a fold has no optimum. `lam_matters` is false if every λ gives the same loss and penalty.
    """

    lams: Array
    scores: Array
    standard_errors: Array
    score: str
    folds: str
    lam: float
    lam_1se: float
    fit: Fit
    fit_1se: Fit
    lam_matters: bool
    _sparsity: Sparsity

    def predict(self, A: Any, kind: str = "link") -> Any:
        """The predictions of `fit`."""
        return self.fit.predict(A, kind)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each λ."""
        return frame({"lam": self.lams, "score": self.scores, "standard_error": self.standard_errors})

    def plot(self, ax: Any = None) -> Any:
        """Draw the score against λ with its error band, and return the Axes."""
        from ..plots import cv_curve

        return cv_curve(self, ax=ax)

    def report(self) -> list[str | Grid]:
        if self.fit.spec.penalty is None:
            table = Grid([(float(self.scores[0]), float(self.standard_errors[0]))], [self.score, "standard error"])
            return [str(self.fit.spec), f"{self.folds}, with no λ to choose.", table]
        lowest, cautious = (int((self.lams == lam).argmax()) for lam in (self.lam, self.lam_1se))
        marks = {cautious: "lam_1se", lowest: "lam, lam_1se" if lowest == cautious else "lam"}
        rows = [
            (float(self.lams[i]), float(self.scores[i]), float(self.standard_errors[i]), marks.get(i, ""))
            for i in spaced(self.lams, marks)
        ]
        count, noun = self._sparsity.count(self.fit.coef), self._sparsity.noun
        used = f"uses {count} of {len(self.fit.coef)} columns" if noun == NONZEROS.noun else f"has {count:,} {noun}"
        return [
            without_lam(self.fit.spec),
            f"{self.folds} chose lam = {self.lam:.6g} among {len(self.lams)}. The refit {used}.",
            Grid(rows, ["lam", self.score, "standard error", ""]),
            *["At lam = 0 a fold has no optimum, so there is no score."] * bool(np.isnan(self.scores).any()),
            *[NO_EFFECT] * (not self.lam_matters),
        ]
