"""Whether a cone program's infimum is only approached as x goes to infinity.

In eʳ ≤ t or 1 ≤ r·t, the entry t can fade to 0 but never get there. That matters if t has a positive multiplier and has
faded at a nearly optimal point. An LP then looks for a ray along which t fades for ever at no cost.
"""

from __future__ import annotations

import time
from collections.abc import Callable

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...certify.general.units import units
from ...cone_program import ConeProgram, Structure
from ...convex.cones import Exponential, Power, Rotated
from ...linalg.matrices import Array, or_one, scaled
from .choosing import suited
from .outcome import Call, Search, Source, Task
from .runs import logged_run
from .scalings import Scaling
from .schedule import BEFORE_POLISH, JudgedPoint

UNATTAINED = (
    "The model has no optimum: its best value, or one of its constraints, is only approached as the variables grow "
    "without limit, as in logistic regression on separated classes. Bound the variables, or add a penalty on them."
)
_FADED = 10  # an entry has faded if lowering it to 0 would gain no more than this many times the gap
_HALFWAY = -0.5  # between the LP's two possible optima: −1 if there is such a ray, and otherwise 0


def is_unattained(program: ConeProgram, near: JudgedPoint, source: Source, task: Task, search: Search) -> bool:
    """Whether this all but optimal point is only one on a way to infinity."""
    must_move = _rows_that_must_move(program, near, source.auxiliary_columns)
    if not must_move.any():
        return False
    lp, task = _ray_program(program, must_move), task.aside("for a way to infinity")._replace(may_ask=False)
    # An optimum of 0 changes nothing, so it needs no check.
    call = Call(suited(lp.structure)[0], BEFORE_POLISH, task.deadline - time.perf_counter(), {}, task.verbose)
    answer = logged_run(Scaling(lp), call, task)
    if answer.status == cp.OPTIMAL and answer.x is not None and lp.objective(answer.x) > _HALFWAY:
        return False
    return search(lp, task).objective < _HALFWAY


def _rows_that_must_move(program: ConeProgram, near: JudgedPoint, auxiliary_columns: Callable[[], Array]) -> Array:
    """The r of each faded t."""
    structure, natural = program.structure, program.derived(units)
    is_constant = np.diff(structure.A.indptr) == 0
    duals, slacks = abs(near.point.z), np.append(np.zeros(structure.linear), near.point.s)
    is_active = duals * natural.rows / natural.objective > slacks / natural.rows
    has_faded = is_active & (duals * slacks <= _FADED * near.judgement.excess) & ~is_constant
    found = np.zeros(len(program.b), bool)
    for cone, rows in structure.blocks:
        if isinstance(cone, Exponential):
            r = rows.start + cone.starts
            found[r] = has_faded[r + 2] & is_constant[r + 1] & (program.b[r + 1] > 0)
        elif isinstance(cone, Rotated | Power):
            is_base = cone.centre > 0
            is_floored = np.logical_or.reduceat(~is_base & is_constant[rows] & (program.b[rows] != 0), cone.starts)
            is_fading = is_floored & np.logical_or.reduceat(is_base & has_faded[rows], cone.starts)
            found[rows] = is_base & ~has_faded[rows] & is_fading[cone.owners]
    found &= ~is_constant
    if not found.any():
        return found
    # A term with a weight of 0, as in 0 · log p, has an epigraph variable that is free to go. That moves nothing else.
    is_in_one_row = np.bincount(structure.A.indices, minlength=len(program.c)) == 1
    is_loose = auxiliary_columns() & (program.c == 0) & is_in_one_row
    return found & (abs(structure.A) @ is_loose == 0)


def _ray_program(program: ConeProgram, must_move: Array) -> ConeProgram:
    """Move those rows by up to 1 in all, along a ray on which the objective does not rise."""
    structure, natural = program.structure, program.derived(units)
    signs, is_constant = _recession_signs(structure), np.diff(structure.A.indptr) == 0
    A = scaled(structure.A, np.where(signs, signs, 1) / natural.rows, natural.columns)
    P = scaled(structure.P[np.diff(structure.P.indptr) > 0], None, natural.columns)
    P = scaled(P, 1 / or_one(abs(P) @ np.ones(len(program.c))))
    gain, cost = must_move @ A, program.c * natural.columns / natural.objective
    kept, moved = A[(signs == 0) & ~is_constant], A[(signs != 0) & ~is_constant]
    A = sp.vstack([P, kept, moved, sp.csr_array(-np.array([cost, gain]))], format="csr")
    b = np.append(np.zeros(A.shape[0] - 1), 1)
    return ConeProgram(Structure(sp.csr_array(structure.P.shape), A, P.shape[0] + kept.shape[0]), -gain, 0.0, b)


def _recession_signs(structure: Structure) -> Array:
    """Along the ray a row may only keep its value, or move in the direction of its sign."""
    signs = np.zeros(structure.A.shape[0])
    signs[structure.equalities : structure.linear] = 1
    for cone, rows in structure.blocks:
        signs[rows] = cone.centre
        if isinstance(cone, Exponential):
            signs[rows.start + cone.starts + 1] = 0
    return signs
