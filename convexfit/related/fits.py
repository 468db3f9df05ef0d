"""What `solve_many` returns."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np

from ..certify.certificate import Certificate, Verdict
from ..data.unseen import refuse_unseen
from ..display import Grid, Shown, frame
from ..errors import DataError, listing, naming, suggestion
from ..fit import Fit, as_kind, evenly_spaced, features, intercept_name, predictions, strongest
from ..linalg.matrices import Array
from ..linalg.threads import one_pool
from ..reporting import fit_of
from ..solving import solution
from ..spec.arguments import brief
from ..spec.losses import Within
from .family import Family
from .jobs import Settings
from .points import UNKNOWN_RANK, Points

SHOWN_FITS, SHOWN_COLUMNS = 12, 6


@dataclass(frozen=True, repr=False, eq=False)
class Fits(Shown):
    """Certified fits: each is a row of `coefs` and an entry of the other arrays, and `fits[i]` is its `Fit`.

    A gap is the proven bound on an objective's relative error.
    """

    _family: Family
    _points: Points
    _settings: Settings
    _seconds_each: float

    @staticmethod
    def of(family: Family, points: Points, settings: Settings) -> Fits:
        return Fits(family, points, settings, (time.time() - settings.started) / len(family))

    @property
    def coefs(self) -> Array:
        return self._points.coefs

    @property
    def intercepts(self) -> Array:
        return self._points.intercepts

    @property
    def objectives(self) -> Array:
        return self._points.objectives

    @property
    def gaps(self) -> Array:
        return self._points.gaps

    @cached_property
    def certificates(self) -> list[Certificate]:
        return list(map(self._certificate, range(len(self))))

    @property
    def solvers(self) -> Array:
        return self._points.solvers

    @property
    def labels(self) -> Sequence[Any]:
        """The keys or column names that the fits were given under, or else their positions."""
        return self._family.labels

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns."""
        return self._family.columns.names

    @cached_property
    def scales(self) -> Array:
        """Each column's size, by which a plot ranks the coefficients: its largest in some of the fits."""
        family = self._family
        measured = [0] if family.design is not None or family.is_streamed else self._shown
        return np.max([_scales(family, i) for i in measured], axis=0)

    @property
    def _shown(self) -> Array:
        return evenly_spaced(len(self), SHOWN_FITS)

    @property
    def target(self) -> str | None:
        """The name of b, if all the fits share one."""
        return self._family.columns.target if self._family.b.ndim == 1 else None

    def __len__(self) -> int:
        return len(self._family)

    def __iter__(self) -> Iterator[Fit]:
        return map(self._fit, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """A whole number is a position, and a slice gives Fits. Anything else is a label."""
        if isinstance(key, slice):
            return replace(self, _family=self._family[key], _points=self._points.take(key))
        if not isinstance(key, Integral) or isinstance(key, bool):
            return self.labelled(key)
        if not -len(self) <= int(key) < len(self):
            raise IndexError(
                f"There are {len(self):,} fits; got the position {key}. For a label, use fits.labelled({key})."
            )
        return self._fit(int(key) % len(self))

    def labelled(self, label: Any) -> Fit:
        """The fit with this label, even if that is a whole number."""
        try:
            return self._fit(self.labels.index(label))
        except ValueError:
            raise KeyError(f"No fit has the label {brief(label)}. {suggestion(label, self.labels[:1000])}") from None

    def predict(self, A: Any, kind: str = "link") -> Any:
        """A row of predictions for each fit, of a `kind` as for a `Fit`. A frame's columns are matched by name."""
        columns = self._family.columns
        matrix = features(A, columns.count, columns.given)
        for i, names in self._with_unseen_labels:
            with naming(self._family.name(i)):
                matrix = refuse_unseen(matrix, names)
        links = predictions(matrix, self.coefs, self.intercepts).T
        specs, classes = self._family.specs, self._family.classes
        if kind == "link" or len({type(each.loss) for each in specs}) == 1:
            return as_kind(links, kind, specs[0].loss, classes)
        return np.stack([as_kind(link, kind, each.loss, classes) for link, each in zip(links, specs, strict=True)])

    @cached_property
    def _with_unseen_labels(self) -> list[tuple[int, Any]]:
        """The places of those fits, each with its names."""
        family = self._family
        are_alike = len(family.specs) == 1 and (family.design is not None or family.shares_data)
        names = map(family.fitted_names, range(1 if are_alike else len(self)))
        return [(i, own) for i, own in enumerate(names) if own is not family.columns.given]

    def to_frame(self) -> Any:
        """A pandas frame with a row for each fit under its label, a column for each coefficient, and `intercept`."""
        table = frame(np.column_stack([self.coefs, self.intercepts]), [*self.names, intercept_name(self.names)])
        return table.set_axis(self.labels)

    def plot(self, ax: Any = None) -> Any:
        """Draw each coefficient from one fit to the next, and return the Axes."""
        from ..plots import coefficients_by_fit

        return coefficients_by_fit(self, ax=ax)

    def report(self) -> list[str | Grid]:
        count, specs = len(self), list(dict.fromkeys(map(str, self._family.specs[:SHOWN_FITS])))
        shown, kept = self._shown, np.arange(len(self.names))
        if count and len(kept) > SHOWN_COLUMNS:
            kept = np.sort(strongest(abs(self.coefs).max(axis=0), self.scales, SHOWN_COLUMNS))
        header, columns = ["fit", "objective"], [self.objectives[shown]]
        if any(spec.intercept for spec in self._family.specs):
            header, columns = [*header, "(intercept)"], [*columns, self.intercepts[shown]]
        table = np.column_stack([*columns, self.coefs[np.ix_(shown, kept)]]).tolist()
        counted = "1 fit" if count == 1 else f"{count:,} fits"
        summary = f"{counted}, certified optimal with a relative gap of at most {self.gaps.max(initial=0):.1e}."
        if count > SHOWN_FITS or len(self.names) > SHOWN_COLUMNS:
            summary += " This is a part of the table; to_frame() has it all."
        rows = [[str(self.labels[i]), *row] for i, row in zip(shown, table, strict=True)]
        grid = Grid(rows, [*header, *(self.names[j] for j in kept)])
        formula = specs if len(specs) == 1 else []
        return [*formula, summary, grid, *self._dependent()]

    def _dependent(self) -> list[str]:
        ranks, family = self._points.ranks, self._family
        known = np.flatnonzero(ranks != UNKNOWN_RANK).tolist()
        adds_column = family.narrow is None  # or else an intercept takes the place of an indicator
        short = [
            family.labels[i] for i in known if ranks[i] < len(self.names) + (adds_column and family.spec(i).intercept)
        ]
        note = (
            f"Other coefficients give the same predictions, since columns depend on each other, in: {listing(short)}."
        )
        return [note] if short else []

    def _certificate(self, i: int) -> Certificate:
        points = self._points
        figures = points.gaps, points.lower_bounds, points.violations, points.roundings
        return Certificate(Verdict.OPTIMAL, *(float(each[i]) for each in figures))

    def _fit(self, i: int) -> Fit:
        family, columns = self._family.in_own_columns(slice(i, i + 1))
        own = self._points.take(i)._replace(coefs=self.coefs[i, columns])
        details, spec = _Details(family, own, self._settings), family.spec(0)
        solved_again = ["residuals", "multipliers"]
        if spec.constraints or isinstance(spec.loss, Within):
            solved_again += ["active", "constraints"]
        lazy = {name: partial(attrgetter(f"fit.{name}"), details) for name in solved_again}
        return Fit(
            spec=spec,
            coef=own.coefs.copy(),
            intercept=float(own.intercepts),
            names=family.fitted_names(0),
            classes=family.classes if spec.loss.takes_labels else None,
            objective=float(own.objectives),
            certificate=self._certificate(i),
            solver=str(own.solvers),
            steps=(f"{own.solvers}, among {len(self):,} related fits", "certificate: optimal"),
            seconds=self._seconds_each,
            rank=None if own.ranks == UNKNOWN_RANK else int(own.ranks),
            target=self.target,
            lazy=lazy | {"scales": partial(_scales, family, 0)},
        )


def _scales(family: Family, i: int) -> Array:
    part, columns = family.in_own_columns(slice(i, i + 1))
    scales = np.zeros(family.columns.count)
    scales[columns] = part.problem(0, "auto").scales
    return scales


@dataclass(frozen=True)
class _Details:
    """A fit's residuals, multipliers and constraints, which would take too much memory to keep for every fit."""

    family: Family
    own: Points
    settings: Settings

    @cached_property
    @one_pool
    def fit(self) -> Fit:
        """Solved again for its dual, which suits every optimum, and put at the point that was reported."""
        with naming(self.family.name(0)):
            problem, own = self.family.problem(0, self.settings.solver), self.own
            found = solution(problem, self.settings.solver, self.settings.tol)
            again, centred = found.fit(), problem.centred()
            answer = np.append(own.coefs, own.intercepts)[: problem.p]
            stored = answer if centred.offsets is None else centred.offsets.from_user(answer)
            assert found.best is not None
            evidence = found.best.evidence
            slack = 2 * (evidence.allowed + evidence.scale.exact_fit + own.roundings + again.certificate.rounding)
            if max(abs(value - own.objectives) for value in (again.objective, centred.objective(stored))) > slack:
                raise DataError("the data has changed since it was fitted. Fit it again, or pass a copy next time.")
            candidate = found.best.proposal.candidate._replace(is_precise=True)
            return fit_of(problem, candidate, replace(evidence, answer=answer, stored=stored), again.solver, found.log)
