"""Grids of λ: the user's, checked; the default; and its extension when the best λ lies at an edge."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..errors import SolveError, SpecError
from ..linalg.matrices import Array, dense, norm, or_one, squares
from ..linalg.roots import singular
from ..problem import Problem
from ..problem.penalised import Penalised, unweighted
from ..spec.arguments import brief, numbers
from ..spec.terms import Huber, SumSquares
from .sweeper import Sweeper

MOST_LAMS = 100_000
MOST_COEFFICIENTS = 1 << 30
EXTENSION = np.geomspace(1, 100, 26)[1:]
MOST_EXTENSIONS = 5
TIE = 1e-12  # scores that differ by this share are equal


def checked_lams(lams: Any, columns: int) -> Array:
    grid = np.atleast_1d(numbers(lams, "lams"))
    if grid.ndim > 1 or not grid.size or not ((grid >= 0) & (grid < np.inf)).all():
        raise SpecError(f"lams must be a flat list of finite numbers, at least 0; got {brief(lams)}.")
    if len(grid) > (most := min(MOST_LAMS, MOST_COEFFICIENTS // columns)):
        raise SpecError(f"lams holds {len(grid):,} values; with {columns:,} columns the limit is {most:,}. Give fewer.")
    return grid + 0.0


def default_lams(sweeper: Sweeper) -> Array:
    """Descending from λ_max if there is one, and else from where the penalty has all but won."""
    problem, form = sweeper.problem, sweeper.form
    depth = 1e-4 if problem.survey.rows >= problem.n else 1e-2
    if sweeper.spectrum:
        values = sweeper.spectrum.values[: sweeper.spectrum.firm]
        return np.geomspace(100 * values[0], values[-1] / 100, 100) if len(values) else np.geomspace(1, depth, 100)
    if form and form.l1.any() and not form.l2[form.l1 == 0].any():
        top, useful = _lasso_range(sweeper.levelled.problem, form)
        return top * np.geomspace(1, useful / top * depth, 100)
    smooth = all(isinstance(each.term, SumSquares | Huber) for each in problem.penalties)
    top, useful = _search(sweeper, smooth)
    return np.geomspace(top, useful * depth * (1e-4 if smooth else 1), 50)


def _lasso_range(problem: Problem, form: Penalised) -> tuple[float, float]:
    """λ_max, the largest 2 |aᵀr| / l1 for the r that the unpenalised columns leave, and the λ below which fits differ.

    The second is lower if b is in small units, because then an elastic net's squares crush x far below λ_max.
    """
    A, ones, r = unweighted(problem.data, form.intercept, problem.is_tall)
    Q = singular(np.column_stack([dense(A[:, form.unpenalised]), ones]))[0]
    for _ in range(2):
        r = r - Q @ (r @ Q)
    per_threshold = 2 / np.where(form.l1 > 0, form.l1, np.inf)
    pulls, reach = abs(r @ A) * per_threshold, problem.survey.lengths[: problem.n] * per_threshold
    size, left = np.sqrt(problem.survey.squares[-1]), norm(r)
    # Offsets in a column or in b cost digits. λ_max is rounded up by as much, so that its zeros are exact.
    noise = 1e-14 * (left * reach + size / (left or 1.0) * pulls)
    real = (pulls > noise) & (left > 1e-14 * size)
    if not real.any():  # every λ gives the same fit, and one at the level of rounding is hard to certify
        return (float(size * reach.max() or 1.0),) * 2
    top = float((pulls + noise)[real].max())
    if not form.l2.any():
        return top, top
    spreads = squares(A) - squares(Q.T @ A)
    ridged = real & (form.l2 > 0) & (spreads > 0)
    return top, min(top, 100 * float(np.median(spreads[ridged] / form.l2[ridged]))) if ridged.any() else top


class _Probe(NamedTuple):
    loss: float
    penalty: float


def _search(sweeper: Sweeper, smooth: bool) -> tuple[float, float]:
    """By trial fits: the top of the grid, and the λ below which the loss is clearly lower than at the top."""
    problem = sweeper.problem

    @cache
    def probe(lam: float) -> _Probe:
        try:
            fit = sweeper.fit(lam)
        except SolveError as error:  # a rough answer is enough to place a grid
            if (fit := error.fit) is None:
                raise
        penalty = problem.penalty(fit.coef)
        return _Probe(fit.objective - lam * penalty, penalty)

    seen = problem.survey
    typical = np.sqrt(seen.squares[-1] / problem.n) / or_one(seen.lengths[: problem.n])
    typical *= np.random.default_rng(0).uniform(-1, 1, problem.n)
    guess = (problem.with_lam(0.0).objective(np.zeros(problem.p)) or 1.0) / (problem.penalty(typical) or 1.0)
    high = 100 * guess
    while high < 1e16 * guess and abs(probe(100 * high).loss - probe(high).loss) > 1e-4 * probe(high).loss:
        high *= 100
    limit = probe(100 * high)
    low = high
    while not probe(low).loss < 0.999 * limit.loss:
        if low < 1e-8 * guess:  # λ makes little difference
            low = guess
            break
        low /= 10
    if smooth:
        return 10 * low, 10 * low
    # Bisect for the least λ at which the penalty is as small as it gets.
    useful, goal = 10 * low, limit.penalty + 1e-7 * (probe(low).penalty - limit.penalty)
    while low < 100 * high and probe(10 * low).penalty > goal:
        low *= 10
    high = 10 * low
    while high > 1.002 * low:
        middle = float(np.sqrt(low * high))
        low, high = (middle, high) if probe(middle).penalty > goal else (low, middle)
    return high, min(high, useful)


def best(lams: Array, scores: Array) -> int:
    """The position of the largest λ that has the lowest score."""
    return largest_within(lams, scores, np.nanmin(scores))


def largest_within(lams: Array, scores: Array, limit: float) -> int:
    return int(np.where(scores <= limit * (1 + TIE), lams, -1).argmax())


def extended(lams: Array, evaluate: Callable[[Array], Array], tune: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Evaluate a descending grid, and lengthen it while the best λ is at an edge that still slopes.

    `evaluate` gives a table with a column per λ, and `tune` turns that table into the scores.
    """
    table = evaluate(lams)
    for round_ in range(MOST_EXTENSIONS):
        scores = tune(table)
        edge = best(lams, scores)
        inner = 1 if edge == 0 else -2
        if 0 < edge < len(lams) - 1 or scores[inner] <= scores[edge] * (1 + (1e-5 if round_ else TIE)):
            break
        more = lams[0] * EXTENSION[::-1] if edge == 0 else lams[-1] / EXTENSION
        order = slice(None, None, -1 if edge == 0 else 1)
        lams, table = np.concatenate([lams, more][order]), np.hstack([table, evaluate(more)][order])
    return lams, table
