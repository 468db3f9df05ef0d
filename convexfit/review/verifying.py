"""Is this answer right, and if not, why not?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..certify.certificate import Verdict
from ..data.arrays import floats
from ..data.inputs import prepare
from ..display import Grid, Shown
from ..errors import DataError, NoOptimumError, listing, suggestion
from ..fit import MOST_SHOWN, Fit
from ..linalg.matrices import Array, dense
from ..linalg.threads import one_pool
from ..regression import Regression
from ..spec.arguments import brief, checked_tol, flag, whole
from ..spec.columns import Columns
from ..spec.labels import ABSENT, check_numbering, in_memory, is_numbering, labels, numbering, places
from ..spec.model import Spec, checked
from . import matching
from .candidates import Answer
from .judgement import Breach, Judgement
from .judging import Judge
from .matching import Explanation, Match
from .rounding import Rounding

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BREACHES = 8


@dataclass(frozen=True, eq=False, repr=False)
class Review(Shown):
    """The verdict on an answer. It is true only if the answer is optimal, so a test can say `assert review, review`.

    `gap` is how far `objective` is from the proven lower bound, relative to the larger. `fit` is the certified right
    answer, or None if there is none. `breaches` are the constraints broken, and `matches` the usual conventions under
    which the answer would be right.
    """

    spec: Spec
    coef: Array
    intercept: float
    names: tuple[str, ...]
    verdict: Verdict
    objective: float
    gap: float
    summary: str
    fit: Fit | None
    breaches: tuple[Breach, ...]
    matches: tuple[Match, ...]

    def __bool__(self) -> bool:
        return self.verdict == Verdict.OPTIMAL

    def assert_optimal(self) -> None:
        """Raise an AssertionError that holds the whole report, unless the answer is optimal."""
        __tracebackhide__ = True  # pytest then points at the caller
        if not self:
            raise AssertionError(f"The answer is {self.verdict}.\n\n{self}")

    def plot(self, ax: Axes | None = None) -> Axes:
        """The answer's coefficients beside the optimum's."""
        from ..plots import answer_against_optimum

        return answer_against_optimum(self, ax)

    def report(self) -> Sequence[str | Grid]:
        broken = Grid(self.breaches[:MOST_BREACHES], ("broken constraint", "by"))
        more = [f"{len(self.breaches) - MOST_BREACHES:,} more are broken."] * (len(self.breaches) > MOST_BREACHES)
        return [str(self.spec), self.summary, broken, *more, *self._side_by_side(), *map(str, self.matches)]

    def _side_by_side(self) -> list[str | Grid]:
        if self.fit is None:
            return []
        shown = np.arange(len(self.coef))
        if len(shown) > MOST_SHOWN:
            shown = np.argsort(-abs(self.coef - self.fit.coef), kind="stable")[: MOST_SHOWN // 2]
        pairs = [("(intercept)", self.intercept, self.fit.intercept)] * bool(self.spec.intercept or self.intercept)
        pairs += [(self.names[j], float(self.coef[j]), float(self.fit.coef[j])) for j in shown]
        rows = [(name, given, best, float(f"{given - best:.2g}")) for name, given, best in pairs]
        note = f"These {len(shown)} of the {len(self.coef):,} coefficients differ most."
        return [Grid(rows, ("column", "answer", "optimum", "difference")), *[note] * (len(shown) < len(self.coef))]


@one_pool
def verify(
    spec: Spec,
    A: Any,
    b: Any,
    coef: Any,
    *,
    intercept: Any = 0.0,
    decimals: int | None = None,
    weights: Any = None,
    tol: float = 1e-8,
    explain: bool = True,
) -> Review:
    """Judge anyone's answer to a spec, and look for the convention that explains a wrong one.

    `coef` holds a number for each column, in order or by name. The answer is optimal if it is feasible and its
    objective is within the relative `tol` of the least possible, or if it is any optimum rounded to `decimals` places.
    The search for conventions solves some dozens of neighbouring problems; `explain=False` skips it.
    """
    tol, explain = checked_tol(tol), flag(explain, "explain")
    half = 0.0 if decimals is None else 0.5 * 10.0 ** -min(whole(decimals, "decimals", -300), 400)
    problem = Regression(checked(spec), prepare(A, b, weights, spec.loss))
    answer = Answer(_coefficients(coef, problem), _intercept(intercept), half)
    z, judge = answer.point(spec), Judge(problem, tol)
    found = judge(z, Rounding(decimals))
    if not spec.intercept and answer.intercept:
        found = _with_stray_intercept(found, answer.intercept, judge)
    explained = None
    is_wrong = found.verdict in (Verdict.SUBOPTIMAL, Verdict.INFEASIBLE)
    if explain and is_wrong and not problem.is_limited:  # the conventions are about λ, which then has no effect
        with np.errstate(all="ignore"):
            explained = matching.explain(judge, answer, found.verdict != Verdict.INFEASIBLE)
    summary = _summary(found, judge, decimals)
    if is_wrong and not judge.trouble and (spec.intercept or not answer.intercept):
        summary += _advice(z, half, judge, found, decimals, explained)
    return Review(
        spec, answer.coef, answer.intercept, problem.data.columns.names, found.verdict, found.objective, found.gap,
        summary, None if judge.trouble else judge.fit, found.breaches, explained.matches if explained else (),
    )  # fmt: skip


def _with_stray_intercept(found: Judgement, intercept: float, judge: Judge) -> Judgement:
    """A spec without an intercept holds it at 0. If the answer's is not, the objective is that of its coefficients."""
    problem = judge.problem
    if abs(intercept) * np.sqrt(problem.survey.total_weight) <= 1e-14 * problem.size(judge.optimum):
        return found
    stray = Breach("intercept = 0 (the spec has none)", abs(intercept))
    return found._replace(verdict=Verdict.INFEASIBLE, breaches=(stray, *found.breaches))


def _coefficients(given: Any, problem: Regression) -> Array:
    columns = problem.data.columns
    given = _in_order(in_memory(given), columns)
    x = np.array(dense(floats(given, "coef")))
    if x.size != columns.count or max(x.shape, default=1) != x.size:
        hint = " Give the intercept apart, as intercept=." * (x.size == columns.count + 1)
        raise DataError(
            f"coef must hold one number for each of A's {columns.count} columns; got shape {x.shape}.{hint}"
        )
    x = x.ravel()
    if not np.isfinite(x).all():
        j = int(np.isfinite(x).argmin())
        raise DataError(f"coef holds {x[j]} for the column {columns.names[j]!r}. Give finite numbers.")
    return x


def _in_order(given: Any, columns: Columns) -> Any:
    """An answer that is labelled, as a vector or as a frame of one row or one column, in the order of the columns."""
    if isinstance(given, Mapping):
        found, entries = tuple(map(str, given)), list(given.values())
    else:
        is_row = labels(given, 1) is not None and len(given) == 1
        found = labels(given, 1 if is_row else 0) or ()
        if not found or (is_row and columns.count == 1):
            return given
        if is_numbering(found):
            check_numbering(columns.names, "coef", DataError)
            return given
        entries = list(np.asarray(given).reshape(len(found), -1))
    is_by_position = not columns.given and set(found) <= set(numbering(columns.count))
    names = numbering(columns.count) if is_by_position else columns.names
    if strange := sorted(set(found) - set(names)):
        raise DataError(
            f"coef names {strange[0]!r}, which is not a column of A. {suggestion(strange[0], names)} "
            "An intercept goes in intercept=."
        )
    order = places(found, names, "coef", DataError)
    if absent := [repr(name) for name, place in zip(names, order, strict=True) if place == ABSENT]:
        raise DataError(f"coef has no number for {listing(absent)}. Give one for every column, even if it is 0.")
    return [entries[place] for place in order]


def _intercept(given: Any) -> float:
    value = dense(floats(0.0 if given is None else given, "intercept"))
    if value.size != 1 or not np.isfinite(value).all():
        raise DataError(f"intercept must be one finite number; got {brief(given)}.")
    return float(value.item())


def _summary(found: Judgement, judge: Judge, decimals: int | None) -> str:
    verdict, fit, value = found.verdict.capitalize(), judge.fit, f"{found.objective:.10g}"
    if isinstance(judge.trouble, NoOptimumError):
        return f"{verdict}: the objective is {value}, and any answer can be improved. {judge.trouble}"
    if judge.trouble or fit is None:
        return f"{verdict}: the objective is {value}, and there is no certified optimum. {judge.trouble}"
    if found.verdict == Verdict.INFEASIBLE:
        return f"{verdict}: the answer breaks a constraint. The least feasible objective is {fit.objective:.10g}."
    if found.verdict == Verdict.UNDETERMINED:
        return f"{verdict}: no proof either way. The objective is {value} and the least is {fit.objective:.10g}."
    if found.cut:
        return f"{verdict}: the answer is an optimum rounded to {decimals} decimal{'s' * (decimals != 1)}."
    text = f"{verdict}: the objective is {value} and the least possible is {fit.objective:.10g}"
    if found.verdict == Verdict.OPTIMAL or decimals is None:
        return f"{text}, a relative gap of {found.gap:.1e}."
    return f"{text}, a relative gap of {found.gap:.1e}. No optimum rounds to this answer."


def _advice(
    z: Array, half: float, judge: Judge, found: Judgement, decimals: int | None, explained: Explanation | None
) -> str:
    with np.errstate(all="ignore"):
        places = next((k for k in range(13) if (np.round(z, k) == z).all()), None)
    if places is not None and decimals is None and z.any() and (abs(z - judge.optimum) <= 0.5 * 10.0**-places).all():
        return f" It is the optimum rounded: pass decimals={places} to accept that."
    if explained is None or explained.matches:
        return ""
    if (classes := judge.problem.data.classes) and judge(-z, Rounding(decimals)).verdict == Verdict.OPTIMAL:
        return f" It is the optimum with the classes swapped: predictions above 0 must favour {classes[1]!r}."
    if explained.lam is not None:
        return f" It is the optimum for λ ≈ {explained.lam:.3g}, which no usual convention gives."
    if found.gap < 0.05 and decimals is None:
        return " No usual convention explains it; a solver that stops early leaves such a gap, which tol= can accept."
    return " No usual convention explains it."
