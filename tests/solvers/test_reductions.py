"""Reductions give the answer of the whole problem, also on data that is far from Gaussian."""

import numpy as np
import pytest
import scipy.sparse as sp

import convexfit as cf
from convexfit.conic.backends import installed
from convexfit.solvers import constraint_generation, portnoy_koenker, working_set
from convexfit.solvers.finite_newton import FiniteNewton
from tests.samples import noisy

M = 20_000


def awkward(kind):
    (A, b), rng = noisy(M, 6), np.random.default_rng(1)
    if kind == "ties":
        A = rng.integers(0, 3, (M, 6)).astype(float)
        b = A.sum(axis=1) + rng.integers(-1, 2, M)
    elif kind == "mostly zero":
        b = abs(b) * (rng.random(M) < 0.3)
    elif kind == "rare indicators":
        A[:, :3] = rng.random((M, 3)) < [1e-4, 1e-3, 0.9995]
        b += 50 * A[:, :3] @ rng.normal(size=3)
    elif kind == "leverage":
        A[:5] *= 1e4
    elif kind == "sorted":
        A, b = A[b.argsort()], np.sort(b) * np.linspace(0.01, 1, M)
    elif kind == "dependent":
        A[:, 3], A[:, 4], A[:, 5] = A[:, 0], 0, 7
    elif kind == "exact but for outliers":
        b = A.sum(axis=1) + 100 * (rng.random(M) < 0.1)
    elif kind == "offsets":
        A[:, 0], b = 1.7e9 + np.arange(M), b + 1e8
    elif kind == "sparse":
        A = sp.csr_array(A * (abs(A) > 1.5))
    return A, b


KINDS = ["ties", "mostly zero", "rare indicators", "leverage", "sorted", "dependent", "exact but for outliers"]
TALL = {
    "l1": cf.l1_regression(intercept=True),
    "quantile": cf.quantile_regression(0.95, intercept=True),
    "huber": cf.Spec(cf.Huber(0.5), intercept=True),
    "linf": cf.linf_regression(intercept=True),
    "held": cf.Spec(cf.Norm1(), cf.Norm2(), 50, [cf.Bounds(lower=-0.1), cf.SumTo(1)], intercept=True),
}
WIDE = {
    "lasso": cf.lasso(20),
    "l1": cf.Spec(cf.Norm1(), cf.Norm1(weights={0: 0}), 4, intercept=True),
    "simplex": cf.l2_regression(constraints=[cf.Bounds(lower=0), cf.SumTo(1)]),
    "ball": cf.l2_regression(constraints=cf.AtMost(cf.Norm1(), 3)),
    "capped": cf.l2_regression(constraints=[cf.Bounds(0, 0.01), cf.SumTo(1)]),
    "groups": cf.Spec(cf.Huber(1), cf.GroupNorm(np.arange(600).reshape(-1, 3)) + cf.Norm1(), 4),
}


@pytest.mark.parametrize("kind", [*KINDS, "offsets", "sparse"])
@pytest.mark.parametrize("spec", TALL.values(), ids=TALL)
def test_tall(spec, kind, monkeypatch):
    A, b = awkward(kind)
    automatic = cf.solve(spec, A, b)
    monkeypatch.setattr(FiniteNewton, "supports", lambda self, problem: False)
    fit = cf.solve(spec, A, b)
    assert fit.objective == pytest.approx(automatic.objective, rel=1e-8)
    assert f"of {M:,} rows" in fit.steps[1] and len(fit.steps) == 3
    monkeypatch.setattr(portnoy_koenker, "sample_size", lambda problem: M)
    monkeypatch.setattr(constraint_generation, "batch_size", lambda problem: M)
    assert fit.objective == pytest.approx(cf.solve(spec, A, b).objective, rel=1e-8)


@pytest.mark.parametrize("spec", WIDE.values(), ids=WIDE)
def test_wide(spec, monkeypatch):
    A, b = noisy(30, 600)
    A[:, 1] = A[:, 2]
    fit = cf.solve(spec, A, b, solver="CLARABEL")
    assert "of 600 columns" in fit.steps[1] and len(fit.steps) == 3
    monkeypatch.setattr(working_set, "optional_columns", lambda program: None)
    assert fit.objective == pytest.approx(cf.solve(spec, A, b).objective, rel=1e-10)


@pytest.mark.parametrize("solver", installed())
@pytest.mark.parametrize(
    "spec, shape",
    [(TALL["l1"], (6000, 3)), (TALL["linf"], (6000, 3)), (cf.ridge(), (6000, 3)), (cf.lasso(20), (30, 600))],
)
def test_named_back_ends_get_the_reductions(spec, shape, solver):
    fit = cf.solve(spec, *noisy(*shape), solver=solver)
    assert fit.solver == solver and f"{max(shape):,}" in fit.steps[1]
    np.testing.assert_allclose(fit.coef, cf.solve(spec, *noisy(*shape)).coef, atol=1e-9)


def test_a_dense_back_end_refuses_what_stays_large_after_the_reductions():
    with pytest.raises(cf.SpecError, match=r"DAQP is for problems of up to 1,500.*Set time_limit"):
        cf.solve(cf.l1_regression(), *noisy(20_000, 20), solver="DAQP")


@pytest.mark.parametrize("loss", [cf.SumSquares(), cf.Norm1(), cf.Norm2(), cf.NormInf()], ids=repr)
def test_a_wide_ridge_is_solved_in_the_span_of_its_rows(loss):
    (A, b), w = noisy(20, 400), np.arange(1, 21) / 9
    spec = cf.Spec(loss, cf.SumSquares(weights=np.linspace(1, 3, 400)), 20, intercept=True)
    fit = cf.solve(spec, A, b, weights=w, solver="SCS")
    assert "span of the rows" in fit.steps[1] and len(fit.steps) == 3 and (fit.cross_check or 0) < 1e-3
    assert fit.objective == pytest.approx(cf.build(spec, A, b, weights=w).solve(solver="CLARABEL"), rel=1e-6)


@pytest.mark.parametrize(
    "constraint", [cf.AtMost(cf.Norm1(), 3), cf.Linear(cf.Difference(1), lower=0)], ids=["ball", "rising"]
)
def test_wide_sparse_data_with_empty_columns(constraint):
    rng = np.random.default_rng(0)
    A = sp.random_array((300, 1500), density=0.003, rng=rng, data_sampler=rng.standard_normal)
    spec, b = cf.l2_regression(constraints=constraint), A @ rng.normal(size=1500) + rng.normal(size=300)
    fit = cf.solve(spec, A, b)
    assert [step for step in fit.steps if "columns" not in step] == ["interior point", "certificate: optimal"]
    assert fit.objective == pytest.approx(cf.build(spec, A, b).solve(solver="CLARABEL"), rel=1e-6)
