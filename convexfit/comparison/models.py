"""A cvxpy problem, as a case to compare solvers on. It is lent to each run and then put back as it was."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import cvxpy as cp
import numpy as np

from ..errors import DataError, SpecError, listing
from ..linalg.matrices import Array
from ..modeling.diagnostics import Code, Diagnostics
from ..modeling.meaning import at_current_values
from ..modeling.optimizing import optimize
from ..modeling.results import leaves
from ..modeling.screening import refuse_unset
from ..quiet import quietly
from ..review.general.entries import Entries
from ..review.general.judging import ModelJudge
from ..spec.arguments import brief
from .case import Size, nonzeros, timed_call
from .rows import Row

# `optimize`'s codes that cvxpy has no status for.
_STATUSES = {
    Code.NUMERICAL: "not_certified",
    Code.NOT_APPLICABLE: "not_applicable",
    Code.NO_SOLVER: "not_applicable",
    Code.NOT_CONVEX: "not_applicable",
}


class ModelCase:
    def __init__(self, problem: cp.Problem) -> None:
        self.problem, self.variables = problem, problem.variables()
        self._entries = Entries(self.variables)
        if not self.variables:
            raise SpecError(f"The problem has no variables, so no solver has anything to do; got {brief(problem)}.")
        refuse_unset(problem.parameters())
        self._data = problem.constants() + problem.parameters()
        with quietly():
            entries = sum(nonzeros(each.value) for each in self._data)
        rows = sum(each.size for each in problem.constraints)
        self.size = Size(int(sum(each.size for each in self.variables)), int(rows), entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelCase, (self.problem,)

    @contextmanager
    def posed(self, form: str | None) -> Iterator[cp.Problem]:
        if form is not None:
            raise SpecError(f"form={form!r} rewrites a spec, but this is a cvxpy problem. Leave `form` out.")
        with self._lent() as problem:
            with quietly():
                posed = problem if problem.is_dcp() else at_current_values(problem)
            yield posed

    @contextmanager
    def _lent(self) -> Iterator[cp.Problem]:
        """The problem itself, not a copy, since a user's function knows its variables from outside.

        cvxpy keeps all that a run can change in the attributes of the problem and of its leaves.
        """
        problem, unknowns = self.problem, leaves(self.problem)
        saved = [(each, dict(vars(each))) for each in (problem, *unknowns, *self._data)]
        try:
            with quietly():
                problem.__dict__ = vars(cp.Problem(problem.objective, problem.constraints))
            for each in unknowns:
                each.save_value(None)
            for each in self._data:
                each._value = copy.deepcopy(each._value)
            yield problem
        finally:
            for each, attributes in saved:
                each.__dict__ = attributes

    def point(self, posed: cp.Problem, values: Mapping[int, Any]) -> Array | None:
        for each in self.variables:  # one that occurs only as x**0 has no value, and any will do
            each.save_value(values.get(each.id, np.zeros(each.shape)))
        return self._point({})

    def _point(self, given: Mapping[cp.Variable, Any]) -> Array | None:
        """The values given, or else those that the variables hold. None if there are none at all."""
        with quietly():
            values = {each: given.get(each, each.value) for each in self.variables}
        unset = [each.name() for each, value in values.items() if value is None]
        if len(unset) == len(values):
            return None
        if unset:
            raise DataError(f"The answer has no value for {listing(unset)}. Give one for each variable.")
        return self._entries.flat(values)

    def refined(self, name: str, tol: float, seconds: float | None) -> Row:
        with self._lent() as problem:
            start = time.perf_counter()
            found = optimize(problem, solver=name, tol=tol, time_limit=seconds)
            spent = time.perf_counter() - start
            return Row(
                status=_STATUSES.get(found.problem, problem.status),
                solve_seconds=spent,
                iterations=_iterations(problem),
                error=None if found else found.info,
                point=self._point({}),
            )

    def called(self, function: Callable[..., Any]) -> Row:
        with self._lent() as problem:
            return timed_call(lambda: function(problem), self._read)

    def _read(self, answer: Any) -> Row:
        status = self.problem.status  # None unless the function solved it in place
        point = self._point(self._values(answer))
        if point is None and status is None:
            raise DataError(
                f"The function returned {brief(answer)} and left no values in the variables. "
                "Return {variable: value}, or solve the problem that it is given."
            )
        error = answer.info if isinstance(answer, Diagnostics) and not answer else None
        return Row(status=status or cp.OPTIMAL, iterations=_iterations(self.problem), error=error, point=point)

    def _values(self, answer: Any) -> dict[cp.Variable, Any]:
        """The values that a function returned."""
        if isinstance(answer, Mapping):
            return self._entries.by_variable(answer)
        if answer is None or isinstance(answer, Diagnostics) or len(self.variables) > 1:
            return {}
        # `problem.solve()` returns the objective, which is not the value of a scalar variable.
        is_objective = np.isscalar(answer) and answer in (self.problem.value, self.problem.objective.value)
        return {} if is_objective else {self.variables[0]: answer}

    def judge(self, tol: float, seconds: float | None) -> ModelJudge:
        return ModelJudge(self.problem, tol, seconds)

    def shown(self, point: Array) -> dict[cp.Variable, Array]:
        return self._entries.values(point)


def _iterations(problem: cp.Problem) -> int | None:
    count = problem.solver_stats and problem.solver_stats.num_iters
    return None if count is None else int(count)
