"""Growth with size, the first call in a new process, and more rows than the workers can hold."""

import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np

import convexfit as cf
from tests.samples import correlated

from .harness import race, timed, workload

FIRST_USE = """
import numpy as np
rng = np.random.default_rng(0)
A, b = rng.normal(size=(315, 6)), rng.normal(size=315)
"""


@workload
def first_use(rng):
    def script(code):
        return lambda: subprocess.run([sys.executable, "-c", FIRST_USE + code], check=True)

    plain = "import cvxpy as cp; x = cp.Variable(6); cp.Problem(cp.Minimize(cp.norm1(A @ x - b))).solve('CLARABEL')"
    ours = "import convexfit as cf; cf.solve(cf.l1_regression(), A, b)"
    race("A new process: import, and one small L1 fit", script(ours), {"plain cvxpy": script(plain)})


def extra_memory(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@workload
def growth(rng):
    cases = {
        "L1": (lambda A, b: cf.l1_regression(), (200_000, 20), (2_000_000, 20)),
        "L∞": (lambda A, b: cf.linf_regression(), (100_000, 20), (1_000_000, 20)),
        "Huber": (lambda A, b: cf.Spec(cf.Huber(1)), (200_000, 20), (2_000_000, 20)),
        "ridge": (lambda A, b: cf.ridge(0.01), (8000, 100), (80_000, 100)),
        "lasso": (lambda A, b: cf.lasso(0.2 * abs(b @ A).max()), (236, 8141), (236, 81_410)),
    }
    print("Time, and peak extra memory in copies of A")
    for name, (make, *shapes) in cases.items():
        for shape in shapes:
            A, b = correlated(*shape, rng)
            call = lambda A=A, b=b, spec=make(A, b): cf.solve(spec, A, b)  # noqa: B008, E731
            seconds, share = timed(call).seconds, extra_memory(call) / A.nbytes
            print(f"    {name:<7}{shape[0]:>10,} × {shape[1]:<8,}{seconds * 1e3:>9.1f} ms{share:>7.2f}", flush=True)


def watched(call, pids):
    """The call's seconds, and the peak resident memory in MB of this process and of the largest worker."""
    import psutil

    peaks, done = np.zeros(1 + len(pids)), threading.Event()

    def watch():
        while not done.wait(0.05):
            for i, pid in enumerate([None, *pids]):
                if pid is None or psutil.pid_exists(pid):
                    peaks[i] = max(peaks[i], psutil.Process(pid).memory_info().rss / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    try:
        call()
    finally:
        done.set()
    return time.perf_counter() - start, peaks[0], peaks[1:].max()


@workload
def dask_fits(rng):
    import os
    from unittest import mock

    import dask.array as da
    from distributed import Client

    from convexfit.data.chunked import Chunked

    rows, random = 30_000_000, da.random.default_rng(int(rng.integers(2**31)))
    A = random.random((rows, 20), chunks=(100_000, 20))
    b = A.map_blocks(np.dot, rng.normal(size=20), drop_axis=1, dtype=float) + random.normal(size=rows, chunks=100_000)
    specs = {"least squares": cf.l2_regression(), "ridge": cf.ridge(1e4, intercept=True), "lasso": cf.lasso(1e6)}
    specs |= {"L1": cf.l1_regression(intercept=True), "L∞": cf.linf_regression(intercept=True)}
    print(f"{rows:,} × 20 ({A.nbytes / 1e9:.1f} GB, simulated anew on each pass), two workers of 600 MB")
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "600MB", "silence_logs": 100}
    with Client(host="127.0.0.1", dashboard_address=None, **options) as client:
        calls = {name: lambda spec=spec: cf.solve(spec, A, b) for name, spec in specs.items()}
        calls["lasso path, 100 λ"] = lambda: cf.path(cf.lasso(), A, b)
        calls["one pass (a sum)"] = lambda: b.sum().compute()
        calls["dask lstsq"] = lambda: client.compute(da.linalg.lstsq(A, b)[0]).result(timeout=300)
        for name, call in calls.items():
            with mock.patch.object(Chunked, "fold", autospec=True, side_effect=Chunked.fold) as fold:
                try:
                    seconds, here, there = watched(call, list(client.run(os.getpid).values()))
                except Exception as error:
                    print(f"    {name:<20}failed: {error!r:.100}")
                    continue
            passes = f"{fold.call_count} passes" if fold.call_count else ""
            print(
                f"    {name:<20}{seconds:>6.1f} s  {passes:<10} client {here:.0f} MB, worker {there:.0f} MB", flush=True
            )
