"""What a fit has few of: non-zero coefficients, coefficients that left a centre, or a signal's jumps and knots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..linalg.matrices import EPS, Array, peak
from ..linalg.stencil import Stencil
from .columns import Columns
from .constraints import AtMost, Linear
from .model import Spec
from .operators import Difference
from .term import Term, View, view
from .terms import Huber, SumSquares

# A difference within this share of its terms, at the signal's largest value, is what rounding leaves of 0.
DIFFERENCE_ROUNDING = 8 * EPS


def is_smooth(part: object) -> bool:
    """Whether a term is known to have no kink, so that it holds nothing at 0."""
    return isinstance(part, SumSquares | Huber)


def common_centre(parts: Sequence[tuple[Term, Array, Array | None]], n: int) -> Array:
    """One centre for each of n coefficients, given each term with its columns and its centre on them, if it has one.

    Where terms disagree, one with a kink prevails, then one with a centre, and then the first.
    """
    common = np.zeros(n)
    for _, columns, centre in sorted(parts, key=lambda part: (is_smooth(part[0]), part[2] is None))[::-1]:
        common[columns] = 0.0 if centre is None else centre
    return common


def coupling(spec: Spec) -> list[Any]:
    """The terms that have an operator, and the constraints on differences. Those with a kink come first."""
    limits = [each for each in spec.constraints if isinstance(each, Linear) and isinstance(each.operator, Difference)]
    return sorted([*(each for each in _terms(spec) if each.operator), *limits], key=is_smooth)


def _terms(spec: Spec) -> list[Term]:
    budgets = (term for each in spec.constraints if isinstance(each, AtMost) for term in each.term)
    return [each for each in (*(spec.penalty or ()), *budgets) if each.scale]


@dataclass(frozen=True, eq=False)
class Sparsity:
    """Counts the non-zeros of x − centre, or of the operators' rows if there are `views`. `noun` says what they are."""

    noun: str
    centre: Array | float = 0.0
    views: tuple[View, ...] = ()

    @staticmethod
    def of(spec: Spec, columns: Columns, is_signal: bool) -> Sparsity:
        """A signal's are those of the first operator in `coupling`, and of others like it on other coefficients."""
        if is_signal and (parts := coupling(spec)) and not spec.standardize:
            kinds = [(type(each), _noun(each.operator), getattr(each, "center", None)) for each in parts]
            alike = {(each.operator, each.on): each for each, k in zip(parts, kinds, strict=True) if k == kinds[0]}
            centre = parts[0].centre(columns) if isinstance(parts[0], Term) else None
            views = tuple(view(each, columns) for each in alike.values())
            return Sparsity(kinds[0][1], 0.0 if centre is None else centre, views)
        terms = [each for each in _terms(spec) if each.operator is None]
        if all(each.center is None for each in terms):
            return NONZEROS
        placed = [(each, each.place(columns)[0].columns, each.centre(columns)) for each in terms]
        centre = common_centre([(term, own, c if c is None else c[own]) for term, own, c in placed], columns.count)
        return Sparsity("off centre", centre) if centre.any() else NONZEROS

    def entries(self, x: Array) -> Array:
        """The vector whose non-zeros count."""
        if not self.views:
            return x - self.centre
        return np.concatenate([_differences(each, x - self.centre, peak(x)) for each in self.views])

    def count(self, x: Array, threshold: float = 0.0) -> int:
        return int(np.count_nonzero(abs(self.entries(x)) > threshold))

    def ends(self, entry: int) -> tuple[int, int]:
        """The first and the last column that an operator's entry involves."""
        for each in self.views:
            if entry < each.size:
                break
            entry -= each.size
        own = each.row(entry)[0]
        return int(own[0]), int(own[-1])


NONZEROS = Sparsity("nonzeros")


def _noun(operator: object) -> str:
    return "nonzeros of Lx" if not isinstance(operator, Difference) else "jumps" if operator.order == 1 else "knots"


def _differences(seen: View, x: Array, size: float) -> Array:
    linear: Any = seen.linear
    if isinstance(linear, Stencil):
        values, gains = linear.matvec(x[seen.columns]), abs(linear.entries).sum()
    else:
        values, gains = linear @ x[seen.columns], abs(linear).sum(axis=1)
    return np.where(abs(values) > DIFFERENCE_ROUNDING * gains * max(size, peak(x)), values, 0.0)
