"""A fit with no optimum is refused with a proof, and one whose optimum only just exists is found."""

import pickle
from dataclasses import replace

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit, kl_div

import convexfit as cf
from convexfit.certify.certificate import Candidate, Dual
from convexfit.certify.optimality import certify
from convexfit.certify.recession import falling_rows
from convexfit.data.batch import Batch
from convexfit.data.inputs import prepare
from convexfit.regression import Regression
from convexfit.regressions import Regressions
from tests.kinds.losses import against_decimals, targets

LOGISTIC, POISSON = (cf.Spec(loss, intercept=True) for loss in (cf.Logistic(), cf.Poisson()))
T = np.array([-3.0, -2, -1, 1, 2, 4])
SIGNS = np.sign(T)


def rare(loss, m=60):
    """Three rows are rare, and all of the first class or with a count of 0."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=m), "rare": np.arange(m) < 3})
    b = targets(rng, type(loss).__name__, frame["dose"].to_numpy())
    b[:3] = b.min()
    return frame, b


@pytest.mark.parametrize("spec", [LOGISTIC, POISSON], ids=["logistic", "poisson"])
@pytest.mark.parametrize("solver", ["auto", "SCS"])
def test_a_rare_category_is_named(spec, solver):
    with pytest.raises(cf.NoOptimumError, match=r"(?=.*'rare')(?=.*3 of the 60 rows).*Add a penalty") as caught:
        cf.solve(spec, *rare(spec.loss), solver=solver)
    assert pickle.loads(pickle.dumps(caught.value)).columns == ("rare",) and isinstance(caught.value, cf.SolveError)


@pytest.mark.parametrize("spec", [LOGISTIC, POISSON], ids=["logistic", "poisson"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, lambda A: da.from_array(A, 5000)])
@pytest.mark.parametrize("far", [0, 200])
def test_a_rare_baseline_in_tall_data(spec, form, far):
    """Far out, its rows' slopes are 1e-87 before the category has any coefficient."""
    frame, b = rare(spec.loss, 12_000)
    with pytest.raises(cf.NoOptimumError) as caught:
        cf.solve(spec, form(np.column_stack([frame["dose"] - far * frame["rare"], ~frame["rare"]])), b)
    assert caught.value.columns == ("x1",)


def test_wide_data_is_separated():
    with pytest.raises(cf.NoOptimumError, match="20 of the 20 rows"):
        cf.solve(LOGISTIC, np.random.default_rng(0).normal(size=(20, 4000)), np.arange(20) % 2)


def test_counts_that_are_all_zero():
    with pytest.raises(cf.NoOptimumError, match="all counts are 0"):
        cf.solve(replace(POISSON, penalty=cf.Norm1()), T, 0 * T)


@pytest.mark.parametrize(
    ("changes", "has_optimum"),
    [
        ({"penalty": cf.Norm1(on="dose")}, False),
        ({"penalty": cf.Norm1(on="rare"), "lam": 1e-9}, True),
        ({"penalty": cf.SumSquares(), "lam": 0}, False),
        ({"penalty": cf.Norm1(operator=cf.Difference(1))}, True),
        ({"constraints": cf.Bounds(upper=5)}, False),
        ({"constraints": cf.Bounds(lower=-5)}, True),
        ({"constraints": cf.Linear([[1, 1]], upper=0)}, False),
        ({"constraints": cf.SumTo(0)}, True),
        ({"constraints": cf.AtMost(cf.Norm1(), 50)}, True),
        ({"constraints": lambda x: x[0] ** 2 <= 1}, False),
    ],
)
def test_penalties_and_constraints_count_where_they_reach(changes, has_optimum):
    spec = replace(LOGISTIC, **changes)
    if has_optimum:
        assert cf.solve(spec, *rare(spec.loss)).certificate.verdict == "optimal"
    else:
        with pytest.raises(cf.NoOptimumError):
            cf.solve(spec, *rare(spec.loss))


def test_a_conflict_comes_first_and_a_path_raises_too():
    with pytest.raises(cf.InfeasibleError):
        cf.solve(
            replace(LOGISTIC, constraints=[cf.Bounds(lower=1, on=0), cf.Bounds(upper=0, on=0)]), *rare(LOGISTIC.loss)
        )
    for lams in None, [3, 1]:
        with pytest.raises(cf.NoOptimumError):
            cf.path(replace(LOGISTIC, penalty=cf.Norm1(on="dose")), *rare(LOGISTIC.loss), lams=lams)


@pytest.mark.parametrize("limit", [2, 30, 100, 1e4])
def test_a_bound_is_reached(limit):
    assert cf.solve(replace(LOGISTIC, constraints=cf.Bounds(upper=limit)), T, SIGNS).coef[0] == limit
    for spec in LOGISTIC, POISSON:
        assert cf.solve(replace(spec, constraints=cf.Bounds(lower=-limit)), *rare(spec.loss)).coef[1] == -limit


@pytest.mark.parametrize("lam", [1e-3, 1e-12, 1e-30])
def test_a_tiny_ridge_has_an_optimum(lam):
    fit = cf.solve(replace(LOGISTIC, penalty=cf.SumSquares(), lam=lam), T, SIGNS)
    assert against_decimals("Logistic", T[:, None], SIGNS, lam)(fit) is None


def judged(spec, A, b, point, slopes):
    problem = Regression(spec, prepare(A, b)).statement
    return certify(problem, Candidate(np.asarray(point, float), Dual(lambda block, residual: slopes)), 1e-8)


@pytest.mark.parametrize("size", [20, 50, 1000])
def test_the_checker_passes_no_point_far_along_a_ray(size):
    A, b = np.array([[1.0, 0], [1, 0], [0, 1]]), np.array([1.0, -1, 1])
    for last in 0, expit(-size):
        assert not judged(cf.Spec(cf.Logistic()), A, b, [0, size], np.array([0.5, -0.5, last])).is_optimal
        assert not judged(cf.Spec(cf.Poisson()), A, [1, 1, 0], [0, -size], np.array([0, 0, -last])).is_optimal


def test_the_checker_accepts_only_true_directions():
    def rows(direction, t=T, **changes):
        return falling_rows(Regression(replace(LOGISTIC, **changes), prepare(t, SIGNS)).statement, np.array(direction))

    assert (rows([1.0, 0]), rows([1.0, 1]), rows([1, 1 + 1e-12]), rows([-1.0, 0]), rows([0.0, 0])) == (6, 5, 0, 0, 0)
    assert rows([1.0, 0], np.array([-3, -2, 1e-80, 1, 2, 4])) == rows([np.nan, 0]) == 0
    assert rows([1.0, 0], penalty=cf.SumSquares(), lam=1e-300) == rows([1.0, 0], constraints=cf.Bounds(upper=1e9)) == 0
    assert rows([1.0, 0], constraints=cf.Bounds(lower=3)) == 6


def test_one_huge_count_buys_no_slack():
    """Its row is all zeros, so that it adds a constant of 3e13."""
    A, b = np.append(np.ones(40), 0)[:, None], np.append(np.resize([1.0, 3], 40), 1e12)
    slopes, spec = b - np.append(np.full(40, 2), 1), cf.Spec(cf.Poisson())
    assert judged(spec, A, b, [np.log(2)], slopes).is_optimal
    assert not judged(spec, A, b, [np.log(2.05)], slopes).is_optimal


@pytest.mark.parametrize("loss", [cf.Logistic(), cf.Poisson()], ids=repr)
def test_each_fit_of_a_batch_is_judged_on_its_own_rows(loss):
    rng, spec = np.random.default_rng(0), cf.Spec(loss, intercept=True)
    A = rng.normal(size=(3, 50, 2))
    b = np.array([targets(rng, type(loss).__name__, each[:, 0]) for each in A])
    b[0] *= 1e9 if isinstance(loss, cf.Poisson) else 1
    fits = [cf.solve(spec, *each) for each in zip(A, b, strict=True)]
    points, slopes = (
        np.array([[*each.coef, each.intercept] for each in fits]),
        np.array([each.multipliers.loss for each in fits]),
    )
    points[2] += 0.01
    batch = Regressions.stacked(Regression(spec, prepare(A[0], b[0])), Batch(A, b), np.ones(3))
    evidence = certify(batch.statement, Candidate(points, Dual(lambda block, residual: slopes)), 1e-8)
    eta = A[2] @ points[2, :2] + points[2, 2]
    reached = (np.logaddexp(0, -b[2] * eta) if loss.takes_labels else kl_div(b[2], np.exp(eta))).sum()
    assert evidence.is_optimal.tolist() == [True, True, False]
    assert evidence.gap[2] == pytest.approx(reached - fits[2].objective, rel=1e-9)


def test_a_direction_on_a_curved_constraints_surface_is_no_answer():
    A, b = np.array([[2, 0]] * 3 + [[1, 0]] * 2 + [[1, 1]]), [6, 50, 0, 0, 0, 3]
    spec = cf.Spec(cf.Poisson(), constraints=lambda x: [cp.norm2(x[1:]) <= x[0]], intercept=True)
    with pytest.raises(cf.SolveError, match="grow without limit"):
        cf.solve(spec, A, b)
