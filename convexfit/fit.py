"""What `solve` returns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .certify.certificate import Certificate
from .data.arrays import Named, check_finite
from .data.inputs import design_matrix, identity
from .data.targets import Classes
from .data.unseen import refuse_unseen
from .display import Grid, Shown, frame
from .errors import DataError, SpecError, listing, suggestion
from .linalg.matrices import Array, is_dense
from .prices.table import Limits
from .spec.columns import Columns
from .spec.labels import is_dask, is_numbering, is_reordering, labels, numbering
from .spec.losses import TargetLoss
from .spec.model import Spec
from .spec.names import categories_of, features_of
from .spec.operators import Difference
from .spec.sparsity import NONZEROS, Sparsity, coupling, is_smooth
from .spec.term import Term

LONGEST_DESCRIBED = 1000  # a longer signal's report leaves out its active constraints, which may be one a point
MOST_SHOWN = 20
FEW_USED = 0.25  # with under this share of the columns in use, copying those is quicker than a product with all
KINDS = ("link", "mean", "label")


@dataclass(frozen=True, eq=False, repr=False)
class Model(Shown):
    """A spec with its coefficients: all that prediction needs. `names` is None if the columns had none.

    `classes` holds the two labels in sorted order, if the loss takes labels. A prediction above 0 favours the second.
    `target` is the name of b, if it had one.
    """

    spec: Spec
    coef: Array
    intercept: float
    names: tuple[str, ...] | None
    classes: Classes | None = field(default=None, kw_only=True)
    target: str | None = field(default=None, kw_only=True)

    @property
    def named(self) -> dict[str, float]:
        """The coefficients by column name. Columns without names are x0, x1 and so on."""
        return dict(zip(Columns(len(self.coef), self.names).names, self.coef.tolist(), strict=True))

    @property
    def scales(self) -> Array | None:
        """Each column's size, by which a report ranks the coefficients. None if it has no need to, or cannot."""
        return None

    def to_frame(self) -> Any:
        """A pandas frame with a row for each coefficient and for `intercept`, and the column `coef`."""
        names = Columns(len(self.coef), self.names).names
        return frame({"coef": np.append(self.coef, self.intercept)}, index=[*names, intercept_name(names)])

    def predict(self, A: Any, kind: str = "link") -> Any:
        """A @ coef + intercept. As a "mean" it is the second class's probability or the rate; as a "label", the class.

        A frame's columns are matched by name, and its labels coded as the fit's were. A flat list is one row, or the
        only column.
        """
        link = features(A, len(self.coef), self.names) @ self.coef + self.intercept
        return as_kind(link, kind, self.spec.loss, self.classes)

    def coefficient_table(self) -> list[str | Grid]:
        """The coefficients, or those with the largest effect when they are many."""
        columns, count = Columns(len(self.coef), self.names), len(self.coef)
        if count <= MOST_SHOWN:
            return [self._table(columns, range(count))]
        sparsity = Sparsity.of(self.spec, columns, self._is_curve)
        if sparsity.views:
            return self._curve_tables(columns, sparsity)
        entries = sparsity.entries(self.coef)
        moved = np.count_nonzero(entries)
        scales = self.scales if moved > MOST_SHOWN else None
        summary = f"{moved:,} of {count:,} coefficients "
        summary += "are not zero" if sparsity is NONZEROS else "have left the centre"
        if moved > MOST_SHOWN:
            summary += f"; the {MOST_SHOWN} {'largest' if scales is None else 'with the largest effect'} are shown"
        return [self._table(columns, strongest(entries, scales, MOST_SHOWN)), f"{summary}."]

    def _curve_tables(self, columns: Columns, sparsity: Sparsity) -> list[str | Grid]:
        """Some of the coefficients, and the largest of their differences."""
        count, most = len(self.coef), MOST_SHOWN // 2
        parts: list[str | Grid] = [
            self._table(columns, np.linspace(0, count - 1, most).astype(int)),
            f"These are {most} of {count:,} coefficients, which lie in [{self.coef.min():g}, {self.coef.max():g}].",
        ]
        differences = sparsity.entries(self.coef)
        largest = np.sort(strongest(differences, None, most))
        if rows := [(*map(columns.name, sparsity.ends(i)), float(differences[i])) for i in largest]:
            parts.append(Grid(rows, ("from", "to", "difference")))
        changes = np.count_nonzero(differences)
        some = f"; the {most} largest are shown" if changes > most else ""
        return [*parts, f"{sparsity.noun[0].upper()}{sparsity.noun[1:]}: {changes:,}{some}."]

    def _table(self, columns: Columns, shown: Iterable[int]) -> Grid:
        intercept = [("(intercept)", self.intercept)] if self.spec.intercept else []
        return Grid([*intercept, *((columns.name(j), float(self.coef[j])) for j in shown)], ("column", "coefficient"))

    @property
    def _is_curve(self) -> bool:
        """Whether the spec ties coefficients to their neighbours, so that differences say more than sizes do."""
        return any(isinstance(each.operator, Difference) or not is_smooth(each) for each in coupling(self.spec))

    def report(self) -> Sequence[str | Grid]:
        return [str(self.spec), *self.coefficient_table()]


def strongest(values: Array, scales: Array | None, most: int) -> Array:
    """The places of the non-zeros: of all in order, or else of the `most` with the largest effect, by that."""
    nonzero = np.flatnonzero(values)
    if len(nonzero) <= most:
        return nonzero
    effects = abs(values if scales is None else values * scales)[nonzero]
    return nonzero[np.argsort(-effects, kind="stable")[:most]]


def evenly_spaced(count: int, most: int) -> Array:
    """Up to `most` positions below `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def intercept_name(names: Sequence[str]) -> str:
    """In a frame. A column of the user's own may be called "intercept"."""
    return "(intercept)" if "intercept" in names else "intercept"


def as_kind(link: Any, kind: str, loss: Term, classes: Classes | None) -> Any:
    """Predictions Ax + c of any shape, as one of the KINDS. Exactly 0 is a vote for the second class."""
    if not isinstance(kind, str) or kind not in KINDS:
        raise SpecError(f"There is no kind of prediction {kind!r}. {suggestion(kind, KINDS)}")
    if kind != "label":
        return loss.mean(link) if kind == "mean" and isinstance(loss, TargetLoss) else link
    if classes is None:
        raise SpecError(f'kind="label" needs a fit with Logistic or Hinge; got the loss {loss!r}. Leave `kind` out.')
    labels = np.array(classes)
    return link.map_blocks(classified, labels, dtype=labels.dtype) if is_dask(link) else classified(link, labels)


def classified(link: Array, labels: Array) -> Array:
    """The label on each prediction's side of 0."""
    if np.isnan(link).any():
        raise DataError("A holds a missing value, so that its row has no label. Drop those rows or fill them in.")
    return labels[(link >= 0).astype(int)]


def features(A: Any, count: int, names: Sequence[str] | None) -> Any:
    """New data as a matrix with the columns that a fit was made on. None is the identity."""
    if A is None:
        if names:
            raise DataError(
                f"A is None, which means the identity, but the fit has the columns {listing(names)}. Give them."
            )
        return identity(count)
    # A labelled vector is one row of a frame, unless the fit has only one feature.
    entries = labels(A) if getattr(A, "ndim", None) == 1 else None
    own = features_of(names or ())
    if entries and ((len(own) or count) > 1 or (own and own[0] in entries and not is_numbering(entries))):
        A = frame([list(np.asarray(A))], entries) if categories_of(names) else Named(np.asarray(A)[None, :], entries)
    matrix, found = design_matrix(A, names, flat_is_row=count > 1)
    if found and not names and any(is_reordering(found, each) for each in (Columns(count).names, numbering(count))):
        raise DataError(
            f"A has the columns {listing(found)}, and those of the fit have only positions, so the order is unclear. "
            "Put them in the order of their numbers, or pass A.to_numpy() to take them as they stand."
        )
    if matrix.shape[1] != count:
        raise DataError(
            f"A has {matrix.shape[1]} columns, but the fit has {count} coefficients. Give the same columns."
        )
    matrix = refuse_unseen(matrix, names)
    if is_dask(matrix):  # a masked value is missing, and so is its row's prediction
        return matrix.map_blocks(_unmasked, dtype=matrix.dtype)
    if not isinstance(matrix, np.memmap):
        check_finite(matrix, "A", found)
    return matrix


def predictions(A: Any, coefs: Array, intercepts: Array) -> Array:
    """One column per point."""
    used = np.flatnonzero(coefs.any(axis=0)) if is_dense(A) else None
    narrow = used is not None and len(used) < FEW_USED * A.shape[1]
    return (A[:, used] @ coefs[:, used].T if narrow else A @ coefs.T) + intercepts


def _unmasked(chunk: Any) -> Any:
    return np.ma.filled(chunk.astype(float), np.nan) if np.ma.isMaskedArray(chunk) else chunk


class Multipliers(NamedTuple):
    """The dual solution.

    `loss` is the loss's subgradient at each residual, or minus that at each prediction (None for streamed data).
    `penalties` holds, for each term, the subgradient of lam · term at the vector that it looks at. `constraints` holds,
    for Bounds, SumTo and Linear, how fast the optimum falls as each entry's limit rises. For others it holds None.
    """

    loss: Array | None
    penalties: tuple[Array, ...]
    constraints: tuple[Array | None, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Model):
    """An answer with its evidence.

    `cross_check` is the relative distance between a back end's own point and the closed form's, where both exist.
    `rank` counts the intercept's column too, and is None where it was not needed. `steps` says what was done.
    """

    objective: float
    certificate: Certificate
    solver: str
    steps: tuple[str, ...]
    seconds: float
    cross_check: float | None = None
    rank: int | None = None
    lazy: dict[str, Any] = field(default_factory=dict)  # values, or functions that compute them on first use

    def _lazy(self, name: str, default: Any = None) -> Any:
        value = self.lazy.get(name, default)
        return value() if callable(value) else value

    @cached_property
    def residuals(self) -> Any:
        """b − Ax − c for every row, with labels as ±1. For a Dask array, a Dask array.

        For `Poisson` it is b less the rate. For `Logistic` it is 1 for the second class and 0 for the first, less the
        second's probability.
        """
        return self._lazy("residuals")

    @cached_property
    def multipliers(self) -> Multipliers:
        return self._lazy("multipliers")

    @cached_property
    def active(self) -> tuple[str, ...]:
        """The constraints that the answer meets with equality, in the columns' names."""
        return self._lazy("active", ())

    @cached_property
    def constraints(self) -> Limits:
        """Each limit with its value, slack and price. A fit that is not optimal has no prices."""
        found = self._lazy("constraints", Limits())
        if self.certificate.verdict == "optimal":
            return found
        return Limits(tuple(each._replace(price=np.nan, unique=None) for each in found))

    @property
    def scales(self) -> Array | None:
        return self._lazy("scales")

    def report(self) -> Sequence[str | Grid]:
        evidence, columns = self.certificate, len(self.coef) + self.spec.intercept
        facts: list[tuple[str, object]] = [
            ("objective", f"{self.objective:.10g}"),
            (
                "verdict",
                f"{evidence.verdict} (relative gap {evidence.gap:.1e}, lower bound {evidence.lower_bound:.10g})",
            ),
        ]
        if self.classes:
            facts.append(("classes", f"{self.classes[0]!r} (y = −1), {self.classes[1]!r} (y = +1)"))
        if evidence.rounding:
            facts.append(("rounding", f"{evidence.rounding:.1e} of the objective is put down to float64"))
        if evidence.verdict == "infeasible":
            facts.append(("violation", f"{evidence.violation:.1e} (relative)"))
        if self.rank is not None and self.rank < columns:
            facts.append(("rank", f"{self.rank} of {columns} columns, so other coefficients give the same predictions"))
        if self.cross_check is not None:
            facts.append(("cross-check", f"{self.solver}'s own point is {self.cross_check:.1e} from the closed form"))
        facts.append(("solver", f"{self.solver}, {1e3 * self.seconds:,.1f} ms"))
        is_described = (len(self.coef) <= LONGEST_DESCRIBED or not self._is_curve) and self.active
        prices = self.constraints.active_report() if is_described else []
        return [str(self.spec), Grid(facts), *self.coefficient_table(), *prices]
