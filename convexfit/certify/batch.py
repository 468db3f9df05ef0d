"""Duality gaps for many λ at once, for a squared loss with a lasso, elastic-net, ridge or Tikhonov penalty.

For any u, the objective at x exceeds the optimum by at most

    ‖r − u‖² + Σⱼ hⱼ(xⱼ) + hⱼ*(gⱼ) − gⱼxⱼ,     r = b − Ax − c,   g = 2Aᵀu,   hⱼ = λ(l1ⱼ|·| + l2ⱼ(·)²).

Take for u the residual, projected off the unpenalised columns and shrunk until each hⱼ* is finite. With an operator
the objective is a quadratic with Hessian 2H, and the excess is ¼ ∇ᵀH⁻¹∇. Rounding counts against a point, never
for it, so where rounding matters the gap comes out too large and the point is left to the general certificate.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError

from ..linalg.matrices import EPS, Array, Matrix, dense, is_dense
from ..linalg.roots import Root, cholesky
from ..problem.block import Block
from ..problem.data import Data
from ..problem.penalised import Penalised
from ..problem.survey import Survey, survey

FEW_ROWS = 2000
MOST_FREE_COLUMNS = 1000
SCREENING_MARGIN = 1e-5  # how far, over its length, the projection may move a residual that was screened
SCREENING_STEP = 8


class Batch(NamedTuple):
    """One number per λ. The objective is losses + λ·penalties, and a gap is relative to it."""

    losses: Array
    penalties: Array
    gaps: Array


def certify_batch(
    form: Penalised, data: Data, lams: Array, coefs: Array, intercepts: Array, tol: float = 1e-8
) -> Batch:
    """Judge one point for each positive λ, in at most one pass over the rows. A gap is infinite if nothing is proved.

    The pass is saved where the data's Gram matrix, for all its rounding, proves gaps far below `tol`.
    """
    seen = survey(data, form.intercept)
    n, free = data.columns.count, form.unpenalised
    if len(free) > MOST_FREE_COLUMNS:
        return Batch(*np.full((3, len(lams)), np.inf))
    free = free[seen.lengths[free] > 0]
    with np.errstate(all="ignore"):
        if np.ndim(seen.gram) and seen.rows > FEW_ROWS and form.operator is None and not len(free):
            found = _from_gram(form, seen, lams, coefs, intercepts)
            if found.gaps.max() <= min(tol, 1e-8) / 100:
                return found
        watched = _suspects(form, data, lams, coefs, intercepts) if form.l1.any() else np.arange(n)
        x = coefs if len(watched) == n else coefs[:, watched]
        sums = _Sums(*data.fold(partial(_sums, watched, x, intercepts, free, form.intercept)))
        if form.operator is not None:
            penalties, gaps = _quadratic_gaps(form.operator, data, form.intercept, lams, x, sums)
        else:
            penalties, gaps = _separable_gaps(form, watched, lams, x, sums)
            if not form.l1.any() and np.ndim(seen.gram) and not (gaps < 1e-12 * sums.losses).all():
                # The Hessian gives the sharper bound for a ridge that is slight beside its columns.
                diagonal = sp.diags_array(np.sqrt(form.l2), format="csr")
                gaps = np.minimum(gaps, _quadratic_gaps(diagonal, data, form.intercept, lams, x, sums)[1])
        error = 4 * EPS * _sizes(seen, watched, x, intercepts)
        return _relative(lams, sums.losses, penalties, gaps, error * (2 * np.sqrt(sums.losses) + error))


def _sizes(seen: Survey, watched: Array, x: Array, intercepts: Array) -> Array:
    """Bounds on the length of |A||x| + |c| + |b|, which scales the rounding error of the residuals."""
    return abs(x) @ seen.lengths[watched] + abs(intercepts) * np.sqrt(seen.total_weight) + np.sqrt(seen.squares[-1])


def _relative(lams: Array, losses: Array, penalties: Array, gaps: Array, rounding: Array) -> Batch:
    objectives = losses + lams * penalties
    gaps = (np.maximum(gaps, 0) + rounding) / np.where(objectives > 0, objectives, np.finfo(float).tiny)
    return Batch(losses, penalties, np.where(np.isfinite(objectives + gaps), gaps, np.inf))


def _from_gram(form: Penalised, seen: Survey, lams: Array, coefs: Array, intercepts: Array) -> Batch:
    """Each residual is a combination of the columns of [A 1 b], so their Gram matrix holds all its inner products."""
    n, G = coefs.shape[1], seen.gram
    mixture = np.column_stack([-coefs, *[-intercepts] * form.intercept, np.ones(len(lams))])
    products, ones = mixture @ G, slice(n, -1)
    sums = _Sums((products * mixture).sum(axis=1), products[:, :n], products[:, ones], G[ones, :n], G[ones, ones])
    sizes = _sizes(seen, np.arange(n), coefs, intercepts)
    errors = EPS * (16 + np.sqrt(seen.rows) / 4) * sizes
    penalties, gaps = _separable_gaps(form, np.arange(n), lams, coefs, sums, np.outer(errors, seen.lengths[:n]))
    return _relative(lams, sums.losses, penalties, gaps, 3 * errors * sizes)


class _Sums(NamedTuple):
    """Weighted inner products of the residuals r, the watched columns A, and the free columns F with the ones last."""

    losses: Array
    rA: Array
    rF: Array
    FA: Array
    FF: Array


def _sums(watched: Array, x: Array, intercepts: Array, free: Array, intercept: bool, block: Block) -> tuple[Array, ...]:
    def part(rows: slice) -> list[Array]:
        piece, b, w = A if rows.stop >= len(block.b) and not rows.start else A[rows], block.b[rows], block.weights[rows]
        r = piece @ x.T
        np.subtract(b[:, None], r, out=r)
        if intercept:
            r -= intercepts
        F = np.column_stack([dense(piece[:, np.searchsorted(watched, free)]), np.ones((len(b), int(intercept)))])
        wr, wF = (r, F) if block.w is None else (r * w[:, None], F * w[:, None])
        return [np.einsum("ij,ij->j", wr, r), wr.T @ piece, wr.T @ F, wF.T @ piece, wF.T @ F]

    A = block.A if len(watched) == block.A.shape[1] else block.A[:, watched]
    step = max(1024, len(watched) * (1 if is_dense(A) else 8))
    A = A if is_dense(A) or len(block.b) <= step else A.tocsr()
    totals = part(slice(0, step))
    for start in range(step, len(block.b), step):
        totals = [total + more for total, more in zip(totals, part(slice(start, start + step)), strict=True)]
    return tuple(totals)


def _suspects(form: Penalised, data: Data, lams: Array, coefs: Array, intercepts: Array) -> Array:
    """The columns of a wide matrix that are in use, or are not proved to stay below their thresholds at every λ.

    Correlations are computed at every eighth λ. Any other scaled residual is a point on the chord between two of
    those plus a remainder e, so its correlation with a column a is at most the larger of the two plus ‖a‖‖e‖.
    """
    m, n = data.A.shape
    if data.streamed or data.sparse or n < 4 * m or 3 * len(used := np.flatnonzero(coefs.any(axis=0))) > n:
        return np.arange(n)
    block = data.block
    root = np.sqrt(block.weights)
    duals = (block.b - intercepts[:, None] - coefs[:, used] @ block.A[:, used].T) * root * (2 / lams[:, None])
    runs = [duals[start : start + SCREENING_STEP + 1] for start in range(0, max(len(lams) - 1, 1), SCREENING_STEP)]
    remainders = np.array([_off_chord(run) + SCREENING_MARGIN * np.linalg.norm(run, axis=1).max() for run in runs])
    ends = abs((np.array([duals[0], *(run[-1] for run in runs)]) * root) @ block.A)
    bounds = np.maximum(ends[:-1], ends[1:])
    bounds += np.outer(remainders, survey(data, form.intercept).lengths[:n])
    suspect = ~(bounds.max(axis=0) < form.l1)
    suspect[used] = True
    return np.flatnonzero(suspect) if 3 * suspect.sum() < n else np.arange(n)


def _off_chord(points: Array) -> float:
    """How far the points stray from the segment between the first and the last."""
    offsets, chord = points - points[0], points[-1] - points[0]
    shares = np.clip(offsets @ chord / (chord @ chord or 1.0), 0, 1)
    return float(np.linalg.norm(offsets - np.outer(shares, chord), axis=1).max())


def _trusted_root(H: Matrix) -> Root | None:
    try:
        root = cholesky(np.array(H))
    except LinAlgError:
        return None
    return root if root.condition() < 1e6 else None


def _separable_gaps(
    form: Penalised, watched: Array, lams: Array, x: Array, sums: _Sums, doubt: Array | None = None
) -> tuple[Array, Array]:
    """The penalties and the absolute gaps. `doubt` bounds the error of each correlation."""
    l1, l2, sizes = form.l1[watched], form.l2[watched], abs(x)
    penalties = sizes @ l1 + (sizes * sizes) @ l2 if l2.any() else sizes @ l1
    slopes, moved = sums.rA, np.zeros(len(lams))
    if len(sums.FF):
        if (root := _trusted_root(sums.FF)) is None:
            return penalties, np.full(len(lams), np.inf)
        slopes = slopes - root.solve(sums.rF.T).T @ sums.FA
        moved = (root.down(sums.rF.T) ** 2).sum(axis=0)
    slopes = slopes * (2 / lams[:, None])  # g / λ
    product = np.einsum("ij,ij,j->i", slopes, x, (l1 > 0) | (l2 > 0))
    np.abs(slopes, out=slopes)
    if doubt is not None:
        slopes += doubt * (2 / lams[:, None])
    hard = np.flatnonzero((l1 > 0) & (l2 == 0))
    shrink = 1 / ((slopes if len(hard) == len(l1) else slopes[:, hard]) / l1[hard]).max(axis=1, initial=1)
    gaps = penalties - shrink * product
    if l2.any():
        slopes *= shrink[:, None]
        slopes -= l1
        gaps += np.maximum(slopes, 0, out=slopes) ** 2 @ (0.25 / np.where(l2 > 0, l2, np.inf))
    gaps = lams * gaps + moved + (1 - shrink) ** 2 * sums.losses
    if len(watched) < len(form.l1):
        gaps[moved > SCREENING_MARGIN**2 * sums.losses] = np.inf
    return penalties, gaps


def _quadratic_gaps(L: Matrix, data: Data, intercept: bool, lams: Array, x: Array, sums: _Sums) -> tuple[Array, Array]:
    """H(λ) ⪰ H(μ) for μ ≤ λ, so one factorisation bounds the gaps of the three decades above it."""
    n, images = x.shape[1], L @ x.T
    penalties = np.einsum("ij,ij->j", images, images)
    halves = np.column_stack([sums.rA - lams[:, None] * (L.T @ images).T, sums.rF[:, sums.rF.shape[1] - intercept :]])
    gram, curvature = survey(data, intercept, with_gram=True).gram[:-1, :-1], dense(L.T @ L)
    gaps, bands = np.full(len(lams), np.inf), (np.log10(lams) - np.log10(lams.min())) // 3
    for band in np.unique(bands):
        inside, H = bands == band, gram.copy()
        H[:n, :n] += lams[inside].min() * curvature
        if root := _trusted_root(H):
            gaps[inside] = 2 * (root.down(halves[inside].T) ** 2).sum(axis=0)
    error = 4 * EPS * np.linalg.norm(abs(L) @ abs(x.T), axis=0)
    return penalties, gaps + lams * error * (2 * np.sqrt(penalties) + error)
