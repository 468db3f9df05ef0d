"""Check the arguments of a spec and freeze them, so that specs are immutable, comparable and hashable."""

from __future__ import annotations

import math
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import SpecError, listing
from .labels import as_key, in_memory, is_numbering, labels

Array: TypeAlias = NDArray[Any]
Key: TypeAlias = str | int


@dataclass(frozen=True)
class Keyed:
    """Numbers given by column name or position."""

    pairs: tuple[tuple[Key, float], ...]

    def __repr__(self) -> str:
        return repr(dict(self.pairs))


class Numbered(tuple[float, ...]):
    """Numbers in order, from an object labelled 0, 1, 2, …. They do not suit entries that have those labels too."""


Values: TypeAlias = float | tuple[float, ...] | Keyed


def freeze(owner: object, **checked: object) -> None:
    """Replace fields of a frozen dataclass by their checked forms."""
    for name, value in checked.items():
        object.__setattr__(owner, name, value)


def number(value: Any, what: str, low: float = -math.inf, high: float = math.inf, *, strict: bool = False) -> float:
    """A finite number from `low` to `high`, or strictly between them."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    real = issubclass(type(value), Real) and not isinstance(value, bool) and abs(value) < 1e308
    if real and (low < value < high if strict else low <= value <= high):
        return float(value)
    limits = [f"{'above' if strict else 'at least'} {low:g}"] * (low > -math.inf)
    limits += [f"{'below' if strict else 'at most'} {high:g}"] * (high < math.inf)
    raise SpecError(f"{what} must be a finite number{', ' * bool(limits)}{' and '.join(limits)}; got {brief(value)}.")


def checked_tol(value: Any) -> float:
    return number(value, "tol", 1e-14, 0.1)


def checked_time_limit(value: Any) -> float | None:
    """Seconds, where inf means no limit. None stays None: the call's default."""
    if value is None:
        return None
    if isinstance(value, Real) and value == math.inf:
        return math.inf
    try:
        return number(value, "time_limit", 0, strict=True)
    except SpecError:
        raise SpecError(f"time_limit must be seconds above 0, or inf for no limit; got {brief(value)}.") from None


def whole(value: Any, what: str, low: int) -> int:
    """An integer that is at least `low`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise SpecError(f"{what} must be a whole number, at least {low}; got {brief(value)}.")
    return int(value)


def flag(value: Any, what: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise SpecError(f"{what} must be True or False; got {brief(value)}.")
    return bool(value)


def numbers(value: Any, what: str) -> Array:
    """A float array with no NaN, from anything array-like that holds real numbers."""
    try:
        value = in_memory(value)
        array = np.asarray(value)
        if array.dtype.kind not in "biufO" or np.ma.is_masked(value):
            raise TypeError
        array = array.astype(float)
    except (TypeError, ValueError, OverflowError):
        raise SpecError(f"{what} must hold real numbers, in rows of equal length; got {brief(value)}.") from None
    if np.isnan(array).any():
        raise SpecError(f"{what} must hold no NaN or None; got {brief(value)}.")
    return array


def keys(value: Any, what: str) -> tuple[Key, ...]:
    """Column names or positions: one, or several with no repeats."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    given = list(value) if several else [value]
    if not given or not all(isinstance(key, str | Integral) and not isinstance(key, bool) for key in given):
        raise SpecError(f"{what} must list columns, each by column name or position (no mask); got {brief(value)}.")
    if isinstance(value, set | frozenset):
        raise SpecError(f"{what} needs its columns in an order: give a list, not the set {brief(value)}.")
    found = tuple(str(key) if isinstance(key, str) else int(key) for key in given)
    if repeats := [repr(key) for key, count in Counter(found).items() if count > 1]:
        raise SpecError(f"{what} lists {listing(repeats)} more than once; give each column once.")
    return found


def by_name(value: Any, what: str) -> Mapping[Any, Any] | None:
    """The value as a mapping, if it is one or is a vector with labels other than 0, 1, 2, …."""
    if isinstance(value, Keyed):
        return dict(value.pairs)
    given = labels(value)
    if given and np.ndim(value) == 1 and not is_numbering(given):
        return dict(zip(keys(given, what), np.asarray(value).tolist(), strict=True))
    if isinstance(value, Mapping) and value:
        return dict(zip(keys(list(map(as_key, value)), what), value.values(), strict=True))
    return value if isinstance(value, Mapping) else None


def values(value: Any, what: str, sort: bool = True) -> Values:
    """One number for all entries, a number for each, or numbers by column."""
    value = in_memory(value)
    mapping = by_name(value, what)
    array = numbers(value if mapping is None else list(mapping.values()), what)
    if array.ndim > 1 or not array.size:
        raise SpecError(f"{what} must be a number, a flat list or a dict; got shape {array.shape}.")
    if mapping is not None:
        pairs = list(zip(keys(list(mapping), what), array.tolist(), strict=True))
        if sort:  # so that the order in which they were written does not tell two specs apart
            pairs.sort(key=lambda pair: (isinstance(pair[0], str), pair[0]))
        return Keyed(tuple(pairs))
    if isinstance(value, Numbered) or labels(value):
        return Numbered(array.tolist())
    return tuple(array.tolist()) if array.ndim else float(array)


def flat(value: Values) -> Array:
    """The numbers in `value`, whatever its form."""
    return np.atleast_1d([number for _, number in value.pairs] if isinstance(value, Keyed) else value)


def brief(value: object) -> str:
    """A value as it appears in a message or a formula, cut short when long."""
    if isinstance(value, Keyed):
        return "{" + listing((f"{key}: {number:g}" for key, number in value.pairs), 4) + "}"
    if isinstance(value, tuple) and all(isinstance(each, float) for each in value):
        return "[" + listing(map(brief, value), 6) + "]"
    return f"{value:.10g}" if isinstance(value, float) else reprlib.repr(value)
