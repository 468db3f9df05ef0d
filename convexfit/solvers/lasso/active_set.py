"""An active-set method: Newton steps on the support, columns admitted in blocks.

With the support and its signs fixed, the objective is a quadratic. Step towards that quadratic's minimum, and stop
where a coefficient reaches zero or a bound, and leaves. At the minimum, admit the columns along which the objective
still falls. It does so at each step, so ties and dependent columns cannot make the method cycle.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.blas import dasum

from .cholesky import Cholesky
from .method import Method
from .separable import Separable

ROUNDING = 4e-15  # about 20 ε: a correlation's rounding-error bound, over ‖b‖ + ‖x‖₁
NEGLIGIBLE = 0.1  # a coefficient under this share of that bound is set to 0
REFINEMENTS = 4  # Newton steps on a support that no longer changes; each gains many digits or none
# The limit on rounds is only a guard against cycling by rounding error.
BASE_ROUNDS = 100
ROUNDS_PER_COLUMN = 10
# A round admits up to 8 + support / 4 columns. More would save rounds, but many would have to leave again (empirical).
BASE_ADMITTED = 8
ADMITTED_DIVISOR = 4


class ActiveSet(Method):
    def __init__(self, b: np.ndarray, check_time: Callable[[], object]) -> None:
        super().__init__(b, check_time)
        self.factor = Cholesky()
        self.signs = np.zeros(0)  # 0 where there is no kink to stop at

    def use(self, columns: Any, penalty: Separable, places: np.ndarray) -> None:
        super().use(columns, penalty, places)
        self.l1, self.l2 = penalty.l1, penalty.l2
        self.kinked, self.curved = (self.l1 > 0).astype(float), self.l2.any()

    def solve(self, lam: float) -> None:
        thresholds = lam * self.l1
        ridge = lam * self.l2 if self.curved else None
        if ridge is not None and len(self.support):
            gram = self.columns.gram(self.support, self.support)
            gram.flat[:: len(gram) + 1] += ridge[self.support]
            self.factor.replace(gram)
        rounding_error = ROUNDING * (self.length + dasum(self.x))
        expected = self._trend(lam, self.correlations)
        if expected is not None:  # admitting these now saves a round
            self._admit(expected, thresholds, rounding_error, ridge, insist=False)
        downhill = self._downhill(thresholds, ridge)
        refinements = 0
        for _ in range(BASE_ROUNDS + ROUNDS_PER_COLUMN * len(thresholds)):
            self.check_time()
            self._descend(downhill)
            downhill = self._downhill(thresholds, ridge)
            error = math.sqrt(downhill.dot(downhill))
            if not error <= self.length:  # rounding has taken over; start afresh at the next λ
                self.factor, self.signs = Cholesky(), np.zeros(0)
                self.support, self.values = self.support[:0], self.values[:0]
                self.held = self.penalty.clip(np.zeros(len(thresholds)))
                self._measure()
                return
            if self._admit(self.correlations, thresholds, rounding_error + error, ridge):
                downhill = self._downhill(thresholds, ridge)
            elif error <= rounding_error * math.sqrt(len(downhill)) or refinements == REFINEMENTS:
                if ridge is None:  # a tie can leave a column in the support with nothing but rounding error
                    self.x[np.abs(self.x) < NEGLIGIBLE * rounding_error] = 0
                return
            else:
                refinements += 1

    def coast(self, lams: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The lasso's path is straight while its support lasts, which is long if there are more λ than columns."""
        if self.curved or self.penalty.is_bounded or len(self.l1) > len(lams) or not len(self.support):
            return None
        support, falls = self.support, self.lam - lams[:, None]
        direction, kinks = np.zeros((2, len(self.l1)))
        kinks[support] = self.l1[support] * self.signs
        direction[support] = self.factor.solve(kinks[support])
        image = self.columns.times(direction)
        x, correlations = self.x + falls * direction, self.correlations - falls * self.columns.correlations(image)
        rounding_error = ROUNDING * (self.length + dasum(self.x))
        violation = np.abs(correlations - lams[:, None] * kinks) - lams[:, None] * (self.l1 - np.abs(kinks))
        optimal = ((violation <= rounding_error) & (x * kinks >= rounding_error * np.abs(kinks))).all(axis=1)
        count = len(lams) if optimal.all() else int(optimal.argmin())
        if not count:
            return None
        residuals = self.residual - falls[:count] * image
        self._earlier, self.lam, self.values = (self.lam, self.correlations), lams[count - 1], x[count - 1, support]
        self._measure()
        return x[:count], residuals

    def unexplained(self) -> float:
        """The length of the residual of least squares on the support, to about half the digits."""
        step = np.zeros(len(self.l1))
        if len(self.support):
            step[self.support] = self.factor.solve(self.correlations[self.support])
        return float(np.linalg.norm(self.residual - self.columns.times(step)))

    def _downhill(self, thresholds: np.ndarray, ridge: np.ndarray | None) -> np.ndarray:
        """Minus the gradient on the support. It comes from the true residual, so each step refines the last."""
        downhill = self.correlations[self.support] - thresholds[self.support] * self.signs
        return downhill if ridge is None else downhill - ridge[self.support] * self.values

    def _descend(self, downhill: np.ndarray) -> None:
        """Reach the minimum over the support, dropping each coefficient that meets a kink or a bound on the way."""
        while len(downhill):
            step = self.factor.solve(downhill)
            target = self.values + step
            crossing, ends = self._crossings(target)
            if not len(crossing):
                self.values = target
                break
            self.check_time()
            shares = (ends - self.values[crossing]) / step[crossing]
            share = max(shares.min(), 0.0)
            keep = np.ones(len(downhill), dtype=bool)
            for k in (shares <= share).nonzero()[0][::-1].tolist():
                j = int(crossing[k])
                self.factor.remove(j)
                keep[j], self.held[self.support[j]] = False, ends[k]
            self.values = (self.values + share * step)[keep]
            self.support, self.signs, downhill = self.support[keep], self.signs[keep], (1 - share) * downhill[keep]
        self._measure()

    def _crossings(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places in the support where the target is past a kink or a bound, and the values at which they stop."""
        is_past_kink = target * self.signs < 0
        if not self.penalty.is_bounded:
            crossing = is_past_kink.nonzero()[0]
            return crossing, np.zeros(len(crossing))
        lower, upper = self.penalty.lower[self.support], self.penalty.upper[self.support]
        ends = np.minimum(np.maximum(np.where(is_past_kink, 0.0, target), lower), upper)
        crossing = (ends != target).nonzero()[0]
        return crossing, ends[crossing]

    def _descent_rates(self, correlations: np.ndarray, thresholds: np.ndarray, ridge: np.ndarray | None) -> np.ndarray:
        """How fast the objective falls as each held coefficient moves, in the better direction that is open to it."""
        if not self.penalty.is_bounded:
            return np.abs(correlations) - thresholds
        x = self.held
        pull = correlations - thresholds * np.sign(x)
        if ridge is not None:
            pull -= ridge * x
        is_open = np.where(pull > 0, self.penalty.upper, self.penalty.lower) != x
        return is_open * np.abs(pull) - thresholds * (x == 0)

    def _admit(
        self,
        correlations: np.ndarray,
        thresholds: np.ndarray,
        error: float,
        ridge: np.ndarray | None,
        insist: bool = True,
    ) -> bool:
        """Add to the support the held columns that most violate optimality, by more than `error`. Were there any?"""
        excess = self._descent_rates(correlations, thresholds, ridge)
        excess[self.support] = 0
        wanted = (excess > error).nonzero()[0]
        if not len(wanted):
            return False
        size = len(self.support)
        most = BASE_ADMITTED + size // ADMITTED_DIVISOR
        if ridge is None:  # no more columns than rows can be independent, so fill half of the room that is left
            most = min(most, max(1, (len(self.b) - size) // 2))
        if len(wanted) > most:
            wanted = wanted[np.argsort(-excess[wanted], kind="stable")[:most]]
        gram = self.columns.gram(wanted, np.concatenate((self.support, wanted)))
        cross, corner = gram[:, :size].T, gram[:, size:]
        if ridge is not None:
            corner.flat[:: len(corner) + 1] += ridge[wanted]
        new = wanted[self.factor.append(cross, corner, insist)]
        self.support = np.concatenate((self.support, new))
        values, sides = self.held[new], correlations[new]
        if self.penalty.is_bounded:
            sides, self.held[new] = np.where(values, values, sides), 0
        self.values = np.concatenate((self.values, values))
        self.signs = np.concatenate((self.signs, np.copysign(self.kinked[new], sides)))
        return True
