"""Wide cone programs, working sets under a ball, and warm starts: the answers, and how much work they take."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import convexfit as cf
from convexfit import solving
from convexfit.data.inputs import prepare
from convexfit.linalg.newton import Newton
from convexfit.regression import Regression
from convexfit.solvers.base import Clock, WarmStart
from convexfit.solvers.conic_solver import ConicSolver
from convexfit.solvers.exact_penalty import LargerLambda
from convexfit.solvers.interior_point import InteriorPoint
from tests.samples import correlated

N = 240
GROUPS = cf.GroupNorm(np.arange(N).reshape(-1, 4))
STEPS = cf.Norm1(operator=cf.Difference(1))
LOSSES = [cf.SumSquares(), cf.Norm1(), cf.Norm2(), cf.NormInf(), cf.Huber(1)]
PENALTIES = [cf.SumSquares(), GROUPS, GROUPS + cf.Norm1(), STEPS, cf.NormInf()]
BALLS = {
    "L1": [cf.AtMost(cf.Norm1(), 2)],
    "weighted, with signs": [cf.AtMost(cf.Norm1(weights=np.linspace(0.5, 2, N)), 2), cf.Bounds(lower=0)],
    "lopsided": [cf.AtMost(cf.Quantile(0.7), 1)],
    "groups": [cf.AtMost(GROUPS, 1)],
    "both": [cf.AtMost(GROUPS + cf.Norm1(), 3)],
}
CONSTRAINTS = [[], [cf.Bounds(lower=0)], [cf.Linear(cf.Difference(1), lower=0)], [cf.AtMost(STEPS, 2)], *BALLS.values()]


def plain(spec, A, b):
    return pytest.approx(cf.build(spec, A, b).solve(solver="CLARABEL"), rel=1e-6)


@pytest.fixture
def factorisations(monkeypatch):
    """The number of variables in each."""
    sizes, factor = [], Newton.factor
    monkeypatch.setattr(Newton, "factor", lambda self, *args: sizes.append(self.M.shape[1]) or factor(self, *args))
    return sizes


@settings(max_examples=30, deadline=None, derandomize=True)
@given(*map(st.sampled_from, (LOSSES, PENALTIES, CONSTRAINTS)), st.booleans(), st.integers(0, 99))
def test_wide_paths_agree_with_cvxpy(loss, penalty, constraints, intercept, seed):
    A, b = correlated(20, N, seed)
    spec = cf.Spec(loss, penalty, 1.0, constraints, intercept=intercept)
    path = cf.path(spec, A, b, lams=[2, 0.5])
    assert list(path.objectives) == [plain(replace(spec, lam=lam), A, b) for lam in path.lams]


@pytest.mark.parametrize("shape", ["wide", "tall and sparse"])
@pytest.mark.parametrize("constraints", BALLS.values(), ids=BALLS)
def test_a_ball_is_solved_on_few_columns_with_exact_zeros(constraints, shape):
    A, b = correlated(30 if shape == "wide" else 400, N)
    A = A if shape == "wide" else sp.csr_array(A * (abs(A) > 2))
    spec = cf.l2_regression(constraints=constraints)
    fit = cf.solve(spec, A, b)
    assert f"of {N} columns" in fit.steps[1] and len(fit.steps) == 3
    assert fit.objective == plain(spec, A, b)
    assert 0 < np.count_nonzero(fit.coef) == np.count_nonzero(abs(fit.coef) > 1e-6) < 30


def test_a_ball_that_does_not_bind_changes_nothing():
    A, b = correlated(30, N)
    fit = cf.solve(cf.ridge(5, constraints=cf.AtMost(cf.Norm1(), 1e4)), A, b)
    np.testing.assert_allclose(fit.coef, A.T @ np.linalg.solve(A @ A.T + 5 * np.eye(30), b), atol=1e-9)


@pytest.mark.parametrize(
    "spec",
    [cf.Spec(cf.Norm1(), cf.NormInf(), 3), cf.l2_regression(constraints=cf.Bounds(lower=0))],
    ids=["L∞", "signs"],
)
def test_an_exact_fit_is_polished_in_a_few_steps(spec, factorisations):
    A, b = correlated(20, N)
    np.testing.assert_allclose(A @ cf.solve(spec, A, b).coef, b, atol=1e-10)
    assert len(factorisations) < 35


WARM = {
    "tall cone": (cf.Spec(cf.Norm2(), cf.Norm1(), 1.0, cf.SumTo(1)), (500, 12)),
    "wide cones": (cf.Spec(cf.Norm1(), GROUPS, 10.0), (30, N)),
    "groups in a ball": (cf.Spec(cf.SumSquares(), GROUPS, 10.0, BALLS["L1"]), (30, N)),
}


@pytest.mark.parametrize("spec, shape", WARM.values(), ids=WARM)
def test_a_warm_start_on_cones_saves_factorisations(spec, shape, factorisations):
    A, b = correlated(*shape)
    problem = Regression(spec, prepare(A, b))
    near, other = solving.solution(problem), problem.with_lam(0.9 * spec.lam)
    factorisations.clear()
    cold = solving.solution(other).fit()
    cold_count = len(factorisations)
    warm = solving.solution(other, near=near).fit()
    assert warm.steps == ("interior point, from a neighbouring fit", "certificate: optimal")
    assert len(factorisations) - cold_count < cold_count
    assert warm.objective == plain(other.spec, A, b)
    np.testing.assert_allclose(warm.coef, cold.coef, atol=1e-8)
    assert np.array_equal(warm.coef == 0, cold.coef == 0)


def test_polish_gives_up_early_on_a_distant_neighbour(factorisations):
    A, b = correlated(60, 1500)
    problem = Regression(cf.Spec(cf.Norm1(), cf.Norm1(), 20.0), prepare(A, b))
    near, other = solving.solution(problem), problem.with_lam(2.0)
    factorisations.clear()
    fit = solving.solution(other, near=near).fit()
    assert fit.steps == ("interior point, from a neighbouring fit", "certificate: optimal")
    assert len(factorisations) < 250
    assert fit.objective == plain(other.spec, A, b)


def test_block_pivoting_goes_on_from_its_answer(without_small_methods):
    A, b = correlated(300, 20)
    spec = cf.Spec(cf.SumSquares(), cf.SumSquares(operator=cf.Difference(1)), 1.0, cf.Bounds(-0.5, 0.5))
    problem = Regression(spec, prepare(A, b))
    other = problem.with_lam(300.0)
    fit = solving.solution(other, near=solving.solution(problem)).fit()
    assert fit.steps[0] == "block pivoting, from a neighbouring fit" and len(fit.steps) == 3
    assert fit.objective == plain(other.spec, A, b)


@pytest.mark.parametrize("seed", range(3))
def test_differences_of_columns_in_mixed_units_need_one_attempt(seed):
    rng = np.random.default_rng(seed)
    A, b = correlated(30, 150, rng)
    A *= 10 ** rng.uniform(-3, 3, 150)
    steps = cf.Norm1(operator=cf.Difference(1))
    spec = cf.Spec(cf.Norm1(), steps, 500, cf.AtMost(steps, 2))
    fit = cf.solve(spec, A, b)
    assert fit.objective == pytest.approx(cf.build(spec, A, b).solve(solver="HIGHS"), rel=1e-7)
    assert len([each for each in fit.steps if each.startswith("interior point")]) == 1


@pytest.mark.parametrize("loss", [cf.Norm1(), cf.NormInf()])
def test_an_exact_fit_from_a_larger_lam(loss):
    A, b = correlated(20, 80)
    spec = cf.Spec(loss, cf.Norm1(operator=cf.Difference(1)), 1e-7, cf.AtMost(cf.Norm1(), 1e3))
    problem = Regression(spec, prepare(A, b))
    solver = WarmStart(LargerLambda(ConicSolver(InteriorPoint())), solving.solution(problem).best.proposal)
    x = cp.Variable(80)
    least = cp.Problem(cp.Minimize(cp.norm1(cp.diff(x))), [A @ x == b, cp.norm1(x) <= 1e3]).solve(solver="HIGHS")
    assert solving.search(problem, [solver], 1e-8, Clock()).fit().objective == pytest.approx(1e-7 * least, rel=1e-6)


@pytest.mark.parametrize("units", [1, [1, 1e4, 1e-2, 1, 100, 1e-3]])
def test_a_default_grid_where_no_lam_is_large_enough(units):
    A, b = correlated(60, 6)
    spec = cf.Spec(cf.Norm2(), cf.GroupNorm([[0, 1, 2], [3, 4, 5]]), constraints=[cf.Bounds(0), cf.SumTo(1)])
    found = cf.path(spec, A * units, b)
    assert found.penalties[0] == pytest.approx(3**-0.5, rel=1e-4) and found.penalties[-1] > 0.65


def test_an_exact_non_negative_fit_has_exact_zeros():
    rng = np.random.default_rng(0)
    for shape in [(4, 3), (30, 10)] * 10:
        A, x = rng.integers(1, 9, shape) + 9 * np.eye(*shape), rng.integers(3, size=shape[1])
        assert ((cf.solve(cf.l2_regression(constraints=cf.Bounds(lower=0)), A, A @ x).coef == 0) == (x == 0)).all()


def test_a_long_signal_with_a_given_sum():
    y = np.random.default_rng(0).normal(size=50_000)
    fit = cf.solve(cf.l2_regression(constraints=cf.SumTo(1)), None, y)
    assert fit.coef == pytest.approx(y + (1 - y.sum()) / len(y), abs=1e-9)


@pytest.mark.parametrize("seed", [418, 592, 1330, 1360])
def test_groups_that_an_order_holds_at_zero_keep_no_specks(seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(40, 6)) * 10.0 ** rng.integers(-1, 3, 6), rng.normal(size=40)
    groups = cf.GroupNorm(rng.permutation(6).reshape(3, 2).tolist(), weights=[0, 1, 1])
    spec = cf.Spec(cf.SumSquares(), groups, rng.choice([10, 100, 1000]), cf.Linear(cf.Difference(1), lower=0), True)
    fit = cf.solve(spec, A, b)
    assert fit.objective == pytest.approx(cf.build(spec, A, b).solve(solver="CLARABEL"))
    assert np.diff(fit.coef).min() >= 0
