"""What cvxpy would round away as it compiles is kept."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import convexfit as cf

CORRELATIONS = np.array([[1, 0.3, 0.1], [0.3, 1, -0.2], [0.1, -0.2, 1]])


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
@pytest.mark.parametrize("deviations", [(1, 2, 3), (5e4, 12, 0.1), (1e8, 1, 1e-6)])
def test_an_ellipsoid_in_mixed_units_reaches_two_deviations(deviations, kind):
    x, precision = cp.Variable(3), np.linalg.inv(CORRELATIONS) / np.outer(deviations, deviations)
    inside = cp.quad_form(x, cp.psd_wrap(kind((precision + precision.T) / 2))) <= 4
    for place in range(3):
        assert cf.optimize([inside], cp.Maximize(x[place])).objective == pytest.approx(2 * deviations[place], rel=1e-6)


def test_a_singular_form_leaves_its_null_space_free():
    x, root = cp.Variable(3), np.array([[1.0, 2, 3], [0.1, 0.7, 0.3]])
    assert cf.optimize([cp.quad_form(x, root.T @ root) <= 1], x[0]).problem == 2


@pytest.mark.parametrize("seed", range(5))
def test_an_arbitrage_is_unbounded_though_rounding_makes_the_covariance_regular(seed):
    returns = 0.01 * np.random.default_rng(seed).normal(size=(250, 4))
    returns = np.column_stack([returns, returns.mean(axis=1) - 1e-4])  # a fund of the others, less a fee
    w = cp.Variable(5)
    risk = cp.quad_form(w, cp.psd_wrap(np.cov(returns.T)))
    assert cf.optimize([cp.sum(w) == 1], risk - returns.mean(axis=0) @ w).problem == 2


def test_a_small_complex_constant_keeps_its_real_part():
    x, gain = cp.Variable(complex=True), 9e-6 + 2e-5j
    assert cf.optimize([gain * x == 1], cp.abs(x))
    assert x.value == pytest.approx(1 / gain)


def test_exponents_are_not_rounded_to_fractions():
    x, shares = cp.Variable(3), np.array([0.123456, 0.3, 0.576544])
    found = cf.optimize([cp.sum(x) == 1], cp.Maximize(cp.geo_mean(x, shares)))
    assert found.objective == pytest.approx(np.prod(shares**shares), rel=1e-6)
    assert cf.optimize([cp.power(x[0], -4.8704) <= 1000], x[0]).objective == pytest.approx(
        1000 ** (-1 / 4.8704), rel=1e-6
    )
    assert cf.optimize([x >= 1], cp.pnorm(x, 2.3456)).objective == pytest.approx(3 ** (1 / 2.3456), rel=1e-6)
