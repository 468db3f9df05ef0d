"""What a judge is, and what it says of one answer, be it to a spec or to a general model."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from ..certify.certificate import Verdict
from ..linalg.matrices import Array
from .rounding import UNROUNDED, Rounding

DEFAULT_TOLERANCE = 1e-8


class Breach(NamedTuple):
    """A constraint that does not hold.

    `amount` is how far its left side is beyond the limit. For a function in a spec, it is the largest change of a
    coefficient on the way to the nearest point that meets it. It is NaN where that depends on a variable left out.
    """

    constraint: str
    amount: float


class Judgement(NamedTuple):
    """`violation` is the worst constraint's, relative to its terms. `distance` is relative, from our own optimum."""

    verdict: Verdict
    objective: float = np.nan
    gap: float = np.nan
    violation: float = np.nan
    distance: float = np.nan
    breaches: tuple[Breach, ...] = ()
    cut: str = ""  # "rounded" or "truncated", if the answer is optimal only as an optimum cut short that way
    point: Array | None = None  # of a general model: the best feasible point that the answer may stand for


class Judge(Protocol):
    """Solves a problem once, and then judges any number of answers. Each is a vector, with NaN for what it lacks."""

    sense: float  # 1 to minimise, and −1 to maximise
    objective: float  # the best possible
    optimum: Array
    trouble: Exception | None  # why there is no certified optimum
    noise: float  # the weighted length of what may be left of an optimum of 0

    @property
    def weights(self) -> Array:
        """What makes an answer's entries comparable."""

    def __call__(self, answer: Array, rounding: Rounding = UNROUNDED) -> Judgement: ...

    def nearest(self, answer: Array) -> Array:
        """The optimum that is nearest to it."""
