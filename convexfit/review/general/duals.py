"""Whether claimed multipliers are optimal. Any of several optimal duals counts, and those left out are filled in.

Let a constraint be shifted by a free u, at the price yᵀu + hᵀ|u|. The least objective is then the most that the dual
function reaches within ±h of y. So it equals the optimum exactly if an optimal dual lies that near.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality, NonPos, Zero

from ...certify.certificate import Verdict
from ...certify.general.local_scales import sizes_and_errors
from ...errors import DataError
from ...linalg.matrices import Array
from ...modeling.diagnostics import Code
from ...modeling.trees import written
from ...spec.arguments import brief
from ..rounding import Interval, Rounding
from .entries import Entries, shaped
from .judging import ModelJudge
from .solving import ReusedModel, borrowed
from .written import EQUALITIES

# A solver's duals are less accurate than its objective, by about this factor.
DUAL_ERROR = 10
# These have a multiplier that is added to the Lagrangian. For a cone, it is subtracted.
ADDED = Equality, Inequality, NonPos, Zero


class Multipliers:
    """The constraints' multipliers as one vector. Each part has a variable of its shape, which serves as the shift."""

    def __init__(self, constraints: Sequence[cp.Constraint]) -> None:
        self.constraints = list({each.id: each for each in constraints}.values())
        self.shifts = {
            each.id: [cp.Variable(part.shape, complex=each.is_complex()) for part in each.dual_variables]
            for each in self.constraints
        }
        self.entries = Entries([part for parts in self.shifts.values() for part in parts])

    def flat(self, duals: Any) -> Array:
        if not isinstance(duals, Mapping):
            raise DataError(f"duals must map constraints to their multipliers; got {brief(duals)}. Give a dict.")
        values = {}
        for constraint, given in duals.items():
            if not isinstance(constraint, cp.Constraint) or constraint.id not in self.shifts:
                raise DataError(
                    f"The keys of duals must be the problem's own constraints; got {brief(constraint)}. "
                    "Keep each in a variable, or take it from problem.constraints. Writing it again makes another."
                )
            shifts, what = self.shifts[constraint.id], f"The dual of {written(constraint)}"
            parts = [given] if len(shifts) == 1 else given
            if not isinstance(parts, list | tuple) or len(parts) != len(shifts):
                raise DataError(f"{what} has {len(shifts)} parts; got {brief(given)}. Give a list, as cvxpy does.")
            for shift, part in zip(shifts, parts, strict=True):
                values[shift] = shaped(part, shift.shape, what, shift.is_complex())
        return self.entries.flat(values)

    def parts(self, y: Array) -> Iterator[tuple[Any, list[Array]]]:
        """Each constraint that has a multiplier in y, with its parts."""
        values = self.entries.values(y)
        for constraint in self.constraints:
            parts = [values[shift] for shift in self.shifts[constraint.id]]
            if not np.isnan(parts[0]).any():
                yield constraint, parts


class Duals:
    def __init__(self, judge: ModelJudge, multipliers: Multipliers) -> None:
        self.judge, self.multipliers = judge, multipliers
        self._relaxed: dict[tuple[bytes, bool], tuple[ReusedModel, cp.Parameter, cp.Parameter]] = {}

    @cached_property
    def ours(self) -> Array:
        """NaN for a constraint that has none."""
        found, multipliers = {}, self.multipliers
        for constraint in multipliers.constraints:
            for leaf, shift in zip(constraint.dual_variables, multipliers.shifts[constraint.id], strict=True):
                if (value := self.judge.duals[leaf.id]) is not None:
                    found[shift] = np.reshape(value if shift.is_complex() else np.real(value), shift.shape)
        return multipliers.entries.flat(found)

    @cached_property
    def _sizes(self) -> Array:
        """What a solver's error in each multiplier is a share of."""
        ours, entries, scales = np.nan_to_num(self.ours), self.multipliers.entries, self.judge.dual_scales()
        units = np.full(entries.count, entries.largest(ours).max(initial=0))
        for constraint, shifts in self.multipliers.shifts.items():
            own = slice(entries.places[shifts[0].id].start, entries.places[shifts[-1].id].stop)
            units[own] = np.fmin(units[own], np.resize(scales.get(constraint, np.nan), own.stop - own.start))
        return sizes_and_errors(ours, units)[1]

    def origins(self, y: Array, rounding: Rounding) -> list[Interval]:
        """Where the multipliers may have been. Those left out are NaN."""
        intervals = [each for _, each in rounding.origins(y, self._sizes)] or [Interval.around(y)]
        return [each.widened(DUAL_ERROR * self.judge.error * self._sizes) for each in intervals]

    def are_optimal(self, y: Array, rounding: Rounding) -> bool | None:
        """None if that could not be decided."""
        given, origins = ~np.isnan(y), self.origins(y, rounding)
        if any(Interval(lower[given], upper[given]).holds(self.ours[given]) for lower, upper in origins):
            return True
        verdicts = {self.judge.reference.appraise_bound(self.dual_function(each)) for each in origins}
        if Verdict.OPTIMAL in verdicts:
            return True
        return None if Verdict.UNDETERMINED in verdicts else False

    def hint(self, y: Array, rounding: Rounding) -> str:
        if self.are_optimal(-y, rounding):
            return "The duals have the opposite sign. As in cvxpy, those of inequalities are at least 0."
        flipped, entries = y.copy(), self.multipliers.entries
        for constraint, _ in self.multipliers.parts(y):
            if isinstance(constraint, EQUALITIES):
                flipped[entries.places[self.multipliers.shifts[constraint.id][0].id]] *= -1
        if not np.array_equal(flipped, y, equal_nan=True) and self.are_optimal(flipped, rounding):
            return "The duals of equalities have the opposite sign. cvxpy adds y·(left − right) to what it minimises."
        return ""

    def dual_function(self, interval: Interval, has_cones: bool = True) -> float:
        """Its greatest value in the interval, NaN if unknown. Without cones, an affine row's dual may have any sign."""
        given, problem = ~np.isnan(interval.lower), self.judge.problem
        if (key := (given.tobytes(), has_cones)) not in self._relaxed:
            count, shifts = np.count_nonzero(given), self._shifts(interval.lower)
            centre, half = cp.Parameter(count), cp.Parameter(count, nonneg=True)
            u = Entries([part for parts in shifts.values() for part in parts]).expression
            objective = cp.Minimize(self.judge.sense * problem.objective.expr + centre @ u + half @ cp.abs(u))
            rows = [row for each in problem.constraints for row in _shifted(each, shifts.get(each.id), has_cones)]
            self._relaxed[key] = ReusedModel(problem, objective, rows), centre, half
        relaxed, centre, half = self._relaxed[key]
        centre.value, half.value = interval.centre[given], interval.half[given]
        with borrowed(problem):
            found = relaxed.solve()
        if found.problem == Code.UNBOUNDED:
            return -np.inf
        return found.objective if found else np.nan

    def _shifts(self, y: Array) -> dict[int, list[cp.Variable]]:
        return {each.id: self.multipliers.shifts[each.id] for each, _ in self.multipliers.parts(y)}


def _shifted(constraint: Any, shifts: list[cp.Variable] | None, has_cone: bool) -> list[cp.Constraint]:
    if shifts is None:
        return [constraint]
    if isinstance(constraint, ADDED):
        is_equality = isinstance(constraint, EQUALITIES) or (not has_cone and constraint.expr.is_affine())
        return [constraint.expr == shifts[0] if is_equality else constraint.expr <= shifts[0]]
    sides = [arg + shift for arg, shift in zip(constraint.args, shifts, strict=True)]
    if not has_cone and all(each.is_affine() for each in sides):
        return [each == 0 for each in sides]
    return [constraint.copy(sides)]
