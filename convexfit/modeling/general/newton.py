"""Move a vector v within a cone so as to cancel a residual of linear equations Mv = target.

The step is W·Mᵀy, where W is the Jordan product with v. Such a step keeps v in the cone to first order, even on its
boundary, and leaves its zeros alone. So repeating it is Newton's method.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError
from scipy.sparse.linalg import LinearOperator, cg

from ...cone_program import Structure
from ...convex.cones import Cone, Rotated, SecondOrder, Semidefinite
from ...convex.layouts import rotation
from ...linalg.matrices import Array, or_one, scaled
from ...linalg.sparse import LastFactorisation

REGULARISATION = 1e-13  # of a matrix with a unit diagonal
REFINEMENTS = 3
LARGEST_ORDER = 150  # of a matrix whose Jordan product, with order³ entries, is formed
# The normal equations are factorised if they have so few unknowns, or so few entries and no matrix fills them in.
FEW_UNKNOWNS = 600
FEW_ENTRIES = 1_000_000
# Otherwise conjugate gradients take up to so many steps to cut the residual by this factor.
MOST_STEPS = 200
REDUCTION = 1e-6


def step(
    structure: Structure, M: sp.csr_array, v: Array, residual: Array, *, dual: bool, damping: Array | float = 0
) -> Array:
    """What to subtract from v, whose entries are `structure`'s rows. `damping` is added to the diagonal of M W Mᵀ."""
    W, count = _jordan(structure, v, dual), len(residual)
    diagonal = (M * M) @ abs(W.diagonal()) + damping
    scales = 1 / np.sqrt(or_one(diagonal))
    M, shift = scaled(M, scales), damping * scales**2 + REGULARISATION
    transposed = M.T.tocsr()

    def normal(y: Array) -> Array:
        return M @ (W @ (transposed @ y)) + damping * scales**2 * y

    if count > FEW_UNKNOWNS and _fills_in(structure, transposed, W):
        system = LinearOperator((count, count), lambda y: normal(y) + REGULARISATION * y, dtype=float)
        return W @ (transposed @ cg(system, scales * residual, rtol=REDUCTION, maxiter=MOST_STEPS)[0])
    upper = sp.triu(M @ (W @ transposed) + sp.diags_array(shift), format="csc")
    try:
        factors, y = LastFactorisation().refactor(sp.csc_matrix(upper)), np.zeros(count)
    except LinAlgError:
        return np.zeros(len(v))
    for _ in range(REFINEMENTS):
        y += factors.solve(scales * residual - normal(y))
    return W @ (transposed @ y)


def _fills_in(structure: Structure, transposed: sp.csr_array, W: sp.csr_array) -> bool:
    """Whether M W Mᵀ may have too many entries to factorise."""
    coupling = [cone for cone in structure.cones if isinstance(cone, Semidefinite | SecondOrder)]
    lengths = np.diff(transposed.indptr) * (W.diagonal() != 0.0)
    return any(cone.sizes.max() > FEW_UNKNOWNS for cone in coupling) or lengths @ lengths.astype(float) > FEW_ENTRIES


def _jordan(structure: Structure, v: Array, dual: bool) -> sp.csr_array:
    parts = [sp.diags_array(abs(v[: structure.linear]))]
    parts += [_cone_product(cone, v[rows], dual) for cone, rows in structure.blocks]
    return sp.block_diag(parts, format="csr")


def _cone_product(cone: Cone, v: Array, dual: bool) -> sp.sparray:
    if isinstance(cone, Rotated):
        factor = 0.5 if dual else 1.0
        to_plain, back = rotation(cone.count, cone.starts, factor), rotation(cone.count, cone.starts, 0.5 / factor)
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
