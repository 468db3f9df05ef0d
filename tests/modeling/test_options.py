"""`tol` and `time_limit` reach the solver, or are refused."""

import cvxpy as cp
import numpy as np
import pytest

import convexfit as cf
from convexfit.conic.backends import Backend, Run
from convexfit.conic.dialects import DIALECTS
from convexfit.modeling.general import choosing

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
    monkeypatch.delitem(DIALECTS, "SCIPY")
    k = cp.Variable(integer=True)
    found = cf.optimize([k >= 1.5], k, solver="SCIPY", **options)
    assert found.problem == -4 and words in found.info and k.value is None
    found = cf.optimize([k >= 1.5], k, solver="SCIPY", time_limit=np.inf)
    assert found.objective == 2 and "its own default gap" in found.info


def test_without_integers_the_check_holds_an_unknown_solver_to_tol(monkeypatch):
    monkeypatch.delitem(DIALECTS, "SCIPY")
    x = cp.Variable(2)
    found = cf.optimize([x >= 1, cp.sum(x) >= 3], x[0] + 2 * x[1], solver="SCIPY", tol=1e-9)
    assert found.objective == pytest.approx(4, rel=1e-9)


def test_a_limit_before_any_feasible_point_is_not_taken_for_unbounded(monkeypatch):
    monkeypatch.setattr(Backend, "run", lambda *_: Run(cp.INFEASIBLE_INACCURATE))
    assert cf.optimize(knapsack()[0], solver="SCIPY").problem == 4


def test_a_huge_constant_does_not_loosen_a_search_over_integers():
    problem, best = knapsack()
    assert cf.optimize(problem.constraints, cp.Maximize(problem.objective.expr + 1e13)).objective == 1e13 + best


def test_integer_least_squares_and_cones():
    k, x = cp.Variable(2, integer=True), cp.Variable()
    found = cf.optimize([], cp.sum_squares(k - [0.4, 2.7]) + cp.square(x - k[1] / 7))
    assert (found.kind, found.solver, k.value.tolist()) == ("MIQP", "SCIP", [0, 3])
    assert x.value == pytest.approx(3 / 7, abs=1e-14)
    assert cf.optimize([cp.norm(k - 0.5) <= 3], cp.sum(k)).objective == -3


def test_without_scip_the_message_names_the_extra(monkeypatch):
    monkeypatch.setattr(choosing, "installed", lambda: ["HIGHS", "CLARABEL"])
    found = cf.optimize([], cp.square(cp.Variable(integer=True) - 0.3))
    assert found.problem == -2 and "convexfit[scip]" in found.info


def curved_model():
    x = cp.Variable(4)
    return [cp.norm(x) <= 1], cp.sum(cp.exp(x)) + np.arange(4) @ x


@pytest.mark.parametrize("solver, limit", [("CLARABEL", "max_iter"), ("SCS", "max_iters")])
def test_options_reach_the_named_solver(solver, limit):
    stopped = cf.optimize(*curved_model(), solver=solver, options={limit: 4 if solver == "CLARABEL" else 15})
    assert stopped.problem == 3 and not stopped
    assert cf.optimize(*curved_model(), solver=solver, options={limit: 10_000})


def test_an_unknown_option_is_named():
    found = cf.optimize(*curved_model(), solver="CLARABEL", options={"max_itter": 2})
    assert found.problem == 9 and "max_itter" in found.info


@pytest.mark.parametrize("solver", ["auto", "CLARABEL", "SCS", "HIGHS", "PIQP", "OSQP"])
def test_a_log_is_shown_only_on_request(solver, capfd):
    x = cp.Variable(2)
    model = [x >= 0, x[0] + 2 * x[1] >= 3], cp.sum(x)
    assert cf.optimize(*model, solver=solver) and not capfd.readouterr().out
    assert cf.optimize(*model, solver=solver, verbose=True) and capfd.readouterr().out


def test_a_solver_with_no_clock_gets_the_iterations_that_fit():
    x = cp.Variable(2)
    model = [x >= 1], cp.quad_form(x, np.array([[2.0, 1], [1, 3]])) + x[0]
    assert cf.optimize(*model, solver="PIQP", time_limit=60).objective == pytest.approx(8)
    assert cf.optimize(*model, solver="PIQP", time_limit=1e-9).problem == 3
