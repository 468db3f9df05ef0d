"""A lower bound on the optimum from any dual vector, by weak duality."""

from __future__ import annotations

import numpy as np

from ..linalg.matrices import EPS, Array
from ..problem.problem import Snapshot
from ..problem.program import Program
from ..problem.scales import natural_lengths


def lower_bound(snapshot: Snapshot, y: Array) -> tuple[float, Array]:
    """The best bound that the admissible dual y can be mended to prove, and the mended dual.

    Terms are never negative, so 0 always holds.
    """
    best = y.copy()
    bound = _proved(snapshot, best)
    factor, program = snapshot.part.factor, snapshot.program
    if factor is not None and not bound >= snapshot.objective * (1 - 1e-13):
        # Under a squared loss the factor gives the loss's dual that balances whatever the other rows hold.
        (link,), y = snapshot.links, y.copy()
        rows = slice(link.rows.start, link.rows.stop - 1)
        y[rows] = 0
        if program.curvature[-1]:
            y[-1] = program.d[-1] / program.curvature[-1]
        for _ in range(2):
            y[rows] -= program.imbalance(y)[: len(factor.inverse)] @ factor.inverse / np.max(link.factor)
        y = program.admissible(y)
        if (other := _proved(snapshot, y)) > bound:
            return other, y
    return bound, best


def rounding_level(program: Program, y: Array, dual_length: float) -> Array:
    """An imbalance below this vanishes if each column of the data moves by a few ε of its length."""
    width = len(program.z)
    size, priced = abs(program.cost) + natural_lengths(program) * dual_length, np.zeros(width)
    for tile in program.tiles:
        if not tile.data:
            (priced if program.hard[tile.rows.start] else size)[:] += tile.back(y, width, absolute=True)
    # Multipliers of redundant constraints can be huge and cancel. They must not excuse a real imbalance.
    size[: program.n] += np.minimum(priced[: program.n], 1e7 * size.max())
    size[program.n :] += priced[program.n :]
    return 64 * EPS * size


def _proved(snapshot: Snapshot, y: Array) -> float:
    """The bound from y, which is mended in place."""
    program = snapshot.program
    g = program.imbalance(y)
    level = rounding_level(program, y, snapshot.dual_length(y))
    g[abs(g) <= level] = 0
    boxed, flat = ~program.conic, program.curvature == 0
    # Rows at their kink take up an imbalance for free; then come parabolas, and last the other rows.
    for among in (boxed & flat & (program.d == 0), ~flat, boxed & flat):
        if g.any():
            program.absorb(y, g, among)
            g[abs(g) <= level] = 0
    # What remains is put right by making some terms up to `growth` times as large, and so the whole objective too.
    # A helper variable that carries a term may take on any cost, and a norm's dual may outgrow its box.
    carriers = len(program.lengths) + np.flatnonzero(program.cost[len(program.lengths) :])
    bound, growth = -float(g[carriers] @ program.z[carriers]), 1 - (g[carriers] / program.cost[carriers]).min(initial=0)
    g[carriers] = 0
    if g.any():
        elastic = np.isfinite(program.upper - program.lower) & (program.lower < 0) & (program.upper > 0)
        program.absorb(y, g, elastic, clip=False)
        ratios = y[elastic] / np.where(y[elastic] > 0, program.upper[elastic], program.lower[elastic])
        growth = ratios.max(initial=growth)
    bound = (bound + program.bound(y)) / growth
    y /= growth
    return bound if not g.any() and 0 < bound < np.inf else 0.0
