"""A spec that is a linear or a quadratic program, as rows in rational numbers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from flint import fmpq

from ...certify.rational import Piece, Piecewise
from ...convex.cones import Nonnegative, Zero
from ...cvxpy_forms import constraints_of
from ...errors import SpecError
from ...linalg.matrices import Array, dense
from ...placing import NO_LIMIT, PlacedConstraint, PlacedTerm
from ...quiet import quietly
from ...regression import Regression
from ...spec.constraints import AtMost, written
from ...spec.losses import Hinge, Within
from ...spec.term import Term, View
from ...spec.terms import Huber, Norm1, NormInf, Quantile, SumSquares
from .algebra import matrix_of
from .values import is_plain, rational, rationals, spec_fraction, spec_fractions

MOST_UNKNOWNS = 150  # coefficients and helper variables
MOST_ENTRIES = 100_000  # of A
ZERO, ONE = fmpq(0), fmpq(1)
EQUAL, AT_LEAST_ZERO, COST = Piece(None, None), Piece(None, ZERO), Piece(ONE, ONE)


class Vector(NamedTuple):
    """matrix @ z + offsets, in arrays of fractions, with a weight for each entry. The matrix may lack last columns."""

    matrix: Array
    offsets: Array
    weights: Array


class Statement:
    """Collects the rows. The variables are the coefficients, any intercept, and then helpers."""

    def __init__(self, problem: Regression, given: tuple[Any, Any, Any]) -> None:
        """`given` is the user's own A, b and weights."""
        self._problem, self.width, self._rows = problem, problem.p, list[tuple[list[fmpq], fmpq, Piece]]()
        spec, block = problem.spec, problem.data.block
        self._A = rationals(block.A, given[0])
        self._weights = rationals(block.weights, given[2])
        targets = rationals(block.b, None if spec.loss.takes_labels else given[1])
        self._add_loss(spec.loss, np.column_stack([self._A, *[np.full(len(targets), ONE)] * spec.intercept]), targets)
        for penalty in problem.counted_penalties:
            self._add_term(penalty.term, self._seen_by(penalty), spec_fraction(spec.lam))
        for limit in problem.limits:
            self._add_constraint(limit)

    def piecewise(self) -> Piecewise:
        rows = [[*row, *[ZERO] * (self.width - len(row))] for row, _, _ in self._rows]
        return Piecewise(
            matrix_of(rows, self.width), [each[1] for each in self._rows], [each[2] for each in self._rows]
        )

    def _add(self, row: Iterable[fmpq], offset: fmpq, piece: Piece) -> None:
        self._rows.append((list(row), offset, piece))

    def _helper(self) -> Array:
        """A new variable, as the row that picks it."""
        self.width += 1
        check_size(self.width, "coefficients and helper variables", MOST_UNKNOWNS)
        return np.array([ZERO] * (self.width - 1) + [ONE])

    def _add_loss(self, loss: Term, design: Array, targets: Array) -> None:
        if isinstance(loss, Hinge):
            self._add_term(loss, Vector(-targets[:, None] * design, np.full(len(targets), ONE), self._weights), ONE)
        elif isinstance(loss, Within):
            self._add_budget([(loss.term, Vector(-design, targets, self._weights))], loss.limit)
        else:
            self._add_term(loss, Vector(-design, targets, self._weights), ONE)

    def _add_term(self, term: Term, vector: Vector, lam: fmpq) -> None:
        if type(term) is NormInf:
            self._add(lam * self._epigraph(term, vector), ZERO, COST)
            return
        for row, offset, weight in zip(*vector, strict=True):
            if weight:
                self._add(row, offset, _piece(term, lam * spec_fraction(term.scale) * weight))

    def _epigraph(self, term: Term, vector: Vector) -> Array:
        """A row that is at least the term, and can equal it. The term must be piecewise linear."""
        is_maximum, helpers = type(term) is NormInf, list[Array]()
        for row, offset, weight in zip(*vector, strict=True):
            if not helpers or not is_maximum:
                helpers.append(self._helper())
            lower, upper, curvature = _piece(Norm1() if is_maximum else term, spec_fraction(term.scale) * weight or ONE)
            if curvature or lower is None or upper is None:
                _refuse(f"a limit on {term!r}")
            for slope in (lower, upper) if weight else (ZERO,):
                self._add(_sum([helpers[-1], -slope * row]), -slope * offset, AT_LEAST_ZERO)
        return _sum(helpers)

    def _add_budget(self, terms: list[tuple[Term, Vector]], limit: float) -> None:
        if limit:
            self._add(-_sum([self._epigraph(*each) for each in terms]), spec_fraction(limit), AT_LEAST_ZERO)
            return
        for term, vector in terms:
            if not type(term).__module__.startswith("convexfit."):  # the built-in ones are 0 only at 0
                _refuse(repr(term))
            for row, offset, weight in zip(*vector, strict=True):
                if weight and term.scale:
                    self._add(row, offset, EQUAL)

    def _add_constraint(self, limit: PlacedConstraint) -> None:
        if limit.range is not None:
            for row, lower, upper in zip(self._matrix(limit.range.view), *limit.range[1:], strict=True):
                if lower > -NO_LIMIT:
                    self._add(row, -spec_fraction(lower), EQUAL if lower == upper else AT_LEAST_ZERO)
                if lower != upper and upper < NO_LIMIT:
                    self._add(-row, spec_fraction(upper), AT_LEAST_ZERO)
        elif isinstance(limit.source, AtMost):
            self._add_budget([(each.term, self._seen_by(each)) for each in limit.terms], limit.source.limit)
        else:
            for part in limit.parts:
                self._add_function(part, limit.source)

    def _add_function(self, part: Any, function: Any) -> None:
        if not all(type(cone) in (Zero, Nonnegative) for cone in part.set.cones):
            _refuse(f"the constraint {written(function)}, which is not linear")
        _check_numbers(part, function, self._problem.n)
        matrix, H = spec_fractions(part.operator.written_out(self._problem.n)), part.set.H
        helpers = [] if H is None else [self._helper() for _ in range(H.shape[1])]
        shifts = np.zeros((len(matrix), 0)) if H is None else spec_fractions(H)
        pieces = [EQUAL if type(cone) is Zero else AT_LEAST_ZERO for cone in part.set.cones for _ in range(cone.count)]
        for row, shift, offset, piece in zip(matrix, shifts, spec_fractions(part.operator.offset), pieces, strict=True):
            self._add(_sum([row, *(a * helper for a, helper in zip(shift, helpers, strict=True) if a)]), offset, piece)

    def _matrix(self, view: View) -> Array:
        matrix = np.zeros((view.size, self._problem.n))
        own = np.eye(view.size) if view.linear is None else dense(view.operator)
        np.add.at(matrix.T, view.columns, own.T)
        return spec_fractions(matrix)

    def _seen_by(self, penalty: PlacedTerm) -> Vector:
        term, view = penalty.term, penalty.view
        if getattr(term.operator, "grid", None) is not None and not all(map(is_plain, dense(view.operator).flat)):
            _refuse("differences on a grid whose quotients are no simple fractions", "Give the operator as a matrix.")
        matrix, weights = self._matrix(view), spec_fractions(penalty.weights)
        if penalty.stretch is not None:
            if type(term) is not SumSquares or view.linear is not None:
                _refuse(f"standardize=True with {term!r}, since a standard deviation is a square root")
            weights = weights * self._variances(penalty.stretch)[view.columns]
        offsets = np.full(view.size, ZERO) if penalty.centre is None else -matrix @ spec_fractions(penalty.centre)
        return Vector(matrix, offsets, weights)

    def _variances(self, stretch: Array) -> Array:
        """A constant column counts as `standardize` counts it."""
        shares = self._weights / self._weights.sum()
        variances = shares @ (self._A - shares @ self._A) ** 2
        return np.array([own or rational(usual) for own, usual in zip(variances, stretch, strict=True)])


def _check_numbers(part: Any, function: Any, n: int) -> None:
    """cvxpy combines a function's constants in floats, so the result may not be the number that was meant."""
    import cvxpy as cp

    def sizes(arrays: Iterable[Any]) -> set[float]:
        return {size for each in arrays if each is not None for size in abs(np.ravel(dense(each))).tolist()}

    with quietly():
        own = sizes(each.value for row in constraints_of(function, cp.Variable(n)) for each in row.constants())
    for number in sizes([part.operator.written_out(n), part.operator.offset, part.set.H]) - own:
        if not is_plain(number):
            what = f"the constraint {written(function)}, in which cvxpy works out {number!r} in floats"
            _refuse(what, "Write it as Linear, with the numbers that you mean.")


def _piece(term: Any, weight: fmpq) -> Piece:
    kind = type(term)
    if kind is SumSquares:
        return Piece(None, None, 1 / (2 * weight))
    if kind is Huber:
        return Piece(-2 * spec_fraction(term.delta) * weight, 2 * spec_fraction(term.delta) * weight, 1 / (2 * weight))
    if kind is Quantile:
        return Piece((spec_fraction(term.tau) - 1) * weight, spec_fraction(term.tau) * weight)
    if kind not in (Norm1, Hinge):
        _refuse(repr(term))
    return Piece(-weight if kind is Norm1 else ZERO, weight)


def _sum(rows: list[Array]) -> Array:
    """Of rows that may lack their last entries."""
    total = np.full(max(map(len, rows), default=0), ZERO)
    for row in rows:
        total[: len(row)] += row
    return total


def _refuse(what: str, advice: str = "Use `solve`, whose answer is certified in floats.") -> NoReturn:
    raise SpecError(f"exact takes linear and quadratic programs of the built-in terms; got {what}. {advice}")


def check_size(count: int, noun: str, most: int) -> None:
    if count > most:
        raise SpecError(f"exact takes at most {most:,} {noun}; got {count:,}. Use `solve`, which has no such limit.")
