"""How far a point may lie outside a constraint."""

import numpy as np
import pytest
from pytest import approx

import convexfit as cf
from convexfit.certify.certificate import BudgetDual
from convexfit.certify.feasibility import forced_length
from convexfit.convex.cones import Exponential, Nonnegative, Rotated, SecondOrder, Semidefinite
from convexfit.problem import Budget, Operator, Penalty

from .claims import EPS, HALF_AND_TWICE, UNITS, check, conic_norm1, floats, in_cone, one, singles, stated


def parts(constraint, n):
    is_named = not hasattr(constraint, "set") and not isinstance(constraint, Budget)
    return (
        stated(cf.l2_regression(constraints=constraint), np.eye(n), np.ones(n)).constraints
        if is_named
        else (constraint,)
    )


def judged(constraint, x, helpers=None, **options):
    """The loss is the same everywhere, so only the constraint can fail."""
    found = parts(constraint, len(x))
    problem = stated(cf.l1_regression(), np.zeros((1, len(x))), [1], constraints=found)
    duals = [BudgetDual(0, ()) if isinstance(each, Budget) else [0] * each.operator.matrix.shape[0] for each in found]
    return check(problem, x, [1], constraints=duals, helpers=helpers, **options).certificate()


# For a unit u: a constraint, and a point that breaks it by a share e of its terms, to first order.
BREACHES = {
    "lower": lambda u, e: (cf.Bounds(lower=u), [u * (1 - 2 * e)]),
    "upper": lambda u, e: (cf.Bounds(upper=[1e30 * u, u]), [1e20 * u, u * (1 + 2 * e)]),
    "sum too large": lambda u, e: (cf.SumTo(3 * u), [u, u * (2 + 6 * e)]),
    "sum too small": lambda u, e: (cf.SumTo(3 * u), [u, u * (2 - 6 * e)]),
    "row": lambda u, e: (cf.Linear([1 / u, u], upper=2), [u, (1 + 4 * e) / u]),
    "budget": lambda u, e: (cf.AtMost(cf.Norm1(), 3 * u), [u, -u * (2 + 3 * e)]),
    "squared budget": lambda u, e: (cf.AtMost(cf.SumSquares(), u * u), [u * (1 + e / 2)]),
    "ball": lambda u, e: (in_cone(one(SecondOrder, 3), np.eye(3), [0] * 3), [5 * u * (1 - 2 * e), 3 * u, 4 * u]),
    "rotated": lambda u, e: (in_cone(one(Rotated, 3), np.eye(3), [0] * 3), [u, 1 / u, 2 * (1 + 2 * e)]),
    "semidefinite": lambda u, e: (in_cone(one(Semidefinite, 3), np.eye(3), [0] * 3), [u, 2**0.5 * (1 + e), 1 / u]),
    "exponential": lambda u, e: (in_cone(one(Exponential, 3), np.eye(3), [0] * 3), [u * e, u, u]),
}


@pytest.mark.parametrize("name", BREACHES)
def test_a_constraint_is_held_to_a_hundredth_of_tol_in_any_unit(name):
    for unit in UNITS:
        for share, is_within in HALF_AND_TWICE:
            certificate = judged(*BREACHES[name](unit, share * 1e-10))
            assert certificate.verdict == ("optimal" if is_within else "infeasible")
            assert certificate.violation == approx(share * 1e-10, rel=1e-4, abs=0)
        assert judged(*BREACHES[name](unit, 0 if "sum" in name else -0.1)).violation == 0


@pytest.mark.parametrize(("tol", "limit"), [(1e-14, 1e-13), (1e-10, 1e-12), (1e-8, 1e-10), (1e-2, 1e-9)])
@pytest.mark.parametrize(("share", "is_within"), [*HALF_AND_TWICE, (0.995, True), (1.005, False)])
def test_the_tolerance_has_a_floor_and_a_ceiling(tol, limit, share, is_within):
    assert (judged(*BREACHES["lower"](1, share * limit), tol=tol).verdict == "optimal") == is_within


def test_a_limit_of_zero_is_met_exactly():
    assert judged(cf.Bounds(lower=0), [-1e-200, 1]).violation == 1
    assert judged(cf.Bounds(lower=0), [0, 1]).violation == 0


@pytest.mark.parametrize(("share", "is_within"), HALF_AND_TWICE)
@pytest.mark.parametrize(("level", "spread"), [(2.0**10, 1), (2.0**20, 1), (2.0**40, 2.0**14)])
def test_an_offset_buys_a_difference_no_slack(level, spread, share, is_within):
    """The coefficients spread by 1, which counts as 2⁻²⁶ of their level if that is more."""
    rising, fall = cf.Linear(cf.Difference(1), lower=0), share * 1e-10 * 2 * spread
    certificate = judged(rising, level + floats([0, 1, 1]), correction=floats([0, 0, -fall]))
    assert (certificate.verdict == "optimal") == is_within


@pytest.mark.parametrize(("share", "is_difference"), HALF_AND_TWICE)
def test_a_row_is_a_difference_if_it_sums_to_zero_within_the_backward_error(share, is_difference):
    rows = cf.Linear([[1, -1 + share * 128 * EPS], [1, 1]], lower=0)
    certificate = judged(rows, [2.0**20, 2.0**20 + 1])
    assert certificate.violation == approx(0.5 if is_difference else 2.0**-21, rel=1e-5)


def test_helper_variables_must_meet_their_rows():
    below_one = in_cone(singles(Nonnegative, 2), [[-1], [0]], [0, 1], [[1], [-1]])  # x ≤ u ≤ 1
    for share, is_within in HALF_AND_TWICE:
        beyond = 1 + share * 2e-10
        for helper in 1, beyond:
            assert (judged(below_one, [beyond], [[helper]]).verdict == "optimal") == is_within
    for junk in np.nan, np.inf, 1e300:
        assert judged(below_one, [3], [[junk]]).verdict == "infeasible"


def test_a_budget_on_differences_allows_for_their_rounding_and_no_more():
    budget = cf.AtMost(cf.Norm1(operator=cf.Difference(1)), 1)
    for share, is_within in HALF_AND_TWICE:
        over = share * EPS * 2 * 2.0**40
        assert (judged(budget, [2.0**40, 2.0**40 + 1 + over]).verdict == "optimal") == is_within


def test_a_budget_of_zero_on_a_term_that_is_zero():
    budget = Budget((Penalty(conic_norm1(1, constant=-1), Operator(np.arange(1), np.ones(1))),), 0.0)
    assert [judged(budget, [x]).violation for x in (0.5, 1, 2, np.nan)] == [0, 0, 1, np.inf]


@pytest.mark.parametrize("point", [[5, 1e-320, 1], [-40, 1, 0], [1, 0, 1], [-1, -1e-30, 1], [-1, 0, -1e-30]], ids=str)
def test_the_edges_of_the_exponential_cone_hide_nothing(point):
    assert judged(in_cone(one(Exponential, 3), np.eye(3), [0] * 3), point).violation > 0.5


def test_what_constraints_force_on_a_point():
    def forced(*constraints):
        found = [part for each in constraints for part in parts(each, 2)]
        return forced_length(found, [floats([1])] * len(found), floats([3, 5]))

    assert forced(cf.Bounds(-1, 1), cf.AtMost(cf.Norm1(), 1), cf.Linear([1, -1], lower=0)) == 0
    assert forced(cf.Bounds(lower=2, upper=1e30, on=[0])) == 2 * 3
    assert forced(cf.Linear([1, -4], lower=2)) == 2 * (3 + 5 / 4)
    assert forced(in_cone(singles(Nonnegative, 2), [[1, 0], [0, 0]], [0, -1], [[-1], [1]])) == np.inf  # x₀ ≥ u ≥ 1
    assert forced(Budget((Penalty(conic_norm1(1), Operator(np.arange(1), np.ones(1), -2.0)),), 1.0)) == np.inf
