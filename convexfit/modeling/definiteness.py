"""Judge and factorise the matrix of a quadratic form with its diagonal scaled to ±1, so that units play no part."""

from __future__ import annotations

from contextlib import suppress

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from ..linalg.matrices import Array, dense, or_one
from . import atoms
from .affine import ROUNDING
from .trees import Node, nodes

_TINY = 1e-4  # a matrix with smaller entries is enlarged, to keep it far above cvxpy's tolerance
# cvxpy's allowance for a negative eigenvalue. Here it applies once the matrix has a unit diagonal.
_EIGENVALUE_NOISE = 1e-10
_LEAST_PIVOT = ROUNDING**0.5  # with a unit diagonal, a smaller Cholesky pivot may be the rounding error of a 0


class _Indefinite(cp.Constant):
    """A matrix with eigenvalues of both signs, however small those of one sign are."""

    def is_psd(self) -> bool:
        return False

    def is_nsd(self) -> bool:
        return False


def with_unit_free_curvature(node: Node) -> Node:
    """A quadratic form whose curvature does not depend on the units of its variables."""
    vector, metric = node.args
    is_declared = any(isinstance(each, atoms.psd_wrap | atoms.nsd_wrap | cp.Parameter) for each in nodes([metric]))
    if is_declared or isinstance(metric, _Indefinite):
        return node
    symmetric = (metric.value + metric.value.conj().T) / 2
    if _is_indefinite(symmetric) and (metric.is_psd() or metric.is_nsd()):
        return cp.quad_form(vector, _Indefinite(symmetric))
    return _enlarged(node)


def _is_indefinite(matrix: Array) -> bool:
    """Whether a Hermitian matrix has eigenvalues of both signs once its diagonal is scaled to ±1."""
    magnitudes = abs(matrix)
    peaks = dense(magnitudes.max(axis=1)).ravel()
    if not 0 < (largest := peaks.max()) < np.inf:
        return False
    if (2 * matrix.diagonal().real >= magnitudes @ np.ones(len(peaks))).all():
        return False  # the diagonal dominates, which spares a large sparse matrix its factorisation
    # A constant's row of a covariance matrix is all rounding error, which shows in its ties to the other rows.
    is_faint = peaks <= ROUNDING * largest
    is_noise = is_faint & (magnitudes @ ~is_faint > 0)
    kept = np.flatnonzero((peaks > 0) & ~is_noise)
    diagonal = matrix.diagonal().real[kept]
    if not diagonal.all():
        return True  # a product of two variables, with no square of one of them
    scale = sp.diags_array(abs(diagonal) ** -0.5)
    matrix = sp.csr_array(matrix) if sp.issparse(matrix) else matrix
    unit = np.sign(diagonal[0]) * (scale @ matrix[kept][:, kept] @ scale)
    return not _is_definite(unit + _EIGENVALUE_NOISE * sp.eye_array(len(kept)))


def _is_definite(matrix: Array) -> bool:
    """Whether elimination along the diagonal meets only positive pivots."""
    try:
        if sp.issparse(matrix):
            factors = splu(sp.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            return bool((factors.U.diagonal().real > 0).all())
        np.linalg.cholesky(matrix)
    except (np.linalg.LinAlgError, RuntimeError):
        return False
    return True


def _enlarged(node: Node) -> Node:
    """cvxpy tests a matrix's eigenvalues against an absolute tolerance, which lets any tiny matrix pass as convex."""
    vector, metric = node.args
    if not (isinstance(metric, cp.Constant) and 0 < (size := abs(metric.value).max()) < _TINY):
        return node
    factor = np.exp2(np.floor(np.log2(size / _TINY)))
    symmetric = (metric.value + metric.value.conj().T) / 2  # any tiny matrix passes as symmetric too
    return factor * cp.quad_form(vector, symmetric / factor)


def root_of(form: Array, sizes: Array) -> Array | None:
    """R with RᵀR = form, or None if the form is indefinite. `sizes` bounds its diagonal before any cancellation.

    R is triangular, unless the form is singular but for rounding.
    """
    if not np.isfinite(form).all() or form[sizes == 0].any():
        return None
    scale = np.sqrt(or_one(sizes))
    unit = form / scale / scale[:, None]
    with suppress(np.linalg.LinAlgError):
        lower = np.linalg.cholesky(unit)
        if lower.diagonal().min() ** 2 > _LEAST_PIVOT:
            return lower.T * scale
    values, vectors = np.linalg.eigh(unit)
    noise = ROUNDING * len(form)
    if values[0] < -noise:
        return None
    return (vectors[:, values > noise] * np.sqrt(values[values > noise])).T * scale
