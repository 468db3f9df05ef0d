"""A general convex model as plain data.

    minimise ½ xᵀPx + cᵀx + d   subject to   s = Ax + b in a cone K

K is 0 on the first rows, s ≥ 0 on the next, and then come the curved cones. A dual z lies in the dual cone of K, and
at an optimum Px + c = Aᵀz and zᵀs = 0.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from .convex.cones import Cone
from .linalg import precise
from .linalg.matrices import Array

Derived = TypeVar("Derived")


class Point(NamedTuple):
    """A primal and a dual point. `s` is in K and near Ax + b, on the curved cones' rows only."""

    x: Array
    z: Array
    s: Array = np.zeros(0)


class Caching:
    """Lets other modules keep with an immutable object what they work out from it."""

    def derived(self, work: Callable[[Any], Derived]) -> Derived:
        known = self.__dict__.setdefault("_derived", {})
        if work not in known:
            known[work] = work(self)
        return known[work]

    def __getstate__(self) -> dict[str, Any]:
        """A copy works those out afresh, since a solver's factors cannot be copied."""
        return {name: value for name, value in self.__dict__.items() if name != "_derived"}


@dataclass(frozen=True, eq=False)
class Structure(Caching):
    """All but the vectors, so that programs which differ only in those share it. P and A store no zeros."""

    P: sp.csr_array
    A: sp.csr_array
    equalities: int
    cones: tuple[Cone, ...] = ()
    integers: Array = field(default_factory=lambda: np.zeros(0, int))

    @cached_property
    def linear(self) -> int:
        """The number of rows before the curved cones."""
        return self.A.shape[0] - sum(cone.count for cone in self.cones)

    @cached_property
    def blocks(self) -> list[tuple[Cone, slice]]:
        """Each kind of curved cone, with its rows."""
        ends = self.linear + np.cumsum([cone.count for cone in self.cones], dtype=int)
        return [(cone, slice(end - cone.count, end)) for cone, end in zip(self.cones, ends, strict=True)]

    @cached_property
    def kkt(self) -> sp.csr_array:
        """The symmetric matrix [[P, −Aᵀ], [−A, 0]]."""
        (m, n), P, A = self.A.shape, self.P, self.A
        rows_of_P, rows_of_A = row_numbers(P), row_numbers(A) + n
        rows = np.concatenate([rows_of_P, A.indices, rows_of_A])
        columns = np.concatenate([P.indices, rows_of_A, A.indices])
        return sp.csr_array((np.concatenate([P.data, -A.data, -A.data]), (rows, columns)), (n + m, n + m))

    @cached_property
    def absolute_kkt(self) -> sp.csr_array:
        return abs(self.kkt)


@dataclass(frozen=True, eq=False)
class ConeProgram(Caching):
    structure: Structure
    c: Array
    d: float
    b: Array

    @cached_property
    def constants(self) -> Array:
        return np.concatenate([self.c, -self.b])

    def residuals(self, pair: Array) -> tuple[Array, Array]:
        """At pair = (x, z): the vector (Px + c − Aᵀz, −s), and the sum of the absolute values of each entry's terms."""
        structure, constants = self.structure, self.constants
        return structure.kkt @ pair + constants, structure.absolute_kkt @ abs(pair) + abs(constants)

    def objective(self, x: Array) -> float:
        return float(x @ (self.structure.P @ x / 2 + self.c) + self.d)

    def slacks(self, x: Array) -> Array:
        """Ax + b, in which an offset cancels with no rounding error."""
        return precise.add(precise.product(self.structure.A, x), (self.b, 0.0))[0]

    def centred(self, x: Array) -> ConeProgram:
        """The same program with the step from x as its variable."""
        c, _ = precise.add(precise.product(self.structure.P, x), (self.c, 0.0))
        return ConeProgram(self.structure, c, self.objective(x), self.slacks(x))


def row_numbers(matrix: sp.csr_array) -> Array:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def row_peaks(matrix: sp.csr_array, values: Array | None = None) -> Array:
    """The largest absolute entry of each row, or the largest of `values`, which has one for each stored entry."""
    peaks, is_filled = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    peaks[is_filled] = np.maximum.reduceat(
        abs(matrix.data) if values is None else values, matrix.indptr[:-1][is_filled]
    )
    return peaks
