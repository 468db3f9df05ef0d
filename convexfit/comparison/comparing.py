"""Run several solvers on one problem, and set what each claims beside what is true."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..building import plain_problem
from ..certify.certificate import Verdict
from ..conic.backends import Backend, backend, installed
from ..data.design import Data, Design
from ..data.inputs import prepare
from ..display import Grid, Shown
from ..errors import InfeasibleError, NoOptimumError, SolveError, SpecError, listing, require, suggestion
from ..fit import Fit
from ..linalg.matrices import Array, dense, relative_distance
from ..linalg.threads import one_pool
from ..quiet import quietly
from ..regression import Regression
from ..review.judging import Judge, point_of
from ..review.translating import translate_problem
from ..solvers.base import Clock
from ..solving import solve_problem
from ..spec.arguments import brief, checked_time_limit, checked_tol, flag
from ..spec.model import Spec, checked
from ..spec.presets import lasso

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

ESTIMATORS = ("sklearn", "sgd")
# At its defaults a solver can cycle for ever. Unless told otherwise, it gets these seconds, and more per entry of A.
PATIENCE, PER_ENTRY = 10.0, 1e-4
# A dense solver has a variable for each row and column of A, and no clock. Beyond so many it would outlast PATIENCE.
MOST_DENSE_VARIABLES = 1500


@dataclass(frozen=True)
class Row:
    """One solver's run. `status` is its own claim; the verdict, objective, gap and distance are measured by us.

    `distance` is relative, from the certified fit. A number is NaN where the solver gave no answer. Where the spec is
    solved in one step, as with `refine`, all the time counts as solving.
    """

    solver: str
    status: str
    verdict: Verdict = Verdict.UNDETERMINED
    objective: float = np.nan
    gap: float = np.nan
    distance: float = np.nan
    build_seconds: float = 0.0
    solve_seconds: float = 0.0
    iterations: int | None = None
    error: str | None = None
    point: Array | None = field(default=None, repr=False, compare=False)  # the coefficients, then any intercept

    @property
    def seconds(self) -> float:
        return self.build_seconds + self.solve_seconds

    def to_dict(self) -> dict[str, Any]:
        """The row's facts, without its point."""
        facts = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "point"}
        return facts | {"verdict": str(self.verdict), "seconds": self.seconds}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Shown):
    """A row for each solver, found by position or by name. `fit` is the certified fit to measure them against."""

    spec: Spec
    rows: tuple[Row, ...]
    fit: Fit | None
    reference: str  # what `fit` is, in words
    tol: float

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self.rows[key]
        by_name = {row.solver.lower(): row for row in self}
        if key.lower() not in by_name:
            raise KeyError(f"{key!r} was not compared. {suggestion(key, [row.solver for row in self])}")
        return by_name[key.lower()]

    def to_frame(self) -> pd.DataFrame:
        """The rows as a pandas frame."""
        import pandas as pd

        return pd.DataFrame([row.to_dict() for row in self]).astype({"iterations": "Int64"})

    def plot(self, ax: Axes | None = None) -> Axes:
        """Accuracy against time."""
        from ..plots import accuracy_against_time

        return accuracy_against_time(self, ax)

    def table(self) -> Grid:
        """The rows, in 80 characters or little more."""
        header = ("solver", "claims", "verdict", "objective", "gap", "distance", "build+solve ms", "iters")
        return Grid([_cells(row) for row in self], header)

    def report(self) -> Sequence[str | Grid]:
        errors = Grid([(row.solver, row.error) for row in self if row.error])
        return [str(self.spec), self.table(), self.reference, errors]


def _cells(row: Row) -> tuple[object, ...]:
    measured = ((row.objective, ".9g"), (row.gap, ".0e"), (row.distance, ".0e"))
    numbers = ("" if np.isnan(value) else format(value, style) if value else "0" for value, style in measured)
    spent = f"{1e3 * row.build_seconds:.1f} + " * bool(row.build_seconds) + f"{1e3 * row.solve_seconds:.1f}"
    if row.point is None:
        return row.solver, row.status, "no answer", *numbers, spent * bool(row.seconds), row.iterations
    return row.solver, row.status, row.verdict, *numbers, spent, row.iterations


@one_pool
def compare(
    spec: Spec,
    A: Any,
    b: Any,
    *,
    weights: Any = None,
    solvers: Iterable[str] | str | None = None,
    refine: bool = False,
    form: str | None = None,
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> Comparison:
    """Give each solver the problem that `build` writes, at its default settings, and judge what comes back.

    `solvers` defaults to every installed back end. It may also hold "auto" (`solve` itself), "sklearn" (scikit-learn's
    matching estimator) and "sgd" (its SGD twin). With `refine`, back ends run through `solve` instead. `form` is
    `build`'s, and `time_limit` is in seconds for each back end. A solver's failure is a row, never an exception.
    """
    names, refine, tol = _names(solvers), flag(refine, "refine"), checked_tol(tol)
    limit = checked_time_limit(time_limit)
    if refine and form is not None:
        raise SpecError(f"form={form!r} applies to the problem as built, which refine=True rewrites. Drop one of them.")
    problem = Regression(checked(spec), prepare(A, b, weights, spec.loss))
    runners = {name: _runner(name, refine) for name in names}
    for name, run in runners.items():
        _warm_up(run, name)
    judge, options = Judge(problem, tol), _Options(form, tol, limit)
    rows = tuple(_judged(run(name, problem, options), judge) for name, run in runners.items())
    return Comparison(spec, rows, None if judge.trouble else judge.fit, _reference(judge), tol)


def _names(solvers: Any) -> list[str]:
    if solvers is None:
        return installed()
    if isinstance(solvers, Mapping):
        raise SpecError(
            f"solvers must be a name or a list of names; got the mapping {brief(solvers)}. compare runs each solver "
            "at its default settings. For other settings, solve the problem from `build` and `verify` the answer."
        )
    given = list(solvers) if isinstance(solvers, Iterable) and not isinstance(solvers, str) else [solvers]
    if not given:
        raise SpecError(
            f"solvers must name at least one solver; got {brief(solvers)}. Installed: {listing(installed())}."
        )
    names = []
    for each in given:
        if (name := str(each).lower()) in ESTIMATORS:
            require("sklearn", "sklearn", f"Comparing with {name!r}")
        try:
            names.append(name if name in ("auto", *ESTIMATORS) else backend(each).name)
        except SpecError as error:
            raise SpecError(f"{error} compare also takes auto, {listing(ESTIMATORS)}.") from None
    return list(dict.fromkeys(names))


class _Options(NamedTuple):
    form: str | None = None
    tol: float = 1e-8
    seconds: float | None = None


def _runner(name: str, refine: bool) -> Callable[[str, Regression, _Options], Row]:
    return _estimated if name in ESTIMATORS else _refined if refine or name == "auto" else _as_built


@cache
def _warm_up(run: Callable[[str, Regression, _Options], Row], name: str) -> None:
    """Pay for imports and other one-off work on a toy problem, so that no solver is charged for them."""
    run(name, Regression(lasso(0.1), prepare([[1, 0], [2, 1], [1, 3]], [4, 5, 7])), _Options())


def _as_built(name: str, problem: Regression, options: _Options) -> Row:
    with quietly():
        built = plain_problem(problem, options.form)  # anew for each solver, since cvxpy keeps what it has compiled
    solver, point = Backend(name), None
    try:
        solver.check_time_limit(options.seconds)
    except SpecError as refusal:
        return Row(name, "not_applicable", error=str(refusal))
    if solver.is_dense and options.seconds is None and sum(problem.data.A.shape) > MOST_DENSE_VARIABLES:
        return Row(name, "not_applicable", error=f"{name} is for small problems. Set time_limit to run it anyway.")
    usual = PATIENCE + PER_ENTRY * problem.data.A.size if solver.has_clock else None
    run = solver.run(built, seconds=options.seconds or usual)
    if run.solution is not None and run.solution.primal_vars:
        wanted = [built.var_dict[each].id for each in ("coef", "intercept")[: 1 + problem.spec.intercept]]
        point = np.concatenate([np.ravel(run.solution.primal_vars[each]) for each in wanted])
    error = f"{name} does not take this kind of problem." if run.status == "not_applicable" else run.error
    iterations = None if run.iterations is None else int(run.iterations)
    return Row(
        name, run.status, build_seconds=run.build_seconds, solve_seconds=run.solve_seconds,
        iterations=iterations, error=error, point=point,
    )  # fmt: skip


def _refined(name: str, problem: Regression, options: _Options) -> Row:
    clock, data, fit, error = Clock(options.seconds), problem.data, None, None
    if not data.streamed:  # start from nothing, as a call of `solve` would
        data = Data(Design(data.A, data.w, data.columns), data.b, classes=data.classes)
    try:
        fit, status = (
            solve_problem(Regression(problem.spec, data), solver=name, tol=options.tol, clock=clock),
            "optimal",
        )
    except NoOptimumError as failure:
        status, error = "no_optimum", str(failure)
    except SolveError as failure:
        fit, status, error = failure.fit, "not_certified", str(failure)
    except InfeasibleError as failure:
        status, error = "infeasible", str(failure)
    except SpecError as failure:
        status, error = "not_applicable", str(failure)
    return Row(name, status, solve_seconds=clock.spent, error=error, point=None if fit is None else point_of(fit))


def _estimated(name: str, problem: Regression, options: _Options) -> Row:
    from sklearn.exceptions import ConvergenceWarning

    try:
        block = problem.data.block
        is_random = name == "sgd" or problem.spec.loss.takes_labels
        model = translate_problem(problem, name).estimator(**{"random_state": 0} if is_random else {})
    except SpecError as error:
        return Row(name, "not_applicable", error=str(error))
    steps = dict(getattr(model, "steps", ()))
    weighing = {f"{step}__sample_weight": block.w for step in steps} or {"sample_weight": block.w}
    with quietly(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.perf_counter()
        try:
            model.fit(block.A, block.b, **weighing)
        except Exception as error:  # such as an overflow in SGD
            return Row(name, "solver_error", solve_seconds=time.perf_counter() - start, error=str(error))
        spent = time.perf_counter() - start
    last, scale = (model[-1], model[0].scale_) if steps else (model, 1.0)
    point = np.append(dense(last.coef_) / scale, np.ravel(last.intercept_)[: problem.spec.intercept])
    status = "user_limit" if any(issubclass(each.category, ConvergenceWarning) for each in caught) else "optimal"
    count = getattr(last, "n_iter_", None)
    return Row(name, status, solve_seconds=spent, iterations=None if count is None else int(np.max(count)), point=point)


def _judged(row: Row, judge: Judge) -> Row:
    if row.point is None:
        return replace(row, verdict=Verdict.INFEASIBLE) if isinstance(judge.trouble, InfeasibleError) else row
    found = judge(row.point)
    with np.errstate(all="ignore"):
        distance = np.nan if judge.trouble else relative_distance(row.point, judge.optimum)
    error = row.error or next((f"Breaks {each.constraint} by {each.amount:.1e}." for each in found.breaches), None)
    return replace(row, verdict=found.verdict, objective=found.objective, gap=found.gap, distance=distance, error=error)


def _reference(judge: Judge) -> str:
    if judge.fit is None or judge.trouble:
        return f"There is no certified fit to compare with. {judge.trouble}"
    source = "closed form" if judge.problem.has_formula else "certified fit"
    return f"Measured against the {source}, {judge.fit.objective:.10g}. Optimal means a gap within {judge.tol:g}."
