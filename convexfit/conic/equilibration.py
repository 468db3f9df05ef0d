"""Natural sizes for a program's rows and variables, whatever the user's units."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from ..linalg import curtis_reid
from ..linalg.matrices import EPS, Array, Matrix, is_dense, norm, or_one, squares
from .program import SMALL_TOP_ENTRIES, Program

MOST_SWEEPS = 20  # each follows one more link in a chain of auxiliary variables; any beyond keep a scale of 1
SNAP_ROUNDINGS = 8  # rounding errors of the predictions; empirical: more finds more zeros, and more false ones


def uniform_in_cones(program: Program, scales: Array) -> Array:
    """Row scales with each cone's rows given their smallest, as a cone must be scaled as a whole."""
    for cones in program.cones:
        if cones.rows[0] < len(scales):
            scales[cones.rows] = cones.repeat(np.minimum.reduceat(scales[cones.rows], cones.starts))
    return scales


def propagated_scales(program: Program, top: Matrix, lengths: Array) -> tuple[Array, Array]:
    """Scales for `top`, the rows of penalties and constraints, and for all columns, given the lengths of some.

    Rows get unit length in the columns scaled so far, then the other columns get unit length in those rows, and so on.
    Meanwhile, 0 stands for a scale that is not known yet.
    """
    if not top.shape[0]:
        return np.zeros(0), 1 / or_one(lengths)
    rows = np.zeros(top.shape[0])
    columns = np.where(lengths > 0, 1 / or_one(lengths), 0.0)
    squared = top * top if is_dense(top) else top.multiply(top)
    for _ in range(MOST_SWEEPS):
        implied_rows = uniform_in_cones(program, 1 / np.sqrt(squared @ columns**2))
        rows = np.where((rows == 0) & np.isfinite(implied_rows), implied_rows, rows)
        if columns.all():
            break
        implied_columns = 1 / np.sqrt(rows**2 @ squared)
        is_new = (columns == 0) & np.isfinite(implied_columns)
        columns[is_new] = implied_columns[is_new]
        if not is_new.any():
            _seed_isolated_scales(program, squared, rows, columns)
    return or_one(rows), or_one(columns)


def _seed_isolated_scales(program: Program, squared: Matrix, rows: Array, columns: Array) -> None:
    """Fill in scales where columns share no row with the data's: from a bound on them, or else as the median."""
    origin = np.pad(program.top_offsets, (0, len(rows) - program.top_rows))
    has_unscaled_column = squared @ (columns == 0) > 0
    is_bound = (rows == 0) & (origin != 0) & has_unscaled_column
    if is_bound.any():
        target_size = norm(program.d[program.loss]) + program.lengths @ abs(program.z[: len(program.lengths)])
        rows[is_bound] = (target_size or 1) / abs(origin[is_bound])
    else:
        columns[columns == 0] = np.median(columns[columns > 0]) if columns.any() else 1


def curtis_reid_lengths(top: Matrix, lengths: Array) -> Array:
    """Column lengths under which each row of `top` has entries of one size, as near to `lengths` as that allows."""
    from scipy.sparse.csgraph import connected_components

    (m, n), top = top.shape, sp.csr_array(top, copy=True)
    top.eliminate_zeros()
    _, logs = curtis_reid.exponents(top, np.zeros(n, bool), sp.eye_array(m, format="csr"))
    # The entries leave open one factor for each set of columns that the rows link.
    sets = connected_components(sp.block_array([[None, top.T], [top, None]]), directed=False)[1][:n]
    is_known = lengths > 0
    shifts = np.bincount(sets, (np.log2(or_one(lengths)) + logs) * is_known) / or_one(np.bincount(sets, is_known))
    return np.where(is_known, np.exp2(shifts[sets] - logs), 0.0)


def natural_lengths(program: Program) -> Array:
    """The length of each column of the data; for empty columns and auxiliary variables, what their rows imply."""
    lengths = np.append(program.lengths, np.zeros(len(program.z) - len(program.lengths)))
    if lengths.all():
        return lengths
    top = program.top_matrix(as_dense=program.top_rows * len(lengths) < SMALL_TOP_ENTRIES)
    _, column_scales = propagated_scales(program, top, lengths)
    return np.where(squares(top) > 0, 1 / column_scales, lengths)


def snapped(program: Program, z: Array, size: float) -> Array:
    """z with variables put exactly at 0 or on a bound where that moves the predictions by no more than rounding.

    `size` is the scale of the predictions. The change may still matter to a constraint, so it needs certifying.
    """
    lengths = natural_lengths(program)
    tolerances = np.where(lengths > 0, SNAP_ROUNDINGS * EPS * size / or_one(lengths), 0.0)
    tolerances[program.n : len(program.lengths)] = 0  # the intercept
    z = np.where(abs(z) <= tolerances, 0.0, z)
    for sub in reversed(program.kinks):
        kinks = program.kink_positions(sub)
        is_near = abs(z[sub.columns] - kinks) <= tolerances[sub.columns]
        z[sub.columns[is_near]] = kinks[is_near]
    return program.pinned(z)
