"""A batch whose penalties have a centre, solved in the variables x − center."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ...certify.certificate import Candidate
from ...linalg.matrices import Array
from ...regressions import Regressions
from ..shift import Shift


@dataclass(frozen=True)
class BatchShifted:
    """`inner` is a method for the shifted terms."""

    inner: Any
    shift: Shift

    @property
    def name(self) -> str:
        return self.inner.name

    def solve(self, fits: Regressions, start: Array | None, is_retry: bool) -> tuple[Candidate, Array] | None:
        origin = self.shift.padded(fits.model.p)
        rows = replace(fits.rows, b=fits.rows.b - fits.rows.predict(origin[None]), memo={})
        shifted = replace(fits, model=self.shift.terms, rows=rows)
        if (found := self.inner.solve(shifted, None if start is None else start - origin, is_retry)) is None:
            return None
        candidate, is_converged = found
        return candidate._replace(point=self.shift.moved_back(candidate.point)), is_converged
