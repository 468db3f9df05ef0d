"""All the optima of a spec: whether one lies in a box, and which is nearest to a point."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ...certify.answers import Reference
from ...certify.constants import ANSWER_ROUNDING, TIE
from ...errors import InfeasibleError, SolveError, SpecError
from ...fit import Fit
from ...linalg.matrices import Array, norm
from ...regression import Regression
from ...solving import solve_problem
from ...spec.terms import SumSquares
from ..coefficients import point_of
from ..judgement import DEFAULT_TOLERANCE
from ..nearest import ProximalStep
from ..rounding import Interval
from .boxes import best_within, least_objective, predict_alike
from .uniqueness import fixed_entries

# The proximal term is worth this share of the objective, since a fit is polished to far less.
PROXIMAL_SHARE = 1e-7
# Halvings of the interval in which the end of the optimal intercepts lies, for a distance that is right to two digits.
BISECTIONS = 10


class OptimalSet:
    """`ours` is the point of a certified fit."""

    def __init__(self, problem: Regression, fit: Fit, reference: Reference, tol: float) -> None:
        self.problem, self.fit, self.ours = problem, fit, point_of(fit)
        self._reference, self._tol = reference, tol

    def gap(self, z: Array) -> float:
        return self._reference.appraise(z, self._tol).gap

    @cached_property
    def _fixed(self) -> Array:
        return fixed_entries(self.problem.centred(), self.fit, self._reference.evidence.slopes.loss)

    @property
    def is_unique(self) -> bool:
        """Whether ours is known to be the only optimum."""
        return bool(self._fixed.all())

    def has_ours_in(self, interval: Interval) -> bool:
        return interval.widened(ANSWER_ROUNDING * abs(self.ours)).holds(self.ours)

    def meets(self, interval: Interval) -> bool:
        """Whether some optimum, not only ours, lies in it."""
        if not np.isfinite(interval).all():
            return False
        z, step = interval.centre, interval.half + ANSWER_ROUNDING * abs(self.ours)
        is_far = abs(z - self.ours) > step
        if not is_far.any():
            return True
        fixed = self._fixed
        z = np.where(fixed, self.ours, z)
        if is_far[fixed].any() or not self._may_meet(z, np.where(fixed, 0, step)):
            return False
        box = Interval.around(z, np.where(fixed, np.inf, step))  # where all optima agree, no bound is needed
        try:
            best, own_gap = best_within(self.problem, *box)
        except InfeasibleError:
            return False
        return self.gap(best) <= own_gap + self.fit.certificate.gap + TIE

    def _may_meet(self, z: Array, step: Array) -> bool:
        """A quick necessary condition for an optimum within ±step of z."""
        problem, objective = self.problem, self.fit.objective
        if isinstance(problem.spec.loss, SumSquares):  # then all optima make the same predictions
            return problem.data.fold(partial(predict_alike, z, self.ours, step), min)
        most = objective + DEFAULT_TOLERANCE * abs(objective) + self._reference.allowance
        return least_objective(problem, z, step) <= most

    def nearest(self, z: Array) -> Array:
        if self.is_unique:
            return self.ours
        other = self._proximal_step.nearest(self.ours, z[: self.problem.n])
        if self.problem.spec.intercept:
            other = self._with_nearest_intercept(other, z[-1])
        return min(self.ours, other, key=lambda each: norm(each - z))

    @cached_property
    def _proximal_step(self) -> ProximalStep:
        """It is for the coefficients alone, since no penalty reaches the intercept."""
        problem, x, scale = self.problem, self.fit.coef, self._reference.evidence.scale.objective
        if not problem.is_limited:  # an exact fit's objective is 0, but it changes as the predictions do
            effect = norm(x * problem.centred().survey.lengths[: problem.n]) / np.sqrt(problem.survey.total_weight)
            scale = max(scale, float(problem.statement.uniform_loss(effect)))
        return ProximalStep(self._proximal_point, slice(problem.n), PROXIMAL_SHARE * (scale or 1.0), norm(x))

    def _proximal_point(self, x: Array, weight: float) -> Array | None:
        spec = self.problem.spec
        try:
            penalty = sum((spec.lam * term for term in spec.penalty or ()), SumSquares(center=x, scale=weight))
            return point_of(solve_problem(Regression(replace(spec, penalty=penalty, lam=1.0), self.problem.data)))
        except (SolveError, SpecError):
            return None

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
