"""Projected Newton on one scale for each group.

A norm is the least of some parabolas: λ‖v‖ = min over s ≥ 0 of ‖v‖² / 2s + λ²s / 2. With the scales s fixed, what is
left is an elastic net within bounds, which `DualNewton` solves. Its optimal value is a smooth, convex function of s.
Its gradient is (λ² − ‖w‖²) / 2 for each group, where w = v / s is the group's dual, and s = 0 holds a group at 0.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError

from ...linalg.matrices import Array, or_one
from ...linalg.roots import cholesky
from .dual_newton import MOST_STEPS, OBJECTIVE_ROUNDING, DualNewton, Saddle
from .separable import Separable

ACCURACY = 1e-13  # of ‖w‖ = λ, as a share of λ
ROUGH_ACCURACY = 0.03  # the same on the way to a lower λ (empirical)
ROUNDING = 2e-15  # about 10 ε: a correlation's rounding-error bound, over ‖u‖
NEGLIGIBLE = 1e-11  # a group that moves the residual by less than this share is set to 0
STAGNANT = 1e-9  # below this error a Newton step gains many digits, unless only rounding is left
ANCHOR = 1e-6  # over the least ridge of a group, or a unit column's: what ties an unpenalised column to its last value
# Levenberg and Marquardt's damping, as a share of the Hessian's diagonal (empirical).
LEAST_DAMPING, FIRST_DAMPING, MOST_DAMPING = 1e-12, 1e-3, 1e8
DAMPING_GROWTH, DAMPING_DECAY = 10, 30
# A step admits up to 8 + active / 2 groups. More would save steps, but many would have to leave again (empirical).
BASE_ADMITTED = 8
ADMITTED_DIVISOR = 2
MOST_INNER_STEPS = 400  # for one λ; by then the interior-point method would have been quicker (empirical)


class Iterate(NamedTuple):
    scales: Array
    saddle: Saddle
    objective: float
    duals: Array  # w, for each coefficient
    norms: Array  # ‖w‖, for each group
    anchor_force: float


class GroupNewton(DualNewton):
    _inner_steps = 0  # for the present λ

    def use(self, columns: Any, penalty: Separable, places: Array) -> None:
        # An absolute value outside the groups is the norm of a group of one.
        is_single = (penalty.stretch == 0) & penalty.is_optional
        self.owners, self.stretch = penalty.owners, np.where(is_single, penalty.l1, penalty.stretch)
        super().use(columns, replace(penalty, l1=np.where(is_single, 0.0, penalty.l1)), places)
        self.is_member = self.stretch > 0
        self.per_stretch = self.is_member / or_one(self.stretch)
        self.is_anchored = ~self.is_member & (penalty.l2 == 0)
        self.order = np.argsort(self.owners, kind="stable")
        self.dual_sizes = self._norms(self.per_stretch)  # of a group's dual, if every correlation is 1

    def solve(self, lam: float) -> None:
        self._solve(lam, ACCURACY)

    def approach(self, lam: float) -> None:
        self._solve(lam, ROUGH_ACCURACY)

    def _solve(self, lam: float, accuracy: float) -> None:
        if self._inner_steps <= MOST_INNER_STEPS:  # once it has given up, it stays so
            self._inner_steps = 0
        lengths, fall = self._norms(self.stretch * self.x), min(lam / self.lam, 1.0) if self.lam > 0 else 1.0
        guess = self._trend(lam, lengths)
        scales = (lengths if guess is None else np.maximum(guess, 0)) / lam
        x = self.x
        with suppress(LinAlgError):
            now = self._at(scales, fall * self.residual, fall * self.correlations, x)
            damping, last_error = LEAST_DAMPING, np.inf
            for _ in range(MOST_STEPS):
                x, error = now.saddle.x, self._error(now)
                if error <= accuracy or last_error / 2 < error <= STAGNANT or damping > MOST_DAMPING:
                    break
                now, damping = self._step(now, damping)
                last_error = error
        self._move_to(x)

    def _before_step(self) -> None:
        super()._before_step()
        self._inner_steps += 1
        if self._inner_steps > MOST_INNER_STEPS:
            raise LinAlgError("the bounds that hold keep changing")

    def _norms(self, values: Array) -> Array:
        return np.sqrt(np.bincount(self.owners, values**2))

    def _at(self, scales: Array, u: Array, correlations: Array, centre: Array) -> Iterate:
        """Solve for these scales from the residual u. Unpenalised coefficients are anchored at `centre`."""
        thresholds, ridge = self.lam * self.penalty.l1, self.lam * self.penalty.l2
        scales = np.where(scales * self.dual_sizes**2 > NEGLIGIBLE, scales, 0.0)
        own_scales = scales[self.owners]
        variances = own_scales * self.per_stretch**2
        variances /= 1 + ridge * variances
        anchor = self.is_anchored * (ANCHOR / max(variances.max(), 1.0))
        np.divide(1, ridge + anchor, out=variances, where=~self.is_member)
        saddle = self._maximise(u, correlations, anchor * centre, thresholds, variances)
        x, pull = saddle.x, self.penalty.inward(saddle.correlations)
        duals = (pull - np.clip(pull, -thresholds, thresholds)) * self.per_stretch  # the limit as s falls to 0
        np.divide(self.stretch * x, own_scales, out=duals, where=own_scales > 0)
        norms = self._norms(duals)
        scales = np.where(norms > 0, scales, 0.0)
        # This form of ‖b − Bx‖² is off by only the square of u's error.
        loss = saddle.u @ (2 * self.b - saddle.u) - 2 * saddle.correlations @ x
        smooth = loss + ridge @ x**2 + scales @ (norms**2 + self.lam**2)
        force = np.abs(anchor * (x - centre)).max()
        return Iterate(scales, saddle, smooth / 2 + thresholds @ np.abs(x), duals, norms, force)

    def _error(self, now: Iterate) -> float:
        """The worst relative violation of the optimality conditions, beyond what rounding explains."""
        u, excess = now.saddle.u, now.norms - self.lam
        length = np.sqrt(u @ u)
        violations = np.where(now.scales > 0, np.abs(excess), excess) - ROUNDING * length * self.dual_sizes
        is_exact_fit = not now.scales.any() and length <= ROUNDING * self.length  # by the free columns alone
        return max(violations.max() / self.lam, 0.0 if is_exact_fit else now.anchor_force / (length or 1.0))

    def _step(self, now: Iterate, damping: float) -> tuple[Iterate, float]:
        """A damped Newton step that lowers the objective, and the damping for the next."""
        groups = self._candidates(now)
        norms, hessian = now.norms[groups], self._hessian(now, groups)
        # Newton's method on the secular equation 1 / ‖w‖ = 1 / λ, which is linear in s for orthonormal columns.
        downhill = norms * (norms / self.lam - 1)
        while damping <= MOST_DAMPING:
            scales = now.scales.copy()
            with suppress(LinAlgError):
                scales[groups] = _projected_newton(hessian, damping, downhill, norms * scales[groups]) / norms
                new = self._at(scales, *now.saddle[:3])
                if new.objective <= now.objective + OBJECTIVE_ROUNDING * self.length**2:
                    return new, max(damping / DAMPING_DECAY, LEAST_DAMPING)
            damping = max(DAMPING_GROWTH * damping, FIRST_DAMPING)
        return now, damping

    def _candidates(self, now: Iterate) -> Array:
        """The active groups, and those at 0 whose duals most exceed λ."""
        is_chosen = now.scales > 0
        wanted = np.flatnonzero(~is_chosen & (now.norms > self.lam))
        most = BASE_ADMITTED + np.count_nonzero(is_chosen) // ADMITTED_DIVISOR
        is_chosen[wanted[np.argsort(-now.norms[wanted], kind="stable")[:most]]] = True
        return np.flatnonzero(is_chosen)

    def _hessian(self, now: Iterate, groups: Array) -> Array:
        """In the variables ‖w‖·s of these groups, with ‖w‖ held fixed.

        A scale moves the residual through its free coefficients. It also moves their duals directly, by their share
        of ridge, and those of coefficients at a bound in full.
        """
        own_scales, ridge = now.scales[self.owners], self.lam * self.penalty.l2 * self.per_stretch**2
        directions = now.duals / or_one(now.norms)[self.owners]
        is_free = own_scales == 0
        is_free[now.saddle.kernel.support] = True
        kept_share = 1 / (1 + ridge * own_scales)
        rates = np.where(is_free, ridge * kept_share, 1 / or_one(own_scales))
        is_chosen = np.zeros(len(now.scales), dtype=bool)
        is_chosen[groups] = True
        members = self.order[is_chosen[self.owners[self.order]]]
        ends = np.searchsorted(self.owners[members], groups, side="right")
        entries = (is_free * directions * kept_share * self.per_stretch)[members]
        mixtures = sp.csr_array((entries, members, np.append(0, ends)), (len(groups), len(directions)))
        hessian = now.saddle.kernel.inverse_form(mixtures) if len(groups) else np.zeros((0, 0))
        hessian.flat[:: len(groups) + 1] += np.bincount(self.owners, rates * directions**2)[groups]
        return hessian


def _projected_newton(hessian: Array, damping: float, downhill: Array, start: Array) -> Array:
    """The damped Newton point from `start`. Entries that come out negative are fixed at 0, and the rest found again."""
    damped = hessian + np.diag(damping * hessian.diagonal())
    free, point = np.arange(len(start)), np.zeros(len(start))
    fixed = start.copy()  # how far each fixed entry has to fall
    while len(free):
        fixed[free] = 0
        step = cholesky(damped.take(free, axis=0).take(free, axis=1)).solve((downhill + damped @ fixed)[free])
        values = start[free] + step
        if (values >= 0).all():
            point[free] = values
            break
        fixed[free], free = start[free], free[values >= 0]
    return point
