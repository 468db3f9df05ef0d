"""From near the optimum to the optimum itself: the true vertex, exact zeros, and a dual residual at rounding level.

This is the augmented Lagrangian method with semismooth Newton steps. For multipliers ȳ, each row's kink is smoothed
over a width ε, the reciprocal of its penalty parameter. The smoothed row has the derivative

    y(v) = the projection of ȳ + (v − curvature·ȳ) / (curvature + ε) on the row's dual domain,

and Newton's method with an exact line search solves cost + Mᵀy = 0. Then ȳ moves to y. Near the optimum the rows
whose y is inside its limits are the active set, and each Newton step solves that set's linear system. Unlike one
solve on a guessed active set, this corrects a wrong guess, and it does not mind ties or dependent rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError

from ..conic.conditioning import ScaledProgram
from ..conic.program import Point, Program
from ..linalg.coupling import Coupling
from ..linalg.matrices import EPS, Array, norm, or_one, peak
from ..linalg.newton import Newton
from ..linalg.sparse import Solve
from . import line_search
from .base import Clock

# All values are empirical, and for the scaled program, whose row values and duals are near 1.
MOST_STEPS = 150  # Newton steps and multiplier updates together
MOST_WARM_STEPS = 30  # from a neighbouring problem's answer, more would cost more than a cold start
MOST_QUICK_CONE_STEPS = 30  # after so many, the quick factorisation's damping may be what holds them back
DISTANT_CENTRE = 1e3  # a centre this many times the answer's size costs the rows' values three digits

# Less smoothing makes the multipliers converge faster, and the Newton system worse conditioned.
FIRST_SMOOTHING = 1e-4
SMOOTHING_DIVISOR = 100  # applied after each multiplier update that is not fast
FAST_RATE = 1e-3  # a fast update leaves at most this share of the primal residual
LEAST_SMOOTHING = 1e-12
LEAST_PIVOTED_SMOOTHING = 1e-26  # a pivoted factorisation does not form MᵀDM, so it bears far larger weights
LEAST_CONE_SMOOTHING = 1e-7  # for the rows in cones, whose projection loses digits as 1/ε
LEAST_SMOOTHING_BESIDE_CONES = 1e-9  # for the other rows of a program with cones
ENOUGH_CURVATURE = 1e-2  # a row whose curvature is this share of its ε is not smoothed
LEAST_SQUARED_LENGTH = 1e-12  # keeps ε from vanishing on a very short row
LEAST_DUAL_RANGE = 1e-100  # keeps ε finite on a row whose dual is fixed

# Regularisation of the Newton matrix, which is singular if the active rows do not fix the point. More slows Newton.
DAMPING = 1e-14  # times its diagonal
COUPLED_DAMPING = 1e-13  # the cones' terms have both signs, so more cancels
DAMPING_FLOOR = 1e-12  # added to its diagonal
CONE_LINE_TOLERANCE = 0.05  # cones have no exact active set to land on, and each trial costs a projection

# Newton's method ends when the dual residual is within its rounding error, or stagnates near it.
PRODUCT_ROUNDINGS = 7  # allowed for computing Mᵀy, besides the error that scaling left in M
LEAST_DUAL_SIZE = 1e-15  # keeps the rounding-error estimate positive when y and the cost are 0
STAGNANT_DUAL_RESIDUAL = 1e3  # in rounding errors: below this, a step that fails to halve it is the last

# The multiplier updates end when the primal residual is negligible, or stagnates near the rows' rounding error.
PRIMAL_TOLERANCE = 1e-17  # below the last digit of a value near 1
CONE_ERROR_GROWTH = 1e3  # projecting on a cone costs about three digits
STAGNANT_PRIMAL_RESIDUAL = 2  # in rounding errors, while less smoothing may still help
SMALL_SMOOTHING = 1e-7  # below this it hardly will, and the next limit applies
STAGNANT_AT_SMALL_SMOOTHING = 100
STALL_RATE = 0.8  # an update at the least smoothing that leaves this share of the residual has stalled
MOST_STALLS = 8  # in a row

# Iterative refinement of the dual, on the final active set.
SCALED_REFINEMENTS = 2
UNSCALED_REFINEMENTS = 3
LARGEST_CORRECTION = 1e-6  # as a share of y; a larger one may change the active set
NEGLIGIBLE_CORRECTION = 1e-13  # as a share of y; the next would be lost in rounding
LARGEST_PRIMAL_CORRECTION = 1e-8  # a longer step only wanders along a direction that is flat


def polish(scaled: ScaledProgram, point: Point, clock: Clock, is_warm: bool = False) -> Point:
    """The optimum, starting from `point`; not `converged` if it is not reached."""
    program = scaled.program
    at = program if point.z is program.z else program.centred(point.z)
    y = at.project_dual(np.where(np.isfinite(point.y), point.y, 0))
    method = _AugmentedLagrangian(scaled, at, y)
    form = method.form

    def unscaled_residual(y: Array) -> Array:
        """The dual residual from the program's own matrix, free of the rounding errors that scaling put in M."""
        residual = at.dual_residual(scaled.dual(form, y))
        return scaled.scaling.gradient(residual, at.n) / form.dual_scale

    try:
        converged = method.run(clock, MOST_WARM_STEPS if is_warm else MOST_STEPS)
        method.refine_dual(method.dual_residual, SCALED_REFINEMENTS, may_stop_early=True)
        if at is program:  # a second polish, from the centre, where the last digits count
            method.refine_dual(unscaled_residual, UNSCALED_REFINEMENTS, may_stop_early=False)
    except LinAlgError:
        converged = False
    step = scaled.step(form, method.step)
    if not (np.isfinite(step).all() and np.isfinite(method.y).all()):
        return point
    z = at.pinned(at.z + step, method.active_rows() if converged else None)
    if scaled.scaling.means is not None:  # on a column far from 0, even pinning shifts the predictions' level
        z[at.n] -= scaled.scaling.means @ (z - (at.z + step))
    # The rows' values carry the rounding error of the centre. If that is distant, the caller must measure them again.
    is_centre_near = _size(at, program.z) <= DISTANT_CENTRE * (_size(at, z) + form.primal_scale)
    return Point(z, scaled.dual(form, method.y), converged and is_centre_near)


def _size(program: Program, z: Array) -> float:
    """The length of z, with each coefficient weighed by its column's length."""
    return norm(z[: len(program.lengths)] * program.lengths)


class _AugmentedLagrangian:
    """The iterate, in the scaled program's units: the `step` from the centre, its dual y, and the multipliers ȳ."""

    def __init__(self, scaled: ScaledProgram, at: Program, y: Array) -> None:
        self.form = scaled.for_polish(at, y)
        self.lower, self.upper, self.curvature = self.form.box.arrays
        self.newton = scaled.newton
        self.M = scaled.scaling.M
        self.cones = scaled.program.cones
        self.is_in_cone = scaled.program.is_in_cone
        self.row_lengths = np.sqrt(self.M.row_squares)
        self.column_roundings = scaled.scaling.amplification + PRODUCT_ROUNDINGS
        self.zeros = np.zeros(len(y))

        self.step = np.zeros(self.M.shape[1])
        self.y = self.multipliers = y / (self.form.dual_scale * scaled.scaling.rows)
        # v − curvature·ȳ. Adding up its changes, rather than recomputing it, keeps small values accurate.
        self.shifted = self.form.d - self.curvature * self.multipliers
        self._factored: tuple[Array, Solve] | None = None

        # With ε in proportion to its squared length, each row adds as much to MᵀDM. A narrow dual range needs more ε.
        squares = self.M.row_squares
        self.row_scales = np.where(self.row_lengths > 0, np.maximum(squares, LEAST_SQUARED_LENGTH), 1)
        self.row_scales /= np.minimum(np.maximum(self.upper - self.lower, LEAST_DUAL_RANGE), 1)
        self.cone_scales = [or_one(np.maximum.reduceat(squares[cones.rows], cones.starts)) for cones in self.cones]
        self.least_smoothing = LEAST_PIVOTED_SMOOTHING if self.newton.is_pivoted else LEAST_SMOOTHING
        if self.cones:
            self.least_smoothing = LEAST_SMOOTHING_BESIDE_CONES
        self._set_smoothing(FIRST_SMOOTHING)

    def run(self, clock: Clock, most_steps: int) -> bool:
        """Take Newton steps while they help, then update the multipliers, and repeat. Whether that converged."""
        previous_dual = previous_primal = np.inf
        stalls = 0
        for steps in range(most_steps):
            clock.check()
            if steps == MOST_QUICK_CONE_STEPS and self.cones:
                self.newton = Newton(self.M, careful=True)
            self.y = self._dual_at(self.shifted)
            gradient = self.dual_residual(self.y)
            dual_residual = self._in_rounding_errors(gradient)
            is_slow = dual_residual > previous_dual / 2
            stagnated = is_slow and dual_residual < STAGNANT_DUAL_RESIDUAL
            if dual_residual > 1 and not stagnated and self._newton_step(gradient, may_extend=is_slow):
                previous_dual = dual_residual
                continue
            primal_residual = self._update_multipliers()
            if self._has_converged(primal_residual, previous_primal):
                return True
            stalls = stalls + 1 if self._has_stalled(primal_residual, previous_primal) else 0
            if stalls == MOST_STALLS:
                break
            if primal_residual > FAST_RATE * previous_primal:
                self._set_smoothing(max(self.smoothing / SMOOTHING_DIVISOR, self.least_smoothing))
            elif self.cones:  # their ε depends on the multipliers
                self._set_smoothing(self.smoothing)
            previous_primal = primal_residual
            previous_dual = np.inf
        self.y = self._dual_at(self.shifted)
        return False

    def refine_dual(self, residual_of: Callable[[Array], Array], rounds: int, may_stop_early: bool) -> None:
        """Remove the last of the dual residual, by steps too small to change the active set."""
        for _ in range(rounds):
            for cones in self.cones:
                self.y[cones.rows] -= cones.project(self.y[cones.rows])
            dz, dy = self._factor()(residual_of(self.y), self.zeros)
            correction = peak(dy)
            if not correction <= LARGEST_CORRECTION * peak(self.y):
                return
            self.y = self.y + dy
            if peak(self.M.matvec(dz)) < LARGEST_PRIMAL_CORRECTION:
                self.step += dz
            if may_stop_early and correction <= NEGLIGIBLE_CORRECTION * peak(self.y):
                return

    def dual_residual(self, y: Array) -> Array:
        """cost + Mᵀy, which is also the gradient of the augmented Lagrangian."""
        return self.form.cost + self.M.rmatvec(y)

    def active_rows(self) -> Array:
        """The rows held at their kink, or at their cone's tip."""
        unprojected = self.multipliers + self.weights * self.shifted
        is_active = (self.lower < unprojected) & (unprojected < self.upper)
        for cones in self.cones:
            is_active[cones.rows] = cones.repeat(cones.lengths(cones.project(unprojected[cones.rows])) == 0)
        return is_active

    def _set_smoothing(self, smoothing: float) -> None:
        """Set each row's ε, and its weight 1 / (curvature + ε)."""
        self.smoothing = smoothing
        self.epsilon = smoothing * self.row_scales
        for cones, scales in zip(self.cones, self.cone_scales, strict=True):
            # A cone's surface is curved, so its ε must follow the ratio of its values to its dual.
            values = cones.lengths(self.shifted[cones.rows])
            duals = cones.lengths(self.multipliers[cones.rows])
            least_values = scales * np.minimum(duals, 1) ** 0.5
            ratios = np.where(duals > 0, np.maximum(values, least_values) / or_one(duals), scales)
            self.epsilon[cones.rows] = max(smoothing, LEAST_CONE_SMOOTHING) * cones.repeat(ratios)
        self.epsilon[self.curvature > ENOUGH_CURVATURE * self.epsilon] = 0
        self.weights = 1 / (self.curvature + self.epsilon)

    def _dual_at(self, shifted: Array) -> Array:
        """y(v), given v − curvature·ȳ."""
        y = np.minimum(np.maximum(self.multipliers + self.weights * shifted, self.lower), self.upper)
        for cones in self.cones:
            y[cones.rows] -= cones.project(y[cones.rows])
        return y

    def _jacobian(self) -> tuple[Array, Coupling | None]:
        """The derivative of y(v), as a diagonal and a coupling. On cones it is weight · (I − the projection's)."""
        unprojected = self.multipliers + self.weights * self.shifted
        D = np.where((self.lower < unprojected) & (unprojected < self.upper), self.weights, 0.0)
        parts = []
        for cones in self.cones:
            diagonal, part = cones.derivative(unprojected[cones.rows])
            D[cones.rows] *= 1 - diagonal
            parts.append(replace(part, weights=-part.weights * self.weights[part.indices[part.starts]]))
        return D, Coupling.join(parts) if parts else None

    def _factor(self) -> Solve:
        """The solver of the Newton system. The factorisation is kept while the active set stays the same."""
        D, coupling = self._jacobian()
        if coupling is not None:  # it changes with every step
            return self.newton.factor(D, COUPLED_DAMPING, DAMPING_FLOOR, coupling)
        if self._factored is None or not np.array_equal(self._factored[0], D):
            self._factored = D, self.newton.factor(D, DAMPING, DAMPING_FLOOR, None)
        return self._factored[1]

    def _in_rounding_errors(self, gradient: Array) -> float:
        """The dual residual's largest entry, as a multiple of its estimated rounding error."""
        terms = np.maximum(abs(self.y), abs(self.multipliers))  # y is ȳ plus a change, which cancels it in an exact fit
        error = EPS * (norm(terms * self.row_lengths) + peak(self.form.cost) + LEAST_DUAL_SIZE)
        if self.cones:  # projecting on a cone cancels large numbers
            cancelled = np.where(self.y != 0, self.weights * self.shifted * self.row_lengths, 0.0)
            error += EPS * norm(cancelled[self.is_in_cone])
        return peak(gradient / self.column_roundings) / error

    def _newton_step(self, gradient: Array, may_extend: bool) -> bool:
        """Move along the Newton direction. False if the line search finds no step."""
        dz, dy = self._factor()(gradient, self.zeros)
        dv = self.M.matvec(dz)
        if self.newton.is_pivoted and not self.cones:  # then dy = weight·dv is the more accurate of the two
            dv = np.where(dy != 0, dy / self.weights, dv)
        initial_slope = float(gradient @ dz)

        def slope_at(length: float) -> float:
            return initial_slope + float((self._dual_at(self.shifted + length * dv) - self.y) @ dv)

        tolerance = CONE_LINE_TOLERANCE if self.cones else line_search.FLAT
        length = line_search.step_length(slope_at, initial_slope, tolerance, may_extend)
        if not length > 0:
            return False
        self.step += length * dz
        self.shifted += length * dv
        return True

    def _update_multipliers(self) -> float:
        """Move ȳ to y. Returns the primal residual ε·(y − ȳ), which is how far active rows are from their kinks."""
        change = self.y - self.multipliers
        self.shifted -= self.curvature * change
        self.multipliers = self.y
        return peak(self.epsilon * change)

    def _has_converged(self, residual: float, previous: float) -> bool:
        growth = CONE_ERROR_GROWTH if self.cones else 1
        if residual <= min(PRIMAL_TOLERANCE, self.form.rounding_error) * growth:
            return True
        allowed = STAGNANT_AT_SMALL_SMOOTHING if self.smoothing < SMALL_SMOOTHING else STAGNANT_PRIMAL_RESIDUAL
        return previous / 2 < residual <= allowed * growth * self.form.rounding_error

    def _has_stalled(self, residual: float, previous: float) -> bool:
        is_least_smoothing = self.smoothing < 2 * self.least_smoothing  # repeated division may just miss it
        return is_least_smoothing and residual > STALL_RATE * previous and not self.cones
