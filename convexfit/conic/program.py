"""The cone program that every spec compiles to, and all that the general solvers know.

    minimise over the step s:   costᵀs + Σ over rows σ(d + M s)

Each row's σ is given by its conjugate: σ(v) = max of y·v − ½ curvature·y² over lower ≤ y ≤ upper. A square, an
absolute value, Huber's function, an inequality (one infinite end) and an equality (two) are all such rows. Some runs
of rows must instead lie in a cone. The dual y lies within these limits, and has cost + Mᵀy = 0 at the optimum.

The program is centred on a point z, so d holds the rows' values there, and s is the step from z. The columns are the
coefficients, the intercept, then helper variables. The rows are the constraints, the penalties, then the loss.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..convex.conjugates import Box
from ..linalg.matrices import Array, Matrix, dense, is_dense, magnitude, rmatvec, used
from .cones import Cones


class Point(NamedTuple):
    """A point and its dual, in the program's own units. `converged` means that polish has nothing to add."""

    z: Array
    y: Array
    converged: bool = False


class Submatrix(NamedTuple):
    """A part of M. A one-dimensional `matrix` is a diagonal: row i has its one entry in `columns[i]`."""

    rows: slice
    columns: Array
    matrix: Matrix
    singleton: bool = False  # a diagonal whose rows hold nothing else
    data: bool = False  # the user's A, or its intercept

    def matvec(self, z: Array, absolute: bool = False) -> Array:
        part = z[self.columns]
        if self.matrix.ndim == 1:
            return abs(self.matrix * part) if absolute else self.matrix * part
        matrix, part = used(self.matrix, part)
        return magnitude(matrix, part) if absolute else matrix @ part

    def rmatvec(self, y: Array, width: int, absolute: bool = False) -> Array:
        part = y[self.rows]
        if self.matrix.ndim == 1:
            return np.bincount(self.columns, abs(self.matrix * part) if absolute else self.matrix * part, width)
        return np.bincount(
            self.columns, magnitude(self.matrix.T, part) if absolute else rmatvec(self.matrix, part), width
        )


@dataclass(frozen=True, eq=False)
class Program:
    submatrices: tuple[Submatrix, ...]
    z: Array
    d: Array
    lower: Array
    upper: Array
    curvature: Array
    cones: tuple[Cones, ...]
    cost: Array
    origin: Array  # at z = 0, the values of the rows before the loss
    n: int  # the number of coefficients
    lengths: Array  # of the data's columns, the intercept's included
    is_precise: bool = False  # whether even the smallest values in d are accurate

    @property
    def loss(self) -> slice:
        return slice(len(self.origin), len(self.d))

    @cached_property
    def box(self) -> Box:
        return Box(self.lower, self.upper, self.curvature)

    @cached_property
    def is_in_cone(self) -> Array:
        mask = np.zeros(len(self.d), bool)
        for cones in self.cones:
            mask[cones.rows] = True
        return mask

    @cached_property
    def is_constraint(self) -> Array:
        """The rows that are limits rather than costs: equalities, inequalities and cones."""
        return np.isinf(self.upper - self.lower) & (self.curvature == 0)

    def matvec(self, step: Array, absolute: bool = False, rows: int | None = None) -> Array:
        """M @ step, or |M| @ |step|; only the first `rows` rows if given."""
        total = np.zeros(len(self.d) if rows is None else rows)
        for sub in self.submatrices:
            if sub.rows.start < len(total):
                total[sub.rows] += sub.matvec(step, absolute)
        return total

    def dual_residual(self, y: Array) -> Array:
        """cost + Mᵀy, which is 0 for a dual that proves a bound."""
        return sum((sub.rmatvec(y, len(self.z)) for sub in self.submatrices), self.cost)

    def admissible(self, y: Array) -> Array:
        """The nearest dual within the rows' limits."""
        y = np.clip(y, self.lower, self.upper)
        for cones in self.cones:
            y[cones.rows] -= cones.project(y[cones.rows])
        return y

    def slopes(self) -> Array:
        """A rough dual: each cost's subgradient, a norm's cost for its cone's head, else 0."""
        y = np.nan_to_num(np.clip(self.d / self.curvature, self.lower, self.upper)) * ~self.is_constraint
        if self.cones:
            self.absorb(y, self.cost * (np.arange(len(self.z)) >= len(self.lengths)), self.is_in_cone)
        return y

    def violations(self, v: Array) -> Array:
        """How far the first len(v) rows, at the values v, are from what their hard limits allow."""
        k = len(v)
        hard = np.isinf(np.where(v > 0, self.upper[:k], self.lower[:k])) & (self.curvature[:k] == 0)
        distance = abs(v) * hard
        for cones in self.cones:
            part = np.append(v, self.d[k:])[cones.rows]
            inside = cones.rows < k
            distance[cones.rows[inside]] = cones.each(cones.lengths(part - cones.project(part)))[inside]
        return distance

    def absorb(self, y: Array, g: Array, among: Array, clip: bool = True) -> None:
        """Cancel what it can of the imbalance g by changing y on single-entry rows `among`. Changes y and g."""
        for sub in self.submatrices:
            if sub.singleton and (places := np.flatnonzero(among[sub.rows] & (g[sub.columns] != 0))).size:
                rows, columns, entries = sub.rows.start + places, sub.columns[places], sub.matrix[places]
                wanted = y[rows] - g[columns] / (entries * np.bincount(columns)[columns])
                taken = np.clip(wanted, self.lower[rows], self.upper[rows]) if clip else wanted
                g[columns] = 0
                g += np.bincount(columns, entries * (taken - wanted), len(g))
                y[rows] = taken

    @cached_property
    def kinks(self) -> list[Submatrix]:
        """The submatrices whose rows can hold one coefficient at a value."""
        return [
            each
            for each in self.submatrices
            if each.singleton and each.columns.max() < self.n and not self.curvature[each.rows.start]
        ]

    def pinned(self, z: Array, tight: Array | None = None) -> Array:
        """z, changed in place to have exact zeros and bounds where a single-entry row is `tight` or breached."""
        for rows, columns, entries, *_ in reversed(self.kinks):  # constraints have the last word
            kink = -self.origin[rows] / entries + 0.0  # adding 0 turns −0.0 into 0.0
            wall = np.where(entries * (z[columns] - kink) > 0, self.upper[rows], self.lower[rows])
            pin = (np.isinf(wall) & ~self.is_in_cone[rows]) | (tight is not None and tight[rows])
            z[columns[pin]] = kink[pin]
        return z

    def centred(self, z: Array) -> Program:
        """The same program, seen from another point."""
        step, k = z - self.z, len(self.origin)
        d = self.d + self.matvec(step)
        d[:k] = self.origin + self.matvec(z, rows=k)
        return replace(self, z=z, d=d)

    def in_steps(self) -> Program:
        """The same program with the step from the centre as its variable, so that no sum holds the centre any more."""
        return replace(self, z=np.zeros(len(self.z)), origin=self.d[: len(self.origin)], is_precise=True)

    def top_matrix(self, as_dense: bool = False) -> Matrix:
        """The rows before the loss."""
        k = len(self.origin)
        return _assemble([sub for sub in self.submatrices if sub.rows.start < k], 0, (k, len(self.z)), as_dense)

    def matrices(self) -> tuple[Matrix, Matrix]:
        """M as two matrices: the rows before the loss, and the loss's. Sparse data stays sparse unless it is tiny."""
        k, m, width = len(self.origin), len(self.d), len(self.z)
        last = [sub for sub in self.submatrices if sub.rows.start >= k]
        stored = sum(_stored(sub.matrix) for sub in last)
        dense_loss = (m - k) * width <= max(20_000, 3 * stored)
        dense_rest = not k or (dense_loss and k * width <= 40_000)
        return self.top_matrix(dense_rest), _assemble(last, k, (m - k, width), dense_loss)


def _stored(A: Matrix) -> int:
    """How many entries count. An identity or one-hot matrix is often given dense."""
    is_hollow = is_dense(A) and A.shape[-1] > 150 and 30 * np.count_nonzero(A[:: len(A) // 8 + 1]) < 8 * A.shape[-1]
    return int(np.count_nonzero(A)) if is_hollow else A.size


def _assemble(submatrices: list[Submatrix], top: int, shape: tuple[int, int], as_dense: bool) -> Matrix:
    if len(submatrices) == 1 and submatrices[0].matrix.shape == shape and (np.diff(submatrices[0].columns) == 1).all():
        return dense(submatrices[0].matrix) if as_dense else sp.csr_array(submatrices[0].matrix)
    if as_dense:
        whole = np.zeros(shape)
        for rows, columns, matrix, *_ in submatrices:
            part = whole[rows.start - top : rows.stop - top]
            if matrix.ndim == 1:
                part[np.arange(len(columns)), columns] = matrix
            else:
                part[:, slice(columns[0], columns[-1] + 1) if (np.diff(columns) == 1).all() else columns] = dense(
                    matrix
                )
        return whole
    triples = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
    for rows, columns, matrix, *_ in submatrices:
        if matrix.ndim == 1:
            triples.append((matrix, np.arange(rows.start, rows.stop) - top, columns))
        else:
            entries = sp.coo_array(matrix) if is_dense(matrix) else matrix.tocoo()
            triples.append((entries.data, entries.row + (rows.start - top), columns[entries.col]))
    values, i, j = map(np.concatenate, zip(*triples, strict=True))
    return sp.csr_array((values, (i, j)), shape)
