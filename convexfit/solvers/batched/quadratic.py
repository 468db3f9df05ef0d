"""Minimise a quadratic model of each fit's loss, under squares, kinks at 0, bounds and equalities."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...certify.certificate import Dual
from ...certify.screening import as_penalty
from ...linalg.matrices import Array
from ...problem import Membership
from ...regression import Regression, is_parabola
from ..lasso import Separable
from ..penalised import coordinatewise
from ..polyhedral import DenseRows, indicator, is_equality

# A Cholesky pivot under this share of its diagonal entry means a condition number of over 1e4. Beyond that, one step
# of refinement no longer regains the digits that a Gram matrix loses.
LEAST_PIVOT = 1e-8


class Step(NamedTuple):
    """From `start` to `point`. Kinks and bounds must balance `pull`, and `prices` are the equalities' duals.

    `pivot` is the least relative Cholesky pivot of each fit, and 0 for one that failed.
    """

    start: Array
    step: Array
    point: Array
    pull: Array
    prices: Array
    pivot: Array


@dataclass(frozen=True)
class Quadratic:
    """A model's penalties at λ = 1 and its constraints. The squares have the Hessian `curvature`."""

    model: Regression
    separable: Separable
    curvature: Array
    equalities: DenseRows

    @staticmethod
    def of(model: Regression) -> Quadratic | None:
        """None if a penalty or constraint has another form."""
        kinks = [each for each in model.penalties if not is_parabola(each.function)]
        bounds = [each for each in model.constraints if as_penalty(each)]
        others: list[Any] = [each for each in model.constraints if not as_penalty(each)]
        separable = coordinatewise(model.with_only(kinks, bounds).with_lam(1.0))
        if separable is None or not all(map(is_equality, others)):
            return None
        identity, curvature = np.eye(model.p), np.zeros((model.p, model.p))
        for each in _squares(model):
            each.operator.add_rmatvec(each.function.slope(each.operator.matvec(identity)), curvature)
        return Quadratic(model, separable, curvature, DenseRows.of([*map(indicator, others)], model.p))

    def penalty(self, z: Array) -> Array:
        return sum((each.value(z) for each in self.model.penalties), np.zeros(len(z)))

    def minimise(self, hessian: Array, pull: Array, start: Array, lams: Array, is_cold: bool) -> Step:
        """The loss has the gradient −`pull` at `start`. Unless `is_cold`, that is near the optimum."""
        pull = pull.copy()
        for each in _squares(self.model):
            each.operator.add_rmatvec(-lams[:, None] * each.function.slope(each.operator.at(start)), pull)
        if self.curvature.any():
            hessian = hessian + np.multiply.outer(lams if np.ptp(lams) else lams[0], self.curvature)
        terms, count, (E, e, *_) = self.separable, len(start), self.equalities
        if hessian.ndim == 2 and terms.is_smooth and not len(e):
            return _with_one_factor(hessian, pull, start)
        from .pivoting_loop import pivot

        found = Step(start, np.zeros(start.shape), start.copy(), pull, np.zeros((count, len(e))), np.zeros(count))
        limits = np.outer(lams, terms.l1), terms.lower, terms.upper, E, -(start @ E.T + e)
        hessians = np.ascontiguousarray(hessian.reshape(-1, *self.curvature.shape))
        pivot(hessians, *limits, is_cold, found.point, found.pull, found.step, found.prices, found.pivot)
        return found

    def dual(self, found: Step, lams: Array, loss: Any) -> Dual:
        """With that of the loss. Kinks, and then bounds, take what they can of the pull."""
        model, point, left, weight = self.model, found.point, found.pull.copy(), lams[:, None]

        def taken(operator: Any, dual: Array) -> Array:
            operator.add_rmatvec(-dual, left)
            return dual

        def wanted(operator: Any) -> Array:
            return left[:, operator.index] / operator.matrix

        penalties: list[Array | None] = []
        for each in model.penalties:
            box: Any = each.function
            operator = each.operator
            if not box.is_parabola:
                v = operator.at(point)
                at_kink = box.times(weight).project(wanted(operator))
                penalties.append(taken(operator, np.where(v == 0, at_kink, weight * box.slope(v))))
            elif operator.is_diagonal and not model.constraints and len(_squares(model)) == 1:
                penalties.append(None)  # a ridge can take up the rounding errors of a Gram matrix
            else:
                penalties.append(
                    weight * (box.slope(operator.at(found.start)) + box.slope(operator.matvec(found.step)))
                )
        constraints, runs = [], iter(self.equalities.runs)
        for limit in model.constraints:
            assert isinstance(limit, Membership)
            if as_penalty(limit):
                is_active = limit.operator.at(point) == 0
                constraints.append(taken(limit.operator, is_active * limit.set.polar(wanted(limit.operator))))
            else:
                constraints.append(found.prices[:, next(runs)])
        return Dual(loss, penalties, constraints)


def _squares(model: Regression) -> list[Any]:
    return [each for each in model.penalties if is_parabola(each.function)]


def _with_one_factor(hessian: Array, pull: Array, start: Array) -> Step:
    factor, failed = lapack.dpotrf(hessian)
    pivot = 0.0 if failed else (factor.diagonal() ** 2 / hessian.diagonal()).min()
    step = np.zeros(start.shape) if failed else lapack.dpotrs(factor, pull.T)[0].T
    return Step(start, step, start + step, np.zeros(start.shape), start[:, :0], np.full(len(start), pivot))
