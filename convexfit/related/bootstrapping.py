"""Standard errors and percentile intervals for any spec, from fits to resamples of the rows (Efron)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..data.alignment import in_row_order
from ..data.block import is_counted
from ..data.inputs import prepare, with_known_rows
from ..display import Figure, Grid, Shown, frame
from ..errors import DataError, NoOptimumError, SolveError, listing
from ..fit import MOST_SHOWN, Fit, intercept_name
from ..linalg.matrices import Array
from ..linalg.threads import one_pool
from ..regression import Regression
from ..solvers.base import Clock
from ..solvers.batched import BATCH_ENTRIES
from ..solvers.strategies import wants_factor
from ..solving import solve_problem
from ..spec.arguments import brief, number, whole
from ..spec.labels import in_memory
from ..spec.model import Spec, checked
from .coverage import Claims, claims, percentiles
from .family import Family
from .fits import Fits
from .identification import undetermined
from .influence import Influence
from .jobs import Settings
from .many import solve_family
from .picks import Picks, Resamples

MOST_DECIMALS = 9  # a standard error that needs more, or has as many digits before the point, gets an exponent
FIRST_DRAWS = 100
ONE_CLASS = "All its rows are of one class. Give more rows of the rarer one."


@one_pool
def bootstrap(
    spec: Spec,
    A: Any,
    b: Any,
    *,
    resamples: int = 1000,
    level: float = 0.95,
    groups: Any = None,
    seed: int = 0,
    weights: Any = None,
    n_jobs: int | None = None,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> Bootstrap:
    """Fit the spec, and again to each resample of its rows, drawn with replacement.

    With `groups`, a label for each row, whole groups are drawn. A row keeps its weight. The same `seed` gives the same
    resamples. The other options are those of `solve_many`.
    """
    settings = Settings.checked(solver, tol, time_limit, n_jobs)
    if A is None:
        raise DataError(
            "A is None, so each row has a coefficient of its own, which a resample would lose. Give a matrix."
        )
    count, level = whole(resamples, "resamples", 2), number(level, "level", 0, 1, strict=True)
    data = with_known_rows(prepare(A, b, weights, checked(spec)))
    units = _units(data, groups)
    problem = Regression(spec, data, wants_factor(spec, data, solver))
    fit = solve_problem(problem, solver=solver, tol=tol, clock=Clock(settings.seconds_left()))

    picks = Resamples(units, whole(seed, "seed", 0), np.arange(count))
    matrix = data.A.tocsr() if data.sparse else data.A
    family = Family(
        [spec], matrix, data.columns, data.b, data.w, picks, range(count), data.streamed, None, "resample", data.classes
    )
    points = solve_family(family, settings, "Bootstrap", may_skip=True)
    if data.classes:  # `solve` would refuse such rows, even where the spec has an optimum on them
        is_one_class = _is_one_class(np.asarray(data.b), picks)
        points.gaps[is_one_class], points.solvers[is_one_class] = np.inf, ONE_CLASS
    failures = points.solvers[points.left].tolist()
    if 2 * len(failures) > count:
        raise SolveError(
            f"{len(failures):,} of {count:,} resamples have no answer, so the others would mislead. "
            f"{family.name(points.left[0])}: {failures[0]}"
        )
    if failures:
        solved = np.flatnonzero(np.isfinite(points.gaps))
        family, points = family[solved], points.take(solved)
    influence = Influence.of(problem)
    return Bootstrap(
        fit=fit,
        fits=Fits.of(family, points, settings),
        level=level,
        failed=len(failures),
        no_optimum=sum(isinstance(each, NoOptimumError) for each in failures),
        one_class=failures.count(ONE_CLASS),
        _is_lost=undetermined(problem, influence, family, points.ranks, settings),
        _unknown=_unknown(failures, problem),
        _drawn=f"{len(units.sizes):,} {'rows' if groups is None else 'groups'}",
        _claims=claims(problem, fit, influence, units, len(family), level),
    )


def _unknown(failures: list[Any], problem: Regression) -> Array:
    """For each coefficient and the intercept, how many of the failed resamples may put it anywhere.

    If the error names the columns that grow without limit, as a rare category's does, the others are not among them.
    """
    counts = np.zeros(problem.n + 1, int)
    for failure in failures:
        columns = failure.columns if isinstance(failure, NoOptimumError) else ()
        counts[:-1] += np.isin(problem.data.columns.names, columns) if columns else 1
    counts[-1] = len(failures) if problem.spec.intercept else 0
    return counts


def _is_one_class(signs: Array, resamples: Resamples) -> Array:
    """For each resample. Its first few rows nearly always show that it is not."""
    step = BATCH_ENTRIES // len(signs) + 1

    def among(picks: Picks) -> Array:
        return abs(np.add.reduceat(signs[picks.rows], picks.starts)) == picks.sizes

    starts = range(0, len(resamples.numbers), step)
    found = np.concatenate([among(resamples[at : at + step].drawn(FIRST_DRAWS)) for at in starts])
    for i in np.flatnonzero(found):
        found[i] = among(resamples[i : i + 1].drawn())[0]
    return found


def _units(data: Any, groups: Any) -> Picks:
    """What is drawn: the rows that count, alone or in their groups."""
    count = data.A.shape[0]
    rows = np.arange(count) if data.w is None else np.flatnonzero(is_counted(np.asarray(data.w, float)))
    if groups is None:
        units = Picks(rows, np.arange(len(rows)), np.ones(len(rows), int))
    else:
        codes = _codes(groups, data.index, count)[rows]
        sizes = np.bincount(codes)
        sizes = sizes[sizes > 0]
        units = Picks(rows[np.argsort(codes, kind="stable")], np.cumsum(sizes) - sizes, sizes)
    if len(units.sizes) < 2:
        raise DataError(f"A bootstrap needs at least 2 {'rows' if groups is None else 'groups'}; got 1. Give more.")
    return units


def _codes(groups: Any, index: Any, count: int) -> Array:
    """A number for each row's group, in the order in which the groups first appear."""
    import pandas

    labels = np.asarray(in_row_order(in_memory(groups), index, "groups"))
    if labels.shape not in ((count,), (count, 1)):
        raise DataError(f"groups must hold a label for each of the {count} rows; got {brief(groups)}. Pass a column.")
    codes, _ = pandas.factorize(labels.ravel())
    if codes.min() < 0:
        raise DataError(f"groups has no label at row {codes.argmin()}. Give that row a group, or drop it.")
    return codes


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Shown):
    """`fit` is on all the rows. `fits` holds the resamples, but for the number that `failed` to have an answer.

    Of those, `one_class` drew a single class, and `no_optimum` others had none, as when the classes are separated.
    The arrays have an entry for each coefficient, and `to_frame` has the intercept too. `lost` counts the resamples
    that leave a coefficient undetermined, as by losing a rare category. They play no part in its figures.
    """

    fit: Fit
    fits: Fits
    level: float
    failed: int
    no_optimum: int
    one_class: int
    _is_lost: Array  # a row for each of `fits`, and a column for each coefficient and the intercept
    _unknown: Array  # for each of those columns, how many failed resamples may lie beyond either end
    _drawn: str
    _claims: Claims

    @property
    def caveats(self) -> list[str]:
        """Why the percentiles are no confidence intervals, or only rough ones, if so."""
        is_open = (self._unknown > 0) & np.isnan(self.table["lower"])
        if not is_open.any():
            return self._claims.caveats
        names = listing(np.array([*self.fits.names, "(intercept)"])[is_open])
        caveat = f"The resamples with no answer could fill a whole tail, so there is no interval for {names}."
        return [caveat, *self._claims.caveats]

    @cached_property
    def table(self) -> dict[str, Array]:
        """With a last entry for the intercept. A coefficient that under two resamples determine has no figures."""
        values = np.column_stack([self.fits.coefs, self.fits.intercepts])
        figures, centre = np.full((4, values.shape[1]), np.nan), self._claims.centre
        is_whole = ~self._is_lost.any(axis=0) & (self._unknown == 0)
        figures[:, is_whole] = _figures(values[:, is_whole], centre[is_whole], self.level, 0)
        for j in np.flatnonzero(~is_whole & ((~self._is_lost).sum(axis=0) > 1)):
            figures[:, j] = _figures(values[~self._is_lost[:, j], j], centre[j], self.level, self._unknown[j])
        estimates, widening = np.append(self.fit.coef, self.fit.intercept), self._claims.widening
        figures[0, np.isnan(widening)] = np.nan
        figures[1:3] += (widening - 1) * (figures[1:3] - estimates)
        table = dict(zip(("standard_error", "lower", "upper", "chosen"), figures, strict=True))
        return {"coef": estimates, **table, "lost": self._is_lost.sum(axis=0)}

    @property
    def standard_errors(self) -> Array:
        return self.table["standard_error"][:-1]

    @property
    def lower(self) -> Array:
        return self.table["lower"][:-1]

    @property
    def upper(self) -> Array:
        return self.table["upper"][:-1]

    @property
    def chosen(self) -> Array:
        """The share of the resamples in which each coefficient is not 0, or has left its `center`."""
        return self.table["chosen"][:-1]

    @property
    def lost(self) -> Array:
        return self.table["lost"][:-1]

    def to_frame(self) -> Any:
        """A pandas frame with a row for each coefficient and for `intercept`.

        It has `chosen` if the spec sets coefficients to 0, and `lost` if any resample leaves one undetermined.
        """
        return frame(self._columns(), index=[*self.fits.names, intercept_name(self.fits.names)])

    def plot(self, ax: Any = None) -> Any:
        """Draw each coefficient with its interval, and return the Axes."""
        from ..plots import intervals

        return intervals(self, ax=ax)

    def shown(self) -> Array:
        """The coefficients that a table or a plot has room for: those that stand out most, in the columns' order."""
        with np.errstate(all="ignore"):
            salience = self.chosen if self._claims.selects else abs(self.fit.coef) / self.standard_errors
        return np.sort(np.argsort(-np.nan_to_num(salience), kind="stable")[:MOST_SHOWN])

    def report(self) -> list[str | Grid]:
        columns, names, shown = self._columns(), [*self.fits.names, "(intercept)"], self.shown()
        tail = 100 * (1 - self.level) / 2
        titles = {"standard_error": "standard error", "lower": f"{tail:g}%", "upper": f"{100 - tail:g}%"}
        rows = [
            [names[j], *_cells({key: each[j] for key, each in columns.items()})]
            for j in ([-1, *shown] if self.fit.spec.intercept else shown)
        ]
        notes = [f"{len(self.fits) + self.failed:,} resamples of {self._drawn}, with their percentiles."]
        if len(shown) < len(self.fit.coef):
            notes.append(f"{len(shown)} of {len(self.fit.coef):,} coefficients are shown; to_frame() has them all.")
        if self.failed:
            counts = {"had no optimum": self.no_optimum, "drew a single class": self.one_class}
            why = listing(f"{count:,} {reason}" for reason, count in counts.items() if count)
            notes.append(f"{self.failed:,} of them had no answer" + (f": {why}." if why else "."))
            notes.append("Each counts as lying beyond both ends of the intervals that it bears on.")
        if len(rare := np.flatnonzero(self.table["lost"])):
            notes.append(
                f"{self._is_lost.any(axis=1).sum():,} of them lost the rows that determine "
                f"{listing(names[j] for j in rare)}, and are left out of the figures for those."
            )
        header = ["column", *(titles.get(key, key) for key in columns)]
        return [str(self.fit.spec), Grid(rows, header), " ".join(notes), *self.caveats]

    def _columns(self) -> dict[str, Array]:
        is_wanted = {"chosen": self._claims.selects, "lost": self._is_lost.any()}
        return {key: each for key, each in self.table.items() if is_wanted.get(key, True)}


def _figures(values: Array, centre: Array, level: float, unknown: int) -> Array:
    """The standard error, the interval's ends and the share chosen. Without an interval there is no standard error."""
    lower, upper = percentiles(values, level, unknown)
    error = np.where(np.isnan(lower), np.nan, (values - values[0]).std(axis=0, ddof=1))
    return np.array([error, lower, upper, (values != centre).mean(axis=0)])


def _cells(row: dict[str, Any]) -> list[Figure]:
    """The figures of one coefficient, to the decimals that give its standard error three digits."""
    formats = dict.fromkeys(row, _format_for(row["standard_error"])) | {"chosen": ".0%", "lost": ",d"}
    return [Figure("" if np.isnan(value) else format(value + 0, formats[key])) for key, value in row.items()]


def _format_for(error: float) -> str:
    if not 0 < error < np.inf:
        return ".6g"
    decimals = 2 - int(np.floor(np.log10(error)))
    return f",.{max(decimals, 0)}f" if abs(decimals) < MOST_DECIMALS else ".3e"
