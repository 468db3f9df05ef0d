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
from .folds import Rows
from .grids import USUAL_SIZE, best, checked_lams, default_lams, extended
from .interpolation import Interpolation, is_signal
from .paths import check_lam_matters
from .scores import as_reported, check_targets, checked_score, measure
from .validation import existing_points


@one_pool
def train_tune_test(
    specs: Mapping[str, Spec],
    A: Any,
    b: Any,
    *,
    subsets: int = 10,
    seed: int = 0,
    lams: Any = None,
    score: str | None = None,
    weights: Any = None,
    n_jobs: int | None = None,
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> Study:
    """Deal the rows into subsets. For every ordered pair, choose λ on one, test on the other, and train on the rest.

    `specs` maps names to specs; one with no penalty serves as a baseline. `lams` is one grid, or grids by name; by
    default each training set makes its own. `score` chooses λ, as in `cross_validate`: by default each
    spec follows its own loss. If any spec takes labels, the subsets are stratified, and all specs see b as −1 and +1.
    """
    if not isinstance(specs, Mapping) or not specs:
        raise SpecError(f'specs must map names to specs, as in {{"lasso": cf.lasso()}}; got {brief(specs)}.')
    settings = Settings.checked("auto", tol, time_limit, n_jobs)
    for spec in specs.values():
        check_lam_matters(checked(spec))
    score_names = {name: checked_score(score, spec.loss) for name, spec in specs.items()}
    classifier = next((spec.loss for spec in specs.values() if spec.loss.takes_labels), None)
    if classifier and any(isinstance(spec.loss, Poisson) for spec in specs.values()):
        raise SpecError(f"specs mixes Poisson, for counts, with {classifier!r}, for labels. Give each its own study.")
    data = prepare(A, b, weights, classifier)
    structures = {  # which also reports bad data with the user's own row numbers
        name: (Sparsity.of(spec, data.columns, is_signal(data)), Interpolation.of(Regression(spec, data)))
        for name, spec in specs.items()
    }
    grids = dict(lams) if isinstance(lams, Mapping) else {} if lams is None else dict.fromkeys(specs, lams)
    for name in grids:
        if name not in specs:
            raise SpecError(f"lams has a grid for {name!r}, which is not in specs. {suggestion(name, specs)}")
        grids[name] = checked_lams(grids[name], data.columns.count)
    rows = Rows(data, score)
    parts = rows.shuffled(whole(subsets, "subsets", 3), seed, "subsets", held_out=2)
    targets = np.asarray(data.b)[rows.counted]
    check_targets(score, targets)
    fits = len(parts) * (len(parts) - 1) // 2 * sum(len(grids.get(name, range(USUAL_SIZE))) for name in specs)
    plan = _Plan(
        dict(specs), grids, score_names, bool((abs(targets) == 1).all()), replace(settings, fits=fits), structures
    )
    # A pair of subsets leaves the same training rows in either order.
    pairs = list(itertools.combinations(range(len(parts)), 2))
    with Progress("Study") as progress:
        results = each(partial(_both_orders, plan, rows), [(parts[i], parts[j]) for i, j in pairs], settings, progress)
    choices = np.array([order for pair in pairs for order in (pair, pair[::-1])])
    order = np.lexsort(choices.T[::-1])
    tables = np.concatenate(results)[order].T  # by figure, spec and choice
    chosen, counts, scores, mse, misclassified, rates = (dict(zip(specs, table, strict=True)) for table in tables)
    nonzeros = {name: each.astype(int) for name, each in counts.items()}
    label_errors = {"misclassified": misclassified, "error_rates": rates} if plan.labelled else {}
    return Study(parts, choices[order], chosen, nonzeros, mse, score_names, scores, **label_errors)


class _Plan(NamedTuple):
    specs: dict[str, Spec]
    grids: dict[str, Array]
    score_names: dict[str, str]
    labelled: bool
    settings: Settings
    structures: dict[str, tuple[Sparsity, Interpolation | None]]


def _both_orders(plan: _Plan, rows: Rows, pair: tuple[Array, Array]) -> Array:
    """The figures of `Study`, by order of the pair, spec and figure."""
    train, held = rows.take(rows.without(np.concatenate(pair))), [rows.take(part) for part in pair]
    figures = []
    for name in plan.specs:
        with naming(f"For {name!r}, on one of the training sets"):
            figures.append(_tune_and_test(plan, name, train, held))
    return np.stack(figures, axis=1)


def _tune_and_test(plan: _Plan, name: str, train: Data, held: list[Data]) -> Array:
    spec = plan.specs[name]
    sweeper = Sweeper(Regression(spec, train), plan.settings)
    sparsity, between = plan.structures[name]
    scores = [plan.score_names[name], "mse", "error_rate" if plan.labelled else "mse"]
    known: dict[bytes, list[Array]] = {}

    def evaluate(side: int, lams: Array) -> Array:
        """For each λ: the score on one side, the non-zeros, and `measure`'s figures on the other side."""
        if lams.tobytes() not in known:
            points = existing_points(sweeper, lams)
            counts = [sparsity.count(coef) for coef in points.coefs]
            if between:
                between.fill(points.coefs, train)
            first, second = (measure(scores, spec.loss, part, points.coefs, points.intercepts) for part in held)
            first[0, points.left] = second[0, points.left] = np.nan
            known[lams.tobytes()] = [
                np.vstack([tune[0], counts, test]) for tune, test in ((first, second), (second, first))
            ]
        return known[lams.tobytes()][side]

    given = np.zeros(1) if spec.penalty is None else plan.grids.get(name)
    start = default_lams(sweeper) if given is None else given
    figures = []
    for side in (0, 1):
        if given is None:
            lams, table = extended(start, partial(evaluate, side), lambda table: table[0])
        else:
            lams, table = start, evaluate(side, start)
        chosen = best(lams, table[0])
        _, count, score, mse, rate, size = table[:, chosen]
        figures.append([lams[chosen], count, as_reported(scores[0], score), mse, round(rate * size, 9), rate])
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
        rows = [
            [key, *(f"{values.mean():.4g} ± {values.std(ddof=1):.2g}" for values in each.values())]
            for key, each in self._figures().items()
            if key != "lam"
        ]
        rows.append(["median lam", *(f"{np.median(values):.4g}" for values in self.lams.values())])
        if "score" in self._figures():
            rows.append(["scored by", *self.score.values()])
        return [
            f"Trained on {len(self.subsets) - 2} subsets, tuned on 1 and tested on 1, in all {len(self.choices)} ways. "
            "Mean ± standard deviation over them:",
            Grid(rows, ["", *map(str, self.mse)]),
        ]
