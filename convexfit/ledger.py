"""The record of one solve: what was tried, how it was judged, and the Fit or error that it ends in."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .certify.certificate import Certificate, Verdict, certify
from .certify.rounding import modest
from .conflicts import check_feasible
from .engines.engine import Clock, Effort, Engine, Failure, Point, Unsuited
from .engines.formula import relative_distance
from .errors import SolveError, SpecError
from .fit import Fit
from .linalg.matrices import Array
from .problem.problem import Problem, Snapshot
from .problem.program import Program
from .problem.scales import tidied
from .reporting import fit_of


class Attempt(NamedTuple):
    snapshot: Snapshot
    y: Array
    settled: bool
    certificate: Certificate
    engine: str

    @property
    def is_final(self) -> bool:
        """Certified, and polished too unless it is an exact fit."""
        return self.certificate.verdict == Verdict.OPTIMAL and (self.settled or not self.certificate.lower_bound)

    @property
    def shortfall(self) -> str:
        if self.certificate.verdict == Verdict.INFEASIBLE:
            return f"{self.engine} broke a constraint by a relative {self.certificate.violation:.1e}"
        if self.certificate.verdict == Verdict.OPTIMAL:
            return f"{self.engine} came within the tolerance, but its polish did not settle"
        return f"{self.engine} left a relative gap of {self.certificate.gap:.1e}"

    @property
    def rank(self) -> tuple[bool, float, float]:
        """Lower is better."""
        verdict, objective = self.certificate.verdict, np.nan_to_num(self.snapshot.objective, nan=np.inf)
        return verdict != Verdict.OPTIMAL, self.certificate.violation * (verdict == Verdict.INFEASIBLE), objective


@dataclass
class Ledger:
    problem: Problem
    tol: float
    clock: Clock
    advice: str = "Try another solver or a looser tol"
    steps: list[str] = field(default_factory=list)
    engine: str = ""
    is_direct: bool = False
    reason: str = ""  # why the last attempt was not enough
    best: Attempt | None = None
    latest: Array | None = None  # an engine's last point
    own: Array | None = None  # a back end's first point for a model that has a closed form
    unsuited: set[str] = field(default_factory=set)
    is_feasibility_checked: bool = False

    def begin(self, engine: Engine, effort: Effort) -> bool:
        """Note a new attempt; False if this engine has already turned the problem down."""
        if engine.name in self.unsuited:
            return False
        self.engine, self.is_direct = engine.name, engine.is_direct
        self.clock.check()
        self.steps.append(
            engine.name + (f", again with {effort.name.lower().replace('_', ' ')} scaling" if effort else "")
        )
        return True

    def start(self) -> Array | None:
        """Where to go on from: the best point so far, unless it is wild or worse than 0."""
        if self.best is None or not np.isfinite(self.best.snapshot.objective):
            return None
        z = self.best.snapshot.z
        if self.best.snapshot.problem is not self.problem:  # its helper variables suit other cones
            return None
        is_no_gain = not self.problem.limits and self.best.snapshot.objective > self.problem.objective(0 * z)
        return None if is_no_gain or modest(self.problem, z) is not z else z

    def saw(self, point: Point, program: Program) -> None:
        """Note an engine's own point, before any polish."""
        if point.z.shape != program.z.shape or point.y.shape != program.d.shape or not np.isfinite(point.z).all():
            raise Failure("it gave no finite point")
        if program.n == self.problem.n:
            self.latest = point.z
        if self.own is None and not point.settled and self.problem.has_formula:
            self.own = point.z

    def judge(self, snapshot: Snapshot, point: Point) -> Attempt:
        """Certify the snapshot's point: with specks of rounding cleared from its zeros and bounds, if that passes."""
        problem = self.problem
        if not (problem.fixed_program.box.is_parabola or self.is_direct):
            z = tidied(snapshot.program, snapshot.z, problem.usual_size(snapshot.z))
            if not np.array_equal(z, snapshot.z):
                clean = self._certified(problem.around(z, snapshot.kept), point)
                if clean.certificate.verdict == Verdict.OPTIMAL:
                    return clean
        return self._certified(snapshot, point)

    def _certified(self, snapshot: Snapshot, point: Point) -> Attempt:
        certificate, y = certify(snapshot, point.y, self.tol)
        return Attempt(snapshot, y, point.settled, certificate, self.engine)

    def failed(self, error: Exception) -> None:
        if isinstance(error, Unsuited):
            self.unsuited.add(self.engine)
            self.steps.pop()
            self.reason = self.reason or f"{self.engine} cannot solve this spec: {error}"
        else:
            self._note(f"{self.engine} failed: {error}")
            self.check_feasible()

    def fell_short(self, attempt: Attempt) -> None:
        self.best = min(filter(None, (attempt, self.best)), key=lambda each: each.rank)
        self._note(attempt.shortfall)
        self.problem = self.problem.rebalanced(attempt.snapshot.program)
        self.check_feasible()

    def ran_out(self) -> None:
        self._note(f"the time limit of {self.clock.limit:g} s ran out")
        self.advice = "Raise time_limit"
        if self.best is None and not self.problem.data.streamed:
            snapshot = self.problem.around(self.latest)
            self.best = self._certified(snapshot, Point(snapshot.z, snapshot.program.slopes()))

    def _note(self, reason: str) -> None:
        self.reason = reason
        self.steps.append(reason)

    def check_feasible(self) -> None:
        """Once, and only while no feasible point is known, see whether the constraints conflict."""
        if not self.is_feasibility_checked and (not self.best or self.best.certificate.verdict == Verdict.INFEASIBLE):
            self.is_feasibility_checked = True
            check_feasible(self.problem, self.clock)

    def conclusion(self) -> Fit:
        """With no route left: the best attempt if it is certified, else an error."""
        if self.best is not None and self.best.certificate.verdict == Verdict.OPTIMAL:
            return self.fit(self.best)
        if self.best is None and self.reason.startswith(tuple(f"{name} cannot" for name in self.unsuited)):
            raise SpecError(f'{self.reason}. Use solver="auto", or one such as CLARABEL or SCS.')
        best, reason = "" if self.best is None else " The best attempt is this error's `fit`.", self.reason
        if self.best is not None and self.clock.spent <= self.clock.limit:
            reason = self.best.shortfall
            check_feasible(self.problem, Clock())  # constraints that conflict by a hair let points pass as feasible
        message = f"No answer was certified: {reason}. {self.advice}.{best}"
        raise SolveError(message, self.best and self.fit(self.best))

    def fit(self, attempt: Attempt) -> Fit:
        problem, own = self.problem, self.own
        if own is not None and problem.is_plain and problem.is_factored:
            own = problem.factor.least_norm(own, problem.n)
        return fit_of(
            attempt.snapshot,
            attempt.y,
            attempt.certificate,
            solver=attempt.engine,
            steps=(*self.steps, f"certificate: {attempt.certificate.verdict}"),
            seconds=self.clock.spent,
            cross_check=None if own is None else relative_distance(own, attempt.snapshot.z),
        )
