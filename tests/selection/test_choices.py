"""Baselines, scores of one's own, splitters and the one-standard-error fit, against scikit-learn."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.linear_model import LinearRegression, QuantileRegressor, Ridge
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit, cross_val_score

import convexfit as cf
from convexfit.estimators import ConvexRegressorCV
from convexfit.selection.folds import by_group, in_time_order
from tests.samples import noisy

A, B = noisy(60, 4)
OLS, RIDGE, LAMS = cf.l2_regression(intercept=True), cf.ridge(intercept=True), [0.1, 10, 1000]


def test_the_fit_within_one_standard_error():
    found = cf.cross_validate(RIDGE, A, B)
    assert found.fit_1se.spec.lam == found.lam_1se > found.lam
    assert_allclose(found.fit_1se.coef, Ridge(found.lam_1se).fit(A, B).coef_)
    assert_allclose(found.predict(A), Ridge(found.lam).fit(A, B).predict(A))


@pytest.mark.parametrize(
    ("spec", "peer", "scoring"),
    [(OLS, LinearRegression(), "squared"), (cf.l1_regression(intercept=True), QuantileRegressor(alpha=0), "absolute")],
)
def test_a_baseline_is_scored_on_the_same_folds(spec, peer, scoring):
    found = cf.cross_validate(spec, A, B, folds=KFold(4))
    right = -cross_val_score(peer, A, B, cv=KFold(4), scoring=f"neg_mean_{scoring}_error")
    assert_allclose([*found.scores, *found.standard_errors], [right.mean(), right.std(ddof=1) / 2])
    assert "no λ to choose" in repr(found) and found.fit_1se is found.fit


@pytest.mark.parametrize("columns", [[0, 1, 2], [0, 1, 1]], ids=["independent", "dependent"])
def test_a_baseline_by_formula(columns):
    X = A[:, columns]
    right = -cross_val_score(LinearRegression(), X, B, cv=LeaveOneOut(), scoring="neg_mean_squared_error").mean()
    assert_allclose(cf.cross_validate(OLS, X, B, folds="loo").scores, [right])
    loss, freedom = cf.solve(OLS, X, B).objective, 59 - len(set(columns))
    assert_allclose(cf.cross_validate(OLS, X, B, folds="gcv").scores, [60 * loss / freedom**2])


@pytest.mark.parametrize("folds", [5, "loo"])
def test_a_function_as_score_gets_the_weights(folds):
    options = {"lams": LAMS, "folds": folds, "weights": np.arange(60.0)}
    own, right = (
        cf.cross_validate(RIDGE, A, B, score=each, **options) for each in (metrics.mean_absolute_error, "mae")
    )
    assert_allclose([own.scores, own.standard_errors], [right.scores, right.standard_errors])
    assert own.score == "mean_absolute_error"


def test_a_function_may_be_negative():
    def less_ten_thousand(b, predicted):
        return np.mean((b - predicted) ** 2) - 1e4

    own, right = (cf.cross_validate(RIDGE, A, B, score=each) for each in (less_ten_thousand, "mse"))
    assert (own.lam, own.lam_1se) == (right.lam, right.lam_1se)
    assert ConvexRegressorCV(scoring=less_ten_thousand).fit(A, B).lam_ == right.lam
    studies = [cf.train_tune_test({"": RIDGE}, A, B, subsets=3, lams=LAMS, score=s) for s in (less_ten_thousand, "mse")]
    assert_allclose(studies[0].scores[""] + 1e4, studies[1].mse[""])


def test_a_metric_turned_round_chooses_as_scikit_learn_does():
    def negated_score(b, predicted):
        return -metrics.r2_score(b, predicted)

    right = [cross_val_score(Ridge(lam), A, B, cv=KFold(4)).mean() for lam in LAMS]
    assert_allclose(-cf.cross_validate(RIDGE, A, B, lams=LAMS, folds=KFold(4), score=negated_score).scores, right)


def test_a_function_gets_the_users_labels_and_a_probability():
    spec, labels = cf.Spec(cf.Logistic(), cf.SumSquares(), intercept=True), np.where(B > 0, "up", "down")
    own, right = (cf.cross_validate(spec, A, labels, lams=LAMS, folds=3, score=s) for s in (metrics.log_loss, "loss"))
    assert_allclose(own.scores, right.scores)
    assert set(own.predict(A, "label")) == {"up", "down"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": lambda b, predicted: b - predicted}, "one number"),
        ({"score": lambda b, predicted: np.nan}, "got nan"),
        ({"score": metrics.get_scorer("r2")}, "not a scorer"),
        ({"score": metrics.r2_score}, "r2_score.*which is highest"),
        ({"score": partial(metrics.d2_pinball_score, alpha=0.9)}, "which is highest"),
        ({"score": metrics.max_error, "folds": "gcv"}, "holds out no rows"),
    ],
)
def test_functions_that_are_no_score(options, message):
    with pytest.raises(cf.SpecError, match=message):
        cf.cross_validate(RIDGE, A, B, **options)


@pytest.mark.parametrize(
    ("loss", "b", "gain"),
    [
        (cf.SumSquares(), B, metrics.r2_score),
        (cf.SumSquares(), B, lambda b, p: -np.mean((b - p) ** 2)),
        (cf.SumSquares(), np.exp(B), lambda b, p: np.corrcoef(b, p)[0, 1]),
        (cf.SumSquares(), np.exp(B), lambda b, p: b @ p),
        (cf.Logistic(), np.where(B > 0, "up", "down"), metrics.roc_auc_score),
        (cf.Logistic(), np.quantile(B, 0.9) < B, lambda b, p: np.mean(b == (p > 0.5))),
        (cf.Hinge(), B > 0, lambda b, p: metrics.f1_score(b, p > 0)),
        (cf.Poisson(), np.floor(abs(B)), lambda b, p: -metrics.mean_poisson_deviance(b, p)),
    ],
)
def test_a_function_that_is_highest_for_the_best_is_refused_whatever_its_name(loss, b, gain):
    spec, options = cf.Spec(loss, cf.SumSquares(), intercept=True), {"lams": [1, 10]}
    for folds in 3, "loo":
        with pytest.raises(cf.SpecError, match="which is highest"):
            cf.cross_validate(spec, A, b, folds=folds, score=lambda b, p: gain(b, p), **options)
    with pytest.raises(cf.SpecError, match="which is highest"):
        cf.train_tune_test({"": spec}, A, b, subsets=3, score=lambda b, p: gain(b, p), **options)
    assert cf.cross_validate(spec, A, b, folds=3, score=lambda b, p: -gain(b, p), **options).lam in (1, 10)


def test_a_function_may_suit_only_the_folds():
    recent = np.linspace(0, 1, 20)
    assert cf.cross_validate(RIDGE, A, B, lams=[1], folds=3, score=lambda b, p: recent @ (b - p) ** 2).scores > 0


@pytest.mark.parametrize(
    ("splits", "count"),
    [
        (list(KFold(3).split(A)), 6),
        (list(GroupKFold(3).split(A, B, np.arange(60) % 7)), 6),
        (list(TimeSeriesSplit(3).split(A)), 3),
        (list(TimeSeriesSplit(3, gap=4).split(A)), 3),
        (list(ShuffleSplit(3, test_size=0.3, random_state=0).split(A)), 6),
    ],
    ids=["folds", "groups", "time", "time with a gap", "overlapping"],
)
def test_a_study_learns_only_from_rows_that_its_splits_allow(splits, count):
    study = cf.train_tune_test({"ridge": RIDGE}, A, B, subsets=splits, lams=LAMS)
    assert len(
        study.choices
    ) == count and f"what 3 splits allow, tuned on 1 and tested on 1, in all {count} ways" in repr(study)
    for (i, j), mse in zip(study.choices, study.mse["ridge"], strict=True):
        allowed, test = splits[j]
        train, tune = (np.intersect1d(rows, allowed) for rows in splits[i])
        fits = [Ridge(lam).fit(A[train], B[train]) for lam in LAMS]
        best = min(fits, key=lambda fit: metrics.mean_squared_error(B[tune], fit.predict(A[tune])))
        assert mse == pytest.approx(metrics.mean_squared_error(B[test], best.predict(A[test])))


def test_a_study_takes_a_splitter_of_two_splits_or_more():
    study = cf.train_tune_test({"": OLS}, A, B, subsets=TimeSeriesSplit(2))
    assert study.choices.tolist() == [[0, 1]] and "±" not in repr(study)
    with pytest.raises(cf.SpecError, match="Give more"):
        cf.train_tune_test({"": OLS}, A, B, subsets=KFold(2))


@pytest.mark.parametrize("total", [1, None])
def test_it_is_said_when_lam_has_no_effect(total):
    spec = cf.lasso(constraints=[cf.Bounds(lower=0), *[cf.SumTo(1)] * bool(total)])
    study = cf.train_tune_test({"lasso": spec}, A, B, lams=LAMS, subsets=3)
    for found in cf.path(spec, A, B), cf.cross_validate(spec, A, B, lams=LAMS, folds=3), study:
        assert ("λ has no effect" in repr(found)) == bool(total)
    assert not cf.cross_validate(cf.lasso(), A, B, lams=[1e8, 1e9]).lam_matters
    assert "too small" in repr(cf.path(cf.lasso(), A, B, lams=[1e-12, 1e-11]))


def test_one_hold_out_set_has_no_standard_error():
    found = cf.cross_validate(RIDGE, A, B, lams=LAMS, folds=[(np.arange(40), np.arange(40, 60))])
    right = [metrics.mean_squared_error(B[40:], Ridge(lam).fit(A[:40], B[:40]).predict(A[40:])) for lam in LAMS]
    assert np.isnan(found.standard_errors).all() and found.lam_1se == found.lam == LAMS[np.argmin(right)]


@given(st.integers(6, 40), st.integers(2, 5), st.integers(0, 99))
def test_folds_in_time_order_are_scikit_learns(count, folds, seed):
    times = np.random.default_rng(seed).permutation(np.repeat(np.arange(count), 2))
    for own, right in zip(in_time_order(times, folds), TimeSeriesSplit(folds).split(np.arange(count)), strict=True):
        for rows, expected in zip(own, right, strict=True):
            assert_array_equal(np.sort(times[rows]), np.repeat(expected, 2))


@given(st.lists(st.integers(0, 9), min_size=3).filter(lambda groups: len(set(groups)) > 2), st.integers(0, 99))
def test_a_group_stays_in_one_fold(groups, seed):
    splits, groups = by_group(np.array(groups), 3, seed), np.array(groups)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(groups)))
    assert all(len(test) and set(groups[train]) == set(groups) - set(groups[test]) for train, test in splits)
