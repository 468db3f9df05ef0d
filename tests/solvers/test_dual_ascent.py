"""Dual coordinate ascent, against plain cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit import solving
from convexfit.data.inputs import prepare
from convexfit.regression import Regression
from convexfit.solvers.dual_ascent import ascent, solver

NAME = "dual coordinate ascent"
LOSSES = {
    "hinge": (cf.Hinge(), lambda b, eta: cp.pos(1 - cp.multiply(b, eta))),
    "l1": (cf.Norm1(), lambda b, eta: cp.abs(b - eta)),
    "quantile": (cf.Quantile(0.8), lambda b, eta: cp.maximum(0.8 * (b - eta), 0.2 * (eta - b))),
}


@pytest.fixture(scope="class")
def at_any_size(without_small_methods):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solver, "SHORTEST_SIDE", 1)
        patch.setattr(solver, "FEWEST_ENTRIES", 1)
        patch.setattr(solver, "is_scattered", lambda A: True)
        patch.setattr(ascent, "CALL_COST", 1)
        patch.setattr(ascent, "DENSE_PATIENCE_SHARE", 100)
        yield


def data(rng, loss, m=30, n=60):
    A = rng.normal(size=(m, n)) * (rng.random((m, n)) < 0.5) / n**0.5
    b = A @ rng.normal(size=n) + rng.normal(size=m)
    return A, np.where(b > np.quantile(b, 0.3), 1.0, -1.0) if loss == "hinge" else b + 10


def reference(loss, A, b, w, ridge, intercept):
    x, c = cp.Variable(A.shape[1]), cp.Variable() if intercept else 0
    problem = cp.Problem(cp.Minimize(w @ LOSSES[loss][1](b, A @ x + c) + ridge @ x**2))
    return problem.solve(solver="CLARABEL", tol_gap_rel=1e-11, tol_gap_abs=1e-11, tol_feas=1e-11), x.value


@pytest.mark.usefixtures("at_any_size")
@given(
    st.integers(0, 10**6),
    st.sampled_from(list(LOSSES)),
    st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array]),
    st.sampled_from([0.05, 1, 100]),
    st.booleans(),
)
def test_it_reaches_the_optimum(seed, loss, matrix, lam, intercept):
    rng = np.random.default_rng(seed)
    (A, b), w, ridge = data(rng, loss), rng.uniform(0.5, 2, 30), rng.uniform(0.5, 2, 60)
    A[3] = 0
    fit = cf.solve(
        cf.Spec(LOSSES[loss][0], cf.SumSquares(weights=ridge), lam, intercept=intercept), matrix(A), b, weights=w
    )
    least, x = reference(loss, A, b, w, lam * ridge, intercept)
    assert fit.solver == NAME and fit.objective == pytest.approx(least, rel=1e-8)
    gap = 1e-8 if sp.issparse(matrix(A)) else 1e-11  # which bounds the distance, by strong convexity
    assert lam * ridge @ (fit.coef - x) ** 2 <= gap * least


@pytest.mark.usefixtures("at_any_size")
def test_columns_far_from_zero_that_cannot_be_written():
    A, b = data(np.random.default_rng(0), "hinge")
    least, x = reference("hinge", A, b, np.ones(30), np.ones(60), True)
    far = A + 100
    far.flags.writeable = b.flags.writeable = False
    fit = cf.solve(cf.Spec(cf.Hinge(), cf.SumSquares(), intercept=True), far, b)
    assert fit.solver == NAME and fit.objective == pytest.approx(least, rel=1e-9)
    assert_allclose(fit.coef, x, atol=1e-7)
    assert cf.solve(cf.Spec(cf.Hinge(), cf.SumSquares(), 1e6), far, b).certificate.verdict == "optimal"


@pytest.mark.usefixtures("at_any_size")
def test_it_goes_on_from_a_neighbour():
    A, b = data(np.random.default_rng(1), "hinge")
    problem = Regression(cf.Spec(cf.Hinge(), cf.SumSquares(), intercept=True), prepare(A, b))
    fit = solving.solution(problem.with_lam(0.8), near=solving.solution(problem)).fit()
    assert fit.steps == (f"{NAME}, from a neighbouring fit", "certificate: optimal")
    assert fit.objective == pytest.approx(reference("hinge", A, b, np.ones(30), np.full(60, 0.8), True)[0], rel=1e-9)


@pytest.mark.parametrize(("shared", "expected"), [(0, NAME), (30, "interior point")])
def test_it_takes_large_data_unless_the_rows_are_nearly_parallel(shared, expected):
    rng = np.random.default_rng(2)
    A, b = data(rng, "hinge", 260, 1500)
    A += shared * np.outer(rng.normal(size=260), rng.normal(size=1500)) / 1500**0.5
    fit = cf.solve(cf.Spec(cf.Hinge(), cf.SumSquares()), A, b)
    assert fit.steps[0] == NAME and fit.solver == expected
    in_span = np.linalg.qr(A.T, mode="r").T
    assert fit.objective == pytest.approx(
        reference("hinge", in_span, b, np.ones(260), np.ones(260), False)[0], rel=1e-8
    )
