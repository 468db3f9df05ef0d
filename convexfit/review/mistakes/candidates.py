"""What somebody may have solved instead of a spec: an objective, a use of the intercept, and one of the columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ...data.design import Data
from ...spec.model import Spec
from ...spec.term import Term
from ...spec.terms import SumSquares
from ..conventions import Sizes, counted, family, routines
from .objectives import Objective, objectives, rescaled

# More changes at once come only from a library's defaults. Specs that no library has are also the slow ones to solve.
MOST_CHANGES = 2


class _Intercept(NamedTuple):
    words: str = ""
    is_fitted: bool = True
    is_penalised: bool = False
    is_reported: bool = True


class _Columns(NamedTuple):
    words: tuple[str, ...] = ()
    standardize: bool = False
    is_converted: bool = True  # back to the user's units
    widening: float = 1.0  # their standard deviations over ours


class Candidate(NamedTuple):
    """`changes` name what makes it of the right spec, and `words` describe them."""

    changes: frozenset[str]
    spec: Spec
    intercept: _Intercept
    columns: _Columns
    words: tuple[str, ...]
    objective: Objective

    @property
    def is_slight(self) -> bool:
        """Whether it has a single change, which may move the optimum only slightly."""
        return len(self.changes) == 1 and self.objective.is_slight


def _intercepts(spec: Spec, is_given: bool) -> Iterator[_Intercept]:
    if spec.intercept or not is_given:
        yield _Intercept(is_fitted=spec.intercept)
    else:
        yield _Intercept("an intercept added")
    if not is_given and spec.intercept:
        yield _Intercept("the intercept dropped", is_fitted=False)
        yield _Intercept("the intercept fitted but not given (pass it as intercept=)", is_reported=False)
    elif not is_given:
        yield _Intercept("an intercept added but not given (scikit-learn and glmnet add one)", is_reported=False)
    if (is_given or spec.intercept) and family(spec) not in (None, "none") and not spec.constraints:
        what = "the intercept" if spec.intercept else "an intercept added and"
        library = "liblinear (LinearSVC)" if spec.loss.takes_labels else "statsmodels"
        yield _Intercept(f"{what} penalised, as {library} or a column of ones would have it", is_penalised=True)


def _columns(spec: Spec, intercept: _Intercept, rows: float) -> Iterator[_Columns]:
    plain = ("the columns not standardised",) * spec.standardize
    if intercept.is_penalised:
        yield _Columns(plain)
        return
    yield _Columns(standardize=spec.standardize)
    if spec.standardize and counted(spec):
        yield _Columns(plain)
    scaled = () if spec.standardize else ("standardised columns",)
    for widening in (1.0, float(np.sqrt(rows / (rows - 1)))) if rows > 1 else (1.0,):
        divisor = ("m − 1 as the variance's divisor",) * (widening != 1)
        if counted(spec) and (scaled or divisor):
            yield _Columns(scaled + divisor, True, True, widening)
        if not spec.constraints:
            yield _Columns((*scaled, "coefficients left in standardised units", *divisor), True, False, widening)


def candidates(spec: Spec, data: Data, has_intercept: bool) -> Iterator[Candidate]:
    """For an answer with or without an intercept."""
    most = np.inf if routines(spec) else MOST_CHANGES
    for intercept in _intercepts(spec, has_intercept):
        sizes = Sizes(data, intercept.is_fitted)
        for objective, columns in product(objectives(spec, sizes), _columns(spec, intercept, sizes.m)):
            solved = replace(objective.spec, intercept=intercept.is_fitted, standardize=columns.standardize)
            solved = rescaled(solved, partial(_widened, columns.widening))
            words = tuple(filter(None, (objective.words, intercept.words, *columns.words)))
            changes = frozenset({objective.key, intercept.words, *columns.words} - {""})
            if 0 < len(changes) <= most:
                yield Candidate(changes, solved, intercept, columns, words, objective)


def _widened(widening: float, term: Term) -> float:
    return widening**2 if isinstance(term, SumSquares) else widening
