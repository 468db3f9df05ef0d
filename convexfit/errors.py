"""The exceptions that convexfit raises, and the wording they share."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


class ConvexFitError(Exception):
    """The base of every error that convexfit raises on purpose."""


class SpecError(ConvexFitError, ValueError):
    """The model or an option makes no sense."""


class DataError(ConvexFitError, ValueError):
    """The data cannot be fitted as given."""


class InfeasibleError(ConvexFitError):
    """The constraints provably conflict. `conflict` describes the few that do."""

    def __init__(self, message: str, conflict: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.conflict = tuple(conflict)


class SolveError(ConvexFitError):
    """No answer could be certified. `fit` is the best attempt, or None if there was none."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class NoOptimumError(SolveError):
    """The objective provably keeps falling as the coefficients of `columns` grow without limit."""

    def __init__(self, message: str, columns: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.columns = tuple(columns)


class MissingExtraError(ConvexFitError, ImportError):
    """A feature needs a package that comes with one of convexfit's extras."""


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Begin the message of any of our errors with the place where it arose."""
    try:
        yield
    except ConvexFitError as error:
        error.args = (f"{place}: {error}",)
        raise


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional package, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed. "
            f'Install the {extra} extra: pip install "convexfit[{extra}]".'
        ) from error


def listing(items: Iterable[object], most: int = 8) -> str:
    """The items with commas between them, cut short after `most`."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def suggestion(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the choice nearest to a misspelt word, or else lists the choices."""
    by_folded = {str(choice).casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).casefold(), by_folded, n=1)
    return (
        f"Did you mean {by_folded[close[0]]!r}?" if close else f"Choose from {listing(map(repr, by_folded.values()))}."
    )
