"""How a solve behaves: what it prints, changes and raises, under limits, interrupts and threads."""

import contextlib
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convexfit as cf
from convexfit.engines import backends, engine
from convexfit.engines.backends import installed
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
        ({"time_limit": -1}, "time_limit must be"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(cf.SpecError, match=words):
        cf.solve(cf.ridge(), *TINY, **options)


def test_a_named_solver_is_never_swapped(monkeypatch):
    with pytest.raises(cf.SpecError, match="OSQP cannot solve this spec: it takes no cones"):
        cf.solve(cf.Spec(cf.Norm2()), *TINY, solver="OSQP")
    monkeypatch.setattr(backends.Backend, "_call", lambda *_: 1 / 0)
    with pytest.raises(cf.SolveError, match="SCS failed: division by zero"):
        cf.solve(cf.ridge(), *TINY, solver="SCS")


@pytest.mark.parametrize("solver", ["auto", *installed()])
def test_the_time_limit_covers_all_attempts(solver, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(engine.Clock, "spent", property(lambda _: 60.0 * next(ticks)))
    with pytest.raises(cf.SolveError, match="time limit of 100 s") as caught:
        cf.solve(cf.l1_regression(), *noisy(), solver=solver, time_limit=100)
    assert caught.value.fit.certificate.verdict == "undetermined"


INTERRUPTED = """
import numpy as np, convexfit as cf, sys
from convexfit.engines import backends
rng = np.random.default_rng(0)
A, call = rng.normal(size=(3000, 200)), backends.Backend._call
def endless(self, chain, problem, data, options):
    limit = {"SCS": {"max_iters": 10**8}, "OSQP": {"max_iter": 10**8}}.get(self.name)
    print("solving", file=sys.stderr, flush=True)
    call(self, chain, problem, data, limit | {"eps_abs": 1e-30, "eps_rel": 1e-30} if limit else options)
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
