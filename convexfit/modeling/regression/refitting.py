"""Fit one regression after another, keeping whatever work still applies."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...attempts import Solution
from ...data.arrays import check_finite
from ...data.design import Data
from ...data.inputs import prepare
from ...fit import Fit
from ...linalg.threads import one_pool
from ...regression import Regression
from ...solvers.base import Clock, WarmStart
from ...solvers.conic_solver import ConicSolver
from ...solvers.strategies import wants_factor
from ...solving import solution
from ..backoff import Backoff
from .lifting import Lifted


class Refitter:
    """Keeps the factors while A and the weights stay the same, and starts each search from the last answer."""

    def __init__(self) -> None:
        self._prepared: tuple[Lifted, Regression] | None = None
        self._answer: Solution | None = None
        self._backoff = Backoff()

    @one_pool
    def fit(self, lifted: Lifted, solver: str, tol: float, seconds: float | None) -> Fit:
        """As `solve` does."""
        clock = Clock(seconds)
        problem = self._problem(lifted, solver)
        self._prepared = lifted, problem
        near = self._neighbour(problem)
        answer = solution(problem, solver, tol, clock, near)
        if near and answer.best:
            self._backoff.note(has_failed=not isinstance(answer.best.solver, WarmStart))
        fit = answer.fit()
        self._answer = answer
        return fit

    def _neighbour(self, problem: Regression) -> Solution | None:
        """The last answer, if it is worth starting from."""
        last = self._answer
        if self._backoff.sits_out() or last is None or last.best is None:
            return None
        if isinstance(last.best.solver, ConicSolver) and last.best.solver.method.is_direct:
            return None
        return last if _layout(last.problem) == _layout(problem) else None

    def _problem(self, lifted: Lifted, solver: str) -> Regression:
        spec = lifted.spec
        if self._prepared is None or not lifted.has_design_of(self._prepared[0]):
            data = prepare(lifted.A, lifted.b, lifted.weights)
            return Regression(spec, data, wants_factor(spec, data, solver))
        earlier, problem = self._prepared
        is_same_target = np.array_equal(lifted.b, earlier.b)
        if not is_same_target:
            check_finite(lifted.b, "b")
        if replace(problem.spec, lam=spec.lam) != spec:
            data = problem.data if is_same_target else Data(problem.data.design, lifted.b)
            return Regression(spec, data, wants_factor(spec, data, solver))
        problem = problem if is_same_target else problem.with_target(lifted.b)
        return problem if problem.spec.lam == spec.lam else problem.with_lam(spec.lam)


def _layout(problem: Regression) -> Any:
    """What must agree for one problem's iterate to be a point of another's cone program."""
    terms = [*problem.penalties, *(term for limit in problem.limits for term in limit.terms)]
    sides = [(side.name, len(side.entries)) for limit in problem.limits for side in limit.sides]
    kinds = [(type(each.term), len(each.entries)) for each in terms]
    return type(problem.spec.loss), problem.survey.rows, problem.n, problem.p, len(problem.penalties), kinds, sides
