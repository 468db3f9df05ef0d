"""The fraction that each of the user's numbers stands for."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.sparse as sp
from flint import fmpq

from ...errors import DataError
from ...linalg.matrices import EPS, dense

# A spec's number may be a Fraction, a quotient or 1 − l1_ratio, held as a float. It is read as a fraction this simple,
SIMPLE_DENOMINATOR = 100_000
# if its own decimal has more digits than anyone types.
TYPED_DIGITS = 14


def rational(value: Any) -> fmpq:
    """A float is its shortest decimal, in its own precision."""
    exact = Decimal(str(value)) if isinstance(value, float | np.floating) else value
    return fmpq(*(exact.as_integer_ratio() if hasattr(exact, "as_integer_ratio") else (int(exact), 1)))


def is_typed(value: float) -> bool:
    return float(f"{value:.{TYPED_DIGITS}g}") == value


def _simple(value: float) -> Fraction | None:
    """The simple fraction that a float is off only by rounding."""
    size = max(abs(value), 1)
    # A larger float is coarser, so that more fractions would fit it by chance.
    simple = Fraction(value).limit_denominator(max(int(SIMPLE_DENOMINATOR / size**0.5), 1))
    return simple if simple and abs(simple - Fraction(value)) <= 2 * EPS * size else None


def is_plain(value: float) -> bool:
    """Whether it is clear which fraction a float stands for, even if it was worked out."""
    return is_typed(value) or _simple(value) is not None


def spec_fraction(value: float) -> fmpq:
    """One of a spec's numbers."""
    return rational(value if is_typed(value) else _simple(value) or value)


def spec_fractions(floats: Any) -> Any:
    return _each(spec_fraction, floats)


def _each(function: Callable[[float], fmpq], floats: Any) -> Any:
    values, places = np.unique(dense(floats), return_inverse=True)
    return np.array(list(map(function, values.tolist())), object)[places].reshape(np.shape(floats))


def rationals(floats: Any, given: Any) -> Any:
    """Data as fractions. `given` is what the floats were made from, which may have held more exact numbers."""
    known: dict[float, fmpq] = {}
    for each in _more_exact(given):
        if known.setdefault(float(each), rational(each)) != rational(each):
            raise DataError(f"The data holds {each!r} and another number too close to it for float64. Round them.")
    return _each(lambda value: known.get(value) or rational(value), floats)


def _more_exact(given: Any) -> list[Any]:
    """The entries that are no float64, such as fractions, huge whole numbers and float32."""
    if sp.issparse(given):
        return _more_exact(given.data)
    if hasattr(given, "columns"):
        return [each for name in given.columns for each in _more_exact(given[name].to_numpy())]
    if given is None or getattr(given, "dtype", None) == np.float64:
        return []
    entries = np.asarray(given, None if hasattr(given, "dtype") else object).flat
    return [
        each for each in entries if isinstance(each, Fraction | Decimal | int | np.integer | np.float32 | np.float16)
    ]
