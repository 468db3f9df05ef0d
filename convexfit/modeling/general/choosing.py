"""The class of a program, and the solvers that suit each class."""

from __future__ import annotations

import numpy as np

from ...cone_program import Structure
from ...conic.backends import Backend, installed
from ...convex.cones import Exponential, Power, SecondOrder, Semidefinite

# The first cone that a program has, in this order, names its class.
_CLASSES = {"SDP": Semidefinite, "EXP": Exponential, "POW": Power, "SOCP": SecondOrder}
# Each is tried in turn until an answer passes the check. The order is by their record on the public test sets.
_SOLVERS = {
    "LP": ("HIGHS", "PIQP", "CLARABEL"),
    "QP": ("PIQP", "CLARABEL", "HIGHS"),
    "SOCP": ("CLARABEL", "ECOS", "SCS"),
    "EXP": ("CLARABEL", "ECOS", "SCS"),
    "POW": ("CLARABEL", "SCS"),
    "SDP": ("CLARABEL", "SCS"),
    "MILP": ("HIGHS",),
}
# An interior-point method beats the simplex method on an LP with many rows, or many entries in long rows and columns.
_MANY = 20_000
_LONG = 40
_INTEGER_SOLVERS = ("GUROBI", "MOSEK", "CPLEX", "SCIP")
# Clarabel's work grows with the cube of the entries in a matrix's triangle, and SCS's only with the cube of its order.
_CLARABEL_SECONDS = 3e-10  # for each unit of that cube, as measured
_QUICK = 0.02  # seconds; if Clarabel would take longer, SCS gets that long first
_HUGE_CONE = 7500  # entries; past this Clarabel, which would store their square, is not tried
# While another solver is untried, one gets so many seconds, and so many more for each entry of A and P.
_PATIENCE = 10.0
_PATIENCE_PER_ENTRY = 2e-5
_MORE_PATIENCE = 10  # times as much on their second turn; the third has no limit

_TOLERANCE = 1e-6  # what an interior-point method reliably gives on curved cones
_POLISHED_TOLERANCE = 1e-8  # polish takes an LP or QP to rounding


def classify(structure: Structure) -> str:
    """LP, QP, SOCP, SDP, EXP or POW, with MI in front if some variables are whole numbers."""
    curved = (name for name, kind in _CLASSES.items() if any(isinstance(cone, kind) for cone in structure.cones))
    name = next(curved, "QP" if structure.P.nnz else "LP")
    return f"MI{name}" if len(structure.integers) else name


def suited(structure: Structure) -> list[Backend]:
    """The installed solvers for this program, in the order to try them."""
    names = _SOLVERS.get(classify(structure), _INTEGER_SOLVERS)
    if classify(structure) == "LP" and _is_hard_to_pivot(structure):
        names = ("PIQP", "HIGHS", "CLARABEL")
    return [Backend(name) for name in names if name in installed()]


def _is_hard_to_pivot(structure: Structure) -> bool:
    A = structure.A
    if A.nnz < _MANY:
        return False
    lengths = np.diff(A.indptr)
    is_dense_entry = (np.repeat(lengths, lengths) > _LONG) & (np.bincount(A.indices) > _LONG)[A.indices]
    return bool(np.count_nonzero(lengths > 1) > _MANY or 2 * np.count_nonzero(is_dense_entry) > A.nnz)


def turns(structure: Structure, named: Backend | None) -> list[tuple[Backend, float]]:
    """Who runs, in order, and for how many seconds at most. A solver that ended within its time does not run again."""
    if named:
        return [(named, np.inf)]
    backends, head_start = suited(structure), []
    patience = _PATIENCE + _PATIENCE_PER_ENTRY * (structure.A.nnz + structure.P.nnz)
    for cone in structure.cones:
        if isinstance(cone, Semidefinite):
            if cone.sizes.max() > _HUGE_CONE:
                return [(Backend("SCS"), np.inf)]
            expected = _CLARABEL_SECONDS * (cone.sizes.astype(float) ** 3).sum()
            head_start = [(Backend("SCS"), expected)] if expected > _QUICK else []
            patience += _MORE_PATIENCE * expected
    return head_start + [(each, patience * more) for more in (1, _MORE_PATIENCE, np.inf) for each in backends]


def default_tolerance(structure: Structure) -> float:
    return _TOLERANCE if structure.cones or len(structure.integers) else _POLISHED_TOLERANCE
