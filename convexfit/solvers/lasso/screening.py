"""Follow λ downwards on a working set of columns, and check the other columns for several λ at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from ...linalg.matrices import or_one
from .active_set import ActiveSet
from .columns import DenseColumns, SparseColumns
from .descent import Descent
from .dual_newton import DualNewton
from .group_descent import GroupDescent
from .group_newton import GroupNewton
from .method import Method
from .separable import Separable

# These are empirical, and affect only speed and memory.
STRIDE = 0.6  # one working set serves until λ has fallen by this factor
DESCENT_STRIDE = 0.1  # coordinate descent goes so much further between stepping stones
LOWEST_STEPPING_STONE = 1e-9  # over the λ at which all coefficients are 0; below it, go straight to the λ asked for
LONGEST_BATCH = 100  # of λ that are checked in one product with A
SPARE_COLUMNS = 150  # in the working set beyond the support: more make each step slower, and a miss rarer
DESCENT_SPARES = 3000  # for coordinate descent, up to so many, or twice the support
NEARLY_ENTERING = 0.85  # of those columns that would enter above this share of λ
CHEAP_SUPPORT = 2000  # columns whose factor costs less than loading the compiled sweep
CHEAP_PATH_SUPPORT = 300  # the same along a long path, where the updates to a much smaller factor add up
CHEAP_CHANGING_SUPPORT = 800  # and with groups or boxes, which change the factor more often
LONG_PATH = 20
MANY_ENTRIES = 500_000  # in a sparse A; with more, the fit is not a small one, and sweeps from the start
LARGEST_FACTOR = 10_000  # 800 MB
LARGEST_KERNEL = 5000  # for groups, which hold about four matrices of this size
# The dual's m × m Hessian is the cheaper one once the support exceeds both of these.
DUAL_SUPPORT_PER_ROW = 1.5
DUAL_SUPPORT = 200


def lasso_coefs(
    A: Any,
    b: np.ndarray,
    lams: np.ndarray,
    penalty: Separable,
    *,
    free: np.ndarray | None = None,
    check_time: Callable[[], object] = lambda: None,
    thorough: bool = True,
    advance: Callable[[int], None] = lambda count: None,
    correlate: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the descending, positive `lams`, minimise ‖b − Ax − free·c‖² + lam·penalty(x) within its bounds.

    Returns x, one row per λ, and c. A is dense or sparse, and is left as it is. The answer is exact to rounding
    (to 1e-10 for sparse A and a large support), unless the columns in use are within about 1e-7 of being dependent
    without being exactly so. Certify it.

    A caller who certifies every λ need not have it `thorough`: then the columns outside the working set are checked
    only at every tenth λ or so, and once in a long while a column that comes and goes in between is missed.
    `advance` is told how many more λ are done. `correlate` gives Aᵀ times the residuals of rows of x and c, for a
    caller who needs that product in any case.
    """
    lams = np.asarray(lams, dtype=float)
    coefs, free_coefs = np.zeros((len(lams), A.shape[1])), np.zeros(len(lams))
    length = 0.0 if free is None else float(np.linalg.norm(free))
    unit = free / length if free is not None and length else None
    along = 0.0
    if unit is not None:
        for _ in range(2):  # the second pass removes the first one's rounding
            part = unit @ b
            b, along = b - part * unit, along + part
    A = A.tocsc() if scipy.sparse.issparse(A) else A
    halved = penalty.with_halved_norms()
    tracker = Tracker(A, b, halved, unit, check_time, _cheap_support(A, penalty, len(lams)))
    done = 0
    while done < len(lams):
        lowest = 0.0 if tracker.is_final else STRIDE * tracker.lam
        if lams[done] < lowest and lowest > LOWEST_STEPPING_STONE * tracker.start:
            tracker.step_towards(lams[done])
        else:
            todo = np.arange(done, done + max(1, int((lams[done : done + LONGEST_BATCH] >= lowest).sum())))
            count, missed = len(todo), False
            while len(todo) and not tracker.stalled:
                x, shifts, residuals = tracker.solve(lams[todo], grow=missed)
                coefs[todo[:, None], tracker.index] = x
                free_coefs[todo] = (along - shifts) / (length or 1.0)
                if len(tracker.index) == A.shape[1]:
                    break
                if correlate:
                    exact = tracker.check(correlate(coefs[todo], free_coefs[todo]) / lams[todo, None])
                elif not thorough and tracker.check(residuals[-1:] / lams[todo[-1]] @ A)[0]:
                    break
                else:
                    exact = tracker.check(residuals / lams[todo, None] @ A)
                todo, missed = todo[~exact], True
            if tracker.stalled:
                coefs[done : done + count] = 0
            else:
                done += count
                advance(count)
        if tracker.stalled:
            tracker = Tracker(A, b, halved, unit, check_time, LARGEST_FACTOR)
    return coefs, free_coefs


def _cheap_support(A: Any, penalty: Separable, path_length: int) -> int:
    """From how many sparse columns on, coordinate descent is worth its compiled loops."""
    if scipy.sparse.issparse(A) and A.nnz > MANY_ENTRIES:
        return 0
    if path_length > LONG_PATH and A.shape[1] > CHEAP_SUPPORT:
        return CHEAP_PATH_SUPPORT
    return CHEAP_SUPPORT if penalty.is_conic and not penalty.is_grouped else CHEAP_CHANGING_SUPPORT


class Tracker:
    """Holds the working set `index`, and the `promise` of every column: the λ at which it would enter."""

    def __init__(
        self,
        A: Any,
        b: np.ndarray,
        penalty: Separable,
        free: np.ndarray | None,
        check_time: Callable[[], object],
        descend_above: int,
    ) -> None:
        self.sparse = scipy.sparse.issparse(A)
        self.A, self.descend_above = A, descend_above
        self.penalty, self.free, self.is_curved = penalty, free, penalty.l2.any()
        self.always = np.flatnonzero(~penalty.is_optional)
        self.solver: Method = (GroupNewton if penalty.is_grouped else ActiveSet)(b, check_time)
        self.index = np.zeros(0, dtype=np.intp)
        self.promise = penalty.entry_levels(b @ self.A)
        self.lam = self.start = float(self.promise.max(initial=0.0))
        self._change_method()

    @property
    def stalled(self) -> bool:
        """Whether coordinate descent has given up, and a factorisation has yet to be tried."""
        return isinstance(self.solver, Descent) and self.solver.stalled and self.descend_above < LARGEST_FACTOR

    @property
    def is_final(self) -> bool:
        """Whether the working set and the method will stay as they are, however far λ falls."""
        m, n = self.A.shape
        is_direct = not (self.sparse or self.penalty.is_grouped)  # Newton's method on groups needs a near start
        return is_direct and n <= m and (len(self.index) == n or n <= 2 * SPARE_COLUMNS)

    def step_towards(self, lam: float) -> None:
        """Go to a stepping stone, which need not be exact."""
        stone = max(lam, (DESCENT_STRIDE if isinstance(self.solver, Descent) else STRIDE) * self.lam)
        self._prepare(stone, grow=False)
        self.solver.approach(stone)
        self.lam = stone
        if len(self.index) < self.A.shape[1]:
            self.check(self.solver.residual[None] / stone @ self.A)

    def solve(self, lams: np.ndarray, grow: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients of a new working set, their share of the free column, and the residuals."""
        self._prepare(lams[-1], grow)
        x, residuals = np.empty((len(lams), len(self.index))), np.empty((len(lams), len(self.solver.b)))
        i = 0
        while i < len(lams):
            self.solver.solve(float(lams[i]))
            x[i], residuals[i] = self.solver.x, self.solver.residual
            if self.stalled:
                x[i:], residuals[i:] = x[i], residuals[i]
                break
            i += 1
            if passed := self.solver.coast(lams[i:]):
                run = slice(i, i := i + len(passed[0]))
                x[run], residuals[run] = passed
        x = self._unscaled(x)
        self.lam = lams[-1]
        return x, x @ self.columns.shift, residuals

    def visit(self, lam: float, grow: bool = False) -> tuple[np.ndarray, bool]:
        """All the coefficients at a λ on either side of the last, and whether the working set missed no column."""
        values, _, residuals = self.solve(np.array([lam]), grow)
        x = np.zeros(self.A.shape[1])
        x[self.index] = values[0]
        return x, len(self.index) == len(x) or bool(self.check(residuals / lam @ self.A)[0])

    def _prepare(self, lam: float, grow: bool) -> None:
        if self._change_method() or len(self.index) < self.A.shape[1]:
            self._choose(lam, grow)
            if isinstance(self.solver, GroupNewton) and self._change_method():  # one group may have filled the set
                self._choose(lam, grow)

    def _change_method(self) -> bool:
        """Leave a method that factorises the support when that has grown too large for it."""
        old, kind = self.solver, self._next_method()
        if kind is None:
            return False
        self.solver = new = kind(old.b, old.check_time)
        new.support, new.values, new.held, new.lam = old.support, old.values, old.held, self.lam or math.inf
        return True

    def _next_method(self) -> type[Method] | None:
        m = self.A.shape[0]
        if isinstance(self.solver, GroupNewton):
            is_large = min(len(self.index), m) >= min(self.descend_above, LARGEST_KERNEL)
            return GroupDescent if self.sparse and is_large else None
        if not isinstance(self.solver, ActiveSet) or not (self.sparse or self.is_curved):
            return None
        if self.sparse:
            return Descent if len(self._with_always(self.solver.in_use)) >= self.descend_above else None
        curved = np.count_nonzero(self.penalty.l2[self._with_always(self.solver.support)])
        return DualNewton if curved > max(DUAL_SUPPORT_PER_ROW * m, DUAL_SUPPORT) else None

    def _with_always(self, places: np.ndarray) -> np.ndarray:
        """The columns at these places in the working set, and those that are in every working set."""
        columns = self.index[places]
        return np.append(columns[self.penalty.is_optional[columns]], self.always)

    def _unscaled(self, x: np.ndarray) -> np.ndarray:
        """The coefficients of the columns as given. One that is at a bound is so exactly."""
        given, scaled = self.chosen_penalty, self.solver.penalty
        unscaled = given.clip(x * self.scale)
        if not given.is_bounded:
            return unscaled
        return np.where(x == scaled.lower, given.lower, np.where(x == scaled.upper, given.upper, unscaled))

    def check(self, correlations: np.ndarray) -> np.ndarray:
        """For which λ no column outside the working set exceeds its threshold. Each has a row of correlations / λ."""
        ratios = self.penalty.entry_levels(correlations)
        largest = ratios.max(axis=0)
        self.promise, outside = largest * self.lam, largest > 1
        outside[self.index] = False
        return ratios[:, outside.nonzero()[0]].max(axis=1, initial=0) <= 1

    def _choose(self, lam: float, grow: bool) -> None:
        """Take the support and the most promising of the rest. After a miss, keep all that was there."""
        n, before, in_use = self.A.shape[1], self.index, self.solver.in_use
        kept = before if grow else self._with_always(in_use)
        size = len(kept) + SPARE_COLUMNS + len(in_use) // (2 if grow else 1)
        if isinstance(self.solver, Descent):  # spare columns cost it little, and a pass over A much
            is_likely = self.promise > NEARLY_ENTERING * lam
            is_likely[kept] = False
            size = len(kept) + min(int(is_likely.sum()) + SPARE_COLUMNS, max(DESCENT_SPARES, 2 * len(kept)))
        if 2 * size >= n:
            self.index = np.arange(n)
        else:
            self.promise[kept] = np.inf
            self.index = self.penalty.whole_groups(np.sort(np.argpartition(self.promise, -size)[-size:]))
        self.columns = (SparseColumns if self.sparse else DenseColumns)(self.A, self.index, self.free)
        self.chosen_penalty, self.scale = self.penalty.take(self.index), or_one(self.columns.scale)
        self.solver.use(self.columns, self.chosen_penalty.in_units(self.scale), np.searchsorted(self.index, before))
