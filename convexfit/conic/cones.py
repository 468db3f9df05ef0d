"""Second-order, semidefinite and exponential cones: the nearest point, and how it moves.

Each class stands for many cones at once. `project(v)` gives the nearest point in them. `derivative(v)` gives that
map's Jacobian as a diagonal and a coupling. By Moreau's decomposition, v − project(v) is the nearest point in the polar
cone, where the duals live.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..linalg.coupling import Coupling
from ..linalg.matrices import Array, or_one

Derivative: TypeAlias = tuple[Array, Coupling]

# For the exponential cone.
FLAT_FACE_RATIO = 1e-2  # with s / −r or r / −s below this, a point projects to within e^−100 of a flat face
LARGEST_EXPONENT = 200  # bounds |ρ|: beyond those flat faces, yet e^2ρ does not overflow
BISECTIONS = 64  # narrow that range of ρ to 2e-17


@dataclass(frozen=True)
class Cones:
    """`rows` lists a program's rows cone by cone, and `sizes` how many each cone has."""

    rows: Array
    sizes: Array

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def repeat(self, values: Array) -> Array:
        """A number for each cone, repeated for its rows."""
        return values.repeat(self.sizes)

    def lengths(self, v: Array) -> Array:
        return np.sqrt(np.add.reduceat(v * v, self.starts))

    def coupling(self, *vectors: tuple[Array, Array]) -> Coupling:
        """Σ weight · e eᵀ over the cones and over pairs (e, each cone's weight), with e cut into the cones' parts."""
        values, weights = map(np.concatenate, zip(*vectors, strict=True))
        rows, sizes = (np.concatenate([each] * len(vectors)) for each in (self.rows, self.sizes))
        return Coupling(values, rows, sizes, weights)

    def project(self, v: Array) -> Array:
        raise NotImplementedError

    def derivative(self, v: Array) -> Derivative:
        raise NotImplementedError

    def constrain(self, v: Any) -> list[Any]:
        """cvxpy constraints that put the expression `v` in the cones."""
        raise NotImplementedError


class SecondOrder(Cones):
    """‖v[1:]‖₂ ≤ v[0]."""

    @cached_property
    def identity(self) -> Array:
        """(1, 0, …, 0) in each cone."""
        return np.bincount(self.starts, minlength=len(self.rows)).astype(float)

    def _parts(self, v: Array) -> tuple[Array, Array, Array, Array]:
        """The heads, the tails, their lengths, and the factor by which projection shrinks them."""
        head = v[self.starts]
        tail = v.copy()
        tail[self.starts] = 0
        length = self.lengths(tail)
        # Unless the projection is on the surface, v is in the cone and stays, or in the polar cone and goes to 0.
        factor = np.where(length > abs(head), (1 + head / or_one(length)) / 2, (head > 0).astype(float))
        return head, tail, length, factor

    def project(self, v: Array) -> Array:
        head, nearest, length, factor = self._parts(v)
        nearest *= self.repeat(factor)
        nearest[self.starts] = np.maximum(head, factor * length)
        return nearest

    def derivative(self, v: Array) -> Derivative:
        # On the surface, the eigenvalues are 1 along the ray, 0 along the normal, and `factor` across both.
        head, tail, length, factor = self._parts(v)
        direction = tail / self.repeat(or_one(length))
        ray = (direction + self.identity) / np.sqrt(2)
        normal = (direction - self.identity) / np.sqrt(2)
        is_on_surface = length > abs(head)
        ray_weights = np.where(is_on_surface, 1 - factor, 0.0)
        normal_weights = np.where(is_on_surface, -factor, 0.0)
        return self.repeat(factor), self.coupling((ray, ray_weights), (normal, normal_weights))

    def constrain(self, v: Any) -> list[Any]:
        import cvxpy as cp

        constraints = []
        for size in np.unique(self.sizes):
            places = self.starts[self.sizes == size, None] + np.arange(size)
            table = v[places.ravel()].reshape(places.shape, "C")  # a row for each cone of this size
            constraints.append(cp.SOC(table[:, 0], table[:, 1:], axis=1) if size > 1 else table >= 0)
        return constraints


class _Triangle(NamedTuple):
    """One symmetric matrix X of this order, held as v[entries] = X[i, j] · scales."""

    entries: slice
    order: int
    i: Array
    j: Array
    scales: Array

    def eigh(self, v: Array) -> tuple[Array, Array]:
        matrix = np.zeros((self.order, self.order))
        matrix[self.j, self.i] = v[self.entries] / self.scales
        return np.linalg.eigh(np.nan_to_num(matrix))


class Semidefinite(Cones):
    """v is one triangle of a positive semidefinite matrix, with the entries off the diagonal times √2."""

    @cached_property
    def _triangles(self) -> list[_Triangle]:
        triangles = []
        for start, size in zip(self.starts, self.sizes, strict=True):
            order = int(np.sqrt(2 * size))  # size = order · (order + 1) / 2
            i, j = np.triu_indices(order)
            triangles.append(_Triangle(slice(start, start + len(i)), order, i, j, np.where(i == j, 1, np.sqrt(2))))
        return triangles

    def project(self, v: Array) -> Array:
        parts = []
        for triangle in self._triangles:
            eigenvalues, U = triangle.eigh(v)
            nearest = (U * np.maximum(eigenvalues, 0)) @ U.T
            parts.append(nearest[triangle.i, triangle.j] * triangle.scales)
        return np.concatenate(parts)

    def derivative(self, v: Array) -> Derivative:
        # The Jacobian's eigenvectors are uᵢuⱼᵀ + uⱼuᵢᵀ, with the eigenvalues (λᵢ₊ + λⱼ₊) / (|λᵢ| + |λⱼ|).
        vectors, weights = [], []
        for triangle in self._triangles:
            eigenvalues, U = triangle.eigh(v)
            i, j, scales = triangle.i, triangle.j, triangle.scales
            products = U[i][:, i] * U[j][:, j] + U[i][:, j] * U[j][:, i]
            vectors.append((products.T * np.outer(scales, scales) / 2).ravel())
            positive = np.maximum(eigenvalues, 0)
            weights.append((positive[i] + positive[j]) / or_one(abs(eigenvalues[i]) + abs(eigenvalues[j])) - 1)
        places = np.concatenate([np.tile(rows, len(rows)) for rows in np.split(self.rows, self.starts[1:])])
        coupling = Coupling(np.concatenate(vectors), places, self.repeat(self.sizes), np.concatenate(weights))
        return np.ones(len(v)), coupling

    def constrain(self, v: Any) -> list[Any]:
        import cvxpy as cp

        constraints = []
        for entries, order, i, j, scales in self._triangles:
            places = np.empty((order, order), int)
            places[i, j] = places[j, i] = np.arange(len(i))
            matrix = cp.multiply(v[entries], 1 / scales)[places.ravel()].reshape((order, order), "C")
            constraints.append(matrix >> 0)
        return constraints


class Exponential(Cones):
    """s·exp(r / s) ≤ t with s ≥ 0, for v = (r, s, t).

    If v projects on the curved surface, v = a·(ρ, 1, e^ρ) + b·(1, 1 − ρ, −e^−ρ) with a, b > 0: a point on the surface
    plus its normal. The first two entries give a and b for any ρ, and bisection on the third finds ρ (Friberg).
    """

    def _project_easy(self, points: Array) -> tuple[Array, Array]:
        """The projections that have a formula, and a mask of the others, which lie on the curved surface."""
        r, s, t = points.T
        is_inside = (s > 0) & (s * np.exp(r / s) <= t)
        is_polar = (r > 0) & (r * np.exp(s / r - 1) <= -t)
        is_near_face = (r <= 0) & (s <= FLAT_FACE_RATIO * -r)
        is_near_polar_face = (s <= 0) & (r <= FLAT_FACE_RATIO * -s)
        nearest = np.column_stack([np.minimum(r, 0), np.maximum(s, 0), np.maximum(t, 0)])
        nearest[is_polar] = 0
        nearest[is_inside] = points[is_inside]
        return nearest, ~(is_inside | is_polar | is_near_face | is_near_polar_face)

    def _decompose(self, points: Array) -> tuple[Array, Array, Array]:
        """ρ, a and b, for points that project on the curved surface."""
        r, s, t = points.T
        low = np.where(r > 0, np.maximum(1 - s / r, -LARGEST_EXPONENT), -LARGEST_EXPONENT)  # so that a > 0
        high = np.where(s > 0, np.minimum(r / s, LARGEST_EXPONENT), LARGEST_EXPONENT)  # so that b > 0
        for _ in range(BISECTIONS):
            rho = (low + high) / 2
            determinant = rho * rho - rho + 1
            a = ((rho - 1) * r + s) / determinant
            b = (r - rho * s) / determinant
            is_above = a * np.exp(rho) - b * np.exp(-rho) > t
            low, high = np.where(is_above, low, rho), np.where(is_above, rho, high)
        # Where a is multiplied by a large exponential, it comes more accurately from the third entry.
        a = np.where(rho > 0, (t + b * np.exp(-rho)) * np.exp(-rho), a)
        return rho, np.maximum(a, 0), np.maximum(b, 0)

    def project(self, v: Array) -> Array:
        points = v.reshape(-1, 3)
        nearest, is_curved = self._project_easy(points)
        rho, a, _ = self._decompose(points[is_curved])
        nearest[is_curved] = a[:, None] * np.column_stack([rho, np.ones_like(rho), np.exp(rho)])
        return nearest.ravel()

    def derivative(self, v: Array) -> Derivative:
        points = v.reshape(-1, 3)
        nearest, is_curved = self._project_easy(points)
        is_inside = (nearest == points).all(axis=1) & (nearest[:, 1] > 0)
        diagonal = np.where(nearest != 0, 1.0, 0.0)
        diagonal[is_curved | is_inside] = 1
        # On the curved surface, the eigenvalues are 1 along the ray and 0 along the normal. Across both, a change in ρ
        # moves the projection and the remainder, and the eigenvalue is the projection's share of that movement.
        rho, a, b = self._decompose(points[is_curved])
        ones, growth, decay = np.ones_like(rho), np.exp(rho), np.exp(-rho)
        normal = np.column_stack([ones, 1 - rho, -decay])
        tangent = np.cross(np.column_stack([rho, ones, growth]), normal)
        projection_speed = a * abs(tangent[:, 0] + growth * tangent[:, 2])
        remainder_speed = b * abs(decay * tangent[:, 2] - tangent[:, 1])
        vectors = np.zeros((2, len(points), 3))
        vectors[:, is_curved] = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (normal, tangent)]
        weights = np.zeros((2, len(points)))
        weights[:, is_curved] = [-ones, -remainder_speed / or_one(projection_speed + remainder_speed)]
        return diagonal.ravel(), self.coupling(*zip(vectors.reshape(2, -1), weights, strict=True))

    def constrain(self, v: Any) -> list[Any]:
        import cvxpy as cp

        return [cp.ExpCone(v[0::3], v[1::3], v[2::3])]
