"""Cross-validation: score each λ on rows that its fit has not seen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.inputs import prepare
from ..display import Grid, Shown, frame
from ..errors import DataError
from ..fit import Fit
from ..linalg.matrices import Array
from ..linalg.threads import one_pool
from ..regression import Regression
from ..related.jobs import Settings
from ..related.progress import Progress
from ..related.sweeper import Sweeper
from ..spec.model import Spec, checked
from ..spec.sparsity import NONZEROS, Sparsity
from .grids import best, checked_lams, default_lams, extended, largest_within
from .held_out import evaluator, existing_points
from .own_score import OwnScore
from .paths import NO_EFFECT, check_lam_matters, has_effect, penalised, spaced, sparsity_of, without_lam
from .scores import as_reported, check_labels, checked_score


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
    score = checked_score(score, spec.loss, problem.data)
    if problem.survey.rows < 2:
        raise DataError("Cross-validation needs at least 2 rows; got 1 sample. Give more rows.")
    if score == "error_rate" and not problem.data.streamed:
        check_labels(problem.data.block.b)
    sweeper = Sweeper(problem, settings)
    with Progress("Cross-validation") as progress:
        evaluate, method = evaluator(sweeper, folds, score, seed, progress)
        if lams is None:
            grid, table = extended(default_lams(sweeper), evaluate)
        else:
            grid = checked_lams(lams, problem.n)
            table = evaluate(grid)
        scores, errors = table
        if not np.isfinite(scores).any():
            reason = "a held-out rate overflows" if problem.is_likelihood else "the fit passes through every row"
            reason = f"{score} is infinite" if isinstance(score, OwnScore) else reason
            raise DataError(f"{method} has no score at these λ: {reason}. Give larger `lams`.")
        lowest = best(grid, scores)
        limit = scores[lowest] + np.nan_to_num(errors[lowest])
        lam, lam_1se = grid[lowest], grid[largest_within(grid, scores, limit)]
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
            _sparsity=sparsity_of(problem),
        )


def _lam_matters(sweeper: Sweeper, lams: Array, scores: Array) -> bool:
    """By the fits at the two ends. Without constraints, scores that differ already show it."""
    if not np.ptp(lams) or (not sweeper.problem.constraints and np.ptp(scores) != 0):
        return True
    ends = existing_points(sweeper, outer := np.array([lams.max(), lams.min()]))
    return has_effect(outer, ends.losses, ends.penalties)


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
        parts: list[str | Grid] = [
            without_lam(self.fit.spec),
            f"{self.folds} chose lam = {self.lam:.6g} among {len(self.lams)}. The refit {used}.",
            Grid(rows, ["lam", self.score, "standard error", ""]),
        ]
        if np.isnan(self.scores).any():
            parts.append("At lam = 0 a fold has no optimum, so there is no score.")
        return parts if self.lam_matters else [*parts, NO_EFFECT]
