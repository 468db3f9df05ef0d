"""What the methods for a working set have in common."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .separable import Separable

# A line is extended by at most so many times the last step in λ; farther, the support has likely changed (empirical).
LONGEST_EXTRAPOLATION = 1.5


class Method:
    """Minimises ½‖b − Bx‖² + lam·(Σ l1 |x| + ½ Σ l2 x² + Σ ‖stretch·x‖) over unit columns B, from its last answer.

    That answer is `x`, for `lam`. It has `values` at `support`. The others are `held` at 0 or at a bound.
    """

    def __init__(self, b: np.ndarray, check_time: Callable[[], object]) -> None:
        self.b, self.check_time = b, check_time
        self.length = math.sqrt(b @ b)
        self.support, self.values, self.lam = np.zeros(0, dtype=np.intp), np.zeros(0), math.nan
        self.held = np.zeros(0)

    def use(self, columns: Any, penalty: Separable, places: np.ndarray) -> None:
        """Go on with other columns. Those of the present ones that are in use stand at `places` among them."""
        self.columns, self.penalty, self.support = columns, penalty, places[self.support]
        at_bounds, held = np.flatnonzero(self.held), penalty.clip(np.zeros(len(penalty.l1)))
        held[places[at_bounds]] = self.held[at_bounds]
        self.held = held
        self._earlier: tuple[float, np.ndarray] | None = None
        self._measure()

    @property
    def in_use(self) -> np.ndarray:
        """The columns that the next working set must keep."""
        return np.append(self.support, np.flatnonzero(self.held))

    def solve(self, lam: float) -> None:
        """Move to the minimum for `lam`."""
        raise NotImplementedError

    def approach(self, lam: float) -> None:
        """Move near enough to that minimum to show which columns matter."""
        self.solve(lam)

    def coast(self, lams: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Move on through as many of the lower `lams` as need no solving, and give their x and residuals as rows."""
        return None

    def _measure(self) -> None:
        self.x = self.held.copy()
        self.x[self.support] = self.values
        self.residual = self.b - self.columns.times(self.x)
        self.correlations = self.columns.correlations(self.residual)

    def _move_to(self, x: np.ndarray) -> None:
        self.support = np.flatnonzero(x)
        self.values, self.held = x[self.support], np.zeros(len(x))
        self._measure()

    def _trend(self, lam: float, latest: np.ndarray) -> np.ndarray | None:
        """Go on to `lam`. Extend the line through the last two values of some vector, if that is not too far."""
        earlier, self._earlier, previous, self.lam = self._earlier, (self.lam, latest), self.lam, lam
        if earlier is None or not 0 < previous - lam < LONGEST_EXTRAPOLATION * (earlier[0] - previous):
            return None
        return latest + (previous - lam) / (earlier[0] - previous) * (latest - earlier[1])
