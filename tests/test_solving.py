"""Answers: against published fits and other libraries, and under changes that must not matter."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.datasets import engel, stackloss

import convexfit as cf
from tests.back_ends import BACK_ENDS
from tests.own_terms import Expectile, Insensitive, LogCosh
from tests.samples import correlated, noisy

LOSSES = [cf.SumSquares(), cf.Norm1(), cf.Norm2(), cf.Huber(0.8), cf.Quantile(0.3), cf.NormInf()]
seeds = st.integers(0, 10**6)


def test_stack_loss_matches_the_published_l1_fit():
    data = stackloss.load_pandas()
    fit = cf.solve(cf.l1_regression(intercept=True), data.exog, data.endog)
    assert_allclose([fit.intercept, *fit.coef], [-39.68985507, 0.83188406, 0.57391304, -0.06086957], atol=1e-8)


def test_engel_matches_the_published_median_fit():
    data = engel.load_pandas().data
    fit = cf.solve(cf.quantile_regression(0.5, intercept=True), data[["income"]], data.foodexp)
    assert_allclose([fit.intercept, fit.named["income"]], [81.48225, 0.56018], atol=1e-5)


@pytest.mark.parametrize("solver", ["auto", *BACK_ENDS])
def test_zeros_and_bounds_are_exact(solver):
    A, b = noisy(30, 200)
    coef = cf.solve(cf.lasso(2), A, b, solver=solver).coef
    assert np.count_nonzero(coef) <= 30 and abs(coef[coef != 0]).min() > 1e-9
    bounds = cf.Bounds([0.1, 0.3, -np.inf, -0.7], [0.1, 0.7, np.inf, -0.1])
    coef = cf.solve(cf.l1_regression(constraints=bounds), A[:, :4], A[:, :4] @ [5, 5, 5, -5], solver=solver).coef
    assert coef[[0, 1, 3]].tolist() == [0.1, 0.7, -0.7]


@pytest.mark.parametrize(
    "spec",
    [
        cf.Spec(cf.SumSquares(), cf.GroupNorm(np.arange(12).reshape(4, 3)), 150),
        cf.l2_regression(constraints=cf.AtMost(cf.Norm1(), 1)),
        cf.l2_regression(constraints=lambda x: [cp.norm1(x) <= 1]),
        cf.Spec(cf.Norm2(), cf.Norm1() + cf.Norm1(operator=cf.Difference(1)), 1),
    ],
    ids=["groups", "ball", "function", "fused"],
)
def test_other_zeros_are_exact(spec):
    coef = cf.solve(spec, *noisy(60, 12)).coef
    assert 0 < np.count_nonzero(coef) < 12 and abs(coef[coef != 0]).min() > 1e-6


@pytest.mark.parametrize("outlier", [1e6, 1e12, 1e18])
@pytest.mark.parametrize("solver", ["auto", "CLARABEL", "OSQP"])
@pytest.mark.parametrize("rows", [50, 6000])
@pytest.mark.parametrize("loss", [cf.Norm1(), cf.Huber(1)], ids=repr)
def test_the_size_of_an_outlier_does_not_move_a_robust_fit(loss, outlier, solver, rows):
    A, b = noisy(rows, 3)
    spec = cf.Spec(loss, intercept=True)
    near, far = (cf.solve(spec, A, np.append(size, b[1:]), solver=solver).coef for size in (1e3, outlier))
    assert_allclose(far, near, rtol=1e-9)


@pytest.mark.parametrize("shape", [(80, 20), (3000, 40), (60, 60), (20, 60)])
def test_non_negative_least_squares(shape):
    A, b = correlated(*shape, rho=0.9)
    fit, (_, length) = cf.solve(cf.l2_regression(constraints=cf.Bounds(lower=0)), A, b), scipy.optimize.nnls(A, b)
    assert fit.objective == pytest.approx(length**2, rel=1e-10, abs=1e-18) and fit.coef.min() == 0


def test_isotonic_regression():
    b = np.linspace(0, 3, 3000) + np.random.default_rng(0).normal(size=3000)
    fit = cf.solve(cf.l2_regression(constraints=cf.Linear(cf.Difference(1), lower=0)), sp.eye_array(3000), b)
    assert_allclose(fit.coef, scipy.optimize.isotonic_regression(b).x, atol=1e-10)


@given(seed=seeds, loss=st.sampled_from(LOSSES), power=st.integers(-12, 12))
def test_units_and_order_do_not_matter(seed, loss, power):
    (A, b), rng, unit = noisy(25, 4, seed), np.random.default_rng(seed), 10.0**power
    rows, columns, units = rng.permutation(25), rng.permutation(4), 10.0 ** rng.integers(-9, 9, 4)
    degree = 2 if isinstance(loss, cf.SumSquares | cf.Huber) else 1
    fit = cf.solve(cf.Spec(loss, cf.SumSquares(), 0.5, cf.Bounds(upper=0.5), True), A, b)
    spec = cf.Spec(
        cf.Huber(0.8 * unit) if isinstance(loss, cf.Huber) else loss,
        cf.SumSquares(weights=(units / unit) ** 2),
        0.5 * unit**degree,
        cf.Bounds(upper=0.5 * unit / units),
        intercept=True,
    )
    other = cf.solve(spec, A[rows][:, columns] * units, b[rows] * unit)
    assert_allclose(other.coef * units / unit, fit.coef[columns], atol=1e-8)


@given(seed=seeds, loss=st.sampled_from(LOSSES[:-1]))
def test_a_weight_repeats_its_row(seed, loss):
    (A, b), counts = noisy(20, 3, seed), np.random.default_rng(seed).permutation(20) % 4
    spec = cf.Spec(loss, cf.SumSquares(), 0.7, intercept=True, standardize=True)
    weighted, repeated = cf.solve(spec, A, b, weights=counts), cf.solve(spec, A.repeat(counts, 0), b.repeat(counts))
    assert_allclose(weighted.coef, repeated.coef, atol=1e-9)
    assert_allclose(weighted.residuals, b - weighted.predict(A), atol=1e-12)


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_standardize_penalises_unit_variance_columns(kind):
    A, b = noisy(40, 3)
    A = np.maximum(A, 0) * [1, 100, 0.01]
    by_hand = cf.solve(cf.lasso(9, intercept=True), A / A.std(axis=0), b)
    fit = cf.solve(cf.lasso(9, intercept=True, standardize=True), kind(np.column_stack([A, np.full(40, 0.1)])), b)
    assert_allclose(fit.coef, [*by_hand.coef / A.std(axis=0), 0], rtol=1e-10)


@pytest.mark.parametrize("role", ["loss", "penalty", "constraint"])
@pytest.mark.parametrize("term", [Insensitive(0.3), Expectile(0.8), LogCosh()], ids=repr)
def test_a_term_of_ones_own(term, role):
    (A, b), x, w = noisy(40, 4), cp.Variable(4), np.linspace(0.5, 2, 40)
    own, squares = term.expression(x, np.ones(4)), w @ (b - A @ x) ** 2
    spec, objective, constraints = {
        "loss": (cf.Spec(2 * term, cf.Norm1()), 2 * term.expression(b - A @ x, w) + cp.norm1(x), []),
        "penalty": (cf.Spec(cf.SumSquares(), term, 9), squares + 9 * own, []),
        "constraint": (cf.l2_regression(constraints=cf.AtMost(term, 0.4)), squares, [own <= 0.4]),
    }[role]
    expected = cp.Problem(cp.Minimize(objective), constraints).solve(solver="CLARABEL")
    assert cf.solve(spec, A, b, weights=w).objective == pytest.approx(expected, rel=1e-7)
    assert cf.Spec.from_dict(spec.to_dict()) == spec


@pytest.mark.parametrize("limit", [0, 1e-12, 1e-4, 1e12])
@pytest.mark.parametrize("form", ["term", "function"])
def test_a_ball_of_any_size(limit, form):
    A, b = noisy(30, 4)
    ball = cf.AtMost(cf.SumSquares(), limit) if form == "term" else lambda x: [cp.sum_squares(x) <= limit]
    coef, free = cf.solve(cf.l2_regression(constraints=ball), A, b).coef, np.linalg.lstsq(A, b)[0]
    assert coef @ coef == pytest.approx(min(limit, free @ free), rel=1e-8, abs=1e-30)


@pytest.mark.parametrize(
    "spec", [cf.ridge(1), cf.Spec(cf.Quantile(0.3), cf.Norm1()), cf.Spec(cf.Norm2(), cf.Norm1())], ids=str
)
def test_constraints_far_smaller_than_the_residuals(spec):
    A, b = noisy(40, 5)
    held = cf.Spec(spec.loss, spec.penalty, constraints=cf.SumTo(1))
    assert cf.solve(held, A * 1e-8, b * 1e8).coef.sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("unit", [1e6, 1e10])
def test_a_length_that_the_coefficients_hardly_move(seed, unit):
    """So the penalty decides, and on the plane Σx = 1 its least value is 1."""
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(40, 5)) / unit, rng.normal(size=40) * unit
    fit = cf.solve(cf.Spec(cf.Norm2(), cf.Norm1(), constraints=cf.SumTo(1)), A, b)
    assert fit.coef.sum() == pytest.approx(1, abs=1e-12)
    assert fit.objective == pytest.approx(np.linalg.norm(b) + 1, rel=1e-8)


@pytest.mark.parametrize("A", [None, np.ones((30, 1))], ids=["signal", "constant column"])
@pytest.mark.parametrize("loss", [cf.SumSquares(), cf.Norm1(), cf.NormInf()], ids=repr)
def test_an_intercept_cancels_a_centre_for_a_target_of_zero(loss, A):
    fit = cf.solve(cf.Spec(loss, cf.Norm1(center=0.3), 0.5, cf.Bounds(lower=0), intercept=True), A, np.zeros(30))
    assert_allclose([*fit.coef, -fit.intercept], 0.3, rtol=1e-14)


LOOSE_LIMITS = [[], [cf.AtMost(cf.Norm1(), 1.5)], [cf.Linear(np.ones(3), upper=1)]]


@pytest.mark.parametrize("constraints", LOOSE_LIMITS, ids=len)
@pytest.mark.parametrize("penalty", [cf.Norm2(), cf.NormInf()], ids=repr)
@pytest.mark.parametrize("rows", [3, 30])
def test_a_target_that_hardly_varies_leaves_only_the_intercept(rows, penalty, constraints):
    rng = np.random.default_rng(0)
    A, varied, ones = rng.normal(size=(rows, 3)), 1e-20 * rng.uniform(1, 2, rows), np.ones(rows)
    cases = [
        (cf.SumSquares(), 0.1 * ones, 0.1),
        (cf.SumSquares(), 1e-10 * ones, 1e-10),
        (cf.SumSquares(), varied, varied.mean()),
        (cf.Huber(1), varied, varied.mean()),
        (cf.Poisson(), ones, 0),
    ]
    for loss, b, intercept in cases:
        fit = cf.solve(cf.Spec(loss, penalty, 0.01, constraints, intercept=True), A, b)
        assert abs(A @ fit.coef).max() <= 1e-12 * b.max()
        assert fit.intercept == pytest.approx(intercept, abs=1e-12 * b.max())


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_kernel_weights_that_underflow(loss):
    t = np.linspace(0, 10, 300)
    A, b, w = (
        np.column_stack([t - 3, (t - 3) ** 2]),
        np.sin(t) + noisy(300)[1] / 9,
        np.exp(-0.5 * ((t - 3) / 0.15) ** 2),
    )
    fit, near = (cf.solve(cf.Spec(loss, intercept=True), A, b, weights=w * (w > least)) for least in (0, 1e-20))
    assert fit.objective == pytest.approx(near.objective, rel=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_a_smoother_on_random_abscissae(seed):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.random(2000))
    b, L = np.sin(3 * t) + 0.2 * rng.normal(size=2000), cf.Difference(2, t)
    for penalty in cf.SumSquares(operator=L), cf.Norm1(operator=L):
        fit = cf.solve(cf.Spec(cf.SumSquares(), penalty, 0.1), sp.eye_array(2000), b)
        # A line costs no penalty, so the residuals must be orthogonal to every line.
        assert_allclose([fit.residuals.sum(), fit.residuals @ t], 0, atol=1e-4)
        assert fit.objective < np.sum((b - np.polyval(np.polyfit(t, b, 1), t)) ** 2)


def test_limits_as_people_write_them():
    A, b = noisy(30, 3)
    huge = np.finfo(float).max
    forms = cf.Bounds([0, None, 0]), cf.Bounds([0, -huge, 0], huge), cf.Bounds({0: 0, 2: 0}, np.inf)
    fits = [cf.solve(cf.l1_regression(constraints=[each, cf.SumTo(1)]), A, b, time_limit=np.inf) for each in forms]
    assert_allclose([fit.coef for fit in fits], [fits[0].coef] * 3)
    small = cf.solve(cf.l2_regression(constraints=lambda x: [cp.square(x) <= 1e-10]), A, b)
    assert_allclose(abs(small.coef), 1e-5, rtol=1e-10)


CURVED_LIMITS = {
    "quad_form": lambda x, u: cp.quad_form(x, np.eye(4) + 0.1) <= u * u / 4,
    "two sums": lambda x, u: cp.sum_squares(x[:2]) + cp.sum_squares(x[2:]) <= u * u / 4,
    "huber": lambda x, u: cp.sum(cp.huber(x, u / 4)) <= u * u / 4,
    "inverse": lambda x, u: cp.inv_pos(x[0]) <= 0.2 / u,
    "fourth power": lambda x, u: cp.power(x, 4) <= u**4 / 50,
}


@pytest.mark.parametrize(
    "name, unit", [each for each in product(CURVED_LIMITS, [1e-4, 1e2, 1e4, 1e8]) if each != ("fourth power", 1e8)]
)
def test_curved_constraint_functions_in_any_units(name, unit):
    A, b = noisy(40, 4)

    def coef(u):
        return cf.solve(cf.l2_regression(constraints=lambda x: [CURVED_LIMITS[name](x, u)]), A, b * u).coef / u

    assert_allclose(coef(unit), coef(1), atol=1e-7)


def test_a_fourth_power_with_a_limit_of_1e30_is_refused_rather_than_broken():
    A, b = noisy(40, 4)
    with pytest.raises(cf.SolveError, match="broke a constraint"):
        cf.solve(cf.l2_regression(constraints=lambda x: [CURVED_LIMITS["fourth power"](x, 1e8)]), A, b * 1e8)


@pytest.mark.parametrize("unit", [1e-12, 1e-6, 1e-3, 1e2, 1e6, 1e12])
def test_a_curved_loss_of_ones_own_in_any_units(unit):
    (A, b), spec = noisy(40, 4), cf.Spec(Expectile(0.8), intercept=True)
    assert_allclose(cf.solve(spec, A, b * unit).coef / unit, cf.solve(spec, A, b).coef, atol=1e-7)
