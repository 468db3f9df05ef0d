"""What a fit predicts where its training rows leave that open: for a label that they lack, and in a signal's gaps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..data.design import Data
from ..data.survey import moments
from ..linalg.matrices import Array
from ..regression import Regression
from ..related.points import Points
from ..reporting import is_penalised
from ..spec.names import categories_of
from .interpolation import Interpolation

SHARE_ERROR = 1e-10  # more than rounding leaves in a label's share of the rows, and less than any one row's share


class Unseen(NamedTuple):
    """`categorical` has the places of each categorical column's indicators, and whether a penalty determines them."""

    categorical: list[tuple[Array, bool]]
    between: Interpolation | None

    @staticmethod
    def of(problem: Regression) -> Unseen:
        columns = problem.data.columns
        categorical = [
            (np.array(columns.positions(name, "A"), int), is_penalised(problem, name))
            for name in categories_of(columns.given)
        ]
        return Unseen(categorical, Interpolation.of(problem))

    def fill(self, points: Points, lams: Array, train: Data) -> None:
        """Change the points so that they predict the same for the training rows, and one defined value elsewhere."""
        for places, is_determined in self.categorical:
            if len(open_fits := np.flatnonzero((lams == 0) | (not is_determined))):
                _average_labels(points, open_fits, places, train)
        if self.between:
            self.between.fill(points.coefs, train)


def _average_labels(points: Points, fits: Array, places: Array, train: Data) -> None:
    """Give each label that has no training row the mean effect of the training rows' labels."""
    shares, deviations = (each[places] for each in moments(train))
    if abs(deviations**2 - shares * (1 - shares)).max(initial=0) > SHARE_ERROR:  # they are no longer 0 and 1
        return
    effects = points.coefs[np.ix_(fits, places)]
    mean = effects @ shares
    effects[:, shares == 0] = mean[:, None]
    if shares.sum() > 1 - SHARE_ERROR:  # no row has the baseline, whose effect is the intercept
        effects -= mean[:, None]
        points.intercepts[fits] += mean
    points.coefs[np.ix_(fits, places)] = effects
