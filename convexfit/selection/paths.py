"""A spec's fits along a grid of λ."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.alignment import aligned
from ..data.arrays import Named
from ..data.design import Data
from ..data.inputs import prepare
from ..data.targets import Classes
from ..display import Grid, Shown, frame
from ..errors import DataError, SpecError
from ..fit import Fit, as_kind, evenly_spaced, features, predictions
from ..linalg.matrices import Array
from ..linalg.threads import one_pool
from ..regression import Regression
from ..related.jobs import Settings
from ..related.progress import Progress
from ..related.sweeper import Sweeper
from ..reporting import fitted_names
from ..spec.arguments import number
from ..spec.losses import Within
from ..spec.model import Spec, checked
from ..spec.sparsity import Sparsity
from .corner import corner
from .grids import checked_lams, default_lams
from .interpolation import is_signal
from .scores import measure

SHOWN_ROWS = 12
SAME_FIT = 1e-7  # losses and penalties that differ by this share are the same, at the default tol
NO_EFFECT = (
    "λ has no effect: the loss and the penalty are the same at every λ here. The constraints may fix the penalty, as "
    "x ≥ 0 and Σ x = 1 fix ‖x‖₁, or these λ may all be too large, too small or too close together to move the fit."
)


@one_pool
def path(
    spec: Spec,
    A: Any,
    b: Any,
    *,
    lams: Any = None,
    weights: Any = None,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> Path:
    """Fit the spec at each of `lams` in place of its own λ, and certify every fit.

    By default the grid descends from λ_max, the least λ at which the penalty is as small as it can be; if there is
    none, it spans the range in which λ matters. The other options are those of `solve`.
    """
    settings = Settings.checked(solver, tol, time_limit)
    problem = Regression(penalised(spec), prepare(A, b, weights, spec))
    with Progress("Path") as progress:
        sweeper = Sweeper(problem, settings, progress)
        grid = default_lams(sweeper) if lams is None else checked_lams(lams, problem.n)
        points = sweeper.points(grid)
        figures = points.coefs, points.intercepts, points.losses, points.penalties, points.gaps
        return Path(spec, grid, *figures, problem, replace(settings, time_limit=None))


def check_lam_matters(spec: Spec) -> None:
    if isinstance(loss := spec.loss, Within):
        raise SpecError(
            f"λ has no effect on the answer under {loss!r}. Vary λ with cf.{loss.term!r} as the loss, which passes "
            "through the same answers, or give solve_many a spec for each limit."
        )


def penalised(spec: Any) -> Spec:
    check_lam_matters(checked(spec))
    if spec.penalty is None:
        raise SpecError(f"There is no λ to vary, as the spec has no penalty: {spec}. Add one, as cf.lasso() does.")
    return spec


def has_effect(lams: Array, losses: Array, penalties: Array) -> bool:
    """Whether the fits at different λ differ. A column in large units shows only in the loss."""
    is_level = all(np.ptp(each) <= SAME_FIT * abs(each).max() for each in (losses, penalties))
    return not (is_level and np.ptp(lams))


def sparsity_of(problem: Regression) -> Sparsity:
    return Sparsity.of(problem.spec, problem.data.columns, is_signal(problem.data))


def without_lam(spec: Spec) -> str:
    """The spec's formula with the symbol λ in place of its value."""
    return str(replace(spec, lam=1.234567e-123)).replace("1.234567e-123", "λ")


def spaced(lams: Array, also: Any = ()) -> Array:
    """The positions of the few rows that a printed table shows, by descending λ."""
    order = np.argsort(-lams, kind="stable")
    picked = order[evenly_spaced(len(lams), SHOWN_ROWS)]
    return order[np.isin(order, [*picked, *also])]


@dataclass(frozen=True, repr=False, eq=False)
class Path(Shown):
    """One certified fit for each of `lams`: a row of `coefs` and an entry of the other arrays.

    The objective is loss + λ · penalty, and a gap is the proven bound on its relative error.
    """

    spec: Spec
    lams: Array
    coefs: Array
    intercepts: Array
    losses: Array
    penalties: Array
    gaps: Array
    _problem: Regression
    _settings: Settings

    @property
    def names(self) -> tuple[str, ...]:
        return self._problem.data.columns.names

    @property
    def classes(self) -> Classes | None:
        return self._problem.data.classes

    @property
    def target(self) -> str | None:
        return self._problem.data.columns.target

    @cached_property
    def scales(self) -> Array:
        """Each column's size, by which a plot ranks the coefficients."""
        return self._problem.scales

    @property
    def objectives(self) -> Array:
        return self.losses + self.lams * self.penalties

    @property
    def lam_matters(self) -> bool:
        """False if every λ gives the same loss and penalty."""
        return has_effect(self.lams, self.losses, self.penalties)

    @cached_property
    def sparsity(self) -> Sparsity:
        return sparsity_of(self._problem)

    def nonzeros(self, threshold: float = 0.0) -> Array:
        """How many coefficients exceed the threshold in size, or in distance from the penalty's centre.

        For a signal, how many of its differences do: its jumps or knots.
        """
        limit = number(threshold, "threshold", 0)
        return np.array([self.sparsity.count(coef, limit) for coef in self.coefs])

    def predict(self, A: Any, kind: str = "link") -> Array:
        """One row of predictions for each λ, of a `kind` as for a `Fit`. A frame's columns are matched by name."""
        return as_kind(predictions(self._matched(A), self.coefs, self.intercepts).T, kind, self.spec.loss, self.classes)

    def squared_residuals(self, A: Any = None, b: Any = None, *, weights: Any = None) -> Array:
        """Σ w (b − Ax − c)² for each λ, on the given rows or else on the training rows."""
        if self._problem.is_likelihood:
            raise SpecError(f"With {self.spec.loss!r}, Ax + c is no estimate of b. Use `losses` or `predict`.")
        mean, total_weight = measure(["mse"], self.spec.loss, self._rows(A, b, weights), self.coefs, self.intercepts)
        return mean * total_weight

    def error_rates(self, A: Any = None, b: Any = None, *, weights: Any = None) -> Array:
        """The share of rows on the wrong side of 0, which itself counts as the second class, or +1.

        Unless the loss takes labels, b must hold −1 and +1.
        """
        return measure(["error_rate"], self.spec.loss, self._rows(A, b, weights), self.coefs, self.intercepts)[0]

    def fit(self, lam: float) -> Fit:
        """The full `Fit` at one of the path's λ or at any other, solved anew."""
        return Sweeper(self._problem, self._settings).fit(number(lam, "lam", 0))

    def corner(self) -> float:
        """The λ at the corner of the L-curve, log penalty against log loss; the least λ if it has no corner."""
        return corner(self.lams, self.losses, self.penalties)

    def to_frame(self, coefs: bool = False) -> Any:
        """A pandas frame with a row for each λ. With `coefs`, a column for each coefficient follows."""
        columns = self._columns() | {"intercept": self.intercepts}
        if not coefs:
            return frame(columns)
        table = frame(np.column_stack([*columns.values(), self.coefs]), [*columns, *self.names])
        table.isetitem(1, columns["nonzeros"])  # by position, since a column of A may have that name
        return table

    def plot(self, ax: Any = None) -> Any:
        """Draw the coefficients against λ, and return the Axes."""
        from ..plots import coefficient_paths

        return coefficient_paths(self, ax=ax)

    def report(self) -> list[str | Grid]:
        columns, shown = self._columns(), spaced(self.lams)
        printed = ["lam", "nonzeros", "loss", "penalty", "objective"]
        rows = list(zip(*(columns[key][shown].tolist() for key in printed), strict=True))
        count = f"{len(self.lams)} values of λ" if len(self.lams) > 1 else "1 value of λ"
        if len(shown) < len(self.lams):
            count += f" ({len(shown)} shown)"
        return [
            without_lam(self.spec),
            f"{count}, certified optimal with a relative gap of at most {self.gaps.max():.1e}.",
            Grid(rows, ["lam", self.sparsity.noun, *printed[2:]]),
            *([] if self.lam_matters else [NO_EFFECT]),
        ]

    def _columns(self) -> dict[str, Array]:
        return {
            "lam": self.lams,
            "nonzeros": self.nonzeros(),
            "loss": self.losses,
            "penalty": self.penalties,
            "objective": self.objectives,
            "gap": self.gaps,
        }

    def _matched(self, A: Any) -> Any:
        return features(A, self._problem.n, fitted_names(self._problem.with_lam(self.lams.min())))

    def _rows(self, A: Any, b: Any, weights: Any) -> Data:
        if A is None and b is None and weights is None:
            return self._problem.data
        if b is None or (A is None and not is_signal(self._problem.data)):
            raise DataError("Give both A and b to score other rows, or neither to score the training rows.")
        b, weights = aligned(A, b, weights)
        return prepare(Named(self._matched(A), self._problem.data.columns.given), b, weights, self.spec, self.classes)
