"""The batch certificate must accept optima, and must never claim a smaller gap than a point really has."""

from unittest.mock import Mock

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit.certify.batch import certify_batch
from convexfit.engines.lasso import lasso_coefs
from convexfit.problem import Problem
from convexfit.problem.data import prepare
from convexfit.problem.penalised import Penalised

PENALTIES = {
    "lasso": (cf.Norm1(), lambda x: cp.norm1(x)),
    "ridge": (cf.SumSquares(), lambda x: cp.sum_squares(x)),
    "net": (cf.Norm1() + 2 * cf.SumSquares(), lambda x: cp.norm1(x) + 2 * cp.sum_squares(x)),
    "mixed": (
        cf.Norm1(on=[1, 2, 3], weights=[1, 2, 3]) + cf.SumSquares(on=[3, 4]),
        lambda x: cp.abs(x[1:4]) @ [1, 2, 3] + cp.sum_squares(x[3:5]),
    ),
    "tikhonov": (cf.SumSquares(operator=cf.Difference(2)), lambda x: cp.sum_squares(cp.diff(x, 2))),
}
LAMS = np.array([40.0, 3.0, 0.2])


def judge(spec, A, b, lams, coefs, intercepts, weights=None):
    problem = Problem(spec, prepare(A, b, weights))
    return certify_batch(Penalised.of(problem), problem.data, lams, coefs, intercepts)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from(list(PENALTIES)), st.booleans(), st.booleans())
def test_gap_bounds_the_true_excess(seed, name, intercept, sparse):
    rng = np.random.default_rng(seed)
    A, b, w = rng.standard_normal((15, 6)) + 1, 3 * rng.standard_normal(15) + 2, rng.integers(1, 4, 15)
    penalty, expression = PENALTIES[name]
    x, c = cp.Variable(6), cp.Variable()
    loss = w @ cp.square(b - A @ x - c * intercept)
    for lam in LAMS:
        objective = loss + lam * expression(x)
        optimum = cp.Problem(cp.Minimize(objective + c**2 * (not intercept))).solve(solver="CLARABEL")
        sizes = np.array([0, 1e-3, 1e-2, 1, 100])
        coefs = x.value + sizes[:, None] * rng.standard_normal((5, 6))
        intercepts = intercept * (c.value + sizes * rng.standard_normal(5))
        spec = cf.Spec(cf.SumSquares(), penalty, intercept=intercept)
        found = judge(spec, scipy.sparse.csr_array(A) if sparse else A, b, np.full(5, lam), coefs, intercepts, w)
        objectives = found.losses + lam * found.penalties
        x.value, c.value = coefs[-1], intercepts[-1]
        assert_allclose(objectives[-1], objective.value)
        assert (objectives * (1 - found.gaps) <= optimum * (1 + 1e-7)).all()
        assert found.gaps[0] < 1e-3


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((20, 3000))
    b = A[:, 0] + rng.standard_normal(20)
    lams = 2 * abs(b @ A).max() * np.geomspace(1, 0.1, 80)
    return A, b, lams


@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
def test_accepts_the_optimum_in_any_units(wide, unit):
    A, b, lams = wide
    coefs, intercepts = lasso_coefs(A, b, lams, np.ones(3000), np.zeros(3000), free=np.ones(20))
    assert (
        judge(cf.lasso(intercept=True), A * unit, b / unit, lams, coefs / unit**2, intercepts / unit).gaps.max() < 1e-12
    )


def test_screening_hides_no_missing_column(wide):
    A, b, lams = wide
    optimal = lasso_coefs(A, b, lams, np.ones(3000), np.zeros(3000))[0]
    for j in np.flatnonzero(optimal.any(axis=0)):
        blind = np.where(np.arange(3000) == j, 0, A)
        coefs = lasso_coefs(blind, b, lams, np.ones(3000), np.zeros(3000))[0]
        gaps = judge(cf.lasso(), A, b, lams, coefs, np.zeros(80)).gaps
        assert np.array_equal(gaps > 1e-10, optimal[:, j] != 0)


@pytest.mark.parametrize(("offset", "passes"), [(0, 0), (1e5, 1)])
def test_tall_data_is_read_again_only_if_its_gram_matrix_is_too_rough(offset, passes):
    rng = np.random.default_rng(2)
    A = rng.standard_normal((3000, 5))
    b, lams = A[:, 0] + rng.standard_normal(3000) + offset, 30 * LAMS
    coefs, intercepts = lasso_coefs(A, b, lams, np.ones(5), np.zeros(5), free=np.ones(3000))
    problem = Problem(cf.lasso(intercept=True), prepare(A, b))
    problem.data.fold = Mock(wraps=problem.data.fold)
    found = certify_batch(Penalised.of(problem), problem.data, lams, coefs, intercepts)
    assert problem.data.fold.call_count == passes and found.gaps.max() < 1e-8
    assert_allclose(found.losses, ((b - coefs @ A.T - intercepts[:, None]) ** 2).sum(axis=1), rtol=1e-10)
    for wrong in (coefs * 1.001, intercepts), (coefs, intercepts + 0.001):
        assert certify_batch(Penalised.of(problem), problem.data, lams, *wrong).gaps.min() > 1e-7


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 1e30, 1e200])
@pytest.mark.parametrize("name", PENALTIES)
def test_a_wild_point_is_not_certified(name, wrong):
    A = np.random.default_rng(1).standard_normal((12, 6))
    A[:, 1] = A[:, 0]
    coefs = np.tile([wrong, -wrong, 0, 0, 0, 0], (3, 1))
    assert (judge(cf.Spec(cf.SumSquares(), PENALTIES[name][0]), A, A[:, 2], LAMS, coefs, np.zeros(3)).gaps > 0.5).all()


@pytest.mark.parametrize(
    "spec",
    [
        cf.l2_regression(),
        cf.Spec(cf.Huber(1.0), cf.Norm1()),
        cf.lasso(constraints=[cf.Bounds(lower=0)]),
        cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1))),
        cf.Spec(cf.SumSquares(), cf.Norm1() + cf.SumSquares(operator=cf.Difference(1))),
    ],
)
def test_other_forms_are_declined(spec):
    assert Penalised.of(Problem(spec, prepare(np.eye(3), np.ones(3)))) is None
