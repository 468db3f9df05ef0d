"""What `benchmark` costs beyond the solvers' own time."""

import time

import convexfit as cf

from .harness import workload


def beyond_solving(problems):
    start = time.perf_counter()
    report = cf.benchmark(problems, solvers=dict.fromkeys(range(10), "CLARABEL"))
    return time.perf_counter() - start - sum(row.seconds for row in report)


@workload
def benchmark_overhead(rng):
    """The difference between 11 problems and one leaves out the start of the workers."""
    for shape in ((50, 5), (2000, 50)):
        problem = cf.lasso(5), rng.normal(size=shape), rng.normal(size=shape[0])
        one, many = (min(beyond_solving(dict.fromkeys(range(count), problem)) for _ in range(2)) for count in (1, 11))
        per_run = (many - one) / 100
        print(
            f"benchmark, lasso {shape[0]:,} × {shape[1]}: {one - 10 * per_run:.2f} s to start, "
            f"then {1e3 * per_run:.1f} ms a run",
            flush=True,
        )
