"""The weight of a term for which an answer would be the optimum."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..linalg.matrices import Array, norm
from .explanations import Answer, Closeness

# Solvers add a slight penalty of their own, so a weight counts as another only if it differs by this share.
OTHER_WEIGHT = 0.01
# The change of a weight that shows how the optimum moves, as a share of that weight.
WEIGHT_STEP = 0.05
MOST_SECANT_STEPS = 8


class _Point(NamedTuple):
    weight: float
    optimum: Array


class WeightPath:
    """The optima of models that differ from the right one only in the weight of a term, which should be `own`."""

    def __init__(self, solve: Callable[[float], Array | None], own: float, step: float, optimum: Array) -> None:
        """`step` is a slight change of the weight. `solve` gives None where it finds no optimum."""
        self._solve, self._own, self._step = solve, _Point(own, optimum), step
        self._least_change = OTHER_WEIGHT * (own or step)

    def _at(self, weight: float) -> _Point | None:
        optimum = self._solve(weight)
        return None if optimum is None else _Point(weight, optimum)

    @cached_property
    def _neighbour(self) -> _Point | None:
        return self._at(self._own.weight + self._step)

    def _is_other(self, weight: float) -> bool:
        return abs(weight - self._own.weight) >= self._least_change

    def is_flat(self, answer: Answer) -> bool:
        """Whether another weight may move the optimum by as little as the answer is off."""
        if self._neighbour is None:
            return False
        slope = norm((self._neighbour.optimum - self._own.optimum) * answer.weights) / self._step
        return slope * self._least_change <= 2 * answer.own_distance

    def fitted(self, answer: Answer, guess: float | None = None) -> tuple[float, Closeness]:
        """The weight whose optimum is nearest to the answer, by the secant method from a guess or from our own."""
        weight, closeness, least = self._own.weight, Closeness(), answer.own_distance
        if guess is not None and self._is_other(guess):
            last, point = self._own, self._at(guess)
        elif self._neighbour is not None:
            last, point = self._neighbour, self._next(answer, self._own, self._neighbour, least)
        else:
            return weight, closeness
        for _ in range(MOST_SECANT_STEPS):
            if point is None or not (distance := answer.distance(point.optimum)) < least:
                break
            weight, closeness, least = point.weight, answer.closeness(point.optimum, free=1), distance
            if closeness.is_hint or not distance:
                break
            last, point = point, self._next(answer, last, point, least)
        return weight, closeness

    def _next(self, answer: Answer, one: _Point, other: _Point, least: float) -> _Point | None:
        """A secant step, if it promises to halve the least distance so far."""
        weight, expected = _on_secant(answer, one, other)
        return self._at(weight) if answer.distance(expected) < least / 2 and self._is_other(weight) else None


def _on_secant(answer: Answer, one: _Point, other: _Point) -> _Point:
    """Where the line through two optima comes nearest to the answer, at a weight of at least 0."""
    slope = (other.optimum - one.optimum) / (other.weight - one.weight)
    direction, wanted = slope * answer.weights, (answer.interval.centre - other.optimum) * answer.weights
    change = float(direction @ wanted) / (float(direction @ direction) or np.inf)
    # Least squares may leave some entries outside their rounding, where another weight leaves none.
    is_moving = direction != 0
    ends = np.sort((np.array(answer.interval) - other.optimum)[:, is_moving] / slope[is_moving], axis=0)
    if is_moving.any() and (first := ends[0].max()) <= (last := ends[1].min()):
        change = (first + last) / 2
    weight = max(other.weight + change, 0.0)
    return _Point(weight, other.optimum + (weight - other.weight) * slope)
