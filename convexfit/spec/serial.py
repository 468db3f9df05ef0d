"""Specs to and from plain data. Stored files hold this form, so it may grow but not change."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..errors import SpecError, suggestion
from . import losses  # noqa: F401, since a term is found among the subclasses that are loaded
from .arguments import Keyed, brief, numbers, whole
from .constraints import AtMost, Bounds, Linear, SumTo
from .operators import Difference, Matrix
from .term import Sum, Term

MOST_OPERATOR_ROWS = 100_000_000
_INFINITIES = {"inf": math.inf, "-inf": -math.inf}


def encode_fields(owner: Any, defaults: bool = False) -> dict[str, Any]:
    given = [(field.name, getattr(owner, field.name), field.default) for field in fields(owner)]
    return {name: _encode(value) for name, value, usual in given if value is not None and (defaults or value != usual)}


def _encode(value: Any) -> Any:
    if isinstance(value, Keyed):
        pairs: list[Any] = [[key, _encode(number)] for key, number in value.pairs]
        return dict(pairs) if all(isinstance(key, str) for key, _ in pairs) else pairs
    if isinstance(value, Matrix):
        entries = value.entries.tocoo()
        if 3 * entries.nnz >= math.prod(entries.shape):
            return entries.toarray().tolist()
        triples = {"rows": entries.row.tolist(), "columns": entries.col.tolist(), "values": entries.data.tolist()}
        return {"type": "Sparse", "shape": list(map(int, entries.shape)), **triples}
    if isinstance(value, tuple | Sum):
        return [_encode(each) for each in value]
    if callable(value):
        raise SpecError(
            f"A spec that holds a function ({brief(value)}) cannot be stored. "
            "Write that constraint with Bounds, SumTo, Linear or AtMost."
        )
    if is_dataclass(value):
        return {"type": type(value).__name__, **encode_fields(value)}
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def decode_fields(kind: type, data: Any) -> Any:
    known = {field.name: field.default is MISSING and field.default_factory is MISSING for field in fields(kind)}
    _check_keys(kind.__name__, data, known)
    return kind(**{name: _decode(name, value) for name, value in data.items()})


def _check_keys(owner: str, data: Any, required: Mapping[str, bool]) -> None:
    if not isinstance(data, Mapping):
        raise SpecError(f"{owner} must be given as keys and values; got {brief(data)}.")
    for key in data:
        if key not in required:
            raise SpecError(f"{owner} has no key {key!r}. {suggestion(key, required)}")
    for key, needed in required.items():
        if needed and key not in data:
            raise SpecError(f"{owner} needs the key {key!r}; got {brief(list(data))}.")


def _decode(name: str, value: Any) -> Any:
    if value is None:
        return None
    several = value if isinstance(value, list | tuple) else [value]
    if name in ("loss", "penalty", "term"):
        kinds = {kind.__name__: kind for kind in _descendants(Term) if not inspect.isabstract(kind)}
        return sum(_typed(each, kinds, name) for each in several) or None
    if name == "constraints":
        return [
            _typed(each, {kind.__name__: kind for kind in (Bounds, SumTo, Linear, AtMost)}, "constraint")
            for each in several
        ]
    if name == "operator" and isinstance(value, Mapping) and isinstance(value.get("type"), str):
        return _typed(value, {"Difference": Difference, "Sparse": Matrix}, name)
    return _values(value) if name in ("lower", "upper", "weights", "center", "grid") else value


def _descendants(kind: Any) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


def _typed(data: Any, kinds: Mapping[str, type], what: str) -> Any:
    rest = {"type": data} if isinstance(data, str) else dict(data) if isinstance(data, Mapping) else {}
    name = rest.pop("type", None)
    if not isinstance(name, str):
        raise SpecError(f"Each {what} needs a 'type', such as {next(iter(kinds))!r}; got {brief(data)}.")
    if name not in kinds:
        raise SpecError(f"There is no {what} of type {name!r}. {suggestion(name, kinds)}")
    return _sparse(rest) if kinds[name] is Matrix else decode_fields(kinds[name], rest)


def _values(value: Any) -> Any:
    if isinstance(value, list) and value and all(_is_pair(each) for each in value):
        value = dict(value)
    if isinstance(value, Mapping):
        return {key: _values(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_values(each) for each in value]
    return _INFINITIES.get(value, value) if isinstance(value, str) else value


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str | int)


def _sparse(data: Mapping[str, Any]) -> Matrix:
    _check_keys("Sparse", data, dict.fromkeys(("shape", "rows", "columns", "values"), True))
    try:
        shape = tuple(whole(size, "Sparse's shape", 1) for size in data["shape"])
        if max(shape) > MOST_OPERATOR_ROWS:
            raise ValueError(f"its shape {shape} is past the limit of {MOST_OPERATOR_ROWS:,}")
        places = [np.array([whole(i, f"Sparse's {key}", 0) for i in data[key]], int) for key in ("rows", "columns")]
        return Matrix(sp.coo_array((numbers(data["values"], "Sparse's values"), places), shape=shape))
    except (TypeError, ValueError, OverflowError) as error:
        raise SpecError(f"The sparse operator is damaged ({error}). Write it again with to_dict.") from None
