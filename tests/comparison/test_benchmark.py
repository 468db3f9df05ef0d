"""Many problems, with each run in a worker process."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import cvxpy as cp
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit.comparison import benchmarking, settings
from convexfit.comparison.specs import SpecCase
from convexfit.comparison.workers import Worker, packed
from tests.samples import TINY, noisy

# A model and a solver at the top of a module, as in a user's script.
centre, radius = cp.Variable(2), cp.Variable()
CIRCLE = cp.Problem(cp.Maximize(radius), [centre >= radius, np.array([3, 4]) @ centre + 5 * radius <= 12])


def by_hand(problem, *data, **weights):
    return cf.solve(problem, *data, **weights) if data else {centre: [1, 1], radius: 1}


def workers():
    """The living ones. Another test may have left a pool of joblib's."""
    children = [each for each in psutil.Process().children() if each.status() != psutil.STATUS_ZOMBIE]
    return {each.pid for each in children if "LokyProcess" in " ".join(each.cmdline())}


def test_rows_are_those_of_compare():
    (A, b), weights = noisy(), np.arange(50) % 3
    x = cp.Variable(A.shape[1])
    solved = cp.Problem(cp.Minimize(cp.norm1(A @ x - b)))
    solved.solve(solver="CLARABEL")  # which leaves in it a solver that cannot be pickled
    problems = {"circle": CIRCLE, ("lasso", 5): (cf.lasso(5), A, b, weights), "solved": solved}
    solvers, before = ["SCS", "auto", by_hand], workers()
    report = cf.benchmark(problems, solvers=solvers, accuracy=[1e-2, 1e-9], tol=1e-6, repeats=2)
    assert workers() <= before and report.is_complete and not report.troubles
    assert len(report) == len(report.to_frame()) == 18
    for row in report:
        given = problems[row.problem]
        given, options = (given[:3], {"weights": weights}) if isinstance(given, tuple) else ((given,), {})
        twin = cf.compare(*given, solvers=solvers, accuracy=row.accuracy, tol=1e-6, **options)[row.solver]
        assert (row.status, row.outcome, row.settings) == (twin.status, twin.outcome, twin.settings)
        assert_allclose(row.objective, twin.objective, rtol=1e-8)
    assert report.summary()["solved"]["SCS", 1e-9] == 3
    assert report.summary()["solved"]["by_hand", 1e-9] == 2
    assert_allclose(report.rows[1].point[centre], [1, 1], atol=1e-6)
    assert centre.value is None


def test_a_hang_or_a_crash_costs_one_row_and_other_runs_share_a_process(monkeypatch):
    def pid(*_):
        return [os.getpid(), 0]

    solvers = {"1": pid, "raises": lambda *_: 1 / 0, "2": pid, "hangs": lambda *_: time.sleep(600), "3": pid}
    solvers |= {"dies": lambda *_: os._exit(7), "4": pid}
    monkeypatch.setattr(
        benchmarking.Trial, "limit", property(lambda trial: 0.1 if trial.entry.label == "hangs" else 60)
    )
    before = workers()
    report = cf.benchmark({"ridge": (cf.ridge(1), *TINY)}, solvers=solvers)
    rows = {row.solver: row for row in report}
    assert (rows["hangs"].status, rows["hangs"].seconds) == ("user_limit", 0.1)
    assert rows["dies"].status == "solver_error" and "EXIT(7)" in rows["dies"].error
    first, second, third, fourth = (rows[label].point[0] for label in "1234")
    assert first == second and len({os.getpid(), second, third, fourth}) == 4
    assert rows["4"].verdict == "suboptimal" and workers() <= before


def test_a_function_is_not_charged_for_its_imports_in_the_worker():
    def tells_if_it_imported(*_):
        had_to = "a_library" not in sys.modules
        sys.modules["a_library"] = sys
        return [float(had_to), 0]

    [row] = cf.benchmark({"ridge": (cf.ridge(1), *TINY)}, solvers=[tells_if_it_imported], time_limit=600)
    assert row.point[0] == 0


def test_a_reference_that_hangs_leaves_its_problem_undetermined(monkeypatch):
    class Hanging(SpecCase):
        def __reduce__(self):
            return Hanging, (self.spec, *self._given)

        def judge(self, *_):
            time.sleep(600)

    monkeypatch.setattr(benchmarking, "case_of", Hanging)
    monkeypatch.setattr(settings, "LEAST_REFERENCE_SECONDS", 0.1)
    monkeypatch.setattr(settings, "REFERENCE_FACTOR", 0)
    report = cf.benchmark({"slow": (cf.ridge(1), *TINY)}, solvers="SCS")
    assert [(row.status, row.outcome) for row in report] == [("optimal", "undetermined")]
    assert "stopped after 0.1 s" in report.troubles["slow"] and report.troubles["slow"] in str(report)


def test_a_long_recurrence_can_be_sent():
    state = start = cp.Variable()
    for _ in range(100):
        state = 0.99 * state + 0.01
    problem, variable = pickle.loads(packed((cp.Problem(cp.Minimize(cp.abs(state - 1))), start)))
    problem.solve(solver="CLARABEL")
    assert variable.value == pytest.approx(1)


def test_new_cvxpy_objects_in_a_worker_come_after_those_that_arrive():
    latest = [cp.Variable() for _ in range(1000)][-1]
    with Worker() as worker:
        worker.hold(lambda: [latest.id, cp.Variable().id])
        arrived, new = worker.call(120, "copy")
    assert new > arrived == latest.id


SCRIPT = """
import os, signal, time, psutil
import convexfit as cf

signal.signal(signal.SIGINT, signal.default_int_handler)

def waits(*_):
    print(os.getpid(), flush=True)
    time.sleep(600)

report = cf.benchmark({"ridge": (cf.ridge(1), [[1.0], [2.0]], [1, 2])}, solvers=["auto", waits, "SCS"], time_limit=500)
print(report.is_complete, *[row.outcome for row in report])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It sends signals to a process group.")
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_script_with_no_main_guard_that_is_stopped_leaves_no_worker(is_killed, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], start_new_session=True, **pipes) as script:
        assert int(script.stdout.readline()) != script.pid
        if is_killed:
            script.kill()
        else:
            os.killpg(script.pid, signal.SIGINT)
        out, err = script.communicate(timeout=120)  # the pipes close only once every worker has ended
    if not is_killed:
        assert out == "False solved\n"
        assert "has 1 of 3 rows" in err and "Traceback" not in err


LOCK = threading.Lock()


@pytest.mark.parametrize(
    "problems, options, message",
    [
        ([CIRCLE], {}, "must map at least one name"),
        ({}, {}, "must map at least one name"),
        ({"a": CIRCLE, "b": (cf.ridge(1), TINY[0])}, {}, r"problems\['b'\]: .*a spec with A and b"),
        ({"a": (cf.ridge(1), TINY[0], [1, 2])}, {}, r"problems\['a'\]: b has 2 rows"),
        ({"a": (cf.l1_regression(), *TINY)}, {"form": "socp"}, "rewrites a squared loss"),
        ({"a": CIRCLE}, {"accuracy": []}, "accuracy must be"),
        ({"a": CIRCLE}, {"accuracy": [1e-3, -1]}, "accuracy must be"),
        ({"a": CIRCLE}, {"solvers": ("SCS", {"epsilon": 1})}, "refuses the options"),
        ({"a": CIRCLE}, {"solvers": {"locked": lambda _: LOCK}}, r"solvers\['locked'\]: It cannot be sent"),
    ],
)
def test_mistakes_are_named_before_any_process_starts(problems, options, message, monkeypatch):
    monkeypatch.delattr(benchmarking, "Worker")
    with pytest.raises(cf.ConvexFitError, match=message):
        cf.benchmark(problems, **options)
