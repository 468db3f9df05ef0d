"""A primal-dual interior-point method for every built-in term and constraint.

With slacks s = (y − lower, upper − y) and their multipliers w, the optimum satisfies

    cost + Mᵀy = 0,      d + Mz − curvature·y = w₁ − w₀,      s·w = 0.

Mehrotra's predictor and corrector follow s·w = μ towards 0. Eliminating s and w leaves a weighted least-squares step
with 1/D = curvature + Σ w/s. On the pinball loss this is the Frisch-Newton method.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from ..conic.conditioning import ScaledProgram, ScaledRows
from ..conic.program import Point, Program
from ..conic.rotated import Rotated
from ..conic.scaling import Conditioning
from ..convex.cones import Exponential, Semidefinite
from ..linalg.matrices import Array, peak
from ..linalg.sparse import Solve
from ..regression import Regression
from .base import Clock, Failure
from .nesterov_todd import ConeIterate, ConeStep

SIGNS = np.array([[1.0], [-1.0]])  # how each slack moves with y
NO_CONE_STEP = ConeStep(np.zeros(0), np.zeros(0))

# All values are empirical, and for the scaled program, whose row values and duals are near 1.
TOLERANCE = 1e-9  # for μ and the residuals: enough to show polish the active set
ROUGH_TOLERANCE = 1e-2  # when a few digits will do
RELATIVE_GAP = 10  # times the tolerance: the gap allowed as a share of the objective
NEGLIGIBLE_MU = 1e-5  # times the tolerance: a μ that is enough even if the objective is 0
MOST_STEPS = 100
SHORTEST_STEP = 1e-8  # primal and dual step lengths that add up to less are no progress
DIVERGED = 1e14  # beside an iterate this large, the data are lost in rounding
DIVERGENCE_INTERVAL = 10  # steps between tests for that, to save their cost

# The start lies far out on the central path: multipliers shrink in a few steps, but grow only in many.
CONSTRAINED_START = 300.0  # the factor on μ if there are constraints, whose multipliers may be large
CONSTRAINED_CONE_START = 10.0  # for the first attempt with the cones of norms, on which μ falls more slowly
START_GAP_SHARE = 0.3  # μ as a share of the mean loss of a row, if the loss is piecewise linear
START_MULTIPLIER = 0.5  # how far inside its bound the multiplier of a one-sided row starts
# A warm start is a neighbour's answer, moved this share of the way to the cold start (Skajaa, Andersen and Ye).
COLD_SHARE = 0.1  # without cones it comes after polish has failed, so the neighbour is far
CONE_COLD_SHARE = 0.01

# Regularisation of the Newton system. More is safer to factorise, and gives a less exact direction.
DUAL_REGULARISATION = 1e-14  # added to 1/D
PIVOTED_DUAL_REGULARISATION = 1e-28  # a pivoted factorisation does not form MᵀDM, so it bears far larger weights
EQUALITY_REGULARISATION = 1e-10  # added to 1/D for an equality, which has no barrier term
EQUALITY_CURVATURE = 1e-8  # a row with a free dual and less curvature counts as an equality
DAMPING = 1e-14  # times the diagonal of MᵀDM
DAMPING_FLOOR = 1e-11  # added to that diagonal

# The fraction of the way to the boundary that a step goes. More gains more per step, and loses centrality.
STEP_FRACTION = 0.9995
CONE_STEP_FRACTION = 0.99
CENTRING_EXPONENT = 3  # Mehrotra's: the corrector aims at μ·(the predictor's μ / μ)³

# Gondzio's centrality correctors. Each costs a solve, and may save a factorisation.
MOST_CORRECTORS = 3
LONG_STEP = 0.5  # a step this long needs none
TRIAL_GROWTH, TRIAL_INCREMENT = 2, 0.1  # a corrector tries for the step length growth·length + increment
CENTRALITY_RANGE = 10  # products s·w within this factor of μ are left alone
LEAST_GAIN = 1.02  # a corrector is kept if it lengthens the step by this factor


class InteriorPoint:
    name = "interior point"
    is_direct = False

    def supports(self, problem: Regression) -> bool:
        return not any(isinstance(cone, Exponential | Semidefinite) for cone in problem.cones)

    def solve(self, scaled: ScaledProgram, clock: Clock) -> Point:
        at, form = scaled.for_cold_start()
        iterate = _Iterate(scaled, form)
        if scaled.near is not None:
            step, share = scaled.near.z - at.z, CONE_COLD_SHARE if at.cones else COLD_SHARE
            rows, y = scaled.scaling.rows, at.project_dual(scaled.near.y)
            v = form.d + at.matvec(step) * rows / form.primal_scale
            iterate.move_towards(v, y / (rows * form.dual_scale), share)
            at = at.centred(at.z + (1 - share) * step)
        tolerance = ROUGH_TOLERANCE if scaled.rough else TOLERANCE
        for steps in range(1, MOST_STEPS + 1):
            clock.check()
            if iterate.has_converged(tolerance) or not iterate.advance():
                break
            if steps % DIVERGENCE_INTERVAL == 0 and iterate.has_diverged():
                raise Failure("its iterates diverged")
        return scaled.point(at, form, iterate.z, iterate.y)


class _System(NamedTuple):
    """What the Newton directions from one iterate have in common."""

    solve: Solve
    dual_residual: Array
    ratio: Array  # w / s
    padded_w: Array  # with 1 for a bound that does not exist


class _Direction(NamedTuple):
    dz: Array
    dy: Array
    ds: Array
    dw: Array
    cone_step: ConeStep  # empty without cones
    primal_length: float  # the step length for z and w
    dual_length: float  # the step length for y and s


class _Iterate:
    """z, the rows' values v, y, s and w. An infinite bound on y has s = 1 and w = 0 throughout."""

    def __init__(self, scaled: ScaledProgram, form: ScaledRows) -> None:
        program = scaled.program
        self.newton = scaled.newton
        self.M = scaled.scaling.M
        self.cost = form.cost
        self.d = form.d
        self.curvature = np.asarray(form.box.curvature)
        self.cones = ConeIterate(program.cones, form.d) if program.cones else None
        self.is_linear = self.cones is None and not self.curvature.any()

        self.bounds = bounds = np.array([form.box.lower, form.box.upper])
        is_finite = np.isfinite(bounds)
        self.finite = is_finite.astype(float)  # 1 for each bound that exists
        self.infinite = 1 - self.finite
        self.signs = SIGNS * self.finite
        is_free = ~is_finite.any(axis=0) & ~program.is_in_cone
        is_equality = is_free & (self.curvature < EQUALITY_CURVATURE)
        self.regularised_curvature = self.curvature + EQUALITY_REGULARISATION * is_equality
        cone_count = self.cones.count if self.cones else 0
        self.degree = max(is_finite.sum() + cone_count, 1)  # the number of complementary pairs
        self._start(program, bounds, is_finite, _expected_dual_size(scaled, self.cost))

    def _start(self, program: Program, bounds: Array, is_finite: Array, dual_size: float) -> None:
        """Start at z = 0, with s·w = μ for every bound."""
        lower, upper = bounds
        is_boxed = is_finite.all(axis=0)
        half_width = (upper - lower) / 2
        row_costs = np.where(is_boxed, self.d * half_width, 0)
        losses = abs(row_costs[program.loss])
        is_piecewise_linear = losses.any() and self.curvature[-1] == 0
        mu = dual_size * (START_GAP_SHARE * float(losses.sum()) / len(losses) if is_piecewise_linear else 1.0)

        tilt = row_costs / (mu + np.where(is_boxed, self.curvature * half_width**2 / 2, 0))
        one_sided = mu / (np.maximum(-SIGNS * self.d, 0) + START_MULTIPLIER)
        self.s = np.where(is_boxed, half_width * _central_slacks(tilt), np.where(is_finite, one_sided, 1))
        self.w = mu / self.s * self.finite
        self.y = np.where(is_finite[0], lower + self.s[0], np.where(is_finite[1], upper - self.s[1], 0))
        if self.cones:
            self.cones.s *= dual_size
            self.y[self.cones.rows] = -self.cones.s
        self.z = np.zeros(self.M.shape[1])
        self.v = self.d.copy()
        self.infeasibility = 1.0  # the share of the starting residuals that is left
        self.mu = self._mean_gap()

    def move_towards(self, v: Array, y: Array, cold_share: float) -> None:
        """From the start, go all but `cold_share` of the way to these values and duals. That point becomes z = 0."""

        def mixed(cold: Array, warm: Array) -> Array:
            return cold_share * cold + (1 - cold_share) * warm

        y = np.clip(y, *self.bounds)
        self.s = mixed(self.s, np.where(self.finite, SIGNS * (y - self.bounds), 1))
        self.w = mixed(self.w, np.maximum(-self.signs * (v - self.curvature * y), 0))
        self.y = mixed(self.y, y)
        self.v = mixed(self.v, v)
        if cones := self.cones:
            cones.w = mixed(cones.w, cones.cones.project(v[cones.rows]))
            cones.s = -self.y[cones.rows]
        self.infeasibility, self.mu = cold_share, self._mean_gap()

    def has_converged(self, tolerance: float) -> bool:
        """Whether the gap is small, both for a typical row and beside the objective, which may be far smaller."""
        if self.mu > tolerance or self.infeasibility > tolerance:
            return False
        if self.mu < NEGLIGIBLE_MU * tolerance:
            return True
        gap = self.mu * self.degree
        objective_size = abs(self.y) @ abs(self.v) + abs(self.y @ self.d) - 2 * gap  # each sum holds up to one gap
        return gap < RELATIVE_GAP * tolerance * objective_size

    def has_diverged(self) -> bool:
        return not max(self.mu, peak(self.y), peak(self.z)) < DIVERGED

    def advance(self) -> bool:
        """One step; False if none can be made."""
        try:
            system = self._factor()
        except LinAlgError:
            return False
        move = self._predict_and_correct(system)
        if not (math.isfinite(move.dz @ move.dz) and move.primal_length + move.dual_length > SHORTEST_STEP):
            return False
        self.z += move.primal_length * move.dz
        self.v += move.primal_length * self.M.matvec(move.dz)
        self.w += move.primal_length * move.dw
        self.y += move.dual_length * move.dy
        self.s += move.dual_length * move.ds
        if self.cones:
            self.cones.advance(move.cone_step, move.primal_length, self.y)
        self.infeasibility *= 1 - min(move.primal_length, move.dual_length)
        self.mu = self._mean_gap()
        return True

    def _mean_gap(self) -> float:
        """The mean of s·w."""
        total = np.vdot(self.s, self.w)
        if self.cones:
            total += self.cones.s @ self.cones.w
        return float(total) / self.degree

    def _mean_gap_after(self, move: _Direction) -> float:
        cones, primal, dual = self.cones, move.primal_length, move.dual_length
        total = np.vdot(self.s + dual * move.ds, self.w + primal * move.dw)
        if cones:
            total += cones.gap_after(move.cone_step, primal)
        return float(total) / self.degree

    def _factor(self) -> _System:
        ratio = self.w / self.s
        regularisation = PIVOTED_DUAL_REGULARISATION if self.newton.is_pivoted else DUAL_REGULARISATION
        D = 1 / (ratio[0] + ratio[1] + (self.regularised_curvature + regularisation))
        coupling = None
        if self.cones:
            D[self.cones.rows], coupling = self.cones.update_scaling()
        solve = self.newton.factor(D, DAMPING, DAMPING_FLOOR, coupling)
        return _System(solve, self.cost + self.M.rmatvec(self.y), ratio, self.w + self.infinite)

    def _predict_and_correct(self, system: _System) -> _Direction:
        """The predictor aims at μ = 0. The corrector aims at a μ that reflects how far that got, and undoes ds·dw."""
        cones = self.cones
        residual = self.v if self.is_linear else self.v - self.curvature * self.y
        predictor = self._direction(system, residual, target=0.0, fraction=1.0)
        mu = self.mu * (self._mean_gap_after(predictor) / self.mu) ** CENTRING_EXPONENT if self.mu else 0.0
        target = (mu * self.finite - predictor.ds * predictor.dw) / self.s
        residual = residual + (target[0] - target[1])
        if cones:
            cone_target, unscaled_target = cones.corrector_target(mu, predictor.cone_step)
            residual[cones.rows] -= unscaled_target
            return self._direction(system, residual, target, CONE_STEP_FRACTION, cone_target)
        move = self._direction(system, residual, target, STEP_FRACTION)
        if self.M.sparse is None:  # only with sparse rows do solves cost far less than the factorisation
            return move
        return self._correct_centrality(move, system, residual, target, mu)

    def _correct_centrality(
        self, move: _Direction, system: _System, residual: Array, target: Array, mu: float
    ) -> _Direction:
        """Lengthen a short step by moving the products s·w that block it back towards μ (Gondzio)."""
        lowest, highest = mu / CENTRALITY_RANGE, CENTRALITY_RANGE * mu
        for _ in range(MOST_CORRECTORS):
            if min(move.primal_length, move.dual_length) > LONG_STEP:
                break
            primal = min(TRIAL_GROWTH * move.primal_length + TRIAL_INCREMENT, 1)
            dual = min(TRIAL_GROWTH * move.dual_length + TRIAL_INCREMENT, 1)
            products = (self.s + dual * move.ds) * (self.w + primal * move.dw)
            correction = np.maximum(np.clip(products, lowest, highest) - products, -highest) * self.finite / self.s
            residual = residual + (correction[0] - correction[1])
            target = target + correction
            trial = self._direction(system, residual, target, STEP_FRACTION)
            if trial.primal_length + trial.dual_length < LEAST_GAIN * (move.primal_length + move.dual_length):
                break
            move = trial
        return move

    def _direction(
        self, system: _System, residual: Array, target: Array | float, fraction: float, cone_target: Array | float = 0.0
    ) -> _Direction:
        """The Newton direction towards s·w = s·target, with steps that go this `fraction` of the way to the boundary.

        Linearising gives dw = target − w − (w/s)·ds, and so dy = D·(residual + M dz), where `residual` is
        v − curvature·y + target₀ − target₁.
        """
        dz, dy = system.solve(system.dual_residual, residual)
        ds = self.signs * dy
        dw = target - self.w - system.ratio * ds
        # One over the longest steps that keep w and s positive. Unlike max, np.maximum passes a NaN on.
        primal, dual = -_least(dw / system.padded_w), -_least(ds / self.s)
        cone_step = NO_CONE_STEP
        if cones := self.cones:
            cone_step = cones.step(cone_target, -dy[cones.rows])
            primal = dual = np.maximum(np.maximum(primal, dual), cones.inverse_step_length(cone_step))
        elif not self.is_linear:  # only a linear program can take steps of two lengths
            primal = dual = np.maximum(primal, dual)
        return _Direction(dz, dy, ds, dw, cone_step, fraction / max(primal, fraction), fraction / max(dual, fraction))


def _least(values: Array) -> float:
    """The minimum, or a NaN if there is one. On small arrays `argmin` is several times as quick as `min`."""
    return values.item(values.argmin())


def _expected_dual_size(scaled: ScaledProgram, scaled_cost: Array) -> float:
    """A generous guess. The duals of an epigraph variable's rows must add up to its cost."""
    program = scaled.program
    has_constraints = program.is_constraint[: program.top_rows].any()
    size = CONSTRAINED_START if has_constraints else 1.0
    has_only_norms = program.cones and not any(isinstance(cones, Rotated) for cones in program.cones)
    if has_only_norms and scaled.conditioning == Conditioning.COLUMN:
        size = min(size, CONSTRAINED_CONE_START)
    has_epigraph_cost = program.cost[len(program.lengths) :].any()
    return max(peak(scaled_cost), size) if has_epigraph_cost else size


def _central_slacks(tilt: Array) -> Array:
    """The slacks (1 + t, 1 − t) on the central path of a row whose dual t lies in [−1, 1], with tilt = d / μ.

    There d = μ/(1 − t) − μ/(1 + t), so t = tilt / (1 + √(1 + tilt²)). The smaller slack is written not to cancel.
    """
    denominator = 1 + np.hypot(1, tilt)
    smaller = (1 + 1 / (denominator - 1 + abs(tilt))) / denominator
    larger = 1 + abs(tilt) / denominator
    return np.where(SIGNS * tilt < 0, smaller, larger)
