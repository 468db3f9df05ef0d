"""Each cvxpy back end as a method: write the conditioned program in cvxpy, and read its duals back."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..conic.backends import Backend
from ..conic.conditioning import ScaledProgram, ScaledRows
from ..conic.cones import Exponential
from ..conic.program import Point
from ..conic.scaling import Conditioning
from ..errors import SpecError
from ..linalg.matrices import Array
from ..quiet import quietly
from ..regression import Regression
from .base import Clock, Failure

# The accuracies are empirical. A first attempt need only show polish the active set.
ACCURACY = 1e-8
FIRST_ORDER_ACCURACY = 1e-5  # each further digit costs these solvers many iterations
RETRY_ACCURACY = 1e-10
# HiGHS fails on a QP with a small right-hand side, so offsets below this go into the objective,
SMALL_OFFSET = 1e-3
LARGEST_LINEAR_COST = 1e3  # unless they would give it a coefficient above this.


@dataclass(frozen=True)
class BackEnd:
    backend: Backend
    is_direct = False

    @property
    def name(self) -> str:
        return self.backend.name

    def supports(self, problem: Regression) -> bool:
        """Only cvxpy can tell, and it does so in `solve`."""
        return True

    def solve(self, scaled: ScaledProgram, clock: Clock) -> Point:
        if clock.left is None:
            self.backend.check_size(len(scaled.program.d) + len(scaled.program.z))
        at, form = scaled.for_cold_start()
        with quietly():
            model = _CvxpyModel(scaled, form)
        clock.check()
        run = self.backend.run(model.problem, self._accuracy(scaled), clock.left)
        if run.status == "not_applicable":
            lacking = "cones" if scaled.program.cones else "quadratic objective"
            raise SpecError(
                f"{self.name} cannot solve this spec: it takes no {lacking}. "
                'Use solver="auto", or one such as CLARABEL or SCS.'
            )
        step = None if run.solution is None else run.solution.primal_vars.get(model.step.id)
        if step is None or not np.isfinite(step).all():
            clock.check()
            raise Failure(run.error or f"it reported {run.status}")
        return scaled.point(at, form, np.ravel(step), model.dual(run.solution))

    def _accuracy(self, scaled: ScaledProgram) -> float:
        if scaled.conditioning != Conditioning.COLUMN:
            return RETRY_ACCURACY
        needs_close_start = any(isinstance(each, Exponential) for each in scaled.program.cones)  # for polish
        return FIRST_ORDER_ACCURACY if self.backend.is_first_order and not needs_close_start else ACCURACY


class _RowGroup(NamedTuple):
    """Rows whose dual is `sign` times that of one cvxpy constraint."""

    rows: Array
    constraint: Any
    sign: int = 1


class _CvxpyModel:
    """The scaled program as a cvxpy `problem` in the variable `step`."""

    def __init__(self, scaled: ScaledProgram, form: ScaledRows) -> None:
        import cvxpy as cp

        self.M = sp.csr_array(scaled.scaling.M.joined())
        self.d = form.d
        self.lower, self.upper, self.curvature = form.box.arrays
        self.step = cp.Variable(self.M.shape[1])
        self.costs = [form.cost @ self.step]
        self.groups: list[_RowGroup] = []
        self.domains: list[Any] = []  # the constraints on auxiliary variables

        for is_curved, has_lower, has_upper in product((False, True), repeat=3):
            has_same_bounds = (np.isfinite(self.lower) == has_lower) & (np.isfinite(self.upper) == has_upper)
            is_of_kind = has_same_bounds & ((self.curvature > 0) == is_curved)
            rows = np.flatnonzero(is_of_kind & ~scaled.program.is_in_cone)
            if len(rows):
                self.groups.append(self._group(rows, is_curved, has_lower, has_upper))
        for cones in scaled.program.cones:
            inside = cp.Variable(len(cones.rows))
            self.domains += cones.constrain(inside)
            self.groups.append(_RowGroup(cones.rows, self._values(cones.rows) - inside == 0))
        constraints = [group.constraint for group in self.groups] + self.domains
        self.problem = cp.Problem(cp.Minimize(sum(self.costs)), constraints)

    def dual(self, solution: Any) -> Array:
        y = np.zeros(len(self.d))
        for rows, constraint, sign in self.groups:
            y[rows] = sign * np.ravel(solution.dual_vars.get(constraint.id, 0.0))
        return y

    def _values(self, rows: Array) -> Any:
        return self.M[rows] @ self.step + self.d[rows]

    def _group(self, rows: Array, is_curved: bool, has_lower: bool, has_upper: bool) -> _RowGroup:
        """Rows of one kind: as inequalities, or with each value split into a quadratic part and two linear ones."""
        if not is_curved and has_lower != has_upper:
            sign, bounds = (1, self.lower) if has_lower else (-1, self.upper)
            if not bounds[rows].any():
                return _RowGroup(rows, sign * self._values(rows) <= 0, sign)
        parts = []
        if is_curved:
            parts.append(self._quadratic_part(rows))
        if has_upper:
            parts.append(self._linear_part(self.upper[rows], sign=1))
        if has_lower:
            parts.append(self._linear_part(self.lower[rows], sign=-1))
        return _RowGroup(rows, self._values(rows) - sum(parts) == 0)

    def _quadratic_part(self, rows: Array) -> Any:
        """A part p = √curvature·u + offset. It costs p² / (2·curvature), which is written up to a constant."""
        import cvxpy as cp

        u = cp.Variable(len(rows))
        root = np.sqrt(self.curvature[rows])
        is_small = abs(self.d[rows]) < np.minimum(SMALL_OFFSET, LARGEST_LINEAR_COST * root)
        offset = np.where(is_small, self.d[rows], 0.0)
        self.costs.append(cp.sum_squares(u) / 2 + (offset / root) @ u)
        return cp.multiply(root, u) + offset

    def _linear_part(self, slopes: Array, sign: int) -> Any:
        """A part p of this sign, which costs slopesᵀp."""
        import cvxpy as cp

        size = cp.Variable(len(slopes))
        self.domains.append(size >= 0)
        self.costs.append((sign * slopes) @ size)
        return sign * size
