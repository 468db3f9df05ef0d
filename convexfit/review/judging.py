"""The verdict on somebody else's point.

The lower bound and every allowance come from our own certified fit, so a huge wrong answer buys itself nothing.
A point `z` is the coefficients, followed by the intercept if the spec has one.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..certify.certificate import Verdict
from ..certify.rounding import ROUNDINGS
from ..errors import InfeasibleError, SolveError
from ..fit import Fit
from ..linalg.matrices import Array, magnitude, or_one
from ..problem import Problem, excerpt
from ..problem.block import Block
from ..problem.placed import Penalty
from ..solving import solve_problem
from ..spec.constraints import Bounds
from ..spec.terms import SumSquares
from .breaches import Breach, Leeway, breaches, least_value, towards_zero
from .variants import shifted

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
        if half and self._rounds_to(z, half):
            return Judgement(Verdict.OPTIMAL, objective, gap, is_rounded=True)
        fit, broken = self.fit, self.breaches(z, half, self.tol)
        if broken or isinstance(self.trouble, InfeasibleError):
            return Judgement(Verdict.INFEASIBLE, objective, gap, broken)
        if fit is None:
            return Judgement(Verdict.UNDETERMINED, objective, gap)
        if self._is_lost_in_rounding(z, objective):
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
        doubt = excerpt.total(problem.data, problem.spec.loss, partial(_sizes, z, ROUNDINGS**2))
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
        problem, z, loss = self.problem, self.optimum, self.problem.spec.loss
        if problem.loss_shape is None:  # it may not be 0 at 0
            return abs(self.objective(z * (1 + share)) - self.objective(z))
        residuals = max(excerpt.total(problem.data, loss, partial(_sizes, z, each)) for each in (share, -share))
        return residuals + problem.spec.lam * sum(each.blur(z[: problem.n], share) for each in problem.penalties)

    @cached_property
    def _typical(self) -> Array:
        """For each coefficient, a size beside which to call it 0: small both in its own units and in its effect."""
        problem, x = self.problem, abs(self.optimum[: self.problem.n])
        lengths = or_one(problem.survey.lengths[: problem.n])
        left = np.sqrt(excerpt.total(problem.data, SumSquares(), partial(Block.residual, z=self.optimum)))
        effect = x @ lengths
        return np.minimum((effect + left or 1.0) / lengths, x.max() if effect > 1e-6 * left else np.inf)

    def breaches(self, z: Array, half: float, tol: float) -> tuple[Breach, ...]:
        """The constraints broken by more than rounding by `half` and the relative `tol` explain."""
        if not self.problem.limits:
            return ()
        n, share = self.problem.n, tol + ROUNDINGS
        usual = half + share * abs((z if self.fit is None else self.optimum)[:n])
        return breaches(self.problem, z[:n], Leeway(usual, usual + share * self._typical, share))

    def _step(self, half: Array | float) -> Array:
        return half * (1 + 1e-9) + ROUNDINGS * abs(self.optimum)  # a tie may round either way

    def _rounds_to(self, z: Array, half: Array | float) -> bool:
        return not self.trouble and bool((abs(z - self.optimum) <= self._step(half)).all())

    def has_optimum_near(self, z: Array, half: Array | float) -> bool:
        """Whether some optimum, not only ours, is within ±half of z in every entry."""
        if self.fit is None or self.trouble:
            return False
        if self._rounds_to(z, half):
            return True
        if not self._may_have_optimum(z, step := self._step(half)):
            return False
        try:
            boxed = _best_within(self.problem, z - step, z + step)
        except InfeasibleError:
            return False
        return boxed.certificate.lower_bound <= self.fit.objective * (1 + TIE) + self._allowance and (
            self.gap(boxed.objective) <= 2 * max(self.tol, 1e-8)
        )

    def _may_have_optimum(self, z: Array, step: Array) -> bool:
        """A quick necessary condition for an optimum within ±step of z."""
        problem, n = self.problem, self.problem.n
        has_one_x = problem.spec.lam and any(_is_strictly_convex(each, n) for each in problem.penalties)
        if has_one_x and (abs(z - self.optimum) > step)[:n].any():
            return False
        if problem.loss_shape is None:
            return True
        if isinstance(problem.spec.loss, SumSquares):  # then all optima make the same predictions
            return problem.data.fold(partial(_predict_alike, z, self.optimum, step), min)
        least = least_loss(problem, z, step) + least_penalty(problem, z, step)
        return least <= self.objective(self.optimum) * (1 + 1e-8) + self._allowance


def least_loss(problem: Problem, z: Array, step: Array) -> float:
    """A lower bound on a built-in loss over all points within ±step of z."""
    return excerpt.total(problem.data, problem.spec.loss, partial(_least_residuals, z, step))


def least_penalty(problem: Problem, z: Array, step: Array) -> float:
    """Likewise for λ times the penalty."""
    return problem.spec.lam * sum(least_value(each, z[: problem.n], step[: problem.n]) for each in problem.penalties)


def _is_strictly_convex(penalty: Penalty, n: int) -> bool:
    sees_all = penalty.view.operator is None and np.count_nonzero(penalty.weights) == n
    is_stretched = penalty.stretch is None or penalty.stretch.all()
    return bool(isinstance(penalty.term, SumSquares) and penalty.term.scale and sees_all and is_stretched)


def _best_within(problem: Problem, lower: Array, upper: Array) -> Fit:
    """The best fit in a box, which bounds the intercept too."""
    n, spec = problem.n, problem.spec
    spec = replace(spec, constraints=(*spec.constraints, Bounds(lower[:n], upper[:n])))
    fit = solve_problem(Problem(spec, problem.data))
    if not spec.intercept or lower[n] <= fit.intercept <= upper[n]:
        return fit
    # The least objective is convex in the intercept, so the best allowed one is the nearer end of its interval.
    nearer = float(np.clip(fit.intercept, lower[n], upper[n]))
    return solve_problem(Problem(replace(spec, intercept=False), shifted(problem.data, nearer)))


def _sizes(z: Array, share: float, block: Block) -> Array:
    return share * block.size(z)


def _swing(step: Array, block: Block) -> Array:
    """How far each residual can move when each entry of the point moves by its step."""
    n = block.A.shape[1]
    return magnitude(block.A, step[:n]) + step[n:].sum()


def _least_residuals(z: Array, step: Array, block: Block) -> Array:
    return towards_zero(block.residual(z, True), _swing(step, block))


def _predict_alike(z: Array, optimum: Array, step: Array, block: Block) -> bool:
    apart = abs(block.residual(z) - block.residual(optimum))
    return bool((apart <= _swing(step, block) + 1e-9 * block.size(optimum)).all())
