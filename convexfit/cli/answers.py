"""The answer that `verify` judges, as typed or from a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import convexfit as cf

from ..errors import DataError, listing
from ..files.documents import read_document
from ..review.coefficients import taken_apart
from ..spec.arguments import brief
from ..spec.columns import Columns
from .options import as_number, split


def typed_answer(values: list[str]) -> Any:
    """Numbers in order, or name=number pairs."""
    items = split(values)
    if any("=" in item for item in items):
        return _by_name([item.rpartition("=")[::2] for item in items], "--coef")
    return [as_number(word, "--coef") for item in items for word in item.strip("[]").split()]


def filed_answer(path: Path) -> tuple[Any, float | None]:
    """The coefficients and any intercept in a saved fit, the output of `fit --json`, or a small table."""
    if path.suffix.lower() == ".json":
        document = read_document(path, "JSON", DataError)
        if not isinstance(document, dict) or not isinstance(coef := document.get("coef"), list | dict):
            return document, None
        if isinstance(coef, list) and (names := document.get("names")) is not None:
            if not isinstance(names, list) or len(names) != len(coef):
                raise DataError(
                    f"{path} has {len(coef)} coefficients, but the names {brief(names)}. Give one for each."
                )
            coef = _by_name(list(zip(map(str, names), coef, strict=True)), str(path))
        return coef, document.get("intercept")
    from ..files.answers import read_vector

    names, values = read_vector(path)
    return (values if names is None else _by_name(list(zip(names, values, strict=True)), str(path))), None


def _by_name(pairs: Sequence[tuple[str, Any]], source: str) -> dict[str, float]:
    named = {name.strip(): as_number(str(value), source) for name, value in pairs}
    if len(named) < len(pairs) or "" in named:
        raise DataError(f"{source} must name each coefficient once; got {listing(repr(name) for name, _ in pairs)}.")
    return named


def with_intercept_apart(answer: Any, intercept: Any, spec: cf.Spec, names: Sequence[str]) -> tuple[Any, Any]:
    """The coefficients and the intercept, which may stand among named coefficients. An absent one is not guessed."""
    if isinstance(answer, Mapping):
        known = set(names)
        # `csv_text` writes an apostrophe before a name that a spreadsheet would run.
        answer = {name if name in known else name.removeprefix("'"): value for name, value in answer.items()}
        if intercept is None:
            answer, intercept = taken_apart(answer, Columns(len(names), tuple(names)))
    if spec.intercept and intercept is None:
        raise DataError("The model has an intercept. Give the answer's with --intercept, or pass --no-intercept.")
    return answer, 0.0 if intercept is None else intercept
