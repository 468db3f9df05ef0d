"""A program as a solver should see it: with a well-conditioned matrix, and values and duals near 1."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..convex.conjugates import Box
from ..linalg.matrices import EPS, Array, norm, or_one, peak
from ..linalg.newton import Newton
from .program import Point, Program
from .scaling import Conditioning, Scaling, diagonal_scaling, needs_orthogonal_basis, orthogonal_scaling

# All values are empirical.
LEAST_PRIMAL_SCALE = 1e10  # for polish, in rounding errors of a row's value, so that rounding cannot flip a row
PRECISE_ERROR_SHARE = 1e-10  # extra precision cuts the rounding error of active rows to at most this share
MEAN_SLOPE_RATIO = 30  # the dual scale is at least the mean slope over this, as most weights may be next to nothing
DOMINANT_PENALTY = 100  # penalties that are this many times the loss set the scales in its place
INACTIVE_SLACK = 1e-6  # a constraint with more slack, in units of the primal scale, is not active
LEAST_IMPORTANCE = 1e-13  # of a row, so that what it alone determines stays above rounding error in an SVD

# A cold start clips the scaled numbers. Tighter limits are kinder to a solver, and more often change the active set.
LARGEST_VALUE = 1e4
STEEPEST_SLOPE = 1e6
STEEPEST_ORTHOGONAL_SLOPE = 1e12  # an orthogonal basis bears more
FAINTEST_SLOPE = 1e-30  # a fainter row gets this slope, so that products of slacks do not underflow
LARGEST_CURVATURE = 1e60  # 1 / FAINTEST_SLOPE², beyond which a quadratic row is as faint


class ScaledRows(NamedTuple):
    """A scaled program whose row values are in units of `primal_scale`, and whose duals in units of `dual_scale`."""

    d: Array
    box: Box
    cost: Array
    primal_scale: float
    dual_scale: float
    rounding_error: float  # of a row's value


class ScaledProgram:
    """A program and, on demand, its conditioned form."""

    def __init__(
        self,
        program: Program,
        conditioning: Conditioning = Conditioning.COLUMN,
        rough: bool = False,
        near: Point | None = None,
    ) -> None:
        self.program = program
        self.conditioning = conditioning
        self.rough = rough  # whether a few digits will do
        self.near = near  # the answer to a neighbouring program, which a method may start from

    @cached_property
    def scaling(self) -> Scaling:
        diagonal = diagonal_scaling(self.program, self.conditioning)
        if not needs_orthogonal_basis(diagonal.M, self.conditioning):
            return diagonal
        importance = None if self.conditioning == Conditioning.COLUMN else self._row_importance(diagonal)
        return orthogonal_scaling(self.program, diagonal, importance)

    @cached_property
    def newton(self) -> Newton:
        return Newton(self.scaling.M, careful=self.conditioning > Conditioning.COLUMN)

    def _row_importance(self, scaling: Scaling) -> Array:
        """How firmly each row holds the variables, beside the loss's. A faint penalty or slack bound barely does."""
        program = self.program
        form = self._scaled_rows(scaling, program, None)
        lower, upper, curvature = form.box.arrays
        importance = np.where(curvature > 0, 1 / np.sqrt(or_one(curvature)), upper - lower)
        is_satisfied = program.is_constraint & ~program.is_in_cone & (program.violations(program.d) == 0)
        is_inactive = is_satisfied & (abs(form.d) > INACTIVE_SLACK)
        importance = np.where(is_inactive, 1 / abs(form.d), importance)
        importance[program.loss] = 1
        return np.clip(importance, LEAST_IMPORTANCE, 1)

    def for_polish(self, at: Program, y: Array) -> ScaledRows:
        """The form centred as `at` is, near the optimum, where the dual is about y."""
        return self._scaled_rows(self.scaling, at, y)

    def for_cold_start(self) -> tuple[Program, ScaledRows]:
        """The centre and form for a cold start: the intercept takes b's level, and extreme numbers are clipped.

        A row far from its kink, or a penalty far steeper than the loss, nearly always gives the same solution as a
        more extreme one. Polish uses the true numbers.
        """
        at = self.program
        has_intercept = len(at.lengths) > at.n
        if has_intercept and not at.z.any():
            at = _with_intercept_fitted(at)
        form = self._scaled_rows(self.scaling, at, None)
        steepest = STEEPEST_ORTHOGONAL_SLOPE if self.conditioning == Conditioning.ORTHOGONAL else STEEPEST_SLOPE
        return at, _clipped(form, steepest)

    def _scaled_rows(self, scaling: Scaling, at: Program, y: Array | None) -> ScaledRows:
        rows = scaling.rows
        box = Box(at.lower / rows, at.upper / rows, at.curvature * rows**2)
        # The size of the terms that add up to one prediction, which sets its rounding error.
        term_size = abs(at.z[: len(at.lengths)]) @ at.lengths / np.sqrt(len(at.d) - at.top_rows)
        primal, dual = self._scales(at, rows, box, term_size, y)
        roundings = PRECISE_ERROR_SHARE if at.is_precise else 1 + term_size / primal
        return ScaledRows(
            d=at.d * rows / primal,
            box=Box(box.lower / dual, box.upper / dual, box.curvature * (dual / primal)),
            cost=scaling.gradient(at.cost, at.n) / dual,
            primal_scale=primal,
            dual_scale=dual,
            rounding_error=EPS * roundings,
        )

    def _scales(self, at: Program, rows: Array, box: Box, term_size: float, y: Array | None) -> tuple[float, float]:
        """The primal and dual scales: a typical residual and the loss's slope there, unless other rows dominate."""
        k = at.top_rows  # the rows before the loss
        sizes = abs(at.d * rows)
        loss_rows = len(sizes) - k
        residual = _typical(sizes[k:], _is_robust(at))
        if k:
            violation = peak(at.violations(at.d[:k]) * rows[:k])
            residual = max(residual, violation / np.sqrt(loss_rows))
        least = 0 if y is None else LEAST_PRIMAL_SCALE * EPS * term_size
        primal = max(residual, least) or term_size or 1.0
        dual = _typical_loss_dual(at, rows, box, primal)
        if self.conditioning == Conditioning.CONSTRAINT and at.top_offsets.any():
            bound = _typical(abs(at.top_offsets * rows[:k]), robust=True)  # which may be tiny beside the residuals
            return min(primal, bound), dual
        if k and at.z[: at.n].any():
            duals = abs((at.subgradient() if y is None else y)[:k] / rows[:k])
            penalties = duals * sizes[:k]
            if penalties.sum() > DOMINANT_PENALTY * residual * dual * loss_rows:
                shares = penalties / penalties.sum()
                return max(float(shares @ sizes[:k]), primal), float(shares @ duals)
            bounded = at.cost[len(at.lengths) :] @ at.z[len(at.lengths) :]  # the norms that helper variables bound
            if y is not None and duals.any() and bounded > DOMINANT_PENALTY * residual * dual * loss_rows:
                return max(bounded / duals.sum(), primal), dual
        return primal, dual

    def step(self, form: ScaledRows, s: Array) -> Array:
        return form.primal_scale * self.scaling.step(s, self.program.n)

    def dual(self, form: ScaledRows, y: Array) -> Array:
        return form.dual_scale * self.scaling.rows * y

    def point(self, at: Program, form: ScaledRows, s: Array, y: Array) -> Point:
        return Point(at.z + self.step(form, s), self.dual(form, y))


def _with_intercept_fitted(program: Program) -> Program:
    """The program centred where the intercept alone fits the target: at its mean or, for a robust loss, its median."""
    direction = _unit_vector(len(program.z), program.n)
    column = program.matvec(direction)
    if _is_robust(program):
        level = np.median(program.d[column != 0] / column[column != 0])
    else:
        level = (column @ program.d) / (column @ column)
    return program.centred(-level * direction)


def _clipped(form: ScaledRows, steepest: float) -> ScaledRows:
    lower, upper, curvature = form.box.arrays
    widths = upper - lower  # each box holds 0, so no end is further from 0 than this
    are_slopes_usual = widths.max() <= steepest and widths.min() >= FAINTEST_SLOPE
    if are_slopes_usual and peak(form.d) <= LARGEST_VALUE and curvature.max() <= LARGEST_CURVATURE:
        return form
    has_finite_slope = np.isfinite(np.where(form.d > 0, upper, lower))
    d = np.where(has_finite_slope, np.clip(form.d, -LARGEST_VALUE, LARGEST_VALUE), form.d)
    lower, upper = (np.where(np.isinf(end), end, np.clip(end, -steepest, steepest)) for end in (lower, upper))
    is_faint = (upper - lower < FAINTEST_SLOPE) | (curvature > LARGEST_CURVATURE)
    lower = np.where(is_faint, -FAINTEST_SLOPE, lower)
    upper = np.where(is_faint, FAINTEST_SLOPE, upper)
    return form._replace(d=d, box=Box(lower, upper, np.where(is_faint, 0, curvature)))


def _typical_loss_dual(program: Program, rows: Array, box: Box, residual: float) -> float:
    """The size of the dual of a row of the loss, at a residual of this size."""
    if program.is_constraint[-1]:  # the loss is the cost of an epigraph variable, which its rows' duals share
        epigraph = _unit_vector(len(program.z), np.flatnonzero(program.cost)[-1])
        loss_rows = len(program.d) - program.top_rows
        return program.cost @ epigraph / norm(program.matvec(epigraph) * rows) / np.sqrt(loss_rows)
    lower, upper, curvature = (each[program.loss] for each in box.arrays)
    slopes = np.minimum(residual / curvature, (upper - lower) / 2)
    return max(_typical(slopes, robust=True), slopes.sum() / len(slopes) / MEAN_SLOPE_RATIO)


def _unit_vector(length: int, index: int) -> Array:
    return np.eye(1, length, index)[0]


def _is_robust(program: Program) -> bool:
    """Whether the loss's slope is bounded, so that outliers must not count."""
    return bool(np.isfinite(program.upper[-1] - program.lower[-1]))


def _typical(sizes: Array, robust: bool) -> float:
    """The root mean square or, where outliers must not count, the median of what is not 0."""
    if robust and len(positive := sizes[sizes > 0]):
        positive.partition(middle := len(positive) // 2)
        return float(positive[middle])
    return norm(sizes) / float(np.sqrt(len(sizes)))
