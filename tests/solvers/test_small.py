"""The methods for small dense fits, against exact arithmetic and plain cvxpy."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import convexfit as cf
from convexfit.data.inputs import prepare
from convexfit.linalg.matrices import EPS
from convexfit.linalg.precise import Split
from convexfit.linalg.stencil import Stencil
from convexfit.regression import Regression
from convexfit.solvers import strategies
from convexfit.solving import solution
from tests import exact
from tests.exact import rational

AT_ONCE = "small dense", "certificate: optimal"
SQUARES, STEPS, SIMPLEX = cf.SumSquares(), cf.Difference(1), [cf.Bounds(lower=0), cf.SumTo(1)]
KINDS = {
    "least squares": {"loss": SQUARES},
    "ridge": {"loss": 3 * SQUARES, "penalty": SQUARES, "lam": 2, "standardize": True},
    "smooth": {"loss": SQUARES, "penalty": cf.SumSquares(operator=STEPS), "lam": 5},
    "elastic net": {"loss": SQUARES, "penalty": cf.Norm1() + SQUARES, "lam": 8},
    "steps": {"loss": SQUARES, "penalty": cf.Norm1(operator=STEPS), "lam": 8},
    "l1": {"loss": cf.Norm1()},
    "quantile": {"loss": cf.Quantile(0.83)},
    "linf": {"loss": 2 * cf.NormInf()},
    "huber": {"loss": cf.Huber(0.7)},
    "huber lasso": {"loss": cf.Huber(2), "penalty": cf.Norm1(), "lam": 4},
    "box": {"loss": SQUARES, "penalty": SQUARES, "constraints": cf.Bounds(-0.1, 0.3)},
    "simplex": {"loss": SQUARES, "constraints": SIMPLEX},
    "monotone": {"loss": SQUARES, "constraints": cf.Linear(STEPS, lower=0)},
    "huber simplex": {"loss": cf.Huber(2), "constraints": SIMPLEX},
}


def simulated(seed, m, n):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, n))
    return A, A[:, :3].mean(axis=1) + 0.5 * rng.standard_t(4, size=m), rng.uniform(0.2, 3, m)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("m", "n", "is_plain"), [(9, 2, True), (70, 8, False), (400, 25, False)])
def test_each_kind_agrees_with_cvxpy_and_the_general_solvers(kind, m, n, is_plain, monkeypatch):
    A, b, w = simulated(m, m, n)
    spec, w = cf.Spec(**KINDS[kind], intercept=not is_plain), None if is_plain else w
    fit = cf.solve(spec, A, b, weights=w)
    assert fit.steps == AT_ONCE
    assert fit.objective == pytest.approx(cf.build(spec, A, b, weights=w).solve(solver="CLARABEL"), rel=1e-6)
    assert_array_equal(cf.solve(spec, A, b, weights=w).coef, fit.coef)

    monkeypatch.setattr(strategies, "small_first", lambda problem: ())
    general = cf.solve(spec, A, b, weights=w)
    assert_allclose(fit.coef, general.coef, rtol=1e-9)  # so the zeros are the same
    assert (fit.active, fit.rank) == (general.active, general.rank)
    for own, other in zip(_all(fit.multipliers), _all(general.multipliers), strict=True):
        assert_allclose(own, other, atol=1e-8)


def _all(multipliers):
    return multipliers.loss, *multipliers.penalties, *multipliers.constraints


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from(exact.MODELS), st.integers(1, 3))
def test_coefficients_are_right_to_the_last_digit(seed, model, n):
    A, b, _ = simulated(seed, 7, n)
    A = (A + 3 * A[:, :1]) * 1e3 ** np.arange(n)
    fit = cf.solve(exact.spec_of(model, 0.5), A, b)
    assert fit.steps == AT_ONCE
    # Each column's part of the prediction is right to the last digit of the largest part.
    best, lengths = exact.optimum(model, 0.5, A, b)[1].astype(float), np.linalg.norm(A, axis=0)
    assert abs((fit.coef - best) * lengths).max() <= 4 * EPS * abs(best * lengths).max()
    assert_array_equal(fit.coef == 0, best == 0)


def test_a_fit_on_the_simplex_solves_its_face_exactly():
    A, b, _ = simulated(1, 60, 10)
    x = cf.solve(cf.l2_regression(constraints=SIMPLEX), A, b).coef
    free, ones = rational(A[:, x > 0]), rational(np.ones((1, np.count_nonzero(x))))
    system = np.block([[free.T @ free, ones.T], [ones, rational(np.zeros((1, 1)))]])
    *expected, price = exact.solve_exactly(system, np.append(free.T @ rational(b), Fraction(1)))
    assert 0 < len(expected) < 10 and not np.signbit(x).any()
    assert (rational(A[:, x == 0]).T @ (rational(b) - free @ expected) < price).all()
    assert_allclose(x[x > 0], np.array(expected, float), rtol=0, atol=EPS)


@pytest.mark.parametrize("kind", ["huber", "quantile", "linf", "simplex"])
def test_a_fit_goes_on_from_a_neighbour(kind):
    A, b, noise = simulated(6, 80, 6)
    problem = Regression(cf.Spec(**KINDS[kind]), prepare(A, b))
    fit = solution(problem.with_target(b + 0.05 * noise), near=solution(problem)).fit()
    assert fit.steps == ("small dense, from a neighbouring fit", "certificate: optimal")
    assert_allclose(fit.coef, cf.solve(problem.spec, A, b + 0.05 * noise, solver="CLARABEL").coef, rtol=1e-9)


def test_repeated_rows_do_not_stall_the_simplex_method():
    A, b, _ = simulated(2, 40, 5)
    picks = np.random.default_rng(2).integers(40, size=120)
    fit = cf.solve(cf.l1_regression(), A[picks], b[picks])
    assert fit.steps == AT_ONCE
    assert_allclose(fit.coef, cf.solve(cf.l1_regression(), A, b, weights=np.bincount(picks), solver="CLARABEL").coef)


def test_dependent_columns_are_left_to_the_general_solvers():
    A, b, _ = simulated(3, 30, 4)
    A[:, 3] = A[:, 0] + A[:, 1]
    fit = cf.solve(cf.l2_regression(), A, b)
    assert (fit.steps[0], fit.rank) == ("closed form", 3)
    assert_allclose(fit.coef, np.linalg.pinv(A) @ b)


def test_conflicting_constraints_are_still_named():
    with pytest.raises(cf.InfeasibleError, match="x0 ≥ 1"):
        cf.solve(cf.l2_regression(constraints=[cf.Bounds(lower=1), cf.SumTo(1)]), *simulated(4, 30, 4)[:2])


def test_split_products_keep_five_more_digits():
    rng = np.random.default_rng(5)
    units = 10.0 ** rng.integers(-30, 30, 6)
    A, x, y = rng.uniform(1, 2, (4000, 6)) * units, rng.normal(size=6) / units, rng.uniform(1, 2, 4000)
    for (high, low), M, v in (Split(A).matvec(x), A, x), (Split(A).rmatvec(y), A.T, y):
        errors = rational(high) + rational(low) - rational(M) @ rational(v)
        assert (abs(errors.astype(float)) <= 1e-5 * EPS * (abs(M) @ abs(v))).all()


@pytest.mark.parametrize(("width", "n"), [(2, 2), (2, 7), (4, 6), (30, 30)])
def test_a_stencil_is_its_matrix(width, n):
    stencil, x = Stencil(np.arange(1.0, width + 1), n), np.arange(n) - 2.0
    matrix, total = stencil.matrix.toarray(), np.zeros(n)
    stencil.add_rmatvec(y := matrix @ x, total)
    assert_array_equal(stencil.toarray(), matrix)
    assert_array_equal(sum(stencil.precise_matvec(x)), y)
    assert_array_equal(total, y @ matrix)


def test_large_residuals_cost_no_digit_of_a_polynomial():
    t = np.arange(21.0)
    noise = 1e5 * np.convolve(
        np.arange(15) % 4 - 1.0, [1, -6, 15, -20, 15, -6, 1]
    )  # no quintic sees a sixth difference
    fit = cf.solve(cf.l2_regression(), np.vander(t, 6), np.vander(t, 6).sum(axis=1) + noise)
    assert fit.coef == pytest.approx(np.ones(6), rel=1e-13)
