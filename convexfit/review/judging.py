"""The verdict on somebody else's point.

The lower bound and every allowance come from our own certified fit, so a huge wrong answer buys itself nothing.
A point `z` is the coefficients, followed by the intercept if the spec has one.
"""

from __future__ import annotations

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..certify.certificate import Verdict
from ..certify.rounding import ROUNDINGS, loss_allowance
from ..errors import InfeasibleError, SolveError
from ..fit import Fit
from ..linalg.matrices import Array, or_one
from ..problem import Problem, excerpt
from ..problem.block import Block
from ..solving import solve_problem
from ..spec.terms import SumSquares
from .boxes import best_within, fixed_by, least_loss, least_penalty, predict_alike
from .breaches import Breach, Leeway, breaches

# Where the optimum is 0 no gap is small relative to it. Residuals then count as 0 up to this share of their terms.
EXACT_FIT = 1e-13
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


class Judge:
    """Solves a problem once, then judges any number of points. `trouble` says why `fit` is uncertified or None."""

    def __init__(self, problem: Problem, tol: float = 1e-8) -> None:
        self.problem, self.tol = problem, tol
        self.fit: Fit | None = None
        self.trouble: InfeasibleError | SolveError | None = None
        try:
            self.fit = solve_problem(problem, tol=min(tol, 1e-8))
        except InfeasibleError as error:
            self.trouble = error
        except SolveError as error:
            usable = error.fit is not None and np.isfinite(error.fit.objective)
            self.fit, self.trouble = error.fit if usable else None, error

    def __call__(self, z: Array, half: float = 0.0) -> Judgement:
        """Judge z, each entry of which may have been rounded by up to `half`."""
        if not np.isfinite(z).all():
            return Judgement(Verdict.UNDETERMINED, np.nan, np.nan)
        with np.errstate(all="ignore"):
            objective = self.objective(z)
            gap = self.gap(objective)
            try:
                return self._judge(z, half, objective, gap)
            except SolveError:  # in a problem solved along the way
                return Judgement(Verdict.UNDETERMINED, objective, gap)

    def _judge(self, z: Array, half: float, objective: float, gap: float) -> Judgement:
        if half and not self.trouble and (abs(z - self.optimum) <= self._step(half)).all():
            return Judgement(Verdict.OPTIMAL, objective, gap, is_rounded=True)
        fit, broken = self.fit, self.breaches(z, half, self.tol)
        if broken or isinstance(self.trouble, InfeasibleError):
            return Judgement(Verdict.INFEASIBLE, objective, gap, broken)
        if fit is None or self._is_lost_in_rounding(z, objective):
            return Judgement(Verdict.UNDETERMINED, objective, gap)
        if gap <= self.tol and not (half and self.breaches(z, 0.0, self.tol)):
            return Judgement(Verdict.OPTIMAL, objective, gap)
        if half and self.has_optimum_near(z, half):
            return Judgement(Verdict.OPTIMAL, objective, gap, is_rounded=True)
        if objective < fit.certificate.lower_bound and not half and (broken := self.breaches(z, 0.0, 0.0)):
            return Judgement(Verdict.INFEASIBLE, objective, gap, broken)  # a slight breach that pays is not slight
        is_beaten = fit.certificate.verdict != Verdict.INFEASIBLE and (
            objective * (1 - self.tol) > fit.objective + self._allowance or (half and self.trouble is None)
        )
        return Judgement(Verdict.SUBOPTIMAL if is_beaten else Verdict.UNDETERMINED, objective, gap)

    def _is_lost_in_rounding(self, z: Array, objective: float) -> bool:
        """Whether z is so huge that even residuals in doubled precision cannot tell it from an optimum."""
        problem = self.problem
        if not 0 < 1e19 * problem.size(self.optimum) < problem.size(z) or problem.loss_shape is None:
            return False
        doubt = loss_allowance(problem, z, ROUNDINGS**2)
        return objective < np.inf and not (
            max(objective - 4 * doubt, problem.spec.lam * problem.penalty(z)) > 4 * self.objective(self.optimum)
        )

    def objective(self, z: Array) -> float:
        with np.errstate(all="ignore"):
            value = float(self.problem.objective(z))
        return np.inf if np.isnan(value) else value

    def gap(self, objective: float) -> float:
        """The objective's relative distance from the lower bound, less what rounding costs if that decides."""
        if self.fit is None:
            return np.nan
        if np.isinf(objective):
            return 1.0
        best, evidence = self.fit.objective, self.fit.certificate
        # A certified fit's own gap already leaves out what rounding has cost it.
        bound = evidence.lower_bound if self.trouble else best * (1 - evidence.gap)
        excess, scale = max(objective - bound, evidence.lower_bound - objective, 0.0), max(objective, bound)
        if excess > self.tol * scale:
            excess = max(excess - self._allowance, 0.0)
        return float(excess and excess / scale)

    @cached_property
    def optimum(self) -> Array:
        return np.zeros(self.problem.p) if self.fit is None else point_of(self.fit)

    @cached_property
    def _allowance(self) -> float:
        """How much the objective can rise when our own optimum is stored in float64."""
        assert self.fit is not None
        cost = self._cost_of(ROUNDINGS)
        return self._cost_of(EXACT_FIT) if self.fit.objective <= cost else cost

    def _cost_of(self, share: float) -> float:
        problem, z = self.problem, self.optimum
        if problem.loss_shape is None:  # it may not be 0 at 0
            return abs(self.objective(z * (1 + share)) - self.objective(z))
        residuals = loss_allowance(problem, z, share)
        return residuals + problem.spec.lam * sum(each.blur(z[: problem.n], share) for each in problem.penalties)

    @cached_property
    def _typical(self) -> Array:
        """For each coefficient, a size beside which to call it 0: small both in its own units and in its effect."""
        problem, x = self.problem, abs(self.optimum[: self.problem.n])
        lengths = problem.survey.lengths[: problem.n]
        left = np.sqrt(excerpt.total(problem.data, SumSquares(), partial(Block.residual, z=self.optimum)))
        effect = x @ lengths
        by_effect = np.where(lengths > 0, (effect + left or 1.0) / or_one(lengths), x.max() or 1.0)
        return np.minimum(by_effect, x.max() if effect > 1e-6 * left else np.inf)

    def breaches(self, z: Array, half: float, tol: float) -> tuple[Breach, ...]:
        """The constraints broken by more than rounding by `half` and the relative `tol` explain."""
        if not self.problem.limits:
            return ()
        n, share = self.problem.n, tol + ROUNDINGS
        usual = half + share * abs((z if self.fit is None else self.optimum)[:n])
        return breaches(self.problem, z[:n], Leeway(usual, usual + share * self._typical, share))

    def _step(self, half: Array | float) -> Array:
        return half * (1 + 1e-9) + ROUNDINGS * abs(self.optimum)  # a tie may round either way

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
            boxed = best_within(self.problem, z - (room := np.where(fixed, np.inf, step)), z + room)
        except InfeasibleError:
            return False
        return boxed.certificate.lower_bound <= self.fit.objective * (1 + TIE) + self._allowance and (
            self.gap(boxed.objective) <= 2 * max(self.tol, 1e-8)
        )

    @cached_property
    def _fixed(self) -> Array:
        """Marks entries in which all optima agree."""
        assert self.fit is not None
        fit, fixed = self.fit, np.zeros(self.problem.p, bool)
        has_dual = fit.certificate.lower_bound >= fit.objective * (1 - 1e-7)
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
        least = least_loss(problem, z, step) + least_penalty(problem, z, step)
        return least <= self.objective(self.optimum) * (1 + 1e-8) + self._allowance
