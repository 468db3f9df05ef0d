"""Default grids on columns in raw units, against fits without a penalty."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf

VARIANCE = 0.04
SPECS = {
    "lasso": cf.lasso(intercept=True),
    "net": cf.elastic_net(intercept=True),
    "ridge": cf.ridge(intercept=True),
    "tikhonov": cf.tikhonov(1, cf.Difference(1), intercept=True),
    "groups": cf.Spec(cf.SumSquares(), cf.GroupNorm([[0], [1, 2], [3]]), intercept=True),
    "bounded": cf.lasso(intercept=True, constraints=cf.Bounds(lower=0)),
    "l1 lasso": cf.Spec(cf.Norm1(), cf.Norm1(), intercept=True),
    "huber ridge": cf.Spec(cf.Huber(), cf.SumSquares(), intercept=True),
}


def simulated(m=60, n=4, seed=2):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, n))
    return A, A[:, :4] @ [1, 2, 0.7, 1.5] + np.sqrt(VARIANCE) * rng.normal(size=m)


def least_squares_loss(A, b):
    X = np.column_stack([(A - A.mean(axis=0)) / A.std(axis=0), np.ones(len(b))])
    return np.sum((b - X @ np.linalg.lstsq(X, b)[0]) ** 2)


@pytest.mark.parametrize("name", SPECS)
@pytest.mark.parametrize(("unit", "share"), [(1e7, 0), (1e-7, 0), (1e5, 1)])
def test_a_path_ends_near_the_fit_without_a_penalty(name, unit, share):
    A, b = simulated()
    A[:, 0] *= unit
    b += share * A[:, 0]  # b in the column's units too
    assert cf.path(SPECS[name], A, b).squared_residuals()[-1] < 1.2 * least_squares_loss(A, b)


@given(st.lists(st.integers(-6, 6), min_size=4, max_size=4), st.sampled_from(["lasso", "net", "ridge"]), st.booleans())
def test_every_column_enters_in_any_units(powers, name, sparse):
    A, b = simulated()
    A *= 10.0 ** np.array(powers)
    found = cf.path(SPECS[name], scipy.sparse.csr_array(A) if sparse else A, b)
    assert found.nonzeros()[-1] == 4 and found.losses[-1] < 1.05 * least_squares_loss(A, b)
    assert (found.lams[:-1] / found.lams[1:]).max() < 1.25


@pytest.mark.parametrize("name", ["groups", "bounded", "l1 lasso"])
def test_lambda_max_is_that_of_the_largest_column(name):
    A, b = simulated()
    A[:, 0] *= 1e9
    assert cf.path(SPECS[name], A, b).squared_residuals()[0] >= 0.999 * len(b) * b.var()


@pytest.mark.parametrize("shape", [(40, 80), (300, 150)])
def test_cross_validation_and_studies_with_many_columns(shape):
    A, b = simulated(*shape)
    A[:, [0, 9, 10]] *= [1e8, 1e6, 1e4]
    assert cf.cross_validate(SPECS["lasso"], A, b).scores.min() < 3 * VARIANCE
    assert np.median(cf.train_tune_test({"a": SPECS["lasso"]}, A, b, subsets=6).mse["a"]) < 5 * VARIANCE


@pytest.mark.parametrize("name", ["lasso", "ridge"])
def test_nearly_dependent_columns_that_explain_b(name):
    years, rng = np.linspace(1980, 2020, 50), np.random.default_rng(0)
    b = ((years - 2000) / 10) ** 3 + np.sqrt(VARIANCE) * rng.normal(size=50)
    assert cf.cross_validate(SPECS[name], years[:, None] ** [1, 2, 3], b).scores.min() < 1.5 * VARIANCE


def test_nearly_dependent_columns_that_follow_only_noise():
    t = np.linspace(0, 1, 60)
    A = np.exp(-(((t[:, None] - t) / 0.1) ** 2))
    lams = cf.path(cf.lasso(), A, A @ np.sin(np.pi * t) + 0.1 * np.random.default_rng(0).normal(size=60)).lams
    assert lams[-1] > 1e-7 * lams[0]


def test_columns_in_like_units_get_four_decades():
    A, b = simulated()
    b += np.random.default_rng(0).normal(size=60)
    assert_allclose(cf.path(cf.lasso(), A, b).lams, 2 * abs(b @ A).max() * np.geomspace(1, 1e-4, 100))


@pytest.mark.parametrize("folds", ["gcv", "loo"])
def test_a_long_column_in_a_matrix_too_large_to_make_dense(folds, monkeypatch):
    A, b = simulated(20, 50)
    A[:, 0] *= 1e8
    expected = cf.cross_validate(SPECS["ridge"], A, b, folds=folds)
    monkeypatch.setattr("convexfit.related.spectrum.SMALL_SPARSE", 10)
    found = cf.cross_validate(SPECS["ridge"], scipy.sparse.csr_array(A), b, folds=folds)
    assert_allclose([found.lams, found.scores], [expected.lams, expected.scores], rtol=1e-6)


@pytest.mark.parametrize("loss", [cf.Norm1(), cf.SumSquares()], ids=["l1", "squares"])
def test_unpenalised_columns_that_fit_exactly(loss):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(12, 40)), rng.normal(size=12)
    found = cf.path(cf.Spec(loss, cf.GroupNorm([[0, 1], [2, 3]])), A, b)
    assert_allclose(found.coefs @ A.T - b, 0, atol=1e-9)
