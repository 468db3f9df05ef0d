"""Models on which a solver's own claim is apt to be false. Each right value is worked by hand or by a formula."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf
from tests.modeling import planted

seeded = settings(max_examples=25, deadline=None, derandomize=True)
OFFSETS = [0, 1e6, 1.7e9, 1.7e12]


def optimum(*model, **options):
    found = cf.optimize(*model, **options)
    assert found.problem == 0, found
    return found.objective


@pytest.mark.parametrize("solver", ["auto", "CLARABEL", "OSQP"])
def test_a_long_chain_of_equalities(solver):
    """The least sum of squared accelerations that moves a mass by D in N steps of h is 12 D² / (h⁴ N (N² − 1))."""
    N, h, D = 1500, 4.0, 800.0
    position, speed, push = cp.Variable(N + 1), cp.Variable(N + 1), cp.Variable(N)
    rules = [cp.diff(position) == h * speed[:-1], cp.diff(speed) == h * push, cp.abs(push) <= 1]
    rules += [position[0] == 0, speed[0] == 0, position[N] == D, speed[N] == 0]
    expected = 12 * D**2 / (h**4 * N * (N**2 - 1))
    assert optimum(rules, cp.sum_squares(push), solver=solver) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("offset", OFFSETS)
def test_a_smallest_circle_far_from_the_origin(offset):
    corners = offset + np.array([[0, 0], [12, 0], [0, 5], [2, 2]])
    centre, radius = cp.Variable(2), cp.Variable()
    found = optimum([cp.norm(centre - each) <= radius for each in corners], radius)
    assert found == pytest.approx(6.5, abs=7e-6 + 4 * np.spacing(offset))


@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize("cost", [cp.abs, cp.square, cp.exp, lambda wait: cp.norm(cp.hstack([wait, 1]))])
def test_a_schedule_fits_exactly_or_not_at_all(offset, cost):
    start = cp.Variable(5)
    order, objective = [start[0] >= offset, cp.diff(start) >= 30], cost((start[4] - offset) / 128)
    assert cf.optimize([*order, start[4] <= offset + 119], objective).problem == 1
    expected = cost(cp.Constant(120 / 128)).value
    assert optimum([*order, start[4] <= offset + 121], objective) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("exponent", [5, 17, 20, -15])
def test_a_distant_optimum_of_the_exponential(exponent):
    x = cp.Variable()
    assert optimum([x >= exponent], cp.exp(x)) == pytest.approx(np.exp(exponent), rel=1e-6, abs=1e-9)
    assert optimum([cp.log(x) >= exponent], x) == pytest.approx(np.exp(exponent), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("bits", [10, 20, 25])
def test_a_thin_margin_is_neither_a_conflict_nor_a_descent(bits):
    x, y, margin = cp.Variable(), cp.Variable(), 2.0**-bits
    assert optimum([x >= y + 1, x <= (1 + margin) * y], y) == pytest.approx(2.0**bits, rel=1e-6)
    assert optimum([x >= y, x <= (1 - margin) * y + 1], -y) == pytest.approx(-(2.0**bits), rel=1e-6)


@pytest.mark.parametrize("bits", [30, 40, 46])
def test_a_margin_too_thin_to_solve_is_still_no_proof(bits):
    x, y, margin = cp.Variable(), cp.Variable(), 2.0**-bits
    assert cf.optimize([x >= y + 1, x <= (1 + margin) * y], y).problem != 1
    assert cf.optimize([x >= y, x <= (1 - margin) * y + 1], -y).problem != 2


def logistic_loss(t, labels):
    w = cp.Variable(2)
    return w, cp.sum(cp.logistic(-cp.multiply(2.0 * np.array(labels) - 1, w[0] + w[1] * np.array(t))))


@pytest.mark.parametrize(
    "t, labels", [([0, 1, 2, 3], [0, 0, 1, 1]), ([0, 1, 1, 1, 2], [0, 0, 1, 1, 1])], ids=["all", "quasi"]
)
def test_separated_classes_have_no_optimum_until_they_are_penalised(t, labels):
    w, loss = logistic_loss(t, labels)
    found = cf.optimize([], loss)
    assert found.problem == 4 and "no optimum" in found.info and w.value is None

    def penalised(v):
        return np.logaddexp(0, -(2 * np.array(labels) - 1) * (v[0] + v[1] * np.array(t))).sum() + 1e-3 * v @ v

    expected = scipy.optimize.minimize(penalised, [0, 0], tol=1e-12).fun
    assert optimum([], loss + 1e-3 * cp.sum_squares(w)) == pytest.approx(expected, rel=1e-6)


def test_huge_margins_are_no_separation():
    assert optimum([], logistic_loss([-90, 0, 0, 0, 1, 1, 1, 90], [0, 0, 0, 1, 0, 1, 1, 1])[1]) == pytest.approx(
        2 * (3 * np.log(3) - 2 * np.log(2))
    )


@pytest.mark.parametrize("fading", [cp.exp, cp.inv_pos, lambda x: cp.power(x, -0.5, approx=False)])
def test_a_term_that_only_fades(fading):
    x, y = cp.Variable(), cp.Variable()
    assert "no optimum" in cf.optimize([], fading(x) + cp.square(y - 1) + y).info
    assert optimum([fading(x) <= 1e-3], cp.square(y - 1) + y) == pytest.approx(0.75)


def test_optima_on_the_edge_of_a_domain():
    p, counts = cp.Variable(3), np.array([0.0, 1, 3])
    assert optimum([cp.sum(p) == 1], cp.sum(cp.rel_entr(p, counts / 4))) == pytest.approx(0, abs=1e-7)
    assert p.value[0] == 0
    assert optimum([cp.sum(p) == 1], -counts @ cp.log(p)) == pytest.approx(np.log(4) + 3 * np.log(4 / 3))


@seeded
@given(st.integers(0, 999))
def test_limits_that_are_rounding_noise(seed):
    """A flow that is conserved at each node, but for errors of either sign."""
    rng, flow = np.random.default_rng(seed), cp.Variable(20)
    supplies = np.r_[1, rng.choice([-1, 1], 18) * (0.1 + 0.2 - 0.3)]
    objective = cp.sum(flow) + cp.sum_squares(flow) * (seed % 2)
    assert optimum([-cp.diff(flow) == supplies, flow >= 0, flow[19] == 0], objective) == pytest.approx(1 + seed % 2)


def test_the_imaginary_part_of_a_real_trace_is_no_constraint():
    rng, d = np.random.default_rng(0), cp.Variable(3)
    U = np.linalg.qr(rng.normal(size=(3, 3)) + 1j * rng.normal(size=(3, 3)))[0]
    traces = np.einsum("ik,ij,jk->k", U.conj(), U @ np.diag([1.0, 2, 3]) @ U.conj().T, U)
    assert traces.imag.any()
    assert optimum([traces @ d == 7], cp.norm(d)) == pytest.approx(7 / np.sqrt(14))


@seeded
@given(st.integers(0, 999), st.sampled_from(["auto", "CLARABEL", "SCS", "OSQP"]))
def test_a_planted_optimum_comes_back_with_exact_bounds(seed, solver):
    rng = np.random.default_rng(seed)
    root, rows, best = (
        rng.normal(size=(12, 12)),
        rng.normal(size=(2, 12)),
        np.r_[np.zeros(5), 0.7, 0.7, rng.uniform(0.1, 0.6, 5)],
    )
    P, pulls = root @ root.T + np.eye(12), np.r_[rng.uniform(0.1, 1, 5), -rng.uniform(0.1, 1, 2), np.zeros(5)]
    x, prices = cp.Variable(12), rng.normal(size=2)
    rules = [rows @ x == rows @ best, x >= 0, x <= 0.7]
    found = cf.optimize(rules, cp.quad_form(x, P) / 2 + (pulls - prices @ rows - P @ best) @ x, solver=solver)
    assert found.certificate.gap <= 1e-8
    assert x.value[:7].tolist() == best[:7].tolist()
    assert_allclose(x.value, best, atol=1e-12)
    assert_allclose(rules[0].dual_value, prices, atol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "CLARABEL", "PIQP"])
def test_sparse_recovery_has_exact_zeros(solver):
    rng, x = np.random.default_rng(0), cp.Variable(120)
    A = rng.normal(size=(40, 120))
    optimum([A @ x == A[:, :4] @ [1, -2, 3, 0.5]], cp.norm1(x), solver=solver)
    assert np.flatnonzero(x.value).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("solver", ["auto", "CLARABEL", "SCS", "ECOS"])
@pytest.mark.parametrize("cost", [cp.sum, cp.sum_squares, cp.norm, cp.log_sum_exp])
def test_only_the_constraints_that_conflict_are_named(solver, cost):
    x = cp.Variable(4)
    rules = [x[3] <= 5, x[0] + x[1] >= 3, x[2] >= x[0] + x[1], cp.norm(x[[0, 3]]) <= 9, x[2] <= 2.5, x[1] >= -7]
    assert cf.optimize(rules, cost(x), solver=solver).conflict == (rules[1], rules[2], rules[4])
    apart = [x[3] >= 1, cp.norm(x[:2]) <= 1, cp.exp(x[2]) <= 4, cp.norm(x[:2] - 1.5) <= 1]
    assert cf.optimize(apart, cost(x), solver=solver).conflict == (apart[1], apart[3])


@seeded
@given(st.integers(0, 999), st.integers(2, 6), st.booleans())
def test_a_lyapunov_inequality_holds_exactly_for_stable_systems(seed, n, is_stable):
    A = np.random.default_rng(seed).normal(size=(n, n))
    A -= (np.linalg.eigvals(A).real.max() + (0.2 if is_stable else -0.2)) * np.eye(n)
    P = cf.sdpvar(n)
    assert cf.optimize([P >> np.eye(n), A.T @ P + P @ A << -np.eye(n)], cp.trace(P)).problem == (0 if is_stable else 1)


@seeded
@given(st.integers(0, 999), st.sampled_from([1, 1e-2, 1e-3]))
def test_one_unstable_mode_is_proved(seed, growth):
    A = np.random.default_rng(seed).normal(size=(5, 5))
    A -= (np.linalg.eigvals(A).real.max() - growth) * np.eye(5)
    P = cf.sdpvar(5)
    assert cf.optimize([P >> np.eye(5), A.T @ P + P @ A << 0]).problem == 1


@pytest.mark.parametrize("bound", [1e9, 1e13, 1e20])
@pytest.mark.parametrize("solver", ["auto", "CLARABEL"])
def test_far_bounds_cost_no_digits_and_hide_no_conflict(bound, solver):
    x = cp.Variable(3)
    box = cf.between(-bound, x, bound)
    assert optimum([cp.diff(x) >= [1.1, 2.2], box], x[2] - x[0], solver=solver) == pytest.approx(3.3, rel=1e-12)
    assert cf.optimize([cp.diff(x) >= 1, x[0] >= x[2], box], -cp.sum(x), solver=solver).problem == 1
    near = [cp.norm(x - 1e8) <= 5, x[1] >= 1e8 + 3, box]
    assert optimum(near, x[0] - 1e8, solver=solver) == pytest.approx(-4, rel=2e-6)


def test_a_huge_term_hides_no_logarithm_that_runs_off():
    x, y = cp.Variable(), cp.Variable()
    for weight in (1e7, 1e9, 1e12):
        assert cf.optimize([y >= 1], weight * y - cp.log(x)).problem == 4
        assert cf.optimize([x <= 0, y <= weight], cp.Maximize(cp.log(x) + y)).problem == 4


def test_a_long_chain_keeps_its_tiny_end_above_zero():
    y = cp.Variable(150)
    assert cf.optimize([y[0] >= 1, 2 * y[1:] >= y[:-1], y[-1] <= 0], y[0]).problem == 1


def test_a_regression_whose_conflict_hides_behind_an_offset():
    x, rows = cp.Variable(3), np.array([[3.0, -1, 2], [-4, 2, 1], [1, -1, -3]])
    rules = [row @ (x - [1.7e9, 0, 1.7e9]) >= limit for row, limit in zip(rows, [1, 2, 2.0**-10 - 3], strict=True)]
    assert cf.optimize(rules, cp.norm(x - [1.7e9, 0, 1.7e9])).conflict == tuple(rules)


@pytest.mark.parametrize("capacity", [1e-6, 1, 1e9, 1e12])
def test_logarithms_in_any_unit(capacity):
    x = cp.Variable(4)
    assert optimum([cp.sum(x) <= 8 * capacity], -cp.sum(cp.log(x))) == pytest.approx(
        -4 * np.log(2 * capacity), rel=1e-6
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_far_limit_on_a_matrix_proves_no_unstable_system_stable(seed):
    A, P = np.random.default_rng(seed).normal(size=(4, 4)), cf.sdpvar(4)
    A -= (np.linalg.eigvals(A).real.max() - 1e-3) * np.eye(4)
    assert not cf.optimize([P >> np.eye(4), A.T @ P + P @ A << 0, P << 1e13 * np.eye(4)], solver="CLARABEL")


def test_redundant_equalities_from_rounded_data():
    x = cp.Variable(2)
    rules = [x[0] == 0.33333333, x[1] == 0.66666667, x[0] + 2 * x[1] == 1.66666666]
    assert "rounded" in cf.optimize(rules, cp.sum(x)).info
    assert optimum(rules, cp.sum(cp.exp(x))) == pytest.approx(np.exp(1 / 3) + np.exp(2 / 3))


def test_rays_with_entries_that_must_be_zero():
    X = cp.Variable((3, 3), PSD=True)
    assert cf.optimize([X[0, 1] == 1], cp.sum(X) - 2 * X[2, 2]).problem == 2
    # t² − 1 = (1, t, t²) X (1, t, t²)ᵀ would make it a sum of squares.
    assert cf.optimize([X[2, 2] == 0, X[1, 1] + 2 * X[0, 2] == 1, X[0, 1] == 0, X[0, 0] == -1]).problem == 1


@pytest.mark.parametrize("unit", [1, 1e-4])
def test_the_two_least_risky_assets(unit):
    variances, w, held = unit * np.array([3.0, 1, 5, 2, 4]), cp.Variable(5), cp.Variable(5, boolean=True)
    rules = [w >= 0, w <= held, cp.sum(held) <= 2, cp.sum(w) == 1]
    assert optimum(rules, cp.quad_form(w, np.diag(variances))) == pytest.approx(unit * 2 / 3, rel=1e-9)


def test_weights_that_fade_over_many_periods():
    """With log utility, each period's share of a cake is in proportion to its weight."""
    weights, bites = 0.9 ** np.arange(200), cp.Variable(200)
    expected = weights @ np.log(weights / weights.sum())
    assert optimum([cp.sum(bites) <= 1], cp.Maximize(weights @ cp.log(bites))) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("offset", OFFSETS)
def test_whole_numbers_far_from_zero(offset):
    """Of two jobs on one machine, the one with the larger weight per length goes first."""
    start, first = cp.Variable(2), cp.Variable(boolean=True)
    rules = [start >= offset, start[0] + 7 <= start[1] + 100 * (1 - first), start[1] + 3 <= start[0] + 100 * first]
    assert optimum(rules, np.array([5, 2]) @ (start - offset)) == 14
    k = cp.Variable(2, integer=True)
    assert optimum([], cp.sum_squares(k - (offset + np.array([0.25, 1.75])))) == 0.125


def test_an_sdp_whose_best_value_is_at_infinity():
    """In a rotated basis, [[t − 2, 1], [1, y]] ⪰ 0 lets t fall towards 2 as y grows."""
    t, y, Q = cp.Variable(), cp.Variable(), np.array([[0.6, 0.8], [-0.8, 0.6]])
    assert optimum([Q.T @ cp.bmat([[t - 2, 1], [1, y]]) @ Q >> 0], t) == pytest.approx(2, rel=1e-6)


@pytest.mark.parametrize("disguise", list(planted.DISGUISES)[:4])
@settings(seeded, max_examples=12)
@given(st.integers(0, 999), st.sampled_from(planted.KINDS))
def test_a_planted_optimum_in_awkward_coordinates(disguise, seed, kind):
    problem, unit = planted.planted(np.random.default_rng(seed), kind, disguise)
    found = cf.optimize(problem)
    assert found and planted.is_right(found, unit)


def test_a_perspective():
    x, s = cp.Variable(), cp.Variable(nonneg=True)
    assert optimum([x >= 2, s <= 4], cp.perspective(cp.square(x), s)) == pytest.approx(1, rel=1e-6)
