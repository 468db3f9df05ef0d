"""The flow of a fit, and nothing else.

Spec + data → Problem → reduce → condition → engine → polish → certify → Fit
                           ↑                                      │
                           └─────────── not certified ────────────┘
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from .certify.certificate import Certificate, Verdict, certify
from .certify.rounding import modest
from .conflicts import check_feasible
from .engines.choice import Route, formula_for, routes
from .engines.conditioning import Effort, Frame
from .engines.conic import Conic
from .engines.engine import Clock, Engine, Failure, Point, TimeUp, Unsuited
from .engines.formula import Formula, relative_distance
from .engines.pivoting import Pivoting
from .engines.polish import polish
from .engines.shrinkage import Shrinkage
from .errors import SolveError, SpecError
from .fit import Fit
from .linalg.matrices import Array, norm
from .problem import Problem
from .problem.data import prepare
from .problem.problem import Snapshot
from .problem.program import Program
from .problem.scales import tidied
from .reductions import reduce, working_set
from .reductions.task import Result, Task
from .reporting import fit_of
from .spec.arguments import number
from .spec.model import Spec, checked


def solve(
    spec: Spec,
    A: Any,
    b: Any,
    *,
    weights: Any = None,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> Fit:
    """Fit a spec to data. Returns a Fit that is certified optimal within the relative `tol`, or raises.

    `solver` is "auto" or the name of any solver that cvxpy has installed; a named one is never swapped for another.
    `time_limit` is in seconds and covers all attempts. `SolveError` carries the best attempt as `fit`, and
    `InfeasibleError` names the constraints that conflict.
    """
    clock = Clock(None if time_limit is None else number(time_limit, "time_limit", 0, strict=True))
    return solve_problem(Problem(checked(spec), prepare(A, b, weights)), solver=solver, tol=tol, clock=clock)


def solve_problem(
    problem: Problem,
    *,
    solver: str | Iterable[Route] = "auto",
    tol: float = 1e-8,
    clock: Clock | None = None,
    start: Fit | None = None,
) -> Fit:
    """`solve` for a prepared problem. `start` is a fit of a neighbouring problem on the same data."""
    run = _Run(problem, number(tol, "tol", 1e-14, 0.1), clock or Clock())
    plan = solver if isinstance(solver, list) else routes(problem, solver)
    with np.errstate(all="ignore"):
        return run.follow(plan, None if start is None else start.point)


class _Attempt(NamedTuple):
    snapshot: Snapshot
    point: Point
    certificate: Certificate
    engine: str

    @property
    def is_final(self) -> bool:
        """Certified, and polished too unless it is an exact fit."""
        return self.certificate.verdict == Verdict.OPTIMAL and (self.point.settled or not self.certificate.lower_bound)

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Lower is better."""
        verdict, objective = self.certificate.verdict, self.snapshot.objective
        infeasible = verdict == Verdict.INFEASIBLE
        return (
            verdict != Verdict.OPTIMAL,
            infeasible,
            self.certificate.violation if infeasible else np.nan_to_num(objective, nan=np.inf),
        )


@dataclass
class _Run:
    problem: Problem
    tol: float
    clock: Clock
    steps: list[str] = field(default_factory=list)
    best: _Attempt | None = None
    own: Array | None = None  # a back end's first point, before any polish
    is_checked: bool = False  # for conflicting constraints

    def follow(self, plan: Iterable[Route], warm: Point | None) -> Fit:
        """Try each route until one is certified."""
        reason, unsuited = "", set()
        try:
            for engine, effort in plan:
                if engine.name in unsuited:
                    continue
                try:
                    attempt = self._attempt(engine, effort, warm)
                except Unsuited as error:
                    unsuited.add(engine.name)
                    reason = reason or f"{engine.name} cannot solve this spec: {error}"
                    continue
                except (Failure, LinAlgError) as error:
                    reason = f"{engine.name} failed: {error}"
                else:
                    if attempt.is_final:
                        return self._fit(attempt)
                    self.best = min(filter(None, (attempt, self.best)), key=lambda each: each.rank)
                    evidence = attempt.certificate
                    reason = (
                        f"{engine.name} left a gap of {evidence.gap:.1e} and a violation of {evidence.violation:.1e}"
                    )
                self.steps.append(reason)
                self._check_feasible()
                warm = None
        except TimeUp:
            reason = f"the time limit of {self.clock.limit:g} s ran out"
        return self._conclude(reason, bool(unsuited))

    def _attempt(self, engine: Engine, effort: Effort, warm: Point | None) -> _Attempt:
        """Reduce, solve and polish; then certify, polishing again from the user's data while that helps."""
        problem, formula = self.problem, engine if isinstance(engine, Formula) else formula_for(self.problem)

        def polished(frame: Frame, point: Point) -> Point:
            if (
                problem.has_formula and effort <= Effort.ORTHOGONAL
            ):  # the active set's linear system is then the whole problem
                return formula.solve(Frame(frame.program.centred(point.z), effort), self.clock)
            return polish(frame, point, self.clock)

        def run(program: Program, y: Array | None, rough: bool = False) -> Point:
            frame = Frame(program, effort, rough)
            if y is not None:
                return polished(frame, Point(program.z, y))
            try:
                point = engine.solve(frame, self.clock)
            except Failure:
                self._check_feasible()
                raise
            if self.own is None and isinstance(engine, Conic) and program.box.is_parabola:
                self.own = point.z
            return point if point.settled or rough else polished(frame, point)

        def cold(program: Program, rough: bool) -> Point:
            if isinstance(engine, Shrinkage | Formula | Pivoting):
                return run(program, None)
            if warm is not None and warm.y.shape == program.d.shape and (point := again(program, warm.y)).settled:
                return point
            return working_set.solve(program, None, lambda small, y: run(small, y, rough), self.steps.append)

        def again(program: Program, y: Array) -> Point:
            return working_set.solve(program, y.copy(), run, lambda note: None)

        self.clock.check()
        self.steps.append(engine.name + (f", conditioned as {effort.name.lower().replace('_', ' ')}" if effort else ""))
        start = self.best.snapshot.z if self.best and np.isfinite(self.best.snapshot.objective) else None
        if start is not None and modest(problem, start) is not start:
            start = None
        if warm is not None and not isinstance(engine, Shrinkage | Formula | Pivoting):
            start = warm.z
        result = reduce(problem, start, Task(cold, again, self.steps.append), whole=effort > Effort.ORTHOGONAL)
        return self._certified(result, engine.name, again)

    def _certified(self, result: Result, name: str, again: Callable[[Program, Array], Point]) -> _Attempt:
        problem, (snapshot, point), stride = self.problem, result, np.inf
        tried = [self._judged(snapshot, point, name)]
        # A closed form goes on to its last digit; anything else stops once it is certified.
        refine = problem.has_formula and problem.is_factored and (problem.is_delicate or problem.factor.condition > 10)
        for _ in range(8 if refine else 2):
            if (tried[-1].is_final and not refine) or not np.isfinite(snapshot.objective):
                break
            point = again(snapshot.program, point.y)
            if tried[-1].is_final:
                step = point.z - snapshot.z
                size = norm(step * problem.survey.lengths)
                if (abs(step) <= 1e-14 * abs(point.z)).all() or size > stride / 2:
                    break
                stride, refine = size, problem.is_delicate
            else:  # the new dual may certify the old point, which is the better one if rounding spoils the step
                tried.append(self._judged(snapshot, point._replace(z=snapshot.z), name))
            snapshot = problem.around(point.z, snapshot.kept)
            tried.append(self._judged(snapshot, point, name))
        finals = [each for each in tried if each.is_final]
        return finals[-1] if finals else min(tried, key=lambda each: each.rank)

    def _judged(self, snapshot: Snapshot, point: Point, name: str) -> _Attempt:
        """Certify the point: with specks of rounding cleared from its zeros and bounds, if that passes."""
        problem = self.problem
        if not problem.fixed_program.box.is_parabola:
            z = tidied(snapshot.program, snapshot.z, problem.size(snapshot.z))
            if not np.array_equal(z, snapshot.z):
                clean = problem.around(z, snapshot.kept)
                certificate, y = certify(clean, point.y, self.tol)
                if certificate.verdict == Verdict.OPTIMAL:
                    return _Attempt(clean, Point(z, y, point.settled), certificate, name)
        certificate, y = certify(snapshot, point.y, self.tol)
        return _Attempt(snapshot, Point(snapshot.z, y, point.settled), certificate, name)

    def _check_feasible(self) -> None:
        if not self.is_checked and not (self.best and self.best.certificate.verdict != Verdict.INFEASIBLE):
            self.is_checked = True
            check_feasible(self.problem, self.clock)

    def _conclude(self, reason: str, unsuited: bool) -> Fit:
        if self.best is not None and self.best.certificate.verdict == Verdict.OPTIMAL:
            return self._fit(self.best)
        if unsuited and self.best is None and "cannot solve" in reason:
            raise SpecError(f'{reason}. Use solver="auto", or one such as CLARABEL or SCS.')
        advice = "Raise time_limit" if "time limit" in reason else 'Try solver="auto" or another, or a looser tol'
        best = "" if self.best is None else " The best attempt is this error's `fit`."
        raise SolveError(f"No answer was certified: {reason}. {advice}.{best}", self.best and self._fit(self.best))

    def _fit(self, attempt: _Attempt) -> Fit:
        problem, own = self.problem, self.own
        if own is not None and problem.is_plain and problem.is_factored:
            own = problem.factor.least_norm(own, problem.n)
        return fit_of(
            *attempt[:3],
            solver=attempt.engine,
            steps=(*self.steps, f"certificate: {attempt.certificate.verdict}"),
            seconds=self.clock.spent,
            cross_check=None if own is None else relative_distance(own, attempt.snapshot.z),
        )
