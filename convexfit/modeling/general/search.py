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
from .attainment import UNATTAINED, is_unattained
from .bounds import VariableBounds
from .candidates import candidates
from .choosing import classify, turns
from .outcome import ADVICE, Answer, Call, SearchResult, Source, Task
from .refuting import Refuter
from .runs import NOT_APPLICABLE, logged_run
from .scalings import Scaling
from .schedule import JudgedPoint, Schedule

MOST_STALLS = 3  # runs that a solver cannot finish, before it is the next solver's turn
NEAR = 1e-3  # a point this near to optimal shows whether the optimum is at infinity
POLISH_SECONDS = 0.2  # polish gets this long,
POLISH_SHARE = 2  # and this many times as long as the solver took
MOST_RETRIES = 2  # for a relative gap, once a tiny optimum is known to absolute accuracy


def search(program: ConeProgram, task: Task, source: Source | None = None) -> SearchResult:
    return _Search(program, task, source).outcome()


def solved(point: Point, judgement: Judgement, tol: float, solver: str) -> SearchResult:
    info = f"Solved. Feasibility, stationarity and the duality gap were recomputed and hold to {tol:g}."
    return SearchResult(Code.SOLVED, info, solver, judgement.certificate, point, judgement.objective)


def not_applicable(program: ConeProgram, found: Answer, task: Task) -> SearchResult:
    info = f"{found.error} Its class is {classify(program.structure)}."
    if task.named:
        return SearchResult(Code.NOT_APPLICABLE, f'{info} Use solver="auto".')
    return SearchResult(Code.NO_SOLVER, info)


class _Search:
    def __init__(self, program: ConeProgram, task: Task, source: Source | None) -> None:
        self._program, self._task, self._source = program, task, source
        self._refuter = Refuter(program, task, search)
        self._solver = self._claim = ""
        self._best: JudgedPoint | None = None
        self._fallback: JudgedPoint | None = None  # a point that is optimal if a tiny objective counts as 0
        self._runs = 0
        self._last: Answer | None = None

    def outcome(self) -> SearchResult:
        if self._task.purpose and self._task.is_late:
            return self._failure()
        if found := self._refuter.conflict_near(self._program.derived(VariableBounds).crossing()):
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

    def _turn(self, backend: Backend, end: float) -> SearchResult | None:
        task, self._solver = self._task, backend.name
        schedule = Schedule(self._program, backend, task.tol)
        stalls = retries = 0
        for scaling, accuracy, start in schedule:
            # A solver with no clock has a limit of iterations, which is patience enough.
            seconds = (end if backend.has_clock else task.deadline) - time.perf_counter()
            call = Call(backend, accuracy, seconds, task.options, task.verbose, start)
            self._last = found = logged_run(scaling, call, task)
            self._runs += 1
            if found.status == NOT_APPLICABLE:
                return not_applicable(self._program, found, task) if task.named else None
            if found.status in cp.settings.INF_OR_UNB:
                outcome = self._claimed(scaling, found)
            else:
                outcome = self._answered(scaling, found, schedule)
            if outcome:
                return outcome
            if self._fallback:
                retries += 1
            if time.perf_counter() >= end or retries > MOST_RETRIES or self._runs >= task.most_runs:
                break
            # On curved cones an inaccurate answer is usual, and the next run improves it.
            if found.status == cp.USER_LIMIT or (found.status != cp.OPTIMAL and not self._program.structure.cones):
                stalls += 1
            if stalls == MOST_STALLS and not task.named:
                break
        if self._fallback:
            return self._accepted(self._fallback)
        return None if time.perf_counter() >= end else self._refuted()

    def _refuted(self) -> SearchResult | None:
        """A solver often fails because there is nothing to find."""
        if proof := self._refuter.infeasible() or self._refuter.unbounded():
            return proof
        return self._unattained(self._best) if self._best and self._best.judgement.error <= NEAR else None

    def _unattained(self, near: JudgedPoint) -> SearchResult | None:
        if self._source and is_unattained(self._program, near, self._source, self._task, search):
            return SearchResult(Code.NUMERICAL, UNATTAINED)
        return None

    def _judged(self, point: Point, witness: Array | None, is_absolute: bool = False) -> Judgement:
        """A point that passes is judged again by the objective as the user wrote it, which is slower to evaluate."""
        program, tol, source = self._program, self._task.tol, self._source
        judgement = certify(program, point, tol, witness, is_absolute=is_absolute)
        if judgement.is_optimal and source and source.objective:
            return certify(program, point, tol, witness, source.objective(point), is_absolute=is_absolute)
        return judgement

    def _accepted(self, optimal: JudgedPoint) -> SearchResult:
        outcome = solved(optimal.point, optimal.judgement, self._task.tol, self._solver)
        return self._unattained(optimal) or outcome._replace(iterations=self._last and self._last.iterations)

    def _answered(self, scaling: Scaling, found: Answer, schedule: Schedule) -> SearchResult | None:
        """The outcome, if the solver's point is optimal or leads to one that is."""
        program, task = self._program, self._task
        if found.x is None:
            return None
        z = self._refuter.dual() if found.z is None else scaling.dual(found.z)
        if not (np.isfinite(x := scaling.primal(found.x)).all() and np.isfinite(z).all()):
            return None
        # A run that was cut short may never have left its starting point, so it confirms nothing.
        witness = None if found.status == cp.USER_LIMIT else scaling.origin
        is_vertex = self._solver == "HIGHS" and not program.structure.P.nnz
        deadline = min(task.deadline, time.perf_counter() + POLISH_SECONDS + POLISH_SHARE * found.seconds)
        # To go on from its first answer costs a first-order solver less than repairing that.
        may_repair = scaling.origin is not None or not Backend(self._solver).is_first_order
        attempts = []
        for point in candidates(program, x, z, scaling.units, is_vertex, deadline, may_repair):
            if (judgement := self._judged(point, witness)).is_optimal:
                return self._accepted(JudgedPoint(point, judgement))
            attempts.append(JudgedPoint(point, judgement))
        attempt = min(attempts, key=lambda each: each.judgement.error)
        error = attempt.judgement.error
        task.log.steps[-1] += f", but {error:.0e} off" if error > task.tol else ", to be confirmed"
        if self._best is None or error < self._best.judgement.error:
            self._best = attempt
        narrowest = min(attempts, key=lambda each: each.judgement.excess).point
        if (judgement := self._judged(narrowest, witness, is_absolute=True)).is_optimal:
            self._fallback = JudgedPoint(narrowest, judgement)
        # As a centre it counts by its own merit, apart from its distance from the witness.
        schedule.note(JudgedPoint(attempt.point, certify(program, attempt.point, task.tol, attempt.point.x)))
        # A solver of LPs and QPs that stalls far from feasible has often met a conflict.
        has_stalled = found.status != cp.OPTIMAL and attempt.judgement.certificate.verdict == Verdict.INFEASIBLE
        return self._refuter.quick_conflict() if has_stalled and not program.structure.cones else None

    def _claimed(self, scaling: Scaling, found: Answer) -> SearchResult | None:
        """The outcome, if the solver's claim that there is no optimum can be proved."""
        refuter = self._refuter
        self._claim = f"{self._solver} called the model {found.status.replace('_', ' ')}"
        if found.status.startswith(cp.UNBOUNDED):
            return refuter.unbounded(None if found.x is None else scaling.step(found.x)) or refuter.infeasible()
        ray = None if found.z is None else scaling.dual(found.z)
        if self._solver == "HIGHS":  # the simplex method's ray already names the fewest constraints
            return refuter.conflict_near(ray) or refuter.infeasible() or refuter.unbounded()
        return refuter.infeasible(ray) or refuter.unbounded()

    def _failure(self) -> SearchResult:
        last, tol = self._last, self._task.tol
        error = self._best.judgement.error if self._best else np.inf
        advice = "Check the names and values in options." if self._task.options else ADVICE
        if tol < error < np.inf:
            advice = f"The best attempt was {error:.0e} off, and tol is {tol:g}. {advice}"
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
            return SearchResult(code, info, self._solver)
        return SearchResult(code, info, self._solver, self._best.judgement.certificate, guess=self._best.point.z)
