"""The loop believes the checker, and never a solver."""

from dataclasses import dataclass

import numpy as np
import pytest
from pytest import approx

import convexfit as cf
from convexfit.conic.program import Point
from convexfit.data.inputs import prepare
from convexfit.regression import Regression
from convexfit.solvers.base import Clock, Failure, Proposal
from convexfit.solvers.interior_point import InteriorPoint
from convexfit.solving import search

from .claims import claim, floats

# The objective is 2 + 2(x − 2)², and x ≤ 1 is stated twice.
SPEC = cf.l2_regression(constraints=[cf.Bounds(upper=1), cf.Linear([[1], [-1]], upper=[1, 5])])
TRUTH = claim([1], [0, 4], constraints=[[-4], [0, 0]])
LIES = {
    "the true dual": claim([0.999], [0, 4], constraints=[[-4], [0, 0]]),
    "no dual": claim([0], [0, 0], constraints=[[0], [0, 0]]),
    "an unbalanced dual": claim([0], [2, 6], constraints=[[0], [0, 0]]),
    "a slack constraint": claim([0], [2, 6], constraints=[[-8], [0, 0]]),
    "a wrong sign": claim([-5], [12, 16], constraints=[[0], [0, 28]]),
    "an infeasible point": claim([2], [-2, 2], constraints=[[0], [0, 0]]),
    "huge multipliers": claim([0], [2, 6], constraints=[[-1e30], [1e30, 0]]),
    "a false correction": TRUTH._replace(correction=floats([-1])),
    "NaN in the dual": claim([0], [np.nan, np.nan], constraints=[[np.nan], [0, 0]]),
    "NaN in the point": TRUTH._replace(point=floats([np.nan])),
}


@dataclass
class Scripted:
    """A solver that calls each of its candidates converged."""

    name: str
    candidates: list
    description: str = "a script"

    def solve(self, problem, start, log):
        return map(Proposal, self.candidates)


def searched(*solvers):
    problem = Regression(SPEC, prepare(np.ones((2, 1)), floats([1, 3])))
    return search(problem, solvers, 1e-8, Clock())


@pytest.mark.parametrize("lie", LIES)
def test_a_lie_is_refused(lie):
    with pytest.raises(cf.SolveError, match="No answer was certified") as raised:
        searched(Scripted("liar", [LIES[lie]])).fit()
    certificate = raised.value.fit.certificate
    assert certificate.verdict != "optimal" and certificate.lower_bound <= 4


def test_the_truth_is_found_after_all_the_lies():
    fit = searched(Scripted("liar", [*LIES.values()]), Scripted("honest", [TRUTH])).fit()
    assert (fit.solver, fit.coef.tolist(), fit.objective) == ("honest", [1], 4)


def fails(self, conditioned, clock):
    raise Failure("it was told to")


def answers_nan(self, conditioned, clock):
    program = conditioned.program
    return Point(np.full(len(program.z), np.nan), np.full(len(program.d), np.nan))


@pytest.mark.parametrize("broken", [fails, answers_nan])
@pytest.mark.usefixtures("without_small_methods")
def test_auto_falls_back_on_clarabel(broken, monkeypatch):
    A, b = np.ones((5, 1)), [1, 2, 4, 8, 16]
    assert cf.solve(cf.l1_regression(), A, b).solver == "interior point"
    monkeypatch.setattr(InteriorPoint, "solve", broken)
    fit = cf.solve(cf.l1_regression(), A, b)
    assert fit.solver == "CLARABEL" and fit.coef == approx([4]) and fit.certificate.verdict == "optimal"


def test_a_point_within_the_tolerance_does_not_hide_a_narrow_conflict():
    limits = [cf.Linear([[1, -2]], lower=1), cf.Linear([[1, -2]], upper=1 - 1e-6)]
    problem = Regression(cf.l2_regression(constraints=limits), prepare(np.eye(2), floats([2e6 + 1, 1e6])))
    exact_fit = claim([2e6 + 1, 1e6], [0, 0], constraints=[[0], [0]], is_precise=True)
    with pytest.raises(cf.InfeasibleError):
        search(problem, [Scripted("lenient", [exact_fit])], 1e-8, Clock())
