"""A run of rows in memory: all that any algorithm sees of the data."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..linalg import precise
from ..linalg.matrices import Array, Matrix, back, magnitude, stacked, used


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of A, b and the weights, which are all above 0 (None if all are 1).

    A point `z` is the coefficients, followed by the intercept if there is one. Row i has the id `first + i`, which
    is unique in the data. `memo` lets a block that stays in memory keep work between passes.
    """

    A: Matrix
    b: Array
    w: Array | None = None
    first: int = 0
    memo: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def weights(self) -> Array:
        return np.ones(len(self.b)) if self.w is None else self.w

    def _used(self, z: Array) -> tuple[Matrix, Array, float]:
        n = self.A.shape[1]
        return *used(self.A, z[:n]), z[n] if len(z) > n else 0.0

    def residual(self, z: Array, exact: bool = False) -> Array:
        """b − Ax − c, not to be written to. With `exact`, free of cancellation error."""
        key, recent = (z.tobytes(), exact), self.memo.get("residuals", [])
        for known, r in recent:
            if known == key:
                return r
        if exact:
            r = self.exact_residual(z)[0]
        else:
            A, x, c = self._used(z)
            r = (self.b - c if c else self.b) - A @ x
        self.memo["residuals"] = [(key, r), *recent[:1]]
        return r

    def exact_residual(self, z: Array) -> precise.Pair:
        A, x, c = self._used(z)
        return precise.add(precise.add((self.b, 0.0), (-c, 0.0)), precise.product(A, -x))

    def size(self, z: Array) -> Array:
        """|A||x| + |c| + |b|: each residual's rounding error is a few ε times this."""
        A, x, c = self._used(z)
        return magnitude(A, x) + abs(c) + abs(self.b)

    def back(self, u: Array, intercept: bool) -> Array:
        """[A 1]ᵀ u."""
        return np.append(back(self.A, u), u.sum()) if intercept else back(self.A, u)

    def back_again(self, u: Array, intercept: bool) -> Array:
        """Like `back`, for a u that differs from the last in few rows."""
        before, total = self.memo.get(("back", intercept), (0.0, 0.0))
        changed = np.flatnonzero(u != before) if np.ndim(before) else None
        if changed is not None and 20 * len(changed) < len(u):
            total = total + self.take(changed).back(u[changed] - before[changed], intercept)
        else:
            total = self.back(u, intercept)
        self.memo["back", intercept] = u, total
        return total

    def exact_back(self, u: precise.Pair, intercept: bool) -> precise.Pair:
        parts = [precise.product(self.A.T, u[0])] + [precise.product(np.ones((1, len(self.b))), u[0])] * intercept
        high, low = (np.concatenate(each) for each in zip(*parts, strict=True))
        return high, low + self.back(u[1], intercept)

    def take(self, rows: Array) -> Block:
        return Block(self.A[rows], self.b[rows], None if self.w is None else self.w[rows])

    def local(self, ids: Array) -> Array:
        """The positions in this block of those `ids` that it holds."""
        return ids[(ids >= self.first) & (ids < self.first + len(self.b))] - self.first

    @staticmethod
    def join(blocks: list[Block]) -> Block:
        w = None if all(block.w is None for block in blocks) else np.concatenate([block.weights for block in blocks])
        return Block(stacked([block.A for block in blocks]), np.concatenate([block.b for block in blocks]), w)
