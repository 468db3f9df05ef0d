"""Make a solver's answer into a point for the checker, which takes no value from outside its cone."""

from __future__ import annotations

import numpy as np

from ...certify.constants import BACKWARD_ERROR
from ...cone_program import ConeProgram, Point, Structure
from ...convex.cones import Cone, Exponential
from ...linalg.matrices import Array
from .bounds import within_bounds

# The distance to a cone is sought between these powers of two times the largest entry, by so many bisections.
NEAREST = -60
FARTHEST = 8
BISECTIONS = 10


def into_cones(structure: Structure, values: Array, units: Array, *, dual: bool = False) -> Array:
    """Values of all rows, moved into K or its dual. A curved cone's go along its centre, in these units."""
    found = values.copy()
    inequalities = found[structure.equalities : structure.linear]
    np.maximum(inequalities, 0, out=inequalities)
    if not dual:
        found[: structure.equalities] = 0
    for cone, rows in structure.blocks:
        # A constant row's dual enters no equation, so it is free to move.
        if dual and (is_free := np.diff(structure.A.indptr)[rows] == 0).any():
            found[rows] = _raised(cone, found[rows], units[rows], cone.centre * units[rows] * is_free, dual)
        found[rows] = _raised(cone, found[rows], units[rows], cone.centre_in(units[rows], dual), dual)
    return found


def _raised(cone: Cone, values: Array, units: Array, towards: Array, dual: bool) -> Array:
    """Each cone's values, moved in this direction if that gets them inside."""

    def is_outside(v: Array) -> Array:
        v = cone.from_dual(v) if dual else v
        return ~(cone.violations(v, abs(v)) <= BACKWARD_ERROR / 2)

    needs_raising = is_outside(values)
    if not needs_raising.any():
        return values
    direction = towards * np.maximum.reduceat(abs(values) / units, cone.starts)[cone.owners]
    direction *= (needs_raising & ~is_outside(values + 2.0**FARTHEST * direction))[cone.owners]
    low, high = np.full(len(cone.sizes), float(NEAREST)), np.full(len(cone.sizes), float(FARTHEST))
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        is_short = is_outside(values + np.exp2(middle)[cone.owners] * direction)
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return values + np.exp2(high)[cone.owners] * direction


def clipped(program: ConeProgram, x: Array) -> Array:
    """x within its bounds, and within the domains that the cones give single variables, such as that of a logarithm."""
    structure, x, A = program.structure, x.copy(), program.structure.A
    counts = np.diff(A.indptr)
    for cone, own in structure.blocks:
        rows, is_zero = own.start + np.flatnonzero(cone.centre > 0), np.zeros(len(counts), bool)
        if isinstance(cone, Exponential):  # s · exp(r / s) ≤ 0 needs s = 0
            t = own.start + cone.starts + 2
            is_zero[t - 1] = (counts[t] == 0) & (program.b[t] == 0)
        rows = rows[counts[rows] == 1]
        columns, entries = A.indices[A.indptr[rows]], A.data[A.indptr[rows]]
        is_moved = is_zero[rows] | (entries * x[columns] + program.b[rows] < 0)
        x[columns[is_moved]] = (-program.b[rows] / entries + 0.0)[is_moved]
    return within_bounds(program, x)


def checkable(program: ConeProgram, x: Array, z: Array, units: Array | None = None) -> Point:
    """The pair within its bounds and cones. `units` are those of the rows in which the solver worked."""
    structure, x = program.structure, clipped(program, x)
    units = np.ones(len(z)) if units is None else units
    slacks = into_cones(structure, structure.A @ x + program.b, units) if structure.cones else np.zeros(0)
    return Point(x, into_cones(structure, z, 1 / units, dual=True), slacks[structure.linear :])
