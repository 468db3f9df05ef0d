"""Somebody's answer beside the optimum."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .canvas import GREY, axes, legend_beside, name_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..review import Review

MOST_DRAWN = 20


def answer_against_optimum(review: Review, ax: Axes | None = None) -> Axes:
    """The coefficients that `verify` was given, beside the certified ones. Of many, those that differ most."""
    ax = axes(ax, "coefficient" if review.spec else "value", "")
    given, count = review.coef, len(review.coef)
    best = np.full(count, np.nan) if review.optimum is None else review.optimum[:count]
    shown = review.most_different(MOST_DRAWN)
    places = name_rows(ax, review.names, shown)
    ax.hlines(places, given[shown], best[shown], color=GREY)
    if review.optimum is not None:
        ax.plot(best[shown], places, "o", color="tab:green", markerfacecolor="none", markersize=9, label="optimum")
    ax.plot(given[shown], places, "x", color="black", label="answer")
    some = f"; the {MOST_DRAWN} of {count:,} that differ most" if count > MOST_DRAWN else ""
    ax.set_title(f"The answer is {review.verdict}{some}", fontsize="medium")
    legend_beside(ax, *ax.get_legend_handles_labels())
    return ax
