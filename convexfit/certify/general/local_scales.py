"""What errors in an answer to a general model are relative to.

Every scale comes from our own optimum and from how much the model changes around it. So neither a wrong answer nor a
constant in the objective buys slack.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Protocol

import numpy as np

from ...linalg.matrices import Array
from .constants import TINY_OPTIMUM

# An entry, or a change, below this share of its scale may be the rounding error of a 0.
ROUNDING_NOISE = 1e-12
# A solver's error in an entry grows with the entry's unit, of which this share counts.
SHARE_OF_UNIT = 1e-3
# A far larger neighbour says nothing of an entry's unit. So that is at most this many times an entry other than 0.
LARGEST_UNIT = 1e4
# An entry's size may be an offset. So it counts as at most this many of the user's own units.
LARGEST_SIZE = 100.0
# An entry below this share of its variable's largest may be in other units, so its own are measured.
SMALL_ENTRY = 1e-2
# A change is measured over these shares of the entries' sizes, and scaled up. Longer steps would often leave a domain.
OBJECTIVE_STEP, CONSTRAINT_STEP = 0.1, 1e-3
STEP_FROM_ZERO = 1e-7  # short, since its unit is not known yet
# Steps have random lengths in this range, so that the changes due to different entries do not cancel.
STEP_SPREAD = 0.7, 1.3
# An objective that is more than this many times its own change holds a constant, which does not count.
LARGEST_CONSTANT = 10


class Evaluable(Protocol):
    """A model's values at a point. They are NaN where it has none."""

    def objective(self, z: Array) -> float:
        """To be minimised."""

    def sides(self, z: Array) -> Array:
        """What the constraints' rows compare with 0."""

    def symmetrised(self, z: Array) -> Array:
        """With each square matrix made symmetric, as some atoms need it."""


def sizes_and_errors(values: Array, units: Array, largest_size: float = np.inf) -> tuple[Array, Array]:
    """The size of each entry of a point or a dual, and what a solver's error in it is a share of.

    An entry's unit is the largest among its neighbours, or less if the entry would weigh as much as they do at less.
    """
    sizes = np.maximum(abs(values), np.minimum(units, 1))
    units = np.where(_is_zero(values, units), units, np.minimum(units, LARGEST_UNIT * sizes))
    return sizes, np.minimum(sizes, largest_size) + SHARE_OF_UNIT * units


def _is_zero(values: Array, units: Array) -> Array:
    return abs(values) <= ROUNDING_NOISE * units


class LocalScales:
    """`largest` holds, for each entry of the optimum, the largest entry of its variable."""

    def __init__(self, model: Evaluable, optimum: Array, largest: Array, is_evaluable: bool) -> None:
        self._model, self._optimum = model, optimum
        units = self._units(largest) if is_evaluable else largest
        self.sizes, self.errors = sizes_and_errors(optimum, units, LARGEST_SIZE)

    def _units(self, largest: Array) -> Array:
        """For a small entry, the size at which it weighs as much as the large ones, in the objective or in a row."""
        sizes, units = abs(self._optimum), largest.copy()
        is_small = sizes < SMALL_ENTRY * largest
        if is_small.all() or not is_small.any():
            return units
        weights = self._weights(np.where(is_small, 0.0, sizes))
        for group, steps, is_zero in _like_entries(sizes, largest, is_small):
            changes = self._change(self._values, steps)
            shares = np.where(weights > 0, changes / weights, 0.0)
            # Entries at 0 may each be in other units, so no single row speaks for them. Only the objective does.
            share = np.fmax.reduce(shares[:1] if is_zero else shares, initial=0) / np.count_nonzero(group)
            if share > ROUNDING_NOISE:
                units[group] = np.clip(steps / share, sizes, largest)[group]
        return units

    def _weights(self, sizes: Array) -> Array:
        """What entries of these sizes weigh in the objective, and then in each row together with its limit."""
        changes = self._change(self._values, OBJECTIVE_STEP * sizes) / OBJECTIVE_STEP
        limits = np.nan_to_num(abs(self._model.sides(np.zeros_like(sizes))), posinf=0)
        return changes + np.append(0.0, limits)

    def _values(self, z: Array) -> Array:
        return np.append(self._model.objective(z), self._model.sides(z))

    def _change(self, function: Callable[[Array], Array | float], step: Array) -> Array:
        """The most that a function changes over a few such steps from the optimum. NaN if all leave its domain."""
        rng, shape = np.random.default_rng(0), (2, len(step))
        first, second = step * rng.choice([-1, 1], shape) * rng.uniform(*STEP_SPREAD, shape)
        steps = np.array([first, self._model.symmetrised(second), self._model.symmetrised(step)])
        values = np.array([function(self._optimum + each) for each in (*steps, *-steps)])
        changes = abs(values - function(self._optimum))
        return np.fmax.reduce(np.where(np.isfinite(changes), changes, np.nan))

    def _objective_change(self, sizes: Array) -> float:
        return float(self._change(self._model.objective, OBJECTIVE_STEP * sizes)) / OBJECTIVE_STEP

    def _row_changes(self, sizes: Array) -> Array:
        return self._change(self._model.sides, CONSTRAINT_STEP * sizes) / CONSTRAINT_STEP

    @cached_property
    def rows(self) -> Array:
        """For each side, what its violation is a share of."""
        return np.nan_to_num(self._row_changes(self.errors))

    @cached_property
    def duals(self) -> Array:
        """For each side, the multiplier at which it would weigh as much as the objective. NaN if unknown."""
        return self._objective_change(self.sizes) / self._row_changes(self.sizes)

    def objective(self, least: float) -> float:
        """What a gap is a share of, given the least objective. One that is about 0 has no size of its own."""
        without_constant = np.fmin(abs(least), LARGEST_CONSTANT * self._objective_change(self.sizes))
        without_offsets = np.minimum(self.sizes, SHARE_OF_UNIT * self.errors + 1)
        return float(np.fmax(without_constant, TINY_OPTIMUM * self._objective_change(without_offsets)))


def _like_entries(sizes: Array, largest: Array, is_small: Array) -> Iterator[tuple[Array, Array, bool]]:
    """The small entries in groups that can be moved together: a mask, the steps, and whether they are the zeros."""
    is_zero = _is_zero(sizes, largest)
    if (zeros := is_small & is_zero).any():
        yield zeros, zeros * STEP_FROM_ZERO * np.minimum(largest, 1), True
    others, steps = is_small & ~is_zero, OBJECTIVE_STEP * sizes
    decades = np.floor(np.log10(steps))
    for decade in np.unique(decades[others]):
        group = others & (decades == decade)
        yield group, group * steps, False
