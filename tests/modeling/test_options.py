"""`tol` and `time_limit` reach the solver, or are refused."""

import cvxpy as cp
import numpy as np
import pytest

import convexfit as cf
from convexfit.conic import backends
from convexfit.conic.backends import Backend, Run

INTEGER_SOLVERS = [name for name in ("HIGHS", "SCIPY", "GUROBI", "CPLEX", "SCIP") if name in cp.installed_solvers()]


def knapsack(seed=1):
    """One with many packings within 1e-4 of the best, and its optimum by dynamic programming."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(1000, 2000, 30)
    values, room = 100 * weights + rng.integers(0, 30, 30), weights.sum() // 2
    best = np.zeros(room + 1)
    for weight, value in zip(weights, values, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    x = cp.Variable(30, boolean=True)
    return cp.Problem(cp.Maximize(values @ x), [weights @ x <= room]), best[-1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", INTEGER_SOLVERS)
def test_tol_is_the_gap_of_a_search_over_integers(solver):
    problem, best = knapsack()
    assert cf.optimize(problem, solver=solver, tol=1e-9).objective == best


@pytest.mark.parametrize("solver", INTEGER_SOLVERS)
def test_a_time_limit_ends_a_search_over_integers(solver):
    shares, x = np.random.default_rng(0).integers(0, 100, (6, 50)), cp.Variable(50, boolean=True)
    market_split = cp.norm1(shares @ x - shares.sum(axis=1) // 2)  # takes hours
    assert cf.optimize([], market_split, solver=solver, time_limit=0.2).problem == 3


@pytest.mark.parametrize("options, words", [({"tol": 1e-9}, "got tol=1e-09"), ({"time_limit": 60}, "a time limit")])
def test_an_unknown_solver_refuses_what_it_cannot_be_told(options, words, monkeypatch):
    monkeypatch.delitem(backends._DIALECTS, "SCIPY")
    k = cp.Variable(integer=True)
    found = cf.optimize([k >= 1.5], k, solver="SCIPY", **options)
    assert found.problem == -4 and words in found.info and k.value is None
    found = cf.optimize([k >= 1.5], k, solver="SCIPY", time_limit=np.inf)
    assert found.objective == 2 and "its own default gap" in found.info


def test_without_integers_the_check_holds_an_unknown_solver_to_tol(monkeypatch):
    monkeypatch.delitem(backends._DIALECTS, "SCIPY")
    x = cp.Variable(2)
    found = cf.optimize([x >= 1, cp.sum(x) >= 3], x[0] + 2 * x[1], solver="SCIPY", tol=1e-9)
    assert found.objective == pytest.approx(4, rel=1e-9)


def test_a_limit_before_any_feasible_point_is_not_taken_for_unbounded(monkeypatch):
    honest = Backend.run_compiled

    def stopped(self, problem, data, *rest):
        if data["c"].any():
            return Run(cp.INFEASIBLE_INACCURATE)
        return honest(self, problem, data, *rest)

    monkeypatch.setattr(Backend, "run_compiled", stopped)
    assert cf.optimize(knapsack()[0], solver="SCIPY").problem == 4


def test_variables_that_a_solver_appends_are_left_out(monkeypatch):
    honest = Backend.run_compiled

    def padded(*arguments):
        run = honest(*arguments)
        for key, point in run.solution.primal_vars.items():
            run.solution.primal_vars[key] = np.append(point, 7.0)
        return run

    monkeypatch.setattr(Backend, "run_compiled", padded)
    k = cp.Variable(2, integer=True)
    assert cf.optimize([k >= 1.5], cp.sum(k)).objective == 4
