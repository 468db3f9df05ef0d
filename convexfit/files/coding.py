"""How a file's columns become the columns of A. A saved fit keeps this, to treat new rows in the same way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..spec.names import Categories, Names


@dataclass(frozen=True)
class Coding:
    features: tuple[str, ...]
    categories: Mapping[str, Categories] = field(default_factory=dict)
    target: str | None = None
    classes: tuple[str, ...] = ()  # The target's labels for -1 and +1, if it is text.
    columns: tuple[str, ...] = ()  # All columns of the file, by which a new file without a header is read.
    delimiter: str | None = None  # The file's marks, where known. They settle what a new file leaves in doubt.
    decimal: str | None = None

    @cached_property
    def names(self) -> Names:
        """The names of the columns of A."""
        return Names(self.features, self.categories)
