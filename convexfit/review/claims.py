"""Whether another model explains an answer better than the right one does.

A gap cannot tell, since a flat objective leaves another model's optimum a tiny one. Distances can: a solver's error has
no preferred direction, so it lands on another model's optimum only by a chance that is a ratio of volumes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..linalg.matrices import Array, norm
from .rounding import Rounding

# Optima that are closer than this share of their size cannot be told apart in float64, on ill-conditioned data.
RESOLUTION = 1e-9
# A rival must be so near to the answer that a random point, as far from the right optimum, is as near this seldom.
CHANCE = 1e-3
# Few digits let many rivals fit. For a mere hint, the chance of that may be this large.
CHANCE_OF_HINT = 0.1
# An answer that is not right to the digits that were asked for is in doubt already.
CHANCE_PAST_ROUNDING = 0.03
# An iteration that stops early looks somewhat like a larger penalty. So to overturn a verdict, a rival must be this
# many times nearer than the right optimum, and more if it has a weight to choose.
FAR_BETTER, FAR_BETTER_IF_FREE = 30, 1000
# Solvers add a slight penalty of their own, so a weight counts as another only if it differs by this share.
OTHER_WEIGHT = 0.01
MOST_SECANT_STEPS = 8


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


class Likeness(NamedTuple):
    """`share` is a rival's distance from the answer, over the right optimum's."""

    share: float = np.inf
    is_hint: bool = False
    is_decisive: bool = False


class Claim:
    """An answer z, as all the points that it may stand for, beside the nearest optimum of the right model.

    Entries of z that are NaN are left out. `weights` make the others comparable.
    """

    def __init__(self, z: Array, rounding: Rounding, optimum: Array, weights: Array) -> None:
        self.z, self.optimum, self.given = z, optimum, ~np.isnan(z)
        self.rounding = rounding.as_written(z[self.given])
        self.interval = self.rounding.hull(np.where(self.given, z, 0.0))
        self.weights = np.where(self.given, weights, 0.0)
        self._decisive_chance = CHANCE_PAST_ROUNDING if rounding and self.rounding == rounding else CHANCE
        self.own_miss = float(self.miss(optimum))

    def miss(self, points: Array) -> Any:
        """How far a point, or each of several, is from anything that the answer may stand for."""
        return np.linalg.norm((points - self.interval.nearest(points)) * self.weights, axis=-1)

    @cached_property
    def _noise(self) -> float:
        return RESOLUTION * norm(self.optimum * self.weights)

    @property
    def is_optimum(self) -> bool:
        """Whether the right model explains every digit."""
        return self.own_miss <= self._noise

    def likeness(self, rival: Array, free: int = 0) -> Likeness:
        """`free` counts the rival's parameters that were fitted to the answer."""
        differs = abs(rival - self.optimum) * self.weights > self._noise / len(rival)
        if self.is_optimum or (dimensions := int(np.count_nonzero(differs)) - free) < 1:
            return Likeness()
        share = float(self.miss(rival)) / self.own_miss
        chance = min(self._error(rival, differs) / self._error(self.optimum, differs), 1) ** dimensions
        most = 1 / FAR_BETTER_IF_FREE if free else min(CHANCE ** (1 / dimensions), 0.5)
        is_hint = share <= most and chance <= (CHANCE_PAST_ROUNDING if free else CHANCE_OF_HINT)
        return Likeness(share, is_hint, is_hint and share <= 1 / FAR_BETTER and chance <= self._decisive_chance)

    def _error(self, point: Array, entries: Array) -> float:
        """How far the answer is from a point rounded, or truncated. Less than their usual error is mere luck."""
        z = np.where(self.given, self.z, 0.0)
        unit, weights = self.rounding.unit(z), self.weights * entries
        errors = (norm((z + shift - point) * weights) for shift in (0, np.sign(z) * unit / 2))
        return max(min(errors), norm(unit * weights) / np.sqrt(12))


class Family:
    """The optima of models that differ from the right one only in the weight of a term, which should be `own`."""

    def __init__(self, solve: Callable[[float], Array | None], own: float, step: float, optimum: Array) -> None:
        """`step` is a slight change of the weight. `solve` gives None where it finds no optimum."""
        self._solve, self.own, self._step, self._optimum = solve, own, step, optimum

    @cached_property
    def _neighbour(self) -> Array | None:
        return self._solve(self.own + self._step)

    def is_flat(self, claim: Claim) -> bool:
        """Whether another weight may move the optimum by as little as the answer is off."""
        if self._neighbour is None:
            return False
        slope = norm((self._neighbour - self._optimum) * claim.weights) / self._step
        return slope * self._least_change <= 2 * claim.own_miss

    @property
    def _least_change(self) -> float:
        return OTHER_WEIGHT * (self.own or self._step)

    def fitted(self, claim: Claim, guess: float | None = None) -> tuple[float, Likeness]:
        """The weight whose optimum is nearest to the answer, by the secant method from a guess or from our own."""
        is_guessed = guess is not None and abs(guess - self.own) >= self._least_change
        last, found = (self.own, self._optimum), (self.own + self._step, self._neighbour)
        if guess is not None and is_guessed:
            found = guess, self._solve(guess)
        best, least = (self.own, Likeness()), claim.own_miss
        for step in range(MOST_SECANT_STEPS):
            if (point := found[1]) is None:
                break
            if step or is_guessed:
                if not (miss := float(claim.miss(point))) < least:
                    break
                best, least = (found[0], claim.likeness(point, free=1)), miss
                if best[1].is_hint or not miss:
                    break
            weight, expected = _on_secant(claim, last, (found[0], point))
            if not claim.miss(expected) < least / 2 or abs(weight - self.own) < self._least_change:
                break
            last, found = (found[0], point), (weight, self._solve(weight))
        return best


def _on_secant(claim: Claim, one: tuple[float, Array], other: tuple[float, Array]) -> tuple[float, Array]:
    """The weight, at least 0, at which the line through two optima comes nearest to the answer; and that point."""
    slope = (other[1] - one[1]) / (other[0] - one[0])
    direction, wanted = slope * claim.weights, (claim.interval.centre - other[1]) * claim.weights
    change = float(direction @ wanted) / (float(direction @ direction) or np.inf)
    # Least squares may leave some entries outside their rounding, where another weight leaves none.
    is_moving = direction != 0
    ends = np.sort((np.array(claim.interval) - other[1])[:, is_moving] / slope[is_moving], axis=0)
    if is_moving.any() and (first := ends[0].max()) <= (last := ends[1].min()):
        change = (first + last) / 2
    weight = max(other[0] + change, 0.0)
    return weight, other[1] + (weight - other[0]) * slope
