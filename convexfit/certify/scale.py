"""What a gap is measured against, such that neither an offset nor an outlier buys slack."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..linalg.matrices import Array, median
from ..problem import Problem
from .constants import EXACT_FIT, LEAST_SPREAD, OUTLIER_CAP, STORAGE_CAP


class Scale(NamedTuple):
    """All in the objective's units."""

    objective: Any  # what `tol` is a share of
    exact_fit: Any  # a gap this small counts as 0
    storage: Any  # the most that storing the answer in float64 may cost


def scale_of(
    problem: Problem, point: Array, prediction_size: Any, objective_size: Any, forced_length: Callable[[], float]
) -> Scale:
    """`objective_size` is the sum of the absolute values of the objective's terms.

    A point's own size counts only as far as the constraints force it. Else huge coefficients that cancel would pay.
    """
    sample = problem.data.sample
    root_mean_square = float(problem.lengths[-1] / np.sqrt(problem.total_weight))
    centre, spread = _centre_and_spread(sample.b, root_mean_square)
    # Rounding errors are a share of b's spread, but no smaller than those of its level or of forced predictions.
    least_spread = max(spread, LEAST_SPREAD * abs(centre))
    forced_spread = LEAST_SPREAD * np.min(prediction_size)
    if forced_spread > least_spread:
        least_spread = max(least_spread, min(forced_spread, forced_length() / np.sqrt(problem.total_weight)))
    levels = [spread, EXACT_FIT * least_spread, max(least_spread, LEAST_SPREAD * root_mean_square)]
    at_spread, exact_fit, at_least_spread = problem.uniform_loss(np.array(levels))
    storage = STORAGE_CAP * np.maximum(at_least_spread, objective_size)
    if at_spread and np.any(OUTLIER_CAP * at_spread < objective_size):
        at_residuals = problem.uniform_loss(median(abs(sample.residual(point))))
        objective_size = np.minimum(objective_size, OUTLIER_CAP * np.maximum(at_spread, at_residuals))
    # A loss with a dead zone is 0 at such residuals, so it gets the share that a square would have.
    return Scale(objective_size, max(exact_fit, EXACT_FIT**2 * at_spread), storage)


def _centre_and_spread(b: Array, root_mean_square: float) -> tuple[float, float]:
    """The median, and the median distance from it of the targets that differ from it."""
    centre = float(median(b))
    distances = abs(b[b != centre] - centre)
    spread = float(median(distances)) if len(distances) else root_mean_square
    if 0 < abs(centre) < spread and 2 * len(distances) < len(b):  # as in [1, 1, 1e12], where it is the outlier's alone
        return centre, abs(centre)
    return centre, spread
