"""Under a limit of 0, neither the weights nor the units of rows change the answer, so a method may choose its own."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...data.design import Data, Design
from ...linalg.matrices import or_one, squares
from ...regression import Regression
from ..base import Log, Proposal, Wrapper

UNEVEN = 100.0  # rows whose weighted lengths differ by less cost a method too few digits to matter


def balanced(problem: Regression, degree: int) -> Regression:
    """With weights that make all rows count alike in a loss of this degree. The problem itself if they nearly do."""
    block = problem.data.block
    sizes = np.sqrt(squares(block.A.T)) ** degree
    counts = (block.weights * sizes)[sizes > 0]
    if not counts.size or counts.max() <= UNEVEN**degree * counts.min():
        return problem
    weights = np.where(sizes > 0, sizes.max() / or_one(sizes), 1.0)
    return problem.with_rows(Data(Design(block.A, weights / weights.mean(), problem.data.columns), block.b))


class Balanced(Wrapper):
    """A method for squares, again on balanced rows. A dual includes the weights, so it serves as it is."""

    remark = "again on rows of equal length"

    def supports(self, problem: Regression) -> bool:
        return problem.radius == 0 and self.inner.supports(problem) and balanced(problem, 2) is not problem

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        return self.inner.solve(balanced(problem, 2), None, log)
