"""A network whose edges join consecutive coefficients, in linear time.

Plain isotonic regression pools adjacent violators, in SciPy. All else is Johnson's dynamic programme.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...certify.certificate import Candidate
from ...linalg.matrices import Array
from ...linalg.runs import once
from .form import Kinks, over, shared_out
from .network import Edges, Network


@dataclass(frozen=True, eq=False)
class Chain:
    """The flow from each coefficient to the next lies between `lower` and `upper`: the sums over the `links`."""

    network: Network
    links: list[Kinks]
    lower: Any
    upper: Any

    @staticmethod
    def of(network: Network) -> Chain | None:
        """None unless the network has this form."""
        if not all(map(_is_along_chain, network.edges)):
            return None
        links, count = [Kinks.of(each.term, each.tails, each.gains) for each in network.edges], network.signal.n - 1
        if len(links) == 1 and isinstance(links[0].places, slice) and links[0].places.stop == count:
            return Chain(network, links, links[0].lower, links[0].upper)
        lower, upper = np.zeros((2, count))
        for each in links:
            lower[each.places] += each.lower
            upper[each.places] += each.upper
        return Chain(network, links, lower, upper)

    @property
    def is_isotonic(self) -> bool:
        """Whether there is one order on all the coefficients, each with a weight, and nothing else."""
        signal = self.network.signal
        is_order = np.ndim(self.lower) == 0 and (self.lower, self.upper) in ((-np.inf, 0), (0, np.inf))
        return is_order and not signal.kinks and signal.is_observed

    def solve(self) -> Candidate:
        x, flow = self._pooled() if self.is_isotonic else self._programmed()
        first, *others = self.links
        duals = (
            shared_out(flow, np.diff(x), self.links)[0]
            if others
            else {first.term: over(flow[first.places], first.gains)}
        )
        return self.network.signal.candidate(self.network.restored(x), duals)

    def _pooled(self) -> tuple[Array, Array]:
        from scipy.optimize import isotonic_regression

        weights, target = once(self.network.signal.weights), self.network.target
        unequal = weights if len(weights) > 1 else None
        pools = isotonic_regression(target, weights=unequal, increasing=bool(self.upper == 0))
        flow = pools.x - target
        flow *= weights
        np.cumsum(flow, out=flow)
        flow[pools.blocks[1:] - 1] = 0
        return pools.x, np.clip(flow, self.lower, self.upper, out=flow)[:-1]

    def _programmed(self) -> tuple[Array, Array]:
        from .chain_loops import flows, minimiser

        network, signal = self.network, self.network.signal
        weights, target, zero = signal.weights, network.target, -network.level
        lower, upper = (np.broadcast_to(each, signal.n - 1) for each in (self.lower, self.upper))
        floor, ceiling = (np.broadcast_to(each + zero, signal.n) for each in signal.bounds)
        # Some optimum lies within the hull of the targets and the kinks.
        landmarks = [target, *(each.position for each in network.kinks)]
        least, most = float(min(map(np.min, landmarks))), float(max(map(np.max, landmarks)))

        def solved(slopes: Any, start: float, stop: float) -> Array:
            """The optimum cut off at start and stop, between which the penalties have these slopes."""
            x, slopes = np.empty(signal.n), np.broadcast_to(slopes, signal.n)
            reach = weights.sum() * (most - least) + (abs(slopes).sum() if network.kinks else 0.0)
            minimiser(weights, target, slopes, floor, ceiling, lower, upper, start, stop, reach, x)
            return x

        if network.slopes_at_zero is None:
            x = solved(0.0, least, most)
        else:
            below, above = network.slopes_at_zero
            x = solved(above, zero, most)
            x = np.where(x > zero, x, solved(below, least, zero))
        flow = np.empty(signal.n - 1)
        flows(weights, *network.subdifferential(x), lower, upper, x, flow)
        return x, flow


def _is_along_chain(edges: Edges) -> bool:
    if isinstance(edges.tails, slice):
        return True
    return bool(np.all(edges.heads == edges.tails + 1) and np.bincount(edges.tails).max() == 1)
