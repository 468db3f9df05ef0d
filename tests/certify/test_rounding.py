"""Rounding errors count against a candidate, so a huge point buys no allowance."""

import numpy as np
import pytest
from pytest import approx

import convexfit as cf
from convexfit.certify.certificate import Candidate

from .claims import EPS, HALF_AND_TWICE, check, floats, stated

TWINS = floats([[1, 1, 1], [1, 1, -1]])  # the first two columns are the same


@pytest.mark.parametrize("is_precise", [False, True])
@pytest.mark.parametrize(("share", "is_within"), HALF_AND_TWICE)
def test_the_rounding_error_of_the_residuals_must_fit_within_tol(is_precise, share, is_within):
    """The point is optimal, with an objective of 2. Each residual sums terms of size 2 · huge."""
    huge = share * 1e-8 * 2 / (4 * EPS ** (1 + is_precise))
    problem = stated(cf.l1_regression(), np.ones((2, 2)), [-1, 1])
    assert check(problem, [huge, -huge], [-1, 1], is_precise=is_precise).is_optimal == is_within


def test_a_candidate_is_not_precise_unless_it_says_so():
    assert not Candidate(np.zeros(1), None).is_precise


@pytest.mark.parametrize(("share", "is_within"), HALF_AND_TWICE)
def test_so_must_that_of_a_penalty_whose_terms_cancel(share, is_within):
    spec = cf.Spec(cf.Norm1(), cf.Norm1(operator=cf.Difference(1)), 4)
    huge = share * 1e-8 / (4 * 2 * EPS)
    assert check(stated(spec, np.zeros((1, 2)), [1]), [huge, huge], [1], [[0]]).is_optimal == is_within


@pytest.mark.parametrize(("share", "is_within"), HALF_AND_TWICE)
def test_so_must_that_of_a_constraint_whose_terms_cancel(share, is_within):
    spec = cf.l1_regression(constraints=[cf.Linear([1, -1], lower=0), cf.Linear([1, -1], upper=0)])
    huge, problem = share * 1e-8 / (2 * 2 * EPS), stated(spec, np.zeros((1, 2)), [1])
    assert check(problem, [huge, huge], [1], constraints=[[-1], [-1]]).is_optimal == is_within


def test_bounds_and_plain_penalties_have_no_rounding_error():
    spec = cf.lasso(1, constraints=cf.Bounds(lower=1e9))
    evidence = check(stated(spec, [[0]], [1]), [1e9], [2], [[1]], [[-1]])
    assert evidence.is_optimal and evidence.error == 0


@pytest.mark.parametrize("huge", [1e10, 1e20, 1e25, 1e40])
@pytest.mark.parametrize("is_precise", [False, True])
@pytest.mark.parametrize("limit", [-5, 0.5])
@pytest.mark.parametrize("b", [[2, 0], [0, 0]])
def test_huge_coefficients_that_cancel_buy_nothing(b, limit, is_precise, huge):
    """An exact fit is to be had, whether or not the bound rules out 0."""
    A = np.column_stack([TWINS, [0, 1]])
    problem = stated(cf.l1_regression(constraints=cf.Bounds(lower=limit, on=[2])), A, b)
    assert not check(problem, [huge, -huge, 3, 0], [0, 0], constraints=[[0]], is_precise=is_precise).is_optimal


def test_a_far_point_has_no_bound_above_the_optimum():
    """Its objective and its gap are huge, and their difference is mostly rounding error."""
    for loss, y, optimum in (cf.SumSquares(), [-0.2, 0.2], 0.02), (cf.Norm1(), [-1, 1], 0.2):
        problem = stated(cf.Spec(loss), np.ones((2, 1)), [0.1, 0.3])
        for far in np.geomspace(1e3, 1e18, 30):
            assert check(problem, [far], y).certificate().lower_bound <= optimum


def test_rounding_is_reported_only_where_it_decides():
    problem = stated(cf.l2_regression(), np.ones((4, 1)), 2.0**52 + floats([0, 1, -64, 65]))
    for share, is_within in HALF_AND_TWICE:  # rounding costs 1 of 8321
        options = {"correction": floats([0.5]), "is_precise": True, "tol": 1 / 8321 / share}
        certificate = check(problem, [2.0**52], [-1, 1, -129, 129], **options).certificate()
        assert certificate.verdict == "optimal"
        assert (certificate.gap, certificate.rounding) == ((approx(1 / 8321), 0) if is_within else (0, 1))
