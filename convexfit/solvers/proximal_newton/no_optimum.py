"""Tell the user which columns let the objective fall for ever, and what to do about it."""

from __future__ import annotations

import numpy as np

from ...errors import NoOptimumError, listing
from ...linalg.matrices import Array
from ...regression import Regression


def no_optimum(problem: Regression, direction: Array, rows: int) -> NoOptimumError:
    sizes = abs(direction * problem.survey.lengths)[: problem.n]
    names = [problem.data.columns.names[j] for j in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
    counted, is_labelled = f"{rows:,} of the {problem.survey.rows:,} rows", problem.spec.loss.takes_labels
    if not names:
        reason = "all rows are of one class" if is_labelled else "all counts are 0"
        return NoOptimumError(f"There is no optimum: {reason}, so the intercept grows without limit. Add other rows.")
    subject = f"the column {names[0]!r}" if len(names) == 1 else f"the columns {listing(map(repr, names))}"
    if is_labelled:
        reason = f"the classes are separated by {subject}, so that {counted} can be predicted with certainty"
    else:
        reason = f"{counted} have a count of 0 and are set apart by {subject}, so that their rates can fall to 0"
    return NoOptimumError(
        f"There is no optimum: {reason}. The objective keeps falling as the coefficients grow without limit. "
        "Add a penalty that covers those columns, such as cf.SumSquares() with a small lam, or bound or drop them.",
        names,
    )
