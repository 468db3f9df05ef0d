"""A signal whose couplings each span a few neighbouring coefficients, such as differences of any order.

Stack the terms' rows as v = Dx + h, with duals u in their boxes. The optimum has

    W(x − target) + Dᵀu = 0,     v − curvature · u = the multipliers of the box's ends,

and Mehrotra's interior-point method solves that through the banded matrix W + DᵀGD. Over a stretch of L points with no
knot, differences of order k give it a condition number near L²ᵏ, which is soon too much for float64. So the matrix is
never formed, and its factor and x are held in twice that precision. A step takes linear time and memory.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from ...certify.certificate import Candidate
from ...conic.rows import Expression
from ...linalg.matrices import EPS, Array, or_one, peak, squares
from ...linalg.stencil import Stencil
from ...problem import Operator
from ..barrier import Barrier, per_row
from ..base import Clock
from .form import Signal, Term

# A row weighs at most this many times a typical point. Differences of order 4 over a million points need about that,
# and its root leaves the factor ten digits of W.
STIFFEST = 1e44
# The active set is tried when the gap falls to each of these shares of the objective.
TRIED_GAPS = (1e-11, 1e-14, 1e-17)
NEGLIGIBLE_DUAL = 1e-20  # of the largest: what two rounds of refinement leave of a dual of 0
# On an active set, a point with no weight may be free to move. This share of a typical weight keeps it in place.
PROXIMAL_WEIGHT = EPS**0.5
MOST_STEPS = 200
PATIENCE = 20  # steps in which the gap must halve


def bandwidth(signal: Signal) -> int:
    return max(_width(each.operator) for each in signal.terms)


def _width(operator: Operator) -> int:
    """The most that a row's columns span."""
    if operator.is_diagonal:
        return 1
    if isinstance(operator.linear, Stencil) and isinstance(operator.index, slice):
        return len(operator.linear.entries)
    matrix = operator.matrix
    columns, firsts = operator.columns[matrix.indices], matrix.indptr[:-1][np.diff(matrix.indptr) > 0]
    return 1 + int((np.maximum.reduceat(columns, firsts) - np.minimum.reduceat(columns, firsts)).max(initial=0))


class Band:
    """The method's state on one signal."""

    def __init__(self, signal: Signal, clock: Clock) -> None:
        self.signal, self.clock = signal, clock
        self.terms: list[Term] = [each for each in signal.terms if each not in signal.ridges]
        self.counts = [each.operator.linear.shape[0] for each in self.terms]
        D = sp.vstack([Expression.of(each.operator).matrix(signal.n) for each in self.terms], format="csr")
        D.sort_indices()
        self.D = D.indptr.astype(np.int64), D.indices.astype(np.int32), D.data
        filled = np.flatnonzero(np.diff(D.indptr))
        self.order = filled[np.argsort(D.indices[D.indptr[filled]], kind="stable")]
        boxes = [each.box.arrays for each in self.terms]
        self.offset = per_row((each.operator.offset for each in self.terms), self.counts)
        lower, upper, self.curvature = (per_row(parts, self.counts) for parts in zip(*boxes, strict=True))
        self.band = np.empty((signal.n, bandwidth(signal), 2))
        self.x = np.column_stack([signal.target, np.zeros(signal.n)])
        lengths, weight = or_one(np.sqrt(squares(D.T))), float(signal.weights.mean()) or 1.0
        self.least_compliance = lengths**2 / (STIFFEST * weight)
        self._start(lower, upper, lengths, weight)

    def _start(self, lower: Array, upper: Array, lengths: Array, weight: float) -> None:
        """At the target, with duals in the middle of their boxes, or as far inside as they may have to go.

        The dual of differences of order k is a k-fold sum of residuals. It comes down in a few steps, but grows slowly.
        """
        v = self._at(self.x, self.offset)
        spread = float(np.std(self.signal.target) + np.mean(abs(v) / lengths)) or 1.0
        orders = (_width(each.operator) - 1 for each in self.terms)
        growth = per_row((min(float(self.signal.n) ** order, STIFFEST**0.5) for order in orders), self.counts)
        depth = np.minimum((upper - lower) / 2, growth * weight * spread / lengths)
        self.u = np.clip(0.0, lower + depth, upper - depth)
        self.ends = ends = Barrier(self.u, lower, upper)
        multipliers = np.maximum(ends.sign * v[ends.rows], 0) + spread * lengths[ends.rows]
        # All get the largest product, since a start far from the central path allows only tiny steps.
        ends.multiplier = peak(ends.slack * multipliers) / ends.slack
        self.has_ends = len(ends.rows) > 0
        self.least_objective = EPS**2 * weight * spread**2

    def candidates(self) -> Iterator[Candidate]:
        """Ever closer to the optimum. Those on an active set have exact zeros and bounds."""
        goals, last_gap, last_gain = list(TRIED_GAPS) if self.has_ends else [], np.inf, 0
        for count in range(MOST_STEPS):
            if not goals:
                break
            self.clock.check()
            v = self._at(self.x, self.offset)
            gap, objective = self._gap(v)
            if not np.isfinite(gap):
                return
            if gap <= last_gap / 2:
                last_gap, last_gain = gap, count
            elif count - last_gain > PATIENCE:
                break
            if gap <= goals[0] * objective:
                yield self._on_active_set()
                goals = [each for each in goals if each * objective < gap]
            self._advance(v)
        yield self._candidate(self.x, self.u) if self.has_ends else self._on_active_set()

    def _at(self, x: Array, offset: Array) -> Array:
        from .band_loops import apply

        apply(*self.D, x, offset, values := np.empty(len(offset)))
        return values

    def _gradient(self, x: Array) -> Array:
        return self.signal.weights * ((x[:, 0] - self.signal.target) + x[:, 1])

    def _gap(self, v: Array) -> tuple[float, float]:
        """Complementarity plus the residuals of the rows at their duals' prices; and about the objective."""
        residual = v - self.curvature * self.u - self.ends.by_row(self.ends.sign * self.ends.multiplier)
        gap = self.ends.gap + abs(residual) @ abs(self.u)
        objective = self._gradient(self.x) @ (self.x[:, 0] - self.signal.target) / 2 + abs(self.u @ v)
        return float(gap), float(objective + self.least_objective)

    def _stiffness(self) -> Array:
        """G, the change in a row's dual for a unit change in its value."""
        compliance = self.curvature + self.ends.by_row(self.ends.multiplier / self.ends.slack)
        return 1 / np.maximum(compliance, self.least_compliance)

    def _factorise(self, diagonal: Array, G: Array) -> None:
        from .band_loops import factorise

        factorise(*self.D, self.order, diagonal, G, self.band)
        self.clock.check()

    def _newton(self, x: Array, u: Array, G: Array, e: Array) -> tuple[Array, Array]:
        """The dx and du = G(D dx + e) that balance the forces."""
        from .band_loops import substitute

        substitute(*self.D, self.band, self._gradient(x), u, G, e, dx := np.empty_like(x))
        return dx, G * self._at(dx, e)

    def _advance(self, v: Array) -> None:
        """One predictor and corrector."""
        from .band_loops import advance

        self._factorise(self.signal.weights, G := self._stiffness())
        residual = v - self.curvature * self.u
        length, dx, du = self.ends.advance(lambda aims: self._newton(self.x, self.u, G, residual - aims))
        advance(self.x, length, dx)
        self.u += length * du

    def _on_active_set(self) -> Candidate:
        """Fix the duals that are reaching an end of their box, and solve for the others."""
        from .band_loops import advance

        x, u, G = self.x.copy(), self.u.copy(), self._stiffness()
        rows = self.ends.rows[self.ends.is_active]
        u[rows], G[rows] = self.ends.limit[self.ends.is_active], 0.0
        weights = self.signal.weights
        anchor = PROXIMAL_WEIGHT * weights.mean() if self.has_ends else 0.0
        self._factorise(np.where(weights > 0, weights, anchor), G)
        for _ in range(2):  # the second round refines the first
            dx, du = self._newton(x, u, G, self._at(x, self.offset) - self.curvature * u)
            advance(x, 1.0, dx)
            u += du
        if not self.signal.is_observed:  # where nothing pulls, only duals of exactly 0 balance
            is_beside_gap = np.concatenate(
                [each.operator.absolute.matvec(1.0 * (weights == 0)) > 0 for each in self.terms]
            )
            u[abs(u) < np.where(is_beside_gap, EPS, NEGLIGIBLE_DUAL) * peak(u)] = 0
        is_free = dict(zip(self.terms, self._by_term(G > 0), strict=True))
        for each in self.signal.kinks:
            nodes = each.term.operator.columns[is_free[each.term]]
            x[nodes, 0], x[nodes, 1] = np.broadcast_to(each.position, len(each.gains))[is_free[each.term]], 0.0
        return self._candidate(x, u)

    def _by_term(self, rows: Array) -> list[Array]:
        return np.split(rows, np.cumsum(self.counts[:-1], dtype=int))

    def _candidate(self, x: Array, u: Array) -> Candidate:
        point = np.clip(x[:, 0], *self.signal.bounds)
        correction = np.where(point == x[:, 0], x[:, 1], 0.0)
        duals = {term: term.box.project(dual) for term, dual in zip(self.terms, self._by_term(u), strict=True)}
        return self.signal.candidate(point, duals, correction)
