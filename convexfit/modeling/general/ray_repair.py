"""Repair a solver's ray until it balances to rounding, as the checker demands.

Both kinds of ray are a vector v in a cone with Mv = 0. Entries and eigenvalues that are only the solver's noise are
set to 0. Then Newton's method cancels Mv.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ...certify.constants import BACKWARD_ERROR
from ...certify.general.constants import RAY_ERROR
from ...certify.general.rays import is_conflict, is_descent
from ...certify.general.units import units
from ...cone_program import ConeProgram, Structure
from ...convex.cones import Semidefinite, Triangles
from ...linalg.matrices import EPS, Array, or_one, peak, scaled
from . import newton
from .projections import into_cones

# Shares of the largest entry below which the others may be noise. The coarsest comes first, to name the fewest rows.
CUTS = (1e-3, 1e-6, 1e-9, 1e-12, 0.0)
# A cut that leaves a residual above this share of the terms, summed over all equations, has removed real entries.
HOPELESS = 1e-4
HOPELESS_IF_CURVED = 1e-2  # on a curved boundary, a solver's ray is only accurate to the root of its tolerance
NEWTON_STEPS = 12
CANCELLED = EPS**0.25  # an entry that a step cuts to this share of itself must be 0


def conflict(program: ConeProgram, z: Array) -> Array | None:
    """A checked proof of infeasibility that is near z, or None."""
    structure, natural = program.structure, program.derived(units)
    rows = natural.plain_rows(structure)
    M = scaled(structure.A, 1 / rows, natural.columns).T.tocsr()
    for ray in _repairs(structure, M, z * rows, structure.equalities, dual=True):
        if is_conflict(program, ray / rows):
            return ray / rows
    return None


def has_descent(program: ConeProgram, ray: Array) -> bool:
    """Whether a checked direction along which the objective falls for ever is near this one."""
    structure, natural, n = program.structure, program.derived(units), len(ray)
    rows = natural.plain_rows(structure)
    A, P = scaled(structure.A, 1 / rows, natural.columns), scaled(structure.P, None, natural.columns)
    first, ray = structure.equalities, ray / natural.columns
    # The unknowns are the ray, which is free like an equality's dual, and the values of the other rows.
    slacks = -sp.eye_array(A.shape[0], format="csr")[:, first:]
    M = sp.block_array([[A, slacks], [scaled(P, 1 / or_one(abs(P) @ np.ones(n))), None]], format="csr")
    lifted = replace(structure, A=sp.csr_array((M.shape[1], 0)), equalities=n)
    for v in _repairs(lifted, M, np.append(ray, (A @ ray)[first:]), n, dual=False):
        if is_descent(program, v[:n] * natural.columns, np.append(np.zeros(first), v[n:]) * rows):
            return True
    return False


def _repairs(structure: Structure, M: sp.csr_array, ray: Array, free: int, dual: bool) -> Iterator[Array]:
    """Vectors near `ray` that lie in the cone, or in its dual, and ever better meet Mv = 0."""
    if not 0 < (size := peak(ray)) < np.inf:
        return
    magnitudes, ones, tried = abs(M), np.ones(len(ray)), set()
    hopeless = HOPELESS_IF_CURVED if structure.cones else HOPELESS

    def projected(v: Array, ranks: list[Array]) -> Array:
        v = _truncated(structure, v, ranks)
        return np.append(v[:free], into_cones(structure, v, ones, dual=dual)[free:])

    for cut in CUTS:
        ranks = _ranks(structure, ray / size, cut)
        v = projected(_without_noise(structure, ray / size, cut), ranks)
        face = np.count_nonzero(v), sum(map(np.sum, ranks))
        if face in tried or abs(M @ v).sum() > hopeless * (magnitudes @ abs(v)).sum():
            continue
        tried.add(face)
        for _ in range(NEWTON_STEPS):
            error = peak(M @ v / or_one(magnitudes @ abs(v)))
            if error <= BACKWARD_ERROR:
                yield v
            if error <= RAY_ERROR / 3:
                break
            step = newton.step(structure, M, v, M @ v, dual=dual)
            v = projected(np.where(abs(v - step) <= CANCELLED * abs(v), 0.0, v - step), ranks)


def _matrices(structure: Structure) -> list[tuple[Triangles, Array]]:
    """Each batch of matrices, with its entries' rows."""
    blocks = [(cone, rows) for cone, rows in structure.blocks if isinstance(cone, Semidefinite)]
    return [(batch, rows.start + batch.entries) for cone, rows in blocks for batch in cone.triangles]


def _without_noise(structure: Structure, v: Array, cut: float) -> Array:
    """In a matrix the eigenvalues tell what is noise, so there only the faintest entries go."""
    cuts = np.full(len(v), cut)
    for _, rows in _matrices(structure):
        cuts[rows] = cut**2
    return np.where(abs(v) > cuts, v, 0.0)


def _ranks(structure: Structure, v: Array, cut: float) -> list[Array]:
    return [(np.linalg.eigvalsh(batch.matrices(v[rows])) > cut).sum(axis=1) for batch, rows in _matrices(structure)]


def _truncated(structure: Structure, v: Array, ranks: list[Array]) -> Array:
    """v with each matrix cut to its rank. That is done with a unit diagonal, so that small entries stay accurate."""
    v = np.nan_to_num(v)
    for (batch, rows), rank in zip(_matrices(structure), ranks, strict=True):
        matrices = batch.matrices(v[rows])
        roots = np.sqrt(np.maximum(np.einsum("kii->ki", matrices), 0))[:, :, None]
        inverses = (roots > 0) / or_one(roots)
        values, vectors = np.linalg.eigh(inverses * matrices * inverses.swapaxes(1, 2))
        values = np.maximum(values, 0) * (np.arange(values.shape[1])[::-1] < rank[:, None])
        factors = roots * vectors * np.sqrt(values)[:, None]
        v[rows] = (factors @ factors.swapaxes(1, 2))[:, batch.i, batch.j] * batch.factors * (v[rows] != 0)
    return v
