"""A limit's price is the rate of the optimum: by finite differences of plain cvxpy, and by cvxpy's own duals."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf

TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}
UNITS = np.array([1.0, 30.0, 0.1, 1.0, 5.0])
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def simulated(seed=0, rows=40):
    rng = np.random.default_rng(seed)
    A = (rng.normal(size=(rows, 5)) + 1) * UNITS
    return A, A @ ([2, -1, 1, -2, 0.5] / UNITS) + 3 + rng.normal(size=rows), rng.uniform(0.5, 3, rows)


def rates(optimum, step=1e-5):
    """How fast the optimum falls as a limit moves up, and as it comes up from below."""
    below, at, above = (optimum(each) for each in (-step, 0.0, step))
    return (at - above) / step, (below - at) / step


LOSSES = {
    "squares": (cf.SumSquares(), lambda r, w: w @ cp.square(r)),
    "huber": (0.5 * cf.Huber(1.0), lambda r, w: 0.5 * w @ cp.huber(r, 1.0)),
    "l1": (cf.Norm1(), lambda r, w: w @ cp.abs(r)),
    "linf": (cf.NormInf(), lambda r, w: cp.max(cp.multiply(w, cp.abs(r)))),
    "root": (cf.Norm2(), lambda r, w: cp.norm2(cp.multiply(np.sqrt(w), r))),
}


@pytest.mark.parametrize("route", ["auto", "CLARABEL", "SCS", "sparse", "many", "path"])
@pytest.mark.parametrize("loss", LOSSES)
def test_prices_are_cvxpys_duals_in_the_users_units(loss, route):
    (A, b, w), (term, written) = simulated(), LOSSES[loss]
    limits = [
        cf.Bounds(lower=-0.01, on=[1]),
        cf.SumTo(1, on=[0, 3]),
        cf.Linear({2: 2, 4: -1}, upper=6),
        cf.Bounds(upper=50, on=[0]),
        *[cf.AtMost(3 * cf.SumSquares(on=[0, 4]), 6)] * (route != "many"),  # which no batch takes
    ]
    spec = cf.Spec(term, cf.SumSquares(), 0.02, limits, intercept=True, standardize=True)
    if route == "many":
        fit = cf.solve_many(spec, A, np.column_stack([-b, b]), weights=w)[1]
    elif route == "path":
        fit = cf.path(spec, A, b, weights=w, lams=[1, 0.02]).fit(0.02)
    else:
        fit = cf.solve(
            spec, sp.csr_array(A) if route == "sparse" else A, b, weights=w, solver=route.replace("sparse", "auto")
        )

    x, c = cp.Variable(5), cp.Variable()
    spreads = np.sqrt(np.cov(A.T, aweights=w, ddof=0).diagonal())
    sides = [x[1], x[0] + x[3], 2 * x[2] - x[4], x[0], 3 * cp.sum_squares(x[[0, 4]])][: len(limits)]
    plain = [sides[0] >= -0.01, sides[1] == 1, sides[2] <= 6, sides[3] <= 50, *(each <= 6 for each in sides[4:])]
    objective = written(b - A @ x - c, w) + 0.02 * cp.sum_squares(cp.multiply(spreads, x))
    cp.Problem(cp.Minimize(objective), plain).solve(**TIGHT)
    table = fit.constraints.to_frame()
    assert_allclose(table["price"], [np.sum(each.dual_value) for each in plain], rtol=1e-4, atol=1e-6)
    assert_allclose(table["value"], [each.value for each in sides], atol=1e-4)
    assert_allclose(table["slack"], abs(table["limit"] - table["value"]), atol=1e-8)
    assert tuple(table.index[table["active"]]) == fit.active and table["unique"].all()
    assert np.count_nonzero(table["price"]) >= 2


@pytest.mark.parametrize(
    "term", [cf.Norm2(), 2 * cf.SumSquares(), cf.Norm1(), cf.NormInf(), cf.Huber(0.5), cf.Quantile(0.3)]
)
@pytest.mark.parametrize("penalty", [cf.Norm1(), cf.SumSquares()])
def test_the_price_of_a_limit_on_the_residuals(term, penalty):
    A, b, w = simulated()
    limit = 2 * cf.solve(cf.Spec(term, intercept=True), A, b, weights=w).objective

    def solved(change):
        spec = cf.Spec(cf.Within(term, limit * (1 + change)), penalty, 3.0, intercept=True, standardize=True)
        return cf.solve(spec, A, b, weights=w)

    (found,) = solved(0).constraints
    assert (found.value, found.slack, found.unique) == (pytest.approx(limit), 0, True)
    assert_allclose(rates(lambda change: solved(change).objective), found.price * limit, rtol=1e-3)
    assert cf.solve_many([solved(0).spec] * 2, A, b, weights=w)[1].constraints[0].price == pytest.approx(found.price)
    (loose,) = solved(1e3).constraints
    assert loose.price == 0 and not loose.active and loose.slack == pytest.approx(1001 * limit - loose.value)


@pytest.mark.parametrize("loss", [cf.Logistic(), cf.Poisson(), cf.Hinge()])
def test_prices_for_labels_and_counts(loss):
    A, b, w = simulated(rows=80)
    b = b > np.median(b) if loss.takes_labels else np.round(np.exp(b / 5))

    def solved(change):
        limits = [cf.Bounds(lower=change, on=[3]), cf.AtMost(cf.Norm1(center=0.01), 0.4)]
        return cf.solve(cf.Spec(loss, cf.SumSquares(), 0.1, limits, intercept=True), A, b, weights=w)

    price = solved(0).constraints["x3 ≥ 0"].price
    assert price > 0
    assert_allclose(rates(lambda change: solved(-change).objective, 1e-6), price, rtol=1e-3)


PENALTIES = [None, cf.Norm1(), cf.SumSquares() + cf.Norm1(), cf.Quantile(0.2), cf.Norm1(operator=cf.Difference(1))]


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.sampled_from(PENALTIES), st.sampled_from([0.25, 0.5, 1.0]), st.booleans())
def test_at_a_kink_the_price_is_that_of_loosening(seed, penalty, cap, is_simplex):
    """Caps that add up to the total, and bounds at a penalty's kink, leave the dual a range."""
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(12, 4)), 4 * rng.normal(size=12)

    def solved(changes):
        limits = [cf.Bounds(0 - changes[:8:2], cap + changes[1:8:2]), *[cf.SumTo(1)] * is_simplex]
        return cf.solve(cf.Spec(cf.SumSquares(), penalty, 3.0, limits), A, b)

    fit, step = solved(np.zeros(8)), 1e-6
    for limit, change in zip(fit.constraints, step * np.eye(8), strict=False):
        assert limit.price == pytest.approx((fit.objective - solved(change).objective) / step, abs=1e-3)
        try:
            tightening = (solved(-change).objective - fit.objective) / step
        except cf.InfeasibleError:
            tightening = np.inf
        assert limit.unique == (abs(tightening - limit.price) < 1e-3)


TIED_LOSSES = {
    "l1": (cf.Norm1(), lambda eta, b, w: w @ cp.abs(b - eta)),
    "quantile": (2 * cf.Quantile(0.25), lambda eta, b, w: w @ cp.maximum(0.5 * (b - eta), 1.5 * (eta - b))),
    "hinge": (cf.Hinge(), lambda eta, b, w: w @ cp.pos(1 - cp.multiply(b, eta))),
    "linf": (cf.NormInf(), lambda eta, b, w: cp.max(cp.multiply(w, cp.abs(b - eta)))),
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("loss", TIED_LOSSES)
def test_whole_numbers_tie_residuals_and_so_make_kinks(loss, seed):
    rng, (term, written), intercept = np.random.default_rng(seed), TIED_LOSSES[loss], seed % 2 == 0
    A = np.repeat(rng.integers(-1, 2, (5, 3)), 2, axis=0)
    b, w = np.repeat([1, -1, *rng.choice([1, -1], 3)], 2), rng.integers(1, 3, 10)
    spec = cf.Spec(term, constraints=cf.Bounds(0, 1), intercept=intercept)
    fit = cf.solve(spec, sp.csr_array(A) if seed > 5 else A, b, weights=w)

    x, room = cp.Variable(3), cp.Parameter(6)
    objective = written(A @ x + intercept * cp.Variable(), b, w)
    plain = cp.Problem(cp.Minimize(objective), [x >= -room[::2], x <= 1 + room[1::2]])

    def optimum(change):
        room.value = change
        return plain.solve(**TIGHT)

    for limit, side in zip(fit.constraints, np.eye(6), strict=True):
        loosening, tightening = rates(lambda step, side=side: optimum(step * side), 1e-4)
        if limit.unique is None:
            assert loss == "linf" and loosening - 1e-4 < limit.price < tightening + 1e-4
        else:
            assert limit.price == pytest.approx(loosening, abs=1e-4)
            assert limit.unique == (tightening - loosening < 1e-4)


@pytest.mark.parametrize("solver", ["auto", "CLARABEL", "HIGHS"])
@pytest.mark.parametrize("case", ["simplex", "centre", "some zeros"])
@pytest.mark.parametrize("seed", range(6))
def test_targets_of_zero_are_kinks_too(seed, case, solver):
    rng = np.random.default_rng(seed)
    A, w = rng.integers(0, 3, (15, 3)), rng.uniform(0.3, 2, 15)
    b, lam = rng.poisson(0.7, 15) * (case == "some zeros"), 0.5 * (case == "centre")
    limits = [cf.Bounds(lower=0), *[cf.SumTo(1)] * (case == "simplex")]
    spec = cf.Spec(cf.Quantile(0.3), cf.Norm1(center=0.3), lam, limits, intercept=True)
    fit = cf.solve(spec, A, b, weights=w, solver=solver)

    x, room = cp.Variable(3), cp.Parameter(3)
    r = b - A @ x - cp.Variable()
    objective = w @ cp.maximum(0.3 * r, -0.7 * r) + lam * cp.norm1(x - 0.3)
    plain = cp.Problem(cp.Minimize(objective), [x >= -room, *[cp.sum(x) == 1] * (case == "simplex")])

    def optimum(change):
        room.value = change
        return plain.solve(**TIGHT)

    for limit, side in zip(fit.constraints[:3], np.eye(3), strict=True):
        assert limit.price == pytest.approx((optimum(0 * side) - optimum(1e-4 * side)) / 1e-4, abs=1e-4)


def test_beside_a_wild_outlier_small_residuals_are_no_kinks():
    A, b, _ = simulated()
    spec = cf.l1_regression(constraints=cf.Bounds(lower=0))
    mild, wild = (cf.solve(spec, A, np.r_[outlier, b[1:]]).constraints.to_frame() for outlier in (1e3, 1e11))
    assert_allclose(wild["price"], mild["price"], rtol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "SCS", "OSQP"])
@pytest.mark.parametrize("penalty", [cf.Norm1() + cf.SumSquares(), cf.SumSquares() + cf.Norm1()])
def test_a_sign_under_a_lasso_costs_only_what_the_lasso_leaves(penalty, solver):
    """(b − x)² + |x| + x² falls at 2|b| − 1 as x goes below 0, if at all."""
    spec = cf.Spec(cf.SumSquares(), penalty, 1.0, cf.Bounds(lower=0))
    fit = cf.solve(spec, np.eye(3), [-3, -0.2, 2], solver=solver)
    assert [(each.price, each.unique) for each in fit.constraints] == [(pytest.approx(5), False), (0, False), (0, True)]
    assert "not unique" in repr(fit)


def test_limits_that_say_the_same_have_no_price_alone():
    fit = cf.solve(cf.l2_regression(constraints=[cf.Bounds(upper=1), cf.Linear([2, 0], upper=2)]), np.eye(2), [3, 0])
    assert [(each.price, each.unique) for each in fit.constraints] == [(0, False), (0, True), (0, False)]


@pytest.mark.parametrize(
    ("spec", "b"),
    [
        (cf.linf_regression(constraints=cf.Bounds(lower=0)), [-1, -1]),
        (cf.l2_regression(constraints=[cf.SumTo(1), cf.AtMost(cf.Norm1(), 1)]), [2, 2]),
        (cf.Spec(cf.SumSquares(), cf.GroupNorm([[0, 1]]), 1.0, cf.Bounds(lower=0)), [-3, -1]),
        (cf.l2_regression(constraints=[cf.Bounds(lower=0), lambda x: [cp.sum(x) >= 1, x[1] <= 1]]), [-3, 2]),
    ],
)
def test_a_kink_that_cannot_be_measured_is_owned_up_to(spec, b):
    fit = cf.solve(spec, np.eye(2), b)
    assert fit.constraints[0].active and fit.constraints[0].unique is None and "may not be unique" in repr(fit)


@pytest.mark.parametrize(
    ("term", "price"), [(cf.Norm1(), 8), (cf.Norm2(), 10), (cf.NormInf(), 14), (cf.SumSquares(), np.inf)]
)
def test_a_budget_of_zero(term, price):
    """The gradient at 0 is −(6, 8), and the price its dual norm."""
    (found,) = cf.solve(cf.l2_regression(constraints=cf.AtMost(term, 0)), np.eye(2), [3, 4]).constraints
    assert (found.price, found.unique) == (pytest.approx(price), False)


@pytest.mark.parametrize("n", [30, 1500])
def test_a_monotone_signals_prices_are_its_running_residuals(n):
    b = np.linspace(0, 3, n) + np.random.default_rng(0).normal(size=n)
    fit = cf.solve(cf.l2_regression(constraints=cf.Linear(cf.Difference(1), lower=0)), None, b)
    table = fit.constraints.to_frame()
    assert_allclose(table["price"], 2 * np.cumsum(b - fit.coef)[:-1], atol=1e-8)
    assert table["unique"].all()


def test_the_table_reads_well():
    A = pd.DataFrame({"<b>tv\x1b": [1.0, 0], 2022: [0, 1.0]})
    fit = cf.solve(cf.l2_regression(constraints=cf.Bounds(0, 2)), A, [3, -1])
    assert fit.active == ("<b>tv\x1b ≤ 2", "x[2022] ≥ 0") and len(fit.constraints) == 4
    assert repr(fit).splitlines()[-1].split() == ["x[2022]", "≥", "0", "2"] and "≤ 2" in repr(fit.constraints)
    assert "\x1b" not in repr(fit.constraints) and "<b>" not in fit.constraints._repr_html_()
    assert pickle.loads(pickle.dumps(fit)).constraints == fit.constraints
    with pytest.raises(KeyError, match=r"Did you mean 'x\[2022\] ≥ 0'"):
        fit.constraints["2022 ≥ 0"]
    plain = cf.solve(replace(fit.spec, constraints=()), A, [3, -1]).constraints
    assert not plain and plain.to_frame().shape == (0, 6)
