"""A working set of columns for wide problems whose penalty or bounds hold most coefficients at zero.

This is column generation. A column may stay at 0 if the rows that hold it there, a kink of the penalty, a bound or a
ball, can cancel its dual residual. What is left is its violation, and the columns with the largest are let in.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..conic.cones import Cones, SecondOrder
from ..conic.program import Point, Program, Submatrix, Wedges
from ..linalg.matrices import Array, is_dense, or_one
from .base import Failure

# Solves a program: from cold if there is no dual, else by polish from the program's centre and that dual.
Solve = Callable[[Program, Array | None], Point]

# When a working set pays. These are empirical, and affect only speed: else the whole program is solved.
FEWEST_COLUMNS = 100
FEWEST_COLUMNS_PER_ROW = 2
LEAST_OPTIONAL_SHARE = 0.8  # of the columns, that can be held at 0
LARGEST_SHARE = 0.6  # of the columns, in the working set
MOST_ROUNDS = 59
# Rows that tie many columns together make the violations overestimates, and the set then grows slowly. With dense data,
# solving the whole is soon the cheaper way.
MOST_ROUNDS_IF_TIED = 5
# A simplex or a ball often leaves few columns in use. Then some small rounds are worth a try for any shape of data.
TRIAL_ROUNDS, FEWEST_TRIAL_COLUMNS = 3, 200
MOST_USED_IN_TRIAL = 30  # a round that uses more columns ends the try
SMALL_DATA = 40_000  # with so few entries in dense data, the whole costs no more than three rounds
# The first batch has half as many columns as the loss has rows, within these limits. Larger ones save rounds.
SMALLEST_BATCH = 50
LARGEST_FIRST_BATCH = 200
GROWTH_AFTER_FAILURE = 3
PRUNING_ROUNDS = 4  # columns that stayed at 0 are dropped in the first rounds only, so that the loop ends
# A violation under this share of the column's dual residual is the rounding error of cancelling that.
ROUNDING = 1e-12


def optional_columns(program: Program) -> Array | None:
    """A mask of the coefficients that a kink or a cone's tip can hold at 0, if leaving them out is worthwhile."""
    k = program.top_rows
    if any(type(cones) is not SecondOrder and cones.rows[0] < k for cones in program.cones):
        return None  # only a second-order cone is still one without some of its rows
    if program.top_offsets[~program.is_constraint[:k]].any():
        return None  # a penalty with another centre pulls on the columns that are left out
    optional = np.zeros(len(program.z), bool)
    for sub in program.kinks:
        optional[sub.columns[program.top_offsets[sub.rows] == 0]] = True
    for wedges in program.wedges:
        optional[wedges.columns] = True
    is_violated_at_zero = program.violations(program.top_offsets) > 0
    for sub in program.kinks:
        optional[sub.columns[is_violated_at_zero[sub.rows] & ~program.is_in_cone[sub.rows]]] = False
    # A helper variable with no cost belongs to a constraint. Unless a budget only adds it up, it ties the columns.
    is_costless_helper = (np.arange(len(optional)) >= len(program.lengths)) & (program.cost == 0)
    has_costless_helper = program.matvec(is_costless_helper, absolute=True, rows=k) > 0
    for sub in program.submatrices:
        if sub.matrix.ndim == 2 and has_costless_helper[sub.rows].any() and not _is_budget(program, sub):
            return None
    return optional if optional.sum() > LEAST_OPTIONAL_SHARE * program.n else None


def _is_budget(program: Program, sub: Submatrix) -> bool:
    """Whether it is a row that limits the sum of some helper variables."""
    is_row = sub.matrix.ndim == 2 and sub.matrix.shape[0] == 1 and not program.is_in_cone[sub.rows.start]
    return bool(is_row and sub.columns[0] >= len(program.lengths) and not program.cost[sub.columns].any())


def solve(
    program: Program, y: Array | None, inner: Solve, note: Callable[[str], None], is_whole_quick: bool = False
) -> Point:
    """Solve on a few columns, then admit those that the dual shows would lower the objective, until none would.

    `is_whole_quick` says that `inner` factorises a wide program through its few rows.
    """
    most_rounds, batch, most_used = _plan(program, is_whole_quick)
    optional = optional_columns(program) if most_rounds else None
    if optional is None:
        return inner(program, y)
    n = program.n
    chosen = ~optional | (program.z != 0)
    chosen[len(program.lengths) :] = False  # helper variables come with their rows
    point = Point(program.z, np.zeros(len(program.d)) if y is None else y.copy())
    violations = _correlations(program) if y is None else _violations(program, point.y)
    for rounds in range(1, most_rounds + 1):
        chosen[_most_violated(violations, chosen[:n], batch)] = True
        _complete_groups(program, chosen)
        if chosen[:n].mean() > LARGEST_SHARE or not chosen.any():
            break
        small, rows, columns = _restricted(program if y is None else program.centred(point.z), chosen)
        try:
            found = inner(small, None if y is None else point.y[rows])
        except Failure:  # these columns may be too few to meet the constraints, so let any others in
            violations = np.ones(n)
            batch *= GROWTH_AFTER_FAILURE
            continue
        point = Point(np.zeros(len(columns)), np.zeros(len(rows)), found.converged)
        point.z[columns], point.y[rows] = found.z, found.y
        violations = _violations(program.centred(point.z), point.y)
        if not violations[~chosen[:n]].any():
            note(f"solved on {chosen[:n].sum():,} of {n:,} columns, found in {rounds} rounds")
            return point
        if (used := int(np.count_nonzero(point.z[:n]))) > most_used:
            break
        batch = max(batch, used)
        if rounds <= PRUNING_ROUNDS:
            chosen[:n] &= ~optional[:n] | (point.z[:n] != 0) | (program.z[:n] != 0)
    return inner(program, y)


def _plan(program: Program, is_whole_quick: bool) -> tuple[int, int, int]:
    """The most rounds that may pay, the size of the first batch, and the most columns that a round may leave in use."""
    n, rows = program.n, len(program.d) - program.top_rows
    if n < FEWEST_COLUMNS:
        return 0, 0, 0
    data = [sub.matrix for sub in program.submatrices if sub.data]
    has_dense_data = all(map(is_dense, data))
    is_small = is_whole_quick and has_dense_data and sum(matrix.size for matrix in data) <= SMALL_DATA
    sums = [sub for sub in program.submatrices if sub.rows.stop <= program.top_rows and sub.matrix.ndim == 2]
    if is_small or n < FEWEST_COLUMNS_PER_ROW * rows:
        has_total = any(sub.matrix.shape[0] == 1 and program.top_offsets[sub.rows.start] for sub in sums)
        return TRIAL_ROUNDS if has_total and n >= FEWEST_TRIAL_COLUMNS else 0, SMALLEST_BATCH, MOST_USED_IN_TRIAL
    is_tied = has_dense_data and any(sub.matrix.shape[0] > n / 2 for sub in sums)
    return MOST_ROUNDS_IF_TIED if is_tied else MOST_ROUNDS, max(SMALLEST_BATCH, min(rows // 2, LARGEST_FIRST_BATCH)), n


def _most_violated(violations: Array, chosen: Array, count: int) -> Array:
    """Up to `count` columns that are violated and not yet chosen."""
    outside = np.where(chosen, 0.0, violations)
    worst = np.argsort(-outside)[:count]
    return worst[outside[worst] > 0]


def _complete_groups(program: Program, chosen: Array) -> None:
    """A group leaves 0 as a whole, so choose all the columns of a small one that has any."""
    if not program.cones:
        return
    is_wanted = program.matvec(chosen.astype(float), absolute=True, rows=program.top_rows) > 0
    in_group = np.zeros(len(program.d), bool)
    for cones in program.cones:
        if cones.rows[0] < program.top_rows:
            has_any = np.logical_or.reduceat(is_wanted[cones.rows], cones.starts)
            in_group[cones.rows] = cones.repeat(has_any & (cones.sizes <= SMALLEST_BATCH))
    for sub in program.kinks:
        chosen[sub.columns[in_group[sub.rows]]] = True


def _correlations(program: Program) -> Array:
    """How well each column correlates with the residuals. This ranks them while there is no dual."""
    y = np.zeros(len(program.d))
    y[program.loss] = program.d[program.loss]
    if len(program.lengths) > program.n:  # an intercept takes up the mean
        y[program.loss] -= program.d[program.loss].mean()
    return abs(program.dual_residual(y)[: program.n]) / or_one(program.lengths[: program.n])


def _violations(program: Program, y: Array) -> Array:
    """Each coefficient's violation, for a column of unit length. Fills in y on the rows that hold coefficients at 0."""
    residual = program.dual_residual(y)
    rounding_error = ROUNDING * abs(residual[: program.n])
    at_kink = (program.d == 0) & (program.curvature == 0)
    at_kink[program.loss] = False
    program.cancel_dual_residual(y, residual, at_kink & ~program.is_in_cone)
    for wedges in program.wedges:
        _cancel_in_wedges(wedges, y, residual, at_kink)
    if program.cones:
        for cones in program.cones:  # a cone's kink is its tip
            at_kink[cones.rows] &= cones.repeat(cones.lengths(program.d[cones.rows]) == 0)
        # Cancel the residual with those cones' duals, then put back the part that lies outside the dual cones.
        program.cancel_dual_residual(y, residual, at_kink & program.is_in_cone)
        inadmissible = np.where(at_kink, y - program.project_dual(y), 0.0)
        residual += program.dual_residual(inadmissible) - program.cost
    left = abs(residual[: program.n])
    left[left <= rounding_error] = 0
    return left / or_one(program.lengths[: program.n])


def _cancel_in_wedges(wedges: Wedges, y: Array, residual: Array, at_kink: Array) -> None:
    """The duals of a pair must add up to the budget's. Share that out so as to cancel what it can of the residual."""
    is_held = at_kink[wedges.rows].all(axis=0)
    rows, slopes, columns, helpers = (each[..., is_held] for each in wedges)
    total, before = np.maximum(y[rows].sum(axis=0) + residual[helpers], 0), (slopes * y[rows]).sum(axis=0)
    second = np.clip((before - residual[columns] - slopes[0] * total) / (slopes[1] - slopes[0]), 0, total)
    y[rows] = total - second, second
    residual += np.bincount(columns, (slopes * y[rows]).sum(axis=0) - before, len(residual))
    residual[helpers] = 0


def _remaining(program: Program, chosen: Array) -> tuple[Array, Array]:
    """Masks of the rows and columns that still matter once the other coefficients are fixed at 0."""
    k, p = program.top_rows, len(program.lengths)
    rows = np.ones(len(program.d), bool)
    has_chosen_column = program.matvec(chosen.astype(float), absolute=True, rows=k) > 0
    rows[:k] = has_chosen_column | (program.violations(program.top_offsets) > 0)
    for cones in program.cones:  # a cone that keeps any row keeps its head
        rows[cones.rows[cones.starts]] = np.logical_or.reduceat(rows[cones.rows], cones.starts)
    columns = chosen.copy()
    for sub in program.submatrices:  # and a row keeps its helper variables, but for a budget's, which need only be 0
        if _is_budget(program, sub):
            rows[sub.rows] = True
            continue
        touched = sub.columns[rows[sub.rows]] if sub.matrix.ndim == 1 else sub.columns
        columns[touched[touched >= p]] = True
    return rows, columns


def _restricted(program: Program, chosen: Array) -> tuple[Program, Array, Array]:
    """The program with the other coefficients fixed at 0, and masks of the rows and columns that remain."""
    rows, columns = _remaining(program, chosen)
    new_row = np.append(0, np.cumsum(rows))
    new_column = np.cumsum(columns) - 1
    submatrices = (_restricted_submatrix(sub, rows, columns, new_row, new_column) for sub in program.submatrices)
    small = replace(
        program,
        submatrices=tuple(sub for sub in submatrices if 0 not in sub.matrix.shape),
        cones=tuple(_restricted_cones(cones, rows, new_row) for cones in program.cones if rows[cones.rows].any()),
        z=program.z[columns],
        d=program.d[rows],
        lower=program.lower[rows],
        upper=program.upper[rows],
        curvature=program.curvature[rows],
        cost=program.cost[columns],
        top_offsets=program.top_offsets[rows[: program.top_rows]],
        n=int(columns[: program.n].sum()),
        lengths=program.lengths[columns[: len(program.lengths)]],
    )
    return small, rows, columns


def _restricted_cones(cones: Cones, rows: Array, new_row: Array) -> Cones:
    kept = rows[cones.rows]
    sizes = np.add.reduceat(kept.astype(int), cones.starts)
    return replace(cones, rows=new_row[cones.rows[kept]], sizes=sizes[sizes > 0])


def _restricted_submatrix(sub: Submatrix, rows: Array, columns: Array, new_row: Array, new_column: Array) -> Submatrix:
    span = slice(int(new_row[sub.rows.start]), int(new_row[sub.rows.stop]))
    kept_rows, kept_columns = rows[sub.rows], columns[sub.columns]
    if sub.matrix.ndim == 1:
        # A row whose column is gone keeps an entry of 0, in any column that is left.
        places = np.maximum(new_column[sub.columns[kept_rows]], 0)
        entries = np.where(kept_columns, sub.matrix, 0.0)[kept_rows]
        return Submatrix(span, places, entries, sub.singleton and bool(kept_columns[kept_rows].all()))
    matrix = sub.matrix[:, np.flatnonzero(kept_columns)]
    if not kept_rows.all():
        matrix = matrix[kept_rows]
    return Submatrix(span, new_column[sub.columns[kept_columns]], matrix, data=sub.data)
