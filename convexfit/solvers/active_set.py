"""One fit of least squares under a separable penalty and bounds, through the methods of `lasso/`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..certify.certificate import Candidate, Dual
from ..conic.formulation import Formulation
from ..conic.program import Point
from ..data.design import Data
from ..linalg import precise
from ..linalg.fill import is_scattered
from ..linalg.matrices import Array, dense, norm, squares, with_ones
from ..linalg.roots import singular
from ..linalg.sparse import WIDEST_BAND
from ..regression import Regression
from ..spec.constraints import Bounds
from ..spec.model import Spec
from ..spec.terms import GroupNorm, Norm1, SumSquares
from .base import Failure, Log, Proposal, Solver
from .block_pivoting import BlockPivoting
from .conic_solver import ConicSolver, Result, Run
from .interior_point import InteriorPoint
from .lasso import Separable, lasso_coefs
from .loss_duals import Explicit
from .path_duals import MOST_FREE_COLUMNS
from .penalised import Penalised, unweighted
from .picking import MOST_COLLECTED, lowest
from .separable_duals import shrunk_candidate

# From so many columns on, a banded or one-hot matrix is quicker to factorise than to sweep (empirical).
FEWEST_FACTORISED_COLUMNS = 2000
ONE_HOT_ENTRIES = 2  # for each row, on average; so few leave a sparse factorisation little fill
# The loss's dual is shrunk by this share, so that rounding errors seldom take a norm's dual past its limit.
MARGIN = 2.0**-44
# The rounding error of a leverage, and of a projected residual over its length, for columns not close to dependent.
PROJECTION_ROUNDING = 1e-12
# The working set of tall data. These are empirical, and affect only speed.
SCREENED_COLUMNS, SCREENED_SPARSE_COLUMNS = 250, 750  # from so many on, screening costs less than the Gram matrix
SAMPLING_STEP = 4  # the first round picks its columns from one row in so many
FIRST_COLUMNS, GROWTH = 40, 3  # each later round may add so many times as many as it has
NEARLY_ENTERING = 0.9  # a column whose gradient is above this share of its limit is taken too
LARGEST_SHARE = 0.5  # of the columns; beyond it, factorise them all
FULL_SHARE = 0.9  # of the working set; if fewer are in use, the many that want to enter are likely false leads too
PRUNED_ROUNDS = 4  # in these, columns that are not in use leave; afterwards none does, so that the rounds must end


def _suits_sparse_factorisation(data: Data) -> bool:
    if not data.sparse or data.columns.count < FEWEST_FACTORISED_COLUMNS:
        return False
    starts, indices = data.A.indptr, data.A.indices
    if data.A.nnz <= ONE_HOT_ENTRIES * data.A.shape[0]:
        return True
    if is_scattered(data.A):  # which is quicker to see
        return False
    lines = np.flatnonzero(np.diff(starts))  # each one's indices are sorted
    return np.ptp([indices[starts[lines]] - lines, indices[starts[lines + 1] - 1] - lines]) <= WIDEST_BAND


def screens_columns(spec: Spec, data: Data) -> bool:
    """Whether this solver is likely to take the spec, and to need only a few of the data's many columns."""
    terms: list[Any] = list(spec.penalty or ())
    has_many_columns = data.columns.count > (SCREENED_SPARSE_COLUMNS if data.sparse else SCREENED_COLUMNS)
    if not (has_many_columns and spec.lam and type(spec.loss) is SumSquares):
        return False
    is_separable = all(isinstance(each, Norm1 | GroupNorm | SumSquares) and each.operator is None for each in terms)
    is_boxed = all(isinstance(each, Bounds) for each in spec.constraints)
    members = [key for each in terms if isinstance(each, GroupNorm) for group in each.groups for key in group]
    is_sparse = bool(members) or any(isinstance(each, Norm1) for each in terms)
    return is_separable and is_boxed and is_sparse and len(set(members)) == len(members)


class ActiveSet(Solver):
    """Its active set holds single coefficients, or whole groups. A single fit follows a short path of its own."""

    name = "active set"

    def supports(self, problem: Regression) -> bool:
        form = None if problem.has_formula else Penalised.of(problem)
        if form is None or form.operator is not None or not problem.counted_penalties:
            return False
        penalty = form.penalty
        if not penalty.is_kinked.any() and BlockPivoting().supports(problem):
            return False
        if penalty.is_grouped and problem.data.streamed:
            return False
        is_mostly_free = (penalty.is_bounded or penalty.is_grouped) and len(form.unpenalised) > MOST_FREE_COLUMNS
        return not (is_mostly_free or _suits_sparse_factorisation(problem.data))

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        form = Penalised.of(problem)
        assert form is not None
        penalty = form.penalty
        is_screened = problem.is_tall and not (problem.may_factor or problem.data.sparse)
        found = _on_few_columns(problem, penalty, log) if is_screened else None
        is_factored = problem.is_tall and (problem.may_factor or is_screened)
        if found is None and is_factored:
            log.steps.append(f"replaced the {problem.survey.rows:,} rows by their triangular factor")
        z, y = found or (_point(problem, problem.data, penalty, is_factored, log), None)
        log.latest = z
        if not problem.data.streamed:
            y = _loss_dual(problem, problem.data, penalty, z) if y is None else y
            yield Proposal(separable_candidate(problem, penalty, z, y))
            if penalty.is_grouped:
                yield Proposal(separable_candidate(problem, penalty, z, _matching_dual(problem, penalty, z, y)))
        if not (problem.data.streamed or z[: problem.n][~penalty.is_unpenalised].any()):
            yield Proposal(_on_free_columns(problem, penalty, z))
        if not penalty.is_grouped:
            yield from _refined(problem, z, log)


def _point(problem: Regression, data: Data, penalty: Separable, is_factored: bool, log: Log) -> Array:
    """The optimum on the problem's data, or on some columns of it."""
    intercept, lams = problem.spec.intercept, np.array([problem.spec.lam])
    A, ones, b = unweighted(data, intercept, is_factored)
    free = ones[:, 0] if intercept else None

    def point(coefs: Array, intercepts: Array) -> Array:
        return np.append(coefs[0], intercepts) if intercept else coefs[0]

    def correlations(coefs: Array, intercepts: Array) -> Array:
        """The block keeps this product for the dual and the checker."""
        y = _loss_dual(problem, data, penalty, point(coefs, intercepts))
        return data.block.rmatvec(y, intercept)[None, : A.shape[1]] / (2 * problem.spec.loss.scale)

    correlate = correlations if data.sparse and not (is_factored or penalty.is_unpenalised.any()) else None
    return point(*lasso_coefs(A, b, lams, penalty, free=free, check_time=log.clock.check, correlate=correlate))


def _on_few_columns(problem: Regression, penalty: Separable, log: Log) -> tuple[Array, Array] | None:
    """The optimum and the loss's dual, from the triangular factor of a working set. None if that grows too large."""
    data, n, lam = problem.data, problem.n, problem.spec.lam * problem.spec.loss.scale
    chosen, z = np.flatnonzero(~penalty.is_optional), np.zeros(problem.p)
    y = _dual_of(problem, data.block.b, np.zeros((len(data.block.b), 0)))
    for rounds in itertools.count():
        log.clock.check()
        gradient = data.block.rmatvec(y, problem.spec.intercept) if rounds else _sampled_gradient(data.block.A, y)
        levels = penalty.entry_levels(gradient[:n])
        levels[chosen] = 0
        if rounds and not (levels > lam).any():
            log.steps.append(f"solved on the triangular factor of {len(chosen):,} of {n:,} columns")
            return z, y
        in_use = chosen[(z[chosen] != 0) | ~penalty.is_optional[chosen]]
        is_full = rounds > 1 and len(in_use) >= FULL_SHARE * len(chosen)
        if is_full and len(chosen) + np.count_nonzero(levels > lam) > LARGEST_SHARE * n:
            break
        count = np.clip(np.count_nonzero(levels > NEARLY_ENTERING * lam), 1, max(FIRST_COLUMNS, GROWTH * len(chosen)))
        kept = in_use if rounds <= PRUNED_ROUNDS else chosen
        chosen = penalty.whole_groups(np.union1d(kept, lowest(-levels, int(count))))
        if len(chosen) > LARGEST_SHARE * n:
            break
        point = _point(problem, Data(data.design.take(chosen), data.b), penalty.take(chosen), True, log)
        z = np.zeros(problem.p)
        z[np.append(chosen, np.arange(n, problem.p))] = point
        y = _loss_dual(problem, data, penalty, z)
    return None


def _sampled_gradient(A: Array, y: Array) -> Array:
    """About Aᵀy, from those rows that are quickest to read."""
    rows = slice(len(y) // SAMPLING_STEP) if A.flags.f_contiguous else slice(None, None, SAMPLING_STEP)
    return SAMPLING_STEP * (y[rows] @ A[rows])


def _loss_dual(problem: Regression, data: Data, penalty: Separable, z: Array) -> Array:
    free = np.flatnonzero(penalty.is_free_at(z[: len(penalty.l1)]))
    block = data.block
    columns = dense(block.A[:, free]) if len(free) else np.zeros((len(block.b), 0))
    return _dual_of(problem, block.residual(z), columns)


def _dual_of(problem: Regression, residual: Array, free_columns: Array) -> Array:
    """The loss's slope, made orthogonal to the free columns and any intercept beyond what its rounding gives."""
    weights = problem.data.block.weights
    if free_columns.shape[1]:
        root = np.sqrt(weights)
        basis = singular(with_ones(free_columns, problem.spec.intercept) * root[:, None])[0]
        noise = PROJECTION_ROUNDING * norm(root * residual)
        residual = residual - basis @ ((root * residual) @ basis) / root
        # A row that the free columns fit whatever its target needs a dual of exactly 0: nothing else can balance it.
        residual[(squares(basis.T) > 1 - PROJECTION_ROUNDING) & (abs(root * residual) <= noise)] = 0
    elif problem.spec.intercept:
        residual = residual - weights @ residual / problem.survey.total_weight
    return 2 * problem.spec.loss.scale * (1 - MARGIN) * weights * residual


def _matching_dual(problem: Regression, penalty: Separable, z: Array, y: Array) -> Array:
    """The dual nearest to y whose gradient is the penalty's, on the coefficients that no kink or bound holds.

    Near interpolation the residuals are mostly cancelled digits, while the coefficients still have all of theirs.
    """
    block, x, spec = problem.data.block, z[: problem.n], problem.spec
    moving = np.flatnonzero(((x != 0) | ~penalty.is_kinked) & (penalty.lower < x) & (x < penalty.upper))
    columns = _columns(problem, moving)
    slopes = np.append((1 - MARGIN) * spec.lam * spec.loss.scale * penalty.slope(x)[moving], [0.0] * spec.intercept)
    if not len(slopes):
        return y
    root = np.sqrt(block.weights)
    U, s, Vt, lengths = singular(columns * root[:, None])
    return y + root * (U @ (Vt @ ((slopes - y @ columns) / lengths) / s))


def _on_free_columns(problem: Regression, penalty: Separable, z: Array) -> Candidate:
    """Above λ_max only least squares on the free columns is left. Refine that in twice float64's precision.

    The cone program cannot be relied on for this, since a huge λ ruins its scaling.
    """
    block, n = problem.data.block, problem.n
    free = np.append(np.flatnonzero(penalty.is_free_at(z[:n])), np.arange(n, problem.p))
    columns, root = _columns(problem, free[free < n]), np.sqrt(block.weights)
    U, s, Vt, lengths = singular(columns * root[:, None])
    correction = np.zeros(problem.p)
    for _ in range(2):  # the second round refines the first
        correction[free] += (root * block.corrected_residual(z, True, correction)) @ U / s @ Vt / lengths
        z, correction = precise.add((z, 0.0), (correction, 0.0))
    y = _dual_of(problem, block.corrected_residual(z, True, correction), columns[:, free < n])
    return separable_candidate(problem, penalty, z, y)._replace(correction=correction, is_precise=True)


def _columns(problem: Regression, chosen: Array) -> Array:
    """These columns of A, and the intercept's. Raises Failure if that would take too much memory."""
    A = problem.data.block.A
    if A.shape[0] * len(chosen) > MOST_COLLECTED:
        raise Failure("its dual was not accepted, and a better one would take too much memory")
    return with_ones(dense(A[:, chosen]), problem.spec.intercept)


def separable_candidate(problem: Regression, penalty: Separable, z: Array, y: Array) -> Candidate:
    gradient = problem.data.block.rmatvec(y, problem.spec.intercept)
    is_lasso = len(problem.penalties) == 1 and not (problem.constraints or penalty.is_grouped) and penalty.l1.all()
    if is_lasso and penalty.entry_levels(gradient[: problem.n]).max() <= problem.spec.lam * problem.spec.loss.scale:
        return Candidate(z, Dual(Explicit(y), [None]))  # the checker balances the gradient
    return shrunk_candidate(problem, penalty, z, y, gradient, 1 - MARGIN)


def _refined(problem: Regression, z: Array, log: Log) -> Iterator[Proposal]:
    """The point with the cone program's repairs of its dual, then polished, and last in extra precision."""
    run = Run(ConicSolver(InteriorPoint()), Formulation(problem), log)
    iterate = run.formulation.around(z)
    yield from run.proposals(Result(iterate, Point(iterate.z, iterate.program.subgradient(), converged=True)))
