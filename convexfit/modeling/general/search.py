"""Run solvers on a cone program until the checker accepts a point or a ray."""

from __future__ import annotations

import time

import cvxpy as cp
import numpy as np

from ...certify.certificate import Verdict
from ...certify.general.optimality import Judgement, certify
from ...cone_program import ConeProgram, Point
from ...conic.backends import Backend
from ...linalg.matrices import Array
from ..diagnostics import OUT_OF_TIME, Code
from .bounds import Bounds
from .candidates import candidates
from .choosing import classify, turns
from .frames import Frame
from .outcome import ADVICE, Call, Outcome, Run, Source, Task
from .refuting import Refuter
from .runs import NOT_APPLICABLE, logged_run
from .schedule import Attempt, Schedule

MOST_STALLS = 3  # runs that a solver cannot finish, before it is the next solver's turn
NEAR = 1e-3  # a point this near to optimal shows whether the optimum is at infinity
POLISH_SECONDS, POLISH_SHARE = 0.2, 2  # polish gets this long, and this many times as long as the solver took
MOST_RETRIES = 2  # for a relative gap, once a tiny optimum is known to absolute accuracy


def search(program: ConeProgram, task: Task, source: Source | None = None) -> Outcome:
    return _Search(program, task, source).outcome()


def solved(point: Point, judgement: Judgement, tol: float, solver: str) -> Outcome:
    info = f"Solved. Feasibility, stationarity and the duality gap were recomputed and hold to {tol:g}."
    return Outcome(Code.SOLVED, info, solver, judgement.certificate, point, judgement.objective)


def not_applicable(program: ConeProgram, found: Run, task: Task) -> Outcome:
    info = f"{found.error} Its class is {classify(program.structure)}." + ' Use solver="auto".' * bool(task.named)
    return Outcome(Code.NOT_APPLICABLE if task.named else Code.NO_SOLVER, info)


class _Search:
    def __init__(self, program: ConeProgram, task: Task, source: Source | None) -> None:
        self._program, self._task, self._source = program, task, source
        self._refuter = Refuter(program, task, search)
        self._solver = self._claim = ""
        self._best: Attempt | None = None
        self._fallback: Attempt | None = None  # a point that is optimal if a tiny objective counts as 0
        self._runs = 0
        self._last: Run | None = None

    def outcome(self) -> Outcome:
        if self._task.purpose and self._task.is_late:
            return self._failure()
        if found := self._refuter.conflict_near(self._program.derived(Bounds).crossing()):
            return found
        finished = set()
        for backend, patience in turns(self._program.structure, self._task.named):
            if backend in finished:
                continue
            end = min(self._task.deadline, time.perf_counter() + patience)
            if found := self._turn(backend, end):
                return found._replace(solver=self._solver)
            if self._task.is_late or self._runs >= self._task.most_runs:
                break
            if time.perf_counter() < end:
                finished.add(backend)
        return self._failure()

    def _turn(self, backend: Backend, end: float) -> Outcome | None:
        task, self._solver = self._task, backend.name
        schedule = Schedule(self._program, backend, task.tol)
        stalls = retries = 0
        for frame, accuracy, start in schedule:
            # A solver with no clock has a limit of iterations, which is patience enough.
            seconds = (end if backend.has_clock else task.deadline) - time.perf_counter()
            call = Call(backend, accuracy, seconds, task.options, task.verbose, start)
            self._last = found = logged_run(frame, call, task)
            self._runs += 1
            if found.status == NOT_APPLICABLE:
                return not_applicable(self._program, found, task) if task.named else None
            is_claim = found.status in cp.settings.INF_OR_UNB
            if outcome := self._claimed(frame, found) if is_claim else self._answered(frame, found, schedule):
                return outcome
            retries += self._fallback is not None
            if time.perf_counter() >= end or retries > MOST_RETRIES or self._runs >= task.most_runs:
                break
            is_curved = bool(self._program.structure.cones)
            stalls += found.status == cp.USER_LIMIT if is_curved else found.status != cp.OPTIMAL
            if stalls == MOST_STALLS and not task.named:
                break
        if self._fallback:
            return self._accepted(*self._fallback)
        return None if time.perf_counter() >= end else self._refuted()

    def _refuted(self) -> Outcome | None:
        """A solver often fails because there is nothing to find."""
        refuter, best = self._refuter, self._best
        is_near = best and best.judgement.error <= NEAR
        unattained = refuter.unattained(best.point, best.judgement.excess, self._source) if best and is_near else None
        return refuter.infeasible() or refuter.unbounded() or unattained

    def _judged(self, point: Point, witness: Array | None, is_absolute: bool = False) -> Judgement:
        program, tol, written = self._program, self._task.tol, self._source and self._source.objective
        judgement = certify(program, point, tol, witness, is_absolute=is_absolute)
        if judgement.is_optimal and written and program.structure.cones:
            return certify(program, point, tol, witness, written(point), is_absolute=is_absolute)
        return judgement

    def _accepted(self, point: Point, judgement: Judgement) -> Outcome:
        outcome = solved(point, judgement, self._task.tol, self._solver)
        refusal = self._refuter.unattained(point, judgement.excess, self._source)
        return refusal or outcome._replace(iterations=self._last and self._last.iterations)

    def _answered(self, frame: Frame, found: Run, schedule: Schedule) -> Outcome | None:
        """The outcome, if the solver's point is optimal or leads to one that is."""
        program, task = self._program, self._task
        if found.x is None:
            return None
        z = self._refuter.dual() if found.z is None else frame.dual(found.z)
        if not (np.isfinite(x := frame.primal(found.x)).all() and np.isfinite(z).all()):
            return None
        # A run that was cut short may never have left its starting point, so it confirms nothing.
        witness = None if found.status == cp.USER_LIMIT else frame.origin
        is_vertex = self._solver == "HIGHS" and not program.structure.P.nnz
        deadline = min(task.deadline, time.perf_counter() + POLISH_SECONDS + POLISH_SHARE * found.seconds)
        # To go on from its first answer costs a first-order solver less than repairing that.
        may_repair = frame.origin is not None or not Backend(self._solver).is_first_order
        attempts = []
        for point in candidates(program, x, z, frame.units, is_vertex, deadline, may_repair):
            if (judgement := self._judged(point, witness)).is_optimal:
                return self._accepted(point, judgement)
            attempts.append(Attempt(point, judgement))
        attempt = min(attempts, key=lambda each: each.judgement.error)
        error = attempt.judgement.error
        task.record.steps[-1] += f", but {error:.0e} off" if error > task.tol else ", to be confirmed"
        if self._best is None or error < self._best.judgement.error:
            self._best = attempt
        narrowest = min(attempts, key=lambda each: each.judgement.excess).point
        if (judgement := self._judged(narrowest, witness, is_absolute=True)).is_optimal:
            self._fallback = Attempt(narrowest, judgement)
        # As a centre it counts by its own merit, apart from its distance from the witness.
        schedule.note(Attempt(attempt.point, certify(program, attempt.point, task.tol, attempt.point.x)))
        # A solver of LPs and QPs that stalls far from feasible has often met a conflict.
        has_stalled = found.status != cp.OPTIMAL and attempt.judgement.certificate.verdict == Verdict.INFEASIBLE
        return self._refuter.quick_conflict() if has_stalled and not program.structure.cones else None

    def _claimed(self, frame: Frame, found: Run) -> Outcome | None:
        """The outcome, if the solver's claim that there is no optimum can be proved."""
        refuter = self._refuter
        self._claim = f"{self._solver} called the model {found.status.replace('_', ' ')}"
        if found.status.startswith(cp.UNBOUNDED):
            return refuter.unbounded(None if found.x is None else frame.step(found.x)) or refuter.infeasible()
        ray = None if found.z is None else frame.dual(found.z)
        if self._solver == "HIGHS":
            return refuter.conflict_near(ray) or refuter.infeasible() or refuter.unbounded()
        return refuter.infeasible(ray) or refuter.unbounded()

    def _failure(self) -> Outcome:
        last, tol = self._last, self._task.tol
        error = self._best.judgement.error if self._best else np.inf
        best = f"The best attempt was {error:.0e} off, and tol is {tol:g}. " * (tol < error < np.inf)
        advice = best + ("Check the names and values in options." if self._task.options else ADVICE)
        if self._task.is_late:
            code, info = Code.LIMIT, OUT_OF_TIME
        elif self._claim:
            code, info = Code.NUMERICAL, f"{self._claim}, but that could not be confirmed. {advice}"
        elif last and last.status == cp.USER_LIMIT and self._task.named:
            code, info = Code.LIMIT, f"{self._solver} reached its limit of iterations or time. {advice}"
        elif not self._best and last and last.error:
            code, info = Code.FAILED, f"The solver failed: {last.error.rstrip('.')}. {advice}"
        else:
            code, info = Code.NUMERICAL, f"No answer passed the check. {advice}"
        if self._best is None:
            return Outcome(code, info, self._solver)
        return Outcome(code, info, self._solver, self._best.judgement.certificate, guess=self._best.point.z)
