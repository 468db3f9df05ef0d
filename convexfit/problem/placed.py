"""A spec's penalties and constraints, placed on the data's columns and written as rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..linalg.matrices import Array
from ..spec.columns import Columns
from ..spec.conjugates import Box, Conjugate
from ..spec.constraints import AtMost, Bounds, Constraint, Linear, Range, SumTo, written
from ..spec.term import Term, View
from . import foreign
from .rows import AT_MOST_ZERO, Affine, Link, Rows


@dataclass(frozen=True)
class Penalty:
    """One term on given columns: scale · term(view(stretch · x), weights)."""

    term: Term
    view: View
    weights: Array
    stretch: Array | None = None

    @staticmethod
    def of(term: Term, columns: Columns, stretch: Array | None = None) -> Penalty:
        return Penalty(term, *term.place(columns), stretch)

    def stretched(self, x: Array) -> Array:
        return x if self.stretch is None else x * self.stretch

    def value_at(self, seen: Array) -> float:
        """The value at this vector of the view."""
        return self.term.scale * self.term.value(seen, self.weights)

    def value(self, x: Array) -> float:
        return self.value_at(self.view.of(self.stretched(x)))

    def blur(self, x: Array, rounding: float) -> float:
        """How much the value can rise when each coefficient moves by this share of itself."""
        x = self.stretched(x)
        seen, shift = self.view.of(x), self.view.reach(rounding * abs(x))
        return self.value_at(seen + np.copysign(shift, seen)) - self.value_at(seen)

    def counted(self, factor: float) -> tuple[Array, Affine, Conjugate | None] | None:
        """The entries that count, their vector, and the conjugate of factor times the term. None if none counts."""
        entries, factor = np.flatnonzero(self.weights), factor * self.term.scale
        if not factor or not len(entries):
            return None
        vector, shape = Affine.of(self.view, self.stretch), self.term.conjugate(self.weights[entries])
        if shape is None or sum(getattr(shape, "sizes", [len(entries)])) != len(entries):  # whole groups stay
            entries, shape = np.arange(len(self.weights)), self.term.conjugate(self.weights)
        return entries, vector.take(entries), shape and shape.times(factor)

    def write(self, rows: Rows, lam: float) -> list[Link]:
        if not (counted := self.counted(lam)):
            return []
        entries, vector, shape = counted
        if shape is not None:
            return [link._replace(entries=entries) for link in rows.term(vector, shape)]
        rows.costs.append(foreign.add_ceiling(rows, self.term, vector, self.weights, lam * self.term.scale))
        return []


class Limit(NamedTuple):
    """A constraint and its rows. A linear one has a `range` and `links`; AtMost has `terms`."""

    constraint: Constraint
    rows: slice
    range: Range | None = None
    links: tuple[Link, ...] = ()
    terms: tuple[Penalty, ...] = ()

    def describe(self, chosen: Array, columns: Columns) -> list[str]:
        """The entries whose rows are marked in `chosen`, in the user's words."""
        if self.range is None:
            return [written(self.constraint)] * bool(chosen[self.rows].any())
        sides = zip(self.links, ("lower", "lower", "upper"), strict=True)
        found = sorted((j, side) for link, side in sides for j in np.asarray(link.entries)[chosen[link.rows]])
        return [self.range.describe(j, side, columns) for j, side in found]


def write_limit(rows: Rows, constraint: Constraint, columns: Columns) -> Limit:
    start = rows.count
    if isinstance(constraint, Bounds | Linear | SumTo):
        limits = constraint.place(columns)
        links = tuple(rows.between(limits))
        return Limit(constraint, slice(start, rows.count), limits, links)
    if not isinstance(constraint, AtMost):
        foreign.add_function(rows, constraint, Affine.of(View(np.arange(columns.count))))
        return Limit(constraint, slice(start, rows.count))
    terms = tuple(Penalty.of(term, columns) for term in constraint.term)
    counted = [(each, found[1], found[2]) for each in terms if (found := each.counted(1.0))]
    simple = [(vector, shape) for _, vector, shape in counted if shape is not None and _is_simple(shape)]
    if len(simple) < len(counted):
        vectors = [(each, Affine.of(each.view)) for each, _, _ in counted]
        t = np.concatenate([foreign.add_ceiling(rows, p.term, v, p.weights, p.term.scale) for p, v in vectors])
        rows.add(Affine([(t, np.ones((1, len(t))))], np.array([-constraint.limit])), AT_MOST_ZERO)
    elif simple:
        rows.at_most(simple, constraint.limit)
    return Limit(constraint, slice(start, rows.count), terms=terms)


def _is_simple(shape: Conjugate) -> bool:
    """Whether the term is a norm, a pair of sloping lines, or a whole parabola."""
    if not isinstance(shape, Box):
        return True
    ends = np.append(shape.lower, shape.upper)
    return bool(np.isinf(ends).all() if np.any(shape.curvature) else np.isfinite(ends).all() and ends.all())
