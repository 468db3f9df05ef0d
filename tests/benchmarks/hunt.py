"""Look for wrong answers and refusals among many seeded random problems. `--seed` picks a fresh set."""

from collections import Counter
from functools import partial

import convexfit as cf
from convexfit.engines.backends import installed
from tests import catalogue, exact

from .harness import workload


def tally(title, check, seeds):
    counts = Counter()
    for seed in seeds:
        try:
            outcome, detail = ("wrong", fault) if (fault := check(seed)) else ("right", None)
        except cf.SpecError:
            outcome, detail = "not for this solver", None
        except (cf.SolveError, cf.InfeasibleError) as error:
            outcome, detail = "refused", error
        counts[outcome] += 1
        if detail:
            print(f"    {outcome}: case {seed}: {str(detail)[:150]}", flush=True)
    print(f"{title}: {', '.join(f'{count:,} {outcome}' for outcome, count in counts.most_common())}", flush=True)


def against_twin(seed, shapes=catalogue.SMALL, solver="auto"):
    case = catalogue.case(seed, shapes)
    return case.fault(case.solve(solver=solver, time_limit=20))


def seeds(rng, count):
    first = int(rng.integers(10**6)) * 10**5
    return range(first, first + count)


@workload
def hunt_exact(rng):
    tally("Five models against exact arithmetic", exact.fault, seeds(rng, 20_000))
    for solver in installed():
        tally(f"The same on {solver}", partial(exact.fault, solver=solver), seeds(rng, 1000))


@workload
def hunt_twins(rng):
    tally("Any spec against a well-scaled twin", against_twin, seeds(rng, 5000))
    tally("The same, tall or wide", partial(against_twin, shapes=catalogue.LARGE), seeds(rng, 200))
