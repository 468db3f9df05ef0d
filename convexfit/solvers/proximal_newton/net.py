"""Newton's method under an elastic net on a few dense columns: each step is one round of an active-set method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ...linalg.matrices import Array, gram, peak
from ..base import Failure
from ..lasso import Separable
from .steps import step_size

# These are empirical, and affect only speed.
LARGEST_SUPPORT = 400
BASE_ADMITTED, ADMITTED_DIVISOR = 8, 4  # a round admits up to 8 + support / 4 columns
MOST_STEPS = 40
LONGEST_EXTRAPOLATION = 1.5  # in the last step of log λ

SAFE_MOVE = 1.0  # a step that moves a prediction further gets a line search
STAGNATED_MOVE = 1e-6  # enough once moves have stopped halving, which shows that rounding rules them
ENTRY_ROUNDING = 1e-12  # a gradient must exceed its limit by this share for its column to enter
# On the Hessian's diagonal. With dependent columns a step then runs along their null space until one of them leaves.
DAMPING = 1e-13
# A Hessian that costs this many operations is kept until the predictions have moved so far, which changes it as much.
COSTLY_HESSIAN, MOST_DRIFT = 1e7, 0.1


@dataclass
class NetNewton:
    """Minimises loss(xᵀB) + λ Σ (l1 |x| + l2 x²). `signs` are those of the support, with 0 where there is no kink."""

    B: Array
    l1: Array
    l2: Array
    loss: Any
    x: Array
    bounded: Separable | None = None  # on the columns before the intercept's, if it fixes any signs

    def __post_init__(self) -> None:
        self.is_curved, self.signs = bool(self.l2.any()), np.sign(self.x) * (self.l1 > 0)
        self.is_outside = (self.x == 0) & (self.l1 > 0)
        self._gather()

    def along(self, lams: Array, goal: float, check_time: Callable[[], object]) -> tuple[Array, Array]:
        """Each λ starts on the line through the last two answers."""
        values, correlations = np.empty((2, len(lams), len(self.x)))
        slopes, falls = np.empty((len(lams), self.B.shape[1])), np.diff(np.log(lams)).tolist()
        for i, lam in enumerate(lams.tolist()):
            thresholds = (lam * (1 + ENTRY_ROUNDING)) * self.l1
            if i > 1 and (share := falls[i - 1] / falls[i - 2]) < LONGEST_EXTRAPOLATION:
                ahead = self.x + share * (self.x - values[i - 2])
                self.x = np.where((ahead * self.signs < 0) | self.is_outside, 0, ahead)
                self._admit(correlations[i - 1] + share * (correlations[i - 1] - correlations[i - 2]), thresholds)
            move = np.inf
            for _ in range(MOST_STEPS):
                check_time()
                last_move, (move, u) = move, self._step(lam)
                is_converged = move <= goal or last_move / 2 < move <= STAGNATED_MOVE
                if move <= SAFE_MOVE and not self._admit(found := self.B.dot(u), thresholds) and is_converged:
                    break
            else:
                raise Failure(f"{MOST_STEPS} steps did not converge")
            values[i], slopes[i], correlations[i] = self.x, u, found
        return values, slopes

    def _gather(self) -> None:
        self.support = (~self.is_outside).nonzero()[0]
        if len(self.support) > LARGEST_SUPPORT + 1:
            raise Failure("its support grew too large")
        self.rows, self.own_signs = self.B.take(self.support, axis=0), self.signs[self.support]
        self.kinks = self.l1[self.support] * self.own_signs
        self._kept: tuple[Array, Array, Array] | None = None

    def _hessian(self, eta: Array, h: Array) -> tuple[Array, Array, float]:
        """The loss's, on the support; the rows' curvatures in it; and how far the predictions have moved since."""
        rows = self.rows
        if rows.size * len(rows) < COSTLY_HESSIAN:
            return (rows * h).dot(rows.T), h, 0.0
        if self._kept is None or (drift := peak(eta - self._kept[2])) > MOST_DRIFT:
            self._kept, drift = (gram(rows.T, h), h, eta), 0.0
        return self._kept[0].copy(), self._kept[1], drift

    def _admit(self, correlations: Array, thresholds: Array) -> bool:
        """Add the columns that most violate optimality. Were there any?"""
        if self.bounded:
            count = len(self.bounded.l1)
            correlations = np.append(self.bounded.inward(correlations[:count]), correlations[count:])
        wanted = ((abs(correlations) > thresholds) & self.is_outside).nonzero()[0]
        if not len(wanted):
            return False
        if len(wanted) > (most := BASE_ADMITTED + len(self.support) // ADMITTED_DIVISOR):
            wanted = wanted[np.argsort(thresholds[wanted] / abs(correlations[wanted]))[:most]]
        self.is_outside[wanted], self.signs[wanted] = False, np.sign(correlations[wanted])
        self._gather()
        return True

    def _step(self, lam: float) -> tuple[float, Array]:
        """Take one. Returns the largest move of a prediction, and the slopes that the model has at its end.

        With an old Hessian, the move is that of a Newton step which would leave as large an error.
        """
        rows, x = self.rows, self.x[self.support]
        eta = x.dot(rows)
        y, h = self.loss.derivatives(eta)
        if not len(x):
            return 0.0, y
        (H, h, drift), downhill = self._hessian(eta, h), rows.dot(y) - lam * self.kinks
        diagonal = H.ravel()[:: len(x) + 1]
        diagonal *= 1 + DAMPING
        if self.is_curved:
            ridge = 2 * lam * self.l2[self.support]
            diagonal += ridge
            downhill -= ridge * x
        step, has_left = _descent(H, downhill, x, self.own_signs)
        moves = step.dot(rows)
        move = abs(moves).max()
        if not move <= SAFE_MOVE and (size := step_size(lambda t: self._value(lam, x + t * step, eta + t * moves))) < 1:
            step, has_left = size * step, None
        self.x[self.support] = x + step
        if has_left is not None:
            self.is_outside[self.support[has_left]], self.x[self.support[has_left]] = True, 0
            self._gather()
        return max(move, (move * drift) ** 0.5), y - h * moves

    def _value(self, lam: float, x: Array, eta: Array) -> float:
        return float(self.loss.losses(eta).sum() + lam * (self.kinks @ x + self.l2[self.support] @ x**2))


def _descent(H: Array, downhill: Array, x: Array, signs: Array) -> tuple[Array, Array | None]:
    """The step to the model's minimum, on which each coefficient that meets 0 stays there; and those, if any."""
    step = _solved(H, downhill)
    if not np.count_nonzero((x + step) * signs < 0):
        return step, None
    total, has_left = np.zeros(len(x)), np.zeros(len(x), bool)
    while len(crossing := ((x + total + step) * signs * ~has_left < 0).nonzero()[0]):
        shares = -(x + total)[crossing] / step[crossing]
        share = max(shares.min(), 0.0)
        has_left[crossing[shares <= share]] = True
        total, downhill, step = total + share * step, (1 - share) * downhill, np.zeros(len(x))
        if len(rest := (~has_left).nonzero()[0]):
            step[rest] = _solved(H.take(rest, axis=0).take(rest, axis=1), downhill[rest])
    return total + step, has_left


def _solved(H: Array, downhill: Array) -> Array:
    _, step, failed = lapack.dposv(H, downhill)
    if failed:
        raise Failure("the Hessian is singular to working precision")
    return step
