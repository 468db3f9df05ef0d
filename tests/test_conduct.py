"""How a solve behaves: what it prints, changes and raises, under limits, interrupts and threads."""

import contextlib
import io
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexfit as cf
from convexfit.conic import backends
from convexfit.conic.backends import installed
from convexfit.estimators import ConvexRegressor
from convexfit.quiet import aloud, compiling, is_aloud, quietly
from convexfit.solvers import base
from tests.samples import TINY, noisy

FIVE = [cf.l1_regression(), cf.l2_regression(), cf.linf_regression(), cf.ridge(3), cf.lasso(9, intercept=True)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["auto", *installed(), "scipy"])
def test_quiet_and_leaves_the_arrays_alone(solver, capfd):
    A, b = noisy()
    A, weights = A * 1e-8, np.arange(50.0)
    for array in (A, b, weights):
        array.flags.writeable = False
    for spec in FIVE[:3:2] if solver == "scipy" else FIVE:
        assert cf.solve(spec, A, b, weights=weights, solver=solver).certificate.verdict == "optimal"
    assert capfd.readouterr() == ("", "")


def test_a_fit_does_not_depend_on_later_changes_to_the_data():
    A, b = noisy()
    fit, expected = cf.solve(cf.ridge(1), A, b), b.copy() - A @ cf.solve(cf.ridge(1), A, b).coef
    A[:], b[:] = 0, 0
    assert_allclose(fit.residuals, expected)


def test_threads_give_the_same_answers():
    jobs = [(spec, solver, seed) for seed, spec in enumerate(FIVE) for solver in ("auto", *installed())]
    stdout = sys.stdout

    def run(job):
        return cf.solve(job[0], *noisy(seed=job[2]), solver=job[1]).coef

    with ThreadPoolExecutor(6) as pool:
        assert_allclose(list(pool.map(run, jobs)), list(map(run, jobs)), atol=1e-12)
    assert sys.stdout is stdout


@pytest.mark.parametrize("starts_first", [False, True])
def test_a_redirection_that_overlaps_a_solve_leaves_print_and_warnings_alone(starts_first, capsys):
    other, caught = contextlib.ExitStack(), io.StringIO()

    def redirect():
        other.enter_context(contextlib.redirect_stdout(caught))
        other.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")

    with ThreadPoolExecutor(1) as thread, warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        if starts_first:
            thread.submit(redirect).result()
        with quietly():
            thread.submit(other.close if starts_first else redirect).result()
        thread.submit(other.close).result()
        print("still here")
        warnings.warn("this is not DPP", stacklevel=1)
    assert (capsys.readouterr().out, caught.getvalue(), len(heard)) == ("still here\n", "", 1)


def test_only_the_solving_thread_is_muted(capsys):
    def speak(words):
        print(words)
        warnings.warn(f"{words} is not DPP", stacklevel=1)

    with ThreadPoolExecutor(1) as thread, warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        before = list(warnings.filters)
        with quietly():
            with quietly():
                speak("inner")
            speak("outer")
            thread.submit(speak, "other").result()
        assert warnings.filters == before
    assert capsys.readouterr().out == "other\n"
    assert [str(each.message) for each in heard] == ["other is not DPP"]


def interrupted(action, moment):
    """Interrupt at one of the moments when Python looks for Ctrl-C. Gives the error, or None past the last."""
    events = itertools.count()

    def interrupt(frame, event, _):
        if event in ("call", "c_return") and next(events) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        action()
        sys.setprofile(None)
    except KeyboardInterrupt as error:
        return error
    return None


def test_an_interrupt_at_any_moment_leaves_nothing_muted_or_locked(capsys):
    def action():
        with aloud(), compiling():
            pass

    kept, stdout = [], sys.stdout  # a notebook keeps the traceback too, so no clean-up is left to the collector
    with warnings.catch_warnings(record=True) as heard, np.errstate():
        warnings.simplefilter("always")
        filters = list(warnings.filters)
        while error := interrupted(action, len(kept)):
            kept.append(error)
            print("heard")
            warnings.warn("this is not DPP", stacklevel=1)
            assert (capsys.readouterr().out, len(heard), is_aloud()) == ("heard\n", len(kept), False)
            other = threading.Thread(target=action, daemon=True)
            other.start()
            other.join(10)
            assert not other.is_alive()
            assert (sys.stdout, warnings.filters) == (stdout, filters)
        assert len(kept) > 20
        kept.clear()


def test_threads_compile_in_turns():
    inside, counts = [], []

    def work(_):
        with compiling(), compiling():
            inside.append(None)
            time.sleep(0.001)
            counts.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(100)))
    assert counts == [1] * 100


def test_a_process_without_stdout(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    with ThreadPoolExecutor(1) as thread, quietly():
        thread.submit(print, "to nowhere", flush=True).result()
    assert sys.stdout is None


# One sweep over orthonormal columns is soft thresholding: (3, −0.5) at a threshold of 1 gives (2, 0).
SWEEP = """
import numpy as np
from convexfit.solvers.lasso.sweeps import sweep
identity = np.arange(3, dtype=np.uint64), np.arange(2, dtype=np.uint32), np.ones(2), np.zeros(2)
values = np.zeros(2)
sweep(*identity, np.ones(2), np.ones(2), np.full(2, -np.inf), np.full(2, np.inf), values, np.array([3, -0.5, 0]))
assert values.tolist() == [2, 0]
"""


def run_sweep(folder, then="", **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "NUMBA_DISABLE_JIT": "0"} | variables
    done = subprocess.run([sys.executable, "-c", SWEEP + then], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_descent_without_the_compiler(tmp_path):
    run_sweep(tmp_path, NUMBA_DISABLE_JIT="1")


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_passed_over_and_filled_again(pattern, tmp_path):
    run_sweep(tmp_path)
    [file] = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[:40])
    run_sweep(tmp_path)
    run_sweep(tmp_path)
    run_sweep(tmp_path, "assert sweep.stats.cache_hits")


def test_a_cache_that_cannot_be_written(tmp_path):
    run_sweep(tmp_path)
    [file] = tmp_path.rglob("*.nbc")
    file.unlink()
    file.mkdir()  # unlike a permission, this stops the superuser too
    run_sweep(tmp_path)


def test_the_same_call_gives_the_same_bits():
    A, b = noisy(20_000, 5)
    assert_array_equal(*(cf.solve(cf.l1_regression(), A, b).coef for _ in range(2)))


@pytest.mark.parametrize(
    "options, words",
    [
        ({"solver": "OSPQ"}, "Did you mean 'OSQP'.*Installed: .*SCS"),
        ({"solver": "GUROBI"}, "not installed.*Installed: .*SCS"),
        ({"solver": None}, "no solver None"),
        ({"tol": 0}, "tol must be"),
        ({"solver": "ECOS_BB", "time_limit": 60}, "cannot pass a time limit to ECOS_BB|not installed"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(cf.SpecError, match=words):
        cf.solve(cf.ridge(), *TINY, **options)


def optimized(A, b, **options):
    x = cf.sdpvar(2, 1)
    return cf.optimize([], (b - A @ x) @ (b - A @ x) + x @ x, **options).fit.coef


# Each gives the coefficients of a ridge fit at λ = 1.
TIMED = {
    "solve": lambda A, b, **options: cf.solve(cf.ridge(1), A, b, **options).coef,
    "back end": lambda A, b, **options: cf.solve(cf.ridge(1), A, b, solver="SCS", **options).coef,
    "path": lambda A, b, **options: cf.path(cf.ridge(), A, b, lams=[1], **options).coefs[0],
    "cross_validate": lambda A, b, **options: cf.cross_validate(cf.ridge(), A, b, lams=[1], **options).fit.coef,
    "compare": lambda A, b, **options: cf.compare(cf.ridge(1), A, b, solvers="CLARABEL", **options)[0].point,
    "estimator": lambda A, b, **options: ConvexRegressor(cf.ridge(1), **options).fit(A, b).coef_,
    "optimize": optimized,
}


@pytest.mark.parametrize("call", TIMED)
def test_every_call_reads_time_limit_alike(call):
    A, b = noisy(30, 2)
    for limit in (None, np.inf, np.float32("inf"), 1e300):
        assert_allclose(TIMED[call](A, b, time_limit=limit), np.linalg.solve(A.T @ A + np.eye(2), A.T @ b), rtol=1e-6)
    for limit in (0, -np.inf, np.nan, True, "5", np.array([np.inf, 1])):
        with pytest.raises(cf.SpecError, match="time_limit must be seconds above 0, or inf"):
            TIMED[call](A, b, time_limit=limit)


def test_a_named_solver_is_never_swapped(monkeypatch):
    with pytest.raises(cf.SpecError, match="OSQP cannot solve this spec: it takes no cones"):
        cf.solve(cf.Spec(cf.Norm2()), *TINY, solver="OSQP")
    monkeypatch.setattr(backends.Backend, "_call", lambda *_: 1 / 0)
    with pytest.raises(cf.SolveError, match="SCS failed: division by zero"):
        cf.solve(cf.ridge(), *TINY, solver="SCS")


@pytest.mark.parametrize("solver", ["auto", *installed()])
@pytest.mark.usefixtures("without_small_methods")
def test_the_time_limit_covers_all_attempts(solver, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(base.Clock, "spent", property(lambda _: 60.0 * next(ticks)))
    with pytest.raises(cf.SolveError, match="time limit of 100 s") as caught:
        cf.solve(cf.l1_regression(), *noisy(), solver=solver, time_limit=100)
    assert caught.value.fit.certificate.verdict == "undetermined"


INTERRUPTED = """
import numpy as np, convexfit as cf, sys
from convexfit.conic import backends
rng = np.random.default_rng(0)
A, call = rng.normal(size=(3000, 200)), backends.Backend._call
def endless(self, chain, problem, data, options, verbose):
    limit = {"SCS": {"max_iters": 10**8}, "OSQP": {"max_iter": 10**8}}.get(self.name)
    print("solving", file=sys.stderr, flush=True)
    call(self, chain, problem, data, limit | {"eps_abs": 1e-30, "eps_rel": 1e-30} if limit else options, verbose)
    sys.exit("the interrupt was taken for the solver's answer")
backends.Backend._call = endless
try:
    cf.solve(cf.l1_regression(), A, rng.normal(size=3000), solver=sys.argv[1])
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("solver", [name for name in ("SCS", "OSQP", "ECOS") if name in installed()])
def test_ctrl_c_stops_the_call(solver):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    reset = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    process = subprocess.Popen([sys.executable, "-c", INTERRUPTED, solver], preexec_fn=reset, **pipes)
    try:
        assert process.stderr.readline() == "solving\n"
        time.sleep(0.5)
        for _ in range(20):  # SCS is deaf while it factorises
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=3)
                break
    finally:
        process.kill()
    assert process.communicate() == ("interrupted\n", "")


def test_small_fits_import_nothing_heavy():
    code = """
import sys, convexfit as cf
for spec in cf.l1_regression(), cf.l2_regression(), cf.linf_regression(), cf.ridge(1), cf.lasso(1):
    cf.solve(spec, [[1, 0], [2, 1], [1, 3]], [4, 5, 7])
print({'cvxpy', 'numba', 'pandas', 'matplotlib', 'sklearn', 'dask'} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("constraint", [cf.Bounds(lower=0), lambda x: [x >= 0]], ids=["named", "function"])
def test_a_fit_reads_well(constraint):
    A, b = noisy(60, 30)
    frame = pd.DataFrame(A, columns=["<b>$a$\x1b", *(f"gene {j}" for j in range(29))])
    fit = cf.solve(cf.l2_regression(constraints=constraint, intercept=True), frame, b + 100 * A[:, 0])
    text, page = repr(fit), fit._repr_html_()
    assert all(
        word in text for word in ("objective", "optimal", "active constraints", "of 30 coefficients", "(intercept)")
    )
    assert "\x1b" not in text and "<b>" not in page and "&lt;b&gt;" in page
    if isinstance(constraint, cf.Bounds):
        assert fit.active == tuple(f"{name} ≥ 0" for name, value in fit.named.items() if value == 0)
        assert repr(pickle.loads(pickle.dumps(fit))) == text


def test_predict_matches_columns_by_name():
    frame = pd.DataFrame(TINY[0], columns=["tv", "radio"])
    fit = cf.solve(cf.ridge(1, intercept=True), frame, TINY[1])
    expected = TINY[0] @ fit.coef + fit.intercept
    assert_allclose(fit.predict(frame.assign(town="x")[["town", "radio", "tv"]]), expected)
    assert_allclose([*fit.predict(frame.iloc[1, ::-1]), *fit.predict([1, 3])], expected[1:])
    with pytest.raises(cf.DataError, match=r"lacks .*'radio'.*Did you mean 'Radio'"):
        fit.predict(frame.rename(columns={"radio": "Radio"}))
    with pytest.raises(cf.DataError, match="3 columns"):
        fit.predict(np.ones((2, 3)))


@pytest.mark.parametrize("rows", [40, 5000])
@pytest.mark.parametrize("loss", [cf.SumSquares(), cf.Quantile(0.3), cf.Norm2(), cf.NormInf(), cf.Huber(1)], ids=repr)
@pytest.mark.parametrize("constraints", [[], [cf.Bounds(-0.3, 0.3), cf.SumTo(0.2)]], ids=["free", "held"])
def test_multipliers_balance(rows, loss, constraints):
    (A, b), w = noisy(rows, 5), np.arange(rows) % 3
    fit = cf.solve(cf.Spec(2 * loss, cf.Norm1(), 0.5, constraints), A * [1, 1, 1, 1, 1e-5], b, weights=w)
    duals = fit.multipliers
    pull = duals.penalties[0] + sum(duals.constraints)
    assert_allclose(duals.loss @ (A * [1, 1, 1, 1, 1e-5]), pull, atol=1e-8)
