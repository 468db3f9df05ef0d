"""Write terms and constraints as a program's rows, from the shapes of their conjugates."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import Array, Matrix, is_dense, scaled
from ..spec.conjugates import Balls, Box, Conjugate, Diamond
from ..spec.constraints import Range
from ..spec.term import View
from .cones import Cones, SecondOrder
from .program import Program, Tile

AT_MOST_ZERO, AT_LEAST_ZERO, ZERO = Box(0.0, np.inf), Box(-np.inf, 0.0), Box(-np.inf, np.inf)
NO_LIMIT = 1e150  # such as the largest float, which people write for infinity


class Affine(NamedTuple):
    """A vector offset + Σ matrix @ z[columns]. A one-dimensional matrix is a diagonal."""

    parts: list[tuple[Array, Matrix]]
    offset: Array
    data: int = 0  # how many of the leading parts are the user's data

    @staticmethod
    def of(view: View, stretch: Array | None = None) -> Affine:
        """What a view sees of the coefficients, each first multiplied by its `stretch`."""
        factors = None if stretch is None else stretch[view.columns]
        if view.operator is not None:
            return Affine([(view.columns, scaled(view.operator, None, factors))], np.zeros(view.size))
        return Affine([(view.columns, np.ones(view.size) if factors is None else factors)], np.zeros(view.size))

    def times(self, w: Array | float) -> Affine:
        if np.all(w == 1):
            return self
        each = np.broadcast_to(w, self.offset.shape)
        parts = [(columns, M * each if M.ndim == 1 else scaled(M, each)) for columns, M in self.parts]
        return Affine(parts, self.offset * each, self.data)

    def take(self, rows: Array) -> Affine:
        if len(rows) == len(self.offset):
            return self
        parts = [(columns[rows] if M.ndim == 1 else columns, M[rows]) for columns, M in self.parts]
        return Affine(parts, self.offset[rows], self.data)

    def plus(self, offset: Array | float, *parts: tuple[Array, Matrix]) -> Affine:
        return Affine([*self.parts, *parts], self.offset + offset, self.data)

    def matrix(self, width: int) -> sp.csr_array:
        total = sp.csr_array((len(self.offset), width))
        for columns, M in self.parts:
            entries = sp.coo_array(sp.diags_array(M) if M.ndim == 1 else M)
            total += sp.csr_array((entries.data, (entries.row, columns[entries.col])), total.shape)
        return total


class Link(NamedTuple):
    """Ties a term's or constraint's entries to rows: `factor` times the rows' dual adds to the entries' multiplier."""

    rows: slice
    entries: Array | slice = slice(None)
    factor: Array | float = 1.0


def multiplier(links: list[Link], size: int, y: Array) -> Array:
    total = np.zeros(size)
    for rows, entries, factor in links:
        total[entries] += factor * y[rows]
    return total


@dataclass
class Rows:
    """A program in the making."""

    width: int
    count: int = 0
    tiles: list[Tile] = field(default_factory=list)
    runs: list[tuple[slice, Array, Box]] = field(default_factory=list)
    cones: list[Cones] = field(default_factory=list)
    costs: list[Array] = field(default_factory=list)  # helper variables that count once in the objective
    boosts: dict[int, Array] = field(default_factory=dict)  # for rotated cones, by their first row
    borrowed: set[int] = field(default_factory=set)  # the ids of the user's own cvxpy variables

    def copy(self) -> Rows:
        return Rows(**{name: copy.copy(value) for name, value in vars(self).items()})

    def variables(self, count: int) -> Array:
        self.width += count
        return np.arange(self.width - count, self.width)

    def add(self, vector: Affine, box: Box) -> slice:
        rows = slice(self.count, self.count + len(vector.offset))
        self.count = rows.stop
        self.runs.append((rows, vector.offset, box))
        for i, (columns, M) in enumerate(vector.parts if len(vector.offset) else ()):
            if not is_dense(M) and M.format == "csr" and i >= vector.data and (np.diff(M.indptr) == 1).all():
                columns, M = columns[M.indices], M.data
            lone = M.ndim == len(vector.parts) == 1 and bool(M.all())
            self.tiles.append(Tile(rows, columns, M, lone, i < vector.data))
        return rows

    def second_order(self, heads: Affine, bodies: list[Affine], sizes: Array) -> slice:
        """Each head is at least the length of its run of the bodies. Returns the bodies' rows."""
        top = self.add(heads, ZERO)
        for body in bodies:
            self.add(body, ZERO)
        order = np.insert(np.arange(top.stop, self.count), np.cumsum(sizes) - sizes, np.arange(top.start, top.stop))
        self.cones.append(SecondOrder(order, sizes + 1))
        return slice(top.stop, self.count)

    def term(self, vector: Affine, shape: Conjugate) -> list[Link]:
        """Add a term to the objective."""
        if isinstance(shape, Box):
            return [Link(self.add(vector, shape))]
        ceilings, links = self.ceilings(vector, shape)
        self.costs.append(ceilings)
        return links

    def ceilings(self, vector: Affine, shape: Diamond | Balls) -> tuple[Array, list[Link]]:
        """New variables whose sum is at least a norm."""
        if isinstance(shape, Balls):
            t = self.variables(len(shape.sizes))
            heads = Affine([(t, np.ones(len(t)))], np.zeros(len(t)))
            rows = self.second_order(heads, [vector.times(shape.stretch)], shape.sizes)
            return t, [Link(rows, factor=shape.stretch)]
        t, weighted, ones = self.variables(1), vector.times(shape.weights), np.ones((len(vector.offset), 1))
        above, below = weighted.plus(0, (t, -ones)), weighted.plus(0, (t, ones))
        sides = self.add(above, AT_MOST_ZERO), self.add(below, AT_LEAST_ZERO)
        return t, [Link(rows, factor=shape.weights) for rows in sides]

    def at_most(self, terms: list[tuple[Affine, Conjugate]], limit: float) -> None:
        """Hold a sum of terms under a limit. A Box here is either two lines or a whole parabola."""
        if limit == 0:
            for vector, shape in terms:
                self.add(vector.take(np.flatnonzero(shape.stretch)) if isinstance(shape, Balls) else vector, ZERO)
            return
        ceilings = []
        for vector, shape in terms:
            size = len(vector.offset)
            if not isinstance(shape, Box):
                t = self.ceilings(vector, shape)[0]
            elif np.any(shape.curvature):
                # ‖u‖² ≤ t as ‖(limit − t, 2√limit · u)‖ ≤ limit + t, whose entries are all of one size.
                t, total = self.variables(1), np.array([limit])
                bodies = [Affine([(t, -np.ones((1, 1)))], total), vector.times(np.sqrt(2 * limit / shape.curvature))]
                self.second_order(Affine([(t, np.ones((1, 1)))], total), bodies, np.array([size + 1]))
            else:
                t = self.variables(size)
                for slope in (shape.lower, shape.upper):
                    self.add(vector.times(slope).plus(0, (t, -np.ones(size))), AT_MOST_ZERO)
            ceilings.append(t)
        t = np.concatenate(ceilings)
        self.add(Affine([(t, np.ones((1, len(t))))], np.array([-limit])), AT_MOST_ZERO)

    def between(self, limits: Range) -> list[Link]:
        """Add a linear constraint, leaving out infinite limits. The links are for equalities, lower, then upper."""
        vector, equal, links = Affine.of(limits.view), limits.lower == limits.upper, []
        for limit, wanted, box in (
            (limits.lower, equal, ZERO),
            (limits.lower, ~equal & (limits.lower > -NO_LIMIT), AT_LEAST_ZERO),
            (limits.upper, ~equal & (limits.upper < NO_LIMIT), AT_MOST_ZERO),
        ):
            entries = np.flatnonzero(wanted)
            links.append(Link(self.add(vector.take(entries).plus(-limit[entries]), box), entries))
        return links

    def program(
        self, z: Array, n: int, lengths: Array, fixed: int, slope: Array | float = 0, rest: float = 0
    ) -> Program:
        """The program centred on z. Rows past `fixed` are the loss's, whose offsets are already those at z.

        `slope` and `rest` are the gradient and value at z of the part of the loss that has no rows.
        """
        z, p = np.concatenate([z[: self.width], np.zeros(max(self.width - len(z), 0))]), len(lengths)
        d, lower, upper, curvature = np.empty((4, self.count))
        for rows, offset, box in self.runs:
            d[rows], lower[rows], upper[rows], curvature[rows] = offset, box.lower, box.upper, box.curvature
        origin, helpers, cost = d[:fixed].copy(), np.concatenate([np.zeros(p), z[p:]]), np.zeros(self.width)
        for tile in self.tiles:
            if not tile.data:
                d[tile.rows] += tile.times(z if tile.rows.start < fixed else helpers)
        for variables in self.costs:
            cost[variables] = 1
        constant = rest + float(cost @ z)
        cost[:p] = slope
        return Program(
            tuple(self.tiles), z, d, lower, upper, curvature, tuple(self.cones), cost, constant, origin, n, lengths
        )
