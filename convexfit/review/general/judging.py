"""The verdict on somebody else's point of a cvxpy problem, which may be rounded or lack some variables.

A complete point is put into the model as it is written. For any other, we solve for the best feasible point that it
may stand for. `certify` measures either against our own optimum.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from ...certify.certificate import Certificate, Verdict
from ...certify.general.answers import Standard, Yardstick, relative_violations
from ...errors import InfeasibleError, NoOptimumError, SolveError, SpecError
from ...linalg.matrices import Array, relative_distance
from ...modeling.diagnostics import Code, Diagnostics
from ...modeling.results import leaves
from ...modeling.trees import is_closed, nodes, sense, written
from ..judgement import Breach, Judgement
from ..rounding import UNROUNDED, Interval, Rounding
from .entries import Entries
from .pull import Pull
from .solved import Solved, borrowed
from .written import WrittenModel

_TROUBLES = {Code.INFEASIBLE: InfeasibleError, Code.UNBOUNDED: NoOptimumError}
# A violation of this many times the entries' error is more than that error could cause,
PLAINLY_OFF = 1e3
# and so is a change of the objective, either way, of this many times.
PLAINLY_ANOTHER = 30


class ModelJudge:
    """Solves a problem once, then judges any number of points. `trouble` says why there is no certified optimum.

    A point is a vector of `entries`, with NaN for those left out. The user's variables keep their values.
    """

    def __init__(
        self, problem: cp.Problem, tol: float = 1e-8, time_limit: float | None = None, error: float = 0.0
    ) -> None:
        """Beside points within `tol`, it accepts those whose entries are within a relative `error` of an optimum."""
        self.problem, self.tol, self.error, self.sense = problem, tol, max(error, tol), sense(problem)
        self.entries = Entries(problem.variables())
        self._boxed: dict[bytes, tuple[Solved, cp.Parameter, cp.Parameter]] = {}
        self._pulls: dict[bytes, Pull] = {}
        with borrowed(problem):
            solved = Solved(problem.objective, problem.constraints)
            self.diagnostics = found = solved(time_limit)
            if found.problem == Code.NOT_CONVEX:
                raise SpecError(f"{found.info} Only the answers to a convex problem can be judged.")
            self.written = WrittenModel(solved.model.posed, self.entries, problem.constraints)
            self.trouble = None if found else _TROUBLES.get(found.problem, SolveError)(found.info)
            self.objective = found.objective
            self.optimum = self.entries.current() if found else np.zeros(self.entries.count)
            self.duals = {leaf.id: leaf.value for leaf in leaves(problem)}

    @cached_property
    def yardstick(self) -> Yardstick:
        with borrowed(self.problem):
            return Yardstick(self.written, self.optimum, self.entries.largest(self.optimum), self.is_evaluable)

    def __call__(self, values: Mapping[cp.Variable, Any], rounding: Rounding = UNROUNDED) -> Judgement:
        return self.judge(self.entries.flat(values), rounding)

    def judge(self, z: Array, rounding: Rounding = UNROUNDED) -> Judgement:
        given = ~np.isnan(z)
        with borrowed(self.problem):
            found = self._judge(z, given, rounding)
        distance = np.nan if self.trouble or not given.any() else relative_distance(z[given], self.optimum[given])
        return found._replace(objective=self.sense * found.objective, distance=distance)

    def _judge(self, z: Array, given: Array, rounding: Rounding) -> Judgement:
        if not (given.any() or self.trouble):
            return Judgement(Verdict.OPTIMAL, self.standard.objective, 0.0, 0.0, point=self.optimum)
        as_it_is = self._as_it_is(z) if given.all() and self.is_evaluable else Judgement(Verdict.UNDETERMINED)
        if as_it_is.verdict == Verdict.OPTIMAL or isinstance(self.trouble, InfeasibleError):
            return as_it_is._replace(verdict=Verdict.INFEASIBLE) if self.trouble else as_it_is
        if as_it_is.verdict != Verdict.UNDETERMINED and not rounding and self._is_plainly_off(as_it_is):
            return as_it_is
        reach = self.yardstick.reach[given]
        origins = dict(rounding.origins(z[given], reach)) or {"": Interval.around(z[given])}
        origins = {cut: interval.widened(self.error * reach) for cut, interval in origins.items()}
        found = self._best_origin(origins, given)
        if found.verdict == Verdict.INFEASIBLE:
            return as_it_is._replace(verdict=found.verdict, breaches=self._unexcused(z, rounding, found.breaches))
        if np.isfinite(as_it_is.objective):  # then the figures are those of the numbers that were given
            return as_it_is._replace(verdict=found.verdict, breaches=(), cut=found.cut, point=found.point)
        return found

    def _is_plainly_off(self, found: Judgement) -> bool:
        """Whether it is needless to look for an optimum within the entries' error."""
        if self.error == self.tol or found.violation > PLAINLY_OFF * self.error:
            return True
        if self.trouble:
            return False
        change, standard = abs(found.objective - self.standard.objective), self.standard
        return change > standard.allowed + PLAINLY_ANOTHER * self.error * standard.scale

    def _as_it_is(self, z: Array) -> Judgement:
        objective, excesses = self.written.objective(z), self.written.excesses(z)
        violation = max((float(each.max(initial=0)) for each in self._violations(excesses)), default=0.0)
        verdict, gap = Verdict.SUBOPTIMAL if isinstance(self.trouble, NoOptimumError) else Verdict.UNDETERMINED, np.nan
        is_undercut = False
        if not (self.trouble or np.isnan(objective)):
            verdict, _, gap, _ = self.standard.appraise(objective)
            is_undercut = self.standard.is_undercut(objective)
        breaches = self._breaches(excesses, 0.0 if is_undercut else self.tol)
        if breaches or is_undercut:
            verdict = Verdict.INFEASIBLE if breaches else Verdict.UNDETERMINED
        elif objective == np.inf and violation:  # it may be just outside a domain
            verdict = Verdict.UNDETERMINED
        return Judgement(verdict, objective, gap, violation, breaches=breaches, point=z)

    def _best_origin(self, origins: dict[str, Interval], given: Array) -> Judgement:
        """What was cut short must stand for an optimum, and anything else for a feasible point within `tol`."""
        for cut, interval in origins.items():
            if not self.trouble and interval.holds(self.optimum[given]):
                return Judgement(Verdict.OPTIMAL, self.standard.objective, 0.0, 0.0, cut=cut, point=self.optimum)
        found = []
        for cut, interval in origins.items():
            found.append(self._best_in(interval, given, is_strict=bool(cut)))
            if found[-1].verdict == Verdict.OPTIMAL:
                return found[-1]._replace(cut=cut)
        return next((each for each in found if each.verdict != Verdict.INFEASIBLE), found[0])

    def _best_in(self, interval: Interval, given: Array, is_strict: bool) -> Judgement:
        if (key := given.tobytes()) not in self._boxed:
            picked, lower, upper = self.entries.expression[given], *(cp.Parameter(len(each)) for each in interval)
            objective = cp.Minimize(0) if self.trouble else self.problem.objective
            constraints = [*self.problem.constraints, picked >= lower, picked <= upper, *self._mentions]
            self._boxed[key] = Solved(objective, constraints), lower, upper
        solved, lower, upper = self._boxed[key]
        lower.value, upper.value = interval
        found = solved()
        if found.problem == Code.INFEASIBLE:
            own = {each.id for each in self.problem.constraints}
            conflict = tuple(Breach(written(each), np.nan) for each in found.conflict if each.id in own)
            return Judgement(Verdict.INFEASIBLE, breaches=conflict)
        if not found or self.trouble:
            is_beaten = found and isinstance(self.trouble, NoOptimumError)
            return Judgement(Verdict.SUBOPTIMAL if is_beaten else Verdict.UNDETERMINED)
        objective, certificate = self.minimised(found)
        appraisal = self.standard.appraise(objective, certificate.lower_bound, is_strict)
        return Judgement(*appraisal, point=self.entries.current())

    @cached_property
    def _mentions(self) -> list[cp.Constraint]:
        """Without its objective, a model must still keep to the objective's domain."""
        return self.written.posed.objective.expr.domain if self.trouble else []

    def minimised(self, found: Diagnostics) -> tuple[float, Certificate]:
        """An outcome's objective and certificate, with the sign that makes it one to minimise."""
        objective, proof = self.sense * found.objective, found.certificate
        if proof is None or np.isnan(proof.lower_bound):  # no variables; or integers, where the search is trusted
            return objective, Certificate(Verdict.OPTIMAL, 0.0, objective)
        return objective, Certificate(proof.verdict, proof.gap, self.sense * proof.lower_bound, 0.0, proof.rounding)

    @cached_property
    def standard(self) -> Standard:
        objective, certificate = self.minimised(self.diagnostics)
        with borrowed(self.problem):
            scale = self.yardstick.scale(objective) if self.is_evaluable else abs(objective)
        return Standard(objective, certificate, scale, self.tol)

    @cached_property
    def is_evaluable(self) -> bool:
        """Whether cvxpy's value of the model can be trusted. It solves for some, or has none at a domain's edge."""
        return not any(map(is_closed, nodes([self.problem.objective, *self.problem.constraints])))

    @cached_property
    def _sizes(self) -> list[Array]:
        """For each constraint, what the violations of its rows are shares of."""
        with borrowed(self.problem):
            parts = self._by_constraint(self.yardstick.row_sizes)
        return [
            own if rows.shape else own.max(keepdims=True) for rows, own in zip(self.written.rows, parts, strict=False)
        ]

    def usual_prices(self) -> dict[int | None, Array]:
        """By each constraint's id, the size of multiplier that suits its rows' units."""
        if not self.is_evaluable:
            return {}
        with borrowed(self.problem):
            pairs = zip(self.written.rows, self._by_constraint(self.yardstick.prices), strict=False)
            return {rows.source: prices for rows, prices in pairs}

    def _by_constraint(self, values: Array) -> list[Array]:
        """Split a value for each side."""
        self.entries.assign(self.optimum)
        return np.split(values, np.cumsum([len(rows.sides()) for rows in self.written.rows], dtype=int))

    def _violations(self, excesses: list[Array]) -> list[Array]:
        return [relative_violations(*pair) for pair in zip(excesses, self._sizes, strict=True)]

    def _breaches(self, excesses: list[Array], tol: float) -> tuple[Breach, ...]:
        """The constraints that are violated by more than a relative `tol`, the worst first."""
        found = [
            rows.breach(np.where(violations > tol, excess, 0))
            for rows, excess, violations in zip(self.written.rows, excesses, self._violations(excesses), strict=True)
            if (violations > tol).any()
        ]
        return tuple(sorted(found, key=lambda breach: -breach.amount))

    def _unexcused(self, z: Array, rounding: Rounding, conflict: tuple[Breach, ...]) -> tuple[Breach, ...]:
        """The constraints that rounding is too slight to explain. Failing any, those that conflict with the answer."""
        if not self.is_evaluable:
            return conflict
        excesses = self.written.excesses(z)  # a row that holds a variable left out is NaN, and so counts as met
        excused = max(np.nanmax(rounding.unit(z) / self.yardstick.reach, initial=0), self.tol)
        is_complete = not np.isnan(z).any()
        return self._breaches(excesses, excused) or (is_complete and self._breaches(excesses, self.tol)) or conflict

    def nearest(self, z: Array) -> Array:
        """The optimum that is nearest to z in the entries given. It is ours, unless another is plainly nearer."""
        given = ~np.isnan(z)
        if (key := given.tobytes()) not in self._pulls:
            self._pulls[key] = Pull(self.problem, self.optimum, given, self.yardstick.sizes[given], self.standard.scale)
        return self._pulls[key].nearest(z[given])
