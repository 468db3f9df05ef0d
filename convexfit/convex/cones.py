"""The cones that constraints are written in. Each class stands for many cones of one kind, laid end to end.

A multiplier for s ∈ K must lie in the polar cone, where yᵀs ≤ 0 for all s ∈ K. `polar(y)` returns a point that does,
and leaves y alone if it already does. `violations(s, size)` says by what share of `size`, the sum of the absolute
values that make up each entry, s is outside each cone. `from_dual(z)` maps the dual cone, which is minus the polar,
linearly onto the cone. `centre` lies inside both.

`ties` says how the entries may be rescaled with the cone left as it is: the logarithm of each entry's factor is a
weighted mean of those of some leading entries, which are free.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..linalg.matrices import Array, or_one


class Ties(NamedTuple):
    """log(factor[entry]) = Σ share · log(factor[leader]), as the triples of a sparse matrix."""

    shares: Array
    entries: Array
    leaders: Array


@dataclass(frozen=True)
class Cone:
    sizes: Array  # the number of entries in each cone

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def count(self) -> int:
        return int(self.sizes.sum())

    @cached_property
    def owners(self) -> Array:
        """The cone that each entry belongs to."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def ties(self) -> Ties:
        return Ties(np.ones(self.count), np.arange(self.count), self.starts[self.owners])

    @cached_property
    def centre(self) -> Array:
        """By default, 1 in each leading entry."""
        return np.isin(np.arange(self.count), self.ties.leaders).astype(float)

    def from_dual(self, z: Array) -> Array:
        return z

    def centre_in(self, units: Array, dual: bool = False) -> Array:
        """A point inside the cone, or its dual, whose entries have about these sizes."""
        return self.centre * units

    def polar(self, y: Array) -> Array:
        raise NotImplementedError

    def violations(self, s: Array, size: Array) -> Array:
        raise NotImplementedError


class Zero(Cone):
    """s = 0."""

    def polar(self, y: Array) -> Array:
        return y

    def violations(self, s: Array, size: Array) -> Array:
        return abs(s) / or_one(size)


class Nonnegative(Cone):
    """s ≥ 0."""

    def polar(self, y: Array) -> Array:
        return np.minimum(y, 0)

    def violations(self, s: Array, size: Array) -> Array:
        return -s / or_one(size)


class SecondOrder(Cone):
    """‖s[1:]‖₂ ≤ s[0]."""

    @cached_property
    def heads(self) -> Array:
        return self.starts

    def radius(self, s: Array) -> Array:
        return s[self.starts]

    def polar_radius(self, y: Array) -> Array:
        return -y[self.starts]

    def lengths(self, s: Array) -> Array:
        """The length of each cone's entries, without its head."""
        squares = s * s
        squares[self.heads] = 0
        return np.sqrt(np.add.reduceat(squares, self.starts))

    def polar(self, y: Array) -> Array:
        y = y.copy()
        y[self.heads] = np.minimum(y[self.heads], 0)
        shrink = np.repeat(np.minimum(self.polar_radius(y) / or_one(self.lengths(y)), 1), self.sizes)
        shrink[self.heads] = 1
        return y * shrink

    def violations(self, s: Array, size: Array) -> Array:
        return (self.lengths(s) - self.radius(s)) / or_one(self.lengths(size) + self.radius(size))


class Rotated(SecondOrder):
    """‖s[2:]‖² ≤ 4 s[0] s[1], with s[0] and s[1] at least 0."""

    @cached_property
    def heads(self) -> Array:
        return np.array([self.starts, self.starts + 1])

    @property
    def ties(self) -> Ties:
        entries, first = np.arange(self.count), self.starts[self.owners]
        is_head = entries < first + 2
        leaders = np.append(np.where(is_head, entries, first), np.where(is_head, entries, first + 1))
        return Ties(np.full(2 * self.count, 0.5), np.tile(entries, 2), leaders)

    def from_dual(self, z: Array) -> Array:
        s = z.copy()
        s[self.heads] /= 2
        return s

    def radius(self, s: Array) -> Array:
        return 2 * np.sqrt(np.maximum(s[self.heads], 0)).prod(axis=0)

    def polar_radius(self, y: Array) -> Array:
        return self.radius(-y) / 2

    def violations(self, s: Array, size: Array) -> Array:
        signs = -s[self.heads] / or_one(size[self.heads])
        return np.maximum(super().violations(s, size), signs.max(axis=0))


class Triangles(NamedTuple):
    """Symmetric matrices of one order. Row k of `entries` holds the places of cone k's entries (i, j)."""

    cones: Array
    entries: Array
    i: Array
    j: Array

    @property
    def factors(self) -> Array:
        return np.where(self.i == self.j, 1, np.sqrt(2))

    def matrices(self, values: Array) -> Array:
        order = self.i[-1] + 1
        found = np.empty((len(values), order, order))
        found[:, self.i, self.j] = found[:, self.j, self.i] = values / self.factors
        return found


class Semidefinite(Cone):
    """s is the upper triangle, row by row, of a positive semidefinite matrix, with off-diagonal entries times √2."""

    @cached_property
    def triangles(self) -> list[Triangles]:
        """The matrices, in batches of one order."""
        found = []
        for size in np.unique(self.sizes):
            cones = np.flatnonzero(self.sizes == size)
            i, j = np.triu_indices(int(np.sqrt(2 * size)))  # size = order · (order + 1) / 2
            found.append(Triangles(cones, self.starts[cones, None] + np.arange(size), i, j))
        return found

    @property
    def ties(self) -> Ties:
        leaders = np.empty((2, self.count), int)
        for _, entries, i, j in self.triangles:
            diagonal = entries[:, i == j]
            leaders[:, entries] = diagonal[:, i], diagonal[:, j]
        return Ties(np.full(2 * self.count, 0.5), np.tile(np.arange(self.count), 2), leaders.ravel())

    def _least_eigenvalues(self, s: Array, size: Array) -> Array:
        """Rows and columns are first scaled so that `size` has a unit diagonal, which takes their units out."""
        least = np.empty(len(self.sizes))
        for batch in self.triangles:
            values, roots = s[batch.entries], np.sqrt(size[batch.entries[:, batch.i == batch.j]])
            scales = roots[:, batch.i] * roots[:, batch.j]
            scaled = values / or_one(scales)
            # A row with a diagonal of exactly 0 must be 0 throughout.
            is_hopeless = (((scales == 0) & (values != 0)) | ~np.isfinite(scaled)).any(axis=1)
            scaled[is_hopeless] = 0
            least[batch.cones] = np.where(is_hopeless, -np.inf, np.linalg.eigvalsh(batch.matrices(scaled))[:, 0])
        return least

    def polar(self, y: Array) -> Array:
        # With a unit diagonal, dividing the other entries by 1 − λ lifts the least eigenvalue from λ to 0.
        least = np.minimum(self._least_eigenvalues(-y, abs(y)), 0)
        is_diagonal = self.centre > 0
        has_wrong_sign = np.logical_or.reduceat(is_diagonal & ~(y <= 0), self.starts)
        return np.where(is_diagonal, y, y / (1 - least)[self.owners]) * ~has_wrong_sign[self.owners]

    def violations(self, s: Array, size: Array) -> Array:
        return -self._least_eigenvalues(s, size)


class Exponential(Cone):
    """s[0] ≤ s[1] · log(s[2] / s[1]), with s[1] and s[2] at least 0."""

    @cached_property
    def centre(self) -> Array:
        return np.tile([-1.0, 1, 1], len(self.sizes))

    def centre_in(self, units: Array, dual: bool = False) -> Array:
        """The last entry may have a unit of its own, since (r − κs, s, t·e^−κ) lies in the same cone."""
        found, shifts = self.centre * units, np.log(units[2::3] / units[1::3])
        if dual:
            found[1::3] *= 1 - shifts
        else:
            found[::3] *= 1 - shifts
        return found

    def from_dual(self, z: Array) -> Array:
        u, v, w = z.reshape(-1, 3).T
        return np.column_stack([u - v, -u, w]).ravel()

    def polar(self, y: Array) -> Array:
        # The polar cone is u ≥ 0, w ≤ 0 and v ≤ u · (1 + log(−w / u)).
        u, v, w = y.reshape(-1, 3).T
        w = np.minimum(w, 0)
        u = np.maximum(u, 0) * (w < 0)
        most = u * (1 + _log_ratio(or_one(-w), u))
        return np.column_stack([u, np.minimum(v, most), w]).ravel()

    def violations(self, s: Array, size: Array) -> Array:
        (r, s, t), (r_size, s_size, t_size) = s.reshape(-1, 3).T, size.reshape(-1, 3).T
        signs = np.maximum(-s / or_one(s_size), -t / or_one(t_size))
        s, t = np.maximum(s, 0), np.maximum(t, 0)
        # Either entry may take the blame: t for lying below s · exp(r / s), or r for lying above s · log(t / s).
        least_t = np.where(s > 0, s * np.exp(r / or_one(s)), np.where(r > 0, np.inf, 0))
        most_r = np.where(s > 0, s * _log_ratio(t, s), 0)
        excess = np.fmin((least_t - t) / or_one(np.maximum(t_size, least_t)), (r - most_r) / or_one(r_size + s_size))
        return np.maximum(excess, signs)


@dataclass(frozen=True)
class Power(Cone):
    """|s[−1]| ≤ Π s[i]^α[i] over the other entries, which are at least 0. `alphas` is 0 at each cone's last entry."""

    alphas: Array

    @cached_property
    def lasts(self) -> Array:
        return self.starts + self.sizes - 1

    @property
    def ties(self) -> Ties:
        bases = np.flatnonzero(self.alphas)
        shares = np.append(np.ones(len(bases)), self.alphas[bases])
        return Ties(shares, np.append(bases, self.lasts[self.owners[bases]]), np.tile(bases, 2))

    def from_dual(self, z: Array) -> Array:
        return z / or_one(self.alphas)

    def _means(self, s: Array) -> Array:
        return np.multiply.reduceat(np.maximum(s, 0) ** self.alphas, self.starts)

    def violations(self, s: Array, size: Array) -> Array:
        signs = np.maximum.reduceat(np.where(self.alphas > 0, -s / or_one(size), -np.inf), self.starts)
        excess = (abs(s[self.lasts]) - self._means(s)) / or_one(size[self.lasts] + self._means(size))
        return np.maximum(excess, signs)


def _log_ratio(above: Array, below: Array) -> Array:
    """log(above / below), or less where the ratio overflows."""
    return np.log(np.minimum(above / or_one(below), np.finfo(float).max))
