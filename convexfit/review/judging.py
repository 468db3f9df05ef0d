"""The verdict on somebody else's point, which may be a rounded one.

`certify` measures its objective against our own certified fit. A point `z` is the coefficients, followed by the
intercept if the spec has one.
"""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from ..certify.answers import Appraisal, Reference
from ..certify.certificate import Verdict
from ..certify.constants import ANSWER_ROUNDING, TIE
from ..certify.limit import Misfit
from ..data.block import Block
from ..errors import InfeasibleError, NoOptimumError, SolveError
from ..fit import Fit
from ..linalg.matrices import Array, norm, or_one, relative_distance
from ..regression import Regression
from ..solvers.base import Clock
from ..solving import solution
from ..spec.terms import SumSquares
from .boxes import best_within, least_loss, least_penalty, predict_alike
from .breaches import Leeway, breaches, worst_excess
from .judgement import Breach, Judgement
from .optimal_set import fixed_entries, pulled_towards
from .rounding import UNROUNDED, Interval, Rounding

# Halvings of the interval in which the end of the optimal intercepts lies, for a distance that is right to two digits.
BISECTIONS = 10


def point_of(fit: Fit) -> Array:
    return np.append(fit.coef, [fit.intercept] * fit.spec.intercept)


def _squared_residual(z: Array, block: Block) -> float:
    return float(block.weights @ block.residual(z) ** 2)


class Judge:
    """Solves a problem once, then judges any number of points. `trouble` says why `fit` is uncertified or None."""

    def __init__(self, problem: Regression, tol: float = 1e-8, time_limit: float | None = None) -> None:
        self.problem, self.tol = problem, tol
        self.fit: Fit | None = None
        self.trouble: InfeasibleError | SolveError | None = None
        self._reference: Reference | None = None
        try:
            found = solution(problem, tol=min(tol, 1e-8), clock=Clock(time_limit))
            if found.best is not None and np.isfinite(found.best.evidence.objective):
                self._reference = Reference(
                    problem.centred().statement, found.best.proposal.candidate, found.best.evidence
                )
            self.fit = found.fit()
        except InfeasibleError as error:
            self.trouble = error
        except SolveError as error:
            self.fit, self.trouble = error.fit if self._reference else None, error

    def __call__(self, z: Array, rounding: Rounding = UNROUNDED) -> Judgement:
        """Judge z, which may have been rounded or truncated in this way."""
        if not np.isfinite(z).all():
            return Judgement(Verdict.UNDETERMINED)
        with np.errstate(all="ignore"):
            found = self._appraise(z)
            try:
                verdict, broken, cut = self._judge(z, rounding, found)
            except SolveError:  # in a problem solved along the way
                verdict, broken, cut = Verdict.UNDETERMINED, (), ""
            distance = np.nan if self.trouble else relative_distance(z, self.optimum)
            violation = self._violation(z, found.violation) if found.violation > 0 else found.violation
        return Judgement(verdict, found.objective, found.gap, violation, distance, broken, cut)

    def _violation(self, z: Array, of_own_terms: float) -> float:
        """A speck on the wrong side of 0 is all of its own row's terms, so linear rows are measured at usual sizes."""
        problem, ranges = self.problem, [each.range for each in self.problem.limits if each.range is not None]
        if problem.is_limited or len(ranges) < len(problem.limits):
            return of_own_terms
        return min(of_own_terms, max(worst_excess(each, z[: problem.n], self.sizes[: problem.n]) for each in ranges))

    def _judge(self, z: Array, rounding: Rounding, found: Appraisal) -> tuple[Verdict, tuple[Breach, ...], str]:
        origins = dict(rounding.origins(z, self.sizes)) if rounding else {}
        for cut, interval in origins.items():
            if not self.trouble and interval.widened(ANSWER_ROUNDING * abs(self.optimum)).holds(self.optimum):
                return Verdict.OPTIMAL, (), cut
        broken, is_conflict = self.breaches(z, 0.0, self.tol), isinstance(self.trouble, InfeasibleError)
        if found.verdict == Verdict.OPTIMAL and not broken and not isinstance(self.trouble, NoOptimumError):
            return Verdict.OPTIMAL, (), ""
        for cut, interval in origins.items():
            if self.has_optimum_in(interval):
                return Verdict.OPTIMAL, (), cut
        if broken and rounding:
            broken = self.breaches(z, rounding.unit(z) / 2, self.tol)
        if broken or is_conflict:
            return Verdict.INFEASIBLE, broken, ""
        # The proof that there is no optimum is a direction in which any point improves.
        if isinstance(self.trouble, NoOptimumError) or (rounding and not self.trouble):
            return Verdict.SUBOPTIMAL, (), ""
        undercuts = self.fit is not None and found.objective < self.fit.certificate.lower_bound
        if undercuts and not rounding and (broken := self.breaches(z, 0.0, 0.0)):
            return Verdict.INFEASIBLE, broken, ""  # a slight breach that pays is not slight
        return Verdict.SUBOPTIMAL if found.verdict == Verdict.SUBOPTIMAL else Verdict.UNDETERMINED, (), ""

    def _appraise(self, z: Array) -> Appraisal:
        if self._reference is None:
            return Appraisal(Verdict.UNDETERMINED, self.objective(z), np.nan, np.nan)
        return self._reference.appraise(z, self.tol)

    def objective(self, z: Array) -> float:
        with np.errstate(all="ignore"):
            value = float(self.problem.objective(z))
        return np.inf if np.isnan(value) else value

    def gap(self, z: Array) -> float:
        """The objective's relative distance from the lower bound, less what rounding costs if that decides."""
        return self._appraise(z).gap

    @cached_property
    def optimum(self) -> Array:
        return np.zeros(self.problem.p) if self.fit is None else point_of(self.fit)

    @cached_property
    def _typical(self) -> Array:
        """For each coefficient, a size beside which to call it 0: small both in its own units and in its effect."""
        problem, x = self.problem, abs(self.optimum[: self.problem.n])
        lengths = problem.survey.lengths[: problem.n]
        if problem.spec.loss.is_loss_only:  # whose predictions have a natural unit
            left = np.sqrt(problem.survey.total_weight)
        else:
            left = np.sqrt(problem.data.fold(partial(_squared_residual, self.optimum), np.add))
        effect = x @ lengths
        by_effect = np.where(lengths > 0, (effect + left or 1.0) / or_one(lengths), x.max() or 1.0)
        return np.minimum(by_effect, x.max() if effect > 1e-6 * left else np.inf)

    @cached_property
    def sizes(self) -> Array:
        """What a solver's error in each entry is a share of."""
        return np.maximum(abs(self.optimum), np.append(self._typical, [0.0] * self.problem.spec.intercept))

    def breaches(self, z: Array, half: Array | float, tol: float) -> tuple[Breach, ...]:
        """The constraints broken by more than rounding by `half` and the relative `tol` explain."""
        if not (self.problem.limits or self.problem.is_limited):
            return ()
        n, share, half = self.problem.n, tol + ANSWER_ROUNDING, np.broadcast_to(half, z.shape)
        missed = self._missed_limit(z, half, share) if self.problem.is_limited else ()
        if not self.problem.limits:
            return missed
        usual = half[:n] + share * abs((z if self.fit is None else self.optimum)[:n])
        return missed + breaches(self.problem, z[:n], Leeway(usual, usual + share * self._typical, share))

    def _missed_limit(self, z: Array, half: Array, share: float) -> tuple[Breach, ...]:
        """The same for a limit on the residuals. Where the optimum has a 0, the answer may have a speck."""
        problem, specks = self.problem.centred().statement, np.zeros(len(z))
        specks[: self.problem.n] = share * self._typical * (self.optimum[: self.problem.n] == 0)
        misfit = Misfit(problem, z if problem.offsets is None else problem.offsets.from_user(z))
        # In the user's own columns, a coefficient's rounding also moves the predictions by its column's offset.
        leeway = misfit.reach(half) + (half[:-1] @ abs(problem.offsets.columns) if problem.offsets else 0.0)
        leeway += misfit.excused(specks, share)
        breach = Breach(self.problem.spec.loss.written("r"), misfit.loss - misfit.set.limit)
        return (breach,) if misfit.violation(leeway) > share else ()

    def has_optimum_in(self, interval: Interval) -> bool:
        """Whether some optimum, not only ours, lies in it."""
        if self.fit is None or self.trouble or not np.isfinite(interval).all():
            return False
        z, step, fixed = interval.centre, interval.half + ANSWER_ROUNDING * abs(self.optimum), self._fixed
        if not (is_far := abs(z - self.optimum) > step).any():
            return True
        z, step = np.where(fixed, self.optimum, z), np.where(fixed, 0, step)
        if is_far[fixed].any() or not self._may_have_optimum(z, step):
            return False
        try:  # where all optima agree, no bound is needed
            boxed, intercept = best_within(self.problem, z - (room := np.where(fixed, np.inf, step)), z + room)
        except InfeasibleError:
            return False
        return (
            self.gap(np.append(boxed.coef, [intercept] * self.problem.spec.intercept))
            <= boxed.certificate.gap + self.fit.certificate.gap + TIE
        )

    @cached_property
    def _fixed(self) -> Array:
        """Marks entries in which all optima agree."""
        assert self.fit is not None and self._reference is not None
        return fixed_entries(self.problem.centred(), self.fit, self._reference.evidence.slopes.loss)

    @property
    def is_unique(self) -> bool:
        """Whether ours is known to be the only optimum."""
        return bool(self._fixed.all())

    def nearest(self, z: Array) -> Array:
        """The optimum that is nearest to z."""
        if self.is_unique:
            return self.optimum
        assert self._reference is not None
        other = pulled_towards(self.problem, self.optimum, z, self._reference.evidence.scale.objective)
        other = self._with_nearest_intercept(other, z[-1]) if self.problem.spec.intercept else other
        return min(self.optimum, other, key=lambda each: norm(each - z))

    def _with_nearest_intercept(self, optimum: Array, wanted: float) -> Array:
        """A loss with kinks may leave the intercept an interval to choose from, as a median does."""
        inside, outside, trial = optimum[-1], wanted, wanted
        most = self.gap(optimum) + TIE
        for _ in range(BISECTIONS):
            if self.gap(np.append(optimum[:-1], trial)) <= most:
                inside = trial
            else:
                outside = trial
            if (trial := (inside + outside) / 2) == wanted:
                break
        return np.append(optimum[:-1], inside)

    def _may_have_optimum(self, z: Array, step: Array) -> bool:
        """A quick necessary condition for an optimum within ±step of z."""
        problem = self.problem
        if problem.loss_shape is None:
            return True
        if isinstance(problem.spec.loss, SumSquares):  # then all optima make the same predictions
            return problem.data.fold(partial(predict_alike, z, self.optimum, step), min)
        assert self.fit is not None and self._reference is not None
        least = least_loss(problem, z, step) + least_penalty(problem, z, step)
        return least <= self.fit.objective + 1e-8 * abs(self.fit.objective) + self._reference.allowance
