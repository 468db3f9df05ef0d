"""The scikit-learn estimators on labels and counts."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import convexfit as cf
from convexfit.estimators import ConvexClassifier, ConvexClassifierCV, ConvexRegressor, ConvexRegressorCV
from tests.samples import labels_and_counts

A, LABELS, COUNTS, W = labels_and_counts()
SVM = cf.Spec(cf.Hinge(), cf.SumSquares(), intercept=True)
EXACT = {"solver": "newton-cholesky", "tol": 1e-12}


@pytest.mark.parametrize("estimator", [ConvexClassifier(), ConvexClassifierCV(lams=[10, 0.1], cv=2)], ids=repr)
def test_scikit_learns_checks(estimator):
    assert {each["status"] for each in check_estimator(estimator, on_skip=None)} <= {"passed", "skipped"}


def test_logistic_regression():
    ours, right = (each.fit(A, LABELS, W) for each in (ConvexClassifier(lam=2), LogisticRegression(C=0.25, **EXACT)))
    assert ours.coef_ == pytest.approx(right.coef_) and ours.intercept_ == pytest.approx(right.intercept_)
    assert ours.predict_proba(A) == pytest.approx(right.predict_proba(A))
    assert ours.predict_log_proba(A) == pytest.approx(right.predict_log_proba(A))
    assert ours.predict(A).tolist() == right.predict(A).tolist()
    assert np.isfinite(ours.predict_log_proba(1e6 * A)).all()


def test_an_svm_has_no_probabilities():
    ours, right = (each.fit(A, LABELS) for each in (ConvexClassifier(SVM), SVC(kernel="linear", C=0.5, tol=1e-9)))
    assert ours.decision_function(A) == pytest.approx(right.decision_function(A), abs=1e-4)
    assert not hasattr(ours, "predict_proba") and not hasattr(ConvexClassifierCV(SVM), "predict_log_proba")


def test_tuning_agrees_with_a_grid_search():
    lams, options = [300, 10, 0.1], {"cv": StratifiedKFold(3), "scoring": "roc_auc"}
    ours = ConvexClassifierCV(lams=lams, **options).fit(A, LABELS)
    search = GridSearchCV(ConvexClassifier(), {"lam": lams}, **options).fit(A, LABELS)
    assert ours.scores_ == pytest.approx(search.cv_results_["mean_test_score"])
    assert ours.lam_ == search.best_params_["lam"]


def test_three_classes_one_against_the_rest():
    ours, right = (
        OneVsRestClassifier(each).fit(A, COUNTS % 3)
        for each in (ConvexClassifier(), LogisticRegression(C=0.5, **EXACT))
    )
    assert ours.predict_proba(A) == pytest.approx(right.predict_proba(A))


def test_a_poisson_regressor_predicts_the_rate():
    spec = cf.Spec(cf.Poisson(), cf.SumSquares(), 6, intercept=True)
    right = PoissonRegressor(alpha=0.1, **EXACT).fit(A, COUNTS).predict(A)
    for ours in ConvexRegressor(spec), ConvexRegressorCV(spec, lams=[6], cv=2):
        assert ours.fit(A, COUNTS).predict(A) == pytest.approx(right)
    assert ConvexRegressor(spec).fit(A, np.c_[COUNTS, COUNTS]).predict(A) == pytest.approx(np.c_[right, right])


def test_the_wrong_estimator_names_the_right_one():
    for estimator in ConvexRegressor(SVM), ConvexRegressorCV(SVM):
        with pytest.raises(cf.SpecError, match="Use ConvexClassifier"):
            estimator.fit(A, LABELS)
    with pytest.raises(cf.SpecError, match="use ConvexRegressor"):
        ConvexClassifier(cf.lasso()).fit(A, LABELS)
