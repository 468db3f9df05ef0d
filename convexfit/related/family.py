"""Related fits, as data: what they share, and what varies from one to the next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..data.arrays import Named
from ..data.batch import PADDING_WEIGHT, Batch
from ..data.block import is_counted
from ..data.design import Data, Design
from ..data.inputs import prepare
from ..data.targets import Classes
from ..linalg.matrices import Array, dense, is_dense
from ..regression import Regression
from ..regressions import Regressions
from ..reporting import fitted_names
from ..solvers.strategies import wants_factor
from ..spec.columns import Columns
from ..spec.model import Spec
from ..spec.names import categories_of
from ..spec.terms import NormInf
from .picks import Listed, Picks, Resamples, picked

MOST_COLLECTED = 1 << 24  # entries of streamed data that one fit's rows may bring into memory


@dataclass(frozen=True, eq=False)
class Family:
    """`specs` has one entry for all fits or one for each, and likewise b and w have no second axis or a column each.

    Without `picks`, every fit takes all the rows. `design` is given if they all share one in memory.
    If only some specs have an intercept, A has an indicator that those lack, and `narrow` is the family without it.
    """

    specs: Sequence[Spec]
    A: Any
    columns: Columns
    b: Any
    w: Any
    picks: Picks | Listed | Resamples | None
    labels: Sequence[Any]
    is_streamed: bool
    design: Design | None
    noun: str = "fit"
    classes: Classes | None = None  # what −1 and +1 in b stand for
    narrow: Family | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, fits: slice | Array) -> Family:
        def own(values: Sequence[Any]) -> Sequence[Any]:
            return values[fits] if isinstance(fits, slice) else [values[i] for i in fits]

        b, w = (each if each is None or each.ndim == 1 else each[:, fits] for each in (self.b, self.w))
        specs, picks = self.specs if len(self.specs) == 1 else own(self.specs), self.picks and self.picks[fits]
        narrow = None if self.narrow is None else self.narrow[fits]
        return replace(self, specs=specs, b=b, w=w, picks=picks, labels=own(self.labels), narrow=narrow)

    def in_own_columns(self, fits: slice | Array) -> tuple[Family, Array | slice]:
        """Fits that agree on the intercept, and the places of their columns among these."""
        part = self[fits]
        if part.narrow is None or not part.spec(0).intercept:
            return replace(part, narrow=None), slice(None)
        return part.narrow, np.isin(self.columns.names, part.narrow.columns.names)

    def spec(self, i: int) -> Spec:
        return self.specs[i if len(self.specs) > 1 else 0]

    def name(self, i: int) -> str:
        return named(self.labels[i], self.noun)

    @property
    def sizes(self) -> Array:
        """About how many rows each fit has."""
        return np.full(len(self), self.A.shape[0]) if self.picks is None else self.picks.sizes

    @property
    def shares_data(self) -> bool:
        return self.picks is None and self.b.ndim == 1 and (self.w is None or self.w.ndim == 1)

    def problem(self, i: int, solver: str) -> Regression:
        spec, data = self.spec(i), self._shared_data if self.shares_data else self._data(i)
        return Regression(spec, data, wants_factor(spec, data, solver))

    def fitted_names(self, i: int) -> Any:
        """The columns' names, which say what labels this fit has not seen."""
        if not categories_of(self.columns.given):
            return self.columns.given
        return fitted_names(self.problem(i, "auto"))

    @cached_property
    def _shared_data(self) -> Data:
        return self._data(0)

    def _data(self, i: int) -> Data:
        b, w = (each if each is None or each.ndim == 1 else each[:, i] for each in (self.b, self.w))
        b = dense(b) if sp.issparse(b) else b
        if self.design is not None:
            return Data(self.design, np.array(b, float))
        if self.picks is None:
            return prepare(Named(self.A, self.columns.given), b, w)
        (rows,) = self.picks[i : i + 1].drawn().table()
        stays_streamed = self.is_streamed and len(rows) * self.columns.count > MOST_COLLECTED
        if stays_streamed and isinstance(self.spec(i).loss, NormInf):  # where a weight of 2 is not a row twice
            rows = np.unique(rows)
        return picked(self.A, b, w, self.columns, rows, stays_streamed)

    def batches(self, model: Regression) -> Iterator[tuple[Array, Regressions]]:
        """Fits of about one size each, with their places. The specs may differ from the model's only in λ."""
        every, lams = np.arange(len(self)), np.resize([each.lam for each in self.specs], len(self))
        count = self.A.shape[0]
        if self.design is not None:
            targets = np.broadcast_to(dense(self.b).reshape(count, -1), (count, len(self)))
            yield every, Regressions.on_one_design(model, targets, lams)
            return
        picks = self.picks.drawn() if self.picks else Picks(np.arange(count), 0 * every, self.sizes)
        classes = np.frexp(picks.sizes)[1]  # so that padding at most doubles the rows
        for places in (np.flatnonzero(classes == each) for each in np.unique(classes)):
            yield places, Regressions.stacked(model, self._stacked(picks[places], places), lams[places])

    def _stacked(self, picks: Picks, fits: Array) -> Batch:
        w = self._gathered(self.w, picks, fits)
        if w is not None and not (is_kept := is_counted(w)).all():
            is_kept &= picks.is_own()
            is_kept[:, 0] |= ~is_kept.any(axis=1)  # with only a weight of 0, the fit is left to be refused alone
            sizes = is_kept.sum(axis=1)
            picks = Picks(picks.table()[is_kept], np.cumsum(sizes) - sizes, sizes)
            w = self._gathered(self.w, picks, fits)
        if is_padded := picks.sizes.min() < picks.sizes.max():
            w = np.where(picks.is_own(), 1.0, PADDING_WEIGHT) * (1.0 if w is None else w)
        if is_dense(self.A):
            A = picks.of_rows(np.asarray(self.A))
        else:
            A = self.A[picks.table().ravel()].toarray().reshape(len(fits), -1, self.columns.count)
        return Batch(A, self._gathered(dense(self.b), picks, fits), w, sizes=picks.sizes if is_padded else None)

    @staticmethod
    def _gathered(values: Any, picks: Picks, fits: Array) -> Any:
        if values is None:
            return None
        return np.asarray(picks.of_rows(values) if values.ndim == 1 else values[picks.table(), fits[:, None]], float)


def named(label: Any, noun: str = "fit") -> str:
    """How an error begins."""
    return f"In {noun} {label.item() if isinstance(label, np.generic) else label!r}"
