"""Tall Huber fits by the finite Newton method."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf


def tall(seed, noise=1.0):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((6000, 5))
    return A, A @ rng.standard_normal(5) + noise * rng.standard_t(2, 6000), rng.uniform(0.2, 3, 6000)


def reweighted(A, b, w, delta, ridge):
    """Iteratively reweighted least squares, which converges for Huber's loss."""
    x = np.zeros(A.shape[1])
    for _ in range(400):
        weights = w * delta / np.maximum(abs(b - A @ x), delta)
        x = np.linalg.solve((A.T * weights) @ A + np.diag(ridge), (weights * b) @ A)
    return x


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    delta=st.sampled_from([0.4, 1.0, 5.0]),
    lam=st.sampled_from([0.0, 300.0]),
    layout=st.sampled_from([np.ascontiguousarray, np.asfortranarray, sp.csr_array]),
    options=st.tuples(st.booleans(), st.booleans()),
)
def test_it_agrees_with_reweighted_least_squares(seed, delta, lam, layout, options):
    (intercept, is_weighted), (A, b, w) = options, tall(seed)
    b, w = b + 500 * intercept, w if is_weighted else np.ones(len(b))
    spec = cf.Spec(3 * cf.Huber(delta), cf.SumSquares(), lam, intercept=intercept)
    fit = cf.solve(spec, layout(A), b, weights=w if is_weighted else None)
    assert fit.steps == ("finite Newton", "certificate: optimal")
    columns = np.column_stack([A, np.ones(len(b))])[:, : 5 + intercept]
    expected = reweighted(columns, b, 3 * w, delta, np.append(np.full(5, lam), [0] * intercept))
    assert_allclose(np.append(fit.coef, [fit.intercept] * intercept), expected, atol=1e-10)


def test_a_loss_close_to_l1_is_left_to_the_next_method():
    A, b, _ = tall(0, noise=300)
    fit = cf.solve(cf.Spec(cf.Huber(1)), A, b)
    assert "too few residuals" in fit.steps[1]
    assert fit.objective == pytest.approx(cf.build(fit.spec, A, b).solve(solver="CLARABEL"), rel=1e-7)
