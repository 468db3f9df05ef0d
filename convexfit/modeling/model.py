"""One model, prepared once and solved for its parameters' current values."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace

import cvxpy as cp
import numpy as np
from cvxpy.problems.problem import SolverStats
from cvxpy.reductions.solution import Solution, failure_solution

from ..conic.backends import backend
from ..errors import SpecError
from ..quiet import quietly
from .diagnostics import Code, Diagnostics
from .general.solving import General
from .meaning import as_meant
from .quadratics import multiplied_out
from .regression.solving import RegressionRoute
from .request import Request
from .screening import culprit, refuse_nan, refuse_unset
from .trees import Node, nodes, rebuilt_problem, sense
from .verbs import check

_STATUSES = {Code.INFEASIBLE: cp.INFEASIBLE, Code.UNBOUNDED: cp.UNBOUNDED, Code.LIMIT: cp.USER_LIMIT}


class Model:
    """`problem` is the user's and receives the results. `stand_ins` gives, by id, parameters to replace variables."""

    def __init__(self, problem: cp.Problem, stand_ins: Mapping[int, cp.Parameter] | None = None) -> None:
        self.problem, self._stand_ins = problem, stand_ins or {}
        self._general: General | None = None
        everything = list(nodes([problem.objective, *problem.constraints]))
        self._constants = [node for node in everything if type(node) is cp.Constant]
        with quietly():
            posed = rebuilt_problem(problem, self._replaced) if stand_ins else problem
            self._posed = as_meant(posed)
        self._regression = RegressionRoute(self._posed)

    def _replaced(self, node: Node) -> Node:
        return self._stand_ins.get(node.id, node) if isinstance(node, cp.Variable) else node

    def solve(self, request: Request, start: float) -> Diagnostics:
        """Solve, and set the values, duals and status. Whatever goes wrong, none is left from before."""
        try:
            found, solution = self._outcome(request.solver, request.tol, request.time_limit, start)
        finally:
            clear(self.problem)
        if solution is None:
            self._fail(found.problem)
        else:
            solution.primal_vars |= {key: parameter.value for key, parameter in self._stand_ins.items()}
            for variable in self.problem.variables():
                if variable.id not in solution.primal_vars:  # it occurs only in x**0, so any value will do
                    solution.primal_vars[variable.id] = variable.project(np.zeros(variable.shape))
            with quietly():
                self.problem.unpack(solution)
            solution.opt_val = self.problem.value
            found = self._in_own_terms(found)
        found = replace(found, seconds=time.perf_counter() - start)
        if found.solver:
            iterations = solution.attr.get("num_iters") if solution else None
            self.problem._solver_stats = SolverStats(found.solver, found.solver_seconds, num_iters=iterations)
            self.problem._compilation_time = found.modeling_seconds
        return found

    def _outcome(
        self, solver: str, tol: float | None, time_limit: float | None, start: float
    ) -> tuple[Diagnostics, Solution | None]:
        posed = self._posed
        refuse_unset(posed)
        try:
            named = None if solver.lower() == "auto" else backend(solver)
        except SpecError as error:
            return Diagnostics(Code.NOT_INSTALLED, str(error)), None
        try:
            if named:
                named.check_time_limit(time_limit)
        except SpecError as error:
            return Diagnostics(Code.NOT_APPLICABLE, str(error)), None
        deadline = start + (time_limit or np.inf)
        if outcome := self._regression.solve(named.name if named else "auto", tol, deadline):
            return outcome
        with quietly():
            refuse_nan(self._constants + posed.parameters())
            if not posed.variables():
                return _without_variables(posed)
            if posed.is_dcp():
                self._general = self._general or General(posed)
                return self._general.solve(named, tol, deadline)
            # It may still be convex: for these values of its parameters, or once its quadratics are multiplied out.
            posed = rebuilt_problem(posed, _evaluated)
            posed = multiplied_out(as_meant(posed))
            if posed.is_dcp():
                return General(posed).solve(named, tol, deadline)
            part, sentence = culprit(posed)
        return Diagnostics(Code.NOT_CONVEX, f"The model is not convex as written: {sentence}.", culprit=part), None

    def _in_own_terms(self, found: Diagnostics) -> Diagnostics:
        """A fit's bound is on the spec's objective, which lacks the problem's constant term and its sense."""
        objective, certificate = float(self.problem.value), found.certificate
        if found.fit and certificate:
            bound = objective - sense(self.problem) * (found.fit.objective - certificate.lower_bound)
            certificate = replace(certificate, lower_bound=bound)
        return replace(found, objective=objective, certificate=certificate)

    def _fail(self, code: Code) -> None:
        status = _STATUSES.get(code, cp.SOLVER_ERROR)
        if code in (Code.INFEASIBLE, Code.UNBOUNDED):
            solution = failure_solution(status)
            solution.opt_val *= sense(self.problem)
            self.problem.unpack(solution)
        else:
            self.problem._status = status  # unpack takes no other status without values


def clear(problem: cp.Problem) -> None:
    problem._clear_solution()
    problem._solver_stats = None


def _evaluated(node: Node) -> Node:
    return cp.Constant(node.value) if isinstance(node, cp.Parameter) else node


def _without_variables(problem: cp.Problem) -> tuple[Diagnostics, Solution | None]:
    if (check(problem).slacks < 0).any():
        return Diagnostics(Code.INFEASIBLE, "Infeasible: the model has no variables, and a constraint is false."), None
    return Diagnostics(Code.SOLVED, "Solved. The model has no variables."), Solution(cp.OPTIMAL, None, {}, {}, {})
