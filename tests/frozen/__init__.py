"""Problems that once went wrong, stored as data so that no edit of a generator changes them.

To keep another, pass its name and fields to `add`: those of a `catalogue.Case`, or an exact problem's four.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from tests.catalogue import Case

FOLDER = Path(__file__).parent


def load(file):
    """The fields of each problem, by name."""
    problems = defaultdict(dict)
    with np.load(FOLDER / file) as stored:
        for key, value in stored.items():
            name, field = key.split("/")
            problems[name][field] = value if value.ndim else value.item()
    return dict(problems)


def add(file, name, fields):
    problems = {**(load(file) if (FOLDER / file).exists() else {}), name: fields}
    arrays = {f"{each}/{field}": value for each in problems for field, value in problems[each].items()}
    np.savez_compressed(FOLDER / file, **{key: value for key, value in arrays.items() if value is not None})


def twin_cases():
    return [Case(**{"name": name, "weights": None, **fields}) for name, fields in load("twins.npz").items()]


def exact_problems():
    """The model, lam, A and b of each."""
    return load("exact.npz")
