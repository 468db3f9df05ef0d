"""The references themselves: they catch wrong answers, and their optima cannot be beaten."""

import cvxpy as cp
import numpy as np
import pytest

import convexfit as cf
from tests import exact, twins
from tests.kinds.planted import LOSS_VALUES, planted

# The least value is 2, at (1, 0).
TWIN = twins.Twin(2, lambda z: cp.sum_squares(z - np.array([2, -1])), lambda z: [z >= 0, z <= 1])


@pytest.mark.parametrize(
    "point, objective, bound, words",
    [
        ([1, 1e-7], 2 + 2e-7, 2, "the objective is 2.0000002"),
        ([1, 0], 2, 2 + 1e-7, "the lower bound"),
        ([1, 0], 2, np.nan, "the lower bound"),
        ([1, 0], 2 - 1e-7, 1, "reported as"),
        ([1, -1e-8], 2 - 2e-8, 1, "broken"),
    ],
)
def test_the_twin_catches_a_fault(point, objective, bound, words):
    assert TWIN.fault(np.array([1.0, 0]), 2, 2) is None
    assert words in TWIN.fault(np.array(point, float), objective, bound)


def test_the_twin_does_not_pass_what_it_cannot_confirm(monkeypatch):
    monkeypatch.setattr(twins, "SOLVERS", [("SCS", {"max_iters": 2})])
    assert TWIN.fault(np.array([1.0, 0]), 2, 2).startswith(twins.NO_REFERENCE)


def test_the_exact_optima_are_not_beaten():
    for model, lam, A, b in map(exact.awkward, range(100)):
        coef = cf.solve(exact.spec_of(model, lam), A, b).coef
        assert exact.optimum(model, lam, A, b)[0] <= exact.objective(model, lam, A, b, coef)


@pytest.mark.parametrize("loss", LOSS_VALUES)
def test_plain_cvxpy_finds_the_planted_optima(loss):
    for seed in range(6):
        problem = planted(np.random.default_rng(seed), loss, has_intercept=bool(seed % 2))
        found = cf.build(problem.spec(), problem.A, problem.b).solve(solver="CLARABEL")
        assert found == pytest.approx(float(problem.optimum()), rel=1e-7)
