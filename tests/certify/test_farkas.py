"""What a ray must do to prove that constraints conflict."""

import numpy as np
import pytest

import convexfit as cf
from convexfit.certify.certificate import BudgetDual
from convexfit.certify.feasibility import is_conflict
from convexfit.convex.cones import Exponential, Nonnegative, SecondOrder, Zero

from .claims import EPS, HALF_AND_TWICE, UNITS, floats, in_cone, one, singles, stated

either_side = pytest.mark.parametrize(("share", "is_within"), HALF_AND_TWICE)


def between(lower, upper):
    return in_cone(singles(Nonnegative, 2), [[1], [-1]], [-lower, upper])


def proves(constraint, ray):
    return is_conflict([constraint], [floats(ray)], len(constraint.operator.columns))


@either_side
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("length", [1, 2.0**-300, 2.0**300])
def test_a_conflict_must_beat_the_backward_error_of_its_limits(length, unit, share, is_within):
    assert proves(between(unit, unit * (1 - share * 64 * EPS * 2)), [-length, -length]) != is_within


@either_side
@pytest.mark.parametrize("unit", UNITS)
def test_and_a_thousand_times_what_its_slopes_fail_to_cancel(unit, share, is_within):
    off = 16 * EPS
    assert proves(between(unit, unit * (1 - share * 1e3 * off * 2)), [-1 - off, -1 + off]) != is_within


@either_side
def test_the_slopes_must_cancel_to_the_backward_error(share, is_within):
    off = share * 64 * EPS
    assert proves(between(1, -1), [-1 - off, -1 + off]) == is_within


@pytest.mark.parametrize(("share", "is_within"), [(0.75, True), (1.25, False)])
@pytest.mark.parametrize("unit", UNITS)
def test_a_budget_against_a_bound(unit, share, is_within):
    spec = cf.l2_regression(constraints=[cf.AtMost(cf.Norm1(), unit * (1 - share * 128 * EPS)), cf.Bounds(lower=unit)])
    ray = [BudgetDual(1.0, [np.ones(1)]), -np.ones(1)]
    assert is_conflict(stated(spec, [[1]], [1]).constraints, ray, 1) != is_within


@either_side
def test_a_conflict_through_a_helper_variable(share, is_within):
    """1 ≤ x ≤ u ≤ upper. The gap, a sum of terms of size 2, is all in one."""
    upper = 1 - share * 128 * EPS
    constraint = in_cone(singles(Nonnegative, 3), [[1], [-1], [0]], [-1, 0, upper], [[0], [1], [-1]])
    assert proves(constraint, [-1, -1, -1]) != is_within
    assert not proves(constraint, [-1, -1, 0])


@pytest.mark.parametrize("ray", [[0, 0], [1, 1], [-1, 0], [np.nan, -1], [-np.inf, -np.inf], [-1e308, -1e308]], ids=str)
def test_junk_proves_no_conflict(ray):
    assert not proves(between(1, 2), ray) and not proves(between(1, 1), ray)


def test_no_constraints_do_not_conflict():
    assert not is_conflict([], [], 1)


def test_a_ray_that_underflows_proves_nothing():
    assert not proves(in_cone(singles(Nonnegative, 1), [[0.4]], [-1]), [-5e-324])


def test_a_ball_and_its_tangent_plane_do_not_conflict():
    """They share 0. The terms within the ball's gap cancel, and leave a rounding error of either sign."""
    for a, b, radius in (3, 4, 5), (5, 12, 13), (8, 15, 17), (20, 21, 29):
        ball = in_cone(one(SecondOrder, 3), [[0, 0], [1, 0], [0, 1]], [radius, a, b])
        for length in np.arange(1, 8) / 10:
            ray = [length * floats([-radius, a, b]), floats([-length])]
            assert not is_conflict([ball, in_cone(singles(Nonnegative, 1), [[a, b]], [0])], ray, 2)
            assert is_conflict([ball, in_cone(singles(Nonnegative, 1), [[a, b]], [-1e-9])], ray, 2)


def test_the_exponential_cone_is_not_outrun():
    """20 ≤ x and eˣ ≤ t hold together for a large t. So does 1 ≤ t, whatever overflows in the polar cone."""
    constraints = [
        in_cone(one(Exponential, 3), [[1, 0], [0, 0], [0, 1]], [0, 1, 0]),
        in_cone(singles(Nonnegative, 1), [[1, 0]], [-20]),
    ]
    assert not is_conflict(constraints, [floats([1, -19, -np.exp(-20)]), floats([-1])], 2)
    assert not proves(in_cone(one(Exponential, 3), [[0], [0], [0]], [0, 1, 2]), [1e-310, 5, -1])


@pytest.mark.parametrize("links", [1, 2, 5])
@pytest.mark.parametrize("limit", [0, 1e-30])
def test_cancelling_multipliers_on_redundant_rows_make_no_conflict(links, limit):
    """x₀ ≥ 1, and a chain of equalities of which the last is stated twice."""
    G = np.diff(np.eye(links + 1), axis=0)
    constraints = [
        in_cone(singles(Nonnegative, 1), np.eye(1, links + 1), [-1]),
        in_cone(singles(Zero, links + 1), [*G, G[-1]], np.full(links + 1, limit)),
    ]
    assert not is_conflict(constraints, [floats([-1]), floats([*[-1] * (links - 1), 1e20, -1e20])], links + 1)


def test_nor_do_they_hide_a_small_imbalance():
    constraints = [
        in_cone(singles(Nonnegative, 2), [[1, 0], [-1, 0]], [-1, 1 + 1e-7]),
        in_cone(singles(Zero, 2), [[1, -1], [1, -1]], [0, 0]),
    ]
    assert not is_conflict(constraints, [floats([-1, -1 + 1e-6]), floats([1e9, -1e9])], 2)


def test_a_long_chain_can_conflict():
    """1 ≤ x₀ ≤ x₁ ≤ … ≤ x₉₉ ≤ 1 − 1e-9."""
    G = [np.eye(100)[0], *np.diff(np.eye(100), axis=0), -np.eye(100)[-1]]
    assert proves(in_cone(singles(Nonnegative, 101), G, [-1, *np.zeros(99), 1 - 1e-9]), -np.ones(101))


def test_a_ray_needs_a_part_for_each_constraint():
    with pytest.raises(ValueError, match="shorter"):
        is_conflict([between(1, 2)], [], 1)
