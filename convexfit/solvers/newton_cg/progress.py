"""When to give up."""

from __future__ import annotations

import numpy as np

from ...convex.conjugates import Diamond
from ...regression import Regression
from ..base import Clock
from ..lasso import Separable

# The method gives up if so many iterations gain no factor of GAIN. That bears condition numbers of A up to about 500.
PATIENCE, GAIN = 600, 10
# Under a ridge the objective is strongly convex, so waiting pays. For L∞ it pays less often, and must be cheap.
LONG_PATIENCE, CHEAP_ENTRIES = 2500, 250_000
LIKELIHOOD_PATIENCE = 15_000  # the next method would solve as hard a problem at each of its steps
# On dense data, a base and this share of A's shorter side are about as many iterations as factorising would cost.
DENSE_BASE, DENSE_SHARE = 60, 0.3
WORKING_SET_SHARE = 1.0  # with kinks or bounds, since an iteration then reads few columns


class Progress:
    """Counts iterations, and says when they have stopped paying."""

    def __init__(self, problem: Regression, terms: Separable, clock: Clock) -> None:
        has_ridge = terms.l2[: problem.n].all()
        is_costly = isinstance(problem.loss_shape, Diamond) and problem.data.A.nnz > CHEAP_ENTRIES
        self.patience = LONG_PATIENCE if has_ridge and not is_costly else PATIENCE
        if problem.is_likelihood:
            self.patience = LIKELIHOOD_PATIENCE
        share = DENSE_SHARE if terms.is_smooth else WORKING_SET_SHARE
        self.most = np.inf if problem.data.sparse else DENSE_BASE + share * min(problem.data.A.shape)
        self.clock, self.iterations = clock, 0
        self.restart()

    def restart(self) -> None:
        self._level, self._since = np.inf, self.iterations

    def record(self, error: float = np.inf, iterations: int = 1) -> None:
        self.clock.check()
        self.iterations += iterations
        if error < self._level / GAIN:
            self._level, self._since = error, self.iterations

    @property
    def has_stalled(self) -> bool:
        return self.iterations - self._since > self.patience or self.iterations > self.most
