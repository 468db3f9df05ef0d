"""A signal whose couplings each span a few neighbouring coefficients, such as differences of any order.

Stack the terms' rows as v = Dx + h, with duals u in their boxes. The optimum has

    W(x − target) + Dᵀu = 0,     v − curvature · u = the multipliers of the box's ends,

and Mehrotra's interior-point method solves that through the banded matrix W + DᵀGD. Over a stretch of L points with no
knot, differences of order k give it a condition number near L²ᵏ, which is soon too much for float64. So the matrix is
never formed, and its factor and x are held in twice that precision. A step takes linear time and memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ...certify.certificate import Candidate
from ...linalg.matrices import EPS, Array, or_one, peak, squares
from ...linalg.stencil import Stencil
from ...problem import Operator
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
TO_BOUNDARY = 0.99  # the share of the way that a step may go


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


def _rows(operator: Operator, n: int) -> sp.csr_array:
    """The operator's matrix, on all n columns."""
    matrix = sp.csr_array(sp.diags_array(operator.matrix) if operator.is_diagonal else operator.matrix)
    return sp.csr_array((matrix.data, operator.columns[matrix.indices], matrix.indptr), (matrix.shape[0], n))


@dataclass
class End:
    """The finite lower (sign −1) or upper (sign 1) ends of the boxes: slack = sign · (limit − u[rows]) ≥ 0."""

    sign: int
    rows: Array | slice
    limit: Array
    slack: Array
    multiplier: Array
    is_active: Any = False  # whether the last step shrank the slack by more than the multiplier (Tapia)


class Step(NamedTuple):
    x: Array
    u: Array
    ends: list[tuple[Array, Array]]  # the change in each slack and multiplier


class Band:
    """The method's state on one signal."""

    def __init__(self, signal: Signal, clock: Clock) -> None:
        self.signal, self.clock = signal, clock
        self.terms: list[Term] = [each for each in signal.terms if each not in signal.ridges]
        self.counts = [each.operator.linear.shape[0] for each in self.terms]
        D = sp.vstack([_rows(each.operator, signal.n) for each in self.terms], format="csr")
        D.sort_indices()
        self.D = D.indptr.astype(np.int64), D.indices.astype(np.int32), D.data
        filled = np.flatnonzero(np.diff(D.indptr))
        self.order = filled[np.argsort(D.indices[D.indptr[filled]], kind="stable")]
        self.offset = self._stacked(each.operator.offset for each in self.terms)
        self.curvature = self._stacked(each.box.curvature for each in self.terms)
        self.band = np.empty((signal.n, bandwidth(signal), 2))
        self.x = np.column_stack([signal.target, np.zeros(signal.n)])
        lengths, weight = or_one(np.sqrt(squares(D.T))), float(signal.weights.mean()) or 1.0
        self.least_compliance = lengths**2 / (STIFFEST * weight)
        self._start(lengths, weight)

    def _stacked(self, parts: Iterator[Any]) -> Array:
        return np.concatenate([np.broadcast_to(*each) for each in zip(parts, self.counts, strict=True)], dtype=float)

    def _start(self, lengths: Array, weight: float) -> None:
        """At the target, with duals in the middle of their boxes, or as far inside as they may have to go.

        The dual of differences of order k is a k-fold sum of residuals. It comes down in a few steps, but grows slowly.
        """
        lower, upper = (self._stacked(each.box.arrays[side] for each in self.terms) for side in (0, 1))
        v = self._at(self.x, self.offset)
        spread = float(np.std(self.signal.target) + np.mean(abs(v) / lengths)) or 1.0
        orders = (_width(each.operator) - 1 for each in self.terms)
        growth = self._stacked(min(float(self.signal.n) ** order, STIFFEST**0.5) for order in orders)
        depth = np.minimum((upper - lower) / 2, growth * weight * spread / lengths)
        self.u = np.clip(0.0, lower + depth, upper - depth)
        self.ends = []
        for sign, limits in (-1, lower), (1, upper):
            if (is_finite := np.isfinite(limits)).any():
                rows = slice(None) if is_finite.all() else np.flatnonzero(is_finite)
                multiplier = np.maximum(sign * v[rows], 0) + spread * lengths[rows]
                self.ends.append(End(sign, rows, limits[rows], sign * (limits[rows] - self.u[rows]), multiplier))
        product = max((float((end.slack * end.multiplier).max()) for end in self.ends), default=0.0)
        for end in self.ends:  # a start far from the central path allows only tiny steps
            end.multiplier = product / end.slack
        self.least_objective = EPS**2 * weight * spread**2

    def candidates(self) -> Iterator[Candidate]:
        """Ever closer to the optimum. Those on an active set have exact zeros and bounds."""
        goals, last_gap, last_gain = list(TRIED_GAPS) if self.ends else [], np.inf, 0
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
        yield self._candidate(self.x, self.u) if self.ends else self._on_active_set()

    def _at(self, x: Array, offset: Array) -> Array:
        from .band_loops import apply

        apply(*self.D, x, offset, values := np.empty(len(offset)))
        return values

    def _gradient(self, x: Array) -> Array:
        return self.signal.weights * ((x[:, 0] - self.signal.target) + x[:, 1])

    def _gap(self, v: Array) -> tuple[float, float]:
        """Complementarity plus the residuals of the rows at their duals' prices; and about the objective."""
        residual = v - self.curvature * self.u
        for end in self.ends:
            residual[end.rows] -= end.sign * end.multiplier
        gap = sum(end.slack @ end.multiplier for end in self.ends) + abs(residual) @ abs(self.u)
        objective = self._gradient(self.x) @ (self.x[:, 0] - self.signal.target) / 2 + abs(self.u @ v)
        return float(gap), float(objective + self.least_objective)

    def _stiffness(self) -> Array:
        """G, the change in a row's dual for a unit change in its value."""
        compliance = self.curvature.copy()
        for end in self.ends:
            compliance[end.rows] += end.multiplier / end.slack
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

    def _step(self, v: Array, G: Array, products: list[Any]) -> Step:
        """Newton's step towards these products of slack and multiplier."""
        e, aims = v - self.curvature * self.u, []
        for end, product in zip(self.ends, products, strict=True):
            aims.append(product / end.slack)
            e[end.rows] -= end.sign * aims[-1]
        dx, du = self._newton(self.x, self.u, G, e)
        changes = []
        for end, aim in zip(self.ends, aims, strict=True):
            slack = -end.sign * du[end.rows]
            changes.append((slack, aim - end.multiplier * (1 + slack / end.slack)))
        return Step(dx, du, changes)

    def _longest(self, step: Step) -> float:
        """The length at which a slack or a multiplier reaches 0."""
        pairs = zip(self.ends, step.ends, strict=True)
        fastest = min(min((ds / end.slack).min(), (dz / end.multiplier).min()) for end, (ds, dz) in pairs)
        return -1 / fastest if fastest < 0 else np.inf

    def _advance(self, v: Array) -> None:
        """One predictor and corrector."""
        from .band_loops import advance

        self._factorise(self.signal.weights, G := self._stiffness())
        step = self._step(v, G, [0.0] * len(self.ends))
        length, pairs = min(self._longest(step), 1.0), list(zip(self.ends, step.ends, strict=True))
        total = sum(end.slack @ end.multiplier for end in self.ends)
        predicted = sum((end.slack + length * ds) @ (end.multiplier + length * dz) for end, (ds, dz) in pairs)
        centre = (predicted / total) ** 3 * total / sum(len(end.slack) for end in self.ends)
        step = self._step(v, G, [centre - ds * dz for ds, dz in step.ends])
        length = min(TO_BOUNDARY * self._longest(step), 1.0)
        advance(self.x, length, step.x)
        self.u += length * step.u
        for end, (ds, dz) in zip(self.ends, step.ends, strict=True):
            end.is_active = ds / end.slack < dz / end.multiplier
            end.slack += length * ds
            end.multiplier += length * dz

    def _on_active_set(self) -> Candidate:
        """Fix the duals that are reaching an end of their box, and solve for the others."""
        from .band_loops import advance

        x, u, G = self.x.copy(), self.u.copy(), self._stiffness()
        for end in self.ends:
            rows = np.arange(len(u))[end.rows][end.is_active]
            u[rows], G[rows] = end.limit[end.is_active], 0.0
        weights = self.signal.weights
        anchor = PROXIMAL_WEIGHT * weights.mean() if self.ends else 0.0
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
