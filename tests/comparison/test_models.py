"""Solvers side by side on any cvxpy problem."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import convexfit as cf

POINT = np.array([0.9, 0.5, -1.0])
ON_SIMPLEX = np.array([0.7, 0.3, 0.0])  # its projection


def projection():
    x = cp.Variable(3, name="x")
    return cp.Problem(cp.Minimize(cp.sum_squares(x - POINT)), [x >= 0, cp.sum(x) == 1]), x


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([cp.Minimize, cp.Maximize]))
def test_rows_agree_with_an_independent_optimum(seed, sense):
    rng = np.random.default_rng(seed)
    G, h, c = rng.normal(size=(6, 3)), rng.uniform(1, 2, 6), rng.normal(size=3)
    sign = 1 if sense is cp.Minimize else -1
    best, x = linprog(sign * c, G, h, bounds=(-1, 1)), cp.Variable(3)
    problem = cp.Problem(sense(c @ x), [G @ x <= h, cp.abs(x) <= 1])
    solvers = {"CLARABEL": "CLARABEL", "exact": lambda _: best.x, "short": lambda _: best.x / 2}
    result = cf.compare(problem, solvers=solvers | {"beyond": lambda _: 2 * best.x}, tol=1e-6)
    assert [row.verdict for row in result] == ["optimal", "optimal", "suboptimal", "infeasible"]
    assert_allclose([row.objective for row in result], sign * best.fun * np.array([1, 1, 0.5, 2]), rtol=1e-6)
    assert result["short"].distance == pytest.approx(0.5) and result["beyond"].violation > 1e-3


@pytest.mark.parametrize("refine", [False, True])
def test_a_semidefinite_program(refine):
    C, X = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 4]]), cp.Variable((3, 3), PSD=True)
    problem = cp.Problem(cp.Minimize(cp.trace(C @ X)), [cp.trace(X) == 1])
    result = cf.compare(problem, solvers=["CLARABEL", "auto", "OSQP", "sklearn"], tol=1e-6, refine=refine)
    assert [row.status for row in result] == ["optimal", "optimal", "not_applicable", "not_applicable"]
    for row in result[:2]:
        assert row.outcome == "solved" and row.iterations > 0
        assert row.objective == pytest.approx(np.linalg.eigvalsh(C)[0]) == np.trace(C @ row.point[X])
    assert (result[0].variables, result[0].rows, result.fit) == (9, 1, None)


def test_a_model_that_is_convex_only_by_our_rules_reaches_the_back_ends():
    x, t, weight = cf.sdpvar(3, 1), cf.sdpvar(), cp.Parameter(value=2.0)
    residual = x - POINT
    objective = weight * (residual.T @ residual) + t * t - 2 * t
    problem = cp.Problem(cp.Minimize(objective), [x >= 0, cp.sum(x) == 1])
    for row in cf.compare(problem, solvers=["CLARABEL", "OSQP"], tol=1e-6):
        assert row.outcome == "solved", row
        assert row.objective == pytest.approx(2 * np.sum((ON_SIMPLEX - POINT) ** 2) - 1)
    assert x.value is None


def test_integers():
    x = cp.Variable(3, boolean=True)
    problem = cp.Problem(cp.Maximize([6, 5, 5] @ x), [[3, 2, 2] @ x <= 4])
    solvers = {"HIGHS": "HIGHS", "greedy": lambda _: [1, 0, 0], "relaxed": lambda _: [0, 1, 0.5], "SCS": "SCS"}
    result = cf.compare(problem, solvers=solvers, accuracy=1e-7)
    assert [row.verdict for row in result] == ["optimal", "suboptimal", "infeasible", "undetermined"]
    assert result["HIGHS"].objective == 10 and result["HIGHS"].settings["mip_rel_gap"] == 1e-7


def test_a_search_that_presolve_ends_takes_no_iterations():
    x = cp.Variable(3, integer=True)
    [row] = cf.compare(cp.Problem(cp.Minimize(cp.sum(x)), [x >= 0.5]), solvers="HIGHS")
    assert (row.objective, row.iterations) == (3, 0)


def test_every_form_of_an_answer():
    problem, x = projection()

    def assigns(_):
        x.value = ON_SIMPLEX

    solvers = {
        "by variable": lambda _: {x: ON_SIMPLEX},
        "by name": lambda _: {"x": ON_SIMPLEX},
        "bare": lambda _: ON_SIMPLEX.tolist(),
        "assigns": assigns,
        "in place": lambda given: given.solve(solver="CLARABEL"),
        "a copy": lambda given: cp.Problem(given.objective, given.constraints).solve(solver="CLARABEL"),
        "optimize": cf.optimize,
    }
    for row in cf.compare(problem, solvers=solvers, tol=1e-6):
        assert row.verdict == "optimal", row
        assert_allclose(row.point[x], ON_SIMPLEX, atol=1e-6)


def test_a_returned_objective_is_not_taken_for_a_scalar_variable():
    t = cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.square(t - 2) + 5))
    result = cf.compare(problem, solvers={"in place": lambda given: given.solve(), "bare": lambda _: 2.0})
    assert [row.point[t] for row in result] == pytest.approx([2, 2])


@pytest.mark.parametrize(
    "answer, message",
    [
        (None, "left no values"),
        (np.ones(3), "left no values"),
        ({"x": np.ones(2)}, "no value for y"),
        ({"x": np.ones(3), "y": 1}, "shape"),
        ({"x": [np.nan, 1], "y": 1}, "finite"),
        ({cp.Variable(2, name="x"): np.ones(2)}, "one whole variable"),
    ],
)
def test_a_bad_answer_is_a_row_even_if_the_variables_hold_an_optimum(answer, message):
    x, y = cp.Variable(2, name="x"), cp.Variable(name="y")
    problem = cp.Problem(cp.Minimize(cp.sum(x) + y), [x >= 1, y >= 1])
    problem.solve(solver="CLARABEL")
    [row] = cf.compare(problem, solvers=[lambda _: answer])
    assert (row.status, row.outcome) == ("solver_error", "failed") and message in row.error


def test_the_model_is_left_as_it_was():
    x, floor = cp.Variable(3), cp.Parameter(3, value=np.zeros(3))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - POINT)), [x >= floor, cp.sum(x) == 1])
    problem.solve(solver="SCS")

    def state():
        duals = [each.dual_value for each in problem.constraints]
        return np.hstack([x.value, floor.value, problem.value, *duals]), problem.status, problem.solver_stats

    def vandal(given):
        given.constants()[0].value[:] = 7
        floor.value[0] = 0.9
        given.solve(solver="OSQP")

    before = state()
    result = cf.compare(problem, solvers=[vandal, "CLARABEL", "auto", lambda given: given.solve()], tol=1e-6)
    assert [row.verdict for row in result] == ["suboptimal", "optimal", "optimal", "optimal"]
    assert_allclose(result["CLARABEL"].point[x], ON_SIMPLEX, atol=1e-6)
    assert_array_equal(state()[0], before[0])
    assert state()[1:] == before[1:]


def test_claims_that_there_is_no_optimum_are_checked():
    x = cp.Variable()

    def denies(given):
        given._status = "infeasible"

    solvers = {"CLARABEL": "CLARABEL", "denies": denies, "answers": lambda _: 1.0}
    expected = {
        cp.Problem(cp.Minimize(x), [x >= 1, x <= 0]): ["solved", "solved", "false_optimal"],
        cp.Problem(cp.Minimize(x), [x <= 2]): ["solved", "false_infeasible", "false_optimal"],
        cp.Problem(cp.Minimize(x), [x >= 1]): ["solved", "false_infeasible", "solved"],
    }
    for problem, outcomes in expected.items():
        assert [row.outcome for row in cf.compare(problem, solvers=solvers, tol=1e-6)] == outcomes


@pytest.mark.parametrize(
    "arguments, options, message",
    [
        ((projection()[0], ["SCS"]), {}, "holds its own data"),
        ((projection()[0],), {"form": "socp"}, "this is a cvxpy problem"),
        ((cp.Problem(cp.Minimize(1)),), {}, "no variables"),
        ((cp.Problem(cp.Maximize(cp.square(cp.Variable()))),), {}, "not convex"),
        ((cf.ridge(1),), {}, "a spec without b"),
        (("ridge",), {}, "got 'ridge'"),
    ],
)
def test_mistakes_are_named(arguments, options, message):
    with pytest.raises(cf.SpecError, match=message):
        cf.compare(*arguments, **options)
