"""Somebody else's answer to a general model, measured on the model as it is written, beside our certified optimum.

Every scale comes from our own optimum and from how much the model changes around it. So neither a wrong answer nor a
constant in the objective buys slack.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from ...linalg.matrices import Array
from ..answers import Appraisal
from ..certificate import Certificate, Verdict
from ..constants import ANSWER_ROUNDING, TIE
from .constants import TINY_OPTIMUM

# An entry's size may be an offset. So it counts as at most this many of the user's own units,
MOST_UNITS = 100.0
# and this share of its variable's largest entry, since that is what a solver's errors are relative to.
SHARE_OF_LARGEST = 1e-3
# But a far larger neighbour is in other units. It counts as at most this many times an entry that is more than noise.
MOST_SPREAD, NOISE = 1e4, 1e-10
# An entry below this share of that largest may be in other units. If it is 0, it is tried at this share of 1.
SMALL_SHARE, ZERO_STEP = 1e-2, 1e-7
LEAST_EFFECT = 1e-12  # a smaller relative change, or entry, may be a rounding error
# A change is measured over these shares of the entries' sizes, and scaled up. Longer steps would often leave a domain.
OBJECTIVE_STEP, CONSTRAINT_STEP = 0.1, 1e-3
# An objective that is more than this many times its own change holds a constant, which does not count.
MOST_CONSTANT = 10


class Written(Protocol):
    """A model's values at a point. They are NaN where it has none."""

    def objective(self, z: Array) -> float:
        """To be minimised."""

    def sides(self, z: Array) -> Array:
        """What the constraints' rows compare with 0."""

    def symmetrised(self, z: Array) -> Array:
        """With each square matrix made symmetric, as some atoms need it."""


def error_scales(values: Array, largest: Array) -> tuple[Array, Array]:
    """Each entry's size, and what the `largest` among its neighbours adds to the scale of a solver's error in it."""
    sizes = np.maximum(abs(values), np.minimum(largest, 1))
    is_noise = abs(values) <= NOISE * largest
    return sizes, SHARE_OF_LARGEST * np.where(is_noise, largest, np.minimum(largest, MOST_SPREAD * sizes))


class Yardstick:
    """`largest` holds, for each entry of the optimum, the largest entry of its variable."""

    def __init__(self, model: Written, optimum: Array, largest: Array, is_evaluable: bool) -> None:
        self._model, self._optimum = model, optimum
        self.sizes, added = error_scales(optimum, self._in_own_units(largest) if is_evaluable else largest)
        self.reach = np.minimum(self.sizes, MOST_UNITS) + added  # what an error is a share of

    def _in_own_units(self, largest: Array) -> Array:
        """`largest`, but no more than the size at which a small entry would weigh as much as the others or a limit."""
        own = abs(self._optimum)
        is_small = own < SMALL_SHARE * largest
        if is_small.all() or not is_small.any():
            return largest
        weights = self._change(self._values, OBJECTIVE_STEP * own * ~is_small) / OBJECTIVE_STEP
        weights[1:] += np.nan_to_num(abs(self._model.sides(0 * own)), posinf=0)
        is_zero = own <= LEAST_EFFECT * largest
        steps = np.where(is_zero, ZERO_STEP * np.minimum(largest, 1), OBJECTIVE_STEP * own)
        # Entries of like size are moved together. Those at 0 are in any units, so no single row may speak for them.
        decades, found = np.where(is_zero, np.inf, np.floor(np.log10(steps))), largest.copy()
        for decade in np.unique(decades[is_small]):
            group = is_small & (decades == decade)
            counts = (weights > 0) & ((np.arange(len(weights)) == 0) | (decade < np.inf))
            shares = self._change(self._values, steps * group)[counts] / weights[counts]
            if (share := np.fmax.reduce(shares, initial=0) / np.count_nonzero(group)) > LEAST_EFFECT:
                found[group] = np.clip(steps / share, own, largest)[group]
        return found

    def _values(self, z: Array) -> Array:
        return np.append(self._model.objective(z), self._model.sides(z))

    def _change(self, function: Callable[[Array], Array | float], step: Array) -> Array:
        """The most that a function changes over a few such steps from the optimum. NaN if all leave its domain."""
        rng = np.random.default_rng(0)
        first, second = step * rng.choice([-1, 1], (2, len(step))) * rng.uniform(0.7, 1.3, (2, len(step)))
        steps = np.array([first, self._model.symmetrised(second), self._model.symmetrised(step)])
        values = np.array([function(self._optimum + each) for each in (*steps, *-steps)])
        changes = abs(values - function(self._optimum))
        return np.fmax.reduce(np.where(np.isfinite(changes), changes, np.nan))

    @cached_property
    def _swings(self) -> tuple[float, float]:
        """How much the objective changes over the entries' own sizes, and over what no offset can enlarge."""
        steps = OBJECTIVE_STEP * self.sizes, OBJECTIVE_STEP * np.minimum(self.sizes, SHARE_OF_LARGEST * self.reach + 1)
        whole, short = (float(self._change(self._model.objective, step)) / OBJECTIVE_STEP for step in steps)
        return whole, short

    @cached_property
    def row_sizes(self) -> Array:
        return np.nan_to_num(self._change(self._model.sides, CONSTRAINT_STEP * self.reach) / CONSTRAINT_STEP)

    @cached_property
    def prices(self) -> Array:
        """For each side, the multiplier at which it would weigh as much as the objective. NaN if unknown."""
        return self._swings[0] * CONSTRAINT_STEP / self._change(self._model.sides, CONSTRAINT_STEP * self.sizes)

    def scale(self, least: float) -> float:
        """What a gap is a share of, given the least objective. One that is about 0 has no size of its own."""
        whole, short = self._swings
        return float(np.fmax(np.fmin(abs(least), MOST_CONSTANT * whole), TINY_OPTIMUM * short))


def relative_violations(excess: Array, sizes: Array) -> Array:
    """A row that is not defined at the point counts as met, since the atom's domain is a constraint of its own."""
    with np.errstate(all="ignore"):
        return np.where(excess > 0, excess / sizes, 0.0)


class Standard:
    """Our own objective and its certificate, both for minimising, as the standard for others."""

    def __init__(self, objective: float, certificate: Certificate, scale: float, tol: float) -> None:
        self.objective, self.bound, self.scale = objective, min(certificate.lower_bound, objective), scale
        self._noise = ANSWER_ROUNDING * abs(objective) + certificate.rounding
        # Where our own bound is not that close, nothing better than our own answer can be asked for.
        self.allowed = max(tol * scale + self._noise, objective - self.bound)

    def appraise(self, objective: float, bound: float | None = None, is_strict: bool = False) -> Appraisal:
        """Judge the objective of a feasible point, or of the best that we found in a set, which has this `bound`.

        With `is_strict`, a set that is proved to hold no optimum is suboptimal, whatever `tol` is.
        """
        excess = objective - self.objective
        least_excess = excess if bound is None else bound - self.objective
        is_beaten = least_excess > TIE * self.scale + self._noise + (self.objective - self.bound)
        verdict = Verdict.UNDETERMINED
        if excess <= self.allowed and not (is_strict and is_beaten):
            verdict = Verdict.OPTIMAL
        elif least_excess > 0:
            verdict = Verdict.SUBOPTIMAL
        gap = 1.0 if excess == np.inf else max(excess, 0.0) and min(excess / max(self.scale, excess), 1.0)
        return Appraisal(verdict, objective, float(gap))

    def appraise_bound(self, bound: float) -> Verdict:
        """Judge the lower bound that somebody's dual gives."""
        if np.isnan(bound):
            return Verdict.UNDETERMINED
        return Verdict.OPTIMAL if bound >= self.objective - self.allowed else Verdict.SUBOPTIMAL

    def is_undercut(self, objective: float) -> bool:
        """Whether the objective is lower than any feasible point's. A slight breach that pays is not slight."""
        return objective < self.bound - self.allowed
