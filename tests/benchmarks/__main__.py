"""Run the benchmarks: python -m tests.benchmarks [WORKLOAD or MODULE ...] [--seed N] [--threads N]"""

import argparse
import importlib
import os
import pkgutil
import warnings
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads, or modules of this folder; all by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", default="1")
    parser.add_argument("--list", action="store_true", help="show the workloads and stop")
    args = parser.parse_args()
    # BLAS reads these when NumPy is first imported.
    for library in ("OPENBLAS", "OMP", "MKL", "NUMBA", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = args.threads
    import numpy as np

    from .harness import WORKLOADS

    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "__main__":
            importlib.import_module(f".{module.name}", __package__)
    homes = {name: function.__module__.rpartition(".")[2] for name, function in WORKLOADS.items()}
    if unknown := set(args.names) - {*homes, *homes.values()}:
        parser.error(f"no workload or module is called {', '.join(sorted(unknown))}; --list shows them")
    warnings.simplefilter("ignore")
    for name, function in WORKLOADS.items():
        if args.list:
            print(f"{homes[name]:<16}{name}")
        elif not args.names or {name, homes[name]} & set(args.names):
            function(np.random.default_rng(args.seed))


if __name__ == "__main__":
    main()
