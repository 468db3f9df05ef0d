"""The built-in terms. Each holds its maths once: value, cvxpy form and conjugate."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse as sp

from ..convex.conjugates import Balls, Box, Diamond
from ..errors import SpecError, suggestion
from .arguments import Array, brief, by_name, freeze, keys, number
from .columns import Columns, spread_over
from .labels import as_key, check_numbering, index
from .names import categories_of
from .term import Term, View, view

if TYPE_CHECKING:
    import cvxpy as cp


def _cp() -> Any:
    import cvxpy

    return cvxpy


def rows_times(factors: Array, v: cp.Expression) -> cp.Expression:
    """Not by `multiply`: on Ax, cvxpy 1.10 infers the bounds [0, 0] from that, and hands them to HiGHS and PIQP."""
    return sp.diags_array(factors, format="csr") @ v


def _weighted(w: Array, v: cp.Expression) -> cp.Expression:
    return v if np.all(w == 1) else rows_times(w, v)


class SumSquares(Term):
    """Σ wᵢ vᵢ²: least squares as a loss, ridge as a penalty."""

    def value(self, v: Array, w: Array) -> float:
        return float((w * v) @ v)

    def expression(self, v: cp.Expression, w: Array) -> cp.Expression:
        return _cp().sum_squares(_weighted(np.sqrt(w), v))

    def conjugate(self, w: Array) -> Box:
        return Box(-np.inf, np.inf, 0.5 / w)

    def formula(self, v: str) -> str:
        return f"‖{v}‖²"


class Norm1(Term):
    """Σ wᵢ |vᵢ|: least absolute deviations as a loss, the lasso as a penalty."""

    def value(self, v: Array, w: Array) -> float:
        return float(w @ abs(v))

    def expression(self, v: cp.Expression, w: Array) -> cp.Expression:
        return _cp().norm1(_weighted(w, v))

    def conjugate(self, w: Array) -> Box:
        return Box(-w, w)

    def formula(self, v: str) -> str:
        return f"‖{v}‖₁"


class Norm2(Term):
    """√(Σ wᵢ vᵢ²)."""

    def value(self, v: Array, w: Array) -> float:
        return float(np.sqrt((w * v) @ v))

    def expression(self, v: cp.Expression, w: Array) -> cp.Expression:
        return _cp().norm2(_weighted(np.sqrt(w), v))

    def conjugate(self, w: Array) -> Balls:
        return Balls(np.array(w.shape[-1:]), np.sqrt(w))

    def formula(self, v: str) -> str:
        return f"‖{v}‖₂"


class NormInf(Term):
    """max wᵢ |vᵢ|: the minimax or Chebyshev fit as a loss."""

    def value(self, v: Array, w: Array) -> float:
        return float((w * abs(v)).max(initial=0))

    def expression(self, v: cp.Expression, w: Array) -> cp.Expression:
        # Not norm_inf, which SCS refuses in a problem that has no constraints.
        return _cp().max(_cp().abs(_weighted(w, v)))

    def conjugate(self, w: Array) -> Diamond:
        return Diamond(w)

    def formula(self, v: str) -> str:
        return f"‖{v}‖∞"


class Huber(Term):
    """Σ wᵢ h(vᵢ), where h(v) is v² within ±delta and 2·delta·|v| − delta² beyond, as in cvxpy."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        freeze(self, delta=number(self.delta, "Huber's delta", 0, strict=True))

    def value(self, v: Array, w: Array) -> float:
        inner = np.clip(v, -self.delta, self.delta)
        return float((w * inner) @ (2 * v - inner))

    def expression(self, v: cp.Expression, w: Array) -> cp.Expression:
        return _cp().sum(_weighted(w, _cp().huber(v, self.delta)))

    def conjugate(self, w: Array) -> Box:
        return Box(-2 * self.delta, 2 * self.delta, 0.5).times(w)

    def formula(self, v: str) -> str:
        return f"Σ huber({v}; δ = {brief(self.delta)})"


class Quantile(Term):
    """Σ wᵢ max(τ vᵢ, (τ − 1) vᵢ), the pinball loss: a share τ of the rows lies below the fit."""

    tau: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        freeze(self, tau=number(self.tau, "Quantile's tau", 0, 1, strict=True))

    def value(self, v: Array, w: Array) -> float:
        return float(w @ np.maximum(self.tau * v, (self.tau - 1) * v))

    def expression(self, v: cp.Expression, w: Array) -> cp.Expression:
        return w @ _cp().maximum(*(rows_times(np.full(len(w), slope), v) for slope in (self.tau, self.tau - 1)))

    def conjugate(self, w: Array) -> Box:
        return Box((self.tau - 1) * w, self.tau * w)

    def formula(self, v: str) -> str:
        return f"Σ pinball({v}; τ = {brief(self.tau)})"


class GroupNorm(Term):
    """Σ w_g ‖v_g‖₂ over groups, which may overlap: whole groups become exactly zero.

    A group lists column names or positions; with an `operator`, positions of its rows. `weights` has a number for
    each group. If `groups` is a dict, `weights` may go by its labels, and both are then kept as lists.
    The vector `v` that the methods see is the groups laid end to end.
    """

    groups: Any

    def __post_init__(self) -> None:
        if isinstance(self.groups, Mapping):
            for label, position in (pair for pair in self.groups.items() if isinstance(pair[1], Integral)):
                raise SpecError(
                    f"GroupNorm's dict goes from a group's label to its columns; got {label!r}: {position}, which may "
                    f"be a column and its group's number. List each group's columns, as in {{{position}: [{label!r}]}}."
                )
            weights = _by_group(self.weights, [str(as_key(label)) for label in self.groups])
            groups = [keys(each, f"The group {label!r}") for label, each in self.groups.items()]
            freeze(self, groups=groups, weights=weights)
        super().__post_init__()
        groups = list(self.groups) if isinstance(self.groups, Iterable) else []
        if not groups or not all(isinstance(group, Iterable) and not isinstance(group, str) for group in groups):
            raise SpecError(
                f"GroupNorm's groups must be lists of columns, as in [[0, 1], [2]]; got {brief(self.groups)}."
            )
        freeze(self, groups=tuple(keys(group, "A group") for group in groups))

    def resolved(self, columns: Columns) -> Self:
        """With a categorical column's indicators listed, since the methods need each group's size."""
        if self.operator is not None or not categories_of(columns.given):
            return self
        return replace(
            self, groups=[[columns.name(j) for j in columns.find(each, "GroupNorm")] for each in self.groups]
        )

    def place(self, columns: Columns) -> tuple[View, Array]:
        seen = view(self, columns)
        named = columns if seen.operator is None else Columns(seen.size)
        groups = [named.find(group, "GroupNorm") for group in self.groups]
        members = np.concatenate(groups)
        w = np.repeat(spread_over(len(groups), self.weights, 1.0, "GroupNorm's weights"), list(map(len, groups)))
        if seen.operator is not None:
            return View(seen.columns, seen.operator[members]), w
        if len(outside := np.setdiff1d(members, seen.columns)):
            raise SpecError(f"A group holds {columns.names[outside[0]]!r}, which `on` leaves out. Drop `on`.")
        return View(members), w

    def _sizes(self) -> Array:
        return np.array([len(group) for group in self.groups])

    def value(self, v: Array, w: Array) -> float:
        sizes = self._sizes()
        return float(np.sqrt(np.add.reduceat((w * v) ** 2, np.cumsum(sizes) - sizes)).sum())

    def expression(self, v: cp.Expression, w: Array) -> cp.Expression:
        sizes, v = self._sizes(), _weighted(w, v)
        starts = np.cumsum(sizes) - sizes
        # One expression for all groups of a size: cvxpy compiles a long sum of norms slowly.
        tables = [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]
        return sum(_cp().sum(_cp().norm(v[table.ravel()].reshape(table.shape, "C"), axis=1)) for table in tables)

    def conjugate(self, w: Array) -> Balls:
        return Balls(self._sizes(), w)

    def formula(self, v: str) -> str:
        return f"Σ ‖({v})_g‖₂" if len(v) > 1 else f"Σ ‖{v}_g‖₂"


def _by_group(weights: Any, labels: list[str]) -> Any:
    """Weights that go by the groups' labels, in the groups' order. Those left out get 1."""
    if (given := by_name(weights, "GroupNorm's weights")) is None:
        if index(weights) is not None:
            check_numbering(labels, "GroupNorm's weights")
        return weights
    by_label = {str(key): weight for key, weight in given.items()}
    for label in sorted(by_label.keys() - set(labels)):
        raise SpecError(f"GroupNorm's weights name {label!r}, which is no group. {suggestion(label, labels)}")
    return [by_label.get(label, 1.0) for label in labels]
