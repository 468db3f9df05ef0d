"""What somebody may have solved instead of a spec: an objective, a use of the intercept, and one of the columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ..data.design import Data
from ..spec.model import Spec
from ..spec.term import Term
from ..spec.terms import SumSquares
from .conventions import Sizes, counted, family, routines
from .readings import Reading, readings, rescaled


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
    spec: Spec
    intercept: _Intercept
    columns: _Columns
    words: tuple[str, ...]
    reading: Reading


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


def candidates(spec: Spec, data: Data, has_intercept: bool) -> Iterator[tuple[frozenset[str], Candidate]]:
    """Each candidate for an answer with or without an intercept, after the set of changes that make it."""
    # Many changes at once come from a library's defaults. Other specs are also the slow ones to solve.
    most = np.inf if routines(spec) else 2
    for intercept in _intercepts(spec, has_intercept):
        sizes = Sizes(data, intercept.is_fitted)
        for reading, columns in product(readings(spec, sizes), _columns(spec, intercept, sizes.m)):
            solved = replace(reading.spec, intercept=intercept.is_fitted, standardize=columns.standardize)
            solved = rescaled(solved, partial(_widened, columns.widening))
            words = tuple(filter(None, (reading.words, intercept.words, *columns.words)))
            changes = frozenset({reading.key, intercept.words, *columns.words} - {""})
            if len(changes) <= most:
                yield changes, Candidate(solved, intercept, columns, words, reading)


def _widened(widening: float, term: Term) -> float:
    return widening**2 if isinstance(term, SumSquares) else widening
