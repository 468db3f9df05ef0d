"""The linear rows that hold one variable alone, read as bounds on it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...cone_program import ConeProgram, Structure
from ...linalg.matrices import Array


class Singletons(NamedTuple):
    """Row `rows[k]` is `entries[k]` · x[`columns[k]`] + b."""

    rows: Array
    columns: Array
    entries: Array

    def picked(self, among: Array) -> Singletons:
        return Singletons(self.rows[among], self.columns[among], self.entries[among])

    def roots(self, b: Array) -> Array:
        """The value of its variable at which each row is 0."""
        return -b[self.rows] / self.entries + 0.0

    def one_per_column(self, ranks: Array) -> Singletons:
        """Of the rows on each variable, the one of least rank."""
        order = np.lexsort((ranks, self.columns))
        return self.picked(order[np.diff(self.columns[order], prepend=-1) > 0])


def singletons(structure: Structure) -> Singletons:
    A = structure.A
    rows = np.flatnonzero(np.diff(A.indptr[: structure.linear + 1]) == 1)
    return Singletons(rows, A.indices[A.indptr[rows]], A.data[A.indptr[rows]])


def _other_rows(structure: Structure) -> tuple[Array, sp.csr_array]:
    rows = np.flatnonzero(np.diff(structure.A.indptr[: structure.linear + 1]) != 1)
    return rows, structure.A[rows]


class VariableBounds:
    """`lower` ≤ x ≤ `upper`, beside the other linear rows: `rows`, with the entries `matrix`, equalities first."""

    def __init__(self, program: ConeProgram) -> None:
        self._structure = structure = program.structure
        n, own = len(program.c), structure.derived(singletons)
        self.lower, self.upper = np.full(n, -np.inf), np.full(n, np.inf)
        self._tightest = []
        for sign, limits in ((1, self.lower), (-1, self.upper)):
            side = own.picked((own.rows < structure.equalities) | (sign * own.entries > 0))
            side = side.one_per_column(-sign * side.roots(program.b))
            limits[side.columns] = side.roots(program.b)
            self._tightest.append(side)
        self.rows, self.matrix = structure.derived(_other_rows)
        self.equalities = int(np.searchsorted(self.rows, structure.equalities))

    def dual(self, of_rows: Array, of_lower: Array, of_upper: Array) -> Array:
        """The program's dual, from that of the other rows and those, at least 0, of the bounds."""
        z = np.zeros(self._structure.A.shape[0])
        z[self.rows] = of_rows
        for side, own in zip(self._tightest, (of_lower, -of_upper), strict=True):
            z[side.rows] += own[side.columns] / side.entries
        return z

    def loosened(self, program: ConeProgram, x: Array) -> Array:
        """x with each variable that costs nothing, and only gives other rows room, moved as far as its bound allows.

        Such is t in |u| ≤ t ≤ 1. Left just above |u|, it would change the active set whenever u moves.
        """
        A, n = self.matrix, len(x)
        is_equality = np.arange(A.nnz) < A.indptr[self.equalities]
        can_rise = np.bincount(A.indices, is_equality | (A.data < 0), n) == 0
        can_fall = np.bincount(A.indices, is_equality | (A.data > 0), n) == 0
        is_free = (program.c == 0) & (np.diff(program.structure.P.indptr) == 0) & (can_rise != can_fall)
        limits = np.where(can_rise, self.upper, self.lower)
        return np.where(is_free & np.isfinite(limits), limits, x)

    def crossing(self) -> Array | None:
        """If a lower bound is above its upper one, a dual ray that shows it."""
        overlaps = self.lower - self.upper
        if not (overlaps > 0).any():
            return None
        unit = (np.arange(len(overlaps)) == overlaps.argmax()).astype(float)
        return self.dual(np.zeros(len(self.rows)), unit, unit)


def within_bounds(program: ConeProgram, x: Array) -> Array:
    own = program.structure.derived(singletons)
    values = own.entries * x[own.columns] + program.b[own.rows]
    if values.min(initial=0) >= 0 and not values[: np.searchsorted(own.rows, program.structure.equalities)].any():
        return x
    bounds = program.derived(VariableBounds)
    return np.clip(x, bounds.lower, bounds.upper)
