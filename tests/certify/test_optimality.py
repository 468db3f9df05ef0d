"""The threshold `tol`, and what the certificate reports."""

from dataclasses import FrozenInstanceError
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

import convexfit as cf
from convexfit.certify.certificate import BudgetDual, Certificate
from convexfit.certify.optimality import certify
from convexfit.convex.cones import Nonnegative
from convexfit.problem import Operator, Penalty

from .claims import EPS, HALF_AND_TWICE, check, claim, conic_norm1, conic_norm1_dual, floats, in_cone, singles, stated
from .planted import FRAMES, OPTIMUM, PAIRS, planted

ONES = np.ones((2, 1))


def mean_problem(**options):
    """The loss is 2 + 2(x − 2)²."""
    return stated(cf.Spec(cf.SumSquares(), **options), ONES, [1, 3])


@pytest.mark.parametrize(("loss", "rest"), PAIRS)
def test_half_of_tol_passes_and_twice_fails_in_any_frame(loss, rest):
    case = planted(loss, rest)
    points = {share: case.above_by(share * 1e-8) for share in (0.5, 2)}
    for frame in FRAMES:
        (problem, candidate), unit = case.posed(frame), frame.b**case.loss.degree
        for share, is_within in HALF_AND_TWICE:
            evidence = certify(problem, candidate(points[share]), 1e-8)
            assert evidence.certificate().verdict == ("optimal" if is_within else "undetermined"), frame
            assert evidence.gap / unit == approx(share * 1e-8 * case.optimum, rel=1e-4)
            assert evidence.certificate().lower_bound / unit == approx(case.optimum, rel=1e-13)


@pytest.mark.parametrize("tol", [1e-13, 1e-4, 0.1])
@pytest.mark.parametrize(("share", "is_within"), HALF_AND_TWICE)
def test_any_tol_is_held(tol, share, is_within):
    assert check(mean_problem(), [2 + np.sqrt(share * tol)], [-2, 2], tol=tol).is_optimal == is_within


def test_the_certificate_of_an_exact_optimum():
    assert check(mean_problem(), [2], [-2, 2]).certificate() == Certificate("optimal", 0.0, 2.0)
    assert repr(cf.Verdict.OPTIMAL) == "'optimal'"


def test_the_parts_of_the_objective_are_reported():
    evidence = check(mean_problem(penalty=cf.SumSquares(), lam=2), [3], [0, 4], [[4]])  # the optimum is 6, at 1
    assert (evidence.loss, evidence.penalty, evidence.objective, evidence.gap) == (4, 9, 22, 16)
    assert evidence.certificate() == Certificate("undetermined", 16 / 22, approx(6, rel=1e-12))
    assert evidence.slopes.loss.tolist() == [0, 4] and evidence.slopes.penalties[0].tolist() == [4]


def test_a_lam_of_zero_needs_no_dual_for_its_penalty():
    evidence = check(mean_problem(penalty=cf.Norm1(), lam=0), [2], [-2, 2])
    assert evidence.is_optimal and (evidence.objective, evidence.penalty) == (2, 2)


def test_a_dual_that_does_not_balance_proves_nothing():
    assert check(mean_problem(), [1], [0, 4]).certificate() == Certificate("undetermined", np.inf, -np.inf)


@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("loss", ["squares", "norm1", "norm_inf"])
def test_a_point_that_is_no_number_is_not_optimal(loss, junk):
    problem, candidate = planted(loss, "plain").posed()
    evidence = certify(problem, candidate(OPTIMUM)._replace(point=floats([3, junk, 0])), 1e-8)
    with np.errstate(invalid="ignore"):
        assert not evidence.is_optimal and evidence.certificate().lower_bound <= 1


def test_weights_count():
    problem = stated(cf.l2_regression(), ONES, [1, 5], floats([3, 1]))  # 12 + 4(x − 2)²
    for share, is_within in HALF_AND_TWICE:
        assert check(problem, [2 + np.sqrt(3e-8 * share)], [-6, 6]).is_optimal == is_within


@pytest.mark.parametrize(
    ("loss", "y", "optimum"), [(cf.Norm1(), 1, 2), (cf.NormInf(), 0.5, 1), (cf.Norm2(), 0.5**0.5, 2**0.5)]
)
def test_a_dual_outside_its_domain_is_brought_back(loss, y, optimum):
    problem = stated(cf.Spec(loss), ONES, [1, 3])
    for factor in 1.5, 1e30:
        evidence = check(problem, [5], [-factor * y, factor * y])
        assert evidence.certificate().lower_bound == approx(optimum)
        assert evidence.slopes.loss == approx([-y, y])
    assert check(problem, [5], [-y / 2, y / 2]).certificate().lower_bound == approx(optimum / 2)


def test_missing_duals_balance_the_rest_with_the_parabola_last():
    for penalty in cf.SumSquares() + cf.Norm1(), cf.Norm1() + cf.SumSquares():
        problem = stated(cf.Spec(cf.SumSquares(), penalty), [[1]], [2.5])  # the optimum is 4.25, at 1
        assert check(problem, [1], [3], [None, None]).certificate() == Certificate("optimal", 0.0, 4.25)
    assert check(problem, [1], [3], [None, [2]]).is_optimal
    assert check(problem, [1], [3], [[1], None]).is_optimal


def test_a_missing_dual_of_a_norm_comes_before_that_of_a_parabola():
    problem = stated(cf.Spec(cf.SumSquares(), cf.SumSquares() + cf.Norm2()), [[1]], [2.5])
    assert check(problem, [1], [3], [None, None]).is_optimal


def test_gaps_of_opposite_signs_do_not_cancel():
    """The first coefficient breaks its bound by a hair, which earns what the second one loses."""
    problem = stated(cf.l2_regression(constraints=cf.Bounds(upper=1e6)), np.eye(2), [1e6 + 1] * 2)
    evidence = check(problem, [1e6 + 2.0**-16, 1e6 - 2.0**-16], [2, 2], constraints=[[-2, -2]])
    assert evidence.is_feasible and not evidence.is_optimal and evidence.gap == approx(2.0**-14, rel=1e-4)


@pytest.mark.parametrize("multiplier", [0.0, -1.0, np.nan])
def test_a_budget_without_a_positive_multiplier_adds_nothing(multiplier):
    problem, dual = mean_problem(constraints=cf.AtMost(cf.Norm1(), 5)), BudgetDual(multiplier, [floats([7])])
    assert check(problem, [2], [-2, 2], constraints=[dual]).certificate() == Certificate("optimal", 0.0, 2.0)


def test_a_term_that_can_be_negative_has_no_bound_of_zero():
    def problem(least):
        penalty = Penalty(conic_norm1(1, least, constant=-5), Operator(np.arange(1), np.ones(1)))
        return stated(cf.l2_regression(), ONES, [2, 2], penalties=(penalty,))

    assert check(problem(-np.inf), [2], [0, 0], [np.zeros(3)]).certificate().lower_bound == -np.inf
    assert check(problem(-5), [2], [0, 0], [np.zeros(3)]).certificate().lower_bound == approx(-5)
    evidence = check(problem(-np.inf), [1.75], [0.5, 0.5], [conic_norm1_dual([1])])
    assert evidence.certificate() == Certificate("optimal", 0.0, -3.125)


def test_helper_variables_must_balance_too():
    """Each false dual below balances in x and has no gap, at a point that is not optimal."""
    below_five = in_cone(singles(Nonnegative, 2), [[-1], [0]], [0, 5], [[1], [-1]])
    problem = stated(cf.l2_regression(), ONES, [1, 3], constraints=(below_five,))
    assert check(problem, [0], [2, 6], constraints=[[-8, 0]], helpers=[[0]]).gap == np.inf

    penalty = Penalty(conic_norm1(1), Operator(np.arange(1), np.ones(1)))
    problem = stated(cf.l2_regression(), ONES, [1, 3], penalties=(penalty,))
    assert check(problem, [0], [2, 6], [[-8, 0, -1]]).gap == np.inf

    problem = stated(cf.l1_regression(), ONES, [0, 0], loss=lambda b, w: conic_norm1(2))
    assert check(problem, [0], 2 * conic_norm1_dual([1, -1])).gap == np.inf
    assert check(problem, [0], conic_norm1_dual([1, -1])).is_optimal


def test_a_correction_is_added_without_rounding():
    """The optimum, 2⁵² + ½, is no float."""
    problem = stated(cf.l2_regression(), np.ones((4, 1)), 2.0**52 + floats([0, 1, -64, 65]))
    y, exact = [-1, 1, -129, 129], {"is_precise": True}
    assert not check(problem, [2.0**52], y, **exact).is_optimal
    for point, correction in (2.0**52, 0.5), (0.5, 2.0**52):
        evidence = check(problem, [point], y, correction=floats([correction]), **exact)
        assert (evidence.answer[0], evidence.unrounded, evidence.objective) == (2.0**52, 8321, 8322)
        assert evidence.certificate() == Certificate("optimal", 0.0, 8321, rounding=1)


def test_a_correction_reaches_penalties_and_constraints():
    spec = cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1)), constraints=cf.Linear([1, -1], upper=0))
    problem, point = stated(spec, np.eye(2), [0, 0]), [1, 1]
    evidence = check(problem, point, [0, 0], [[0]], [[0]], correction=floats([EPS / 4, 0]))
    assert evidence.penalty == 0 and evidence.violation > 0
    problem = stated(cf.Spec(cf.SumSquares(), 2.0**60 * cf.Norm1(operator=cf.Difference(1))), np.eye(2), [1, 1])
    assert check(problem, point, [0, 0], [[0]], correction=floats([EPS / 4, 0])).unrounded == 64


def test_the_answer_has_the_users_intercept_and_its_own_objective():
    A, b = 2.0**40 + floats([[0], [1], [2], [3]]), floats([0, 1, 0, 1])
    problem = stated(cf.l2_regression(intercept=True), A, b)
    evidence = check(problem, [0.2, 0.4], [-0.4, 1.2, -1.2, 0.4])  # the offset is A's second entry
    x, c = map(Fraction, evidence.answer)
    assert c == float(Fraction(0.4) - Fraction(0.2) * (2**40 + 1)) and evidence.unrounded == approx(0.8, rel=1e-14)
    exact = sum((Fraction(target) - Fraction(a) * x - c) ** 2 for a, target in zip(A[:, 0], b, strict=True))
    assert evidence.objective == approx(exact, rel=1e-14) and exact > 0.8 + 1e-12


def test_zero_fits_a_target_of_zero():
    evidence = check(stated(cf.l2_regression(), ONES, [0, 0]), [0], [0, 0])
    assert evidence.certificate() == Certificate("optimal", 0.0, 0.0) and evidence.scale == (0, 0, 0)


def test_a_verdict_cannot_be_edited():
    evidence = check(mean_problem(), [3], [-2, 2])
    for record in evidence, evidence.certificate():
        with pytest.raises(FrozenInstanceError):
            record.gap = 0.0


@pytest.mark.parametrize("missing", ["penalties", "constraints", "helpers", "budget"])
def test_a_term_is_not_skipped_because_the_candidate_leaves_it_out(missing):
    problem = mean_problem(penalty=cf.Norm1(), constraints=cf.AtMost(cf.Norm1(), 1))
    budget = BudgetDual(3.0, [] if missing == "budget" else [floats([3])])
    candidate = claim(
        [1], [0, 4], [] if missing == "penalties" else [[1]], [] if missing == "constraints" else [budget]
    )
    with pytest.raises(ValueError, match="shorter"):
        certify(problem, candidate._replace(helpers=[] if missing == "helpers" else [None]), 1e-8)
