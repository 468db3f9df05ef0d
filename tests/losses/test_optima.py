"""Logistic, hinge and Poisson fits against statsmodels, scikit-learn and plain cvxpy. All data is simulated."""

from unittest.mock import patch

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from dask.callbacks import Callback
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import convexfit as cf
from convexfit.data import streamed
from convexfit.solvers.proximal_newton import SampledNewton, SupportNewton
from tests import kinds
from tests.back_ends import BACK_ENDS
from tests.kinds.losses import PLAIN_LOSSES, targets
from tests.samples import scattered
from tests.twins import Twin

SMOOTH = {"Logistic": sm.families.Binomial(), "Poisson": sm.families.Poisson()}
LOSSES = [*SMOOTH, "Hinge"]


def sample(loss, m=80, n=4, seed=0):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, n))
    return A, targets(rng, loss, 0.3 + A[:, :3] @ [0.8, -0.5, 0.3])


def spec_of(loss, *arguments, **options):
    return cf.Spec(getattr(cf, loss)(), *arguments, intercept=True, **options)


def point(fit):
    return np.append(fit.coef, fit.intercept)


def glm(loss, A, b, w=None):
    design = np.column_stack([A, np.ones(len(b))])
    return sm.GLM(np.maximum(b, 0), design, SMOOTH[loss], var_weights=w).fit(tol=1e-13)


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize("solver", ["auto", *BACK_ENDS])
def test_weighted_fits_match_statsmodels(loss, solver):
    (A, b), w = sample(loss), np.arange(80) % 4 * 0.7
    fit, right = cf.solve(spec_of(loss), A, b, weights=w, solver=solver), glm(loss, A[w > 0], b[w > 0], w[w > 0])
    assert point(fit) == pytest.approx(right.params, rel=1e-9)
    assert fit.objective == pytest.approx(right.deviance / 2, rel=1e-12)
    assert fit.residuals[w > 0] == pytest.approx(right.resid_response, abs=1e-9)
    assert fit.multipliers.loss == pytest.approx(w * fit.residuals, abs=1e-8)
    assert fit.solver == solver or solver == "auto"


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize("form", ["array", "sparse", "dask", "mapped"])
@pytest.mark.parametrize("has_rare_level", [False, True])
def test_tall_fits_match_statsmodels(loss, form, has_rare_level, tmp_path, monkeypatch):
    A, b = sample(loss, 12_000)
    if has_rare_level:  # which a sample of the rows misses
        A[:, 3], b[1:3] = np.isin(np.arange(12_000), [1, 2]), [1, b.min()]
    monkeypatch.setattr(streamed, "MAPPED_BLOCK", 20_000)
    np.save(tmp_path / "A.npy", A)
    forms = {"sparse": sp.csr_array(A), "dask": da.from_array(A, 5000), "mapped": np.load(tmp_path / "A.npy", "r")}
    fit, right = cf.solve(spec_of(loss), forms.get(form, A), b), glm(loss, A, b)
    assert point(fit) == pytest.approx(right.params, abs=1e-7)
    assert np.asarray(fit.residuals) == pytest.approx(right.resid_response, abs=1e-5)
    assert (fit.solver == "subsampled Newton") != has_rare_level


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("m", "n", "penalty", "constraints"),
    [
        (12_000, 4, 300 * cf.Norm1(), ()),
        (12_000, 4, None, [cf.SumTo(1), cf.Bounds(lower=0)]),
        (30, 300, cf.Norm1() + cf.SumSquares(), ()),
        (30, 300, cf.Norm1(), cf.Bounds(lower=0)),
        (30, 300, cf.SumSquares(weights=np.arange(1, 301)), ()),
    ],
)
def test_the_fast_methods_are_leaves(loss, m, n, penalty, constraints, monkeypatch):
    A, b = sample(loss, m, n)
    fit = cf.solve(spec := spec_of(loss, penalty, constraints=constraints), A, b)
    assert fit.solver != "proximal Newton"
    for each in SampledNewton, SupportNewton:
        monkeypatch.setattr(each, "supports", lambda self, problem: False)
    plain = cf.solve(spec, A, b, solver="CLARABEL" if loss == "Hinge" else "auto")
    assert fit.objective == pytest.approx(plain.objective, rel=1e-9)
    if loss != "Hinge":
        assert point(fit) == pytest.approx(point(plain), abs=1e-7) and ((fit.coef == 0) == (plain.coef == 0)).all()


@pytest.mark.parametrize("penalty", [cf.SumSquares(), cf.Norm1() + cf.SumSquares()], ids=repr)
def test_tall_data_with_every_level_of_a_category(penalty):
    A, b = sample("Logistic", 12_000)
    A = np.column_stack([A[:, 1:], A[:, 0] > 1, A[:, 0] <= 1])
    fit, plain = (cf.solve(spec_of("Logistic", penalty), A, b, solver=each) for each in ("auto", "CLARABEL"))
    assert fit.solver == "subsampled Newton" and point(fit) == pytest.approx(point(plain), abs=1e-7)


def test_dependent_columns_are_reported_and_share_their_coefficient():
    A, b = sample("Poisson")
    fit = cf.solve(spec_of("Poisson"), A[:, [0, 0, 1]], b)
    assert fit.rank == 3 and 2 * fit.coef[:2] == pytest.approx([glm("Poisson", A[:, :2], b).params[0]] * 2)


@pytest.mark.parametrize("shape", [(80, 4), (25, 90)])
def test_ridges_match_scikit_learn(shape):
    A, b = sample("Logistic", *shape)
    peers = {
        "Logistic": LogisticRegression(C=2, solver="newton-cholesky", tol=1e-12),
        "Hinge": SVC(C=2, kernel="linear", tol=1e-10),
    }
    for loss, peer in peers.items():
        fit = cf.solve(spec_of(loss, cf.SumSquares(), 0.25), A, b)
        assert fit.coef == pytest.approx(peer.fit(A, b).coef_[0], abs=1e-8 if loss == "Logistic" else 1e-4)


@pytest.mark.parametrize("loss", LOSSES)
def test_scattered_and_streamed_data_give_the_same_fit(loss):
    A, score = scattered(2500, 2500, 25_000)
    b = targets(np.random.default_rng(0), loss, score / score.std())
    fit, w = cf.solve(spec_of(loss, cf.SumSquares(), 5), A, b), np.ones(2500)
    twin = Twin(2501, lambda z: PLAIN_LOSSES[loss](A @ z[:-1] + z[-1], b, w) + 5 * cp.sum_squares(z[:-1]))
    assert fit.objective == pytest.approx(twin.measure(point(fit))[0], rel=1e-12)
    assert 10 * fit.coef == pytest.approx(fit.multipliers.loss @ A, abs=1e-3)

    (A, b), spec = sample(loss, 3000), spec_of(loss, cf.Norm1(), 20)
    assert cf.solve(spec, da.from_array(A, 1000), b).objective == pytest.approx(
        cf.solve(spec, A, b).objective, rel=1e-9
    )


def large(loss, is_sparse):
    rng = np.random.default_rng(0)
    A = scattered(2500, 2500, 25_000)[0] if is_sparse else rng.normal(size=(900, 500)) + rng.normal(size=(900, 1))
    score = A @ rng.normal(size=A.shape[1])
    return (
        A,
        targets(rng, loss, score / score.std()) * (100 if loss == "Poisson" else 1),
        rng.exponential(size=len(score)),
    )


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("l1", "lower"), [(0, -np.inf), (0.2, -np.inf), (0.2, 0)])
def test_truncated_newton_meets_the_kkt_conditions(loss, is_sparse, l1, lower):
    A, b, w = large(loss, is_sparse)
    lam = (1 if loss == "Logistic" else 300) * (1 if is_sparse else 20)  # a weak ridge on dense data is factorised
    spec = spec_of(loss, cf.SumSquares() + l1 * cf.Norm1(), lam, [cf.Bounds(lower)] if lower == 0 else [])
    with patch.object(SupportNewton, "supports", return_value=False):
        fit = cf.solve(spec, A, b, weights=w)
    slopes = w * (np.maximum(b, 0) - SMOOTH[loss].fitted(A @ fit.coef + fit.intercept))
    pull = slopes @ A / lam
    hands_over = loss == "Poisson" and l1 and lower < 0 and not is_sparse  # having run out of iterations
    assert fit.solver == "Newton-CG" or (hands_over and "Newton-CG" in fit.steps)
    assert abs(slopes.sum()) < 1e-7 * abs(slopes).sum()
    assert fit.coef == pytest.approx(np.maximum(np.sign(pull) * np.maximum(abs(pull) - l1, 0) / 2, lower), abs=1e-6)


@pytest.mark.parametrize("loss", SMOOTH)
def test_a_hessian_that_is_kept_for_several_steps_costs_no_digits(loss):
    A, b = sample(loss, 2500, 70)
    fit = cf.solve(spec_of(loss), A, b)
    assert fit.solver == "active-set Newton" and point(fit) == pytest.approx(glm(loss, A, b).params, abs=1e-12)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_truncated_newton_hides_no_separation_by_a_column_without_a_penalty(is_sparse):
    A, b, _ = large("Logistic", is_sparse)
    rare = ((b > 0) & (np.arange(len(b)) < 20))[:, None].astype(float)
    with pytest.raises(cf.NoOptimumError):
        spec = spec_of("Logistic", cf.SumSquares(on=range(A.shape[1])), 1)
        cf.solve(spec, sp.hstack([A, rare], format="csr") if is_sparse else np.hstack([A, rare]), b)


@pytest.mark.parametrize("loss", LOSSES)
def test_build_and_standardize(loss):
    A, b = sample(loss)
    spec, units = cf.Spec(3 * getattr(cf, loss)(), cf.Norm1(), 9, intercept=True, standardize=True), [1, 30, 0.1, 2]
    fit, plain = cf.solve(spec, A * units, b), cf.solve(spec_of(loss, cf.Norm1(), 3), A / A.std(axis=0), b)
    assert fit.objective == pytest.approx(3 * plain.objective, rel=1e-9)
    assert fit.objective == pytest.approx(cf.build(spec, A * units, b).solve(solver="CLARABEL"), rel=1e-6)
    assert cf.Spec.from_dict(spec.to_dict()) == spec


@settings(max_examples=25)
@given(st.sampled_from(list(SMOOTH)), st.integers(0, 99), st.integers(-60, 60), st.sampled_from([0, 1e3, 1e9]))
def test_units_and_offsets_change_nothing(loss, seed, power, offset):
    A, b = sample(loss, seed=seed)
    A, unit = (A + offset) - offset, 2.0**power
    plain, count_unit = cf.solve(spec_of(loss), A, b), unit if loss == "Poisson" else 1.0
    fit = cf.solve(spec_of(loss), (A + offset) * unit, b * count_unit, weights=np.full(80, 1 / unit))
    assert fit.coef * unit == pytest.approx(plain.coef, abs=1e-8)
    assert fit.objective * unit / count_unit == pytest.approx(plain.objective, rel=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("shape", "penalty", "constraints"),
    [
        ((40, 200), cf.Norm1(), ()),
        ((40, 200), cf.Norm1(weights={0: 0}), cf.Bounds(lower=0, on=[1, 2, 3])),
        ((1500, 6), cf.Norm1() + cf.SumSquares(), ()),
        ((60, 4), cf.GroupNorm([[0, 1], [2, 3]]), ()),
    ],
)
def test_a_default_path_starts_at_lam_max(loss, shape, penalty, constraints):
    A, b = sample(loss, *shape)
    found = cf.path(spec_of(loss, penalty, constraints=constraints), A, b)
    assert found.penalties[0] == 0 < cf.path(found.spec, A, b, lams=0.99 * found.lams[0]).penalties[0]
    for i in 0, 20, -1:
        alone = cf.solve(spec_of(loss, penalty, found.lams[i], constraints), A, b, solver="CLARABEL")
        assert found.objectives[i] == pytest.approx(alone.objective, rel=1e-8)
        assert loss == "Hinge" or found.coefs[i] == pytest.approx(alone.coef, abs=1e-7)


def test_a_long_chain_of_warm_starts_beside_a_bound():
    """A multiplier that should be 0 once shrank with each of them, until it underflowed."""
    trial = kinds.trial("classes_or_counts", 5641)
    found = cf.path(trial.spec, trial.A, trial.b, weights=trial.weights)
    assert found.objectives[-1] == pytest.approx(found.fit(found.lams[-1]).objective, rel=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
def test_many_fits_are_each_the_single_fit(loss):
    A, b = sample(loss, 260)
    spec, windows = spec_of(loss, cf.Norm1(), 0.5), [slice(i, i + 30 + i % 3) for i in range(220)]
    fits = cf.solve_many(spec, A, b, rows=windows)
    alone = [cf.solve(spec, A[each], b[each]).objective for each in windows[::20]]
    assert fits.objectives[::20] == pytest.approx(alone, rel=1e-8)


@pytest.mark.parametrize("loss", SMOOTH)
def test_a_centre_on_streamed_rows_takes_few_passes(loss):
    (A, b), passes = sample(loss), []
    spec = cf.Spec(getattr(cf, loss)(), cf.Norm1(center=0.2), 5, intercept=True)
    with Callback(start=passes.append):
        fit = cf.solve(spec, da.from_array(A, (30, 4)), b)
    assert fit.objective == pytest.approx(cf.build(spec, A, b).solve(solver="CLARABEL"))
    assert len(passes) < 100


def test_a_newton_step_that_underflows_is_not_blamed_on_the_data():
    rng = np.random.default_rng(0)
    A, w = rng.normal(size=(12_000, 2)), np.ones(12_000)
    b, A, w[0] = A[:, 0] + rng.logistic(size=12_000) > 0, A + 50, 1e8
    fit = cf.solve(cf.Spec(cf.Logistic(), cf.Norm1(), 30), A, b, weights=w)
    slopes = (w * (b - 1 / (1 + np.exp(-A @ fit.coef)))) @ A
    assert slopes == pytest.approx(30 * np.sign(fit.coef), rel=1e-3)
