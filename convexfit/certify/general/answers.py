"""Somebody else's answer to a general model, measured on the model as it is written, beside our certified optimum."""

from __future__ import annotations

import numpy as np

from ...linalg.matrices import Array
from ..answers import Appraisal, relative_gap
from ..certificate import Certificate, Verdict
from ..constants import ANSWER_ROUNDING, TIE


def relative_violations(excess: Array, sizes: Array) -> Array:
    """A row that is not defined at the point counts as met, since the atom's domain is a constraint of its own."""
    with np.errstate(all="ignore"):
        return np.where(excess > 0, excess / sizes, 0.0)


class Reference:
    """Our own objective and its certificate, both for minimising. `scale` is what a gap is a share of."""

    def __init__(self, objective: float, certificate: Certificate, scale: float, tol: float) -> None:
        self.objective, self.bound, self.scale = objective, min(certificate.lower_bound, objective), scale
        self._noise = ANSWER_ROUNDING * abs(objective) + certificate.rounding
        # Where our own bound is not that close, nothing better than our own answer can be asked for.
        self.allowed = max(tol * scale + self._noise, objective - self.bound)

    def appraise(self, objective: float, bound: float | None = None, is_strict: bool = False) -> Appraisal:
        """Judge the objective of a feasible point, or of the best that we found in a set, which has this `bound`.

        With `is_strict`, a set that is proved to hold no optimum is suboptimal, whatever `tol` is.
        """
        excess = objective - self.objective
        least_excess = excess if bound is None else bound - self.objective
        is_beaten = least_excess > TIE * self.scale + self._noise + (self.objective - self.bound)
        verdict = Verdict.UNDETERMINED
        if excess <= self.allowed and not (is_strict and is_beaten):
            verdict = Verdict.OPTIMAL
        elif least_excess > 0:
            verdict = Verdict.SUBOPTIMAL
        return Appraisal(verdict, objective, relative_gap(excess, self.scale))

    def appraise_bound(self, bound: float) -> Verdict:
        """Judge the lower bound that somebody's dual gives."""
        if np.isnan(bound):
            return Verdict.UNDETERMINED
        return Verdict.OPTIMAL if bound >= self.objective - self.allowed else Verdict.SUBOPTIMAL

    def is_undercut(self, objective: float) -> bool:
        """Whether the objective is lower than any feasible point's. A slight violation that pays is not slight."""
        return objective < self.bound - self.allowed
