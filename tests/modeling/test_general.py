"""Models that are no regression: a solver's claim counts only once it is checked."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit.conic.backends import installed
from tests.modeling import models
from tests.modeling.judge import TIGHT, agrees_with_cvxpy
from tests.samples import noisy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
SOLVERS = ["auto", *(name for name in ("SCS", "ECOS", "OSQP", "HIGHS", "PIQP", "CLARABEL") if name in installed())]
KINDS = {
    models.transport: "LP", models.portfolio: "QP", models.control: "QP", models.robust_lp: "SOCP",
    models.ellipsoid: "SOCP", models.entropy: "EXP", models.power_cone: "POW", models.lyapunov: "SDP",
    models.precision: "SDP",
}  # fmt: skip
TAKES = {"ECOS": {"LP", "QP", "SOCP", "EXP"}, "OSQP": {"LP", "QP"}, "HIGHS": {"LP", "QP"}, "PIQP": {"LP", "QP"}}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("model", KINDS)
def test_each_class_on_each_solver(model, solver):
    problem, twin = (model(np.random.default_rng(0), 4) for _ in range(2))
    found = cf.optimize(problem, solver=solver)
    assert found.kind == KINDS[model]
    if found.kind not in TAKES.get(solver, [found.kind]):
        assert found.problem == -4
        assert found.kind in found.info
        return
    assert (found.problem, found.spec, found.certificate.verdict) == (0, None, "optimal")
    assert solver in ("auto", found.solver)
    assert problem.solver_stats.solver_name == found.solver
    assert problem.value == pytest.approx(twin.solve(**TIGHT), rel=2e-6)
    assert found.certificate.lower_bound == pytest.approx(twin.value, rel=2e-6)
    if model is not models.transport:  # whose duals are not unique
        for ours, theirs in zip(problem.constraints, twin.constraints, strict=True):
            assert_allclose(ours.dual_value, theirs.dual_value, rtol=2e-3, atol=2e-3)


@settings(max_examples=45, deadline=None, derandomize=True)
@given(st.sampled_from(models.MODELS), st.integers(0, 999))
def test_units_do_not_matter(model, seed):
    rng = np.random.default_rng(seed)
    problem = model(rng, 5)
    rescaled, factor = models.in_other_units(problem, rng, 7)
    assert cf.optimize(rescaled).problem == 0
    assert rescaled.value / factor == pytest.approx(problem.solve(solver="CLARABEL"), rel=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_status_at_any_scale(solver, unit):
    x = cp.Variable(2)

    def outcome(constraints, objective):
        found = cf.optimize(constraints, objective, solver=solver)
        return found.objective if found.problem == 0 else f"code {found.problem}"

    assert outcome([x >= unit], cp.sum(x)) == pytest.approx(2 * unit, rel=2e-6, abs=0)
    assert outcome([x >= 0, x <= unit], -x[0]) == pytest.approx(-unit, rel=2e-6, abs=0)
    assert outcome([x >= -9 * unit], x @ x - 2 * unit * x[0]) == pytest.approx(-(unit**2), rel=2e-6, abs=0)
    assert outcome([x >= unit, cp.sum(x) <= 1.9999 * unit], x[0]) == "code 1"
    assert outcome([x >= unit], -unit * x[0]) == "code 2"
    assert outcome([x[0] >= unit, x[0] <= 0], x[1]) == "code 1"


def _fourth_powers(A, b, x, size):
    return [], cp.sum((A @ x - b) ** 4), 4


def _cubes(A, b, x, size):
    return [], cp.sum(cp.power(cp.abs(A @ x - b), 3, approx=False)), 3


def _best_subset(A, b, x, size):
    used = cp.Variable(x.size, boolean=True)
    return [cp.abs(x) <= 10 * size * used, cp.sum(used) <= 2], cp.norm1(A @ x - b), 1


def _normal_equations(A, b, x, size):
    return [x >= 0], x @ (A.T @ A) @ x - 2 * (b @ A) @ x, 2


@pytest.mark.parametrize("model", [_fourth_powers, _cubes, _best_subset, _normal_equations])
@pytest.mark.parametrize("of_A, of_b", [(1, 1e-12), (1, 1e3), (1, 1e12), (1e-6, 1e-6), (1e-9, 1e9)])
def test_units_that_must_travel_far(model, of_A, of_b):
    """Through a tower of cones, from whole numbers to the rest, and from the objective alone."""
    A, b = noisy(30, 4)
    constraints, objective, power = model(A, b, cp.Variable(4), 1)
    twin = cp.Problem(cp.Minimize(objective), constraints)
    least = twin.solve(solver="HIGHS" if twin.is_mixed_integer() else "CLARABEL")
    found = cf.optimize(*model(A * of_A, b * of_b, cp.Variable(4), of_b / of_A)[:2])
    assert found.objective / of_b**power == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_what_an_offset_leaves_of_an_active_row_sets_no_unit(seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(30, 4)), rng.normal(size=30)
    constraints, objective, _ = _best_subset(A, b, cp.Variable(4), 1)
    least = cp.Problem(cp.Minimize(objective), constraints).solve(solver="HIGHS", mip_rel_gap=0)
    found = cf.optimize(*_best_subset(A * 1e-9, b * 1e9, cp.Variable(4), 1e18)[:2])
    assert found.objective / 1e9 == pytest.approx(least, rel=1e-5)


def test_a_qp_written_in_a_loop_needs_one_run():
    assert len(agrees_with_cvxpy(models.control(np.random.default_rng(0), 25)).steps) == 1


@pytest.mark.parametrize("limit", [1e-10, 1e12])
def test_a_quadratic_constraint_far_from_unit_scale(limit):
    x = cp.Variable(2)
    ball = x @ x <= limit
    assert cf.optimize([ball], x[0]).objective == pytest.approx(-np.sqrt(limit), rel=2e-6)
    assert cf.dual(ball) == pytest.approx(0.5 / np.sqrt(limit), rel=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_huge_solutions_are_not_taken_for_none(solver):
    x = cp.Variable(41)
    assert cf.optimize([x[0] >= 1, x[1:] >= 2 * x[:-1]], x[0], solver=solver).problem not in (1, 2)
    assert cf.optimize([x[0] <= 1, x >= 0, x[1:] <= 2 * x[:-1]], -x[-1], solver=solver).problem not in (1, 2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_zero_optima_and_infinite_limits(solver):
    x = cp.Variable(2)
    for constraints, objective in [([x >= 0], cp.sum(x)), ([x >= 1], None), ([], cp.sum(cp.pos(1 - x)))]:
        assert cf.optimize(constraints, objective, solver=solver).objective == pytest.approx(0, abs=1e-8)
    limits = cf.between([-np.inf, 2], x, [1, np.inf])
    assert cf.optimize(limits, x[1] - x[0], solver=solver).objective == pytest.approx(1)
    assert_allclose(cf.dual(limits), [[0, 1], [1, 0]], atol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "HIGHS"])
def test_bounds_declared_with_the_variable(solver):
    x = cp.Variable(2, bounds=[1e-3, 2e-3])
    agrees_with_cvxpy(cp.Problem(cp.Maximize(x[0] + 2 * x[1]), [cp.sum(x) <= 3.5e-3]), solver=solver)
    assert cf.optimize([cp.sum(x) >= 1], x[0], solver=solver).problem == 1


def test_semidefinite_models_without_a_solution():
    P = cf.sdpvar(3)
    infeasible, unbounded = (
        cp.Problem(cp.Maximize(0), [P >> np.eye(3), cp.trace(P) <= 2.99]),
        cp.Problem(cp.Maximize(cp.trace(P)), [P >> 0]),
    )
    assert (cf.optimize(infeasible).problem, infeasible.status, infeasible.value) == (1, "infeasible", -np.inf)
    assert (cf.optimize(unbounded, solver="SCS").problem, unbounded.status, unbounded.value) == (2, "unbounded", np.inf)


def test_whole_numbers():
    n = cp.Variable(2, integer=True)
    found = cf.optimize([n >= 0.5, n[0] + 2 * n[1] >= 7.5], 1e-10 * (n[0] + 1.5 * n[1]))
    assert (found.problem, found.kind, found.certificate.verdict) == (0, "MILP", "undetermined")
    assert cf.value(n).tolist() == [2, 3]
    assert cf.optimize([n >= 1e9 + 0.5], cp.sum(n)).objective == 2e9 + 2
    assert cf.optimize(cf.between(0.2, n, 0.8)).problem == 1
    assert cf.optimize([n <= 1], cp.sum(n)).problem == 2


def test_complex_variables():
    H, floor = cf.sdpvar(2, 2, "hermitian"), np.array([[1, 1j], [-1j, 1]])
    assert cf.optimize([H >> floor], cp.real(cp.trace(H))).problem == 0
    assert_allclose(cf.value(H), floor, atol=1e-6)


def test_tolerance_and_time_limit():
    problem = models.robust_lp(np.random.default_rng(0), 5)
    assert cf.optimize(problem, tol=1e-10).certificate.gap <= 1e-10
    assert (cf.optimize(problem, time_limit=1e-9).problem, problem.status) == (3, "user_limit")
    assert problem.value is None
    assert all(variable.value is None for variable in problem.variables())
