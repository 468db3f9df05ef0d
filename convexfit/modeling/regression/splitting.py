"""Solve a regression with a matrix of targets as many fits on one design."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution

from ...certify.certificate import Certificate, Verdict
from ...linalg.matrices import Array
from ...linalg.threads import one_pool
from ...placing import PlacedConstraint
from ...quiet import quietly
from ...related.fits import Fits
from ...related.jobs import Settings
from ...related.many import solve_family
from ...related.points import Points
from ...related.reading import family_of
from ...solvers.batched import method_for
from ..affine import close
from .columns import ColumnModel, laid_out, splits
from .lifting import Lifted
from .recognising import Recogniser

# Written as one regression, a model has about (rows × the variable's size) entries. Up to so many, that is quicker.
_FEW_ENTRIES = 10_000
# Columns that no batch takes must each repay a fit's fixed cost, which is so many times lower than with a named solver.
_AUTO_GAIN = 10


@dataclass(frozen=True)
class ManyTargets:
    """`lifted` is one column's model as a regression, whose b is `factor` times that column of the targets."""

    whole: cp.Problem
    column: ColumnModel
    lifted: Lifted
    factor: float

    @staticmethod
    def of(whole: cp.Problem) -> ManyTargets | None:
        with quietly():
            for column in splits(whole):
                is_large = column.target.size * max(each.size for each in whole.variables()) > _FEW_ENTRIES
                if is_large and (found := _probed(column)):
                    return ManyTargets(whole, column, *found)
        return None

    @one_pool
    def solve(self, settings: Settings) -> tuple[Fits, Certificate, Solution] | None:
        """None if the whole is quicker. The certificate's `lower_bound` is relative to the objective."""
        lifted, targets = self.lifted, self.column.targets
        b = targets if self.factor == 1 else self.factor * targets
        family = family_of(lifted.spec, lifted.A, b, lifted.weights)
        model = family.problem(0, settings.solver)
        is_auto = settings.solver == "auto"
        is_batched = is_auto and method_for(model, len(family), len(targets), shares_design=True)
        if not is_batched and len(targets) * model.p < _FEW_ENTRIES / (_AUTO_GAIN if is_auto else 1):
            return None
        rows = sum(len(side.entries) for limit in model.limits for side in limit.sides)
        points = solve_family(family, replace(settings, multipliers=rows), "Columns")
        values = lifted.values(points.coefs, points.intercepts)
        duals = lifted.duals(_prices(model.limits, points.multipliers))
        return Fits.of(family, points, settings), self._certificate(points), self._solution(values, duals, points)

    def _certificate(self, points: Points) -> Certificate:
        total, bound, rounding = points.objectives.sum(), points.lower_bounds.sum(), points.roundings.sum()
        if self.column.is_root:
            total, bound, rounding = np.sqrt([total, max(bound, 0), rounding])
        gap, violation = float(points.gaps.max()), float(points.violations.max())
        return Certificate(Verdict.OPTIMAL, gap, float(bound - total), violation, float(rounding))

    def _solution(self, values: dict[int, Array], duals: dict[int, Array], points: Points) -> Solution:
        column, primal, dual = self.column, {}, {}
        for variable in self.whole.variables():
            own, axis = column.variables[variable.id]
            primal[variable.id] = laid_out(values[own.id], variable.shape, axis)
        # The slope of √f is that of f over 2√f. At an exact fit every multiplier is 0.
        slope = 0.5 / (np.sqrt(points.objectives.sum()) or np.inf) if column.is_root else 1.0
        for constraint, own, axis in zip(self.whole.constraints, column.problem.constraints, column.axes, strict=True):
            dual[constraint.id] = slope * laid_out(duals[own.id], constraint.shape, axis)
        return Solution(cp.OPTIMAL, None, primal, dual, {})


def _prices(limits: list[PlacedConstraint], multipliers: Array) -> list[Array]:
    """For each of the spec's constraints, from those of all their sides, laid end to end."""
    ends = np.cumsum([len(side.entries) for limit in limits for side in limit.sides], dtype=int)
    sides, prices = iter(np.split(multipliers, ends, axis=1)), []
    for limit in limits:
        prices.append(np.zeros((len(multipliers), limit.range.view.size)))  # type: ignore[union-attr]
        for side in limit.sides:
            prices[-1][:, side.entries] += side.sign * next(sides)
    return prices


def _probed(column: ColumnModel) -> tuple[Lifted, float] | None:
    """All that is read is affine in the target. So what holds for two random targets holds for any."""
    recognise, liftings = Recogniser(column.problem), []
    probes = np.random.default_rng(0).uniform(1, 2, (2, column.target.size))
    probes[0, 0] = 1  # so that b shows the factor exactly
    for probe in probes:
        column.target.value = probe.reshape(column.target.shape)
        liftings.append(recognise())
    first, second = liftings
    if not (first and second and first.is_plainly_written and len(first.b) == column.target.size):
        return None
    is_same_model = first.spec == second.spec and first.has_design_of(second)
    return (first, first.b[0]) if is_same_model and close(np.array([first.b, second.b]), first.b[0] * probes) else None
