"""Natural sizes for a program's rows and variables, whatever the user's units."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import EPS, Array, Matrix, is_dense, norm, or_one, squares
from .program import Program


def per_cone(program: Program, scales: Array) -> Array:
    """Row scales with each cone's rows given their smallest, as a cone must be scaled as a whole."""
    for cones in program.cones:
        if cones.rows[0] < len(scales):
            scales[cones.rows] = cones.each(np.minimum.reduceat(scales[cones.rows], cones.starts))
    return scales


def carried_over(program: Program, top: Matrix, lengths: Array) -> tuple[Array, Array]:
    """Scales for `top`, the rows of penalties and constraints, and for all columns, given the lengths of some.

    Rows get unit length in the columns scaled so far, then the other columns get unit length in those rows, and so on.
    """
    if not top.shape[0]:
        return np.zeros(0), 1 / or_one(lengths)
    rows, columns = np.zeros(top.shape[0]), (lengths > 0) / or_one(lengths)
    origin = np.pad(program.origin, (0, len(rows) - len(program.origin)))
    entries = top * top if is_dense(top) else top.multiply(top)
    for _ in range(20):
        found = per_cone(program, 1 / np.sqrt(entries @ columns**2))
        rows = np.where((rows == 0) & np.isfinite(found), found, rows)
        if columns.all() and np.isfinite(found).all():
            break
        found = 1 / np.sqrt(rows**2 @ entries)
        fresh = (columns == 0) & np.isfinite(found)
        columns[fresh] = found[fresh]
        if not fresh.any():
            if columns.all():
                break
            # These columns share no row with the data's. A limit on them still shows their size.
            limited = (rows == 0) & (origin != 0) & (entries @ (columns == 0) > 0)
            size = norm(program.d[program.loss]) + program.lengths @ abs(program.z[: len(program.lengths)])
            rows[limited] = (size or 1) / abs(origin[limited])
            if not limited.any():
                columns[columns == 0] = np.median(columns[columns > 0]) if columns.any() else 1
    return or_one(rows), or_one(columns)


def as_rows_see_them(top: Matrix, lengths: Array) -> Array:
    """Column lengths under which each row of `top` has entries of one size, as near to `lengths` as that allows.

    This is least squares on the logarithms of the entries (Curtis and Reid).
    """
    from scipy.sparse.linalg import spsolve

    entries, (m, n) = sp.coo_array(top), top.shape
    entries.eliminate_zeros()
    ones, each = np.ones(entries.nnz), np.arange(entries.nnz)
    sums = sp.csr_array(
        (np.tile(ones, 2), (np.tile(each, 2), np.append(entries.col, n + entries.row))), (entries.nnz, n + m)
    )
    anchor = np.append(1e-6 * (lengths > 0) + 1e-12, np.full(m, 1e-12))
    wanted = np.log(abs(entries.data)) @ sums + anchor * np.append(np.log(or_one(lengths)), np.zeros(m))
    return np.exp(spsolve(sp.csc_array(sums.T @ sums + sp.diags_array(anchor)), wanted)[:n]) * (lengths > 0)


def natural_lengths(program: Program) -> Array:
    """The length of each column of the data; for empty columns and helper variables, what their rows imply."""
    lengths = np.append(program.lengths, np.zeros(len(program.z) - len(program.lengths)))
    if lengths.all():
        return lengths
    top = program.top_matrix(as_dense=len(program.origin) * len(lengths) < 40_000)
    return np.where(squares(top) > 0, 1 / carried_over(program, top, lengths)[1], lengths)


def tidied(program: Program, z: Array, size: float) -> Array:
    """z with variables put exactly at 0 or on a bound where that moves the predictions by no more than rounding.

    `size` is the scale of the predictions. The change may still matter to a constraint, so it needs certifying.
    """
    lengths, z = natural_lengths(program), z.copy()
    small = 8 * EPS * size * (lengths > 0) / or_one(lengths)
    small[program.n : len(program.lengths)] = 0
    z[abs(z) <= small] = 0
    for sub in reversed(program.kinks):
        kink = -program.origin[sub.rows] / sub.matrix + 0.0
        near = abs(z[sub.columns] - kink) <= small[sub.columns]
        z[sub.columns[near]] = kink[near]
    return program.pinned(z)
