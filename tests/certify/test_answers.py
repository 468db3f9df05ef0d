"""Somebody else's answer, measured against our own optimum."""

import numpy as np
import pytest
from pytest import approx

import convexfit as cf
from convexfit.certify import answers
from convexfit.certify.answers import Reference
from convexfit.certify.optimality import certify

from .claims import EPS, HALF_AND_TWICE, UNITS, claim, floats, stated
from .planted import FRAMES, OPTIMUM, PAIRS, planted

either_side = pytest.mark.parametrize(("share", "is_within"), HALF_AND_TWICE)
ONES = np.ones((2, 1))


def reference(problem, candidate):
    return Reference(problem, candidate, certify(problem, candidate, 1e-8))


def appraised(ours, answer, tol=1e-8):
    with np.errstate(all="ignore"):
        return ours.appraise(floats(answer), tol)


def verdict_for(is_within):
    return "optimal" if is_within else "suboptimal"


def mean(point=2, y=(-2, 2), **options):
    """The objective is 2 + 2(x − 2)²."""
    spec = cf.l2_regression(**options)
    return reference(stated(spec, ONES, [1, 3]), claim([point], y, constraints=[[0]] * len(spec.constraints)))


@pytest.mark.parametrize(("loss", "rest"), PAIRS)
def test_half_of_tol_is_optimal_and_twice_is_not(loss, rest):
    case = planted(loss, rest)
    for frame in FRAMES[1:3]:
        problem, candidate = case.posed(frame)
        ours = reference(problem, candidate(OPTIMUM))
        for share, is_within in HALF_AND_TWICE:
            found = appraised(ours, candidate(case.above_by(share * 1e-6)).point, 1e-6)
            assert found.verdict == verdict_for(is_within) and found.gap == approx(share * 1e-6, rel=1e-4)
            assert found.objective / frame.b**case.loss.degree == approx(case.optimum * (1 + share * 1e-6), rel=1e-12)


@either_side
def test_an_answer_has_the_users_intercept(share, is_within):
    problem = stated(cf.l2_regression(intercept=True), np.zeros((4, 1)), 2.0**30 + floats([0, 1, 3, 4]))
    ours = reference(problem, claim([0, 1], [-4, -2, 2, 4]))  # the offset is b's second entry
    assert appraised(ours, [0, 2.0**30 + 2 + np.sqrt(share * 1e-8 * 10 / 4)]).verdict == verdict_for(is_within)


@either_side
@pytest.mark.parametrize("unit", UNITS)
def test_answer_rounding(unit, share, is_within):
    """The objective is 2, and each entry may be 4 ε off, which is 1 / 1024 here."""
    problem = stated(cf.l1_regression(), [[1], [0]], [unit * 2.0**40, unit * 2])
    ours = reference(problem, claim([unit * 2.0**40], [0, 1], is_precise=True))
    assert ours.allowance == approx(unit * 2**0.5 / 1024, rel=1e-9, abs=0)  # spread evenly over both rows
    assert appraised(ours, [unit * (2.0**40 + share * 2**0.5 / 1024)]).verdict == verdict_for(is_within)


@either_side
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("objective", [0, EPS])
def test_exact_answer_rounding(objective, unit, share, is_within):
    problem = stated(cf.l1_regression(), ONES, [unit, unit * (1 + objective)])
    ours = reference(problem, claim([unit], [-1, 1]))
    found = appraised(ours, [unit * (1 + share * 1e-13)], tol=1e-13)
    assert found.verdict == verdict_for(is_within) and (found.gap == 0) == is_within


@either_side
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("spec", [cf.l1_regression(), cf.l2_regression()], ids=str)
def test_on_an_exact_fit_each_row_is_held_to_a_tenth_of_tol(spec, unit, share, is_within):
    """The first row's terms add up to 2, and the spread of b is far larger."""
    b = unit * floats([1, 2.0**6, 2.0**7])
    ours = reference(stated(spec, np.eye(3), b), claim(b, [0, 0, 0], is_precise=True))
    found = appraised(ours, b * [1 + 2 * share * 1e-5, 1, 1], tol=1e-4)
    assert found.verdict == verdict_for(is_within) and found.gap == approx(share * 1e-4, rel=1e-6)


@either_side
def test_on_an_exact_fit_an_offset_buys_nothing(share, is_within):
    b = 2.0**10 + floats([-1, 0, 1])
    ours = reference(stated(cf.l2_regression(), np.eye(3), b), claim(b, [0, 0, 0], is_precise=True))
    assert appraised(ours, b + share * 1e-7, tol=1e-6).verdict == verdict_for(is_within)


@either_side
def test_on_an_exact_fit_the_rows_of_a_penalty_count_too(share, is_within):
    spec = cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1)))
    ours = reference(stated(spec, [[1, 0]], [1]), claim([1, 1], [0], [[0]], is_precise=True))
    assert appraised(ours, [1, 1 + 2 * share * 1e-7], tol=1e-6).verdict == verdict_for(is_within)


@pytest.mark.parametrize(("share", "is_exact"), [*HALF_AND_TWICE, (1, True)])
def test_a_fit_is_exact_if_its_objective_is_within_the_answers_rounding(share, is_exact):
    problem = stated(cf.l1_regression(), np.ones((4, 1)), [1, 1, 1, 1 + share * 16 * EPS])
    ours = reference(problem, claim([1], [-1, 0, 0, 1]))
    assert ours.allowance == approx(4 * (1e-13 if is_exact else 4 * EPS), abs=0)


def test_the_allowance_prices_penalties_and_constraints_whose_terms_cancel():
    A, point, step = np.zeros((1, 2)), [2.0**30, 2.0**30], 4 * EPS * 2.0**30
    spec = cf.Spec(cf.Norm1(), cf.Norm1(operator=cf.Difference(1)), 3)
    assert reference(stated(spec, A, [1]), claim(point, [1], [[0]])).allowance == approx(3 * 2 * step)
    spec = cf.l1_regression(constraints=[cf.Linear([1, -1], lower=0), cf.Linear([1, -1], upper=0)])
    assert reference(stated(spec, A, [1]), claim(point, [1], constraints=[[-5], [-5]])).allowance == approx(20 * step)


def test_the_allowance_is_at_most_the_storage_cap():
    ours = reference(
        stated(cf.l1_regression(), np.ones((2, 2)), [-1, 1]), claim([1e18, -1e18], [-1, 1], is_precise=True)
    )
    assert ours.allowance == approx(1e-2 * 4)  # two residuals of 2, the spread of b


@pytest.mark.parametrize("huge", [1e6, 1e15, 1e20, 1e40])
def test_a_huge_answer_buys_nothing(huge):
    problem = stated(cf.l1_regression(), [[1, 1, 0], [0, 0, 1], [0, 0, 1]], [0, 1, 1.5])
    ours = reference(problem, claim([0, 0, 1], [0, -1, 1]))
    assert appraised(ours, [huge, -huge, 2]).verdict == ("suboptimal" if huge < 1e30 else "undetermined")
    assert appraised(ours, [huge, -huge, 1]).verdict == ("optimal" if huge < 1e30 else "undetermined")


@either_side
def test_an_outlier_buys_nothing(share, is_within):
    problem = stated(cf.l1_regression(), np.ones((5, 1)), [-1, -1, 0, 1, 1e18])
    ours = reference(problem, claim([0], [-1, -1, 0, 1, 1]))
    assert appraised(ours, [share * 1e-8 * 1e3 * 5]).verdict == verdict_for(is_within)


@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e300])
def test_an_answer_without_an_objective_is_beaten_by_any_feasible_point(junk):
    assert appraised(mean(), [junk])[:3] == ("suboptimal", np.inf, 1)
    assert appraised(mean(constraints=cf.Bounds(lower=5)), [junk])[:3] == ("undetermined", np.inf, 1)


def test_the_gap_is_relative_to_the_larger_objective_and_at_most_one():
    assert appraised(mean(), [2])[:3] == ("optimal", 2, 0)
    assert appraised(mean(), [3])[:3] == ("suboptimal", 4, approx(0.5))
    assert appraised(mean(y=(-8, 8)), [3])[:3] == ("suboptimal", 4, 1)  # the bound is −16


@either_side
def test_without_a_bound_an_answer_can_only_be_beaten_by_more_than_tol(share, is_within):
    found = appraised(mean(y=(1, 1)), [2 + np.sqrt(share * 1e-8)])
    assert found.verdict == ("undetermined" if is_within else "suboptimal")


def test_an_answer_that_is_better_than_ours_is_not_suboptimal():
    assert appraised(mean(point=3), [2]).verdict == "optimal"
    assert appraised(mean(point=3), [2.5]).verdict == "undetermined"
    assert appraised(mean(point=3), [4]).verdict == "suboptimal"


def test_our_own_infeasible_point_beats_nothing():
    assert appraised(mean(constraints=cf.Bounds(lower=5)), [5]).verdict == "undetermined"


def test_an_answer_that_gains_by_breaking_a_constraint_is_not_beaten():
    problem = stated(cf.l2_regression(constraints=cf.Bounds(upper=1)), ONES, [1, 3])
    assert appraised(reference(problem, claim([1], [0, 4], constraints=[[-4]])), [1.001]).verdict == "undetermined"


def test_beyond_tol_of_the_bound_it_is_enough_to_be_above_our_certified_point():
    ours = mean(point=2 + np.sqrt(0.9e-8))
    assert appraised(ours, [2 + np.sqrt(1.1e-8)]).verdict == "suboptimal"
    assert appraised(ours, [2 + np.sqrt(0.8e-8)], tol=1e-9).verdict == "undetermined"


def test_zero_is_the_optimal_answer_to_a_target_of_zero():
    ours = reference(stated(cf.l2_regression(), ONES, [0, 0]), claim([0], [0, 0]))
    assert appraised(ours, [0])[:3] == ("optimal", 0, 0)


def test_our_own_point_is_not_beaten_at_a_tighter_tol():
    ours = reference(stated(cf.l1_regression(), np.ones((3, 1)), [-1, 2.0**-30, 1]), claim([0], [-1, 0, 1]))
    assert ours.evidence.is_optimal and appraised(ours, [0], tol=1e-12).verdict == "undetermined"


def test_the_allowance_is_left_in_a_gap_that_passes_without_it():
    ours = reference(stated(cf.l1_regression(), [[1], [0]], [2.0**40, 2]), claim([2.0**40], [0, 1], is_precise=True))
    assert appraised(ours, [2.0**40 + 2.0**-10], tol=1e-3).gap == approx(2.0**-11, rel=1e-3)


@pytest.mark.parametrize(("errors", "verdict"), [(1.5, "undetermined"), (2.5, "suboptimal")])
def test_an_answer_is_beaten_only_by_twice_its_rounding_error(errors, verdict):
    """Even at twice the precision, terms of size 2¹⁰¹ leave an error of 1 / 8."""
    ours = reference(stated(cf.l1_regression(), [[1, 1, 1]], [1]), claim([0, 0, 1], [0]))
    assert appraised(ours, [2.0**100, -(2.0**100), 1 + errors / 8]).verdict == verdict


@pytest.mark.parametrize(("share", "expected"), [(0.995, [False]), (1.005, [False, True])])
def test_residuals_are_computed_precisely_once_their_error_is_a_hundredth_of_tol(share, expected, monkeypatch):
    ours, precisions = reference(stated(cf.l1_regression(), np.ones((2, 2)), [-1, 1]), claim([0, 0], [-1, 1])), []

    def recorded(problem, candidate, tol):
        precisions.append(candidate.is_precise)
        return certify(problem, candidate, tol)

    monkeypatch.setattr(answers, "certify", recorded)
    huge = share * 1e-10 * 2 / (4 * EPS)
    assert appraised(ours, [huge, -huge]).verdict == "optimal" and precisions == expected
