"""The cheap part of dual repair: rows that hold a single coefficient take up what a solver left unbalanced."""

from __future__ import annotations

import numpy as np

from ..certify.constants import BACKWARD_ERROR
from ..conic.equilibration import natural_lengths
from ..conic.program import Program
from ..linalg.matrices import Array

# Aim below what the certificate accepts, since it adds the same terms in another order.
GOAL = BACKWARD_ERROR / 4


def magnitudes(program: Program, y: Array, dual_length: float) -> Array:
    """About |cost| + |M|ᵀ|y|. The data's share is estimated from the length of their dual, which saves a pass."""
    total = abs(program.cost) + natural_lengths(program) * (dual_length / 2)
    for sub in program.submatrices:
        if not sub.data:
            total += sub.rmatvec(y, len(total), absolute=True)
    return total


def absorbed(program: Program, y: Array, residual: Array, sizes: Array) -> tuple[Array, Array]:
    """The dual after singleton rows have taken up what they can of its residual, and what is left of that."""
    y, residual = y.copy(), residual * (abs(residual) > GOAL * sizes)
    is_linear = (program.curvature == 0) & ~program.is_in_cone
    # Rows at their kink take it up for free; then come parabolas, and last the other rows.
    for among in (is_linear & (program.d == 0), program.curvature > 0, is_linear):
        if residual.any():
            program.cancel_dual_residual(y, residual, among)
            residual[abs(residual) <= GOAL * sizes] = 0
    return y, residual


def overloaded(program: Program, y: Array, residual: Array) -> tuple[Array, float]:
    """Let norms take up the rest beyond their limits. Returns that dual, and the factor that brings it back inside."""
    y, residual, p = y.copy(), residual.copy(), len(program.lengths)
    epigraphs = p + np.flatnonzero(program.cost[p:])
    overload = 1 - (residual[epigraphs] / program.cost[epigraphs]).min(initial=0)
    residual[epigraphs] = 0
    if residual.any():
        is_norm = np.isfinite(program.upper - program.lower) & (program.lower < 0) & (program.upper > 0)
        program.cancel_dual_residual(y, residual, is_norm, clip=False)
        ends = np.where(y[is_norm] > 0, program.upper[is_norm], program.lower[is_norm])
        overload = (y[is_norm] / ends).max(initial=overload)
    return y, 1 / overload
