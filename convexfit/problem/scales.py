"""Natural sizes for a program's rows and variables, whatever the user's units."""

from __future__ import annotations

import numpy as np

from ..linalg.matrices import EPS, Array, Matrix, is_dense, or_one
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
    rows, columns = np.zeros(top.shape[0]), (lengths > 0) / or_one(lengths)
    entries = top * top if is_dense(top) else top.multiply(top)
    for _ in range(20 if len(rows) else 0):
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
            columns[columns.argmin() if len(columns) < 20 else columns == 0] = np.median(or_one(columns))
    return or_one(rows), or_one(columns)


def tidied(program: Program, z: Array, size: float) -> Array:
    """z with coefficients put exactly at 0 or on a bound where that moves the predictions by no more than rounding.

    `size` is the scale of the predictions. The change may still matter to a constraint, so it needs certifying.
    """
    lengths, n = program.lengths, program.n
    if not lengths.all():
        lengths = np.pad(lengths, (0, len(z) - len(lengths)))
        lengths = 1 / carried_over(program, program.top_matrix(), lengths)[1]
    small, z = 8 * EPS * size / lengths[:n], z.copy()
    z[:n][abs(z[:n]) <= small] = 0
    for tile in reversed(program.pinning):
        kink = -program.origin[tile.rows] / tile.matrix + 0.0
        near = (abs(z[tile.columns] - kink) <= small[tile.columns]) & (program.curvature[tile.rows] == 0)
        z[tile.columns[near]] = kink[near]
    return program.pinned(z)
