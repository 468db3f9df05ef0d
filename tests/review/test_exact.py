"""Optima in fractions, against brute force in rational arithmetic and against plain cvxpy."""

from decimal import Decimal
from fractions import Fraction as F

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from flint import fmpq, fmpq_mat
from hypothesis import given, settings
from hypothesis import strategies as st

import convexfit as cf
from convexfit.certify.rational import Piece, Piecewise, proved_optimum
from convexfit.review.rational import solving
from tests import exact as brute
from tests.own_terms import Insensitive
from tests.samples import TINY, noisy

LOSSES = cf.SumSquares(), cf.Norm1(), cf.NormInf(), cf.Huber(1), cf.Quantile(0.25), cf.Hinge(), cf.SumSquares() / 6
LIMITED = cf.Within(cf.Norm1(), 30), cf.Within(cf.NormInf(), 4.5)
PENALTIES = (
    None,
    cf.Norm1(),
    cf.SumSquares(center=[1, 0, -1]),
    cf.NormInf(weights=[1, 2, 0]),
    cf.Norm1(operator=cf.Difference(1)) + 0.5 * cf.Huber(0.5, on=[0, 2]),
)
CONSTRAINTS = (
    (),
    cf.Bounds(0),
    [cf.Bounds(-1, 1), cf.SumTo(1)],
    cf.AtMost(cf.Norm1(), 0.5),
    cf.AtMost(cf.Norm2(on=[1]), 0),
    cf.Linear([1, -1, 0], lower=0),
    lambda x: [cp.abs(x[0]) + x[1] <= 0.5, x[2] == x[1]],
)


def tied(seed):
    """A spec on small whole numbers, which often tie."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(2, 9)
    loss, penalty, constraints = (each[rng.integers(len(each))] for each in (LOSSES + LIMITED, PENALTIES, CONSTRAINTS))
    A, b = rng.integers(-2, 3, (rows, 3)), rng.integers(-2, 3, rows)
    penalty = penalty or (cf.Norm1() if loss in LIMITED else None)
    spec = cf.Spec(loss, penalty, rng.choice([0.5, 1, 2]), constraints, intercept=bool(rng.integers(2)))
    return spec, A, np.resize([1, -1], rows) if loss.takes_labels else b, rng.choice([0.5, 1], rows)


def width_of_optimal_set(built, value):
    """How far the coefficients can move in a random direction at next to no cost."""
    point = cp.hstack([built.var_dict[name] for name in ("coef", "intercept") if name in built.var_dict])
    direction, ends = np.random.default_rng(0).normal(size=point.size), []
    for sign in 1, -1:
        objective = built.objective.expr + 1e-5 * (sign * direction @ point + cp.sum_squares(point) / 100)
        cp.Problem(cp.Minimize(objective), built.constraints).solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12)
        ends.append(point.value)
    return np.linalg.norm(ends[0] - ends[1])


@pytest.mark.parametrize("seed", range(120))
def test_every_kind_of_spec_agrees_with_cvxpy(seed):
    spec, A, b, weights = tied(seed)
    found, built = cf.exact(spec, A, b, weights=weights), cf.build(spec, A, b, weights=weights)
    value = built.solve(solver="CLARABEL")
    assert float(found.objective) == pytest.approx(value, abs=1e-6)
    assert found.unique == (width_of_optimal_set(built, value) < 0.01)
    assert cf.verify(spec, A, b, found.coef, intercept=found.intercept, weights=weights, tol=1e-12)


@settings(max_examples=60)
@given(st.sampled_from(brute.MODELS), st.integers(0, 10**6))
def test_the_objective_is_that_of_brute_force(model, seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(1, 6), rng.integers(1, 4)
    A, b = rng.integers(-9, 10, (rows, columns)) / 4, rng.integers(-9, 10, rows) / 8
    found = cf.exact(brute.spec_of(model, 0.75), A, b)
    assert found.objective == brute.optimum(model, 0.75, A, b)[0] == brute.objective(model, 0.75, A, b, found.coef)


@pytest.mark.parametrize("seed", range(40))
def test_no_float_solution_is_needed(seed, monkeypatch):
    spec, A, b, weights = tied(seed)
    guided = cf.exact(spec, A, b, weights=weights)
    monkeypatch.setattr(solving, "_float_optimum", lambda problem: np.full(problem.p, 7.0))
    blind = cf.exact(spec, A, b, weights=weights)
    assert (blind.objective, blind.unique) == (guided.objective, guided.unique)


def test_the_reference_ridge():
    found = cf.exact(cf.ridge(0.1), *TINY)
    assert (found.coef, found.objective, found.unique) == ((F(8210, 3661), F(5360, 3661)), F(17720, 3661), True)
    assert "8210/3661" in str(found)
    assert r"\dfrac{8210}{3661}" in found._repr_latex_()
    assert not hasattr(found, "_repr_html_")  # which a notebook would prefer


def test_a_tie_that_floats_cannot_see():
    spec, ones = cf.l1_regression(), np.ones(2)
    assert cf.exact(spec, ones, [1, 2], weights=[1, 1 + 1e-15]).coef == (2,)
    assert cf.exact(spec, ones, [1, 2], weights=[1 + 1e-15, 1]).coef == (1,)
    assert cf.exact(cf.lasso(2 - 1e-15), [1], [1]).coef == (F(1, 10**15 * 2) * round((2 - (2 - 1e-15)) * 1e15),)


@pytest.mark.parametrize(
    "b, mean",
    [
        ([0.1, 0.2], F(3, 20)),
        (np.array([0.1, 0.2], np.float32), F(3, 20)),
        (pd.Series([F(1, 3), F(1, 7)]), F(5, 21)),
        ([Decimal("0.1"), 1], F(11, 20)),
        ([2**60 + 1, 0], F(2**60 + 1, 2)),
    ],
)
def test_numbers_mean_what_was_typed(b, mean):
    assert cf.exact(cf.l2_regression(), [1, 1], b).coef == (mean,)


def test_factors_that_were_worked_out_in_floats():
    lam, ratio = F(1), F(7, 10)  # (1 − x)² + λ (ratio |x| + (1 − ratio) x²)
    assert cf.exact(cf.elastic_net(1, 0.7), [1], [1]).coef == ((1 - lam * ratio / 2) / (1 + lam * (1 - ratio)),)


def test_standardised_ridge_needs_only_variances():
    A, b = noisy(8, 2)
    spec, A = cf.ridge(3, intercept=True, standardize=True), A.round(1)
    found, fit = cf.exact(spec, sp.csr_array(A), b), cf.solve(spec, A, b)
    assert [*map(float, found.coef), float(found.intercept)] == pytest.approx([*fit.coef, fit.intercept], rel=1e-12)


def test_basis_pursuit_and_a_signal():
    assert cf.exact(cf.basis_pursuit(), [[1, 3]], [1]).coef == (0, F(1, 3))
    steps = cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1)), 1)
    assert cf.exact(steps, None, [0, 0, 0, 5]).coef == (F(1, 6), F(1, 6), F(1, 6), F(9, 2))


@pytest.mark.parametrize(
    "spec, message",
    [
        (cf.Spec(cf.Norm2()), "Norm2"),
        (cf.Spec(cf.Poisson()), "Poisson"),
        (cf.Spec(Insensitive(1)), "Insensitive"),
        (cf.lasso(1, standardize=True), "square root"),
        (cf.l2_regression(constraints=cf.AtMost(cf.SumSquares(), 1)), "a limit on SumSquares"),
        (cf.l2_regression(constraints=lambda x: [cp.norm(x) <= 1]), "not linear"),
        (cf.tikhonov(1, cf.Difference(1, grid=[100, 100.1])), "grid"),
    ],
)
def test_what_is_no_linear_or_quadratic_program_is_refused(spec, message):
    with pytest.raises(cf.SpecError, match=message):
        cf.exact(spec, *TINY)


def test_limits():
    with pytest.raises(cf.SpecError, match="at most 150 coefficients; got 151"):
        cf.exact(cf.ridge(1), *noisy(5, 151))
    with pytest.raises(cf.SpecError, match="at most 100,000 entries"):
        cf.exact(cf.ridge(1), *noisy(50_001, 2))
    with pytest.raises(cf.SpecError, match="helper variables"):
        cf.exact(cf.Spec(cf.Within(cf.Norm1(), 1e4), cf.Norm1()), *noisy(200, 2))
    with pytest.raises(cf.SpecError, match="in memory"):
        cf.exact(cf.ridge(1), da.ones((5, 2)), np.ones(5))


def test_constraints_that_conflict_exactly_or_in_floats():
    with pytest.raises(cf.InfeasibleError):
        cf.exact(cf.l2_regression(constraints=[cf.Bounds(1), cf.SumTo(1)]), *TINY)
    with pytest.raises(cf.SolveError, match="no point meets them exactly"):
        cf.exact(cf.l2_regression(constraints=[cf.Bounds(upper=0.33333333333333), cf.SumTo(1)]), np.eye(3), [1, 1, 1])


def test_long_fractions_and_odd_names_are_shown_safely():
    A, b = noisy(200, 140)
    found = cf.exact(cf.ridge(1), pd.DataFrame(A).add_prefix(r"$\input{x}_<b>"), b)
    assert found.coef[0].denominator > 10**4300  # more than Python will print
    assert "a fraction of" in str(found)
    latex = found._repr_latex_()
    assert latex.count("$") == 4 and "<" not in latex and r"\input" not in latex


def test_the_checker_takes_nothing_but_the_kkt_conditions():
    kink = Piece(fmpq(-1), fmpq(1))
    median = Piecewise(fmpq_mat(3, 1, [1, 1, 1]), [fmpq(-1), fmpq(-2), fmpq(-9)], [kink] * 3)

    def proved(z, y):
        return proved_optimum(median, [fmpq(z)], list(map(fmpq, y)))

    assert proved(2, [1, 0, -1]) == 8
    assert [proved(3, [1, 0, -1]), proved(2, [1, 1, -1]), proved(1, [2, -1, -1])] == [None] * 3


@pytest.mark.parametrize(
    ("limit", "wanted"),
    [
        (lambda x: [cp.sum(x) / 3 <= 1], 3),
        (lambda x: [x - 0.1 <= 0.2], F(3, 10)),
        (lambda x: [x <= 0.12345678901234566], F("0.12345678901234566")),
        (cf.Bounds(upper=F(-2, 7)), F(-2, 7)),
        (cf.SumTo(F(1, 3)), F(1, 3)),
        (cf.SumTo(1234567.8901234567), F("1234567.8901234567")),
    ],
)
def test_a_limit_is_the_number_that_was_meant(limit, wanted):
    assert cf.exact(cf.l2_regression(constraints=[limit]), [[1]], [9]).coef == (wanted,)


def test_a_fraction_in_a_spec_stays_one():
    assert cf.exact(cf.ridge(F(1, 3)), [[1]], [1]).coef == (F(3, 4),)
    assert not cf.exact(cf.quantile_regression(F(1, 3)), [[1]] * 3, [1, 2, 3]).unique


def test_a_number_that_cvxpy_has_blurred_is_refused():
    with pytest.raises(cf.SpecError, match="Write it as Linear"):
        cf.exact(cf.l2_regression(constraints=lambda x: [x + 100 <= 100.1]), [[1]], [9])
