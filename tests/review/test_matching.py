"""The conventions behind wrong answers. The answers come from textbook formulas, cvxpy and other libraries."""

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler

import convexfit as cf
from tests.samples import TINY, correlated, noisy

M = 60
A, b = correlated(M, 6)
A, b = A * [1, 2, 0.5, 3, 1, 1] + 1, b + 4


def ridge(lam, A=A, b=b):
    return np.linalg.solve(A.T @ A + lam * np.eye(A.shape[1]), A.T @ b)


def minimiser(objective, n=6):
    x = cp.Variable(n)
    cp.Problem(cp.Minimize(objective(x))).solve(solver="CLARABEL")
    return x.value


def explains(review, lam, *words):
    assert review.verdict != "optimal"
    assert review.matches, review
    assert all(match.lam == pytest.approx(lam) for match in review.matches), review
    assert any(all(word in match.description for word in words) for match in review.matches), review


@pytest.mark.parametrize("decimals", [None, 3])
@pytest.mark.parametrize(
    "lam, words",
    [
        (6, "‖r‖²/2 + α‖x‖²"),
        (1.5, "‖r‖² + α‖x‖²/2"),
        (3 * M, "statsmodels"),
        (3 * M / 2, "‖r‖²/m + α‖x‖²/2"),
        (6 * M, "‖r‖²/(2m) + α‖x‖²"),
        (3 * M / np.sqrt(np.mean(b**2)), "glmnet"),
        (9, "stacked"),
        (18, "‖r‖²/2 + α²‖x‖²"),
        (np.sqrt(3), "√α"),
        (0, "no penalty"),
    ],
)
def test_ridge_scalings(lam, words, decimals):
    coef = ridge(lam).round(decimals or 15)
    explains(cf.verify(cf.ridge(3), A, b, coef, decimals=decimals), lam, words)


def test_conventions_that_coincide_are_all_reported():
    found = " ".join(map(str, cf.verify(cf.ridge(2), A, b, ridge(4)).matches))
    assert "stacked" in found
    assert "‖r‖²/2 + α‖x‖²" in found


def test_factors_in_the_spec_are_taken_into_account():
    spec = cf.Spec(0.5 * cf.SumSquares(), 0.5 * cf.SumSquares(), 3)
    explains(cf.verify(spec, A, b, ridge(6)), 6, "‖r‖²/2 + α‖x‖² at α = 3")


@pytest.mark.parametrize("shape", [(60, 6), (40, 300)])
def test_scikit_learns_lasso_at_its_default_accuracy(shape):
    A, b = correlated(*shape, seed=1, rho=0.9)
    model = linear_model.Lasso(0.3, max_iter=100_000).fit(A, b + 30)
    lam = 0.6 * shape[0]
    explains(cf.verify(cf.lasso(0.3, intercept=True), A, b + 30, model.coef_, intercept=model.intercept_), lam, "Lasso")
    explains(cf.verify(cf.lasso(0.3), A, b + 30, model.coef_), lam, "Lasso", "intercept added")


def test_scikit_learns_elastic_net_also_changes_the_mix():
    model = linear_model.ElasticNet(0.2, l1_ratio=0.25, fit_intercept=False).fit(A, b)
    review = cf.verify(cf.elastic_net(0.2, 0.25), A, b, model.coef_)
    explains(review, M * 0.2 * 1.25, "ElasticNet")
    assert cf.verify(review.matches[0].spec, A, b, model.coef_, tol=1e-5)


def test_scikit_learns_quantile_regression():
    model = linear_model.QuantileRegressor(quantile=0.7, alpha=0.1).fit(A, b)
    spec = cf.Spec(cf.Quantile(0.7), cf.Norm1(), 0.1, intercept=True)
    explains(cf.verify(spec, A, b, model.coef_, intercept=model.intercept_), 0.1 * M, "QuantileRegressor")


def test_statsmodels_penalises_the_intercept():
    intercept, *coef = sm.OLS(b, sm.add_constant(A)).fit_regularized(alpha=0.2, L1_wt=0).params
    review = cf.verify(cf.ridge(0.2, intercept=True), A, b, coef, intercept=intercept)
    explains(review, 0.2 * M, "statsmodels (fit_regularized)", "intercept penalised")


def test_an_intercept_added_dropped_or_left_out():
    model = linear_model.Ridge(3).fit(A, b)
    added = cf.verify(cf.ridge(3), A, b, model.coef_, intercept=model.intercept_)
    assert added.verdict == "infeasible"
    explains(added, 3, "an intercept added")
    explains(cf.verify(cf.ridge(3), A, b, model.coef_.round(2), decimals=2), 3, "added but not given")
    explains(cf.verify(cf.ridge(3, intercept=True), A, b, model.coef_), 3, "intercept=")
    explains(cf.verify(cf.ridge(3, intercept=True), A, b, ridge(3)), 3, "dropped")
    coef = minimiser(lambda x: cp.norm1(A @ x[:6] + x[6] - b), 7)[:6]
    explains(cf.verify(cf.l1_regression(), A, b, coef), 1, "added but not given")


def test_standardised_columns():
    spec, scaler = cf.ridge(3, intercept=True), StandardScaler().fit(A)
    model = linear_model.Ridge(3).fit(scaler.transform(A), b)
    explains(cf.verify(spec, A, b, model.coef_, intercept=model.intercept_), 3, "standardised units")
    coef = model.coef_ / scaler.scale_
    explains(cf.verify(spec, A, b, coef, intercept=model.intercept_ - scaler.mean_ @ coef), 3, "standardised columns")
    explains(cf.verify(cf.ridge(3), A, b, ridge(3, A / A.std(axis=0, ddof=1))), 3 * M / (M - 1), "m − 1")
    explains(cf.verify(cf.ridge(3, standardize=True), A, b, ridge(3)), 3, "not standardised")


@pytest.mark.parametrize("shape", [(60, 6), (200, 120)])
def test_unsquared_norms(shape):
    (A, b), n = noisy(*shape), shape[1]
    both = minimiser(lambda x: cp.norm(A @ x - b) + 3 * cp.norm(x), n)
    explains(cf.verify(cf.ridge(3), A, b, both), 3, "not squared", "‖r‖₂ + 3 ‖x‖₂")
    loss = minimiser(lambda x: cp.norm(A @ x - b) + cp.norm1(x), n)
    explains(cf.verify(cf.lasso(1), A, b, loss.round(3), decimals=3), 1, "not squared")


def test_the_other_quantile_and_forgotten_constraints():
    model = linear_model.QuantileRegressor(quantile=0.2, alpha=0, fit_intercept=False).fit(A, b)
    explains(cf.verify(cf.quantile_regression(0.8), A, b, model.coef_), 1, "1 − τ")
    explains(cf.verify(cf.ridge(3, constraints=cf.SumTo(1)), A, b, ridge(3)), 3, "no constraints")


def test_another_loss():
    explains(cf.verify(cf.l1_regression(), A, b, ridge(0)), 1, "least squares")
    explains(cf.verify(cf.l2_regression(), A, b, minimiser(lambda x: cp.norm1(A @ x - b))), 1, "the L1 loss")


def test_m_is_the_total_weight():
    weights = 1.0 + np.arange(M) % 3
    model = linear_model.Lasso(0.1, fit_intercept=False).fit(A, b, sample_weight=weights)
    explains(cf.verify(cf.lasso(0.1), A, b, model.coef_, weights=weights), 0.2 * weights.sum(), "Lasso")


@pytest.mark.parametrize("spec", [cf.ridge(0.1), cf.lasso(2, intercept=True), cf.l1_regression()], ids=str)
def test_nonsense_matches_nothing(spec):
    rng = np.random.default_rng(0)
    for data in TINY, (A, b):
        fit = cf.solve(spec, *data)
        for size in 1e-2, 0.1, 1, 10:
            coef = fit.coef + size * rng.normal(size=len(fit.coef))
            assert not cf.verify(spec, *data, coef, intercept=fit.intercept).matches


@pytest.mark.parametrize("lam", [7.7, 11.5])
def test_an_exact_answer_at_another_lam_is_not_taken_for_an_early_stop(lam):
    coef = linear_model.Lasso(lam / (2 * M), fit_intercept=False, tol=1e-13, max_iter=10_000).fit(A, b).coef_
    review = cf.verify(cf.lasso(0.1), A, b, coef)
    assert not review.matches
    assert f"λ ≈ {lam}" in review.summary


@pytest.mark.parametrize("spec", [cf.ridge(1e12), cf.lasso(50, standardize=True)], ids=str)
def test_tiny_nonsense_is_not_taken_for_an_optimum_of_zero(spec):
    coef = 1e-6 * np.random.default_rng(0).normal(size=6)
    assert not cf.verify(spec, A * 1e6, b, coef).matches
