"""Labels of any type, predictions of each kind, and what is refused."""

import json

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import convexfit as cf

X = np.array([[-2.0], [-1], [0.5], [-0.5], [1], [3]])
SECOND = np.array([0, 0, 0, 1, 1, 1])
WORDS = np.array(["no", "yes"])[SECOND]
SPEC = cf.Spec(cf.Logistic(), intercept=True)


@pytest.mark.parametrize(
    ("b", "classes"),
    [
        (SECOND, (0, 1)),
        (SECOND == 1, (False, True)),
        (SECOND + 1.5, (1.5, 2.5)),
        (SECOND[:, None], (0, 1)),
        (WORDS, ("no", "yes")),
        (WORDS.tolist(), ("no", "yes")),
        (pd.Series(WORDS, dtype="string"), ("no", "yes")),
        (pd.Series(SECOND, dtype="Int64"), (0, 1)),
        (pd.Series(pd.Categorical(WORDS, ["yes", "unused", "no"])), ("no", "yes")),
        (pd.DataFrame({"answer": WORDS}), ("no", "yes")),
        (pl.Series(WORDS, dtype=pl.Categorical), ("no", "yes")),
        (pl.Series(WORDS, dtype=pl.Enum(["yes", "no"])), ("no", "yes")),
        (da.from_array(WORDS, 3), ("no", "yes")),
    ],
)
def test_any_two_labels(b, classes):
    fit = cf.solve(SPEC, X, b)
    assert repr(fit.classes) == repr(classes) and repr(classes[1]) in repr(fit)
    assert fit.coef == pytest.approx(cf.solve(SPEC, X, 2 * SECOND - 1).coef)
    assert fit.predict([[-1e300], [1e300]], kind="label").tolist() == list(classes)
    assert fit.predict([[-1e300], [1e300]], kind="mean").tolist() == [0, 1]


def test_a_dask_frame_with_text_labels():
    frame = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "answer": WORDS}), npartitions=2)
    fit, plain = cf.solve(SPEC, frame[["x"]], frame["answer"]), cf.solve(SPEC, X, WORDS)
    for kind in "mean", "label":
        assert fit.predict(frame[["x"]], kind).compute().tolist() == pytest.approx(plain.predict(X, kind).tolist())


@pytest.mark.parametrize(
    ("b", "message"),
    [
        (np.ones(6), "exactly two classes.*got 1"),
        (np.arange(6) % 3, "exactly two classes.*got 3: 0, 1, 2"),
        ([0, 1, np.nan, 0, 1, 1], "missing label at row 2"),
        (["a", "b", np.nan, "a", "b", "b"], "missing label at row 2"),
        (pd.Series(["a", None, "a", "a", "b", "b"], dtype="string"), "missing label at row 1"),
        (pd.Series(["a", None, "a", "a", "b", "b"], dtype="category"), "missing label at row 1"),
        (pl.Series([True, None, True, False, False, True]), "missing label at row 1"),
        (da.from_array(np.array([0, 1, 0, 1, np.nan, 1]), 3), "chunk 1.*missing label"),
        (["a", 1, "a", 1, 1, 1], "no order"),
        (WORDS[:5], "5 rows"),
    ],
)
def test_bad_labels(b, message):
    with pytest.raises(cf.DataError, match=message):
        cf.solve(SPEC, X, b)


@pytest.mark.parametrize("form", [np.asarray, da.from_array])
def test_a_negative_count(form):
    with pytest.raises(cf.DataError, match=r"at least 0.*-2.*row 3"):
        cf.solve(cf.Spec(cf.Poisson()), form(X), form(np.array([1, 0, 3, -2, 1, 1])))


@pytest.mark.parametrize("loss", [cf.Logistic(), cf.Hinge(), cf.Poisson()], ids=repr)
def test_they_are_losses_only(loss):
    for make in lambda: cf.Spec(cf.SumSquares(), loss), lambda: cf.Norm1() + loss, lambda: cf.AtMost(loss, 1):
        with pytest.raises(cf.SpecError, match="a loss only"):
            make()


def test_kinds_that_do_not_apply():
    squares, hinge = cf.solve(cf.l2_regression(), X, SECOND), cf.solve(cf.Spec(cf.Hinge()), X, WORDS)
    assert squares.classes is None and (squares.predict(X, "mean") == squares.predict(X)).all()
    for fit, kind, message in (
        (squares, "label", "needs a fit"),
        (hinge, "mean", "no probab"),
        (hinge, "labels", "'label'"),
    ):
        with pytest.raises(cf.SpecError, match=message):
            fit.predict(X, kind)


def test_paths_and_many_fits_share_the_classes():
    spec = cf.Spec(cf.Logistic(), cf.SumSquares())
    fit, found = cf.solve(spec, X, WORDS), cf.path(spec, X, WORDS, lams=[2, 1])
    assert found.predict(X, "mean")[1] == pytest.approx(fit.predict(X, "mean"))
    assert found.error_rates(X[4:], WORDS[4:]).tolist() == [0, 0] and found.fit(1).classes == ("no", "yes")
    with pytest.raises(cf.DataError, match="'maybe'"):
        found.error_rates(X[:1], ["maybe"])
    fits = cf.solve_many(spec, X, WORDS, rows=[slice(0, 2), slice(4, 6)])  # each has one class
    assert fits.predict([[-1], [1]], "label").tolist() == [["no", "yes"]] * 2 and fits[0].classes == ("no", "yes")
    fits = cf.solve_many(spec, X, pd.DataFrame({"first": WORDS, "second": WORDS[::-1]}))
    assert fits["first"].coef == pytest.approx(fit.coef) and fits["second"].coef < 0
    assert cf.bootstrap(spec, X, WORDS, resamples=5).fits[0].classes == ("no", "yes")


@pytest.mark.parametrize("b", [WORDS, SECOND, SECOND == 1])
def test_a_saved_fit_keeps_its_classes(b, tmp_path):
    cf.save_fit(fit := cf.solve(SPEC, X, b), path := tmp_path / "fit.json")
    loaded = cf.load_fit(path)
    assert repr(loaded.classes) == repr(fit.classes)
    for kind in "link", "mean", "label":
        assert np.array_equal(loaded.predict(X, kind), fit.predict(X, kind))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"classes": ["a", "a"]}))
    with pytest.raises(cf.DataError, match="damaged"):
        cf.load_fit(path)


def test_a_saved_fit_takes_the_labels_of_its_table(tmp_path):
    pd.DataFrame({"answer": WORDS, "x": X[:, 0]}).to_csv(tmp_path / "rows.csv", index=False)
    table = cf.read_table(tmp_path / "rows.csv", "answer")
    cf.save_fit(cf.solve(SPEC, table.A, table.b), tmp_path / "fit.json", table)
    assert cf.load_fit(tmp_path / "fit.json").predict([[-5], [5]], "label").tolist() == ["no", "yes"]
