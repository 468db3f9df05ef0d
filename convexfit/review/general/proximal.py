"""The optimum of a cvxpy problem that is nearest to an answer."""

from __future__ import annotations

from functools import cached_property

import cvxpy as cp
import numpy as np

from ...linalg.matrices import Array, norm
from ...modeling.trees import sense
from ..nearest import ProximalStep
from .entries import Entries
from .solving import ReusedModel

# The proximal term is worth this share of the objective, since a general model is solved to about 1e-9 of it.
PROXIMAL_SHARE = 1e-5
# At any usual curvature, it moves a unique optimum by less than this share of the entries' sizes.
PROXIMAL_SHIFT = 30 * PROXIMAL_SHARE
# After so many answers, it pays to find out whether there is any other optimum.
ANSWERS_BEFORE_PROBE = 3


class NearestOptimum:
    """For answers that hold the entries `given`, whose usual `sizes` change the objective by about `scale`."""

    def __init__(self, problem: cp.Problem, optimum: Array, given: Array, sizes: Array, scale: float) -> None:
        self._optimum, self._given, self._sizes = optimum, given, sizes
        self._weight, self._slope = cp.Parameter(nonneg=True), cp.Parameter(len(sizes))
        # ‖x − z‖² is multiplied out around the optimum, so that no parameter multiplies another.
        step = Entries(problem.variables()).expression[given] - optimum[given]
        proximal_term = self._weight * cp.sum_squares(step) + self._slope @ step
        self._model = ReusedModel(problem, cp.Minimize(sense(problem) * problem.objective.expr + proximal_term))
        self._step = ProximalStep(self._solve, given, PROXIMAL_SHARE * (scale or 1.0), norm(sizes))
        self._answers = 0

    def __call__(self, z: Array) -> Array:
        self._answers += 1
        if self._answers > ANSWERS_BEFORE_PROBE and self._is_unique:
            return self._optimum
        return self._step.nearest(self._optimum, z)

    @cached_property
    def _is_unique(self) -> bool:
        """The way to any other optimum is at an acute angle to a random direction, or to its opposite."""
        ours = self._optimum[self._given]
        away = self._sizes * np.random.default_rng(0).normal(size=len(ours))
        for target in ours + away, ours - away:
            other = self._step.towards(target)
            if other is None or norm((other[self._given] - ours) / self._sizes) > PROXIMAL_SHIFT:
                return False
        return True

    def _solve(self, z: Array, weight: float) -> Array | None:
        self._weight.value = weight
        self._slope.value = 2 * weight * (self._optimum[self._given] - z)
        return self._model.optimum()
