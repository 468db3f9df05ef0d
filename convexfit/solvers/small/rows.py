"""The rows of a small fit as one matrix, and the linear systems that its methods solve."""

from __future__ import annotations

from typing import Any

from scipy.linalg import lapack

from ...certify.certificate import Candidate, Dual
from ...linalg.matrices import Array, norm, peak, with_ones
from ...linalg.precise import Split
from ...regression import Regression
from ..base import Failure

# A slack or a multiplier under this share of its usual size may be a 0 with rounding errors.
DEGENERATE = 1e-9
# Refinement squares a relative error, so a step under √ε leaves none.
LARGEST_REFINEMENT = 1e-8
# Residuals under this share of the target lose digits of the objective, unless the checker takes extra precision.
CLOSE_FIT = 1e-2
# Under this share, they call for more refinement than these methods give.
EXACT_FIT = 1e-7


class Rows:
    """X is [A 1], or A if there is no intercept. `loss` is the loss's conjugate on these rows."""

    def __init__(self, problem: Regression) -> None:
        block = problem.data.block
        self.problem, self.b, self.w = problem, block.b, block.w
        self.X = with_ones(block.A, problem.spec.intercept)
        self.loss: Any = problem.loss_on(block)
        self.split = Split(self.X)
        self.lengths = problem.factor.lengths

    def least_squares(self) -> Array:
        return self.problem.factor.inverse @ self.problem.projection.target

    def precise_residual(self, z: Array) -> Array:
        high, low = self.split.matvec(z)
        return (self.b - high) - low

    def candidate(self, z: Array, step: Array, residual: Array, dual: Dual) -> Candidate:
        """For the point z, which refinement has just moved by `step`."""
        size = peak(z * self.lengths) or self.problem.survey.target_length
        if not peak(step * self.lengths) <= LARGEST_REFINEMENT * size:
            raise Failure("the active set is ill-conditioned")
        length, target = norm(residual), norm(self.b)
        if not length > EXACT_FIT * target:
            raise Failure("the fit is nearly exact")
        z = z + 0.0  # which turns −0.0 into 0.0
        return Candidate(z, dual, [None] * len(dual.constraints), is_precise=length < CLOSE_FIT * target)


class LU:
    """A square matrix's factors, without the checks that make SciPy's own functions slow on small ones."""

    def __init__(self, matrix: Array) -> None:
        self.factors, self.pivots, is_singular = lapack.dgetrf(matrix)
        if is_singular:
            raise Failure("the active set is singular")

    def solve(self, v: Array, transposed: bool = False) -> Array:
        return lapack.dgetrs(self.factors, self.pivots, v, transposed)[0]
