"""Newton's method on the dual, for a dense elastic net that has more non-zeros than rows.

For a guess u at the residual, the best coefficients are x(u) = soft(Bᵀu, threshold) / ridge. The concave function
bᵀu − ½‖u‖² − ½ Σ ridge·x(u)² has the gradient b − u − B x(u), which vanishes at the optimum, and an m × m Hessian.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import LinAlgError

from ...linalg.roots import root
from .columns import DenseColumns
from .method import Method

ANCHOR = 1e-4  # over a typical ridge: what ties a column that has none to its last value
MOST_STEPS = 200  # a guard against a loop without end; the caller certifies the answer
CONVERGED = 1e-15  # a few ε: the anchors' force on the answer, over ‖u‖, is then rounding error
# The backtracking line search.
ARMIJO = 1e-4  # the customary share of the predicted rise that a step must achieve
OBJECTIVE_ROUNDING = 1e-14  # a fall under this share of the objective is rounding error
SHORTEST_STEP = 1e-12  # ends a search in which rounding hides every rise


class DualNewton(Method):
    columns: DenseColumns

    def solve(self, lam: float) -> None:
        thresholds, ridge = lam * self.l1, lam * self.l2
        anchor = np.where(ridge > 0, 0.0, ANCHOR * np.median(ridge[ridge > 0]) if ridge.any() else ANCHOR)
        u, self.lam = self.residual * (lam / self.lam), lam
        x = self.x
        for _ in range(MOST_STEPS):
            u, new = self._maximise(u, anchor * x, thresholds, ridge + anchor)
            x, moved = new, np.abs(anchor * (new - x)).max()
            if moved <= CONVERGED * np.linalg.norm(u):
                break
        self._move_to(x)

    def _maximise(
        self, u: np.ndarray, bias: np.ndarray, thresholds: np.ndarray, ridge: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        def evaluate(u: np.ndarray, correlations: np.ndarray) -> tuple[np.ndarray, float]:
            x = (correlations - np.clip(correlations, -thresholds, thresholds)) / ridge
            return x, u @ (self.b - u / 2) - ridge @ x**2 / 2

        correlations = self.columns.correlations(u) + bias
        x, value = evaluate(u, correlations)
        for _ in range(MOST_STEPS):
            self.check_time()
            support = np.flatnonzero(x)
            part = self.columns.rows[support]
            gradient = self.b - u - x[support] @ part
            part /= np.sqrt(ridge[support, None])
            try:  # the Hessian is minus the kernel I + B diag(1 / ridge) Bᵀ of the support
                step = root(part, 1.0, "cholesky").solve(gradient)
            except LinAlgError:
                break
            change, rise, share = self.columns.correlations(step), gradient @ step, 1.0
            new, new_value = evaluate(u + step, correlations + change)
            if np.array_equal(np.sign(new), np.sign(x)):
                # The step stayed on one quadratic piece. Adding to x avoids the cancellation within soft().
                x[support] += change[support] / ridge[support]
                return u + step, x
            rounding_error = OBJECTIVE_ROUNDING * abs(value)
            while new_value < value + ARMIJO * share * rise - rounding_error and share > SHORTEST_STEP:
                share /= 2
                new, new_value = evaluate(u + share * step, correlations + share * change)
            u = u + share * step
            correlations = correlations + share * change
            x, value = new, new_value
        return u, x
