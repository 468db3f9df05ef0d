"""A proof, far cheaper than a solve, that a point is not a problem's optimum: stretching or shrinking it pays."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..linalg.matrices import Array
from ..problem import Problem
from ..problem.block import Block
from ..problem.data import Data
from .breaches import least_value

_SHARES = np.geomspace(1e-3, 1, 7)
STRETCHES = np.concatenate([-_SHARES, _SHARES])


class Screen:
    """For a loss that depends only on ‖r‖, three sums over the rows give it along the whole ray through a point."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._sums: dict[bytes, tuple[float, float, float]] = {}

    def rejects(self, problem: Problem, z: Array, half: Array, accuracy: float) -> bool:
        """Whether every point within ±half of z has a relative gap above the accuracy."""
        if not problem.is_squared or problem.limits:
            return False
        if (key := z.tobytes()) not in self._sums:
            self._sums[key] = self._data.fold(partial(_products, z))
        rr, rp, pp = self._sums[key]
        n, lam, blur = problem.n, problem.spec.lam, 1e-12 * problem.size(z)

        def loss(length: float) -> float:
            return problem.spec.loss.scale * problem.spec.loss.value(np.array([length]), np.ones(1))

        least = loss(max(np.sqrt(rr) - half @ problem.survey.lengths - blur, 0))
        least += lam * sum(least_value(each, z[:n], half[:n]) for each in problem.penalties)
        # The residual at (1 + s) z is r − s p, where p holds the predictions at z.
        squares = rr - 2 * STRETCHES * rp + STRETCHES**2 * pp + 1e-12 * (rr + STRETCHES**2 * pp)
        return any(
            loss(np.sqrt(square) + blur) + lam * problem.penalty((1 + s) * z) < least * (1 - accuracy - 1e-9)
            for s, square in zip(STRETCHES, squares, strict=True)
        )


def _products(z: Array, block: Block) -> tuple[float, float, float]:
    r = block.residual(z)
    p, w = block.b - r, block.weights
    return float((w * r) @ r), float((w * r) @ p), float((w * p) @ p)
