"""A penalty that is a sum over single coefficients and disjoint groups, with bounds on the coefficients."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...linalg.matrices import Array, or_one

NO_GROUP = -1
MOST_NEWTON_STEPS = 30  # for a group's entry level; under ten is usual
LEVEL_ACCURACY = 1e-8  # after a relative Newton step this small, the error is of the order of its square


@dataclass(frozen=True)
class Separable:
    """Σ l1·|x| + Σ l2·x² + Σ over groups ‖stretch·x‖₂, on lower ≤ x ≤ upper. Each field has an entry per coefficient.

    `groups` holds labels. Outside any group the label is NO_GROUP and the stretch is 0; inside, the bounds allow 0.
    """

    l1: Array
    l2: Array
    lower: Array
    upper: Array
    groups: Array
    stretch: Array

    @staticmethod
    def net(l1: Array, l2: Array) -> Separable:
        """An elastic net, with no bounds or groups."""
        n = len(l1)
        return Separable(l1, l2, np.full(n, -np.inf), np.full(n, np.inf), np.full(n, NO_GROUP), np.zeros(n))

    @cached_property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @cached_property
    def is_grouped(self) -> bool:
        return bool(self.stretch.any())

    @cached_property
    def is_smooth(self) -> bool:
        """Whether it is only squares, with no bounds."""
        return not (self.l1.any() or self.is_grouped or self.is_bounded)

    @cached_property
    def is_kinked(self) -> Array:
        """For each coefficient, whether the penalty has a kink at 0."""
        return (self.l1 > 0) | (self.stretch > 0)

    @cached_property
    def is_optional(self) -> Array:
        """For each coefficient, whether a large enough λ holds it at 0."""
        return self.is_kinked & (self.lower <= 0) & (self.upper >= 0)

    @cached_property
    def is_unpenalised(self) -> Array:
        return ~self.is_kinked & (self.l2 == 0)

    @cached_property
    def is_conic(self) -> bool:
        """Whether every finite bound is 0, so that the bounds only fix signs."""
        return not (self.is_bounded and any(each[np.isfinite(each)].any() for each in (self.lower, self.upper)))

    def is_free_at(self, x: Array) -> Array:
        """Which coefficients feel neither a penalty nor a bound at x."""
        return self.is_unpenalised & (self.lower < x) & (x < self.upper)

    def take(self, index: Array) -> Separable:
        """On these coefficients, which must be whole groups."""
        return Separable(*(each[index] for each in self._fields))

    def with_free(self, count: int) -> Separable:
        """With so many more variables, such as an intercept, that feel no penalty or bound."""
        if not count:
            return self
        free = Separable.net(np.zeros(count), np.zeros(count))
        return Separable(*map(np.append, self._fields, free._fields))

    def in_units(self, scale: Array) -> Separable:
        """As a function of x / scale."""
        l1, l2, stretch = self.l1 * scale, self.l2 * scale**2, self.stretch * scale
        return Separable(l1, l2, self.lower / scale, self.upper / scale, self.groups, stretch)

    def with_halved_norms(self) -> Separable:
        return replace(self, l1=self.l1 / 2, stretch=self.stretch / 2)

    def norms(self, x: Array) -> float:
        """The penalty without its squares."""
        groups = np.sqrt(np.bincount(self.owners, (self.stretch * x) ** 2)).sum() if self.is_grouped else 0.0
        return float(self.l1 @ np.abs(x) + groups)

    def group_norms(self, x: Array) -> Array:
        """For each coefficient, ‖stretch·x‖ over its group."""
        return np.sqrt(self.group_sums((self.stretch * x) ** 2))

    def group_slope(self, x: Array) -> Array:
        """The gradient of the groups' norms, or 0 at a kink."""
        return self.stretch**2 * x / or_one(self.group_norms(x))

    def slope(self, x: Array) -> Array:
        """The same for the whole penalty."""
        return self.l1 * np.sign(x) + 2 * self.l2 * x + self.group_slope(x)

    def clip(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, self.lower), self.upper) if self.is_bounded else x

    def whole_groups(self, index: Array) -> Array:
        """These sorted coefficients, with the rest of their groups."""
        if not self.is_grouped:
            return index
        is_chosen = np.isin(self.groups, self.groups[index]) & (self.groups != NO_GROUP)
        is_chosen[index] = True
        return np.flatnonzero(is_chosen)

    def inward(self, correlations: Array) -> Array:
        """The correlations, or 0 where a bound at 0 keeps the coefficient from following them."""
        return np.clip(correlations, *self._tangent_cone) if self.is_bounded else correlations

    def entry_levels(self, correlations: Array) -> Array:
        """The least λ at which λ times the penalty holds each coefficient at 0 against these correlations.

        It is 0 for those that are not optional. Any axis before the last counts vectors of correlations.
        """
        sizes = np.abs(self.inward(correlations))
        if self.is_grouped:
            return self._group_levels(sizes)
        return np.multiply(sizes, self._per_threshold, out=sizes)

    def group_sums(self, values: Array) -> Array:
        """For each coefficient, the sum over its group; its own value if it has none."""
        order, starts, owners = self._runs
        return np.add.reduceat(values[..., order], starts, axis=-1).take(owners, axis=-1)

    def _group_levels(self, sizes: Array) -> Array:
        """The root of ‖soft(sizes, λ·l1) / stretch‖ = λ. It is convex in λ, so Newton's steps rise to it from 0."""
        is_member = self.stretch > 0
        per_stretch = is_member / or_one(self.stretch)
        stretched, rates = sizes * per_stretch, self.l1 * per_stretch
        levels = np.zeros(sizes.shape) if rates.any() else np.sqrt(self.group_sums(stretched**2))
        for _ in range(MOST_NEWTON_STEPS if rates.any() else 0):
            excess = np.maximum(stretched - levels * rates, 0)
            norms = np.sqrt(self.group_sums(excess**2))
            step = (norms - levels) / (1 + self.group_sums(excess * rates) / or_one(norms))
            levels += step
            if (step <= LEVEL_ACCURACY * levels).all():
                break
        return levels if is_member.all() else np.where(is_member, levels, sizes * self._per_threshold)

    @property
    def _fields(self) -> tuple[Array, ...]:
        return self.l1, self.l2, self.lower, self.upper, self.groups, self.stretch

    @cached_property
    def _per_threshold(self) -> Array:
        return 1 / np.where(self.is_optional & (self.l1 > 0), self.l1, np.inf)

    @cached_property
    def _tangent_cone(self) -> tuple[Array, Array]:
        return np.where(self.lower < 0, -np.inf, 0.0), np.where(self.upper > 0, np.inf, 0.0)

    @cached_property
    def owners(self) -> Array:
        """The groups numbered from 0, where a coefficient outside them all counts as a group of its own."""
        own_labels = self.groups.max(initial=0) + 1 + np.arange(len(self.groups))
        return np.unique(np.where(self.groups == NO_GROUP, own_labels, self.groups), return_inverse=True)[1]

    @cached_property
    def _runs(self) -> tuple[Any, Array, Array]:
        """The order that lays the groups end to end, where each then starts, and the `owners`."""
        sizes, is_sorted = np.bincount(self.owners), (np.diff(self.owners) >= 0).all()
        order = slice(None) if is_sorted else np.argsort(self.owners, kind="stable")
        return order, np.cumsum(sizes) - sizes, self.owners
