"""Plain least squares owes the shortest optimum, and a preconditioner that scales the columns leads to another."""

from __future__ import annotations

import numpy as np

from ...linalg.matrices import Array, norm, or_one
from .envelopes import Hessian
from .progress import Progress
from .systems import Columns, System

EVEN_SQUARES = 100  # if the columns' squared lengths differ by less than this factor, scaling them gains little
# The share of the squared residual that is left, and so an error of 1e-12 times the Gram matrix's condition number.
PROBE_FORCING = 1e-24
RECOVERED = 1e-6  # a random vector's part along any one direction is almost surely longer than this


def may_scale(M: Columns, weights: Array, squares: Array, progress: Progress) -> bool:
    """Whether scaling is worthwhile and the optimum is unique: so if a random vector can be found from its image."""
    is_used = squares > 0
    own = squares[: M.A.shape[1]]
    if is_used.sum() > len(weights) or own.max() <= EVEN_SQUARES * own[own > 0].min(initial=np.inf):
        return False
    scales = is_used / np.sqrt(or_one(squares))
    probe = scales * np.random.default_rng(0).standard_normal(len(squares))
    g = M.rmatvec(weights * M.matvec(probe))
    target = PROBE_FORCING * norm(scales * g) ** 2

    def is_done(residual: Array, decrease: float) -> bool:
        progress.record(error := norm(scales * residual) ** 2)
        return error <= target or progress.has_stalled

    found, _ = System(M, Hessian(weights), np.zeros(len(squares)), squares, is_used).solve(g, is_done)
    return norm((found - probe) * np.sqrt(squares)) <= RECOVERED
