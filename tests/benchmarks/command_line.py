"""Reading a CSV file beside pandas.read_csv, and whole commands from start to exit. The data is simulated."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import convexfit as cf

from .harness import race, timed, workload


def _measure(A, b, words):
    import pandas as pd

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        header = ",".join(["y", *(f"v{j}" for j in range(A.shape[1]))])
        np.savetxt(path, np.column_stack([b, A]), "%.6f", ",", header=header, comments="")
        size = "{:,} × {:,}".format(*A.shape)
        peers = {"pandas.read_csv": timed(lambda: pd.read_csv(path), budget=3)}
        race(f"read_table, {size}", lambda: cf.read_table(path, "y"), peers)
        for command in words:
            line = [sys.executable, "-m", "convexfit.cli", *command.split(), path, "--target", "y"]
            run = timed(lambda line=line: subprocess.run(line, check=True, capture_output=True), budget=4)
            print(f"convexfit {command}, {size}, start to exit: {run.seconds:.2f} s", flush=True)


@workload
def command_line_wide(rng):
    A = rng.normal(size=(295, 8141))
    b = np.sign(A[:, :20].sum(axis=1) + rng.normal(size=len(A)))
    _measure(A, b, ["cv --model ridge", "cv --model lasso"])


@workload
def command_line_tall(rng):
    A = rng.normal(size=(1_000_000, 20))
    _measure(A, A @ rng.normal(size=20) + rng.standard_t(3, size=len(A)), ["fit --model l2", "fit --model l1"])
