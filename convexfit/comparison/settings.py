"""The keywords that `compare` and `benchmark` share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from ..conic.backends import Backend
from ..errors import SpecError
from ..spec.arguments import checked_time_limit, checked_tol, flag, number, whole
from .case import Size
from .entries import Entry

# A solver can cycle for ever. Unless told otherwise, it gets these seconds, and more for each non-zero of the data.
DEFAULT_SECONDS, SECONDS_PER_NONZERO = 10.0, 1e-4
# The reference must be more accurate than the runs. It gets this many times their limit, and at least these seconds.
REFERENCE_FACTOR, LEAST_REFERENCE_SECONDS = 3, 30.0


@dataclass(frozen=True)
class Settings:
    """`is_firm` says that the run is in a worker process, which is ended if it overruns."""

    refine: bool = False
    form: str | None = None
    tol: float = 1e-8
    time_limit: float | None = None
    repeats: int = 1
    accuracy: float | None = None
    is_firm: bool = False

    @staticmethod
    def checked(refine: Any, form: Any, tol: Any, time_limit: Any, repeats: Any) -> Settings:
        refine = flag(refine, "refine")
        if refine and form is not None:
            raise SpecError(
                f"form={form!r} applies to the problem as built, which refine=True rewrites. Drop one of them."
            )
        return Settings(refine, form, checked_tol(tol), checked_time_limit(time_limit), whole(repeats, "repeats", 1))

    def is_as_built(self, entry: Entry) -> bool:
        return entry.is_back_end and not self.refine

    def seconds(self, size: Size) -> float:
        return self.time_limit or DEFAULT_SECONDS + SECONDS_PER_NONZERO * size.nonzeros

    def reference_seconds(self, size: Size) -> float:
        return max(REFERENCE_FACTOR * self.seconds(size), LEAST_REFERENCE_SECONDS)

    def limit(self, entry: Entry, size: Size) -> float:
        """The seconds that a run may take. Outside a worker, only a solver that looks at a clock has a default."""
        has_default = self.is_as_built(entry) and Backend(entry.name).has_clock
        return self.seconds(size) if self.time_limit or self.is_firm or has_default else math.inf


def checked_accuracy(value: Any) -> float | None:
    return None if value is None else number(value, "accuracy", 1e-14, 0.1)
