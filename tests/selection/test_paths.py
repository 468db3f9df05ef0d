"""Paths against plain cvxpy, scikit-learn, exact arithmetic and single fits."""

from fractions import Fraction

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.linear_model import lars_path

import convexfit as cf
from convexfit.related import sweeper
from tests.samples import noisy, scattered

SQUARED = {
    "lasso": cf.Norm1(),
    "ridge": cf.SumSquares(),
    "net": 0.3 * cf.Norm1() + 0.7 * cf.SumSquares(),
    "lasso with a free column": cf.Norm1(weights={0: 0, 1: 4}),
    "ridge on some": cf.SumSquares(on=[1, 2, 3]),
    "tikhonov": cf.SumSquares(operator=cf.Difference(2)) + 0.5 * cf.SumSquares(on=[2]),
}
OTHERS = {
    "l1 lasso": cf.Spec(cf.Norm1(), cf.Norm1(), intercept=True),
    "huber groups": cf.Spec(cf.Huber(1.0), cf.GroupNorm([[0, 1], [2, 3], [4, 5]])),
    "fused": cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1))),
    "bounded": cf.lasso(constraints=[cf.Bounds(lower=0.1, on=[0])]),
}


def simulated(m=40, n=6, seed=0):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((m, n)) * rng.uniform(0.5, 3, n) + 1
    return A, A[:, :4] @ [2, -1, 0.5, 1] + rng.standard_normal(m) + 3


def at(spec, lam):
    return cf.Spec(spec.loss, spec.penalty, lam, spec.constraints, spec.intercept, spec.standardize)


@pytest.fixture
def no_single_fits(monkeypatch):
    monkeypatch.setattr(
        "convexfit.related.points.solution", lambda *_, **__: pytest.fail("a point was left to a single fit")
    )


@pytest.mark.parametrize("name", SQUARED)
@pytest.mark.parametrize("shape", [(40, 6), (9, 7), (12, 40)])
@pytest.mark.parametrize("dressed", [False, True])
def test_shared_work_reaches_cvxpys_optimum(name, shape, dressed, no_single_fits):
    A, b = simulated(*shape)
    if name == "ridge on some" and shape[1] > shape[0]:
        A = A[:, :7]
    weights = np.arange(len(b)) % 4 + 0.5 * (len(b) < 20) if dressed else None
    spec = cf.Spec(2 * cf.SumSquares(), SQUARED[name], intercept=dressed, standardize=dressed)
    found = cf.path(spec, scipy.sparse.csr_array(A) if dressed else A, b, lams=[0.5, 30, 4, 30], weights=weights)
    expected = [cf.build(at(spec, lam), A, b, weights=weights).solve(solver="CLARABEL") for lam in found.lams]
    assert_allclose(found.objectives, expected, rtol=1e-6)
    assert_allclose(found.losses, 2 * found.squared_residuals())
    assert found.gaps.max() < 2e-10  # the lasso's dual is shrunk by a hundredth of tol


@pytest.mark.parametrize("spec", [cf.lasso(intercept=True), cf.ridge(), *OTHERS.values()])
def test_any_grid_equals_single_fits(spec):
    A, b = simulated()
    lams = [3.0, 0.0, 50.0, 3.0, 1e9, 0.0]
    found = cf.path(spec, A, b, lams=lams)
    assert_array_equal(found.lams, lams)
    assert_allclose(found.objectives, [cf.solve(at(spec, lam), A, b).objective for lam in lams], rtol=1e-7)
    assert_allclose(found.fit(50.0).coef, found.coefs[2], atol=1e-6)


def test_diabetes_knots_match_lars():
    A, b = load_diabetes(return_X_y=True)
    alphas, _, coefs = lars_path(A, b - b.mean(), method="lasso")
    assert_allclose(cf.path(cf.lasso(intercept=True), A, b, lams=2 * len(b) * alphas).coefs, coefs.T, atol=1e-7)


def test_ridge_on_badly_scaled_columns_matches_exact_arithmetic(no_single_fits):
    A, b = simulated(n=4)
    A = A[:, :2] * [1e7, 1e-7]
    found = cf.path(cf.ridge(), A, b, lams=[1e15, 1.0, 1e-13])
    exact = np.vectorize(Fraction)(A).astype(object)
    ((p, q), (_, r)), (u, v) = exact.T @ exact, exact.T @ np.vectorize(Fraction)(b)
    for lam, coef in zip(map(Fraction, found.lams), found.coefs, strict=True):
        solution = np.array([(r + lam) * u - q * v, (p + lam) * v - q * u]) / ((p + lam) * (r + lam) - q * q)
        assert_allclose(coef, solution.astype(float), rtol=1e-9)


@pytest.mark.parametrize("name", ["lasso", "net", "lasso with a free column", *OTHERS])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_default_grid_starts_at_lambda_max(name, unit):
    A, b = simulated()
    spec = OTHERS.get(name) or cf.Spec(cf.SumSquares(), SQUARED[name], intercept=True, standardize=True)
    found = cf.path(spec, A * (1 if name == "huber groups" else unit), b)
    above, below = cf.path(
        spec, A * (1 if name == "huber groups" else unit), b, lams=found.lams[0] * np.array([50, 0.99])
    ).losses
    assert_allclose(found.losses[0], above, rtol=1e-6)
    assert below < found.losses[0] * (1 - 1e-9)
    assert (np.diff(found.lams) < 0).all()


@pytest.mark.parametrize("spec", [cf.ridge(), cf.tikhonov(1, cf.Difference(1)), cf.Spec(cf.Norm1(), cf.SumSquares())])
def test_default_grid_spans_the_useful_range(spec):
    A, b = simulated()
    found = cf.path(spec, A, b)
    most, least = cf.path(spec, A, b, lams=[1e12, 0]).losses
    assert found.losses[0] > 0.97 * most and found.losses[-1] < 1.01 * least


@pytest.mark.parametrize("spec", [cf.lasso(intercept=True), cf.ridge(intercept=True), OTHERS["l1 lasso"]])
@pytest.mark.parametrize(
    ("A", "b"), [(np.eye(3), np.zeros(3)), (np.zeros((9, 2)), np.arange(9)), (np.eye(3), [7] * 3), ([[2]], [1])]
)
def test_nothing_to_explain(spec, A, b):
    found = cf.path(spec, A, b)
    assert_allclose(found.coefs, 0, atol=1e-12)
    assert_allclose(found.intercepts, np.mean(b))


@pytest.mark.parametrize("spec", [cf.lasso(intercept=True, standardize=True), cf.ridge(intercept=True)])
def test_dask_takes_a_few_passes(spec):
    A, b = simulated(300)
    reads = []
    lazy = da.from_array(A, chunks=(100, 6)).map_blocks(lambda part: reads.append(len(part)) or part, meta=A[:0])
    found, expected = cf.path(spec, lazy, b), cf.path(spec, A, b)
    assert sum(reads) <= 4 * 300 + 100  # and one chunk for a sample
    assert_allclose(found.coefs, expected.coefs, atol=1e-10)
    assert_allclose(found.squared_residuals(), expected.losses)


def test_a_wrong_shared_answer_is_solved_again(monkeypatch):
    A, b = simulated()
    expected = cf.path(cf.lasso(), A, b, lams=[9, 1])
    monkeypatch.setattr(sweeper, "lasso_coefs", lambda *_, **__: (1.001 * expected.coefs, np.zeros(2)))
    assert_allclose(cf.path(cf.lasso(), A, b, lams=[9, 1]).coefs, expected.coefs, atol=1e-9)


def test_a_named_solver_and_a_function_constraint():
    A, b = simulated()
    found = cf.path(cf.lasso(constraints=[lambda x: [cp.sum(x) == 1]]), A, b, lams=[9, 1], solver="SCS")
    assert_allclose(found.coefs.sum(axis=1), 1)
    assert found.fit(9).solver == "SCS"


def test_what_a_path_tells():
    A, b = pd.DataFrame({"u": [1.0, 0, 0], "v": [0, 1.0, 0]}), pd.Series([1.0, -1, -1])
    found = cf.path(cf.lasso(), A, b, lams=[2, 2 - 1e-6, 1])
    assert found.names == ("u", "v")
    assert_array_equal(found.nonzeros(), [0, 2, 2])
    assert_array_equal(found.nonzeros(1e-5), [0, 0, 2])
    assert_allclose(found.error_rates(), [2 / 3, 1 / 3, 1 / 3])  # a prediction of 0 counts as +1
    held = pd.DataFrame({"v": [2.0], "other": [5], "u": [0.0]})
    assert_allclose(found.predict(held)[2], [-1])
    assert_allclose(found.squared_residuals(held, [3], weights=[2])[[0, 2]], [18, 32])
    table = found.to_frame(coefs=True)
    assert table.loc[2, ["lam", "loss", "penalty", "objective", "u", "v"]].tolist() == [1, 1.5, 1, 2.5, 0.5, -0.5]
    assert "+ λ ‖x‖₁" in repr(found) and "<table>" in found._repr_html_()


def test_corner_of_a_deconvolution():
    t = np.linspace(0, 1, 60)
    A, truth = np.exp(-(((t[:, None] - t) / 0.1) ** 2)), np.sin(np.pi * t) ** 2
    found = cf.path(cf.ridge(), A, A @ truth + 0.01 * np.random.default_rng(0).standard_normal(60))
    x, y = np.log(found.losses[::-1]), np.log(found.penalties[::-1])
    dx, dy = np.gradient(x), np.gradient(y)
    curvature = (dx * np.gradient(dy) - dy * np.gradient(dx)) / np.hypot(dx, dy) ** 3
    assert 0.1 < found.corner() / found.lams[::-1][curvature.argmax()] < 10
    assert np.linalg.norm(found.fit(found.corner()).coef - truth) < 0.15 * np.linalg.norm(truth)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda A, b: cf.path(cf.l2_regression(), A, b), cf.SpecError, "no penalty"),
        (lambda A, b: cf.path(cf.lasso(), A, b, lams=[]), cf.SpecError, "lams"),
        (lambda A, b: cf.path(cf.lasso(), A, b, lams=[1, -1]), cf.SpecError, "at least 0"),
        (lambda A, b: cf.path(cf.lasso(), A, b, lams=[np.inf]), cf.SpecError, "finite"),
        (lambda A, b: cf.path(cf.lasso(), A, b, lams=np.ones(200_000)), cf.SpecError, "limit"),
        (lambda A, b: cf.path(cf.lasso(), A * np.nan, b), cf.DataError, "NaN"),
        (lambda A, b: cf.path(cf.lasso(), A, b, time_limit=1e-9), cf.SolveError, "time limit"),
        (lambda A, b: cf.path(cf.lasso(), A, b).error_rates(), cf.DataError, "−1 and \\+1"),
        (lambda A, b: cf.path(cf.lasso(), A, b).squared_residuals(A), cf.DataError, "both A and b"),
        (lambda A, b: cf.path(cf.lasso(), A, b).squared_residuals(A * np.nan, b), cf.DataError, "NaN"),
        (lambda A, b: cf.path(cf.lasso(), A, b).predict(A[:, :2]), cf.DataError, "2 columns"),
        (lambda A, b: cf.path(cf.lasso(), A, b, lams=[1, 2]).corner(), cf.SpecError, "at least 3"),
    ],
)
def test_errors_say_what_is_wrong(call, error, words):
    with pytest.raises(error, match=words):
        call(*simulated())


@pytest.mark.parametrize("shape", [(22, 100), (200, 30)])
@pytest.mark.parametrize("name", ["lasso", "ridge", "net", "lasso with a free column", "tikhonov"])
def test_offsets_change_only_the_intercepts(name, shape, monkeypatch):
    rng = np.random.default_rng(0)
    A, b, offset = rng.integers(-99, 99, shape) / 64, rng.integers(-99, 99, shape[0]) / 64, 2.0**24
    spec = cf.Spec(cf.SumSquares(), SQUARED[name], intercept=True)
    expected = cf.path(spec, A, b)
    monkeypatch.delattr(sweeper.Sweeper, "fit")  # no point may need a fit of its own
    found = cf.path(spec, A + offset, b - offset)
    assert_allclose(found.lams, expected.lams, rtol=1e-7)
    assert_allclose(found.objectives, expected.objectives, rtol=1e-7)
    assert_allclose(found.predict(A + offset) + offset, expected.predict(A), atol=1e-5)
    assert_array_equal(found.nonzeros(), expected.nonzeros())


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("seed", range(5))
def test_the_first_fit_is_exactly_zero_despite_offsets(seed, layout):
    A, b = noisy(12, 4, seed=seed)
    path = cf.path(cf.lasso(intercept=True), layout(A + 1e5), b + 1e3)
    assert path.nonzeros()[0] == 0 < path.nonzeros()[1]


@pytest.mark.parametrize("unit", [1, 1e6, 1e12])
def test_an_elastic_nets_grid_reaches_least_squares_in_any_unit(unit):
    A, b = noisy(60, 4)
    path = cf.path(cf.elastic_net(l1_ratio=0.5), A, unit * b)
    assert_allclose(path.coefs[-1] / unit, np.linalg.lstsq(A, b)[0], rtol=0.03, atol=0.01)


def test_ridge_at_the_ends_of_the_floats():
    A, b = noisy(30, 3)
    path = cf.path(cf.ridge(), A, b, lams=[1e-300, 1e300])
    assert_allclose(path.objectives, [np.linalg.lstsq(A, b)[1][0], b @ b])


@pytest.mark.parametrize("spec", [cf.lasso(), cf.elastic_net(1, 0.5)], ids=["lasso", "net"])
def test_a_wide_path_of_nothing_but_zeros(spec):
    found = cf.path(spec, [[1, 0, 2], [0, 1, 1]], [1, 2], lams=[200, 100])
    assert_array_equal(found.coefs, np.zeros((2, 3)))


def test_a_ridge_path_on_scattered_data_needs_no_decomposition(monkeypatch):
    A, b = scattered(1800, 2500, 20_000)
    monkeypatch.delattr("convexfit.related.spectrum.Spectrum._decompose")
    found, kernel = cf.path(cf.ridge(), A, b), (A @ A.T).toarray()
    for i in 0, len(found.lams) // 2, -1:
        right = A.T @ np.linalg.solve(kernel + found.lams[i] * np.eye(len(b)), b)
        assert found.coefs[i] == pytest.approx(right, abs=1e-7 * abs(right).max())
