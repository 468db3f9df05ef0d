"""Newton's method for a squared or a Huber loss. The first takes one step."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...certify.certificate import Candidate
from ...convex.conjugates import Box
from ...linalg.matrices import Array, is_all, norm, peak
from ..base import Failure
from ..line_search import step_length
from ..loss_duals import Explicit
from .rows import Rows
from .terms import Face, Terms

# Damping gives a row on one of Huber's lines this share of its curvature in iteratively reweighted least squares.
# At 0 the step is Newton's. All these values are empirical.
FIRST_DAMPING, DAMPING_FACTOR, LEAST_DAMPING = 0.25, 4, 1e-3
LINE_TOLERANCE, MOST_STEPS = 0.1, 30
# Rounding the residuals moves the coefficients by ε times the squared condition number times the residuals' length.
# Up to this many times the largest term of the fit, that costs at most the last three digits.
MOST_SENSITIVITY = 1e3


def newton(rows: Rows, start: Array | None) -> Candidate:
    problem, box, X = rows.problem, rows.loss, rows.X
    terms, curvatures = Terms(problem), 1 / box.curvature
    if box.is_parabola or start is None:
        weighted = X.T * curvatures
        face = terms.minimise(weighted @ X, weighted @ rows.b)
        start = face.z
    if not box.is_parabola:
        face, curvatures = _huber(rows, terms, start)
    residual = rows.precise_residual(face.z)
    spread = norm(residual if rows.w is None else np.sqrt(rows.w) * residual)
    if problem.factor.condition**2 * spread > MOST_SENSITIVITY * (peak(face.z * rows.lengths) or spread):
        raise Failure("the residuals are too large for these columns")
    y = box.slope(residual)
    z, step, multipliers = terms.refined(face, rows.split.rmatvec(y))
    dual = terms.dual(face.z, step, multipliers, Explicit(y - curvatures * (X @ step)))
    return rows.candidate(z, step, residual, dual)


def _huber(rows: Rows, terms: Terms, z: Array) -> tuple[Face, Array]:
    """The optimum and each row's curvature there. An undamped step in which no row crosses a knot is the last."""
    X, box = rows.X, rows.loss
    if not is_all(box.curvature != 0):
        raise Failure("some rows have a kink")
    inner, damping, r = 1 / box.curvature, FIRST_DAMPING, rows.b - X @ z
    for _ in range(MOST_STEPS):
        y = box.project(r * inner)
        is_inlier = y == r * inner
        if not damping and np.count_nonzero(is_inlier) < len(z):
            damping = LEAST_DAMPING
        curvatures = np.where(is_inlier, inner, damping * y / r)
        hessian = (X.T * curvatures) @ X
        face = terms.minimise(hessian, y @ X + hessian @ z)
        move = X @ (step := face.z - z)
        after = box.project((r - move) * inner)
        if is_all(after == np.where(is_inlier, (r - move) * inner, y)):
            if not damping:
                return face, curvatures
            if np.count_nonzero(is_inlier) < len(z) and damping == LEAST_DAMPING:
                raise Failure("too few rows lie on the parabola")
            length, damping = 1.0, 0.0
        else:
            slope_at = partial(_slope, box, r, move, terms.penalty(face.z) - terms.penalty(z))
            length = step_length(slope_at, slope_at(0), LINE_TOLERANCE, may_extend=False) or 1.0
            damping = damping / DAMPING_FACTOR if damping > LEAST_DAMPING else 0.0
        z, r = z + length * step, r - length * move
    raise Failure("rows kept crossing the knots")


def _slope(box: Box, r: Array, move: Array, penalty_change: float, length: float) -> float:
    """Along a step, with the penalty replaced by its chord, which lies above it."""
    return penalty_change - box.project((r - length * move) / box.curvature) @ move
