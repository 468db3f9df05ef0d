"""A ridge's held-out scores without a refit: a held-out residual is the fitted one over 1 − the row's leverage."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.block import Block
from ..linalg.matrices import Array
from ..related.spectrum import Spectrum
from ..related.sweeper import Sweeper
from ..spec.term import Term
from .scores import row_scores, with_standard_error

LABEL_DECIMALS = 6  # enough to refuse what is no label, and few enough to undo the rounding of a shift


class ScoreSums(NamedTuple):
    """For each λ, the weighted sums of the rows' scores and of their squares, without the rows marked as skipped."""

    first: Array
    second: Array
    weight: float  # of all rows
    skipped: Array

    def merged(self, later: ScoreSums) -> ScoreSums:
        skipped = np.concatenate([self.skipped, later.skipped])
        return ScoreSums(self.first + later.first, self.second + later.second, self.weight + later.weight, skipped)

    def summary(self, rows: int) -> Array:
        mean = self.first / self.weight
        return with_standard_error(mean, self.second / self.weight - mean**2, rows)


@np.errstate(all="ignore")
def generalised(sweeper: Sweeper, score: str, lams: Array) -> Array:
    """Leave-one-out with the mean leverage in place of each row's. The score is infinite where that is 1."""
    spectrum: Any = sweeper.spectrum
    table = by_formula(sweeper, score, False, lams).summary(spectrum.rows)
    table[:, ~np.isfinite(table).all(axis=0) | (lams < spectrum.least_lam)] = np.inf
    return table


@np.errstate(all="ignore")
def by_formula(sweeper: Sweeper, score: str, leave_out: bool, lams: Array) -> ScoreSums:
    spectrum: Any = sweeper.spectrum
    origin = sweeper.shift.origin if sweeper.shift and score == "error_rate" else None
    sums = partial(_sums, spectrum, sweeper.problem.spec.loss, score, leave_out, lams, origin)
    return spectrum.data.fold(sums, ScoreSums.merged)


def _sums(
    spectrum: Spectrum, loss: Term, score: str, leave_out: bool, lams: Array, origin: Array | None, block: Block
) -> ScoreSums:
    """With an `origin`, the block's targets are labels less A @ origin."""
    first, second = np.zeros((2, len(lams)))
    skipped = []
    inflation = spectrum.rows / spectrum.freedom_left(lams)
    for part, residuals, unreliable in spectrum.residuals(lams, leave_out, block):
        if not leave_out:
            residuals *= inflation
        b = part.b if origin is None else np.round(part.b + part.A @ origin, LABEL_DECIMALS)
        values = row_scores(score, loss, b, residuals)
        values[unreliable] = 0
        skipped.append(unreliable)
        first += part.weights @ values
        second += part.weights @ (values * values)
    if not leave_out:
        first[np.isinf(inflation)] = np.inf  # an error rate would count a NaN as a vote
    return ScoreSums(first, second, block.weights.sum(), np.concatenate(skipped))
