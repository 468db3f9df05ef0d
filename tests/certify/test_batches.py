"""Many values of λ in one check, with and without screening."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.linalg import hadamard

import convexfit as cf
from convexfit.certify.optimality import certify
from convexfit.certify.screening import screened

from .claims import UNITS, check, claim, floats, stated, twice_the_residual

ORTHOGONAL = hadamard(4) / 2
TARGET = floats([8, -4, 2, 1])  # in those columns
LAMS = np.geomspace(20, 0.5, 19)


def lasso(is_wide, unit=1.0, lams=LAMS, matrix=np.asarray):
    """The problem, its optima and their residuals. Extra columns are halves of the others, so they stay at 0."""
    A = np.hstack([ORTHOGONAL, ORTHOGONAL / 2]) if is_wide else ORTHOGONAL
    optima = np.zeros((len(lams), A.shape[1]))
    optima[:, :4] = np.sign(TARGET) * np.maximum(abs(TARGET) - lams[:, None] / 2, 0)
    problem = stated(cf.lasso(), matrix(A), unit * ORTHOGONAL @ TARGET, lam=unit * lams)
    return problem, unit * optima, unit * (ORTHOGONAL @ TARGET - optima @ A.T)


def objectives(points, lams=LAMS):
    return ((TARGET - points[:, :4]) ** 2).sum(axis=1) + lams * abs(points).sum(axis=1)


@pytest.mark.parametrize("matrix", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("is_wide", [False, True])
def test_each_point_has_its_own_verdict(is_wide, unit, matrix):
    problem, optima, residuals = lasso(is_wide, unit, LAMS[2:], matrix)
    least, shares = objectives(optima / unit, LAMS[2:]), np.resize([0.5, 2, 0], len(optima))
    optima[:, 0] += unit * np.sqrt(shares * 1e-8 * least)
    evidence = check(problem, optima, 2 * residuals, [None])
    assert evidence.is_optimal.tolist() == (shares < 1).tolist()
    assert evidence.relative_gap == approx(shares * 1e-8, rel=1e-4, abs=1e-15)
    assert evidence.objective / unit**2 == approx(least * (1 + shares * 1e-8), rel=1e-13)


@given(st.integers(0, 10**6), st.booleans())
def test_the_gap_bounds_the_true_excess(seed, is_wide):
    rng, (problem, optima, residuals) = np.random.default_rng(seed), lasso(is_wide)
    points = optima * (1 + 10 ** rng.uniform(-6, 0) * rng.normal(size=optima.shape)) * (rng.random(optima.shape) < 0.9)
    gaps = check(problem, points, 2 * residuals * rng.uniform(0.5, 1.1, (len(LAMS), 1)), [None]).gap
    assert np.isfinite(gaps).any() and (gaps >= objectives(points) - objectives(optima) - 1e-12).all()


def test_screening_drops_the_columns_that_stay_at_zero():
    problem, optima, residuals = lasso(True)
    smaller, candidate = screened(problem, claim(optima, 2 * residuals, [None]))
    assert np.array_equal(smaller.data.A, ORTHOGONAL) and np.array_equal(candidate.point, optima[:, :4])
    assert smaller.lengths == approx([1, 1, 1, 1, np.linalg.norm(TARGET)])


@pytest.mark.parametrize("missing", range(4))
def test_screening_hides_no_missing_column(missing):
    problem, points, _ = lasso(True)
    is_needed = points[:, missing] != 0
    points[:, missing] = 0
    assert check(problem, points, twice_the_residual, [None]).is_optimal.tolist() == (~is_needed).tolist()


@pytest.mark.parametrize("count", [1, 2, 9, 18])
@pytest.mark.parametrize("weight", [1 / 16, 1, 16])
def test_screening_sees_a_gradient_that_is_too_large_at_one_point_only(weight, count):
    problem = stated(cf.lasso(), np.eye(2, 3), [1, 1], np.full(2, weight), lam=np.full(count, 4.0))
    for place in range(count):
        y = np.tile([0.0, 1.0], (count, 1))
        y[place, 0] = 4.04
        gaps = check(problem, np.zeros((count, 3)), y, [None]).gap
        assert np.flatnonzero(np.isinf(gaps)).tolist() == [place]


@pytest.mark.parametrize(
    ("first", "last", "is_dropped"),
    [(0, 0.9, True), (0.9, 0, True), (0.2, 0.95, True), (0, 1.1, False), (1.1, 0, False)],
)
def test_duals_on_a_line_are_screened_by_its_ends(first, last, is_dropped):
    problem = stated(cf.lasso(), np.eye(2, 3), [1, 1], lam=np.ones(5))
    y = np.outer(np.linspace(first, last, 5), [1, 0])
    assert screened(problem, claim(np.zeros((5, 3)), y, [None]))[1].point.shape[1] == (not is_dropped)


@pytest.mark.parametrize("duals", [[0, 1.5, 0.9], [0.9, 1.5, 0], [0.5, -1.2, 0.9], [0.9, 1.01, 0.5]], ids=str)
def test_duals_beyond_the_ends_of_their_line_are_not(duals):
    problem = stated(cf.lasso(), np.eye(2, 3), [1, 1], lam=np.ones(3))
    assert np.isinf(check(problem, np.zeros((3, 3)), np.outer(duals, [1, 0]), [None]).gap).tolist() == [0, 1, 0]


PENALTIES = [
    cf.Norm1(weights=np.arange(12) % 3),
    cf.Norm1() + cf.SumSquares(),
    cf.Norm1(on=[0, 5]) + 0.5 * cf.Norm1(),
    cf.Quantile(0.2),
    cf.Huber(0.5),
    cf.Norm2(),
]


@pytest.mark.parametrize("penalty", PENALTIES, ids=range(len(PENALTIES)))
@pytest.mark.parametrize("loss", [cf.SumSquares(), cf.Norm1(), cf.Norm2(), cf.NormInf()], ids=repr)
def test_a_batch_says_what_its_single_fits_say(loss, penalty):
    rng, lams = np.random.default_rng(0), np.geomspace(8, 0.5, 4)
    A = rng.normal(size=(5, 12)) * (np.arange(12) % 3 > 0) + 2.0**20 * np.eye(12)[1]
    problem = stated(cf.Spec(loss, penalty, intercept=True), A, rng.normal(size=5))
    points, duals = rng.normal(size=(4, 13)) * (np.arange(13) % 6 == 1), [None] * len(problem.penalties)
    y = np.outer([0.05, 0.9, 0.3, 1], [1, -1, 0.5, -0.5, 0])
    batch = check(replace(problem, lam=lams), points, y, duals)
    alone = [check(replace(problem, lam=lam), *each, duals) for lam, *each in zip(lams, points, y, strict=True)]
    assert np.isfinite(batch.gap).any()
    assert batch.gap == approx([float(each.gap) for each in alone])
    assert batch.objective == approx([each.objective for each in alone])
    assert batch.answer[:, -1] == approx([each.answer[-1] for each in alone])


def test_screening_leaves_alone_what_it_does_not_cover():
    def is_screened(spec, shape, dual=None, points=(2,)):
        problem = stated(spec, sp.eye_array(*shape), np.ones(shape[0]), lam=np.ones(2))
        return (
            screened(problem, claim(np.zeros((*points, shape[1])), np.zeros((2, shape[0])), [dual]))[0] is not problem
        )

    assert is_screened(cf.lasso(), (2, 3)) and is_screened(cf.lasso(), (1024, 1025))
    assert not any(is_screened(cf.lasso(), shape) for shape in [(3, 3), (4, 3), (1025, 1026)])
    assert not is_screened(cf.lasso(), (2, 3), dual=np.zeros((2, 3)))
    assert not is_screened(cf.lasso(), (2, 3), points=())
    assert not is_screened(cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1))), (2, 3))


def test_a_lam_of_zero_does_not_take_the_penalty_off_the_others():
    problem, *_ = lasso(False, lams=floats([1, 0]))
    evidence = check(problem, [TARGET, TARGET], np.zeros((2, 4)), [None])
    assert not evidence.is_optimal[0] and evidence.objective.tolist() == [15, 0]


def test_each_dual_of_a_norm_is_scaled_by_itself():
    problem = stated(cf.Spec(cf.NormInf(), cf.SumSquares()), np.ones((2, 1)), [-1, 1], lam=np.ones(2))
    evidence = check(problem, [[0], [1]], [[-0.5, 0.5], [-1.5, 1.5]], [None])
    assert evidence.gap.tolist() == [0, 2]


def test_a_broken_point_does_not_lift_the_outlier_cap_of_the_others():
    problem = stated(cf.Spec(cf.Norm1(), cf.SumSquares()), np.ones((5, 1)), [-1, -1, 0, 1, 1e12], lam=np.ones(3))
    evidence = check(problem, [[0], [0.5], [np.nan]], [[-1, -1, 0, 1, 1]] * 3, [None])
    assert evidence.is_optimal.tolist() == [True, False, False]


def test_a_tall_batch_sums_all_its_pieces():
    """Ridge on 2,500 ones, where b has a mean of 1."""
    b, lams = 1 + np.resize([1.0, -1.0], 2500), floats([2500, 7500])
    problem = stated(cf.ridge(), np.ones((2500, 1)), b, lam=lams)
    evidence = certify(problem, claim([[0.5], [0.5]], twice_the_residual, [None]), 1e-8)
    assert evidence.is_optimal.tolist() == [True, False] and evidence.objective.tolist() == [3750, 5000]
    assert evidence.slopes.loss == 0


def test_screening_keeps_an_intercept_of_zero():
    problem = stated(cf.lasso(intercept=True), np.eye(2, 3), [1, 3], lam=floats([8, 9]))
    assert not check(problem, np.zeros((2, 4)), twice_the_residual, [None]).is_optimal.any()


def test_each_chord_starts_where_the_last_one_ended():
    problem, duals = stated(cf.lasso(), np.eye(2, 3), [1, 1], lam=np.ones(18)), np.full(18, 0.5)
    duals[[8, 10]] = 0.8, 1.05
    gaps = check(problem, np.zeros((18, 3)), np.outer(duals, [1, 0]), [None]).gap
    assert np.flatnonzero(np.isinf(gaps)).tolist() == [10]


def test_each_objective_is_that_of_its_own_stored_intercept():
    A, b = floats([[0], [1], [2], [3]]), floats([0, 1, 0, 1])
    problem = stated(cf.ridge(intercept=True), A, 2.0**40 + b, lam=np.ones(2))
    evidence = check(problem, [[0, 0.1], [0, 0.3]], np.zeros((2, 4)), [None])
    assert evidence.loss == approx([((b - (c - 2.0**40)) ** 2).sum() for c in evidence.answer[:, 1]], rel=1e-13)


def bounded_lasso(is_wide, lower, upper):
    """With orthogonal columns, the optimum within bounds is the clipped one."""
    problem, optima, _ = lasso(is_wide)
    A, b = problem.data.A, problem.data.b
    problem = stated(cf.lasso(constraints=cf.Bounds(lower, upper)), A, b, lam=LAMS)
    return problem, np.clip(optima, lower, upper), optima


def check_bounded(problem, points, y=twice_the_residual):
    return check(problem, points, y, [None], [None] * len(problem.constraints))


BOUNDS = [(0, np.inf), (-np.inf, 0), (0, 0), (-1, 3)]
INFINITE_OBJECTIVES = pytest.mark.filterwarnings("ignore:invalid value encountered in subtract")


@INFINITE_OBJECTIVES
@pytest.mark.parametrize(("lower", "upper"), BOUNDS)
@pytest.mark.parametrize("is_wide", [False, True])
def test_a_batch_within_bounds(is_wide, lower, upper):
    problem, optima, unbounded = bounded_lasso(is_wide and upper != 3, lower, upper)
    evidence = check_bounded(problem, optima)
    assert evidence.is_optimal.all() and evidence.objective == approx(objectives(optima), rel=1e-14)
    assert check_bounded(problem, unbounded).is_optimal.tolist() == (optima == unbounded).all(axis=1).tolist()


@pytest.mark.parametrize("is_wide", [False, True])
@INFINITE_OBJECTIVES
def test_the_least_breach_of_a_bound_fails_its_point(is_wide):
    problem, points, _ = bounded_lasso(is_wide, 0, np.inf)
    points[5, 1] = -1e-300
    assert np.flatnonzero(~check_bounded(problem, points).is_optimal).tolist() == [5]


@pytest.mark.parametrize(("lower", "upper", "missing"), [(0, np.inf, 0), (0, np.inf, 2), (-np.inf, 0, 1)])
def test_a_bound_hides_no_column_that_it_lets_in(lower, upper, missing):
    problem, points, _ = bounded_lasso(True, lower, upper)
    is_needed = points[:, missing] != 0
    points[:, missing] = 0
    assert is_needed.any() and check_bounded(problem, points).is_optimal.tolist() == (~is_needed).tolist()


@INFINITE_OBJECTIVES
def test_screening_drops_a_column_that_a_sign_holds_but_none_that_a_bound_forces():
    problem, points, _ = bounded_lasso(True, 0, np.inf)
    assert screened(problem, claim(points, twice_the_residual, [None], [None]))[1].point.shape[1] == 3
    forcing = bounded_lasso(True, np.where(np.arange(8) == 7, 1e-9, 0), np.inf)[0]
    assert not check_bounded(forcing, points).is_optimal.any()


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from(BOUNDS[:3]))
def test_within_bounds_the_gap_bounds_the_true_excess(seed, is_wide, bounds):
    rng, (problem, optima, _) = np.random.default_rng(seed), bounded_lasso(is_wide, *bounds)
    points = optima * np.exp(10 ** rng.uniform(-6, 0) * rng.normal(size=optima.shape))
    points *= rng.random(optima.shape) < 0.9
    y = 2 * (problem.data.b - optima @ problem.data.A.T) * rng.uniform(0.5, 1.1, (len(LAMS), 1))
    gaps = check_bounded(problem, points, y).gap
    assert np.isfinite(gaps).any() and (gaps >= objectives(points) - objectives(optima) - 1e-12).all()


@pytest.mark.parametrize(("constraint", "lams"), [(cf.SumTo(1), [2.0, 1]), (cf.Bounds(lower=0), [0.0, 0])])
def test_a_batch_never_ignores_a_constraint(constraint, lams):
    problem = stated(cf.lasso(constraints=constraint), ORTHOGONAL, TARGET, lam=floats(lams))
    with pytest.raises(ValueError, match="no constraints but bounds"):
        check_bounded(problem, np.zeros((2, 4)))
