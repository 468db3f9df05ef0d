"""Write terms and constraints as a cone program's rows, and say how to read their duals back."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from ..certify.certificate import BudgetDual
from ..convex import cones as kinds
from ..convex.conic_forms import ConicFunction, ConicSet
from ..convex.conjugates import Balls, Box, Diamond
from ..linalg import precise
from ..linalg.matrices import Array, Matrix, is_dense, scaled
from ..problem import Budget, Constraint, Function, Operator
from .cones import Cones, Exponential, SecondOrder, Semidefinite
from .program import Program, Submatrix
from .rotated import Rotated, boost, first_boosts

AT_MOST_ZERO, AT_LEAST_ZERO, ZERO = Box(0.0, np.inf), Box(-np.inf, 0.0), Box(-np.inf, np.inf)
_PROJECTIONS = {kinds.SecondOrder: SecondOrder, kinds.Semidefinite: Semidefinite, kinds.Exponential: Exponential}

# Takes the program's dual to that of one term or constraint, in the form that `certify` wants.
Reader: TypeAlias = Callable[[Array], Any]


class Expression(NamedTuple):
    """A vector offset + Σ matrix @ z[columns]. A one-dimensional matrix is a diagonal."""

    parts: list[tuple[Array, Matrix]]
    offset: Array
    data: int = 0  # how many of the leading parts are the user's data

    @staticmethod
    def of(operator: Operator) -> Expression:
        return Expression([(operator.columns, operator.matrix)], np.zeros(operator.matrix.shape[0]) + operator.offset)

    def times(self, w: Array | float) -> Expression:
        if np.all(w == 1):
            return self
        each = np.broadcast_to(w, self.offset.shape)
        parts = [(columns, M * each if M.ndim == 1 else scaled(M, each)) for columns, M in self.parts]
        return Expression(parts, self.offset * each, self.data)

    def plus(self, *parts: tuple[Array, Matrix]) -> Expression:
        return Expression([*self.parts, *parts], self.offset, self.data)

    def matrix(self, width: int) -> sp.csr_array:
        total = sp.csr_array((len(self.offset), width))
        for columns, M in self.parts:
            entries = sp.coo_array(sp.diags_array(M) if M.ndim == 1 else M)
            total += sp.csr_array((entries.data, (entries.row, columns[entries.col])), total.shape)
        return total


def _combined(pieces: list[tuple[slice, Any]], y: Array) -> Array:
    """Σ factor · y[rows]."""
    return sum(factor * y[rows] for rows, factor in pieces)  # type: ignore[return-value]


def _transposed(matrix: Matrix, reader: Reader, y: Array) -> Array:
    return reader(y) @ matrix


def _joined(readers: list[Reader], y: Array) -> Array:
    return np.concatenate([read(y) for read in readers])


def _reader(*pieces: tuple[slice, Any]) -> Reader:
    return partial(_combined, list(pieces))


def least_weight(function: object, dual: Array) -> float:
    """The least μ at which the dual of μ · function can be this one, if the function is a norm; else 0."""
    if isinstance(function, Balls | Diamond):
        return float(function.dual_norms(dual).max())
    if isinstance(function, Box) and function.is_linear and _has_rows(function):
        return float((dual / np.where(dual > 0, function.upper, function.lower)).max(initial=0))
    return 0.0


def _budget_dual(budget: Budget, row: int, readers: list[Reader], y: Array) -> BudgetDual:
    """The multiplier is raised to where its norms' duals lie in their balls, which rounding may just miss."""
    duals = [read(y) for read in readers]
    least = (least_weight(each.function, dual) for each, dual in zip(budget.penalties, duals, strict=True))
    return BudgetDual(max(float(y[row]), *least), duals)


def _has_rows(function: Function) -> bool:
    """Whether its epigraph needs no help from cvxpy: it is a norm, a pair of sloping lines, or a whole parabola."""
    if not isinstance(function, Box):
        return not isinstance(function, ConicFunction)
    ends = np.append(function.lower, function.upper)
    return function.is_parabola or bool(function.is_linear and np.isfinite(ends).all() and ends.all())


@dataclass
class Rows:
    """A program in the making."""

    width: int
    count: int = 0
    submatrices: list[Submatrix] = field(default_factory=list)
    runs: list[tuple[slice, Array, Box]] = field(default_factory=list)
    cones: list[Cones] = field(default_factory=list)
    costs: list[Array] = field(default_factory=list)  # helper variables that count once in the objective
    boosts: dict[int, Array] = field(default_factory=dict)  # for rotated cones, by their first row
    unit: float | None = None  # the size that is expected of the entries under a square

    def copy(self) -> Rows:
        return Rows(**{name: copy.copy(value) for name, value in vars(self).items()})

    def variables(self, count: int) -> Array:
        self.width += count
        return np.arange(self.width - count, self.width)

    def add(self, vector: Expression, box: Box) -> slice:
        rows = slice(self.count, self.count + len(vector.offset))
        self.count = rows.stop
        self.runs.append((rows, vector.offset, box))
        for i, (columns, M) in enumerate(vector.parts if len(vector.offset) else ()):
            if not is_dense(M) and M.format == "csr" and i >= vector.data and (np.diff(M.indptr) == 1).all():
                columns, M = columns[M.indices], M.data
            singleton = M.ndim == len(vector.parts) == 1 and bool(M.all())
            self.submatrices.append(Submatrix(rows, columns, M, singleton, i < vector.data))
        return rows

    def term(self, vector: Expression, function: Function, weight: float) -> Reader:
        """Add weight · function(vector) to the objective."""
        if isinstance(function, Box):
            return _reader((self.add(vector, function if weight == 1 else function.times(weight)), 1.0))
        if isinstance(function, ConicFunction):
            t, reader = self._conic_epigraph(vector, function, weight)
        else:
            t, reader = self._norm_epigraph(vector, function.times(weight))
        self.costs.append(t)
        return reader

    def constraint(self, constraint: Constraint) -> tuple[Reader, Array | None]:
        """Add a constraint. Also returns the columns of its set's helper variables, if it has any."""
        if not isinstance(constraint, Budget):
            return self._in_set(Expression.of(constraint.operator), constraint.set)
        epigraphs = [self._epigraph(penalty, constraint.limit) for penalty in constraint.penalties]
        t = np.concatenate([variables for variables, _ in epigraphs])
        row = self.add(Expression([(t, np.ones((1, len(t))))], np.array([-constraint.limit])), AT_MOST_ZERO)
        return partial(_budget_dual, constraint, row.start, [reader for _, reader in epigraphs]), None

    def _epigraph(self, penalty: Any, limit: float) -> tuple[Array, Reader]:
        """New variables whose sum is at least the penalty, which is about `limit` where it matters."""
        vector, function = Expression.of(penalty.operator), penalty.function
        if not _has_rows(function) or limit <= 0:
            t, reader = self._conic_epigraph(vector, penalty.conic_function, 1.0)
            is_conic = isinstance(function, ConicFunction)
            return t, reader if is_conic else partial(_transposed, penalty.conic_function.G, reader)
        if not isinstance(function, Box):
            return self._norm_epigraph(vector, function)
        size = len(vector.offset)
        if function.is_linear:
            t, slopes = self.variables(size), (function.lower, function.upper)
            lines = [(self.add(vector.times(each).plus((t, -np.ones(size))), AT_MOST_ZERO), each) for each in slopes]
            return t, _reader(*lines)
        # ‖u‖² ≤ t as ‖(limit − t, 2√limit · u)‖ ≤ limit + t, whose entries are all of one size.
        t, total, stretch = self.variables(1), np.array([limit]), np.sqrt(2 * limit / function.curvature)
        bodies = [Expression([(t, -np.ones((1, 1)))], total), vector.times(stretch)]
        rows = self._second_order(Expression([(t, np.ones((1, 1)))], total), bodies, np.array([size + 1]))
        return t, _reader((slice(rows.start + 1, rows.stop), stretch))

    def _second_order(self, heads: Expression, bodies: list[Expression], sizes: Array) -> slice:
        """Each head is at least the length of its run of the bodies. Returns the bodies' rows."""
        top = self.add(heads, ZERO)
        for body in bodies:
            self.add(body, ZERO)
        order = np.insert(np.arange(top.stop, self.count), np.cumsum(sizes) - sizes, np.arange(top.start, top.stop))
        self.cones.append(SecondOrder(order, sizes + 1))
        return slice(top.stop, self.count)

    def _norm_epigraph(self, vector: Expression, norm: Diamond | Balls) -> tuple[Array, Reader]:
        if isinstance(norm, Balls):
            t = self.variables(len(norm.sizes))
            heads = Expression([(t, np.ones(len(t)))], np.zeros(len(t)))
            return t, _reader((self._second_order(heads, [vector.times(norm.stretch)], norm.sizes), norm.stretch))
        t, weighted, ones = self.variables(1), vector.times(norm.weights), np.ones((len(vector.offset), 1))
        above = self.add(weighted.plus((t, -ones)), AT_MOST_ZERO)
        below = self.add(weighted.plus((t, ones)), AT_LEAST_ZERO)
        return t, _reader((above, norm.weights), (below, norm.weights))

    def _conic_epigraph(self, vector: Expression, function: ConicFunction, weight: float) -> tuple[Array, Reader]:
        """A new variable that is at least weight · function(vector)."""
        H: Any = function.epigraph.H
        H = scaled(H, None, np.append(1 / weight, np.ones(H.shape[1] - 1)))
        inner = [(np.arange(self.width), sp.csr_array(function.G @ vector.matrix(self.width)))]
        rows = Expression(inner, function.G @ vector.offset + function.h)
        reader, helpers = self._in_set(rows, ConicSet(function.epigraph.cones, H))
        return helpers[:1], reader  # type: ignore[index]

    def _in_set(self, vector: Expression, conic_set: ConicSet) -> tuple[Reader, Array | None]:
        boxes = {kinds.Zero: ZERO, kinds.Nonnegative: AT_LEAST_ZERO}
        first, helpers = conic_set.cones[0], None
        if conic_set.H is not None:
            helpers = self.variables(conic_set.H.shape[1])
            vector = vector.plus((helpers, conic_set.H))
        elif len(conic_set.cones) == 1 and type(first) in boxes:
            return _reader((self.add(vector, boxes[type(first)]), 1.0)), None
        M, readers = vector.matrix(self.width), []
        for cone, entries in conic_set.runs():
            part, offset, mixing = M[entries], vector.offset[entries], None
            if isinstance(cone, kinds.Rotated):
                boosts = self.boosts.get(self.count, first_boosts(cone.sizes, part, offset, self.unit))
                mixing = boost(cone.sizes, boosts)
                part, offset = sp.csr_array(mixing @ part), mixing @ offset
            rows = self.add(Expression([(np.arange(self.width), part)], offset), boxes.get(type(cone), ZERO))
            places, reader = np.arange(rows.start, rows.stop), _reader((rows, 1.0))
            if mixing is not None:
                self.cones.append(Rotated(places, cone.sizes, boosts))
            elif type(cone) in _PROJECTIONS:
                self.cones.append(_PROJECTIONS[type(cone)](places, cone.sizes))
            readers.append(reader if mixing is None else partial(_transposed, mixing, reader))
        return partial(_joined, readers), helpers

    def program(
        self, z: Array, n: int, lengths: Array, fixed: int, slope: Array | float = 0, correction: Array | None = None
    ) -> Program:
        """The program centred on z. Rows past `fixed` are the loss's, whose offsets already hold the data's part at z.

        `slope` is the gradient of the part of the loss that has no rows. With a `correction`, the rows have their
        values at z + correction, in extra precision.
        """
        z, p = np.concatenate([z[: self.width], np.zeros(max(self.width - len(z), 0))]), len(lengths)
        d, lower, upper, curvature = np.empty((4, self.count))
        for rows, offset, box in self.runs:
            d[rows], lower[rows], upper[rows], curvature[rows] = offset, box.lower, box.upper, box.curvature
        origin, cost, is_helper = d[:fixed].copy(), np.zeros(self.width), np.arange(self.width) >= p
        for sub in self.submatrices:
            if sub.data:
                continue
            at = z if sub.rows.start < fixed else z * is_helper
            if correction is not None and sub.matrix.ndim == 2:
                d[sub.rows] = precise.add(precise.product(sub.matrix, at[sub.columns]), (d[sub.rows], 0.0))[0]
            else:
                d[sub.rows] += sub.matvec(at)
        for sub in self.submatrices:
            if correction is not None and not sub.data:
                d[sub.rows] += sub.matvec(correction if sub.rows.start < fixed else correction * is_helper)
        for variables in self.costs:
            cost[variables] = 1
        cost[:p] = slope
        return Program(
            tuple(self.submatrices), z, d, lower, upper, curvature, tuple(self.cones), cost, origin, n, lengths
        )
