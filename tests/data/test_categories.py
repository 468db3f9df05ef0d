"""Categorical columns of a frame, wherever a frame goes: against statsmodels' formulas and pandas' own indicators."""

import pickle
from dataclasses import replace

import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

import convexfit as cf
from convexfit import estimators

OLS = cf.l2_regression(intercept=True)
TOWNS = ["Bern", "Oslo", "Rome"]


def simulated(rows=60):
    rng = np.random.default_rng(0)
    raw = pd.DataFrame({"town": rng.choice(TOWNS, rows), "x": rng.normal(size=rows), "cyl": rng.choice([4, 10], rows)})
    b = 2 * raw["x"] + 3 * (raw["town"] == "Rome") - (raw["cyl"] == 10) + rng.normal(size=rows)
    return raw, raw.astype({"town": "category", "cyl": "category"}), b.rename("y")


RAW, A, B = simulated()


def by_hand(intercept=True):
    return pd.get_dummies(A, prefix_sep="=", dtype=float)[["town=Bern"] * (not intercept) + NAMES]


NAMES = ["town=Oslo", "town=Rome", "x", "cyl=10"]


@pytest.mark.parametrize("intercept", [True, False])
def test_the_coefficients_are_statsmodels(intercept):
    right = smf.ols(f"y ~ {intercept:d} + town + x + cyl", A.assign(y=B)).fit()
    fit = cf.solve(cf.l2_regression(intercept=intercept), A, B)
    renamed = right.params.rename(
        lambda name: name.replace("[T.", "=").replace("[", "=").rstrip("]").replace("Int", "int")
    )
    assert list(fit.named) == list(by_hand(intercept))
    assert fit.to_frame()["coef"].to_dict() == pytest.approx({"intercept": 0} | renamed.to_dict())
    for new in (
        RAW,
        RAW.astype(object),
        RAW.astype({"cyl": float}),
        pl.from_pandas(RAW),
        pa.table(RAW),
        by_hand(intercept),
    ):
        assert_allclose(pickle.loads(pickle.dumps(fit)).predict(new), right.fittedvalues)
    assert_allclose(fit.predict(RAW.iloc[7]), right.fittedvalues[7])


CALLS = {
    "path": lambda spec, A: cf.path(spec, A, B, lams=[9, 1]).predict(A),
    "cross_validate": lambda spec, A: cf.cross_validate(spec, A, B, lams=[9, 1], folds=3).scores,
    "train_tune_test": lambda spec, A: cf.train_tune_test({"": spec}, A, B, lams=[9, 1], subsets=3).mse[""],
    "solve_many": lambda spec, A: cf.solve_many(spec, A, B, rows=[slice(40), slice(20, 60)])[1].predict(A),
    "solve_many, weights": lambda spec, A: cf.solve_many(spec, A, B, weights=np.c_[B**2, B**4]).predict(A),
    "bootstrap": lambda spec, A: cf.bootstrap(spec, A, B, resamples=5).standard_errors,
    "closed_form": lambda spec, A: cf.closed_form(spec, A, B).coef,
    "exact": lambda spec, A: np.array(cf.exact(spec, A, B).coef, float),
    "grade": lambda spec, A: cf.grade(spec, A, B, {"ones": np.ones(5 - spec.intercept)}).to_frame()["gap"],
    "build": lambda spec, A: cf.build(spec, A, B).solve("CLARABEL"),
    "compare": lambda spec, A: cf.compare(spec, A, B, solvers=["CLARABEL"]).fit.coef,
    "verify": lambda spec, A: cf.verify(spec, A, B, np.ones(5 - spec.intercept), explain=False).objective,
    "regressor": lambda spec, A: cross_val_score(estimators.ConvexRegressor(spec), A, B, cv=2),
    "regressor CV": lambda spec, A: estimators.ConvexRegressorCV(spec, lams=[9, 1], cv=3).fit(A, B).predict(A),
    "classifier": lambda spec, A: (
        estimators.ConvexClassifier(replace(spec, loss=cf.Logistic())).fit(A, B > 0).predict_proba(A)
    ),
    "classifier CV": lambda spec, A: (
        estimators.ConvexClassifierCV(replace(spec, loss=cf.Logistic()), lams=[1], cv=3).fit(A, B > 0).coef_
    ),
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("call", CALLS)
def test_every_call_takes_them_and_their_names(call, intercept):
    plain = by_hand(intercept)
    whole, each = {"town": 3}, dict.fromkeys(plain.filter(like="town"), 3)
    short, long = (cf.Spec(cf.SumSquares(), cf.SumSquares(weights=w), intercept=intercept) for w in (whole, each))
    assert_allclose(CALLS[call](short, A), CALLS[call](long, plain), rtol=1e-7)


def test_specs_with_and_without_an_intercept():
    specs = {"with": OLS, "without": cf.l2_regression()}
    study = cf.train_tune_test(specs, A, B, subsets=3)
    assert_allclose(study.mse["with"], study.mse["without"])  # both span the same columns


@pytest.mark.parametrize("has_rows", [False, True])
def test_many_fits_with_and_without_an_intercept(has_rows):
    specs = [cf.l2_regression(intercept=each, constraints=cf.Bounds(-9, 9, on="town")) for each in (True, False)]
    specs += [OLS, cf.l2_regression()]
    parts = [slice(5 * i * has_rows, None) for i in range(4)]
    fits = cf.solve_many(specs, A, B, rows=iter(parts) if has_rows else None)
    assert list(fits.names) == list(by_hand(False)) and "depend on each other" not in repr(fits)
    for i, (spec, rows) in enumerate(zip(specs, parts, strict=True)):
        right = smf.ols(f"y ~ {spec.intercept:d} + town + x + cyl", A.assign(y=B)[rows]).fit()
        for fit in fits[i], fits[i:][0]:
            assert list(fit.named) == list(by_hand(spec.intercept))
            assert_allclose(fit.residuals, right.resid)
            assert_allclose([fit.predict(RAW), fits.predict(RAW)[i]], [right.predict(A)] * 2)
    assert (fits.coefs[::2, 0] == 0).all() and len(fits.scales) == 5


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("frame", [A, A[["x", "cyl"]], cf.read_table(RAW[["town"]]).A.assign(cyl=A["cyl"])])
def test_a_translated_call_takes_the_indicators(frame, intercept):
    spec = cf.ridge(3, intercept=intercept)
    right = cf.solve(spec, frame, B).coef
    for library, coef in ("sklearn", lambda fit: fit.coef_), ("statsmodels", lambda fit: fit.params[intercept:]):
        found = cf.translate(spec, frame, B, to=library)
        names = {"Ridge": Ridge, "sm": sm, "np": np, "coded": found.coded, "b": B.to_numpy()}
        assert_allclose(coef(eval(found.code, names)), right)
    assert cf.translate(spec, frame, B, to="glmnet").code.startswith("glmnet(coded, b,")


def test_an_estimator_keeps_the_columns_as_given():
    model = estimators.ConvexRegressor().fit(A, B)
    assert (list(model.feature_names_in_), model.n_features_in_, list(model.names_)) == (list(A), 3, NAMES)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(RAW), cf.solve(OLS, A, B).predict(A))
    assert clone(model).fit(A, B).fit(A[["x"]], B).names_ == ("x",)
    with pytest.raises(cf.DataError, match=r'astype\("category"\)'):
        model.fit(RAW, B)


ORDER = ["Rome", "unused", "Bern", "Oslo"]


@pytest.mark.parametrize(
    ("column", "names"),
    [
        (pd.Series(pd.Categorical(RAW["town"], ORDER, ordered=True)), ["Bern", "Oslo"]),
        (pd.Series(pd.Categorical(RAW["town"], ORDER)), ["Bern", "Oslo"]),
        (pl.Series(RAW["town"].tolist(), dtype=pl.Enum(ORDER)), ["Bern", "Oslo"]),
        (pl.Series(RAW["town"].tolist(), dtype=pl.Categorical), ["Oslo", "Rome"]),
        (RAW["cyl"].astype(float).astype("category"), ["10"]),
        ((RAW["x"] > 0).astype("category"), ["true"]),
        (pd.cut(RAW["x"], [-9, 0, 9]), ["(0, 9]"]),
    ],
)
def test_labels_keep_their_order_and_unused_ones_are_left_out(column, names):
    frame = column.to_frame("g")
    fit, means = cf.solve(OLS, frame, B), B.groupby(np.array(column.to_list())).transform("mean")
    assert fit.names == cf.read_table(frame).names == tuple(f"g={name}" for name in names)
    for new in frame, column:
        assert_allclose(fit.predict(new), means)
    assert_allclose(cf.solve(OLS, column, B).coef, fit.coef)


@settings(max_examples=20)
@given(st.lists(st.sampled_from(["a", "B", "é", "x y", "2", "10", "=", "b=c"]), min_size=1, max_size=9), st.booleans())
def test_a_frame_and_its_file_have_one_coding(tmp_path_factory, labels, intercept):
    path, count = tmp_path_factory.mktemp("coding") / "table.csv", len(labels)
    frame = pd.DataFrame({"x": np.cos(np.arange(count)), "g": labels, "h": labels[::-1]})
    frame.to_csv(path, index=False)
    table = cf.read_table(path, categorical=["g", "h"], intercept=intercept)
    spec, b = cf.ridge(1, intercept=intercept), np.sin(np.arange(count))
    from_file, from_frame = (
        cf.solve(spec, each, b) for each in (table.A, frame.astype({"g": "category", "h": "category"}))
    )
    assert from_frame.named == pytest.approx(from_file.named)
    assert_allclose(from_file.predict(frame), from_frame.predict(table.A), atol=1e-12)


@pytest.mark.parametrize("is_known", [True, False])
def test_a_dask_frame(is_known):
    lazy = dd.from_pandas((A if is_known else RAW).assign(y=B), npartitions=3).astype({"town": "category"})
    fit, right = cf.solve(OLS, lazy[["town", "x"]], lazy["y"]), cf.solve(OLS, A[["town", "x"]], B)
    assert fit.named == pytest.approx(right.named)
    assert_allclose(fit.predict(lazy).compute(), right.predict(RAW))


def test_a_great_many_labels_stay_sparse():
    shop = np.arange(60_000) % 20_000  # as a dense matrix, 10 GB
    frame, b = pd.DataFrame({"shop": pd.Categorical(shop)}), np.random.default_rng(0).normal(size=60_000)
    fit = cf.solve(cf.ridge(2.0), frame, b)
    assert_allclose(fit.predict(frame), (np.bincount(shop, b) / 5)[shop], atol=1e-6)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (RAW, r"'town'.*astype\(\"category\"\)"),
        (RAW.astype(object), r"'town'.*astype\(\"category\"\)"),
        (pl.from_pandas(RAW), r"'town'.*pl.Categorical"),
        (A.assign(town=A["town"].mask(A.index == 4)), "'town' is missing in row 4"),
        (pl.DataFrame({"g": ["a", "b", None] * 20}).cast(pl.Categorical), "'g' is missing in row 2"),
        (A.assign(town=A["town"].mask(A.index >= 0)), "no label at all"),
        (A.assign(x=A["x"].mask(A.index == 4)), "NaN.* row 4, column 'x'"),
        (A.rename(columns={"x": "town=Oslo"}), "Both a column and an indicator would be named 'town=Oslo'"),
        (A.rename(columns={"x": "town"}), "more than one column named 'town'"),
        (pd.DataFrame({"g": pd.Categorical(["a"] * 60)}), "only one value"),
    ],
)
def test_what_cannot_be_coded(frame, message):
    with pytest.raises(cf.DataError, match=message):
        cf.solve(OLS, frame, B)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (RAW.replace("Rome", "Roma"), "column 'town' holds 'Roma'.*Did you mean 'Rome'"),
        (RAW.assign(cyl=6), "Row 0, column 'cyl' holds '6'"),
        (RAW.assign(cyl=np.nan), "'cyl' is missing in row 0"),
        (RAW.drop(columns="town"), "lacks columns that the fit uses: 'town'"),
        (cf.read_table(RAW.assign(town=[*TOWNS, "Sofia"] * 15), categorical="cyl").A, "'Sofia' in 'town'"),
        (cf.read_table(A[A["town"] != "Bern"]).A, "indicators of 'town': town=Oslo.*raw frame"),
    ],
)
def test_new_rows_that_do_not_fit(new, message):
    with pytest.raises(cf.DataError, match=message):
        cf.solve(OLS, A, B).predict(new)


def test_the_baseline_is_not_taken_for_a_misspelling():
    with pytest.raises(cf.SpecError, match="'town=Bern', the baseline of 'town'"):
        cf.solve(replace(OLS, constraints=cf.Bounds(lower={"town=Bern": 0})), A, B)


def test_a_column_that_only_looks_like_an_indicator_is_none():
    frame = A.rename(columns={"x": "town=Bern"})
    fit = cf.solve(replace(OLS, constraints=cf.Bounds(0, 0, on="town")), frame, B)
    assert fit.active == ("town=Oslo = 0", "town=Rome = 0") and fit.named["town=Bern"] > 1
    assert_allclose(fit.predict(frame), B - fit.residuals)


TOWN = NAMES[:2]


@pytest.mark.parametrize(
    ("short", "long"),
    [
        (cf.Norm1(on=["x", "town"], weights=[1, 5]), cf.Norm1(on=["x", *TOWN], weights=[1, 5, 5])),
        (cf.Norm1(center={"town": 2}), cf.Norm1(center=[2, 2, 0, 0])),
        (cf.SumSquares(on="town", operator=cf.Difference()), cf.SumSquares(operator=[1, -1, 0, 0])),
        (cf.GroupNorm([["town"], ["x", "cyl"]]), cf.GroupNorm([[0, 1], [2, 3]])),
        (cf.GroupNorm({"b": "town", 7: ["x", "cyl"]}, weights={7: 3}), cf.GroupNorm([[0, 1], [2, 3]], weights=[1, 3])),
        (cf.AtMost(cf.GroupNorm({"g": "town"}), 1), cf.AtMost(cf.Norm2(on=TOWN), 1)),
        (cf.Bounds(upper={"town": -1}), cf.Bounds(upper=-1, on=TOWN)),
        (cf.SumTo(0, on="town"), cf.SumTo(0, on=TOWN)),
        (cf.Linear({"x": 2, "town": 1}, upper=1), cf.Linear([1, 1, 2, 0], upper=1)),
    ],
    ids=repr,
)
def test_a_name_stands_for_all_its_indicators(short, long):
    field = "penalty" if isinstance(short, cf.Term) else "constraints"
    short, long = (replace(OLS, lam=8, **{field: each}) for each in (short, long))
    right = cf.build(long, by_hand(), B).solve("CLARABEL")
    assert right > 1.01 * cf.solve(OLS, A, B).objective and cf.Spec.from_dict(short.to_dict()) == short
    assert [cf.solve(short, A, B).objective, cf.build(short, A, B).solve("CLARABEL")] == pytest.approx([right] * 2)


@pytest.mark.parametrize("position", [0, 1, 2, -3])
def test_a_position_with_two_meanings_is_refused(position):
    spec = replace(OLS, constraints=cf.Bounds(0, 0, on=position))
    with pytest.raises(cf.SpecError, match="may be the coefficient"):
        cf.solve(spec, A, B)
    assert cf.solve(spec, cf.read_table(A).A, B).active == (f"{NAMES[position]} = 0",)
    assert cf.solve(replace(OLS, constraints=cf.Bounds(0, 0, on=[0, 1])), A[["x", "cyl", "town"]], B).coef[1] == 0


def test_the_weights_of_groups_go_by_label():
    groups = {"first": [0, 1], "second": [2]}
    assert cf.GroupNorm(groups, weights=pd.Series({"second": 2, "first": 3})).weights == (3, 2)
    with pytest.raises(cf.SpecError, match=r"'frist', which is no group\. Did you mean 'first'"):
        cf.GroupNorm(groups, weights={"frist": 0})
    with pytest.raises(cf.SpecError, match="may be positions"):
        cf.GroupNorm({1: [0], 0: [1]}, weights=pd.Series([1, 2]))


def test_a_dict_from_columns_to_their_groups_is_not_read_as_positions():
    with pytest.raises(cf.SpecError, match=r"got 'tv': 0.*as in \{0: \['tv'\]\}"):
        cf.GroupNorm({"tv": 0, "radio": 1, "print": 1})


@pytest.mark.parametrize("output", ["pandas", "sparse", "numpy"])
def test_formulaics_matrices(output):
    frame = RAW.assign(y=B)
    formula = "y ~ town + town:cyl + bs(x, df=4)"
    b, X = formulaic.model_matrix(formula, frame, output=output)
    fit, right = cf.solve(cf.l2_regression(), X, b), smf.ols(formula, frame).fit()
    assert_allclose(fit.predict(X.model_spec.get_model_matrix(RAW[:5])), right.fittedvalues[:5])
    assert fit.names == (X.model_spec.column_names if output == "pandas" else None)


def with_a_rare_label(name):
    return A.assign(town=pd.Categorical([name, *RAW["town"][1:]]))


def held_out_by_statsmodels(frame, b, w, train, test):
    """A new town is predicted as the training rows' towns are on average."""
    seen = frame.astype({"town": str}).assign(y=b).iloc[train]
    fit, towns = smf.wls("y ~ town + x + cyl", seen, weights=w[train]).fit(), seen["town"].to_numpy()
    for _, row in frame.iloc[test].iterrows():
        each = fit.predict(seen.assign(x=row["x"], cyl=row["cyl"]))
        yield np.average(each, weights=w[train] * ((towns == row["town"]) | (row["town"] not in towns)))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rare", ["Aarau", "Zug"], ids=["baseline", "other"])
def test_a_label_that_a_fold_lacks_gets_the_mean_effect(rare, intercept):
    frame, b, w, rows = with_a_rare_label(rare), B + 1e5, np.linspace(1, 3, 60), np.arange(60)
    spec, parts = cf.l2_regression(intercept=intercept), rows.reshape(3, 20)

    def error(test, train):
        predicted = list(held_out_by_statsmodels(frame, b, w, train, test))
        return np.average((b[test] - predicted) ** 2, weights=w[test])

    splits = [(np.setdiff1d(rows, part), part) for part in parts]
    table = cf.read_table(frame, intercept=intercept)
    for X in frame, table.A:
        found = cf.cross_validate(spec, X, b, weights=w, folds=splits[:1])
        assert_allclose(found.scores, [error(parts[0], rows[20:])], rtol=1e-6)
    study = cf.train_tune_test({"": spec}, frame, b, weights=w, subsets=splits)
    assert_allclose(study.mse[""], [error(parts[j], parts[3 - i - j]) for i, j in study.choices], rtol=1e-6)
    by_formula, refitted = (cf.cross_validate(spec, frame, b, weights=w, folds=each).scores for each in ("loo", 60))
    assert_allclose(by_formula, refitted, rtol=1e-6)


@pytest.mark.parametrize(
    "spec",
    [
        cf.Spec(cf.Huber(1.0), intercept=True),
        cf.l2_regression(intercept=True, constraints=cf.Bounds(lower=0, on="x")),
        cf.Spec(cf.SumSquares(), cf.Norm1(weights={"town": 0}), intercept=True),
    ],
    ids=str,
)
def test_a_score_depends_on_no_spelling_offset_or_solver(spec):
    options = {"folds": 3, "lams": [1, 5] if spec.penalty else None}
    first, *others = (
        cf.cross_validate(spec, with_a_rare_label(rare), B + offset, solver=solver, **options).scores
        for rare, offset, solver in [("Zug", 0, "auto"), ("Aarau", 1000, "auto"), ("Aarau", 0, "CLARABEL")]
    )
    assert_allclose(others, [first] * 2, rtol=1e-6)


@pytest.mark.parametrize(("spec", "factor"), [(cf.ridge(intercept=True), 1), (OLS, 2)], ids=["penalised", "rescaled"])
def test_other_held_out_labels_keep_the_fits_own_value(spec, factor):
    table, options = cf.read_table(with_a_rare_label("Zug")), {"folds": 3, "lams": [1] if spec.penalty else None}
    coded, plain = (cf.cross_validate(spec, factor * each, B, **options).scores for each in (table.A, table.A.values))
    assert_allclose(coded, plain)


def saved_and_loaded(spec, frame, w, folder):
    table = cf.read_table(frame.assign(y=B, w=w), "y", weights="w", intercept=spec.intercept)
    cf.save_fit(cf.solve(spec, table.A, table.b, weights=table.weights), folder / "fit.json", table)
    return cf.load_fit(folder / "fit.json")


WITHOUT_ROW_0 = {
    "solve": lambda spec, A, w, _: cf.solve(spec, A, B, weights=w),
    "dask": lambda spec, A, w, _: cf.solve(spec, dd.from_pandas(A, 2), dd.from_pandas(B, 2), weights=w),
    "a slice": lambda spec, A, w, _: cf.solve(spec, cf.read_table(A, intercept=spec.intercept).A[1:], B[1:]),
    "path": lambda spec, A, w, _: cf.path(spec, A, B, weights=w, lams=[0]),
    "cross_validate": lambda spec, A, w, _: cf.cross_validate(spec, A, B, weights=w, lams=[0], folds=3),
    "rows": lambda spec, A, w, _: cf.solve_many(spec, A, B, rows=[slice(60), slice(1, 60)]),
    "one of many": lambda spec, A, w, _: cf.solve_many(spec, A, B, weights=np.c_[1 + w, w])[1],
    "estimator": lambda spec, A, w, _: estimators.ConvexRegressor(spec).fit(A, B, w),
    "saved": saved_and_loaded,
}


@pytest.mark.parametrize("way", WITHOUT_ROW_0)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rare", ["Aarau", "Zug"], ids=["baseline", "other"])
def test_a_label_without_a_row_that_counts_is_not_predicted(rare, intercept, way, tmp_path):
    frame, spec = with_a_rare_label(rare), cf.ridge(0, intercept=intercept)
    fit = WITHOUT_ROW_0[way](spec, frame, 1.0 * (np.arange(60) > 0), tmp_path)
    for new in frame, cf.read_table(frame, intercept=intercept).A:
        with pytest.raises(cf.DataError, match=f"'town' holds '{rare}'.*not seen"):
            fit.predict(new)
    right = cf.solve(spec, frame[1:], B[1:]).predict(frame[1:])
    assert_allclose(np.atleast_2d(fit.predict(frame[1:]))[-1], right, atol=1e-6)


def test_unseen_labels_in_lazy_rows_and_in_centred_indicators():
    frame = with_a_rare_label("Aarau")
    fit = cf.solve(OLS, frame, B, weights=np.arange(60) > 0)
    assert_allclose(fit.predict(dd.from_pandas(frame[1:], 2)).compute(), fit.predict(frame[1:]))
    with pytest.raises(cf.DataError, match="'Aarau'"):
        fit.predict(dd.from_pandas(frame, 2)).compute()
    centred = cf.read_table(frame).A - 0.25
    assert cf.solve(OLS, centred, B).predict(0 * centred) == pytest.approx(cf.solve(OLS, centred.values, B).intercept)


def test_a_penalty_determines_a_label_that_a_slice_of_a_table_lacks():
    frame, spec = with_a_rare_label("Zug"), cf.ridge(1, intercept=True)
    A, w = cf.read_table(frame).A, np.arange(60) > 0
    right = Ridge(1).fit(A.values[1:], B[1:]).predict(A.values)
    assert_allclose(cf.solve(spec, A[1:], B[1:]).predict(A), right)
    assert_allclose(cf.path(spec, A[1:], B[1:], lams=[1]).predict(A)[0], right)
    for fit in cf.solve(spec, A, B, weights=w), cf.solve_many(spec, frame, B, rows=[w]):
        with pytest.raises(cf.DataError, match="'Zug'"):
            fit.predict(frame)
