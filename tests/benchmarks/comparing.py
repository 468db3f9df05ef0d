"""What `benchmark` costs beyond the solvers' own time."""

import time

import numpy as np

import convexfit as cf

from .harness import workload


@workload
def benchmark_overhead(rng):
    """A solver answers at once with the time. So the steps between its answers are all that is not solving."""
    for m, n in ((50, 5), (2000, 50), (20_000, 200)):
        A, b = rng.normal(size=(m, n)), rng.normal(size=m)
        for kind, problem in (("spec", (cf.lasso(5), A, b)), ("cvxpy problem", cf.build(cf.lasso(5), A, b))):
            start = time.time()
            solvers = dict.fromkeys(range(20), lambda *_, n=n, start=start: np.full(n, time.time() - start))
            report = cf.benchmark({kind: problem}, solvers=solvers)
            times = [np.max(row.point if kind == "spec" else list(row.point.values())) for row in report]
            print(
                f"benchmark, lasso {m:,} × {n} as a {kind}: {times[0]:.2f} s to the first run, "
                f"then {1e3 * np.median(np.diff(times)):.1f} ms a run",
                flush=True,
            )
