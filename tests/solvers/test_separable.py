"""Groups, signs, boxes, weights and unpenalised columns: the answers match plain cvxpy's, and come the fast way."""

import subprocess
import sys
from dataclasses import dataclass
from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import convexfit as cf
from convexfit.solvers.lasso import screening
from tests.samples import scattered

PENALTIES = ["lasso", "net", "ridge", "group", "sparse group", "group net", "group beside lasso"]
BOUNDS = ["none", "signs", "box", "mixed"]
SHAPES = [(60, 12), (25, 24), (12, 40)]


@dataclass
class Case:
    """A model in plain arrays, from which both the spec and the reference are written."""

    A: np.ndarray
    b: np.ndarray
    w: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    groups: list
    group_weights: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    intercept: bool

    def spec(self, lam=1.0):
        terms = [kind(weights=w) for kind, w in [(cf.Norm1, self.l1), (cf.SumSquares, self.l2)] if w.any()]
        terms += [cf.GroupNorm(self.groups, weights=self.group_weights)] if self.groups else []
        is_bounded = np.isfinite([self.lower, self.upper]).any()
        bounds = [cf.Bounds(lower=self.lower, upper=self.upper)] if is_bounded else []
        return cf.Spec(cf.SumSquares(), sum(terms[1:], terms[0]), lam, constraints=bounds, intercept=self.intercept)

    def objective(self, x, c, lam):
        norms = sum(w * cp.norm(x[group]) for group, w in zip(self.groups, self.group_weights, strict=True))
        loss = self.w @ cp.square(self.b - self.A @ x - c)
        return loss + lam * (self.l1 @ cp.abs(x) + self.l2 @ cp.square(x) + norms)

    def check(self, coef, intercept, lam):
        x, c = cp.Variable(len(coef)), cp.Variable() if self.intercept else 0
        limits = [x[j] >= self.lower[j] for j in [np.flatnonzero(np.isfinite(self.lower))] if len(j)]
        limits += [x[j] <= self.upper[j] for j in [np.flatnonzero(np.isfinite(self.upper))] if len(j)]
        least = cp.Problem(cp.Minimize(self.objective(x, c, lam)), limits).solve(solver="CLARABEL")
        assert (self.lower <= coef).all() and (coef <= self.upper).all()
        assert self.objective(coef, intercept, lam).value == pytest.approx(least, rel=1e-6)

    def lams(self, count, depth=1e-2):
        return 2 * abs((self.w * self.b) @ self.A).max() * np.geomspace(1, depth, count)


def generated(seed, penalty, bounds, shape, density=1.0):
    rng, (m, n) = np.random.default_rng(seed), shape
    A = (rng.normal(size=shape) + rng.choice([0, 1]) * rng.normal(size=(m, 1))) * rng.lognormal(0, 0.5, n)
    A *= rng.random(shape) < density
    b = A[:, :6] @ rng.normal(size=6) + rng.normal(size=m) + 1
    order = rng.permutation(n)
    penalised = order[rng.choice([0, 2]) :]
    grouped = penalised[: n // 2 if "beside" in penalty else n] if "group" in penalty else penalised[:0]
    l1, l2 = np.zeros((2, n))
    if penalty in ("lasso", "net", "sparse group", "group beside lasso"):
        l1[penalised] = rng.uniform(0.5, 2, len(penalised))
        l1[grouped] *= "beside" not in penalty
    if penalty in ("net", "ridge", "group net"):
        l2[penalised] = rng.uniform(0.1, 1, len(penalised))
    cuts = np.cumsum(rng.integers(1, 8, n))
    groups = [each.tolist() for each in np.split(grouped, cuts) if len(each)]
    choices = {
        "none": [(-np.inf, np.inf)],
        "signs": [(0, np.inf), (0, np.inf), (-np.inf, 0), (-np.inf, np.inf)],
        "box": [(-0.1, 0.3)],
        "mixed": [(0, np.inf), (0, 0.2), (-0.1, np.inf), (0, 0), (0.1, 0.5), (-np.inf, -0.05), (0.1, 0.1)],
    }[bounds]
    lower, upper = rng.choice(np.array(choices, dtype=float), n).T
    lower[grouped], upper[grouped] = np.minimum(lower[grouped], 0), np.maximum(upper[grouped], 0)
    w = rng.uniform(0.2, 3, m) if rng.random() < 0.5 else np.ones(m)
    return Case(A, b, w, l1, l2, groups, rng.uniform(0.5, 2, len(groups)), lower, upper, bool(rng.random() < 0.5))


def in_one_batch():
    """Within this, a path that solves any λ on its own fails."""
    return patch("convexfit.related.points.solution", side_effect=AssertionError("a λ was solved on its own"))


def models(test):
    kinds = map(st.sampled_from, [PENALTIES, BOUNDS, SHAPES, [np.asarray, sp.csr_array]])
    return settings(max_examples=60, deadline=None, derandomize=True)(given(st.integers(0, 2**32), *kinds)(test))


@pytest.mark.usefixtures("without_small_methods")
@models
def test_one_fit(seed, penalty, bounds, shape, layout):
    case = generated(seed, penalty, bounds, shape)
    lam = case.lams(5)[seed % 5]
    fit = cf.solve(case.spec(lam), layout(case.A), case.b, weights=case.w)
    case.check(fit.coef, fit.intercept, lam)
    assert fit.solver in (["active set"] if penalty != "ridge" else ["active set", "block pivoting", "closed form"])


@models
def test_a_path(seed, penalty, bounds, shape, layout):
    case = generated(seed, penalty, bounds, shape)
    with in_one_batch():
        path = cf.path(case.spec(), layout(case.A), case.b, weights=case.w, lams=case.lams(15))
    for i in (seed % 14, 14):
        case.check(path.coefs[i], path.intercepts[i], path.lams[i])


@pytest.mark.parametrize("bounds", BOUNDS)
@pytest.mark.parametrize("penalty", ["lasso", "net", "group", "sparse group"])
@pytest.mark.parametrize("shape", [(20, 900), (900, 280)], ids=["wide", "tall"])
def test_a_working_set_misses_no_column(shape, penalty, bounds):
    """One fit and a path choose their columns in different ways, and each is certified on all of them."""
    case = generated(0, penalty, bounds, shape)
    with in_one_batch():
        path = cf.path(case.spec(), case.A, case.b, weights=case.w, lams=case.lams(10, 0.03))
    fit = cf.solve(case.spec(path.lams[-1]), case.A, case.b, weights=case.w)
    assert fit.solver == "active set" and fit.objective == pytest.approx(path.objectives[-1], rel=1e-9)


@pytest.mark.parametrize("bounds", ["none", "signs", "box"])
@pytest.mark.parametrize("penalty", ["lasso", "group", "sparse group", "group beside lasso"])
def test_the_default_grid_starts_where_the_first_coefficient_enters(penalty, bounds):
    case = generated(3, penalty, bounds, (30, 40))
    is_penalised = (case.l1 > 0) | np.isin(np.arange(40), [j for group in case.groups for j in group])
    case.lower[~is_penalised], case.upper[~is_penalised] = -np.inf, np.inf
    with in_one_batch():
        path = cf.path(case.spec(), case.A, case.b, weights=case.w)
    assert not path.coefs[0, is_penalised].any()
    assert cf.solve(case.spec(0.9999 * path.lams[0]), case.A, case.b, weights=case.w).coef[is_penalised].any()


def test_orthonormal_groups_are_shrunk_by_the_formula():
    b = np.array([3.0, 4, 0.3, -0.4, -6, 8])
    fit = cf.solve(cf.Spec(cf.SumSquares(), cf.GroupNorm([[0, 1], [2, 3], [4, 5]]), 2), np.eye(6), b)
    assert fit.coef == pytest.approx([2.4, 3.2, 0, 0, -5.4, 7.2], rel=1e-13, abs=0)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from(PENALTIES), st.sampled_from(BOUNDS))
def test_coordinate_descent(seed, penalty, bounds):
    case = generated(seed, penalty, bounds, (80, 40), density=0.2)
    with in_one_batch(), patch.object(screening, "MANY_ENTRIES", 0):
        path = cf.path(case.spec(), sp.csc_array(case.A), case.b, weights=case.w, lams=case.lams(4, 0.03))
    case.check(path.coefs[-1], path.intercepts[-1], path.lams[-1])


@pytest.mark.parametrize("penalty", ["group", "sparse group"])
def test_groups_that_all_but_interpolate(penalty):
    """As λ falls, the fit tends to the interpolant with the least penalty, and the objective to λ times that."""
    case, x, c = generated(1, penalty, "none", (12, 40)), cp.Variable(40), cp.Variable()
    case.intercept, lam = True, case.lams(2, 1e-10)[-1]
    fit = cf.solve(case.spec(lam), case.A, case.b, weights=case.w)
    least = cp.Problem(cp.Minimize(case.objective(x, c, 1)), [case.A @ x + c == case.b]).solve(solver="CLARABEL")
    assert fit.solver == "active set" and fit.objective / lam == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("bounds", ["signs", "box"])
def test_a_ridge_within_bounds_with_many_more_columns_than_rows(bounds):
    case = generated(2, "ridge", bounds, (15, 300))
    with in_one_batch():
        path = cf.path(case.spec(), case.A, case.b, weights=case.w, lams=case.lams(4))
    case.check(path.coefs[-1], path.intercepts[-1], path.lams[-1])


@pytest.mark.parametrize("penalty", ["lasso", "sparse group"])
def test_cross_validation_scores_the_folds_own_fits(penalty):
    case, halves = generated(4, penalty, "mixed", (60, 12)), (np.arange(30), np.arange(30, 60))
    lams, errors = case.lams(3), np.zeros(3)
    found = cf.cross_validate(case.spec(), case.A, case.b, lams=lams, folds=[halves, halves[::-1]])
    for i, lam in enumerate(lams):
        for train, test in (halves, halves[::-1]):
            problem = cf.build(case.spec(lam), case.A[train], case.b[train])
            problem.solve(solver="CLARABEL")
            intercept = problem.var_dict["intercept"].value if case.intercept else 0
            errors[i] += ((case.b[test] - case.A[test] @ problem.var_dict["coef"].value - intercept) ** 2).mean() / 2
    assert found.scores == pytest.approx(errors, rel=1e-3)


@pytest.mark.parametrize(("size", "step"), [(4, "solved on the triangular factor of"), (5, "replaced the 1,000 rows")])
def test_tall_data_is_factorised_whole_only_if_the_groups_overlap(size, step):
    case = generated(0, "lasso", "none", (1000, 261))
    groups = cf.GroupNorm([list(range(j, j + size)) for j in range(0, 260, 4)])
    fit = cf.solve(cf.Spec(cf.SumSquares(), groups, case.lams(2, 0.5)[-1]), case.A, case.b)
    assert fit.steps[1].startswith(step)


def test_small_fits_need_no_compiler():
    script = """
import sys, numpy as np, scipy.sparse as sp, convexfit as cf
rng, groups = np.random.default_rng(0), cf.GroupNorm(np.arange(1000).reshape(-1, 5).tolist())
for A in rng.normal(size=(100, 1000)), sp.random_array((200, 1000), density=0.05, rng=rng):
    for penalty in groups, cf.Norm1():
        cf.path(cf.Spec(cf.SumSquares(), penalty, constraints=cf.Bounds(0, 1)), A, rng.normal(size=A.shape[0]))
sys.exit("numba" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("layout", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("kind", ["a row of its own", "an exact fit", "nearly dependent"])
@pytest.mark.parametrize("seed", range(4))
def test_above_lam_max_groups_leave_least_squares_on_the_free_columns(seed, kind, layout):
    rng, m = np.random.default_rng(seed), 4 if kind == "an exact fit" else 15
    A, b, w = rng.normal(size=(m, 10)), rng.normal(size=m), rng.uniform(0.2, 3, m)
    if kind == "a row of its own":
        A[1:, 0] = 0
    else:
        A[:, :4] += 1e5 if kind == "nearly dependent" else 100
    root = np.sqrt(w)
    expected = np.linalg.lstsq(root[:, None] * A[:, :4], root * b)[0]
    spec = cf.Spec(cf.SumSquares(), cf.GroupNorm([[4, 5, 6], [7, 8, 9]]))
    path = cf.path(spec, layout(A), b, weights=w, lams=[1e18, 1e12, 1e6])
    assert not path.coefs[:, 4:].any()
    assert path.coefs[:, :4] == pytest.approx(np.tile(expected, (3, 1)), rel=1e-6)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_a_sample_of_rows_that_misleads_costs_no_column(layout):
    """The columns that matter are 0 on the first rows and on every fourth, and all share a strong factor."""
    rng = np.random.default_rng(0)
    A = rng.normal(size=(1200, 300)) + rng.normal(size=(1200, 1))
    A[:300, :8] = A[::4, :8] = 0
    b = A[:, :8] @ rng.uniform(1, 2, 8) + rng.normal(size=1200)
    fit = cf.solve(cf.lasso(lam := 0.05 * abs(b @ A).max()), layout(A), b)
    gradient = 2 * (b - A @ fit.coef) @ A
    assert fit.steps[1].startswith("solved on the triangular factor of") and fit.coef[:8].all()
    assert gradient == pytest.approx(np.where(fit.coef, lam * np.sign(fit.coef), gradient.clip(-lam, lam)), rel=1e-9)


@pytest.mark.parametrize("intercept", [False, True])
def test_one_fit_by_coordinate_descent_misses_no_column(intercept):
    A, b = scattered(300, 1500, 9000)
    A, w = abs(A), np.random.default_rng(0).uniform(0.2, 3, 300)
    spec = cf.Spec(2 * cf.SumSquares(), cf.Norm1(), lam := 0.2 * abs((w * b) @ A).max(), intercept=intercept)
    with patch.multiple(screening, MANY_ENTRIES=0, DESCENT_SPARES=10, SPARE_COLUMNS=2):
        fit = cf.solve(spec, A, b, weights=w)
    gradient = 4 * (w * (b - A @ fit.coef - fit.intercept)) @ A
    assert fit.solver == "active set"
    assert gradient == pytest.approx(np.where(fit.coef, lam * np.sign(fit.coef), gradient.clip(-lam, lam)), rel=1e-8)
