"""A working set of columns for wide problems whose penalty or bounds hold most coefficients at zero."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..engines.engine import Failure, Point
from ..linalg.matrices import Array, or_one
from ..problem.cones import SecondOrder
from ..problem.program import Program, Tile

Solve = Callable[[Program, Array | None], Point]


def optional_columns(program: Program) -> Array | None:
    """A mask of the coefficients that a kink or a cone's tip can hold at 0, if leaving them out is worthwhile."""
    rows = len(program.d) - len(program.origin)
    if program.n < max(2 * rows, 100) or not all(isinstance(cones, SecondOrder) for cones in program.cones):
        return None
    optional = np.zeros(len(program.z), bool)
    for tile in program.tiles:
        if tile.lone and tile.rows.start < len(program.origin):
            optional[tile.columns[(program.origin[tile.rows] == 0) & (program.curvature[tile.rows] == 0)]] = True
    optional[program.n :] = False
    # Any other helper variable belongs to a constraint that ties all the columns together.
    free_helpers = not program.cost[len(program.lengths) :].all()
    return None if free_helpers or optional.sum() < 0.8 * program.n else optional


def solve(program: Program, y: Array | None, inner: Solve, note: Callable[[str], None]) -> Point:
    """Solve on a few columns, then admit those that the dual shows would lower the objective, until none would."""
    optional = optional_columns(program)
    if optional is None:
        return inner(program, y)
    n, loss, warm = program.n, program.loss, y is not None
    chosen = np.zeros(len(optional), bool)
    chosen[: len(program.lengths)] = (~optional | (program.z != 0))[: len(program.lengths)]
    for tile in program.tiles:  # a bound that excludes 0 needs its column
        if tile.lone and tile.rows.start < loss.start:
            chosen[tile.columns[program.breach(program.origin)[tile.rows] * ~program.conic[tile.rows] > 0]] = True
    if y is None:
        y = np.zeros(len(program.d))
        y[loss] = program.d[loss] - program.d[loss].mean() * (len(program.lengths) > n)
        y, pull = y * 0, abs(program.imbalance(y)[:n]) / or_one(program.lengths[:n])
    else:
        pull = _pull(program, y)
    count, point = max(50, min(len(program.d[loss]) // 2, 200)), Point(program.z, y)
    for rounds in range(1, 60):
        pull[chosen[:n]] = 0
        best = np.argsort(-pull)[:count]
        chosen[best[pull[best] > 0]] = True
        if chosen[:n].mean() > 0.6 or not chosen.any():
            break
        small, rows, columns = _restricted(program.centred(point.z), chosen)
        try:
            found = inner(small, point.y[rows] if warm else None)
        except Failure:  # these columns may be too few to meet the constraints
            pull, count = np.ones(n), 3 * count
            continue
        point = Point(np.zeros(len(chosen)), np.zeros(len(rows)), found.settled)
        point.z[columns], point.y[rows] = found.z, found.y
        pull = _pull(program.centred(point.z), point.y)
        if not pull[~chosen[:n]].any():
            note(f"solved on {chosen[:n].sum():,} of {n:,} columns, found in {rounds} rounds")
            return point
        count = max(count, np.count_nonzero(point.z[:n]))
        if rounds < 8:  # forget columns that stayed at 0, but not for ever, so that the loop ends
            chosen[:n] &= ~optional[:n] | (point.z[:n] != 0)
    return inner(program, y if warm else None)


def _pull(program: Program, y: Array) -> Array:
    """How hard the dual pulls each coefficient from 0, beyond what its own rows can hold. Fills those rows of y."""
    g, resting = program.imbalance(y), (program.d == 0) & (program.curvature == 0)
    resting[program.loss] = False
    floor = 1e-12 * abs(g[: program.n])
    program.absorb(y, g, resting & ~program.conic)
    for cones in program.cones:
        resting[cones.rows] = cones.each(cones.lengths(program.d[cones.rows]) == 0) & resting[cones.rows]
    if program.cones:
        program.absorb(y, g, resting & program.conic)
        outside = y - program.admissible(y)
        g = g + (program.imbalance(outside * resting) - program.cost)
    excess = abs(g[: program.n])
    return excess * (excess > floor) / or_one(program.lengths[: program.n])


def _restricted(program: Program, chosen: Array) -> tuple[Program, Array, Array]:
    """The program with the other coefficients fixed at 0, and masks of the rows and columns that remain."""
    k, p = len(program.origin), len(program.lengths)
    rows = np.ones(len(program.d), bool)
    rows[:k] = (program.times(chosen.astype(float), absolute=True, rows=k) > 0) | (program.breach(program.origin) > 0)
    for cones in program.cones:
        rows[cones.rows[cones.starts]] |= np.logical_or.reduceat(rows[cones.rows], cones.starts)
    columns, new_row = chosen.copy(), np.append(0, np.cumsum(rows))
    for tile in program.tiles:
        columns[tile.columns[rows[tile.rows]] if tile.matrix.ndim == 1 else tile.columns] |= (
            tile.columns[rows[tile.rows]] if tile.matrix.ndim == 1 else tile.columns
        ) >= p
    new_column, tiles = np.cumsum(columns) - 1, []
    for tile in program.tiles:
        mine, used = rows[tile.rows], columns[tile.columns]
        span = slice(int(new_row[tile.rows.start]), int(new_row[tile.rows.stop]))
        if tile.matrix.ndim == 1 and mine.any():
            tiles.append(
                Tile(
                    span,
                    new_column[tile.columns[mine]].clip(0),
                    (tile.matrix * used)[mine],
                    tile.lone and used[mine].all(),
                )
            )
        elif mine.any() and used.any():
            matrix = tile.matrix[:, np.flatnonzero(used)]
            tiles.append(
                Tile(span, new_column[tile.columns[used]], matrix if mine.all() else matrix[mine], False, tile.data)
            )
    left = []
    for cones in program.cones:
        sizes = np.add.reduceat(rows[cones.rows].astype(int), cones.starts)
        if sizes.any():
            left.append(SecondOrder(new_row[cones.rows[rows[cones.rows]]], sizes[sizes > 0]))
    by_row = {name: getattr(program, name)[rows] for name in ("d", "lower", "upper", "curvature")}
    small = replace(
        program, tiles=tuple(tiles), cones=tuple(left), z=program.z[columns], cost=program.cost[columns], **by_row
    )
    return (
        replace(
            small,
            origin=program.origin[rows[:k]],
            n=int(columns[: program.n].sum()),
            lengths=program.lengths[columns[:p]],
        ),
        rows,
        columns,
    )
