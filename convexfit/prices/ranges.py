"""How far each multiplier can move and leave the dual optimal.

The multipliers y of the rows K, which are the active constraints and the kinks that the point sits on, balance the
gradient of everything else. So y + δ does too if Kᵀδ = 0 and each δᵢ stays within its room. Rows of one entry, as
bounds and a lasso have, are summed up by column, which leaves a null space that is usually empty and rarely large.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space

from ..linalg.matrices import Array, or_one

DEPENDENT = 1e-10  # a singular value or an entry of this share, among rows and columns of length 1, is rounding error
MOST_DENSE_ENTRIES = 1_000_000  # of the rows whose null space is computed; for more, only their pattern is looked at
SAME_DIRECTION = 12  # decimals to which two unit vectors agree if one linear program serves both
MOST_PROGRAMS = 100  # a linear program takes some milliseconds, and a fit should print at once
MOST_PROGRAM_ENTRIES = 4_000_000  # of all those programs together, which then take about a second


class Moves(NamedTuple):
    """The least δ of each row, and whether it has any but 0. Unless `is_exact`, they are only bounds."""

    least: Array
    is_loose: Array
    is_exact: bool


def moves(K: sp.csr_array, below: Array, above: Array, count: int) -> Moves:
    """Each δ has the room below ≤ 0 ≤ above. Only the first `count` rows are measured."""
    K.eliminate_zeros()
    is_single, n = np.diff(K.indptr) == 1, K.shape[1]
    is_general = ~is_single & (below < above)
    singles, general = K[is_single], K[is_general]
    columns, entries = singles.indices, singles.data
    # Each single row, and so each column, can take up so much of the gradient.
    own = np.sort([below[is_single] * entries, above[is_single] * entries], axis=0)
    total = np.array([np.bincount(columns, side, n) for side in own])
    is_free = np.bincount(columns, minlength=n) == 0

    basis = _left_null_space(general[:, is_free])
    if basis is None:
        return Moves(below, below < above, False)
    pushes = -(general.T @ basis)  # what each column must take up, for a step along each direction
    pushes[abs(pushes) <= DEPENDENT * (abs(general).T @ abs(basis))] = 0
    forms = np.vstack([basis, pushes])
    is_asked = np.arange(len(below)) < count
    is_wanted = np.append(is_asked[is_general], np.bincount(columns, is_asked[is_single], n) > 0)
    reach, is_exact = _reach(forms, np.hstack([[below[is_general], above[is_general]], total]), is_wanted)
    of_rows, of_columns = np.split(reach, [len(basis)], axis=1)

    found = np.zeros((2, len(below)))
    others = np.array([_sum_of_others(columns, side, n) for side in own])
    found[:, is_general] = of_rows
    found[:, is_single] = np.sort(np.clip(of_columns[:, columns] - others[::-1], *own) / entries, axis=0)
    return Moves(found[0], found[1] - found[0] > DEPENDENT * np.nan_to_num(-below, posinf=0), is_exact)


def _sum_of_others(columns: Array, values: Array, n: int) -> Array:
    """For each row, over the other rows on its column. The values share one sign, and may be infinite."""
    is_infinite = np.isinf(values)
    finite = np.where(is_infinite, 0.0, values)
    has_infinite = np.bincount(columns, is_infinite, n)[columns] > is_infinite
    return np.where(has_infinite, np.copysign(np.inf, values.sum()), np.bincount(columns, finite, n)[columns] - finite)


def _left_null_space(rows: sp.csr_array) -> Array | None:
    """A column for each combination of the rows that is 0. None if there are some, but the rows are too many."""
    count = rows.shape[0]
    if count * max(rows.shape) > MOST_DENSE_ENTRIES:
        from scipy.sparse.csgraph import structural_rank

        return np.zeros((count, 0)) if structural_rank(rows) == count else None
    if not rows.nnz:
        return np.eye(count)
    balanced = rows.toarray()
    balanced /= or_one(np.linalg.norm(balanced, axis=0))
    lengths = or_one(np.linalg.norm(balanced, axis=1))[:, None]
    basis = null_space((balanced / lengths).T, DEPENDENT)
    return np.where(abs(basis) > DEPENDENT, basis, 0.0) / lengths


def _reach(forms: Array, limits: Array, is_wanted: Array) -> tuple[Array, bool]:
    """The least and the greatest of each wanted entry of forms @ z, with all of them within their two `limits`.

    If that takes too many linear programs, it is the limits themselves, and not exact.
    """
    is_moved, reach = forms.any(axis=1), np.zeros(limits.shape)
    if not (is_measured := is_moved & is_wanted).any():
        return reach, True
    from scipy.optimize import linprog

    lengths = np.linalg.norm(forms[is_moved], axis=1)
    rows, (lower, upper) = forms[is_moved] / lengths[:, None], limits[:, is_moved] / lengths
    sides, room = np.vstack([rows, -rows]), np.append(upper, -lower)
    is_limit = np.isfinite(room)
    unit = np.median(sizes) if len(sizes := room[is_limit & (room > 0)]) else 1.0  # HiGHS' tolerances are absolute
    wanted = sides[np.tile(is_wanted[is_moved], 2)].round(SAME_DIRECTION)
    directions, which = np.unique(wanted, axis=0, return_inverse=True)
    if len(directions) > min(MOST_PROGRAMS, MOST_PROGRAM_ENTRIES / sides.size):
        return np.where(is_moved, limits, 0.0), False
    results = [linprog(-each, sides[is_limit], room[is_limit] / unit, bounds=(None, None)) for each in directions]
    # z = 0 is feasible, so a program without an optimum is unbounded.
    greatest = np.array([-each.fun * unit if each.success else np.inf for each in results])[which].reshape(2, -1)
    reach[:, is_measured] = np.array([-greatest[1], greatest[0]]) * lengths[is_wanted[is_moved]]
    return reach, True
