"""Fits drawn over their data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.alignment import aligned, in_row_order, row_index
from ..data.arrays import Named, floats
from ..data.frames import target_name
from ..data.inputs import prepare, with_known_length
from ..errors import DataError, SpecError
from ..fit import Model, features
from ..linalg.matrices import Array, dense
from ..related import Fits
from ..spec.arguments import brief
from ..spec.labels import is_dask
from ..spec.losses import Hinge, Logistic
from ..spec.names import categories_of
from .canvas import GREY, MOST_POINTS, axes, label_of, legend_beside, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_VECTOR_DOTS = 2000  # more make a PDF or an SVG slow to open


def residuals(
    fits: Model | Fits | Mapping[str, Model],
    A: Any,
    b: Any,
    ax: Axes | None = None,
    *,
    against: Any = None,
    label: str = "",
) -> Axes:
    """The data and one fit, or several by name, with the residuals in a strip below.

    The horizontal axis, named `label`, is `against`: a number for each row. By default it is the position if A is
    None, A's only column, or else the first fit's prediction. Of very many rows, evenly spaced ones are drawn. The
    strip is `ax.figure.axes[-1]`. A logistic or Poisson fit is drawn as its probability or rate.
    """
    named = _by_name(fits)
    name, first = next(iter(named.items()))
    classifier = next((each for each in named.values() if each.classes), None)
    rows, target, kept, count = _some_rows(A, b, first, classifier)
    are_chances = all(isinstance(fit.spec.loss, Logistic) for fit in named.values())
    target = (target + 1) / 2 if are_chances else target
    predictions = [_height(fit, _rows_for(fit, A, rows, kept), are_chances) for fit in named.values()]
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
        x = np.asarray(first.predict(rows))
        noun = "Ax + c" if first.spec.loss.is_loss_only else "prediction"
        label = label or (f"{noun} of {name}" if len(named) > 1 else noun)
    ax = axes(ax, "", label_of(target_name(A, b) or first.target or "b"), height=5.2)
    order, size = np.argsort(x), float(np.clip(60 / np.sqrt(len(x)), 1, 5))
    dots: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": size, "markeredgewidth": 0}
    dots["rasterized"] = len(x) > MOST_VECTOR_DOTS
    strip = _strip_below(ax)
    strip.axhline(0, color="black", linewidth=0.6)
    lines = ax.plot(x, target, color=GREY, **dots)
    for k, predicted in enumerate(predictions):
        lines += ax.plot(x[order], predicted[order], **{} if is_curve or not k else dots)
        strip.plot(x, target - predicted, color=lines[-1].get_color(), **dots)
    style(strip, label_of(label), "residual")
    ax.tick_params(labelbottom=False)
    if classifier and classifier.classes:
        ax.set_yticks([0 if are_chances else -1, 1], [label_of(str(each)) for each in classifier.classes])
    shown = "data" if len(x) == count else f"{len(x):,} of {count:,} rows"
    legend_beside(ax, lines, [shown, *map(label_of, named)])
    return ax


def _by_name(fits: Any) -> dict[Any, Any]:
    if isinstance(fits, Fits):
        named = dict(zip(fits.labels, fits, strict=True))
    else:
        named = dict(fits) if isinstance(fits, Mapping) else {"fit": fits}
    if not named or not all(isinstance(fit, Model) for fit in named.values()):
        raise SpecError(f"fits must be a Fit, Fits, or a dict of them by name; got {brief(fits)}.")
    return named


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


def _rows_for(fit: Model, A: Any, rows: Named, kept: slice) -> Named:
    """With and without an intercept, a categorical column has different indicators."""
    if not categories_of(fit.names) or fit.names == rows.names:
        return rows
    return Named(features(A, len(fit.coef), fit.names)[kept], fit.names)


def _some_rows(A: Any, b: Any, first: Model, classifier: Model | None) -> tuple[Named, Array, slice, int]:
    """Up to MOST_POINTS evenly spaced rows of A and b in memory, which rows they are, and how many there are in all."""
    if categories_of(first.names):
        b, _ = aligned(A, b, None)
        A = Named(features(A, len(first.coef), first.names), first.names)
    data = prepare(A, b, None, classifier.spec, classifier.classes) if classifier else prepare(A, b)
    matrix, target = with_known_length(data.A), with_known_length(data.b)
    kept = slice(None, None, math.ceil(matrix.shape[0] / MOST_POINTS))
    matrix, target = (each[kept].compute() if is_dask(each) else each[kept] for each in (matrix, target))
    return Named(floats(matrix, "A"), data.columns.given), floats(target, "b"), kept, data.b.shape[0]
