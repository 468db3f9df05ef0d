"""Run several solvers on many problems, each run in a worker process."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..errors import SpecError, naming
from ..related.progress import Progress
from ..spec.arguments import brief
from .case import Case
from .comparing import case_of
from .entries import Entry, checked_entries
from .referee import Referee, unjudged
from .report import Benchmark
from .rows import Row
from .running import Trial, check_suited
from .settings import Settings, checked_accuracy
from .workers import Lost, Overran, Worker, packed

# Beyond its limit a run has these seconds, and this share of the limit, to hand over the point that it has reached.
GRACE, GRACE_SHARE = 1.0, 0.1


def benchmark(
    problems: Mapping[Any, Any],
    *,
    weights: Any = None,
    solvers: Any = None,
    refine: bool = False,
    form: str | None = None,
    tol: float = 1e-8,
    accuracy: float | Sequence[float | None] | None = None,
    repeats: int = 1,
    time_limit: float | None = None,
) -> Benchmark:
    """`compare` on many problems, each a cvxpy problem, (spec, A, b) or (spec, A, b, weights) under its name.

    `accuracy` may be a list. The runs take turns in a worker process, so a hang or a crash costs one row, and
    `time_limit` holds for every solver and function. After Ctrl-C, the result has the rows that were finished.
    """
    settings = replace(Settings.checked(refine, form, tol, time_limit, repeats), is_firm=True)
    levels = [replace(settings, accuracy=each) for each in _accuracies(accuracy)]
    entries = checked_entries(solvers)
    cases = _cases(problems, weights, entries, settings)
    _check_sendable(entries)
    plan = list(product(entries, levels))
    rows: list[Row] = []
    troubles: dict[Any, str] = {}
    try:
        # The referee has a process of its own, so that it keeps its reference whatever becomes of a run.
        with Worker() as runner, Worker() as referee, Progress("Benchmarking") as progress:
            progress.expect(len(cases) * len(plan))
            runner.start()
            for name, case in cases.items():
                judging = _Judging(referee, case, settings)
                if judging.trouble:
                    troubles[name] = judging.trouble
                for entry, level in plan:
                    trial = Trial(case, entry, level)
                    runner.hold(trial.warmed_up)
                    row = trial.row(partial(_run, runner, trial.limit), judging.judged)
                    rows.append(replace(row, problem=name))
                    progress.advance()
    except KeyboardInterrupt:
        warnings.warn(f"Interrupted: the benchmark has {len(rows)} of {len(cases) * len(plan)} rows.", stacklevel=2)
    return Benchmark(tuple(rows), len(cases) * len(plan), settings.tol, troubles)


def _accuracies(given: Any) -> list[float | None]:
    levels = [checked_accuracy(each) for each in (given if np.ndim(given) else [given])]
    if not levels:
        raise SpecError(f"accuracy must be a number, None or a list of those; got {brief(given)}.")
    return list(dict.fromkeys(levels))


def _cases(problems: Any, weights: Any, entries: list[Entry], settings: Settings) -> dict[Any, Case]:
    if not isinstance(problems, Mapping) or not problems:
        raise SpecError(
            "problems must map at least one name to a cvxpy problem or to (spec, A, b), "
            f"as in {{'small': problem}}; got {brief(problems)}."
        )
    cases = {}
    for name, given in problems.items():
        with naming(f"problems[{name!r}]"):
            parts = given if isinstance(given, tuple | list) and len(given) in (3, 4) else (given, None, None)
            problem, A, b, own_weights = (*parts, weights)[:4]
            cases[name] = case_of(problem, A, b, own_weights)
            check_suited(cases[name], entries, settings)
    return cases


def _check_sendable(entries: list[Entry]) -> None:
    for entry in entries:
        try:
            packed(entry)
        except Lost as loss:
            advice = "Create that object inside the function, or use compare, which runs it in this process."
            raise SpecError(f"solvers[{entry.label!r}]: {loss} {advice}") from loss


def _run(runner: Worker, limit: float) -> Row:
    try:
        return runner.call((1 + GRACE_SHARE) * limit + GRACE, "run")
    except Overran:
        error = f"It was stopped for overrunning the limit of {limit:g} s."
        return Row(status="user_limit", solve_seconds=limit, error=error)
    except Lost as loss:
        return Row(status="solver_error", error=str(loss))


class _Judging:
    """A referee in a worker. `trouble` says why its reference is undecided."""

    def __init__(self, worker: Worker, case: Case, settings: Settings) -> None:
        self._worker: Worker | None = worker
        self._seconds = settings.reference_seconds(case.size)
        try:
            worker.hold(partial(Referee, case, settings.tol), self._seconds)
            self.trouble = worker.call(self._seconds, "trouble")
        except Lost as loss:
            self._worker, self.trouble = None, f"The solve for the reference failed. {loss}"

    def judged(self, row: Row) -> Row:
        if self._worker is None:
            return unjudged(row)
        try:
            return self._worker.call(self._seconds, "judged", row)
        except Lost as loss:
            return replace(unjudged(row), error=f"Judging the answer failed. {loss}")
