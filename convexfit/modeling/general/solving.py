"""A convex problem that is no regression, from its cvxpy form to a checked answer."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from ...certify.general.optimality import certify
from ...cone_program import ConeProgram, Point
from ...conic.backends import Backend
from ..diagnostics import Code, Diagnostics
from ..request import Request
from ..trees import sense
from .bounds import Bounds
from .candidates import from_active_set
from .choosing import classify, default_tolerance
from .compiled import Compiled, Surprise
from .integers import search_integers
from .outcome import Outcome, Record, Task
from .parametric import Parametric
from .polish import guessed
from .search import search, solved

ACTIVE_SET = "active set"
# Learning the map from the parameters costs a compilation for each entry. It waits until the calls so far have cost
# this share of that.
EARNED = 1 / 8


class General:
    """It keeps its compiled form, and the last answer with its active set, from one solve to the next."""

    def __init__(self, problem: cp.Problem) -> None:
        self.problem, self._sense = problem, sense(problem)
        self.compiled: Compiled | None = None
        self.last: Outcome | None = None
        self._solved: ConeProgram | None = None  # the last program that cvxpy compiled and that had an answer
        self._parametric: Parametric | None = None
        self._calls, self._has_tried_map, self._kind = 0, False, ""

    def again(self, request: Request, deadline: float) -> Diagnostics | None:
        """The outcome, if it takes neither cvxpy nor a solver. The answer is then in `last`."""
        program = self._parametric and self._parametric.program()
        outcome = program and self._from_last(program, request.tol or default_tolerance(program.structure), deadline)
        return self._reported(outcome, Record([f"{ACTIVE_SET}, from the last answer"])) if outcome else None

    def solve(self, request: Request, named: Backend | None, deadline: float) -> tuple[Diagnostics, Solution | None]:
        try:
            return self._solve(request, named, deadline)
        except cp.SolverError as error:
            return Diagnostics(Code.NO_SOLVER, f"cvxpy cannot put this model in conic form: {error}"), None
        except Surprise as error:
            info = f"convexfit cannot read what cvxpy {cp.__version__} compiled ({error}). Upgrade convexfit."
            return Diagnostics(Code.FAILED, info), None

    def _solve(self, request: Request, named: Backend | None, deadline: float) -> tuple[Diagnostics, Solution | None]:
        before, self.compiled = self.compiled, Compiled(self.problem, self.compiled)
        program, record = self.compiled.program, Record()
        structure, self._kind = program.structure, classify(program.structure)
        if before is None or before.program.structure is not structure:
            self._parametric = None
        task = Task(
            request.tol or default_tolerance(structure), deadline, record, named, request.options, request.verbose
        )
        # A named solver must run in any case. And `again` has tried the last active set if it could.
        if named is None and self._parametric is None and (outcome := self._from_last(program, task.tol, deadline)):
            record.steps.append(f"{ACTIVE_SET}, from the last answer")
        elif len(structure.integers):
            outcome = _refusal(request, named) or search_integers(program, task)
        else:
            outcome = search(program, task, self._written)
        found = self._reported(outcome, record)
        if outcome.point is None:
            return replace(found, conflict=self._conflict(outcome.ray)), None
        self._calls, self._solved = self._calls + 1, program
        if named is None and outcome.active is not None:
            self._learn_map()
        solution = self.compiled.solution(outcome.point.x, outcome.point.z)
        solution.opt_val, solution.attr = found.objective, {"num_iters": outcome.iterations}
        if len(structure.integers):
            solution.dual_vars = {}
        return found, solution

    @property
    def is_quick(self) -> bool:
        return self._parametric is not None

    def _learn_map(self) -> None:
        entries = sum(each.size for each in self.problem.parameters())
        if not self._has_tried_map and self._calls > max(1, EARNED * entries):
            self._has_tried_map, self._parametric = True, Parametric.of(self.problem, self.compiled)

    def _from_last(self, program: ConeProgram, tol: float, deadline: float) -> Outcome | None:
        last = self.last
        if last is None or last.active is None or program.structure.cones or len(program.structure.integers):
            return None
        if (len(last.point.x), len(last.active)) != (len(program.c), len(program.b)):
            return None
        x, z, active = last.point.x, last.point.z, last.active
        if last.solver != ACTIVE_SET:
            x = self._solved.derived(Bounds).loosened(self._solved, x)
            active = guessed(self._solved, x, z)
        for point, active in from_active_set(program, x, z, active, deadline):
            judgement = certify(program, point, tol)
            if judgement.is_optimal:
                return solved(point, judgement, tol, ACTIVE_SET, active)
        return None

    def _reported(self, outcome: Outcome, record: Record) -> Diagnostics:
        certificate = outcome.certificate
        if certificate and self._sense < 0:
            certificate = replace(certificate, lower_bound=-certificate.lower_bound)
        if outcome.point is not None:
            self.last = outcome
        return Diagnostics(
            outcome.code,
            outcome.info,
            self._kind,
            outcome.solver,
            certificate,
            objective=self._sense * outcome.objective,
            solver_seconds=record.seconds,
            steps=tuple(record.steps),
        )

    def _written(self, point: Point) -> float:
        """The objective to minimise, as the user wrote it. Just outside an atom's domain, the program's stands in."""
        self.problem.unpack(self.compiled.solution(point.x, point.z))
        value = self._sense * float(self.problem.value)
        return value if np.isfinite(value) else -np.inf

    def _conflict(self, ray: Any) -> tuple[int, ...]:
        """The ids of the constraints that take part in a dual ray."""
        if ray is None:
            return ()
        duals = self.compiled.solution(np.zeros(len(self.compiled.program.c)), ray).dual_vars
        return tuple(each.id for each in self.problem.constraints if _is_nonzero(duals.get(each.id, 0)))


def _is_nonzero(dual: Any) -> bool:
    return any(map(_is_nonzero, dual)) if isinstance(dual, list | tuple) else bool(np.any(dual))


def _refusal(request: Request, named: Backend | None) -> Outcome | None:
    """Without integers the check holds any solver to `tol`. With them only the solver's own search can."""
    if named is None or request.tol is None or named.has_gap:
        return None
    info = f"convexfit cannot pass tol to {named.name} for a model with integers; got tol={request.tol:g}."
    return Outcome(Code.NOT_APPLICABLE, f'{info} Leave out tol, or use solver="auto".')
