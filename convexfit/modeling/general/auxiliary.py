"""Auxiliary programs, each of which answers a question about another, such as whether it is feasible or unbounded."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ...certify.general.units import units
from ...cone_program import ConeProgram, Structure
from ...linalg.matrices import EPS, Array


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
