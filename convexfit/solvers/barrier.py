"""Mehrotra's predictor and corrector for duals u that lie in boxes, whatever solves the Newton system.

Each finite end of a box has a slack, sign · (limit − u[row]), and a multiplier. The central path has
slack · multiplier = μ at every end, and is followed towards μ = 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..linalg.matrices import Array

TO_BOUNDARY = 0.99  # the share of the way that a step may go

# Takes the multipliers to aim at, with their signs and summed by row, to the Newton step in x and in u.
NewtonStep = Callable[[Array], tuple[Array, Array]]


def per_row(parts: Iterable[Any], counts: list[int]) -> Array:
    """One vector for runs of so many rows, from a number or a vector for each run."""
    return np.concatenate([np.broadcast_to(*each) for each in zip(parts, counts, strict=True)], dtype=float)


class Barrier:
    """The lower ends, whose sign is −1, and then the upper ones. The caller sets the multipliers to start from."""

    def __init__(self, u: Array, lower: Array, upper: Array) -> None:
        sides, self.rows = np.nonzero(np.isfinite([lower, upper]))
        self.row_count, self.sign = len(u), 2.0 * sides - 1
        self.limit = np.where(sides, upper[self.rows], lower[self.rows])
        self.slack = self.sign * (self.limit - u[self.rows])
        self.multiplier = np.ones(len(sides))
        # Whether the last step shrank the slack by more than the multiplier (Tapia's indicator).
        self.is_active = np.zeros(len(sides), bool)

    @property
    def gap(self) -> float:
        return self.slack @ self.multiplier

    def by_row(self, of_ends: Array) -> Array:
        return np.bincount(self.rows, of_ends, self.row_count)

    def advance(self, newton: NewtonStep) -> tuple[float, Array, Array]:
        """Move the slacks and multipliers. Returns the step length, and the steps in x and u that go with it."""
        _, _, ds, dm, longest = self._step(newton, 0.0)
        length, gap = min(longest, 1.0), self.gap
        predicted = (self.slack + length * ds) @ (self.multiplier + length * dm)
        mu = (predicted / gap) ** 3 * gap / len(ds)
        dx, du, ds, dm, longest = self._step(newton, mu - ds * dm)
        length = min(TO_BOUNDARY * longest, 1.0)
        self.is_active = ds / self.slack < dm / self.multiplier
        self.slack += length * ds
        self.multiplier += length * dm
        return length, dx, du

    def _step(self, newton: NewtonStep, products: Array | float) -> tuple[Array, Array, Array, Array, float]:
        """Newton's step towards these products of slack and multiplier, and the length at which one of them is 0."""
        aim = products / self.slack
        dx, du = newton(self.by_row(self.sign * aim))
        ds = -self.sign * du[self.rows]
        growth = ds / self.slack
        dm = aim - self.multiplier * (1 + growth)
        fastest = min(growth.min(), (dm / self.multiplier).min())
        return dx, du, ds, dm, -1 / fastest if fastest < 0 else np.inf
