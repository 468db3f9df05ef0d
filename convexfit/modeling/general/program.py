"""A conic program as plain arrays, and units in which its numbers are near 1."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...problem.cones import Cones
from ...spec.arguments import Array

_SWEEPS = 40


@dataclass(frozen=True)
class Power(Cones):
    """Π vᵢ^αᵢ ≥ |last entry|. `alphas` has an entry for each row, which is 0 for a cone's last."""

    alphas: Array

    def distance(self, v: Array) -> Array:
        """For each cone, a bound on how far the other entries must rise to put v inside, good to a factor of 2."""
        length, last = self.lengths(v), self.starts + self.sizes - 1
        found = 2 * length
        for share in [*0.5 ** np.arange(54), 0]:
            raised = np.where(self.alphas > 0, v + self.each(share * length), 1)
            inside = np.multiply.reduceat(abs(raised) ** self.alphas, self.starts) >= abs(v[last])
            found = np.where(inside & (np.minimum.reduceat(raised, self.starts) >= 0), share * length, found)
        return found


class Units(NamedTuple):
    """x = columns · x̂, ŝ = rows · s, and the objective is multiplied by `objective`. All are powers of two."""

    rows: Array
    columns: Array
    objective: float


@dataclass(frozen=True)
class Program:
    """minimise ½ xᵀPx + cᵀx + d subject to s = Ax + b in a cone K, with x whole at `integers`.

    K is 0 on the first `equalities` rows, `cones` on their rows, and s ≥ 0 on the rest. A dual z lies in K's dual
    cone and meets Px + c = Aᵀz.
    """

    P: sp.csc_array
    c: Array
    d: float
    A: sp.csc_array
    b: Array
    equalities: int
    cones: tuple[Cones, ...]
    integers: Array

    def objective(self, x: Array) -> float:
        return float(x @ (self.P @ x / 2 + self.c) + self.d)

    def outside(self, v: Array, *, dual: bool = False) -> Array:
        """How far each entry of v is from the nearest point in K, or in its dual cone."""
        far = np.maximum(-v, 0)
        far[: self.equalities] = 0 if dual else abs(v[: self.equalities])
        for cones in self.cones:
            own = v[cones.rows]
            if isinstance(cones, Power):
                stretch = np.where(cones.alphas > 0, cones.alphas, 1) if dual else 1
                far[cones.rows] = cones.each(cones.distance(own / stretch))
            else:
                far[cones.rows] = abs(cones.project(-own) if dual else own - cones.project(own))
        return far

    def by_cone(self, sizes: Array) -> Array:
        """The sizes, with each cone's rows all given their largest."""
        sizes = sizes.copy()
        for cones in self.cones:
            sizes[cones.rows] = cones.each(np.maximum.reduceat(sizes[cones.rows], cones.starts))
        return sizes

    @cached_property
    def magnitudes(self) -> sp.csc_array:
        return abs(self.A)

    @cached_property
    def units(self) -> Units:
        """The scaling that brings the logarithms of the entries of [A b; cᵀ 0] closest to 0 (Curtis and Reid).

        It undoes whatever units the model was written in. The rows of one cone share a factor.
        """
        (m, n), A = self.A.shape, self.magnitudes
        group = np.arange(m)
        for cones in self.cones:
            group[cones.rows] = cones.each(cones.rows[cones.starts])
        pattern = sp.csc_array((1.0 * (A.data > 0), A.indices, A.indptr), A.shape)
        logs = sp.csc_array((_log(A.data), A.indices, A.indptr), A.shape)
        # The objective adds two rows, c and the root of P's diagonal, and b adds a column.
        costs = np.array([self.c, np.sqrt(abs(self.P.diagonal()))])
        has_b, log_b, has_cost, log_cost = 1.0 * (self.b != 0), _log(self.b), 1.0 * (costs != 0), _log(costs)
        row_sums, row_counts = logs @ np.ones(n) + log_b, np.bincount(group, pattern @ np.ones(n) + has_b, m)
        column_sums, column_counts = logs.T @ np.ones(m) + log_cost.sum(0), pattern.T @ np.ones(m) + has_cost.sum(0)
        columns, right, transposed = np.zeros(n), 0.0, pattern.T
        for _ in range(_SWEEPS):
            rows = -(np.bincount(group, row_sums + pattern @ columns + has_b * right, m) / np.maximum(row_counts, 1))[
                group
            ]
            heads = -(log_cost.sum(1) + has_cost @ columns) / np.maximum(has_cost.sum(1), 1)
            before = columns
            columns = -(column_sums + transposed @ rows + heads @ has_cost) / np.maximum(column_counts, 1)
            right = -(log_b.sum() + has_b @ rows) / max(has_b.sum(), 1)
            if abs(columns - before).max(initial=0) < 0.1:
                break
        sizes = [(-heads[k] - right) * (k + 1) for k in range(2) if has_cost[k].any()]
        columns -= right
        columns[self.integers] = 0
        return Units(_power(rows + right), _power(columns), float(_power(-max(sizes, default=0.0))))

    @cached_property
    def scaled(self) -> Program:
        rows, columns, factor = self.units
        P, A = _between(factor * columns, self.P, columns), _between(rows, self.A, columns)
        return replace(self, P=P, c=factor * columns * self.c, d=factor * self.d, A=A, b=rows * self.b)


def _log(values: Array) -> Array:
    return np.log2(abs(values), out=np.zeros(values.shape), where=values != 0)


def _power(exponents: Array | float) -> Array:
    return np.exp2(np.clip(np.round(exponents), -300, 300))


def _between(rows: Array, matrix: sp.csc_array, columns: Array) -> sp.csc_array:
    data = matrix.data * rows[matrix.indices] * np.repeat(columns, np.diff(matrix.indptr))
    return sp.csc_array((data, matrix.indices, matrix.indptr), matrix.shape)
