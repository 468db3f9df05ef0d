"""A program as an engine should see it: with a well-conditioned matrix, and values and duals near 1."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..convex.conjugates import Box
from ..linalg.matrices import EPS, Array, norm, or_one, peak
from ..linalg.newton import Newton
from .program import Point, Program
from .scaling import Conditioning, Scaling, diagonal, orthogonal, wants_basis

# For polish, the unit of value is at least this many rounding errors, so that rounding cannot flip a row.
COARSE = 1e10
# Extra precision cuts the rounding error of the rows at their kinks to at most this share.
PRECISE = 1e-10


class ScaledRows(NamedTuple):
    """A conditioned program whose row values are in units of `value`, and whose duals in units of `price`."""

    d: Array
    box: Box
    cost: Array
    primal_scale: float
    dual_scale: float
    rounding_error: float  # the rounding error of a row's value


class ScaledProgram:
    """A program and, on demand, its conditioned form."""

    def __init__(self, program: Program, conditioning: Conditioning = Conditioning.COLUMN, rough: bool = False) -> None:
        self.program, self.conditioning = program, conditioning
        self.rough = rough  # whether a few digits will do

    @cached_property
    def scaling(self) -> Scaling:
        plain = diagonal(self.program, self.conditioning)
        if not wants_basis(plain.M, self.conditioning):
            return plain
        return orthogonal(
            self.program, plain, None if self.conditioning == Conditioning.COLUMN else self._strengths(plain)
        )

    @cached_property
    def newton(self) -> Newton:
        return Newton(self.scaling.M, careful=self.conditioning > Conditioning.COLUMN)

    def _strengths(self, plain: Scaling) -> Array:
        """How firmly each row holds the variables, beside the loss's: a faint penalty or a slack limit barely does."""
        program, form = self.program, self._scaled_rows(plain, self.program, None)
        lower, upper, curvature = form.box.arrays
        strength = np.where(curvature > 0, 1 / np.sqrt(or_one(curvature)), upper - lower)
        slack = (
            program.is_constraint & ~program.is_in_cone & (program.violations(program.d) == 0) & (abs(form.d) > 1e-6)
        )
        strength = np.where(slack, 1 / abs(form.d), strength)
        strength[program.loss] = 1
        return np.clip(strength, 1e-13, 1)

    def for_polish(self, at: Program, y: Array) -> ScaledRows:
        """The form centred as `at` is, near the optimum, where the dual is about y."""
        return self._scaled_rows(self.scaling, at, y)

    def for_cold_start(self) -> tuple[Program, ScaledRows]:
        """The centre and form for a cold start: the intercept takes b's level, and extreme numbers are cut back.

        A row far from its kink, or a penalty far steeper than the loss, nearly always gives the same solution as a
        more extreme one. Polish uses the true numbers.
        """
        at = self.program
        if len(at.lengths) > at.n and not at.z.any():
            level = np.eye(1, len(at.z), at.n)[0]
            ones = at.matvec(level)
            centre = np.median(at.d[ones != 0] / ones[ones != 0]) if _is_robust(at) else (ones @ at.d) / (ones @ ones)
            at = at.centred(-centre * level)
        form = self._scaled_rows(self.scaling, at, None)
        lower, upper, curvature = form.box.arrays
        d = np.where(np.isfinite(np.where(form.d > 0, upper, lower)), np.clip(form.d, -1e4, 1e4), form.d)
        steepest = 1e12 if self.conditioning == Conditioning.ORTHOGONAL else 1e6
        lower, upper = (np.where(np.isinf(end), end, np.clip(end, -steepest, steepest)) for end in (lower, upper))
        faint = (upper - lower < 1e-30) | (curvature > 1e60)
        box = Box(np.where(faint, -1e-30, lower), np.where(faint, 1e-30, upper), np.where(faint, 0, curvature))
        return at, form._replace(d=d, box=box)

    def _scaled_rows(self, scaling: Scaling, at: Program, y: Array | None) -> ScaledRows:
        rows = scaling.rows
        d, box = at.d * rows, Box(at.lower / rows, at.upper / rows, at.curvature * rows**2)
        reach = abs(at.z[: len(at.lengths)]) @ at.lengths / np.sqrt(len(d) - len(at.origin))
        value, price = self._units(at, rows, box, reach, y)
        box = Box(box.lower / price, box.upper / price, box.curvature * (price / value))
        cost = scaling.gradient(at.cost, at.n) / price
        return ScaledRows(d / value, box, cost, value, price, EPS * (PRECISE if at.is_precise else 1 + reach / value))

    def _units(self, at: Program, rows: Array, box: Box, reach: float, y: Array | None) -> tuple[float, float]:
        """A typical residual and the loss's slope there, unless constraints or penalties set the scale.

        `reach` is the size of the predictions' terms.
        """
        k, sizes = len(at.origin), abs(at.d * rows)
        count = len(sizes) - k
        typical = _typical(sizes[k:], _is_robust(at))
        if k:
            typical = max(typical, peak(at.violations(at.d[:k]) * rows[:k]) / np.sqrt(count))
        value = max(typical, 0 if y is None else COARSE * EPS * reach) or reach or 1.0
        if at.is_constraint[-1]:  # the loss is the cost of a helper variable
            ceiling = np.eye(1, len(at.z), np.flatnonzero(at.cost)[-1])[0]
            price = at.cost @ ceiling / norm(at.matvec(ceiling) * rows) / np.sqrt(count)
        else:
            lower, upper, curvature = (each[k:] for each in box.arrays)
            slopes = np.minimum(value / curvature, (upper - lower) / 2)
            price = max(_typical(slopes, robust=True), slopes.mean() / 30)  # most weights may be next to nothing
        if (
            self.conditioning == Conditioning.CONSTRAINT and at.origin.any()
        ):  # the limits may be tiny beside the residuals
            return min(value, _typical(abs(at.origin * rows[:k]), robust=True)), price
        if k and at.z[: at.n].any():
            duals = abs((at.slopes() if y is None else y)[:k] / rows[:k])
            energy = duals * sizes[:k]
            if energy.sum() > 100 * typical * price * count:  # the penalty dwarfs the loss
                share = energy / energy.sum()
                return max(float(share @ sizes[:k]), value), float(share @ duals)
        return value, price

    def step(self, form: ScaledRows, s: Array) -> Array:
        return form.primal_scale * self.scaling.step(s, self.program.n)

    def dual(self, form: ScaledRows, y: Array) -> Array:
        return form.dual_scale * self.scaling.rows * y

    def point(self, at: Program, form: ScaledRows, s: Array, y: Array) -> Point:
        return Point(at.z + self.step(form, s), self.dual(form, y))


def _is_robust(program: Program) -> bool:
    """Whether the loss's slope is bounded, so that outliers must not count."""
    return bool(np.isfinite(program.upper[-1] - program.lower[-1]))


def _typical(sizes: Array, robust: bool) -> float:
    """The root mean square or, where outliers must not count, the median of what is not 0."""
    if robust and len(positive := sizes[sizes > 0]):
        return float(np.partition(positive, len(positive) // 2)[len(positive) // 2])
    return norm(sizes) / float(np.sqrt(len(sizes)))
