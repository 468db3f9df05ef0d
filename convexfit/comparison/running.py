"""Run one solver on one case, and time it."""

from __future__ import annotations

import math
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from ..conic.backends import Backend, counting_iterations
from ..errors import DataError, SpecError
from ..linalg.threads import one_pool
from ..spec.presets import lasso
from .case import Case
from .entries import ESTIMATORS, Entry
from .estimators import check_estimator, estimated
from .rows import Row
from .settings import Settings
from .specs import SpecCase


def check_suited(case: Case, entries: Sequence[Entry], settings: Settings) -> None:
    """Raise now for whatever would stop the runs later."""
    for entry in entries:
        if entry.options and entry.is_back_end and settings.refine:
            raise SpecError(
                f"The options {entry.options!r} are for {entry.name} on the problem as built, but with refine=True "
                "convexfit chooses them. Drop one of the two."
            )
        if entry.options and entry.name in ESTIMATORS:
            check_estimator(case, entry)
    is_streamed = isinstance(case, SpecCase) and case.problem.data.streamed
    if settings.form is not None or (is_streamed and any(map(settings.is_as_built, entries))):
        with case.posed(settings.form):
            pass


@dataclass(frozen=True)
class Trial:
    """One row's work."""

    case: Case
    entry: Entry
    settings: Settings

    @property
    def limit(self) -> float:
        return self.settings.limit(self.entry, self.case.size)

    def warmed_up(self) -> Trial:
        if self.entry.function is None:
            _warm_up(self.entry.name, self.settings.refine)
        return self

    def row(self, run: Callable[[], Row], judged: Callable[[Row], Row]) -> Row:
        """The fastest repeat that did not solve the problem, or else the fastest: a lucky one must not hide others."""
        answers: dict[tuple[str, bytes], Row] = {}
        for each in sorted(self._repeated(run), key=lambda each: each.seconds):
            # Most solvers give one answer every time, which need be judged only once.
            answers.setdefault((each.status, pickle.dumps(each.point)), each)
        row = min((judged(self._described(each)) for each in answers.values()), key=lambda each: each.is_solved)
        return row if row.point is None else replace(row, point=self.case.shown(row.point))

    def _repeated(self, run: Callable[[], Row]) -> list[Row]:
        """All the repeats, or only the first that fails or overruns."""
        rows = []
        for _ in range(self.settings.repeats):
            rows.append(row := run())
            if row.status in ("solver_error", "not_applicable") or row.seconds >= self.limit:
                return [row]
        times = [row.seconds for row in rows]
        spread = max(times) - min(times) if len(times) > 1 else math.nan
        return [replace(row, spread=spread) for row in rows]

    def _described(self, row: Row) -> Row:
        return replace(
            row,
            solver=self.entry.label,
            version=self.entry.version,
            settings=row.settings or self.entry.options,
            accuracy=self.settings.accuracy,
            time_limit=self.limit,
            **self.case.size._asdict(),
        )

    @one_pool
    def run(self) -> Row:
        """One run. If it had to import something, such as a compiler, another takes its place.

        Outside a worker the user would see a function's extra call, and can make its imports beforehand.
        """
        modules = len(sys.modules)
        row = self._once()
        has_imported = len(sys.modules) > modules
        may_repeat = self.entry.function is None or self.settings.is_firm
        return self._once() if has_imported and may_repeat and row.seconds < self.limit / 2 else row

    def _once(self) -> Row:
        if self.entry.function is not None:
            return self.case.called(self.entry.function)
        try:
            if self.entry.name in ESTIMATORS:
                return estimated(self.case, self.entry, self.settings.accuracy)
            return self._as_built() if self.settings.is_as_built(self.entry) else self._refined()
        except SpecError as refusal:
            return Row(status="not_applicable", error=str(refusal))
        except DataError as error:  # a back end's values are not finite
            return Row(status="solver_error", error=str(error))

    @property
    def _told_limit(self) -> float | None:
        """In a worker, a solver with no clock runs freely: holding it to a number of iterations would handicap it."""
        lacks_clock = self.entry.is_back_end and not Backend(self.entry.name).has_clock
        return None if self.limit == math.inf or (self.settings.is_firm and lacks_clock) else self.limit

    def _as_built(self) -> Row:
        solver, settings, size = Backend(self.entry.name), self.settings, self.case.size
        if settings.time_limit is None:
            solver.check_size(size.variables + size.rows)
        options = dict(self.entry.options)
        verbose = bool(options.pop("verbose", False))
        with self.case.posed(settings.form) as posed:
            if settings.accuracy is not None:
                options = solver.with_tolerances(options, settings.accuracy, posed.is_mixed_integer())
            run = solver.run(posed, seconds=self._told_limit, options=options, verbose=verbose)
            if run.status == "not_applicable":
                raise SpecError(f"{solver.name} does not take this kind of problem.")
            has_point = run.solution is not None and run.solution.primal_vars
            point = self.case.point(posed, run.solution.primal_vars) if has_point else None
        return Row(
            status=run.status,
            build_seconds=run.build_seconds,
            solve_seconds=run.solve_seconds,
            iterations=None if run.iterations is None else int(run.iterations),
            error=run.error,
            settings=run.settings,
            point=point,
        )

    def _refined(self) -> Row:
        tol = self.settings.accuracy or self.settings.tol
        with counting_iterations() as counts:
            row = self.case.refined(self.entry.name, tol, self._told_limit)
        settings = {"refine": True, "tol": tol} if self.entry.is_back_end else {"tol": tol}
        return replace(row, iterations=sum(counts) if counts else row.iterations, settings=settings)


@cache
def _warm_up(name: str, refine: bool) -> None:
    """Pay for imports and other one-off work on a toy problem, so that no solver is charged for them."""
    toy = SpecCase(lasso(0.1), [[1, 0], [2, 1], [1, 3]], [4, 5, 7])
    Trial(toy, Entry(name, name), Settings(refine))._once()
