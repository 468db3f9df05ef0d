"""Second-order, semidefinite and exponential cones: the nearest point, and how it moves.

Each class stands for many cones at once. `project(v)` gives the nearest point in them. `derivative(v)` gives that
map's Jacobian as a diagonal and a coupling. By Moreau's decomposition, v − project(v) is the nearest point in the polar
cone, where the duals live.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ..linalg.coupling import Coupling
from ..linalg.matrices import Array, or_one

Derivative: TypeAlias = tuple[Array, Coupling]


@dataclass(frozen=True)
class Cones:
    """`rows` lists a program's rows cone by cone, and `sizes` how many each cone has."""

    rows: Array
    sizes: Array

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def each(self, values: Array) -> Array:
        """A number for each cone, repeated for its rows."""
        return np.repeat(values, self.sizes)

    def lengths(self, v: Array) -> Array:
        return np.sqrt(np.add.reduceat(v * v, self.starts))

    def coupling(self, *vectors: tuple[Array, Array]) -> Coupling:
        """Σ weight · e eᵀ over the cones and over pairs (e, each cone's weight), with e cut into the cones' parts."""
        values, weights = map(np.concatenate, zip(*vectors, strict=True))
        return Coupling(values, np.tile(self.rows, len(vectors)), np.tile(self.sizes, len(vectors)), weights)

    def project(self, v: Array) -> Array:
        raise NotImplementedError

    def derivative(self, v: Array) -> Derivative:
        raise NotImplementedError

    def inward(self) -> Array:
        """A point well inside."""
        raise NotImplementedError

    def constrain(self, v: Any) -> list[Any]:
        """cvxpy constraints that put the expression `v` in the cones."""
        raise NotImplementedError


class SecondOrder(Cones):
    """‖v[1:]‖₂ ≤ v[0]."""

    def _parts(self, v: Array) -> tuple[Array, Array, Array, Array]:
        """The heads, the bodies, their lengths, and the factor by which projection shrinks them."""
        head, body = v[self.starts], v.copy()
        body[self.starts] = 0
        length = self.lengths(body)
        return head, body, length, np.where(length > abs(head), (1 + head / or_one(length)) / 2, head > 0)

    def project(self, v: Array) -> Array:
        head, body, length, share = self._parts(v)
        body *= self.each(share)
        body[self.starts] = np.maximum(head, share * length)
        return body

    def derivative(self, v: Array) -> Derivative:
        head, body, length, share = self._parts(v)
        along = body / self.each(or_one(length))
        ray, normal = (along + self.inward()) / np.sqrt(2), (along - self.inward()) / np.sqrt(2)
        edge = length > abs(head)
        return self.each(share), self.coupling((ray, edge * (1 - share)), (normal, edge * -share))

    def inward(self) -> Array:
        return np.bincount(self.starts, minlength=len(self.rows)).astype(float)

    def constrain(self, v: Any) -> list[Any]:
        import cvxpy as cp

        tables = [self.starts[self.sizes == size, None] + np.arange(size) for size in np.unique(self.sizes)]
        cones = [v[table.ravel()].reshape(table.shape, "C") for table in tables]
        return [cp.SOC(each[:, 0], each[:, 1:], axis=1) if each.shape[1] > 1 else each >= 0 for each in cones]


class Semidefinite(Cones):
    """v is one triangle of a positive semidefinite matrix, with the entries off the diagonal times √2."""

    def _blocks(self) -> list[tuple[slice, int, Array, Array, Array]]:
        orders = [int(np.sqrt(2 * size)) for size in self.sizes]
        triples = zip(self.starts, orders, map(np.triu_indices, orders), strict=True)
        return [
            (slice(start, start + len(i)), k, i, j, np.where(i == j, 1, np.sqrt(2))) for start, k, (i, j) in triples
        ]

    def _spectra(self, v: Array) -> Any:
        for part, k, i, j, stretch in self._blocks():
            matrix = np.zeros((k, k))
            matrix[j, i] = v[part] / stretch
            yield *np.linalg.eigh(np.nan_to_num(matrix)), i, j, stretch

    def project(self, v: Array) -> Array:
        parts = (((U * np.maximum(values, 0)) @ U.T)[i, j] * stretch for values, U, i, j, stretch in self._spectra(v))
        return np.concatenate(list(parts))

    def derivative(self, v: Array) -> Derivative:
        bases, shares = [], []
        for values, U, i, j, stretch in self._spectra(v):
            bases.append((U[i][:, i] * U[j][:, j] + U[i][:, j] * U[j][:, i]).T * np.outer(stretch, stretch) / 2)
            kept = np.maximum(values, 0)
            shares.append((kept[i] + kept[j]) / or_one(abs(values[i]) + abs(values[j])))
        places = np.concatenate([np.tile(rows, len(rows)) for rows in np.split(self.rows, self.starts[1:])])
        values = np.concatenate([each.ravel() for each in bases])
        return np.ones(len(v)), Coupling(values, places, self.each(self.sizes), np.concatenate(shares) - 1)

    def inward(self) -> Array:
        return np.concatenate([1.0 * (i == j) for _, _, i, j, _ in self._blocks()])

    def constrain(self, v: Any) -> list[Any]:
        import cvxpy as cp

        constraints = []
        for part, k, i, j, stretch in self._blocks():
            place = np.empty((k, k), int)
            place[i, j] = place[j, i] = np.arange(len(i))
            constraints.append(cp.multiply(v[part], 1 / stretch)[place.ravel()].reshape((k, k), "C") >> 0)
        return constraints


class Exponential(Cones):
    """s·exp(r / s) ≤ t with s ≥ 0, for v = (r, s, t).

    Off the easy regions, v = a·(ρ, 1, e^ρ) + b·(1, 1 − ρ, −e^−ρ) with a, b > 0: a point on the cone's surface plus
    its normal. The first two entries give a and b for any ρ, and bisection on the third finds ρ (Friberg).
    """

    def _split(self, v: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The projection where it is easy, a mask of where it is not, and there ρ, a and b."""
        r, s, t = v.reshape(-1, 3).T
        inside = (s > 0) & (s * np.exp(r / s) <= t)
        polar = (r > 0) & (r * np.exp(s / r - 1) <= -t)
        flat = (s <= 1e-2 * -r) & (r <= 0) | (r <= 1e-2 * -s) & (s <= 0)  # within e^−100 of a flat face
        easy = np.column_stack([np.minimum(r, 0), np.maximum(s, 0), np.maximum(t, 0)]) * ~polar[:, None]
        hard = ~(inside | polar | flat)
        r, s, t = r[hard], s[hard], t[hard]
        low, high = np.where(r > 0, np.maximum(1 - s / r, -200), -200), np.where(s > 0, np.minimum(r / s, 200), 200)
        for _ in range(64):
            rho = (low + high) / 2
            a, b = ((rho - 1) * r + s) / (rho * rho - rho + 1), (r - rho * s) / (rho * rho - rho + 1)
            above = a * np.exp(rho) - b * np.exp(-rho) > t
            low, high = np.where(above, low, rho), np.where(above, rho, high)
        # Of a and b, the one multiplied by a large exponential comes more accurately from the third entry.
        a = np.where(rho > 0, (t + b * np.exp(-rho)) * np.exp(-rho), a)
        return np.where(inside[:, None], v.reshape(-1, 3), easy), hard, rho, np.maximum(a, 0), np.maximum(b, 0)

    def project(self, v: Array) -> Array:
        nearest, hard, rho, a, _ = self._split(v)
        nearest[hard] = a[:, None] * np.column_stack([rho, np.ones_like(rho), np.exp(rho)])
        return nearest.ravel()

    def derivative(self, v: Array) -> Derivative:
        nearest, hard, rho, a, b = self._split(v)
        one, grow, decay = np.ones_like(rho), np.exp(rho), np.exp(-rho)
        normal = np.column_stack([one, 1 - rho, -decay])
        tangent = np.cross(np.column_stack([rho, one, grow]), normal)
        surface = a * abs(tangent[:, 0] + grow * tangent[:, 2])
        outside = b * abs(decay * tangent[:, 2] - tangent[:, 1])
        vectors, shares = np.zeros((2, len(hard), 3)), np.zeros((2, len(hard)))
        vectors[:, hard] = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (normal, tangent)]
        shares[:, hard] = [-one, -outside / or_one(surface + outside)]
        diagonal = np.where(hard[:, None], 1.0, nearest != 0)
        diagonal[(nearest == v.reshape(-1, 3)).all(axis=1) & (nearest[:, 1] > 0)] = 1
        return diagonal.ravel(), self.coupling(*zip(vectors.reshape(2, -1), shares, strict=True))

    def inward(self) -> Array:
        return np.tile([-1.0, 1.0, 1.0], len(self.sizes))

    def constrain(self, v: Any) -> list[Any]:
        import cvxpy as cp

        return [cp.ExpCone(v[0::3], v[1::3], v[2::3])]
