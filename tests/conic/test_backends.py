"""One way to call any of cvxpy's solvers: options, logs, crashes and threads."""

import ctypes
import math
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import cvxpy as cp
import numpy as np
import pytest

import convexfit as cf
from convexfit.conic import backends
from convexfit.conic.backends import Backend, SolverCrash, installed, solver_call
from convexfit.quiet import aloud, compiling, quietly
from tests.samples import TINY, noisy

PATIENCE = 60  # seconds until a test that hangs fails
c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
set_c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))


class PanicException(BaseException):
    """As pyo3 raises it."""


def lasso():
    (A, b), x = noisy(), cp.Variable(noisy()[0].shape[1])
    return cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + cp.norm1(x)))


def failing(error):
    def call(*_):
        raise error

    return call


@pytest.fixture
def keywords(monkeypatch):
    """The keywords of each call that reaches a solver."""
    seen, call = [], Backend._call
    monkeypatch.setattr(Backend, "_call", lambda *args: seen.append(dict(args[4])) or call(*args))
    return seen


def test_a_blocked_solver_holds_up_no_other_thread(monkeypatch):
    entered, released, call = threading.Event(), threading.Event(), Backend._call

    def blocking(self, *args):
        if self.name == "SCS":
            entered.set()
            assert released.wait(PATIENCE)
        return call(self, *args)

    monkeypatch.setattr(Backend, "_call", blocking)
    with ThreadPoolExecutor(1) as thread:
        blocked = thread.submit(Backend("SCS").run, lasso())
        assert entered.wait(PATIENCE)
        assert cf.solve(cf.lasso(1), *TINY, solver="CLARABEL").certificate.verdict == "optimal"
        assert not blocked.done()
        released.set()
        assert blocked.result().status == "optimal"


def test_compiling_holds_up_no_quiet_thread():
    with ThreadPoolExecutor(1) as thread, compiling(), ExitStack() as other:
        assert thread.submit(other.enter_context, quietly()).result(PATIENCE) is None
        thread.submit(other.close).result(PATIENCE)


def test_a_thread_stays_muted_after_an_earlier_one_has_left(capsys):
    stdout, first = sys.stdout, ExitStack()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(first.enter_context, quietly()).result()
        with quietly():
            thread.submit(first.close).result()
            print("muted")
            thread.submit(print, "heard").result()
    assert sys.stdout is stdout
    assert capsys.readouterr().out == "heard\n"


def test_overlapping_solvers_leave_the_ctrl_c_handler_intact():
    before, first = c_handler(signal.SIGINT), ExitStack()
    solvers_own = ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda _: None)
    address = ctypes.cast(solvers_own, ctypes.c_void_p)
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(first.enter_context, solver_call()).result()
            found_by_first = set_c_handler(signal.SIGINT, address)
            with solver_call():
                found_by_second = set_c_handler(signal.SIGINT, address)
                set_c_handler(signal.SIGINT, found_by_first)
                thread.submit(first.close).result()
                set_c_handler(signal.SIGINT, found_by_second)
        assert c_handler(signal.SIGINT) == before
    finally:
        set_c_handler(signal.SIGINT, before)


@pytest.mark.parametrize("start, end", [(signal.default_int_handler, signal.SIG_IGN), (signal.SIG_IGN, print)])
def test_a_handler_that_the_program_sets_during_a_run_stays(start, end):
    before = signal.signal(signal.SIGINT, start)
    try:
        with solver_call():
            signal.signal(signal.SIGINT, end)
            chosen = c_handler(signal.SIGINT)
        assert c_handler(signal.SIGINT) == chosen
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("kind", [PanicException, ValueError])
def test_a_crash_is_one_failed_attempt(kind, monkeypatch):
    with pytest.raises(SolverCrash, match=r"^out of bounds$"), solver_call():
        raise kind("out of\n  bounds")
    monkeypatch.setattr(Backend, "_call", failing(kind("out of bounds")))
    run = Backend("CLARABEL").run(lasso())
    assert (run.status, run.error) == ("solver_error", "out of bounds")


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_a_request_to_stop_passes(kind, monkeypatch):
    monkeypatch.setattr(Backend, "_call", failing(kind()))
    with pytest.raises(kind):
        Backend("CLARABEL").run(lasso())


def test_settings_are_in_the_solvers_own_words():
    assert Backend("SCS").settings(1e-7, 5, False) == {
        "eps_abs": 1e-7, "eps_rel": 1e-7, "max_iters": 20_000, "time_limit_secs": 5
    }  # fmt: skip
    assert Backend("HIGHS").settings(1e-6, None, True)["mip_rel_gap"] == 1e-6
    assert Backend("CLARABEL").settings(None, math.inf, False) == Backend("PIQP").settings(None, 5, False) == {}


def test_the_users_options_override_ours(keywords):
    options = {"max_iter": 2, "tol_feas": 1e-3}
    run = Backend("CLARABEL").run(lasso(), 1e-9, options=options)
    assert (run.status, run.iterations) == ("user_limit", 2)
    assert keywords == [{"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-3, "max_iter": 2}]
    assert options == {"max_iter": 2, "tol_feas": 1e-3}


@pytest.mark.parametrize("solver, group", [("SCIPY", "scipy_options"), ("HIGHS", "highs_options")])
@pytest.mark.parametrize("is_nested", [False, True])
def test_options_may_be_nested_as_cvxpy_nests_them(solver, group, is_nested, keywords):
    x, own = cp.Variable(2), {"primal_feasibility_tolerance": 1e-5}
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [x >= 1])
    assert Backend(solver).run(problem, 1e-9, options={group: dict(own)} if is_nested else own).status == "optimal"
    given = keywords[0] | keywords[0].get(group, {})
    assert (given["primal_feasibility_tolerance"], given["dual_feasibility_tolerance"]) == (1e-5, 1e-9)


def test_an_unknown_option_is_a_failure_that_names_it():
    assert "no_such" in Backend("CLARABEL").run(lasso(), options={"no_such": 1}).error


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS", "OSQP", "PIQP"])
def test_a_log_is_shown_on_request(solver, capfd):
    with quietly():
        Backend(solver).run(lasso(), verbose=True)
    assert solver in capfd.readouterr().out.upper()
    with aloud():
        cf.solve(cf.lasso(1), *noisy(), solver=solver)
    assert solver in capfd.readouterr().out.upper()
    with aloud(), ThreadPoolExecutor(1) as thread:
        thread.submit(Backend(solver).run, lasso()).result()
    assert capfd.readouterr().out == ""


def test_a_solver_with_no_clock_is_held_by_its_iterations():
    assert Backend("PIQP").run(lasso(), seconds=1e-9).status == "user_limit"
    assert Backend("PIQP").run(lasso(), seconds=1e6).status == "optimal"


@pytest.mark.skipif("SCIP" not in installed(), reason="needs pyscipopt")
@pytest.mark.parametrize("distance, least", [(cp.sum_squares, 0.25), (cp.norm2, 0.5)])
def test_scip_searches_over_integers(distance, least):
    x = cp.Variable(2, integer=True)
    problem = cp.Problem(cp.Minimize(distance(x - np.array([0.7, 2.4]))))
    problem.unpack(Backend("SCIP").run(problem, 1e-8, 60).solution)
    assert x.value == pytest.approx([1, 2])
    assert problem.value == pytest.approx(least)


def test_a_custom_solver_that_cvxpy_has_met_is_no_back_end(monkeypatch):
    monkeypatch.setattr(cp, "installed_solvers", lambda: ["SCS", "CUSTOM"])
    assert backends._all_installed.__wrapped__() == ("SCS",)
