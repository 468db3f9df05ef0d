"""Each fast solver is a leaf: without them all, the answers are the same. And a solver can go on from an answer."""

from unittest.mock import Mock

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit import solving
from convexfit.conic.backends import Backend
from convexfit.conic.scaling import Conditioning
from convexfit.data import factor, survey
from convexfit.data.inputs import prepare
from convexfit.regression import Regression
from convexfit.solvers import row_space, working_set
from convexfit.solvers.back_end import BackEnd
from convexfit.solvers.conic_solver import ConicSolver
from tests import catalogue, exact
from tests.samples import noisy


@pytest.fixture
def only_cvxpy(monkeypatch):
    """No direct method, no interior point of our own, and no reduction of the rows or columns."""

    def back_ends(problem, solver):
        return [ConicSolver(BackEnd(Backend(name)), each) for name in ("CLARABEL", "SCS") for each in Conditioning]

    def switch():
        monkeypatch.setattr(solving, "strategies", back_ends)
        monkeypatch.setattr(working_set, "optional_columns", lambda program: None)
        monkeypatch.setattr(row_space, "solve", lambda *arguments: None)

    return switch


def test_the_exact_cases_with_only_cvxpys_back_ends(only_cvxpy):
    only_cvxpy()
    assert [fault for seed in range(150) if (fault := exact.fault(seed))] == []


@pytest.mark.parametrize("seed", range(5000, 5060))
def test_the_twin_cases_with_only_cvxpys_back_ends(seed, only_cvxpy):
    case = catalogue.case(seed)
    fast = case.solve()
    only_cvxpy()
    slow = case.solve()
    assert slow.solver in ("CLARABEL", "SCS") and case.fault(slow) is None, case.name
    rounding = fast.certificate.rounding + slow.certificate.rounding
    assert slow.objective == pytest.approx(fast.objective, rel=2e-8, abs=rounding)


SPECS = {
    "constrained lasso": cf.lasso(3, constraints=cf.SumTo(1), intercept=True),
    "huber": cf.Spec(cf.Huber(1), cf.SumSquares(), 3),
    "fused": cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1)), 3),
}


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
@pytest.mark.parametrize("change", ["lam", "target"])
@pytest.mark.usefixtures("without_small_methods")
def test_a_solver_goes_on_from_its_answer(spec, change):
    A, b = noisy(60, 8)
    problem = Regression(spec, prepare(A, b))
    other = problem.with_lam(2.5) if change == "lam" else problem.with_target(b + 0.05 * np.sin(np.arange(60)))
    fit = solving.solution(other, near=solving.solution(problem)).fit()
    assert fit.steps == ("interior point, from a neighbouring fit", "certificate: optimal")
    built = cf.build(other.spec, A, other.data.b)
    assert fit.objective == pytest.approx(built.solve(solver=cp.CLARABEL), rel=1e-7)


@pytest.mark.parametrize("closeness", [1, 1e-7], ids=["by the Gram matrix", "by QR"])
def test_targets_share_the_designs_factor(closeness, monkeypatch):
    A, b = noisy(500, 4)
    A[:, 1] = A[:, 0] + closeness * A[:, 1]
    problem = Regression(cf.l2_regression(), prepare(A, b))
    solving.solve_problem(problem)
    for module, name in (survey, "_column_sums"), (factor, "_from_gram"), (factor, "_from_rows"):
        monkeypatch.setattr(module, name, Mock(side_effect=AssertionError("the design was factorised again")))
    fit = solving.solve_problem(problem.with_target(b[::-1].copy()))
    G, cross = exact.rational(A).T @ exact.rational(A), exact.rational(A).T @ exact.rational(b[::-1])
    assert_allclose(fit.coef, exact.solve_exactly(G, cross).astype(float), rtol=1e-11)
