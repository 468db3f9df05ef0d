"""The verdict on somebody else's point of a cvxpy problem, which may be rounded or lack some variables.

A complete point is put into the model as it is written. For any other, we solve for the best feasible point that it
may stand for. `certify` measures either against our own optimum.
"""

from __future__ import annotations

from functools import cached_property

import cvxpy as cp
import numpy as np

from ...certify.certificate import Certificate, Verdict
from ...certify.general.answers import Reference, relative_violations
from ...certify.general.local_scales import ROUNDING_NOISE, LocalScales
from ...errors import InfeasibleError, NoOptimumError, SolveError, SpecError
from ...linalg.matrices import Array, peak, relative_distance
from ...modeling.diagnostics import Code, Diagnostics
from ...modeling.edges import is_at_edge
from ...modeling.results import leaves
from ...modeling.trees import all_nodes, is_closed, sense, written
from ..judgement import DEFAULT_TOLERANCE, Breach, Judgement
from ..rounding import UNROUNDED, Interval, Rounding
from .entries import Entries
from .proximal import NearestOptimum
from .solving import ReusedModel, borrowed
from .written import WrittenModel

_TROUBLES = {Code.INFEASIBLE: InfeasibleError, Code.UNBOUNDED: NoOptimumError}
# An error in the entries causes a relative violation, and a relative change of the objective, of at most so many times
# itself. Beyond either, it is needless to look for an optimum within that error.
VIOLATION_PER_ERROR, GAP_PER_ERROR = 1e3, 30


class ModelJudge:
    """A `Judge` whose answers are vectors of `entries`. The user's variables keep their values."""

    noise = ROUNDING_NOISE

    def __init__(
        self, problem: cp.Problem, tol: float = DEFAULT_TOLERANCE, time_limit: float | None = None, error: float = 0.0
    ) -> None:
        """Beside points within `tol`, it accepts those whose entries are within a relative `error` of an optimum."""
        self.problem, self.tol, self.error, self.sense = problem, tol, max(error, tol), sense(problem)
        self.entries = Entries(problem.variables())
        # Both are by the entries that an answer gives.
        self._boxed: dict[bytes, tuple[ReusedModel, cp.Parameter, cp.Parameter]] = {}
        self._nearest: dict[bytes, NearestOptimum] = {}
        with borrowed(problem):
            own = ReusedModel(problem, problem.objective)
            self._diagnostics = found = own.solve(time_limit)
            if found.problem == Code.NOT_CONVEX:
                raise SpecError(f"{found.info} Only the answers to a convex problem can be judged.")
            self.written = WrittenModel(own.model.posed, self.entries, problem.constraints)
            self.trouble: Exception | None = None if found else _TROUBLES.get(found.problem, SolveError)(found.info)
            self.objective = found.objective
            self.optimum = self.entries.current() if found else np.zeros(self.entries.count)
            self.duals = {leaf.id: leaf.value for leaf in leaves(problem)}

    @cached_property
    def _scales(self) -> LocalScales:
        with borrowed(self.problem):
            return LocalScales(self.written, self.optimum, self.entries.largest(self.optimum), self.is_evaluable)

    @property
    def weights(self) -> Array:
        return 1 / self._scales.sizes

    def __call__(self, answer: Array, rounding: Rounding = UNROUNDED) -> Judgement:
        given = ~np.isnan(answer)
        with borrowed(self.problem):
            found = self._judge(answer, given, rounding)
        if given.any() and not self.trouble:
            found = found._replace(distance=relative_distance(answer[given], self.optimum[given]))
        return found._replace(objective=self.sense * found.objective)

    def _judge(self, z: Array, given: Array, rounding: Rounding) -> Judgement:
        if not (given.any() or self.trouble):
            return Judgement(Verdict.OPTIMAL, self.reference.objective, 0.0, 0.0, point=self.optimum)
        as_it_is = self._as_it_is(z) if given.all() and self.is_evaluable else Judgement(Verdict.UNDETERMINED)
        if as_it_is.verdict == Verdict.OPTIMAL or isinstance(self.trouble, InfeasibleError):
            return as_it_is._replace(verdict=Verdict.INFEASIBLE) if self.trouble else as_it_is
        if as_it_is.verdict != Verdict.UNDETERMINED and not rounding and self._is_beyond_error(as_it_is):
            return as_it_is
        scales = self._scales.errors[given]
        origins = dict(rounding.origins(z[given], scales)) or {"": Interval.around(z[given])}
        origins = {cut: interval.widened(self.error * scales) for cut, interval in origins.items()}
        found = self._best_origin(origins, given)
        if found.verdict == Verdict.INFEASIBLE:
            return as_it_is._replace(verdict=found.verdict, breaches=self._unexcused(z, rounding, found.breaches))
        if np.isfinite(as_it_is.objective):  # then the figures are those of the numbers that were given
            return as_it_is._replace(verdict=found.verdict, breaches=(), cut=found.cut, point=found.point)
        return found

    def _is_beyond_error(self, found: Judgement) -> bool:
        if self.error == self.tol or found.violation > VIOLATION_PER_ERROR * self.error:
            return True
        if self.trouble:
            return False
        change, reference = abs(found.objective - self.reference.objective), self.reference
        return change > reference.allowed + GAP_PER_ERROR * self.error * reference.scale

    def _as_it_is(self, z: Array) -> Judgement:
        objective, excesses = self.written.objective(z), self.written.excesses(z)
        violation = max((float(each.max(initial=0)) for each in self._violations(excesses)), default=0.0)
        verdict = Verdict.SUBOPTIMAL if isinstance(self.trouble, NoOptimumError) else Verdict.UNDETERMINED
        gap, is_undercut = np.nan, False
        if not (self.trouble or np.isnan(objective)):
            verdict, _, gap, _ = self.reference.appraise(objective)
            is_undercut = self.reference.is_undercut(objective)
        breaches = self._breaches(excesses, 0.0 if is_undercut else self.tol)
        if breaches:
            verdict = Verdict.INFEASIBLE
        elif is_undercut or (objective == np.inf and violation):  # the second may be just outside a domain
            verdict = Verdict.UNDETERMINED
        return Judgement(verdict, objective, gap, violation, breaches=breaches, point=z)

    def _best_origin(self, origins: dict[str, Interval], given: Array) -> Judgement:
        """What was cut short must stand for an optimum, and anything else for a feasible point within `tol`."""
        for cut, interval in origins.items():
            if not self.trouble and interval.holds(self.optimum[given]):
                return Judgement(Verdict.OPTIMAL, self.reference.objective, 0.0, 0.0, cut=cut, point=self.optimum)
        found = []
        for cut, interval in origins.items():
            found.append(self._best_in(interval, given, is_strict=bool(cut)))
            if found[-1].verdict == Verdict.OPTIMAL:
                return found[-1]._replace(cut=cut)
        return next((each for each in found if each.verdict != Verdict.INFEASIBLE), found[0])

    def _best_in(self, interval: Interval, given: Array, is_strict: bool) -> Judgement:
        if (key := given.tobytes()) not in self._boxed:
            self._boxed[key] = self._with_box(self.entries.expression[given])
        boxed, lower, upper = self._boxed[key]
        lower.value, upper.value = interval
        found = boxed.solve()
        if found.problem == Code.INFEASIBLE:
            own = {each.id for each in self.problem.constraints}
            conflict = tuple(Breach(written(each), np.nan) for each in found.conflict if each.id in own)
            return Judgement(Verdict.INFEASIBLE, breaches=conflict)
        if not found or self.trouble:
            is_beaten = found and isinstance(self.trouble, NoOptimumError)
            return Judgement(Verdict.SUBOPTIMAL if is_beaten else Verdict.UNDETERMINED)
        objective, certificate = self._minimised(found)
        appraisal = self.reference.appraise(objective, certificate.lower_bound, is_strict)
        return Judgement(*appraisal, point=self.entries.current())

    def _with_box(self, picked: cp.Expression) -> tuple[ReusedModel, cp.Parameter, cp.Parameter]:
        """The problem with a lower and an upper limit on these entries."""
        lower, upper = cp.Parameter(picked.shape), cp.Parameter(picked.shape)
        objective, constraints = self.problem.objective, [*self.problem.constraints, picked >= lower, picked <= upper]
        if self.trouble:  # then only feasibility matters, which includes the objective's domain
            objective = cp.Minimize(0)
            constraints += self.written.posed.objective.expr.domain
        return ReusedModel(self.problem, objective, constraints), lower, upper

    def _minimised(self, found: Diagnostics) -> tuple[float, Certificate]:
        """An outcome's objective and certificate, with the sign that makes it one to minimise."""
        objective, proof = self.sense * found.objective, found.certificate
        if proof is None or np.isnan(proof.lower_bound):  # no variables; or integers, where the search is trusted
            return objective, Certificate(Verdict.OPTIMAL, 0.0, objective)
        return objective, Certificate(proof.verdict, proof.gap, self.sense * proof.lower_bound, 0.0, proof.rounding)

    @cached_property
    def reference(self) -> Reference:
        objective, certificate = self._minimised(self._diagnostics)
        with borrowed(self.problem):
            scale = self._scales.objective(objective) if self.is_evaluable else abs(objective)
        return Reference(objective, certificate, scale, self.tol)

    @cached_property
    def is_evaluable(self) -> bool:
        """Whether cvxpy's value of the model can be trusted. It solves for some, or has none at a domain's edge."""
        atoms, scale = all_nodes(self.written.posed), peak(self.optimum)
        if any(map(is_closed, atoms)):
            return False
        with borrowed(self.problem):
            self.entries.assign(self.optimum)
            return bool(self.trouble) or not any(is_at_edge(each, scale) for each in atoms)

    @cached_property
    def _sizes(self) -> list[Array]:
        """For each constraint, what the violations of its rows are shares of."""
        with borrowed(self.problem):
            parts = self.written.by_constraint(self._scales.rows, self.optimum)
        return [own if rows.shape else own.max(keepdims=True) for rows, own in parts]

    def dual_scales(self) -> dict[int | None, Array]:
        """By each constraint's id, the size of multiplier that suits its rows' units."""
        if not self.is_evaluable:
            return {}
        with borrowed(self.problem):
            return {rows.source: own for rows, own in self.written.by_constraint(self._scales.duals, self.optimum)}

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
        excused = max(np.nanmax(rounding.unit(z) / self._scales.errors, initial=0), self.tol)
        breaches = self._breaches(excesses, excused)
        if not (breaches or np.isnan(z).any()):
            breaches = self._breaches(excesses, self.tol)
        return breaches or conflict

    def nearest(self, answer: Array) -> Array:
        given = ~np.isnan(answer)
        if (key := given.tobytes()) not in self._nearest:
            sizes = self._scales.sizes[given]
            self._nearest[key] = NearestOptimum(self.problem, self.optimum, given, sizes, self.reference.scale)
        return self._nearest[key](answer[given])
