"""What one solver did on one problem, and what that was worth."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from ..certify.certificate import Verdict
from ..display import Grid, frame

if TYPE_CHECKING:
    import pandas as pd


class Outcome(StrEnum):
    """A solver's claim set against the verdict."""

    SOLVED = "solved"
    FALSE_OPTIMAL = "false_optimal"
    FALSE_INFEASIBLE = "false_infeasible"  # or falsely unbounded, which is the same claim about the dual
    UNDETERMINED = "undetermined"  # a claim that could be neither confirmed nor refuted
    FAILED = "failed"  # it claimed nothing, or ran out of time


@dataclass(frozen=True, kw_only=True)
class Row:
    """One solver's run. `status` is its own claim; the verdict, objective, gap, violation and distance are ours.

    A number is NaN where the solver gave no answer. `spread` is how much longer the slowest repeat took than the
    fastest. Where a problem is solved in one step, all the time counts as solving.
    """

    solver: str = ""
    status: str
    verdict: Verdict = Verdict.UNDETERMINED
    outcome: Outcome = Outcome.FAILED
    objective: float = np.nan
    gap: float = np.nan
    violation: float = np.nan
    distance: float = np.nan
    build_seconds: float = 0.0
    solve_seconds: float = 0.0
    spread: float = np.nan
    iterations: int | None = None
    error: str | None = None
    accuracy: float | None = None
    time_limit: float = np.inf
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    version: str | None = None
    variables: int = 0
    rows: int = 0
    nonzeros: int = 0
    problem: Any = None  # its name in a benchmark
    point: Any = field(default=None, repr=False, compare=False)  # coefficients and any intercept, or {variable: value}

    @property
    def seconds(self) -> float:
        return self.build_seconds + self.solve_seconds

    @property
    def is_solved(self) -> bool:
        return self.outcome == Outcome.SOLVED

    def to_dict(self) -> dict[str, Any]:
        """The row's facts as plain data, without its point or its problem's name."""
        facts = {each.name: getattr(self, each.name) for each in fields(self) if each.name not in ("point", "problem")}
        return facts | {"verdict": str(self.verdict), "outcome": str(self.outcome), "seconds": self.seconds}


def frame_of(rows: Iterable[Row]) -> pd.DataFrame:
    table = frame([row.to_dict() for row in rows], list(Row(status="").to_dict()))
    return table.astype({"iterations": "Int64", "accuracy": float})


def written(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def milliseconds(seconds: float) -> str:
    """To one decimal, or to one digit where that would show nothing."""
    return f"{1e3 * seconds:.1g}" if 0 < seconds < 1e-4 else f"{1e3 * seconds:,.1f}"


def what_ran(runs: Iterable[tuple[str, Row]]) -> Grid:
    """The versions and settings of named runs, each once. A run that crashed or was stopped left no settings."""
    found: dict[tuple[str, str], list[str]] = {}
    for name, row in runs:
        if row.version and row.status != "not_applicable":
            settings = found.setdefault((name, row.version), [])
            if row.point is not None or row.iterations is not None or row.outcome != Outcome.FAILED:
                settings.append(written(row.settings) or "its defaults")
    lines = [(*key, each) for key, settings in found.items() for each in dict.fromkeys(settings or ["not recorded"])]
    return Grid(lines, ("solver", "version", "settings"))
