"""Solvers side by side on a spec."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_diabetes

import convexfit as cf
from convexfit.conic.backends import Backend, Run, installed
from convexfit.conic.dialects import DIALECTS
from tests.samples import TINY, TINY_RIDGE, noisy


def test_every_back_end_is_measured_against_the_closed_form(capfd):
    result = cf.compare(cf.ridge(0.1), *TINY)
    assert [row.solver for row in result] == installed()
    for row in result:
        A, b = TINY
        assert row.status == "optimal"
        assert row.objective == pytest.approx(np.sum((A @ row.point - b) ** 2) + 0.1 * row.point @ row.point)
        distance = np.linalg.norm(row.point - TINY_RIDGE) / np.linalg.norm(TINY_RIDGE)
        assert row.distance == pytest.approx(distance, abs=1e-14)
        assert row.seconds == row.build_seconds + row.solve_seconds > 0
    assert "closed form" in str(result)
    assert capfd.readouterr() == ("", "")


def test_a_row_holds_what_plain_cvxpy_gives():
    spec, (A, b), weights = cf.lasso(5, intercept=True), noisy(), np.arange(50) % 3
    built = cf.build(spec, A, b, weights=weights, form="socp")
    built.solve(solver="SCS")
    (row,) = cf.compare(spec, A, b, weights=weights, solvers="scs", form="socp")
    np.testing.assert_allclose(row.point, [*built.var_dict["coef"].value, built.var_dict["intercept"].value])
    assert row.iterations == built.solver_stats.num_iters


def test_false_claims_are_exposed_and_refining_mends_them():
    A, b = noisy()
    plain, refined = (cf.compare(cf.l2_regression(), A * 1e-8, b, refine=each) for each in (False, True))
    assert any((row.status, row.verdict) == ("optimal", "suboptimal") for row in plain)
    assert all(row.verdict == "optimal" and row.distance < 1e-9 for row in refined)


@pytest.mark.parametrize("refine", [False, True])
def test_a_solver_that_lacks_cones_is_a_row(refine):
    result = cf.compare(cf.Spec(cf.Norm2(), cf.Norm2()), *noisy(), solvers=["OSQP", "sgd", "SCS"], refine=refine)
    for row in result[:2]:
        assert (row.status, row.verdict, row.point) == ("not_applicable", "undetermined", None)
        assert row.error in str(result)
    assert result["scs"].gap < 1e-3


def test_a_crash_is_a_row_and_ctrl_c_is_not(monkeypatch):
    cf.compare(cf.ridge(1), *TINY, solvers="SCS")
    monkeypatch.setattr(Backend, "run", lambda *_, **__: Run("solver_error", error="<b>broke</b>"))
    result = cf.compare(cf.ridge(1), *TINY, solvers="SCS")
    assert (result[0].error, np.isnan(result[0].gap)) == ("<b>broke</b>", True)
    assert "<b>" not in result._repr_html_()

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Backend, "run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cf.compare(cf.ridge(1), *TINY, solvers="SCS")


def test_conflicting_constraints_are_rows():
    result = cf.compare(cf.ridge(1, constraints=[cf.Bounds(1), cf.SumTo(1)]), *TINY, solvers=["auto", "SCS", cf.solve])
    assert [(row.status, row.verdict, row.outcome) for row in result] == [("infeasible", "infeasible", "solved")] * 3
    assert result.fit is None


@pytest.mark.parametrize("refine", [False, True])
def test_a_time_limit_is_a_row(refine):
    (row,) = cf.compare(cf.l1_regression(), *noisy(200), solvers="CLARABEL", time_limit=1e-9, refine=refine)
    assert row.status != "optimal"
    assert row.verdict != "optimal"


@pytest.mark.parametrize("weights", [None, np.arange(200) % 3])
@pytest.mark.parametrize(
    "spec", [cf.ridge(50), cf.lasso(50, intercept=True, standardize=True), cf.l1_regression(intercept=True)], ids=str
)
def test_scikit_learn_gets_the_same_problem(spec, weights):
    exact, rough = cf.compare(spec, *noisy(200), weights=weights, solvers=["sklearn", "sgd"])
    assert exact.gap < 1e-6
    assert 1e-8 < rough.gap < 2e-2


def test_an_overflow_in_sgd_is_a_row():
    A, b = noisy()
    (row,) = cf.compare(cf.ridge(1), A * 1e60, b * 1e60, solvers="sgd")
    assert row.verdict != "optimal"


def test_the_frame_has_a_line_for_each_row():
    frame = cf.compare(cf.ridge(0.1), *TINY, solvers=["SCS", "auto", "scs"]).to_frame()
    assert frame["solver"].tolist() == ["SCS", "auto"]
    assert {"status", "verdict", "objective", "gap", "distance", "seconds", "iterations", "error"} <= set(frame)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"solvers": ["SCZ"]}, "Installed"),
        ({"solvers": []}, "at least one"),
        ({"solvers": {"mine": 3}}, r"solvers\['mine'\]: .* or a function; got 3"),
        ({"solvers": [lambda *_: 0, lambda *_: 1]}, "Two solvers have the label '<lambda>'"),
        ({"solvers": ("auto", {"tol": 1})}, "takes no options"),
        ({"solvers": ("sklearn", {"max_itr": 1})}, "refuses the options .*max_itr"),
        ({"solvers": ("SCS", {"max_iters": 5}), "refine": True}, "Drop one"),
        ({"accuracy": 0}, "accuracy must be"),
        ({"accuracy": [1e-3, 1e-6]}, "cf.benchmark"),
        ({"repeats": 0}, "repeats must be"),
        ({"refine": "yes"}, "refine"),
        ({"refine": True, "form": "sdp"}, "Drop one"),
        ({"form": "lp"}, "no form"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(cf.SpecError, match=message):
        cf.compare(cf.ridge(0.1), *TINY, **options)


def test_nothing_is_imported_while_a_solver_is_timed():
    script = """
import sys, convexfit as cf
from convexfit.conic.backends import Backend
run, imported = Backend.run, []
def watched(*arguments, **options):
    before = set(sys.modules)
    result = run(*arguments, **options)
    imported.append(set(sys.modules) - before)
    return result
Backend.run = watched
rows = cf.compare(cf.ridge(1), [[1, 0], [2, 1], [1, 3]], [4, 5, 7])
assert not any(imported[-len(rows):]), imported
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


def test_an_infinite_time_limit_lifts_the_default_one(monkeypatch):
    monkeypatch.setattr("convexfit.comparison.settings.DEFAULT_SECONDS", 0)
    monkeypatch.setattr("convexfit.comparison.settings.SECONDS_PER_NONZERO", 1e-15)
    for limit, status in ((None, "user_limit"), (np.inf, "optimal")):
        assert cf.compare(cf.l1_regression(), *noisy(), solvers="CLARABEL", time_limit=limit)[0].status == status


@pytest.mark.parametrize("refine", [False, True])
def test_a_solver_with_no_clock_runs_only_without_a_time_limit(refine, monkeypatch):
    monkeypatch.delitem(DIALECTS, "CLARABEL")
    for limit, status in ((None, "optimal"), (np.inf, "optimal"), (60, "not_applicable")):
        [row] = cf.compare(cf.ridge(0.1), *TINY, solvers="CLARABEL", time_limit=limit, refine=refine)
        assert row.status == status
    assert "cannot pass a time limit to CLARABEL" in row.error


def test_a_solver_that_cycles_is_stopped(monkeypatch):
    monkeypatch.setattr("convexfit.comparison.settings.DEFAULT_SECONDS", 0.1)
    A, b = load_diabetes(return_X_y=True, scaled=False)
    [row] = cf.compare(cf.lasso(40), A[:, [0, 2, 3]] * 1e-7, b * 1e7, solvers="HIGHS")
    assert row.status in ("user_limit", "optimal", "unbounded")  # older HiGHS claims the last instead
    assert (row.point is None) == (row.status == "unbounded")


def test_a_dense_solver_gets_a_large_problem_only_on_request(monkeypatch):
    monkeypatch.setattr(Backend, "is_dense", True)
    A, b = noisy(2000, 2)
    [row] = cf.compare(cf.ridge(1), A, b, solvers="CLARABEL")
    assert row.status == "not_applicable" and "Set time_limit" in row.error
    assert cf.compare(cf.ridge(1), A, b, solvers="CLARABEL", time_limit=np.inf)[0].verdict == "optimal"


def test_a_time_limit_bounds_the_reference_too(monkeypatch):
    monkeypatch.setattr("convexfit.comparison.settings.LEAST_REFERENCE_SECONDS", 0)
    result = cf.compare(cf.l1_regression(), *noisy(), solvers=[cf.solve], time_limit=1e-9)
    assert (result.fit, result[0].verdict) == (None, "undetermined")
    assert "time limit of 3e-09 s ran out" in result.reference


@pytest.mark.parametrize("speck", [1e-14, 1e-5])
def test_a_speck_beyond_a_bound_of_zero_is_a_violation_of_its_own_size(speck):
    spec = cf.ridge(1, constraints=[cf.Bounds(0)])
    (row,) = cf.compare(spec, np.eye(2), [2, -2], solvers={"own": lambda *_: [1, -speck]})
    assert row.violation == pytest.approx(speck, rel=1e-6, abs=0)


def test_sgd_runs_on_a_classifier_without_a_penalty():
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(200, 3)), rng.integers(2, size=200)
    (row,) = cf.compare(cf.Spec(cf.Logistic()), A, b, solvers=["sgd"])
    assert row.point is not None and row.objective == pytest.approx(
        np.logaddexp(0, (1 - 2 * b) * (A @ row.point)).sum()
    )


@pytest.mark.parametrize("spec", [cf.l1_regression(), cf.l2_regression(), cf.Spec(cf.Poisson())], ids=str)
def test_tol_counts_where_the_optimum_is_zero(spec):
    A, coef = noisy()[0], np.linspace(0.5, 1, 5)
    b = np.exp(A @ coef) if spec.loss.is_loss_only else A @ coef
    solvers = {error: lambda *_, error=error: coef + error for error in (1e-10, 1e-7, 1e-3)}
    for tol, solved in (1e-8, [True, False, False]), (1e-4, [True, True, False]):
        assert [row.is_solved for row in cf.compare(spec, A, b, solvers=solvers, tol=tol)] == solved
