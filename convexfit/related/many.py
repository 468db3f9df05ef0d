"""Solve a family of fits: in batches where a method suits them, and the rest one by one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError, naming
from ..linalg.matrices import Array
from ..linalg.memory import check_memory
from ..linalg.threads import one_pool
from ..regression import Regression
from ..solvers.batched import Method, batch_shares, method_for
from .family import Family
from .fits import Fits
from .jobs import Settings, in_turn
from .points import Points, in_batch, one_by_one
from .progress import Progress
from .reading import family_of
from .sweeper import Sweeper

# Fits that are solved one by one are dealt into at least so many tasks, of at most so many fits.
FEWEST_TASKS, LONGEST_TASK = 32, 256


class _Plan(NamedTuple):
    """A model that holds the terms of a batch, and the method for it."""

    model: Regression
    method: Method


@one_pool
def solve_many(
    spec: Any,
    A: Any,
    b: Any,
    *,
    weights: Any = None,
    rows: Any = None,
    n_jobs: int | None = None,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> Fits:
    """Make many related fits, and certify each on its own scale.

    `spec` may be a list or dict of specs. `b` and `weights` may have a column for each fit. `rows` is a list or dict
    with a slice, a mask or positions for each fit. Whatever varies is zipped, and keys or column names label the fits.
    `n_jobs` processes share the work, and `time_limit` is for all of it. The other options are those of `solve`.
    """
    settings = Settings.checked(solver, tol, time_limit, n_jobs)
    family = family_of(spec, A, b, weights, rows)
    return Fits.of(family, solve_family(family, settings, "Fits"), settings)


def solve_family(family: Family, settings: Settings, title: str, may_skip: bool = False) -> Points:
    """With `may_skip`, a fit whose data allows no answer stays unsolved."""
    count, n = len(family), family.columns.count
    check_memory(8.0 * count * n, f"A table of {count:,} × {n:,} coefficients", "Ask for fewer fits at a time")
    if family.narrow is not None:
        return _by_intercept(family, settings, title)
    settings, kinds = replace(settings, fits=count), _kinds(family)
    with Progress(title) as progress:
        if family.shares_data and len(kinds) == 1 and family.spec(0).penalty is not None and count > 1:
            return _path(family, settings, progress)
        progress.expect(count)
        plan = _plan(family if len(kinds) == 1 else family[:1], settings)
        points, tasks = Points.unsolved(count, n, settings.multipliers), _tasks(family, plan, len(kinds) == 1)
        is_here = settings.n_jobs == 1 or len(tasks) == 1
        own_progress = progress if is_here or settings.n_jobs is None else None
        solve = partial(_solved, plan if len(kinds) == 1 else None, settings, may_skip, own_progress)
        parts = (family[task] for task in tasks)
        for task, found in zip(tasks, map(solve, parts) if is_here else in_turn(solve, parts, settings), strict=True):
            points.put(task, found)
            progress.advance(task.stop - progress.done)
    return points


def _by_intercept(family: Family, settings: Settings, title: str) -> Points:
    """The fits with an intercept get 0 for the indicator that they lack."""
    points = Points.unsolved(len(family), family.columns.count)
    for intercept in False, True:
        places = np.flatnonzero([each.intercept == intercept for each in family.specs])
        part, columns = family.in_own_columns(places)
        found, coefs = solve_family(part, settings, title), points.coefs[places]
        coefs[:, columns] = found.coefs
        points.put(places, found._replace(coefs=coefs))
    return points


def _kinds(family: Family) -> list[Array]:
    """The fits, grouped so that the specs of each group differ only in λ."""
    if len(family.specs) == 1:
        return [np.arange(len(family))]
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for i, spec in enumerate(family.specs):
        groups[spec.kind].append(i)
    return list(map(np.array, groups.values()))


def _path(family: Family, settings: Settings, progress: Progress) -> Points:
    lams = [each.lam for each in family.specs]
    sweeper = Sweeper(family.problem(0, settings.solver), settings, progress)
    return sweeper.points(np.array(lams), lambda lam: family.name(lams.index(lam)))


def _plan(family: Family, settings: Settings) -> _Plan | None:
    """For fits whose specs differ only in λ. None if they are to be solved one by one."""
    if settings.solver != "auto" or family.is_streamed:
        return None
    i = int(np.argmax([each.lam for each in family.specs]))
    with suppress(DataError), naming(family.name(i)):  # that fit's turn will come
        model = family.problem(i, settings.solver)
        method = method_for(model, settings.fits, int(family.sizes.max()), family.design is not None)
        return None if method is None else _Plan(model, method)
    return None


def _tasks(family: Family, first: _Plan | None, is_one_kind: bool) -> list[slice]:
    """Runs of neighbouring fits, of about equal work. They do not depend on `n_jobs`, so neither do the answers."""
    count, shares = len(family), np.zeros(len(family))
    if first is None:
        shares += 1 / min(count // FEWEST_TASKS + 1, LONGEST_TASK)
    if first is not None or not (is_one_kind or family.is_streamed):
        has_only_targets = is_one_kind and family.design is not None and first is not None and first.model.is_squared
        shares = np.maximum(shares, batch_shares(family.sizes, family.columns.count + 1, has_only_targets))
    ends = np.cumsum(shares)
    tasks = ((ends - shares / 2) * np.ceil(ends[-1]) / ends[-1]).astype(int)
    starts = np.flatnonzero(np.diff(tasks, prepend=-1)).tolist()
    return list(map(slice, starts, [*starts[1:], count]))


def _solved(
    plan: _Plan | None, settings: Settings, may_skip: bool, progress: Progress | None, family: Family
) -> Points:
    points, progress = Points.unsolved(len(family), family.columns.count, settings.multipliers), progress or Progress()
    for places in _kinds(family):
        kind = family if len(places) == len(family) else family[places]
        if found := plan or _plan(kind, settings):
            for own, fits in kind.batches(found.model):
                in_batch(points, places[own], found.method, fits, settings)
    progress.advance(len(family) - len(points.left))
    one_by_one(points, partial(family.problem, solver=settings.solver), family.name, settings, progress, may_skip)
    return points
