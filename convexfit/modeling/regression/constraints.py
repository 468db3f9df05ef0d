"""Turn a model's constraints into a spec's, and the fit's multipliers back into their duals."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, NonNeg, Zero

from ...linalg.matrices import Array
from ...spec.columns import Columns
from ...spec.constraints import Bounds, Linear, SumTo
from ..affine import Affine, Reader, ScaledMatrix, Unreadable, entries, stacked
from ..trees import Node, attributes
from .auxiliaries import LINEAR, SIGNS
from .operators import compact, on, operator, tidy

_MOST_SUMS = 3  # each SumTo is a constraint of its own, so more equalities than this share the one Linear


class Side(NamedTuple):
    """A linear constraint as `affine` ≤ 0, or = 0."""

    affine: Affine
    is_equality: bool = False


class _Link(NamedTuple):
    """The entries `places` of a multiplier, clipped and divided, are the duals of `rows`."""

    places: Array
    rows: Array
    divisor: Any
    least: float = -np.inf
    greatest: float = np.inf


def side_of(constraint: Node, read: Reader) -> Side:
    if not isinstance(constraint, LINEAR):
        raise Unreadable
    sign = -1 if isinstance(constraint, NonNeg) else 1
    return Side(read(constraint.expr) * sign, isinstance(constraint, Equality | Zero))


def declared(variable: cp.Variable) -> list[Side]:
    """The limits that a variable was made with."""
    own = attributes(variable)
    limits = [(SIGNS[name], np.zeros(variable.size)) for name in own & SIGNS.keys()]
    if "bounds" in own:
        for sign, bound in zip((-1.0, 1.0), variable.bounds, strict=True):
            limits.append((sign, entries(cp.Expression.cast(bound), variable.shape)))
    return [Side(Affine({variable.id: ScaledMatrix(sign)}, -sign * limit)) for sign, limit in limits]


class LinearConstraints:
    """Rows M x + o ≤ 0 or = 0, gathered into at most one Bounds, a few SumTo and one Linear: `constraints`."""

    def __init__(self, rows: list[Side], widths: Mapping[int, int]) -> None:
        self._rows, self._widths = rows, dict(widths)
        self._sizes = [side.size for side, _ in rows]
        self.constraints: list[Any] = []
        self._links: list[list[_Link]] = []  # for each of those
        if not rows:
            return
        whole = stacked([side for side, _ in rows], widths)
        self._matrix, self._limit = tidy(whole.matrix(widths)), -whole.offset
        self._equal = np.repeat([equality for _, equality in rows], self._sizes)
        counts = np.diff(self._matrix.indptr)
        idle = ~self._equal & (self._limit == np.inf)
        idle |= (counts == 0) & np.where(self._equal, self._limit == 0, self._limit >= 0)
        if not (idle | (np.isfinite(self._limit) & (counts > 0))).all():
            raise Unreadable
        self._add_bounds(np.flatnonzero(~idle & (counts == 1)))
        others = np.flatnonzero(~idle & (counts > 1))
        if 0 < self._equal[others].sum() <= _MOST_SUMS:
            sums = [row for row in others[self._equal[others]].tolist() if self._add_sum(row)]
            others = np.setdiff1d(others, sums)
        self._add_linear(others)

    def is_for(self, rows: list[Side], widths: Mapping[int, int]) -> bool:
        """Whether these are the rows that it was made of."""
        if list(widths.items()) != list(self._widths.items()) or len(rows) != len(self._rows):
            return False
        return all(
            equality == was_equality and np.array_equal(side.offset, before.offset) and side.has_blocks_of(before)
            for (side, equality), (before, was_equality) in zip(rows, self._rows, strict=True)
        )

    def _add_bounds(self, rows: Array) -> None:
        if not len(rows):
            return
        picked = self._matrix[rows]
        columns, places = np.unique(picked.indices, return_inverse=True)
        values, limits, links = self._limit[rows] / picked.data + 0.0, [], []
        for sign in (-1, 1):
            # Of the rows that limit one column on this side, the tightest counts.
            found = np.flatnonzero(self._equal[rows] | (sign * picked.data > 0))
            found = found[np.argsort(sign * values[found], kind="stable")]
            found = found[np.unique(places[found], return_index=True)[1]]
            limits.append(np.full(len(columns), sign * np.inf))
            limits[-1][places[found]] = values[found]
            least, greatest = (-np.inf, 0.0) if sign < 0 else (0.0, np.inf)
            links.append(_Link(places[found], rows[found], picked.data[found], least, greatest))
        self.constraints.append(Bounds(*_pair(*limits), on=on(columns, picked.shape[1])))
        self._links.append(links)

    def _add_sum(self, row: int) -> bool:
        picked = self._matrix[[row]]
        k = picked.data[0]
        if (picked.data != k).any():
            return False
        self.constraints.append(SumTo(self._limit[row] / k + 0.0, on=on(picked.indices, picked.shape[1])))
        self._links.append([_Link(np.array([0]), np.array([row]), k)])
        return True

    def _add_linear(self, rows: Array) -> None:
        if not len(rows):
            return
        named, k = operator(self._matrix[rows])
        limit = self._limit[rows] / k + 0.0
        open_side = np.where(self._equal[rows], limit, -np.sign(k) * np.inf)
        self.constraints.append(Linear(named, *(_pair(open_side, limit) if k > 0 else _pair(limit, open_side))))
        self._links.append([_Link(np.arange(len(rows)), rows, k)])

    def duals(self, multipliers: Sequence[Array]) -> list[Array]:
        """A dual vector for each of the given rows' constraints, from a multiplier for each of `constraints`."""
        found = np.zeros((*(multipliers[0].shape[:-1] if multipliers else ()), sum(self._sizes)))
        for multiplier, links in zip(multipliers, self._links, strict=True):
            for places, rows, divisor, least, greatest in links:
                found[..., rows] += np.clip(multiplier[..., places], least, greatest) / divisor
        return np.split(found, np.cumsum(self._sizes), axis=-1)[:-1]

    def named_in(self, conflict: Collection[str]) -> list[int]:
        """The places, among the given rows' constraints, of those that an InfeasibleError names."""
        columns, named = Columns(sum(self._widths.values()), None), []
        for constraint, links in zip(self.constraints, self._links, strict=True):
            limits = constraint.place(columns)
            for places, rows, _, least, _ in links:
                for place, row in zip(places, rows, strict=True):
                    low, high = limits.lower[place], limits.upper[place]
                    is_upper = (least == 0 or low == -np.inf) and low != high
                    if limits.describe(place, "upper" if is_upper else "lower", columns) in conflict:
                        named.append(row)
        return np.unique(np.searchsorted(np.cumsum(self._sizes), named, side="right")).tolist()


def _pair(lower: Array, upper: Array) -> tuple[Any, Any]:
    if (lower > upper).any():
        return lower, upper  # as lists, so that `solve` reports the conflict
    low, high = (None if np.isinf(limit).all() else compact(limit) for limit in (lower, upper))
    return low, high
