"""Each number of `certify.constants` that decides optimality, from both sides. Others have their own files."""

import numpy as np
import pytest
from pytest import approx

import convexfit as cf
from convexfit.certify import constants
from convexfit.certify.certificate import BudgetDual
from convexfit.certify.optimality import certify
from convexfit.convex.cones import Zero
from convexfit.regression import Regression
from convexfit.solvers.base import bare_proposal
from tests.own_terms import Insensitive

from .claims import EPS, HALF_AND_TWICE, UNITS, check, floats, in_cone, singles, stated

either_side = pytest.mark.parametrize(("share", "is_within"), HALF_AND_TWICE)
any_unit = pytest.mark.parametrize("unit", UNITS)


def test_the_numbers_are_these():
    assert {name: value for name, value in vars(constants).items() if name.isupper()} == {
        "EPS": EPS,
        "BACKWARD_ERROR": 2.0**-46,
        "LEAST_EIGENVALUE": 1e-8,
        "MOST_CANCELLATION": 1e-9,
        "LARGEST_MULTIPLIER": 1e9,
        "LONGEST_CHAIN": 32,
        "OUTLIER_CAP": 1e3,
        "EXACT_FIT": 2.0**-47,
        "KINK_ROUNDINGS": 32,
        "STIFF_EXACT_FIT": 1e-10,
        "LEAST_SPREAD": 2.0**-26,
        "STORAGE_CAP": 1e-2,
        "ANSWER_ROUNDING": 2.0**-50,
        "EXACT_ANSWER_ROUNDING": 1e-13,
        "TIE": 1e-12,
        "CONFLICT_MARGIN": 1e3,
        "LEADING_TERM": 1e-3,
        "ROW_ROUNDING": 2.0**-50,
        "ZERO_LIMIT_TOLERANCE": 1e-13,
        "MISS_MARGIN": 4,
    }


@any_unit
@either_side
def test_backward_error_holds_for_each_column_alone(unit, share, is_within):
    problem = stated(cf.l2_regression(), [[unit, 0], [unit, 0], [0, 1e9], [0, 1e9]], [-1, 1, -1e3, 1e3])
    off = share * 64 * EPS
    assert check(problem, [0, 0], [-2 * (1 - off), 2 * (1 + off), -2e3, 2e3]).is_optimal == is_within


@either_side
@pytest.mark.parametrize(("lam", "allowance"), [(1e6, 32 * 1e6 * 2 * EPS**2), (4e10, 2 * 1e-10**2)])
def test_a_stiff_penalty_adds_its_rounding_to_an_exact_fit_up_to_a_cap(lam, allowance, share, is_within):
    problem = stated(cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1)), lam), np.eye(2), [1, 1])
    point = np.full(2, 1 + np.sqrt(share * allowance / 2))
    assert check(problem, point, [0, 0], [[0]], is_precise=True).is_optimal == is_within
    assert not check(problem, point, [0, 0], [[0]]).is_optimal


@either_side
def test_backward_error_holds_for_the_intercept(share, is_within):
    problem, off = stated(cf.l2_regression(intercept=True), np.zeros((2, 1)), [-1, 1]), share * 64 * EPS
    assert check(problem, [0, 0], [-2 * (1 - off), 2 * (1 + off)]).is_optimal == is_within


@either_side
def test_backward_error_is_that_of_a_norms_dual_after_it_is_scaled(share, is_within):
    problem, off = stated(cf.Spec(cf.NormInf()), np.ones((2, 1)), [-1, 1]), share * 64 * EPS
    assert check(problem, [0], [-1024 * (1 - off), 1024 * (1 + off)]).is_optimal == is_within


def test_a_magnitude_that_overflows_excuses_nothing():
    problem = stated(cf.l1_regression(), [[1]], [0], constraints=(in_cone(singles(Zero, 2), [[1], [1]], [0, 0]),))
    assert check(problem, [0], [0], constraints=[[1e308, -1e308]]).gap == np.inf


@any_unit
@either_side
@pytest.mark.parametrize(("loss", "y"), [(cf.Norm1(), 1), (cf.Norm2(), 1e30)])
def test_largest_multiplier(loss, y, unit, share, is_within):
    """The gradient's size is 2: its terms' and the lengths'. Each of the two rows passes that on once more."""
    twice = in_cone(singles(Zero, 2), [[unit], [unit]], [0, 0])
    problem, huge = stated(cf.Spec(loss), [[1]], [1], constraints=(twice,)), share * 1e9 * 6
    assert check(problem, [0], [y], constraints=[[(1 + huge) / unit, -huge / unit]]).is_optimal == is_within


def tied_in_a_chain(links):
    """(x₀ − 1)² is least at 1, and equalities tie x₀ to x₁, x₁ to x₂, and so on. The last is stated twice."""
    G = np.diff(np.eye(links + 1), axis=0)
    chain = in_cone(singles(Zero, links + 1), [*G, G[-1]], np.zeros(links + 1))
    return stated(cf.l2_regression(), np.eye(1, links + 1), [1], constraints=(chain,))


@pytest.mark.parametrize("links", [1, 2, 3, 10, 34])
def test_cancelling_multipliers_down_a_chain_hide_no_gradient(links):
    multipliers = [*[-2] * (links - 1), 1e20, -1e20]
    assert check(tied_in_a_chain(links), np.zeros(links + 1), [2], constraints=[multipliers]).gap == np.inf


def test_rows_that_the_gradient_does_not_reach_may_have_any_multiplier():
    apart = in_cone(singles(Zero, 2), [[0, 1], [0, 1]], [0, 0])
    problem = stated(cf.l2_regression(), [[1, 0], [1, 0]], [1, 3], constraints=(apart,))
    assert check(problem, [2, 0], [-2, 2], constraints=[[1e20, -1e20]]).is_optimal


def test_a_budget_has_no_huge_multiplier_either():
    """Only 1 meets both constraints, so any multiplier is a right one."""
    problem = stated(cf.l2_regression(constraints=[cf.AtMost(cf.Norm1(), 1), cf.Bounds(lower=1)]), [[1]], [2])
    for size, is_within in (1e6, True), (1e20, False):
        duals = [BudgetDual(size + 2, [floats([size + 2])]), [-size]]
        assert check(problem, [1], [2], constraints=duals).is_optimal == is_within


@any_unit
@either_side
@pytest.mark.parametrize("outlier", [1e5, 1e12, 1e30])
def test_outlier_cap(unit, outlier, share, is_within):
    """Five typical residuals of 1 cost 5, and the objective rises from the median with a slope of 1."""
    problem = stated(cf.l1_regression(), np.ones((5, 1)), unit * floats([-1, -1, 0, 1, outlier]))
    assert check(problem, [unit * share * 1e-8 * 1e3 * 5], [-1, -1, 0, 1, 1]).is_optimal == is_within


def test_the_cap_follows_the_residuals_where_they_exceed_the_spread():
    problem = stated(cf.l1_regression(), np.zeros((5, 1)), [99, 99, 100, 101, 1e12])
    assert check(problem, [0], np.ones(5)).scale.objective == 1e3 * 5 * 100


@pytest.mark.parametrize("rows", [5, 501])
def test_an_outlier_among_equal_targets_buys_nothing(rows):
    b, y = np.ones(rows), np.full(rows, -1 / (rows - 1))
    b[1], y[1] = 1e12, 1
    problem = stated(cf.l1_regression(), np.ones((rows, 1)), b)
    assert check(problem, [1], y).is_optimal and not check(problem, [0], y).is_optimal


@any_unit
@either_side
@pytest.mark.parametrize(("level", "spread"), [(0, 1), (2.0**20, 1), (2.0**40, 2.0**14)])
def test_exact_fit_and_least_spread(unit, level, spread, share, is_within):
    """b spreads by 1, which counts as 2⁻²⁶ of its level if that is more."""
    b = unit * (level + floats([-1, 0, 1]))
    problem, off = stated(cf.l1_regression(), np.eye(3), b), np.full(3, unit * share * 32 * EPS * spread)
    evidence = check(problem, b, np.zeros(3), correction=off, is_precise=True)
    assert evidence.is_optimal == is_within
    assert evidence.certificate().rounding == approx(off.sum() * is_within, rel=1e-9, abs=0)
    assert evidence.certificate().gap == (0 if is_within else approx(1))


@any_unit
@either_side
@pytest.mark.parametrize(("size", "spread"), [(1, 2.0**-26), (2.0**40, 1)])
def test_a_target_of_zero_takes_its_scale_from_the_point_up_to_the_constraints(unit, size, spread, share, is_within):
    """|A||x| is `size`, or about that, and the bound alone makes it 1."""
    spec = cf.l1_regression(constraints=cf.Bounds(lower=unit, on=[0]))
    problem = stated(spec, [[1, 1, 1]] * 4, np.zeros(4))
    point = unit * floats([size, -size, share * 32 * EPS * spread * (1 + (size == 1))])
    assert check(problem, point, np.zeros(4), constraints=[[0]], is_precise=True).is_optimal == is_within


def rounded_away(cost, b):
    """The candidate fits the first row exactly. Rounding it moves that row's residual by `cost`."""
    problem, huge = stated(cf.l1_regression(), [[1, 1], [0, 0], [0, 0]], [cost, *b]), 2.0**60 * cost
    return check(problem, [huge, -huge], [0, *np.sign(b)], correction=floats([cost, 0]), is_precise=True)


@any_unit
@either_side
def test_storage_cap_beside_the_objective(unit, share, is_within):
    evidence = rounded_away(unit * share * 1e-2 * 1001, [unit, unit * 1000])
    assert evidence.is_unrounded_optimal and evidence.is_optimal == is_within
    assert evidence.certificate().rounding == approx(unit * share * 10.01 * is_within, rel=1e-9, abs=0)


@any_unit
@either_side
def test_storage_cap_beside_the_spread(unit, share, is_within):
    """The fit is exact, and four residuals of b's spread would cost 4."""
    cost, A = unit * share * 1e-2 * 4, [[1, 1, 0], [0, 0, 1], [0, 0, -1], [0, 0, 0]]
    problem, huge = stated(cf.l1_regression(), A, [cost, unit, -unit, 0]), 2.0**55 * cost
    evidence = check(problem, [huge, -huge, unit], np.zeros(4), correction=floats([cost, 0, 0]), is_precise=True)
    assert evidence.is_unrounded_optimal and evidence.is_optimal == is_within


@pytest.mark.parametrize(
    ("b", "spread"),
    [
        ([1, 3, 6, 10, 15], 4),
        ([5, 5, 5], 5),
        ([0, 0, 0, 8], 8),
        ([1, 1, 1, 9, 9], 1),
        ([4, 4, 4, 4, 5], 1),
        ([1, 1, 9, 9], 8),
        ([-7, 1, 9], 8),
    ],
    ids=str,
)
def test_the_spread_of_b_is_its_typical_deviation_or_at_most_its_level_if_it_is_mostly_constant(b, spread):
    evidence = check(stated(cf.Spec(cf.NormInf()), np.ones((len(b), 1)), b), [0], np.zeros(len(b)))
    assert evidence.scale.exact_fit == 32 * EPS * spread


def test_a_dead_zone_has_the_exact_fit_of_a_square():
    problem = stated(cf.Spec(Insensitive(0.5)), [[1], [1], [1]], [-2, 0, 2])
    evidence = certify(problem, bare_proposal(Regression(cf.Spec(Insensitive(0.5)), problem.data)).candidate, 1e-8)
    assert evidence.scale.exact_fit == (32 * EPS) ** 2 * 3 * 1.5
