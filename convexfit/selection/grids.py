"""Grids of λ: the user's, checked; the default; and its extension when the best λ lies at an edge."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import SpecError
from ..linalg.matrices import Array
from ..related.sweeper import Sweeper
from ..spec.arguments import brief, numbers
from ..spec.terms import Huber, SumSquares
from .ranges import has_lam_max, lasso_range, model_at_limit, ridge_range
from .searching import searched_range

USUAL_SIZE, SEARCHED_SIZE = 100, 50  # of a default grid; the second where each λ is a fit of its own
TALL_DEPTH, WIDE_DEPTH = 1e-4, 1e-2  # the least share of its top that a grid goes down to, as in glmnet
MOST_LAMS = 100_000
MOST_COEFFICIENTS = 1 << 30
EXTENSION = np.geomspace(1, 100, 26)[1:]
MOST_EXTENSIONS = 5
DECADES = 8  # a default grid that spans more has more values in proportion
TIE = 1e-12  # scores that differ by this share are equal
LEVEL = 1e-5  # a curve that has been extended, and changes by this share from one λ to the next, has levelled off


def checked_lams(lams: Any, columns: int) -> Array:
    grid = np.atleast_1d(numbers(lams, "lams"))
    if grid.ndim > 1 or not grid.size or not ((grid >= 0) & (grid < np.inf)).all():
        raise SpecError(f"lams must be a flat list of finite numbers, at least 0; got {brief(lams)}.")
    if len(grid) > (most := min(MOST_LAMS, MOST_COEFFICIENTS // columns)):
        raise SpecError(f"lams holds {len(grid):,} values; with {columns:,} columns the limit is {most:,}. Give fewer.")
    return grid + 0.0


def default_lams(sweeper: Sweeper) -> Array:
    """Descending from λ_max, or from where the penalty has all but won, to where every column has had its say."""
    problem, form = sweeper.problem, sweeper.form
    if problem.is_likelihood and (model := model_at_limit(sweeper)):
        return default_lams(model)
    depth = TALL_DEPTH if problem.survey.rows >= problem.n else WIDE_DEPTH
    if spectrum := sweeper.spectrum_for_path:
        return _descending(*ridge_range(sweeper.centred, spectrum, depth), USUAL_SIZE)
    if form and has_lam_max(form.penalty):
        return _descending(*lasso_range(sweeper.centred, form, depth), USUAL_SIZE)
    smooth = all(isinstance(each.term, SumSquares | Huber) for each in problem.penalties)
    return _descending(*searched_range(sweeper, smooth, depth), SEARCHED_SIZE)


def _descending(top: float, bottom: float, least_count: int) -> Array:
    decades = np.log10(top) - np.log10(bottom)
    return np.geomspace(top, bottom, round(least_count * max(1, decades / DECADES)))


def best(lams: Array, scores: Array) -> int:
    """The position of the largest λ that has the lowest score."""
    return largest_within(lams, scores, np.nanmin(scores))


def largest_within(lams: Array, scores: Array, limit: float) -> int:
    return int(np.where(scores <= limit + TIE * abs(limit), lams, -1).argmax())


def extended(lams: Array, evaluate: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Evaluate a descending grid, and lengthen it while the best λ is at an edge that still slopes.

    `evaluate` gives a table with a column per λ, whose first row holds the scores.
    """
    table = evaluate(lams)
    for round_ in range(MOST_EXTENSIONS):
        scores = table[0]
        edge = best(lams, scores)
        neighbour = 1 if edge == 0 else -2
        is_level = scores[neighbour] - scores[edge] <= (LEVEL if round_ else TIE) * abs(scores[edge])
        if 0 < edge < len(lams) - 1 or is_level:
            break
        if edge == 0:
            above = lams[0] * EXTENSION[::-1]
            lams, table = np.append(above, lams), np.hstack([evaluate(above), table])
        else:
            below = lams[-1] / EXTENSION
            lams, table = np.append(lams, below), np.hstack([table, evaluate(below)])
    return lams, table
