"""The batched methods against plain cvxpy, and the batch's check against that of each fit alone."""

import itertools
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import convexfit as cf
from convexfit.certify.certificate import Candidate, Dual
from convexfit.certify.optimality import certify
from convexfit.data.inputs import prepare
from convexfit.regression import Regression
from convexfit.related.reading import family_of
from convexfit.solvers import batched
from convexfit.solvers.loss_duals import Explicit
from tests.samples import correlated

SIMPLEX = [cf.Bounds(lower=0), cf.SumTo(1)]
SMOOTH = [cf.SumSquares(), 3 * cf.Huber(0.8)]
KINKED = [cf.Norm1(), cf.Quantile(0.8)]
STEPS = cf.Difference(1)
SPECS = [
    *itertools.product(
        SMOOTH,
        [None, cf.SumSquares(), cf.Norm1(on=[1, 2, 4]) + 0.3 * cf.SumSquares(operator=STEPS)],
        [[], SIMPLEX, [cf.Bounds(-0.4, 0.7)]],
    ),
    *itertools.product(KINKED, [None, cf.Norm1(), cf.Norm1(operator=STEPS)], [[], SIMPLEX]),
    (cf.Norm1(), None, [cf.Linear([[1, 1, 0, 0, 0], [0, 1, -2, 0, 1]], lower=[0.5, -1], upper=[1, 0])]),
]


@pytest.fixture(autouse=True)
def always_in_batches(monkeypatch):
    monkeypatch.setattr(batched, "FEWEST_FITS", 1)


def is_batched(fits):
    return np.array([each.startswith("batched") for each in fits.solvers])


def reference(spec, A, b, weights=None):
    return cf.build(spec, A, b, weights=weights).solve(solver=cp.CLARABEL)


@pytest.mark.parametrize("number", range(len(SPECS)))
def test_every_layout_against_cvxpy(number):
    (loss, penalty, constraints), rng = SPECS[number], np.random.default_rng(number)
    spec = cf.Spec(loss, penalty, 2.0, constraints, intercept=number % 2 == 0)
    A, b = correlated(90, 5, rng)
    B, W = b[:, None] + rng.normal(size=(90, 12)), rng.random((90, 12)) * (rng.random((90, 12)) < 0.8)
    ragged, repeats = [slice(i, 40 + 4 * i) for i in range(12)], rng.integers(90, size=(12, 90))
    layouts = [
        (cf.solve_many(spec, A, B, weights=W[:, 0]), lambda i: (A, B[:, i], W[:, 0])),
        (cf.solve_many(spec, A, B, weights=W), lambda i: (A, B[:, i], W[:, i])),
        (cf.solve_many(spec, sp.csc_array(A), B, rows=ragged), lambda i: (A[ragged[i]], B[ragged[i], i])),
        (cf.solve_many(spec, A, b, rows=repeats), lambda i: (A[repeats[i]], b[repeats[i]])),
    ]
    for fits, data in layouts:
        i = np.flatnonzero(is_batched(fits))[-1]
        assert is_batched(fits).mean() > 0.7 and fits.gaps.max() <= 1e-8
        assert fits.objectives[i] == pytest.approx(reference(spec, *data(i)), rel=1e-6)
        assert (
            cf.verify(
                spec, *data(i)[:2], fits.coefs[i], intercept=fits.intercepts[i], weights=(*data(i), None)[2]
            ).verdict
            == "optimal"
        )


@given(st.integers(0, 10**6), st.integers(-40, 40), st.sampled_from([0.0, 1e3, 1e9]))
def test_units_and_offsets_change_no_slope(seed, power, offset):
    rng = np.random.default_rng(seed)
    A, b = (np.round(64 * each) / 64 for each in correlated(70, 3, rng))  # so that adding the offset is exact
    windows, spec = [slice(i, i + 30) for i in range(0, 40, 4)], cf.l2_regression(intercept=True)
    fits = cf.solve_many(spec, A + offset, 2.0**power * (b + offset), rows=windows)
    right = [np.linalg.lstsq(np.c_[A[each], np.ones(30)], b[each])[0][:3] for each in windows]
    assert is_batched(fits).all() and fits.coefs / 2.0**power == pytest.approx(np.array(right), abs=1e-11)


@given(st.integers(0, 10**6))
def test_medians_of_tied_data_against_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    A, B = np.c_[np.ones(40), rng.integers(3, size=(40, 2))], rng.poisson(1.0, (40, 6))
    fits = cf.solve_many(cf.l1_regression(), A, B)
    right = [-scipy.optimize.linprog(-b, A_eq=A.T, b_eq=np.zeros(3), bounds=(-1, 1)).fun for b in B.T]
    assert fits.objectives == pytest.approx(right, rel=1e-9)
    assert is_batched(fits).sum() >= 5  # about one such fit in 2,000 is left to the single solver


def test_tall_quantiles_with_a_rare_category():
    rng = np.random.default_rng(0)
    A, b = correlated(9000, 4, rng)
    A[:, 3], taus = np.arange(9000) % 3000 == 0, [0.02, 0.5, 0.55, 0.97]
    fits = cf.solve_many([cf.quantile_regression(tau, intercept=True) for tau in taus], A, b)
    columns = np.c_[A, np.ones(9000)].T
    right = [-scipy.optimize.linprog(-b, A_eq=columns, b_eq=np.zeros(5), bounds=(t - 1, t)).fun for t in taus]
    assert is_batched(fits).all() and fits.objectives == pytest.approx(right, rel=1e-9)


@pytest.mark.parametrize("noise", [0, 1e-7, 0.1])
def test_similar_spectra_against_nnls(noise):
    rng = np.random.default_rng(0)
    A = np.exp(-0.5 * ((np.arange(80)[:, None] - np.linspace(20, 60, 7)) / 8) ** 2)
    B = A @ (rng.random((7, 50)) * (rng.random((7, 50)) < 0.5)) + noise * rng.normal(size=(80, 50))
    fits = cf.solve_many(cf.l2_regression(constraints=cf.Bounds(lower=0)), A, B)
    assert fits.coefs == pytest.approx(np.array([scipy.optimize.nnls(A, b)[0] for b in B.T]), abs=1e-11)
    assert fits.coefs.min() == 0 and is_batched(fits).mean() > 0.5


@pytest.mark.parametrize("shape", [(300, 150), (40, 200)])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_ridge_targets_share_one_factor(shape, is_sparse):
    rng = np.random.default_rng(0)
    A, B, w = rng.normal(size=shape) * (rng.random(shape) < 0.3), rng.normal(5, 1, (shape[0], 4)), rng.random(shape[0])
    fits = cf.solve_many(cf.ridge(2, intercept=True), sp.csc_array(A) if is_sparse else A, B, weights=w)
    whole = np.c_[A, np.ones(len(A))]
    right = np.linalg.solve(whole.T * w @ whole + 2 * np.diag([1] * shape[1] + [0]), whole.T * w @ B).T
    assert is_batched(fits).all() and np.c_[fits.coefs, fits.intercepts] == pytest.approx(right, abs=1e-11)


def test_dependent_columns_get_the_least_norm_alone():
    A, b = correlated(60, 3)
    A[30:, 2] = A[30:, 1]
    fits = cf.solve_many(cf.l2_regression(), A, b, rows=[slice(0, 30), slice(30, 60)])
    assert is_batched(fits).tolist() == [True, False] and fits[1].rank == 2 and "depend" in str(fits)
    assert fits.coefs[1] == pytest.approx(np.linalg.pinv(A[30:]) @ b[30:])


def test_a_path_goes_in_batches_too():
    (A, b), lams = correlated(60, 5), [30, 3, 0.3, 0]
    spec = cf.Spec(cf.Quantile(0.3), cf.Norm1(), intercept=True)
    right = [reference(cf.Spec(cf.Quantile(0.3), cf.Norm1(), lam, intercept=True), A, b) for lam in lams]
    assert cf.path(spec, A, b, lams=lams).objectives == pytest.approx(right, rel=1e-6)


@pytest.mark.parametrize("loss", [cf.SumSquares(), cf.Quantile(0.3), cf.Huber(0.5)])
def test_a_batch_is_judged_as_each_fit_is_alone(loss):
    """Sizes differ by 1e12, and one fit has an outlier. Some points are optimal, some off and some infeasible."""
    A, b = correlated(50, 4)
    B, spec = (
        np.outer(b, [1e-6, 1, 1, 1, 1e6, 1]),
        cf.Spec(loss, constraints=[cf.Bounds(lower=0), cf.Linear([1, 1, 0, 0], upper=0.1)]),
    )
    B[7, 5] = 1e9
    singles = [cf.solve(spec, A, each) for each in B.T]
    points = np.array([each.coef for each in singles])
    points[[0, 2, 5], 3] += 1e-8, 1e-2, 1e-2
    points[3, 2] = -1e-3
    y = np.array([each.multipliers.loss for each in singles])
    prices = [np.array([sign * each.multipliers.constraints[k] for each in singles]) for k, sign in enumerate([1, -1])]
    family = family_of(spec, A, B, rows=[slice(None)] * 6)
    ((_, fits),) = family.batches(family.problem(0, "auto"))
    together = certify(fits.statement, Candidate(points, Dual(Explicit(y), [], prices), [None, None]), 1e-8)
    assert together.is_optimal.tolist() == [False, True, False, False, True, False]
    for i, target in enumerate(B.T):
        candidate = Candidate(points[i], Dual(Explicit(y[i]), [], [each[i] for each in prices]), [None, None])
        alone = certify(Regression(spec, prepare(A, target)).statement, candidate, 1e-8)
        assert together.scale.objective[i] == pytest.approx(alone.scale.objective)
        assert together.violation[i] == pytest.approx(alone.violation, abs=1e-15)
        assert together.relative_gap[i] == pytest.approx(alone.relative_gap, abs=1e-12)


def test_a_wrong_batch_is_solved_again_alone(monkeypatch):
    solve = batched.BatchNewton.solve

    def spoilt(*arguments):
        candidate, is_converged = solve(*arguments)
        candidate.point[0] *= 1.001
        return candidate, is_converged

    monkeypatch.setattr(batched.BatchNewton, "solve", spoilt)
    A, b = correlated(40, 3)
    B = np.outer(b, [1e-9, 1e9])
    fits = cf.solve_many(cf.l2_regression(), A, B)
    assert is_batched(fits).tolist() == [False, True]
    assert fits.coefs == pytest.approx(np.linalg.lstsq(A, B)[0].T, rel=1e-12, abs=0)


def test_a_few_fits_wait_for_no_compiler():
    code = """import sys, numpy as np, convexfit as cf
A, B = np.vander(np.arange(9.0), 2), np.cos(np.arange(9 * 30)).reshape(9, 30)
cf.solve_many(cf.l1_regression(), A, B), cf.solve_many(cf.ridge(1), A, np.tile(B, 100))
sys.exit("numba" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_exact_mixtures_have_exact_zeros():
    rng = np.random.default_rng(0)
    A, X = rng.integers(1, 6, (30, 10)), rng.integers(3, size=(10, 40))
    fits = cf.solve_many(cf.l2_regression(constraints=cf.Bounds(lower=0)), A, A @ X)
    assert is_batched(fits).all() and ((fits.coefs == 0) == (X.T == 0)).all()
