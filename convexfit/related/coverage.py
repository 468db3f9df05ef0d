"""What a bootstrap's percentiles can claim for a spec."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from ..convex.conjugates import Balls, Box, Diamond
from ..errors import listing
from ..fit import Fit
from ..linalg.matrices import Array
from ..regression import Regression
from ..spec.constraints import SumTo
from ..spec.sparsity import Sparsity
from ..spec.terms import Quantile
from .influence import Influence, effective_counts
from .picks import Picks

FEW_UNITS = 30  # with fewer rows or groups than this, percentile intervals are well known to be too short
UNITS_PER_COLUMN = 10  # with fewer, resamples repeat so many rows that their fits are unlike the data's
FEWEST_IN_TAIL = 10  # resamples beyond each end of an interval, or rows beyond a quantile
# The plain 95% percentiles of a mean cover about 90% at the first number of rows. Under the second, it is one row,
# which shows nothing of its own noise.
FEW_DECIDING, ONE_DECIDING = 10, 1.5
FEWEST_BEYOND = 2  # rows beyond a quantile; with fewer, the truth often lies outside all the data


class Claims(NamedTuple):
    """`widening` stretches each coefficient's percentiles about its estimate. It is NaN if there is no interval."""

    widening: Array
    caveats: list[str]
    selects: bool  # whether a penalty, or a limit on one, has a kink that sets coefficients to 0
    centre: Array  # what stands for 0 in that; its last entry is the intercept's


def claims(
    problem: Regression, fit: Fit, influence: Influence | None, units: Picks, resamples: int, level: float
) -> Claims:
    widening, caveats, count = np.ones(problem.n + 1), [], len(units.sizes)
    is_limited = not all(isinstance(each, SumTo) for each in fit.spec.constraints)
    if reason := _reason_for_no_claim(problem, fit):
        caveats.append(f"{reason}, so the percentiles show how stable the fit is, and are no confidence intervals.")
    else:
        deciding = effective_counts(problem, influence, units)
        widening[: problem.p] = np.where(
            deciding > ONE_DECIDING, 1 if is_limited else _widening(deciding, level), np.nan
        )
        caveats += _about_few_rows(deciding, [*problem.data.columns.names, "(intercept)"], is_limited)
        if count < max(FEW_UNITS, UNITS_PER_COLUMN * problem.p):
            caveats.append(f"With {count:,} to draw from for {problem.p:,} unknowns, the coverage is only rough.")
        elif problem.data.classes and (rarer := _rarer_class(problem, units)) < UNITS_PER_COLUMN * problem.p:
            caveats.append(f"With {rarer:,} in the rarer class for {problem.p:,} unknowns, the coverage is only rough.")
        loss = fit.spec.loss
        if isinstance(loss, Quantile) and (beyond := count * min(loss.tau, 1 - loss.tau)) < FEWEST_IN_TAIL:
            widening[:] = widening if beyond >= FEWEST_BEYOND else np.nan
            outcome = "the intervals may be too short" if beyond >= FEWEST_BEYOND else "it has no intervals"
            caveats.append(f"Only about {beyond:.1f} of the {count:,} lie beyond this quantile, so {outcome}.")
    if is_limited:
        caveats.append("Where a constraint binds or nearly does, the intervals do not have their stated coverage.")
    if resamples < (enough := round(2 * FEWEST_IN_TAIL / (1 - level))):
        caveats.append(f"The intervals' ends are noisy; ask for {enough:,} resamples or more.")
    centre = np.zeros(problem.n + 1)
    centre[:-1] = Sparsity.of(fit.spec, problem.data.columns, is_signal=False).centre
    return Claims(widening, caveats, _selects(problem), centre)


def percentiles(values: Array, level: float, unknown: int) -> Array:
    """The ends of each column's interval, with so many `unknown` values beyond each. NaN if they fill a tail.

    The k-th smallest of R values stands for the share k / (R + 1), which keeps the level exact for a small R.
    """
    rank = (len(values) + unknown + 1) * (1 - level) / 2 - unknown
    if unknown and rank < 1:
        return np.full((2, *values.shape[1:]), np.nan)
    tail = rank / (len(values) + 1)
    return np.quantile(values, [tail, 1 - tail], axis=0, method="weibull")


def _rarer_class(problem: Regression, units: Picks) -> int:
    return int(np.bincount(np.asarray(problem.data.b)[units.rows] > 0, minlength=2).min())


def _reason_for_no_claim(problem: Regression, fit: Fit) -> str:
    if problem.counted_penalties:
        return "A penalty biases the coefficients"
    if isinstance(problem.loss_shape, Diamond):
        return "A minimax fit rests on a few extreme rows"
    return "The columns depend on each other" if fit.rank is not None and fit.rank < problem.p else ""


def _widening(deciding: Array, level: float) -> Array:
    """Percentiles act like a normal interval with the divisor k. This makes that Student's, with k − 1 (Hesterberg)."""
    freedom, upper = np.maximum(deciding, ONE_DECIDING) - 1, (1 + level) / 2
    return np.where(deciding < FEW_DECIDING, np.sqrt(1 + 1 / freedom) * stdtrit(freedom, upper) / ndtri(upper), 1)


def _about_few_rows(deciding: Array, names: list[str], is_limited: bool) -> list[str]:
    one = [names[j] for j in np.flatnonzero(deciding <= ONE_DECIDING)]
    few = [names[j] for j in np.flatnonzero((deciding > ONE_DECIDING) & (deciding < FEW_DECIDING))]
    outcome = "too short" if is_limited else "widened as Student's t would be"
    caveats = []
    if one:
        caveats.append(f"A single row or group decides {listing(one)}, so there is no standard error or interval.")
    if few:
        caveats.append(f"Few rows or groups decide {listing(few)}, so the percentiles are {outcome}.")
    return caveats


def _selects(problem: Regression) -> bool:
    shapes = [each.function for each in problem.counted_terms if each.operator.is_diagonal]
    return any(isinstance(each, Balls) or (isinstance(each, Box) and each.is_linear) for each in shapes)
