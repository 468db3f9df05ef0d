"""The cone program that every spec compiles to, and all that the general solvers know.

    minimise over the step s:   costᵀs + Σ over rows σ(d + M s)

Each row's σ is given by its conjugate: σ(v) = max of y·v − ½ curvature·y² over lower ≤ y ≤ upper. A square, an
absolute value, Huber's function, an inequality (one infinite end) and an equality (two) are all such rows. Some runs
of rows must instead lie in a cone. The dual y lies within these limits, and has cost + Mᵀy = 0 at the optimum.

The program is centred on a point z, so d holds the rows' values there, and s is the step from z. The columns are the
coefficients, the intercept, then auxiliary variables. The rows are the constraints, the penalties, then the loss.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..convex.conjugates import Box
from ..linalg.matrices import Array, Matrix, dense, is_dense, magnitude, rmatvec, used
from .cones import Cones

# When to store M dense. The values are empirical, and trade SciPy's overhead for each call against work on zeros.
SMALL_LOSS_ENTRIES = 20_000  # the loss's rows are dense up to this size,
DENSE_FILL = 3  # or if at least one entry in so many is stored
SMALL_TOP_ENTRIES = 40_000  # rows of penalties and constraints are dense up to this size, unless the loss is sparse
# An identity or one-hot matrix is often given dense. Its zeros are counted only if a sample shows that it is one.
WIDE_COLUMNS = 150  # a narrower matrix gains little from sparse storage
SAMPLED_ROWS = 8
SPARSE_FILL = 30  # fewer than one sampled entry in so many must be other than 0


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
            sums = abs(self.matrix * part) if absolute else self.matrix * part
        else:
            sums = magnitude(self.matrix.T, part) if absolute else rmatvec(self.matrix, part)
        return np.bincount(self.columns, sums, width)


class Wedges(NamedTuple):
    """Pairs of rows that keep a helper variable above two lines through 0, as in an L1 ball: slope·x − helper ≤ 0."""

    rows: Array  # one run for each line
    slopes: Array  # likewise
    columns: Array
    helpers: Array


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
    top_offsets: Array  # at z = 0, the values of the rows before the loss
    n: int  # the number of coefficients
    lengths: Array  # of the data's columns, the intercept's included
    is_precise: bool = False  # whether even the smallest values in d are accurate

    @property
    def top_rows(self) -> int:
        """The number of rows before the loss."""
        return len(self.top_offsets)

    @property
    def loss(self) -> slice:
        return slice(self.top_rows, len(self.d))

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
        """The rows that are constraints rather than costs: equalities, inequalities and cones."""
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

    def project_dual(self, y: Array) -> Array:
        """The nearest dual within the rows' limits."""
        y = np.minimum(np.maximum(y, self.lower), self.upper)
        for cones in self.cones:
            y[cones.rows] -= cones.project(y[cones.rows])
        return y

    def subgradient(self) -> Array:
        """A rough dual: each cost's subgradient, the epigraph variable's cost for a cone's head, else 0."""
        y = np.nan_to_num(np.clip(self.d / self.curvature, self.lower, self.upper))
        y[self.is_constraint] = 0
        if self.cones:
            epigraph_costs = self.cost.copy()
            epigraph_costs[: len(self.lengths)] = 0
            self.cancel_dual_residual(y, epigraph_costs, self.is_in_cone)
        return y

    def violations(self, v: Array) -> Array:
        """How far the first len(v) rows, at the values v, are from satisfying their constraints."""
        k = len(v)
        slope = np.where(v > 0, self.upper[:k], self.lower[:k])
        is_violated = np.isinf(slope) & (self.curvature[:k] == 0)
        distance = np.where(is_violated, abs(v), 0.0)
        for cones in self.cones:
            values = np.append(v, self.d[k:])[cones.rows]
            cone_distance = cones.repeat(cones.lengths(values - cones.project(values)))
            is_wanted = cones.rows < k
            distance[cones.rows[is_wanted]] = cone_distance[is_wanted]
        return distance

    def cancel_dual_residual(self, y: Array, residual: Array, among: Array, clip: bool = True) -> None:
        """Cancel what it can of the dual residual by changing y on the singleton rows `among`. Changes both in place.

        Rows that hold the same variable take equal parts. With `clip`, y stays within its limits.
        """
        for sub in self.submatrices:
            if not sub.singleton:
                continue
            places = np.flatnonzero(among[sub.rows] & (residual[sub.columns] != 0))
            if not places.size:
                continue
            rows, columns, entries = sub.rows.start + places, sub.columns[places], sub.matrix[places]
            rows_per_column = np.bincount(columns)[columns]
            wanted = y[rows] - residual[columns] / (entries * rows_per_column)
            taken = np.clip(wanted, self.lower[rows], self.upper[rows]) if clip else wanted
            residual[columns] = 0
            residual += np.bincount(columns, entries * (taken - wanted), len(residual))
            y[rows] = taken

    @cached_property
    def kinks(self) -> list[Submatrix]:
        """The submatrices whose rows can hold one coefficient at a value."""
        return [
            each
            for each in self.submatrices
            if each.singleton and each.columns.max() < self.n and not self.curvature[each.rows.start]
        ]

    @cached_property
    def wedges(self) -> list[Wedges]:
        """Where both rows of a pair are active, they hold their coefficient at 0 as a kink does."""
        lines = [
            (x, t)
            for x, t in pairwise(self.submatrices)
            if x.rows == t.rows and x.rows.stop <= self.top_rows and x.matrix.ndim == t.matrix.ndim == 1
            if x.matrix.all() and not self.top_offsets[x.rows].any()
        ]
        return [
            Wedges(np.r_[x.rows, other.rows].reshape(2, -1), np.array([x.matrix, other.matrix]), x.columns, t.columns)
            for (x, t), (other, other_t) in pairwise(lines)
            if np.array_equal(t.columns, other_t.columns)
        ]

    def kink_positions(self, sub: Submatrix) -> Array:
        """For each row of one of `kinks`, the coefficient at which the row's value is 0."""
        return -self.top_offsets[sub.rows] / sub.matrix + 0.0  # adding 0 turns −0.0 into 0.0

    def pinned(self, z: Array, active: Array | None = None) -> Array:
        """z, changed in place to have exact zeros and bounds where a singleton row is `active` or violated."""
        if active is not None:
            for rows, _, columns, helpers in self.wedges:
                is_pinned = active[rows].all(axis=0)
                z[columns[is_pinned]] = z[helpers[is_pinned]] = 0
        for sub in reversed(self.kinks):  # constraints have the last word
            kinks = self.kink_positions(sub)
            values = sub.matrix * (z[sub.columns] - kinks)
            slope = np.where(values > 0, self.upper[sub.rows], self.lower[sub.rows])
            is_pinned = np.isinf(slope) & ~self.is_in_cone[sub.rows]
            if active is not None:
                is_pinned |= active[sub.rows]
            z[sub.columns[is_pinned]] = kinks[is_pinned]
        return z

    def centred(self, z: Array) -> Program:
        """The same program, seen from another point."""
        k = self.top_rows
        d = self.d + self.matvec(z - self.z)
        d[:k] = self.top_offsets + self.matvec(z, rows=k)  # afresh, so that a row at its kink is exactly 0
        return replace(self, z=z, d=d)

    def in_steps(self) -> Program:
        """The same program with the step from the centre as its variable, so that no sum holds the centre any more."""
        return replace(self, z=np.zeros(len(self.z)), top_offsets=self.d[: self.top_rows], is_precise=True)

    def top_matrix(self, as_dense: bool = False) -> Matrix:
        """The rows before the loss."""
        k = self.top_rows
        return _assemble([sub for sub in self.submatrices if sub.rows.start < k], 0, (k, len(self.z)), as_dense)

    def matrices(self) -> tuple[Matrix, Matrix]:
        """M as two matrices: the rows before the loss, and the loss's. Sparse data stays sparse unless it is tiny."""
        k, width = self.top_rows, len(self.z)
        loss_rows = len(self.d) - k
        loss_parts = [sub for sub in self.submatrices if sub.rows.start >= k]
        stored = sum(_stored_entries(sub.matrix) for sub in loss_parts)
        is_loss_dense = loss_rows * width <= max(SMALL_LOSS_ENTRIES, DENSE_FILL * stored)
        is_top_dense = k == 0 or (is_loss_dense and k * width <= SMALL_TOP_ENTRIES)
        return self.top_matrix(is_top_dense), _assemble(loss_parts, k, (loss_rows, width), is_loss_dense)


def _stored_entries(A: Matrix) -> int:
    """The number of entries, without the zeros of a dense matrix that holds little else."""
    width = A.shape[-1]
    if is_dense(A) and width > WIDE_COLUMNS:
        sample = A[:: len(A) // SAMPLED_ROWS + 1]
        if SPARSE_FILL * np.count_nonzero(sample) < SAMPLED_ROWS * width:
            return int(np.count_nonzero(A))
    return A.size


def _is_consecutive(columns: Array) -> bool:
    return bool((np.diff(columns) == 1).all())


def _assemble(submatrices: list[Submatrix], first_row: int, shape: tuple[int, int], as_dense: bool) -> Matrix:
    """The rows of M from `first_row` on, which these submatrices fill."""
    if len(submatrices) == 1:
        (only,) = submatrices
        if only.matrix.shape == shape and _is_consecutive(only.columns):
            return dense(only.matrix) if as_dense else sp.csr_array(only.matrix)
    assemble = _assemble_dense if as_dense else _assemble_sparse
    return assemble(submatrices, first_row, shape)


def _assemble_dense(submatrices: list[Submatrix], first_row: int, shape: tuple[int, int]) -> Matrix:
    whole = np.zeros(shape)
    for rows, columns, matrix, *_ in submatrices:
        part = whole[rows.start - first_row : rows.stop - first_row]
        if matrix.ndim == 1:
            part[np.arange(len(columns)), columns] = matrix
        elif _is_consecutive(columns):  # a slice is far quicker to fill
            part[:, columns[0] : columns[-1] + 1] = dense(matrix)
        else:
            part[:, columns] = dense(matrix)
    return whole


def _assemble_sparse(submatrices: list[Submatrix], first_row: int, shape: tuple[int, int]) -> Matrix:
    triples = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
    for rows, columns, matrix, *_ in submatrices:
        if matrix.ndim == 1:
            triples.append((matrix, np.arange(rows.start, rows.stop) - first_row, columns))
        else:
            entries = sp.coo_array(matrix) if is_dense(matrix) else matrix.tocoo()
            triples.append((entries.data, entries.row + (rows.start - first_row), columns[entries.col]))
    values, i, j = map(np.concatenate, zip(*triples, strict=True))
    return sp.csr_array((values, (i, j)), shape)
