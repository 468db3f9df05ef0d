"""Solvers side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..comparison.report import Benchmark, Contender
from ..comparison.rows import Row
from ..errors import SpecError, listing
from ..linalg.matrices import Array
from .canvas import axes, label_of, legend_beside

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

    from ..comparison import Comparison

_VERDICTS = {
    "optimal": ("tab:green", "o"),
    "suboptimal": ("tab:red", "X"),
    "infeasible": ("tab:purple", "s"),
    "undetermined": ("tab:gray", "D"),
}
_MARKERS = "os^Dv<>Ph*p"  # one more than there are colours, so that pairs of them do not repeat
_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (1, 3)))
_LEAST_ERROR = 1e-16  # where an error of 0 is drawn
_TIME = "time to build and solve (ms)"
_SIZE_CLASS = 1.5  # problems within this factor of the smallest of them count as one size
_MOST_NAMED_MEANS = 12  # beyond so many, their accuracies would hide the points


def performance_profile(report: Benchmark, ax: Axes | None = None) -> Axes:
    """Dolan and Moré's profile: the share of problems that each solver solves within a factor of the fastest time."""
    _check(report, "performance_profile")
    ax = axes(ax, "time, as a multiple of the fastest solver's", "share of problems solved")
    from matplotlib.ticker import PercentFormatter

    ratios = report.ratios()
    end = 1.5 * max([2.0, *(ratio for each in ratios.values() for ratio in each if ratio < np.inf)])
    lines = []
    for place, (contender, style) in enumerate(_styles(report)):
        own = ratios[contender]
        steps = np.unique([1.0, *own[own < np.inf], end])
        shares = [(own <= step).mean() for step in steps]
        # Each line is thinner than the one before, so that lines which coincide can all be seen.
        width = 2.6 - 1.5 * place / len(ratios)
        if not report.has_levels:  # then the dashes are free to tell the solvers apart without colour
            style["linestyle"] = _DASHES[place % len(_DASHES)]
        lines += ax.step(steps, shares, where="post", linewidth=width, markersize=0, **style)
    ax.set(xscale="log", xlim=(1, end), ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _plain_ticks(ax.xaxis)
    return _finished(ax, lines)


def time_against_size(report: Benchmark, ax: Axes | None = None) -> Axes:
    """Each run's time against its problem's size. A line joins a solver's medians on the problems that it solved."""
    _check(report, "time_against_size")
    ax = axes(ax, "size (variables + rows + non-zeros)", _TIME)
    groups, lines = report.by_contender(), []
    for contender, style in _styles(report):
        rows = [row for row in groups[contender] if row.seconds]
        sizes = np.array([row.variables + row.rows + row.nonzeros for row in rows], float)
        times = np.array([1e3 * row.seconds for row in rows])
        is_solved = np.array([row.is_solved for row in rows], bool)
        _scatter(ax, sizes, times, is_solved, style)
        lines += ax.plot(*_medians_by_size(sizes[is_solved], times[is_solved]), markersize=4, **style)
    ax.set(xscale="log", yscale="log")
    _plain_ticks(ax.xaxis)
    _plain_ticks(ax.yaxis)
    return _finished(ax, [*lines, _hollow_key()])


def accuracy_against_time(result: Comparison | Benchmark, ax: Axes | None = None) -> Axes:
    """Each answer's error against its time. Lower left is better.

    For one problem, the error is the gap, and each point has its solver's name and our verdict. For a benchmark, it is
    the larger of the gap and the violation, and a line joins a solver's geometric means at each accuracy.
    """
    is_many = isinstance(result, Benchmark)
    ax = axes(ax, _TIME, "relative gap or violation" if is_many else "relative gap")
    ax.set(xscale="log", yscale="log", ylim=(_LEAST_ERROR / 10, 30), yticks=10.0 ** np.arange(-16, 1, 4))
    times = [1e3 * row.seconds for row in result if np.isfinite(row.gap)] or [1.0, 10.0]
    room_for_names = max(2, (max(times) / min(times)) ** 0.25)
    ax.set_xlim(min(times) / 1.5, max(times) * room_for_names)
    tolerance = ax.axhline(result.tol, color="black", linestyle="--", linewidth=0.8, label="tolerance")
    keys = _work_and_precision(ax, result) if isinstance(result, Benchmark) else _verdicts(ax, result)
    _plain_ticks(ax.xaxis)
    return _finished(ax, [*keys, tolerance])


def _work_and_precision(ax: Axes, report: Benchmark) -> list[Any]:
    groups = report.by_contender()
    means: dict[Contender, Array] = {}
    styles: dict[str, dict[str, Any]] = {}
    unmeasured: Counter[str] = Counter()
    for contender, style in _styles(report):
        rows = [row for row in groups[contender] if np.isfinite(_error(row))]
        times = np.array([1e3 * row.seconds for row in rows])
        errors = np.clip([_error(row) for row in rows], _LEAST_ERROR, 1.0)
        _scatter(ax, times, errors, np.array([row.is_solved for row in rows], bool), style)
        styles[contender.solver] = style | {"linestyle": "-", "markersize": 7, "markeredgecolor": "black", "mew": 0.5}
        unmeasured[contender.solver] += len(groups[contender]) - len(rows)
        if rows:
            means[contender] = np.exp(np.log([times, errors]).mean(axis=1))
    lines = []
    for solver, style in styles.items():
        # Leaving out its failures flatters a solver's means, so the legend owns up to them.
        style["label"] = label_of(solver) + (f" ({unmeasured[solver]} not drawn)" if unmeasured[solver] else "")
        points = [mean for each, mean in means.items() if each.solver == solver and each.accuracy is not None]
        lines += ax.plot(*np.reshape(points, (-1, 2)).T, zorder=3, **style)
        if (default := means.get(Contender(solver, None))) is not None:  # it has no place among the accuracies
            ax.plot(*default, zorder=3, **style)
    if report.has_levels and 0 < len(means) <= _MOST_NAMED_MEANS:
        times, errors = np.transpose(list(means.values()))
        _name_points(ax, times, errors, [each.level for each in means])
    return [*lines, _hollow_key()]


def _verdicts(ax: Axes, comparison: Comparison) -> list[Any]:
    drawn = [row for row in comparison if np.isfinite(row.gap)]
    times = np.array([1e3 * row.seconds for row in drawn])
    gaps = np.clip([row.gap for row in drawn], _LEAST_ERROR, 1.0)
    lines = []
    for verdict, (colour, marker) in _VERDICTS.items():
        if chosen := [i for i, row in enumerate(drawn) if row.verdict == verdict]:
            lines += ax.plot(times[chosen], gaps[chosen], marker, color=colour, markersize=8, label=verdict)
    _name_points(ax, times, gaps, [label_of(row.solver) for row in drawn])
    if failed := [label_of(row.solver) for row in comparison if not np.isfinite(row.gap)]:
        ax.set_title(f"No answer to measure from {listing(failed, 4)}", fontsize="medium")
    return lines


def _check(report: Any, plot: str) -> None:
    if not isinstance(report, Benchmark):
        raise SpecError(f"{plot} needs the result of cf.benchmark; got a {type(report).__name__}.")


def _error(row: Row) -> float:
    """Without a gap it is unknown, however small the violation."""
    return np.nan if np.isnan(row.gap) else float(np.fmax(row.gap, row.violation))


def _styles(report: Benchmark) -> Iterator[tuple[Contender, dict[str, Any]]]:
    """A colour and a marker for each solver, and a dash for each accuracy. They come from loose to tight."""
    contenders = list(report.by_contender())
    solvers = list(dict.fromkeys(each.solver for each in contenders))
    levels = sorted({each.accuracy for each in contenders}, key=lambda level: -(level or np.inf))
    for contender in sorted(contenders, key=lambda each: (solvers.index(each.solver), levels.index(each.accuracy))):
        place, looseness = solvers.index(contender.solver), len(levels) - 1 - levels.index(contender.accuracy)
        style = {
            "color": f"C{place}",
            "marker": _MARKERS[place % len(_MARKERS)],
            "linestyle": _DASHES[looseness % len(_DASHES)],
            "label": label_of(report.name_of(contender)),
        }
        yield contender, style


def _scatter(ax: Axes, x: Array, y: Array, is_solved: Array, style: dict[str, Any]) -> None:
    """Faint points behind the lines, hollow for a run that did not solve its problem."""
    colour, marker = style["color"], style["marker"]
    ax.scatter(x[is_solved], y[is_solved], 14, marker=marker, color=colour, alpha=0.35, linewidths=0)
    ax.scatter(x[~is_solved], y[~is_solved], 18, marker=marker, color=colour, alpha=0.7, facecolors="none", lw=0.7)


def _hollow_key() -> Any:
    from matplotlib.lines import Line2D

    return Line2D([], [], linestyle="", marker="o", markersize=5, color="0.3", fillstyle="none", label="not solved")


def _medians_by_size(sizes: Array, times: Array) -> tuple[list[float], list[float]]:
    typical, medians = [], []
    while len(sizes):
        is_alike = sizes <= _SIZE_CLASS * sizes.min()
        typical.append(np.median(sizes[is_alike]))
        medians.append(np.median(times[is_alike]))
        sizes, times = sizes[~is_alike], times[~is_alike]
    return typical, medians


def _plain_ticks(axis: Axis) -> None:
    """Write a log axis's ticks as plain numbers unless they are long, and more than one a decade if there is room."""
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

    low, high = axis.get_view_interval()
    if high < 5 * low:
        axis.set_major_locator(MaxNLocator(4))
    elif high < 1000 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 50 * low else (1, 3)))
    if high < 1000 * low or high < 1e5:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def _finished(ax: Axes, keys: list[Any]) -> Axes:
    from matplotlib import rc_context

    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    with rc_context({"legend.handlelength": 3.5}):  # long enough to show a dash beside a marker
        legend_beside(ax, keys, [key.get_label() for key in keys])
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
            if 0.02 < level < 1 and not any(a < end and start < b and abs(level - c) < 0.05 for a, b, c in taken):
                taken.append((start, end, level))
                waiting = [each for each in waiting if each is not entry]
                ax.annotate(
                    name, (left, height), (start, level), "axes fraction", va="center", size="small",
                    bbox={"color": "white", "pad": 0.5},
                    arrowprops={"arrowstyle": "-", "linewidth": 0.5, "relpos": (0, 0.5)} if turn else None,
                )  # fmt: skip
