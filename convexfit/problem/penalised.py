"""Penalised least squares on plain arrays: the form that the lasso engine, the paths and the batch certificate take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import Array, Matrix, scaled
from ..spec.terms import SumSquares
from .data import Data
from .factor import factor
from .problem import Problem
from .program import Program


class Weights(NamedTuple):
    """The penalty Σ l1·|x| + l2·x²."""

    l1: Array
    l2: Array


def separable_penalty(program: Program) -> Weights | None:
    """The penalty's weights, if the rows before the loss are only absolute values and squares of coefficients."""
    l1, l2 = np.zeros((2, program.n))
    for rows, columns, entries, lone, data in program.tiles:
        if data:
            continue
        upper, curvature = program.upper[rows], program.curvature[rows]
        if not lone or program.hard[rows].any() or (program.lower[rows] != -upper).any():
            return None
        if not curvature.any():
            l1 += np.bincount(columns, upper * abs(entries), program.n)
        elif np.isinf(upper).all():
            l2 += np.bincount(columns, entries**2 / (2 * curvature), program.n)
        else:
            return None
    return Weights(l1, l2)


@dataclass(frozen=True)
class Penalised:
    """A spec's objective over its loss's factor: ‖r‖² + λ (Σ l1 |x| + Σ l2 x² + ‖operator x‖²).

    If there is an operator, it holds the whole penalty.
    """

    intercept: bool
    l1: Array
    l2: Array
    operator: sp.csr_array | None = None

    @staticmethod
    def of(problem: Problem) -> Penalised | None:
        """None if the spec has another form."""
        spec, n = problem.spec, problem.n
        if type(spec.loss) is not SumSquares or spec.constraints or spec.penalty is None:
            return None
        program = problem.with_lam(1 / spec.loss.scale).fixed_program
        if weights := separable_penalty(program):
            return Penalised(spec.intercept, *weights)
        if not program.box.is_parabola:
            return None
        operator = scaled(sp.csr_array(program.top_matrix())[:, :n], np.sqrt(0.5 / program.curvature))
        return Penalised(spec.intercept, np.zeros(n), np.zeros(n), operator)

    @property
    def unpenalised(self) -> Array:
        """The columns that l1 and l2 leave free, if there is no operator."""
        return np.flatnonzero((self.l1 == 0) & (self.l2 == 0) & (self.operator is None))


def unweighted(data: Data, intercept: bool, factored: bool) -> tuple[Matrix, Array, Array]:
    """A, ones and b for which ‖b − Ax − ones·c‖² is the weighted squared loss, up to a constant.

    `ones` has one column, or none without an intercept. If `factored`, the rows are the triangular factor's.
    """
    if factored:
        found, n = factor(data, intercept), data.columns.count
        return np.ascontiguousarray(found.R[:, :n]), found.R[:, n:], found.target
    block = data.block
    root = np.sqrt(block.weights)
    return scaled(block.A, None if block.w is None else root), root[:, None][:, : int(intercept)], root * block.b
