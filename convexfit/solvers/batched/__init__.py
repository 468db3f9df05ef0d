"""Methods for many small fits at once. Each proposes one candidate for the whole batch, and gives up on hard fits."""

from __future__ import annotations

from typing import Any

from ...regression import Regression
from .newton import BatchNewton
from .simplex import BatchSimplex

Method = BatchNewton | BatchSimplex

# Loading the compiled loops takes about as long as this many small fits take one by one.
FEWEST_FITS = 200
SMALL_FIT = 15_000  # entries of A whose arithmetic takes as long as a fit's fixed cost (empirical)
# With more variables than this, a fit's fixed cost no longer matters, and the loops are slower than LAPACK.
MOST_VARIABLES = 128
# A batch has about so many entries in its largest array: enough to pay for its fixed cost, yet in the cache.
BATCH_ENTRIES = 1 << 20
MOST_ENTRIES = 1 << 24  # in one fit's rows, which are copied and made dense


def method_for(model: Regression, fits: int, rows: int, shares_design: bool) -> Method | None:
    """For a job of so many fits, of about so many rows each. None if they are better solved one by one."""
    if model.data.streamed or (model.spec.standardize and model.counted_penalties and not shares_design):
        return None
    entries = rows * model.p
    if shares_design and model.has_formula and model.is_tall and not (model.data.sparse and entries > MOST_ENTRIES):
        return BatchNewton.of(model) if fits > 1 else None
    is_worth_loading = fits * (1 + entries / SMALL_FIT) >= FEWEST_FITS
    if not is_worth_loading or model.p > MOST_VARIABLES or entries > MOST_ENTRIES:
        return None
    return BatchNewton.of(model) or BatchSimplex.of(model)


def batch_entries(model: Regression, rows: Any, shares_design: bool) -> Any:
    """What a fit with so many rows counts for, against BATCH_ENTRIES. Targets alone take more passes than A does."""
    return 4 * (rows + model.p) if shares_design and model.is_squared else rows * model.p
