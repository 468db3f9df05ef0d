"""`solve_many` and `Fits`, as a user meets them."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm

import convexfit as cf
from tests.samples import noisy

A, b = noisy(60, 3)
B = b[:, None] + np.random.default_rng(1).normal(size=(60, 4))
X = pd.DataFrame(A, columns=["u", "v", "w"], index=np.arange(100, 160))
OLS = cf.l2_regression(intercept=True)


def least_squares(A, b):
    return np.linalg.lstsq(np.c_[A, np.ones(len(A))], b)[0].T


def test_targets_by_name():
    fits = cf.solve_many(OLS, X, pd.DataFrame(B, X.index, list("abcd")))
    table = fits.to_frame()
    assert (list(table.index), list(table)) == (list("abcd"), ["u", "v", "w", "intercept"])
    assert table.to_numpy() == pytest.approx(least_squares(A, B))
    assert fits.predict(X[["w", "u", "v"]]) == pytest.approx(least_squares(A, B) @ np.c_[A, np.ones(60)].T)
    assert fits["c"].named == fits[2].named == fits[-2].named == dict(table.loc["c"].drop("intercept"))
    assert fits[1:3].labels == ["b", "c"] and [each.objective for each in fits] == fits.objectives.tolist()


def test_whole_numbers_are_positions():
    fits = cf.solve_many(OLS, A, b, rows={2021: slice(30), 2022: slice(30, None)})
    assert fits.labelled(2022).coef == pytest.approx(least_squares(A[30:], b[30:])[:3])
    with pytest.raises(IndexError, match="labelled"):
        fits[2022]


def test_rows_in_every_form():
    region = pd.Series(np.arange(60) % 3, X.index)
    mask, right = region == 1, least_squares(A[1::3], b[1::3])
    forms = [slice(1, None, 3), mask, mask[::-1], mask.tolist(), range(1, 60, 3), np.arange(-59, 0, 3), X.index[1::3]]
    assert cf.solve_many(OLS, X, b, rows=forms).to_frame().to_numpy() == pytest.approx(np.tile(right, (7, 1)))
    for groups in X.groupby(region).indices, X.groupby(region).groups:
        assert cf.solve_many(OLS, X, b, rows=groups).to_frame().loc[1].to_numpy() == pytest.approx(right)


def test_specs_of_any_kind_in_any_order():
    specs = [cf.lasso(30), cf.linf_regression(intercept=True), cf.lasso(3), cf.Spec(cf.Norm2(), cf.NormInf())]
    for target, column in (b, lambda i: b), (B, lambda i: B[:, i]):
        right = [cf.build(spec, A, column(i)).solve(solver="CLARABEL") for i, spec in enumerate(specs)]
        assert cf.solve_many(specs, A, target).objectives == pytest.approx(right, rel=1e-6)


def test_only_lam_varies():
    lams = [1, 100, 0, 1]
    right = [np.linalg.solve(A.T @ A + lam * np.eye(3), A.T @ b) for lam in lams]
    fits = cf.solve_many(map(cf.ridge, lams), A, b)
    assert fits.coefs == pytest.approx(np.array(right)) and fits[1].spec == cf.ridge(100)


def test_each_window_is_standardised_on_its_own_rows():
    windows = [slice(i, i + 30) for i in range(30)] * 7
    fits = cf.solve_many(cf.ridge(5, standardize=True), A, b, rows=windows)
    part = A[29:59]
    assert fits.coefs[-1] == pytest.approx(np.linalg.solve(part.T @ part + 5 * np.diag(part.var(0)), part.T @ b[29:59]))


def test_engel_quantiles():
    data = sm.datasets.engel.load_pandas().data
    specs = {tau: cf.quantile_regression(tau, intercept=True) for tau in (0.1, 0.5, 0.9)}
    table = cf.solve_many(specs, data[["income"]], data["foodexp"]).to_frame()
    assert table["income"].to_dict() == pytest.approx({0.1: 0.40177, 0.5: 0.56018, 0.9: 0.68630}, abs=1e-5)  # Koenker


def test_a_fit_has_its_details(tmp_path):
    spec, targets = cf.l2_regression(constraints=cf.Bounds(lower=0), intercept=True), np.tile(B, 60) + 1e7
    fits, alone = cf.solve_many(spec, A, targets), cf.solve(spec, A, B[:, 3] + 1e7)
    fit = pickle.loads(pickle.dumps(fits))[239]
    assert fit.solver == "batched Newton" and fit.active == alone.active != ()
    assert fit.residuals == pytest.approx(alone.residuals, abs=1e-8)
    assert fit.multipliers.constraints[0] == pytest.approx(alone.multipliers.constraints[0])
    assert fit.objective - 1e-6 < fit.certificate.lower_bound <= fit.objective
    cf.save_fit(fit, tmp_path / "fit.json")
    assert (cf.load_fit(tmp_path / "fit.json").coef == fits.coefs[239]).all()
    targets[0] += 1
    with pytest.raises(cf.DataError, match="has changed"):
        fits[0].residuals  # noqa: B018


def test_a_named_solver_solves_each():
    fits = cf.solve_many(OLS, A, B, solver="scs")
    assert set(fits.solvers) == {"SCS"} and fits.to_frame().to_numpy() == pytest.approx(least_squares(A, B))


def test_dask_arrays():
    lazy = da.from_array(A, chunks=(25, 3))
    assert cf.solve_many(OLS, lazy, da.from_array(B)).to_frame().to_numpy() == pytest.approx(least_squares(A, B))
    fits = cf.solve_many(OLS, lazy, b, rows=[slice(10, 40)])
    assert fits.to_frame().to_numpy()[0] == pytest.approx(least_squares(A[10:40], b[10:40]))


def test_processes_change_no_answer():
    rows = np.random.default_rng(0).integers(60, size=(40, 60))
    one, two = (cf.solve_many(cf.linf_regression(), A, b, rows=rows, n_jobs=jobs) for jobs in (None, 2))
    assert (one.coefs == two.coefs).all()


def test_memory_stays_near_that_of_the_answers():
    targets = np.random.default_rng(0).standard_normal((60, 100_000), dtype=np.float32)
    tracemalloc.start()
    fits = cf.solve_many(OLS, A, targets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * targets.nbytes
    assert fits.coefs[-1] == pytest.approx(least_squares(A, targets[:, -1].astype(float))[:3])


def test_masks_and_sparse_targets_are_not_written_out():
    tall, target = noisy(20_000, 2)
    masks = pd.DataFrame(np.random.default_rng(0).random((20_000, 400)) < 0.9)
    targets = sp.random_array((20_000, 400), density=0.001, rng=0)
    tracemalloc.start()
    by_mask, by_target = cf.solve_many(OLS, tall, target, rows=masks), cf.solve_many(OLS, tall, targets)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 8 * 20_000 * 400 / 2 and by_mask[7].rank == 3
    assert by_mask.coefs[7] == pytest.approx(least_squares(tall[masks[7]], target[masks[7]])[:2])
    assert by_target.coefs == pytest.approx(least_squares(tall, targets.toarray())[:, :2])
    assert by_target[3].residuals == pytest.approx(targets.toarray()[:, 3] - by_target[3].predict(tall))


def test_rows_that_no_fit_takes_may_be_missing():
    gappy = np.r_[[[np.nan] * 3], A[1:]]
    fits = cf.solve_many(OLS, gappy, b, rows=[slice(1, 31), slice(20, 60)] * 100)
    assert fits.coefs[1] == pytest.approx(least_squares(A[20:], b[20:])[:3])


def spoilt(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"b": pd.DataFrame(spoilt(B, (7, 2), np.nan), columns=list("abcd"))}, cf.DataError, "fit 'c'.*row 7"),
        (
            {"A": spoilt(A, (44, 1), np.inf), "rows": [slice(30), slice(30, 60)]},
            cf.DataError,
            "fit 1.*row 44, column 1",
        ),
        ({"weights": spoilt(abs(B), (5, 3), -1)}, cf.DataError, "fit 3.*row 5"),
        ({"weights": np.tile(abs(B) * [1, 1, 0, 1], 60)}, cf.DataError, "fit 2.*no row"),
        ({"b": B * [1, 1e-170, 1, 1]}, cf.DataError, "fit 1.*too small"),
        ({"b": B.T}, cf.DataError, r"b\.T"),
        ({"b": B, "spec": [OLS] * 3}, cf.DataError, "3 in spec, 4 in b"),
        ({"spec": dict.fromkeys("ab", OLS), "rows": dict.fromkeys("ba", slice(9))}, cf.DataError, "another order"),
        ({"spec": {"x": OLS, "y": cf.ridge}}, cf.SpecError, "fit 'y'.*Call it"),
        ({"spec": [OLS, cf.l2_regression(constraints=cf.Bounds(0, on="z"))]}, cf.SpecError, "fit 1"),
        ({"spec": [OLS, cf.l1_regression(constraints=[cf.Bounds(1), cf.SumTo(0)])] * 100}, cf.InfeasibleError, "fit 1"),
        ({"b": pd.DataFrame(B, columns=list("abcd")), "rows": dict.fromkeys("bcde", slice(9))}, cf.DataError, "order"),
        ({"rows": [np.arange(60) % 2]}, cf.DataError, "astype"),
        ({"spec": []}, cf.SpecError, "empty"),
        ({"rows": slice(30)}, cf.DataError, "in a list"),
        ({"rows": [1, 2, 3]}, cf.DataError, "fit 0.*one of those for each fit"),
        ({"rows": [[0, 60]]}, cf.DataError, "below 60"),
        ({"rows": {"late": slice(70, 80)}}, cf.DataError, "fit 'late'.*none"),
        ({"n_jobs": 0}, cf.SpecError, "n_jobs"),
        ({"b": np.tile(B, 100), "time_limit": 1e-9}, cf.SolveError, "time limit"),
    ],
)
def test_a_mistake_names_the_fit(changes, error, words):
    with pytest.raises(error, match=words):
        cf.solve_many(**{"spec": OLS, "A": A, "b": b} | changes)


def test_solve_points_here():
    with pytest.raises(cf.DataError, match="solve_many"):
        cf.solve(OLS, A, B)


def test_labels_stay_text():
    fits = cf.solve_many({"<b>$x$\x1b": OLS, "intercept": OLS}, X.rename(columns={"u": "intercept"}), b)
    assert "<b>" not in fits._repr_html_() and "\x1b" not in str(fits)
    assert list(fits.to_frame()) == ["intercept", "v", "w", "(intercept)"]
    assert fits.plot().get_xticklabels()[0].get_text().startswith(r"<b>\$x\$")


def test_a_plot_against_dates():
    days = pd.date_range("2020-01-01", periods=20)
    fits = cf.solve_many(OLS, X, b, rows={day: slice(i, i + 40) for i, day in enumerate(days)})
    line = fits.plot().lines[1]
    assert np.diff(line.get_xdata()) == pytest.approx(1) and line.get_ydata().tolist() in fits.coefs.T.tolist()


@pytest.mark.parametrize("classes", [[0, 1, np.nan], ["no", "yes", None]])
def test_labels_that_no_fit_takes_may_be_missing(classes):
    labels, spec = [classes[2 if i > 54 else int(i % 3 == 0)] for i in range(60)], cf.Spec(cf.Logistic())
    assert cf.solve_many(spec, A, labels, rows=[slice(50)]).coefs[0] == pytest.approx(
        cf.solve(spec, A[:50], labels[:50]).coef
    )
    with pytest.raises(cf.DataError, match=r"fit 1.*row 55"):
        cf.solve_many(spec, A, labels, rows=[slice(50), slice(10, 60)])
