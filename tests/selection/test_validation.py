"""Cross-validation and studies against loops written out by hand, and against scikit-learn."""

from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LassoCV, Ridge, RidgeCV
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import convexfit as cf
from tests.exact import rational, solve_exactly

LAMS = [30.0, 0.3, 3.0]


def simulated(m=30, n=6, noise=1.0):
    rng = np.random.default_rng(1)
    A = rng.standard_normal((m, n)) * rng.uniform(0.5, 3, n) + 1
    return A, A[:, :4] @ [2, -1, 0.5, -1] + noise * rng.standard_normal(m)


def held_out(make, A, b, splits, w):
    """Each split's test rows and their residuals, a row per λ."""
    for train, test in splits:
        fits = [cf.solve(make(lam), A[train], b[train], weights=w[train]) for lam in LAMS]
        yield test, np.array([b[test] - fit.predict(A[test]) for fit in fits])


@pytest.mark.parametrize("score", ["mse", "mae", "error_rate", "loss"])
@pytest.mark.parametrize("splitter", [KFold(4), TimeSeriesSplit(3)])
def test_scores_are_weighted_means_over_held_out_rows(score, splitter):
    A, b = simulated()
    A[0] *= 20
    b, w = np.sign(b), np.arange(30) % 4

    def make(lam):
        return cf.Spec(3 * cf.Huber(0.5), cf.SumSquares(), lam, intercept=True, standardize=True)

    each = {
        "mse": lambda r, b: r**2,
        "mae": lambda r, b: abs(r),
        "error_rate": lambda r, b: np.sign(b - r) != b,
        "loss": lambda r, b: 3 * np.where(abs(r) < 0.5, r**2, abs(r) - 0.25),
    }[score]
    parts = [(each(r, b[test]) @ w[test], w[test].sum()) for test, r in held_out(make, A, b, splitter.split(A), w)]
    found = cf.cross_validate(make(1), A, b, lams=LAMS, folds=splitter, score=score, weights=w)
    assert_allclose(found.scores, sum(part[0] for part in parts) / sum(part[1] for part in parts), rtol=1e-6)
    assert found.fit.objective == pytest.approx(cf.solve(make(found.lam), A, b, weights=w).objective)


def test_lasso_and_the_one_standard_error_rule_match_scikit_learn():
    A, b = simulated(40, 60, 3)
    lams = np.geomspace(300, 1, 30)
    errors = LassoCV(alphas=lams / 60, cv=KFold(4), tol=1e-12, max_iter=10**6).fit(A, b).mse_path_
    found = cf.cross_validate(cf.lasso(intercept=True), A, b, lams=lams, folds=KFold(4))
    means, spread = errors.mean(axis=1), errors.std(axis=1, ddof=1) / 2
    assert_allclose([found.scores, found.standard_errors], [means, spread], rtol=1e-6)
    assert found.lam == lams[means.argmin()] < found.lam_1se == lams[means <= (means + spread)[means.argmin()]][0]
    assert "lam_1se" in repr(found) and found.to_frame().score.tolist() == found.scores.tolist()


@pytest.mark.parametrize("shape", [(14, 6), (7, 6), (10, 25)])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csc_array])
@pytest.mark.parametrize(
    "make",
    [
        cf.ridge,
        lambda lam: cf.tikhonov(lam, cf.Difference(2), intercept=True),
        lambda lam: cf.Spec(2 * cf.SumSquares(), cf.SumSquares(weights={0: 0, 1: 9}), lam, intercept=True),
        lambda lam: cf.ridge(lam, intercept=True, standardize=True),
        cf.lasso,
    ],
)
def test_leave_one_out_equals_refitting(shape, layout, make):
    A, b = simulated(*shape)
    w = 1.0 + np.arange(len(b)) % 3
    residuals = np.hstack([r for _, r in held_out(make, A, b, KFold(len(b)).split(A), w)])
    found = cf.cross_validate(make(1), layout(A), b, lams=LAMS, folds="loo", weights=w)
    assert_allclose(found.scores, residuals**2 @ w / w.sum(), rtol=1e-7)


def test_leave_one_out_where_the_formula_is_undefined():
    A, b = simulated(8, 12)
    rows = KFold(8).split(A)
    expected = np.mean([(b[test] - A[test] @ np.linalg.pinv(A[train]) @ b[train]) ** 2 for train, test in rows])
    assert_allclose(cf.cross_validate(cf.ridge(), A, b, lams=[0, 1e-12], folds="loo").scores, expected, rtol=1e-7)


@pytest.mark.parametrize("shape", [(30, 6), (10, 25)])
def test_gcv_is_the_textbook_formula(shape):
    A, b = simulated(*shape)
    m, X = len(b), np.column_stack([A, np.ones(len(b))])
    hats = [X @ np.linalg.solve(X.T @ X + lam * np.diag([1] * shape[1] + [0]), X.T) for lam in LAMS]
    expected = [np.mean((b - H @ b) ** 2) / (1 - np.trace(H) / m) ** 2 for H in hats]
    assert_allclose(cf.cross_validate(cf.ridge(intercept=True), A, b, lams=LAMS, folds="gcv").scores, expected)


@pytest.mark.parametrize("folds", [3, "loo"])
def test_dask_arrays(folds):
    A, b = simulated(200)
    found = cf.cross_validate(cf.ridge(intercept=True), da.from_array(A, chunks=(70, 6)), b, lams=LAMS, folds=folds)
    if folds == "loo":
        assert_allclose(found.scores, RidgeCV(LAMS, store_cv_results=True).fit(A, b).cv_results_.mean(axis=0))
    assert_allclose(found.scores, cf.cross_validate(cf.ridge(intercept=True), A, b, lams=LAMS, folds=folds).scores)


def test_seed_and_workers_and_rows_of_weight_zero():
    A, b = simulated(300, 500)  # large enough for joblib to pass it on as a memory map

    def scores(A=A, b=b, **options):
        return cf.cross_validate(cf.lasso(), A, b, lams=[300, 100], folds=3, **options).scores

    assert_allclose(scores(n_jobs=2), scores(), rtol=1e-12)
    assert not np.allclose(scores(seed=1), scores())
    assert_allclose(scores(weights=np.arange(300) >= 50), scores(A[50:], b[50:]))


def test_ties_go_to_the_larger_lambda():
    assert cf.cross_validate(cf.lasso(), *simulated(), lams=[1e7, 1e9, 1e8]).lam == 1e9


def test_a_default_grid_grows_past_its_edge():
    A, b = simulated(40, 30, 1e-2)
    found, default = cf.cross_validate(cf.ridge(), A, b), cf.path(cf.ridge(), A, b).lams
    assert found.lams[-1] < found.lam < default[-1]
    assert (np.diff(found.lams) < 0).all()
    noise = np.random.default_rng(3).standard_normal(40)
    noise -= 0.99 * A @ np.linalg.lstsq(A, noise)[0]
    assert cf.cross_validate(cf.ridge(), A, noise, folds="loo").lam > cf.path(cf.ridge(), A, noise).lams[0]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"folds": 1}, cf.SpecError, "at least 2"),
        ({"folds": 2.5}, cf.SpecError, "whole number"),
        ({"folds": 31}, cf.DataError, "only 30 rows"),
        ({"folds": "LOO"}, cf.SpecError, "Did you mean 'loo'"),
        ({"folds": "gcv"}, cf.SpecError, "ridge and Tikhonov"),
        ({"folds": []}, cf.SpecError, "no split"),
        ({"folds": [([0, 1], [1])]}, cf.SpecError, "both train and test"),
        ({"folds": [([0, 1], [30])]}, cf.SpecError, "below 30"),
        ({"folds": [([], [3])]}, cf.DataError, "no training row"),
        ({"folds": GroupKFold(2)}, cf.SpecError, "groups"),
        ({"score": "rmse"}, cf.SpecError, "Did you mean 'mse'"),
        ({"score": "error_rate"}, cf.DataError, "−1 and \\+1"),
        ({"seed": -1}, cf.SpecError, "seed"),
        ({"n_jobs": 0}, cf.SpecError, "n_jobs"),
    ],
)
def test_errors_say_what_is_wrong(options, error, words):
    with pytest.raises(error, match=words):
        cf.cross_validate(cf.lasso(), *simulated(), **options)


def test_study_equals_the_loop_over_all_choices():
    A, b = simulated(43, 8, 4)
    b = np.sign(b)
    specs = {"ridge": cf.ridge(intercept=True), "baseline": cf.l2_regression()}
    study = cf.train_tune_test(specs, A, b, subsets=4, lams=LAMS)
    assert_array_equal(np.sort(np.concatenate(study.subsets)), np.arange(43))
    assert study.choices.tolist() == [[i, j] for i in range(4) for j in range(4) if i != j]
    for k, choice in enumerate(study.choices):
        tune, test = (study.subsets[i] for i in choice)
        train = np.setdiff1d(np.arange(43), [*tune, *test])
        models = [Ridge(lam).fit(A[train], b[train]) for lam in LAMS]
        model = max(models, key=lambda model: model.score(A[tune], b[tune]))
        assert study.lams["ridge"][k] == model.alpha
        assert study.mse["ridge"][k] == pytest.approx(np.mean((model.predict(A[test]) - b[test]) ** 2))
        assert study.misclassified["ridge"][k] == (np.sign(model.predict(A[test])) != b[test]).sum()
        plain = A[test] @ np.linalg.lstsq(A[train], b[train])[0]
        assert study.mse["baseline"][k] == pytest.approx(np.mean((plain - b[test]) ** 2))
    assert study.to_frame().shape == (24, 8) and "misclassified" in repr(study)


def test_the_test_subset_has_no_say_in_lambda():
    A, b = simulated(40, 8, 0.01)
    specs = {"lasso": cf.lasso(intercept=True, standardize=True)}
    before = cf.train_tune_test(specs, A, b, subsets=4)
    A[before.subsets[0]] *= 100
    after, tested = cf.train_tune_test(specs, A, b, subsets=4), before.choices[:, 1] == 0
    assert_array_equal(after.lams["lasso"][tested], before.lams["lasso"][tested])
    assert after.misclassified is None


@pytest.mark.parametrize(
    ("specs", "options"),
    [
        ([cf.lasso()], {}),
        ({"a": cf.lasso}, {}),
        ({"a": cf.lasso()}, {"subsets": 2}),
        ({"a": cf.lasso()}, {"lams": {"b": [1]}}),
    ],
)
def test_a_study_checks_its_options(specs, options):
    with pytest.raises(cf.SpecError):
        cf.train_tune_test(specs, *simulated(), **options)


def test_leave_one_out_is_the_same_from_a_large_factors_gram_matrix(monkeypatch):
    rng = np.random.default_rng(0)
    A, b = np.column_stack([rng.normal(size=(90, 8)), np.eye(90, 2)]), rng.normal(size=90)
    expected = cf.cross_validate(cf.ridge(intercept=True), A, b, folds="loo")
    monkeypatch.setattr("convexfit.related.spectrum.SLOW_SVD", 5)
    found = cf.cross_validate(cf.ridge(intercept=True), A, b, folds="loo")
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-9)


def exact_left_out_squares(A, b, w, lam, operator):
    """Each row's squared residual from a Tikhonov fit to the others, in rational arithmetic."""
    A, b, w, L = map(rational, (A, b, w, operator))
    gram, moments = (A.T * w) @ A + Fraction(lam) * L.T @ L, (A.T * w) @ b
    fits = [
        solve_exactly(gram - weight * np.outer(row, row), moments - weight * target * row)
        for row, target, weight in zip(A, b, w, strict=True)
    ]
    return np.array([float(b[i] - A[i] @ x) ** 2 for i, x in enumerate(fits)])


@given(
    st.sampled_from([(12, 3), (5, 4), (4, 6)]),
    st.sampled_from(["cell", "row", "weight", "column"]),
    st.integers(2, 11),
    st.booleans(),
    st.booleans(),
)
def test_leave_one_out_with_one_huge_part(shape, part, power, intercept, smooth):
    m, n = shape
    rng = np.random.default_rng(power)
    A, b, w = rng.normal(size=shape).round(2), rng.normal(size=m).round(2), np.ones(m)
    {"cell": A[2, :1], "row": A[2], "weight": w[2:3], "column": A[:, 1]}[part][:] *= 10.0**power
    L = np.diff(np.eye(n), axis=0) if smooth else np.eye(n)
    found = cf.cross_validate(cf.tikhonov(1, L, intercept=intercept), A, b, weights=w, lams=LAMS, folds="loo")
    if intercept:
        A, L = np.column_stack([A, np.ones(m)]), np.column_stack([L, np.zeros(len(L))])
    assert_allclose(found.scores, [exact_left_out_squares(A, b, w, lam, L) @ w / w.sum() for lam in LAMS], rtol=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array, lambda A: da.from_array(A, chunks=(7, 6))])
def test_a_dominant_row_is_found_among_rows_of_weight_zero(layout):
    A, b = simulated()
    A[22, 1], w = 99_999_999, np.arange(30.0) % 3
    squares = np.array([exact_left_out_squares(A, b, w, lam, np.eye(6)) for lam in LAMS])
    means = squares @ w / w.sum()
    errors = np.sqrt((squares - means[:, None]) ** 2 @ w / w.sum() / 19)
    found = cf.cross_validate(cf.ridge(), layout(A), b, weights=w, lams=LAMS, folds="loo")
    assert_allclose([found.scores, found.standard_errors], [means, errors], rtol=1e-6)


def test_a_quantile_is_scored_by_the_pinball_loss():
    A, b = simulated()

    def make(lam):
        return cf.Spec(cf.Quantile(0.9), cf.Norm1(), lam, intercept=True)

    residuals = np.hstack([r for _, r in held_out(make, A, b, KFold(3).split(A), np.ones(30))])
    found = cf.cross_validate(make(1), A, b, lams=LAMS, folds=KFold(3))
    assert_allclose(found.scores, [mean_pinball_loss(b, b - r, alpha=0.9) for r in residuals], rtol=1e-6)
    assert found.score == "loss" and found.plot().get_ylabel() == "held-out Quantile loss"


@pytest.mark.parametrize("loss", [cf.SumSquares() / 2, cf.Norm2()])
def test_squares_are_scored_by_mse(loss):
    assert cf.cross_validate(cf.Spec(loss, cf.Norm1()), *simulated(), lams=LAMS, folds=3).score == "mse"


def test_each_spec_in_a_study_follows_its_own_loss():
    A, b = simulated(45)
    specs = {"upper": cf.Spec(cf.Quantile(0.9), cf.Norm1(), intercept=True), "mean": cf.ridge()}
    study = cf.train_tune_test(specs, A, b, subsets=3, lams=LAMS)
    for k, choice in enumerate(study.choices):
        tune, test, train = (study.subsets[i] for i in (*choice, 3 - sum(choice)))
        fits = [
            cf.solve(cf.Spec(cf.Quantile(0.9), cf.Norm1(), lam, intercept=True), A[train], b[train]) for lam in LAMS
        ]
        fit = min(fits, key=lambda fit: mean_pinball_loss(b[tune], fit.predict(A[tune]), alpha=0.9))
        assert study.scores["upper"][k] == pytest.approx(mean_pinball_loss(b[test], fit.predict(A[test]), alpha=0.9))
    assert study.score == {"upper": "loss", "mean": "mse"} and "scored by" in repr(study)
    assert_array_equal(study.to_frame().score[6:], study.mse["mean"])
