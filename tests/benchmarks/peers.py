"""Peers that may not be installed, and peers whose speed depends on a tolerance."""

import importlib
from functools import partial

import numpy as np

from .harness import ACCURATE


def installed(name):
    """The module, or None."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def loosest(peer, objective, least):
    """`peer` at the loosest of a few tolerances at which it is accurate, or else at the tightest."""
    for tol in 10.0 ** np.arange(-3, -15, -1):
        if np.all(objective(peer(tol)) <= least * (1 + ACCURATE)):
            break
    return partial(peer, tol)
