"""Any network, by divide and conquer over minimum cuts (Hochbaum; Chambolle and Darbon).

Give each region the level that would be best if it were flat, and route what its nodes pull up to those that pull
down. If all of it gets through, the flow proves the region flat. If not, the saturated edges are a cut on which the
optimum jumps, and each side goes on alone. All the regions take each round together.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from ...certify.certificate import Candidate
from ...linalg.matrices import Array, or_one
from ..base import Clock
from .form import Kinks
from .network import Network

TWO_WAY_PHASES = 200  # after which only the excess moves, since that is sure to end


def has_common_bounds(network: Network) -> bool:
    """Bounds that are the same for all coefficients merely clip the optimum."""
    return all(np.min(each) == np.max(each) for each in network.signal.bounds)


class Cuts:
    """Edge e carries flow[e] within lower[e] and upper[e], which pulls its head down and its tail up."""

    def __init__(self, network: Network, clock: Clock, duals: list[Array] | None = None) -> None:
        """Any flow will do for a start, such as that of a neighbouring problem's `duals`, one for each coupling."""
        self.network, self.clock, self.n = network, clock, network.signal.n
        nodes = np.arange(self.n)
        self.tails = np.concatenate([nodes[each.tails] for each in network.edges])
        self.heads = np.concatenate([nodes[each.heads] for each in network.edges])
        stops = np.cumsum([each.term.operator.linear.shape[0] for each in network.edges])
        runs = map(slice, [0, *stops], stops)
        self.links = [Kinks.of(each.term, run, each.gains) for each, run in zip(network.edges, runs, strict=False)]
        self.flow, self.lower, self.upper = np.zeros((3, len(self.tails)))
        for each in self.links:
            self.lower[each.places], self.upper[each.places] = each.lower, each.upper
        for each, dual in zip(self.links, duals or (), strict=False):
            self.flow[each.places] = np.clip(dual * each.gains, each.lower, each.upper)
        # Arc 2e leaves the head of edge e, and arc 2e + 1 its tail. They are listed by the node that they leave.
        origins = np.column_stack([self.heads, self.tails]).ravel()
        self.arcs = np.argsort(origins, kind="stable")
        self.ends = origins[self.arcs ^ 1]
        self.starts = np.append(0, np.cumsum(np.bincount(origins, minlength=self.n)))

    def solve(self) -> Candidate:
        network = self.network
        if network.slopes_at_zero is None:
            x = self._levels(np.zeros(self.n), np.ones(self.n, int), 0.0)
        else:
            x = self._levels_by_sign(*network.slopes_at_zero)
        if not network.signal.is_observed:
            self._balance_unweighted(x)
        duals = {each.term: self.flow[each.places] / each.gains for each in self.links}
        return network.signal.candidate(network.restored(x), duals)

    def _levels_by_sign(self, below: Array, above: Array) -> Array:
        """Two cuts at the kink find the nodes above it and below it. On either side the slopes are fixed."""
        zero = -self.network.level
        x, regions = np.full(self.n, zero), np.zeros(self.n, int)
        rising = self._route(np.arange(self.n), regions, self._pull(x, above), 1, moves_sinks=True)
        regions[rising] = 1
        falling = self._route(np.flatnonzero(~rising), regions, self._pull(x, below), -1)
        regions[falling] = 2
        x = self._levels(x, regions, np.where(rising, above, below))
        return np.where(rising, np.maximum(x, zero), np.minimum(x, zero))  # so that rounding changes no sign

    def _levels(self, x: Array, regions: Array, slopes: Array | float) -> Array:
        """Split the regions until each is flat. Region 0 stays where it is."""
        nodes = np.flatnonzero(regions)
        inner = np.flatnonzero((regions[self.tails] > 0) & (regions[self.tails] == regions[self.heads]))
        while len(nodes):
            own = self._components(inner)[nodes]
            regions[nodes] = regions.max() + 1 + own
            weights = np.bincount(own, self.network.signal.weights[nodes])
            pulls = np.bincount(own, self._pull(x, slopes)[nodes])
            x[nodes] += np.where(weights > 0, pulls / or_one(weights), 0.0)[own]
            rising = self._route(nodes, regions, self._pull(x, slopes), 1, moves_sinks=True)
            risers = np.bincount(own, rising[nodes])
            is_split = np.zeros(self.n, bool)
            is_split[nodes] = ((risers > 0) & (risers < np.bincount(own)))[own]
            inner = inner[is_split[self.tails[inner]] & (rising[self.tails[inner]] == rising[self.heads[inner]])]
            nodes = np.flatnonzero(is_split)
        return x

    def _pull(self, x: Array, slopes: Array | float) -> Array:
        """Minus the gradient of the Lagrangian."""
        force = np.bincount(self.heads, self.flow, self.n) - np.bincount(self.tails, self.flow, self.n)
        return self.network.signal.weights * (self.network.target - x) - slopes - force

    def _components(self, edges: Array) -> Array:
        from scipy.sparse.csgraph import connected_components

        graph = sp.coo_array((np.ones(len(edges)), (self.tails[edges], self.heads[edges])), (self.n, self.n))
        return connected_components(graph, directed=False)[1].astype(int)

    def _route(self, nodes: Array, regions: Array, pull: Array, direction: int, moves_sinks: bool = False) -> Array:
        """A maximum flow of the pulls in this direction, within regions. Marks the nodes cut off from sinks.

        With `moves_sinks`, every other phase draws the deficits towards the excess. Both then gather, where otherwise
        the excess would creep through a long stretch of deficits one node at a time.
        """
        from .push_relabel import push_relabel

        labels = np.zeros(self.n, int)

        def phase(sign: int) -> bool:
            self.clock.check()
            graph = self.starts, self.arcs, self.ends, regions, nodes
            return push_relabel(*graph, labels, self.lower, self.upper, self.flow, pull, sign)

        two_way_phases = TWO_WAY_PHASES if moves_sinks else 0
        while phase(direction):
            if (two_way_phases := two_way_phases - 1) >= 0:
                phase(-direction)
        return labels >= max(len(nodes), 1)

    def _balance_unweighted(self, x: Array) -> None:
        """Move the rounding errors of the flows to nodes with a weight, which can take them up."""
        network, nodes = self.network, np.arange(self.n)
        least, most = network.subdifferential(np.clip(x, *(each - network.level for each in network.signal.bounds)))
        for direction, slopes in (1, most), (-1, least):
            pull = np.where(network.signal.weights > 0, -direction * np.inf, self._pull(x, slopes))
            self._route(nodes, np.zeros(self.n, int), pull, direction)
