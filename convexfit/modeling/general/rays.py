"""Repair a solver's ray until it balances to rounding, as the checker demands.

Both kinds of ray are a vector v in a cone with Mv = 0. Entries that are only the solver's noise are set to 0. Then
Newton's method cancels Mv by a step Wg, where W is the Jordan product with v. Such a step keeps v in the cone to first
order, even on its boundary.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError

from ...certify.constants import BACKWARD_ERROR
from ...certify.general.rays import is_conflict, is_descent
from ...certify.general.units import units
from ...cone_program import ConeProgram, Structure
from ...convex.cones import Cone, Rotated, SecondOrder, Semidefinite
from ...linalg.matrices import EPS, Array, or_one, peak, scaled
from ...linalg.sparse import LastFactorisation
from .interior import inside
from .layouts import mixing

# Shares of the largest entry below which the others may be noise. The coarsest comes first, to name the fewest rows.
CUTS = (1e-3, 1e-6, 1e-9, 1e-12, 0.0)
# A cut that leaves a residual above this share of the terms, summed over all equations, has removed real entries.
HOPELESS = 1e-4
NEWTON_STEPS = 8
REFINEMENTS = 3
REGULARISATION = 1e-13  # of a matrix with a unit diagonal
LARGEST_ORDER = 150  # of a matrix whose Jordan product, with order³ entries, is formed


def conflict(program: ConeProgram, z: Array) -> Array | None:
    """A checked proof of infeasibility that is near z, or None."""
    structure, natural = program.structure, program.derived(units)
    M = scaled(structure.A, 1 / natural.rows, natural.columns).T.tocsr()
    for ray in _repairs(structure, M, z * natural.rows, structure.equalities, dual=True):
        if is_conflict(program, ray / natural.rows):
            return ray / natural.rows
    return None


def has_descent(program: ConeProgram, ray: Array) -> bool:
    """Whether a checked direction along which the objective falls for ever is near this one."""
    structure, natural, n = program.structure, program.derived(units), len(ray)
    A, P = scaled(structure.A, 1 / natural.rows, natural.columns), scaled(structure.P, None, natural.columns)
    first, ray = structure.equalities, ray / natural.columns
    # The unknowns are the ray, which is free like an equality's dual, and the values of the other rows.
    slacks = -sp.eye_array(A.shape[0], format="csr")[:, first:]
    M = sp.block_array([[A, slacks], [scaled(P, 1 / or_one(abs(P) @ np.ones(n))), None]], format="csr")
    lifted = replace(structure, A=sp.csr_array((M.shape[1], 0)), equalities=n)
    for v in _repairs(lifted, M, np.append(ray, (A @ ray)[first:]), n, dual=False):
        if is_descent(program, v[:n] * natural.columns, np.append(np.zeros(first), v[n:]) * natural.rows):
            return True
    return False


def _repairs(layout: Structure, M: sp.csr_array, ray: Array, free: int, dual: bool) -> Iterator[Array]:
    """Vectors near `ray` that lie in the cone, or in its dual, and ever better meet Mv = 0."""
    if not 0 < (size := peak(ray)) < np.inf:
        return
    magnitudes, ones, counts = abs(M), np.ones(len(ray)), set()

    def projected(v: Array, cut: float) -> Array:
        v = np.where(abs(v) > cut, v, 0.0)
        return np.append(v[:free], inside(layout, v, ones, dual=dual)[free:])

    for cut in CUTS:
        v = projected(ray / size, cut)
        if np.count_nonzero(v) in counts or abs(M @ v).sum() > HOPELESS * (magnitudes @ abs(v)).sum():
            continue
        counts.add(np.count_nonzero(v))
        for _ in range(NEWTON_STEPS):
            if peak(M @ v / or_one(magnitudes @ abs(v))) <= BACKWARD_ERROR / 4:
                yield v
                break
            try:
                step = _newton_step(M, _jordan(layout, v, dual), M @ v)
            except LinAlgError:
                break
            # An entry that the step all but cancels must be 0.
            v = projected(np.where(abs(v - step) <= EPS**0.25 * abs(v), 0.0, v - step), 0.0)
        else:
            yield v


def _newton_step(M: sp.csr_array, W: sp.csr_array, residual: Array) -> Array:
    """W Mᵀy with M W Mᵀy = residual."""
    lifted = W @ M.T
    normal = M @ lifted
    scales = 1 / np.sqrt(or_one(normal.diagonal()))
    normal = scaled(normal, scales, scales)
    upper = sp.triu(normal + REGULARISATION * sp.eye_array(len(scales)), format="csc")
    factors, y = LastFactorisation().refactor(sp.csc_matrix(upper)), np.zeros(len(scales))
    for _ in range(REFINEMENTS):
        y += factors.solve(scales * residual - normal @ y)
    return lifted @ (scales * y)


def _jordan(layout: Structure, v: Array, dual: bool) -> sp.csr_array:
    parts = [sp.diags_array(abs(v[: layout.linear]))]
    parts += [_cone_product(cone, v[rows], dual) for cone, rows in layout.blocks]
    return sp.block_diag(parts, format="csr")


def _cone_product(cone: Cone, v: Array, dual: bool) -> sp.sparray:
    if isinstance(cone, Rotated):
        factor = 0.5 if dual else 1.0
        to_plain, back = mixing(cone.count, cone.starts, factor), mixing(cone.count, cone.starts, 0.5 / factor)
        return back @ _cone_product(SecondOrder(cone.sizes), to_plain @ v, dual) @ back
    if isinstance(cone, SecondOrder):
        entries, heads = np.arange(cone.count), cone.starts[cone.owners]
        arm = sp.csr_array((np.where(entries == heads, 0, v), (entries, heads)), (cone.count, cone.count))
        return sp.diags_array(v[heads]) + arm + arm.T
    if isinstance(cone, Semidefinite) and cone.triangles[-1].i[-1] < LARGEST_ORDER:
        return _lyapunov(cone, v)
    return sp.diags_array(abs(v))  # enough for a ray inside the cone, or on a flat face


def _lyapunov(cone: Semidefinite, v: Array) -> sp.csr_array:
    """G ↦ (VG + GV) / 2 on triangles. As a bilinear form it is Σ V[a, b] · G[b, k] · H[a, k]."""
    triples = []
    for batch in cone.triangles:
        order = batch.i[-1] + 1
        places = np.empty((order, order), int)
        places[batch.i, batch.j] = places[batch.j, batch.i] = np.arange(len(batch.i))
        a, b, k = np.indices((order,) * 3).reshape(3, -1)
        one, other = places[a, k], places[b, k]
        values = batch.matrices(v[batch.entries])[:, a, b] / (batch.factors[one] * batch.factors[other])
        triples.append((values.ravel(), batch.entries[:, one].ravel(), batch.entries[:, other].ravel()))
    values, rows, columns = map(np.concatenate, zip(*triples, strict=True))
    return sp.csr_array((values, (rows, columns)), (cone.count, cone.count))
