"""Newton's method on the dual, for a dense elastic net that has more non-zeros than rows.

For a guess u at the residual, the best coefficients are x(u) = clip(soft(Bᵀu, threshold) / ridge). The dual function
is concave and piecewise quadratic. Its gradient b − u − B x(u) vanishes at the optimum, and its Hessian is m × m.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from ...linalg.matrices import Array
from .kernel import Kernel, kernel
from .method import Method

ANCHOR = 1e-4  # over a typical ridge: what ties a column that has none to its last value
MOST_STEPS = 200  # a guard against a loop without end; the caller certifies the answer
CONVERGED = 1e-15  # a few ε: the anchors' force on the answer, over ‖u‖, is then rounding error
# The backtracking line search.
ARMIJO = 1e-4  # the customary share of the predicted rise that a step must achieve
OBJECTIVE_ROUNDING = 1e-14  # a fall under this share of the objective is rounding error
SHORTEST_STEP = 1e-12  # ends a search in which rounding hides every rise


class Saddle(NamedTuple):
    """The residual u with its correlations, the coefficients, and minus the dual's Hessian there."""

    u: Array
    correlations: Array
    x: Array
    kernel: Kernel


class DualNewton(Method):
    def solve(self, lam: float) -> None:
        thresholds, ridge = lam * self.penalty.l1, lam * self.penalty.l2
        anchor = np.where(ridge > 0, 0.0, ANCHOR * np.median(ridge[ridge > 0]) if ridge.any() else ANCHOR)
        u, self.lam = self.residual * (lam / self.lam), lam
        x, correlations = self.x, self.columns.correlations(u)
        with suppress(LinAlgError):
            for _ in range(MOST_STEPS):
                u, correlations, new, _ = self._maximise(u, correlations, anchor * x, thresholds, 1 / (ridge + anchor))
                x, moved = new, np.abs(anchor * (new - x)).max()
                if moved <= CONVERGED * np.linalg.norm(u):
                    break
        self._move_to(x)

    def _before_step(self) -> None:
        self.check_time()

    def _maximise(self, u: Array, correlations: Array, bias: Array, thresholds: Array, variances: Array) -> Saddle:
        """Solve for the ridge 1 / variances and the linear term −biasᵀx, from u. A variance of 0 holds x at 0."""
        penalty, is_movable, is_kinked = self.penalty, variances > 0, thresholds > 0
        is_quadratic = not (penalty.is_bounded or is_kinked.any())

        def respond(correlations: Array) -> tuple[Array, Array]:
            """x(u), and the piece of it that each coefficient is on: 0 where it is held, and else ±1."""
            pull = correlations + bias
            if is_quadratic:
                return variances * pull, is_movable
            unbounded = variances * (pull - np.clip(pull, -thresholds, thresholds))
            x = penalty.clip(unbounded)
            return x, np.where(is_kinked, np.sign(x), is_movable) * (x == unbounded)

        def value(u: Array, correlations: Array, x: Array) -> float:
            ridge_slopes = np.divide(x, variances, out=np.zeros(len(x)), where=is_movable)
            return u @ (self.b - u / 2) - x @ (correlations + bias - ridge_slopes / 2) + thresholds @ np.abs(x)

        x, pieces = respond(correlations)
        for _ in range(MOST_STEPS):
            self._before_step()
            support = np.flatnonzero(pieces)
            hessian = kernel(self.columns, support, variances[support])
            gradient = self.b - u - self.columns.times(x)
            step, change, x_step = hessian.solve(gradient)
            new, new_pieces = (x, pieces) if is_quadratic else respond(correlations + change)
            if is_quadratic or (np.array_equal(new_pieces, pieces) and not (new != x)[pieces == 0].any()):
                # The step stayed on one quadratic piece. Adding to x avoids the cancellation within soft().
                x[support] += x_step
                return Saddle(u + step, correlations + change, penalty.clip(x), hessian)
            before, rise, share = value(u, correlations, x), gradient @ step, 1.0
            rounding_error = OBJECTIVE_ROUNDING * abs(before)
            while share > SHORTEST_STEP:
                after = value(u + share * step, correlations + share * change, new)
                if after >= before + ARMIJO * share * rise - rounding_error:
                    break
                share /= 2
                new, new_pieces = respond(correlations + share * change)
            u, correlations = u + share * step, correlations + share * change
            x, pieces = new, new_pieces
        return Saddle(u, correlations, x, hessian)
