"""Change variables and rescale rows so that an engine sees numbers near 1."""

from __future__ import annotations

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from ..linalg.matrices import EPS, Array, Matrix, dense, gram, is_dense, norm, or_one, peak, scaled, squares, stacked
from ..linalg.newton import Newton
from ..linalg.roots import cholesky, negligible, singular
from ..linalg.stack import Stack
from ..problem.program import Program
from ..problem.scales import as_rows_see_them, carried_over, per_cone
from ..spec.conjugates import Box
from .engine import Point


class Effort(IntEnum):
    """Each attempt after the first starts from the best point so far, and conditions the program differently."""

    COLUMN = 0  # the data's columns have unit length; an orthogonal basis only if they are nearly dependent
    ORTHOGONAL = 1  # an orthogonal basis, in which each row counts as much as it matters to the objective
    CONSTRAINT = 2  # coefficients are scaled as the penalties and constraints see them
    ROW = 3  # the loss's rows have unit length too, in an orthogonal basis


class Scaling(NamedTuple):
    """M = diag(rows) @ the program's matrix, less `means` times the intercept's column, @ basis.

    A one-dimensional basis is a diagonal.
    """

    M: Stack
    rows: Array
    basis: Array
    means: Array | None
    blur: Array  # how much each new column magnifies the data's rounding errors

    def gradient(self, g: Array, n: int) -> Array:
        """A gradient in the new variables. Column n is the intercept's."""
        g = g if self.means is None else g - self.means * g[n]
        return g * self.basis if self.basis.ndim == 1 else g @ self.basis


class Standard(NamedTuple):
    """A conditioned program whose row values are in units of `value`, and whose duals in units of `price`."""

    d: Array
    box: Box
    cost: Array
    value: float
    price: float
    grain: float  # the rounding error of a row's value


class Frame:
    """A program and, on demand, its conditioned form."""

    def __init__(self, program: Program, effort: Effort = Effort.COLUMN, rough: bool = False) -> None:
        self.program, self.effort = program, effort
        self.rough = rough  # whether a few digits will do

    @cached_property
    def scaling(self) -> Scaling:
        program, (top, loss) = self.program, self.program.matrices()
        if not any(tile.data for tile in program.tiles) and len(program.z) > len(program.lengths):
            # cvxpy wrote the loss, so its rows need scaling as much as the constraints' do.
            whole, lengths = stacked([top, loss]), np.pad(program.lengths, (0, len(program.z) - len(program.lengths)))
            rows, basis = carried_over(program, whole, lengths)
            return Scaling(Stack.of(top[:0], scaled(whole, rows, basis)), rows, basis, None, np.ones(len(basis)))
        own = self._loss_rows(loss)
        loss, means, n = scaled(loss, own), None, program.n
        columns = raw = np.sqrt(squares(loss))
        if len(program.lengths) > n and is_dense(loss) and columns[n]:
            means = np.append(loss[:, n] @ loss[:, :n] / columns[n] ** 2, np.zeros(len(columns) - n))
            loss = loss - np.outer(loss[:, n], means)
            left = np.sqrt(squares(loss))
            constant = left <= 1e-13 * raw
            columns, loss[:, constant] = np.where(constant, raw, left), 0
        if self.effort == Effort.CONSTRAINT:
            columns = as_rows_see_them(top, columns)
        rows, basis = carried_over(program, top, columns)
        M = Stack.of(scaled(top, rows, basis), scaled(loss, None, basis))
        rows = np.append(rows, np.ones(loss.shape[0]) if own is None else own)
        return self._orthogonal(Scaling(M, rows, basis, means, np.maximum(raw * basis, 1)))

    @cached_property
    def newton(self) -> Newton:
        return Newton(self.scaling.M, careful=self.effort > Effort.COLUMN)

    def _loss_rows(self, loss: Matrix) -> Array | None:
        """Scales for the loss's rows: by their weights after a first attempt, by their lengths at the last."""
        program, rows = self.program, self.program.loss
        if self.effort == Effort.COLUMN or program.conic[rows].any():
            return None
        if self.effort == Effort.ROW:
            scales = 1 / or_one(np.sqrt(squares(scaled(loss, None, 1 / or_one(np.sqrt(squares(loss)))).T)))
        else:
            width, curvature = program.upper[rows] - program.lower[rows], program.curvature[rows]
            scales = np.where(curvature > 0, 1 / np.sqrt(or_one(curvature)), np.where(np.isfinite(width), width, 1))
        return scales / np.median(scales)

    def _orthogonal(self, plain: Scaling) -> Scaling:
        M, k = plain.M, len(self.program.origin)
        rows, columns = M.shape
        if self.effort == Effort.COLUMN:
            if M.sparse is not None or (rows >= columns and _is_well_conditioned(M.dense)):
                return plain
        elif self.effort == Effort.CONSTRAINT or rows * columns > max(
            4 * M.dense.size, 500_000 if len(M.dense) else 50_000
        ):
            return plain
        whole = dense(M.joined())
        _, s, Vt, lengths = singular(whole if self.effort == Effort.COLUMN else scaled(whole, self._strengths(plain)))
        turn = scaled(Vt.T, 1 / lengths, 1 / s)
        if not k:  # leave out directions that are only rounding error of the columns before they were centred
            turn = turn[:, squares(turn, plain.blur**2) * negligible(rows, columns) ** 2 < 1]
        if not turn.size:
            return plain
        whole, again = whole @ turn, np.ones(rows)
        again[:k] = per_cone(self.program, 1 / or_one(np.sqrt(squares(whole[:k].T))))
        basis, blur = scaled(turn, plain.basis), np.maximum(np.sqrt(squares(turn, plain.blur**2)), 1)
        return Scaling(Stack(None, scaled(whole, again)), plain.rows * again, basis, plain.means, blur)

    def _strengths(self, plain: Scaling) -> Array:
        """How firmly each row holds the variables, beside the loss's: a faint penalty or a slack limit barely does."""
        program = self.program
        form = self._standard(plain, program, None, 0.0)
        width, curvature = form.box.upper - form.box.lower, np.asarray(form.box.curvature)
        strength = np.where(curvature > 0, 1 / np.sqrt(or_one(curvature)), width)
        slack = program.hard & ~program.conic & (program.breach(program.d) == 0) & (abs(form.d) > 1e-6)
        strength = np.where(slack, 1 / abs(form.d), strength)
        strength[program.loss] = 1
        return np.clip(strength, 1e-13, 1)

    def standard(self, at: Program | None = None, y: Array | None = None, coarse: float = 0.0) -> Standard:
        """The conditioned program, centred as `at` is. Its unit of value is at least `coarse` rounding errors."""
        return self._standard(self.scaling, at or self.program, y, coarse)

    def _standard(self, scaling: Scaling, at: Program, y: Array | None, coarse: float) -> Standard:
        rows, k = scaling.rows, len(at.origin)
        d, box = at.d * rows, Box(at.lower / rows, at.upper / rows, at.curvature * rows**2)
        lower, upper, curvature = (each[k:] for each in box.arrays)
        # Units come from the loss: a typical residual, and the loss's slope there.
        count, is_robust = len(d) - k, (self.effort != Effort.ROW or coarse > 0) and np.isfinite(upper[-1] - lower[-1])
        typical = max(
            _typical(abs(d[k:]), is_robust), peak(at.breach(at.d[:k]) * rows[:k]) / np.sqrt(count) if k else 0
        )
        reach = abs(at.z[: len(at.lengths)]) @ at.lengths / np.sqrt(count)
        value = max(typical, coarse * EPS * reach) or reach or 1.0
        if at.hard[-1]:  # the loss is the cost of a helper variable
            ceiling = np.eye(1, len(at.z), np.flatnonzero(at.cost)[-1])[0]
            price = at.cost @ ceiling / norm(at.times(ceiling) * rows) / np.sqrt(count)
        else:
            slopes = np.minimum(value / curvature, (upper - lower) / 2)
            price = max(_typical(slopes, robust=True), slopes.mean() / 30)  # most weights may be next to nothing
        if self.effort == Effort.CONSTRAINT and at.origin.any():  # the limits may be tiny beside the residuals
            value = min(value, _typical(abs(at.origin * rows[:k]), robust=True))
        elif k and at.z[: at.n].any():  # unless the penalty dwarfs the loss
            duals = abs((at.slopes() if y is None else y)[:k] / rows[:k])
            energy = duals * abs(d[:k])
            if energy.sum() > 100 * typical * price * count:
                share = energy / energy.sum()
                value, price = max(float(share @ abs(d[:k])), value), float(share @ duals)
        box = Box(box.lower / price, box.upper / price, box.curvature * (price / value))
        return Standard(
            d / value, box, scaling.gradient(at.cost, at.n) / price, value, price, EPS * (1 + reach / value)
        )

    def step(self, form: Standard, s: Array) -> Array:
        basis, means = self.scaling.basis, self.scaling.means
        step = form.value * (basis * s if basis.ndim == 1 else basis @ s)
        if means is not None:
            step[self.program.n] -= means @ step
        return step

    def dual(self, form: Standard, y: Array) -> Array:
        return form.price * self.scaling.rows * y

    def for_engine(self) -> tuple[Program, Standard]:
        """The centre and form for a cold start: the intercept takes b's level, and extreme numbers are cut back.

        A row far from its kink, or a penalty far steeper than the loss, nearly always gives the same solution as a
        more extreme one. Polish uses the true numbers.
        """
        at, p = self.program, len(self.program.lengths)
        is_sloping = np.isfinite(at.upper[-1] - at.lower[-1])  # then outliers must not count
        if p > at.n and not at.z.any():
            level = np.eye(1, len(at.z), at.n)[0]
            ones = at.times(level)
            centre = np.median(at.d[ones != 0] / ones[ones != 0]) if is_sloping else (ones @ at.d) / (ones @ ones)
            at = at.centred(-centre * level)
        form = self.standard(at)
        lower, upper, curvature = form.box.arrays
        sloping = np.isfinite(np.where(form.d > 0, upper, lower))
        d, most = (
            np.where(sloping, np.clip(form.d, -1e4, 1e4), form.d),
            1e12 if self.effort == Effort.ORTHOGONAL else 1e6,
        )
        lower, upper = (np.where(np.isinf(end), end, np.clip(end, -most, most)) for end in (lower, upper))
        faint = (upper - lower < 1e-30) | (curvature > 1e60)
        box = Box(np.where(faint, -1e-30, lower), np.where(faint, 1e-30, upper), np.where(faint, 0, curvature))
        return at, form._replace(d=d, box=box)

    def point(self, at: Program, form: Standard, s: Array, y: Array) -> Point:
        return Point(at.z + self.step(form, s), self.dual(form, y))


def _typical(sizes: Array, robust: bool) -> float:
    """The root mean square or, where outliers must not count, the median of what is not 0."""
    if robust and len(positive := sizes[sizes > 0]):
        return float(np.partition(positive, len(positive) // 2)[len(positive) // 2])
    return norm(sizes) / float(np.sqrt(len(sizes)))


def _is_well_conditioned(M: Array) -> bool:
    try:
        return cholesky(gram(M)).condition() < 300
    except LinAlgError:
        return False
