"""What the residuals and the gap of a cone program are relative to.

A natural size follows the user's units, but cannot tell a large scale from an offset. So here it is cut down to what an
offset does not enlarge: the values in a cone, the user's own unit, or the level of rounding.
"""

from __future__ import annotations

import numpy as np

from ...cone_program import ConeProgram, Point, Structure, row_numbers, row_peaks
from ...convex.cones import SecondOrder, Semidefinite
from ...linalg.matrices import EPS, Array, peak
from ..constants import BACKWARD_ERROR, OUTLIER_CAP
from . import constants
from .units import units, without_noise


def roundoff(structure: Structure) -> Array:
    """For each entry of (r, p), the share of its terms that is rounding.

    A row of k terms gets (2 + √k) ε, which is as little as float64 allows, because its terms may hold an offset.
    """
    rows = np.minimum((2 + np.sqrt(np.diff(structure.A.indptr))) * EPS, BACKWARD_ERROR)
    return np.concatenate([np.full(structure.A.shape[1], BACKWARD_ERROR), rows])


def _steps(structure: Structure) -> Array:
    """How much each row changes when one of its variables changes by 1. Infinite for a row with none.

    For a linear row that is the least change. For a cone, which cannot be met as exactly, it is the geometric mean.
    """
    A = structure.derived(without_noise)
    means = np.exp(np.bincount(row_numbers(A), np.log(abs(A.data)), A.shape[0]) / np.diff(A.indptr))
    least = 1 / row_peaks(A, 1 / abs(A.data))
    return np.where((np.arange(len(least)) < structure.linear) | np.isinf(least), least, means)


def row_sizes(program: ConeProgram, s: Array, tol: float) -> Array:
    """What each row's violation is a share of. `s` holds the values in the curved cones."""
    structure, natural = program.structure, program.derived(units)
    steps = structure.derived(_steps) / natural.rows
    shares = np.minimum(constants.USER_UNITS * steps, 1.0)
    least = np.full(len(shares), constants.LEAST_TOLERANCE / constants.POLISHED)
    for cone, rows in structure.blocks:
        values = abs(s[rows.start - structure.linear : rows.stop - structure.linear]) / natural.rows[rows]
        own = np.maximum.reduceat(values, cone.starts) / natural.limit
        # A cone's own values are the surer guide. At its tip it has none.
        at_tip = np.minimum.reduceat(steps[rows], cone.starts)
        shares[rows] = np.minimum(np.maximum(own, at_tip), 1.0)[cone.owners]
        least[rows] = constants.LEAST_TOLERANCE / tol
    return natural.rows * natural.limit * np.maximum(shares, least)


def curved_worth(program: ConeProgram, point: Point) -> float:
    """How much of the objective is at stake in the curved cones. Like the gap, it knows no unit and no offset."""
    return float(abs(point.z[program.structure.linear :]) @ abs(point.s))


def zero_scale(program: ConeProgram, point: Point, tol: float) -> float:
    """What the gap is relative to if the optimum cannot be told from 0.

    That is a share of what is at stake in the cones, or such that the gap is what a rounding of x costs.
    """
    natural = program.derived(units)
    at_stake = constants.ZERO_OPTIMUM * min(curved_worth(program, point), natural.typical_objective)
    steps = constants.LEAST_TOLERANCE * natural.limit * natural.columns
    return max(at_stake, float(abs(program.c) @ steps + abs(program.structure.P.diagonal()) @ steps**2) / tol)


def distances(program: ConeProgram, x: Array, r: Array) -> Array:
    """How far each variable may be from the optimum, for a dual residual r. A square of its own holds it within r/P."""
    natural, P = program.derived(units), program.structure.P
    found, is_held = np.maximum(abs(x), natural.columns * natural.limit), np.diff(P.indptr) == 1
    found[is_held] = np.minimum(found[is_held], r[is_held] / abs(P.diagonal()[is_held]))
    return found


def tiny_scale(program: ConeProgram) -> float:
    """The last resort: a share of the objective's natural size, or of the least that a step of 1 changes it by."""
    costs = np.append(abs(program.c), abs(program.structure.P.diagonal()))
    return constants.TINY_OPTIMUM * costs[costs > 0].min(initial=program.derived(units).typical_objective)


def is_near(program: ConeProgram, x: Array) -> bool:
    return peak(x / program.derived(units).columns) <= constants.FARTHEST_ZERO


def reach(program: ConeProgram, z: Array, terms: Array) -> float:
    """How large a point the limits explain, in natural units. Only those count that bind, or keep x from 0."""
    structure, stakes = program.structure, abs(z) * terms
    is_telling = (stakes * constants.EXPLAINED * len(stakes) > stakes.sum()) | (program.b < 0)
    is_telling[: structure.equalities] = True
    for cone, rows in structure.blocks:
        excludes_zero = cone.violations(program.b[rows], abs(program.b[rows])) > 0
        is_telling[rows] |= excludes_zero[cone.owners]
    return max(peak(program.b[is_telling] / program.derived(units).rows[is_telling]), program.derived(units).limit)


def hidden_violation(program: ConeProgram, x: Array) -> float:
    """The worst violation in natural units with no excuse for rounding, which at a huge x can outweigh every limit."""
    structure, natural, slacks = program.structure, program.derived(units), program.slacks(x)
    values = slacks / natural.rows
    worst = max(peak(values[: structure.equalities]), -values[structure.equalities : structure.linear].min(initial=0))
    for cone, rows in structure.blocks:
        if type(cone) in (SecondOrder, Semidefinite):  # in the others, large entries do not cancel
            shares = cone.violations(slacks[rows], abs(slacks[rows])) + 2 * EPS
            worst = max(worst, np.max(shares * np.maximum.reduceat(abs(values[rows]), cone.starts)))
    return float(worst / natural.limit)


def storage_cost(program: ConeProgram, point: Point, terms: Array, explained: float) -> tuple[float, float]:
    """Storing x costs the objective a rounding of each row's terms: how much is forgiven, and how much is added.

    It is forgiven for terms of the `explained` size. The rounding within the cones, which no residual shows, is added.
    """
    natural, counts = program.derived(units), 1 + np.diff(program.structure.A.indptr)
    usual = np.minimum(terms, constants.EXPLAINED * explained * natural.rows * counts)
    prices = np.minimum(abs(point.z), OUTLIER_CAP * natural.objective / natural.rows)  # huge ones only cancel
    return float(prices @ usual * EPS), curved_worth(program, point) * EPS / 2
