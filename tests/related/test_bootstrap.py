"""`bootstrap`, against formulas and published figures."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm

import convexfit as cf
from convexfit.related import points
from convexfit.related.picks import Picks, Resamples
from tests.samples import noisy

OLS = cf.l2_regression(intercept=True)


def test_a_mean_has_its_exact_standard_error():
    b = np.random.default_rng(0).exponential(size=50)
    found = cf.bootstrap(cf.l2_regression(), np.ones(50), b, resamples=20_000)
    assert found.standard_errors == pytest.approx(b.std() / 50**0.5, rel=0.02)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_weighted_rows_and_uneven_groups_against_sandwich_formulas(is_grouped):
    rng = np.random.default_rng(0)
    group = rng.integers(300, size=1500)
    A, w = rng.normal(size=(1500, 2)) + rng.normal(size=(300, 2))[group], rng.uniform(0.5, 2, 1500)
    b = A @ [1, -1] + rng.normal(size=300)[group] + abs(A[:, 0]) * rng.normal(size=1500)
    kind = {"cov_type": "cluster", "cov_kwds": {"groups": group}} if is_grouped else {"cov_type": "HC0"}
    right = sm.WLS(b, np.c_[A, np.ones(1500)], w).fit(**kind)
    groups = [f"town {each}" for each in group] if is_grouped else None
    table = cf.bootstrap(OLS, A, b, weights=w, groups=groups, resamples=2000, level=0.9).to_frame()
    assert list(table) == ["coef", "standard_error", "lower", "upper"]
    assert table["standard_error"].to_numpy() == pytest.approx(right.bse, rel=0.07)
    assert table[["lower", "upper"]].to_numpy() == pytest.approx(right.conf_int(0.1), abs=0.25 * right.bse.max())


def test_intervals_cover_the_truth():
    rng, hits = np.random.default_rng(0), []
    for seed in range(300):
        A = rng.normal(size=(150, 2))
        found = cf.bootstrap(cf.l1_regression(intercept=True), A, rng.standard_t(3, 150), resamples=399, seed=seed)
        hits.append((found.lower < 0) & (found.upper > 0))
    assert 0.91 < np.mean(hits) < 0.99


def test_the_seed_alone_decides_the_resamples():
    (A, b), spec = noisy(40, 2), cf.Spec(cf.Huber(1.0))
    many, few = cf.bootstrap(spec, A, b, resamples=300), cf.bootstrap(spec, A, b, resamples=40, n_jobs=2)
    assert many.fits.coefs[:40] == pytest.approx(few.fits.coefs, abs=1e-10)
    assert not np.isin(cf.bootstrap(spec, A, b, resamples=40, seed=1).fits.coefs, few.fits.coefs).any()
    assert many.fits[7].objective == pytest.approx(cf.Huber(1.0).value(many.fits[7].residuals, np.ones(40)))


def test_rows_of_weight_zero_are_never_drawn():
    A, b = noisy(60, 2)
    found = cf.bootstrap(OLS, A, b, weights=np.arange(60) < 30, resamples=200)
    assert found.fits.coefs == pytest.approx(cf.bootstrap(OLS, A[:30], b[:30], resamples=200).fits.coefs)


@pytest.mark.parametrize("spec", [OLS, cf.l1_regression(intercept=True), cf.ridge(1e-3, intercept=True)], ids=str)
@pytest.mark.parametrize("rare", ["indicator", "baseline"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_lost_category_is_never_averaged_in(spec, rare, form):
    rng = np.random.default_rng(0)
    category = (np.arange(100) < 2) == (rare == "indicator")
    A = np.c_[rng.normal(size=100), category]
    found = cf.bootstrap(spec, form(A), A @ [1, 100] + 0.1 * rng.normal(size=100), resamples=300)
    lost = found.to_frame()["lost"].tolist()
    assert lost == [0, lost[1], lost[1] * (rare == "baseline")]
    assert lost[1] == np.count_nonzero(abs(found.fits.coefs[:, 1] - 100) > 1) == pytest.approx(300 / np.e**2, rel=0.4)
    assert 97 < found.lower[1] < found.upper[1] < 103 and f"{lost[1]} of them lost the rows" in str(found)


def test_a_lost_column_of_wide_or_streamed_data():
    rng = np.random.default_rng(0)
    A = np.c_[np.arange(30) == 0, rng.normal(size=(30, 40))]
    b = 100 * A[:, 0] + rng.normal(size=30)
    wide = cf.bootstrap(cf.lasso(1, intercept=True), A, b, resamples=40)
    streamed = cf.bootstrap(OLS, da.from_array(A[:, :2], chunks=(15, 2)), b, resamples=40)
    assert wide.lost[0] == streamed.lost[0] == np.count_nonzero(abs(streamed.fits.coefs[:, 0]) < 1) > 0
    assert not wide.lost[1:].any() and streamed.lower[0] > 90


def test_group_effects_leave_the_slope_its_interval():
    rng = np.random.default_rng(0)
    firm, x = np.arange(200) // 5, rng.normal(size=200)
    A, b = np.c_[x, np.eye(40)[firm]], x + firm + rng.normal(size=200)
    found = cf.bootstrap(cf.l2_regression(), A, b, groups=firm, resamples=300)
    right = sm.OLS(b, A).fit(cov_type="cluster", cov_kwds={"groups": firm, "use_correction": False})
    assert found.lost[0] == 0 and found.lost[1:].all()
    assert found.standard_errors[0] == pytest.approx(right.bse[0], rel=0.15)


def test_resamples_with_no_answer_are_counted(monkeypatch):
    solution, calls = points.solution, iter(range(1000))

    def failing(every):
        def sometimes(*arguments):
            if next(calls) % every == 0:
                raise cf.SolveError("There is no optimum.")
            return solution(*arguments)

        return sometimes

    monkeypatch.setattr(points, "solution", failing(4))
    found = cf.bootstrap(cf.linf_regression(), *noisy(30, 2), resamples=20)
    assert (found.failed, len(found.fits), found.fits.labels[:4]) == (5, 15, [1, 2, 3, 5]) and "5 of them" in str(found)
    assert np.isnan([found.standard_errors, found.lower, found.upper]).all() and found.fits.coefs.all()
    monkeypatch.setattr(points, "solution", failing(10))
    found = cf.bootstrap(cf.linf_regression(), *noisy(30, 2), resamples=39, level=0.6)
    ordered = np.sort(found.fits.coefs, axis=0)  # the ends are the 8th of 39 from each side, and 4 are unknown
    assert found.failed == 4 and np.array([found.lower, found.upper]) == pytest.approx(ordered[[3, -4]])
    assert found.standard_errors == pytest.approx(ordered.std(axis=0, ddof=1))
    monkeypatch.setattr(points, "solution", failing(1))
    with pytest.raises(cf.SolveError, match=r"20 of 20.*resample 0.*no optimum"):
        cf.bootstrap(cf.linf_regression(), *noisy(30, 2), resamples=20)


def test_a_lasso_shows_what_it_chooses_and_claims_no_coverage():
    rng = np.random.default_rng(0)
    A = pd.DataFrame(rng.normal(size=(100, 30))).add_prefix("gene ")
    found = cf.bootstrap(cf.lasso(60), A, 2 * A["gene 25"] + rng.normal(size=100), resamples=400)
    assert found.chosen == pytest.approx((found.fits.coefs != 0).mean(axis=0))
    assert found.to_frame().loc["gene 25", "chosen"] == 1 and np.median(found.chosen) < 0.2
    assert "no confidence intervals" in str(found) and "gene 25" in str(found) and "20 of 30" in str(found)
    assert "gene 25" in [each.get_text() for each in found.plot().get_yticklabels()]


def test_a_table_for_a_paper():
    data = sm.datasets.engel.load_pandas().data
    found = cf.bootstrap(cf.quantile_regression(0.5, intercept=True), data[["income"]], data["foodexp"])
    header, intercept, income = str(found).split("\n\n")[1].splitlines()
    assert header.split() == ["column", "coef", "standard", "error", "2.5%", "97.5%"] and not found.caveats
    assert (intercept.split()[1], income.split()[1]) == ("81.5", "0.5602")
    ((left, _), (right, _)) = found.plot().collections[0].get_segments()[0]
    assert (left, right) == (found.lower[0], found.upper[0])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"resamples": 1}, "at least 2"),
        ({"level": 95}, "below 1"),
        ({"seed": -1}, "seed"),
        ({"groups": "town"}, "a label for each of the 50 rows"),
        ({"groups": [1] * 50}, "at least 2 groups"),
        ({"groups": ["a", None] * 25}, "no label at row 1"),
    ],
)
def test_mistakes(options, words):
    with pytest.raises(cf.ConvexFitError, match=words):
        cf.bootstrap(OLS, *noisy(), **options)


@pytest.mark.parametrize("rare", [2, 4])
def test_a_rare_category_is_covered(rare):
    rng, hits = np.random.default_rng(0), []
    for seed in range(50):
        A = np.c_[rng.normal(size=100), np.arange(100) < rare]
        found = cf.bootstrap(OLS, A, rng.normal(size=100), resamples=200, seed=seed)
        hits.append(found.lower[1] < 0 < found.upper[1])
    assert np.mean(hits) > 0.85 and "Few rows or groups decide x1," in str(found)


@pytest.mark.parametrize("columns", [2, 600])
def test_one_row_gives_no_interval(columns):
    rng = np.random.default_rng(0)
    A = sp.hstack([sp.eye_array(4000, 1), sp.random_array((4000, columns - 1), density=0.01, rng=rng)])
    found = cf.bootstrap(cf.l2_regression(), A, rng.normal(size=4000), resamples=5)
    assert (
        np.isnan([found.standard_errors[0], found.lower[0], found.upper[0]]).all() and found.lower[1] < found.upper[1]
    )
    assert "A single row or group decides x0," in str(found)


def test_a_quantile_beyond_the_data_has_no_interval():
    found = cf.bootstrap(cf.quantile_regression(0.999), np.ones(200), noisy(200)[1])
    assert np.isnan(found.upper).all() and "beyond this quantile" in str(found)


def test_an_equality_determines_what_the_rows_do_not():
    A, b = noisy(200, 4)
    A[:, 2] = np.arange(200) < 1
    found = cf.bootstrap(cf.l2_regression(constraints=[cf.SumTo(1), cf.SumTo(0.5, on=[3])]), A, b, resamples=200)
    assert not found.lost.any() and found.standard_errors == pytest.approx(found.fits.coefs.std(axis=0, ddof=1))


@pytest.mark.parametrize("size", [1, 3])
def test_the_first_few_draws_are_those_of_the_whole_resample(size):
    groups = Picks(np.arange(900 * size), size * np.arange(900), np.full(900, size))
    resamples = Resamples(groups, 7, np.array([2, 3, 6]))
    assert np.array_equal(resamples.drawn(10).table(), resamples.drawn().table()[:, : 10 * size])


def test_a_coefficient_that_stays_at_its_centre_is_not_chosen():
    b = 5 + np.random.default_rng(0).normal(size=50)
    found = cf.bootstrap(cf.Spec(cf.SumSquares(), cf.Norm1(center=5), 20), np.ones(50), b, resamples=100)
    means = cf.bootstrap(cf.l2_regression(), np.ones(50), b, resamples=100).fits.coefs
    assert 0 < found.chosen[0] == np.mean(2 * 50 * abs(means - 5) > 20) < 1  # the soft threshold


def test_resamples_that_cannot_be_fitted_within_a_limit_are_left_out():
    A, b = noisy(60, 3)
    least = cf.bootstrap(cf.l2_regression(), A, b, resamples=40).fits.objectives ** 0.5
    limit = np.sort(least)[-4:-2].mean()
    found = cf.bootstrap(cf.basis_pursuit(limit), A, b, resamples=40)
    assert found.failed == 3 and list(found.fits.labels) == np.flatnonzero(least < limit).tolist()
