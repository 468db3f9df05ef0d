"""Whether another model explains an answer better than the right one does.

A gap cannot tell, since a flat objective leaves another model's optimum a tiny one. Distances can: a solver's error has
no preferred direction, so it lands on another model's optimum only by a chance that is a ratio of volumes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..linalg.matrices import Array, norm
from .rounding import Rounding

# Optima that are closer than this share of their size cannot be told apart in float64, on ill-conditioned data.
RESOLUTION = 1e-9
# Another optimum must be so near to the answer that a random point, as far from the right one, is as near this seldom.
CHANCE = 1e-3
# Few digits let many models fit. For a mere hint, the chance of that may be this large.
CHANCE_OF_HINT = 0.1
# An answer that is not right to the digits that were asked for is in doubt already.
CHANCE_PAST_ROUNDING = 0.03
# For a hint, another optimum's distance from the answer is at most this share of the right one's.
HINT_RATIO = 0.5
# An iteration that stops early looks somewhat like a larger penalty. So to overturn a verdict the ratio must be this
# small, and smaller still if the other model has a weight to choose.
DECISIVE_RATIO, DECISIVE_RATIO_IF_FREE = 1 / 30, 1e-3


def largest_hint_ratio(dimensions: int) -> float:
    return float(min(CHANCE ** (1 / dimensions), HINT_RATIO))


@dataclass(frozen=True)
class Match:
    """A convention under which the answer is right. `spec` is what was solved in effect, and `lam` is its λ.

    A spec cannot say that the intercept was penalised or that the coefficients are in other units. `description` does.
    """

    lam: float
    description: str
    spec: Any

    def __str__(self) -> str:
        return self.description


class Explanation(NamedTuple):
    """`is_decisive` if it shows an answer to be wrong, however small its gap."""

    matches: tuple[Match, ...] = ()
    hint: str = ""
    is_decisive: bool = False


class Closeness(NamedTuple):
    """`ratio` is another optimum's distance from the answer, over the right one's."""

    ratio: float = np.inf
    is_hint: bool = False
    is_decisive: bool = False


class Answer:
    """An answer z, as all the points that it may stand for, beside the nearest optimum of the right model.

    Entries of z that are NaN are left out. `weights` make the others comparable. A distance below `noise` is none.
    """

    def __init__(self, z: Array, rounding: Rounding, optimum: Array, weights: Array, noise: float = 0.0) -> None:
        self.z, self.optimum, self.given = z, optimum, ~np.isnan(z)
        self._asked = rounding
        self.rounding = rounding.as_written(z[self.given])
        self.interval = self.rounding.hull(np.where(self.given, z, 0.0))
        self.weights = np.where(self.given, weights, 0.0)
        self._decisive_chance = CHANCE_PAST_ROUNDING if rounding and self.rounding == rounding else CHANCE
        self.own_distance = float(self.distance(optimum))
        self._noise = max(RESOLUTION * norm(optimum * self.weights), noise)

    def without_last(self) -> Answer:
        """The same with its last entry left out."""
        return Answer(np.append(self.z[:-1], np.nan), self._asked, self.optimum, self.weights, self._noise)

    def distance(self, points: Array) -> Any:
        """How far a point, or each of several, is from anything that the answer may stand for."""
        return np.linalg.norm((points - self.interval.nearest(points)) * self.weights, axis=-1)

    @property
    def is_optimum(self) -> bool:
        """Whether the right model explains every digit."""
        return self.own_distance <= self._noise

    def is_far_from(self, others: Array) -> Any:
        """Whether another model's optimum, or each of several, is too far away to explain it. False for NaN."""
        return self.distance(others) > HINT_RATIO * self.own_distance

    def closeness(self, other: Array, free: int = 0) -> Closeness:
        """To another model's optimum. `free` counts that model's parameters that were fitted to the answer."""
        differs = abs(other - self.optimum) * self.weights > self._noise / len(other)
        dimensions = int(np.count_nonzero(differs)) - free
        own_error = self._error(self.optimum, differs)
        if self.is_optimum or dimensions < 1 or not own_error:
            return Closeness()
        ratio = float(self.distance(other)) / self.own_distance
        chance = min(self._error(other, differs) / own_error, 1) ** dimensions
        if free:
            is_hint = ratio <= DECISIVE_RATIO_IF_FREE and chance <= CHANCE_PAST_ROUNDING
        else:
            is_hint = ratio <= largest_hint_ratio(dimensions) and chance <= CHANCE_OF_HINT
        return Closeness(ratio, is_hint, is_hint and ratio <= DECISIVE_RATIO and chance <= self._decisive_chance)

    def _error(self, point: Array, entries: Array) -> float:
        """How far the answer is from a point rounded, or truncated. Less than their usual error is mere luck."""
        z = np.where(self.given, self.z, 0.0)
        unit, weights = self.rounding.unit(z), self.weights * entries
        errors = (norm((z + shift - point) * weights) for shift in (0, np.sign(z) * unit / 2))
        usual = norm(unit * weights) / np.sqrt(12)  # the standard deviation of a uniform error
        return max(min(errors), usual)
