"""Coefficients along a path, across related fits, and with their intervals."""

from __future__ import annotations

import math
from datetime import date
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ..fit import evenly_spaced, strongest
from ..linalg.matrices import Array
from .canvas import GREY, MOST_POINTS, axes, label_of, lam_axis, legend_beside, name_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..related import Bootstrap, Fits
    from ..selection import Path

MOST_NAMED = 7  # the eighth default colour is grey
DWARFED = 0.2  # if the columns' units shrink a named line to this share of its height, effects are drawn instead
MOST_SIGNALS = 5
MOST_TICKS = 12
FEW_POINTS = 15  # a line through fewer marks each one
MOST_VECTOR_LINES = 500  # more make a PDF or an SVG slow to open


def coefficient_paths(path: Path, ax: Axes | None = None) -> Axes:
    """Each coefficient against λ. Those with the largest effect are named, and those that stay 0 are left out.

    A signal is drawn against position instead, at a few of its λ.
    """
    if path.sparsity.views:
        return _signals(path, axes(ax, "position", label_of(path.target or "fit")))
    ax, order = axes(ax, "λ", coefficient_label(path.target)), np.argsort(path.lams)
    lam_axis(ax, path.lams)
    return _coefficient_lines(ax, path.lams[order], path.coefs[order], path)


def coefficient_label(target: str | None) -> str:
    return f"coefficient for {label_of(target)}" if target else "coefficient"


def _signals(path: Path, ax: Axes) -> Axes:
    shown, n = np.argsort(path.lams)[evenly_spaced(len(path.lams), MOST_SIGNALS)], path.coefs.shape[1]
    places = np.arange(0, n, math.ceil(n / MOST_POINTS))
    lines = [ax.plot(places, path.coefs[i, places], linewidth=1)[0] for i in shown]
    labels = [f"λ = {path.lams[i]:.3g}: {path.sparsity.count(path.coefs[i]):,} {path.sparsity.noun}" for i in shown]
    legend_beside(ax, lines, labels)
    return ax


def coefficients_by_fit(fits: Fits, ax: Axes | None = None) -> Axes:
    """Each coefficient against the fits' labels if those are rising numbers or dates, and else against their order."""
    ax, places = axes(ax, "fit", coefficient_label(fits.target)), np.arange(len(fits))
    from matplotlib.dates import ConciseDateFormatter

    if all(isinstance(each, Real) for each in fits.labels) or all(isinstance(each, date) for each in fits.labels):
        ax.xaxis.update_units(fits.labels)
        if (np.diff(numbers := np.asarray(ax.convert_xunits(fits.labels), float)) > 0).all():
            if isinstance(fits.labels[0], date):
                ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
            return _coefficient_lines(ax, numbers, fits.coefs, fits)
    ticks = places[:: len(fits) // MOST_TICKS + 1]
    ax.set_xticks(ticks, [label_of(fits.labels[i]) for i in ticks], rotation=30, ha="right")
    drawn = len(ax.lines)
    _coefficient_lines(ax, places, fits.coefs, fits)
    for line in ax.lines[drawn + 1 :]:  # but for the line at 0
        line.set(linestyle="", marker="o")  # since nothing lies between two names
    return ax


def _coefficient_lines(ax: Axes, x: Array, coefs: Array, result: Path | Fits) -> Axes:
    from matplotlib.collections import LineCollection

    peaks = abs(coefs).max(axis=0)
    moving, names = np.flatnonzero(peaks), result.names
    named = strongest(peaks, result.scales, MOST_NAMED)
    if _is_dwarfed(peaks, result.scales, named):
        coefs = coefs * result.scales
        ax.set_ylabel(f"{ax.get_ylabel()} × the column's size")
    others = np.setdiff1d(moving, named)
    ax.axhline(0, color="black", linewidth=0.6)
    lines: list[Any] = [ax.plot(x, coefs[:, j], marker="." if len(x) < FEW_POINTS else "")[0] for j in named]
    labels = [label_of(names[j]) for j in named]
    if len(others):
        curves = [np.column_stack([x, coefs[:, j]]) for j in others]
        rest = LineCollection(curves, colors=GREY, linewidths=0.5, zorder=1, rasterized=len(others) > MOST_VECTOR_LINES)
        lines, labels = [*lines, ax.add_collection(rest)], [*labels, f"{len(others):,} others"]
        ax.autoscale_view()
    if lines:
        legend_beside(ax, lines, labels)
    if len(moving) < len(peaks):
        ax.set_title(f"{len(peaks) - len(moving):,} of {len(peaks):,} coefficients stay at 0", fontsize="medium")
    return ax


def _is_dwarfed(peaks: Array, scales: Array, named: Array) -> bool:
    return len(named) > 0 and _height(peaks, named) < DWARFED * _height(peaks * scales, named)


def _height(peaks: Array, named: Array) -> float:
    """Of the lowest named line, as a share of the highest of all."""
    return float(peaks[named].min() / (peaks.max() or 1.0))


def intervals(found: Bootstrap, ax: Axes | None = None) -> Axes:
    """Each coefficient with its bootstrap percentiles. Of many, those that stand out most."""
    shown, coef = found.shown(), found.fit.coef
    label, scales = coefficient_label(found.fit.target), found.fits.scales[shown]
    figures = np.array([found.lower, coef, found.upper])[:, shown]
    peaks = np.nanmax(abs(figures), axis=0)
    if _is_dwarfed(peaks, scales, np.flatnonzero(peaks)):
        figures, label = figures * scales, f"{label} × the column's size"
    lower, middle, upper = figures
    label += f",\nwith the middle {100 * found.level:g}% of the resamples"
    ax = axes(ax, label, "", 1.2 + 0.25 * len(shown))
    places = name_rows(ax, found.fits.names, shown)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(places, lower, upper, color="tab:blue", linewidth=2)
    ax.plot(middle, places, "o", color="black", markersize=5)
    if len(shown) < len(coef):
        ax.set_title(f"The {len(shown)} of {len(coef):,} coefficients that stand out most", fontsize="medium")
    return ax
