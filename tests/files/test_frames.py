"""A table from a frame, and a table's A as a frame."""

import json
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score, train_test_split

import convexfit as cf
from convexfit.estimators import ConvexRegressor

OLS = cf.l2_regression(intercept=True)


@pytest.fixture
def frame():
    """Exactly y = 1 + 2 x + 10 [Oslo] + 20 [Rome], but for a missing x."""
    x, town = np.cos(np.arange(24)), np.resize(["Bern", "Oslo", "Rome"], 24)
    y = 1 + 2 * x + 10 * (np.arange(24) % 3)
    x[5] = np.nan
    return pd.DataFrame({"y": y, "town": town, "x": x, "firm": np.arange(24) // 7}, index=np.arange(24)[::-1] + 100)


@pytest.mark.parametrize("convert", [pd.DataFrame, pd.DataFrame.convert_dtypes, pl.from_pandas])
def test_a_frame_reads_as_its_file_does(convert, frame, tmp_path):
    frame.to_csv(tmp_path / "data.csv", index=False)
    before, options = frame.copy(), {"groups": "firm", "drop_missing": True}
    table, right = (cf.read_table(each, "y", **options) for each in (convert(frame), tmp_path / "data.csv"))
    assert (table.names, table.notes) == (right.names, right.notes) and table.names == ("town=Oslo", "town=Rome", "x")
    for own, other in (
        (table.A, right.A),
        (table.b, right.b),
        (table.groups, right.groups),
        (table.rows + 2, right.rows),
    ):
        assert_array_equal(own, other)
    table.A.values[:] = table.b[:] = 0
    pd.testing.assert_frame_equal(frame, before)


def test_a_frames_index_and_own_labels_are_kept(frame):
    frame["town"] = frame["town"].replace("Rome", "NA").astype("category")
    table = cf.read_table(frame, "y", exclude="firm", drop_missing=True)
    assert table.names == ("town=NA", "town=Oslo", "x") and table.A.index.equals(frame.dropna().index)
    assert table.read(frame[:2]).A.equals(table.A[:2])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (pd.DataFrame({"y": [1, None, 3], "x": [1, None, 2]}), {}, "first in row 1"),
        (pd.DataFrame({"y": [], "x": []}), {}, "no data"),
        (pd.DataFrame({"y": [1], "x": [2]}), {"delimiter": ";"}, "does not apply to a frame"),
        (pd.DataFrame({"y": [1], 0: [2]}), {"features": 0}, "position and another's name"),
        (pl.LazyFrame({"y": [1], "x": [2]}), {}, "Collect it"),
        (np.eye(2), {}, "from a path, or from a frame"),
    ],
)
def test_frames_that_are_refused(source, options, message):
    with pytest.raises(cf.DataError, match=message):
        cf.read_table(source, "y", **options)


def test_parts_of_a_tables_a_remember_the_coding(frame, tmp_path):
    table, raw = cf.read_table(frame, "y", exclude="firm", drop_missing=True), frame.dropna()
    assert (len(table.A), table.A[:4].shape, tuple(table.A.columns)) == (23, (4, 3), table.names)
    A, _, b, _ = train_test_split(pickle.loads(pickle.dumps(table)).A, table.b, random_state=0)
    spec = cf.l2_regression(intercept=True, constraints=cf.Bounds(lower=0, on="town"))
    for fit in cf.solve(spec, A, b), ConvexRegressor(spec).fit(A, b), cf.solve(spec, A.assign(x2=A["x"] ** 2), b):
        assert_allclose(fit.predict(raw.assign(x2=raw["x"] ** 2)), raw["y"])
    assert cf.solve(OLS, A[["x", "town=Rome"]], b).names == ("x", "town=Rome")
    A.to_parquet(tmp_path / "A.parquet")
    assert pd.read_parquet(tmp_path / "A.parquet").equals(A)


@pytest.mark.parametrize("stack", [sp.hstack, sp.vstack])
def test_a_sparse_tables_a_stacks_like_any_sparse_array(tmp_path, stack):
    plain = sp.eye_array(6, format="csr")
    scipy.io.savemat(tmp_path / "sparse.mat", {"A": plain, "b": np.arange(6.0) ** 2})
    A = cf.read_table(tmp_path / "sparse.mat", "b").A
    for other in A, plain:
        assert_array_equal(stack([A, other]).toarray(), stack([plain, plain]).toarray())


def test_a_sparse_tables_a(tmp_path):
    X = sp.random_array((40, 6), density=0.3, rng=0, format="csc")
    scipy.io.savemat(tmp_path / "data.mat", {"X": X, "y": X @ np.arange(6.0)})
    table = pickle.loads(pickle.dumps(cf.read_table(tmp_path / "data.mat", "y")))
    assert (len(table.A), table.A[:4].shape, table.A.columns) == (40, (4, 6), table.names)
    assert (table.A.values != X).nnz == 0
    A, held_out, b, right = train_test_split(table.A, table.b, random_state=0)
    spec = cf.l2_regression(constraints=cf.Bounds(lower=0, on="X[2]"))
    assert_allclose(cf.solve(spec, A, b).predict(held_out), right, atol=1e-12)
    assert_allclose(cross_val_score(ConvexRegressor(spec), table.A, table.b, cv=2), 1)
    assert cf.solve(OLS, A[:, ::-1], b).names is None


def test_a_fit_on_a_frame_is_saved_with_its_coding(frame, tmp_path):
    frame = frame.dropna()
    A = frame[["town", "x"]].astype({"town": pd.CategoricalDtype(["Rome", "Oslo", "Bern"])})
    cf.save_fit(cf.solve(cf.l2_regression(), A, frame["y"]), tmp_path / "fit.json")
    frame.to_csv(tmp_path / "new.csv")
    saved = cf.load_fit(tmp_path / "fit.json")
    assert (saved.names, saved.target) == (("town=Rome", "town=Oslo", "town=Bern", "x"), "y")
    for new in frame, pl.from_pandas(frame), tmp_path / "new.csv":
        assert_allclose(saved.predict(new), frame["y"])


def test_a_saved_fit_ranks_by_effect_as_the_fit_did(tmp_path):
    units = np.geomspace(1e-3, 1e3, 30)
    A = np.random.default_rng(0).normal(size=(200, 30)) * units
    fit, path = cf.solve(OLS, A, A @ (np.arange(30.0) ** 2 / units + 1e-3)), tmp_path / "fit.json"
    cf.save_fit(fit, path)
    assert cf.load_fit(path).coefficient_table() == fit.coefficient_table() and "x29" in repr(fit)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"scales": [1.0]}))
    with pytest.raises(cf.DataError, match="scales"):
        cf.load_fit(path)


def test_polars_categories_need_no_pandas():
    code = """
import sys, polars as pl, convexfit as cf
A = pl.DataFrame({"g": ["a", "b", "a"]}).cast(pl.Categorical)
print(cf.solve(cf.l2_regression(), A, [1, 5, 3]).predict(A).round(9), "pandas" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[2. 5. 2.] False\n"


def test_the_indicators_of_many_labels_stay_sparse(tmp_path):
    shop, rng = np.arange(100_000) % 500, np.random.default_rng(0)
    raw = pd.DataFrame({"y": rng.normal(size=len(shop)) + shop % 7, "x": rng.normal(size=len(shop)), "shop": shop})
    raw.to_csv(tmp_path / "shops.csv", index=False)
    spec = cf.ridge(intercept=True)
    right = cf.solve(spec, raw[["x", "shop"]].astype({"shop": str}).astype({"shop": "category"}), raw["y"])
    tracemalloc.start()
    table = cf.read_table(tmp_path / "shops.csv", "y", categorical="shop")
    fit = cf.solve(spec, table.A, table.b)
    predicted = fit.predict(table.read(tmp_path / "shops.csv").A)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * table.A.size / 4  # a quarter of the dense matrix
    assert_allclose(predicted, right.predict(raw), atol=1e-6)
    assert_allclose(table.A[:9].values @ fit.coef + fit.intercept, predicted[:9])
    assert_allclose(ConvexRegressor(spec).fit(table.A, table.b).predict(table.A[:9]), predicted[:9], atol=1e-6)
