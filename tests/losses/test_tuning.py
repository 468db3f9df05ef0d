"""Cross-validation, studies, plots and the bootstrap on labels and counts, against scikit-learn and statsmodels."""

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.svm import SVC

import convexfit as cf
from convexfit.data.inputs import prepare
from convexfit.selection.folds import Rows
from convexfit.selection.scores import measure
from tests.samples import labels_and_counts

A, LABELS, COUNTS, W = labels_and_counts()
Y, LAMS = LABELS == "ill", [300, 10, 0.1]
RIDGE = cf.Spec(cf.Logistic(), cf.SumSquares(), intercept=True)
LASSO = cf.Spec(cf.Logistic(), cf.Norm1(), intercept=True)
SPLITS = list(StratifiedKFold(3).split(A, LABELS))


def logistic(lam, rows, weights=W):
    return LogisticRegression(C=0.5 / lam, solver="newton-cholesky", tol=1e-12).fit(A[rows], Y[rows], weights[rows])


@pytest.mark.parametrize(
    ("score", "metric"),
    [
        (None, metrics.log_loss),
        ("mse", metrics.brier_score_loss),
        ("mae", metrics.mean_absolute_error),
        ("error_rate", lambda y, p, **w: metrics.zero_one_loss(y, p >= 0.5, **w)),
        ("auc", metrics.roc_auc_score),
    ],
)
def test_logistic_scores(score, metric):
    found = cf.cross_validate(RIDGE, A, LABELS, lams=LAMS, folds=StratifiedKFold(3), score=score, weights=W)
    table = np.array(
        [
            [metric(Y[t], logistic(lam, rows).predict_proba(A[t])[:, 1], sample_weight=W[t]) for lam in LAMS]
            for rows, t in SPLITS
        ]
    )
    right = np.average(table, axis=0, weights=None if score == "auc" else [W[t].sum() for _, t in SPLITS])
    assert found.scores == pytest.approx(right, rel=1e-6) and found.fit.classes == ("healthy", "ill")
    assert found.lam == LAMS[np.argmax(right) if score == "auc" else np.argmin(right)]


def test_the_cautious_lam_of_an_auc_is_within_one_error_below_the_highest():
    found = cf.cross_validate(LASSO, A, LABELS, folds=4, score="auc")
    top = found.scores.argmax()
    assert found.scores[found.lams == found.lam] == pytest.approx(found.scores[top])
    assert found.lam_1se == found.lams[found.scores >= found.scores[top] - found.standard_errors[top]].max() > found.lam
    assert found.plot().get_ylabel() == "held-out AUC"
    plt.close("all")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-2, 2), st.booleans(), st.integers(0, 4)), max_size=12))
def test_auc_with_ties_and_weights(rows):
    x, y, w = np.array([(0, 0, 1), (1, 1, 2), *rows], float).T
    found = measure(["auc"], cf.Logistic(), prepare(x, y, w, cf.Spec(cf.Logistic())), np.ones((1, 1)), np.zeros(1))
    assert 1 - found[0, 0] == pytest.approx(metrics.roc_auc_score(y, x, sample_weight=w))


@pytest.mark.parametrize("stored", [sp.csc_array, lambda A: da.from_array(A, (50, -1))])
def test_auc_on_sparse_and_streamed_rows(stored):
    found, right = (cf.cross_validate(RIDGE, each, LABELS, lams=[3], folds=2, score="auc") for each in (stored(A), A))
    assert found.scores == pytest.approx(right.scores)


def test_hinge_scores():
    spec = cf.Spec(cf.Hinge(), cf.SumSquares(), intercept=True)
    links = np.zeros(len(A))
    for rows, test in SPLITS:
        links[test] = SVC(kernel="linear", C=0.5, tol=1e-9).fit(A[rows], Y[rows]).decision_function(A[test])
    found = cf.cross_validate(spec, A, LABELS, lams=[1], folds=SPLITS)
    assert found.scores == pytest.approx([metrics.hinge_loss(Y, links)], rel=1e-5)
    with pytest.raises(cf.SpecError, match="no probabilities"):
        cf.cross_validate(spec, A, LABELS, score="mse")


@pytest.mark.parametrize("score", ["loss", "mse"])
def test_poisson_scores(score):
    rates = np.zeros(len(A))
    for rows, test in SPLITS:
        model = PoissonRegressor(alpha=6 / len(rows), solver="newton-cholesky", tol=1e-12)
        rates[test] = model.fit(A[rows], COUNTS[rows]).predict(A[test])
    right = {"loss": metrics.mean_poisson_deviance(COUNTS, rates) / 2, "mse": np.mean((COUNTS - rates) ** 2)}
    spec = cf.Spec(cf.Poisson(), cf.SumSquares(), intercept=True)
    assert cf.cross_validate(spec, A, COUNTS, lams=[3], folds=SPLITS, score=score).scores == pytest.approx(right[score])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(2, 20), st.integers(8, 40), st.integers(2, 10))
def test_folds_share_out_each_class(rare, common, count):
    y = np.arange(rare + common) < rare
    parts = Rows(prepare(np.ones(len(y)), y, None, cf.Spec(cf.Logistic()))).shuffled(count, 0, "folds")
    assert sorted(np.concatenate(parts)) == list(range(len(y)))
    assert np.ptp([(y[part].sum(), (~y[part]).sum(), len(part)) for part in parts], axis=0).max() <= 1


@pytest.mark.parametrize(
    ("rare", "options", "words"),
    [
        (1, {}, "1 row of the class 'rare'"),
        (1, {"folds": "loo"}, "1 row of the class 'rare'"),
        (3, {"weights": np.arange(120) > 1}, "1 row of the class 'rare'"),
        (4, {"score": "auc"}, "4 rows of the class 'rare', and needs at least 10"),
        (9, {"folds": KFold(3)}, "training set of split 0 has 0 rows"),
        (50, {"folds": KFold(3), "score": "auc"}, "test set of split 0 has 0 rows"),
        (50, {"folds": "loo", "score": "auc"}, "number of folds"),
    ],
)
def test_too_few_rows_of_a_class(rare, options, words):
    with pytest.raises(ValueError, match=words):
        cf.cross_validate(RIDGE, A, np.where(np.arange(120) < rare, "rare", "usual"), lams=[1], **options)


@pytest.mark.parametrize("score", ["loss", "auc"])
def test_a_lam_with_no_optimum_has_no_score(score):
    separated = A[:, 0] > 0
    found = cf.cross_validate(RIDGE, A, separated, lams=[1, 0, 0.1], folds=3, score=score)
    assert np.isnan(found.scores).tolist() == [False, True, False] and "has no optimum" in str(found)
    assert min(found.lam, found.lam_1se) > 0
    with pytest.raises(cf.NoOptimumError, match="held out"):
        cf.cross_validate(RIDGE, A, separated, lams=[0], folds=3, score=score)
    assert (cf.train_tune_test({"r": RIDGE}, A, separated, lams=[0, 1], subsets=3, score=score).lams["r"] == 1).all()
    with pytest.raises(cf.NoOptimumError, match="For 'plain'"):
        cf.train_tune_test({"plain": cf.Spec(cf.Logistic())}, A, separated, subsets=3, score=score)


def test_a_study_by_auc():
    specs = {"logistic": RIDGE, "squared": cf.ridge(intercept=True)}
    study = cf.train_tune_test(specs, A, LABELS, subsets=3, lams=LAMS, score="auc")
    assert np.ptp([Y[part].sum() for part in study.subsets]) <= 1 and study.scores["squared"].min() > 0.6
    for k, (i, j) in enumerate(study.choices):
        tune, test, train = (study.subsets[each] for each in (i, j, 3 - i - j))
        models = [logistic(lam, train, np.ones(120)) for lam in LAMS]
        model = max(models, key=lambda m: round(metrics.roc_auc_score(Y[tune], m.decision_function(A[tune])), 12))
        chances = model.predict_proba(A[test])[:, 1]
        assert study.scores["logistic"][k] == pytest.approx(metrics.roc_auc_score(Y[test], chances))
        assert study.mse["logistic"][k] == pytest.approx(metrics.brier_score_loss(Y[test], chances))
        assert study.misclassified["logistic"][k] == (model.predict(A[test]) != Y[test]).sum()


def test_error_rates_and_plots_take_labels():
    path = cf.path(LASSO, A, LABELS, lams=[50, 1])
    wrong = path.predict(A[Y], "label") != "ill"
    assert path.error_rates(A[Y], LABELS[Y]) == pytest.approx(wrong.mean(axis=1))
    assert cf.plots.error_against_sparsity(path, A[Y], LABELS[Y]).lines[1].get_ydata() == pytest.approx(wrong.mean(1))
    for fit, b in (path.fit(1), LABELS), (cf.solve(cf.Spec(cf.Poisson()), A, COUNTS), COUNTS):
        assert cf.plots.residuals(fit, A, b).figure.axes[-1].lines[1].get_ydata() == pytest.approx(fit.residuals)
    plt.close("all")


def test_bootstrap_errors_are_near_the_sandwich():
    found = cf.bootstrap(cf.Spec(cf.Poisson(), intercept=True), A, COUNTS, resamples=200)
    right = sm.GLM(COUNTS, sm.add_constant(A), sm.families.Poisson()).fit(cov_type="HC3")
    assert found.failed == 0 and found.standard_errors == pytest.approx(right.bse[1:], rel=0.25)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_rare_category_that_separates_leaves_the_other_intervals(n_jobs):
    rare = np.isin(np.arange(120), [*np.flatnonzero(Y)[:11], *np.flatnonzero(Y == 0)[:2]])
    X = np.column_stack([A[:, 0], rare])
    found = cf.bootstrap(cf.Spec(cf.Logistic(), intercept=True), X, Y, resamples=200, n_jobs=n_jobs)
    right = sm.GLM(1 * Y, sm.add_constant(X), sm.families.Binomial()).fit(cov_type="HC3")
    assert found.no_optimum > 10 and np.isnan(found.upper).tolist() == [False, True]
    assert found.standard_errors[0] == pytest.approx(right.bse[1], rel=0.25)


@pytest.mark.parametrize("loss", [cf.Logistic(), cf.Hinge()])
def test_a_bootstrap_counts_resamples_that_separate_or_have_one_class(loss):
    x, y = np.arange(12.0), np.isin(np.arange(12), [2, 9])
    found = cf.bootstrap(cf.Spec(loss, intercept=True), x, y, resamples=60)
    drawn = cf.bootstrap(cf.l2_regression(), x, y, resamples=60).fits._family.picks.drawn().table()
    mixed = [(x[rows][y[rows]], x[rows][~y[rows]]) for rows in drawn if np.ptp(1 * y[rows])]
    separated = sum(p.min() > q.max() or p.max() < q.min() for p, q in mixed)
    assert separated and found.one_class == 60 - len(mixed) > 0
    assert found.no_optimum == separated * (loss == cf.Logistic())
    assert found.failed == found.one_class + found.no_optimum == 60 - len(found.fits)
    assert "drew a single class" in str(found) and "no interval for x0" in found.caveats[0]
    assert np.isnan([found.lower, found.upper, found.standard_errors]).all()
