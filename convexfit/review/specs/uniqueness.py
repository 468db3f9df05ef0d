"""The entries in which all of a spec's optima agree.

Every optimum is complementary to our dual. So wherever a term is strictly convex, or has its multiplier well inside the
conjugate's domain, all optima give its argument the same value.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...certify.answers import relative_gap
from ...convex.conjugates import Balls, Box, Diamond
from ...data.block import Block
from ...fit import Fit
from ...linalg.matrices import Array, gram_with_ones, or_one
from ...placing import PlacedTerm
from ...regression import Regression, is_parabola

# A multiplier that is short of its limit by this many times the relative gap holds its entry to seven digits.
MARGIN_OVER_GAP = 1e7
LEAST_MARGIN = 1e-7  # for the multiplier's own rounding errors
# Scaled columns are independent if their Gram matrix has no eigenvalue below this, which is far above its rounding.
INDEPENDENT = 1e-11
MOST_FREE = 3000  # columns; the Gram matrix of more is not worth forming


def fixed_entries(problem: Regression, fit: Fit, loss_dual: Any) -> Array:
    """Marks entries of the point in which all optima are known to agree."""
    fixed = np.zeros(problem.p, bool)
    excess = fit.objective - fit.certificate.lower_bound
    inside = 1 - LEAST_MARGIN - MARGIN_OVER_GAP * relative_gap(excess, abs(fit.objective))
    for penalty, dual in zip(problem.penalties, fit.multipliers.penalties, strict=True):
        fixed[_fixed_by(penalty, problem.spec.lam, fit.coef, dual, inside)] = True
    free = np.flatnonzero(~fixed)
    if not 0 < len(free) <= min(MOST_FREE, problem.survey.rows):
        return fixed
    rows = _held_rows(problem, loss_dual if inside > 0 and np.ndim(loss_dual) else None, inside)
    if rows is None:
        return fixed
    gram: Array = problem.data.fold(partial(_gram, rows, free), np.add)
    lengths = or_one(np.sqrt(np.diag(gram)))
    return fixed | (np.linalg.eigvalsh(gram / np.outer(lengths, lengths))[0] > INDEPENDENT)


def _fixed_by(penalty: PlacedTerm, lam: float, x: Array, dual: Array | None, inside: float) -> Array:
    """The columns where a penalty is strictly convex, or is at a kink with the dual well inside its set."""
    if not (lam and penalty.operator.is_diagonal):
        return np.zeros(0, int)
    shape, columns = penalty.function, penalty.operator.columns
    is_fixed = np.full(len(columns), is_parabola(shape))
    slopes = None if dual is None or not inside > 0 else dual[penalty.entries] / lam
    if slopes is not None and isinstance(shape, Box) and shape.is_linear:
        is_fixed = (penalty.operator.at(x) == 0) & _is_inside(shape, slopes, inside)
    elif slopes is not None and isinstance(shape, Balls):
        is_fixed = np.repeat(shape.dual_norms(slopes) < inside, shape.sizes)
    return columns[is_fixed]


def _is_inside(box: Box, slopes: Array, inside: float) -> Array:
    return (inside * box.lower < slopes) & (slopes < inside * box.upper)


def _held_rows(problem: Regression, dual: Array | None, inside: float) -> Array | bool | None:
    """Marks the rows whose prediction is the same at all optima. None if none is known."""
    shape, is_alone = problem.loss_shape, not problem.counted_penalties
    if problem.is_likelihood or is_parabola(shape) or (isinstance(shape, Balls) and is_alone):
        return True
    if dual is not None and isinstance(shape, Box):
        return _is_inside(problem.loss_on(problem.data.block), dual, inside)
    if dual is not None and isinstance(shape, Diamond) and is_alone:  # rows with a multiplier are at the least maximum
        return abs(dual) > (1 - inside) * abs(dual).sum()
    return None


def _gram(rows: Array | bool, columns: Array, block: Block) -> Array:
    """Of the marked rows and these columns of [A 1]."""
    m, n = block.A.shape
    return gram_with_ones(block.A[:, columns[columns < n]], np.ones(m) * rows, bool(columns[-1] == n))
