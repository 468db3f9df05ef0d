"""A loss that is a limit on the residuals: whether a point meets it, whether no point can, and the gap's scale."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..convex.sublevel import Sublevel
from ..linalg.matrices import Array, magnitude, or_one, peak, used
from ..problem import Problem
from .constants import (
    EXACT_FIT,
    LEAST_SPREAD,
    MISS_MARGIN,
    OUTLIER_CAP,
    ROW_ROUNDING,
    STORAGE_CAP,
    ZERO_LIMIT_TOLERANCE,
    feasibility_tolerance,
)
from .evidence import Evidence
from .scale import Scale, centre_and_spread
from .tangents import cost_at_kink


def is_limited(problem: Problem) -> bool:
    return isinstance(problem.loss(np.ones(1), None), Sublevel)


class Misfit:
    """The residuals of a stored point, row by row beside their own rounding errors."""

    def __init__(self, problem: Problem, point: Array, is_precise: bool = False) -> None:
        self.problem, self.point, self.block = problem, point, problem.data.block
        self.set: Any = problem.loss(self.block.b, self.block.w)
        self.residual = self.block.residual(point, is_precise)
        self.terms = self.reach(point)

    def reach(self, step: Array) -> Array:
        """|[A 1]| |step|."""
        n = self.block.A.shape[1]
        return magnitude(*used(self.block.A, step[:n])) + abs(step[n:]).sum()

    @property
    def loss(self) -> float:
        return float(self.set.function.value(self.residual))

    @cached_property
    def _spread(self) -> float:
        """That of b, but no less than a share of its level. Only a b of 0 leaves it to the point's own terms."""
        problem = self.problem
        root_mean_square = problem.lengths[-1] / np.sqrt(problem.total_weight)
        centre, spread = centre_and_spread(problem.data.sampled_targets.b, root_mean_square)
        return float(max(spread, LEAST_SPREAD * abs(centre)) or peak(self.terms))

    @cached_property
    def _specks(self) -> Array:
        """What may be rounding in each coefficient, both beside the largest and in its effect on the predictions."""
        problem, sizes = self.problem, abs(self.point)
        by_effect = self._spread * np.sqrt(problem.total_weight) / or_one(problem.lengths[:-1])
        return np.minimum(sizes, EXACT_FIT * np.minimum(peak(sizes), by_effect))

    def excused(self, specks: Array, share: float) -> Array:
        """The effect of negligible coefficients, up to this share of each row's own size, so that none borrows slack.

        A target of 0 gives its row no size, so it counts as the least of the others.
        """
        targets = abs(self.block.b)
        least = targets[targets > 0].min() if targets.any() else self._spread
        return np.minimum(self.reach(specks), share * (self.terms + np.where(targets > 0, targets, least)))

    @property
    def centred_terms(self) -> Array:
        """`terms` with each coefficient measured from its penalties' farthest centre, since any origin would do."""
        operators = [each.operator for each in self.problem.penalties]
        if all(each.centre is None for each in operators):
            return self.terms
        distances = abs(self.point)
        for each in operators:
            distances[each.columns] = 0.0
        for each in operators:
            own = abs(self.point[each.columns] - (0.0 if each.centre is None else each.centre))
            distances[each.columns] = np.maximum(distances[each.columns], own)
        return self.reach(distances)

    @cached_property
    def rounding(self) -> Array:
        """What float64 explains of each residual. Huge coefficients that cancel buy only so much."""
        offsets, stored = self.problem.offsets, abs(self.block.b)
        if offsets is not None:  # the user's b and intercept were rounded with these in them
            stored = stored + abs(offsets.target) + abs(offsets.columns) @ abs(self.point[:-1])
        of_point = ROW_ROUNDING * self.terms + self.excused(self._specks, EXACT_FIT)
        return ROW_ROUNDING * stored + np.minimum(of_point, STORAGE_CAP * self._spread)

    def violation(self, leeway: Array | float = 0.0) -> float:
        """How far the residuals are past the limit, once each has shed its rounding and any `leeway`.

        That is relative to the limit, or under a limit of 0 to each row's terms; but never to more than b's spread.
        """
        function, limit = self.set.function, self.set.limit
        if self.loss <= limit:
            return 0.0
        beyond = np.maximum(abs(self.residual) - self.rounding - leeway, 0)
        if limit:
            at_spread = function.value(np.full(len(beyond), self._spread))
            found = (function.value(np.copysign(beyond, self.residual)) - limit) / min(limit, OUTLIER_CAP * at_spread)
        else:
            found = (beyond / or_one(np.minimum(self.terms + abs(self.block.b), self._spread))).max()
        return float(np.fmin(np.maximum(found, 0.0), np.inf))

    def blurred_loss(self, roundings: float = 1.0) -> float:
        """The loss if each residual is larger by this many times its rounding."""
        return float(self.set.function.value(self.residual + np.copysign(roundings * self.rounding, self.residual)))

    def is_met(self, tol: float) -> bool:
        return self.violation() <= (feasibility_tolerance(tol) if self.set.limit else ZERO_LIMIT_TOLERANCE)

    def scale(self, objective_size: float) -> Scale:
        """The objective is the penalty alone. It counts as 0 up to what rounding the coefficients can cost."""
        problem, rounded = self.problem, EXACT_FIT * abs(self.point)
        steps = ((each, self._specks if each.operator.is_diagonal else rounded) for each in problem.penalties)
        exact_fit = problem.lam * sum(cost_at_kink(*each) for each in steps)
        return Scale(objective_size, exact_fit, STORAGE_CAP * objective_size + exact_fit)


def is_out_of_reach(problem: Problem, plain: Evidence) -> bool:
    """Whether no point meets the limit, by the evidence for minimising its term alone under the same constraints."""
    with np.errstate(all="ignore"):
        misfit = Misfit(problem, plain.stored)
        margin = misfit.blurred_loss(MISS_MARGIN) - misfit.loss
        return bool(not misfit.is_met(plain.tol) and plain.lower_bound - margin > misfit.set.limit)
