"""A convex problem that is no regression, from its cvxpy form to a checked answer."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from ...cone_program import Point, Structure
from ...conic.backends import Backend
from ...linalg.matrices import Array, dense
from ...quiet import quietly
from ..atoms import AddExpression
from ..diagnostics import Code, Diagnostics
from ..edges import has_unsound_value
from ..request import Request
from ..results import Reply
from ..trees import nodes, sense
from .choosing import classify, default_tolerance
from .compiled import Compiled, UnknownForm
from .integers import search_integers
from .outcome import Log, SearchResult, Source, Task
from .repeating import HotStart
from .search import search

_GROSS = 1e-2  # a share of a constraint's terms that no tolerance explains


class GeneralRoute:
    """It keeps its compiled form and its last answer from one solve to the next."""

    def __init__(self, problem: cp.Problem) -> None:
        self._problem, self._sense, self._hot_start = problem, sense(problem), HotStart(problem)
        self._compiled: Compiled | None = None
        self._kind = ""

    def probe(self) -> tuple[Array, Solution] | None:
        """A vector (x, z) and the solution that it stands for, once `again` may give such vectors."""
        return self._compiled.probe() if self._compiled and self._hot_start.parametric else None

    def again(self, request: Request, deadline: float) -> tuple[Diagnostics, Array] | None:
        """The outcome and the vector (x, z), if there is an optimum and it takes no cvxpy."""
        if self._hot_start.parametric is None or (program := self._hot_start.parametric.program()) is None:
            return None
        task = _task(program.structure, request, None, deadline)
        if (outcome := self._hot_start.outcome(program, task)) is None:
            with quietly():
                outcome = search(program, task)
            self._hot_start.keep(program, outcome)
        if outcome.point is None:
            return None
        return self._reported(outcome, task.log), np.concatenate([outcome.point.x, outcome.point.z])

    def solve(self, request: Request, named: Backend | None, deadline: float) -> Reply:
        try:
            self._compiled = Compiled(self._problem, self._compiled)
            return self._solve(self._compiled, request, named, deadline)
        except cp.SolverError as error:
            return Diagnostics(Code.NO_SOLVER, f"cvxpy cannot put this model in conic form: {error}"), None
        except UnknownForm as error:
            info = f"convexfit cannot read what cvxpy {cp.__version__} compiled ({error}). Upgrade convexfit."
            return Diagnostics(Code.FAILED, info), None

    def _solve(self, compiled: Compiled, request: Request, named: Backend | None, deadline: float) -> Reply:
        program, structure = compiled.program, compiled.program.structure
        task, self._kind = _task(structure, request, named, deadline), classify(structure)
        if len(structure.integers):
            outcome = _refusal(request, named) or search_integers(program, task)
        elif named:  # it must run in any case
            outcome = search(program, task, self._source(compiled))
        else:
            outcome = self._hot_start.outcome(program, task) or search(program, task, self._source(compiled))
            self._hot_start.note(compiled, outcome)
        found = self._reported(outcome, task.log)
        if outcome.point is None:
            return replace(found, conflict=self._conflict(compiled, outcome.ray)), None
        solution = compiled.solution(outcome.point.x, outcome.point.z)
        solution.opt_val, solution.attr = found.objective, {"num_iters": outcome.iterations}
        if len(structure.integers):
            solution.dual_vars = {}
        return found, solution

    def _reported(self, outcome: SearchResult, log: Log) -> Diagnostics:
        certificate = outcome.certificate
        if certificate and self._sense < 0:
            certificate = replace(certificate, lower_bound=-certificate.lower_bound)
        return Diagnostics(
            outcome.code,
            outcome.info,
            self._kind,
            outcome.solver,
            certificate,
            objective=self._sense * outcome.objective,
            solver_seconds=log.seconds,
            steps=tuple(log.steps),
        )

    @cached_property
    def _is_evaluable(self) -> bool:
        return not any(map(has_unsound_value, nodes([self._problem.objective])))

    def _source(self, compiled: Compiled) -> Source | None:
        if not compiled.program.structure.cones:
            return None
        return Source(partial(self._written, compiled) if self._is_evaluable else None, compiled.auxiliary_columns)

    def _written(self, compiled: Compiled, point: Point) -> float:
        """The objective to minimise, as the user wrote it. Just outside an atom's domain, the program's stands in.

        It is infinite if a constraint as written is plainly broken, which shows that cvxpy compiled something else.
        """
        self._problem.unpack(compiled.solution(point.x, point.z))
        value = self._sense * float(self._problem.value)
        if max(map(_overrun, self._problem.constraints), default=0) > _GROSS:
            return np.inf
        return value if np.isfinite(value) else -np.inf

    def _conflict(self, compiled: Compiled, ray: Array | None) -> tuple[int, ...]:
        """The ids of the constraints that take part in a dual ray."""
        if ray is None:
            return ()
        duals = compiled.solution(np.zeros(len(compiled.program.c)), ray).dual_vars
        return tuple(each.id for each in self._problem.constraints if _is_nonzero(duals.get(each.id, 0)))


def _task(structure: Structure, request: Request, named: Backend | None, deadline: float) -> Task:
    tol = request.tol or default_tolerance(structure)
    return Task(tol, deadline, Log(), named, request.options, request.verbose)


def _overrun(constraint: Any) -> float:
    """By what share of its terms a curved inequality is broken, in the entries that have a constant term."""
    side: Any = constraint.expr if isinstance(constraint, cp.constraints.Inequality) else None
    if type(side) is not AddExpression or side.is_affine() or any(map(has_unsound_value, nodes([side]))):
        return 0.0
    terms: list[Any] = [dense(arg.value) for arg in side.args]
    fixed = sum(term for term, arg in zip(terms, side.args, strict=True) if arg.is_constant())
    shares = np.where(fixed != 0, sum(terms) / sum(map(abs, terms)), 0)
    return float(np.nan_to_num(shares, posinf=0).max())


def _is_nonzero(dual: Any) -> bool:
    return any(map(_is_nonzero, dual)) if isinstance(dual, list | tuple) else bool(np.any(dual))


def _refusal(request: Request, named: Backend | None) -> SearchResult | None:
    """Without integers the check holds any solver to `tol`. With them only the solver's own search can."""
    if named is None or request.tol is None or named.has_gap:
        return None
    info = f"convexfit cannot pass tol to {named.name} for a model with integers; got tol={request.tol:g}."
    return SearchResult(Code.NOT_APPLICABLE, f'{info} Leave out tol, or use solver="auto".')
