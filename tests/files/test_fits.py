"""Saved fits predict exactly as the fit did, today and from the files of earlier releases."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import convexfit as cf
from convexfit.files import fits
from tests.samples import noisy

# Exactly y = 1 + 2 x + 10 [Oslo] + 20 [Rome].
TRAIN = "y,x,town\n3,1,Bern\n15,2,Oslo\n27,3,Rome\n9,4,Bern\n21,5,Oslo\n23,1,Rome\n"
STORED = Path(__file__).with_name("saved")


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "train.csv").write_text(TRAIN)
    table = cf.read_table(tmp_path / "train.csv", "y")
    cf.save_fit(cf.solve(cf.l2_regression(intercept=True), table.A, table.b), tmp_path / "fit.json", table)
    return tmp_path / "fit.json"


def predict(saved, text):
    saved.with_name("new.csv").write_text(text)
    return cf.load_fit(saved).predict(saved.with_name("new.csv"))


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_every_bit_is_kept(scale, tmp_path):
    A, b = noisy()
    fit = cf.solve(cf.ridge(0.1, intercept=True), A, b * scale)
    cf.save_fit(fit, tmp_path / "fit.json")
    loaded = cf.load_fit(tmp_path / "fit.json")
    assert (loaded.spec, loaded.names, loaded.named) == (fit.spec, None, fit.named)
    assert np.array_equal(loaded.predict(A), fit.predict(A))
    np.savetxt(tmp_path / "new.txt", A)
    assert loaded.predict(tmp_path / "new.txt") == pytest.approx(fit.predict(A), rel=1e-12, abs=0)
    cf.save_fit(loaded, tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "fit.json").read_text()


@pytest.mark.parametrize("version", range(1, fits.VERSION + 1))
def test_a_file_of_each_version_opens(version):
    loaded = cf.load_fit(STORED / f"version-{version}.json")
    assert loaded.spec == cf.l2_regression(intercept=True) and "optimal" in repr(loaded)
    assert loaded.predict(pd.DataFrame({"town": ["Rome"], "x": [0.5]})) == pytest.approx([22])


@pytest.mark.parametrize(
    "text",
    ["x,town\n0.5,Rome\n", "Town;note;X;y\nRome;?;0,5;\n", "0.5,Rome\n", "99,0.5,Rome\n"],
    ids=["one label of three", "other order and dialect", "features alone", "fitted columns"],
)
def test_new_files(text, saved):
    assert predict(saved, text) == pytest.approx([22])


def test_one_column_does_not_serve_two_features_that_differ_in_case(tmp_path):
    (tmp_path / "train.csv").write_text("y,t,T\n1,2,3\n4,6,5\n")
    (tmp_path / "new.csv").write_text("t,z\n1,2\n")
    with pytest.raises(cf.DataError, match="needs 'T'"):
        cf.read_table(tmp_path / "train.csv", "y").read(tmp_path / "new.csv")


def test_frames_and_matrices(saved):
    loaded, new = cf.load_fit(saved), {"town": ["Bern", "Oslo"], "x": [1, 2]}
    for A in (pd.DataFrame(new), pl.DataFrame(new), [[1, 0, 0], [2, 1, 0]]):
        assert loaded.predict(A) == pytest.approx([3, 15])
    with pytest.raises(cf.DataError, match="in row 1"):
        loaded.predict(pd.DataFrame({"town": ["Bern", None], "x": [1, None]}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,town\n1,Bern\n1,Roma\n", "Row 3, column 'town' holds 'Roma'.*Did you mean 'Rome'"),
        ("x,city\n1,Bern\n", "needs 'town'"),
        ("x,town\nlow,Bern\n", "column 'x' holds 'low'"),
        ("x,town\n1,\n2,Bern\n", "missing in 'town'"),
        ("1,2,3,Bern\n", "no header and 4 columns"),
    ],
)
def test_new_files_that_do_not_fit(text, message, saved):
    with pytest.raises(cf.DataError, match=message):
        predict(saved, text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "Upgrade"),
        ({"format": "other"}, "not a saved fit"),
        ({"coef": [1.0]}, "do not match"),
        ({"coef": [1.0, "2", 3.0]}, "damaged"),
        ({"intercept": float("nan")}, "damaged"),
        ({"table": {}}, "lacks"),
        ({"spec": 3}, "damaged"),
    ],
)
def test_damaged_files(change, message, saved):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | change))
    with pytest.raises(cf.DataError, match=message):
        cf.load_fit(saved)


def test_only_a_saved_fit_is_ever_replaced(saved):
    loaded, data = cf.load_fit(saved), saved.with_name("train.csv")
    cf.save_fit(loaded, saved)
    with pytest.raises(cf.DataError, match="will not be overwritten"):
        cf.save_fit(loaded, data)
    with pytest.raises(cf.DataError, match="Pass its own"):
        cf.save_fit(loaded, saved, cf.read_table(data, "x"))
    assert data.read_text() == TRAIN
