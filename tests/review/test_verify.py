"""Verdicts on other people's answers."""

from fractions import Fraction

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import convexfit as cf
from convexfit.review.specs import judging, optimal_set
from tests.catalogue import case
from tests.samples import TINY, TINY_RIDGE, noisy


class HalfInsensitive(cf.Term):
    def expression(self, v, w):
        return w @ cp.pos(cp.abs(v) - 0.5)


SPECS = {
    "l1": cf.l1_regression(intercept=True),
    "l2": cf.l2_regression(),
    "linf": cf.linf_regression(),
    "ridge": cf.ridge(3, intercept=True, standardize=True),
    "lasso": cf.lasso(30),
    "huber": cf.Spec(cf.Huber(1), cf.Norm1() + cf.SumSquares(), intercept=True),
    "quantile": cf.quantile_regression(0.8),
    "groups": cf.Spec(cf.Norm2(), cf.GroupNorm([[0, 1], [2, 3, 4]])),
    "smooth": cf.tikhonov(5, cf.Difference(1)),
    "simplex": cf.l2_regression(constraints=[cf.Bounds(0), cf.SumTo(1)]),
    "budget": cf.l1_regression(constraints=cf.AtMost(cf.Norm1(), 1)),
    "function": cf.l2_regression(constraints=lambda x: [cp.norm(x) <= 1, x[0] >= x[1]]),
    "custom": cf.Spec(HalfInsensitive()),
}


@pytest.mark.parametrize("name", SPECS)
def test_plain_cvxpy_is_right_and_half_of_its_answer_is_not(name):
    spec, (A, b) = SPECS[name], noisy()
    built = cf.build(spec, A, b)
    built.solve(solver="CLARABEL")
    coef, intercept = built.var_dict["coef"].value, built.var_dict["intercept"].value if spec.intercept else 0
    right = cf.verify(spec, A, b, coef, intercept=intercept, tol=1e-6)
    assert right.verdict == "optimal"
    assert right.objective == pytest.approx(built.value, rel=1e-6)
    assert cf.verify(spec, A, b, coef.round(2), intercept=np.round(intercept, 2), decimals=2)
    wrong = cf.verify(spec, A, b, coef / 2, intercept=intercept)
    assert wrong.verdict == ("infeasible" if name == "simplex" else "suboptimal")
    assert not wrong.matches


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(["l1", "l2", "linf", "quantile"]), st.integers(0, 999), st.integers(-8, 8), st.integers(-8, 8))
def test_units_change_no_verdict(name, seed, of_A, of_b):
    spec, (A, b) = SPECS[name], noisy(seed=seed)
    fit, units = cf.solve(spec, A, b), 10.0 ** (of_A * np.array([1, 0, -1, 1, 1]))
    for factor, verdict in (1, "optimal"), (1.02, "suboptimal"):
        coef, intercept = factor * fit.coef * 10.0**of_b / units, fit.intercept * 10.0**of_b
        assert cf.verify(spec, A * units, b * 10.0**of_b, coef, intercept=intercept, explain=False).verdict == verdict


def test_the_gap_agrees_with_exact_arithmetic():
    def objective(u, v):
        return (4 - u) ** 2 + (5 - 2 * u - v) ** 2 + (7 - u - 3 * v) ** 2 + Fraction(1, 10) * (u * u + v * v)

    review = cf.verify(cf.ridge(0.1), *TINY, [2, 1])
    best = objective(Fraction(8210, 3661), Fraction(5360, 3661))
    assert review.gap == pytest.approx(float(1 - best / objective(2, 1)), rel=1e-12)
    np.testing.assert_allclose(review.fit.coef, TINY_RIDGE)


@pytest.mark.parametrize("size", [1e15, 1e18, 1e33, 1e200, 1.7e308])
@pytest.mark.parametrize("spec", [cf.l2_regression(), cf.l1_regression(), cf.lasso(1)], ids=str)
def test_a_huge_answer_buys_no_allowance(spec, size):
    A, b = noisy(n=1)
    assert cf.verify(spec, np.hstack([A, A]), b, [size, -size]).verdict in {
        "suboptimal",
        size > 1e19 and "undetermined",
    }


@pytest.mark.parametrize("spec", [cf.l2_regression(), cf.l1_regression(), cf.linf_regression()], ids=str)
def test_an_exact_fit_allows_for_float_error_only(spec):
    A, _ = noisy()
    coef = np.linalg.lstsq(A, b := A @ np.arange(5.0))[0]
    assert cf.verify(spec, A, b, coef)
    assert cf.verify(spec, A, b, coef + 1e-9).verdict == "suboptimal"
    assert cf.verify(spec, A, 0 * b, 0 * coef)


@pytest.mark.parametrize("value, is_right", [(2.0, True), (5.3, True), (8.1, True), (8.2, False), (1.9, False)])
def test_any_median_may_be_rounded(value, is_right):
    b = [1, 2.04, 8.06, 20]
    assert bool(cf.verify(cf.l1_regression(), np.ones(4), b, value, decimals=1)) == is_right
    assert bool(cf.verify(cf.l1_regression(intercept=True), np.zeros(4), b, 0, intercept=value, decimals=1)) == is_right


def test_any_split_between_duplicate_columns_may_be_rounded():
    A, b = [[1, 1], [2, 2]], [1.234, 2.468]
    assert cf.verify(cf.l2_regression(), A, b, [1.0, 0.23], decimals=2)
    assert cf.verify(cf.l2_regression(), A, b, [5.0, -3.76], decimals=2)
    assert cf.verify(cf.l2_regression(), A, b, [1.0, 0.25], decimals=2).verdict == "suboptimal"


@pytest.mark.parametrize("penalty", [cf.Norm1(), cf.GroupNorm([[0], [1], *np.arange(2, 300).reshape(-1, 2).tolist()])])
def test_among_many_columns_only_those_that_can_move_are_searched(penalty, monkeypatch):
    A, b = noisy(40, 300)
    A[:, :2], spec = b[:, None], cf.Spec(cf.SumSquares(), penalty, b @ b / 7)
    coef = cf.solve(spec, A, b).coef
    coef[:2] = coef[:2].sum() * np.array([0.3, 0.7])
    assert "an optimum rounded to 3 decimals" in cf.verify(spec, A, b, coef.round(3), decimals=3).summary
    monkeypatch.delattr(optimal_set, "best_within")
    for column in 0, 299:
        assert cf.verify(spec, A, b, coef.round(3) + 0.003 * np.eye(300)[column], decimals=3).verdict == "suboptimal"


def test_rounding_is_checked_digit_by_digit():
    assert cf.verify(cf.ridge(0.1), *TINY, [2.243, 1.464], decimals=3)
    assert not cf.verify(cf.ridge(0.1), *TINY, [2.244, 1.464], decimals=3)
    assert all(cf.verify(cf.l2_regression(), [1], [0.125], tie, decimals=2) for tie in (0.12, 0.13))
    assert cf.verify(cf.l2_regression(), [1], [1234], 1200, decimals=-2)
    assert "decimals=2" in cf.verify(cf.ridge(0.1), *TINY, [2.24, 1.46]).summary


def test_rounding_excuses_only_its_own_breach():
    spec, A = cf.l2_regression(constraints=cf.SumTo(1)), np.eye(3)
    assert cf.verify(spec, A, [1, 1, 1], [0.33] * 3, decimals=2)
    assert cf.verify(spec, A, [1, 1, 1], [0.33] * 3).verdict == "infeasible"
    assert cf.verify(spec, A, [1, 1, 1], [0.32] * 3, decimals=2).verdict == "infeasible"
    assert cf.verify(spec, A, [1, 1, 1], [0.5, 0.25, 0.26], decimals=2).verdict == "suboptimal"


def within_unit_box(x):
    room = cp.Variable(2)
    return [x <= room, room <= 1]


@pytest.mark.parametrize(
    "constraint, text, amount",
    [
        (cf.Bounds(upper=1, on="u"), "u ≤ 1", 1),
        (cf.Bounds(lower={"v": 0.75}), "v ≥ 0.75", 0.25),
        (cf.SumTo(1), "u + v = 1", 1.5),
        (cf.Linear([1, -2], upper=0), "u − 2 v ≤ 0", 1),
        (cf.AtMost(cf.SumSquares(), 4), "‖x‖² ≤ 4", 0.25),
        (within_unit_box, "within_unit_box(x)", 1),
    ],
)
def test_a_breach_is_named_and_measured(constraint, text, amount):
    A = pd.DataFrame(TINY[0], columns=["u", "v"])
    review = cf.verify(cf.l2_regression(constraints=constraint), A, TINY[1], [2, 0.5])
    assert review.verdict == "infeasible"
    assert review.breaches == ((text, pytest.approx(amount, rel=1e-2)),)
    assert text in str(review)
    assert cf.verify(review.spec, A, TINY[1], review.fit.coef)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_a_limit_of_zero_is_judged_in_any_units(unit):
    spec, A, b = cf.l2_regression(constraints=cf.Bounds(0)), np.eye(2), np.array([1.0, -1]) * unit
    assert cf.verify(spec, A, b, [unit, -1e-12 * unit])
    assert cf.verify(spec, A, b, [unit, -1e-5 * unit]).verdict == "infeasible"


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_limit_of_zero_on_an_empty_column(unit):
    spec, A = cf.l2_regression(constraints=cf.Bounds(0)), np.array([[1, 0], [2, 0]]) * unit
    assert cf.verify(spec, A, [3, 1], np.array([1, -1e-15]) / unit)
    assert cf.verify(spec, A, [3, 1], np.array([1, -1e-3]) / unit).verdict == "infeasible"


def test_conflicting_constraints_are_a_verdict():
    review = cf.verify(cf.l2_regression(constraints=[cf.Bounds(1), cf.SumTo(1)]), *TINY, [1, 1])
    assert (review.verdict, review.fit) == ("infeasible", None)
    assert "x0 + x1 = 1" in str(review)


def test_without_a_certified_fit_nothing_is_called_optimal(monkeypatch):
    def fail(*arguments, **options):
        raise cf.SolveError("No answer was certified.")

    monkeypatch.setattr(judging, "solution", fail)
    review = cf.verify(cf.ridge(0.1), *TINY, TINY_RIDGE)
    assert (review.verdict, review.matches) == ("undetermined", ())


def test_weights_count_as_repeated_rows():
    (A, b), times = noisy(), np.arange(50) % 3
    coef = np.linalg.lstsq(A.repeat(times, axis=0), b.repeat(times))[0]
    assert cf.verify(cf.l2_regression(), A, b, coef, weights=times)
    assert not cf.verify(cf.l2_regression(), A, b, coef)


@pytest.mark.parametrize("kind", ["sparse", "dask", "memmap"])
def test_other_kinds_of_matrix(kind, tmp_path, monkeypatch):
    A, b = noisy(300, 3)
    if kind == "memmap":
        monkeypatch.setattr("convexfit.data.streamed.MAPPED_BLOCK", 256)
        np.save(tmp_path / "A.npy", A)
        matrix = np.load(tmp_path / "A.npy", mmap_mode="r")
    else:
        matrix = sp.csr_array(A) if kind == "sparse" else da.from_array(A, chunks=(150, 3))
    for spec in cf.l1_regression(intercept=True), cf.linf_regression():
        fit = cf.solve(spec, A, b)
        assert cf.verify(spec, matrix, b, fit.coef, intercept=fit.intercept)
        assert (
            cf.verify(spec, matrix, b, fit.coef * 0.9, intercept=fit.intercept, explain=False).verdict == "suboptimal"
        )
    ones = np.column_stack([A, np.ones(300)])
    *coef, intercept = np.linalg.solve(ones.T @ ones + 90 * np.eye(4), ones.T @ (b + 5))
    (match,) = cf.verify(cf.ridge(90, intercept=True), matrix, b + 5, coef, intercept=intercept).matches
    assert "intercept penalised" in match.description


def test_answers_in_other_forms():
    A, spec, (u, v) = pd.DataFrame(TINY[0], columns=["u", "v"]), cf.ridge(0.1), TINY_RIDGE
    for coef in {"v": v, "u": u}, pd.Series({"v": v, "u": u}), [[u], [v]], [[u, v]], (u, v):
        assert cf.verify(spec, A, TINY[1], coef, intercept=np.zeros(1))


@pytest.mark.parametrize(
    "coef, options, message",
    [
        ([1, 2, 3], {}, "intercept="),
        ([1], {}, "2 columns"),
        ([1, np.nan], {}, "nan for the column 'x1'"),
        (["1", 2], {}, "real numbers"),
        ({"x0": 1}, {}, "no number for 'x1'"),
        ({"x0": 1, "x1": 1, "offset": 2}, {}, "'offset'"),
        ([1, 2], {"intercept": [1, 2]}, "one finite number"),
        ([1, 2], {"decimals": 1.5}, "decimals"),
        ([1, 2], {"tol": 0}, "tol"),
    ],
)
def test_bad_input_is_named(coef, options, message):
    with pytest.raises((cf.DataError, cf.SpecError), match=message):
        cf.verify(cf.ridge(0.1), *TINY, coef, **options)


def test_a_grader_gets_a_helpful_failure():
    cf.verify(cf.ridge(0.1), *TINY, TINY_RIDGE).assert_optimal()
    with pytest.raises(AssertionError, match=r"(?s)suboptimal.*2\.24256.*λ = 0\.3"):
        cf.verify(cf.ridge(0.1), *TINY, [2.16, 1.47], decimals=2).assert_optimal()


def test_the_report_is_short_and_keeps_names_as_text():
    A, b = noisy(40, 300)
    review = cf.verify(cf.ridge(1), pd.DataFrame(A).add_prefix("<b>"), b, np.ones(300))
    assert len(str(review).splitlines()) < 25
    assert "<b>" not in review._repr_html_()


@pytest.mark.parametrize("seed", range(100, 125))
def test_every_kind_of_spec_accepts_its_optimum_whole_or_rounded(seed):
    problem = case(seed, [(12, 4), (40, 5), (5, 8)])
    fit, data = problem.solve(), (problem.spec, problem.A, problem.b)
    assert cf.verify(*data, fit.coef, intercept=fit.intercept, weights=problem.weights)
    places = 3 - int(np.log10(abs(fit.coef).max() or 1))
    coef, intercept = fit.coef.round(places), np.round(fit.intercept, places)
    assert cf.verify(*data, coef, intercept=intercept, weights=problem.weights, decimals=places)


@pytest.mark.parametrize("others", [0, 2])
def test_an_error_along_a_column_with_an_offset_is_not_taken_for_another_lam(others):
    rng = np.random.default_rng(0)
    A = np.column_stack([1e5 + rng.normal(size=40), rng.normal(size=(40, others))])
    b = (A - A.mean(axis=0)).sum(axis=1) + rng.normal(size=40)
    spec = cf.ridge(1, intercept=True)
    x = cf.solve(spec, A, b).coef + 4e-4 * np.array([-1, 1, -0.5])[: others + 1]
    assert cf.verify(spec, A, b, x, intercept=(b - A @ x).mean(), tol=1e-6).verdict == "optimal"


def test_another_lam_is_told_beside_a_column_with_an_offset():
    rng = np.random.default_rng(0)
    A = np.column_stack([1e5 + rng.normal(size=40), rng.normal(size=(40, 2))])
    b = (A - A.mean(axis=0)).sum(axis=1) + rng.normal(size=40)
    other = cf.solve(cf.ridge(1.015, intercept=True), A, b)
    review = cf.verify(cf.ridge(1, intercept=True), A, b, other.coef, intercept=other.intercept, tol=1e-6)
    assert review.gap < 1e-6
    assert review.verdict == "suboptimal"
