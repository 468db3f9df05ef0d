"""Methods for many small fits at once. Each proposes one candidate for the whole batch, and gives up on hard fits."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...regression import Regression
from ..finite_newton import FEWEST_ROWS
from ..shift import Shift
from .kernel import BatchKernel
from .newton import BatchNewton
from .shifted import BatchShifted
from .simplex import BatchSimplex

Method = BatchNewton | BatchKernel | BatchSimplex | BatchShifted

# Loading the compiled loops takes about as long as this many small fits take one by one.
FEWEST_FITS = 200
SMALL_FIT = 15_000  # entries of A whose arithmetic takes as long as a fit's fixed cost (empirical)
# With more variables than this, a fit's fixed cost no longer matters, and the loops are slower than LAPACK.
MOST_VARIABLES = 128
MOST_WITH_KNOTS = 32  # the same for a loss that takes many steps over the rows
MOST_STACKED_SQUARES = 1 << 16  # entries; larger fits with their own rows take as long one by one
MOST_ENTRIES = 1 << 24  # in one fit's rows if they are copied, or in one factor of sparse data
# A batch has about so many entries in its largest array: enough to pay for its fixed cost, yet in the cache.
BATCH_ENTRIES = 1 << 20
ROW_VECTORS = 8  # beside A, that a fit and its check hold at once
# Products with A pay for reading it once they have a target for every few rows, within these limits (empirical).
ROWS_PER_TARGET, ENOUGH_TARGETS = 4, (32, 512)
MOST_TARGET_ENTRIES = 1 << 23


def method_for(model: Regression, fits: int, rows: int, shares_design: bool) -> Method | None:
    """For a job of so many fits, of about so many rows each. None if they are better solved one by one."""
    if model.is_limited:
        return None
    shift = Shift.of(model)
    method = _unshifted_method(shift.terms if shift else model, fits, rows, shares_design)
    return BatchShifted(method, shift) if method and shift else method


def _unshifted_method(model: Regression, fits: int, rows: int, shares_design: bool) -> Method | None:
    if model.data.streamed or (model.spec.standardize and model.counted_penalties and not shares_design):
        return None
    has_one_factor = shares_design and model.has_formula
    if has_one_factor and fits > 1 and min(rows, model.p) ** 2 <= max(MOST_ENTRIES, model.data.A.size):
        if model.p <= max(rows, MOST_VARIABLES):
            return BatchNewton.of(model)
        return BatchKernel.of(model)
    entries = rows * model.p
    is_worth_loading = fits * (1 + entries / SMALL_FIT) >= FEWEST_FITS
    if model.is_squared:
        is_too_large = model.p > MOST_VARIABLES or (entries > MOST_STACKED_SQUARES and not shares_design)
    else:
        is_too_large = model.p > MOST_WITH_KNOTS or entries > MOST_ENTRIES
    if is_too_large or not is_worth_loading:
        return None
    suits_finite_newton = not model.is_squared and rows >= FEWEST_ROWS  # which watches only the rows near a knot
    return BatchSimplex.of(model) or (None if suits_finite_newton else BatchNewton.of(model))


def batch_shares(rows: Any, variables: int, has_only_targets: bool) -> Any:
    """The share of a batch that a fit with so many rows takes. Under a squared loss on one design, A is not copied."""
    if not has_only_targets:
        return (rows + variables) * (variables + ROW_VECTORS) / BATCH_ENTRIES
    entries = rows + variables  # with four such arrays in the cache at once
    enough = np.clip(rows / ROWS_PER_TARGET, *ENOUGH_TARGETS)
    return np.minimum(4 * entries / BATCH_ENTRIES, np.maximum(1 / enough, entries / MOST_TARGET_ENTRIES))
