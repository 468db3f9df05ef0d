"""The lasso and the elastic net, through their own active-set solver."""

from __future__ import annotations

import numpy as np

from ..conic.conditioning import ScaledProgram
from ..conic.program import Point
from ..data.design import Data
from ..linalg.matrices import dense, scaled
from ..linalg.roots import singular
from ..linalg.sparse import WIDEST_BAND
from ..regression import Regression, is_parabola
from .base import Clock
from .penalised import separable_penalty

# From so many columns on, a banded or one-hot matrix is quicker to factorise than to sweep.
THIN_COLUMNS = 2000


def _is_thin(data: Data) -> bool:
    if not data.sparse or data.columns.count < THIN_COLUMNS:
        return False
    entries = data.A.tocoo()
    return entries.nnz <= 2 * data.A.shape[0] or np.ptp(entries.row - entries.col) <= WIDEST_BAND


class ActiveSet:
    name = "active set"
    is_direct = True

    def __init__(self, problem: Regression) -> None:
        is_squared = is_parabola(problem.loss_shape) and not problem.constraints
        self.penalty = separable_penalty(problem, problem.spec.lam) if is_squared else None

    def supports(self, problem: Regression) -> bool:
        return self.penalty is not None and not _is_thin(problem.data)

    def solve(self, conditioned: ScaledProgram, clock: Clock) -> Point:
        from .lasso import lasso_coefs

        program, loss, penalty = conditioned.program, conditioned.program.loss, self.penalty
        assert penalty is not None
        A, *ones = (sub.matrix for sub in program.submatrices if sub.data)
        weights = 0.5 / program.curvature[loss]
        stretch = np.sqrt(weights / weights[0])
        target = stretch * (program.matvec(program.z) - program.d)[loss]
        A, free = scaled(A, None if (stretch == 1).all() else stretch), stretch * ones[0][:, 0] if ones else None
        coefs, intercepts = lasso_coefs(A, target, 1 / weights[:1], *penalty, free=free, check_time=clock.check)
        z = np.append(coefs[0], intercepts[0]) if ones else coefs[0]
        at = program.centred(z)
        # The loss's dual must be orthogonal to the unpenalised columns, beyond what the residuals' rounding gives.
        u, bare = stretch * at.d[loss], np.flatnonzero(penalty.l1 + penalty.l2 == 0)
        if ones or len(bare):
            span = singular(np.column_stack([dense(A[:, bare]), *([] if free is None else [free])]))[0]
            u -= span @ (u @ span)
        return Point(z, np.append(at.slopes()[: loss.start], u / stretch / program.curvature[loss]), True)
