"""The iterative solver for scattered sparse data, alone on small problems and in its place on large ones."""

from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from scipy.sparse.linalg import lsqr

import convexfit as cf
from convexfit import solving
from convexfit.data.inputs import prepare
from convexfit.regression import Regression
from convexfit.solvers.base import Clock
from convexfit.solvers.newton_cg import NewtonCG, solver
from tests.samples import scattered

# Each loss, with the same in plain cvxpy.
LOSSES = {
    "squares": (cf.SumSquares(), lambda r, w: w @ cp.square(r)),
    "huber": (cf.Huber(0.7), lambda r, w: w @ cp.huber(r, 0.7)),
    "l1": (cf.Norm1(), lambda r, w: w @ cp.abs(r)),
    "quantile": (cf.Quantile(0.8), lambda r, w: w @ cp.maximum(0.8 * r, -0.2 * r)),
    "l2": (cf.Norm2(), lambda r, w: cp.norm(cp.multiply(np.sqrt(w), r))),
    "linf": (cf.NormInf(), lambda r, w: cp.max(cp.multiply(w, cp.abs(r)))),
}


def alone(spec, A, b, weights=None):
    return solving.search(Regression(spec, prepare(A, b, weights)), [NewtonCG()], 1e-8, Clock()).fit()


def reference(loss, A, b, w, intercept, l1, l2, lower, upper):
    x, c = cp.Variable(A.shape[1]), cp.Variable() if intercept else 0
    objective = LOSSES[loss][1](b - A @ x - c, w) + l1 @ cp.abs(x) + l2 @ cp.square(x)
    limits = [each for each, limit in ((x >= lower, lower), (x <= upper, upper)) if np.isfinite(limit)]
    return cp.Problem(cp.Minimize(objective), limits).solve(solver=cp.CLARABEL)


@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(90, 30), (50, 50), (30, 80)]),
    limits=st.sampled_from([(-np.inf, np.inf), (0, np.inf), (-0.3, 0.4), (0.1, np.inf)]),
    options=st.tuples(*[st.booleans()] * 4),
)
def test_every_loss_under_a_ridge_agrees_with_cvxpy(loss, seed, shape, limits, options):
    (intercept, is_weighted, has_l1, by_columns), rng = options, np.random.default_rng(seed)
    A, b = scattered(*shape, 5 * max(shape), seed)
    w = rng.uniform(0.5, 2, len(b)) if is_weighted else np.ones(len(b))
    l1, l2 = has_l1 * rng.uniform(0, 0.3, shape[1]), rng.uniform(0.5, 2, shape[1])
    penalty = cf.SumSquares(weights=l2) + cf.Norm1(weights=l1) if has_l1 else cf.SumSquares(weights=l2)
    bounds = [cf.Bounds(*limits)] if np.isfinite(limits[0]) else []
    spec = cf.Spec(LOSSES[loss][0], penalty, 1.0, intercept=intercept, constraints=bounds)
    fit = alone(spec, A.tocsc() if by_columns else A, b, w if is_weighted else None)
    assert fit.objective == pytest.approx(reference(loss, A, b, w, intercept, l1, l2, *limits), rel=1e-6)
    assert limits[0] <= fit.coef.min() and fit.coef.max() <= limits[1]


@pytest.mark.parametrize("loss", ["squares", "huber", "l2"])
@settings(max_examples=12, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), lower=st.sampled_from([-np.inf, 0]), options=st.tuples(*[st.booleans()] * 2))
def test_smooth_losses_need_no_ridge(loss, seed, lower, options):
    (intercept, has_l1), (A, b) = options, scattered(200, 40, 700, seed)
    w, l1 = np.random.default_rng(seed).uniform(0.5, 2, 200), np.full(40, 0.2 * has_l1)
    bounds = [cf.Bounds(lower=0)] if lower == 0 else []
    spec = cf.Spec(LOSSES[loss][0], cf.Norm1(), l1[0], intercept=intercept, constraints=bounds)
    expected = reference(loss, A, b, w, intercept, l1, 0 * l1, lower, np.inf)
    assert alone(spec, A.tocsc(), b, w).objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(300, 60), (40, 300)], ids=["repeated columns", "wide"])
def test_least_squares_gets_the_least_norm(shape, intercept):
    A, b = scattered(*shape, 1500)
    A = sp.hstack([A, 30 * A[:, :5]], format="csr")
    centred = A.toarray() - intercept * A.mean(axis=0)
    expected = np.linalg.pinv(centred, 1e-10) @ b
    assert_allclose(alone(cf.l2_regression(intercept=intercept), A, b).coef, expected, atol=1e-10)


def test_rows_that_a_column_of_their_own_fits_exactly():
    A, b = scattered(300, 40, 900)
    A = sp.hstack([A, sp.eye_array(300, 20)], format="csr")
    expected = np.linalg.lstsq(A.toarray(), b)[0]
    assert_allclose(alone(cf.l2_regression(), A, b).coef, expected, atol=1e-10)


def test_least_squares_on_columns_of_very_different_lengths():
    (A, b), lengths = scattered(3000, 400, 15_000), np.geomspace(1, 1e6, 400)
    fit = alone(cf.l2_regression(), A @ sp.diags_array(lengths), b)
    assert_allclose(fit.coef * lengths, np.linalg.lstsq(A.toarray(), b)[0], atol=1e-10)


def test_a_large_exact_fit():
    A, b = scattered(4000, 20_000, 200_000)
    fit = cf.solve(cf.l2_regression(), A, b)
    assert fit.solver == "Newton-CG"
    assert_allclose(fit.coef, lsqr(A, b, atol=0, btol=0, iter_lim=200)[0], atol=1e-11)


@pytest.mark.parametrize("units", [1e-30, 1e30])
def test_the_units_do_not_matter(units):
    A, b = scattered(300, 100, 1500)
    lengths, spec = np.geomspace(1e-6, 1e6, 100), cf.l2_regression(constraints=cf.Bounds(lower=0))
    fit = alone(spec, A @ sp.diags_array(lengths), units * b)
    expected = lsq_linear(A.toarray(), b, (0, np.inf), method="bvls", tol=1e-14).x
    assert_allclose(fit.coef * lengths / units, expected, atol=1e-10)


def test_a_large_ridge_agrees_with_lsqr_to_the_last_digits():
    A, b = scattered(5000, 5000, 50_000)
    fit = cf.solve(cf.ridge(1), A, b)
    assert fit.solver == "Newton-CG"
    assert_allclose(fit.coef, lsqr(A, b, damp=1, atol=0, btol=0, iter_lim=500)[0], atol=1e-11)


@pytest.mark.parametrize("tol", [1e-8, 1e-13])
def test_a_larger_one_meets_the_tolerance(tol):
    A, b = scattered(10_000, 20_000, 250_000)
    x = lsqr(A, b, damp=2, atol=0, btol=0, iter_lim=300)[0]
    least = np.sum((b - A @ x) ** 2) + 4 * x @ x
    assert cf.solve(cf.ridge(4), A, b, tol=tol).objective == pytest.approx(least, rel=tol)


def test_it_goes_on_from_its_answer():
    A, b = scattered(3000, 2000, 20_000)
    problem = Regression(cf.Spec(cf.Huber(1), cf.SumSquares(), 3, intercept=True), prepare(A, b))
    fit = solving.solution(problem.with_lam(2), near=solving.solution(problem)).fit()
    assert fit.steps == ("Newton-CG, from a neighbouring fit", "certificate: optimal")
    assert_allclose(fit.coef, solving.solve_problem(problem.with_lam(2)).coef, atol=1e-10)


def test_crossed_bounds_are_still_a_conflict():
    spec = cf.ridge(1, constraints=[cf.Bounds(lower=1, on=[0]), cf.Bounds(upper=0, on=[0])])
    with pytest.raises(cf.InfeasibleError):
        cf.solve(spec, *scattered(2000, 2000, 10_000))


def test_what_neither_method_can_do_is_refused_with_the_reason():
    with pytest.raises(cf.SolveError, match=r"fill in a dense block of about [\d,]+ rows.*GB.*SumSquares"):
        cf.solve(cf.l1_regression(), *scattered(20_000, 20_000, 200_000))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    units=st.tuples(*[st.sampled_from([1e-60, 1.0, 1e60])] * 2),
    options=st.tuples(*[st.booleans()] * 4),
)
def test_a_wide_ridge_is_solved_on_its_rows_in_any_units(seed, units, options):
    (intercept, is_weighted, is_positive, by_columns), rng = options, np.random.default_rng(seed)
    A, b = scattered(60, 150, 900, seed)
    A, b = abs(A) if is_positive else A, b + 50 * intercept
    w, l2 = rng.uniform(0.2, 5, 60) if is_weighted else np.ones(60), rng.uniform(0.5, 2, 150)
    spec = cf.Spec(3 * cf.SumSquares(), cf.SumSquares(weights=l2), units[0] ** 2, intercept=intercept)
    with patch.object(solver, "FEW_ENTRIES", 0), patch.object(solver, "Descent", side_effect=AssertionError):
        fit = alone(spec, units[0] * (A.tocsc() if by_columns else A), units[1] * b, w if is_weighted else None)
    rows = np.sqrt(3 * w)[:, None] * np.column_stack([A.toarray(), np.full(60, float(intercept))])
    stacked = np.vstack([rows, np.sqrt(l2)[:, None] * np.eye(150, 151)])
    target = np.append(np.sqrt(3 * w) * b, np.zeros(150))
    least = scipy.linalg.lstsq(stacked, target)[0]
    assert fit.objective / units[1] ** 2 == pytest.approx(np.sum((target - stacked @ least) ** 2), rel=1e-8)


def test_a_tight_tolerance_goes_on_from_the_rows_answer():
    A, b = scattered(60, 150, 900)
    with patch.object(solver, "FEW_ENTRIES", 0):
        fit = solving.search(Regression(cf.ridge(1), prepare(A, b)), [NewtonCG()], 1e-14, Clock()).fit()
    assert_allclose(fit.coef, A.T @ np.linalg.solve((A @ A.T).toarray() + np.eye(60), b), atol=1e-6)
    assert fit.certificate.gap <= 1e-14
