"""From near the optimum to the optimum itself: the true vertex, exact zeros, and a dual balanced to rounding.

This is the method of multipliers with Newton steps. About a dual ȳ, each row's kink is rounded off over a width ε,

    y(v) = the admissible dual nearest to ȳ + (v − curvature·ȳ) / (curvature + ε),

and Newton's method with an exact line search balances cost + Mᵀy = 0. Then ȳ moves to y. Near the optimum the rows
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
from ..linalg.sparse import Solve
from .base import Clock

MOST_STEPS = 150
# From a neighbouring problem's answer, more steps than this would cost more than a cold start.
MOST_WARM_STEPS = 30


def polish(conditioned: ScaledProgram, point: Point, clock: Clock, is_warm: bool = False) -> Point:
    """The optimum, starting from `point`; unsettled if it is not reached."""
    at = conditioned.program if point.z is conditioned.program.z else conditioned.program.centred(point.z)
    y = at.admissible(np.where(np.isfinite(point.y), point.y, 0))
    search = _Search(conditioned, at, y)
    try:
        converged = search.run(clock, MOST_WARM_STEPS if is_warm else MOST_STEPS)
        search.balance(search.imbalance)
        if at is conditioned.program:  # a second polish: conditioning must not round the dual's balance away
            form = search.form
            search.balance(
                lambda y: (
                    conditioned.scaling.gradient(at.dual_residual(conditioned.dual(form, y)), at.n) / form.dual_scale
                ),
                3,
            )
    except LinAlgError:
        converged = False
    step = conditioned.step(search.form, search.step)
    if not (np.isfinite(step).all() and np.isfinite(search.y).all()):
        return point
    z = at.pinned(at.z + step, search.tight() if converged else None)
    if conditioned.scaling.means is not None:  # on a column far from 0, even pinning shifts the predictions' level
        z[at.n] -= conditioned.scaling.means @ (z - (at.z + step))
    # Seen from a distant centre, the rows' values are blurred by rounding, so the caller must measure them again.
    far, near = (norm(each[: len(at.lengths)] * at.lengths) for each in (conditioned.program.z, z))
    return Point(
        z, conditioned.dual(search.form, search.y), converged and far <= 1e3 * (near + search.form.primal_scale)
    )


class _Search:
    def __init__(self, conditioned: ScaledProgram, at: Program, y: Array) -> None:
        self.form = form = conditioned.for_polish(at, y)
        self.newton, self.M, self.cones = conditioned.newton, conditioned.scaling.M, conditioned.program.cones
        self.lower, self.upper, self.curvature = form.box.arrays
        self.y = self.centre = y / (form.dual_scale * conditioned.scaling.rows)
        self.step = np.zeros(self.M.shape[1])
        # v − curvature·ȳ. Adding up its changes, rather than recomputing it, keeps small values accurate.
        self.excess = form.d - self.curvature * self.centre
        self.lengths = np.sqrt(self.M.row_squares)
        self.amplification = conditioned.scaling.amplification
        self.reach = np.where(self.lengths > 0, np.maximum(self.M.row_squares, 1e-12), 1)
        self.reach /= np.clip(self.upper - self.lower, 1e-100, 1)
        self.cone_reach = [
            or_one(np.maximum.reduceat(self.M.row_squares[each.rows], each.starts)) for each in self.cones
        ]
        self.is_in_cone = conditioned.program.is_in_cone
        self._factored: tuple[Array, Solve] | None = None
        self._set_width(1e-4)

    def _set_width(self, width: float) -> None:
        self.width = width
        self.rounding = width * self.reach
        for cones, reach in zip(self.cones, self.cone_reach, strict=True):
            # A cone's surface is curved, so its ε must follow the sizes of its values and its dual.
            value, price = cones.lengths(self.excess[cones.rows]), cones.lengths(self.centre[cones.rows])
            reach = np.where(price > 0, np.maximum(value, reach * np.minimum(price, 1) ** 0.5) / or_one(price), reach)
            self.rounding[cones.rows] = max(width, 1e-7) * cones.each(reach)
        self.rounding[self.curvature > 1e-2 * self.rounding] = 0
        self.gain = 1 / (self.curvature + self.rounding)

    def _respond(self, excess: Array) -> Array:
        y = np.minimum(np.maximum(self.centre + self.gain * excess, self.lower), self.upper)
        for cones in self.cones:
            y[cones.rows] -= cones.project(y[cones.rows])
        return y

    def _slopes(self) -> tuple[Array, Coupling | None]:
        """The derivative of `_respond`."""
        wanted = self.centre + self.gain * self.excess
        D, parts = self.gain * ((self.lower < wanted) & (wanted < self.upper)), []
        for cones in self.cones:
            diagonal, part = cones.derivative(wanted[cones.rows])
            D[cones.rows] *= 1 - diagonal
            parts.append(replace(part, weights=-part.weights * self.gain[part.places[part.starts]]))
        return D, Coupling.join(parts) if parts else None

    def tight(self) -> Array:
        """The rows held at their kink, or at their cone's tip."""
        wanted = self.centre + self.gain * self.excess
        tight = (self.lower < wanted) & (wanted < self.upper)
        for cones in self.cones:
            tight[cones.rows] = cones.each(cones.lengths(cones.project(wanted[cones.rows])) == 0)
        return tight

    def _solver(self) -> Solve:
        D, coupling = self._slopes()
        if coupling is not None or self._factored is None or not np.array_equal(self._factored[0], D):
            self._factored = D, self.newton.factor(D, 1e-14 if coupling is None else 1e-13, 1e-12, coupling)
        return self._factored[1]

    def imbalance(self, y: Array) -> Array:
        return self.form.cost + self.M.rmatvec(y)

    def _imbalance(self, y: Array) -> tuple[Array, float]:
        """cost + Mᵀy, and how many rounding errors that is."""
        g = self.imbalance(y)
        level = EPS * (norm(y * self.lengths) + peak(self.form.cost) + 1e-15)
        if self.cones:  # projecting on a cone cancels large numbers
            level += EPS * norm((self.gain * self.excess * self.lengths * (y != 0))[self.is_in_cone])
        return g, peak(g / (self.amplification + 7)) / level

    def run(self, clock: Clock, most_steps: int) -> bool:
        """Whether it converged."""
        zero, before, last, stalls = np.zeros(len(self.y)), np.inf, np.inf, 0
        for _ in range(most_steps):
            clock.check()
            self.y = self._respond(self.excess)
            g, errors = self._imbalance(self.y)
            if errors > 1 and not last / 2 < errors < 1e3:
                stalled, last = errors > last / 2, errors
                dz, dy = self._solver()(g, zero)
                dv = self.M.matvec(dz)
                if self.newton.is_pivoted and not self.cones:  # then dy is the more accurate of the two
                    dv = np.where(dy != 0, dy / self.gain, dv)
                length = self._line_search(float(g @ dz), dv, stalled)
                if length > 0:
                    self.step += length * dz
                    self.excess += length * dv
                    continue
            change = self.y - self.centre
            off = peak(self.rounding * change)  # how far rows still are from their kinks
            self.excess -= self.curvature * change
            self.centre, last = self.y, np.inf
            noise = 1e3 if self.cones else 1  # projecting on a cone costs digits
            if (
                off <= min(1e-17, self.form.rounding_error) * noise
                or before / 2 < off <= (100 if self.width < 1e-7 else 2) * noise * self.form.rounding_error
            ):
                return True
            # Narrow the width while progress is slow, and give up when even the narrowest makes none.
            finest = 1e-9 if self.cones else 1e-26 if self.newton.is_pivoted else 1e-12
            stalls = stalls + 1 if off > 0.8 * before and self.width < 2 * finest and not self.cones else 0
            if stalls == 8:
                break
            if off > 1e-3 * before or self.cones:
                self._set_width(max(self.width / 100, finest) if off > 1e-3 * before else self.width)
            before = off
        self.y = self._respond(self.excess)
        return False

    def balance(self, imbalance: Callable[[Array], Array], rounds: int = 2) -> None:
        """Remove the last of the imbalance, by steps too small to change the active set."""
        for _ in range(rounds):
            for cones in self.cones:
                self.y[cones.rows] -= cones.project(self.y[cones.rows])
            dz, dy = self._solver()(imbalance(self.y), np.zeros(len(self.y)))
            if not peak(dy) <= 1e-6 * peak(self.y):
                return
            self.y = self.y + dy
            if peak(self.M.matvec(dz)) < 1e-8:  # a long step only wanders along a direction that is flat
                self.step += dz
            if peak(dy) <= 1e-13 * peak(self.y) and rounds == 2:
                return

    def _line_search(self, slope: float, dv: Array, stretch: bool) -> float:
        """The step length at which the objective stops falling, or 0 if there is none; at most 1 unless `stretch`."""

        def slope_at(length: float) -> float:
            return slope + float((self._respond(self.excess + length * dv) - self.y) @ dv)

        if not slope < 0:
            return 0.0
        low, falling, high, rising = 0.0, slope, 1.0, slope_at(1.0)
        if rising <= -1e-4 * slope and not (stretch and rising < slope / 2):
            return 1.0
        while rising < 0:
            if high > 1e12:
                return 0.0
            low, falling, high = high, rising, 8 * high
            rising = slope_at(high)
        side = 0
        for turn in range(100):
            # The slope is close to a staircase, on which bisection is the surer method.
            middle = (low * rising - high * falling) / (rising - falling)
            if turn % 2 and high - low > 1e-9 * high:
                middle = np.sqrt(low * high) if low else high / 64
            now = slope_at(middle)
            if abs(now) <= -(0.05 if self.cones else 1e-4) * slope or high - low <= 1e-14 * high:
                return middle
            if now < 0:
                low, falling, rising, side = middle, now, rising / (2 if side < 0 else 1), -1
            else:
                high, rising, falling, side = middle, now, falling / (2 if side > 0 else 1), 1
        return high
