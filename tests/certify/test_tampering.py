"""A solver's code runs inside the check, and its helper variables are its own to choose."""

import pytest

import convexfit as cf
from convexfit.convex.cones import Nonnegative

from .claims import check, in_cone, singles, stated, twice_the_residual


def test_a_dual_cannot_write_to_the_residual():
    def wiped(block, residual):
        residual *= 0
        return residual

    with pytest.raises(ValueError, match="read-only"):
        check(stated(cf.l2_regression(), [[1], [1]], [1, 3]), [0], wiped)


def test_helpers_that_cancel_buy_no_feasibility():
    # x ≤ u − v ≤ 1, at x = 2.
    limit = in_cone(singles(Nonnegative, 2), [[-1], [0]], [0, 1], [[1, -1], [-1, 1]])
    problem = stated(cf.l2_regression(), [[1], [1]], [1, 3], constraints=(limit,))
    evidence = check(problem, [2], twice_the_residual, constraints=[[0, 0]], helpers=[[1e12, 1e12]])
    assert evidence.violation == 1


def test_helpers_set_the_size_of_a_row_that_holds_nothing_else():
    limit = in_cone(singles(Nonnegative, 1), [[0]], [0], [[1, -1]])
    problem = stated(cf.l2_regression(), [[1], [1]], [1, 3], constraints=(limit,))
    assert check(problem, [2], twice_the_residual, constraints=[[0]], helpers=[[1, 3]]).violation == 0.5
