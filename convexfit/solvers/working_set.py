"""A working set of columns for wide problems whose penalty or bounds hold most coefficients at zero."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..conic.cones import SecondOrder
from ..conic.program import Point, Program, Submatrix
from ..linalg.matrices import Array, is_dense, or_one
from .base import Failure

# Solves a program: from cold if there is no dual, else by polish from the program's centre and that dual.
Solve = Callable[[Program, Array | None], Point]


def optional_columns(program: Program) -> Array | None:
    """A mask of the coefficients that a kink or a cone's tip can hold at 0, if leaving them out is worthwhile."""
    rows, p = len(program.d) - len(program.origin), len(program.lengths)
    k = len(program.origin)
    if program.n < max(2 * rows, 100) or any(
        type(each) is not SecondOrder and each.rows[0] < k for each in program.cones
    ):
        return None
    optional, breached = np.zeros(len(program.z), bool), program.violations(program.origin) > 0
    for sub in program.kinks:
        optional[sub.columns[program.origin[sub.rows] == 0]] = True
    for sub in program.kinks:
        optional[sub.columns[breached[sub.rows] & ~program.is_in_cone[sub.rows]]] = False
    # A helper variable with no cost belongs to a constraint that ties all the columns together.
    is_tied = program.matvec((np.arange(len(optional)) >= p) * (program.cost == 0), absolute=True, rows=k).any()
    return optional if not is_tied and optional.sum() > 0.8 * program.n else None


def solve(program: Program, y: Array | None, inner: Solve, note: Callable[[str], None]) -> Point:
    """Solve on a few columns, then admit those that the dual shows would lower the objective, until none would."""
    optional = optional_columns(program)
    if optional is None:
        return inner(program, y)
    n, p, loss = program.n, len(program.lengths), program.loss
    chosen = (~optional | (program.z != 0)) & (np.arange(len(optional)) < p)
    point = Point(program.z, np.zeros(len(program.d)) if y is None else y.copy())
    pull = _first_pull(program) if y is None else _pull(program, point.y)
    count = max(50, min(loss.stop - loss.start, 400) // 2)
    # Rows that tie many columns together make the pull an overestimate, and the set then grows slowly.
    # With dense data, solving the whole is soon the cheaper way.
    is_tied = any(
        not sub.singleton and sub.rows.start < loss.start and 2 * sub.matrix.shape[0] > n for sub in program.submatrices
    )
    for rounds in range(
        1, 6 if is_tied and all(is_dense(sub.matrix) for sub in program.submatrices if sub.data) else 60
    ):
        best = np.argsort(-pull * ~chosen[:n])[:count]
        best = best[(pull[best] > 0) & ~chosen[best]]
        chosen[best] = True
        if chosen[:n].mean() > 0.6 or not chosen.any():
            break
        small, rows, columns = _restricted(program if y is None else program.centred(point.z), chosen)
        try:
            found = inner(small, None if y is None else point.y[rows])
        except Failure:  # these columns may be too few to meet the constraints
            pull, count = np.ones(n), 3 * count
            continue
        point = Point(np.zeros(len(chosen)), np.zeros(len(rows)), found.converged)
        point.z[columns], point.y[rows] = found.z, found.y
        pull = _pull(program.centred(point.z), point.y)
        if not pull[~chosen[:n]].any():
            note(f"solved on {chosen[:n].sum():,} of {n:,} columns, found in {rounds} rounds")
            return point
        count = max(count, int(np.count_nonzero(point.z[:n])))
        if rounds < 5:  # forget the columns that stayed at 0, but not for ever, so that the loop ends
            chosen[:n] &= ~optional[:n] | (point.z[:n] != 0) | (program.z[:n] != 0)
    return inner(program, y)


def _first_pull(program: Program) -> Array:
    """How well each column correlates with the residuals."""
    y = np.zeros(len(program.d))
    y[program.loss] = program.d[program.loss] - program.d[program.loss].mean() * (len(program.lengths) > program.n)
    return abs(program.dual_residual(y)[: program.n]) / or_one(program.lengths[: program.n])


def _pull(program: Program, y: Array) -> Array:
    """How hard the dual pulls each coefficient from 0, beyond what its own rows can hold. Fills those rows of y."""
    g, resting = program.dual_residual(y), (program.d == 0) & (program.curvature == 0)
    resting[program.loss] = False
    floor = 1e-12 * abs(g[: program.n])
    program.absorb(y, g, resting & ~program.is_in_cone)
    if program.cones:
        for cones in program.cones:
            resting[cones.rows] &= cones.each(cones.lengths(program.d[cones.rows]) == 0)
        program.absorb(y, g, resting & program.is_in_cone)
        g += program.dual_residual((y - program.admissible(y)) * resting) - program.cost
    excess = abs(g[: program.n])
    return excess * (excess > floor) / or_one(program.lengths[: program.n])


def _restricted(program: Program, chosen: Array) -> tuple[Program, Array, Array]:
    """The program with the other coefficients fixed at 0, and masks of the rows and columns that remain."""
    k, p = len(program.origin), len(program.lengths)
    rows, columns, cones_left = np.ones(len(program.d), bool), chosen.copy(), []
    rows[:k] = program.matvec(chosen.astype(float), absolute=True, rows=k) + program.violations(program.origin) > 0
    for cones in program.cones:  # a cone that keeps any row keeps its head
        rows[cones.rows[cones.starts]] = np.logical_or.reduceat(rows[cones.rows], cones.starts)
    for sub in program.submatrices:  # and a row keeps its helper variables
        touched = sub.columns[rows[sub.rows]] if sub.matrix.ndim == 1 else sub.columns
        columns[touched[touched >= p]] = True
    new_row, new_column = np.append(0, np.cumsum(rows)), np.cumsum(columns) - 1
    for cones in program.cones:
        sizes = np.add.reduceat(rows[cones.rows].astype(int), cones.starts)
        if sizes.any():
            cones_left.append(replace(cones, rows=new_row[cones.rows[rows[cones.rows]]], sizes=sizes[sizes > 0]))
    submatrices = (_restricted_tile(sub, rows, columns, new_row, new_column) for sub in program.submatrices)
    small = replace(
        program,
        submatrices=tuple(sub for sub in submatrices if 0 not in sub.matrix.shape),
        cones=tuple(cones_left),
        z=program.z[columns],
        cost=program.cost[columns],
        origin=program.origin[rows[:k]],
        n=int(columns[: program.n].sum()),
        lengths=program.lengths[columns[:p]],
        **{name: getattr(program, name)[rows] for name in ("d", "lower", "upper", "curvature")},
    )
    return small, rows, columns


def _restricted_tile(sub: Submatrix, rows: Array, columns: Array, new_row: Array, new_column: Array) -> Submatrix:
    span = slice(int(new_row[sub.rows.start]), int(new_row[sub.rows.stop]))
    kept, used = rows[sub.rows], columns[sub.columns]
    if sub.matrix.ndim == 1:
        places = np.maximum(new_column[sub.columns[kept]], 0)
        return Submatrix(span, places, (sub.matrix * used)[kept], sub.singleton and bool(used[kept].all()))
    matrix = sub.matrix[:, np.flatnonzero(used)]
    return Submatrix(span, new_column[sub.columns[used]], matrix if kept.all() else matrix[kept], data=sub.data)
