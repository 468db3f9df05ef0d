"""What `optimize` reports."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from ..display import Grid, Shown

if TYPE_CHECKING:
    from ..certify.certificate import Certificate
    from ..fit import Fit
    from ..related import Fits
    from ..spec.model import Spec

OUT_OF_TIME = "The time limit came before a checked answer. Raise time_limit."


class Code(IntEnum):
    """YALMIP's codes."""

    NOT_APPLICABLE = -4
    NOT_INSTALLED = -3
    NO_SOLVER = -2
    SOLVED = 0
    INFEASIBLE = 1
    UNBOUNDED = 2
    LIMIT = 3
    NUMERICAL = 4
    FAILED = 9
    NOT_CONVEX = 14

    def __repr__(self) -> str:
        return str(self.value)


@dataclass(frozen=True, repr=False)
class Diagnostics(Shown):
    """The outcome of `optimize`. Variables have values exactly when `problem` is 0.

    `kind` is the class of problem, such as "LP". `spec` and `fit` are set when the model was recognised as a
    regression; after a failure `fit` is the best attempt, if there was one. A model that splits into a regression for
    each column has `fits` instead. `culprit` is the part that is not convex, and
    `conflict` holds constraints that cannot all be met. It is true only if the model was solved.
    """

    problem: Code
    info: str
    kind: str | None = None
    solver: str | None = None
    certificate: Certificate | None = None
    spec: Spec | None = None
    fit: Fit | None = None
    culprit: Any = None
    conflict: tuple[Any, ...] = ()
    objective: float = float("nan")
    solver_seconds: float = 0.0
    seconds: float = 0.0
    steps: tuple[str, ...] = ()
    fits: Fits | None = None

    def __bool__(self) -> bool:
        return self.problem == Code.SOLVED

    @property
    def modeling_seconds(self) -> float:
        """The time spent outside the solver: reading, compiling and checking the model."""
        return self.seconds - self.solver_seconds

    # YALMIP's names for the two times.
    yalmiptime = modeling_seconds

    @property
    def solvertime(self) -> float:
        return self.solver_seconds

    def report(self) -> list[str | Grid]:
        proof = self.certificate
        facts = {
            "class": self.kind,
            "recognised": self.spec,
            "solver": self.solver,
            "objective": self.objective if self.problem == Code.SOLVED else None,
            "certificate": proof and f"{proof.verdict}, gap {proof.gap:.1e}, violation {proof.violation:.1e}",
            "seconds": f"{self.solver_seconds:.3g} solving, {self.modeling_seconds:.3g} modeling",
        }
        rows = [(label, fact) for label, fact in facts.items() if fact is not None]
        rows += [("" if place else "steps", step) for place, step in enumerate(self.steps)]
        return [f"Code {self.problem}. {self.info}", Grid(rows)]
