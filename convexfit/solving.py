"""The flow of a fit, and nothing else.

Spec + data → Problem → reduce → condition → engine → polish → certify → Fit
                           ↑                                      │
                           └─────────── not certified ────────────┘
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError

from .engines.choice import Route, formula_for, routes, wants_factor
from .engines.conditioning import Frame
from .engines.engine import Clock, Effort, Engine, Failure, Point, TimeUp, Unsuited
from .engines.polish import polish
from .fit import Fit
from .ledger import Attempt, Ledger
from .linalg.matrices import Array, norm
from .linalg.threads import one_pool
from .problem import Problem
from .problem.data import prepare
from .problem.program import Program
from .reductions import reduce, row_space, working_set
from .reductions.task import Result, Task
from .spec.arguments import checked_time_limit, checked_tol
from .spec.model import Spec, checked


@one_pool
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
    clock = Clock(checked_time_limit(time_limit))
    spec, data = checked(spec), prepare(A, b, weights)
    return solve_problem(Problem(spec, data, wants_factor(spec, data, solver)), solver=solver, tol=tol, clock=clock)


def solve_problem(
    problem: Problem, *, solver: str = "auto", tol: float = 1e-8, clock: Clock | None = None, start: Fit | None = None
) -> Fit:
    """`solve` for a prepared problem. `start` is the fit of a similar one, which spares passes over tall data."""
    near = None if start is None else np.append(start.coef, start.intercept)[: problem.p]
    return follow(routes(problem, solver), Ledger(problem, checked_tol(tol), clock or Clock()), near)


def follow(plan: Iterable[Route], ledger: Ledger, near: Array | None = None) -> Fit:
    """Try each route until one ends in a certificate."""
    with np.errstate(all="ignore"):
        try:
            for engine, effort in plan:
                if not ledger.begin(engine, effort):
                    continue
                try:
                    attempt = _Route(ledger, engine, effort).attempt(near)
                except (Failure, Unsuited, LinAlgError) as error:
                    ledger.failed(error)
                    continue
                if attempt.is_final:
                    return ledger.fit(attempt)
                ledger.fell_short(attempt)
        except TimeUp:
            ledger.ran_out()
        return ledger.conclusion()


@dataclass
class _Route:
    ledger: Ledger
    engine: Engine
    effort: Effort

    def attempt(self, near: Array | None) -> Attempt:
        ledger = self.ledger
        task = Task(self.solve, self.polish_again, ledger.steps.append)
        result = reduce(ledger.problem, task, ledger.start(), near, whole=self.effort > Effort.ORTHOGONAL)
        return self.certify(result)

    def solve(self, program: Program, rough: bool) -> Point:
        """Solve one small program: on few of its columns if it is wide."""
        if self.engine.is_direct:
            return self.run_engine(program, rough)
        return working_set.solve(program, None, lambda part, _: self.run_engine(part, rough), self.ledger.steps.append)

    def run_engine(self, program: Program, rough: bool) -> Point:
        def on_fewer_variables(small: Program) -> Point:
            return self.engine.solve(Frame(small, self.effort), clock)

        clock, steps = self.ledger.clock, self.ledger.steps
        frame = Frame(program, self.effort, rough)  # conditions the program when the engine asks for it
        try:
            point = None if self.engine.is_direct else row_space.solve(program, on_fewer_variables, steps.append)
            point = point or self.engine.solve(frame, clock)
        except Failure:
            self.ledger.check_feasible()
            raise
        self.ledger.saw(point, program)
        return point if point.settled or rough else self.polish(frame, point)

    def polish(self, frame: Frame, point: Point) -> Point:
        problem, clock = self.ledger.problem, self.ledger.clock
        if problem.has_formula and self.effort <= Effort.ORTHOGONAL:  # all rows are active, whatever the point
            formula = self.engine if self.engine.is_direct else formula_for(problem)
            program = frame.program if point.z is frame.program.z else frame.program.centred(point.z)
            return formula.solve(Frame(program, self.effort), clock)
        return polish(frame, point, clock)

    def polish_again(self, program: Program, y: Array) -> Point:
        def inner(part: Program, dual: Array | None) -> Point:
            return self.polish(Frame(part, self.effort), Point(part.z, y if dual is None else dual))

        return working_set.solve(program, y, inner, lambda note: None)

    def certify(self, result: Result) -> Attempt:
        """Judge the point. While that helps, polish it again on residuals measured afresh from the user's data."""
        ledger, problem, (snapshot, point), stride = self.ledger, self.ledger.problem, result, np.inf
        tried = [ledger.judge(snapshot, point)]
        # A closed form goes on to its last digit; anything else stops once it is certified.
        refine = problem.has_formula and problem.is_factored and (problem.is_delicate or problem.factor.condition > 10)
        for _ in range(8 if refine else 2):
            if (tried[-1].is_final and not refine) or not np.isfinite(snapshot.objective):
                break
            point = self.polish_again(snapshot.program, point.y)
            if tried[-1].is_final:
                step = point.z - snapshot.z
                size = norm(step * problem.survey.lengths)
                if (abs(step) <= 1e-14 * abs(point.z)).all() or size > stride / 2:
                    break
                stride, refine = size, problem.is_delicate
            else:  # the new dual may certify the old point, which is the better one if rounding spoils the step
                tried.append(ledger.judge(snapshot, point))
            snapshot = problem.around(point.z, snapshot.kept)
            tried.append(ledger.judge(snapshot, point))
            if not (point.settled or tried[0].settled):
                break
        return next(
            (each for each in reversed(tried) if each.is_final), min(reversed(tried), key=lambda each: each.rank)
        )
