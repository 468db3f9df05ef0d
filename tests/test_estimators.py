"""The scikit-learn estimators, against scikit-learn's own checks and models."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import convexfit as cf
from convexfit.estimators import ConvexRegressor, ConvexRegressorCV
from tests.samples import noisy

A, b = noisy(60, 8)
RIDGE, LAMS = cf.ridge(3, intercept=True), [0.01, 1, 10, 100]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        ConvexRegressor(),
        ConvexRegressor(cf.lasso(0.1, intercept=True)),
        ConvexRegressorCV(),
        ConvexRegressorCV(cf.lasso(intercept=True), lams=[0.1, 1], cv=3),
    ],
    ids=["default", "lasso", "cv", "lasso-cv"],
)
def test_conventions(estimator):
    check_estimator(estimator)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
def test_weighted_ridge_is_scikit_learns(form):
    weights = np.random.default_rng(0).uniform(0, 2, len(b))
    ours, theirs = ConvexRegressor(RIDGE).fit(form(A), b, weights), Ridge(3).fit(A, b, weights)
    assert ours.predict(form(A)) == pytest.approx(theirs.predict(A), rel=1e-7)
    assert ours.certificate_.verdict == "optimal"


def test_grid_search_over_lam_in_a_pipeline():
    ours = GridSearchCV(make_pipeline(StandardScaler(), ConvexRegressor(RIDGE)), {"convexregressor__lam": LAMS})
    theirs = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": LAMS})
    assert ours.fit(A, b).cv_results_["mean_test_score"] == pytest.approx(
        theirs.fit(A, b).cv_results_["mean_test_score"]
    )


def test_leave_one_out_is_ridge_cv():
    ours = ConvexRegressorCV(RIDGE, lams=LAMS, cv="loo").fit(A, b)
    theirs = RidgeCV(LAMS, store_cv_results=True).fit(A, b)
    assert ours.lam_ == ours.spec_.lam == theirs.alpha_ and ours.coef_ == pytest.approx(theirs.coef_)
    assert ours.scores_ == pytest.approx(theirs.cv_results_.mean(axis=0))


def test_groups_reach_the_splitter():
    groups = np.arange(len(b)) // 20
    grouped = ConvexRegressorCV(RIDGE, lams=LAMS, cv=GroupKFold(3)).fit(A, b, groups=groups)
    assert grouped.scores_ == pytest.approx(ConvexRegressorCV(RIDGE, lams=LAMS, cv=KFold(3)).fit(A, b).scores_)
    with pytest.raises(cf.SpecError, match="GroupKFold"):
        ConvexRegressorCV(RIDGE).fit(A, b, groups=groups)


def test_a_spec_can_name_a_frames_columns():
    spec = cf.l1_regression(constraints=[cf.Bounds(7, 7, on=["c"])])
    assert ConvexRegressor(spec).fit(pd.DataFrame(A, columns=list("abcdefgh")), b).coef_[2] == 7


def test_a_pickle_holds_no_training_data():
    fitted = ConvexRegressor(RIDGE).fit(*noisy(5000, 8))
    assert len(stored := pickle.dumps(fitted)) < 3000
    assert np.array_equal(pickle.loads(stored).predict(A), fitted.predict(A))


def test_lam_needs_a_penalty():
    with pytest.raises(cf.SpecError, match="no effect"):
        ConvexRegressor(lam=1).fit(A, b)


def test_the_extra_is_named():
    code = "import sys; sys.modules['sklearn'] = None; import convexfit.estimators"
    assert "convexfit[sklearn]" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def test_a_search_over_the_parts_of_a_spec():
    A, b = noisy(60, 3)
    b = b + 100 * (np.arange(60) % 15 == 0)
    grid = {"spec__loss": [cf.SumSquares(), cf.Norm1()], "spec__lam": [0.1, 1e6]}
    search = GridSearchCV(ConvexRegressor(cf.lasso()), grid, scoring="neg_mean_absolute_error", cv=3).fit(A, b)
    assert search.best_estimator_.spec_ == cf.Spec(cf.Norm1(), cf.Norm1(), 0.1)
    with pytest.raises(cf.SpecError, match="Did you mean 'lam'"):
        ConvexRegressor().set_params(spec__lamb=1)


@pytest.mark.parametrize(("scoring", "score"), [(None, "mse"), ("neg_mean_absolute_error", "mae")])
def test_scikit_learns_names_for_scores(scoring, score):
    A, b = noisy(30, 3)
    expected = cf.cross_validate(cf.ridge(intercept=True), A, b, score=score).scores
    assert np.array_equal(ConvexRegressorCV(scoring=scoring).fit(A, b).scores_, expected)


def test_the_default_scoring_follows_the_loss():
    spec = cf.Spec(cf.Quantile(0.9), cf.Norm1(), intercept=True)
    expected = cf.cross_validate(spec, A, b, lams=LAMS, folds=3, score="loss").scores
    assert np.array_equal(ConvexRegressorCV(spec, lams=LAMS, cv=3).fit(A, b).scores_, expected)


def test_a_search_over_the_specs_lam_overrides_lam():
    ours = GridSearchCV(ConvexRegressor(RIDGE, lam=1), {"spec__lam": LAMS}).fit(A, b)
    theirs = GridSearchCV(Ridge(), {"alpha": LAMS}).fit(A, b)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("estimator", "grid", "words"),
    [
        (ConvexRegressor(), {"spec__lam": LAMS}, "with a penalty"),
        (ConvexRegressor(), {"spec__standardize": [True, False]}, "with a penalty"),
        (ConvexRegressor(RIDGE), {"spec__lam": LAMS, "lam": [1]}, "both set λ"),
        (ConvexRegressorCV(), {"spec__lam": LAMS}, "chooses λ itself"),
    ],
)
def test_a_search_that_can_have_no_effect_is_refused(estimator, grid, words):
    with pytest.raises(cf.SpecError, match=words):
        GridSearchCV(estimator, grid).fit(A, b)


def test_no_penalty_may_be_one_choice_of_a_search():
    search = GridSearchCV(ConvexRegressor(), {"spec__penalty": [None, cf.Norm1()], "spec__lam": [1e6]}).fit(A, b)
    assert search.best_params_["spec__penalty"] is None


@pytest.mark.parametrize("key", ["groups", "sites"])
def test_routed_groups_reach_the_splitter(key):
    groups = np.arange(len(b)) % 4
    expected = RidgeCV(LAMS, cv=list(GroupKFold(4).split(A, b, groups)), scoring="neg_mean_squared_error").fit(A, b)
    with sklearn.config_context(enable_metadata_routing=True):
        splitter = GroupKFold(4) if key == "groups" else GroupKFold(4).set_split_request(groups=key)
        tuned = make_pipeline(ConvexRegressorCV(RIDGE, lams=LAMS, cv=splitter)).fit(A, b, **{key: groups})[-1]
    assert tuned.scores_.min() == pytest.approx(-expected.best_score_)


def test_routed_groups_pass_by_a_splitter_that_takes_none():
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(ConvexRegressorCV(lams=LAMS, cv=3), {"tol": [1e-8]}, cv=GroupKFold(2))
        search.fit(A, b, groups=np.arange(len(b)) % 4)
    assert search.best_estimator_.lam_ == ConvexRegressorCV(lams=LAMS, cv=3).fit(A, b).lam_


@pytest.mark.parametrize("targets", [1, 3])
def test_several_targets(targets):
    rng = np.random.default_rng(0)
    A, Y, w = rng.normal(size=(40, 3)), rng.normal(size=(40, targets)), rng.random(40)
    ours, theirs = ConvexRegressor(cf.ridge(2, intercept=True)).fit(A, Y, w), Ridge(2).fit(A, Y, w)
    assert ours.coef_.shape == (targets, 3) and ours.predict(A).shape == Y.shape
    assert ours.predict(A).ravel() == pytest.approx(theirs.predict(A).ravel())
    assert [each.verdict for each in ours.certificate_] == ["optimal"] * targets
