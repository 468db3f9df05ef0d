import dataclasses
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import convexfit as cf

FULL = cf.Spec(
    cf.Huber(2) / 4,
    0.5 * cf.Norm1(weights={"age": 0}) + cf.SumSquares(operator=cf.Difference(2, [0, 1, 3, 7]), weights=[1, 2]),
    lam=0.3,
    constraints=[
        cf.Bounds([0, -np.inf], {1: np.inf, 0: 4}, on=[0, 1]),
        cf.SumTo(1, on="age"),
        cf.Linear({"type": 1, "age": -2}, upper=3),
        cf.Linear(sp.eye_array(5), lower=-1),
        cf.AtMost(cf.GroupNorm([["a", "b"], [2]]) + cf.NormInf(operator=[[1, 2]]), 9),
    ],
    intercept=True,
    standardize=True,
)
PRESETS = {
    cf.l1_regression(): "minimise ‖b − Ax‖₁",
    cf.l2_regression(intercept=True): "minimise ‖b − Ax − c‖²",
    cf.linf_regression(constraints=cf.Bounds(0, 1)): "minimise ‖b − Ax‖∞ subject to 0 ≤ x ≤ 1",
    cf.ridge(0.1): "minimise ‖b − Ax‖² + 0.1 ‖x‖²",
    cf.lasso(): "minimise ‖b − Ax‖² + ‖x‖₁",
    cf.elastic_net(2, 0.25): "minimise ‖b − Ax‖² + 2 (0.25 ‖x‖₁ + 0.75 ‖x‖²)",
    cf.tikhonov(3, cf.Difference(2)): "minimise ‖b − Ax‖² + 3 ‖D²x‖²",
    cf.quantile_regression(0.9): "minimise Σ pinball(b − Ax; τ = 0.9)",
}


@pytest.mark.parametrize("spec", PRESETS, ids=PRESETS.values())
def test_a_spec_prints_as_its_formula(spec):
    assert str(spec) == PRESETS[spec]


def test_latex_keeps_names_as_text():
    assert r"\|_2^2" in cf.ridge(0.1)._repr_latex_()
    latex = cf.l1_regression(constraints=cf.SumTo(1, on=["$\\href{x}<b>"]))._repr_latex_()
    assert r"\href" not in latex and "<" not in latex and latex.replace(r"\$", "").count("$") == 2


@pytest.mark.parametrize("spec", [FULL, *PRESETS], ids=lambda spec: type(spec.loss).__name__)
def test_round_trips(spec):
    back = cf.Spec.from_dict(json.loads(json.dumps(spec.to_dict(), allow_nan=False)))
    assert back == spec == pickle.loads(pickle.dumps(spec))
    assert hash(back) == hash(spec)


def test_a_spec_is_immutable_and_owns_its_arrays():
    operator, weights = np.eye(2), np.ones(2)
    spec = cf.Spec(cf.Norm1(), cf.Norm1(operator=operator, weights=weights))
    operator[0, 0] = weights[0] = 5
    assert spec == cf.Spec(cf.Norm1(), cf.Norm1(operator=sp.eye_array(2), weights=[1, 1])) != cf.lasso()
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.lam = 2


def test_penalties_add_and_scale():
    assert np.float64(2) * (cf.Norm1() + cf.Norm2() / 2) == sum([2 * cf.Norm1(), cf.Norm2()])


def test_labelled_pandas_arguments_go_by_name():
    assert cf.Bounds(pd.Series({"b": 1, "a": 2})) == cf.Bounds({"a": 2, "b": 1})
    assert cf.Linear(pd.DataFrame({"b": [1], "a": [2]}), 0) == cf.Linear([1, 2], 0, on=["b", "a"])


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: cf.ridge(-1), "lam must be a finite number, at least 0; got -1"),
        (lambda: cf.lasso(np.nan), "got nan"),
        (lambda: cf.lasso("1"), "got '1'"),
        (lambda: cf.lasso(intercep=True), "Did you mean 'intercept'"),
        (lambda: cf.lasso(intercept="no"), "True or False"),
        (lambda: cf.elastic_net(1, 1.5), "at most 1"),
        (lambda: cf.Quantile(1), "below 1"),
        (lambda: cf.Huber(0), "above 0"),
        (lambda: cf.Spec(cf.Norm1), r"Call it: Norm1\(\)"),
        (lambda: cf.Spec(cf.Norm1() + cf.Norm2()), "one term"),
        (lambda: cf.Spec(cf.Norm1(weights=[1, 2])), "To weigh rows"),
        (lambda: -1 * cf.Norm1(), "at least 0"),
        (lambda: cf.Norm1(weights=[1, -1]), "at least 0"),
        (lambda: cf.Norm1(on=[True, False]), "column name or position"),
        (lambda: cf.Norm1(on=[0, 0]), "more than once"),
        (lambda: cf.Norm1(operator=[[np.inf]]), "finite"),
        (lambda: cf.GroupNorm([0, 1]), "lists of columns"),
        (lambda: cf.Difference(1, [0, 0, 1]), "strictly increasing"),
        (lambda: cf.Bounds(), "neither"),
        (lambda: cf.Bounds(2, 1), "above its upper"),
        (lambda: cf.Bounds(lower=np.inf), "nothing meets"),
        (lambda: cf.l1_regression(constraints=["x >= 0"]), "A constraint must be"),
        (lambda: cf.l1_regression(constraints=lambda x: [x >= 0]).to_dict(), "holds a function"),
        (lambda: cf.Spec.from_dict({"loss": "Norm1", "lamm": 1}), "Did you mean 'lam'"),
        (lambda: cf.Spec.from_dict({"loss": {"type": "Hubber"}}), "Did you mean 'Huber'"),
        (lambda: cf.Spec.from_dict({"loss": {"type": "Huber", "tau": 1}}), "no key 'tau'"),
        (lambda: cf.Spec.from_dict({"lam": 1}), "needs the key 'loss'"),
    ],
)
def test_mistakes_are_explained(make, words):
    with pytest.raises(cf.SpecError, match=words):
        make()
