"""The lasso and the elastic net, through their own active-set solver."""

from __future__ import annotations

import numpy as np

from ..conic.conditioning import ScaledProgram
from ..conic.program import Point
from ..data.design import Data
from ..linalg import matrices
from ..linalg.matrices import Array, Matrix, dense
from ..linalg.roots import singular
from ..linalg.sparse import WIDEST_BAND
from ..regression import Regression, is_parabola
from .base import Clock
from .penalised import separable_penalty

# From so many columns on, a banded or one-hot matrix is quicker to factorise than to sweep (empirical).
FEWEST_FACTORISED_COLUMNS = 2000
ONE_HOT_ENTRIES = 2  # for each row, on average; so few leave a sparse factorisation little fill


def _suits_sparse_factorisation(data: Data) -> bool:
    if not data.sparse or data.columns.count < FEWEST_FACTORISED_COLUMNS:
        return False
    entries = data.A.tocoo()
    return entries.nnz <= ONE_HOT_ENTRIES * data.A.shape[0] or np.ptp(entries.row - entries.col) <= WIDEST_BAND


class ActiveSet:
    name = "active set"
    is_direct = True

    def __init__(self, problem: Regression) -> None:
        is_squared = is_parabola(problem.loss_shape) and not problem.constraints
        self.penalty = separable_penalty(problem, problem.spec.lam) if is_squared else None

    def supports(self, problem: Regression) -> bool:
        return self.penalty is not None and not _suits_sparse_factorisation(problem.data)

    def solve(self, scaled: ScaledProgram, clock: Clock) -> Point:
        from .lasso import lasso_coefs

        program, penalty = scaled.program, self.penalty
        assert penalty is not None
        loss = program.loss
        # The loss is Σ weights · r². Scale the rows to the first one's weight, and divide the objective by that.
        weights = 0.5 / program.curvature[loss]
        row_scales = np.sqrt(weights / weights[0])
        lams = 1 / weights[:1]
        A, *ones = (sub.matrix for sub in program.submatrices if sub.data)
        if not (row_scales == 1).all():
            A = matrices.scaled(A, row_scales)
        intercept_column = row_scales * ones[0][:, 0] if ones else None
        target = row_scales * (program.matvec(program.z) - program.d)[loss]
        coefs, intercepts = lasso_coefs(A, target, lams, *penalty, free=intercept_column, check_time=clock.check)
        z = np.append(coefs[0], intercepts[0]) if ones else coefs[0]

        at_answer = program.centred(z)
        unpenalised = np.flatnonzero(penalty.l1 + penalty.l2 == 0)
        u = _orthogonalised(row_scales * at_answer.d[loss], A, unpenalised, intercept_column)
        loss_dual = u / row_scales / program.curvature[loss]
        return Point(z, np.append(at_answer.subgradient()[: loss.start], loss_dual), converged=True)


def _orthogonalised(u: Array, A: Matrix, unpenalised: Array, intercept_column: Array | None) -> Array:
    """u made orthogonal to the unpenalised columns. The dual must be so, beyond what the residuals' rounding gives."""
    if intercept_column is None and not len(unpenalised):
        return u
    columns = [dense(A[:, unpenalised])]
    if intercept_column is not None:
        columns.append(intercept_column)
    basis = singular(np.column_stack(columns))[0]
    return u - basis @ (u @ basis)
