"""The verdict on a point: is it feasible, and is its objective within the tolerance of a proven lower bound?"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ..linalg.matrices import Array
from ..problem.problem import Snapshot
from ..problem.rotated import Rotated
from .bound import lower_bound
from .rounding import allowance, overshoot, violations


class Verdict(StrEnum):
    OPTIMAL = "optimal"
    SUBOPTIMAL = "suboptimal"  # a better point is known
    INFEASIBLE = "infeasible"
    UNDETERMINED = "undetermined"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Certificate:
    """No feasible point has an objective below `lower_bound`.

    `gap` is how far the answer's objective is from that bound, relative to the objective, less what rounding to
    float64 can cost when that decides the verdict. `violation` is the worst constraint's, relative to its own terms.
    """

    verdict: Verdict
    gap: float
    lower_bound: float
    violation: float = 0.0


def feasibility_tolerance(tol: float) -> float:
    return min(max(tol / 100, 1e-13), 1e-9)


def certify(snapshot: Snapshot, y: Array | None, tol: float) -> tuple[Certificate, Array]:
    """Judge the snapshot's point, and give the dual that proves the bound.

    `y` is only a hint: a wrong one can lose a verdict but never win one.
    """
    objective, program = snapshot.objective, snapshot.program
    if not (np.isfinite(objective) and np.isfinite(program.z).all()):
        return Certificate(Verdict.UNDETERMINED, np.inf, 0.0, np.inf), np.zeros(len(program.d))
    usable = y is not None and y.shape == program.d.shape and np.isfinite(y).all()
    dual = program.admissible(y if y is not None and usable else np.zeros(len(program.d)))
    bound, mended = lower_bound(snapshot, dual)
    dual = mended if bound else dual
    hidden = [cones.hidden(program.d) for cones in program.cones if isinstance(cones, Rotated)]
    violation = max([0.0, *violations(snapshot.problem, program), *hidden])
    # An infeasible point can undercut the optimum, and that counts against it too.
    excess = abs(objective - bound + 2 * overshoot(snapshot, dual) * (bound > 0))
    if excess > tol * objective:
        excess = max(excess - allowance(snapshot, dual * (bound > 0)), 0.0)
    gap = excess / objective if objective > 0 else np.inf * (excess > 0) if excess else 0.0
    feasible = violation <= feasibility_tolerance(tol)
    verdict = Verdict.INFEASIBLE if not feasible else Verdict.OPTIMAL if gap <= tol else Verdict.UNDETERMINED
    return Certificate(verdict, float(gap), min(bound, objective), violation), dual
