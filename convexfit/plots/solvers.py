"""Solvers side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..linalg.matrices import Array
from .canvas import axes, legend_beside

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..comparison import Comparison

_VERDICTS = {
    "optimal": ("tab:green", "o"),
    "suboptimal": ("tab:red", "X"),
    "infeasible": ("tab:purple", "s"),
    "undetermined": ("tab:gray", "D"),
}


def accuracy_against_time(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Each solver's relative gap against its time, marked by our verdict. Lower left is better."""
    ax = axes(ax, "time to build and solve (ms)", "relative gap")
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    floor, drawn = 1e-16, [row for row in comparison if np.isfinite(row.gap)]
    times, gaps = np.array([[1e3 * row.seconds, max(row.gap, floor)] for row in drawn]).reshape(-1, 2).T
    ax.set(xscale="log", yscale="log", ylim=(floor / 10, 30), yticks=10.0 ** np.arange(-16, 1, 4))
    ax.set_xlim((times.min() / 1.5, times.max() * max(2, (times.max() / times.min()) ** 0.25)) if drawn else (1, 10))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if not drawn or times.max() < 100 * times.min() else (1,)))
    ax.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
    ax.axhline(comparison.tol, color="black", linestyle="--", linewidth=0.8, label="tolerance")
    for verdict, (colour, marker) in _VERDICTS.items():
        if chosen := [i for i, row in enumerate(drawn) if row.verdict == verdict]:
            ax.plot(times[chosen], gaps[chosen], marker, color=colour, markersize=8, label=verdict)
    _name_points(ax, times, gaps, [row.solver for row in drawn])
    if failed := [row.solver for row in comparison if not np.isfinite(row.gap)]:
        ax.set_title(f"No answer to measure from {', '.join(failed)}", fontsize="medium")
    legend_beside(ax, *ax.get_legend_handles_labels())
    return ax


def _name_points(ax: Axes, x: Array, y: Array, names: list[str]) -> None:
    """Write each name beside its point, moved up or down with a line to it where it would cover something."""
    # Positions are in shares of the Axes.
    points = (ax.transScale + ax.transLimits).transform(np.column_stack([x, y]))
    taken = [(left - 0.015, left + 0.015, height) for left, height in points]
    waiting = list(zip(points, names, strict=True))
    for turn in range(8 * len(names)):  # first those that can stay beside their points
        shift = 0.06 * ((turn + 1) // 2) * (1 if turn % 2 else -1)
        for entry in waiting.copy():
            (left, height), name = entry
            start, level = left + (0.06 if turn else 0.02), height + shift
            end = start + 0.02 * len(name)
            if level > 0.02 and not any(a < end and start < b and abs(level - c) < 0.05 for a, b, c in taken):
                taken.append((start, end, level))
                waiting = [each for each in waiting if each is not entry]
                ax.annotate(
                    name, (left, height), (start, level), "axes fraction", va="center", size="small",
                    bbox={"color": "white", "pad": 0.5},
                    arrowprops={"arrowstyle": "-", "linewidth": 0.5, "relpos": (0, 0.5)} if turn else None,
                )  # fmt: skip
