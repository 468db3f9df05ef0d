"""What a gap is measured against, such that neither an offset nor an outlier buys slack."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..convex.likelihoods import Likelihood
from ..linalg.matrices import Array, median, or_one
from ..problem import Problem
from .constants import EXACT_FIT, KINK_ROUNDINGS, LEAST_SPREAD, OUTLIER_CAP, STIFF_EXACT_FIT, STORAGE_CAP


class Scale(NamedTuple):
    """All in the objective's units."""

    objective: Any  # what `tol` is a share of
    exact_fit: Any  # a gap this small counts as 0
    storage: Any  # the most that storing the answer in float64 may cost


def scale_of(
    problem: Problem,
    point: Array,
    prediction_size: Any,
    objective_size: Any,
    forced_length: Callable[[], Any],
    kink_error: Any,
) -> Scale:
    """`objective_size` is the sum of the absolute values of the objective's terms. Each fit of a batch has its own.

    A point's own size counts only as far as constraints or centres force it. Else huge terms that cancel would pay.
    `kink_error` is the penalties' rounding error in extra precision, or 0 if that was not used.
    """
    data, root_weight = problem.data, np.sqrt(problem.total_weight)
    root_mean_square = problem.lengths[..., -1] / root_weight
    if (likelihood := likelihood_of(problem)) is not None:
        return _likelihood_scale(problem, likelihood, point, objective_size, root_mean_square, kink_error)
    centre, spread = centre_and_spread(data.sampled_targets.b, root_mean_square)
    # Rounding errors are a share of b's spread, but no smaller than those of its level or of forced predictions.
    least_spread = np.maximum(spread, LEAST_SPREAD * abs(centre))
    forced_spread = LEAST_SPREAD * prediction_size
    if (forced_spread > least_spread).any():
        least_spread = np.maximum(least_spread, np.minimum(forced_spread, forced_length() / root_weight))
        spread = np.broadcast_to(spread, least_spread.shape)
    levels = [spread, EXACT_FIT * least_spread, np.maximum(least_spread, LEAST_SPREAD * root_mean_square)]
    at_spread, exact_fit, at_least_spread = problem.uniform_loss(np.array(levels))
    exact_fit = np.maximum(exact_fit, _kink_allowance(problem, kink_error, least_spread))
    storage = STORAGE_CAP * np.maximum(at_least_spread, objective_size)
    if (is_capped := (at_spread != 0) & (OUTLIER_CAP * at_spread < objective_size)).any():
        at_residuals = problem.uniform_loss(median(abs(data.sample.residual(point))))
        cap = np.where(is_capped, OUTLIER_CAP * np.maximum(at_spread, at_residuals), np.inf)
        objective_size = np.minimum(objective_size, cap)
    # A loss with a dead zone is 0 at such residuals, so it gets the share that a square would have.
    return Scale(objective_size, np.maximum(exact_fit, EXACT_FIT**2 * at_spread), storage)


def _kink_allowance(problem: Problem, kink_error: Any, spread: Any) -> Any:
    if not np.count_nonzero(kink_error):
        return 0.0
    return np.minimum(KINK_ROUNDINGS * kink_error, problem.uniform_loss(STIFF_EXACT_FIT * spread))


def likelihood_of(problem: Problem) -> Likelihood | None:
    """On the sampled rows, without their weights. None for a loss of the residuals."""
    function = problem.loss(problem.data.sampled_targets.b, None)
    return function if isinstance(function, Likelihood) else None


def _likelihood_scale(
    problem: Problem, likelihood: Likelihood, point: Array, objective_size: Any, root_mean_square: Any, kink_error: Any
) -> Scale:
    """A prediction is a logarithm, so its spread is 1 in any units. What that costs grows with the size of b."""
    sizes = np.sort(abs(likelihood.b))
    middle = sizes.shape[-1] - 1 - np.count_nonzero(sizes, axis=-1) // 2
    typical = np.take_along_axis(sizes, np.expand_dims(middle, -1), axis=-1)[..., 0]  # of those that are not 0
    level = or_one(root_mean_square)
    share = np.where(typical, np.minimum(typical / level, 1), 1)
    at_spread = share * problem.uniform_loss(1.0)
    # Large counts round their own rows' losses, but one beyond 1 / LEAST_SPREAD typical ones adds no allowance.
    rounded = problem.uniform_loss(EXACT_FIT * (1 + abs(np.log(level))))
    exact_fit = rounded * np.minimum(share / LEAST_SPREAD, 1)
    exact_fit = np.maximum(exact_fit, share * _kink_allowance(problem, kink_error, 1.0))
    if np.any(OUTLIER_CAP * at_spread < objective_size):
        at_median_row = problem.total_weight * median(likelihood.losses(problem.data.sample.predict(point)))
        objective_size = np.minimum(objective_size, OUTLIER_CAP * np.maximum(at_spread, at_median_row))
    return Scale(objective_size, exact_fit, STORAGE_CAP * np.maximum(at_spread * LEAST_SPREAD**2, objective_size))


def centre_and_spread(b: Array, root_mean_square: Any) -> tuple[Any, Any]:
    """The median, and the median distance from it of the targets that differ from it."""
    centre, count = median(b), b.shape[-1]
    distances = np.sort(abs(b - centre[..., None]))
    if count > 1 and distances[..., 1].all():  # no other target lies at the median
        return centre, distances[..., count // 2]
    differing = np.count_nonzero(distances, axis=-1)
    middle = count - 1 - differing // 2
    spread = np.take_along_axis(distances, np.expand_dims(middle, -1), axis=-1)[..., 0]
    spread = np.where(differing, spread, root_mean_square)
    # As in [1, 1, 1e12], where the spread would be the outlier's alone.
    is_ruled_by_outliers = (centre != 0) & (abs(centre) < spread) & (2 * differing < count)
    return centre, np.where(is_ruled_by_outliers, abs(centre), spread)
