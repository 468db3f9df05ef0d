"""Run solvers on a cone program until the checker accepts a point or a ray."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ...certify.certificate import Verdict
from ...certify.general.optimality import Judgement, certify
from ...certify.general.units import units
from ...cone_program import ConeProgram, Point
from ...conic.backends import Backend
from ...linalg.matrices import Array
from ..diagnostics import OUT_OF_TIME, Code
from . import frames, rays, related
from .bounds import Bounds
from .candidates import candidates
from .choosing import accuracy, classify, turns
from .frames import Frame
from .outcome import UNBOUNDED, Outcome, Task
from .runs import NOT_APPLICABLE, Call, Run, run

# An answer is solved around again unless it is this many times worse than the one before.
SETBACK = 10
REBALANCINGS = 3


class _Attempt(NamedTuple):
    point: Point
    judgement: Judgement


def logged_run(frame: Frame, call: Call, task: Task) -> Run:
    start = time.perf_counter()
    found = run(frame.program, call)
    task.record.seconds += time.perf_counter() - start
    how = f", {frame.name}" * bool(frame.name) + task.purpose
    task.record.steps.append(f"{call.backend.name} at {call.accuracy:.0e}{how}: {found.status}")
    return found


def solved(point: Point, judgement: Judgement, tol: float, solver: str, active: Array | None) -> Outcome:
    info = f"Solved. Feasibility, stationarity and the duality gap were recomputed and hold to {tol:g}."
    return Outcome(Code.SOLVED, info, solver, judgement.certificate, point, judgement.objective, active)


def not_applicable(program: ConeProgram, found: Run, task: Task) -> Outcome:
    info = f"{found.error} Its class is {classify(program.structure)}." + ' Use solver="auto".' * bool(task.named)
    return Outcome(Code.NOT_APPLICABLE if task.named else Code.NO_SOLVER, info)


class Search:
    """One program's attempts. `written` gives the objective as the user wrote it, at a point."""

    def __init__(self, program: ConeProgram, task: Task, written: Callable[[Point], float] | None = None) -> None:
        self._program, self._task, self._written = program, task, written
        self._solver: str | None = None
        self._best: _Attempt | None = None
        self._centre: _Attempt | None = None
        self._last: Run | None = None
        self._claim = ""
        self._asked: dict[Callable[..., ConeProgram], Outcome] = {}

    def outcome(self) -> Outcome:
        if (ray := self._program.derived(Bounds).crossing()) is not None and (found := self._conflict(ray)):
            return found
        finished = set()
        for backend, patience in turns(self._program.structure, self._task.named):
            if backend in finished:
                continue
            end = min(self._task.deadline, time.perf_counter() + patience)
            if found := self._turn(backend, end):
                return found._replace(solver=self._solver)
            if self._task.is_late:
                break
            if time.perf_counter() < end:
                finished.add(backend)
        return self._failure()

    def _turn(self, backend: Backend, end: float) -> Outcome | None:
        task, self._solver, self._centre = self._task, backend.name, None
        for count, frame in enumerate(self._frames()):
            # PIQP has no clock, and its limit of iterations is patience enough.
            left = (task.deadline if backend.name == "PIQP" or task.named else end) - time.perf_counter()
            start = None if frame.origin is None else frame.scaled_dual(self._centre.point.z)
            wanted = accuracy(self._program.structure, backend, task.tol, count)
            self._last = found = logged_run(frame, Call(backend, wanted, left, task.options, task.verbose, start), task)
            if found.status == NOT_APPLICABLE:
                return not_applicable(self._program, found, task)
            is_claim = found.status in cp.settings.INF_OR_UNB
            if outcome := self._claimed(frame, found) if is_claim else self._answered(frame, found):
                return outcome
            if time.perf_counter() >= end:
                return None
        return self._infeasible() or self._unbounded()

    def _frames(self) -> Iterator[Frame]:
        """As written and then rescaled, each followed by solves around its answer."""
        program = self._program
        yield Frame(program)
        if self._centre:
            yield frames.centred(program, self._centre.point)
        yield from self._rebalancings()
        self._centre = None
        yield frames.equilibrated(program)
        yield from self._rebalancings()

    def _rebalancings(self) -> Iterator[Frame]:
        for _ in range(REBALANCINGS):
            if (centre := self._centre) is None:
                return
            worth = max(centre.judgement.scale, centre.judgement.excess)
            worth = worth if 0 < worth < np.inf else self._program.derived(units).objective
            yield frames.rebalanced(self._program, centre.point, worth)
            if self._centre is centre:
                return

    def _answered(self, frame: Frame, found: Run) -> Outcome | None:
        """The outcome, if the solver's point is optimal or leads to one that is."""
        program, task = self._program, self._task
        z = np.zeros(len(program.b)) if found.z is None else frame.dual(found.z)
        if found.x is None or not (np.isfinite(x := frame.primal(found.x)).all() and np.isfinite(z).all()):
            return None
        witness = None if found.status == cp.USER_LIMIT else frame.origin
        is_vertex, attempts = self._solver == "HIGHS" and not program.structure.P.nnz, []
        for point, active in candidates(program, x, z, frame.rows, is_vertex):
            judgement = certify(program, point, task.tol, witness)
            if judgement.certificate.verdict == Verdict.OPTIMAL and self._written and program.structure.cones:
                judgement = certify(program, point, task.tol, witness, self._written(point))
            if judgement.certificate.verdict == Verdict.OPTIMAL:
                outcome = solved(point, judgement, task.tol, self._solver, active)
                return self._unattained(point, judgement) or outcome._replace(iterations=found.iterations)
            attempts.append(_Attempt(point, judgement))
        attempt = min(attempts, key=lambda each: each.judgement.error)
        error = attempt.judgement.error
        task.record.steps[-1] += f", but {error:.0e} off" if error > task.tol else ", to be confirmed"
        if witness is not None:  # its own merit, apart from its distance from the witness
            attempt = _Attempt(attempt.point, certify(program, attempt.point, task.tol, attempt.point.x))
        if not self._centre or attempt.judgement.error <= SETBACK * self._centre.judgement.error:
            self._centre = attempt
        if not self._best or error < self._best.judgement.error:
            self._best = min(attempts, key=lambda each: each.judgement.error)
        # A solver of LPs and QPs that ends far from feasible has often met a conflict.
        is_suspect = not program.structure.cones and attempt.judgement.certificate.verdict == Verdict.INFEASIBLE
        return self._infeasible() if is_suspect and found.status != cp.OPTIMAL else None

    def _claimed(self, frame: Frame, found: Run) -> Outcome | None:
        """The outcome, if the solver's claim that there is no optimum can be proved."""
        self._claim = f"{self._solver} called the model {found.status.replace('_', ' ')}"
        if found.status.startswith(cp.UNBOUNDED):
            return self._unbounded(None if found.x is None else frame.step(found.x)) or self._infeasible()
        # The simplex method's ray names the fewest constraints.
        outcome = None if self._solver == "HIGHS" else self._conflict_among(related.linear_part)
        if outcome is None and found.z is not None:
            outcome = self._conflict(frame.dual(found.z))
        return outcome or self._infeasible() or self._unbounded()

    def _ask(self, question: Callable[[ConeProgram], ConeProgram], purpose: str) -> Outcome:
        """The outcome of a related program, which is solved once. No such search asks the same of itself."""
        if question not in self._asked:
            search = Search(question(self._program), self._task.aside(purpose))
            unknown = Outcome(Code.NUMERICAL, "")
            search._asked = dict.fromkeys([related.feasibility, related.recession, *self._asked, question], unknown)
            self._asked[question] = search.outcome()
        return self._asked[question]

    def _conflict(self, ray: Array) -> Outcome | None:
        if (checked := rays.conflict(self._program, ray)) is None:
            return None
        info = "Infeasible: the constraints conflict. A combination of them that is a contradiction was checked."
        return Outcome(Code.INFEASIBLE, info, ray=checked)

    def _conflict_among(self, question: Callable[[ConeProgram], ConeProgram]) -> Outcome | None:
        if not self._program.structure.cones:
            question = related.feasibility
        found = self._ask(question, "for any feasible point")
        if found.ray is None:
            return None
        return found._replace(ray=np.pad(found.ray, (0, len(self._program.b) - len(found.ray))))

    def _infeasible(self) -> Outcome | None:
        return self._conflict_among(related.linear_part) or self._conflict_among(related.feasibility)

    def _unbounded(self, ray: Array | None = None) -> Outcome | None:
        program = self._program
        if not program.c.any():
            return None
        if ray is None or not rays.has_descent(program, ray):
            point = self._ask(related.recession, "for a direction of descent").point
            if point is None or not rays.has_descent(program, point.x):
                return None
        is_feasible = self._ask(related.feasibility, "for any feasible point").code == Code.SOLVED
        return Outcome(Code.UNBOUNDED, UNBOUNDED) if is_feasible else self._infeasible()

    def _unattained(self, point: Point, judgement: Judgement) -> Outcome | None:
        if not self._program.structure.cones or self._task.purpose:
            return None
        if (escape := related.escape(self._program, point, judgement.excess)) is None:
            return None
        if not Search(escape, self._task.aside("for a way to infinity")).outcome().objective < -0.5:
            return None
        info = (
            "The model has no optimum: the objective only approaches its best value as the variables grow without "
            "limit, as in logistic regression on separated classes. Bound the variables, or add a penalty on them."
        )
        return Outcome(Code.NUMERICAL, info)

    def _failure(self) -> Outcome:
        last, tol = self._last, self._task.tol
        error = self._best.judgement.error if self._best else np.inf
        best = f"The best attempt was {error:.0e} off, and tol is {tol:g}. " * (tol < error < np.inf)
        advice = f"{best}Rescale the model, bound its variables, name another solver or raise tol."
        if self._task.is_late:
            code, info = Code.LIMIT, OUT_OF_TIME
        elif self._claim:
            code, info = Code.NUMERICAL, f"{self._claim}, but that could not be confirmed. {advice}"
        elif last and last.status == cp.USER_LIMIT:
            code, info = Code.LIMIT, f"{self._solver} reached its limit of iterations. {advice}"
        elif not self._best and last and last.error:
            code, info = Code.FAILED, f"The solver failed: {last.error.rstrip('.')}. {advice}"
        else:
            code, info = Code.NUMERICAL, f"No answer passed the check. {advice}"
        return Outcome(code, info, self._solver, self._best.judgement.certificate if self._best else None)
