"""Run several solvers on one problem, and set what each claims beside what is true."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..display import Grid, Shown
from ..errors import SpecError, suggestion
from ..fit import Fit
from ..related.progress import Progress
from ..review.judgement import Judge
from ..review.specs.judging import SpecJudge
from ..review.verifying import is_problem
from ..spec.arguments import brief
from ..spec.model import Spec
from .case import Case
from .entries import checked_entries
from .referee import Referee
from .rows import Row, frame_of, milliseconds, what_ran
from .running import Trial, check_suited
from .settings import Settings, checked_accuracy
from .specs import SpecCase

if TYPE_CHECKING:
    import cvxpy as cp
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Shown):
    """A row for each solver, found by position or by label.

    `fit` is the certified fit to measure them against. It and `spec` are None for a cvxpy problem.
    """

    spec: Spec | None
    rows: tuple[Row, ...]
    fit: Fit | None
    reference: str  # what the rows are measured against, in words
    tol: float

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self.rows[key]
        by_label = {row.solver.lower(): row for row in self} | {row.solver: row for row in self}
        if (row := by_label.get(key) or by_label.get(key.lower())) is None:
            raise KeyError(f"{key!r} was not compared. {suggestion(key, [row.solver for row in self])}")
        return row

    def to_frame(self) -> pd.DataFrame:
        """The rows as a pandas frame."""
        return frame_of(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Accuracy against time."""
        from ..plots import accuracy_against_time

        return accuracy_against_time(self, ax)

    def table(self) -> Grid:
        """The rows, with the violation and the spread only where there are any."""
        columns: dict[str, list[Any]] = {
            "solver": [row.solver for row in self],
            "claims": [row.status for row in self],
            "verdict": ["no answer" if row.point is None else row.verdict for row in self],
            "objective": [_number(row.objective, ".9g") for row in self],
            "gap": [_number(row.gap, ".0e") for row in self],
            "violation": [_number(row.violation, ".0e") for row in self],
            "distance": [_number(row.distance, ".0e") for row in self],
            "build+solve ms": [_times(row) for row in self],
            "spread": ["" if np.isnan(row.spread) else milliseconds(row.spread) for row in self],
            "iters": [row.iterations for row in self],
        }
        for name in ("violation", "spread"):
            if set(columns[name]) <= {"", "0"}:
                del columns[name]
        return Grid(list(zip(*columns.values(), strict=True)), tuple(columns))

    def report(self) -> Sequence[str | Grid]:
        first = self.rows[0]
        title = str(self.spec or f"A cvxpy problem. Variables: {first.variables:,}. Constraints: {first.rows:,}.")
        errors = Grid([(row.solver, row.error) for row in self if row.error])
        return [title, self.table(), self.reference, what_ran((row.solver, row) for row in self), errors]


def _number(value: float, style: str) -> str:
    if np.isnan(value):
        return ""
    return format(value, style) if value else "0"


def _times(row: Row) -> str:
    building = f"{milliseconds(row.build_seconds)} + " if row.build_seconds else ""
    return f"{building}{milliseconds(row.solve_seconds)}" if row.seconds else ""


def compare(
    spec: Spec | cp.Problem,
    A: Any = None,
    b: Any = None,
    *,
    weights: Any = None,
    solvers: Any = None,
    refine: bool = False,
    form: str | None = None,
    tol: float = 1e-8,
    accuracy: float | None = None,
    repeats: int = 1,
    time_limit: float | None = None,
) -> Comparison:
    """Give each solver a cvxpy problem, or the one that `build` writes for a spec, and judge what comes back.

    `solvers` is a list, or a dict by label, of names, (name, options) pairs and functions; by default every installed
    back end. Other names are "auto" (convexfit itself), "sklearn" and "sgd". A function gets the problem, or
    (spec, A, b), and returns its answer. Back ends run at cvxpy's settings, unless `accuracy` sets their tolerances;
    `tol` is the standard of the verdict. Each time is the best of `repeats`. With `refine`, back ends run through
    `solve` or `optimize`. `form` is `build`'s. A solver's failure is a row, never an exception.
    """
    settings = Settings.checked(refine, form, tol, time_limit, repeats)
    if isinstance(accuracy, Iterable) and np.ndim(accuracy):
        raise SpecError(f"compare takes one accuracy; got {brief(accuracy)}. For several, call cf.benchmark.")
    settings = replace(settings, accuracy=checked_accuracy(accuracy))
    entries, case = checked_entries(solvers), case_of(spec, A, b, weights)
    check_suited(case, entries, settings)
    trials = [Trial(case, entry, settings).warmed_up() for entry in entries]
    rows = []
    with Progress("Comparing") as progress:
        progress.expect(len(entries))
        referee = Referee(case, settings.tol, settings.time_limit and settings.reference_seconds(case.size))
        for trial in trials:
            rows.append(trial.row(trial.run, referee.judged))
            progress.advance()
    return _comparison(referee.judge, tuple(rows), settings.tol)


def case_of(problem: Any, A: Any = None, b: Any = None, weights: Any = None) -> Case:
    if is_problem(problem):
        from .models import ModelCase

        if extra := [each for each in (A, b, weights) if each is not None]:
            raise SpecError(
                f"A cvxpy problem holds its own data; got also {brief(extra[0])}. "
                "Leave out A, b and weights, and give options by name, as in solvers=['SCS']."
            )
        return ModelCase(problem)
    if not isinstance(problem, Spec) or b is None:
        given = "a spec without b" if isinstance(problem, Spec) else brief(problem)
        raise SpecError(f"The problem must be a cvxpy.Problem, or a spec with A and b; got {given}.")
    return SpecCase(problem, A, b, weights)


def _comparison(judge: Judge, rows: tuple[Row, ...], tol: float) -> Comparison:
    spec, fit, source = None, None, "certified optimum"
    if isinstance(judge, SpecJudge):
        spec, fit = judge.problem.spec, judge.fit
        source = "closed form" if judge.problem.has_formula else "certified fit"
    if judge.trouble:
        return Comparison(spec, rows, None, f"There is no certified optimum to compare with. {judge.trouble}", tol)
    reference = f"Measured against the {source}, {judge.objective:.10g}. Optimal means a gap within {tol:g}."
    return Comparison(spec, rows, fit, reference, tol)
