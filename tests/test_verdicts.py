"""Seeded and stored problems against independent references: no wrong verdict, and hardly a refusal."""

import pytest

import convexfit as cf
from tests import catalogue, exact, frozen, kinds
from tests.back_ends import BACK_ENDS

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
