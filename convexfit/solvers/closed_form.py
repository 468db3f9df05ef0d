"""The closed forms, for programs whose rows are all squares: least squares, ridge and Tikhonov.

Such a program asks for the step s that minimises ½ Σ Dᵢ (d + M s)ᵢ², where D = 1 / curvature and M holds the penalties'
rows above the data's. That is one linear system, MᵀDM s = −MᵀDd, and the dual is y = D (d + M s). The methods differ
only in how they factorise it:

    primal    Cholesky of MᵀDM                             quickest, but squares the condition number
    dual      Cholesky of a matrix with A's rows, as AAᵀ   the same, and small for wide data
    stacked   QR of √D M                                   stable, but needs independent columns
    svd       SVD on the smaller side                      stable, and bears dependent columns

Iterative refinement then regains the digits that the factorisation lost.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from ..conic.conditioning import ScaledProgram
from ..conic.program import Point, Program
from ..conic.scaling import Conditioning
from ..data.factor import Factor
from ..linalg.matrices import Array, dense, norm, scaled, squares
from ..linalg.memory import check_memory
from ..linalg.newton import Newton
from ..linalg.roots import Decomposition, root
from ..linalg.schur import RowSplit
from ..linalg.sparse import Solve
from ..linalg.stack import Stack
from ..regression import Regression
from .base import Clock, Failure

METHODS = ("auto", "primal", "dual", "stacked", "svd")

# "auto" makes M dense for an SVD if that takes at most so many times the memory of its dense rows, or so many entries.
# These are empirical, and trade time for stability. Without a penalty M may well be singular, so an SVD is worth more.
MOST_DENSE_GROWTH = 4
MOST_ENTRIES_PENALISED = 50_000
MOST_ENTRIES_UNPENALISED = 1_000_000

# Ridges that keep a singular system solvable, as shares of the data's mean squared column length. Refinement removes
# their bias, and the smaller they are the sooner; but the factorisation must be able to bear them.
SPARSE_RIDGE = 1e-7  # at the first attempt; the normal equations then keep half of their digits
CAREFUL_RIDGE = 1e-16  # at the second attempt, which pivots where it can
CAREFUL_DAMPING = 1e-13  # also at the second attempt, as a share of each column's own diagonal entry
VANISHING_RIDGE = 1e-40  # far below ε², so that the dual formula gives its limit Aᵀ(AAᵀ)⁻¹b

SINGULAR_CONDITION = 1e15  # near 1 / ε, where a triangular solve has no digit left

# Iterative refinement. Each correction is about the error of the step before it.
MOST_REFINEMENTS = 30
CONVERGED = 1e-10  # a correction this small beside the step ends it; the caller refines again on fresh residuals
STALLED = 0.8  # so does one that is more than this share of the last
DIVERGED = 10  # one that is this many times the last is not even applied


class _Factorised(NamedTuple):
    conditioning: Conditioning
    M: Stack
    solve: Solve


class ClosedForm:
    """Factorises once; later calls on the same rows, centred on a better point, are iterative refinement.

    `plain` is given for plain least squares, whose solution its factor already holds.
    """

    is_direct = True

    def __init__(self, method: str = "auto", plain: Regression | None = None) -> None:
        self.method = method
        self.plain = plain
        self.name = "closed form" if method == "auto" else f"closed form ({method})"
        self._last: _Factorised | None = None

    @staticmethod
    def of(problem: Regression) -> ClosedForm:
        has_factor = problem.is_plain and problem.may_factor and problem.is_factorable
        return ClosedForm(plain=problem if has_factor else None)

    def supports(self, problem: Regression) -> bool:
        return problem.has_formula

    def solve(self, scaled: ScaledProgram, clock: Clock) -> Point:
        program, conditioning = scaled.program, scaled.conditioning
        if self.plain is not None:
            return _least_squares(program, self.plain.factor)
        if self._last is None or self._last.conditioning != conditioning:
            M = Stack.of(*program.matrices())
            try:
                self._last = _Factorised(conditioning, M, self._factorise(program, M, conditioning))
            except LinAlgError as error:
                raise Failure(str(error)) from error
        return _refined(program, self._last.M, self._last.solve, clock)

    def _factorise(self, program: Program, M: Stack, conditioning: Conditioning) -> Solve:
        D = 1 / program.curvature
        if self.method == "primal":
            self._check_memory(2 * M.shape[1] ** 2)
            return Newton(M).factor_dense(D, 0.0, 0.0)
        if self.method == "dual":
            return self._dual(program, D, "cholesky")
        if self.method == "stacked":
            return self._stacked(M, D, "qr")
        if self.method == "auto":
            is_first_attempt = conditioning == Conditioning.COLUMN
            if is_first_attempt and _is_penalised(program):
                return Newton(M).factor(D, 0.0)  # the quickest factorisation for M's structure
            if not _affords_svd(program, M):
                return _large_sparse(program, M, D, is_first_attempt)
        # What is left is the SVD, on the smaller side.
        if _is_penalised(program) and _suits_dual(program):
            return self._dual(program, D, "svd")
        return self._stacked(M, D, "svd")

    def _dual(self, program: Program, D: Array, how: Decomposition) -> Solve:
        """Through a matrix with a row for each row of the data."""
        penalty_rows, data_rows = program.top_rows, len(program.d) - program.top_rows
        self._check_memory(2 * data_rows**2 + 2 * data_rows * len(program.z))
        penalties, data = program.matrices()
        ridge = 0.0 if penalty_rows else _ridge(program, VANISHING_RIDGE * squares(data).mean())
        return RowSplit(Stack.apart(penalties, data)).factor(D, 0.0, ridge, how)

    def _stacked(self, M: Stack, D: Array, how: Decomposition) -> Solve:
        """Through an orthogonal factorisation of √D M."""
        rows, columns = M.shape
        self._check_memory(2 * columns**2 + 4 * rows * columns)
        R = root(scaled(dense(M.joined()), np.sqrt(D)), 0.0, how)
        if how == "qr" and R.condition() > SINGULAR_CONDITION:
            raise LinAlgError("the columns depend on each other")
        return Newton(M).from_inverse(R.solve, D)

    def _check_memory(self, entries: int) -> None:
        """Refuse a method whose matrices and their working copies, so many floats in all, would not fit."""
        advice = 'Use method="auto", which works on the smaller side of A'
        check_memory(entries * np.dtype(float).itemsize, f"For this shape, the {self.name}", advice)


def _least_squares(program: Program, factor: Factor) -> Point:
    """The rows are the factor's, which can be fitted exactly, and a last one that holds what no fit explains."""
    step = -(factor.inverse @ program.d[:-1])
    y = np.append(np.zeros(factor.rank), program.d[-1] / program.curvature[-1])
    return Point(program.z + step, y, converged=True)


def _is_penalised(program: Program) -> bool:
    """Whether any rows come before those of the loss."""
    return program.loss.start > 0


def _suits_dual(program: Program) -> bool:
    """Whether the data is wide and the penalty, if any, is diagonal."""
    is_wide = program.loss.stop - program.loss.start < len(program.z)
    return is_wide and all(sub.singleton for sub in program.submatrices if not sub.data)


def _affords_svd(program: Program, M: Stack) -> bool:
    rows, columns = M.shape
    most_entries = MOST_ENTRIES_PENALISED if _is_penalised(program) else MOST_ENTRIES_UNPENALISED
    if rows * columns <= max(MOST_DENSE_GROWTH * M.dense.size, most_entries):
        return True
    return len(M.dense) > 0 and _suits_dual(program)  # which makes only the data dense, and that already is


def _large_sparse(program: Program, M: Stack, D: Array, is_first_attempt: bool) -> Solve:
    """A sparse factorisation with a small ridge. Being equal on every coefficient, it leads to the least norm."""
    _, data = program.matrices()
    scale = squares(data, D[program.loss]).mean()
    if is_first_attempt:
        return Newton(M).factor(D, 0.0, _ridge(program, SPARSE_RIDGE * scale))
    return Newton(M, careful=True).factor(D, CAREFUL_DAMPING, _ridge(program, CAREFUL_RIDGE * scale))


def _ridge(program: Program, size: float) -> Array:
    """A diagonal with `size` for each coefficient, and 0 for the intercept."""
    diagonal = np.zeros(len(program.z))
    diagonal[: program.n] = size
    return diagonal


def _refined(program: Program, M: Stack, solve: Solve, clock: Clock) -> Point:
    """Solve, then correct the step and the dual until the corrections stop shrinking."""
    step, y = np.zeros(M.shape[1]), np.zeros(M.shape[0])
    dual_residual, primal_residual = program.cost, program.d
    last_size = np.inf
    for _ in range(MOST_REFINEMENTS):
        clock.check()
        dz, dy = solve(dual_residual, primal_residual)
        size = norm(dz * program.lengths)  # the columns' lengths make it independent of their units
        if not size < DIVERGED * last_size:  # also if it is NaN
            break
        step, y = step + dz, y + dy
        is_stalled = size > STALLED * last_size
        last_size = size
        if is_stalled or size <= CONVERGED * norm(step * program.lengths):
            break
        dual_residual = program.cost + M.rmatvec(y)
        primal_residual = program.d + M.matvec(step) - program.curvature * y
    if not np.isfinite(last_size):
        raise Failure("the matrix is singular to working precision")
    return Point(program.z + step, y, converged=True)
