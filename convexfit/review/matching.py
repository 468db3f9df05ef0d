"""Which usual conventions would make a wrong answer right.

A candidate combines an objective (see `readings`), a way to treat the intercept, and a way to treat the columns.
Each is solved, and the answer is judged against it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ..errors import SolveError, SpecError
from ..linalg.matrices import Array, or_one
from ..problem import Problem
from ..problem.block import Block
from ..problem.data import Data
from ..problem.survey import spreads
from ..spec.model import Spec
from ..spec.term import Term
from ..spec.terms import SumSquares
from .conventions import Sizes, counted, family
from .judging import TIE, Judge
from .readings import readings, rescaled
from .screen import Screen, stand_in
from .variants import with_ones

# An inexact match must be so much nearer to the answer than the spec's optimum is, that a random point would come as
# near at most this often.
CHANCE = 1e-3
# A match is dropped when another leaves a gap this many times smaller.
OUTCLASSED = 100


@dataclass(frozen=True)
class Match:
    """A convention under which the answer is right. `spec` is what was solved in effect, and `lam` is its λ.

    A spec cannot say that the intercept was penalised or that the coefficients are in other units. `description` does.
    """

    lam: float
    description: str
    spec: Spec

    def __str__(self) -> str:
        return self.description


class Answer(NamedTuple):
    coef: Array
    intercept: float
    half: float  # the most that rounding has moved a number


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


class _Candidate(NamedTuple):
    spec: Spec
    intercept: _Intercept
    columns: _Columns
    words: tuple[str, ...]
    accuracy: float


def _intercepts(spec: Spec, answer: Answer) -> Iterator[_Intercept]:
    if spec.intercept or not answer.intercept:
        yield _Intercept(is_fitted=spec.intercept)
    else:
        yield _Intercept("an intercept added")
    if not answer.intercept and spec.intercept:
        yield _Intercept("the intercept dropped", is_fitted=False)
        yield _Intercept("the intercept fitted but not given (pass it as intercept=)", is_reported=False)
    elif not answer.intercept:
        yield _Intercept("an intercept added but not given (scikit-learn and glmnet add one)", is_reported=False)
    if (answer.intercept or spec.intercept) and family(spec) not in (None, "none") and not spec.constraints:
        what = "the intercept" if spec.intercept else "an intercept added and"
        yield _Intercept(f"{what} penalised, as statsmodels or a column of ones would have it", is_penalised=True)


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


class _Found(NamedTuple):
    changes: frozenset[str]
    gap: float
    match: Match


def matches(judge: Judge, answer: Answer, is_feasible: bool) -> tuple[Match, ...]:
    """Every convention that explains the answer, without those that only add a needless change to another."""
    spec, search = judge.problem.spec, _Search(judge.problem.data, answer)
    z = np.append(answer.coef, [answer.intercept] * spec.intercept)
    own_gap = _nearest_gap(judge, z, answer.half) if is_feasible and judge.fit else 1.0
    # Gaps grow as squared distances, and chances as volumes.
    convincing = own_gap * min(CHANCE ** (2 / len(z)), 0.05)
    found: list[_Found] = []
    for changes, candidate in sorted(search.candidates(spec), key=lambda each: len(each[0])):
        if not changes or any(each.changes < changes and not each.gap for each in found):
            continue
        if (gap := search.gap(candidate, min(candidate.accuracy, convincing))) is not None:
            how = f", up to a gap of {gap:.0e}," * (gap > judge.tol)
            sentence = f"It would be right{how} with {'; and with '.join(candidate.words)}."
            found.append(_Found(changes, gap, Match(candidate.spec.lam, sentence, candidate.spec)))
    least = min((each.gap for each in found), default=0.0)
    found = [each for each in found if each.gap <= OUTCLASSED * least]
    return tuple(each.match for each in found if not any(other.changes < each.changes for other in found))


def _nearest_gap(judge: Judge, z: Array, half: Array | float) -> float:
    """The gap at the point nearest to the optimum among those that round to z."""
    return judge.gap(judge.objective(np.clip(judge.optimum, z - half, z + half)))


class _Search:
    """Tries candidates on one answer, sharing what they have in common."""

    def __init__(self, data: Data, answer: Answer) -> None:
        self.data, self.answer = data, answer
        self.sizes = {each: Sizes(data, each) for each in (False, True)}
        self.judges: dict[tuple[object, ...], Judge] = {}
        self.screen = Screen(data)

    @cached_property
    def means(self) -> Array:
        """Of A's columns, then of b."""
        return self.data.fold(_sums)[0] / self.sizes[True].m

    @cached_property
    def with_ones(self) -> Data:
        return with_ones(self.data)

    def candidates(self, spec: Spec) -> Iterator[tuple[frozenset[str], _Candidate]]:
        """Each candidate, after the set of changes that make it."""
        for intercept in _intercepts(spec, self.answer):
            sizes = self.sizes[intercept.is_fitted]
            for reading, columns in product(readings(spec, sizes), _columns(spec, intercept, sizes.m)):
                solved = replace(reading.spec, intercept=intercept.is_fitted, standardize=columns.standardize)
                solved = rescaled(solved, partial(_widened, columns.widening))
                words = tuple(filter(None, (reading.words, intercept.words, *columns.words)))
                changes = frozenset({reading.key, intercept.words, *columns.words} - {""})
                yield changes, _Candidate(solved, intercept, columns, words, reading.accuracy)

    def gap(self, candidate: _Candidate, accuracy: float) -> float | None:
        """0 if the answer is this candidate's optimum, its gap if that is within the accuracy, and otherwise None."""
        spec = candidate.spec
        posed = (
            (replace(spec, intercept=False), self.with_ones) if candidate.intercept.is_penalised else (spec, self.data)
        )
        try:
            problem = Problem(*posed)
            gaps = [self._gap(problem, candidate, *point, accuracy) for point in self._points(candidate)]
        except (SpecError, SolveError):  # a candidate that cannot be solved, as some cannot on streamed data
            return None
        return min((gap for gap in gaps if gap is not None), default=None)

    def _gap(self, problem: Problem, candidate: _Candidate, z: Array, half: Array, accuracy: float) -> float | None:
        if self.screen.rejects(problem, z, half, accuracy) or (cheaper := stand_in(problem, z, half)) is None:
            return None
        spec = cheaper.spec
        key = (replace(spec, constraints=()), bool(spec.constraints), cheaper.n)
        judge = self.judges[key] = self.judges.get(key) or Judge(cheaper)
        if judge.trouble:
            return None
        if not candidate.intercept.is_reported:  # take the one that gives the optimum's mean prediction
            z = np.append(z[:-1], judge.optimum[-1] + self.means[:-1] @ (judge.optimum - z)[:-1])
        if self.answer.half and judge.has_optimum_near(z, half):
            return 0.0
        gap = _nearest_gap(judge, z, half)
        if gap > max(accuracy, TIE) or judge.breaches(z, self.answer.half, 1e-4):
            return None
        return gap if gap > TIE else 0.0

    def _points(self, candidate: _Candidate) -> Iterator[tuple[Array, Array]]:
        """The answer in the user's units, as this candidate reads it, with how far each entry may be off."""
        (x, c, half), columns, means = self.answer, candidate.columns, self.means[:-1]
        unit = np.ones(len(x))
        if not columns.is_converted:
            unit = columns.widening * or_one(spreads(self.data, candidate.spec.intercept))
        x, halves = x / unit, half / unit
        drift = abs(means) @ halves
        if not candidate.spec.intercept:
            yield x, halves
        elif not candidate.intercept.is_reported:  # the best for a squared loss
            yield np.append(x, self.means[-1] - means @ x), np.append(halves, drift)
        else:
            yield np.append(x, c), np.append(halves, half)
            if not columns.is_converted:  # the columns may have been centred too
                yield np.append(x, c - means @ x), np.append(halves, half + drift)


def _widened(widening: float, term: Term) -> float:
    return widening**2 if isinstance(term, SumSquares) else widening


def _sums(block: Block) -> tuple[Array]:
    return (np.append(block.back(block.weights, False), block.weights @ block.b),)
