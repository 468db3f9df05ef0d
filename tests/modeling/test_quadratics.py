"""Quadratics that cvxpy rejects or hides, and models that are not convex."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf
from tests.samples import noisy

A, b = noisy(12, 3)
COEF, [LEAST], *_ = np.linalg.lstsq(A, b)
EYE = np.eye(12)
SKEW = np.triu(np.ones((12, 12)), 1) - np.tril(np.ones((12, 12)), -1)

SQUARES = {
    "r @ r": lambda r: r().T @ r(),
    "one object": lambda r: (e := r()).T @ e,
    "factor first": lambda r: 0.5 * r().T @ r() * 2,
    "negated": lambda r: -(-r().T @ r()),
    "norm": lambda r: cp.norm(r()) ** 2,
    "scaled norm": lambda r: cp.square(2 * cp.norm(r())) / 4,
    "matrix": lambda r: r().T @ EYE @ r(),
    "matrix on the right": lambda r: r().T @ (sp.eye_array(12) @ r()),
    "lopsided matrix": lambda r: r().T @ (EYE + SKEW) @ r(),
    "entrywise": lambda r: cp.sum(cp.multiply(r(), r())),
    "weights": lambda r: r().T @ cp.multiply(np.ones(r().shape), r()),
}


@pytest.mark.parametrize("name", SQUARES)
@pytest.mark.parametrize("column", [False, True])
def test_least_squares_however_written(name, column):
    x = cp.Variable((3, 1) if column else 3)
    found = cf.optimize([], SQUARES[name](lambda: (b[:, None] if column else b) - A @ x), solver="OSQP")
    assert (found.problem, found.kind, found.spec) == (0, "QP", cf.l2_regression())
    assert found.objective == pytest.approx(LEAST)
    assert_allclose(x.value.ravel(), COEF)


def test_other_spellings():
    x, X = cp.Variable(3), cp.Variable((3, 2))
    r, R = b - A @ x, np.c_[b, b] - A @ X
    for total in r @ r, cp.sum(r**2), 12 * cp.mean(cp.square(r)), 4 * cp.sum_squares(r) / 4:
        assert cf.optimize([], cp.sqrt(total)).objective == pytest.approx(np.sqrt(LEAST))
    assert cf.optimize([], cp.sqrt(r @ r + 1 - cp.abs(x[0]))).problem == 14
    assert cf.optimize([], cp.sum(cp.diag(R.T @ R))).objective == pytest.approx(2 * LEAST)
    assert cf.optimize([], cp.trace(R.T @ R)).objective == pytest.approx(2 * LEAST)
    assert cf.optimize([], x @ A.T @ A @ x - 2 * b @ A @ x + b @ b).objective == pytest.approx(LEAST)
    assert cf.optimize([], cp.Maximize(x[0] * (1 - x[0]))).objective == pytest.approx(0.25)


def test_a_form_with_a_lopsided_matrix():
    x, W = cf.sdpvar(2, 1), np.array([[2.0, 3], [-1, 2]])
    for matrix in (W, sp.csr_array(W), cp.Parameter((2, 2), value=W)):
        assert cf.optimize([], x.T @ matrix @ x - 6 * cp.sum(x)).objective == pytest.approx(-6)
        assert_allclose(cf.value(x.T @ matrix), [1, 5])
    assert cp.Problem(cp.Minimize(cp.sum(x @ W)), [x >= 1]).solve() == pytest.approx(6)


def test_a_rewritten_constraint_gets_its_dual():
    x = cp.Variable(2)
    for ball, optimum in [(x @ x <= 1, -1), (x[0] * x[1] + x @ x <= 1, -2 / np.sqrt(3))]:
        problem = cp.Problem(cp.Minimize(x[0]), [ball])
        assert cf.optimize(problem).problem == 0
        assert (problem.status, problem.value) == ("optimal", pytest.approx(optimum))
        assert cf.dual(ball) == pytest.approx(-optimum / 2, rel=1e-3)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(0, 3))
def test_a_product_is_accepted_exactly_when_it_is_convex(seed, shift):
    rng = np.random.default_rng(seed)
    (L, M), (p, q), x = rng.normal(size=(2, 3, 3)), rng.normal(size=(2, 3)), cp.Variable(3)
    M = M + shift * L
    hessian = L.T @ M + M.T @ L
    found = cf.optimize([], (L @ x + p) @ (M @ x + q))
    if np.linalg.eigvalsh(hessian)[0] < 0:
        assert found.problem == 14
    else:
        assert_allclose(x.value, np.linalg.solve(hessian, -L.T @ q - M.T @ p), rtol=1e-4, atol=1e-5)


x, y = cp.Variable(2, name="x"), cp.Variable(2, name="y")


@pytest.mark.parametrize(
    ("constraints", "objective", "words"),
    [
        ([], x @ y + cp.norm1(x), "x @ y in the objective"),
        ([], (x - 1) @ (y - 1), "neither convex nor concave"),
        ([], cp.sum_squares(x) - cp.norm1(y), "-(norm1(y)) in the objective must be convex"),
        ([], cp.Maximize(x @ x), "must be concave"),
        ([], x @ np.diag([1, -1e-6]) @ x, "in the objective"),
        ([], x @ np.array([[1e-12, 2e-12], [2e-12, 1e-12]]) @ x, "in the objective"),
        ([], cp.sqrt(cp.norm1(A[:, :2] @ x - b)), "[12×2] @ x"),
        ([cp.norm1(x) >= 1], x[0], "norm1(x) needs a convex side below"),
        ([x @ x == 1], x[0], "needs affine sides"),
    ],
)
def test_not_convex(constraints, objective, words):
    x.value = np.ones(2)
    found = cf.optimize(constraints, objective)
    assert found.problem == 14
    assert words in found.info
    assert found.culprit.variables()
    assert x.value is None


def test_convexity_follows_a_parameters_value():
    lam = cp.Parameter(value=2.0)
    for loss in (cp.sum_squares(x - 3), cp.sum(cp.exp(x - 3))):
        lam.value = 2.0
        assert cf.optimize([], loss + lam * cp.norm1(x)).problem == 0
        lam.value = -2.0
        assert cf.optimize([], loss + lam * cp.norm1(x)).problem == 14


def doubled(matrix):
    """As an expression. cvxpy 1.8 does not know that a multiple of a symmetric matrix is one."""
    product = 2 * cp.Constant(matrix)
    return product if product.is_symmetric() else cp.Constant(matrix) + cp.Constant(matrix)


BARELY_INDEFINITE = [
    np.diag([1, -1e-11]),
    np.diag([1, -1e-20]),
    np.array([[1, 2e-6], [2e-6, 1e-12]]),
    np.array([[1, 1e-6], [1e-6, 0]]),
]


@pytest.mark.parametrize("matrix", BARELY_INDEFINITE)
@pytest.mark.parametrize("kind", [np.array, sp.csr_array, doubled])
def test_definiteness_has_no_units(matrix, kind):
    z = cp.Variable(2)
    box = [z >= -1e6, z <= 1e6]
    assert cf.optimize(box, cp.quad_form(z, kind(matrix))).problem == 14
    assert cf.optimize(box, z @ kind(matrix) @ z).problem == 14
    assert cf.optimize(box, cp.Maximize(cp.quad_form(z, kind(-matrix)))).problem == 14
    assert cf.optimize([*box, cp.quad_form(z, kind(matrix)) <= 1], cp.sum(z)).problem == 14


def test_a_parameter_that_is_barely_indefinite():
    z, P = cp.Variable(2), cp.Parameter((2, 2), symmetric=True, value=BARELY_INDEFINITE[0])
    assert cf.optimize([z >= -1e6, z <= 1e6], cp.quad_form(z, P)).problem == 14


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_singular_covariances_are_convex(seed, kind):
    rng = np.random.default_rng(seed)
    returns = rng.normal(size=(5, 12)) * np.logspace(-3, 0, 12)
    returns[:, 0] = 0.1
    means, w = returns.mean(axis=0), cp.Variable(12)
    for covariance in (np.cov(returns.T), returns.T @ returns / 5 - np.outer(means, means)):
        result = cf.optimize([w >= 1, w <= 1], cp.quad_form(w, kind(covariance)))
        assert result.objective == pytest.approx(covariance.sum(), rel=1e-5)
