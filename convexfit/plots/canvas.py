"""Axes, labels and legends that the plots share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..display import plain
from ..errors import SpecError, require
from ..linalg.matrices import Array
from ..spec.arguments import brief

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis


MOST_POINTS = 20_000
GREY = "0.65"
LONGEST_LABEL = 30


def axes(ax: Axes | None, xlabel: str, ylabel: str, height: float = 4.0) -> Axes:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot", "Plotting").subplots(figsize=(6.8, height), layout="constrained")[1]
    elif not hasattr(ax, "inset_axes"):
        raise SpecError(f"ax must be a matplotlib Axes, or None for a new one; got {brief(ax)}.")
    return style(ax, xlabel, ylabel)


def style(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label_of(value: object) -> str:
    """A user's text as a short label that matplotlib will not typeset as maths."""
    text = plain(value)
    if len(text) > LONGEST_LABEL:
        half = LONGEST_LABEL // 2
        text = f"{text[: half - 1]}…{text[-half:]}"
    return text.replace("$", r"\$")


def name_rows(ax: Axes, names: Sequence[str], shown: Array) -> Array:
    """Give each of the coefficients `shown` a named row, from the top down, and return the rows' heights."""
    places = np.arange(len(shown))
    ax.set_yticks(places, [label_of(names[j]) for j in shown])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    return places


def lam_axis(ax: Axes, lams: Array) -> None:
    """A log scale, which turns linear near 0 if the grid holds it."""
    if (lams > 0).all():
        ax.set_xscale("log")
    elif lams.any():
        least, end = 10 ** np.floor(np.log10(lams[lams > 0].min())), 1.2 * lams.max()
        ax.set_xscale("symlog", linthresh=least)
        ax.set_xlim(0, end)
        ax.set_xticks([0, *(tick for tick in ax.get_xticks() if 0.9 * least < tick < end)])


def thin_ticks(axis: Axis) -> None:
    """Over less than a decade or so, a log axis labels so many ticks that they can overlap."""
    from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter

    low, high = axis.get_data_interval()
    if high < 20 * low:
        axis.set(major_locator=MaxNLocator(3), major_formatter=ScalarFormatter(), minor_locator=NullLocator())


def legend_beside(ax: Axes, handles: list[Any], labels: list[str]) -> None:
    ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
