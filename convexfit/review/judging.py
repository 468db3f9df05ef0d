"""The verdict on somebody else's point, which may be a rounded one.

`certify` measures its objective against our own certified fit. A point `z` is the coefficients, followed by the
intercept if the spec has one.
"""

from __future__ import annotations

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..certify.answers import Appraisal, Reference
from ..certify.certificate import Verdict
from ..certify.constants import ANSWER_ROUNDING
from ..certify.limit import Misfit
from ..data.block import Block
from ..errors import InfeasibleError, NoOptimumError, SolveError
from ..fit import Fit
from ..linalg.matrices import Array, or_one
from ..regression import Regression
from ..solving import solution
from ..spec.terms import SumSquares
from .boxes import best_within, fixed_by, least_loss, least_penalty, predict_alike
from .breaches import Breach, Leeway, breaches

# Two certified objectives that differ by less than this share are the same.
TIE = 1e-12


class Judgement(NamedTuple):
    verdict: Verdict
    objective: float
    gap: float
    breaches: tuple[Breach, ...] = ()
    is_rounded: bool = False  # optimal only as the rounding of an optimum


def point_of(fit: Fit) -> Array:
    return np.append(fit.coef, [fit.intercept] * fit.spec.intercept)


def _squared_residual(z: Array, block: Block) -> float:
    return float(block.weights @ block.residual(z) ** 2)


class Judge:
    """Solves a problem once, then judges any number of points. `trouble` says why `fit` is uncertified or None."""

    def __init__(self, problem: Regression, tol: float = 1e-8) -> None:
        self.problem, self.tol = problem, tol
        self.fit: Fit | None = None
        self.trouble: InfeasibleError | SolveError | None = None
        self._reference: Reference | None = None
        try:
            found = solution(problem, tol=min(tol, 1e-8))
            if found.best is not None and np.isfinite(found.best.evidence.objective):
                self._reference = Reference(
                    problem.centred().statement, found.best.proposal.candidate, found.best.evidence
                )
            self.fit = found.fit()
        except InfeasibleError as error:
            self.trouble = error
        except SolveError as error:
            self.fit, self.trouble = error.fit if self._reference else None, error

    def __call__(self, z: Array, half: float = 0.0) -> Judgement:
        """Judge z, each entry of which may have been rounded by up to `half`."""
        if not np.isfinite(z).all():
            return Judgement(Verdict.UNDETERMINED, np.nan, np.nan)
        with np.errstate(all="ignore"):
            found = self._appraise(z)
            try:
                verdict, broken, is_rounded = self._judge(z, half, found)
            except SolveError:  # in a problem solved along the way
                verdict, broken, is_rounded = Verdict.UNDETERMINED, (), False
        return Judgement(verdict, found.objective, found.gap, broken, is_rounded)

    def _judge(self, z: Array, half: float, found: Appraisal) -> tuple[Verdict, tuple[Breach, ...], bool]:
        if half and not self.trouble and (abs(z - self.optimum) <= self._step(half)).all():
            return Verdict.OPTIMAL, (), True
        if (broken := self.breaches(z, half, self.tol)) or isinstance(self.trouble, InfeasibleError):
            return Verdict.INFEASIBLE, broken, False
        if isinstance(self.trouble, NoOptimumError):  # whose proof is a direction in which any point improves
            return Verdict.SUBOPTIMAL, (), False
        if found.verdict == Verdict.OPTIMAL and not (half and self.breaches(z, 0.0, self.tol)):
            return Verdict.OPTIMAL, (), False
        if half and self.has_optimum_near(z, half):
            return Verdict.OPTIMAL, (), True
        if half and not self.trouble:
            return Verdict.SUBOPTIMAL, (), False
        undercuts = self.fit is not None and found.objective < self.fit.certificate.lower_bound
        if undercuts and not half and (broken := self.breaches(z, 0.0, 0.0)):
            return Verdict.INFEASIBLE, broken, False  # a slight breach that pays is not slight
        return Verdict.SUBOPTIMAL if found.verdict == Verdict.SUBOPTIMAL else Verdict.UNDETERMINED, (), False

    def _appraise(self, z: Array) -> Appraisal:
        if self._reference is None:
            return Appraisal(Verdict.UNDETERMINED, self.objective(z), np.nan)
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

    def breaches(self, z: Array, half: float, tol: float) -> tuple[Breach, ...]:
        """The constraints broken by more than rounding by `half` and the relative `tol` explain."""
        n, share = self.problem.n, tol + ANSWER_ROUNDING
        missed = self._missed_limit(z, half, share) if self.problem.is_limited else ()
        if not self.problem.limits:
            return missed
        usual = half + share * abs((z if self.fit is None else self.optimum)[:n])
        return missed + breaches(self.problem, z[:n], Leeway(usual, usual + share * self._typical, share))

    def _missed_limit(self, z: Array, half: float, share: float) -> tuple[Breach, ...]:
        """The same for a limit on the residuals. Where the optimum has a 0, the answer may have a speck."""
        problem, step = self.problem.centred().statement, np.full(len(z), half)
        specks = np.zeros(len(z))
        specks[: self.problem.n] = share * self._typical * (self.optimum[: self.problem.n] == 0)
        misfit = Misfit(problem, z if problem.offsets is None else problem.offsets.from_user(z))
        # In the user's own columns, a coefficient's rounding also moves the predictions by its column's offset.
        leeway = misfit.reach(step) + (half * abs(problem.offsets.columns).sum() if problem.offsets else 0.0)
        leeway += misfit.excused(specks, share)
        breach = Breach(self.problem.spec.loss.written("r"), misfit.loss - misfit.set.limit)
        return (breach,) if misfit.violation(leeway) > share else ()

    def _step(self, half: Array | float) -> Array:
        return half * (1 + 1e-9) + ANSWER_ROUNDING * abs(self.optimum)  # a tie may round either way

    def has_optimum_near(self, z: Array, half: Array | float) -> bool:
        """Whether some optimum, not only ours, is within ±half of z in every entry."""
        if self.fit is None or self.trouble:
            return False
        step, fixed = self._step(half), self._fixed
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
        assert self.fit is not None
        fit, fixed = self.fit, np.zeros(self.problem.p, bool)
        has_dual = fit.objective - fit.certificate.lower_bound <= 1e-7 * abs(fit.objective)
        for penalty, dual in zip(self.problem.penalties, fit.multipliers.penalties, strict=True):
            fixed[fixed_by(penalty, self.problem.spec.lam, fit.coef, dual if has_dual else None)] = True
        return fixed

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
