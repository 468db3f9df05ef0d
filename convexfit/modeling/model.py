"""One model, prepared once and solved for its parameters' current values."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solution import Solution

from ..conic.backends import Backend, backend
from ..errors import SpecError
from ..linalg.matrices import dense
from ..quiet import aloud, quietly
from .ambiguities import refuse_columns_as_rows, refuse_misreadings
from .diagnostics import Code, Diagnostics
from .edges import has_unsound_value
from .formulas import Formulas
from .general.solving import GeneralRoute
from .meaning import as_meant, at_current_values
from .pins import pins_among
from .regression.solving import RegressionRoute
from .request import Request
from .results import Reply, Scatter, clear, store, store_failure, store_statistics
from .roundings import has_rounded_exponent, unrounded
from .screening import culprit, is_dcp, refuse_nan, refuse_unset
from .trees import Node, all_nodes, nodes, opened, reading, rebuilt_problem, sense, written
from .verbs import check

_SECOND_TRY = 100_000  # a regression that fails is solved as written, if its data has no more entries than this
_MOST_SHOWN = 4  # of the constraints that conflict


class PreparedModel:
    """`problem` is the user's and receives the results. `stand_ins` gives, by id, parameters to replace variables.

    `posed` is the problem as its writer meant it.
    """

    def __init__(self, problem: cp.Problem, stand_ins: Mapping[int, cp.Parameter] | None = None) -> None:
        self.problem, self._stand_ins = problem, stand_ins or {}
        self._replaced_variables = [each for each in problem.variables() if each.id in self._stand_ins]
        everything = all_nodes(problem)
        self._constants = [node for node in everything if type(node) is cp.Constant]
        if stand_ins:
            refuse_columns_as_rows(everything)  # a parameter in a vector's place shows no orientation
        with quietly():
            self._written = rebuilt_problem(problem, self._replaced) if stand_ins else problem
            refuse_misreadings(all_nodes(self._written) if stand_ins else everything)
        # cvxpy does not list those inside a perspective.
        written_out = [node for node in everything if isinstance(node, cp.Parameter)]
        self._parameters = list({each.id: each for each in written_out + self._written.parameters()}.values())
        self._patterned = [leaf for leaf in problem.variables() + self._parameters if leaf.sparse_idx is not None]
        self._pose(Formulas())

    def _pose(self, formulas: Formulas) -> None:
        with quietly():
            self.posed = as_meant(self._written, formulas)
        self._formulas = formulas
        self._regression = RegressionRoute(self.posed)
        self._general: GeneralRoute | None = None
        self._scatter: Scatter | None = None
        self._has_tried_scatter = False

    def _refresh(self) -> None:
        """Evaluate the functions of parameters. One that has left its sign can no longer prove convexity by it."""
        refuse_unset(self._parameters)
        while unsigned := self._formulas.refresh(self.posed):
            self._pose(Formulas(self._formulas.unsigned | unsigned))

    def _replaced(self, node: Node) -> Node:
        return self._stand_ins.get(node.id, node) if isinstance(node, cp.Variable) else node

    def solve(self, request: Request, start: float) -> Diagnostics:
        """Solve, and set the values, duals and status. Whatever goes wrong, none is left from before."""
        with reading(self._patterned):
            return self._solve(request, start)

    def _solve(self, request: Request, start: float) -> Diagnostics:
        try:
            self._refresh()
            if (found := self._again(request, start)) is not None:
                return found
            found, solution = self._outcome(request, start)
            self._learn_scatter()
        except BaseException:
            clear(self.problem)
            raise
        clear(self.problem)
        if solution is None:
            store_failure(self.problem, found.problem)
            found = self._with_conflict(found)
        else:
            found = self._in_own_terms(found, self._store(solution))
        found = replace(found, seconds=time.perf_counter() - start)
        if found.solver:
            store_statistics(self.problem, found, solution.attr.get("num_iters") if solution else None)
        return found

    def _again(self, request: Request, start: float) -> Diagnostics | None:
        """The quick way through a repeated call, where there is one."""
        if self._general is None or self._scatter is None:
            return None
        with np.errstate(all="ignore"):
            outcome = self._general.again(request, start + (request.time_limit or np.inf))
        if outcome is None:
            return None
        found, vector = outcome
        self._scatter.store(vector, found.objective)
        for variable in self._replaced_variables:
            variable.save_value(self._stand_ins[variable.id].value)
        found = replace(found, seconds=time.perf_counter() - start)
        store_statistics(self.problem, found)
        return found

    def _learn_scatter(self) -> None:
        if self._general and not self._has_tried_scatter and (probed := self._general.probe()):
            probe, solution = probed
            clear(self.problem)
            self._store(solution)
            self._has_tried_scatter, self._scatter = True, Scatter.learnt(self.problem, probe, set(self._stand_ins))

    def _store(self, solution: Solution) -> float:
        solution.primal_vars |= {key: parameter.value for key, parameter in self._stand_ins.items()}
        atoms = nodes([self.problem.objective])
        is_evaluable = not any(has_rounded_exponent(each) or has_unsound_value(each) for each in atoms)
        return store(self.problem, solution, is_evaluable or solution.opt_val is None)

    def _outcome(self, request: Request, start: float) -> Reply:
        try:
            named = None if request.solver.lower() == "auto" else backend(request.solver)
        except SpecError as error:
            return Diagnostics(Code.NOT_INSTALLED, str(error)), None
        try:
            if named:
                named.check_time_limit(request.time_limit)
        except SpecError as error:
            return Diagnostics(Code.NOT_APPLICABLE, str(error)), None
        deadline = start + (request.time_limit or np.inf)
        with aloud() if request.verbose else nullcontext():
            # A solver's own options are meant for the model as it is written.
            outcome = None if request.options else self._as_regression(request, named, deadline)
        return outcome or self._as_written(request, named, deadline)

    def _as_regression(self, request: Request, named: Backend | None, deadline: float) -> Reply | None:
        outcome = self._regression.solve(named.name if named else "auto", request.tol, deadline)
        if outcome is None or named:
            return outcome
        found, _ = outcome
        if request.verbose:
            print(*found.steps or [found.info], sep="\n")
        if found.problem != Code.NUMERICAL or sum(each.size for each in self._constants) > _SECOND_TRY:
            return outcome
        second, solution = self._as_written(request, None, deadline)
        return (second, solution) if second.problem in (Code.SOLVED, Code.INFEASIBLE) else outcome

    def _as_written(self, request: Request, named: Backend | None, deadline: float) -> Reply:
        posed = self.posed
        with quietly():
            refuse_nan(self._constants + posed.parameters())
            _densify(posed.parameters())
            if not posed.variables():
                return _without_variables(posed)
            if self._general is None and is_dcp(posed):
                self._general = _general_route(posed)
            if self._general:
                return self._general.solve(request, named, deadline)
            posed = at_current_values(posed)
            if is_dcp(posed):
                return _general_route(posed).solve(request, named, deadline)
            part, sentence = culprit(posed)
        return Diagnostics(Code.NOT_CONVEX, f"The model is not convex as written: {sentence}.", culprit=part), None

    def _in_own_terms(self, found: Diagnostics, objective: float) -> Diagnostics:
        """A fit's bound is on the spec's objective, which lacks the problem's constant term and its sense."""
        certificate = found.certificate
        if found.fit and certificate:
            bound = objective - sense(self.problem) * (found.fit.objective - certificate.lower_bound)
            certificate = replace(certificate, lower_bound=bound)
        elif found.fits and certificate:  # whose bound is relative to the objective
            certificate = replace(certificate, lower_bound=objective + sense(self.problem) * certificate.lower_bound)
        return replace(found, objective=objective, certificate=certificate)

    def _with_conflict(self, found: Diagnostics) -> Diagnostics:
        """The routes name a conflict's constraints by their ids."""
        ids = set(found.conflict)
        involved = [each for each in self.problem.constraints if each.id in ids]
        pins = pins_among(involved)
        ids -= {each.id for each in pins}
        conflict = tuple(each for each in involved if each.id in ids)
        info = found.info
        if pins:
            info += f" The value given for {', '.join(written(each.args[0]) for each in pins)} takes part."
        if conflict:
            info += f" See result.conflict: {'; '.join(map(written, conflict[:_MOST_SHOWN]))}"
        if len(conflict) > _MOST_SHOWN:
            info += "; …"
        return replace(found, conflict=conflict, info=info)


def _general_route(problem: cp.Problem) -> GeneralRoute:
    return GeneralRoute(unrounded(rebuilt_problem(problem, opened)))


def _densify(parameters: list[cp.Parameter]) -> None:
    """cvxpy takes a sparse value for a parameter, but cannot compile with it."""
    for parameter in parameters:
        if sp.issparse(parameter.value):
            parameter.save_value(dense(parameter.value))


def _without_variables(problem: cp.Problem) -> Reply:
    if false := tuple(row.constraint.id for row in check(problem) if row.slack < 0):
        info = "Infeasible: the model has no variables, and a constraint is false."
        return Diagnostics(Code.INFEASIBLE, info, conflict=false), None
    return Diagnostics(Code.SOLVED, "Solved. The model has no variables."), Solution(cp.OPTIMAL, None, {}, {}, {})
