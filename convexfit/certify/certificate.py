"""What the checker is given, and what it says."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from ..data.block import Block
from ..linalg.matrices import Array


class BudgetDual(NamedTuple):
    """A budget's multiplier μ, and a subgradient of μ times each of its penalties."""

    multiplier: float
    penalties: Sequence[Array]


class Dual(NamedTuple):
    """Multipliers in the user's units. They are only a claim: wrong ones can lose a verdict, but never win one.

    `loss(block, residual)` gives the loss's on those rows, so that streamed data never needs them all at once.
    For a likelihood, `residual` is minus the prediction.
    Those of `penalties` include λ. None stands for the multiplier that balances all the others, for a penalty with a
    diagonal operator. In a batch it may stand for that of the bounds too.
    """

    loss: Callable[[Block, Array], Array]
    penalties: Sequence[Array | None] = ()
    constraints: Sequence[Any] = ()


class Candidate(NamedTuple):
    """The claim that `point` + `correction`, an unrounded sum, is optimal. The answer is that sum rounded to float64.

    `helpers` holds, for each constraint, the values of its helper variables or None. With `is_precise`, the checker
    computes residuals to about 30 digits.
    """

    point: Array
    dual: Dual
    helpers: Sequence[Array | None] = ()
    correction: Array | None = None
    is_precise: bool = False


class Verdict(StrEnum):
    OPTIMAL = "optimal"
    SUBOPTIMAL = "suboptimal"  # a better point is known
    INFEASIBLE = "infeasible"
    UNDETERMINED = "undetermined"
    MISSTATED = "misstated"  # the point is optimal, but the objective or the duals claimed with it are not
    MALFORMED = "malformed"  # one of a class's answers could not be read

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Certificate:
    """No feasible point has an objective below `lower_bound`, which is −∞ if nothing was proved.

    `gap` is the relative distance from that bound. `violation` is the worst constraint's, relative to its own terms.
    `rounding` is how much of the distance is put down to float64 and left out of `gap`; it is 0 unless that decides.
    """

    verdict: Verdict
    gap: float
    lower_bound: float
    violation: float = 0.0
    rounding: float = 0.0
