"""What `benchmark` returns, and the statistics of a solver report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..display import Figure, Grid, Shown
from ..linalg.matrices import Array
from ..spec.arguments import number
from .rows import Outcome, Row, frame_of, milliseconds, what_ran

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

SHIFT = 0.01  # seconds: differences well below this are mostly the timer's noise and cvxpy's overhead
MOST_TROUBLES_SHOWN = 8


class Contender(NamedTuple):
    """A solver at one accuracy."""

    solver: str
    accuracy: float | None

    @property
    def level(self) -> str:
        if self.accuracy is None:
            return "default"
        return np.format_float_scientific(self.accuracy, precision=2, trim="-", exp_digits=1)


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Shown):
    """A row for each problem, solver and accuracy. There are fewer than `planned` after Ctrl-C.

    `troubles` says, for each problem whose reference could not be certified, why not.
    """

    rows: tuple[Row, ...]
    planned: int
    tol: float
    troubles: Mapping[Any, str]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_complete(self) -> bool:
        return len(self) == self.planned

    @property
    def has_levels(self) -> bool:
        """Whether there are several accuracies."""
        return len({row.accuracy for row in self}) > 1

    def by_contender(self) -> dict[Contender, list[Row]]:
        """The rows of the problems on which every contender has run, in the same order for each."""
        groups: dict[Contender, list[Row]] = {}
        for row in self:
            groups.setdefault(Contender(row.solver, row.accuracy), []).append(row)
        finished = min(map(len, groups.values()), default=0)
        return {contender: rows[:finished] for contender, rows in groups.items()}

    def to_frame(self) -> pd.DataFrame:
        """The rows as a pandas frame, each with the name of its problem."""
        frame = frame_of(self)
        frame.insert(0, "problem", [row.problem for row in self])
        return frame

    def summary(self, shift: float = SHIFT) -> pd.DataFrame:
        """For each solver, and each accuracy if there are several: how many runs had each outcome, and their time.

        `shifted_geomean` is exp(mean(log(seconds + shift))) − shift. A run that did not solve counts as its limit.
        """
        import pandas as pd

        lines = self._summary(number(shift, "shift", 0, strict=True))
        columns = ["solver", "accuracy", *map(str, Outcome), "shifted_geomean"]
        frame = pd.DataFrame([(*contender, *figures) for contender, figures in lines.items()], columns=columns)
        if self.has_levels:
            return frame.set_index(["solver", "accuracy"])
        return frame.drop(columns="accuracy").set_index("solver")

    def _summary(self, shift: float) -> dict[Contender, list[float]]:
        slowest = max((row.seconds for row in self), default=0.0)
        lines = {}
        for contender, rows in self.by_contender().items():
            counts = Counter(row.outcome for row in rows)
            seconds = np.array([_charged(row, slowest) for row in rows])
            mean = shift * np.expm1(np.log1p(seconds / shift).mean())
            lines[contender] = [*(counts[outcome] for outcome in Outcome), float(mean)]
        return lines

    def ratios(self) -> dict[Contender, Array]:
        """On each problem, each contender's time over that of the fastest to solve it; inf if it did not solve it."""
        groups = self.by_contender()
        times = np.array([[row.seconds if row.is_solved else np.inf for row in rows] for rows in groups.values()])
        best = times.min(axis=0, initial=np.inf)
        ratios = np.divide(times, best, out=np.full_like(times, np.inf), where=np.isfinite(times))
        return dict(zip(groups, ratios, strict=True))

    def name_of(self, contender: Contender) -> str:
        return f"{contender.solver}, {contender.level}" if self.has_levels else contender.solver

    def plot(self, ax: Axes | None = None) -> Axes:
        """The performance profile."""
        from ..plots import performance_profile

        return performance_profile(self, ax)

    def report(self) -> Sequence[str | Grid]:
        problems = min(map(len, self.by_contender().values()), default=0)
        title = f"Problems: {problems:,}. Solved means optimal within {self.tol:g}, or rightly said to have no optimum."
        if not self.is_complete:
            title = f"Interrupted after {len(self):,} of {self.planned:,} rows. {title}"
        lines = [
            (self.name_of(contender), *counts, Figure(milliseconds(mean)))
            for contender, (*counts, mean) in self._summary(SHIFT).items()
        ]
        header = ("solver", *(outcome.replace("_", " ") for outcome in Outcome), "mean ms")
        charge = "its time limit" if any(row.time_limit < np.inf for row in self) else "the slowest run of all"
        note = f"The mean is geometric, shifted by {1e3 * SHIFT:g} ms. A run that did not solve counts as {charge}."
        ran = what_ran((self.name_of(Contender(row.solver, row.accuracy)), row) for row in self)
        parts: list[str | Grid] = [title, Grid(lines, header), note, ran]
        if self.troubles:
            parts.append(f"Problems with no certified reference: {len(self.troubles):,}. See `troubles`.")
            parts.append(Grid(list(self.troubles.items())[:MOST_TROUBLES_SHOWN]))
        return parts


def _charged(row: Row, slowest: float) -> float:
    """To fail fast must not pay. With no limit, a failure counts as the slowest run of all."""
    if row.is_solved:
        return row.seconds
    return row.time_limit if row.time_limit < np.inf else slowest
