import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.sparse.linalg import lsqr
from statsmodels.datasets import longley

import convexfit as cf
from convexfit.conic.backends import installed
from tests.exact import rational, solve_exactly
from tests.samples import TINY, TINY_RIDGE, noisy

METHODS = ["auto", "primal", "dual", "stacked", "svd"]


def exact_fit(A, b, penalty=None):
    """The intercept comes last and is not penalised."""
    Z = rational(np.column_stack([A, np.ones(len(b))]))
    G = Z.T @ Z
    if penalty is not None:
        G[:-1, :-1] += rational(penalty)
    return solve_exactly(G, Z.T @ rational(b)).astype(float)


@pytest.mark.parametrize("method", METHODS)
def test_the_reference_case(method):
    fit = cf.closed_form(cf.ridge(0.1), *TINY, method=method)
    assert_allclose(fit.coef, TINY_RIDGE, rtol=1e-14)
    assert fit.certificate.verdict == "optimal" and fit.cross_check is None


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(20, 4), (5, 9)])
@pytest.mark.parametrize("operator", [None, cf.Difference(1)], ids=["ridge", "tikhonov"])
def test_an_intercept_is_not_penalised(method, shape, operator):
    A, b = noisy(*shape)
    L = np.eye(shape[1]) if operator is None else np.diff(np.eye(shape[1]), axis=0)
    fit = cf.closed_form(cf.tikhonov(2, operator, intercept=True), A + 3, b + 50, method=method)
    assert_allclose([*fit.coef, fit.intercept], exact_fit(A + 3, b + 50, 2 * L.T @ L), rtol=1e-9)


@pytest.mark.parametrize("solver", installed())
def test_a_back_end_is_cross_checked(solver):
    fit = cf.solve(cf.ridge(0.1), *TINY, solver=solver)
    assert_allclose(fit.coef, TINY_RIDGE, rtol=1e-13)
    assert fit.solver == solver and 0 <= fit.cross_check < 1e-3
    assert cf.solve(cf.lasso(0.1), *TINY, solver=solver).cross_check is None


def test_longley_matches_nists_certified_values():
    data = longley.load_pandas()
    fit = cf.solve(cf.l2_regression(intercept=True), data.exog, data.endog)
    certified = [-3482258.63459582, 15.0618722713733, -0.0358191792925910, -2.02022980381683, -1.03322686717359]
    assert_allclose([fit.intercept, *fit.coef], [*certified, -0.0511041056535807, 1829.15146461355], rtol=1e-13)


@pytest.mark.parametrize("rows, degree", [(21, 5), (60, 9), (4000, 7)])
def test_ill_conditioned_polynomials_reach_the_exact_solution(rows, degree):
    t = np.linspace(3, 9, rows)
    A, b = t[:, None] ** np.arange(1, degree + 1), np.sin(t) + np.random.default_rng(0).normal(size=rows)
    fit = cf.solve(cf.l2_regression(intercept=True), A, b)
    assert_allclose([*fit.coef, fit.intercept], exact_fit(A, b), rtol=1e-11)


@pytest.mark.parametrize("solver", ["auto", "SCS"])
@pytest.mark.parametrize(
    "shape, kind", [((30, 4), np.asarray), ((3000, 4), np.asarray), ((3000, 4), sp.csr_array), ((6, 20), np.asarray)]
)
def test_rank_deficiency_gives_the_least_norm(shape, kind, solver):
    A, b = noisy(*shape)
    A = np.column_stack([A, 3 * A[:, 0], np.zeros(len(b)), np.full(len(b), 2.0)])
    fit = cf.solve(cf.l2_regression(intercept=True), kind(A), b, solver=solver)
    assert_allclose(fit.coef, np.linalg.pinv(A - A.mean(axis=0), rcond=1e-10) @ (b - b.mean()), atol=1e-11)
    assert fit.rank == min(shape[0], shape[1] + 1) and "rank" in repr(fit)


def test_duplicates_share_equally_whatever_the_other_columns_units():
    A, b = noisy(30, 2)
    coef = cf.solve(cf.l2_regression(), A[:, [0, 0, 1]] * [1e6, 1e6, 1e-6], b).coef
    assert coef[0] == pytest.approx(coef[1], rel=1e-12)


@pytest.mark.parametrize("intercept", [False, True])
def test_wide_least_squares(intercept):
    A, b = noisy(60, 2000)
    expected = np.linalg.pinv(A - intercept * A.mean(axis=0), rcond=1e-10) @ (b - intercept * b.mean())
    assert_allclose(cf.solve(cf.l2_regression(intercept=intercept), A, b).coef, expected, atol=1e-12)


def test_a_stiff_smoother_on_many_points():
    t = np.arange(50_000.0)
    line = 2 + t / 4096
    fit = cf.closed_form(cf.tikhonov(1e11, cf.Difference(2)), sp.eye_array(len(t)), line + (-1) ** t)
    assert_allclose(fit.coef, line, atol=2e-3)


def test_refusals():
    A, b = noisy(30, 3)
    with pytest.raises(cf.SpecError, match="Use solve"):
        cf.closed_form(cf.lasso(), A, b)
    with pytest.raises(cf.SpecError, match="Did you mean 'primal'"):
        cf.closed_form(cf.ridge(), A, b, method="primel")
    with pytest.raises(cf.SolveError, match='method="auto"'):
        cf.closed_form(cf.l2_regression(), A * [1, 0, 1], b, method="primal")
    with pytest.raises(cf.SolveError, match="GB"):
        cf.closed_form(cf.ridge(), np.ones(2_000_000), np.ones(2_000_000), method="dual")


@pytest.mark.parametrize("levels", [300, 5000])
def test_sparse_dependent_columns_give_the_least_norm(levels):
    rng, m = np.random.default_rng(0), 6 * levels
    places = np.column_stack([rng.integers(0, levels - 5, m), rng.integers(levels - 5, levels, m)]).ravel()
    A = sp.csr_array((np.ones(2 * m), (np.repeat(np.arange(m), 2), places)), (m, levels))
    b = A @ rng.normal(size=levels) + 5 + rng.normal(size=m)
    assert_allclose(cf.solve(cf.l2_regression(), A, b).coef, lsqr(A, b, atol=1e-14, btol=1e-14)[0], atol=1e-6)
