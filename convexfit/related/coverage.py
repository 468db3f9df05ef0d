"""What a bootstrap's percentiles can claim for a spec."""

from __future__ import annotations

from ..convex.conjugates import Balls, Box, Diamond
from ..fit import Fit
from ..regression import Regression
from ..spec.constraints import SumTo

FEW_UNITS = 30  # with fewer rows or groups than this, percentile intervals are well known to be too short
UNITS_PER_COLUMN = 10  # with fewer, resamples repeat so many rows that their fits are unlike the data's
FEWEST_IN_TAIL = 10  # resamples beyond each end of an interval


def selects(problem: Regression) -> bool:
    """Whether a penalty, or a limit on one, has a kink that sets coefficients to 0."""
    terms = (*problem.counted_penalties, *(term for limit in problem.limits for term in limit.terms))
    shapes = [each.function for each in terms if each.operator.is_diagonal]
    return any(isinstance(each, Balls) or (isinstance(each, Box) and each.is_linear) for each in shapes)


def caveats(problem: Regression, fit: Fit, units: int, resamples: int, level: float) -> list[str]:
    """Why the percentiles are no confidence intervals, or only rough ones."""
    no_interval = "so the percentiles show how stable the fit is, and are no confidence intervals."
    found = []
    if problem.counted_penalties:
        found.append(f"A penalty biases the coefficients, {no_interval}")
    elif isinstance(problem.loss_shape, Diamond):
        found.append(f"A minimax fit rests on a few extreme rows, {no_interval}")
    elif fit.rank is not None and fit.rank < problem.p:
        found.append(f"The columns depend on each other, {no_interval}")
    elif units < max(FEW_UNITS, UNITS_PER_COLUMN * problem.p):
        found.append(f"With {units:,} to draw from for {problem.p:,} unknowns, the intervals' coverage is only rough.")
    if not all(isinstance(each, SumTo) for each in fit.spec.constraints):
        found.append("Where a constraint binds or nearly does, the intervals do not have their stated coverage.")
    if resamples * (1 - level) / 2 < FEWEST_IN_TAIL:
        found.append(
            f"The intervals' ends are noisy; ask for {round(2 * FEWEST_IN_TAIL / (1 - level)):,} resamples or more."
        )
    return found
