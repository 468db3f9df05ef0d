"""A signal whose couplings are piecewise linear in differences x[head] − x[tail]: total variation, or an order.

The slope of such a term is a flow along its edge. The sets {x > level} are then nested minimum cuts, each of which
depends only on the slopes at its own level (Hochbaum; Chambolle and Darbon).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data.centring import LARGE_OFFSET
from ...linalg.matrices import Array, median
from ...linalg.stencil import Stencil
from .form import Kinks, Signal, Term

SAMPLED_NODES = 64  # enough to see an offset


class Edges(NamedTuple):
    """A term's rows as gains · (x[heads] − x[tails]), with tails < heads. Slices stand for consecutive nodes."""

    term: Term
    tails: Array | slice
    heads: Array | slice
    gains: Any


@dataclass(frozen=True, eq=False)
class Network:
    """The methods work on x − `level`, so that flows are not blurred by the rounding errors of an offset."""

    signal: Signal
    edges: list[Edges]

    @staticmethod
    def of(signal: Signal) -> Network | None:
        """None unless the problem has this form."""
        edges = [_edges(term) for term in signal.couplings]
        is_whole = len(edges) + len(signal.kinks) + len(signal.ridges) == len(signal.terms)
        is_off_zero = any(np.any(each.position) for each in signal.kinks if each.term in signal.penalties)
        if not is_whole or is_off_zero or any(each is None for each in edges):
            return None
        return Network(signal, [each for each in edges if each])

    @cached_property
    def level(self) -> float:
        sample = self.signal.target[:: self.signal.n // SAMPLED_NODES | 1]
        centre = float(median(sample))
        return centre if abs(centre) > LARGE_OFFSET * median(abs(sample - centre)) else 0.0

    @cached_property
    def target(self) -> Array:
        return self.signal.target - self.level if self.level else self.signal.target

    @cached_property
    def kinks(self) -> list[Kinks]:
        return [each._replace(position=each.position - self.level) for each in self.signal.kinks]

    @cached_property
    def slopes_at_zero(self) -> tuple[Array, Array] | None:
        """The slopes of the penalties on single coefficients, below 0 and above it. None if there are none."""
        penalties = [each for each in self.kinks if each.term in self.signal.penalties]
        if not penalties:
            return None
        below, above = np.zeros((2, self.signal.n))
        for each in penalties:
            below[each.places] += each.lower
            above[each.places] += each.upper
        return below, above

    def subdifferential(self, centred: Array) -> tuple[Array, Array]:
        """The two ends of that of each coefficient's own terms."""
        least = centred - self.target
        least *= self.signal.weights
        most = least.copy() if self.kinks else least
        for each in self.kinks:
            low, high = each.subdifferential(centred)
            least[each.places] += low
            most[each.places] += high
        return least, most

    def restored(self, centred: Array) -> Array:
        """The coefficients, within their bounds, and exactly on those that they had reached."""
        x = centred + self.level if self.level else centred
        if not self.kinks:
            return x
        floor, ceiling = self.signal.bounds
        return np.where(centred <= floor - self.level, floor, np.where(centred >= ceiling - self.level, ceiling, x))


def _edges(term: Term) -> Edges | None:
    operator = term.operator
    if not term.box.is_linear or operator.has_offset:
        return None
    if isinstance(operator.linear, Stencil) and isinstance(operator.index, slice):
        entries, count = operator.linear.entries, operator.linear.shape[0]
        is_difference = len(entries) == 2 and entries[0] == -entries[1] != 0
        return Edges(term, slice(0, count), slice(1, count + 1), entries[1]) if is_difference else None
    matrix = operator.matrix
    if (np.diff(matrix.indptr) != 2).any() or (matrix.data[::2] != -matrix.data[1::2]).any() or not matrix.data.all():
        return None
    one, other = operator.columns[matrix.indices[::2]], operator.columns[matrix.indices[1::2]]
    gains = np.where(one < other, matrix.data[1::2], matrix.data[::2])
    return Edges(term, np.minimum(one, other), np.maximum(one, other), gains)
