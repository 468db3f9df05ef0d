"""Check what the user passes to `solve_many`, and zip it into a Family."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..data.alignment import aligned, row_index
from ..data.arrays import Named, check_finite, floats, labelled
from ..data.design import Design
from ..data.frames import target_name
from ..data.inputs import design_matrix, identity_for, with_known_length
from ..data.streamed import checked_weights
from ..data.targets import SIGNS, Classes, coded, coded_with_gaps
from ..errors import DataError, SpecError, listing, naming
from ..linalg.matrices import dense, is_dense
from ..spec.arguments import brief
from ..spec.columns import Columns
from ..spec.labels import index, is_dask, is_numbering, is_reordering
from ..spec.labels import labels as column_labels
from ..spec.model import Spec, checked
from .family import Family, named
from .picks import picks_of

Labels = Sequence[Any]  # a range, if the fits have only positions


def family_of(spec: Any, A: Any, b: Any, weights: Any = None, rows: Any = None) -> Family:
    specs, spec_labels = ([spec], None) if isinstance(spec, Spec) else _listed(spec, "spec", SpecError)
    parts, part_labels = (None, None) if rows is None else _listed(rows, "rows", DataError)
    coded_for = partial(_family, specs, spec_labels, A, b, weights, parts, part_labels)
    intercepts = {each.intercept for each in specs if isinstance(each, Spec)}
    family = coded_for(False not in intercepts)
    has_two_codings = len(intercepts) > 1 and getattr(family.columns.given, "is_raw", False)
    return replace(family, narrow=coded_for(True)) if has_two_codings else family


def _family(
    specs: list[Any],
    spec_labels: Labels | None,
    A: Any,
    b: Any,
    weights: Any,
    parts: list[Any] | None,
    part_labels: Labels | None,
    intercept: bool,
) -> Family:
    row_labels, name = row_index(A, b, weights), target_name(A, b)
    b, weights = aligned(A, b, weights)
    matrix, names = design_matrix(identity_for(b, may_be_many=True) if A is None else A, intercept=intercept)
    matrix = matrix if parts is None else with_known_length(matrix)
    count, is_streamed = matrix.shape[0], is_dask(matrix) or isinstance(matrix, np.memmap)
    b, classes = _coded(b, specs, may_have_gaps=parts is not None)
    b, target_labels = _columns(b, "b", count, is_dask(matrix))
    w, weight_labels = (None, None) if weights is None else _columns(weights, "weights", count, is_dask(matrix))
    labels = _zipped({"spec": spec_labels, "rows": part_labels, "b": target_labels, "weights": weight_labels})

    for i, each in enumerate(specs):
        if not isinstance(each, Spec):
            with naming(named(labels[i])):
                checked(each)
    if parts is not None:
        b, w = with_known_length(b), with_known_length(w)
    picks = None if parts is None else picks_of(parts, count, row_labels, lambda i: named(labels[i]))
    shares_design = not is_streamed and picks is None and (w is None or w.ndim == 1)
    matrix = matrix if shares_design or is_streamed or is_dense(matrix) else matrix.tocsr()
    columns = Columns(matrix.shape[1], names, row_labels if A is None else None, name)
    family = Family(specs, matrix, columns, b, w, picks, labels, is_streamed, None, classes=classes)
    _check_values(family)
    design = Design(matrix, None if w is None else floats(w, "weights"), columns) if shares_design else None
    return replace(family, design=design)


def _coded(b: Any, specs: list[Any], may_have_gaps: bool) -> tuple[Any, Classes | None]:
    """b as −1 and +1 if the losses take labels, and the two classes that all the fits then share."""
    kinds = {each.loss.takes_labels for each in specs if isinstance(each, Spec)}
    if True not in kinds:
        return b, None
    signs, classes = coded_with_gaps(b) if may_have_gaps else coded(b)
    if False in kinds and classes != SIGNS:
        raise SpecError(
            f"Only some of the specs take labels, and b holds {listing(map(repr, classes))}. "
            "Give b as −1 and +1, or fit the others in a call of their own."
        )
    names = column_labels(b, 1) if signs.ndim == 2 else None
    return signs if names is None else Named(signs, names), classes


def _listed(given: Any, what: str, error: type[Exception]) -> tuple[list[Any], Labels]:
    labels: Any
    if isinstance(given, Mapping):
        entries, labels = list(given.values()), list(given)
    elif hasattr(type(given), "columns"):  # a frame of masks
        entries, labels = [given[name] for name in given.columns], list(given.columns)
    elif isinstance(given, Iterable) and not isinstance(given, str):
        entries, labels = list(given), index(given) if getattr(given, "ndim", 0) == 1 else None
    elif what == "spec":
        return [checked(given)], range(1)
    else:
        raise error(
            f"{what} must be a list or a dict, with an entry for each fit; got {brief(given)}. Put it in a list."
        )
    if not entries:
        raise error(f"{what} is empty, so there is nothing to fit. Give it an entry for each fit.")
    return entries, range(len(entries)) if labels is None else list(labels)


def _columns(given: Any, what: str, rows: float, may_be_lazy: bool) -> tuple[Any, Labels | None]:
    """A vector for all fits, or a matrix with a column for each. A plain array keeps its type, to spare a copy."""
    values, names = labelled(given, what)
    is_plain = type(values) in (np.ndarray, np.memmap) and values.dtype.kind in "biuf"
    values = values if is_plain or (may_be_lazy and is_dask(values)) else floats(values, what, names)
    if sp.issparse(values):
        values = values.tocsc() if what == "b" and values.shape[1] > 1 else dense(values)
    if values.ndim not in (1, 2) or not values.shape[-1]:
        raise DataError(f"{what} must be a vector, or a matrix with a column for each fit; got shape {values.shape}.")
    if abs(values.shape[0] - rows) > 0:  # false for a Dask array of unknown length
        advice = f"Pass {what}.T" if values.shape[-1] == rows else "Give one number for each row of A"
        raise DataError(f"{what} has {values.shape[0]} rows, but A has {rows}. {advice}.")
    if values.ndim == 1 or values.shape[1] == 1:
        return values[:, 0] if values.ndim == 2 else values, None
    own = index(given, 1)
    return values, list(own) if own is not None else names or range(values.shape[1])


def _zipped(varying: dict[str, Labels | None]) -> Labels:
    """The fits' labels: those of the first argument that has any."""
    given = {what: labels for what, labels in varying.items() if labels is not None}
    if len(set(map(len, given.values()))) > 1:
        counts = listing(f"{len(labels):,} in {what}" for what, labels in given.items())
        raise DataError(f"Whatever varies is zipped, so it must have an entry or a column for each fit; got {counts}.")
    labelled_ones = {what: labels for what, labels in given.items() if not isinstance(labels, range)}
    for (base, first), (what, second) in combinations(labelled_ones.items(), 2):
        if moved := _moved(tuple(map(str, first)), tuple(map(str, second))):
            raise DataError(
                f"{what} has the labels of {base} in another order, such as {listing(moved, 4)}. "
                "Put them in one order, since they are zipped."
            )
    return min((labelled_ones or given).values(), key=_is_counting, default=range(1))


def _is_counting(labels: Labels) -> bool:
    return isinstance(labels, range) or is_numbering(tuple(map(str, labels)))


def _moved(first: tuple[str, ...], second: tuple[str, ...]) -> list[str]:
    """The labels that both have, in different places. The numbers that pandas makes up count only as a whole."""
    if (is_numbering(first) or is_numbering(second)) and not is_reordering(first, second):
        return []
    known = set(first)
    return [own for other, own in zip(first, second, strict=True) if own != other and own in known]


def _check_values(family: Family) -> None:
    """Before any work is done, and with the user's own row numbers. Rows that no fit takes may hold anything."""
    for what, values in ("A", family.A), ("b", family.b), ("weights", family.w):
        is_unread = values is None or is_dask(values) or (what == "A" and family.is_streamed and not family.picks)
        if is_unread or (fault := _first_fault(family, what, values)) is None:
            continue
        i, row = fault
        is_own = what != "A" and values.ndim == 2
        entries = values[row : row + 1, i] if is_own else values[row : row + 1]
        with naming(family.name(i)) if is_own or family.picks else nullcontext():
            check_finite(dense(entries), what, family.columns.given, row)
            checked_weights(entries, row)


def _first_fault(family: Family, what: str, values: Any) -> tuple[int, int] | None:
    """The first fit with a value that is not finite, or with a negative weight, and the row that holds it."""
    with np.errstate(all="ignore"):
        if np.isfinite(_total(values)) and (what != "weights" or values.min() >= 0):
            return None
        is_bad = ~np.isfinite((values * 0).sum(axis=1) if what == "A" else dense(values))
    if what == "weights":
        is_bad |= values < 0
    is_bad = np.broadcast_to(is_bad.reshape(len(is_bad), -1), (len(is_bad), len(family)))
    for i in range(len(family)):
        rows = np.arange(len(is_bad)) if family.picks is None else family.picks[i : i + 1].drawn().table()[0]
        if is_bad[rows, i].any():
            return i, rows[is_bad[rows, i].argmax()]
    return None


def _total(values: Any) -> Any:
    """The sum of all entries. As a product it takes half the time."""
    is_float_matrix = is_dense(values) and values.ndim == 2 and values.dtype == float
    return (np.ones(len(values)) @ values).sum() if is_float_matrix else values.sum()
