"""What a signal's fit predicts at points that it has not seen.

A fit need not determine them: total variation is the same anywhere between the neighbours' values. So each is defined
as the mean of its neighbours. Along a line that is linear interpolation, and level beyond the ends.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..data.design import Data
from ..linalg.matrices import Array, scaled, squares
from ..regression import Regression, is_parabola
from ..solvers.signals.form import single_entries
from ..spec.columns import Columns
from ..spec.operators import Difference
from ..spec.sparsity import coupling
from ..spec.term import Term, view

# A row is a difference if its entries sum to less than this share of their sizes. That allows for a grid's rounding.
CANCELLING = 1e-9


def is_signal(data: Data) -> bool:
    """Whether each row sees at most one coefficient."""
    return not data.streamed and single_entries(data.block) is not None


@dataclass(frozen=True, eq=False)
class Interpolation:
    """`links` is symmetric, with the weight that each neighbour has in the mean. What it fills in is x − `centre`."""

    links: sp.csr_array
    centre: Array

    @staticmethod
    def of(problem: Regression) -> Interpolation | None:
        """None unless this is a signal. None too under squares alone, whose own values are unique and smoother."""
        parts, columns = coupling(problem.spec), problem.data.columns
        is_determined = not problem.constraints and all(is_parabola(each.function) for each in problem.penalties)
        if not parts or is_determined or not is_signal(problem.data):
            return None
        links = sp.csr_array((problem.n, problem.n))
        for part in parts:
            links = links.maximum(_links(part, columns))
        centre = parts[0].centre(columns) if isinstance(parts[0], Term) else None
        return Interpolation(links.maximum(links.T), np.zeros(problem.n) if centre is None else centre)

    def fill(self, coefs: Array, train: Data) -> None:
        """In each row of `coefs`, replace the coefficients that have neighbours and that no training row sees."""
        from scipy.sparse.csgraph import connected_components
        from scipy.sparse.linalg import splu

        is_seen, degrees = squares(train.block.A) > 0, self.links.sum(axis=1)
        parts = connected_components(self.links, directed=False)[1]
        is_reached = np.isin(parts, parts[is_seen])
        kept = coefs[:, is_seen] - self.centre[is_seen]
        if len(cut_off := np.flatnonzero(~is_reached & (degrees > 0))) and is_seen.any():
            coefs[:, cut_off] = kept.mean(axis=1, keepdims=True) + self.centre[cut_off]
        if len(held := np.flatnonzero(is_reached & ~is_seen)):
            rows = self.links[held]
            laplacian = sp.csc_array(sp.diags_array(degrees[held]) - rows[:, held])
            coefs[:, held] = splu(laplacian).solve(rows[:, is_seen] @ kept.T).T + self.centre[held]


def _links(part: Term, columns: Columns) -> sp.csr_array:
    """Between the columns that follow each other in a row of a difference operator, unless that row has no weight."""
    seen, operator = view(part, columns), part.operator
    matrix = sp.csr_array(seen.operator).sorted_indices()
    is_counted = abs(matrix.sum(axis=1)) <= CANCELLING * abs(matrix).sum(axis=1)
    if isinstance(part, Term) and not hasattr(part, "groups"):
        is_counted &= part.place(columns)[1] > 0
    rows, places = scaled(matrix, is_counted.astype(float)).nonzero()
    is_pair = rows[1:] == rows[:-1]
    pair_codes = places[:-1].astype(int) * columns.count + places[1:]
    tails, heads = np.divmod(np.unique(pair_codes[is_pair]), columns.count)
    grid = operator.points(columns, seen.columns) if isinstance(operator, Difference) else None
    weights = np.ones(len(tails)) if grid is None else 1 / np.diff(grid)[tails]
    return sp.csr_array((weights, (seen.columns[tails], seen.columns[heads])), (columns.count,) * 2)
