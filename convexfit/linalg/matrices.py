"""The few operations that must read the same for dense and sparse matrices."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import blas

from .threads import is_one_avx512_core

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # an Array, or a SciPy CSR or CSC array

EPS = float(np.finfo(float).eps)
CACHED_ENTRIES = 1 << 16  # so many floats stay in the processor's cache
LONG_COLUMN = 32  # with fewer entries, a BLAS call for each does not pay, and rounding errors cannot pile up
CHUNK_ROWS_PER_COLUMN = 8  # so that adding up the chunks' Gram matrices costs little beside forming them
# With at most so many columns, or rows per column, both triangles of a Gram matrix take about as long (empirical).
FEW_COLUMNS, FEW_ROWS_PER_COLUMN = 32, 8


def is_dense(A: Matrix) -> bool:
    return isinstance(A, np.ndarray)


def dense(A: Matrix) -> Array:
    return A.toarray() if sp.issparse(A) else np.asarray(A)


def norm(v: Array) -> float:
    return math.sqrt(v @ v)


def is_all(mask: Any) -> bool:
    """`np.all` of one truth value or many, in a fifth of the time if they are few."""
    return mask if isinstance(mask, bool) else bool(np.count_nonzero(mask) == mask.size)


def dot(u: Array, v: Array) -> Any:
    """Inner products along the last axis."""
    return u @ v if u.ndim == v.ndim == 1 else np.einsum("...i,...i->...", u, v)


def median(v: Array) -> Any:
    """The lower median along the last axis."""
    middle = (v.shape[-1] - 1) // 2
    return np.partition(v, middle, axis=-1)[..., middle]


def peak(v: Array) -> float:
    sizes = abs(v)
    return float(sizes.item(sizes.argmax())) if sizes.size else 0.0  # on small arrays, quicker than `max`


def relative_distance(z: Array, reference: Array) -> float:
    """‖z − reference‖ / ‖reference‖, or the plain distance from a reference of 0."""
    return norm(z - reference) / (norm(reference) or 1.0)


def or_one(v: Array) -> Array:
    """Lengths made safe to divide by."""
    return np.where(v > 0, v, 1.0)


def chunks(A: Matrix, entries: int = CACHED_ENTRIES, at_least: int = 1) -> Iterator[slice]:
    """Runs of rows whose temporaries fit in the cache."""
    step = max(entries // max(A.shape[1], 1), at_least)
    return (slice(start, start + step) for start in range(0, A.shape[0], step))


def scaled(A: Matrix, rows: Array | None = None, columns: Array | None = None) -> Matrix:
    """diag(rows) @ A @ diag(columns); A itself if both are None."""
    if rows is None and columns is None:
        return A
    if is_dense(A):
        result = A * (columns if rows is None else rows[:, None])
        return result if rows is None or columns is None else np.multiply(result, columns, out=result)
    A = A.tocsr()
    values = A.data if rows is None else A.data * np.repeat(rows, np.diff(A.indptr))
    return sp.csr_array((values if columns is None else values * columns[A.indices], A.indices, A.indptr), A.shape)


def with_values(A: Matrix, values: Array) -> Matrix:
    """A sparse matrix with A's pattern, which it shares."""
    return type(A)((values, A.indices, A.indptr), A.shape)


def by_length(counts: Array) -> Array:
    """An order of sparse columns in which the loops over them end where the processor expects them to."""
    return np.argsort(np.minimum(counts, 255).astype(np.uint8), kind="stable")  # a radix sort


def reciprocals(A: Matrix) -> Matrix:
    """1 / entry for each entry that is not 0, of a sparse matrix or a diagonal."""
    values = A if is_dense(A) else A.data
    inverted = (values != 0) / or_one(values)
    return inverted if is_dense(A) else with_values(A, inverted)


def squares(A: Matrix, w: Array | None = None) -> Array:
    """Σᵢ wᵢ Aᵢⱼ² for each column j."""
    if is_dense(A) and w is None and A.flags.f_contiguous and len(A) > LONG_COLUMN and A.size > CACHED_ENTRIES:
        return np.vecdot(A.T, A.T)
    if is_dense(A):
        return np.einsum("ij,ij->j", A, A) if w is None else np.einsum("ij,ij,i->j", A, A, w)
    if A.format == "csc" and w is None and A.nnz > CACHED_ENTRIES:  # each column times its own entries, uncopied
        places = np.arange(A.nnz, dtype=A.indptr.dtype)
        return sp.csr_array((A.data, places, A.indptr), (A.shape[1], A.nnz)) @ A.data[: A.nnz]
    return with_values(A, A.data**2).T @ (np.ones(A.shape[0]) if w is None else w)


def gram(A: Matrix, w: Array | None = None) -> Array:
    """Aᵀ diag(w) A as a dense matrix, for w ≥ 0, without a copy of a dense A."""
    if not is_dense(A):
        return (A.T @ scaled(A, w)).toarray()
    if w is None:
        return _self_product(A)
    if A.shape[1] <= 32 and A.size <= 1 << 17:
        return (A.T * w) @ A
    total = np.zeros((A.shape[1],) * 2)
    for rows in chunks(A, at_least=max(4096, 8 * A.shape[1])):
        part, root = A[rows], np.sqrt(w[rows])
        if 2 * np.count_nonzero(root) < len(root):
            part, root = part[root > 0], root[root > 0]
        total += _self_product(part * root[:, None])
    return total


def _self_product(A: Array) -> Array:
    """Under AVX-512, OpenBLAS fills a tall matrix's upper triangle up to a quarter faster than NumPy's lower one."""
    if not (FEW_COLUMNS < A.shape[1] < len(A) / FEW_ROWS_PER_COLUMN and A.flags.c_contiguous and is_one_avx512_core()):
        return A.T @ A
    upper = blas.dsyrk(1.0, A.T)
    whole = np.add(upper, upper.T, order="C")
    np.fill_diagonal(whole, upper.diagonal())
    return whole


def gram_with_ones(A: Matrix, w: Array, intercept: bool) -> Array:
    """[A 1]ᵀ diag(w) [A 1], from the rows whose weight is not 0. The ones only if there is an intercept."""
    rows, n = np.flatnonzero(w > 0), A.shape[1]
    total = np.zeros((n + intercept,) * 2)
    step = max(CACHED_ENTRIES // max(n, 1), CHUNK_ROWS_PER_COLUMN * n) if is_dense(A) else max(len(rows), 1)
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        part, own = _rows(A, chunk), w[chunk]
        total[:n, :n] += own[0] * gram(part) if (own == own[0]).all() else gram(part, own)
        if intercept:
            total[n] += np.append(own @ part, own.sum())
    total[:n, n:] = total[n:, :n].T
    return total


def _rows(A: Matrix, rows: Array) -> Matrix:
    """`take` is several times as quick as indexing, but only on rows that are contiguous."""
    return A.take(rows, axis=0) if is_dense(A) and A.flags.c_contiguous else A[rows]


def used(A: Matrix, x: Array) -> tuple[Matrix, Array]:
    """A and x without the columns where x, or every row of x, is 0; if picking the others out saves time."""
    if not is_dense(A) and (A.format != "csc" or A.nnz <= CACHED_ENTRIES):
        return A, x
    is_by_column = not is_dense(A) or A.flags.f_contiguous
    columns, worthwhile = (x != 0, 4 if is_by_column else 16) if x.ndim == 1 else (x.any(axis=0), 3)
    return (A[:, columns], x[..., columns]) if worthwhile * np.count_nonzero(columns) < A.shape[1] else (A, x)


def rmatvec(A: Matrix, u: Array) -> Array:
    """Aᵀ @ u. Rounding errors must not pile up over many rows, as they do when the same numbers recur."""
    runs = len(u) // 512
    if runs < 8 or u.ndim > 1:
        return u @ A
    if not (is_dense(A) or _may_have_indicators(A)):
        return u @ A
    if not is_dense(A):  # for indicator columns, sums of the short parts are exact
        short = (spread := 536870913.0 * u) - (spread - u)
        return short @ A + (u - short) @ A
    head = 512 * runs
    parts = u[:head].reshape(runs, 1, 512) @ A[:head].reshape(runs, 512, A.shape[1])
    return np.ascontiguousarray(parts[:, 0].T).sum(axis=1) + u[head:] @ A[head:]


def _may_have_indicators(A: Matrix) -> bool:
    """Whether a long column of a sparse A may hold only numbers with few digits. Of a CSR matrix, any may."""
    if A.format != "csc":
        return True
    mantissas = np.frexp(A.data[A.indptr[np.flatnonzero(np.diff(A.indptr) > LONG_COLUMN)]])[0]
    return bool((mantissas == mantissas.astype(np.float32)).any())


def magnitude(A: Matrix, x: Array) -> Array:
    """|A| @ |x|, which scales the rounding error of A @ x."""
    if A.size <= CACHED_ENTRIES:
        return abs(A) @ abs(x)
    if not is_dense(A):
        return with_values(A, abs(A.data)) @ abs(x)
    if A.strides[0] < A.strides[1]:
        return sum(abs(A[:, columns]) @ abs(x[columns]) for columns in chunks(A.T))  # type: ignore[return-value]
    return np.concatenate([abs(A[rows]) @ abs(x) for rows in chunks(A)])


def with_ones(A: Matrix, intercept: bool) -> Matrix:
    """[A 1] if there is an intercept, and else A itself."""
    if not intercept:
        return A
    ones = np.ones((A.shape[0], 1))
    return np.concatenate([A, ones], axis=1) if is_dense(A) else sp.hstack([A, ones], format="csr")


def stacked(parts: list[Matrix]) -> Matrix:
    return np.vstack(parts) if all(map(is_dense, parts)) else sp.vstack(list(map(sp.csr_array, parts)), format="csr")
