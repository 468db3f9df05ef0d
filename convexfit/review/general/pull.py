"""Which of a cvxpy problem's optima is nearest to an answer: solve it with a slight pull towards that answer."""

from __future__ import annotations

from functools import cached_property

import cvxpy as cp
import numpy as np

from ...linalg.matrices import Array, norm
from ...modeling.trees import sense
from .entries import Entries
from .solved import Solved, borrowed

# The pull is worth this share of the objective: far above a solver's error, and yet slight.
PULL = 1e-5
# Even so it moves a unique optimum a little, so another counts only within this share of our own distance.
PLAINLY_NEARER = 0.99
# That little is up to this share of the entries' sizes, at any usual curvature.
GIVE = 30 * PULL
# After so many answers, it pays to find out whether there is any other optimum.
PULLS_BEFORE_PROBE = 3


class Pull:
    """For answers that hold the entries `given`, whose usual `sizes` change the objective by about `scale`."""

    def __init__(self, problem: cp.Problem, optimum: Array, given: Array, sizes: Array, scale: float) -> None:
        self._problem, self._optimum, self._given, self._sizes = problem, optimum, given, sizes
        self._entries, self._target = Entries(problem.variables()), cp.Parameter(len(sizes))
        pull = PULL * (scale or 1.0) / norm(sizes) ** 2 * cp.sum_squares(self._entries.expression[given] - self._target)
        self._solved = Solved(cp.Minimize(sense(problem) * problem.objective.expr + pull), problem.constraints)
        self._pulls = 0

    def nearest(self, z: Array) -> Array:
        self._pulls += 1
        if self._pulls > PULLS_BEFORE_PROBE and self._is_unique:
            return self._optimum
        other, own_distance = self._towards(z), norm(self._optimum[self._given] - z)
        if other is not None and norm(other[self._given] - z) < PLAINLY_NEARER * own_distance:
            return other
        return self._optimum

    @cached_property
    def _is_unique(self) -> bool:
        """The way to any other optimum is at an acute angle to a random direction, or to its opposite."""
        ours = self._optimum[self._given]
        away = self._sizes * np.random.default_rng(0).normal(size=len(ours))
        others = (self._towards(target) for target in (ours + away, ours - away))
        return all(each is not None and norm((each[self._given] - ours) / self._sizes) <= GIVE for each in others)

    def _towards(self, z: Array) -> Array | None:
        self._target.value = z
        with borrowed(self._problem):
            return self._entries.current() if self._solved() else None
