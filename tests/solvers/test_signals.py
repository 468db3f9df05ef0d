"""The solvers for signals, each on its own, against plain cvxpy, SciPy and optima that are known exactly."""

import subprocess
import sys
import tracemalloc
from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression

import convexfit as cf
from convexfit import solving
from convexfit.data.inputs import prepare
from convexfit.regression import Regression
from convexfit.solvers.signals import solver
from tests.kinds.trends import trend

SQUARES, STEPS = cf.SumSquares(), cf.Difference(1)
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def alone(spec, A, b, **options):
    """By the first method for signals, however small the problem is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solver, "FEWEST_COEFFICIENTS", 0)
        patch.setattr(solver, "LONG", 0)
        patch.setattr(solving, "strategies", lambda problem, _: [next(solver.signals_first(problem, ()))])
        return cf.solve(spec, A, b, **options)


def identity(n):
    return sp.eye_array(n, format="csr")


def blocks(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.repeat(rng.normal(size=10), -(-n // 10))[:n] + 0.5 * rng.normal(size=n)


def incidence(tails, heads, n):
    rows = np.arange(len(tails))
    return sp.csr_array(
        (np.repeat([-1.0, 1.0], len(rows)), (np.tile(rows, 2), np.append(tails, heads))), (len(rows), n)
    )


def coupling(rng, kind, n):
    """An operator, and its matrix."""
    if kind == "graph":
        tails = rng.integers(n, size=2 * n)
        matrix = incidence(tails, (tails + rng.integers(1, n, size=2 * n)) % n, n)
        return matrix, matrix.toarray()
    order = 1 if kind == "chain" else int(rng.integers(2, 5))
    matrix = np.diff(np.eye(n), order, axis=0)
    return [(cf.Difference(order), matrix), (matrix, matrix), (-matrix[::-1], -matrix[::-1])][rng.integers(3)]


class Case:
    """A random model, as a spec in any units and as cvxpy would have it written."""

    def __init__(self, seed, kind, unit=1.0, offset=0.0):
        rng = np.random.default_rng(seed)
        n = int(rng.integers(8, 60))
        self.x, self.A = cp.Variable(n), identity(n)
        if rng.random() < 0.3:
            self.A = sp.diags_array(2.0 ** rng.integers(-2, 3, n) * rng.choice([-1, 1], n)).tocsr()
        if rng.random() < 0.3:  # some points are seen twice, and others never
            self.A = self.A[rng.integers(n, size=2 * n)]
        m = self.A.shape[0]
        b = np.round(64 * (self.A @ blocks(n, seed) + 0.1 * rng.normal(size=m))) / 64  # so that an offset adds exactly
        self.b = (b + self.A @ np.full(n, offset)) * unit
        self.w = 10 ** rng.uniform(-1, 1, m) * (rng.random(m) < 0.8) if rng.random() < 0.5 else np.ones(m)
        self.cost, self.limits = self.w @ cp.square(b - self.A @ self.x), []
        penalties, constraints = [], []

        operator, matrix = coupling(rng, kind, n)
        v, form = matrix @ self.x, rng.choice(["l1", "skew", "sign", "both"])
        if form in ("l1", "both"):
            weights = 10 ** rng.uniform(-1, 1) * rng.random(len(matrix)) * (rng.random(len(matrix)) < 0.9)
            penalties.append(unit * cf.Norm1(operator=operator, weights=weights))
            self.cost += weights @ cp.abs(v)
        if form == "skew":
            penalties.append(unit * cf.Quantile(0.2, operator=operator))
            self.cost += cp.sum(cp.maximum(0.2 * v, -0.8 * v))
        if form in ("sign", "both"):
            side = rng.choice(["lower", "upper"])
            constraints.append(cf.Linear(operator, **{side: 0}))
            self.limits.append(v >= 0 if side == "lower" else v <= 0)
        if rng.random() < 0.4:
            floor = -0.25 - (0 if kind == "graph" else rng.integers(4, size=n) / 4)
            constraints.append(cf.Bounds((floor + offset) * unit, (0.5 + offset) * unit))
            self.limits += [self.x >= floor, self.x <= 0.5]
        if rng.random() < 0.4 and not offset:
            weights = rng.random(n)
            penalties.append(unit * cf.Norm1(weights=weights))
            self.cost += weights @ cp.abs(self.x)
        if rng.random() < 0.3 and not offset:
            penalties.append(0.3 * SQUARES)
            self.cost += 0.3 * cp.sum_squares(self.x)
        self.spec = cf.Spec(SQUARES, sum(penalties) or None, constraints=constraints)

    def optimum(self):
        return cp.Problem(cp.Minimize(self.cost), self.limits).solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)


METHODS = {
    "chain": {"dynamic programming", "pool adjacent violators"},
    "graph": {"minimum cuts"},
    "band": {"banded interior point"},
}


@pytest.mark.parametrize("kind", METHODS)
@quick
@given(seed=st.integers(0, 10**6), unit=st.sampled_from([1, 3e-9, 7e11]), offset=st.sampled_from([0, 0, 2.0**20]))
def test_the_optimum_is_cvxpys_in_any_units(kind, seed, unit, offset):
    case = Case(seed, kind, unit, offset)
    fit = alone(case.spec, case.A, case.b, weights=case.w)
    assert fit.solver in METHODS[kind]
    assert fit.objective / unit**2 == pytest.approx(case.optimum(), rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_trends_with_an_exact_optimum(seed):
    trial = trend(np.random.default_rng(seed))
    assert trial.fault(alone(trial.spec, trial.A, trial.b)) is None, trial.name


@pytest.mark.parametrize("is_rising", [True, False])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_every_method_gives_scipys_isotonic_fit(is_rising, offset):
    n, rng = 6000, np.random.default_rng(1)
    y, w = np.linspace(0, 2 * is_rising - 1, n) + 0.2 * rng.normal(size=n) + offset, rng.uniform(0.1, 2, n)
    expected = isotonic_regression(y - offset, weights=w, increasing=is_rising).x + offset
    side, shuffled = {"lower" if is_rising else "upper": 0}, rng.permutation(n)
    ways = {
        "pool adjacent violators": ([cf.Linear(STEPS, **side)], slice(None)),
        "dynamic programming": ([cf.Linear(STEPS, **side), cf.Bounds(lower=offset - 9)], slice(None)),
        "minimum cuts": ([cf.Linear(STEPS.matrix(n)[:, shuffled], **side)], shuffled),
    }
    for name, (constraints, order) in ways.items():
        fit = cf.solve(cf.l2_regression(constraints=constraints), identity(n), y[order], weights=w[order])
        assert fit.steps == (name, "certificate: optimal")
        assert_allclose(fit.coef, expected[order], rtol=1e-15, atol=1e-11)


def test_the_fused_lasso_is_total_variation_soft_thresholded():
    y, variation = blocks(6000), cf.Norm1(operator=STEPS)
    plain = cf.solve(cf.Spec(SQUARES, variation, 20), identity(6000), y).coef
    fused = cf.solve(cf.Spec(SQUARES, variation + 0.05 * cf.Norm1(), 20), identity(6000), y).coef
    assert_allclose(fused, plain - np.clip(plain, -0.5, 0.5), atol=1e-12)
    assert_array_equal(fused == 0, abs(plain) <= 0.5)


def test_a_band_meets_its_bounds_exactly_and_prices_only_what_binds():
    y, bends = np.linspace(-1, 1, 200) ** 2 + 0.1 * np.sin(np.arange(200)), np.diff(np.eye(200), 2, axis=0)
    spec = cf.l2_regression(constraints=[cf.Linear(cf.Difference(2), lower=0), cf.Bounds(lower=0.2)])
    fit = alone(spec, identity(200), y)
    assert fit.coef.min() == 0.2 and not ((fit.coef > 0.2) & (fit.coef < 0.2 + 1e-9)).any()
    bending, bounding = fit.multipliers.constraints
    assert not bending[bends @ fit.coef > 1e-9].any() and not bounding[fit.coef > 0.2].any()
    assert_allclose(bending @ bends + bounding, 2 * (y - fit.coef), atol=1e-9)


def test_a_huge_penalty_on_differences_leaves_the_polynomial_fit():
    t, y = np.linspace(-1, 1, 20_000), blocks(20_000)
    fit = cf.solve(cf.Spec(SQUARES, cf.Norm1(operator=cf.Difference(2)), 1e9), identity(20_000), y)
    assert fit.steps == ("banded interior point", "certificate: optimal")
    assert_allclose(fit.coef, np.polyval(np.polyfit(t, y, 1), t), atol=1e-10)


@pytest.mark.parametrize("lam", [1, 1e3, 1e5])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_polynomial_without_noise_is_its_own_trend(order, lam):
    b = 0.7 * np.linspace(0.002, 0.1, 50) ** (order - 1)
    fit = cf.solve(cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(order)), lam), None, b)
    assert_allclose(fit.coef, b, rtol=0, atol=1e-13 * b.max())


@pytest.mark.parametrize("order", [1, 2])
def test_constant_counts_have_a_flat_trend(order):
    fit = cf.solve(cf.Spec(cf.Poisson(), cf.Norm1(operator=cf.Difference(order)), 1e6), None, np.full(60, 3))
    assert_allclose(fit.coef, np.log(3), rtol=1e-13)


def test_a_path_is_its_single_fits():
    y, lams = blocks(6000), [100.0, 10.0, 1.0]
    specs = [cf.Spec(SQUARES, cf.Norm1(operator=STEPS), lam) for lam in lams]
    found = cf.path(specs[0], identity(6000), y, lams=lams)
    assert_array_equal(found.coefs, [cf.solve(spec, identity(6000), y).coef for spec in specs])


@pytest.mark.parametrize("order", [1, 2])
def test_conflicting_constraints_are_named(order):
    rule = cf.Linear(cf.Difference(order), lower=0)
    floor, ceiling = np.full(30, -np.inf), np.full(30, np.inf)
    floor[10], ceiling[[9, 11]] = 1, 0
    with pytest.raises(cf.InfeasibleError, match="x10"):
        alone(cf.l2_regression(constraints=[rule, cf.Bounds(floor, ceiling)]), identity(30), blocks(30))


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_memory_is_a_fixed_number_of_vectors(order):
    n, spec = 30_000, cf.Spec(SQUARES, cf.Norm1(operator=cf.Difference(order)), 100)
    A, y = identity(n), blocks(n)
    alone(spec, identity(20), blocks(20))  # which loads the compiled loops
    tracemalloc.start()
    try:
        cf.solve(spec, A, y)
        assert tracemalloc.get_traced_memory()[1] < 100 * y.nbytes
    finally:
        tracemalloc.stop()


def test_a_small_signal_needs_no_compiler():
    script = """
import sys, numpy as np, convexfit as cf
cf.solve(cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1))), np.eye(300), np.sin(np.arange(300)))
print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("extra", ["none", "lasso", "order", "gaps"])
def test_cuts_go_on_from_a_neighbours_flow(extra):
    rng, n = np.random.default_rng(0), 40
    (edges, matrix), y, w = coupling(rng, "graph", n), blocks(n), np.ones(n)
    w[::7] = extra != "gaps"
    penalty = cf.Norm1(operator=edges) + 0.3 * cf.Norm1() if extra == "lasso" else cf.Norm1(operator=edges)
    spec = cf.Spec(SQUARES, penalty, constraints=[cf.Linear(edges[:5], lower=0)] * (extra == "order"))
    problem, found, x = Regression(spec, prepare(identity(n), y, w)), None, cp.Variable(n)
    for i, lam in enumerate([1.0, 0.3, 0.05, 0.5]):
        with patch.object(solver, "FEWEST_COEFFICIENTS", 0):
            fit = (found := solving.solution(problem.with_lam(lam), near=found)).fit()
        objective = w @ cp.square(y - x) + lam * (cp.norm1(matrix @ x) + 0.3 * (extra == "lasso") * cp.norm1(x))
        least = cp.Problem(cp.Minimize(objective), [matrix[:5] @ x >= 0] * (extra == "order")).solve(solver="CLARABEL")
        assert fit.objective == pytest.approx(least, rel=1e-6)
        assert fit.steps == ("minimum cuts" + ", from a neighbouring fit" * (i > 0), "certificate: optimal")


def test_a_trend_runs_on_past_its_last_observation():
    y = np.sin(np.linspace(0, 9, 10_000)) + 0.3 * np.random.default_rng(0).normal(size=10_000)
    spec = cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(3)), 1e3)
    fit = cf.solve(spec, None, y, weights=np.arange(10_000) < 9500)
    assert fit.solver == "banded interior point"
    assert fit.coef[:9500] == pytest.approx(cf.solve(spec, None, y[:9500]).coef, abs=1e-5)
