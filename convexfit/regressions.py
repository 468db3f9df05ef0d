"""One spec joined with the data of many fits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .data.batch import Batch
from .data.centring import COSTLY_OFFSET, centred, large_offsets
from .data.design import Data, Design
from .data.offsets import Offsets
from .data.survey import LARGEST, survey
from .linalg.matrices import Array, dense, dot
from .problem import Moments, Problem
from .regression import Regression


@dataclass(frozen=True, eq=False)
class Regressions:
    """`model` gives the terms, placed on the columns. `shared` has the design that the fits share, if they do."""

    model: Regression
    rows: Batch
    lams: Array
    offsets: Offsets | None
    shared: Data | None = None

    @staticmethod
    def on_one_design(model: Regression, targets: Array, lams: Array) -> Regressions:
        """`targets` has a column for each fit, on the model's own design."""
        offsets, data = centred(model.data, COSTLY_OFFSET) if model.spec.intercept else (None, model.data)
        block = data.design.block(targets)
        A = block.A.tocsr() if data.sparse and model.is_squared else dense(block.A)
        # A squared loss reads its targets only in matrix products, which take them in either order.
        rows = Batch(A, np.asarray(block.b.T, float, order="K" if model.is_squared else "C"), block.w)
        rows, offsets = _centred(model, rows, np.zeros(model.n) if offsets is None else offsets.columns)
        return Regressions(model, rows, lams, offsets, data)

    @staticmethod
    def stacked(model: Regression, rows: Batch, lams: Array) -> Regressions:
        """Each fit has its own rows."""
        columns = np.zeros((len(lams), model.n))
        if model.spec.intercept:
            side_by_side = np.swapaxes(rows.sample().A, 0, 1).reshape(-1, columns.size)
            columns = large_offsets(side_by_side, COSTLY_OFFSET).reshape(columns.shape)
        rows, offsets = _centred(model, replace(rows, A=rows.A - columns[:, None]) if columns.any() else rows, columns)
        return Regressions(model, rows, lams, offsets)

    def __len__(self) -> int:
        return len(self.lams)

    def of_fits(self, chosen: Array) -> Regressions:
        offsets, is_stacked = self.offsets, self.rows.is_stacked
        if offsets is not None:
            offsets = Offsets(offsets.columns[chosen] if is_stacked else offsets.columns, offsets.target[chosen])
        return replace(self, rows=self.rows.of_fits(chosen), lams=self.lams[chosen], offsets=offsets)

    @cached_property
    def gram(self) -> Array:
        """[A 1]ᵀW[A 1], for all fits or for each."""
        intercept = self.model.spec.intercept
        return (
            survey(self.shared, intercept, with_gram=True).gram
            if self.shared
            else self.rows.gram(self.rows.w, intercept)
        )

    @cached_property
    def cross(self) -> Array:
        """[A 1]ᵀWb for each fit."""
        rows = self.rows
        return rows.rmatvec(rows.b if rows.w is None else rows.w * rows.b, self.model.spec.intercept)

    @property
    def has_moments(self) -> bool:
        """Whether all fits have one Gram matrix, which a squared loss needs in any case."""
        return self.shared is not None and self.model.is_squared and self.model.p < self.rows.b.shape[1]

    @cached_property
    def loss(self) -> Any:
        return self.model.loss_on(self.rows)

    @cached_property
    def lengths(self) -> Array:
        """Of each fit's weighted columns of [A 1 b]."""
        rows, squares = self.rows, np.empty((len(self), self.model.p + 1))
        if self.shared:
            squares[:, :-1] = survey(self.shared, self.model.spec.intercept).squares
        else:
            squares[:, :-1] = np.diagonal(self.gram, axis1=1, axis2=2)
        squares[:, -1] = dot(rows.b, rows.b if rows.w is None else rows.w * rows.b)
        return np.sqrt(squares)

    @property
    def is_in_range(self) -> Any:
        """For each fit, whether squares of its numbers keep their digits."""
        is_usable = (self.lengths > 1 / LARGEST) & (self.lengths < LARGEST)
        if self.shared:  # whose survey has checked the columns, and tells a column of zeros from one that underflows
            is_usable[:, :-1] = True
        if not is_usable[:, -1].all():
            is_usable[:, -1] |= ~self.rows.b.any(axis=1)
        return is_usable.all(axis=-1)

    @cached_property
    def statement(self) -> Problem:
        rows, weights = self.rows, self.rows.weights
        data = Data(Design(rows.A, rows.w, self.model.data.columns), rows.b)
        data.block = rows
        data.sampled_targets = data.sample
        total, heaviest = (np.broadcast_to(each, len(self)) for each in (weights.sum(axis=-1), weights.max(axis=-1)))
        return replace(
            self.model.statement,
            data=data,
            offsets=self.offsets,
            uniform_loss=self.model.uniform_loss(total, heaviest, self.lengths[:, -1]),
            lengths=self.lengths,
            total_weight=total,
            lam=self.lams,
            moments=Moments(rows.b.shape[1], self.gram, self.cross) if self.has_moments else None,
        )


def _centred(model: Regression, rows: Batch, columns: Array) -> tuple[Batch, Offsets | None]:
    """The rows without their targets' offsets. Those of the `columns` are off already."""
    if not model.spec.intercept:
        return rows, None
    targets = large_offsets(rows.sample().b.T, COSTLY_OFFSET)
    if targets.any():
        rows = replace(rows, b=rows.b - targets[:, None])
    return rows, Offsets(columns, targets) if targets.any() or columns.any() else None
