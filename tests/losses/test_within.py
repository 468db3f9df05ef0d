"""A limit on the residuals, against planted answers, the pseudoinverse and plain cvxpy."""

import re
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import convexfit as cf
from convexfit.certify.certificate import Candidate, Dual
from convexfit.certify.limit import is_out_of_reach
from convexfit.certify.optimality import certify
from convexfit.data.inputs import prepare
from convexfit.regression import Regression
from convexfit.solvers.loss_duals import Explicit
from convexfit.solvers.strategies import strategies
from convexfit.solvers.within import pursuit
from convexfit.solving import solution
from tests import kinds
from tests.kinds.within import TERMS
from tests.own_terms import NegativeEntropy

LEAST_NORM = cf.Spec(cf.Within(cf.Norm2(), 0), cf.SumSquares())


def planted(m=30, n=80, k=4, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    A, x = rng.normal(size=(m, n)), np.r_[rng.uniform(0.5, 2, k) * rng.choice([-1, 1], k), np.zeros(n - k)]
    return A, A @ x + noise * rng.normal(size=m), x


def judged(spec, A, b, x, y):
    problem = Regression(spec, prepare(A, b)).centred().statement
    return certify(problem, Candidate(np.array(x, float), Dual(Explicit(np.array(y, float)), [None])), 1e-8)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(30, 80), (100, 700), (200, 10)])
def test_recovery_is_exact(shape, form):
    A, b, x = planted(*shape)
    fit = cf.solve(cf.basis_pursuit(), form(A), b)
    assert fit.solver == "basis pursuit" and fit.coef == pytest.approx(x, abs=1e-13) and np.count_nonzero(fit.coef) == 4


def test_offsets_leave_the_zeros_exact():
    A, _, x = planted()
    fit = cf.solve(cf.basis_pursuit(intercept=True), A + 1e6, (A + 1e6) @ x)
    assert fit.coef == pytest.approx(x, abs=1e-8) and np.count_nonzero(fit.coef) == 4


def test_failed_recovery_is_the_linear_programs_optimum():
    A, b, x = planted(k=25)
    best = scipy.optimize.linprog(np.ones(160), A_eq=np.c_[A, -A], b_eq=b).fun
    fit = cf.solve(cf.basis_pursuit(), A, b)
    assert fit.solver == "basis pursuit" and fit.objective == pytest.approx(best, rel=1e-9) and best < abs(x).sum()


@pytest.mark.parametrize(("m", "n", "rank"), [(10, 40, 10), (10, 40, 4), (50, 8, 8), (50, 8, 3)])
def test_least_norm_is_the_pseudoinverse(m, n, rank):
    rng = np.random.default_rng(rank)
    A = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, n))
    b = A @ rng.normal(size=n)
    for solver in "auto", "CLARABEL":
        assert cf.solve(LEAST_NORM, A, b, solver=solver).coef == pytest.approx(np.linalg.pinv(A) @ b, abs=1e-11)


def test_a_small_singular_value_is_not_ignored():
    U, _, Vt = np.linalg.svd(planted(6, 15)[0], full_matrices=False)
    x = Vt.sum(axis=0)
    for smallest in 1e-4, 1e-8:  # the backward error moves the answer by about 1e-13 times the condition number
        A = U * [1, 1, 1, 1, 1, smallest] @ Vt
        assert cf.solve(LEAST_NORM, A, A @ x).coef == pytest.approx(x, abs=1e-13 / smallest)
    A = U * [1, 1, 1, 1, 1, 1e-11] @ Vt
    assert not judged(LEAST_NORM, A, A @ x, x - Vt[5], 2 * U[:, :5].sum(axis=1)).is_feasible


@pytest.mark.parametrize("limit", [0, 0.05, 50])
def test_maximum_entropy(limit):
    A = planted(8, 20)[0]
    spec, b = cf.Spec(cf.Within(cf.Norm2(), limit), NegativeEntropy()), A @ np.linspace(0.01, 0.1, 20)
    assert cf.solve(spec, A, b).objective == pytest.approx(cf.build(spec, A, b).solve("CLARABEL"), rel=1e-7)


@pytest.mark.parametrize("term", [term for term, _ in TERMS], ids=repr)
@pytest.mark.parametrize("penalty", [cf.Norm1(), cf.SumSquares(operator=cf.Difference(1))], ids=repr)
def test_the_built_problem_has_the_same_optimum(term, penalty):
    (A, b, _), weights = planted(noise=0.1), np.arange(30) % 3
    spec = cf.Spec(cf.Within(term, 0.7), penalty, 3, intercept=True)
    fit = cf.solve(spec, A, b, weights=weights)
    assert fit.objective == pytest.approx(cf.build(spec, A, b, weights=weights).solve("CLARABEL"), rel=1e-6)
    assert term.scale * term.value(fit.residuals, weights) == pytest.approx(0.7, rel=1e-10)
    assert fit.active == (spec.loss.written("r"),)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from(TERMS), st.sampled_from([cf.Norm1(), cf.SumSquares()]), st.floats(0.5, 5))
def test_the_limit_of_a_penalised_fit_gives_its_penalty_back(seed, pair, penalty, lam):
    (A, b, _), term = planted(20, 12, noise=0.3, seed=seed), pair[0]
    fit = cf.solve(cf.Spec(term, penalty, lam), A, b)
    limit = (1 + 1e-11) * term.scale * term.value(fit.residuals, np.ones(20))
    limited = cf.solve(cf.Spec(cf.Within(term, limit), penalty), A, b)
    assert limited.objective == pytest.approx(penalty.value(fit.coef, np.ones(12)), rel=1e-6, abs=1e-9)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(-30, 30), st.integers(-30, 30), st.sampled_from([0, 0.4]))
def test_units_change_nothing(seed, of_a, of_b, noise):
    A, b, _ = planted(noise=noise / 5, seed=seed)
    right = cf.solve(cf.basis_pursuit(noise), A, b).coef
    found = cf.solve(cf.basis_pursuit(noise * 10.0**of_b), A * 10.0**of_a, b * 10.0**of_b).coef * 10.0 ** (of_a - of_b)
    assert found == pytest.approx(right, abs=1e-10) and np.array_equal(found == 0, right == 0)


@pytest.mark.parametrize(("term", "plain"), TERMS, ids=[repr(term) for term, _ in TERMS])
def test_the_support_function_is_cvxpys(term, plain):
    rng, r = np.random.default_rng(0), cp.Variable(7)
    y, w = rng.normal(size=7), rng.uniform(0.5, 2, 7)
    for limit in 0.01, 9.0:  # within Huber's parabola, and beyond it
        problem = Regression(cf.Spec(cf.Within(term, limit), cf.Norm1()), prepare(np.eye(7), y, w))
        right = cp.Problem(cp.Maximize(y @ r), [plain(r, w) <= limit]).solve("CLARABEL")
        assert problem.loss_on(problem.data.block).support(y) == pytest.approx(right, rel=1e-5)


def test_the_multipliers_are_the_gradient_in_b():
    A, b, _ = planted(noise=0.1)
    spec, step = cf.Spec(cf.Within(cf.Huber(0.1), 0.3), cf.Norm1(), 2), 1e-6 * np.cos(np.arange(30))
    change = (cf.solve(spec, A, b + step).objective - cf.solve(spec, A, b - step).objective) / 2
    assert cf.solve(spec, A, b).multipliers.loss @ step == pytest.approx(change, rel=1e-5)


@pytest.mark.parametrize("penalty", [cf.Norm1(), cf.SumSquares(), cf.Norm2()], ids=repr)
def test_a_limit_that_does_not_bind(penalty):
    A, b, _ = planted()
    fit = cf.solve(cf.Spec(cf.Within(cf.Norm2(), 50), penalty, intercept=True), A, b + 1000)
    assert not fit.coef.any() and fit.active == () and np.linalg.norm(fit.residuals) <= 50
    fit = cf.solve(cf.Spec(cf.Within(cf.Norm2(), 500), penalty, constraints=cf.SumTo(1)), A, b)
    assert fit.objective == pytest.approx(penalty.value(np.full(80, 1 / 80), np.ones(80)), rel=1e-9)


@pytest.mark.parametrize("term", [term for term, _ in TERMS], ids=repr)
def test_a_limit_that_is_too_low_gives_the_least_loss(term):
    A, b, _ = planted(40, 6, noise=1)
    least = cf.build(cf.Spec(term, constraints=cf.Bounds(0)), A, b).solve("CLARABEL")
    with pytest.raises(cf.InfeasibleError) as caught:
        cf.solve(cf.Spec(cf.Within(term, 0.99 * least), cf.Norm1(), constraints=cf.Bounds(0)), A, b)
    assert float(re.search(r"constraints is (\S+)\. ", str(caught.value))[1]) == pytest.approx(least, rel=1e-6)


def test_a_limit_at_the_least_squares_loss_is_refused_with_advice():
    A, b, _ = planted(40, 6, noise=1)
    least = np.linalg.norm(b - A @ np.linalg.lstsq(A, b)[0])
    with pytest.raises(cf.SolveError, match="raise it a little"):
        cf.solve(cf.basis_pursuit(least * (1 - 1e-13)), A, b)
    assert cf.solve(cf.basis_pursuit(least * (1 + 1e-9)), A, b).coef == pytest.approx(
        np.linalg.lstsq(A, b)[0], abs=1e-3
    )


def test_rounding_proves_no_conflict():
    A, _, x = planted(60, 5)
    A *= np.geomspace(1e-8, 1e8, 60)[:, None]
    problem = Regression(cf.basis_pursuit(), prepare(A, A @ x))
    for term in cf.SumSquares(), cf.Norm1():
        limited = Regression(cf.Spec(cf.Within(term, 0), cf.Norm1()), problem.data)
        assert not is_out_of_reach(limited.statement, solution(Regression(cf.Spec(term), problem.data)).best.evidence)
    assert cf.solve(cf.basis_pursuit(), A, A @ x).coef == pytest.approx(x, abs=1e-9)


def test_no_unit_offset_or_outlier_loosens_the_limit():
    eye, exact, signs = np.eye(5), cf.basis_pursuit(), np.ones(5)
    b = np.array([1e11, 1, 2, 3, 4])
    assert judged(exact, eye, b, b, signs).is_optimal
    assert not judged(exact, eye, b, b - 1e-7 * eye[1], signs).is_feasible
    assert not judged(cf.Spec(cf.Within(cf.Norm1(), 1e11), cf.Norm1()), eye, b, [0, 1, 2, 3, 3.9], signs).is_feasible
    small_row = np.diag([1e-14, 1, 1, 1, 1])
    assert not judged(exact, small_row, small_row @ signs, [0, 1, 1, 1, 1], signs).is_feasible
    shifted = cf.basis_pursuit(intercept=True)
    assert not judged(shifted, eye, 1e9 + np.arange(5), [-2, -1, 0, 1, 2.0001, 0], [-1, -1, 0, 1, 1]).is_feasible


@pytest.mark.parametrize(("share", "is_within"), [(0.5, True), (2, False)])
def test_the_tolerances_from_both_sides(share, is_within):
    eye, b, signs = np.eye(5), np.array([2.0**40, 1, 2, 3, 4]), np.ones(5)  # whose spread is 1
    assert judged(cf.basis_pursuit(), eye, b, b + share * 1e-13 * eye[1], signs).is_feasible == is_within
    assert judged(cf.basis_pursuit(), eye, b, b + share * 2.0**-9 * eye[0], signs).is_feasible == is_within
    limited = cf.Spec(cf.Within(cf.Norm1(), 0.5), cf.Norm1())
    assert judged(limited, eye, b, b - 0.5 * (1 + share * 1e-10) * eye[1], signs).is_feasible == is_within


@pytest.mark.parametrize("huge", [1e13, 1e14, 1e15, 1e40])
def test_no_row_borrows_slack_from_a_huge_one(huge):
    exact, b = cf.basis_pursuit(), [huge, 1]
    assert cf.solve(exact, np.eye(2), b).coef.tolist() == b and cf.verify(exact, np.eye(2), b, b)
    for spec, small in (exact, 0.99), (exact, 0), (cf.basis_pursuit(0.1), 0.5):
        assert cf.verify(spec, np.eye(2), b, [huge, small]).verdict == "infeasible"
    wide = np.array([[1, 0, 0], [0, 1, 0.5]])  # the optimum has a 0, which is no room for a speck of the huge one
    assert cf.solve(exact, wide, b).coef.tolist() == [huge, 1, 0]
    assert cf.verify(exact, wide, b, [huge, 1, 0.1]).verdict == "infeasible"
    tied = np.array([[1, 0, 0], [0, 1, 0], [0, 1, -1]])
    assert cf.verify(exact, tied, [huge, 1, 0], [huge, 1, 0.99]).verdict == "infeasible"


@pytest.mark.parametrize("penalty", [cf.Norm1(), cf.SumSquares(), cf.Norm2()], ids=repr)
def test_a_limit_whose_square_overflows(penalty):
    spec = cf.Spec(cf.Within(cf.Norm2(), 1e160), penalty)
    assert cf.solve(spec, [[1, 2]], [1]).coef.tolist() == [0, 0]
    held = cf.Spec(spec.loss, penalty, constraints=cf.Bounds(lower=1))
    assert cf.solve(held, [[1, 2]], [1]).coef == pytest.approx([1, 1])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([cf.Norm1(), cf.SumSquares(), cf.Norm2()]), st.booleans(), st.booleans())
def test_weights_and_units_of_rows_change_no_exact_fit(seed, penalty, intercept, is_bounded):
    (A, b, _), rng = planted(12, 40, noise=0.1, seed=seed), np.random.default_rng(seed)
    bounds = cf.Bounds(lower=0, on=list(range(4, 40))) if is_bounded else ()
    spec = cf.Spec(cf.Within(cf.Norm1(), 0), penalty, constraints=bounds, intercept=intercept)
    right, units = cf.build(spec, A, b).solve("CLARABEL"), 10 ** rng.uniform(-8, 8, 12)
    assert cf.solve(spec, A, b, weights=units**2).objective == pytest.approx(right, rel=1e-6)
    if not intercept:
        assert cf.solve(spec, units[:, None] * A, units * b).objective == pytest.approx(right, rel=1e-6)


@pytest.mark.parametrize("constraints", [(), cf.Bounds(lower=0, on=[3, 4, 5, 6, 7])], ids=repr)
def test_least_norm_beside_a_column_of_timestamps(constraints):
    A, x = planted(40, 8)[0], np.r_[1e-4, -2, 3, np.zeros(5)]
    A[:, 0] = 1.7e9 + 3600 * np.arange(40)
    spec = cf.Spec(LEAST_NORM.loss, cf.SumSquares(), constraints=constraints)
    assert cf.solve(spec, A, A @ x).coef == pytest.approx(x, abs=1e-9)


def test_least_norm_with_columns_in_mixed_units():
    A, b, _ = planted(6, 12, noise=0.1)
    A *= np.logspace(-12, 12, 12)
    exact = np.vectorize(Fraction)(A)
    system = np.column_stack([exact @ exact.T, np.vectorize(Fraction)(b)])
    for k in range(6):  # Gauss-Jordan elimination, in rational numbers
        row = system[k] / system[k, k]
        system -= np.outer(system[:, k], row)
        system[k] = row
    right = (system[:, -1] @ exact).astype(float)
    assert cf.solve(LEAST_NORM, A, b).coef == pytest.approx(right, rel=1e-8, abs=1e-12 * abs(right).max())


def test_least_norm_interpolates_a_polynomial():
    A, x = np.vander(np.arange(12.0), increasing=True), np.r_[1, -2, 3, np.zeros(9)]  # so that A @ x is exact
    assert cf.solve(LEAST_NORM, A, A @ x).coef == pytest.approx(x, abs=1e-9)


@pytest.mark.parametrize("centre", [1e6, 1e8])
def test_a_far_centre_only_moves_the_answer(centre):
    (A, b, _), within = planted(noise=0.1), cf.Within(cf.Huber(0.1), 0.1)
    right = cf.build(cf.Spec(within, cf.Norm1()), A, b).solve("CLARABEL")
    fit = cf.solve(cf.Spec(within, cf.Norm1(center=centre)), A, b + A @ np.full(80, centre))
    assert fit.objective == pytest.approx(right, rel=1e-6) and fit.active == (within.written("r"),)


def test_huge_duals_on_repeated_rows_prove_nothing():
    A, b = np.array([[1.0, 2], [1, 2]]), np.array([2.0, 2])
    assert judged(cf.basis_pursuit(), A, b, [0, 1], [0.25, 0.25]).is_optimal
    for y in [0.25, 0.25], [0.5, 0.5], [1e17, -1e17]:
        evidence = judged(cf.basis_pursuit(), A, b, [2, 0], y)
        assert not evidence.is_optimal and evidence.lower_bound <= 1


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS", "HIGHS"])
def test_a_named_solver_makes_every_fit(solver):
    A, b, x = planted()
    fit = cf.solve(cf.basis_pursuit(), A, b, solver=solver)
    assert fit.solver == solver and fit.coef == pytest.approx(x, abs=1e-12) and np.count_nonzero(fit.coef) == 4
    assert [kinds.trial("within_planted", seed).outcome(solver=solver) for seed in range(3)] == [("right", None)] * 3


@pytest.mark.parametrize("shape", [(30, 80), (3000, 5)])
@pytest.mark.parametrize("term", [cf.SumSquares(), cf.Norm1(), cf.NormInf(), cf.Huber()], ids=repr)
def test_the_other_solvers_decline(term, shape):
    problem = Regression(cf.Spec(cf.Within(term, 1), cf.Norm1()), prepare(*planted(*shape)[:2]))
    assert [each.name for solver in ("auto", "SCS") for each in strategies(problem, solver)] == []


def test_many_fits():
    A, b, _ = planted(10, 20, noise=0.1)
    B, specs = np.column_stack([b + 0.01 * k for k in range(60)]), [cf.basis_pursuit(each) for each in (0, 0.3, 1)]
    assert cf.solve_many(specs[1], A, B).coefs[59] == pytest.approx(cf.solve(specs[1], A, B[:, 59]).coef)
    assert cf.solve_many(specs, A, b).coefs == pytest.approx(np.array([cf.solve(each, A, b).coef for each in specs]))
    robust = [cf.Spec(cf.Within(cf.Huber(0.1), 0.1), cf.Norm1(), lam) for lam in (1, 5)]
    assert cf.solve_many(robust, A, b).coefs[1] == pytest.approx(cf.solve(robust[0], A, b).coef)


@pytest.mark.parametrize("noise", [0, 0.5])
def test_verify_and_compare(noise):
    (A, b, _), spec = planted(noise=noise / 5), cf.basis_pursuit(noise)
    x = cf.solve(spec, A, b).coef
    assert cf.verify(spec, A, b, x) and cf.verify(spec, A, b, x.round(3), decimals=3)
    assert cf.verify(spec, A, b, np.linalg.pinv(A) @ b).verdict == "suboptimal"
    review = cf.verify(spec, A, b, 0.999 * x)
    assert review.verdict == "infeasible" and review.breaches[0].constraint == f"‖r‖₂ ≤ {noise:g}"
    assert review.breaches[0].amount == pytest.approx(np.linalg.norm(b - 0.999 * A @ x) - noise)
    assert not cf.verify(spec, A, b, (0.9 * x).round(3), decimals=3)
    rows = cf.compare(spec, A, b, solvers=["auto", "CLARABEL", "sklearn"], tol=1e-6)
    assert [row.verdict for row in rows][:2] == ["optimal"] * 2 and rows["sklearn"].status == "not_applicable"


def test_files_and_formulas(tmp_path):
    spec, (A, b, _) = cf.Spec(cf.Within(2 * cf.Huber(0.5), 3), cf.Norm1(), constraints=cf.SumTo(1)), planted()
    for name in "spec.json", "spec.toml":
        cf.save_spec(spec, tmp_path / name)
        assert cf.load_spec(tmp_path / name) == spec
    cf.save_fit(fit := cf.solve(spec, A, b), tmp_path / "fit.json")
    assert cf.load_fit(tmp_path / "fit.json").predict(A) == pytest.approx(fit.predict(A))
    assert str(cf.basis_pursuit(0.5)) == "minimise ‖x‖₁ subject to ‖b − Ax‖₂ ≤ 0.5"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A, b: cf.Within(cf.Logistic(), 1), "must be one of Norm2"),
        (lambda A, b: cf.Within(cf.Norm1() + cf.Norm2(), 1), "must be one of Norm2"),
        (lambda A, b: cf.Within(cf.Norm2, 1), "Call it"),
        (lambda A, b: cf.Within(cf.Norm2(on=[0]), 1), "all the residuals"),
        (lambda A, b: cf.Within(cf.Norm2(), -1), "limit"),
        (lambda A, b: cf.basis_pursuit(np.nan), "noise"),
        (lambda A, b: 2 * cf.Within(cf.Norm2(), 1), "no factor"),
        (lambda A, b: cf.Spec(cf.Norm1(), cf.Within(cf.Norm2(), 1)), "first argument"),
        (lambda A, b: cf.solve(cf.Spec(cf.Within(cf.Norm2(), 1)), A, b), "nothing to minimise"),
        (lambda A, b: cf.path(cf.basis_pursuit(), A, b), "no effect"),
        (lambda A, b: cf.cross_validate(cf.basis_pursuit(), A, b), "no effect"),
        (lambda A, b: cf.train_tune_test({"pursuit": cf.basis_pursuit()}, A, b), "no effect"),
        (lambda A, b: cf.solve(cf.basis_pursuit(), pytest.importorskip("dask.array").from_array(A), b), "in memory"),
    ],
)
def test_what_makes_no_sense_says_what_to_do(call, message):
    with pytest.raises(cf.SpecError, match=message):
        call(*planted(40, 6)[:2])


def test_basis_pursuit_on_a_long_signal_is_a_soft_threshold():
    b = np.random.default_rng(0).normal(size=50_000)
    fit = cf.solve(cf.basis_pursuit(np.linalg.norm(np.clip(b, -0.5, 0.5))), None, b)
    assert fit.coef == pytest.approx(b - np.clip(b, -0.5, 0.5), abs=1e-7)
    assert "basis pursuit" not in fit.steps


def test_basis_pursuit_gives_way_before_it_factors_a_support_that_it_cannot_use(monkeypatch):
    A = sp.diags_array([1, 0.4], offsets=[0, 1], shape=(300, 300)).tocsr()
    b, sizes, visit = np.random.default_rng(0).normal(size=300), [], pursuit.Tracker.visit

    def counted(*arguments, **options):
        x, is_exact = visit(*arguments, **options)
        sizes.append(np.count_nonzero(x))
        return x, is_exact

    monkeypatch.setattr(pursuit, "MOST_COLLECTED", 300 * 20)
    monkeypatch.setattr(pursuit.Tracker, "visit", counted)
    fit, x = cf.solve(cf.basis_pursuit(1), A, b), cp.Variable(300)
    least = cp.Problem(cp.Minimize(cp.norm1(x)), [cp.norm(b - A @ x) <= 1]).solve(solver="CLARABEL")
    assert fit.objective == pytest.approx(least) and sum(size > 20 for size in sizes) == 1
