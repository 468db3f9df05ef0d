"""The verdict on somebody else's answer to a spec, which may be a rounded one.

`certify` measures its objective against our own certified fit. An answer is the coefficients and then the intercept.
A point `z` is the same, but has an intercept only if the spec has one.
"""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from ...certify.answers import Appraisal, Reference
from ...certify.certificate import Verdict
from ...certify.constants import ANSWER_ROUNDING
from ...data.block import Block
from ...data.survey import moments
from ...errors import InfeasibleError, NoOptimumError, SolveError
from ...fit import Fit
from ...linalg.matrices import Array, norm, or_one, reciprocals, relative_distance
from ...regression import Regression
from ...solvers.base import Clock
from ...solving import solution
from ..coefficients import point_of
from ..judgement import DEFAULT_TOLERANCE, Breach, Judgement
from ..rounding import UNROUNDED, Rounding
from .breaches import Allowance, broken_constraints, missed_limit
from .optimal_set import OptimalSet

# An intercept that moves the predictions by less than this share of their terms is a rounding error.
NO_INTERCEPT = 1e-14
# Coefficients whose predictions are below this share of the residuals are all but 0, and so set no unit.
NO_EFFECT = 1e-6


class SpecJudge:
    """A `Judge`. `fit` is uncertified or None if there is `trouble`, and `optima` is None then."""

    sense, noise = 1.0, 0.0

    def __init__(self, problem: Regression, tol: float = DEFAULT_TOLERANCE, time_limit: float | None = None) -> None:
        self.problem, self.tol = problem, tol
        self.fit: Fit | None = None
        self.optima: OptimalSet | None = None
        self.trouble: Exception | None = None
        self._reference: Reference | None = None
        try:
            found = solution(problem, tol=min(tol, DEFAULT_TOLERANCE), clock=Clock(time_limit))
            if (best := found.best) is not None and np.isfinite(best.evidence.objective):
                self._reference = Reference(problem.centred().statement, best.proposal.candidate, best.evidence)
            self.fit = found.fit()
            assert self._reference is not None
            self.optima = OptimalSet(problem, self.fit, self._reference, tol)
        except InfeasibleError as error:
            self.trouble = error
        except SolveError as error:
            self.fit, self.trouble = error.fit if self._reference else None, error
        self.objective = np.nan if self.fit is None else self.fit.objective
        self.point = np.zeros(problem.p) if self.fit is None else point_of(self.fit)
        self.optimum = self.as_answer(self.point)

    def as_answer(self, z: Array) -> Array:
        return z if self.problem.spec.intercept else np.append(z, 0.0)

    @cached_property
    def weights(self) -> Array:
        """The columns' lengths. An intercept cancels their means, so those must not magnify an error twice over."""
        problem = self.problem
        lengths, ones = problem.survey.lengths[: problem.n], np.sqrt(problem.survey.total_weight)
        if problem.spec.intercept:
            means, deviations = moments(problem.data)
            lengths, ones = ones * deviations, ones / max(norm(means * reciprocals(deviations)), 1)
        return np.append(np.where(lengths > 0, lengths, or_one(lengths.max())), ones)

    def nearest(self, answer: Array) -> Array:
        assert self.optima is not None
        return self.as_answer(self.optima.nearest(answer[: self.problem.p]))

    @np.errstate(all="ignore")
    def __call__(self, answer: Array, rounding: Rounding = UNROUNDED) -> Judgement:
        """A spec without an intercept holds it at 0. If the answer's is not, the objective is its coefficients'."""
        z = answer[: self.problem.p]
        if not np.isfinite(z).all():
            return Judgement(Verdict.UNDETERMINED)
        appraisal = self._appraise(z)
        try:
            found = self._verdict(z, rounding, appraisal)
        except SolveError:  # in a problem solved along the way
            found = Judgement(Verdict.UNDETERMINED)
        stray = float(abs(answer[self.problem.p :]).sum())
        if stray > 0 and stray * self.weights[-1] > NO_INTERCEPT * self.problem.size(self.point):
            breach = Breach("intercept = 0 (the spec has none)", stray)
            found = Judgement(Verdict.INFEASIBLE, breaches=(breach, *found.breaches))
        violation = appraisal.violation
        if self._reference is not None and violation > 0:
            violation = min(violation, self._reference.violation(z, self._sizes))
        distance = np.nan if self.trouble else relative_distance(z, self.point)
        return found._replace(objective=appraisal.objective, gap=appraisal.gap, violation=violation, distance=distance)

    def _verdict(self, z: Array, rounding: Rounding, appraisal: Appraisal) -> Judgement:
        # The proof that there is no optimum is a direction in which any point improves.
        optima, is_improvable = self.optima, isinstance(self.trouble, NoOptimumError)
        origins = list(rounding.origins(z, self._sizes)) if rounding else []
        for cut, interval in origins:
            if optima and optima.has_ours_in(interval):
                return Judgement(Verdict.OPTIMAL, cut=cut)
        broken = self.breaches(z, 0.0, self.tol)
        if appraisal.verdict == Verdict.OPTIMAL and not (broken or is_improvable):
            return Judgement(Verdict.OPTIMAL)
        for cut, interval in origins:
            if optima and optima.meets(interval):
                return Judgement(Verdict.OPTIMAL, cut=cut)
        if broken and rounding:
            broken = self.breaches(z, rounding.unit(z) / 2, self.tol)
        if broken or isinstance(self.trouble, InfeasibleError):
            return Judgement(Verdict.INFEASIBLE, breaches=broken)
        if is_improvable or (rounding and optima):
            return Judgement(Verdict.SUBOPTIMAL)
        undercuts = self.fit is not None and appraisal.objective < self.fit.certificate.lower_bound
        if undercuts and not rounding and (broken := self.breaches(z, 0.0, 0.0)):
            return Judgement(Verdict.INFEASIBLE, breaches=broken)  # a slight breach that pays is not slight
        return Judgement(Verdict.SUBOPTIMAL if appraisal.verdict == Verdict.SUBOPTIMAL else Verdict.UNDETERMINED)

    def _appraise(self, z: Array) -> Appraisal:
        if self._reference is not None:
            return self._reference.appraise(z, self.tol)
        objective = self.problem.objective(z)
        return Appraisal(Verdict.UNDETERMINED, np.inf if np.isnan(objective) else objective, np.nan, np.nan)

    @cached_property
    def _units(self) -> Array:
        """For each coefficient, a size beside which to call it 0: small both in its own units and in its effect."""
        problem, x = self.problem, abs(self.point[: self.problem.n])
        lengths = problem.survey.lengths[: problem.n]
        if problem.spec.loss.is_loss_only:  # whose predictions have a natural unit
            residual = np.sqrt(problem.survey.total_weight)
        else:
            residual = np.sqrt(problem.data.fold(partial(_squared_residual, self.point), np.add))
        effect = x @ lengths
        by_effect = np.where(lengths > 0, (effect + residual or 1.0) / or_one(lengths), x.max() or 1.0)
        return np.minimum(by_effect, x.max()) if effect > NO_EFFECT * residual else by_effect

    @cached_property
    def _sizes(self) -> Array:
        """What a solver's error in each entry is a share of."""
        return np.maximum(abs(self.point), np.append(self._units, 0.0)[: self.problem.p])

    def breaches(self, z: Array, half: Array | float, tol: float) -> tuple[Breach, ...]:
        """The constraints broken by more than rounding by `half` and the relative `tol` explain."""
        problem, n = self.problem, self.problem.n
        share, half = tol + ANSWER_ROUNDING, np.broadcast_to(half, z.shape)
        found: tuple[Breach, ...] = ()
        if problem.is_limited:
            found += missed_limit(problem, z, half, share * self._units * (self.point[:n] == 0), share)
        if problem.limits:
            usual = half[:n] + share * abs((z if self.fit is None else self.point)[:n])
            found += broken_constraints(problem, z[:n], Allowance(usual, usual + share * self._units, share))
        return found


def _squared_residual(z: Array, block: Block) -> float:
    return float(block.weights @ block.residual(z) ** 2)
