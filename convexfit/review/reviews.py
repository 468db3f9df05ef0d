"""What `verify` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..certify.certificate import Verdict
from ..display import Figure, Grid, Shown
from ..fit import MOST_SHOWN, Fit
from ..linalg.matrices import Array
from ..spec.model import Spec
from .explanations import Match
from .judgement import Breach

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BREACHES = 8


class Condition(NamedTuple):
    """One of the KKT conditions, or a claim beside the point. `holds` is None if it could not be tested."""

    name: str
    holds: bool | None
    residual: float = np.nan


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Review(Shown):
    """The verdict on an answer. It is true only if the answer is optimal, so a test can say `assert review, review`.

    `gap` is how far `objective` is from the best, and `distance` how far the answer is from the nearest optimum; both
    are relative. `breaches` are the constraints broken. `coef` holds the numbers that were given, under their `names`,
    and `optimum` the same entries of the nearest optimum, followed by the intercept if the spec has one.

    For a spec, `fit` is the certified right answer, and `matches` are the usual conventions under which the answer
    would be right. For a cvxpy problem, `values` has every variable, with those left out filled in, and `conditions`
    the KKT conditions. With `reveal=False`, whatever would give the solution away is None or NaN.
    """

    title: str
    verdict: Verdict
    summary: str
    hint: str = ""
    objective: float = np.nan
    gap: float = np.nan
    distance: float = np.nan
    breaches: tuple[Breach, ...] = ()
    names: tuple[str, ...] = ()
    coef: Array = field(default_factory=lambda: np.zeros(0))
    optimum: Array | None = None
    spec: Spec | None = None
    intercept: float = 0.0
    fit: Fit | None = None
    matches: tuple[Match, ...] = ()
    values: Mapping[Any, Array] | None = None
    conditions: tuple[Condition, ...] = ()

    def __bool__(self) -> bool:
        return self.verdict == Verdict.OPTIMAL

    def assert_optimal(self) -> None:
        """Raise an AssertionError that holds the whole report, unless the answer is optimal."""
        __tracebackhide__ = True  # pytest then points at the caller
        if not self:
            raise AssertionError(f"The answer is {self.verdict}.\n\n{self}")

    def plot(self, ax: Axes | None = None) -> Axes:
        """The answer's entries beside the optimum's."""
        from ..plots import answer_against_optimum

        return answer_against_optimum(self, ax)

    def most_different(self, most: int) -> Array:
        """The places of all entries in order, or else of the `most` whose error has the largest effect on the fit."""
        count = len(self.coef)
        if count <= most:
            return np.arange(count)
        errors = abs(self.coef - (0.0 if self.optimum is None else self.optimum[:count]))
        scales = None if self.fit is None else self.fit.scales
        return np.argsort(-errors * (1.0 if scales is None else scales), kind="stable")[:most]

    def report(self) -> Sequence[str | Grid]:
        shown = [(name, None if np.isnan(amount) else amount) for name, amount in self.breaches[:MOST_BREACHES]]
        parts: list[str | Grid] = [self.title, self.summary, Grid(shown, ("broken constraint", "by"))]
        if len(self.breaches) > MOST_BREACHES:
            parts.append(f"{len(self.breaches) - MOST_BREACHES:,} more are broken.")
        return [*parts, self._tests(), *self._side_by_side(), *map(str, self.matches)]

    def _tests(self) -> Grid:
        words = {True: "holds", False: "fails", None: "not tested"}
        rows = [
            (name, words[holds], "" if np.isnan(residual) else Figure(f"{residual:.1e}" if residual else "0"))
            for name, holds, residual in self.conditions
        ]
        columns = 3 if any(row[2] for row in rows) else 2
        return Grid([row[:columns] for row in rows], ("condition", "", "relative residual")[:columns])

    def _side_by_side(self) -> list[str | Grid]:
        if self.optimum is None:
            return []
        count = len(self.coef)
        shown, best = self.most_different(count if count <= MOST_SHOWN else MOST_SHOWN // 2), self.optimum[:count]
        pairs = [(self.names[j], float(self.coef[j]), float(best[j]) + 0.0) for j in shown]
        if len(self.optimum) > count or self.intercept:
            pairs.insert(0, ("(intercept)", self.intercept, float(self.optimum[count:].sum())))
        rows = [(name, given, best, float(f"{given - best:.2g}")) for name, given, best in pairs]
        noun, nouns = ("column", "coefficients") if self.spec else ("entry", "entries")
        table = Grid(rows, (noun, "answer", "optimum", "difference"))
        return [table] if len(shown) == count else [table, f"These {len(shown)} of the {count:,} {nouns} differ most."]
