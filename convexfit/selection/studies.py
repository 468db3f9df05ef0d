"""Compare specs fairly: train on most subsets of the rows, choose λ on one, and score on another."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.design import Data
from ..data.inputs import prepare
from ..display import Grid, Shown, frame
from ..errors import SpecError, naming, suggestion
from ..linalg.matrices import Array
from ..linalg.threads import one_pool
from ..regression import Regression
from ..related.jobs import Settings, each
from ..related.progress import Progress
from ..related.sweeper import Sweeper
from ..spec.arguments import brief, whole
from ..spec.losses import Poisson
from ..spec.model import Spec, checked
from ..spec.sparsity import Sparsity
from ..spec.terms import SumSquares
from .folds import Rows, is_splitter
from .grids import USUAL_SIZE, best, checked_lams, default_lams, extended
from .held_out import existing_points, measured
from .paths import NO_EFFECT, check_lam_matters, has_effect, sparsity_of
from .scores import Score, as_reported, check_targets, checked_score
from .unseen import Unseen

COUNT_DECIMALS = 9  # few enough to make a rate times its rows whole again, and enough for a sum of weights


@one_pool
def train_tune_test(
    specs: Mapping[str, Spec],
    A: Any,
    b: Any,
    *,
    subsets: Any = 10,
    seed: int = 0,
    lams: Any = None,
    score: Any = None,
    weights: Any = None,
    n_jobs: int | None = None,
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> Study:
    """Deal the rows into subsets. For every ordered pair, choose λ on one, test on the other, and train on the rest.

    `subsets` is their number, or a splitter or (train, test) pairs, whose test sets they then are. No choice learns
    from a row that its splits keep from training, so folds in time order stay in order.
    `specs` maps names to specs; one with no penalty serves as a baseline. `lams` is one grid, or grids by name; by
    default each training set makes its own. `score` chooses λ, as in `cross_validate`: by default each
    spec follows its own loss. If any spec takes labels, the subsets are stratified, and all specs see b as −1 and +1.
    """
    if not isinstance(specs, Mapping) or not specs:
        raise SpecError(f'specs must map names to specs, as in {{"lasso": cf.lasso()}}; got {brief(specs)}.')
    settings = Settings.checked("auto", tol, time_limit, n_jobs)
    for spec in specs.values():
        check_lam_matters(checked(spec))
    classifier = next((spec.loss for spec in specs.values() if spec.loss.takes_labels), None)
    if classifier and any(isinstance(spec.loss, Poisson) for spec in specs.values()):
        raise SpecError(f"specs mixes Poisson, for counts, with {classifier!r}, for labels. Give each its own study.")
    # The indicators of a categorical column depend on the intercept.
    intercepts = {spec.intercept for spec in specs.values()}
    data = {each: prepare(A, b, weights, Spec(classifier or SumSquares(), intercept=each)) for each in intercepts}
    grids = lams if isinstance(lams, Mapping) else dict.fromkeys(specs, lams)
    for name in grids:
        if name not in specs:
            raise SpecError(f"lams has a grid for {name!r}, which is not in specs. {suggestion(name, specs)}")
    entries = {name: _Entry.of(spec, data[spec.intercept], grids.get(name), score) for name, spec in specs.items()}
    rows = {each: Rows(data[each], score) for each in intercepts}
    any_rows = next(iter(rows.values()))
    parts, tasks = _tasks(any_rows, subsets, seed)
    targets = np.asarray(any_rows.b)[any_rows.counted]
    check_targets(score, targets)
    fits = len(tasks) * sum(USUAL_SIZE if entry.grid is None else len(entry.grid) for entry in entries.values())
    plan = _Plan(entries, rows, bool((abs(targets) == 1).all()), replace(settings, fits=fits))
    with Progress("Study") as progress:
        results = each(partial(_figures_of, plan), tasks, settings, progress)
    choices = np.array([choice for task in tasks for choice in task.choices])
    order = np.lexsort(choices.T[::-1])
    tables = np.concatenate(results)[order].T  # by figure, spec and choice
    chosen, counts, scores, mse, misclassified, rates, effects = (dict(zip(specs, t, strict=True)) for t in tables)
    lam_matters = {name: bool(each.any()) for name, each in effects.items()}
    nonzeros = {name: each.astype(int) for name, each in counts.items()}
    score_names = {name: str(entry.score) for name, entry in entries.items()}
    label_errors = {"misclassified": misclassified, "error_rates": rates} if plan.labelled else {}
    trained = f"what {len(parts)} splits allow" if is_splitter(subsets) else f"{len(parts) - 2} subsets"
    return Study(
        parts, choices[order], chosen, nonzeros, mse, score_names, scores, lam_matters, trained, **label_errors
    )


class _Entry(NamedTuple):
    """A spec, with its grid if it has no default one."""

    spec: Spec
    grid: Array | None
    score: Score
    sparsity: Sparsity
    unseen: Unseen

    @staticmethod
    def of(spec: Spec, data: Data, lams: Any, score: Any) -> _Entry:
        problem = Regression(spec, data)  # which reports bad data with the user's row numbers
        score = checked_score(score, spec.loss, data)
        grid = None if lams is None else checked_lams(lams, data.columns.count)
        if spec.penalty is None:
            grid = np.zeros(1)
        return _Entry(spec, grid, score, sparsity_of(problem), Unseen.of(problem))


class _Plan(NamedTuple):
    entries: dict[str, _Entry]
    rows: dict[bool, Rows]  # by whether there is an intercept
    labelled: bool
    settings: Settings


class _Task(NamedTuple):
    """Two subsets and the training rows that they share; None for all the others.

    The first of the `choices` tunes on the first of `held`. If there is a second, it is the other way round.
    """

    train: Array | None
    held: tuple[Array, Array]
    choices: list[tuple[int, int]]


def _tasks(rows: Rows, subsets: Any, seed: int) -> tuple[list[Array], list[_Task]]:
    if not is_splitter(subsets):
        parts = rows.shuffled(whole(subsets, "subsets", 3), seed, "subsets", held_out=2)
        pairs = itertools.combinations(range(len(parts)), 2)
        return parts, [_Task(None, (parts[i], parts[j]), [(i, j), (j, i)]) for i, j in pairs]
    splits: list[Any] = rows.splits(subsets, seed, "subsets")
    tasks: list[_Task] = []
    for (i, (first_train, first_test)), (j, (train, test)) in itertools.permutations(enumerate(splits), 2):
        shared, tune = np.intersect1d(first_train, train), np.intersect1d(first_test, train)
        if not (len(shared) and len(tune)):
            continue
        rows.check_classes(shared, 1, f"The training set of splits {i} and {j}", "Use stratified splits")
        is_mutual = np.isin(first_test, train).all() and np.isin(test, first_train).all()
        if i < j or not is_mutual:
            tasks.append(_Task(shared, (tune, test), [(i, j), (j, i)] if is_mutual else [(i, j)]))
    if not tasks:
        raise SpecError(
            f"No two of the {len(splits)} splits in subsets leave rows to train, to tune and to test on. Give more."
        )
    return [test for _, test in splits], tasks


def _figures_of(plan: _Plan, task: _Task) -> Array:
    """The figures of `Study`, by choice, spec and figure."""
    parts = {}
    for intercept, rows in plan.rows.items():
        train = rows.without(np.concatenate(task.held)) if task.train is None else task.train
        parts[intercept] = rows.take(train), [rows.take(part) for part in task.held]
    figures = []
    for name, entry in plan.entries.items():
        with naming(f"For {name!r}, on one of the training sets"):
            figures.append(_tune_and_test(plan, entry, *parts[entry.spec.intercept], len(task.choices)))
    return np.stack(figures, axis=1)


def _tune_and_test(plan: _Plan, entry: _Entry, train: Data, held: list[Data], sides: int) -> Array:
    spec, given, _, sparsity, unseen = entry
    sweeper = Sweeper(Regression(spec, train), plan.settings)
    scores = [entry.score, "mse", "error_rate" if plan.labelled else "mse"]
    known: dict[bytes, list[Array]] = {}
    effects = []  # for each grid, whether λ has any

    def evaluate(side: int, lams: Array) -> Array:
        """For each λ: the score on one side, the non-zeros, and `measure`'s figures on the other side."""
        if lams.tobytes() not in known:
            points = existing_points(sweeper, lams)
            effects.append(has_effect(lams, points.losses, points.penalties))
            counts = [sparsity.count(coef) for coef in points.coefs]
            unseen.fill(points, lams, train)
            first, second = (measured(scores, spec.loss, part, points) for part in held)
            known[lams.tobytes()] = [np.vstack([first[0], counts, second]), np.vstack([second[0], counts, first])]
        return known[lams.tobytes()][side]

    start = default_lams(sweeper) if given is None else given
    figures = []
    for side in range(sides):
        if given is None:
            lams, table = extended(start, partial(evaluate, side))
        else:
            lams, table = start, evaluate(side, start)
        chosen = best(lams, table[0])
        _, count, score, mse, rate, size = table[:, chosen]
        misclassified = round(rate * size, COUNT_DECIMALS)
        figures.append([lams[chosen], count, as_reported(scores[0], score), mse, misclassified, rate, any(effects)])
    return np.array(figures)


@dataclass(frozen=True, repr=False, eq=False)
class Study(Shown):
    """`subsets` holds each subset's rows, and `choices` the (tune, test) pairs of subsets.

    The other fields map a spec's name to one number for each choice: the λ chosen, its non-zero coefficients, and its
    results on the test subset. `scores` are those results by the measure that chose λ, which `score` names.
    `misclassified` and `error_rates` are None unless b holds labels, or only −1 and +1; a prediction of 0 counts as +1.
    `mse` is the mean square of what `Fit.residuals` would hold, and so the Brier score of a logistic fit.
    """

    subsets: list[Array]
    choices: Array
    lams: dict[str, Array]
    nonzeros: dict[str, Array]
    mse: dict[str, Array]
    score: dict[str, str]
    scores: dict[str, Array]
    lam_matters: dict[str, bool]
    _trained_on: str
    misclassified: dict[str, Array] | None = None
    error_rates: dict[str, Array] | None = None

    def _figures(self) -> dict[str, dict[str, Array]]:
        figures = {"mse": self.mse, "misclassified": self.misclassified, "error_rate": self.error_rates}
        if set(self.score.values()) - figures.keys():
            figures["score"] = self.scores
        return {key: each for key, each in figures.items() if each} | {"nonzeros": self.nonzeros, "lam": self.lams}

    def to_frame(self) -> Any:
        """A pandas frame with a row for each spec and choice."""
        tune, test = np.tile(self.choices, (len(self.mse), 1)).T
        columns = {"spec": [name for name in self.mse for _ in self.choices], "tune": tune, "test": test}
        return frame(columns | {key: np.concatenate(list(each.values())) for key, each in self._figures().items()})

    def report(self) -> list[str | Grid]:
        rows = [[key, *map(_with_spread, each.values())] for key, each in self._figures().items() if key != "lam"]
        rows.append(["median lam", *(f"{np.median(values):.4g}" for values in self.lams.values())])
        if "score" in self._figures():
            rows.append(["scored by", *self.score.values()])
        count = len(self.choices)
        ways = f", in all {count} ways. Mean ± standard deviation over them" if count > 1 else ""
        return [
            f"Trained on {self._trained_on}, tuned on 1 and tested on 1{ways}:",
            Grid(rows, ["", *map(str, self.mse)]),
            *(f"For {name}, {NO_EFFECT}" for name, matters in self.lam_matters.items() if not matters),
        ]


def _with_spread(values: Array) -> str:
    return f"{values.mean():.4g} ± {values.std(ddof=1):.2g}" if len(values) > 1 else f"{values[0]:.4g}"
