"""Dual repair. A variable with no ridge, off its bounds and kinks, needs its slopes to cancel to their last digits."""

from __future__ import annotations

import numpy as np

from ...linalg.matrices import Array, or_one
from ..dual_repair import GOAL
from .descent import Descent, Face
from .envelopes import Hessian
from .systems import Columns, System

MOST_ROUNDS = 6
# A row that is fitted exactly needs a dual of exactly 0. One below this share of the mean is taken for such a row's.
NOISE = 1e-9
# A solve lowers the squared residual by at most this share, below which it would chase its own rounding errors.
FORCING = 1e-12


def balanced(descent: Descent) -> tuple[Array, Array]:
    """The dual y after the least change that balances it, on the rows where it can move; and [A 1]ᵀy."""
    terms, z, y, intercept = descent.terms, descent.z, descent.y, descent.problem.spec.intercept
    is_exact = np.zeros(len(z), bool)
    mobility = descent.envelope.hessian(descent.r)
    if not descent.progress.has_stalled:
        descent.progress.restart()
    for rounds in range(MOST_ROUNDS + 1):
        y = descent.loss.tangent(descent.r, y).slope  # which takes it into its domain, as the checker would
        correlations = descent.block.rmatvec(y, intercept)
        face = Face.of(terms, z, correlations)
        is_exact |= face.is_free & (terms.l2 == 0)
        if rounds == MOST_ROUNDS or not is_exact.any():
            break
        M = descent.columns.take(is_exact)
        residual, allowed = face.gradient[is_exact], GOAL * M.magnitudes(y)
        if (abs(residual) <= allowed).all() or descent.progress.has_stalled:
            break
        is_noise = abs(y) <= NOISE * abs(y).mean()
        if y[is_noise].any():
            residual = residual + M.rmatvec(y * is_noise)
            y = y * ~is_noise
        vector = None if mobility.vector is None else mobility.vector * ~is_noise
        y = y + _correction(descent, M, Hessian(mobility.diagonal * ~is_noise, vector), residual, allowed)
    return y, correlations


def _correction(descent: Descent, M: Columns, H: Hessian, residual: Array, allowed: Array) -> Array:
    """The H M d whose correlations are `residual`, to half of what is `allowed`."""
    squares, progress = M.squares(H.diagonal), descent.progress
    weights = (squares > 0) / or_one(squares)
    target = FORCING * (weights @ residual**2)

    def is_done(left: Array, decrease: float) -> bool:
        error = float(weights @ left**2)
        progress.record(error)
        return error <= target or progress.has_stalled or bool((2 * abs(left) * (squares > 0) <= allowed).all())

    return H.times(System(M, H, np.zeros(len(squares)), squares, squares > 0).solve(residual, is_done)[1])
