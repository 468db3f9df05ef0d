"""Answers to cvxpy problems. The optima and the duals are worked out by hand, or come from plain cvxpy."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convexfit as cf
from tests.review import classroom


def production(unit=1.0, constant=0.0):
    """The optimum is 34 at (6, 4), with prices 2 and 1."""
    x = cp.Variable(2, name="x")
    limits = [x[0] + x[1] <= 10 * unit, x[0] + 2 * x[1] <= 14 * unit, x >= 0]
    return cp.Problem(cp.Maximize(3 * x[0] + 4 * x[1] + constant), limits), x, limits


def failing(review):
    return [each.name for each in review.conditions if not each.holds]


@settings(max_examples=15)
@given(st.integers(-6, 6), st.sampled_from([0, 1e6]))
def test_units_and_constants_change_no_verdict(exponent, constant):
    unit = 10.0**exponent
    problem, x, _ = production(unit, constant * unit)
    points = [6, 4], [5.99, 4], [6.01, 4]
    verdicts = [cf.verify(problem, {x: unit * np.array(each)}).verdict for each in points]
    assert verdicts == ["optimal", "suboptimal", "infeasible"]


def test_the_figures_of_a_wrong_vertex():
    problem, x, _ = production()
    review = cf.verify(problem, {x: [10, 0]})
    assert (review.objective, review.gap) == (30, pytest.approx(4 / 34))
    assert review.distance == pytest.approx(np.hypot(4, 4) / np.hypot(6, 4))
    assert failing(review) == ["complementary slackness"]
    assert cf.verify(problem, {x: [7, 3.5]}).breaches == (("x[0] + x[1] <= 10.0", 0.5),)
    assert "minimises the objective" in cf.verify(problem, {x: [0, 0]}).hint


def test_the_model_is_left_as_it_was():
    problem, x, limits = production()
    for _ in range(2):
        before = problem.status, problem.value, x.value, limits[0].dual_value
        cf.verify(problem, {x: [5.2, 4]}, decimals=1, duals={limits[0]: 3})
        np.testing.assert_equal((problem.status, problem.value, x.value, limits[0].dual_value), before)
        problem.solve("CLARABEL")


@pytest.mark.parametrize(
    "point, prices, failures",
    [
        ([6, 4], [2, 1, [0, 0]], []),
        ([6, 4], [1, 2, [0, 0]], ["stationarity", "claimed duals"]),
        ([6, 4], [4, 0, [1, 0]], ["complementary slackness", "claimed duals"]),
        ([10, 0], [3, 0, [0, -1]], ["dual feasibility", "claimed duals"]),
    ],
)
def test_the_kkt_conditions_fail_one_by_one(point, prices, failures):
    problem, x, limits = production()
    review = cf.verify(problem, {x: point}, duals=dict(zip(limits, prices, strict=True)))
    assert (failing(review), bool(review)) == (failures, not failures)
    assert all(name in str(review) for name in ("primal feasibility", "dual feasibility", "stationarity"))


def test_claims_alone_and_in_part():
    problem, x, limits = production()
    assert cf.verify(problem, objective=34, duals={limits[1]: 1})
    assert cf.verify(problem, {x: [6, 4]}, objective=43).verdict == "misstated"
    assert cf.verify(problem, objective=33, decimals=0).verdict == "misstated"
    assert "opposite sign" in cf.verify(problem, duals={limits[0]: -2, limits[1]: -1}).hint


def test_any_of_several_duals():
    x = cp.Variable()
    first, second = x >= 1, 3 * x >= 3
    problem = cp.Problem(cp.Minimize(x), [first, second])
    assert all(cf.verify(problem, {x: 1}, duals={first: 1 - t, second: t / 3}) for t in (0, 0.4, 1))
    assert cf.verify(problem, {x: 1}, duals={first: 0.5, second: 0.17}, decimals=2)
    assert not cf.verify(problem, {x: 1}, duals={first: 0.5, second: 0.19}, decimals=2)
    assert not cf.verify(problem, {x: 1}, duals={first: 4, second: -1})


def test_the_sign_of_an_equalitys_dual_and_the_objective_at_a_rounded_point():
    x = cp.Variable(3)
    total = cp.sum(x) == 1
    problem = cp.Problem(cp.Minimize(100 * cp.sum_squares(x)), [total])
    assert all(cf.verify(problem, {x: [0.33] * 3}, objective=value, decimals=2) for value in (33.33, 32.67))
    assert cf.verify(problem, duals={total: -66.67}, decimals=2)
    assert "opposite sign" in cf.verify(problem, duals={total: 66.67}, decimals=2).hint


def cones():
    x, X, t = cp.Variable(2), cp.Variable((2, 2), symmetric=True), cp.Variable(2)
    yield cp.Problem(cp.Minimize(x[0] + 2 * x[1]), [cp.SOC(cp.Constant(1), x)])
    yield cp.Problem(cp.Minimize(cp.trace(np.array([[2, 1], [1, 3]]) @ X)), [X >> 0, cp.trace(X) == 1])
    yield cp.Problem(cp.Minimize(cp.sum(t) - [2, 3] @ x), [cp.ExpCone(x, np.ones(2), t)])
    M = cp.Variable((3, 2))
    yield cp.Problem(cp.Minimize(cp.sum(t) + cp.sum_squares(M - np.arange(6).reshape(3, 2))), [cp.SOC(t, M)])


@pytest.mark.parametrize("problem", list(cones()))
def test_duals_of_cones(problem):
    problem.solve("CLARABEL")
    values = {each: each.value for each in problem.variables()}
    duals = {each: each.dual_value for each in problem.constraints}
    assert cf.verify(problem, values, duals=duals, objective=problem.value)
    cone = problem.constraints[0]
    doubled = [2 * part for part in duals[cone]] if isinstance(duals[cone], list) else 2 * duals[cone]
    review = cf.verify(problem, values, duals=duals | {cone: doubled})
    assert (review.verdict, failing(review)) == ("misstated", ["stationarity", "claimed duals"])


@pytest.mark.parametrize("exercise", list(classroom.general(np.random.default_rng(0))), ids=lambda each: each.name)
@pytest.mark.parametrize("solver", [None, "SCS"])
def test_cvxpys_own_answer_at_its_defaults_is_right(exercise, solver):
    problem = exercise.model(x := cp.Variable(exercise.shape))
    problem.solve(solver)
    duals = {each: each.dual_value for each in problem.constraints}
    assert cf.verify(problem, {x: x.value}, duals=duals, objective=problem.value)


def test_any_of_several_optima_and_the_distance_to_the_nearest():
    x = cp.Variable(2)
    edge = cp.Problem(cp.Maximize(cp.sum(x)), [cp.sum(x) <= 1, x >= 0])
    assert all(cf.verify(edge, {x: [t, 1 - t]}).distance < 1e-9 for t in (0, 0.3, 1))
    assert cf.verify(edge, {x: [0.33, 0.66]}, decimals=2)
    assert cf.verify(edge, {x: [0.2, 0.6]}).optimum == pytest.approx([0.3, 0.7])


def test_rounding_excuses_only_its_own_breach():
    x = cp.Variable(2)
    disc = cp.Problem(cp.Maximize(cp.sum(x)), [cp.norm(x) <= 1])
    points = [0.71, 0.71], [0.72, 0.69], [0.72, 0.72]
    assert [cf.verify(disc, {x: each}, decimals=2).verdict for each in points] == [
        "optimal",
        "suboptimal",
        "infeasible",
    ]
    assert "pass decimals=2" in cf.verify(disc, {x: [0.71, 0.71]}).hint


def test_variables_left_out_are_filled_in():
    x, t = cp.Variable(name="x"), cp.Variable(3)
    median = cp.Problem(cp.Minimize(cp.sum(t)), [*cf.between(-t, np.array([1.0, 2, 9]) - x, t), t <= 10])
    assert cf.verify(median, {"x": 2}).values[t] == pytest.approx([1, 0, 7])
    wrong = cf.verify(median, {x: 4})
    assert (wrong.verdict, wrong.objective) == ("suboptimal", pytest.approx(10, rel=1e-3))
    assert cf.verify(median, {x: 40}).verdict == "infeasible"


@pytest.mark.parametrize(
    "attribute, wrong, words",
    [
        ("nonneg", [[1, -1], [-1, 1]], "0.0 <="),
        ("PSD", [[1, 2], [2, 1]], ">> 0"),
        ("symmetric", [[1, 1], [0, 1]], "symmetric"),
        ("diag", [[1, 1], [1, 1]], "diagonal"),
        ("integer", [[1, 0.5], [0, 1]], "whole"),
    ],
)
def test_what_a_variable_declares_is_a_constraint(attribute, wrong, words):
    X = cp.Variable((2, 2), **{attribute: True})
    problem = cp.Problem(cp.Minimize(cp.sum(cp.abs(cp.diag(X) - 1))))
    assert cf.verify(problem, {X: np.eye(2)})
    review = cf.verify(problem, {X: wrong})
    assert review.verdict == "infeasible"
    assert words in review.breaches[0].constraint


def test_a_functions_domain_is_a_constraint():
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.inv_pos(x) + x))
    assert [cf.verify(problem, {x: each}).verdict for each in (1, 2, -1)] == ["optimal", "suboptimal", "infeasible"]
    p = cp.Variable(2)
    root = cp.Problem(cp.Maximize(cp.sqrt(p[0]) + 1000 * p[1]), [cp.sum(p) == 1])
    assert cf.verify(root, {p: [0, 1]}, decimals=3)


def test_complex_variables_and_parameters():
    z, target = cp.Variable(2, complex=True), cp.Parameter(value=2.0)
    problem = cp.Problem(cp.Minimize(cp.norm(z - np.array([1j, 1]) * target)), [cp.abs(z) <= 1])
    assert cf.verify(problem, {z: [1j, 1]})
    assert not cf.verify(problem, {z: [-1j, 1]})


def test_a_flat_objective_hides_no_other_weight():
    rng = np.random.default_rng(0)
    A, b, x = rng.normal(size=(8000, 20)), rng.normal(size=8000), cp.Variable(20)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + 0.01 * cp.sum_squares(x)))
    answers = [np.linalg.solve(A.T @ A + lam * np.eye(20), A.T @ b) for lam in (0.01, 0, 1)]
    right, none, heavy = (cf.verify(problem, {x: each}) for each in answers)
    assert right and cf.verify(problem, {x: answers[0] * (1 + 1e-6 * rng.normal(size=20))})
    assert (not none and "left out" in none.hint) and (not heavy and "multiplied by 100" in heavy.hint)


def test_problems_without_an_optimum():
    x = cp.Variable()
    assert cf.verify(cp.Problem(cp.Minimize(x), [x >= 1, x <= 0]), {x: 0.5}).verdict == "infeasible"
    unbounded = cp.Problem(cp.Minimize(x), [x <= 0])
    for options in {}, {"decimals": 1}:
        assert [cf.verify(unbounded, {x: each}, **options).verdict for each in (-5, 5)] == ["suboptimal", "infeasible"]
    with pytest.raises(cf.SpecError, match="not convex"):
        cf.verify(cp.Problem(cp.Minimize(-(x**2))), {x: 0})


def test_bad_input_is_named():
    problem, x, limits = production()
    for answer, options, message in [
        ({x: [1, 2, 3]}, {}, r"shape \(2,\); got shape \(3,\)"),
        ({x: 6}, {}, "one number for each entry"),
        ({x: [6, np.nan]}, {}, "finite"),
        ({x: None}, {}, "is None"),
        ({x[0]: 6}, {}, "whole variable"),
        ({cp.Variable(2): [6, 4]}, {}, "whole variable"),
        ({"X": [6, 4]}, {}, "Did you mean 'x'"),
        ({}, {}, "empty"),
        ({x: [6, 4]}, {"duals": {x >= 0: [0, 0]}}, "own constraints"),
        ({x: [6, 4]}, {"duals": {limits[2]: 0}}, "shape"),
        ({x: [6, 4]}, {"weights": [1, 1]}, "does not apply"),
    ]:
        with pytest.raises(cf.ConvexFitError, match=message):
            cf.verify(problem, answer, **options)


def test_the_solution_can_stay_hidden():
    problem, x, limits = production(unit=1.111)
    reviews = [
        cf.verify(problem, {x: point}, duals={limits[0]: 7}, objective=1, reveal=False, decimals=decimals)
        for point in ([1, 1], [20, 1])
        for decimals in (None, 2)
    ] + [cf.verify(problem, objective=1, reveal=False)]
    for review in reviews:
        assert (review.optimum, review.values) == (None, None)
        assert np.isnan([review.gap, review.distance, *(each.residual for each in review.conditions)]).all()
        assert not any(secret in str(review) + review._repr_html_() for secret in ("6.66", "4.44", "37.7"))


@pytest.mark.parametrize("costs", [[1, 1], [1, 2]], ids=["an edge", "a vertex"])
def test_a_whole_class_is_measured_from_the_nearest_optimum(costs):
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(costs @ x), [cp.sum(x) >= 1, x >= 0])
    shares = np.linspace(0.1, 0.9, 9)
    grades = cf.grade(problem, {share: [share + 0.1, 1.1 - share] for share in shares})
    for share, review in grades.items():
        assert review.optimum == pytest.approx([share, 1 - share] if costs == [1, 1] else [1, 0], abs=0.02)


@pytest.mark.parametrize("options", [{}, {"digits": 3}])
@pytest.mark.parametrize(("profits", "prices"), [([30000, 45000], [20000, 0.5]), ([20000, 20000], [20000, 0])])
def test_a_large_dual_buys_no_slack_for_a_row_in_other_units(profits, prices, options):
    x = cp.Variable(2)
    limits = np.array([[1, 1], [20000, 50000]]) @ x <= [10, 320000]
    problem = cp.Problem(cp.Maximize(profits @ x), [limits, x >= 0])
    assert cf.verify(problem, duals={limits: prices}, **options)
    for change in -0.5, 0.02, 1:
        assert not cf.verify(problem, duals={limits: np.add(prices, [0, change])}, **options)


@pytest.mark.parametrize("large", [1e3, 1e6])
def test_a_large_dual_buys_no_slack_for_a_small_one(large):
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(x[0] + large * x[1]), [floor := x >= 1])
    assert [bool(cf.verify(problem, duals={floor: [y, large]})) for y in (0.97, 1, 1.03)] == [False, True, False]


@pytest.mark.parametrize("large", [1e4, 1e5, 1e6, 1e8])
@pytest.mark.parametrize("is_one_variable", [False, True])
def test_a_large_entry_buys_no_slack_for_a_small_one(large, is_one_variable):
    x = cp.Variable(2)
    u, v = x if is_one_variable else (cp.Variable(), cp.Variable())
    problem = cp.Problem(cp.Maximize(1e6 * u + v), [u <= 0.05, v <= large, u >= 0, v >= 0])
    answers = [{x: [each, large]} if is_one_variable else {u: each, v: large} for each in (0.049, 0.05, 0.051)]
    assert [cf.verify(problem, each).verdict for each in answers] == ["suboptimal", "optimal", "infeasible"]


def test_a_solvers_dual_of_a_degenerate_optimum_is_right():
    x = cp.Variable(4)
    problem = cp.Problem(cp.Maximize(cp.sum(cp.log(x + np.array([1, 0.2, 0.8, 1.2])))), [cp.sum(x) == 1, x >= 0])
    problem.solve("CLARABEL")
    review = cf.verify(problem, {x: x.value}, duals={each: each.dual_value for each in problem.constraints})
    assert review and "[4 numbers]" in review.title


def test_entries_go_by_their_labels():
    problem, x, _ = production()
    frame = pd.DataFrame({"x[1]": [4, 6, 4], "x[0]": [6, 4, 6], "objective": [34, 36, 43]})
    assert list(cf.grade(problem, frame).to_frame()["verdict"]) == ["optimal", "infeasible", "misstated"]
    labelled = {"x[1]": 4, "x[0]": 6}
    for answer in labelled, pd.Series(labelled), {x: pd.Series(labelled)}, {x: pd.Series({1: 4, 0: 6})}:
        assert cf.verify(problem, answer)
    with pytest.raises(cf.DataError, match=r"each of x\[0\]"):
        cf.verify(problem, {"x[1]": 6, "x[2]": 4})


@pytest.mark.parametrize("options", [{}, {"decimals": 2}])
def test_a_worse_whole_number_is_suboptimal(options):
    z = cp.Variable(2, integer=True)
    problem = cp.Problem(cp.Maximize(cp.sum(z)), [cp.sum(z) <= 100_000, z >= 0])
    verdicts = [cf.verify(problem, {z: [50_000, each]}, **options).verdict for each in (0, 49_999, 50_000, 50_001)]
    assert verdicts == ["suboptimal", "suboptimal", "optimal", "infeasible"]


@pytest.mark.parametrize("options", [{}, {"digits": 4}])
@pytest.mark.parametrize("units", [(1e-4, 1e2), (1e-4, 1e4), (1e-4, 1e7), (1e-8, 1)])
def test_an_entry_in_small_units_is_checked_like_any_other(units, options):
    x = cp.Variable(2)
    u, w = x[0] / units[0], x[1] / units[1]
    bowl = cp.Problem(cp.Minimize(u**2 + w**2 - 14 * u - 10 * w), [u + w <= 8, x >= 0])
    plan = cp.Problem(cp.Maximize(3 * u + 4 * w), [u + w <= 10, u + 2 * w <= 14, x >= 0])
    corner = cp.Problem(cp.Maximize(w - u), [w <= 4, x >= 0])
    for problem, (first, second) in (bowl, (5, 3)), (plan, (6, 4)), (corner, (0, 4)):
        answers = [np.multiply([first + change, second], units) for change in (-0.05, 0, 0.05)]
        assert [bool(cf.verify(problem, {x: each}, **options)) for each in answers] == [False, True, False]
    assert [bool(cf.verify(bowl, objective=each, **options)) for each in (-66, -66.5)] == [True, False]


def test_a_matrix_in_mixed_units():
    X = cp.Variable((2, 2), symmetric=True)
    small, large = X[0, 0] <= 1e-4, X[1, 1] <= 1e4
    problem = cp.Problem(cp.Maximize(2 * X[0, 1]), [small, large, X >> 0])
    assert cf.verify(problem, {X: [[1e-4, 1], [1, 1e4]]}, duals={small: 1e4, large: 1e-4})
    assert cf.verify(problem, {X: [[1.05e-4, 1], [1, 1e4]]}).verdict == "infeasible"
    assert not cf.verify(problem, duals={small: 1e4, large: 1.05e-4})


def test_a_limit_that_is_a_rounding_error_sets_no_unit():
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [x >= [5, 0.1 + 0.2 - 0.3]])
    assert cf.verify(problem, {x: [5, -1e-12]}, tol=1e-8)


def test_a_huge_answer_does_not_drag_the_nearest_optimum_along():
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.norm1(x - [1, 2])))
    assert cf.verify(problem, {x: [1e7, 2e7]}).optimum == pytest.approx([1, 2])


def test_what_rounding_leaves_of_a_zero_is_no_other_models_optimum():
    """The loss's slope at 0 is 0.12, far inside the penalty's."""
    x, A = cp.Variable(2), np.full((1, 2), 0.24864468151826372)
    objective = np.ones(1) @ cp.logistic(-cp.multiply([-1.0], A @ x)) + 3 * np.ones(2) @ cp.abs(cp.multiply([1, 1], x))
    problem = cp.Problem(cp.Minimize(objective), [x >= -0.2, x <= 0.4])
    assert cf.optimize(problem)
    assert cf.verify(problem, {x: x.value.copy()}).verdict == "optimal"
