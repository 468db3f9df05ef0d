"""Block coordinate descent, for groups of sparse columns and a large support."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...linalg.matrices import Array
from .descent import NEARLY_ACTIVE, Descent, Sweep
from .separable import Separable


class GroupDescent(Descent):
    def _survey(self) -> tuple[Array, Array]:
        lam, penalty = self.lam, self.penalty
        is_idle = (penalty.stretch > 0) & (penalty.group_norms(self.x) == 0)
        violations, is_near = self._coordinatewise(self.correlations - lam * penalty.group_slope(self.x))
        levels = penalty.entry_levels(self.correlations)
        violations = np.where(is_idle, (levels - lam) * penalty.stretch, violations)
        chosen = penalty.whole_groups(np.flatnonzero(np.where(is_idle, levels > NEARLY_ACTIVE * lam, is_near)))
        return violations, chosen[np.argsort(penalty.owners[chosen], kind="stable")]

    def _sweep(self, matrix: Any, along: Array, penalty: Separable) -> tuple[Sweep, Array]:
        from .group_sweeps import bound_curvatures, sweep

        lam, ends = self.lam, np.append(0, 1 + np.flatnonzero(np.diff(penalty.owners, append=-1))).astype(np.int64)
        curvatures = np.ones(len(ends) - 1)
        bound_curvatures(*matrix, ends, np.zeros(len(self.b)), curvatures)
        weights = lam * penalty.l1, lam * penalty.l2, lam * penalty.stretch
        room = np.empty(len(along))
        step = partial(sweep, *matrix, ends, curvatures, along, *weights, penalty.lower, penalty.upper, room)
        return step, np.repeat(curvatures, np.diff(ends))
