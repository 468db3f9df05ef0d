"""The cones that constraints are written in. Each class stands for many cones of one kind, laid end to end.

A multiplier for s ∈ K must lie in the polar cone, where yᵀs ≤ 0 for all s ∈ K. `polar(y)` returns a point that does,
and leaves y alone if it already does. `violations(s, size)` says by what share of `size`, the sum of the absolute
values that make up each entry, s is outside each cone.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..linalg.matrices import Array, or_one


@dataclass(frozen=True)
class Cone:
    sizes: Array  # the number of entries in each cone

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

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

    def radius(self, s: Array) -> Array:
        return 2 * np.sqrt(np.maximum(s[self.heads], 0)).prod(axis=0)

    def polar_radius(self, y: Array) -> Array:
        return self.radius(-y) / 2

    def violations(self, s: Array, size: Array) -> Array:
        signs = -s[self.heads] / or_one(size[self.heads])
        return np.maximum(super().violations(s, size), signs.max(axis=0))


class Semidefinite(Cone):
    """s is the upper triangle, row by row, of a positive semidefinite matrix, with off-diagonal entries times √2."""

    def _least_eigenvalues(self, s: Array, size: Array) -> Iterator[tuple[slice, Array, float]]:
        """For each matrix: its entries, which of them are on the diagonal, and its least eigenvalue.

        Rows and columns are first scaled so that `size` has a unit diagonal, which takes their units out.
        """
        for start, count in zip(self.starts, self.sizes, strict=True):
            entries, order = slice(start, start + count), int(np.sqrt(2 * count))
            i, j = np.triu_indices(order)
            roots = np.sqrt(size[entries][i == j])
            # A row with a diagonal of exactly 0 must be 0 throughout.
            scales = np.where(i == j, 1, np.sqrt(2)) * roots[i] * roots[j]
            matrix = np.zeros((order, order))
            matrix[j, i] = s[entries] / or_one(scales)
            is_hopeless = s[entries][scales == 0].any() or not np.isfinite(matrix).all()
            yield entries, i == j, -np.inf if is_hopeless else float(np.linalg.eigvalsh(matrix)[0])

    def polar(self, y: Array) -> Array:
        y = y.copy()
        for entries, is_diagonal, least in self._least_eigenvalues(-y, abs(y)):
            # With a unit diagonal, dividing the other entries by 1 − λ lifts the least eigenvalue from λ to 0.
            has_right_signs = (y[entries][is_diagonal] <= 0).all()
            y[entries] = np.where(is_diagonal, y[entries], y[entries] / (1 - min(least, 0))) * has_right_signs
        return y

    def violations(self, s: Array, size: Array) -> Array:
        return np.array([-least for _, _, least in self._least_eigenvalues(s, size)])


class Exponential(Cone):
    """s[0] ≤ s[1] · log(s[2] / s[1]), with s[1] and s[2] at least 0."""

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


def _log_ratio(above: Array, below: Array) -> Array:
    """log(above / below), or less where the ratio overflows."""
    return np.log(np.minimum(above / or_one(below), np.finfo(float).max))
