"""Solvers with their own options, accuracies and repeats, and the user's own functions."""

import itertools
import sys
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import convexfit as cf
from convexfit.comparison.rows import Row
from convexfit.comparison.running import Trial
from convexfit.conic.backends import Backend, installed
from convexfit.conic.dialects import DIALECTS
from tests.samples import TINY, TINY_RIDGE, noisy


def ridge_with_intercept(A, b, lam=1.0, weights=None):
    model = Ridge(lam).fit(A, b, sample_weight=weights)
    return model.coef_, model.intercept_


@pytest.mark.parametrize(
    "solvers, label",
    [
        ({"short": ("osqp", {"max_iter": 3})}, "short"),
        ({"OSQP": {"max_iter": 3}}, "OSQP"),
        ([("OSQP", {"max_iter": 3})], "OSQP (max_iter=3)"),
        (("OSQP", {"max_iter": 3}), "OSQP (max_iter=3)"),
    ],
)
def test_options_reach_the_solver_and_the_row(solvers, label):
    [row] = cf.compare(cf.lasso(5), *noisy(), solvers=solvers)
    assert (row.solver, row.status, row.iterations, row.outcome) == (label, "user_limit", 3, "failed")
    assert row.settings["max_iter"] == 3 and row.version == version("osqp")


def test_a_row_records_the_settings_that_cvxpy_adds():
    result = cf.compare(cf.lasso(5), *noisy(), solvers=["OSQP", "CLARABEL"])
    assert result["OSQP"].settings == {"eps_abs": 1e-5, "eps_rel": 1e-5, "max_iter": 10_000, "polishing": True}
    assert result["CLARABEL"].settings == {}
    assert "max_iter=10000" in str(result)


def test_an_option_under_its_old_name_replaces_the_one_that_cvxpy_adds():
    solvers = [("OSQP", {"polish": False}), ("OSQP", {"polishing": False}), "OSQP"]
    old, new, polished = cf.compare(cf.lasso(5), *noisy(), solvers=solvers)
    assert old.objective == new.objective != polished.objective
    assert old.settings == new.settings == polished.settings | {"polishing": False}


@pytest.mark.parametrize("name", [*installed(), "SCIPY"])
def test_an_unknown_option_is_refused_before_anything_runs(name):
    calls = []
    with pytest.raises(cf.SpecError, match=f"{name} refuses the options {{'max_itr': 3}}"):
        cf.compare(cf.ridge(1), *TINY, solvers=[calls.append, (name, {"max_itr": 3})])
    assert not calls


@pytest.mark.parametrize("accuracy", [1e-1, 1e-14])
def test_every_solver_takes_every_accuracy(accuracy):
    for row in cf.compare(cf.l1_regression(), *TINY, accuracy=accuracy):
        assert row.point is not None and row.version and row.settings, row


def test_accuracy_sets_tolerances_alone_and_options_override_it():
    solvers = {"SCS": "SCS", "own": ("SCS", {"eps_rel": 1e-2}), "sklearn": "sklearn"}
    result = cf.compare(cf.lasso(5), *noisy(), solvers=solvers, accuracy=1e-10, tol=1e-3)
    built = cf.build(cf.lasso(5), *noisy())
    built.solve(solver="SCS", eps_abs=1e-10, eps_rel=1e-10)
    assert result["SCS"].iterations == built.solver_stats.num_iters > result["own"].iterations
    assert [row.settings for row in result] == [
        {"eps_abs": 1e-10, "eps_rel": 1e-10},
        {"eps_abs": 1e-10, "eps_rel": 1e-2},
        {"tol": 1e-10},
    ]


def test_accuracy_is_not_the_standard_of_the_verdict():
    [row] = cf.compare(cf.l1_regression(), *noisy(), solvers="CLARABEL", accuracy=1e-2)
    assert (row.status, row.verdict, row.outcome) == ("optimal", "suboptimal", "false_optimal")


def test_an_accuracy_that_cannot_be_passed_on_is_not_dropped(monkeypatch):
    monkeypatch.delitem(DIALECTS, "CLARABEL")
    [row] = cf.compare(cf.ridge(1), *TINY, solvers="CLARABEL", accuracy=1e-3)
    assert row.status == "not_applicable" and "no tolerance" in row.error


def test_refining_keeps_the_count_of_iterations(monkeypatch):
    cf.compare(cf.lasso(5), *noisy(), solvers="CLARABEL", refine=True)
    counts, call = [], Backend._call
    monkeypatch.setattr(Backend, "_call", lambda *args: counts.append((raw := call(*args)).iterations) or raw)
    [row] = cf.compare(cf.lasso(5), *noisy(), solvers="CLARABEL", refine=True)
    assert row.iterations == sum(counts) > 0


def test_repeats_report_the_fastest_run_and_the_spread(monkeypatch):
    times, run = iter([3.0, 1.0, 5.0]), Trial.run
    monkeypatch.setattr(Trial, "run", lambda self: type(row := run(self))(**vars(row) | {"solve_seconds": next(times)}))
    scales = itertools.count(1)
    [row] = cf.compare(cf.ridge(1), *TINY, solvers=[lambda *_: np.ones(2) * next(scales)], repeats=3)
    assert (row.seconds, row.spread, row.point.tolist()) == (1.0, 4.0, [2, 2])


def test_a_lucky_repeat_does_not_hide_a_wrong_one(monkeypatch):
    runs = iter([(1.0, TINY_RIDGE), (4.0, np.ones(2)), (3.0, np.zeros(2)), (2.0, TINY_RIDGE)])
    rows = (Row(status="optimal", solve_seconds=seconds, point=np.array(point)) for seconds, point in runs)
    monkeypatch.setattr(Trial, "run", lambda _: next(rows))
    [row] = cf.compare(cf.ridge(0.1), *TINY, solvers="auto", repeats=4)
    assert (row.outcome, row.seconds, row.spread, row.point.tolist()) == ("false_optimal", 3.0, 3.0, [0, 0])


@pytest.mark.parametrize("solver", [cf.solve, "sklearn"])
def test_an_answer_after_the_limit_fails_even_if_it_could_not_be_stopped(solver):
    late, free = (cf.compare(cf.ridge(1), *TINY, solvers=[solver], time_limit=limit)[0] for limit in (1e-9, None))
    assert (late.verdict, late.outcome, late.time_limit) == ("optimal", "failed", 1e-9)
    assert (free.outcome, free.time_limit) == ("solved", np.inf)


def test_a_failure_in_any_repeat_is_the_row():
    answers = iter([np.ones(2)])
    [row] = cf.compare(cf.ridge(1), *TINY, solvers=[lambda *_: next(answers)], repeats=3)
    assert row.status == "solver_error" and "StopIteration" in row.error


def test_every_form_of_an_answer():
    A, b = noisy(30, 2)
    frame, (coef, intercept) = pd.DataFrame(A, columns=["u", "v"]), ridge_with_intercept(A, b)
    solvers = {
        "pair": lambda *_: (coef, intercept),
        "point": lambda *_: np.append(coef, intercept),
        "tuple": lambda *_: (*coef, intercept),
        "column": lambda *_: np.append(coef, intercept)[:, None],
        "named": lambda *_: ({"v": coef[1], "u": coef[0]}, intercept),
        "fit": cf.solve,
        "estimator": lambda spec, A, b: Ridge(spec.lam).fit(A, b),
    }
    for row in cf.compare(cf.ridge(1, intercept=True), frame, b, solvers=solvers):
        assert (row.verdict, row.version) == ("optimal", None), row
        assert_allclose(row.point, [*coef, intercept])


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda *_: None, "returned None"),
        (lambda *_: np.ones(3), "2 columns"),
        (lambda *_: [np.nan, 1], "nan"),
        (lambda *_: (np.ones(2), 3), "the spec has none"),
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda *_: sys.exit(3), "SystemExit: 3"),
    ],
)
def test_a_function_that_fails_is_a_row(function, message):
    failed, after = cf.compare(cf.ridge(1), *TINY, solvers=[function, "auto"])
    assert (failed.status, failed.point, after.verdict) == ("solver_error", None, "optimal")
    assert message in failed.error


def test_an_error_of_ones_own_that_denies_a_solution_is_a_claim():
    class NoRoom(cf.InfeasibleError):
        pass

    def denies(*_):
        raise NoRoom("Phase one failed.")

    [row] = cf.compare(cf.ridge(1), *TINY, solvers=[denies])
    assert (row.status, row.outcome) == ("infeasible", "false_infeasible")


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
def test_a_function_cannot_spoil_the_data(kind):
    def vandal(spec, A, b, weights):
        answer = ridge_with_intercept(sp.csr_array(A).toarray(), b, weights=weights)
        A *= 2
        b += 1
        weights[:5] = 9
        return answer

    (A, b), weights = noisy(), np.arange(50) % 3 + 1.0
    given = kind(A)
    result = cf.compare(cf.ridge(1, intercept=True), given, b, weights=weights, solvers=[vandal, "auto"], repeats=2)
    assert [row.verdict for row in result] == ["optimal"] * 2
    assert_array_equal(sp.csr_array(given).toarray(), noisy()[0])
    assert_array_equal(b, noisy()[1])


def test_a_function_cannot_write_to_a_mapped_file(tmp_path):
    A, b = noisy()
    np.save(tmp_path / "A.npy", A)
    mapped = np.load(tmp_path / "A.npy", mmap_mode="r+")
    [row] = cf.compare(cf.ridge(1), mapped, b, solvers=[lambda spec, A, b: A.fill(0)])
    assert "read-only" in row.error
    assert_array_equal(mapped, A)


def test_a_row_has_the_size_and_the_violation():
    A, b = noisy(30, 3)
    A[:4, 0] = 0
    spec = cf.ridge(1, intercept=True, constraints=[cf.Bounds(0)])
    bad, good = cf.compare(spec, A, b, solvers=[lambda *_: -np.ones(3), "auto"])
    assert (bad.variables, bad.rows, bad.nonzeros) == (4, 30, 86)
    assert (bad.verdict, bad.outcome) == ("infeasible", "false_optimal")
    assert bad.violation > 0.1 and good.violation == 0


def test_labels_stay_text_and_keep_their_case():
    result = cf.compare(cf.ridge(1), *TINY, solvers={"<i>\x1b[31m": "SCS", "a": "SCS", "A": "OSQP"})
    assert "<i>" not in result._repr_html_() and "\x1b" not in str(result)
    assert (result["a"].version, result["A"].version) == (version("scs"), version("osqp"))
