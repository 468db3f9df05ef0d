import numpy as np
import pytest
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit.conic.backends import installed
from tests import catalogue
from tests.samples import noisy

A, b = noisy(40, 4)
FIVE = [cf.l1_regression(), cf.l2_regression(), cf.linf_regression(), cf.ridge(3), cf.lasso(9, intercept=True)]


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("solver", installed())
@pytest.mark.parametrize("spec", FIVE, ids=["l1", "l2", "linf", "ridge", "lasso"])
def test_every_back_end_takes_the_plain_problem(spec, solver):
    assert cf.build(spec, A, b).solve(solver=solver) == pytest.approx(cf.solve(spec, A, b).objective, rel=2e-3)


@pytest.mark.parametrize("unit", [1, 1e4])
@pytest.mark.parametrize("form", ["qp", "socp", "sdp"])
@pytest.mark.parametrize("name", ["l2", "ridge", "net"])
def test_all_forms_agree(name, form, unit):
    net = cf.Spec(cf.SumSquares(), unit * cf.Norm1() + cf.SumSquares(), 3)
    spec = {"l2": cf.l2_regression(intercept=True), "ridge": cf.ridge(3), "net": net}[name]
    problem, fit = cf.build(spec, A, b * unit, form=form), cf.solve(spec, A, b * unit)
    power = 1 if form == "qp" or name == "net" else 2
    assert problem.solve(solver="CLARABEL") ** power == pytest.approx(fit.objective, rel=1e-6)
    assert_allclose(problem.var_dict["coef"].value, fit.coef, atol=1e-3 * unit)
    assert {"socp": "SOC", "sdp": "PSD"}.get(form) == next((type(each).__name__ for each in problem.constraints), None)


@pytest.mark.parametrize("seed", range(40))
def test_the_plain_problem_is_the_one_that_solve_solves(seed):
    case = catalogue.case(seed, [(12, 4)])
    fit, problem = case.solve(), cf.build(case.spec, case.A, case.b, weights=case.weights)
    for variable in problem.variables():
        variable.value = fit.coef if variable.name() == "coef" else np.array(fit.intercept)
    assert problem.objective.value == pytest.approx(fit.objective, rel=1e-6, abs=1e-7 * case.objective_unit)


@pytest.mark.parametrize(
    "spec, form, words",
    [
        (cf.l1_regression(), "socp", "squared loss"),
        (cf.ridge(), "lp", "no form"),
        (cf.Spec(cf.SumSquares(), cf.Norm2()), "qp", "no QP"),
    ],
)
def test_a_form_that_does_not_apply(spec, form, words):
    with pytest.raises(cf.SpecError, match=words):
        cf.build(spec, A, b, form=form)


@pytest.mark.parametrize("loss", [cf.Hinge(), cf.Quantile(0.3), cf.NormInf()], ids=repr)
def test_solvers_that_take_bounds_get_no_false_ones(loss):
    rng = np.random.default_rng(0)
    A, b, w = rng.normal(size=(40, 2)), rng.choice([-1, 1], 40), rng.random(40)
    spec = cf.Spec(loss, intercept=True)
    right = cf.solve(spec, A, b, weights=w).objective
    assert cf.build(spec, A, b, weights=w).solve(solver="HIGHS") == pytest.approx(right)
