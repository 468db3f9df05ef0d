"""A spec with its data, as a case to compare solvers on."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..building import plain_problem
from ..data.arrays import floats
from ..data.inputs import prepare
from ..errors import DataError, InfeasibleError, NoOptimumError, SolveError
from ..linalg.matrices import Array
from ..quiet import quietly
from ..regression import Regression
from ..review.coefficients import coefficients, intercept_of, point_of, taken_apart
from ..review.specs.judging import SpecJudge
from ..solving import solve
from ..spec.model import Spec, checked
from .case import Size, nonzeros, status_of, timed_call
from .rows import Row


class SpecCase:
    def __init__(self, spec: Spec, A: Any, b: Any, weights: Any = None) -> None:
        self.spec, self._given = checked(spec), (A, b, weights)
        self.problem = Regression(spec, prepare(A, b, weights, spec))
        self.size = _size(self.problem)

    def __reduce__(self) -> tuple[Any, ...]:
        return SpecCase, (self.spec, *self._given)

    @contextmanager
    def posed(self, form: str | None) -> Iterator[Any]:
        with quietly():
            built = plain_problem(self.problem, form)
        yield built

    def point(self, posed: Any, values: Mapping[int, Any]) -> Array:
        names = ("coef", "intercept") if self.spec.intercept else ("coef",)
        variables = [posed.var_dict[name] for name in names]
        return np.concatenate([np.ravel(values.get(each.id, np.zeros(each.size))) for each in variables])

    def refined(self, name: str, tol: float, seconds: float | None) -> Row:
        A, b, weights = self._given
        fit, status, error = None, "optimal", None
        start = time.perf_counter()
        try:
            fit = solve(self.spec, A, b, weights=weights, solver=name, tol=tol, time_limit=seconds)
        except (InfeasibleError, SolveError) as failure:
            status, error = status_of(failure, "not_certified"), str(failure)
            if not isinstance(failure, InfeasibleError | NoOptimumError):
                fit = failure.fit
        spent = time.perf_counter() - start
        return Row(status=status, solve_seconds=spent, error=error, point=None if fit is None else point_of(fit))

    def called(self, function: Callable[..., Any]) -> Row:
        A, b, weights = map(_own, self._given)
        keywords = {} if weights is None else {"weights": weights}
        return timed_call(lambda: function(self.spec, A, b, **keywords), self._read)

    def _read(self, answer: Any) -> Row:
        coef, intercept = self._parts(answer)
        point = coefficients(coef, self.problem.data.columns)
        intercept = intercept_of(intercept)
        if intercept and not self.spec.intercept:
            raise DataError(f"The answer has the intercept {intercept:g}, but the spec has none. Fit without one.")
        point = np.append(point, intercept) if self.spec.intercept else point
        return Row(status="optimal", point=point, iterations=iterations_of(answer))

    def _parts(self, answer: Any) -> tuple[Any, Any]:
        """The coefficients and the intercept, from whichever form a function returns."""
        if answer is None:
            raise DataError("The function returned None. Return the coefficients, (coef, intercept) or a Fit.")
        if hasattr(type(answer), "fit") and hasattr(answer, "coef_"):
            return answer.coef_, answer.intercept_
        coef, intercept = taken_apart(answer, self.problem.data.columns)
        if self.spec.intercept and intercept is None and isinstance(coef, np.ndarray | list | tuple):
            entries = np.squeeze(floats(coef, "coef"))
            if entries.shape == (self.problem.p,):
                return entries[:-1], entries[-1]
        return coef, intercept

    def judge(self, tol: float, seconds: float | None) -> SpecJudge:
        return SpecJudge(self.problem, tol, seconds)

    def shown(self, point: Array) -> Array:
        return point


def iterations_of(estimator: Any) -> int | None:
    count = getattr(estimator, "n_iter_", None)
    return None if count is None else int(np.max(count))


def _size(problem: Regression) -> Size:
    rows = problem.survey.rows
    if problem.data.streamed:  # counting would cost a pass over it
        return Size(problem.p, rows, rows * problem.n)
    return Size(problem.p, rows, nonzeros(problem.data.A))


def _own(given: Any) -> Any:
    """Data through which a function cannot change the user's. A memory map may be too large to copy."""
    if not isinstance(given, np.memmap):
        return copy.deepcopy(given)
    view = given.view()
    view.flags.writeable = False
    return view
