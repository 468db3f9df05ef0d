"""Which coefficients a resample leaves undetermined, although all the rows together determine them."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import Array, dense
from ..regression import Regression
from ..solvers.batched import BATCH_ENTRIES
from .family import Family
from .influence import Influence
from .jobs import Settings
from .picks import Picks
from .points import UNKNOWN_RANK

# In a basis in which the data's Gram matrix is the identity, a resample's has eigenvalues near 1, or at rounding level.
LOST = 1e-12
FAINT = 1e-4  # a direction that the first rows see less than this, beside their share of the rows, is looked into
INVOLVED = 1e-6  # a column takes part in a lost direction with over this share of its largest term
ROWS_PER_COLUMN = 8  # so many of a resample's first rows see nearly every direction but those of rare categories


def undetermined(
    problem: Regression, influence: Influence | None, family: Family, ranks: Array, settings: Settings
) -> Array:
    """A row for each resample, and a column for each coefficient and the intercept. `ranks` are those of their fits."""
    is_lost, data = np.zeros((len(family), problem.n + 1), bool), problem.data
    if data.streamed:  # telling the columns apart would take further passes
        for i, rank in enumerate(ranks):
            settings.seconds_left()
            rank = family.problem(i, "auto").centred().factor.rank if rank == UNKNOWN_RANK else rank
            is_lost[i, : problem.p] = rank < problem.centred().factor.rank
        return is_lost
    find = _LostColumns(problem) if influence is None else partial(_lost_directions, influence)
    step = BATCH_ENTRIES // (len(data.b) + (problem.p if influence is None else ROWS_PER_COLUMN * problem.p**2)) + 1
    for start in range(0, len(family), step):
        settings.seconds_left()
        is_lost[start : start + step, : problem.p] = find(family.picks[start : start + step])  # type: ignore[index]
    return is_lost


class _LostColumns:
    """A column is lost if a resample holds only one of its values: 0, or with an intercept its least or greatest."""

    def __init__(self, problem: Regression) -> None:
        A, self.intercept = problem.data.A, problem.spec.intercept
        counted = problem.data.block.A
        ends = (counted.min(axis=0), counted.max(axis=0)) if self.intercept and not problem.data.sparse else (0,)
        self.differs = [(end != A).astype(np.float32) for end in ends]
        self.varies = np.all([dense((counted != end).sum(axis=0)) > 0 for end in ends], axis=0)

    def __call__(self, resamples: Any) -> Array:
        picks = resamples.drawn()
        entries = np.ones(len(picks.rows), np.float32), picks.rows, np.append(picks.starts, len(picks.rows))
        counts = sp.csr_array(entries, (len(picks.sizes), self.differs[0].shape[0]))
        is_constant = np.any([dense(counts @ each) == 0 for each in self.differs], axis=0)
        return np.pad(is_constant & self.varies, [(0, 0), (0, self.intercept)])


def _lost_directions(influence: Influence, resamples: Any) -> Array:
    """By any direction that a resample's rows do not see. If a baseline category is lost, so are all its siblings."""
    basis = influence.basis
    is_lost = np.zeros((len(resamples.numbers), len(basis)), bool)
    if not basis.size:
        return is_lost
    picks = resamples.drawn(few := ROWS_PER_COLUMN * len(basis))
    first = Picks(picks.rows, picks.starts, np.minimum(picks.sizes, few)).table()
    images = influence.images(first.ravel(), basis).reshape(*first.shape, -1)
    values, vectors = np.linalg.eigh(np.swapaxes(images, 1, 2) @ images)
    is_faint = values < max(FAINT * first.shape[1] / len(influence.data.b), LOST)
    for i in np.flatnonzero(is_faint.any(axis=1)):
        faint = vectors[i][:, is_faint[i]]
        images = influence.images(resamples[i : i + 1].drawn().rows, basis @ faint)
        own_values, own_vectors = np.linalg.eigh(images.T @ images)
        terms = abs(influence.terms @ (faint @ own_vectors[:, own_values < LOST]))
        is_lost[i] = (terms > INVOLVED * terms.max(axis=0)).any(axis=1)
    return is_lost
