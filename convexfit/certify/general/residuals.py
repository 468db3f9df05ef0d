"""How far a primal and a dual point are from feasible: p = Ax + b − s and r = Px + c − Aᵀz."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...cone_program import ConeProgram, Point, Structure
from ...linalg.matrices import EPS, Array, peak
from ..constants import BACKWARD_ERROR, LARGEST_MULTIPLIER
from . import constants, sizes
from .units import Units, units


def is_in_cones(structure: Structure, curved: Array, *, dual: bool = False) -> bool:
    """Whether values for the curved cones' rows lie in them, or in their duals, but for rounding in each entry."""
    for cone, rows in structure.blocks:
        own = curved[rows.start - structure.linear : rows.stop - structure.linear]
        own = cone.from_dual(own) if dual else own
        if not (cone.violations(own, abs(own)) <= BACKWARD_ERROR).all():
            return False
    return True


class Residuals:
    """`size` is that of the objective. Beside each residual are its `terms`, and the `rounding` that they explain."""

    def __init__(self, program: ConeProgram, point: Point, size: float, tol: float) -> None:
        self._program, self._point, self._size, self._tol = program, point, size, tol
        n = len(point.x)
        signed, terms = program.residuals(np.concatenate([point.x, point.z]))
        rounding = program.structure.derived(sizes.roundoff) * terms
        self.r, self.r_terms, self.r_rounding = abs(signed[:n]), terms[:n], rounding[:n]
        self._values, self.p_terms, self.p_rounding = -signed[n:], terms[n:], rounding[n:]
        self.is_finite = terms.sum() < np.inf
        # Whether the rounding of the rows, or that of the gradient, is worth a real share of the objective.
        self._is_coarse = abs(point.z) @ self.p_rounding > tol * size
        self._is_blurred = EPS * (abs(point.x) @ self.r_terms) > constants.BLURRED * size
        if self._is_coarse:
            self._values = program.slacks(point.x)

    @property
    def is_in_cones(self) -> bool:
        structure, (_, z, s) = self._program.structure, self._point
        has_right_signs = z[structure.equalities : structure.linear].min(initial=0) >= 0
        return (
            has_right_signs and is_in_cones(structure, z[structure.linear :], dual=True) and is_in_cones(structure, s)
        )

    def exact_gap(self) -> float | None:
        """The gap, if the optimality conditions of an LP or QP hold but for rounding, and that hides nothing."""
        structure, (x, z, _) = self._program.structure, self._point
        if structure.cones or self._is_coarse or self._is_blurred:
            return None
        errors, first = abs(self._values), structure.equalities
        errors[first:] *= (self._values[first:] < 0) | (z[first:] > 0)
        if not ((errors <= self.p_rounding).all() and (self.r <= self.r_rounding).all()) or self._hides_a_limit(errors):
            return None
        gradient = peak(self._program.c) + peak(structure.P.data) * peak(x)
        return float(abs(z) @ errors) if peak(self.r_terms) <= LARGEST_MULTIPLIER * gradient else None

    @cached_property
    def _natural(self) -> Units:
        return self._program.derived(units)

    @cached_property
    def slack(self) -> Array:
        """s on all the rows."""
        first, linear = self._program.structure.equalities, self._program.structure.linear
        return np.concatenate([np.zeros(first), np.maximum(self._values[first:linear], 0), self._point.s])

    @cached_property
    def p(self) -> Array:
        return abs(self._values - self.slack)

    @cached_property
    def _violations(self) -> Array:
        beyond = np.maximum(self.p - self.p_rounding - self._natural.noise, 0)
        return beyond / sizes.row_sizes(self._program, self._point.s, self._tol)

    @cached_property
    def violation(self) -> float:
        return peak(self._violations)

    @cached_property
    def stationarity(self) -> float:
        return peak(np.maximum(self.r - self.r_rounding, 0) / (self.r_terms + self._natural.gradients))

    @cached_property
    def is_feasible(self) -> bool:
        """A linear row can always be met to rounding, so it gets no share of `tol`.

        The exception is the equalities of a program with curved cones, since redundant ones often come from data that
        were rounded to eight digits. Their room is small beside their terms, their size and the user's unit alike.
        """
        structure, room = self._program.structure, constants.ROUNDED_DATA * self._tol
        is_met = self._violations[: structure.linear] <= constants.POLISHED
        if structure.cones:
            rows = slice(structure.equalities)
            is_met[rows] |= (self._violations[rows] <= room) & (
                self.p[rows] <= room * np.minimum(self.p_terms[rows], 1)
            )
        return bool(is_met.all()) and self.violation <= self._tol and not self._hides_a_limit(self.p)

    @property
    def is_tight(self) -> bool:
        """Whether they are so small that the point needs no witness."""
        most = constants.CONVERGED if self._program.structure.cones else constants.POLISHED
        return max(self.violation, self.stationarity) <= most

    @cached_property
    def reach(self) -> float:
        return sizes.reach(self._program, self._point.z, self.p_terms)

    @property
    def is_of_sound_size(self) -> bool:
        """Huge entries that cancel have rounding errors which could pass for a cost, or hide a violation."""
        natural, x = self._natural, self._point.x
        if peak(self.r_terms * natural.columns) > LARGEST_MULTIPLIER * max(natural.objective, self._size):
            return False
        if peak(x / natural.columns) <= constants.RUN_OFF * self.reach:
            return True
        return (
            not self._is_blurred and sizes.hidden_violation(self._program, x) <= constants.RUN_OFF_VIOLATION * self._tol
        )

    def _hides_a_limit(self, violations: Array) -> bool:
        """Whether a linear row is violated by as much as its limit, which a huge point would pass off as rounding."""
        linear = self._program.structure.linear
        limits = abs(self._program.b[:linear])
        is_broken = violations[:linear] > constants.VISIBLE_LIMIT * limits
        return bool((is_broken & (limits > constants.LEAST_VISIBLE)).any())
