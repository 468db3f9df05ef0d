"""The natural size of each row and variable of a cone program, which follows any change of the user's units.

A residual is set against its own terms where it can be. These sizes stand in where the terms vanish, as in x ≥ 0 at
x = 0. They come from the data alone, so no answer can enlarge them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...cone_program import ConeProgram, Structure, row_numbers, row_peaks
from ...convex.cones import Exponential, SecondOrder, Semidefinite
from ...linalg import curtis_reid
from ...linalg.matrices import Array, or_one, peak
from ..constants import OUTLIER_CAP
from .constants import IDLE_LIMIT, NOISE, NOISY_ENTRY


class Units(NamedTuple):
    """In these units the entries of A, b, c and P are as near to 1 as they can be.

    `limit` and `cost`, at most 1, are what a typical entry of b and of c counts as in them: huge ones buy no slack.
    `noise` is |b| where b is only the rounding error of a 0, as 0.1 + 0.2 − 0.3 is. `is_idle` marks the
    constraints whose limits are too far off to count.
    """

    rows: Array
    columns: Array
    objective: float
    limit: float
    cost: float
    noise: Array
    is_idle: Array

    def plain_rows(self, structure: Structure) -> Array:
        """The rows' sizes, with one for each exponential cone, so that dividing by them keeps the cones."""
        return np.exp2(ties(structure) @ np.log2(self.rows))

    @property
    def gradients(self) -> Array:
        """The size of each entry of the objective's gradient."""
        return self.objective * self.cost / self.columns

    @property
    def typical_objective(self) -> float:
        return self.objective * self.limit * self.cost


def units(program: ConeProgram) -> Units:
    structure = program.structure
    is_noise = _is_faint(abs(program.b) / or_one(row_peaks(structure.A)))
    is_noise[structure.linear :] = False
    found = _units(program, is_noise, np.zeros(len(is_noise), bool))
    if is_noise.any():
        # A limit is no noise if the units make it small, or if no other limit tells what they are.
        is_real = is_noise & ((abs(program.b) > NOISE * found.rows) | ~_is_linked(structure, program.b * ~is_noise))
        if is_real.any():
            found = _units(program, is_noise := is_noise & ~is_real, found.is_idle)
    # Far limits pull the units towards themselves, so leaving some out may show up others.
    may_idle = _admits_zero(program)
    while True:
        limits = _limits(program, found.rows, is_noise)
        is_idle = may_idle & (limits > IDLE_LIMIT * _least(limits))
        if not (is_idle & ~found.is_idle).any():
            return found
        found = _units(program, is_noise, is_idle | found.is_idle)


def ties(structure: Structure, extra: int = 0, *, shifted: bool = False) -> sp.csr_array:
    """From the logarithms of the leading rows' factors to those of all rows, and of `extra` free rows after them.

    If `shifted`, the last row of an exponential cone is free too, which takes more than factors to keep the cone.
    """
    m = structure.A.shape[0] + extra
    free = np.r_[: structure.linear, m - extra : m]
    parts = [(np.ones(len(free)), free, free)]
    for cone, rows in structure.blocks:
        shares, entries, leaders = cone.ties
        if shifted and isinstance(cone, Exponential):
            leaders = np.where(entries % 3 == 2, entries, leaders)
        parts.append((shares, entries + rows.start, leaders + rows.start))
    shares, entries, leaders = map(np.concatenate, zip(*parts, strict=True))
    return sp.csr_array((shares, (entries, leaders)), (m, m))


def _admits_zero(program: ConeProgram) -> Array:
    """The rows of the inequalities, norm limits and matrix limits that x = 0 meets."""
    structure, found = program.structure, program.b > 0
    found[: structure.equalities] = found[structure.linear :] = False
    for cone, rows in structure.blocks:
        if type(cone) in (SecondOrder, Semidefinite):
            found[rows] = (cone.violations(program.b[rows], abs(program.b[rows])) <= 0)[cone.owners]
    return found


def _is_faint(sizes: Array) -> Array:
    return (sizes > 0) & (sizes <= NOISE * min(peak(sizes), 1))


def _is_linked(structure: Structure, b: Array) -> Array:
    """Which rows are joined, through shared variables, to one that has a limit. An empty row is joined to all."""
    from scipy.sparse.csgraph import connected_components

    _, labels = connected_components(structure.kkt, directed=False)
    labels = labels[structure.A.shape[1] :]
    return np.isin(labels, labels[b != 0]) | (np.diff(structure.A.indptr) == 0)


def _units(program: ConeProgram, is_noise: Array, is_idle: Array) -> Units:
    structure, b, c = program.structure, np.where(is_noise | is_idle, 0, program.b), program.c
    (m, n), roots = structure.A.shape, np.sqrt(abs(structure.P.diagonal()))
    is_fixed = np.zeros(n + 1, bool)
    is_fixed[structure.integers] = is_fixed[n] = True
    row_logs, column_logs = curtis_reid.exponents(
        _bordered(structure.derived(without_noise), b, c, roots), is_fixed, ties(structure, 2, shifted=True)
    )
    if c.any() and roots.any() and not b.any() and not len(structure.integers):
        shift = row_logs[m] - 2 * row_logs[m + 1]  # with no b to fix the unit of x, let c and P balance
        row_logs, column_logs = row_logs + shift, column_logs - shift
    sizes = [-row_logs[m]] * bool(c.any()) + [-2 * row_logs[m + 1]] * bool(roots.any())
    rows, columns, objective = np.exp2(-row_logs[:m]), np.exp2(column_logs[:n]), float(np.exp2(max(sizes, default=0)))
    costs = np.maximum(abs(c) * columns, (roots * columns) ** 2) / objective
    limit, cost = (min(OUTLIER_CAP * _least(own), 1.0) for own in (_limits(program, rows, is_noise), costs))
    return Units(rows, columns, objective, limit, cost, abs(program.b) * is_noise, is_idle)


def _limits(program: ConeProgram, rows: Array, is_noise: Array) -> Array:
    """The size of each row's limit in these units. A curved cone's rows all have their largest."""
    limits = abs(program.b) * ~is_noise / rows
    for cone, own in program.structure.blocks:
        limits[own] = np.maximum.reduceat(limits[own], cone.starts)[cone.owners]
    return limits


def without_noise(structure: Structure) -> sp.csr_array:
    A, sizes = structure.A, abs(structure.A.data)
    if sizes.min(initial=np.inf) > NOISY_ENTRY * peak(sizes):
        return A
    neighbours = np.minimum(row_peaks(A)[row_numbers(A)], row_peaks(A.T.tocsr())[A.indices])
    found = sp.csr_array((A.data * (sizes > NOISY_ENTRY * neighbours), A.indices, A.indptr), A.shape, copy=True)
    found.eliminate_zeros()
    return found


def _bordered(A: sp.csr_array, b: Array, c: Array, roots: Array) -> sp.csr_array:
    """[[A, b], [cᵀ, 0], [rootsᵀ, 0]]."""
    (m, n), [limited], [priced], [curved] = A.shape, b.nonzero(), c.nonzero(), roots.nonzero()
    values = np.concatenate([A.data, b[limited], c[priced], roots[curved]])
    rows = np.concatenate([row_numbers(A), limited, np.full(len(priced), m), np.full(len(curved), m + 1)])
    columns = np.concatenate([A.indices, np.full(len(limited), n), priced, curved])
    return sp.csr_array((values, (rows, columns)), (m + 2, n + 1))


def _least(sizes: Array) -> float:
    return float(sizes[sizes > 0].min(initial=1.0))
