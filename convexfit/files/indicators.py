"""Turns labels into numbers: indicators in A, and signs in b."""

from __future__ import annotations

import contextlib
import math
from collections import Counter

import numpy as np
import pandas as pd

from ..errors import DataError, listing, suggestion
from ..problem.arrays import Named
from .coding import Categories, Coding
from .columns import locate
from .sheet import Sheet, check_cells, count


def find_categories(frame: pd.DataFrame, xs: list[str], intercept: bool, notes: list[str]) -> dict[str, Categories]:
    categories: dict[str, Categories] = {}
    described = []
    for name in filter(set(frame.select_dtypes("category")).__contains__, xs):
        levels = tuple(sorted(frame[name].unique()))
        categories[name] = each = Categories(levels, levels[0] if intercept or categories else None)
        baseline = f", baseline {each.baseline!r}" if each.baseline else ""
        described.append(f"{name} ({count(len(each.indicated), 'indicator')}{baseline})")
    if described:
        notes.append(f"Text columns became indicators: {listing(described)}.")
    return categories


def target_values(column: pd.Series, notes: list[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """b, and the labels that stand for -1 and +1 if it is text."""
    if column.dtype != "category":
        return column.to_numpy(copy=True), ()
    classes = tuple(sorted(column.unique()))
    if len(classes) != 2:
        raise DataError(
            f"The target {column.name!r} is text with {count(len(classes), 'value')} "
            f"({listing(map(repr, classes))}). It must hold numbers, or two labels."
        )
    notes.append(f"The target is coded -1 for {classes[0]!r} and +1 for {classes[1]!r}.")
    return np.where(column == classes[1], 1.0, -1.0), classes


def matrix(sheet: Sheet, frame: pd.DataFrame, coding: Coding, xs: list[str]) -> Named:
    """A, from the columns `xs`, which are the coding's features as this file spells them."""
    names = coding.names
    if not names:
        raise DataError(f"No feature is left: {listing(map(repr, coding.features))} has only one value.")
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise DataError(f"Both a column and an indicator would be named {repeated[0]!r}. Rename the column.")
    if sheet.sparse is not None:
        A = sheet.sparse[:, sheet.names.get_indexer(xs)]
        return Named(A.toarray() if 2 * A.nnz > math.prod(A.shape) else A, names)
    check_cells(len(frame), len(names))
    features = frame[xs].set_axis(pd.Index(coding.features, dtype=object), axis=1)
    for name, categories in coding.categories.items():
        if unseen := sorted(set(features[name].unique()) - set(categories.levels)):
            advice = suggestion(unseen[0], categories.levels)
            raise DataError(f"{locate(features[name], unseen[0])}, a category that the fit has not seen. {advice}")
        features[name] = features[name].cat.set_categories(categories.indicated)
    if coding.categories:
        features = pd.get_dummies(features, prefix_sep="=")[list(names)]
    A = features.to_numpy(float)
    with contextlib.suppress(ValueError):  # pandas locks a view of a frame, but no one else holds this frame.
        A.flags.writeable = True
    return Named(A, names)
