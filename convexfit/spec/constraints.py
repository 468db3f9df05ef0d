"""Named constraints on the coefficients. They are always in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..errors import SpecError, listing
from ..linalg.stencil import Stencil
from .arguments import Array, Keyed, brief, flat, freeze, keys, number
from .columns import Columns, spread, spread_over
from .operators import operator_and_columns, row_values
from .term import Sum, Term, View, call, penalty, subject, view


class Range(NamedTuple):
    """lower ≤ view ≤ upper, entry by entry: what Bounds, SumTo and Linear come to on given columns."""

    view: View
    lower: Array
    upper: Array

    def describe(self, entry: int, side: str, columns: Columns) -> str:
        """One side of one entry, in the user's column names."""
        if self.view.linear is None:
            text = columns.symbol(self.view.columns[entry])
        else:
            parts = [
                f"{'−' if a < 0 else '+'} {f'{abs(a):g} ' * int(abs(a) != 1)}{columns.symbol(j)}"
                for j, a in zip(*self.view.row(entry), strict=True)
            ]
            text = " ".join(parts if len(parts) <= 6 else [*parts[:3], "+ …", parts[-1]]).removeprefix("+ ") or "0"
        low, high = float(self.lower[entry]), float(self.upper[entry])
        if side == "upper":
            return f"{text} ≤ {brief(high)}"
        return f"{text} {'=' if low == high else '≥'} {brief(low)}"


class _Between:
    """What Bounds and Linear share."""

    lower: Any
    upper: Any
    operator: Any

    def _freeze_limits(self) -> None:
        name = type(self).__name__
        if self.lower is None and self.upper is None:
            raise SpecError(f"{name} needs `lower`, `upper` or both; got neither.")
        for side, impossible in (("lower", np.inf), ("upper", -np.inf)):
            if (given := getattr(self, side)) is not None:
                if isinstance(given, list | tuple) and any(each is None for each in given):  # no limit, as in SciPy
                    given = [-impossible if each is None else each for each in given]
                freeze(self, **{side: row_values(given, self.operator, -impossible, f"`{side}` of {name}")})
                if impossible in flat(getattr(self, side)):
                    raise SpecError(
                        f"`{side}` of {name} holds {impossible}, which nothing meets. Use None for no limit."
                    )
        if isinstance(self.lower, float) and isinstance(self.upper, float) and self.lower > self.upper:
            raise SpecError(f"In {name}, lower ({self.lower:g}) is above its upper ({self.upper:g}). Swap them.")

    def written(self) -> str:
        middle = subject(self)
        if self.lower == self.upper:
            return f"{middle} = {brief(self.lower)}"
        if self.upper is None:
            return f"{middle} ≥ {brief(self.lower)}"
        return f"{brief(self.lower)} ≤ " * (self.lower is not None) + f"{middle} ≤ {brief(self.upper)}"

    __repr__ = call


@dataclass(frozen=True, repr=False)
class Bounds(_Between):
    """lower ≤ x[on] ≤ upper, met exactly. A limit is a number, a list, or a dict by column."""

    lower: Any = None
    upper: Any = None
    on: Any = None
    operator = None

    def __post_init__(self) -> None:
        freeze(self, on=None if self.on is None else keys(self.on, "`on` of Bounds"))
        self._freeze_limits()

    def place(self, columns: Columns) -> Range:
        seen = view(self, columns)
        lower = spread(self.lower, -np.inf, columns, seen.columns, "`lower` of Bounds", self.on)
        return Range(seen, lower, spread(self.upper, np.inf, columns, seen.columns, "`upper` of Bounds", self.on))


@dataclass(frozen=True, repr=False)
class Linear(_Between):
    """lower ≤ operator @ x[on] ≤ upper. The operator is a matrix, one row, a dict by column, or a Difference."""

    operator: Any
    lower: Any = None
    upper: Any = None
    on: Any = None

    def __post_init__(self) -> None:
        if self.operator is None:
            raise SpecError("Linear needs an operator; got None. To limit the coefficients themselves, use Bounds.")
        operator, on = operator_and_columns(self.operator, self.on, "Linear")
        freeze(self, operator=operator, on=on)
        self._freeze_limits()
        if isinstance(self.lower, Keyed) or isinstance(self.upper, Keyed):
            raise SpecError(
                "Linear takes limits that are numbers or lists, or are labelled as the operator's rows are; "
                f"got {call(self)}. To pair them with its rows in order, pass a list or an array."
            )

    def place(self, columns: Columns) -> Range:
        seen = view(self, columns)
        lower = spread_over(seen.size, self.lower, -np.inf, "Linear's lower")
        return Range(seen, lower, spread_over(seen.size, self.upper, np.inf, "Linear's upper"))


@dataclass(frozen=True, repr=False)
class SumTo:
    """Σ x[on] = total."""

    total: float
    on: Any = None
    operator = None

    def __post_init__(self) -> None:
        freeze(self, total=number(self.total, "SumTo's total"))
        freeze(self, on=None if self.on is None else keys(self.on, "SumTo's `on`"))

    def place(self, columns: Columns) -> Range:
        among, total = columns.find(self.on, "SumTo"), np.array([self.total])
        return Range(View(among, Stencil(np.ones(len(among)), len(among)) if len(among) > 1 else None), total, total)

    def written(self) -> str:
        return f"Σ {subject(self)} = {brief(self.total)}"

    __repr__ = call


@dataclass(frozen=True, repr=False)
class AtMost:
    """term(x) ≤ limit, for any penalty."""

    term: Term | Sum
    limit: float

    def __post_init__(self) -> None:
        penalty(self.term, "AtMost's term")
        # Only a term that cvxpy alone can read may be negative.
        can_be_negative = any(term.conjugate(np.ones(1)) is None for term in self.term)
        freeze(self, limit=number(self.limit, "AtMost's limit", -np.inf if can_be_negative else 0))

    def written(self) -> str:
        return f"{self.term.written()} ≤ {brief(self.limit)}"

    def __repr__(self) -> str:
        return f"AtMost({self.term!r}, {brief(self.limit)})"


Named: TypeAlias = Bounds | Linear | SumTo | AtMost
Constraint: TypeAlias = Named | Callable[[Any], Any]


def checked(given: Any) -> tuple[Constraint, ...]:
    """One constraint or several, as a tuple."""
    found = () if given is None else tuple(given) if isinstance(given, Iterable) else (given,)
    if wrong := [each for each in found if isinstance(each, type) or not (isinstance(each, Named) or callable(each))]:
        raise SpecError(
            "A constraint must be Bounds(…), SumTo(…), Linear(…), AtMost(…) or a function such as "
            f"lambda x: [x[0] >= x[1]]; got {listing(map(brief, wrong), 3)}."
        )
    return found


def written(constraint: Constraint) -> str:
    if isinstance(constraint, Named):
        return constraint.written()
    name = getattr(constraint, "__name__", "function")
    return f"the lambda on line {constraint.__code__.co_firstlineno}" if name == "<lambda>" else f"{name}(x)"
