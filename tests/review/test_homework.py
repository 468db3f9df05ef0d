"""False accepts, false rejects and false hints; the hidden solution; and a class at once."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import convexfit as cf
from convexfit.review.specs import judging
from tests.review import classroom
from tests.samples import TINY, TINY_RIDGE, noisy


def ridge(lam, A, b):
    return np.linalg.solve(A.T @ A + lam * np.eye(A.shape[1]), A.T @ b)


@pytest.fixture(scope="module")
def flat():
    rng = np.random.default_rng(0)
    return rng.normal(size=(8000, 30)), rng.normal(size=8000)


@pytest.mark.parametrize("lam, words", [(0, "no penalty"), (0.02, "λ = 0.02"), (1, "λ ≈ 1,"), (5, "λ ≈ 5,")])
def test_another_lam_is_wrong_however_small_its_gap(flat, lam, words):
    review = cf.verify(cf.ridge(0.01), *flat, ridge(lam, *flat))
    assert (review.verdict, words in review.hint) == ("suboptimal", True)
    assert review.gap < 1e-8
    assert not cf.verify(cf.ridge(0.01), *flat, ridge(lam, *flat), explain=False, decimals=2)


def test_a_needless_ridge_is_wrong(flat):
    A, b = flat
    assert "ridge penalty of λ ≈ 1," in cf.verify(cf.l2_regression(), A, b, ridge(1, A, b)).hint
    model = LogisticRegression(tol=1e-12, fit_intercept=False).fit(A, b > 0)
    assert "C = 1" in cf.verify(cf.Spec(cf.Logistic()), A, b > 0, model.coef_).hint


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(3, 9))
def test_a_merely_inexact_answer_is_right(seed, columns, exponent):
    A, b = noisy(100, columns, seed=seed)
    noise = 10.0**-exponent * np.random.default_rng(seed).uniform(-1, 1, columns)
    assert cf.verify(cf.ridge(0.1), A, b, ridge(0.1, A, b) + noise, tol=1e-4)


@pytest.mark.parametrize("weakest", [0.5, 0.1])
def test_gradient_descent_that_stops_early_is_no_other_lam(weakest):
    A, b = noisy(100, 5)
    A[:, 0] *= weakest
    hessian, x = A.T @ A + 0.1 * np.eye(5), np.zeros(5)
    answers = {}
    for step in range(1500):
        x = x - (hessian @ x - A.T @ b) / np.linalg.norm(hessian, 2)
        if 1e-9 < np.linalg.norm(x - ridge(0.1, A, b)) < 3e-3:
            answers[step] = x
    assert len(answers) > 20
    assert all(cf.grade(cf.ridge(0.1), A, b, answers, tol=1e-4).values())


@pytest.mark.parametrize(
    "answer, options, words",
    [
        ([2242, 1464], {"decimals": 0}, "truncated to 0 decimals"),
        ([2240, 1460], {"digits": 3}, "rounded to 3 significant digits"),
        ([2242, 1464], {"digits": 4}, "truncated to 4 significant digits"),
    ],
)
def test_ways_to_cut_an_answer_short(answer, options, words):
    for sign in 1, -1:
        review = cf.verify(cf.ridge(0.1), TINY[0], sign * 1000 * TINY[1], sign * np.array(answer), **options)
        assert review and words in review.summary


@pytest.mark.parametrize(
    "answer, options, advice",
    [
        ([2.242, 1.464], {}, "truncated to 3 decimals: pass decimals=3"),
        ([2.24, 1.46], {"decimals": 4}, "rounded to 2 decimals: pass decimals=2"),
    ],
)
def test_a_rejected_rounding_says_how_to_accept_it(answer, options, advice):
    review = cf.verify(cf.ridge(0.1), *TINY, answer, **options)
    assert not review and advice in review.hint and not review.matches


def test_significant_digits_at_their_edges():
    def verdicts(value, *answers):
        return [bool(cf.verify(cf.l1_regression(), [1], [value], each, digits=3)) for each in answers]

    assert verdicts(999.6, 1000, 999, 998) == [True, True, False]
    assert verdicts(998, 1000, 997) == [False, False]  # 998 is not 997 truncated
    assert verdicts(1e-9, 1e-9, 0) == [True, False]
    assert "digits=3" in cf.verify(cf.l2_regression(), np.eye(2), [1234.5, 0.012345], [1230, 0.0123]).hint


@pytest.mark.parametrize(
    "change, words",
    [(np.negative, "opposite sign"), (np.flip, "another order"), (lambda x: x + np.eye(5)[2], "but one")],
)
def test_slips(change, words):
    A, b = noisy()
    assert words in cf.verify(cf.ridge(1), A, b, change(ridge(1, A, b)).round(3), decimals=3).hint


def test_the_distance_is_to_the_nearest_optimum():
    assert cf.verify(cf.ridge(0.1), *TINY, 1.1 * np.array(TINY_RIDGE)).distance == pytest.approx(0.1)
    b = [1, 2, 8, 20]
    assert [cf.verify(cf.l1_regression(), np.ones(4), b, each).distance for each in (1, 3, 7, 10)] == pytest.approx(
        [0.5, 0, 0, 0.25], abs=1e-9
    )
    median = cf.l1_regression(intercept=True)
    assert cf.verify(median, np.zeros(4), b, 0, intercept=10).optimum[-1] == pytest.approx(8, abs=0.01)
    twins = cf.verify(cf.l2_regression(), [[1, 1], [2, 2]], [1, 2], [5, -3])
    assert twins.optimum == pytest.approx([4.5, -3.5], rel=1e-5)
    assert "distance" in twins.summary


@pytest.mark.parametrize("answer", [[1, 1], [2.16, 1.47], [1.464, 2.243], [-2.243, -1.464]])
def test_the_solution_can_stay_hidden(answer):
    review = cf.verify(cf.ridge(0.1), *TINY, answer, reveal=False)
    with pytest.raises(AssertionError) as raised:
        review.assert_optimal()
    grades = cf.grade(cf.ridge(0.1), *TINY, {"one": answer}, reveal=False)
    texts = str(raised.value), review._repr_html_(), str(grades), grades.to_frame().to_csv()
    assert not any(secret in text for secret in ("2.24", "1.46", "4.84", "order", "sign") for text in texts)
    assert (review.fit, review.optimum) == (None, None)
    assert [line.get_xdata().tolist() for line in review.plot().lines] == [answer]


def test_a_class_in_any_form(monkeypatch):
    A, spec = pd.DataFrame(TINY[0], columns=["u", "v"]), cf.ridge(1, intercept=True)
    fit = cf.solve(spec, A, TINY[1])
    (u, v), c = fit.coef, fit.intercept
    right = {
        "fit": fit,
        "pair": ([u, v], c),
        "named": {"v": v, "const": c, "u": u},
        7: fit.to_frame()["coef"],
        "frame": fit.to_frame(),
    }
    assert all(cf.verify(spec, A, TINY[1], each) for each in right.values())
    malformed = {
        "short": [u],
        "none": None,
        "text": "2, 1",
        "nan": [u, np.nan],
        "object": object(),
        "ragged": [[1], [1, 2]],
    }
    solves = []
    monkeypatch.setattr(
        judging, "solution", lambda *given, own=judging.solution, **more: solves.append(1) or own(*given, **more)
    )
    grades = cf.grade(spec, A, TINY[1], right | malformed)
    assert grades.to_frame()["verdict"].to_dict() == dict.fromkeys(right, "optimal") | dict.fromkeys(
        malformed, "malformed"
    )
    assert len(solves) == 1
    assert "2 columns" in grades["short"].hint and "5 optimal, 6 malformed" in str(grades)
    table = pd.DataFrame({"v": [v, v], "u": [u, 0], "intercept": c}, ["<b>ann", "bo"])
    grades = cf.grade(spec, A, TINY[1], table)
    assert [bool(each) for each in grades.values()] == [True, False]
    assert "<b>" not in grades._repr_html_()


def test_a_class_on_a_cvxpy_problem():
    x = cp.Variable(2, name="x")
    limit = cp.sum(x) <= 1
    problem = cp.Problem(cp.Maximize(x[0] + 2 * x[1]), [limit, x >= 0])
    answers = {
        "bare": [0, 1],
        "all": {"x": [0, 1], limit: 2, "objective": 2},
        "price": {x: [0, 1], limit: 1},
        "y": {"y": 1},
    }
    assert list(cf.grade(problem, answers).to_frame()["verdict"]) == ["optimal", "optimal", "misstated", "malformed"]


def test_a_class_gets_the_reviews_that_verify_gives():
    A, b = noisy(30, 4)
    answers = {lam: ridge(lam, A, b).round(4) for lam in (3, 0, 6, 1.5, 90, 45, 9, 18, 17, 180, 0.4)}
    for lam, review in cf.grade(cf.ridge(3), A, b, answers, decimals=4).items():
        assert str(review) == str(cf.verify(cf.ridge(3), A, b, answers[lam], decimals=4))


@pytest.mark.parametrize(
    "answers, message", [([[1, 2]], "map names"), ({}, "no answers"), (pd.DataFrame(np.eye(2), ["a", "a"]), "name 'a'")]
)
def test_a_class_that_is_none_is_named(answers, message):
    with pytest.raises(cf.ConvexFitError, match=message):
        cf.grade(cf.ridge(1), *TINY, answers)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_a_simulated_class():
    counts, accepts, rejects = classroom.simulate(0, explain=False)
    assert counts["right"] + counts["wrong"] > 1000
    assert accepts == []
    assert len(rejects) < counts["right"] / 100, rejects


def test_of_many_coefficients_the_error_with_the_largest_effect_comes_first():
    A, b = noisy(100, 40)
    A[:, 7] *= 1e6
    answer = np.linalg.lstsq(A, b)[0] + 0.01
    answer[7] -= 0.0099
    assert cf.verify(cf.l2_regression(), A, b, answer).most_different(5)[0] == 7


def test_another_optimum_of_a_classifier_under_a_constraint_function():
    A, b = [[1, 0], [0, 1], [1, 2], [0, 0], [0, 1], [0, 1], [1, 0]], [1, -1, -1, 1, -1, 1, 1]
    for limit in cf.Bounds(upper=0.5), lambda x: [cp.max(x) <= 0.5]:
        assert cf.verify(cf.Spec(cf.Hinge(), cf.NormInf(), 2, [limit], True), A, b, [0.1, -1], intercept=1, decimals=1)


def test_an_answer_at_the_edge_of_float64_is_no_truncated_optimum():
    review = cf.verify(cf.ridge(0.1), *TINY, [1e308, 1e308], decimals=3)
    assert not review and "truncated" not in review.hint


def test_an_inexact_answer_whose_intercept_is_exactly_ours():
    A, b = noisy(100_000, 20)
    fit = cf.solve(spec := cf.ridge(0.5, intercept=True), A, b)
    coef = fit.coef * (1 + 1e-7 * np.random.default_rng(0).normal(size=20))
    assert cf.verify(spec, A, b, coef, intercept=fit.intercept)
