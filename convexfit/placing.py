"""A spec's penalties and constraints, placed on the data's columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from . import cvxpy_forms
from .convex.cones import Nonnegative, Zero
from .convex.conic_forms import ConicFunction, ConicSet
from .convex.conjugates import Box, Conjugate
from .errors import SpecError
from .linalg.matrices import Array, or_one, scaled
from .linalg.runs import once, repeated
from .linalg.stencil import Stencil
from .problem import Budget, Constraint, Function, Membership, Operator, Penalty
from .spec import constraints
from .spec.arguments import brief
from .spec.columns import Columns
from .spec.constraints import AtMost, Bounds, Linear, Range, SumTo, written
from .spec.term import Term, View
from .spec.terms import Huber, Norm1, Quantile, SumSquares

NO_LIMIT = 1e150  # such as the largest float, which people write for infinity
# A term's value and conjugate are compared on vectors of these sizes, to this relative accuracy.
PROBED_SIZES, PROBE_TOLERANCE = np.geomspace(1e-6, 1e6, 9), 1e-9
# These treat all entries alike.
UNIFORM_TERMS = SumSquares, Norm1, Huber, Quantile


def conjugate_of(term: Term, w: Array) -> Conjugate | None:
    """The conjugate of the term with its factor. A user's own is checked against the term's value."""
    shape = term.conjugate(w)
    if shape is not None and not type(term).__module__.startswith("convexfit."):
        for size in (*PROBED_SIZES, *-PROBED_SIZES):
            v = size * np.cos(np.arange(len(w)))
            if not np.isclose(shape.value(v), value := term.value(v, w), PROBE_TOLERANCE, 0):
                raise SpecError(
                    f"The value and the conjugate of {term!r} disagree: on a vector of size {size:g} with the weights "
                    f"{brief(w)} they give {value:.10g} and {shape.value(v):.10g}. "
                    "Correct one of them, or leave out `conjugate`."
                )
    return shape if shape is None or term.scale == 1 else shape.times(term.scale)


def _marked(mask: Array, count: int) -> Array:
    """The positions that a mask marks. A single mark holds for all `count`."""
    return mask.nonzero()[0] if len(mask) == count else np.arange(count if mask[0] else 0)


def _conjugate_for(term: Term, weights: Array) -> Conjugate | None:
    """With 1 for each weight of 0. Under one weight for all, a box has one number in each field."""
    if len(weights) > 1 and len(weight := once(weights)) == 1 and type(term) in UNIFORM_TERMS:
        box: Any = conjugate_of(term, weight)
        return Box(*(each.item() for each in box.arrays))
    return conjugate_of(term, or_one(weights))


def _operator(view: View, rows: Array, stretch: Array | None = None, offset: Array | float = 0.0) -> Operator:
    """These rows of a view, of coefficients that are first multiplied by `stretch`. A diagonal is stored as one."""
    if isinstance(view.linear, Stencil) and len(rows) == view.size and stretch is None:
        return Operator(view.columns, view.linear, offset)
    columns, matrix = view.columns, view.operator
    if matrix is None:
        columns, entries = columns[rows], np.ones(len(rows))
    else:
        matrix = matrix if len(rows) == view.size else matrix[rows]
        if (np.diff(matrix.indptr) != 1).any():
            return Operator(columns, scaled(matrix, None, None if stretch is None else stretch[columns]), offset)
        columns, entries = columns[matrix.indices], matrix.data
    entries = entries if stretch is None else entries * stretch[columns]
    if entries.all() and np.bincount(columns).max(initial=0) <= 1:
        return Operator(columns, entries, offset)
    distinct, places = np.unique(columns, return_inverse=True)
    return Operator(distinct, sp.csr_array((entries, places, np.arange(len(rows) + 1))), offset)


@dataclass(frozen=True, eq=False)
class PlacedTerm(Penalty):
    """A term as a penalty. `entries` are those of its view that count; `weights` has one for every entry."""

    term: Term
    view: View
    weights: Array
    entries: Array
    stretch: Array | None
    centre: Array | None  # for every coefficient

    @staticmethod
    def of(term: Term, columns: Columns, stretch: Array | None = None) -> PlacedTerm:
        term = term.resolved(columns)
        view, weights = term.place(columns)
        entries = _marked(once(weights) * term.scale != 0, view.size)
        shape = _conjugate_for(term, weights) if len(entries) else Box(0.0, 0.0)
        function: Function
        if shape is None:
            entries, function = np.arange(view.size), cvxpy_forms.conic_function(term, weights)
        else:
            if stretch is not None and view.linear is None:
                entries = entries[stretch[view.columns[entries]] > 0]
            function = shape if len(entries) == view.size else shape.take(entries) if len(entries) else Box(0.0, 0.0)
        operator, centre = _operator(view, entries, stretch), term.centre(columns)
        operator = operator if centre is None else operator.centred_on(centre)
        return PlacedTerm(function, operator, term, view, weights, entries, stretch, centre)

    @cached_property
    def conic_function(self) -> ConicFunction:
        """The same function in conic form."""
        is_conic = isinstance(self.function, ConicFunction)
        return self.function if is_conic else cvxpy_forms.conic_function(self.term, self.weights[self.entries])  # type: ignore[return-value]


class Side(NamedTuple):
    """The entries of a linear constraint that are equalities, or that have a lower or an upper limit."""

    name: str
    entries: Array

    @property
    def sign(self) -> int:
        return -1 if self.name == "upper" else 1


class PlacedConstraint(NamedTuple):
    """A spec's constraint, and the `parts` that it comes to. A linear one has a `range`, and a part for each side."""

    source: constraints.Constraint
    parts: tuple[Constraint, ...]
    range: Range | None = None
    sides: tuple[Side, ...] = ()
    terms: tuple[PlacedTerm, ...] = ()

    def describe(self, chosen: list[Array], columns: Columns) -> list[str]:
        """In the user's words, the entries that are marked in `chosen`, which holds a mask for each part."""
        if self.range is None:
            return [written(self.source)] if any(mask.any() for mask in chosen) else []
        found = sorted(
            (j, side.name) for side, mask in zip(self.sides, chosen, strict=True) for j in side.entries[mask]
        )
        return [self.range.describe(j, side, columns) for j, side in found]


def place_constraint(source: constraints.Constraint, columns: Columns, borrowed: set[int]) -> PlacedConstraint:
    """`borrowed` collects the ids of the cvxpy variables that constraint functions bring."""
    if isinstance(source, Bounds | Linear | SumTo):
        return _linear(source, source.place(columns))
    if not isinstance(source, AtMost):
        part = cvxpy_forms.membership(source, columns.count, borrowed)
        return PlacedConstraint(source, () if part is None else (part,))
    terms = tuple(PlacedTerm.of(term, columns) for term in source.term)
    counted = tuple(each for each in terms if len(each.entries))
    if source.limit == 0 and all(_is_zero_only_at_zero(each) for each in counted):
        return PlacedConstraint(source, held_at_zero(counted), terms=terms)
    return PlacedConstraint(source, (Budget(counted, source.limit),) if counted else (), terms=terms)


def held_at_zero(terms: Sequence[PlacedTerm]) -> tuple[Membership, ...]:
    """The constraints that the vectors which these terms look at are 0."""
    return tuple(Membership(ConicSet((Zero(np.ones(len(each.entries), int)),)), each.operator) for each in terms)


def _is_zero_only_at_zero(penalty: Penalty) -> bool:
    function = penalty.function
    if isinstance(function, Box):
        return bool(np.all(function.lower) and np.all(function.upper))
    return not isinstance(function, ConicFunction)


def _linear(source: constraints.Constraint, limits: Range) -> PlacedConstraint:
    """Infinite limits are left out."""
    lower, upper, count = once(limits.lower), once(limits.upper), limits.view.size
    is_equality, parts, sides = lower == upper, [], []
    for name, cone, limit, wanted in (
        ("equal", Zero, lower, is_equality),
        ("lower", Nonnegative, lower, ~is_equality & (lower > -NO_LIMIT)),
        ("upper", Nonnegative, upper, ~is_equality & (upper < NO_LIMIT)),
    ):
        if len(entries := _marked(wanted, count)):
            offset = -limit[entries] if len(limit) == count else -limit[0]
            side, rows = Side(name, entries), _operator(limits.view, entries, offset=offset)
            rows = rows if side.sign > 0 else Operator(rows.columns, -rows.linear, -rows.offset)
            parts.append(Membership(ConicSet((cone(repeated(1, len(entries))),)), rows))
            sides.append(side)
    return PlacedConstraint(source, tuple(parts), limits, tuple(sides))
