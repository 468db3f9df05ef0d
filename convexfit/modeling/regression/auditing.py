"""Check our reading of a model against cvxpy's own evaluation of it, at a random point.

The tests do that for every atom, on the releases that they run on. A later release may give an atom another meaning,
so there each model is checked.
"""

from __future__ import annotations

import re

import cvxpy as cp
import numpy as np

from .. import atoms
from ..affine import Reader, Unreadable
from ..trees import all_nodes, sense, value_at
from .pieces import PieceSum

NEWEST_TESTED = (1, 10)
# At a random point nothing cancels, so rounding is far below this, and a misreading far above.
_AGREEMENT = 1e-8


def is_tested_release() -> bool:
    return tuple(map(int, re.findall(r"\d+", cp.__version__)[:2])) <= NEWEST_TESTED


def is_read_rightly(problem: cp.Problem, read: Reader) -> bool:
    """Whether the objective, each side of a constraint and each curved atom have the values that we take them to."""
    rng = np.random.default_rng(0)
    point = {each.id: rng.normal(size=each.size) for each in problem.variables()}
    curved = [node for node in all_nodes(problem) if type(node) in atoms.CURVED_ATOMS]
    signed = [(problem.objective.expr, sense(problem))]
    signed += [(side, 1.0) for constraint in problem.constraints for side in constraint.args]
    signed += [(node, -1.0 if type(node) is atoms.Minimum else 1.0) for node in curved]
    for node, sign in signed:
        weights = sign * rng.uniform(1, 2, node.size)
        try:
            terms = PieceSum(node, weights, read)
        except Unreadable:  # it has a reading only as part of something larger
            continue
        theirs = value_at(node, point)
        size = abs(weights) @ abs(theirs) + abs(terms.constant)
        if not abs(terms.at(point) - weights @ theirs) <= _AGREEMENT * size:
            return False
    return True
