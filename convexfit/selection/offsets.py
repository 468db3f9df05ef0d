"""Take large offsets, as in years or timestamps, off the data. An intercept absorbs them, but they cost digits."""

from __future__ import annotations

import numpy as np

from ..linalg.matrices import EPS, Array
from ..problem import Problem
from ..problem.data import Data

SAMPLED_ROWS = 16
LARGE = 30  # an offset over the range of the values


class Levelled:
    """`problem` has the same coefficients and objectives as the given one, and other intercepts."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.offsets = problem, None
        data = problem.data
        if not problem.spec.intercept or data.streamed or data.sparse:
            return
        block = data.block
        of_A, of_b = _offsets(block.A), _offsets(block.b)
        if of_A.any() or of_b:
            A = block.A - of_A if of_A.any() else block.A
            self.problem = Problem(problem.spec, Data(A, block.b - of_b, block.w, data.columns))
            self.offsets = of_A, of_b

    def restored(self, coefs: Array, intercepts: Array) -> tuple[Array, Array]:
        """The intercepts for the user's data, and bounds on the length that their rounding adds to the residuals."""
        if self.offsets is None:
            return intercepts, np.zeros(len(intercepts))
        of_A, of_b = self.offsets
        errors = 4 * EPS * (abs(coefs) @ abs(of_A) + abs(of_b) + abs(intercepts))
        return of_b - coefs @ of_A + intercepts, errors * np.sqrt(self.problem.survey.total_weight)


def _offsets(values: Array) -> Array:
    """For each column, its first value if a few rows all lie close to it, and else 0. Any choice would be valid."""
    sample = values[:: len(values) // SAMPLED_ROWS + 1]
    spread = np.ptp(sample, axis=0)
    return sample[0] * ((spread > 0) & (abs(sample[0]) > LARGE * spread))
