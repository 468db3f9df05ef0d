"""Seeded problems of the kinds on which a verdict is most easily false, each with an independent reference."""

import numpy as np

from . import centres, constraints, extremes, losses, terms, trends, within

KINDS = {
    kind.__name__: kind
    for kind in (
        constraints.consistent,
        constraints.conflicting,
        constraints.exact_fit,
        constraints.groups_on_simplex,
        terms.negative_term,
        terms.wide_classifier,
        extremes.outlier,
        extremes.outlier_review,
        extremes.offset,
        extremes.one_hot,
        extremes.huge_cell,
        extremes.half_tol,
        extremes.twice_tol,
        trends.trend,
        centres.centred,
        centres.image,
        losses.classes_or_counts,
        losses.categories,
        losses.nearly_separated,
        losses.extreme_counts,
        within.within,
        within.within_planted,
        within.within_too_low,
    )
}


def trial(kind, seed):
    return KINDS[kind](np.random.default_rng([seed, *kind.encode()]))
