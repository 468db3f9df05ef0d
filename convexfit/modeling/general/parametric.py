"""The map from a problem's parameters to its cone program, learnt by compiling it at unit values."""

from __future__ import annotations

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...cone_program import ConeProgram
from ...linalg.matrices import Array
from ...quiet import compiling
from ..trees import attributes
from .compiled import Compiled

# A unit value is this large, so that no constant term costs its coefficients a digit.
UNIT = 2.0**200
# The map must give what cvxpy does, to this share of the terms.
AGREEMENT = 1e-12


class Parametric:
    """(c, d, b) = `offset` + `slopes` @ the parameters' entries."""

    def __init__(self, like: ConeProgram, parameters: list[cp.Parameter], offset: Array, slopes: sp.csr_array) -> None:
        self._structure, self._parameters, self._offset, self._slopes = like.structure, parameters, offset, slopes

    @classmethod
    def of(cls, problem: cp.Problem, current: Compiled) -> Parametric | None:
        """None if the parameters reach the matrices too, or reach the vectors other than linearly."""
        parameters = problem.parameters()
        with compiling():
            if not (all(map(_is_plain, parameters)) and problem.is_dpp()):
                return None
        given = [each.value for each in parameters]
        ends = np.cumsum([each.size for each in parameters], dtype=int)

        def compiled_at(entries: Array) -> Array | None:
            for parameter, own in zip(parameters, np.split(entries, ends), strict=False):
                parameter.save_value(own.reshape(parameter.shape))
            program = Compiled(problem, current).program
            return _vectors(program) if program.structure is current.program.structure else None

        count, columns = sum(each.size for each in parameters), []
        try:
            if (offset := compiled_at(np.zeros(count))) is None:
                return None
            for place in range(count):
                if (moved := compiled_at(UNIT * (np.arange(count) == place))) is None:
                    return None
                columns.append(sp.csr_array((moved - offset)[None] / UNIT))
        finally:
            for parameter, value in zip(parameters, given, strict=True):
                parameter.save_value(value)
        slopes = sp.vstack([sp.csr_array((0, len(offset))), *columns]).T.tocsr()
        found = cls(current.program, parameters, offset, slopes)
        if (program := found.program()) is None:
            return None
        terms = abs(offset) + abs(slopes) @ abs(found._entries())
        return found if (abs(_vectors(program) - _vectors(current.program)) <= AGREEMENT * terms).all() else None

    def _entries(self) -> Array:
        return np.concatenate([(), *[each.value for each in self._parameters]], axis=None, dtype=float)

    def program(self) -> ConeProgram | None:
        """The program at the parameters' current values, or None if those are not all finite numbers."""
        try:
            vectors = self._slopes @ self._entries() + self._offset
        except (TypeError, ValueError):  # one is unset, or sparse
            return None
        n = self._structure.A.shape[1]
        if not abs(vectors @ vectors) < np.inf:
            return None
        return ConeProgram(self._structure, vectors[:n], float(vectors[n]), vectors[n + 1 :])


def _is_plain(parameter: cp.Parameter) -> bool:
    """Whether its entries are free of one another, and are its own."""
    return type(parameter) is cp.Parameter and attributes(parameter) <= {"nonneg", "nonpos", "pos", "neg", "bounds"}


def _vectors(program: ConeProgram) -> Array:
    return np.concatenate([program.c, [program.d], program.b])
