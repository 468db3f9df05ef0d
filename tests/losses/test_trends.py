"""Trends of counts and labels, and rates that are forced far apart, against plain cvxpy. All data is simulated."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import xlogy

import convexfit as cf

METHOD = "entropic interior point"
LOSSES = ["Poisson", "Logistic"]


def wave(loss, n, seed=0):
    """With long runs of zeros, or of one class."""
    rng, eta = np.random.default_rng(seed), 3 * np.sin(12.5 * np.arange(n) / n)
    return rng.poisson(np.exp(eta - 1)) if loss == "Poisson" else 1 * (eta + rng.logistic(size=n) > 0)


def trend(loss, order, lam, **options):
    return cf.Spec(getattr(cf, loss)(), cf.Norm1(operator=cf.Difference(order)), lam, **options)


def plain_loss(loss, eta, b, w):
    if loss == "Poisson":
        return w @ (cp.exp(eta) - cp.multiply(b, eta) + xlogy(b, b) - b)
    return w @ cp.logistic(cp.multiply(1 - 2 * b, eta))


def check(loss, order, lam, b, w, bounds=None):
    limits = [cf.Bounds(*bounds)] if bounds else []
    fit, x, seen = cf.solve(trend(loss, order, lam, constraints=limits), None, b, weights=w), cp.Variable(len(b)), w > 0
    objective = plain_loss(loss, x[seen], b[seen], w[seen]) + lam * cp.norm1(cp.diff(x, order))
    plain = cp.Problem(cp.Minimize(objective), [x >= bounds[0], x <= bounds[1]] if bounds else [])
    right = plain.solve("CLARABEL", max_step_fraction=0.8)  # its usual steps stall on rates this small
    x.value = fit.coef
    assert fit.solver == METHOD
    assert fit.objective == pytest.approx(objective.value, rel=1e-9)
    assert fit.objective == pytest.approx(right, rel=1e-3)
    assert fit.objective <= right * (1 + 1e-7)  # Clarabel stops short by up to 2e-4
    return fit


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("order", "lam"), [(2, 1e-3), (2, 1), (3, 1e-3)])
def test_long_trends_match_cvxpy(loss, order, lam):
    check(loss, order, lam, wave(loss, 1000), np.ones(1000))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from(LOSSES), st.integers(1, 3), st.integers(-3, 1), st.integers(0, 20), st.integers(0, 99))
def test_trends_with_unobserved_points_match_cvxpy(loss, order, decade, margin, seed):
    w = np.random.default_rng(seed).integers(0, 4, 150).astype(float)
    w[:margin] = w[150 - margin :] = 0
    check(loss, order, 10.0**decade, wave(loss, 150, seed), w)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", ["blurred", "covariates", "intercept"])
def test_trends_seen_through_other_data_match_cvxpy(loss, kind):
    b, A = wave(loss, 300), sp.eye_array(300)
    if kind == "blurred":
        A = sp.diags_array([0.25, 0.5, 0.25], offsets=[-1, 0, 1], shape=(300, 300))
    if kind == "covariates":
        A = sp.hstack([A, np.random.default_rng(1).normal(size=(300, 2))])
    D, x = np.diff(np.eye(300, A.shape[1]), 2, axis=0), cp.Variable(A.shape[1])
    fit = cf.solve(
        cf.Spec(getattr(cf, loss)(), cf.Norm1(operator=D), 0.03, intercept=kind == "intercept"), A.tocsr(), b
    )
    plain = cp.Problem(cp.Minimize(plain_loss(loss, A @ x, b, np.ones(300)) + 0.03 * cp.norm1(D @ x)))
    assert fit.solver == METHOD
    assert fit.objective == pytest.approx(plain.solve("CLARABEL", max_step_fraction=0.8), rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_knots_and_bounds_are_exact(loss):
    x = check(loss, 2, 1, wave(loss, 300), np.ones(300), (-2, 1)).coef
    bends = abs(np.diff(x, 2))
    assert (x.min(), x.max()) == (-2, 1)
    assert ((bends < 1e-14) | (bends > 1e-6)).all() and (bends < 1e-14).mean() > 0.8


@pytest.mark.parametrize(
    ("loss", "order", "b"),
    [
        ("Logistic", 2, np.arange(1000) > 400),
        ("Logistic", 3, abs(np.arange(1000) - 400) < 99),
        ("Poisson", 2, 1 * (np.arange(4000) == 3999)),
        ("Poisson", 3, 1 * (np.arange(1000) == 100)),
    ],
)
def test_a_polynomial_that_separates_is_found(loss, order, b):
    with pytest.raises(cf.NoOptimumError):
        cf.solve(trend(loss, order, 1), None, b)


@pytest.mark.parametrize(("scale", "is_simplex"), [(100, False), (1e3, True)])
def test_constraints_may_force_rates_far_apart(scale, is_simplex):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(100, 2))
    b, x = rng.poisson(np.exp(0.5 * A[:, 0])), cp.Variable(2)
    limits = [cf.Bounds(lower=0), cf.SumTo(1)] if is_simplex else [cf.Bounds(lower=1)]
    fit = cf.solve(cf.Spec(cf.Poisson(), constraints=limits, intercept=True), scale * A, b)
    eta, total = scale * A @ x, b.sum()
    at_best_intercept = total * cp.log_sum_exp(eta) - b @ eta + xlogy(b, b / total).sum()
    right = cp.Problem(cp.Minimize(at_best_intercept), [x >= 0, cp.sum(x) == 1] if is_simplex else [x >= 1])
    assert fit.objective == pytest.approx(right.solve("CLARABEL"), rel=1e-6)
    assert fit.coef == pytest.approx(x.value, abs=1e-5)
