"""Each cvxpy back end as a method: write the conditioned program in cvxpy, and read its duals back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..conic.backends import Backend
from ..conic.conditioning import ScaledProgram, ScaledRows
from ..conic.program import Point
from ..conic.scaling import Conditioning
from ..errors import SpecError
from ..linalg.matrices import Array
from ..quiet import quietly
from ..regression import Regression
from .base import Clock, Failure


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

    def solve(self, conditioned: ScaledProgram, clock: Clock) -> Point:
        at, form = conditioned.for_cold_start()
        with quietly():
            problem, step, readers = _model(conditioned, form)
        clock.check()
        first = 1e-5 if self.backend.is_first_order else 1e-8
        run = self.backend.run(problem, first if conditioned.conditioning == Conditioning.COLUMN else 1e-10, clock.left)
        if run.status == "not_applicable":
            lacking = "cones" if conditioned.program.cones else "quadratic objective"
            raise SpecError(
                f"{self.name} cannot solve this spec: it takes no {lacking}. "
                'Use solver="auto", or one such as CLARABEL or SCS.'
            )
        values = {} if run.solution is None else run.solution.primal_vars
        if values.get(step.id) is None or not np.isfinite(values[step.id]).all():
            clock.check()
            raise Failure(run.error or f"it reported {run.status}")
        y = np.zeros(len(form.d))
        for rows, constraint, sign in readers:
            y[rows] = sign * np.ravel(run.solution.dual_vars.get(constraint.id, 0.0))
        return conditioned.point(at, form, np.ravel(values[step.id]), y)


def _model(conditioned: ScaledProgram, form: ScaledRows) -> tuple[Any, Any, list[tuple[Array, Any, int]]]:
    """The cvxpy problem, its step variable, and for each group of rows the constraint that holds their duals."""
    import cvxpy as cp

    M, program = sp.csr_array(conditioned.scaling.M.joined()), conditioned.program
    lower, upper, curvature = form.box.arrays
    step = cp.Variable(M.shape[1])
    terms, readers, others = [form.cost @ step], [], []

    def values(rows: Array) -> Any:
        return M[rows] @ step + form.d[rows]

    kinds = 4 * (curvature > 0) + 2 * np.isfinite(lower) + np.isfinite(upper)
    for kind in np.unique(kinds[~program.is_in_cone]):
        rows = np.flatnonzero((kinds == kind) & ~program.is_in_cone)
        if kind in (1, 2) and not np.where(kind == 1, upper[rows], lower[rows]).any():
            sign = 1 if kind == 2 else -1
            readers.append((rows, sign * values(rows) <= 0, sign))
            continue
        # Split each value into a part on the parabola and parts on the two slopes.
        parts: list[Any] = []
        if kind & 4:
            inner, root = cp.Variable(len(rows)), np.sqrt(curvature[rows])
            # HiGHS fails on a QP with a small right-hand side, so small offsets go into the objective.
            offset = form.d[rows] * (abs(form.d[rows]) < np.minimum(1e-3, 1e3 * root))
            parts.append(cp.multiply(root, inner) + offset)
            terms.append(cp.sum_squares(inner) / 2 + (offset / root) @ inner)
        for sign, slopes in ((1, upper), (-1, lower)):
            if np.isfinite(slopes[rows[0]]):
                beyond = cp.Variable(len(rows))
                others.append(beyond >= 0)
                parts.append(sign * beyond)
                terms.append((sign * slopes[rows]) @ beyond)
        readers.append((rows, values(rows) - sum(parts) == 0, 1))
    for cones in program.cones:
        inside = cp.Variable(len(cones.rows))
        others += cones.constrain(inside)
        readers.append((cones.rows, values(cones.rows) - inside == 0, 1))
    constraints = [constraint for _, constraint, _ in readers] + others
    return cp.Problem(cp.Minimize(sum(terms)), constraints), step, readers
