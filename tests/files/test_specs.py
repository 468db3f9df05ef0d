"""Spec files."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import convexfit as cf

SPECS = [
    cf.l1_regression(),
    cf.elastic_net(0.1, 0.3, intercept=True, standardize=True),
    cf.tikhonov(1e-300, cf.Difference(2, grid=[0, 0.1, 0.7, 2])),
    cf.tikhonov(2, scipy.sparse.eye_array(9)),
    cf.Spec(cf.Quantile(1 / 3), cf.GroupNorm([["a", "b"], [2]])),
    cf.Spec(
        cf.Huber(1.5),
        0.5 * cf.Norm1(weights={"âge = [1]": 0, 2: 3}) + 2 * cf.SumSquares(operator=np.ones((2, 3))),
        constraints=[
            cf.Bounds(lower=[0, -np.inf], on=["tv", "radio"]),
            cf.SumTo(1),
            cf.Linear({"tv": 1, "type": -1}, upper=0),
            cf.AtMost(cf.NormInf(), 4),
        ],
    ),
]


@pytest.mark.parametrize("name", ["spec.toml", "spec.json"])
@pytest.mark.parametrize("spec", SPECS)
def test_round_trip(spec, name, tmp_path):
    cf.save_spec(spec, tmp_path / name)
    assert cf.load_spec(tmp_path / name) == cf.load_spec(tmp_path / name, intercept=True) == spec


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.floats(0, 1e300), st.dictionaries(st.text(), st.floats(0, 1e300), min_size=1), st.sampled_from(["toml", "json"])
)
def test_any_name_and_number_survives(tmp_path_factory, lam, weights, suffix):
    spec, path = (
        cf.Spec(cf.SumSquares(), cf.Norm1(weights=weights), lam),
        tmp_path_factory.getbasetemp() / f"s.{suffix}",
    )
    cf.save_spec(spec, path)
    assert cf.load_spec(path) == spec


def test_a_short_file_as_notepad_saves_it(tmp_path):
    (tmp_path / "spec.toml").write_bytes(b'\xef\xbb\xbfloss = "SumSquares"\r\npenalty = "Norm1"\r\nlam = 2\r\n')
    assert cf.load_spec(tmp_path / "spec.toml") == cf.lasso(2)
    assert cf.load_spec(tmp_path / "spec.toml", intercept=True) == cf.lasso(2, intercept=True)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.toml", 'loss = "Norm1"\nlamda = 1', "s.toml.*Did you mean 'lam'"),
        ("s.toml", 'loss = "Hubber"', "Did you mean 'Huber'"),
        ("s.toml", 'loss = "Norm1"\nlam = 0,5', "not valid TOML.*line 2"),
        ("s.json", '{"loss": "Norm1", "lam": 1, "lam": 2}', "'lam' is given twice"),
        ("s.json", "[1]", "keys and values"),
        ("s.json", "[" * 100_000, "not valid JSON"),
        ("s.yaml", "loss: Norm1", "toml or .json"),
    ],
    ids=["key", "term", "syntax", "repeat", "list", "deep", "suffix"],
)
def test_mistakes(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(cf.SpecError, match=message):
        cf.load_spec(tmp_path / name)
