"""A class's answers to one problem."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..certify.certificate import Verdict
from ..data.inputs import prepare
from ..display import Figure, Grid, Shown, frame
from ..errors import DataError, SpecError, suggestion
from ..linalg.threads import one_pool
from ..regression import Regression
from ..spec.arguments import brief
from ..spec.model import checked
from .examining import Examiner
from .reviews import Review
from .specs.examiner import SpecExaminer
from .verifying import NOT_GIVEN, checked_rules, is_problem, refuse_unused

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = "verdict", "objective", "gap", "distance", "remark"


@dataclass(frozen=True, eq=False, repr=False)
class Grades(Shown, Mapping[Any, Review]):
    """A `Review` under each name, in the order given."""

    title: str
    reviews: Mapping[Any, Review]

    def __getitem__(self, name: Any) -> Review:
        if name not in self.reviews:
            raise KeyError(f"There is no answer from {name!r}. {suggestion(name, self.reviews)}")
        return self.reviews[name]

    def __contains__(self, name: object) -> bool:
        return name in self.reviews

    def __iter__(self) -> Iterator[Any]:
        return iter(self.reviews)

    def __len__(self) -> int:
        return len(self.reviews)

    def rows(self) -> list[tuple[Any, ...]]:
        """The COLUMNS for each answer."""
        return [(str(each.verdict), each.objective, each.gap, each.distance, _remark(each)) for each in self.values()]

    def to_frame(self) -> pd.DataFrame:
        """A row for each name."""
        return frame(self.rows(), COLUMNS, list(self)).rename_axis("name")

    def report(self) -> Sequence[str | Grid]:
        rows = [
            (str(name), verdict, _figure(np.nan if verdict == Verdict.INFEASIBLE else gap), _figure(distance), remark)
            for name, (verdict, _, gap, distance, remark) in zip(self, self.rows(), strict=True)
        ]
        kept = range(5) if any(row[2] or row[3] for row in rows) else (0, 1, 4)
        header = "name", "verdict", "gap", "distance", "remark"
        table = Grid([[row[j] for j in kept] for row in rows], [header[j] for j in kept])
        counts = Counter(each.verdict for each in self.values())
        tally = ", ".join(f"{counts[each]:,} {each}" for each in Verdict if counts[each])
        return [self.title, table, f"Of {len(self):,}: {tally}."]


def _figure(value: float) -> str:
    return "" if np.isnan(value) else Figure(f"{value:.0e}" if value else "0")


def _remark(review: Review) -> str:
    if review.hint or not review.breaches:
        return review.hint
    return f"It breaks {review.breaches[0].constraint}."


@one_pool
def grade(
    spec: Any,
    A: Any = NOT_GIVEN,
    b: Any = NOT_GIVEN,
    answers: Any = NOT_GIVEN,
    *,
    weights: Any = None,
    decimals: int | None = None,
    digits: int | None = None,
    tol: float | None = None,
    explain: bool = True,
    reveal: bool = True,
) -> Grades:
    """`verify` for a class, as `grade(spec, A, b, answers)` or as `grade(problem, answers)`. It solves only once.

    `answers` maps names to answers, or is a pandas frame with a row for each name. An answer to a spec is its
    coefficients, a pair (coefficients, intercept) or a fit; named coefficients may include "intercept". An answer to a
    cvxpy problem maps variables or their names to values, and may map constraints to duals and "objective" to that.
    An answer that cannot be read gets the verdict "malformed".
    """
    rules = checked_rules(decimals, digits, tol, explain, reveal)
    if is_problem(spec):
        from .general.examiner import ModelExaminer

        refuse_unused("a cvxpy problem", weights=weights)
        given = [each for each in (A, b, answers) if each is not NOT_GIVEN]
        if len(given) != 1:
            raise SpecError("A cvxpy problem holds its own data. Call grade(problem, answers).")
        return graded(ModelExaminer(spec, rules), _named(given[0]))
    checked(spec)
    if any(each is NOT_GIVEN for each in (A, b, answers)):
        raise SpecError("grade needs the data and the answers for a spec. Call grade(spec, A, b, answers).")
    examiner = SpecExaminer(Regression(spec, prepare(A, b, weights, spec)), rules)
    return graded(examiner, _named(answers))


def graded(examiner: Examiner, answers: Iterable[tuple[Any, Any]]) -> Grades:
    """Equal answers share a review. An answer may be the error that reading it has raised already."""
    reviews, known = {}, dict[bytes, Review]()
    for name, given in answers:
        try:
            answer = _read(examiner, given)
        except DataError as error:
            summary = f"Malformed: {error}"
            reviews[name] = Review(title=examiner.title, verdict=Verdict.MALFORMED, summary=summary, hint=str(error))
            continue
        if (key := answer.tobytes()) not in known:
            known[key] = examiner.review(answer)
        reviews[name] = known[key]
    return Grades(examiner.title, reviews)


def _read(examiner: Examiner, given: Any) -> Any:
    if isinstance(given, DataError):
        raise given
    if given is None:
        raise DataError("No answer was given.")
    try:
        return examiner.read(given)
    except DataError:
        raise
    except (TypeError, ValueError, OverflowError) as error:  # a student may hand in any object at all
        raise DataError(f"The answer cannot be read as numbers ({error}); got {brief(given)}.") from None


def _named(answers: Any) -> list[tuple[Any, Any]]:
    if hasattr(answers, "iterrows"):
        named = list(answers.iterrows())
    elif hasattr(answers, "items"):
        named = list(answers.items())
    else:
        raise SpecError(f"answers must map names to answers; got {brief(answers)}. Give a dict, or a pandas frame.")
    if not named:
        raise SpecError("There are no answers to grade. Give a dict with at least one name.")
    name, times = Counter(name for name, _ in named).most_common(1)[0]
    if times > 1:
        raise DataError(f"{times} answers have the name {name!r}. Give each its own.")
    return named
