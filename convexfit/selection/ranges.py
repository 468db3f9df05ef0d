"""The range in which λ matters: the top and the bottom of a default grid.

A column in large units enters a fit at a far larger λ than the others, and in between the fit stays on a plateau. So
a fixed `depth` below the top is only the least that a range covers: it goes on until the other columns are in too.

Columns that are nearly dependent lower that λ as well, but fits become hard to certify there, and in an ill-posed
problem they only follow the noise. A range covers them as far as they explain b.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..linalg.matrices import Array, Matrix, dense, norm, squares
from ..linalg.roots import singular
from ..regression import Regression
from ..related.spectrum import Spectrum
from ..related.sweeper import Sweeper
from ..solvers.base import Clock
from ..solvers.lasso import Separable
from ..solvers.penalised import Penalised, separable_penalty, unweighted
from ..solvers.proximal_newton.reweighted import WorkingRows
from ..solvers.proximal_newton.steps import null_point
from ..solving import solve_problem
from ..spec.constraints import Bounds

MARGIN = 100  # a λ this far from a direction's own scale moves it by 1%, or leaves 1% of it
ROUNDING = 1e-14  # of an inner product, as a share of its factors' lengths
DISTINCT = 1e-2  # a column with less than this share of its length outside the others' span is nearly dependent
# Forward selection passes over A once a step. These keep it far cheaper than the path.
FORWARD_ENTRIES = 10_000_000
FORWARD_STEPS = (4, 100)  # at least and at most


def model_at_limit(sweeper: Sweeper) -> Sweeper | None:
    """A likelihood's quadratic model at the fit that a large λ gives. It has the same gradient, and so the same λ_max.

    None unless the penalty is separable and takes each of its coefficients to 0.
    """
    problem = sweeper.centred
    penalty = separable_penalty(problem, 1.0)
    if penalty is None or penalty.clip(np.zeros(problem.n))[~penalty.is_unpenalised].any():
        return None
    z = null_point(problem)
    if penalty.is_unpenalised.any():
        held = Bounds(*(np.where(penalty.is_unpenalised, each, 0.0) for each in (penalty.lower, penalty.upper)))
        limit = Regression(replace(problem.spec, penalty=None, constraints=held), problem.data)
        fit = solve_problem(limit, clock=Clock(sweeper.settings.seconds_left()))
        z = np.append(fit.coef, fit.intercept)[: problem.p]
    return Sweeper(WorkingRows.at(problem, z).model_of(problem), sweeper.settings)


def ridge_range(problem: Regression, spectrum: Spectrum, depth: float) -> tuple[float, float]:
    """Around the squared singular values. Those near rounding error count only if b has a part along them."""
    values = spectrum.values
    if not len(values):
        return 1.0, depth
    total, explained = problem.survey.target_length**2, spectrum.moments**2
    unexplained = total - norm(spectrum.y @ spectrum.Q) ** 2 - explained.sum()
    losses = np.append(np.cumsum(explained[::-1])[::-1], 0) + max(unexplained, ROUNDING * total)
    useful = _useful_steps(losses, spectrum.rows - spectrum.Q.shape[1])
    firm = spectrum.firm(problem.survey.lengths[: problem.n])
    return MARGIN * values[0], values[max(useful, firm) - 1] / MARGIN


def _useful_steps(losses: Array, freedom: int) -> int:
    """The best of nested least-squares fits by generalised cross-validation, among those that leave half the freedom.

    `losses[k]` is that of the fit with k more parameters than the first, whose residuals have `freedom` degrees.
    """
    losses = losses[: freedom // 2 + 1]
    return int((losses / (freedom - np.arange(len(losses))) ** 2).argmin())


def has_lam_max(penalty: Separable) -> bool:
    """Whether a large λ holds every penalised coefficient at 0, and leaves the others to plain least squares."""
    is_free = penalty.is_unpenalised & np.isinf(penalty.lower) & np.isinf(penalty.upper)
    return bool(penalty.is_optional.any() and (penalty.is_optional | is_free).all())


def lasso_range(problem: Regression, form: Penalised, depth: float) -> tuple[float, float]:
    """From λ_max, the largest 2 |aᵀr| / l1 for the r that the unpenalised columns leave, past each column's entry.

    Take a column whose part outside the span of those before it has the length `spread`. It enters at λ = 2 |aᵀr| / l1,
    and from there on the penalty leaves a residual of λ l1 / (2 spread) along it. A column of a group enters with
    the group, and its stretch counts as its l1.
    """
    A, ones, b = unweighted(problem.data, form.intercept, problem.is_tall)
    free = singular(np.column_stack([dense(A[:, form.unpenalised]), ones]))[0]
    forward = _ForwardSelection(A, b, free, form.penalty, problem)
    entries, noise = forward.entries()
    if not entries.any():  # every λ gives the same fit, and one at the level of rounding is hard to certify
        top = float(forward.size * (forward.lengths * forward.per_l1).max() or 1.0)
        return top, top * depth
    top = float((entries + noise)[entries > 0].max())  # rounded up, so that the zeros at λ_max are exact

    # With fewer rows than columns, a fit of more than half as many columns as rows is near interpolation.
    freedom = problem.survey.rows - free.shape[1]
    room = problem.n if problem.survey.rows >= problem.n else (freedom + 1) // 2
    first_spreads = forward.spreads()
    for _ in range(min(room, int(np.clip(FORWARD_ENTRIES // A.size, *FORWARD_STEPS)))):
        if not forward.step():
            break
    taken, spreads = forward.taken, forward.spreads()
    beyond_factor = max(forward.size**2 - b @ b, 0) if problem.is_tall else 0
    losses = np.array(forward.losses) + beyond_factor

    # Each column is followed until its residual adds only `depth` of the least loss.
    bottoms = np.sqrt(depth * losses[-1]) * spreads * forward.per_l1
    levels = np.array(forward.levels)
    bottoms[taken] = np.clip(bottoms[taken], depth * levels, levels / 2)
    # An elastic net's squares shrink a coefficient by the share λ l2 / spread².
    l2 = form.penalty.l2
    ridged = l2 > 0
    bottoms[ridged] = np.minimum(bottoms[ridged], np.sqrt(depth) * spreads[ridged] ** 2 / l2[ridged])

    counts = spreads > DISTINCT * first_spreads
    counts[taken[: _useful_steps(losses, freedom)]] = True
    bottoms[~counts] = np.inf
    waiting = counts & (forward.entries()[0] > 0)
    next_in_line = np.sort(bottoms[waiting])[::-1][: room - len(taken)]
    return top, float(min(each for each in (top * depth, *bottoms[taken], *next_in_line) if each > 0))


class _ForwardSelection:
    """Least squares on ever more columns, in the order in which a lasso would take them. Q spans them; r is left."""

    def __init__(self, A: Matrix, b: Array, free: Array, penalty: Separable, problem: Regression) -> None:
        self.A, self.Q, self.penalty = A, free, penalty
        self.r = self._projected(b)
        self.per_l1 = 2 / np.where(penalty.is_kinked, penalty.l1 + penalty.stretch, np.inf)
        self.lengths = problem.survey.lengths[: problem.n]
        self.size = problem.survey.target_length
        self.losses = [norm(self.r) ** 2]
        # For each step: the column, the λ at which it enters, and its spread then.
        self.taken: list[int] = []
        self.levels: list[float] = []
        self._taken_spreads: list[float] = []

    def _projected(self, v: Array) -> Array:
        for _ in range(2):  # twice is enough to be orthogonal to working precision
            v = v - self.Q @ (v @ self.Q)
        return v

    def entries(self) -> tuple[Array, Array]:
        """The λ at which each column would enter next, or 0 if that is only rounding error; and the error."""
        entries, left = 2 * self.penalty.entry_levels(self.r @ self.A), norm(self.r)
        # Offsets in a column or in b cost digits.
        noise = ROUNDING * (left * self.lengths * self.per_l1 + self.size / (left or 1.0) * entries)
        return np.where(entries > noise, entries, 0.0), noise

    def step(self) -> bool:
        """Take the next column, if there is one."""
        entries = self.entries()[0]
        j = int(entries.argmax())
        if not entries[j]:
            return False
        if self.penalty.is_grouped:  # of the group's columns, the one with the largest share in its entry
            members = self.penalty.whole_groups(np.array([j]))
            gradients = self.penalty.take(members).inward(self.r @ self.A[:, members])
            j = int(members[(abs(gradients) * self.per_l1[members]).argmax()])
        column = self._projected(dense(self.A[:, [j]])[:, 0])
        spread = norm(column)
        if not spread > ROUNDING * self.lengths[j]:  # what is left of a group may be empty, or in the span already
            return False
        self.Q = np.column_stack([self.Q, column / spread])
        self.r = self._projected(self.r)
        self.taken.append(j)
        self.levels.append(entries[j])
        self._taken_spreads.append(spread)
        self.losses.append(norm(self.r) ** 2)
        return True

    def spreads(self) -> Array:
        """The length of each column's part outside the span of those taken before it; 0 if lost in rounding."""
        outside = self.lengths**2 - squares(self.Q.T @ self.A)
        spreads = np.sqrt(np.where(outside > ROUNDING * self.lengths**2, outside, 0.0))
        spreads[self.taken] = self._taken_spreads
        return spreads
