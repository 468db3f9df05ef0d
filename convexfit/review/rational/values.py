"""The fraction that each of the user's numbers stands for."""

from __future__ import annotations

from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.sparse as sp
from flint import fmpq

from ...errors import DataError
from ...linalg.matrices import EPS, dense

# A term's factor may be a quotient or 1 − l1_ratio, worked out in floats. It is read as a fraction this simple,
SIMPLE_DENOMINATOR = 100_000
# if its own decimal has more digits than anyone types.
TYPED_DIGITS = 14


def rational(value: Any) -> fmpq:
    """A float is its shortest decimal, in its own precision."""
    exact = Decimal(str(value)) if isinstance(value, float | np.floating) else value
    return fmpq(*(exact.as_integer_ratio() if hasattr(exact, "as_integer_ratio") else (int(exact), 1)))


def is_typed(value: float) -> bool:
    return float(f"{value:.{TYPED_DIGITS}g}") == value


def factor(value: float) -> fmpq:
    simple = Fraction(value).limit_denominator(SIMPLE_DENOMINATOR)
    is_simple = simple and not is_typed(value) and abs(simple - Fraction(value)) <= 2 * EPS * max(value, 1)
    return rational(simple if is_simple else value)


def rationals(floats: Any, given: Any = None) -> Any:
    """An array of floats as fractions. `given` is what they were made from, which may have held more exact numbers."""
    known: dict[float, fmpq] = {}
    for each in _more_exact(given):
        if known.setdefault(float(each), rational(each)) != rational(each):
            raise DataError(f"The data holds {each!r} and another number too close to it for float64. Round them.")
    values, places = np.unique(dense(floats), return_inverse=True)
    distinct = np.array([known.get(each) or rational(each) for each in values.tolist()], object)
    return distinct[places].reshape(np.shape(floats))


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
