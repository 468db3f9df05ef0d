"""An active-set method: Newton steps on the support, columns admitted in blocks.

With the support and its signs fixed, the objective is a quadratic. Step towards that quadratic's minimum, and stop
where a coefficient reaches zero and leaves. At the minimum, admit the columns whose correlation with the residual
exceeds their threshold. The objective falls at each step, so ties and dependent columns cannot make it cycle.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from convexfit.engines.lasso.cholesky import Cholesky
from convexfit.engines.lasso.columns import Columns

ROUNDING = 4e-15
REFINEMENTS = 4


class ActiveSet:
    """Minimises ½‖b − Bx‖² + lam·Σ(l1 |x| + ½ l2 x²) over unit columns B, starting from its last answer."""

    def __init__(self, b: np.ndarray, check_time: Callable[[], None]) -> None:
        self.b, self.check_time = b, check_time
        self.length = float(np.sqrt(b @ b))
        self.factor = Cholesky()
        self.support = np.zeros(0, dtype=np.intp)
        self.values = np.zeros(0)
        self.signs = np.zeros(0)  # 0 where there is no kink to stop at

    def use(self, columns: Columns, l1: np.ndarray, l2: np.ndarray, support: np.ndarray) -> None:
        """Go on with other columns, among which the present support stands at `support`."""
        self.columns, self.l1, self.support = columns, l1, support
        self.l2 = l2 if l2.any() else None
        self.kinked = (l1 > 0).astype(float)
        self._measure()

    def solve(self, lam: float) -> None:
        """Move to the minimum for `lam`: see `x` and `residual`."""
        thresholds = lam * self.l1
        ridge = None if self.l2 is None else lam * self.l2
        if ridge is not None and len(self.support):
            gram = self.columns.gram(self.support).take(self.support, axis=1)
            gram.flat[:: len(gram) + 1] += ridge[self.support]
            self.factor.replace(gram)
        noise = ROUNDING * (self.length + np.abs(self.values).sum())
        limits = thresholds + noise
        pull = self._pull(thresholds, ridge)
        refinements = 0
        for _ in range(100 + 10 * len(thresholds)):
            self.check_time()
            self._descend(pull)
            excess = np.abs(self.correlations) - limits
            excess[self.support] = 0
            wanted = (excess > 0).nonzero()[0]
            if len(wanted):
                self._admit(wanted, excess, ridge)
            pull = self._pull(thresholds, ridge)
            if not len(wanted):
                refinements += 1
                if pull.dot(pull) <= noise * noise * len(pull) or refinements > REFINEMENTS:
                    return

    def _pull(self, thresholds: np.ndarray, ridge: np.ndarray | None) -> np.ndarray:
        """Minus the gradient on the support. It comes from the true residual, so each step refines the last."""
        pull = self.correlations[self.support] - thresholds[self.support] * self.signs
        return pull if ridge is None else pull - ridge[self.support] * self.values

    def _measure(self) -> None:
        self.x = np.zeros(len(self.l1))
        self.x[self.support] = self.values
        self.residual = self.b - self.columns.times(self.x)
        self.correlations = self.columns.correlations(self.residual)

    def _descend(self, pull: np.ndarray) -> None:
        """Reach the minimum over the support, dropping each coefficient that would change sign on the way."""
        while len(pull):
            step = self.factor.solve(pull)
            target = self.values + step
            crossing = (target * self.signs < 0).nonzero()[0]
            if not len(crossing):
                self.values = target
                break
            self.check_time()
            shares = self.values[crossing] / -step[crossing]
            share = max(shares.min(), 0.0)
            keep = np.ones(len(pull), dtype=bool)
            keep[crossing[shares <= share]] = False
            self.factor.remove(keep)
            self.values = (self.values + share * step)[keep]
            self.support, self.signs, pull = self.support[keep], self.signs[keep], (1 - share) * pull[keep]
        self._measure()

    def _admit(self, wanted: np.ndarray, excess: np.ndarray, ridge: np.ndarray | None) -> None:
        """Add the strongest of the wanted columns to the support, at zero."""
        size = len(self.support)
        most = 8 + size // 4
        if ridge is None:
            most = min(most, max(1, (len(self.b) - size) // 2))
        if len(wanted) > most:
            wanted = wanted[np.argsort(-excess[wanted], kind="stable")[:most]]
        gram = self.columns.gram(wanted)
        corner = gram.take(wanted, axis=1)
        if ridge is not None:
            corner.flat[:: len(corner) + 1] += ridge[wanted]
        new = wanted[self.factor.append(gram.take(self.support, axis=1).T, corner)]
        self.support = np.concatenate((self.support, new))
        self.values = np.concatenate((self.values, np.zeros(len(new))))
        self.signs = np.concatenate((self.signs, np.copysign(self.kinked[new], self.correlations[new])))
