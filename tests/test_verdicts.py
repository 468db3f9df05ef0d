"""Seeded and stored problems against independent references: no wrong verdict, and hardly a refusal."""

import cvxpy as cp
import numpy as np
import pytest

import convexfit as cf
from tests import catalogue, exact, frozen, kinds
from tests.back_ends import BACK_ENDS
from tests.own_terms import Insensitive
from tests.samples import noisy

EXACT_PROBLEMS = frozen.exact_problems()


@pytest.mark.parametrize("solver", ["auto", *BACK_ENDS])
def test_the_five_models_against_exact_arithmetic(solver):
    count = 400 if solver == "auto" else 60
    assert {seed: fault for seed in range(count) if (fault := exact.fault(seed, solver))} == {}


@pytest.mark.parametrize("name", EXACT_PROBLEMS)
def test_a_tiny_problem_that_once_went_wrong(name):
    problem = EXACT_PROBLEMS[name]
    fit = cf.solve(exact.spec_of(problem["model"], problem["lam"]), problem["A"], problem["b"])
    assert exact.fault_of(fit, **problem) is None


@pytest.mark.parametrize("case", frozen.twin_cases(), ids=lambda case: case.name)
def test_a_spec_that_once_went_wrong(case):
    assert case.fault(case.solve()) is None


@pytest.mark.parametrize("seed", range(5000, 5150))
def test_any_spec_against_its_well_scaled_twin(seed):
    case = catalogue.case(seed)
    assert case.fault(case.solve()) is None, case.name


@pytest.mark.parametrize("solver", ["SCS", "CLARABEL"])
@pytest.mark.parametrize("seed", range(6000, 6030))
def test_any_spec_on_a_named_back_end(seed, solver):
    case = catalogue.case(seed)
    fit = case.solve(solver=solver)
    assert fit.solver == solver and case.fault(fit) is None, case.name


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_each_kind_of_hard_problem(kind):
    outcomes = {seed: kinds.trial(kind, seed).outcome() for seed in range(20)}
    assert {seed: each for seed, each in outcomes.items() if each != ("right", None)} == {}


def test_at_most_one_in_a_thousand_with_built_in_terms_is_refused():
    trials = {(kind, seed): kinds.trial(kind, seed) for kind in kinds.KINDS for seed in range(100, 200)}
    outcomes = {key: trial.outcome() for key, trial in trials.items() if not trial.is_own}
    refused = [key for key, (outcome, _) in outcomes.items() if outcome == "refused"]
    assert {key: each for key, each in outcomes.items() if each[0] not in ("right", "refused")} == {}
    assert len(outcomes) >= 1000 and len(refused) <= len(outcomes) / 1000, refused


def test_an_outlier_that_hides_the_gap_of_ones_own_term_is_refused():
    A, b = noisy(40, 3)
    with pytest.raises(cf.SolveError, match="No answer was certified"):
        cf.solve(cf.Spec(Insensitive(0.25)), A, np.append(1e18, b[1:]))


def test_an_optimum_that_float64_cannot_hold_is_refused():
    b = 1e9 + np.sin(np.linspace(0, 9, 300))
    with pytest.raises(cf.SolveError, match=r"storing the optimum in float64.*offset"):
        cf.solve(cf.tikhonov(1e16, cf.Difference(3)), np.eye(300), b)


def test_rounding_is_reported_only_where_it_decides():
    A, b = noisy(40, 3)
    assert cf.solve(cf.l1_regression(), A, b).certificate.rounding == 0
    fit = cf.solve(cf.l1_regression(), A, A @ [0.1, 0.2, 0.7])
    assert 0 < fit.objective == fit.certificate.rounding < 1e-13 and "rounding" in repr(fit)


def test_a_conjugate_that_is_not_the_terms_is_refused():
    class Mistaken(cf.Term):
        def value(self, v, w):
            return float(w @ abs(v))

        def conjugate(self, w):
            return cf.Box(-w, 2 * w)

    with pytest.raises(cf.SpecError, match="disagree"):
        cf.solve(cf.Spec(Mistaken()), *noisy())


def test_a_term_that_can_be_negative_may_have_a_negative_limit():
    class Entropy(cf.Term):
        def expression(self, v, w):
            return -w @ cp.entr(v)

    (A, b), x = noisy(30, 4), cp.Variable(4)
    fit = cf.solve(cf.l2_regression(constraints=[cf.SumTo(1), cf.AtMost(Entropy(), -1.2)]), A, b)
    plain = cp.Problem(cp.Minimize(cp.sum_squares(b - A @ x)), [cp.sum(x) == 1, cp.sum(cp.entr(x)) >= 1.2])
    assert fit.objective == pytest.approx(plain.solve(solver="CLARABEL"), rel=1e-6)


def test_a_conjugate_that_forgets_the_weights_is_refused():
    class Unweighted(cf.Term):
        def value(self, v, w):
            return float(w @ abs(v))

        def conjugate(self, w):
            return cf.Box(-1.0, 1.0)

    A, b = noisy(30, 3)
    assert cf.solve(cf.Spec(Unweighted()), A, b).objective == pytest.approx(
        cf.solve(cf.l1_regression(), A, b).objective
    )
    with pytest.raises(cf.SpecError, match=r"disagree.*weights"):
        cf.solve(cf.Spec(Unweighted()), A, b, weights=np.arange(30))


@pytest.mark.parametrize("spec", [cf.l2_regression(intercept=True), cf.l1_regression(intercept=True)], ids=["l2", "l1"])
@pytest.mark.parametrize("copies", [[(2024, 0.5)], [(1.7e9, 3600)], [(2460000.5, 30), (1.7e12, 2.6e9)]], ids=str)
def test_a_shifted_copy_of_a_column_adds_nothing(spec, copies):
    rng = np.random.default_rng(6)
    for elapsed in rng.uniform(size=(5, 100)):
        b = 3 * elapsed + rng.normal(size=100)
        A = np.column_stack([elapsed, *(start + step * elapsed for start, step in copies)])
        fit, alone = cf.solve(spec, A, b), cf.solve(spec, A[:, :1], b)
        assert fit.objective == pytest.approx(alone.objective, rel=1e-8) and fit.rank == 2
        assert fit.predict(A) == pytest.approx(alone.predict(A[:, :1]), abs=1e-6)


@pytest.mark.parametrize("level", [0, 5])
def test_an_exact_fit_within_a_dead_zone(level):
    A, b = noisy(60, 6)
    b = level * A.sum(axis=1) + b / abs(b).max() / 2
    fit = cf.solve(cf.Spec(Insensitive(1.0), cf.Norm1(operator=cf.Difference(1))), A, b)
    assert fit.objective == pytest.approx(0, abs=1e-13)


def test_a_target_of_0_beside_helper_variables():
    def in_two_balls(x):
        u = cp.Variable(x.size)
        return [x <= u, -u <= x, cp.sum(u) <= 1.5, cp.norm(x - 0.1) <= 1]

    fit = cf.solve(cf.Spec(cf.Norm2(), constraints=in_two_balls), noisy(12, 6)[0], np.zeros(12))
    assert fit.objective == 0 and not fit.coef.any()


def test_a_penalty_whose_terms_cancel_is_reported_to_its_last_digits():
    bends = 1e4 * np.sin(np.linspace(0, np.pi, 400)) ** 4
    b = bends.cumsum().cumsum().cumsum().cumsum()
    fit = cf.solve(cf.tikhonov(2, cf.Difference(4)), np.eye(400), b)
    x = exact.rational(fit.coef)
    objective = ((exact.rational(b) - x) ** 2).sum() + 2 * (np.diff(x, 4) ** 2).sum()
    assert fit.objective == pytest.approx(float(objective), rel=1e-13)
