"""Look for wrong answers and refusals among many seeded random problems.

python -m tests.benchmarks hunt_kinds [--seed N]        20,000 mixed cases; `--seed` picks a fresh set
python -m tests.benchmarks.hunt [KIND ...] --count 200  that many seeds of each kind, from `--first`
python -m tests.benchmarks.hunt KIND --case 17          one case, with its spec and any traceback
"""

import argparse
import time
import warnings
from collections import Counter
from functools import partial

import numpy as np

import convexfit as cf
from tests import catalogue, exact, kinds
from tests.back_ends import BACK_ENDS
from tests.kinds import losses
from tests.kinds.trial import Trial, from_case

from .harness import workload

OUTCOMES = ("right", "wrong", "refused", "crashed", "unjudged", "unsuited")


def awkward(seed):
    model, lam, A, b = exact.awkward(seed)
    return Trial(model, exact.spec_of(model, lam), A, b, lambda fit: exact.fault_of(fit, model, lam, A, b))


MAKERS = {
    **{kind: partial(kinds.trial, kind) for kind in kinds.KINDS},
    "exact": awkward,
    "twin": lambda seed: from_case(catalogue.case(seed)),
    "large_twin": lambda seed: from_case(catalogue.case(seed, catalogue.LARGE)),
    "large_classes_or_counts": lambda seed: losses.classes_or_counts(np.random.default_rng(seed), losses.LARGE),
}


def outcome_of(trial, solver):
    try:
        return trial.outcome(solver=solver, time_limit=20)
    except Exception as error:
        is_unsuited = isinstance(error, cf.SpecError) and solver != "auto"
        return "unsuited" if is_unsuited else "crashed", repr(error)


def hunt(names, seeds, solver="auto"):
    """Print each failure as it is found, and then the counts by kind."""
    counts, seconds = Counter(), Counter()
    for name in names:
        for seed in seeds:
            start, trial = time.perf_counter(), MAKERS[name](seed)
            (outcome, reason), terms = outcome_of(trial, solver), "own" if trial.is_own else "built-in"
            for row in (name, terms), ("all", terms):
                counts[row, outcome] += 1
                seconds[row] += time.perf_counter() - start
            if outcome not in ("right", "unsuited"):
                print(
                    f"    {outcome}: {name} --case {seed} ({trial.name}): {' '.join(reason.split())[:150]}", flush=True
                )
    print(f"{'solver: ' + solver:<30}{''.join(f'{each:>10}' for each in OUTCOMES)}{'seconds':>10}")
    for row in sorted(seconds, key=lambda row: ([*names, "all"].index(row[0]), row[1])):
        print(
            f"{row[0]:<20}{row[1]:<10}{''.join(f'{counts[row, each]:>10,}' for each in OUTCOMES)}{seconds[row]:>10.1f}"
        )
    print(f"To rerun a case: python -m tests.benchmarks.hunt KIND --case SEED --solver {solver}", flush=True)


def seeds(rng, count):
    first = int(rng.integers(10**6)) * 10**5
    return range(first, first + count)


@workload
def hunt_kinds(rng):
    hunt(kinds.KINDS, seeds(rng, -(-20_000 // len(kinds.KINDS))))


@workload
def hunt_exact(rng):
    hunt(["exact"], seeds(rng, 20_000))
    for solver in BACK_ENDS:
        hunt(["exact"], seeds(rng, 1000), solver)


@workload
def hunt_twins(rng):
    hunt(["twin"], seeds(rng, 5000))
    hunt(["large_twin"], seeds(rng, 200))


@workload
def hunt_losses(rng):
    names = ["classes_or_counts", "categories", "nearly_separated", "extreme_counts"]
    hunt(names, seeds(rng, 2000))
    hunt(["large_classes_or_counts"], seeds(rng, 100))
    for solver in BACK_ENDS:
        hunt(names, seeds(rng, 50), solver)


@workload
def hunt_within(rng):
    names = ["within", "within_planted", "within_too_low"]
    hunt(names, seeds(rng, 2000))
    for solver in BACK_ENDS:
        hunt(names, seeds(rng, 30), solver)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="KIND", help=f"any of {', '.join(MAKERS)}")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--case", type=int)
    parser.add_argument("--solver", default="auto")
    args = parser.parse_args()
    if unknown := set(args.names) - set(MAKERS):
        parser.error(f"no kind is called {', '.join(sorted(unknown))}")
    names = args.names or list(kinds.KINDS)
    warnings.simplefilter("ignore")
    if args.case is None:
        hunt(names, range(args.first, args.first + args.count), args.solver)
        return
    for name in names:
        trial = MAKERS[name](args.case)
        outcome, reason = trial.outcome(solver=args.solver)
        print(trial.name, trial.spec, f"{outcome}: {reason}" if reason else outcome, sep="\n")


if __name__ == "__main__":
    main()
