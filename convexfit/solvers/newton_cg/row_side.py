"""Wide ridge regression by conjugate gradients on the dual: (K + diag(c)) y = b − intercept.

The loss is Σ r² / 2c and the penalty Σ x² / 2·variances. Then K = A diag(variances) Aᵀ and x = variances · Aᵀy.
The duality gap is the system's own residual, Σ residual² / 2c, which falls sooner than the primal gradient does.
"""

from __future__ import annotations

import numpy as np

from ...linalg.matrices import Array, Matrix, by_length, norm, with_values
from ...regression import Regression
from ..base import Clock
from ..lasso import Separable
from .progress import Progress
from .systems import conjugate_gradients

# The dual cannot scale the columns. That costs little while none has over so many times the mean's share in K.
EVEN_SHARES = 30
# The residual needs four of float32's seven digits, and half a digit more for each decade by which K outweighs c.
LARGEST_RATIO = 1e4


class _Kernel:
    """Products with K in float32. `rough` is A with its entries scaled into range, and its columns in any order."""

    def __init__(self, A: Matrix, variances: Array, largest_entry: float) -> None:
        rough = with_values(A, np.multiply(A.data, 1 / largest_entry, out=np.empty(len(A.data), np.float32)))
        if A.format == "csc":
            order = by_length(np.diff(A.indptr))
            rough, variances = rough[:, order], variances[order]
        self.rough, self.transposed = rough, rough.T
        self.variances, self.unit = (variances / variances.max()).astype(np.float32), variances.max() * largest_entry**2

    def times(self, y: Array) -> Array:
        length = norm(y) or 1.0
        product = self.rough @ (self.variances * (self.transposed @ (y / length).astype(np.float32)))
        return product.astype(float) * (length * self.unit)

    def diagonal(self) -> Array:
        return (with_values(self.rough, self.rough.data**2) @ self.variances).astype(float) * self.unit

    def mean(self) -> float:
        """Of all the entries."""
        means = self.transposed @ np.full(m := self.rough.shape[0], 1 / m, np.float32)
        return float(self.variances @ means**2) * self.unit


def suits_row_side(problem: Regression, terms: Separable) -> bool:
    seen, l2 = problem.survey, terms.l2[: problem.n]
    if not (problem.has_formula and seen.rows < problem.n and l2.all()):
        return False
    shares = seen.squares[: problem.n] / l2
    ratio = problem.spec.loss.scale * shares.sum() / seen.rows
    return bool(shares.max() <= EVEN_SHARES * shares.mean() and 0 < ratio <= LARGEST_RATIO)


def on_row_side(problem: Regression, terms: Separable, goal: float, clock: Clock) -> tuple[Array, Array]:
    """The point and the loss's dual y, once the gap is `goal` times the objective or progress stalls.

    Columns of one sign, such as counts, give K one huge eigenvalue, near the vector of ones. So the preconditioner is
    the diagonal plus θ·11ᵀ, for K's mean θ. An intercept is the limit θ = ∞, which keeps Σ y = 0.
    """
    block, n, seen, intercept = problem.data.block, problem.n, problem.survey, problem.spec.intercept
    variances, c, progress = 0.5 / terms.l2[:n], problem.loss_on(block).curvature, Progress(problem, terms, clock)
    K = _Kernel(block.A, variances, float(np.sqrt(seen.squares[:n].max() / seen.heaviest)))
    reciprocals = 1 / (c + K.diagonal())
    denominator = reciprocals.sum() + (0.0 if intercept else np.divide(1, K.mean()))

    def preconditioned(g: Array) -> Array:
        return reciprocals * (g - reciprocals @ g / denominator)

    def level(v: Array) -> float:
        """The best intercept for these residuals."""
        return float(block.weights @ v) / seen.total_weight if intercept else 0.0

    def is_done(residual: Array, dual_objective: float) -> bool:
        centred = residual - level(residual)
        progress.record(gap := float(centred @ (centred / c)) / 2)
        return gap <= goal * dual_objective or progress.has_stalled

    y, _ = conjugate_gradients(lambda d: (K.times(d) + c * d, 0.0), preconditioned, block.b - level(block.b), is_done)
    if intercept:  # take off what rounding has left of Σ y
        y -= block.weights * (y.sum() / seen.total_weight)
    x = variances * block.rmatvec(y, intercept)[:n]
    return np.append(x, level(block.residual(x))) if intercept else x, y
