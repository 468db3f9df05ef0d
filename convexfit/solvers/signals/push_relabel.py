"""The compiled loop of a maximum flow (Goldberg and Tarjan). Importing this module imports numba."""

from __future__ import annotations

import numpy as np
from numba.extending import register_jitable

from ...linalg.matrices import Array
from ..compiling import compiled

RELABELS = 1.0  # for each node, before the exact distances are worth computing again (empirical)
MOST_SWEEPS = 3  # in one phase (empirical)


@register_jitable
def _room(arc: int, lower: Array, upper: Array, flow: Array) -> float:
    edge = arc >> 1
    return flow[edge] - lower[edge] if arc & 1 else upper[edge] - flow[edge]


@compiled(f"boolean({'int64[::1], ' * 6}{', '.join(['float64[::1]'] * 4)}, int64)")
def push_relabel(
    starts: Array,
    arcs: Array,
    ends: Array,
    regions: Array,
    nodes: Array,
    labels: Array,
    lower: Array,
    upper: Array,
    flow: Array,
    pull: Array,
    sign: int,
) -> bool:
    """One phase: label each of `nodes` with its distance from a deficit, then push excess downhill for a while.

    The excess is sign · pull. A pull upwards raises flow[e] on arc 2e and lowers it on arc 2e + 1; one downwards does
    the opposite. Only arcs within a region count. Returns False if no excess can reach a deficit; the nodes that
    cannot reach one then have the label len(nodes).
    """
    far, turn = len(nodes), int(sign < 0)
    order, reached = np.empty(far, np.int64), 0
    for node in nodes:
        labels[node] = far
        if sign * pull[node] < 0:
            labels[node], order[reached] = 0, node
            reached += 1
    searched = 0
    while searched < reached:
        node = order[searched]
        searched += 1
        for i in range(starts[node], starts[node + 1]):
            other = ends[i]
            if (
                labels[other] == far
                and regions[other] == regions[node]
                and _room(arcs[i] ^ turn ^ 1, lower, upper, flow) > 0
            ):
                labels[other], order[reached] = labels[node] + 1, other
                reached += 1

    # Each sweep takes the farthest nodes first, so that excess gathers as it goes.
    relabels_left, has_moved, is_moving = RELABELS * far, False, True
    while is_moving and relabels_left > 0:
        is_moving = False
        for k in range(reached - 1, -1, -1):
            node = order[k]
            if sign * pull[node] <= 0 or labels[node] >= far:
                continue
            is_moving = has_moved = True
            nearest = far
            for i in range(starts[node], starts[node + 1]):
                arc, other = arcs[i] ^ turn, ends[i]
                room = _room(arc, lower, upper, flow)
                if room <= 0 or regions[other] != regions[node]:
                    continue
                if labels[other] >= labels[node]:
                    nearest = min(nearest, labels[other])
                    continue
                amount, edge = min(room, sign * pull[node]), arc >> 1
                if amount == room:
                    flow[edge] = lower[edge] if arc & 1 else upper[edge]
                else:
                    flow[edge] += -amount if arc & 1 else amount
                pull[node] -= sign * amount
                pull[other] += sign * amount
                if sign * pull[node] == 0:
                    break
            if sign * pull[node] > 0:
                labels[node] = min(nearest + 1, far)
                relabels_left -= 1
        relabels_left -= RELABELS * far / MOST_SWEEPS
    return has_moved
