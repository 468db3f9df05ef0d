"""Make a solver of a method for cone programs: run it, polish its point, and refine that on fresh residuals."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..conic.conditioning import ScaledProgram
from ..conic.equilibration import snapped
from ..conic.formulation import Formulation, Iterate
from ..conic.program import Point, Program
from ..conic.scaling import Conditioning
from ..linalg import precise
from ..linalg.interrupts import watching
from ..linalg.matrices import Array, norm
from ..regression import Regression
from . import row_space, working_set
from .base import Clock, Failure, Log, Proposal, Solver, bare_proposal
from .candidates import candidates, is_nearly_exact
from .closed_form import ClosedForm
from .farkas import check_feasible
from .interior_point import InteriorPoint
from .polish import polish

# Rounds of polish on fresh residuals, in float64 and then in extra precision. Each gains many digits or none.
PLAIN_ROUNDS, PRECISE_ROUNDS = 2, 4
# A closed form is refined until a step changes each coefficient by less than this share, for at most so many steps.
LAST_DIGITS, MOST_REFINEMENTS = 1e-14, 8
# Up to this condition number, the Gram matrix already gives a closed form all but its last two digits.
WELL_CONDITIONED = 10
# If least squares leaves residuals this many times the typical target, outliers rule it.
RULED_BY_OUTLIERS = 1e4
# After polish has failed to follow a path, so many fits go straight to the interior-point method.
POLISH_PAUSE = 4


class Method(Protocol):
    """Solves one cone program."""

    @property
    def name(self) -> str: ...

    @property
    def is_direct(self) -> bool:
        """Whether it works on the program as it is, however wide, and needs no polish."""

    def supports(self, problem: Regression) -> bool: ...

    def solve(self, scaled: ScaledProgram, clock: Clock) -> Point:
        """Solve `scaled.program`, or raise Failure."""


class Result(NamedTuple):
    """The problem as seen from an answer, with the dual for that iterate's rows."""

    iterate: Iterate
    point: Point
    polish_pause: int = 0  # the fits to come, on a path, that should not try polish first


class _TooFar(Exception):
    """Polish cannot get there from a neighbour's answer, and more columns would not help it."""


def _watched(method: Callable[..., Iterator[Proposal]]) -> Callable[..., Iterator[Proposal]]:
    """Have the factorisations behind each proposal heed the clock."""

    @wraps(method)
    def watched(self: Any, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        proposals = method(self, problem, start, log)
        while True:
            with watching(log.clock.check):
                proposal = next(proposals, None)
            if proposal is None:
                return
            yield proposal

    return watched


@dataclass(frozen=True)
class ConicSolver(Solver):
    """Solves on all the rows, or on their triangular factor."""

    method: Method
    conditioning: Conditioning = Conditioning.COLUMN

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.method.name

    @property
    def description(self) -> str:
        again = f", again with {self.conditioning.name.lower()} scaling"
        return self.name if self.conditioning == Conditioning.COLUMN else self.name + again

    def supports(self, problem: Regression) -> bool:
        return self.method.supports(problem)

    @_watched
    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        if not problem.survey.target_length and start is None:
            yield bare_proposal(problem)
        run, z = self._begin(problem, start, log)
        yield from run.proposals(self.optimum(run, z))

    def optimum(self, run: Run, start: Array | None) -> Result:
        return run.on_all_rows(start)

    @_watched
    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        """Polish is an active-set method, so a neighbour's answer is often all the start that it needs.

        If too much changes for that, the interior-point method starts near the answer.
        """
        if problem.has_formula or not isinstance(answer.state, Result) or answer.state.iterate.kept is not None:
            return
        before, (_, dual, _), pause = answer.state
        run = Run(self, Formulation(problem, before.formulation.boosts), log)
        if self.method.is_direct:  # block pivoting starts from the bounds that are active at its centre
            yield from run.proposals(run.on_all_rows(before.z))
            return
        program = run.formulation.around(run.formulation.carried_over(before)).program
        if program.d.shape != dual.shape:
            return
        can_restart = isinstance(self.method, InteriorPoint) and self.conditioning == Conditioning.COLUMN
        if can_restart and (pause or program.cones):  # on cones, polish takes more steps than that method
            run.polish_pause = max(pause - 1, 0)
        else:
            with suppress(_TooFar):
                point = run.polish_again(program, dual, is_warm=True)
                yield from run.proposals(Result(run.formulation.around(point.z), point), is_brief=can_restart)
            run.polish_pause = POLISH_PAUSE
        if can_restart:
            point = run.solve_from(program, dual)
            yield from run.proposals(Result(run.formulation.around(point.z), point))

    def _begin(self, problem: Regression, start: Proposal | None, log: Log) -> tuple[Run, Array | None]:
        """A run, and the point to go on from: that of an earlier attempt, unless it is wild or worse than 0."""
        earlier = start.state.iterate if start is not None and isinstance(start.state, Result) else None
        if earlier is None or earlier.formulation.problem is not problem or not np.isfinite(earlier.objective):
            return Run(self, Formulation(problem), log), None
        formulation = earlier.formulation.rebalanced(earlier.program)
        is_no_gain = not problem.constraints and earlier.objective > problem.objective(0 * earlier.z)
        is_useless = formulation is not earlier.formulation or is_no_gain or formulation.is_wild(earlier.z)
        return Run(self, formulation, log), None if is_useless else earlier.z


class RowReduction(ConicSolver):
    """Its `optimum` comes from a few small programs, each on some of the rows."""

    @_watched
    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        """A neighbour's answer shows which rows matter, which spares passes over the others."""
        run = Run(self, Formulation(problem), log)
        yield from run.proposals(self.optimum(run, answer.candidate.point))


@dataclass
class Run:
    """One solver at work on one problem."""

    solver: ConicSolver
    formulation: Formulation
    log: Log
    polish_pause: int = 0

    @property
    def problem(self) -> Regression:
        return self.formulation.problem

    def on_all_rows(self, start: Array | None) -> Result:
        problem, formulation = self.problem, self.formulation
        if formulation.is_factored:
            self.log.steps.append(f"replaced the {problem.survey.rows:,} rows by their triangular factor")
        elif start is None and problem.is_plain and problem.is_factorable and not problem.is_squared:
            start = self.least_squares()
        point = self.solve(formulation.around(start).program)
        if problem.is_squared and problem.is_plain and problem.is_factorable:
            shortest = problem.factor.least_norm(point.z[: problem.p], problem.n)
            point = point._replace(z=np.append(shortest, point.z[problem.p :]))
        return Result(formulation.around(point.z), point)

    def least_squares(self) -> Array:
        """A start that removes b's level and trend under any loss: least squares, unless outliers rule it."""
        problem = self.problem
        z = problem.factor.inverse @ problem.projection.target
        is_wild = problem.projection.residual_norm > RULED_BY_OUTLIERS * self.formulation.typical_length
        return np.zeros(problem.p) if is_wild or not np.isfinite(z).all() else z

    def solve(self, program: Program, rough: bool = False) -> Point:
        """Solve one program from cold, on few of its columns if it is wide. With `rough`, a few digits will do."""
        if self.solver.method.is_direct:
            return self._run_method(program, rough)
        return self._by_columns(program, None, lambda part, _: self._run_method(part, rough))

    def _by_columns(self, program: Program, y: Array | None, inner: working_set.Solve) -> Point:
        note = self.log.steps.append if y is None else lambda note: None
        return working_set.solve(program, y, inner, note, isinstance(self.solver.method, InteriorPoint))

    def solve_from(self, program: Program, y: Array) -> Point:
        """Solve from near the program's centre and this dual, but in the scales of a cold start."""

        def inner(part: Program, dual: Array | None) -> Point:
            return self._run_method(part.centred(0 * part.z), False, Point(part.z, y if dual is None else dual))

        return self._by_columns(program, y, inner)

    def _run_method(self, program: Program, rough: bool, near: Point | None = None) -> Point:
        method, conditioning, log = self.solver.method, self.solver.conditioning, self.log

        def on_fewer_variables(small: Program) -> Point:
            return method.solve(ScaledProgram(small, conditioning), log.clock)

        scaled = ScaledProgram(program, conditioning, rough, near)
        try:
            point = None if method.is_direct else row_space.solve(program, on_fewer_variables, log.steps.append)
            point = point or method.solve(scaled, log.clock)
            if point.z.shape != program.z.shape or point.y.shape != program.d.shape or not np.isfinite(point.z).all():
                raise Failure("it gave no finite point")
        except Failure:  # a reduction would answer this by growing, in vain if the constraints conflict
            check_feasible(self.problem, log.clock)
            raise
        if program.n == self.problem.n and not program.is_precise:
            log.latest = point.z
        if log.unpolished is None and not point.converged and self.problem.has_formula:
            log.unpolished = point.z
        return point if point.converged or rough else self._polish(scaled, point)

    def _polish(self, scaled: ScaledProgram, point: Point, is_warm: bool = False) -> Point:
        method, conditioning = self.solver.method, self.solver.conditioning
        if self.problem.has_formula and conditioning <= Conditioning.ORTHOGONAL:  # all rows are active at any point
            formula = method if method.is_direct else ClosedForm.of(self.problem)
            program = scaled.program if point.z is scaled.program.z else scaled.program.centred(point.z)
            return formula.solve(ScaledProgram(program, conditioning), self.log.clock)
        return polish(scaled, point, self.log.clock, is_warm)

    def polish_again(self, program: Program, y: Array, is_warm: bool = False) -> Point:
        """Polish from the program's centre and this dual. If they are a neighbour's, it may raise `_TooFar`."""

        def inner(part: Program, dual: Array | None) -> Point:
            start = Point(part.z, y if dual is None else dual)
            point = self._polish(ScaledProgram(part, self.solver.conditioning), start, is_warm)
            if is_warm and not point.converged:
                raise _TooFar
            return point

        return self._by_columns(program, y, inner)

    def proposals(self, result: Result, is_brief: bool = False) -> Iterator[Proposal]:
        """The result, then the same polished on residuals that are measured afresh, and last in extra precision.

        `is_brief` leaves out what costs more than to solve again.
        """
        problem, formulation = self.problem, self.formulation
        if problem.has_formula and formulation.is_factored:
            result = self._to_last_digit(result)
        iterate, point = result.iterate, result.point
        was_converged = point.converged
        for rounds in range(PLAIN_ROUNDS + 1):
            # Rebalancing a dual takes all the rows, so a second try on their factor is far cheaper.
            may_rebalance = not is_brief and (rounds > 0 or not formulation.is_factored)
            yield from self._tidied(iterate, iterate.z, point, may_rebalance)
            yield from self._at(iterate, point, None, may_rebalance)
            if is_brief and rounds:
                return
            is_stuck = rounds and not (point.converged or was_converged)
            if not np.isfinite(iterate.objective) or is_stuck or rounds == PLAIN_ROUNDS:
                break
            point = self.polish_again(iterate.program, point.y)
            iterate = formulation.around(point.z, iterate.kept)
        if np.isfinite(iterate.objective):
            yield from self._precise_proposals(iterate, point)

    def _precise_proposals(self, iterate: Iterate, point: Point) -> Iterator[Proposal]:
        """Iterative refinement: solve for the step from a point that is held in twice float64's precision."""
        z, correction = iterate.z, np.zeros(len(iterate.z))
        for rounds in range(PRECISE_ROUNDS):
            iterate = self.formulation.around(z, iterate.kept, correction)
            program = iterate.program.in_steps()
            point = self.polish_again(program, point.y)
            if not point.converged and not rounds and not self.solver.method.is_direct:
                point = self.solve(program)  # an offset that hid the optimum from the method is gone now
            yield from self._at(iterate, point, point.z, may_rebalance=True)
            z, correction = precise.add((z, correction), (point.z, 0.0))
            if not np.isfinite(z).all() or (rounds and not point.converged):
                break
            yield from self._tidied(iterate, z, point, may_rebalance=True)  # refinement only shrinks a speck

    def _to_last_digit(self, result: Result) -> Result:
        """Iterative refinement of a closed form, whose coefficients should be right and not only its objective."""
        iterate, point, formulation, last_size = result.iterate, result.point, self.formulation, np.inf
        rounds = MOST_REFINEMENTS if formulation.needs_refinement else self.problem.factor.condition > WELL_CONDITIONED
        for _ in range(rounds):
            refined = self.polish_again(iterate.program, point.y)
            step = refined.z - iterate.z
            size, point = norm(step * self.problem.survey.lengths), refined
            if (abs(step) <= LAST_DIGITS * abs(refined.z)).all() or not size <= last_size / 2:
                break
            iterate, last_size = formulation.around(refined.z), size
        return Result(iterate, point)

    def _tidied(self, iterate: Iterate, z: Array, point: Point, may_rebalance: bool) -> Iterator[Proposal]:
        """z with specks of rounding cleared from its zeros and bounds, if it has any."""
        formulation = self.formulation
        if not self.problem.has_formula and (not self.solver.method.is_direct or is_nearly_exact(iterate)):
            tidy = snapped(iterate.program, z, formulation.usual_size(z))
            if not np.array_equal(tidy, z):
                yield from self._at(formulation.around(tidy, iterate.kept), point, None, may_rebalance)

    def _at(self, iterate: Iterate, point: Point, step: Array | None, may_rebalance: bool) -> Iterator[Proposal]:
        is_exact = is_nearly_exact(iterate)
        # On curved cones, polish is owed only where there are zeros or bounds to make exact.
        is_converged = point.converged or is_exact or bool(iterate.program.cones and not iterate.program.kinks)
        if step is not None:  # rounding can excuse much at a point with huge entries, so look for a better one
            is_converged = not self.formulation.is_wild(iterate.z + step)
        state = Result(iterate, point, self.polish_pause)
        for candidate in candidates(iterate, point.y, step, is_exact, may_rebalance):
            yield Proposal(candidate, is_converged, state)
