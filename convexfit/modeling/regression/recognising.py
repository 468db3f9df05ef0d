"""Recognise one model for each new set of values of its parameters, and remember when that is in vain."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..affine import Reader
from ..trees import equal
from .auditing import is_read_rightly, is_tested_release
from .auxiliaries import PresolvedModel
from .lifting import Lifted
from .outline import may_be_regression


class Recogniser:
    """With `must_be_faster`, a regression that a sparse solver would solve sooner counts as none."""

    def __init__(self, problem: cp.Problem, must_be_faster: bool = False) -> None:
        self.must_be_faster = must_be_faster
        self._problem, self._read = problem, Reader()
        self._values: dict[int, Any] = {}  # copies, since the user may change a parameter's array in place
        self._latest: Lifted | None = None
        # Once the model has been declined: the parameters whose values may have been the reason.
        self._suspects: list[cp.Parameter] | None = None

    def __call__(self) -> Lifted | None:
        """The model as a regression, or None."""
        if self._suspects is not None and all(map(_is_special, self._suspects)):
            return None
        try:
            with np.errstate(all="ignore"):
                self._latest = self._lifted()
        except Exception:  # Unreadable, a spec's refusal of a factor that overflowed, or any surprise from cvxpy
            if self._latest is None:
                self._decline()
            return None
        return self._latest

    def _lifted(self) -> Lifted | None:
        problem, is_first = self._problem, self._latest is None
        if is_first and not may_be_regression(problem, self.must_be_faster):
            self._suspects = []
            return None
        changed = [each for each in problem.parameters() if not equal(each.value, self._values.get(each.id))]
        self._read.forget({each.id for each in changed})
        self._values |= {each.id: each.value.copy() if each.ndim else np.array(each.value) for each in changed}
        lifted = Lifted(PresolvedModel(problem, self._read), self._read, self.must_be_faster and is_first, self._latest)
        if is_first and not (is_tested_release() or is_read_rightly(problem, self._read)):
            self._suspects = []
            return None
        self._suspects = None
        return lifted

    def _decline(self) -> None:
        """The suspects only grow fewer, so a model that is no regression is read at most once for each of them."""
        earlier = self._problem.parameters() if self._suspects is None else self._suspects
        self._suspects = list(filter(_is_special, earlier))
        self._read, self._values = Reader(), {}


def _is_special(parameter: cp.Parameter) -> bool:
    """Whether its value could hide a regression: a zero drops a term, and a negative factor makes one concave."""
    value = parameter.value
    if value is None or np.iscomplexobj(value):
        return True
    if not parameter.ndim:
        return not 0 < value < np.inf
    entries = value.data if sp.issparse(value) else value
    return not (entries.all() and np.isfinite(entries).all() and (entries > 0).any())
