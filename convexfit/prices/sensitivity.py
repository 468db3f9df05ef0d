"""Each limit's value, slack and price, read off the primal and the dual.

Where the dual is not unique, the optimum has a kink, and the least multiplier is its rate as the limit is loosened.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..certify.evidence import Slopes
from ..convex.cones import Nonnegative, Zero
from ..convex.conjugates import Box
from ..convex.sublevel import Sublevel
from ..linalg.matrices import Array
from ..placing import PlacedConstraint
from ..problem import Budget, Operator, Penalty
from ..spec.columns import Columns
from ..spec.constraints import AtMost, written
from .kinks import LossKinks, Rows, box_kinks, gradients, is_zero, kink_directions
from .ranges import Moves, moves
from .table import Limit, Limits

USED_UP = 1e-9  # a budget within this share of its limit is active


class _Placed(NamedTuple):
    """A constraint, with an entry for each of its parts in the other fields."""

    constraint: PlacedConstraint
    slopes: list[Any]
    duals: list[Any]
    is_active: list[Array]


class _Priced(NamedTuple):
    """Limits at the multipliers as they were given. `rows` has one for each that is active."""

    limits: list[Limit]
    rows: Rows
    is_linear: bool


@dataclass(eq=False)
class Sensitivity:
    """`x` ends with the intercept, if there is one. `duals` has the candidate's own for each part of the constraints.

    `within` is the loss's own limit, if it is one. `loss_kinks` is None if they are not known.
    """

    constraints: Sequence[PlacedConstraint]
    penalties: Sequence[Penalty]
    lam: float
    columns: Columns
    x: Array
    slopes: Slopes
    duals: Sequence[Any]
    within: Limit | None
    loss_kinks: LossKinks | None

    @cached_property
    def _placed(self) -> list[_Placed]:
        slopes = by_constraint(self.constraints, self.slopes.constraints)
        duals = by_constraint(self.constraints, self.duals)
        found = []
        for each, own_slopes, own_duals in zip(self.constraints, slopes, duals, strict=True):
            is_active = [_is_active(*pair, self.x) for pair in zip(each.parts, own_slopes, strict=True)]
            found.append(_Placed(each, own_slopes, own_duals, is_active))
        return found

    def active(self) -> tuple[str, ...]:
        words = [self.within.label] if self.within and self.within.active else []
        for each in self._placed:
            words += each.constraint.describe(each.is_active, self.columns)
        return tuple(words)

    @np.errstate(all="ignore")
    def limits(self) -> Limits:
        priced = [self._linear(each) if each.constraint.range else self._single(each) for each in self._placed]
        if self.within:  # its gradient balances all the others
            own = zip((each.operator for each in self._counted_penalties), self.slopes.penalties, strict=True)
            others = (pair for part in self.slopes.constraints for pair in part)
            priced.insert(0, self._curved(self.within, [*own, *others]))
        real, possible = self._moves(priced)
        # A budget that is used up at no price does not show its gradient.
        is_hidden = any(each.limits[0].active and each.limits[0].price == 0 for each in priced if not each.is_linear)
        is_unknown = is_hidden or self.loss_kinks is None
        found, row = [], 0
        for limit in (limit for each in priced for limit in each.limits):
            if limit.active and real.is_exact and real.is_loose[row]:
                limit = limit._replace(price=_sum(limit.price, float(real.least[row])), unique=False)
            elif limit.active and limit.unique and (is_unknown or possible.is_loose[row]):
                limit = limit._replace(unique=None)
            found.append(limit)
            row += limit.active
        return Limits(tuple(found))

    def _moves(self, priced: list[_Priced]) -> tuple[Moves, Moves]:
        """Those that are real, among the rows whose room is a box; and those that are possible, among all rows."""
        terms, n = list(self._terms()), len(self.x)
        boxes = [box_kinks(term, self.x, slope, by) for term, slope, by in terms if isinstance(term.function, Box)]
        linear = [each.rows if each.is_linear else each.rows.fixed() for each in priced]
        count = sum(len(each.below) for each in linear)
        sure, unsure = self.loss_kinks.rows(self.x) if self.loss_kinks else [Rows.stacked([], n)] * 2
        real = possible = moves(*Rows.stacked([*linear, *boxes, sure], n), count)
        if not real.is_exact and len(sure.below):  # the moves that need no tied residual are real too
            real = moves(*Rows.stacked([*linear, *boxes], n), count)
        if all(each.is_linear for each in priced) and len(boxes) == len(terms) and not len(unsure.below):
            return real, possible
        kinks = [*(kink_directions(each, self.x) for each in self._counted_penalties), *self._other_kinks()]
        return real, moves(*Rows.stacked([*(each.rows for each in priced), *kinks, sure, unsure], n), count)

    @property
    def _counted_penalties(self) -> Sequence[Penalty]:
        return self.penalties if self.lam else ()

    def _terms(self) -> Iterator[tuple[Penalty, Array, float]]:
        """Each term of the Lagrangian, with its subgradient and its factor."""
        for penalty, slope in zip(self._counted_penalties, self.slopes.penalties, strict=True):
            yield penalty, slope, self.lam
        for each in self._placed:
            for part, slopes, dual in zip(each.constraint.parts, each.slopes, each.duals, strict=True):
                if isinstance(part, Budget) and slopes:
                    for penalty, (_, slope) in zip(part.penalties, slopes, strict=True):
                        yield penalty, slope, dual.multiplier

    def _other_kinks(self) -> Iterator[Rows]:
        """Those of the terms under an active AtMost, and the active rows of a function."""
        for constraint, slopes, _, is_active in self._placed:
            if constraint.range or not any(each.any() for each in is_active):
                continue
            yield from (kink_directions(term, self.x) for term in constraint.terms if len(term.entries))
            if not constraint.terms:
                ((operator, _),) = slopes[0]
                yield Rows.free(gradients(operator, len(self.x))).take(is_active[0])

    def _linear(self, placed: _Placed) -> _Priced:
        """Of Bounds, SumTo or Linear, entry by entry and then side by side, as `describe` has them."""
        linear: Any = placed.constraint.range
        values, found, rows = linear.view.of(self.x), [], []
        for side, ((operator, slope),), is_active in zip(
            placed.constraint.sides, placed.slopes, placed.is_active, strict=True
        ):
            is_equality = side.name == "equal"
            sign = 1 if is_equality else -1  # which makes the multiplier a price
            limits = (linear.upper if side.name == "upper" else linear.lower)[side.entries]
            slacks = np.where(is_zero(operator, self.x), 0.0, operator.at(self.x))
            figures = values[side.entries], limits, slacks, sign * slope + 0.0, is_active
            for j, *own in zip(side.entries.tolist(), *(each.tolist() for each in figures), strict=True):
                found.append((j, side.name, Limit(linear.describe(j, side.name, self.columns), *own)))
            free = Rows.free(sign * gradients(operator, len(self.x)))
            rows.append(free if is_equality else free._replace(below=slope))
        order = sorted(range(len(found)), key=lambda i: found[i][:2])
        active = np.array([i for i in order if found[i][2].active], int)
        return _Priced([found[i][2] for i in order], Rows.stacked(rows, len(self.x)).take(active), True)

    def _single(self, placed: _Placed) -> _Priced:
        """Of AtMost, or of a function, which has no figures."""
        source, terms = placed.constraint.source, placed.constraint.terms
        is_active = any(each.any() for each in placed.is_active)
        slopes = []
        if isinstance(source, AtMost):
            value = float(sum(each.value(self.x) for each in terms))
            slopes = [pair for part in placed.slopes for pair in part]
            if placed.duals and isinstance(placed.constraint.parts[0], Budget):
                price, unique = max(float(placed.duals[0].multiplier), 0.0), True
            else:  # the terms are held at 0, and no tighter limit can be met
                counted = zip((each for each in terms if len(each.entries)), slopes, strict=True)
                prices = [Sublevel(each.function, 0.0).multiplier(slope) for each, (_, slope) in counted]  # type: ignore[arg-type]
                price, unique = max(prices, default=0.0), not is_active
            slack = 0.0 if is_used_up(value, source.limit) else source.limit - value
            limit = Limit(written(source), value, source.limit, slack, price, is_active, unique)
        else:
            limit = Limit(written(source), np.nan, np.nan, np.nan, np.nan, is_active, None)
        return self._curved(limit, slopes)

    def _curved(self, limit: Limit, slopes: list[tuple[Operator, Array]]) -> _Priced:
        """A limit that is not linear, with the gradient that these slopes add up to."""
        gradient = np.zeros(len(self.x))
        for operator, slope in slopes:
            operator.add_rmatvec(slope, gradient)
        rows = Rows.free(sp.csr_array(gradient[None]))
        rows = rows if gradient.any() else rows.fixed()
        return _Priced([limit], rows.take(np.arange(int(limit.active))), False)


def by_constraint(constraints: Sequence[PlacedConstraint], values: Iterable[Any]) -> list[list[Any]]:
    """Values that come one for each part, in a list for each of the spec's constraints."""
    rest = iter(values)
    return [[next(rest) for _ in each.parts] for each in constraints]


def _sum(price: float, move: float) -> float:
    """Exactly 0 if the move takes back the whole price."""
    return 0.0 if abs(price + move) <= USED_UP * abs(price) else price + move


def is_used_up(value: float, limit: float) -> bool:
    return bool(value >= limit - USED_UP * abs(limit))


def _is_active(part: Any, slopes: list[Any], x: Array) -> Array:
    """For each row of a constraint, whether x meets it with equality but for rounding."""
    if isinstance(part, Budget):
        return np.array([is_used_up(sum(each.value(x) for each in part.penalties), part.limit)])
    ((operator, multiplier),), kinds = slopes, {type(cone) for cone in part.set.cones}
    if part.set.H is not None or not kinds <= {Zero, Nonnegative}:
        return multiplier != 0
    return (multiplier != 0) | is_zero(operator, x) | (kinds == {Zero})
