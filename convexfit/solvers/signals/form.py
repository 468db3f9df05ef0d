"""A regression as a signal:   minimise ½ Σ weightsⱼ (xⱼ − targetⱼ)² + Σ f(operator(x)),   each f* a box.

A linear constraint is such a term too: its box is unbounded and has no curvature. A term's *force* is its share of the
gradient, operatorᵀ dual. At the optimum the forces cancel.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ...certify.certificate import Candidate, Dual
from ...convex.conjugates import Box
from ...data.block import Block
from ...linalg.matrices import Array, is_dense, or_one
from ...linalg.runs import once
from ...problem import Operator
from ...regression import Regression, is_parabola
from ..dual_repair import GOAL
from ..polyhedral import indicator


@dataclass(frozen=True, eq=False)
class Term:
    """f(operator(x)), where f* is `box`, with any λ in it."""

    box: Box
    operator: Operator


@dataclass(frozen=True, eq=False)
class Squares:
    """½ Σ stiffnessᵢ (gainsᵢ x[nodesᵢ] − valuesᵢ)²: the loss, or a ridge. Only an array of nodes may repeat one."""

    nodes: Array | slice
    gains: Any
    values: Array
    stiffness: Any

    @staticmethod
    def of(ridge: Term) -> Squares:
        operator, gains = ridge.operator, ridge.operator.matrix
        return Squares(operator.index, gains, np.zeros(len(gains)) - operator.offset, 1 / ridge.box.curvature)

    def summed(self, by_row: Any, n: int) -> Array:
        """The total over each node's rows."""
        by_row = np.broadcast_to(by_row, len(self.values))
        if not isinstance(self.nodes, slice):
            return np.bincount(self.nodes, by_row, n)
        return by_row if len(by_row) == n else np.pad(by_row, (0, n - len(by_row)))


class Kinks(NamedTuple):
    """Functions of quantities q[places] with the slope `lower` below `position` and `upper` above it.

    A term's rows are `gains` · (q − position), so its dual is the slope over the gain.
    """

    term: Term
    places: Array | slice
    gains: Any
    position: Any
    lower: Any
    upper: Any

    @staticmethod
    def of(term: Term, places: Array | slice, gains: Any) -> Kinks:
        ends = term.box.lower * gains, term.box.upper * gains
        position = term.operator.zeros if term.operator.has_offset else 0.0
        return Kinks(term, places, gains, position, np.minimum(*ends), np.maximum(*ends))

    def subdifferential(self, q: Array) -> tuple[Array, Array]:
        """Its two ends. An infinite slope belongs to a constraint, which is taken to hold."""
        q = q[self.places]
        is_above = (q > self.position) & (self.upper < np.inf)
        is_below = (q < self.position) & (self.lower > -np.inf)
        return np.where(is_above, self.upper, self.lower), np.where(is_below, self.lower, self.upper)


def over(values: Array, gains: Any) -> Array:
    """values / gains, with no copy for a gain of 1."""
    return values if np.ndim(gains) == 0 and gains == 1 else values / gains


def shared_out(total: Array, q: Array, parts: list[Kinks]) -> tuple[dict[Term, Array], Array]:
    """Subgradients at q whose sum comes as near to `total` as it can. Returns the terms' duals, and that sum."""
    ranges = [part.subdifferential(q) for part in parts]
    slopes = [np.clip(0.0, *ends) for ends in ranges]
    found = np.zeros(len(total))
    for part, slope in zip(parts, slopes, strict=True):
        found[part.places] += slope
    for part, slope, ends in zip(parts, slopes, ranges, strict=True):
        others = found[part.places] - slope
        np.clip(total[part.places] - others, *ends, out=slope)
        found[part.places] = others + slope
    return {part.term: slope / part.gains for part, slope in zip(parts, slopes, strict=True)}, found


@dataclass(frozen=True, eq=False)
class Signal:
    """`penalties` and `constraints` follow the problem's, with None for a penalty that does not count."""

    n: int
    loss: Squares
    penalties: list[Term | None]
    constraints: list[Term]

    @staticmethod
    def of(problem: Regression) -> Signal | None:
        """None unless the problem has this form."""
        if problem.spec.intercept or problem.data.streamed or not is_parabola(problem.loss_shape):
            return None
        counted: list[Any] = problem.counted_penalties
        limits: list[Any] = [indicator(each) for each in problem.constraints]
        if None in limits or not all(isinstance(each.function, Box) for each in counted):
            return None
        block = problem.data.block
        if (rows := single_entries(block)) is None:
            return None
        terms = {each: Term(each.function.times(problem.spec.lam), each.operator) for each in counted}
        return Signal(
            problem.n,
            Squares(*rows, block.b, 1 / np.squeeze(problem.loss_on(block).curvature)),
            [terms.get(each) for each in problem.penalties],
            [Term(each.function, each.operator) for each in limits],
        )

    @cached_property
    def terms(self) -> list[Term]:
        return [each for each in (*self.penalties, *self.constraints) if each is not None]

    @cached_property
    def couplings(self) -> list[Term]:
        """The terms that tie coefficients together."""
        return [each for each in self.terms if not each.operator.is_diagonal]

    @cached_property
    def ridges(self) -> dict[Term, Squares]:
        found = (each for each in self.terms if each.operator.is_diagonal and each.box.is_parabola)
        return {each: Squares.of(each) for each in found}

    @cached_property
    def kinks(self) -> list[Kinks]:
        """The piecewise linear terms on single coefficients."""
        found = (each for each in self.terms if each.operator.is_diagonal and each.box.is_linear)
        return [Kinks.of(each, each.operator.index, each.operator.matrix) for each in found]

    @cached_property
    def bounds(self) -> tuple[Any, Any]:
        """The floor and the ceiling of each coefficient."""
        if not self.kinks:
            return -np.inf, np.inf
        floor, ceiling = np.full(self.n, -np.inf), np.full(self.n, np.inf)
        for _, places, _, position, lower, upper in self.kinks:
            floor[places] = np.maximum(floor[places], np.where(lower == -np.inf, position, -np.inf))
            ceiling[places] = np.minimum(ceiling[places], np.where(upper == np.inf, position, np.inf))
        return floor, ceiling

    @cached_property
    def _squares(self) -> list[tuple[Squares, Array]]:
        """Each with stiffness · gains."""
        return [(each, each.stiffness * each.gains) for each in (self.loss, *self.ridges.values())]

    @cached_property
    def weights(self) -> Array:
        first, *others = (each.summed(pull * each.gains, self.n) for each, pull in self._squares)
        return sum(others, first)

    @cached_property
    def is_observed(self) -> bool:
        """Whether every coefficient has a weight."""
        return bool(once(self.weights).min() > 0)

    @cached_property
    def _is_direct(self) -> bool:
        """Whether row j of the loss is all that weighs on coefficient j."""
        return not self.ridges and isinstance(self.loss.nodes, slice) and self.is_observed

    @cached_property
    def target(self) -> Array:
        """Where there is no weight, it is filled in from the neighbouring columns."""
        if self._is_direct:
            return over(self.loss.values, self.loss.gains)
        target = sum(each.summed(pull * each.values, self.n) for each, pull in self._squares) / or_one(self.weights)
        if self.is_observed or not len(seen := np.flatnonzero(self.weights)):
            return target
        return np.interp(np.arange(self.n), seen, target[seen])

    def candidate(self, x: Array, duals: dict[Term, Array], correction: Array | None = None) -> Candidate:
        """Complete the duals: kinks that have none take up what they can of the forces, and squares the rest."""
        force = np.zeros(self.n)
        for term, dual in duals.items():
            term.operator.add_rmatvec(dual, force)
        if kinks := [each for each in self.kinks if each.term not in duals]:
            more, taken = shared_out(self.weights * (self.target - x) - force, x, kinks)
            duals, force = duals | more, force + taken
        if correction is not None:
            force = self._without_rounding(force, self.weights * (self.target - x - correction), duals)
        loss, *ridges = self._residual_slopes(force)
        duals = duals | {term: -slope for term, slope in zip(self.ridges, ridges, strict=True)}
        penalties = [np.zeros(0) if each is None else duals[each] for each in self.penalties]
        whole = Dual(lambda block, residual: loss, penalties, [duals[each] for each in self.constraints])
        return Candidate(x, whole, [None] * len(self.constraints), correction, is_precise=correction is not None)

    def _without_rounding(self, force: Array, expected: Array, duals: dict[Term, Array]) -> Array:
        """The differences of a large dual are noisy. Move the force by up to that noise, towards the loss's own."""
        magnitude = np.zeros(self.n)
        for term, dual in duals.items():
            term.operator.absolute.add_rmatvec(abs(dual), magnitude)
        return np.clip(expected, force - GOAL * magnitude, force + GOAL * magnitude)

    def _residual_slopes(self, force: Array) -> list[Array]:
        """For each of the squares, the slopes in values − gains · x, at the x where together they balance the force."""
        if self._is_direct:
            return [over(force, self.loss.gains)]
        slopes = [each.stiffness * (each.values - each.gains * self.target[each.nodes]) for each, _ in self._squares]
        counts = np.sum([each.summed(1.0, self.n) for each, _ in self._squares], axis=0)
        for (each, _), slope in zip(self._squares, slopes, strict=True):
            slope[(counts[each.nodes] == 1) & (each.gains != 0)] = 0  # a node's only row has its target exactly
        for _ in range(2):  # the second round takes up the rounding errors of the first
            pairs = list(zip(self._squares, slopes, strict=True))
            balanced = sum(each.summed(each.gains * slope, self.n) for (each, _), slope in pairs)
            shift = (force - balanced) / or_one(self.weights)
            slopes = [slope + pull * shift[each.nodes] for (each, pull), slope in pairs]
        return slopes


def single_entries(block: Block) -> tuple[Array | slice, Any] | None:
    """Each row's column and entry, if no row has two."""
    A, rows = block.A, len(block.b)
    if block.diagonal is not None:
        return slice(rows), 1.0 if block.is_identity else block.diagonal
    is_crowded = (np.count_nonzero(A[0]) > 1 or np.count_nonzero(A) > rows) if is_dense(A) else A.nnz > rows
    if is_crowded:
        return None
    A = sp.csr_array(A)
    counts = np.diff(A.indptr)
    if counts.max() > 1:
        return None
    nodes, gains = np.zeros(rows, int), np.zeros(rows)
    nodes[counts > 0], gains[counts > 0] = A.indices, A.data
    return nodes, gains
