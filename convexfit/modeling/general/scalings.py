"""The changes of origin and units that a solver is given a program in. Each leaves the cones as they are."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from ...certify.general.units import ties, units
from ...cone_program import ConeProgram, Point, Structure, row_peaks
from ...convex.cones import Exponential, Semidefinite, Triangles
from ...linalg.matrices import Array, or_one, scaled

# Rebalancing moves a row's unit only once its slack or multiplier is this many times off, so as to chase no noise.
LEEWAY = 10.0
# Zooming makes A dense, and has a dense matrix for each cone. Neither may have more entries than this.
MOST_ZOOMED = 2_000_000
# It keeps the columns of A apart by this much, so that dependent ones do not blow up.
LEAST_SINGULAR_VALUE = 1e-14


@dataclass(frozen=True, eq=False)
class Scaling:
    """x = `origin` + `columns` @ x̂, ŝ = `rows` @ s, and the objective is divided by `objective`.

    `units` holds the size of each row that counts as 1.
    """

    given: ConeProgram
    name: str = ""
    origin: Array | None = None
    rows: sp.csr_array | None = None
    columns: sp.csr_array | None = None
    objective: float = 1.0
    units: Array | None = None

    @cached_property
    def program(self) -> ConeProgram:
        program = self.given if self.origin is None else self.given.centred(self.origin)
        structure, columns = program.structure, self.columns
        if self.rows is None or columns is None:
            return program
        P = _product(columns.T.tocsr(), structure.P, columns) / self.objective
        A = _product(self.rows, structure.A, columns)
        c, d = program.c @ columns / self.objective, program.d / self.objective
        return ConeProgram(replace(structure, P=P, A=A), c, d, self.rows @ program.b)

    def step(self, x: Array) -> Array:
        return x if self.columns is None else self.columns @ x

    def primal(self, x: Array) -> Array:
        return self.step(x) if self.origin is None else self.origin + self.step(x)

    def dual(self, z: Array) -> Array:
        return z if self.rows is None else z @ self.rows * self.objective

    def scaled_dual(self, z: Array) -> Array:
        """The reverse of `dual`."""
        from scipy.sparse.linalg import spsolve

        return z if self.rows is None else spsolve(self.rows.T, z) / self.objective


def _product(left: sp.csr_array, middle: sp.csr_array, right: sp.csr_array) -> sp.csr_array:
    is_dense = right.nnz > right.shape[0] and middle.nnz > 0
    found = sp.csr_array(left @ (middle @ right.toarray()) if is_dense else left @ middle @ right)
    found.eliminate_zeros()
    found.sort_indices()
    return found


def _diagonal(entries: Array) -> sp.csr_array:
    return sp.csr_array((entries, np.arange(len(entries)), np.arange(len(entries) + 1)), (len(entries),) * 2)


def _row_map(structure: Structure, sizes: Array) -> sp.csr_array:
    """Divide each row by its size. In an exponential cone, r is shifted to make up for the size of t."""
    found = _diagonal(1 / sizes)
    for cone, own in structure.blocks:
        if isinstance(cone, Exponential):
            r = own.start + cone.starts
            found = found - sp.csr_array((np.log(sizes[r + 2] / sizes[r + 1]) / sizes[r], (r, r + 1)), found.shape)
    return found


def equilibrated(program: ConeProgram) -> Scaling:
    natural = program.derived(units)
    rows, columns = _row_map(program.structure, natural.rows), _diagonal(natural.columns)
    return Scaling(program, "rescaled", None, rows, columns, natural.objective, natural.rows)


def centred(program: ConeProgram, point: Point) -> Scaling:
    """In the user's own units, and free of any offset."""
    return Scaling(program, "centred", point.x)


def rebalanced(program: ConeProgram, point: Point, objective_unit: float) -> Scaling:
    """Centred, and in units where no slack or multiplier is much above 1."""
    structure, natural = program.structure, program.derived(units)
    least, most = abs(structure.A @ point.x + program.b) / LEEWAY, LEEWAY * objective_unit / abs(point.z)
    # A unit of at least `least` keeps the slack small, and one of at most `most` the multiplier.
    wanted = np.where(least > most, np.sqrt(least * most), np.clip(natural.rows, least, most))
    sizes = np.exp2(ties(structure) @ np.log2(wanted))
    for cone, own in structure.blocks:
        if isinstance(cone, Exponential):
            r = own.start + cone.starts
            sizes[r], sizes[r + 1], sizes[r + 2] = wanted[r + 1], wanted[r + 1], wanted[r + 2]
    peaks = row_peaks(sp.csr_array(scaled(structure.A, 1 / sizes).T))
    peaks = np.maximum(peaks, np.sqrt(abs(structure.P.diagonal()) / objective_unit))
    columns = _diagonal(np.where(peaks > 0, 1 / peaks, natural.columns))
    return Scaling(program, "rebalanced", point.x, _row_map(structure, sizes), columns, objective_unit, sizes)


def can_zoom(structure: Structure) -> bool:
    m, n = structure.A.shape
    matrices = [cone for cone in structure.cones if isinstance(cone, Semidefinite)]
    return bool(matrices) and max((m + n) * n, (matrices[0].sizes.astype(float) ** 2).sum()) <= MOST_ZOOMED


def zoomed(program: ConeProgram, point: Point, objective_unit: float) -> Scaling:
    """Like `rebalanced`, but each matrix is scaled along its eigenvectors, and A gets orthonormal columns.

    An interior-point method stalls when its matrices have eigenvalues too far apart, as they must if the optimum is at
    infinity. In this scaling it can go on.
    """
    structure, natural, plain = program.structure, program.derived(units), rebalanced(program, point, objective_unit)
    slack, dual = np.append(np.zeros(structure.linear), point.s) / natural.rows, point.z * natural.rows / objective_unit
    [(cone, own)] = [(cone, own) for cone, own in structure.blocks if isinstance(cone, Semidefinite)]
    blocks, others = {}, sp.csr_array(plain.rows)
    for batch in cone.triangles:
        for number, entries in zip(batch.cones, own.start + batch.entries, strict=True):
            S, Z = batch.matrices(np.array([slack[entries], dual[entries]]))
            blocks[number] = _congruence(batch, _balancer(S, Z)) / natural.rows[entries]
    before, after = others[: own.start, : own.start], others[own.stop :, own.stop :]
    rows = sp.csr_array(sp.block_diag([before, *(blocks[number] for number in sorted(blocks)), after], format="csr"))
    curvatures = np.diag(np.sqrt(abs(structure.P.diagonal()) / objective_unit))
    tall = np.vstack([rows @ structure.A.toarray(), curvatures])
    lengths = or_one(np.linalg.norm(tall, axis=0))
    R = np.linalg.qr(np.vstack([tall / lengths, LEAST_SINGULAR_VALUE * np.eye(len(lengths))]), mode="r")
    columns = scipy.linalg.solve_triangular(R, np.eye(len(R)), check_finite=False) / lengths[:, None]
    return Scaling(program, "zoomed", point.x, rows, sp.csr_array(columns), objective_unit, plain.units)


def _balancer(S: Array, Z: Array) -> Array:
    """T such that neither TᵀST nor T⁻¹ZT⁻ᵀ is much above the identity."""
    slacks, U = np.linalg.eigh(S)
    duals = np.einsum("ij,ik,kj->j", U, Z, U)
    roots = np.sqrt(np.maximum(slacks, 1 / np.maximum(duals, 1 / max(slacks[-1], 1))))
    duals, V = np.linalg.eigh((U * roots).T @ Z @ (U * roots))
    return (U / roots) @ V * np.maximum(duals, 1) ** 0.25


def _congruence(batch: Triangles, T: Array) -> Array:
    """S ↦ TᵀST, as a matrix on triangles."""
    i, j, factors = batch.i, batch.j, batch.factors
    return (T[i][:, i] * T[j][:, j] + T[i][:, j] * T[j][:, i]).T * np.outer(factors, factors) / 2
