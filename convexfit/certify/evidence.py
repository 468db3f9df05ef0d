"""What the check measured, and the verdict that follows from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..linalg.matrices import Array
from ..problem import Operator
from .certificate import Certificate, Verdict
from .constants import BACKWARD_ERROR, feasibility_tolerance
from .scale import Scale


class Slopes(NamedTuple):
    """The dual as it was used. `loss` is kept only for a single fit in memory."""

    loss: Any
    penalties: list[Array]
    constraints: list[list[tuple[Operator, Array]]]


@dataclass(frozen=True)
class Evidence:
    """For a batch, each number has an entry for each point, and the points may lack columns that are 0 throughout."""

    answer: Array  # the candidate in float64, with the user's own intercept
    stored: Array  # the same point, with the intercept of the data without their offsets
    loss: Any  # at the answer, like the next two
    penalty: Any  # without λ
    objective: Any
    unrounded: Any  # the candidate's own objective
    gap: Any  # from that to the bound; infinite if the dual proves nothing
    error: Any  # a bound on the rounding error of the gap
    violation: Any
    scale: Scale
    tol: float
    slopes: Slopes
    meets_limit: bool = True  # for a loss that is a limit on the residuals

    @property
    def is_feasible(self) -> Any:
        return (self.violation <= feasibility_tolerance(self.tol)) & self.meets_limit

    @cached_property
    def allowed(self) -> Any:
        """The gap that `tol` allows."""
        return self.tol * self.scale.objective

    @cached_property
    def storage_cost(self) -> Any:
        return np.maximum(self.objective - self.unrounded, 0)

    @cached_property
    def is_unrounded_optimal(self) -> Any:
        """Whether the candidate itself is optimal, before it is rounded."""
        is_close = self.gap + self.error <= self.allowed + self.scale.exact_fit
        return is_close & np.isfinite(self.objective) & self.is_feasible

    @cached_property
    def is_optimal(self) -> Any:
        return self.is_unrounded_optimal & (self.storage_cost <= self.allowed + self.scale.storage)

    @cached_property
    def rounding(self) -> Any:
        """How much of the answer's distance from the bound is put down to float64, where that decides the verdict."""
        is_decisive = self.is_optimal & (self.gap + self.storage_cost > self.allowed)
        return np.where(is_decisive, self.storage_cost + np.minimum(self.gap, self.scale.exact_fit), 0.0)

    @property
    def relative_gap(self) -> Any:
        excess = self.gap + self.storage_cost - self.rounding
        with np.errstate(all="ignore"):
            return np.where(excess <= 0, 0.0, np.fmin(excess / self.scale.objective, np.inf))

    @property
    def lower_bound(self) -> Any:
        # Far from the optimum, the bound is a difference of two large numbers.
        with np.errstate(all="ignore"):
            error = np.where(self.is_unrounded_optimal, 0.0, self.error + BACKWARD_ERROR * self.gap)
            bound = np.minimum(self.unrounded - self.gap - error, self.objective)
        return np.where(np.isfinite(bound), bound, -np.inf)

    def certificate(self) -> Certificate:
        """For a single fit."""
        verdict = Verdict.OPTIMAL if self.is_optimal else Verdict.UNDETERMINED
        return Certificate(
            verdict=verdict if self.is_feasible else Verdict.INFEASIBLE,
            gap=float(self.relative_gap),
            lower_bound=float(self.lower_bound),
            violation=float(self.violation),
            rounding=float(self.rounding),
        )
