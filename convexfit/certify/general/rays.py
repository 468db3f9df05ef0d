"""Whether a ray proves that a cone program has no feasible point, or no lower bound.

Either proof holds exactly for data that differ from the user's by a few ε in each entry. No natural size stands in for
a term that vanishes, since a model whose solutions are merely huge would then pass.
"""

from __future__ import annotations

import numpy as np

from ...cone_program import ConeProgram
from ...linalg.matrices import EPS, Array, or_one, peak
from ..constants import BACKWARD_ERROR
from .constants import RAY_ERROR, RAY_MARGIN
from .residuals import is_in_cones
from .units import units


def is_conflict(program: ConeProgram, z: Array) -> bool:
    """Farkas: z in the dual cone with Aᵀz = 0 and bᵀz < 0, since any feasible x would give zᵀ(Ax + b) ≥ 0."""
    structure, n = program.structure, len(program.c)
    pair = np.concatenate([np.zeros(n), z])
    residuals, terms = (structure.kkt @ pair)[:n], (structure.absolute_kkt @ abs(pair))[:n]
    has_right_signs = (z[structure.equalities : structure.linear] >= 0).all()
    if not (has_right_signs and is_in_cones(structure, z[structure.linear :], dual=True)):
        return False
    return _is_decisive(
        residuals, terms, program.b, z, bool(z[structure.linear :].any()), noise=abs(z) @ program.derived(units).noise
    )


def is_descent(program: ConeProgram, ray: Array, s: Array) -> bool:
    """A·ray = s in K, P·ray = 0 and cᵀray < 0: from any feasible point, the objective falls for ever."""
    structure, n = program.structure, len(ray)
    pair = np.concatenate([ray, np.zeros(len(s))])
    residuals, terms = structure.kkt @ pair, structure.absolute_kkt @ abs(pair)
    residuals[n:] += s
    has_right_signs = not s[: structure.equalities].any() and (s[structure.equalities : structure.linear] >= 0).all()
    if not (has_right_signs and is_in_cones(structure, s[structure.linear :])):
        return False
    return _is_decisive(residuals, terms, program.c, ray, bool(s[structure.linear :].any() or terms[:n].any()))


def _is_decisive(residuals: Array, terms: Array, data: Array, ray: Array, is_curved: bool, noise: float = 0.0) -> bool:
    """Whether the residuals are rounding, and dataᵀray is below 0 by more than they and its own rounding explain."""
    backward_error = peak(residuals / or_one(terms))
    margin = RAY_MARGIN * (max(backward_error, EPS) * (abs(data) @ abs(ray)) + noise)
    allowed = BACKWARD_ERROR if is_curved else RAY_ERROR
    return bool(backward_error <= allowed and -np.inf < data @ ray < -margin - np.finfo(float).smallest_normal)
