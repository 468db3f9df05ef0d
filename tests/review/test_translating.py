"""Translated specs are run in the libraries themselves, and must give our coefficients."""

import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import convexfit as cf
from convexfit.review import translate
from tests.benchmarks.harness import in_r
from tests.samples import correlated

A, b = correlated(60, 4)
A, b = A * [1, 2, 0.5, 3] + 1, b + 4
WEIGHTS = 1.0 + np.arange(60) % 3
SQUARED = [
    cf.l2_regression(intercept=True),
    cf.ridge(30),
    cf.ridge(30, intercept=True),
    cf.lasso(30),
    cf.elastic_net(30, 0.25, intercept=True),
    cf.Spec(0.5 * cf.SumSquares(), 2 * cf.Norm1() + 3 * cf.SumSquares(), 4),
]
STANDARDISED = [cf.ridge(30, standardize=True), cf.elastic_net(30, 0.5, intercept=True, standardize=True)]
POSITIVE = [cf.lasso(10, constraints=cf.Bounds(0)), cf.l2_regression(constraints=cf.Bounds(0), intercept=True)]
ABSOLUTE = [cf.l1_regression(), cf.Spec(cf.Norm1(), cf.Norm1(), 8), cf.Spec(cf.Quantile(0.3), cf.Norm1(), 4)]


def run(translation, weights, A=A):
    names = {"sm": sm, "np": np, "make_pipeline": make_pipeline, "StandardScaler": StandardScaler}
    return eval(translation.code, vars(linear_model) | names | {"A": A, "b": b, "weights": weights})


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("spec", SQUARED + STANDARDISED + POSITIVE + ABSOLUTE, ids=str)
def test_scikit_learn(spec, weights):
    translation = translate(spec, A, b, to="sklearn", weights=weights)
    model = run(translation, weights)
    assert repr(translation.estimator()) == repr(model)
    last, scale = (model[-1], model[0].scale_) if spec.standardize else (model, 1)
    assert cf.verify(spec, A, b, last.coef_ / scale, intercept=last.intercept_, weights=weights, tol=1e-5)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "spec",
    [*SQUARED[1:5], cf.Spec(cf.Huber(2), cf.SumSquares(), 30), cf.Spec(cf.Norm1(), cf.SumSquares(), 15)],
    ids=str,
)
def test_sgd_run_for_long(spec, weights):
    options = {"max_iter": 10_000, "tol": None, "random_state": 0, "power_t": 0.5, "eta0": 0.02}
    model = translate(spec, A, b, to="sgd", weights=weights).estimator(**options).fit(A, b, sample_weight=weights)
    assert cf.verify(spec, A, b, model.coef_, intercept=model.intercept_, weights=weights, tol=1e-4)


@pytest.mark.parametrize(
    "spec, weights",
    [*((spec, weights) for spec in SQUARED for weights in (None, WEIGHTS)), (cf.quantile_regression(0.3), None)],
    ids=lambda each: str(each)[:40],
)
def test_statsmodels(spec, weights):
    # It never brings back a column that an early sweep set to 0, so it needs columns that are nearly orthogonal.
    Q = 8 * np.linalg.qr(A - A.mean(axis=0))[0]
    params = run(translate(spec, Q, b, to="statsmodels", weights=weights), weights, Q).params
    intercept = params[0] * spec.intercept
    assert cf.verify(spec, Q, b, params[-4:], intercept=intercept, weights=weights, tol=1e-5)


def test_glmnet():
    specs = [*SQUARED, *STANDARDISED, *POSITIVE, cf.ridge(3, constraints=cf.Bounds([-1, 0, -np.inf, 0], 0.5))]
    cases = [(spec, weights) for spec in specs for weights in (None, WEIGHTS)]
    calls = [translate(spec, A, b, to="glmnet", weights=weights).code for spec, weights in cases]
    calls.append("glmnet(A, b, lambda=0.3)")
    calls.append("glmnet(A, b, lambda=0.3, alpha=0)")
    found = in_r(
        "glmnet", f"{{weights <- 1 + 0:59 %% 3; c({', '.join(f'coef({call})[, 1]' for call in calls)})}}", A, b
    )
    if found is None and in_r("glmnet", "0", A, b) is None:
        pytest.skip("R with glmnet is not installed")
    *answers, lasso, ridge = found.result.reshape(-1, 5)
    for (spec, weights), (intercept, *coef) in zip(cases, answers, strict=True):
        cf.verify(spec, A, b, coef, intercept=intercept, weights=weights, tol=1e-5).assert_optimal()
    for spec, answer, lam in (cf.lasso(0.3), lasso, 36), (cf.ridge(0.3), ridge, 18 / b.std()):
        (match,) = cf.verify(spec, A, b, answer[1:], intercept=answer[0]).matches
        assert match.lam == pytest.approx(lam)
        assert all(word in match.description for word in ("glmnet", "standardised", "intercept"))


def test_the_parameters_are_the_documented_ones():
    assert translate(cf.lasso(12), A, b, to="scikit-learn").parameters == {"alpha": 0.1, "fit_intercept": False}
    assert translate(cf.ridge(12), A, b, to="sklearn").parameters["alpha"] == 12
    assert translate(cf.ridge(12), A, b, to="statsmodels").parameters == {"alpha": 0.2, "L1_wt": 0}
    assert "Lasso(alpha=0.1" in str(translate(cf.lasso(12), A, b, to="sklearn"))


@pytest.mark.parametrize(
    "spec, to, message",
    [
        (cf.linf_regression(), "sklearn", "cannot express"),
        (cf.tikhonov(1, cf.Difference(1)), "glmnet", "cannot express"),
        (cf.Spec(cf.SumSquares(), cf.Norm1(on=[0])), "sklearn", "cannot express"),
        (cf.lasso(constraints=cf.Bounds(0, on=[0])), "sklearn", "bounds"),
        (cf.lasso(constraints=cf.Bounds(1)), "glmnet", "bounds"),
        (cf.lasso(constraints=cf.SumTo(1)), "statsmodels", "constraint"),
        (cf.lasso(standardize=True), "statsmodels", "standardised"),
        (cf.lasso(), "glmnte", "Did you mean 'glmnet'"),
    ],
)
def test_what_a_library_cannot_express_is_refused(spec, to, message):
    with pytest.raises(cf.SpecError, match=message):
        translate(spec, A, b, to=to)


ONES, ZEROS = np.c_[A[:, :3], np.ones(60)], np.c_[A[:, :3], np.zeros(60)]
SOME = np.arange(60) % 3.0  # a third of the weights are 0
CONSTANT_WHERE_WEIGHTED = np.c_[A[:, :3], 1 + (SOME == 0)]


@pytest.mark.parametrize(
    "spec, matrix, weights, to",
    [
        (cf.ridge(5, standardize=True), ONES, None, "sklearn"),
        (cf.lasso(5, standardize=True), ONES, None, "sgd"),
        (cf.ridge(5, standardize=True), CONSTANT_WHERE_WEIGHTED, SOME, "sklearn"),
        (cf.ridge(5, standardize=True, intercept=True), np.c_[A[:, :3], 1 + 5e-15 * (-1) ** SOME], None, "sklearn"),
        (cf.ridge(5), ONES, None, "glmnet"),
        (cf.l2_regression(), ONES, WEIGHTS, "glmnet"),
        (cf.lasso(5, standardize=True), ONES, None, "glmnet"),
        (cf.lasso(5, standardize=True, intercept=True), CONSTANT_WHERE_WEIGHTED, SOME, "glmnet"),
    ],
)
def test_a_constant_column_that_the_library_treats_differently_is_refused(spec, matrix, weights, to):
    with pytest.raises(cf.SpecError, match=r"column 'x3'.*intercept=True"):
        translate(spec, matrix, b, to=to, weights=weights)


HARMLESS = [
    (cf.ridge(30, intercept=True), ONES, None),
    (cf.lasso(30, intercept=True, standardize=True), ONES, SOME),
    (cf.ridge(30, standardize=True), ZEROS, None),
    (cf.ridge(30), CONSTANT_WHERE_WEIGHTED, SOME),
]


@pytest.mark.parametrize("spec, matrix, weights", [*HARMLESS, (cf.ridge(30), ONES, None)])
def test_other_constant_columns_in_scikit_learn(spec, matrix, weights):
    model = run(translate(spec, matrix, b, to="sklearn", weights=weights), weights, matrix)
    assert model.predict(matrix) == pytest.approx(cf.solve(spec, matrix, b, weights=weights).predict(matrix), abs=0.01)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("matrix", [ONES, ZEROS], ids=["ones", "zeros"])
def test_constant_columns_in_statsmodels(matrix, intercept):
    spec = cf.ridge(30, intercept=intercept)
    params = run(translate(spec, matrix, b, to="statsmodels", weights=SOME), SOME, matrix).params
    assert cf.verify(spec, matrix, b, params[-4:], intercept=params[0] * intercept, weights=SOME)


@pytest.mark.parametrize("spec, matrix, weights", HARMLESS)
def test_other_constant_columns_in_glmnet(spec, matrix, weights):
    call = translate(spec, matrix, b, to="glmnet", weights=weights).code
    found = in_r("glmnet", f"{{weights <- 0:59 %% 3; coef({call})[, 1]}}", matrix, b)
    if found is None and in_r("glmnet", "0", A, b) is None:
        pytest.skip("R with glmnet is not installed")
    intercept, *coef = found.result
    cf.verify(spec, matrix, b, coef, intercept=intercept, weights=weights, tol=1e-5).assert_optimal()


def test_sgd_counts_rows_of_weight_0():
    spec, options = cf.ridge(30), {"max_iter": 10_000, "tol": None, "random_state": 0, "power_t": 0.5, "eta0": 0.02}
    model = translate(spec, A, b, to="sgd", weights=SOME).estimator(**options).fit(A, b, sample_weight=SOME)
    assert cf.verify(spec, A, b, model.coef_, weights=SOME, tol=1e-4)


@pytest.mark.parametrize("intercept", [False, True])
def test_least_squares_keeps_columns_of_any_size(intercept):
    spec, matrix = cf.l2_regression(intercept=intercept), A * [1e8, 1, 1, 1]
    plain = np.c_[A, np.ones(60) * intercept]
    model = translate(spec, matrix, b, to="sklearn").estimator().fit(matrix, b)
    assert model.predict(matrix) == pytest.approx(plain @ np.linalg.lstsq(plain, b)[0], abs=1e-5)
    assert "tol" not in translate(spec, np.c_[ONES, A[:, 0]], b, to="sklearn").parameters


@pytest.mark.parametrize("spec", [cf.l2_regression(), cf.ridge(30, intercept=True), cf.l1_regression()])
def test_sparse_data_in_statsmodels(spec):
    sparse = sp.csr_array(A)
    found = run(translate(spec, sparse, b, to="statsmodels"), None, sparse).params
    assert found == pytest.approx(run(translate(spec, A, b, to="statsmodels"), None).params)
