"""The lasso and the elastic net, through their own active-set solver."""

from __future__ import annotations

import numpy as np

from ..linalg.matrices import dense, scaled
from ..linalg.roots import singular
from ..problem.penalised import separable_penalty
from .conditioning import Frame
from .engine import Clock, Point, Unsuited


class Shrinkage:
    name = "active set"
    is_direct = True

    def solve(self, frame: Frame, clock: Clock) -> Point:
        from .lasso import lasso_coefs

        program, loss = frame.program, frame.program.loss
        penalty = separable_penalty(program)
        if penalty is None or not (program.curvature[loss].all() and np.isinf(program.upper[loss]).all()):
            raise Unsuited("it takes only a squared loss with absolute values and squares of the coefficients")
        A, *ones = (tile.matrix for tile in program.tiles if tile.data)
        weights = 0.5 / program.curvature[loss]
        stretch = np.sqrt(weights / weights[0])
        target = stretch * (program.times(program.z) - program.d)[loss]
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
