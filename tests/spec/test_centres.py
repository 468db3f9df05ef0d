"""Penalties on x − center: against formulas, plain cvxpy, and the same problem shifted by hand."""

import json
from dataclasses import replace

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import convexfit as cf
from tests.twins import Twin


def simulated(m=40, n=6, seed=0):
    """A, b and a prior that is right about all but two coefficients."""
    rng = np.random.default_rng(seed)
    A, prior = rng.normal(size=(m, n)) * rng.uniform(0.3, 3, n), rng.normal(size=n)
    return A, A @ prior + A[:, :2] @ [1, -2] + 0.3 * rng.normal(size=m), prior


def towards(spec, centre):
    return replace(spec, penalty=sum(replace(term, center=centre) for term in spec.penalty))


@pytest.mark.parametrize("shape", [(40, 6), (10, 50)])
def test_a_ridge_by_its_formula(shape):
    A, b, prior = simulated(*shape)
    spec, right = towards(cf.ridge(7), prior), np.linalg.solve(A.T @ A + 7 * np.eye(len(prior)), A.T @ b + 7 * prior)
    fits = [cf.closed_form(spec, A, b, method=each) for each in ("auto", "primal", "dual", "stacked", "svd")]
    named = cf.solve(spec, A, b, solver="SCS")
    for fit in *fits, cf.solve(spec, A, b), cf.solve(spec, sp.csr_array(A), b), named:
        assert fit.coef == pytest.approx(right, abs=1e-11)
    assert named.cross_check < 1e-3
    for form in "qp", "socp":
        (problem := cf.build(spec, A, b, form=form)).solve(solver="CLARABEL")
        assert problem.var_dict["coef"].value == pytest.approx(right, abs=1e-3)


@pytest.mark.parametrize("solver", ["auto", "CLARABEL", "SCS"])
@pytest.mark.parametrize("term", [cf.Norm1(), cf.Norm2(), cf.GroupNorm([[4, 1], [0, 2, 3, 5]])], ids=repr)
def test_held_coefficients_equal_the_centre(term, solver):
    A, b, prior = simulated()
    spec = cf.Spec(cf.SumSquares(), replace(term, center=prior), 1e5, intercept=True, standardize=True)
    assert (cf.solve(spec, A, b, solver=solver).coef == prior).all()


def test_two_centres_and_bounds_are_all_exact():
    A, b, prior = simulated(n=40, m=100)
    penalty = cf.Norm1(center=prior) + cf.Norm1(center=0.1)
    x = cf.solve(cf.Spec(cf.SumSquares(), penalty, 300, cf.Bounds(-0.7, 0.9), standardize=True), A, b).coef
    for value in prior, 0.1, -0.7, 0.9:
        is_near = abs(x - value) < 1e-9
        assert is_near.any() and (x == value)[is_near].all()


@pytest.mark.parametrize("limit", [0, 0.3])
def test_a_limit_on_turnover(limit):
    A, b, prior = simulated()
    spec = cf.l2_regression(constraints=[cf.AtMost(cf.Norm1(center=prior), limit), cf.SumTo(prior.sum())])
    fit = cf.solve(spec, A, b)
    twin = Twin(6, lambda x: cp.sum_squares(b - A @ x), lambda x: [cp.norm1(x - prior) <= 0.3, cp.sum(x - prior) == 0])
    assert np.count_nonzero(fit.coef != prior) == (2 if limit else 0)
    assert not limit or twin.fault(fit.coef, fit.objective, fit.certificate.lower_bound) is None
    with pytest.raises(cf.InfeasibleError, match="x₀"):
        cf.solve(replace(spec, constraints=[spec.constraints[0], cf.SumTo(prior.sum() + 1)]), A, b)


SEPARABLE = [cf.ridge(), cf.lasso(), cf.elastic_net(1, 0.5), cf.tikhonov(1, cf.Difference(1))]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(SEPARABLE), st.sampled_from([(60, 8), (1500, 8), (20, 90)]), st.booleans(), st.integers(0, 99))
def test_a_centre_is_a_shift_and_keeps_the_route(spec, shape, intercept, seed):
    A, b, prior = simulated(*shape, seed)
    spec = replace(spec, intercept=intercept, standardize=seed % 3 == 0)
    calls = (towards(spec, prior), A, b), (spec, A, b - A @ prior)
    ours, plain = (cf.cross_validate(*each, folds=3) for each in calls)
    assert ours.lams == pytest.approx(plain.lams) and ours.scores == pytest.approx(plain.scores)
    assert ours.fit.coef - prior == pytest.approx(plain.fit.coef, abs=1e-9)
    ours, plain = (cf.solve_many([replace(own, lam=lam) for lam in plain.lams[:60:6]], *rest) for own, *rest in calls)
    assert ((ours.coefs == prior) == (plain.coefs == 0)).all() and list(ours.solvers) == list(plain.solvers)


@pytest.mark.parametrize(("spec", "shape"), [(cf.lasso(5), (40, 6)), (cf.ridge(5), (40, 6)), (cf.ridge(5), (10, 200))])
def test_batches(spec, shape):
    A, b, prior = simulated(*shape)
    targets = b[:, None] + np.random.default_rng(1).normal(size=(len(b), 200))
    ours = cf.solve_many(towards(spec, prior), A, targets)
    plain = cf.solve_many(spec, A, targets - (A @ prior)[:, None])
    assert ours.coefs - prior == pytest.approx(plain.coefs, abs=1e-9)
    assert ((ours.coefs == prior) == (plain.coefs == 0)).all() and all("batched" in each for each in ours.solvers)


@pytest.mark.parametrize("score", ["mse", "error_rate"])
def test_leave_one_out_by_formula_equals_refitting(score):
    A, b, prior = simulated(20)
    call = towards(cf.ridge(intercept=True), prior / 5), A, np.sign(b)
    formula, refitted = (cf.cross_validate(*call, lams=[100, 1], folds=each, score=score) for each in ("loo", 20))
    assert formula.scores == pytest.approx(refitted.scores)


def test_the_default_grid_starts_where_the_centre_is_left():
    A, b, prior = simulated()
    path = cf.path(towards(cf.lasso(), prior), A, b)
    assert path.lams[0] == pytest.approx(2 * abs(A.T @ (b - A @ prior)).max())
    assert list(path.nonzeros()) == list((path.coefs != prior).sum(axis=1)) and list(path.nonzeros()[:2]) == [0, 1]
    searched = cf.path(cf.Spec(cf.Huber(), cf.Norm1(center=prior)), A, b)
    assert searched.nonzeros()[0] == 0 < searched.nonzeros()[1] and "off centre" in str(searched)


@pytest.mark.parametrize(("term", "plain"), [(cf.Norm1, cp.norm1), (cf.SumSquares, cp.sum_squares)])
@pytest.mark.parametrize(
    ("loss", "rows"),
    [
        (cf.Logistic(), lambda b, link: cp.logistic(-cp.multiply(2 * b - 1, link))),
        (cf.Hinge(), lambda b, link: cp.pos(1 - cp.multiply(2 * b - 1, link))),
        (cf.Poisson(), lambda b, link: cp.exp(link) - cp.multiply(b, link) - b),
    ],
    ids=["logistic", "hinge", "poisson"],
)
def test_losses_that_cannot_be_shifted(loss, rows, term, plain):
    A, b, prior = simulated()
    b, prior = (b > 0) * 1.0, prior / 9
    spec = cf.Spec(loss, term(center=prior), 8, standardize=True)
    twin = Twin(6, lambda x: cp.sum(rows(b, A @ x)) + 8 * plain(cp.multiply(A.std(axis=0), x - prior)))
    fit, path = cf.solve(spec, A, b), cf.path(spec, A, b, lams=[1e4, 8])
    assert twin.fault(fit.coef, fit.objective, fit.certificate.lower_bound) is None
    assert path.objectives[1] == pytest.approx(fit.objective) and path.nonzeros()[0] == (0 if term is cf.Norm1 else 6)
    assert ((fit.coef == prior) == (abs(fit.coef - prior) < 1e-9)).all()


def test_a_wide_hinge_holds_standardised_coefficients_exactly():
    A, b, prior = simulated(30, 400)
    x = cf.solve(cf.Spec(cf.Hinge(), cf.Norm1(center=-prior / 9), 3, standardize=True), A, b > 0).coef
    assert 0 < np.count_nonzero(x != -prior / 9) <= 30


def test_streamed_data():
    A, b, prior = simulated(300)
    lazy, spec = (da.from_array(A, (100, 6)), da.from_array(b, 100)), towards(cf.lasso(90, intercept=True), prior)
    right = cf.solve(spec, A, b).coef
    assert cf.solve(spec, *lazy).coef == pytest.approx(right) and (right[2:] == prior[2:]).all()
    assert cf.path(spec, *lazy, lams=[90, 9]).coefs[0] == pytest.approx(right)


def test_labels():
    A, b, _ = simulated(n=3)
    frame = pd.DataFrame(A, columns=["tv", "radio", "web"])

    def held(**options):
        return cf.solve(cf.Spec(cf.SumSquares(), cf.Norm1(**options), 1e6), frame, b).coef.tolist()

    assert held(center=pd.Series({"web": 3, "tv": 1})) == held(center={0: 1, "web": 3}) == [1, 0, 3]
    assert held(center=0.1) == [0.1] * 3 and held(on=["web", "tv"], center=[5, 6])[::2] == [6, 5]
    for options, message in [
        ({"center": {"raido": 1}}, "Did you mean 'radio'"),
        ({"center": [1, 2]}, "2 numbers for 3"),
        ({"center": {"tv": 1}, "on": "web"}, "`on` leaves out"),
        ({"center": np.inf}, "center must"),
        ({"center": [1, np.nan, 2]}, "NaN"),
    ]:
        with pytest.raises(cf.SpecError, match=message):
            held(**options)
    with pytest.raises(cf.SpecError, match="belong to penalties"):
        cf.Spec(cf.SumSquares(center=1))


def test_formulas_and_files():
    penalty = cf.Norm1(center={"tv": 1}) + cf.SumSquares(operator=cf.Difference(1, shape=(1, 2)), center=[1, 2])
    spec = cf.Spec(cf.SumSquares(), penalty, constraints=cf.AtMost(cf.Norm2(center=3), 1))
    assert str(spec).endswith("‖x − x₀‖₁ (x₀ = {tv: 1}) + ‖D(x − x₀)‖² (x₀ = [1, 2]) subject to ‖x − x₀‖₂ (x₀ = 3) ≤ 1")
    assert cf.Spec.from_dict(json.loads(json.dumps(spec.to_dict()))) == spec
    assert towards(cf.lasso(), 0).to_dict()["penalty"] == {"type": "Norm1"}


def test_verify_and_translate():
    A, b, prior = simulated()
    spec = towards(cf.lasso(30), prior)
    right = cf.solve(spec, A, b).coef
    assert cf.verify(spec, A, b, right) and cf.verify(spec, A, b, right.round(3), decimals=3)
    assert "no center" in str(cf.verify(spec, A, b, cf.solve(cf.lasso(30), A, b).coef).matches[0])
    assert cf.verify(spec, A, b, cf.solve(replace(spec, lam=60), A, b).coef).matches[0].lam == 60
    for library in "sklearn", "sgd", "statsmodels", "glmnet":
        with pytest.raises(cf.SpecError, match="cannot express"):
            cf.translate(spec, A, b, to=library)


def test_a_term_of_ones_own_cannot_redefine_the_centre():
    with pytest.raises(cf.SpecError, match="Rename"):

        class Pull(cf.Term):
            center: float


@pytest.mark.parametrize(
    ("extra", "solver"),
    [(cf.SumSquares(), "dynamic programming"), (cf.Norm1(), "banded interior point"), (None, "dynamic programming")],
)
def test_long_signals(extra, solver):
    rng = np.random.default_rng(0)
    b, prior = np.repeat(rng.normal(size=10), 500) + rng.normal(size=5000), np.sin(np.arange(5000) / 300)
    jumps = cf.Norm1(operator=cf.Difference(1), center=None if extra else prior)
    spec = cf.Spec(cf.SumSquares(), 9 * jumps + replace(extra, center=prior) if extra else jumps)
    fit = cf.solve(spec, None, b)
    assert fit.solver == solver
    assert fit.objective == pytest.approx(cf.build(spec, None, b).solve(solver="CLARABEL"), rel=1e-7)


@pytest.mark.parametrize("index", [[1, 2, 0], [7, 8, 9], pd.date_range("2020-01-01", periods=3)], ids=str)
def test_a_signals_labelled_values_follow_its_index(index):
    b, prior = pd.Series([10.0, 20, 30], index), pd.Series([11.0, 21, 31], index)[::-1]
    for spec in cf.Spec(cf.SumSquares(), cf.Norm1(center=prior), 100), cf.l2_regression(constraints=cf.Bounds(prior)):
        assert cf.solve(spec, None, b).coef.tolist() == cf.solve_many(spec, None, b).coefs[0].tolist() == [11, 21, 31]


@pytest.mark.parametrize("loss", [cf.SumSquares(), cf.Logistic(), cf.Poisson()], ids=repr)
def test_a_centre_on_a_dask_array_with_an_offset(loss):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(100, 2)), 1.0 * (rng.random(100) < 0.4)
    spec = cf.Spec(loss, cf.Norm1(center=0.1), intercept=True)
    fit = cf.solve(spec, da.from_array(A + np.array([0, 1e6]), (64, 2)), b)
    assert fit.objective == pytest.approx(cf.build(spec, A, b).solve(solver="CLARABEL"), rel=1e-6)
