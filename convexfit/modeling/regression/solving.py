"""Solve a recognised regression, and put the outcome in YALMIP's terms."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import SOC
from cvxpy.reductions.solution import Solution

from ...errors import InfeasibleError, SolveError, SpecError
from ...fit import Fit
from ...related.jobs import Settings
from ...spec.constraints import AtMost
from ...spec.model import Spec
from ...spec.terms import GroupNorm, Huber, Norm2, SumSquares
from ..diagnostics import OUT_OF_TIME, Code, Diagnostics
from ..results import Reply
from .lifting import Lifted
from .recognising import Recogniser
from .refitting import Refitter
from .splitting import ManyTargets

_DEFAULT_TOL = 1e-8  # that of `solve`
_LEAST_SECONDS = 1e-9  # a time limit must be above 0


def classify(spec: Spec) -> str:
    terms = [spec.loss, *(spec.penalty or ())]
    budgets = [term for each in spec.constraints if isinstance(each, AtMost) for term in each.term]
    if any(isinstance(term, Norm2 | GroupNorm) for term in terms + budgets) or SumSquares in map(type, budgets):
        return "SOCP"
    return "QP" if any(isinstance(term, SumSquares | Huber) for term in terms) else "LP"


class RegressionRoute:
    """A model that may be a regression, for its parameters' current values.

    With the solver "auto", a regression that a sparse solver would solve sooner is left to the general route.
    """

    def __init__(self, problem: cp.Problem) -> None:
        self._problem, self._refitter = problem, Refitter()
        self._recognise: Recogniser | None = None
        self._may_split = any(each.ndim == 2 for each in problem.variables())

    def solve(self, solver: str, tol: float | None, deadline: float) -> Reply | None:
        """The outcome, or None if the model is no regression."""
        tol = _DEFAULT_TOL if tol is None else tol
        if self._may_split and (outcome := self._by_columns(solver, tol, deadline)):
            return outcome
        must_be_faster = solver == "auto"
        if self._recognise is None or self._recognise.must_be_faster != must_be_faster:
            self._recognise = Recogniser(self._problem, must_be_faster)
        if (lifted := self._recognise()) is None:
            return None
        found = _diagnostics(lifted, self._refitter, solver, tol, deadline)
        if found.fit is None or found.problem != Code.SOLVED:
            return found, None
        try:
            return found, _solution(lifted, found.fit, self._problem)
        except Exception:  # a surprise from cvxpy, which evaluates the auxiliary variables
            return None

    def _by_columns(self, solver: str, tol: float, deadline: float) -> tuple[Diagnostics, Solution] | None:
        """None also if some column has no answer. The model as a whole then says why."""
        start, self._may_split = time.perf_counter(), False
        with suppress(Exception):  # one of our errors, or any surprise from cvxpy
            settings = Settings(solver, tol, _seconds_left(deadline))
            if (split := ManyTargets.of(self._problem)) and (found := split.solve(settings)):
                fits, certificate, solution = found
                spec, self._may_split = split.lifted.spec, True
                info = f"Solved. The model is {len(fits):,} regressions on one design, and each is certified optimal."
                facts: dict[str, Any] = {"spec": spec, "fits": fits, "solver_seconds": time.perf_counter() - start}
                return Diagnostics(Code.SOLVED, info, classify(spec), fits[0].solver, certificate, **facts), solution
        return None


def _seconds_left(deadline: float) -> float | None:
    return max(deadline - time.perf_counter(), _LEAST_SECONDS) if deadline < np.inf else None


def _diagnostics(lifted: Lifted, refitter: Refitter, solver: str, tol: float, deadline: float) -> Diagnostics:
    spec, start = lifted.spec, time.perf_counter()
    facts: dict[str, Any] = {}
    try:
        fit = refitter.fit(lifted, solver, tol, _seconds_left(deadline))
        code, info = Code.SOLVED, "Solved. The model is a regression, and its answer is certified optimal."
    except InfeasibleError as error:
        fit, code, info = None, Code.INFEASIBLE, f"Infeasible. {error}"
        facts = {"conflict": lifted.constraints_in(set(error.conflict))}
    except SolveError as error:
        fit = error.fit
        code, info = (Code.LIMIT, OUT_OF_TIME) if time.perf_counter() >= deadline else (Code.NUMERICAL, str(error))
    except SpecError as error:  # the spec itself is sound, so it is the named solver that does not take it
        fit, code, info = None, Code.NOT_APPLICABLE, str(error)
    if fit:
        facts = {"solver": fit.solver, "certificate": fit.certificate, "steps": tuple(fit.steps)}
    seconds = time.perf_counter() - start
    return Diagnostics(code, info, classify(spec), spec=spec, fit=fit, solver_seconds=seconds, **facts)


def _solution(lifted: Lifted, fit: Fit, problem: cp.Problem) -> Solution:
    values, duals = lifted.solution(fit)
    primal = {each.id: values[each.id].reshape(each.shape, order="F") for each in problem.variables()}
    dual = {each.id: _shaped(duals[each.id], each) for each in problem.constraints}
    return Solution(cp.OPTIMAL, None, primal, dual, {})


def _shaped(dual: Any, constraint: cp.Constraint) -> Any:
    """A flat dual in the form that cvxpy stores."""
    if isinstance(constraint, SOC):
        return dual
    return dual.reshape(constraint.shape, order="F") if constraint.shape else dual.item()
