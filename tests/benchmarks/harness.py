"""Time convexfit beside its peers, with each one's accuracy next to its time."""

import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

WORKLOADS = {}
ACCURATE = 1e-6


def workload(function):
    """Register a function that takes a random generator and prints its results, usually through `race`."""
    WORKLOADS[function.__name__] = function
    return function


@dataclass
class Timed:
    seconds: float
    result: object


def timed(call, budget=1.0):
    """The best of up to 25 runs within the budget, and the last result."""
    seconds = []
    while len(seconds) < 25 and sum(seconds) < budget:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return Timed(min(seconds), result)


def in_r(package, expression, A, b):
    """Time an R expression in A and b that gives numbers. None if R or the package is missing, or if it fails."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in"), Path(folder, "out")
        np.column_stack([b, A]).ravel(order="F").tofile(source)
        script = f"""
            suppressMessages(library({package}))
            values <- readBin("{source.as_posix()}", "double", {A.size + len(b)})
            b <- values[1:{len(b)}]; A <- matrix(values[-(1:{len(b)})], nrow = {len(b)})
            best <- Inf
            for (run in 1:3) {{
                start <- Sys.time(); result <- suppressWarnings({expression})
                best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
            }}
            writeBin(c(best, as.numeric(result)), "{target.as_posix()}")"""
        if subprocess.run(["Rscript", "-e", script], capture_output=True).returncode:
            return None
        numbers = np.fromfile(target)
    return Timed(numbers[0], numbers[1:])


def race(title, ours, peers, objective=None):
    """Print our time beside each peer's, and the ratio to the fastest accurate peer.

    A contender is a call, a finished `Timed`, or None when it is not installed. `objective` maps a contender's result
    to the number it minimised (or to one number per λ); its error is the relative excess over the best of all.
    """
    ours()
    runs = {
        name: timed(each) if callable(each) else each for name, each in {"convexfit": ours, **peers}.items() if each
    }
    values = np.array([np.atleast_1d(objective(run.result) if objective else 1.0) for run in runs.values()], float)
    best = np.nanmin(values, axis=0)
    errors = dict(zip(runs, ((values - best) / np.maximum(abs(best), 1e-300)).max(axis=1), strict=True))
    accurate = [run.seconds for name, run in runs.items() if name != "convexfit" and errors[name] <= ACCURATE]
    ratio = f"{min(accurate) / runs['convexfit'].seconds:.1f}x" if accurate else "no accurate peer"
    print(f"{title}: {ratio}")
    for name, run in runs.items():
        error = f"  error {errors[name]:.0e}" if objective else ""
        print(f"    {name:<34}{run.seconds * 1e3:>10.2f} ms{error}", flush=True)
