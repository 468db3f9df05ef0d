"""Plots of results. Each function draws on the Axes it is given, or on a new one, and returns it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from .data.alignment import in_row_order, row_index
from .data.arrays import Named, floats
from .data.inputs import prepare
from .display import plain
from .errors import DataError, SpecError, require
from .fit import Model
from .linalg.matrices import Array, dense
from .spec.arguments import brief, number
from .spec.labels import is_dask
from .spec.losses import Hinge, Logistic
from .spec.sparsity import NONZEROS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

    from .comparison import Comparison
    from .related import Bootstrap, Fits
    from .review import Review
    from .selection import CrossValidation, Path

__all__ = [
    "accuracy_against_time",
    "answer_against_optimum",
    "coefficient_paths",
    "coefficients_by_fit",
    "cv_curve",
    "error_against_sparsity",
    "intervals",
    "l_curve",
    "residual_against_norm",
    "residuals",
]

MOST_NAMED = 7  # the eighth default colour is grey
MOST_POINTS = 20_000
MOST_SIGNALS = 5
MOST_TICKS = 12
GREY = "0.65"
_VERDICTS = {
    "optimal": ("tab:green", "o"),
    "suboptimal": ("tab:red", "X"),
    "infeasible": ("tab:purple", "s"),
    "undetermined": ("tab:gray", "D"),
}
_SCORES = {"mse": "mean squared error", "mae": "mean absolute error", "error_rate": "error rate", "auc": "AUC"}


def coefficient_paths(path: Path, ax: Axes | None = None) -> Axes:
    """Each coefficient against λ. The largest are coloured and named, and those that stay 0 are left out.

    A signal is drawn against position instead, at a few of its λ.
    """
    if path.sparsity.views:
        return _signals(path, _axes(ax, "position", "fit"))
    ax, order = _axes(ax, "λ", "coefficient"), np.argsort(path.lams)
    _lam_axis(ax, path.lams)
    return _coefficient_lines(ax, path.lams[order], path.coefs[order], path.names)


def _signals(path: Path, ax: Axes) -> Axes:
    order, n = np.argsort(path.lams), path.coefs.shape[1]
    shown = np.unique(np.linspace(0, len(order) - 1, MOST_SIGNALS).round().astype(int))
    places = np.arange(0, n, -(-n // MOST_POINTS))
    lines = [ax.plot(places, path.coefs[i, places], linewidth=1)[0] for i in order[shown]]
    counts = (f"{path.sparsity.count(path.coefs[i]):,} {path.sparsity.noun}" for i in order[shown])
    _legend_beside(ax, lines, [f"λ = {lam:.3g}: {n}" for lam, n in zip(path.lams[order[shown]], counts, strict=True)])
    return ax


def coefficients_by_fit(fits: Fits, ax: Axes | None = None) -> Axes:
    """Each coefficient against the fits' labels if those are rising numbers or dates, and else against their order."""
    ax, places = _axes(ax, "fit", "coefficient"), np.arange(len(fits))
    from matplotlib.dates import ConciseDateFormatter

    if all(isinstance(each, Real) for each in fits.labels) or all(isinstance(each, date) for each in fits.labels):
        ax.xaxis.update_units(fits.labels)
        if (np.diff(numbers := np.asarray(ax.convert_xunits(fits.labels), float)) > 0).all():
            if isinstance(fits.labels[0], date):
                ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
            return _coefficient_lines(ax, numbers, fits.coefs, fits.names)
    ticks = places[:: len(fits) // MOST_TICKS + 1]
    ax.set_xticks(ticks, [_text(fits.labels[i]) for i in ticks], rotation=30, ha="right")
    drawn = len(ax.lines)
    _coefficient_lines(ax, places, fits.coefs, fits.names)
    for line in ax.lines[drawn + 1 :]:  # but for the line at 0
        line.set(linestyle="", marker="o")  # since nothing lies between two names
    return ax


def _coefficient_lines(ax: Axes, x: Array, coefs: Array, names: Sequence[str]) -> Axes:
    from matplotlib.collections import LineCollection

    peaks = abs(coefs).max(axis=0)
    moving = np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks)]
    named, others = moving[:MOST_NAMED], moving[MOST_NAMED:]
    ax.axhline(0, color="black", linewidth=0.6)
    lines: list[Any] = [ax.plot(x, coefs[:, j], marker="." if len(x) < 15 else "")[0] for j in named]
    labels = [_text(names[j]) for j in named]
    if len(others):
        curves = [np.column_stack([x, coefs[:, j]]) for j in others]
        rest = LineCollection(curves, colors=GREY, linewidths=0.5, zorder=1, rasterized=len(others) > 500)
        lines, labels = [*lines, ax.add_collection(rest)], [*labels, f"{len(others):,} others"]
        ax.autoscale_view()
    if lines:
        _legend_beside(ax, lines, labels)
    if len(moving) < len(peaks):
        ax.set_title(f"{len(peaks) - len(moving):,} of {len(peaks):,} coefficients stay at 0", fontsize="medium")
    return ax


def residual_against_norm(path: Path, A: Any = None, b: Any = None, ax: Axes | None = None) -> Axes:
    """The squared residual against ‖x‖₁, on the training rows and on any held-out rows A and b."""
    ax = _axes(ax, "‖x‖₁", "squared residual ‖b − Ax‖²")
    return _trade_off(ax, path, abs(path.coefs).sum(axis=1), path.squared_residuals, A, b)


def error_against_sparsity(
    path: Path, A: Any = None, b: Any = None, ax: Axes | None = None, *, threshold: float = 1e-5
) -> Axes:
    """The error rate against the count of |xᵢ| > threshold, on the training rows and on any held-out A and b."""
    counts = path.nonzeros(threshold)
    counted = "coefficients with |xᵢ|" if path.sparsity is NONZEROS else f"{path.sparsity.noun}, of size"
    ax = _axes(ax, f"number of {counted} > {number(threshold, 'threshold'):g}", "error rate")
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return _trade_off(ax, path, counts, path.error_rates, A, b)


def _trade_off(ax: Axes, path: Path, x: Array, measure: Any, A: Any, b: Any) -> Axes:
    order = np.argsort(-path.lams)
    ax.plot(x[order], measure()[order], ".-", markersize=4, label="training rows")
    if A is not None or b is not None:
        ax.plot(x[order], measure(A, b)[order], ".-", markersize=4, label="held-out rows")
    ax.legend()
    return ax


def cv_curve(result: CrossValidation, ax: Axes | None = None) -> Axes:
    """The held-out score against λ, with a band of one standard error and the two chosen λ."""
    own_loss = f"{type(result.fit.spec.loss).__name__} loss"
    ax = _axes(ax, "λ", f"held-out {own_loss if result.score == 'loss' else _SCORES.get(result.score, result.score)}")
    order = np.argsort(result.lams)
    order = order[np.isfinite(result.scores[order])]
    lams, scores, errors = result.lams[order], result.scores[order], result.standard_errors[order]
    _lam_axis(ax, lams)
    (line,) = ax.plot(lams, scores, ".-", markersize=4)
    ax.fill_between(
        lams, scores - errors, scores + errors, color=line.get_color(), alpha=0.2, label="± 1 standard error"
    )
    ax.axvline(result.lam, color="black", linestyle="--", linewidth=1, label=f"best λ = {result.lam:.3g}")
    ax.axvline(result.lam_1se, color="black", linestyle=":", linewidth=1, label=f"one-s.e. λ = {result.lam_1se:.3g}")
    if result.score != "auc" and 0 < 30 * scores.min() < scores.max():  # or the valley would be too flat to see
        ax.set_yscale("log")
    ax.set_title(result.folds, fontsize="medium")
    ax.legend()
    return ax


def l_curve(path: Path, ax: Axes | None = None) -> Axes:
    """The penalty against the loss, both on log scales, with the corner marked."""
    ax = _axes(ax, "loss", "penalty, without λ")
    order = np.argsort(path.lams)
    order = order[(path.losses[order] > 0) & (path.penalties[order] > 0)]
    if len(order):
        ax.loglog(path.losses[order], path.penalties[order], ".-", markersize=4)
        _thin_ticks(ax.xaxis)
        if np.count_nonzero(np.unique(path.lams[order])) < 3 or (corner := path.corner()) <= path.lams[order[0]]:
            ax.set_title("This curve has no corner", fontsize="medium")
            return ax
        at = order[np.argmin(abs(path.lams[order] - corner))]
        ax.plot(path.losses[at], path.penalties[at], "o", color="tab:red", label=f"corner, λ = {corner:.3g}")
        ax.legend()
    return ax


def residuals(
    fits: Model | Mapping[str, Model], A: Any, b: Any, ax: Axes | None = None, *, against: Any = None, label: str = ""
) -> Axes:
    """The data and one fit, or several by name, with the residuals in a strip below.

    The horizontal axis, named `label`, is `against`: a number for each row. By default it is the position if A is
    None, A's only column, or else the first fit's prediction. Of very many rows, evenly spaced ones are drawn. The
    strip is `ax.figure.axes[-1]`. A logistic or Poisson fit is drawn as its probability or rate.
    """
    named = dict(fits) if isinstance(fits, Mapping) else {"fit": fits}
    if not named or not all(isinstance(fit, Model) for fit in named.values()):
        raise SpecError(f"fits must be a Fit, or a dict of them by name; got {brief(fits)}.")
    rows, target, kept, count = _some_rows(A, b, classifier := next((f for f in named.values() if f.classes), None))
    are_chances = all(isinstance(fit.spec.loss, Logistic) for fit in named.values())
    target = (target + 1) / 2 if are_chances else target
    predictions = [_height(fit, rows, are_chances) for fit in named.values()]
    is_curve = against is not None or A is None or rows.values.shape[1] == 1
    if against is not None:
        if np.shape(against) != (count,):
            raise DataError(
                f"against must hold one number for each of the {count} rows; got shape {np.shape(against)}."
            )
        x = floats(in_row_order(against, row_index(A, b), "against"), "against")[kept]
    elif A is None:
        x, label = np.arange(count)[kept], label or "position"
    elif is_curve:
        x, label = dense(rows.values).ravel(), label or (rows.names or ["A"])[0]
    else:
        name, first = next(iter(named.items()))
        x = np.asarray(first.predict(rows))
        label = label or ("Ax + c" if first.spec.loss.is_loss_only else "prediction") + f" of {name}" * (len(named) > 1)
    ax, order, size = _axes(ax, "", "b", height=5.2), np.argsort(x), float(np.clip(60 / np.sqrt(len(x)), 1, 5))
    dots: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": size, "markeredgewidth": 0}
    dots["rasterized"] = len(x) > 2000
    strip = _strip_below(ax)
    strip.axhline(0, color="black", linewidth=0.6)
    lines = ax.plot(x, target, color=GREY, **dots)
    for k, predicted in enumerate(predictions):
        lines += ax.plot(x[order], predicted[order], **{} if is_curve or not k else dots)
        strip.plot(x, target - predicted, color=lines[-1].get_color(), **dots)
    _style(strip, _text(label), "residual")
    ax.tick_params(labelbottom=False)
    if classifier and classifier.classes:
        ax.set_yticks([0 if are_chances else -1, 1], [_text(str(each)) for each in classifier.classes])
    shown = "data" if len(x) == count else f"{len(x):,} of {count:,} rows"
    _legend_beside(ax, lines, [shown, *map(_text, named)])
    return ax


def _height(fit: Model, rows: Named, are_chances: bool) -> Array:
    """A fit's estimate of b. Beside other fits to labels of ±1, a probability is stretched over that range."""
    height = np.asarray(fit.predict(rows, "link" if isinstance(fit.spec.loss, Hinge) else "mean"))
    return 2 * height - 1 if isinstance(fit.spec.loss, Logistic) and not are_chances else height


def _strip_below(ax: Axes) -> Axes:
    """Give the lowest third of an Axes' room to a new one."""
    if (room := ax.get_subplotspec()) is None:
        left, bottom, width, height = ax.get_position().bounds
        ax.set_position((left, bottom + 0.35 * height, width, 0.65 * height))
        return ax.figure.add_axes((left, bottom, width, 0.3 * height), sharex=ax)
    grid = room.subgridspec(2, 1, height_ratios=(2, 1))
    ax.set_subplotspec(grid[0])
    return ax.figure.add_subplot(grid[1], sharex=ax)


def _some_rows(A: Any, b: Any, classifier: Model | None) -> tuple[Named, Array, slice, int]:
    """Up to MOST_POINTS evenly spaced rows of A and b in memory, which rows they are, and how many there are in all."""
    data = prepare(A, b, None, classifier.spec.loss, classifier.classes) if classifier else prepare(A, b)
    matrix, target = (
        each.copy().compute_chunk_sizes() if np.isnan(each.shape[0]) else each for each in (data.A, data.b)
    )
    kept = slice(None, None, -(-matrix.shape[0] // MOST_POINTS))
    matrix, target = (each[kept].compute() if is_dask(each) else each[kept] for each in (matrix, target))
    return Named(floats(matrix, "A"), data.columns.given), floats(target, "b"), kept, data.b.shape[0]


def accuracy_against_time(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Each solver's relative gap against its time, marked by our verdict. Lower left is better."""
    ax = _axes(ax, "time to build and solve (ms)", "relative gap")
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
    _legend_beside(ax, *ax.get_legend_handles_labels())
    return ax


def answer_against_optimum(review: Review, ax: Axes | None = None) -> Axes:
    """The coefficients that `verify` was given, beside the certified ones. Of many, those that differ most."""
    ax = _axes(ax, "coefficient", "")
    given, count = review.coef, len(review.coef)
    best = np.full(count, np.nan) if review.fit is None else review.fit.coef
    shown = np.arange(count) if count <= 20 else np.argsort(-abs(given - np.nan_to_num(best)), kind="stable")[:20]
    places = np.arange(len(shown))
    ax.hlines(places, given[shown], best[shown], color=GREY)
    ax.plot(best[shown], places, "o", color="tab:green", markerfacecolor="none", markersize=9, label="optimum")
    ax.plot(given[shown], places, "x", color="black", label="answer")
    ax.set_yticks(places, [_text(review.names[j]) for j in shown])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    some = f"; the 20 of {count:,} coefficients that differ most" * (count > 20)
    ax.set_title(f"The answer is {review.verdict}{some}", fontsize="medium")
    _legend_beside(ax, *ax.get_legend_handles_labels())
    return ax


def intervals(found: Bootstrap, ax: Axes | None = None) -> Axes:
    """Each coefficient with its bootstrap percentiles. Of many, those that stand out most."""
    shown, coef = found.shown(), found.fit.coef
    ax = _axes(ax, f"coefficient, with the middle {100 * found.level:g}% of the resamples", "", 1.2 + 0.25 * len(shown))
    places = np.arange(len(shown))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(places, found.lower[shown], found.upper[shown], color="tab:blue", linewidth=2)
    ax.plot(coef[shown], places, "o", color="black", markersize=5)
    ax.set_yticks(places, [_text(found.fits.names[j]) for j in shown])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    if len(shown) < len(coef):
        ax.set_title(f"The {len(shown)} of {len(coef):,} coefficients that stand out most", fontsize="medium")
    return ax


def _axes(ax: Axes | None, xlabel: str, ylabel: str, height: float = 4.0) -> Axes:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot", "Plotting").subplots(figsize=(6.8, height), layout="constrained")[1]
    elif not hasattr(ax, "inset_axes"):
        raise SpecError(f"ax must be a matplotlib Axes, or None for a new one; got {brief(ax)}.")
    return _style(ax, xlabel, ylabel)


def _style(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _text(value: object) -> str:
    """A user's text as a short label that matplotlib will not typeset as maths."""
    text = plain(value)
    return (text if len(text) <= 30 else f"{text[:14]}…{text[-15:]}").replace("$", r"\$")


def _lam_axis(ax: Axes, lams: Array) -> None:
    """A log scale, which turns linear near 0 if the grid holds it."""
    if (lams > 0).all():
        ax.set_xscale("log")
    elif lams.any():
        ax.set_xscale("symlog", linthresh=(least := 10 ** np.floor(np.log10(lams[lams > 0].min()))))
        ax.set_xlim(0, end := 1.2 * lams.max())
        ax.set_xticks([0, *(tick for tick in ax.get_xticks() if 0.9 * least < tick < end)])


def _thin_ticks(axis: Axis) -> None:
    """Over less than a decade or so, a log axis labels so many ticks that they can overlap."""
    from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter

    low, high = axis.get_data_interval()
    if high < 20 * low:
        axis.set(major_locator=MaxNLocator(3), major_formatter=ScalarFormatter(), minor_locator=NullLocator())


def _legend_beside(ax: Axes, handles: list[Any], labels: list[str]) -> None:
    ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")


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
