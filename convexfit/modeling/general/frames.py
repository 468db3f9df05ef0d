"""The coordinates that a solver is given a program in. Each leaves the cones as they are."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...certify.general.units import ties, units
from ...cone_program import ConeProgram, Point, row_peaks
from ...convex.cones import Exponential
from ...linalg.matrices import Array, scaled

# Rebalancing moves a row's unit only once its slack or multiplier is this many times off, so as to chase no noise.
LEEWAY = 10.0


@dataclass(frozen=True, eq=False)
class Frame:
    """x = `origin` + `columns` · x̂. Each row and the objective are divided by their units, `rows` and `objective`."""

    given: ConeProgram
    name: str = ""
    origin: Array | None = None
    rows: Array | None = None
    columns: Array | float = 1.0
    objective: float = 1.0

    @cached_property
    def _row_map(self) -> sp.csr_array:
        """An exponential cone's last row can have a unit of its own, since r − κs, s, t·e^−κ is the same cone."""
        found = sp.diags_array(1 / self.rows, format="csr")
        for cone, own in self.given.structure.blocks:
            if isinstance(cone, Exponential):
                r = own.start + cone.starts
                shifts = np.log(self.rows[r + 2] / self.rows[r + 1])
                found = found - sp.csr_array((shifts / self.rows[r], (r, r + 1)), found.shape)
        return found

    @cached_property
    def program(self) -> ConeProgram:
        program = self.given if self.origin is None else self.given.centred(self.origin)
        if self.rows is None:
            return program
        structure, columns = program.structure, np.asarray(self.columns)
        P = scaled(structure.P, columns / self.objective, columns)
        A = scaled(self._row_map @ structure.A, None, columns)
        A.eliminate_zeros()
        A.sort_indices()
        c, d = program.c * columns / self.objective, program.d / self.objective
        return ConeProgram(replace(structure, P=P, A=A), c, d, self._row_map @ program.b)

    def step(self, x: Array) -> Array:
        return x * self.columns

    def primal(self, x: Array) -> Array:
        return self.step(x) if self.origin is None else self.origin + self.step(x)

    def dual(self, z: Array) -> Array:
        return z if self.rows is None else z @ self._row_map * self.objective

    def scaled_dual(self, z: Array) -> Array:
        """The reverse of `dual`. The shifts add nothing when they are applied twice, so one correction is exact."""
        if self.rows is None:
            return z
        first = z * self.rows / self.objective
        return first + (z - self.dual(first)) * self.rows / self.objective


def equilibrated(program: ConeProgram) -> Frame:
    natural = program.derived(units)
    return Frame(program, "rescaled", None, natural.rows, natural.columns, natural.objective)


def centred(program: ConeProgram, point: Point) -> Frame:
    """In the user's own units, and free of any offset."""
    return Frame(program, "centred", point.x)


def rebalanced(program: ConeProgram, point: Point, worth: float) -> Frame:
    """Centred, and with units in which no slack or multiplier is much above 1 if the objective counts `worth` as 1."""
    structure, natural = program.structure, program.derived(units)
    slacks = abs(structure.A @ point.x + program.b)
    least, most = slacks / LEEWAY, LEEWAY * worth / abs(point.z)
    rows = np.where(least > most, np.sqrt(least * most), np.clip(natural.rows, least, most))
    tied = np.exp2(ties(structure) @ np.log2(rows))
    for cone, own in structure.blocks:
        if isinstance(cone, Exponential):
            r = own.start + cone.starts
            tied[r] = tied[r + 1] = rows[r + 1]
            tied[r + 2] = rows[r + 2]
    pulls = row_peaks(sp.csr_array(scaled(structure.A, 1 / tied).T))
    pulls = np.maximum(pulls, np.sqrt(abs(structure.P.diagonal()) / worth))
    return Frame(program, "rebalanced", point.x, tied, np.where(pulls > 0, 1 / pulls, natural.columns), worth)
