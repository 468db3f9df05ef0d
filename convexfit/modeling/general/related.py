"""Programs that answer a question about another: is it feasible, is it unbounded, is its optimum attained?"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ...certify.general.units import units
from ...cone_program import ConeProgram, Point, Structure
from ...convex.cones import Exponential, Power, Rotated
from ...linalg.matrices import EPS, Array, or_one, scaled

# An entry has faded if lowering it to 0 would gain no more than this many times the gap.
FADED = 10


def itself(program: ConeProgram) -> ConeProgram:
    return program


def feasibility(program: ConeProgram) -> ConeProgram:
    structure = program.structure
    return ConeProgram(replace(structure, P=sp.csr_array(structure.P.shape)), np.zeros(len(program.c)), 0.0, program.b)


def linear_part(program: ConeProgram) -> ConeProgram:
    """The feasibility of the linear rows alone."""
    structure, rows = program.structure, slice(program.structure.linear)
    return feasibility(replace(program, structure=replace(structure, A=structure.A[rows], cones=()), b=program.b[rows]))


def least_violation(program: ConeProgram) -> ConeProgram:
    """Minimise t ≥ −1 such that t natural units of room, in each inequality and cone, make the program feasible.

    If t > 0, the dual without its first inequality is a proof of infeasibility from the rows that need that room.
    """
    structure, n, first = program.structure, len(program.c), program.structure.equalities
    sizes = program.derived(units).rows
    centres = [cone.centre_in(sizes[rows]) for cone, rows in structure.blocks]
    room = sp.csr_array(np.concatenate([np.zeros(first), sizes[first : structure.linear], *centres])[:, None])
    A, t = sp.hstack([structure.A, room], format="csr"), np.arange(n + 1.0) == n
    A = sp.vstack([A[:first], sp.csr_array(t[None]), A[first:]], format="csr")
    widened = Structure(sp.csr_array((n + 1, n + 1)), A, first, structure.cones)
    return ConeProgram(widened, t.astype(float), 0.0, np.insert(program.b, first, 1))


def projection(program: ConeProgram, x: Array) -> ConeProgram:
    """The shortest step from x, in natural units, that meets the linear rows."""
    centred = linear_part(program).centred(x)
    metric = sp.diags_array(program.derived(units).columns ** -2.0, format="csr")
    _, terms = program.residuals(np.append(x, np.zeros(len(program.b))))
    is_rounding = abs(centred.b) <= EPS * terms[len(x) : len(x) + len(centred.b)]
    return ConeProgram(replace(centred.structure, P=metric), centred.c, 0.0, centred.b * ~is_rounding)


def relaxed(program: ConeProgram) -> ConeProgram:
    return replace(program, structure=replace(program.structure, integers=np.zeros(0, int)))


def fixed(program: ConeProgram, x: Array) -> ConeProgram:
    """With the integers held at their values in x, by equalities that come first."""
    structure, integers = program.structure, program.structure.integers
    A = sp.vstack([sp.eye_array(len(x), format="csr")[integers], structure.A], format="csr")
    held = Structure(structure.P, A, len(integers) + structure.equalities, structure.cones)
    return ConeProgram(held, program.c, program.d, np.append(-x[integers], program.b))


def recession(program: ConeProgram) -> ConeProgram:
    """Minimise cᵀray over A·ray in K, P·ray = 0 and cᵀray ≥ −1 natural unit. If it is not 0, the ray is a descent."""
    structure, first = program.structure, program.structure.equalities
    flat = structure.P[np.diff(structure.P.indptr) > 0]
    A = sp.vstack([flat, structure.A[:first], sp.csr_array(program.c[None]), structure.A[first:]], format="csr")
    b = np.zeros(A.shape[0])
    b[flat.shape[0] + first] = program.derived(units).objective
    cone = Structure(sp.csr_array(structure.P.shape), A, flat.shape[0] + first, structure.cones)
    return ConeProgram(cone, program.c, 0.0, b)


def escape(
    program: ConeProgram, point: Point, gap: float, auxiliary_columns: Callable[[], Array]
) -> ConeProgram | None:
    """An LP whose optimum is −1 if the infimum is only approached as x goes to infinity, and otherwise 0.

    In eʳ ≤ t or 1 ≤ r·t, the entry t can fade to 0 but never get there. That matters if t has a price and has faded,
    which is when this gives a program. The LP looks for a ray that lets t fade for ever at no cost.
    """
    structure, natural = program.structure, program.derived(units)
    linear, m = structure.linear, len(program.b)
    is_constant = np.diff(structure.A.indptr) == 0
    duals, values = abs(point.z), np.append(np.zeros(linear), point.s)
    is_priced = duals * natural.rows / natural.objective > values / natural.rows
    has_faded = is_priced & (duals * values <= FADED * gap) & ~is_constant
    # Along the ray a row may only keep its value, or move in the direction of its sign.
    signs, is_wanted = np.zeros(m), np.zeros(m, bool)
    signs[structure.equalities : linear] = 1
    for cone, rows in structure.blocks:
        starts, signs[rows] = rows.start + cone.starts, cone.centre
        if isinstance(cone, Exponential):
            signs[starts + 1] = 0
            is_wanted[starts] = has_faded[starts + 2] & is_constant[starts + 1] & (program.b[starts + 1] > 0)
        elif isinstance(cone, Rotated | Power):
            is_base = cone.centre > 0
            is_pulled = np.logical_or.reduceat(~is_base & is_constant[rows] & (program.b[rows] != 0), cone.starts)
            is_fading = is_pulled & np.logical_or.reduceat(is_base & has_faded[rows], cone.starts)
            is_wanted[rows] = is_base & ~has_faded[rows] & is_fading[cone.owners]
    if not (is_wanted := is_wanted & ~is_constant).any():
        return None
    # A term with a weight of 0, as in 0 · log p, has an epigraph variable that is free to go. That moves nothing else.
    is_in_one_row = np.bincount(structure.A.indices, minlength=len(program.c)) == 1
    is_loose = auxiliary_columns() & (program.c == 0) & is_in_one_row
    if not (is_wanted := is_wanted & (abs(structure.A) @ is_loose == 0)).any():
        return None
    A = scaled(structure.A, np.where(signs, signs, 1) / natural.rows, natural.columns)
    P = scaled(structure.P[np.diff(structure.P.indptr) > 0], None, natural.columns)
    P = scaled(P, 1 / or_one(abs(P) @ np.ones(len(program.c))))
    gain, cost = is_wanted @ A, program.c * natural.columns / natural.objective
    kept, moved = A[(signs == 0) & ~is_constant], A[(signs != 0) & ~is_constant]
    A = sp.vstack([P, kept, moved, sp.csr_array(-np.array([cost, gain]))], format="csr")
    b = np.append(np.zeros(A.shape[0] - 1), 1)
    return ConeProgram(Structure(sp.csr_array(structure.P.shape), A, P.shape[0] + kept.shape[0]), -gain, 0.0, b)
